"""Turning the entry function into a graph: its inputs, its states and its outputs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from edgewright.errors import ModelError
from edgewright.frontends.building import ModelBuilder
from edgewright.frontends.importing import bind_shapes
from edgewright.frontends.linalg import control, marks, structured, tensors
from edgewright.frontends.linalg.literals import decoded
from edgewright.frontends.linalg.program import Block, Module, Op, Type, check
from edgewright.frontends.linalg.scope import Model, Scope, require_types
from edgewright.frontends.linalg.storing import Storage
from edgewright.frontends.linalg.values import Scalar, Value, View, container, is_float, width
from edgewright.frontends.source import Declared, Given, Shapes
from edgewright.ir import nn
from edgewright.ir.elements import Element, boolean, f16, f32, f64, i32
from edgewright.ir.graph import record, require_valid
from edgewright.ir.kernel import fresh_name
from edgewright.ir.operators.base import Operand, Quant, Shape, require

_CONVERTERS = {**tensors.CONVERTERS, **structured.CONVERTERS, **control.CONVERTERS}
_INTEGERS = (Element(bits, signed) for bits in (8, 16, 32, 64) for signed in (True, False))
_ELEMENTS = {element.name: element for element in (*_INTEGERS, boolean, f16, f32, f64)}


@dataclass(frozen=True)
class _Port:
    name: str
    type: Type
    facts: Mapping[str, Any]

    @property
    def is_state(self) -> bool:
        return marks.NEXT_STATE in self.facts

    @property
    def element(self) -> Element:
        """A signless integer is taken as signed, unless an attribute says otherwise."""
        own = self.type.element
        whole = own in ("i1", "f32") or (not is_float(own) and width(own) in (8, 16, 32, 64))
        require(whole, f"{self.name!r} is {own}, and a port must be f32, i1, or an integer of 8, 16, 32 or 64 bits")
        usual = boolean if own == "i1" else f32 if own == "f32" else Element(width(own), not own.startswith("u"))
        found = _ELEMENTS.get(self.facts.get(marks.ELEMENT, usual.name))
        suits = found is not None and (found.stored.bits, found.stored.real) == (container(own).bits, is_float(own))
        check(suits and (own != "i1" or found == boolean), f"the {marks.ELEMENT} of {self.name!r} does not suit {own}")
        assert found is not None
        return found

    def operand(self, shape: Shape) -> Operand:
        quant = None
        if marks.SCALES in self.facts:
            scales, zero_points = self.facts[marks.SCALES], self.facts[marks.ZERO_POINTS]
            axis = self.facts.get(marks.SCALE_AXIS)
            sound = all(0 <= scale < np.inf for scale in scales) and all(type(zero) is int for zero in zero_points)
            placed = len(scales) == 1 if axis is None else axis in range(len(shape))
            check(sound and placed and len(scales) == len(zero_points), f"the scales of {self.name!r} are ill-formed")
            quant = Quant(tuple(map(float, scales)), tuple(zero_points), None if axis is None else int(axis))
        operand = Operand(shape, self.element, quant)
        if operand.size:
            require_valid(operand)
        return operand


def _entry(module: Module) -> Op:
    public = [op for op in module.functions.values() if op.attributes.get("sym_visibility", "public") == "public"]
    entry = module.functions.get("main", public[0] if len(public) == 1 else None)
    if entry is None or not entry.regions or not entry.regions[0].ops:
        raise ModelError(f"{module.name} needs a function `main`, or only one public function: export one as linalg")
    return entry


def _ports(entry: Op) -> tuple[list[_Port], list[_Port]]:
    """Of the arguments, and of the results."""
    sides = []
    for stem, key, declared in zip(("arg", "result"), ("arg_attrs", "res_attrs"), entry.attributes["function_type"]):
        facts, taken = entry.attributes.get(key) or [{}] * len(declared), set[str]()
        usual = [stem if stem == "result" and len(declared) == 1 else f"{stem}{n}" for n in range(len(declared))]
        names = [fresh_name(str(own.get(marks.NAME, name)), taken) for own, name in zip(facts, usual, strict=True)]
        sides.append(list(map(_Port, names, declared, facts)))
    arguments, results = sides
    return arguments, results


def declared_inputs(module: Module) -> Declared:
    with module.blaming(entry := _entry(module)):
        return {port.name: port.type.sizes or () for port in _ports(entry)[0] if not port.is_state}


def _state(model: Model, port: _Port) -> SSAValue:
    literal = port.facts[marks.INITIAL]
    check(literal.type == port.type, f"the initial value of a state of {port.type} is {literal.type}")
    values, operand = decoded(literal, model.module.resources)[0], port.operand(literal.type.sizes)
    stored = np.broadcast_to(values, operand.shape).astype(operand.element.stored.dtype)
    return model.storage.builder.state(operand.element.from_stored(stored), operand.quant)


def _result(model: Model, port: _Port, value: Value) -> SSAValue:
    tensor = View.uniform((), value) if isinstance(value, Scalar) else value
    model.storage.builder.sources = (port.name,)
    return model.storage.in_graph(tensor, port.operand(tuple(size or 0 for size in value.type.sizes or ())))


def _arguments(model: Model, ports: Sequence[_Port], shapes: Shapes) -> list[SSAValue]:
    builder = model.storage.builder
    return [
        _state(model, port) if port.is_state else builder.input(port.name, port.operand(shapes[port.name]))
        for port in ports
    ]


def _results(
    model: Model, body: Block, ports: tuple[list[_Port], list[_Port]], given: Sequence[SSAValue]
) -> list[SSAValue]:
    taken, returned = ports
    arguments, values = [], list[Value]()
    for port, argument, value in zip(taken, body.arguments, given, strict=True):
        if nn.operand_of(value).size:  # an empty input is declared, but cannot be used
            view = model.storage.adopted(value, port.type.element)
            arguments.append(argument)
            values.append(view[()] if port.type.sizes is None else view)
    found = Scope(model).run(Block(arguments, body.ops), values)
    check(len(found) == len(returned), f"it must return {len(returned)} values")
    require_types([port.type for port in returned], found, "a result")
    return [_result(model, port, value) for port, value in zip(returned, found)]


def _varying(outputs: Sequence[tuple[_Port, SSAValue]]) -> Iterator[tuple[str, int]]:
    for n, (port, value) in enumerate(outputs):
        if (axis := port.facts.get(marks.VARYING_AXIS)) is not None:
            counted = [nn.operand_of(length) for _, length in outputs[n + 1 : n + 2]] == [Operand((), i32)]
            check(counted and axis in range(nn.operand_of(value).rank), f"{port.name!r} lacks its axis or its length")
            yield port.name, int(axis)


def import_model(module: Module, shapes: Shapes, given: Given) -> ModuleOp:
    entry, builder = _entry(module), ModelBuilder(given)
    model, bound = Model(module, Storage(builder), _CONVERTERS), bind_shapes(declared_inputs(module), shapes, given)
    with module.blaming(entry), np.errstate(all="ignore"):  # constants may overflow, as they would at run time
        taken, returned = ports = _ports(entry)
        arguments = _arguments(model, taken, bound)
        outputs = dict(enumerate(zip(returned, _results(model, entry.regions[0], ports, arguments))))
        tied = []
        for port, state in zip(taken, arguments):
            if port.is_state:
                check(port.facts[marks.NEXT_STATE] in outputs, "a state lacks a result of its own")
                result, value = outputs.pop(port.facts[marks.NEXT_STATE])
                builder.keep(state, value)
                if marks.NAME in port.facts:
                    tied.append((result.name, port.name))
        require(bool(outputs), "it returns no output")
        graph = builder.finish([(port.name, value) for port, value in outputs.values()])
        record(graph, varying=list(_varying(list(outputs.values()))), fed_back=tied)
    return graph

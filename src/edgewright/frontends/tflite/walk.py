"""The walk over a subgraph's nodes: convert each, check it against the file, and gather what must be refused."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from xdsl.ir import SSAValue

from edgewright.errors import Unsupported
from edgewright.frontends.algebra import Algebra, Tensor
from edgewright.frontends.importing import AfterRefusal
from edgewright.frontends.tflite import custom, tensors
from edgewright.frontends.tflite.control import changed_by, either
from edgewright.frontends.tflite.converters import CONVERTERS
from edgewright.frontends.tflite.flatbuffer import Damaged
from edgewright.frontends.tflite.lists import SET_ITEM, with_list_updates
from edgewright.frontends.tflite.node import Converter, Node, Result
from edgewright.frontends.tflite.schema import ABSENT, StoredNode
from edgewright.frontends.tflite.scope import Complex, Scope
from edgewright.frontends.tflite.variables import Key
from edgewright.ir import nn
from edgewright.ir.operators.base import require

Named = tuple[str, StoredNode]
_MAY_GIVE_NOTHING = ("ASSIGN_VARIABLE", "CALL_ONCE", "IF", "WHILE")


def run_graph(scope: Scope) -> None:
    prefix = f"subgraph_{scope.number}/" * bool(scope.number)
    nodes = with_list_updates(scope.graph).items()
    _run(scope, [(f"{prefix}{_title(scope.graph.nodes[n]).lower()}_{n}", node) for n, node in nodes])


def _title(stored: StoredNode) -> str:
    return stored.custom_name if stored.operator == "CUSTOM" and stored.custom_name else stored.operator


def _run(scope: Scope, nodes: Sequence[Named]) -> None:
    for position, (name, stored) in enumerate(nodes):
        scope.model.visit()
        scope.model.builder.sources, done = (name,), False
        with scope.model.refusals.noting(_title(stored), name, scope.in_branch), suppress(AfterRefusal):
            _add_node(scope, stored)
            done = True
            if scope.gate is not None:
                gate, scope.gate = scope.gate, None
                _run_if(scope, gate, nodes[position + 1 :])
                return
        if not done:
            _stand_in(scope, stored)


def _run_if(scope: Scope, gate: SSAValue, nodes: Sequence[Named]) -> None:
    """Whenever these nodes are skipped, the outputs that they give stay as they were."""
    variables, stored = scope.model.variables, scope.graph.tensors
    held = {scope.key(index, "output"): index for index in scope.graph.outputs if index not in scope.values}
    outputs = {key: tensors.operand_of(stored[index], stored[index].shape) for key, index in held.items()}
    changed = changed_by(scope, [node for _, node in nodes], scope.handles)

    def rest() -> list[Tensor]:
        _run(scope, nodes)
        for key, index in held.items():
            variables.write(key, scope.value(index))
        return []

    either(scope, gate, changed | outputs, rest, list)
    for key, index in held.items():
        scope.values[index] = scope.model.builder.with_quant(variables.current[key], outputs[key].quant)


def require_unwritten(scope: Scope, index: int) -> None:
    if index in scope.values or index in scope.handles:
        raise Damaged(f"tensor {index} is written twice")


def _add_node(scope: Scope, stored: StoredNode) -> None:
    results, builder = _convert(Node(stored, scope)), scope.model.builder
    require(len(results) == len(stored.outputs), f"it gives {len(results)} result(s), not {len(stored.outputs)}")
    for index, result in zip(stored.outputs, results):
        require_unwritten(scope, index)
        kind = scope.graph.tensors[index].type
        fits = (kind == "resource", kind == tensors.COMPLEX) == (isinstance(result, Key), isinstance(result, Complex))
        require(fits, f"it cannot give {kind}")
        if isinstance(result, Key):
            scope.handles[index] = result
        elif isinstance(result, np.ndarray) and not result.size:
            scope.empty.add(index)
        elif isinstance(result, Complex):
            scope.values[index], scope.imaginary[index] = (_as_declared(scope, part, index) for part in result)
        else:
            scope.values[index] = value = _as_declared(scope, result, index)
            if not scope.depth and value not in builder.counts:
                builder.label(value, str(index))
    if not scope.downstream.isdisjoint(stored.inputs):
        scope.downstream.update(stored.outputs)


def _converter(node: Node) -> Converter:
    operator = node.stored.operator
    if operator == "CUSTOM":
        return custom.converter_for(node)
    require(operator in CONVERTERS or operator == SET_ITEM[0], "this operator is not supported")
    return CONVERTERS.get(operator, SET_ITEM[1])


def _convert(node: Node) -> Sequence[Result]:
    stored, converter = node.stored, _converter(node)
    if ABSENT in stored.outputs or not (stored.outputs or stored.operator in _MAY_GIVE_NOTHING):
        raise Damaged(f"a {stored.operator} node lacks a result")
    if converter.data is not None:
        found = node.tensor(converter.data).type
        require(found in converter.types, f"it takes {_listed(converter.types)}, not {found}")
    limit = len(stored.inputs) if converter.max_inputs is None else converter.max_inputs
    require(len(stored.inputs) <= limit, f"it has {len(stored.inputs)} operands, and takes at most {limit}")
    if not any(index in node.scope.imaginary for index in stored.inputs):
        return _results(converter, node)
    require(tensors.COMPLEX in converter.types, f"it cannot take {tensors.COMPLEX}")
    if node.declared(0).type != tensors.COMPLEX:
        return _results(converter, node)
    parts = (_results(converter, replace(node, imaginary=imaginary)) for imaginary in (False, True))
    return [Complex(*map(node.algebra.value, pair)) for pair in zip(*parts)]


def _results(converter: Converter, node: Node) -> Sequence[Result]:
    converted = converter.convert(node)
    return converted if isinstance(converted, Sequence) else [converted]


def _as_declared(scope: Scope, result: Tensor, index: int) -> SSAValue:
    """Operators that move stored values do not convert them, so the result takes whatever scale is declared."""
    builder, tensor = scope.model.builder, scope.graph.tensors[index]
    value = Algebra(builder).value(result)
    found = nn.operand_of(value)
    declared = tensors.operand_of(tensor, found.shape, constant=found.data is not None)
    fits = len(tensor.shape) == found.rank and all(n in (None, m) for n, m in zip(tensor.signature, found.shape))
    # An empty shape may also stand for an unknown one.
    fits = fits or scope.model.resized or not tensor.shape or value in builder.counts
    stated = f"{declared.element}[{','.join(map(str, tensor.shape))}]"
    require(fits and found.element == declared.element, f"it gives {found}, but the file declares {stated}")
    return builder.with_quant(value, declared.quant)


def _stand_in(scope: Scope, stored: StoredNode) -> None:
    """Give a refused node's results their declared types, so that the nodes after it can still be judged."""
    for index in set(stored.outputs) - {ABSENT}:
        scope.downstream.add(index)
        tensor = scope.graph.tensors[index]
        if tensor.shape and None not in tensor.signature[1:] and not scope.model.resized:
            with suppress(Unsupported):
                tensors.require_plain(tensor)
                scope.values[index] = scope.model.builder.input("", tensors.operand_of(tensor, tensor.shape))


def _listed(names: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))

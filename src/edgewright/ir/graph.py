"""Building and reading a model's graph: a module with one function, `main`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue

from edgewright.errors import IllShaped, Unsupported
from edgewright.ir import nn
from edgewright.ir.attributes import Plain, Weights, type_of
from edgewright.ir.control import BranchOp, FaultOp, KeepOp, LoopOp, StateOp, YieldOp, ending
from edgewright.ir.elements import Array, Element, boolean, f32
from edgewright.ir.evaluate import run
from edgewright.ir.kernel import Statement
from edgewright.ir.operators import (
    Dequantize,
    Map,
    Operand,
    Operator,
    Quant,
    Reshape,
    Transpose,
)  # fmt: skip
from edgewright.ir.operators.base import require
from edgewright.ir.operators.functions import PREDICATES
from edgewright.ir.tensors import Blob

MAX_ELEMENTS = 1 << 28
MAX_RANK = 8
MAX_NESTING = 32


def require_valid(operand: Operand) -> None:
    require(min(operand.shape, default=1) >= 1, f"{operand} is empty, and empty tensors are not supported")
    require(operand.size <= MAX_ELEMENTS, f"{operand} has more than {MAX_ELEMENTS:,} elements")
    require(operand.rank <= MAX_RANK, f"{operand} has more than {MAX_RANK} dimensions")
    if quant := operand.quant:
        require(not operand.element.real, f"{operand} cannot have a scale")
        require(
            operand.element.holds(min(quant.zero_points), max(quant.zero_points)),
            f"{operand} cannot hold its zero point",
        )
        fits = quant.axis is None or operand.shape[quant.axis : quant.axis + 1] == (len(quant.scales),)
        require(fits, f"{len(quant.scales)} scales do not suit axis {quant.axis} of {operand}")


def evaluate_operator(
    operator: Operator, result: Operand, inputs: Sequence[Operand], live: Sequence[Array] = ()
) -> Array:
    """An operator's result, given the values of the operands that are not constants."""
    match operator:  # weights are often large, and these need no index arithmetic
        case Reshape() if not live:
            return inputs[0].values.reshape(result.shape)
        case Transpose(order) if not live:
            return inputs[0].values.transpose(order)
    return evaluate_layer(nn.definition(operator, result, inputs), result, [x for x in inputs if x.data is None], live)


def evaluate_layer(
    body: Sequence[Statement],
    result: Operand,
    inputs: Sequence[Operand],
    values: Sequence[Array],
    old: Array | None = None,
) -> Array:
    """`old` is what the result's buffer holds beforehand."""
    memory = {nn.input_name(n): x.element.to_stored(array) for n, (x, array) in enumerate(zip(inputs, values))}
    if old is not None:
        memory[nn.RESULT] = result.element.to_stored(old).copy()
    run(body, memory)
    return result.element.from_stored(memory[nn.RESULT].reshape(result.shape))


class Builder:
    """Adds checked operations to a graph. Whatever cannot be honoured raises `Unsupported` at once."""

    def __init__(self, insert: Callable[[Operation], object]) -> None:
        self._insert = insert
        self.sources: tuple[str, ...] = ()  # the nodes that the next operations stand for

    def constant(self, values: Array, element: Element | None = None, quant: Quant | None = None) -> SSAValue:
        element = element or Element.of(values.dtype)
        operand = Operand(values.shape, element, quant)
        require_valid(operand)
        weights = Weights(Blob.of(element.to_stored(np.asarray(values, element.dtype))))
        op = nn.ConstantOp.create(result_types=[type_of(operand)], properties={"value": weights})
        self._insert_constant(op)
        return op.result

    def _insert_constant(self, op: Operation) -> None:
        self._insert(op)

    def apply(self, operator: Operator, *inputs: SSAValue, like: Operand | None = None) -> SSAValue:
        """The result has the type and scale of `like`, or else of the first input. Constants are folded.

        Quantised constants stay quantised, for the rewrites to see.
        """
        operands = [nn.operand_of(value) for value in inputs]
        result = self.result_of(operator, operands, like)
        require_valid(result)
        if not isinstance(operator, Dequantize) and all(operand.data is not None for operand in operands):
            return self.constant(evaluate_operator(operator, result, operands), result.element, result.quant)
        narrow = [x for x in (result, *operands) if x.data is None and x.element.bits < 8]
        require(not narrow, "only constants can have fewer than 8 bits")
        nn.definition(operator, result, operands)
        return self.add(nn.create(operator, inputs, result)).results[0]

    def add(self, op: Operation) -> Operation:
        op.attributes["sources"] = Plain(self.sources)
        self._insert(op)
        return op

    def reshape(self, value: SSAValue, shape: Sequence[int]) -> SSAValue:
        same = nn.operand_of(value).shape == tuple(shape)
        return value if same else self.apply(Reshape(tuple(map(int, shape))), value)

    def transpose(self, value: SSAValue, order: Sequence[int]) -> SSAValue:
        same = tuple(order) == tuple(range(nn.operand_of(value).rank))
        return value if same else self.apply(Transpose(tuple(map(int, order))), value)

    def with_quant(self, value: SSAValue, quant: Quant | None) -> SSAValue:
        """The same stored integers, read with another scale or none."""
        operand = nn.operand_of(value)
        if operand.quant == quant:
            return value
        return self.apply(Reshape(operand.shape), value, like=replace(operand, quant=quant))

    @staticmethod
    def result_of(operator: Operator, operands: Sequence[Operand], like: Operand | None) -> Operand:
        try:
            shape = tuple(map(int, operator.shape(*operands)))
        except Unsupported as problem:
            raise IllShaped(str(problem)) from None
        if isinstance(operator, Dequantize):
            return Operand(shape, f32)
        if isinstance(operator, Map) and operator.function in PREDICATES:
            return Operand(shape, boolean)
        first = like or operands[isinstance(operator, Map) and operator.function == "where"]
        quant = first.quant
        if like is None and quant is not None and quant.axis is not None:
            if isinstance(operator, Reshape):
                axes = [d for d in range(len(shape)) if np.prod(shape[:d]) == np.prod(first.shape[: quant.axis])]
                axes = [d for d in axes if shape[d] == len(quant.scales)]
                require(bool(axes), f"reshaping {first} would split the axis that its scales follow")
                quant = replace(quant, axis=axes[0])
            elif isinstance(operator, Transpose):
                quant = replace(quant, axis=operator.order.index(quant.axis))
        return Operand(shape, first.element, quant)


class GraphBuilder(Builder):
    """Builds a whole model."""

    def __init__(self) -> None:
        self._blocks = [Block()]  # the function's, and then each that is being built inside it
        self._input_names: list[str] = []
        super().__init__(lambda op: self._blocks[-1].add_op(op))

    def _insert_constant(self, op: Operation) -> None:
        """Outside any branch or loop, so that whatever follows may use it."""
        self._blocks[0].add_op(op)

    def input(self, name: str, operand: Operand) -> SSAValue:
        """An empty one must not be used."""
        require_valid(replace(operand, shape=tuple(extent or 1 for extent in operand.shape)))
        require(operand.element.bits >= 8, "only constants can have fewer than 8 bits")
        self._input_names.append(name)
        return self._blocks[0].insert_arg(type_of(operand), len(self._blocks[0].args))

    def label(self, value: SSAValue, key: str) -> None:
        """Record that `value` is the tensor that the model's own runtime knows by `key`."""
        if isinstance(value.owner, nn.OperatorOp) and value.owner.parent is self._blocks[0]:
            value.owner.attributes.setdefault("tensor", Plain(key))

    def state(self, initial: Array, quant: Quant | None = None) -> SSAValue:
        """A tensor that is kept between calls. Until `keep` sets it, and after a reset, it holds `initial`."""
        op = state_op(Operand(initial.shape, Element.of(initial.dtype), quant), initial)
        self._insert_constant(op)
        return op.result

    def keep(self, state: SSAValue, value: SSAValue) -> None:
        """Set a state for the next call: once, and outside any branch or loop."""
        assert len(self._blocks) == 1
        old, new = nn.operand_of(state), nn.operand_of(value)
        require((old.element, old.size) == (new.element, new.size), f"a state of {old} cannot keep {new}")
        self.add(KeepOp.create(operands=[state, self.with_quant(self.reshape(value, old.shape), old.quant)]))

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        """Add operations to a block, which is to become part of a branch or a loop."""
        require(len(self._blocks) <= MAX_NESTING, f"branches and loops are nested more than {MAX_NESTING} deep")
        sources = self.sources
        self._blocks.append(block)
        try:
            yield
        finally:
            self._blocks.pop()
            self.sources = sources

    def add_branch(self, condition: SSAValue, *sides: tuple[Block, Sequence[SSAValue] | str]) -> list[SSAValue]:
        """Each side ends in its results, or in a fault's message."""
        types = {tuple(value.type for value in end) for _, end in sides if not isinstance(end, str)}
        assert len(types) == 1
        for block, end in sides:
            faults = isinstance(end, str)
            block.add_op(FaultOp.create(properties={"message": Plain(end)}) if faults else YieldOp.create(operands=end))  # type: ignore[arg-type]
        regions = [Region(block) for block, _ in sides]
        return list(self.add(BranchOp.create(operands=[condition], result_types=types.pop(), regions=regions)).results)

    def add_loop(self, initial: Sequence[SSAValue], block: Block, following: Sequence[SSAValue]) -> list[SSAValue]:
        """The block's arguments are the carried values, of which the first says whether to run it."""
        types = [value.type for value in initial]
        assert types == [value.type for value in following] == list(block.arg_types)
        block.add_op(YieldOp.create(operands=following))
        return list(self.add(LoopOp.create(operands=initial, result_types=types, regions=[Region(block)])).results)

    def finish(self, outputs: Sequence[tuple[str, SSAValue]]) -> ModuleOp:
        self._blocks[0].add_op(ReturnOp(*(value for _, value in outputs)))
        function = FuncOp("main", ((), ()), Region(self._blocks[0]))
        set_interface(function, self._input_names, [name for name, _ in outputs])
        return ModuleOp([function])


def state_op(operand: Operand, initial: Array) -> StateOp:
    require_valid(operand)
    weights = Weights(Blob.of(operand.element.to_stored(initial)))
    return StateOp.create(result_types=[type_of(operand)], properties={"initial": weights})


def main_function(module: ModuleOp) -> FuncOp:
    function = module.body.block.first_op
    assert isinstance(function, FuncOp)
    return function


def returned(module: ModuleOp) -> Operation:
    return ending(main_function(module).body.block)


def operations(module: ModuleOp) -> Iterator[Operation]:
    """In the order of the program's text, without those that end a block. The caller may change them."""
    return iter([op for op in main_function(module).body.walk() if op.next_op is not None])


def outer_steps(module: ModuleOp) -> Iterator[tuple[Operation, set[SSAValue]]]:
    """Each operation outside all branches and loops, with all that it and its blocks read."""
    for op in main_function(module).body.block.ops:
        yield op, {value for inner in op.walk() for value in inner.operands}


def has_control_flow(module: ModuleOp) -> bool:
    return any(op.regions for op in main_function(module).body.block.ops)


def module_fact(module: ModuleOp, name: str, default: Any) -> Any:
    found = main_function(module).attributes.get(name)
    return found.data if isinstance(found, Plain) else default


def record(module: ModuleOp, **facts: Any) -> None:
    main_function(module).attributes.update({name: Plain.of(value) for name, value in facts.items()})


def add_notes(module: ModuleOp, *notes: str) -> None:
    """For the user."""
    record(module, notes=list(dict.fromkeys([*module_fact(module, "notes", ()), *notes])))


def lengths(module: ModuleOp) -> dict[int, int]:
    """The position of each output whose size depends on data, and the axis that varies. Its length is the next one."""
    axes = dict(module_fact(module, "varying", ()))
    return {n: axes[name] for n, (name, _) in enumerate(interface(module)[1]) if name in axes}


def shown_outputs(module: ModuleOp) -> list[tuple[str, SSAValue]]:
    """The model's own outputs, without the lengths."""
    varying = lengths(module)
    return [output for position, output in enumerate(interface(module)[1]) if position - 1 not in varying]


def set_interface(function: FuncOp, input_names: Sequence[str], output_names: Sequence[str]) -> None:
    function.attributes.update(inputs=Plain.of(input_names), outputs=Plain.of(output_names))
    function.update_function_type()


def interface(module: ModuleOp) -> tuple[list[tuple[str, SSAValue]], list[tuple[str, SSAValue]]]:
    """The named inputs and outputs."""
    function = main_function(module)
    inputs, outputs = function.attributes["inputs"], function.attributes["outputs"]
    assert isinstance(inputs, Plain) and isinstance(outputs, Plain)
    return list(zip(inputs.data, function.body.block.args)), list(zip(outputs.data, returned(module).operands))


def labelled(module: ModuleOp) -> Mapping[str, SSAValue]:
    """The values that the model's own runtime also computes, by its keys, in order."""
    labels = ((op.attributes.get("tensor"), op) for op in operations(module))
    return {label.data: op.results[0] for label, op in labels if isinstance(label, Plain)}

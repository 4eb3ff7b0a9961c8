"""Building and reading a model's graph: a module with one function, `main`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue

from edgewright.ir import nn
from edgewright.ir.attributes import Plain, Weights, type_of
from edgewright.ir.elements import Array, Element, f32
from edgewright.ir.evaluate import run
from edgewright.ir.kernel import Statement
from edgewright.ir.operators import (
    Dequantize,
    Operand,
    Operator,
    Quant,
    Reshape,
    Transpose,
)  # fmt: skip
from edgewright.ir.operators.base import require
from edgewright.ir.tensors import Blob

MAX_ELEMENTS = 1 << 28
MAX_RANK = 8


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
    body: Sequence[Statement], result: Operand, inputs: Sequence[Operand], values: Sequence[Array]
) -> Array:
    memory = {nn.input_name(n): x.element.to_stored(array) for n, (x, array) in enumerate(zip(inputs, values))}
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
        self._insert(op)
        return op.result

    def apply(self, operator: Operator, *inputs: SSAValue, like: Operand | None = None) -> SSAValue:
        """The result has the type and scale of `like`, or else of the first input. Constants are folded.

        Quantised constants stay quantised, for the rewrites to see.
        """
        operands = [nn.operand_of(value) for value in inputs]
        result = self._result(operator, operands, like)
        require_valid(result)
        if not isinstance(operator, Dequantize) and all(operand.data is not None for operand in operands):
            return self.constant(evaluate_operator(operator, result, operands), result.element, result.quant)
        narrow = [x for x in (result, *operands) if x.data is None and x.element.bits < 8]
        require(not narrow, "only constants can have fewer than 8 bits")
        nn.definition(operator, result, operands)
        op = nn.create(operator, inputs, result)
        op.attributes["sources"] = Plain(self.sources)
        self._insert(op)
        return op.result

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
    def _result(operator: Operator, operands: Sequence[Operand], like: Operand | None) -> Operand:
        shape = tuple(map(int, operator.shape(*operands)))
        if isinstance(operator, Dequantize):
            return Operand(shape, f32)
        first = like or operands[0]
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
        self._block = Block()
        self._input_names: list[str] = []
        super().__init__(self._block.add_op)

    def input(self, name: str, operand: Operand) -> SSAValue:
        require_valid(operand)
        require(operand.element.bits >= 8, "only constants can have fewer than 8 bits")
        self._input_names.append(name)
        return self._block.insert_arg(type_of(operand), len(self._block.args))

    def label(self, value: SSAValue, key: str) -> None:
        """Record that `value` is the tensor that the model's own runtime knows by `key`."""
        if isinstance(value.owner, nn.OperatorOp):
            value.owner.attributes.setdefault("tensor", Plain(key))

    def finish(self, outputs: Sequence[tuple[str, SSAValue]]) -> ModuleOp:
        self._block.add_op(ReturnOp(*(value for _, value in outputs)))
        function = FuncOp("main", ((), ()), Region(self._block))
        set_interface(function, self._input_names, [name for name, _ in outputs])
        return ModuleOp([function])


def main_function(module: ModuleOp) -> FuncOp:
    function = module.body.block.first_op
    assert isinstance(function, FuncOp)
    return function


def returned(module: ModuleOp) -> Operation:
    last = main_function(module).body.block.last_op
    assert last is not None
    return last


def operations(module: ModuleOp) -> Iterator[Operation]:
    """A snapshot of the operations before the return, so that the caller may change them."""
    return iter(list(main_function(module).body.block.ops)[:-1])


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

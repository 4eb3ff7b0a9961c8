"""One node as its converter sees it: operands, declared results, options, and a way to add operations."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.algebra import Algebra, Tensor
from edgewright.frontends.building import ModelBuilder
from edgewright.frontends.importing import AfterRefusal
from edgewright.frontends.tflite import tensors
from edgewright.frontends.tflite.options import Options, read_options
from edgewright.frontends.tflite.schema import ABSENT, StoredNode, StoredTensor
from edgewright.frontends.tflite.scope import Complex, Scope
from edgewright.frontends.tflite.variables import Key
from edgewright.ir import nn
from edgewright.ir.elements import Array, Element
from edgewright.ir.operators import Cast, Clamp, Map, Operand, Operator
from edgewright.ir.operators.base import require

Result = Tensor | Key | Complex
Limits = tuple[float | None, float | None]
RELU: Limits = (0.0, None)
RELU6: Limits = (0.0, 6.0)
RELU_N1_TO_1: Limits = (-1.0, 1.0)
_FUSED = {1: RELU, 2: RELU_N1_TO_1, 3: RELU6}
_OTHER_FUSED = {4: "TANH", 5: "SIGN_BIT"}
_MAX_FOLDED_GROWTH = 1 << 22

FLOAT = ("float32",)
BOOLEAN = ("bool",)
SHORT = ("int16",)
QUANTISED = ("int8", "uint8", "int16")
NUMERIC = FLOAT + QUANTISED
SIGNED = (*FLOAT, "int8", "int16")
INDICES = ("int32", "int64")
INTEGERS = (*QUANTISED, "uint16", "uint32", *INDICES)
ANY = FLOAT + INTEGERS + BOOLEAN
MOVED = (*ANY, tensors.COMPLEX)  # for operators that treat each part of a complex number alike


@dataclass(frozen=True)
class Node:
    stored: StoredNode
    scope: Scope
    imaginary: bool = False  # whether complex operands show that part

    @property
    def builder(self) -> ModelBuilder:
        return self.scope.model.builder

    @property
    def algebra(self) -> Algebra:
        return Algebra(self.builder)

    def options(self, kind: str) -> Options:
        return read_options(self.stored, kind)

    def has(self, position: int) -> bool:
        return position < len(self.stored.inputs) and self.stored.inputs[position] != ABSENT

    def is_empty(self, position: int) -> bool:
        index = self._index(position)
        return index in self.scope.empty or (self.scope.is_stored(index) and 0 in self.tensor(position).shape)

    def _index(self, position: int) -> int:
        require(self.has(position), f"operand {position} is missing")
        return self.stored.inputs[position]

    def tensor(self, position: int) -> StoredTensor:
        return self.scope.graph.tensors[self._index(position)]

    def weights(self, position: int) -> SSAValue:
        """An operand that may have a scale for each channel."""
        index = self._index(position)
        return (
            self.scope.imaginary[index] if self.imaginary and index in self.scope.imaginary else self.scope.value(index)
        )

    def value(self, position: int) -> SSAValue:
        value = self.weights(position)
        quant = nn.operand_of(value).quant
        require(quant is None or quant.axis is None, "only weights can be quantised per channel")
        return value

    def shape(self, position: int) -> tuple[int, ...]:
        return nn.operand_of(self.weights(position)).shape

    def ranked(self, position: int, rank: int, what: str) -> tuple[int, ...]:
        shape = self.shape(position)
        require(len(shape) == rank, f"its {what} must have {rank} dimension(s), not {len(shape)}")
        return shape

    def known(self, position: int) -> Array | None:
        """An operand's values, if they are known at compile time."""
        if self._index(position) in self.scope.empty and len(self.tensor(position).shape) == 1:
            return np.empty(0, np.int32)
        if self.scope.is_stored(self._index(position)):
            return tensors.values_of(self.tensor(position))
        operand = nn.operand_of(self.weights(position))
        return None if operand.data is None else operand.values

    def plain(self, position: int) -> Tensor:
        """An operand's stored values, without their scale."""
        values = self.known(position)
        return self.builder.with_quant(self.value(position), None) if values is None else values

    def constant(self, position: int, what: str) -> Array:
        values = self.known(position)
        if values is not None:
            return values
        raise self.not_constant(position, what)

    def not_constant(self, position: int, what: str) -> Exception:
        if self._index(position) in self.scope.downstream:
            return AfterRefusal()
        return self.builder.not_constant(self.weights(position), f"its {what}")

    def integers(self, position: int, what: str, count: int | None = None) -> list[int]:
        values = self.constant(position, what)
        require(values.dtype.kind == "i", f"its {what} must be of a signed integer type, not {values.dtype}")
        require(count in (None, values.size), f"its {what} must hold {count} number(s), not {values.size}")
        return list(values.ravel().tolist())

    @property
    def result(self) -> Operand:
        """The type and scale that the file declares for the first result. Its shape is left to the operators."""
        return tensors.operand_of(self.declared(0), ())

    def declared(self, position: int) -> StoredTensor:
        require(position < len(self.stored.outputs), f"result {position} is missing")
        return self.scope.graph.tensors[self.stored.outputs[position]]

    def apply(self, operator: Operator, *inputs: SSAValue, like: Operand | None = None) -> SSAValue:
        operands = [nn.operand_of(value) for value in inputs]
        if all(operand.data is not None for operand in operands):
            growth = math.prod(operator.shape(*operands)) - sum(operand.size for operand in operands)
            require(growth <= _MAX_FOLDED_GROWTH, f"it would enlarge a constant by {growth:,} elements")
        return self.builder.apply(operator, *inputs, like=like)

    def compute(self, operator: Operator, *inputs: SSAValue) -> SSAValue:
        """Apply an operator that gives the declared type and scale."""
        result = self.result
        for operand in (*map(nn.operand_of, inputs[:1]), result):
            require(operand.element.bits > 8 or operand.quant is not None, f"its {operand.element} tensors need scales")
        return self.apply(operator, *inputs, like=result)

    def map(self, function: str, first: SSAValue, *others: SSAValue | float) -> SSAValue:
        """A function of values that have no scale. Numbers take the type of the first."""
        element = nn.operand_of(first).element
        rest = (x if isinstance(x, SSAValue) else self.builder.constant(np.array(x), element) for x in others)
        return self.apply(Map(function), first, *rest)

    def cast(self, value: SSAValue, element: Element) -> SSAValue:
        """The stored values in another type, without their scale."""
        if nn.operand_of(value).element == element:
            return self.builder.with_quant(value, None)
        return self.apply(Cast(), value, like=Operand((), element))

    def clamp(self, value: SSAValue, limits: Limits) -> SSAValue:
        operand = nn.operand_of(value)
        low, high = (None if limit is None else _stored(operand, limit) for limit in limits)
        return self.apply(Clamp(low, high), value)

    def activate(self, value: SSAValue, options: Options) -> SSAValue:
        code = options["activation"]
        require(not code or code in _FUSED, f"the fused activation {_OTHER_FUSED.get(code, code)} is not supported")
        return self.clamp(value, _FUSED[code]) if code else value


def _stored(operand: Operand, real: float) -> float:
    if operand.quant is None:
        return real if operand.element.real else int(real)
    steps = float(np.float32(real) / np.float32(operand.scale))
    rounded = np.trunc(steps + math.copysign(0.5, steps)) + operand.zero_point
    return int(np.clip(rounded, operand.element.lo, operand.element.hi))


def resolve_axis(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"axis {axis} is outside {rank} dimension(s)")
    return axis % rank


@dataclass(frozen=True)
class Converter:
    """How one TFLite operator becomes `nn` operations. `types` are those allowed for operand `data`, if it has one."""

    convert: Callable[[Node], Tensor | Sequence[Result]]
    types: tuple[str, ...]
    max_inputs: int | None = 1
    data: int | None = 0

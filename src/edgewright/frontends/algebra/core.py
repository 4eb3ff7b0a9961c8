"""Tensors as front ends hold them, and the operations that all others are made of."""

import math
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike
from xdsl.ir import Block, SSAValue

from edgewright.errors import IllShaped, Unsupported
from edgewright.frontends.building import ModelBuilder
from edgewright.frontends.varying import Count
from edgewright.ir import nn
from edgewright.ir.elements import Array, Element, f32
from edgewright.ir.graph import MAX_ELEMENTS, MAX_RANK, evaluate_operator
from edgewright.ir.operators import Cast, Dequantize, Map, Operand, Operator, Reduce, Reinterpret, Reshape, Transpose
from edgewright.ir.operators.base import Shape, require, require_shape

# Constants stay arrays until an operation reads them. An empty tensor is always one.
Tensor = SSAValue | Array
Number = bool | int | float

_SUB_BYTE: dict[Element, np.dtype[Any]] = {
    Element(bits, not sign): np.dtype(getattr(ml_dtypes, f"{sign}int{bits}")) for bits in (2, 4) for sign in ("", "u")
}
_OTHER_FLOATS = ("float16", "bfloat16", "float64", "float8", "float4")


def element_for(dtype: DTypeLike) -> Element:
    found = np.dtype(dtype)
    narrow = next((element for element, own in _SUB_BYTE.items() if own == found), None)
    require(narrow is not None or found.char in "?bBhHiIlLqQefd", f"{found.name} tensors are not supported")
    return narrow or Element.of(found)


def dtype_of(element: Element) -> np.dtype[Any]:
    """Unlike `element.dtype`, this keeps narrower integers apart from bytes."""
    return _SUB_BYTE.get(element, element.dtype)


def working_type(dtype: DTypeLike) -> np.dtype[Any]:
    """Every float is computed as float32."""
    return np.dtype(np.float32 if np.dtype(dtype).name.startswith(_OTHER_FLOATS) else dtype)


def shape_of(tensor: Tensor) -> Shape:
    """Where a size depends on data, its bound."""
    return nn.operand_of(tensor).shape if isinstance(tensor, SSAValue) else tensor.shape


def rank_of(tensor: Tensor) -> int:
    return len(shape_of(tensor))


def type_of(tensor: Tensor) -> np.dtype[Any]:
    return dtype_of(nn.operand_of(tensor).element) if isinstance(tensor, SSAValue) else tensor.dtype


def require_same_type(*tensors: Tensor) -> None:
    names = list(dict.fromkeys(type_of(tensor).name for tensor in tensors))
    require(len(names) == 1, f"its inputs mix {' and '.join(names)}")


def require_size(shape: Sequence[int]) -> None:
    """Call this before making a constant, which may be empty but must not exhaust memory."""
    require(len(shape) <= MAX_RANK, f"a tensor of {len(shape)} dimensions has more than {MAX_RANK}")
    require_shape(min(shape, default=0) >= 0, f"the shape {tuple(shape)} has a negative dimension")
    require(math.prod(filter(None, shape)) <= MAX_ELEMENTS, f"{tuple(shape)} has more than {MAX_ELEMENTS:,} elements")


def axis_in(axis: int, rank: int) -> int:
    require_shape(-rank <= axis < rank, f"a tensor of {rank} dimensions has no axis {axis}")
    return axis % rank


def axes_in(axes: Sequence[int], rank: int) -> tuple[int, ...]:
    found = tuple(axis_in(axis, rank) for axis in axes)
    require(len(set(found)) == len(found), f"the axes {list(axes)} repeat")
    return found


def as_tensor(value: Tensor) -> Tensor:
    """An array, if the builder folded the value to a constant that has no scale."""
    if not isinstance(value, SSAValue):
        return np.asarray(value)
    operand = nn.operand_of(value)
    if operand.data is None or operand.quant is not None:
        return value
    return operand.values.astype(dtype_of(operand.element), copy=False)


class Algebra:
    """Operands must have one type, which a Python number takes. Whatever cannot be honoured raises `Unsupported`."""

    def __init__(self, builder: ModelBuilder) -> None:
        self.builder = builder

    # The model's interface.

    def add_input(self, name: str, shape: Shape, dtype: DTypeLike) -> Tensor:
        """The input in its working type."""
        value = self.builder.input(name, Operand(shape, element_for(dtype)))
        if 0 in shape:
            return np.empty(shape, working_type(dtype))
        if np.dtype(dtype) != np.float64:
            return as_tensor(self._converted(value, element_for(working_type(dtype))))
        self.builder.notes.append(f"input {name!r} is float64, and is computed with as float32")
        return as_tensor(self._converted(value, f32))

    def as_output(self, tensor: Tensor, dtype: DTypeLike | None = None) -> SSAValue:
        """For the builder's `finish`. An empty output has room for one row, and a length of zero."""
        dtype, shape = np.dtype(dtype or type_of(tensor)), shape_of(tensor)
        found = type_of(tensor).name
        require(working_type(dtype).name == found, f"it is declared as {dtype.name}, but computed as {found}")
        require(element_for(dtype).bits >= 8, "only weights can have fewer than 8 bits")
        if 0 in shape:
            require(shape.count(0) == 1, f"it is {shape}, and only one of an output's sizes can be zero")
            room = np.zeros([extent or 1 for extent in shape], type_of(tensor))
            tensor = self.counted(room, shape.index(0), np.zeros((), np.int32))
        elif dtype == np.float64:
            self._insist_on_finite(tensor)
        value = self._converted(self.value(tensor), element_for(dtype))
        quant = nn.operand_of(value).quant
        return value if quant is None or quant.axis is None else self.builder.with_quant(value, None)

    def _insist_on_finite(self, tensor: Tensor) -> None:
        """Where float32 gives infinity or NaN, the float64 that it stands for may not have."""
        message = "a float64 output is not finite, perhaps only because it is computed as float32"
        if not isinstance(tensor, SSAValue):
            require(bool(np.isfinite(tensor).all()), message)
            return
        axes = tuple(range(max(rank_of(tensor), 1)))
        sizes = self.map("abs", self.filled(self.reshape(tensor, shape_of(tensor) or (1,)), axes, 0.0))
        finite = self.reshape(self.apply(Reduce("min", axes), self.map("less", sizes, math.inf)), ())
        self.builder.add_branch(self.value(finite), (Block(), ()), (Block(), message))

    def _converted(self, value: SSAValue, element: Element) -> SSAValue:
        if nn.operand_of(value).element == element:
            return value
        return self.builder.apply(Cast(), self.builder.with_quant(value, None), like=Operand((), element))

    # What must be known at compile time.

    def resolved(self, tensor: Tensor) -> Tensor:
        """An array, even if it is a quantised or a dequantised constant."""
        value, chain = tensor, []
        while isinstance(value, SSAValue) and isinstance(nn.operator_of(value), Dequantize | Reshape | Transpose):
            chain.append(value)
            (value,) = nn.inputs_of(value)
        if not isinstance(value, SSAValue) or nn.operand_of(value).data is None or self.count_of(tensor):
            return tensor
        values = nn.operand_of(value).values
        for step in reversed(chain):
            operator, operand = nn.operator_of(step), nn.operand_of(nn.inputs_of(step)[0])
            assert operator is not None
            values = evaluate_operator(operator, nn.operand_of(step), [operand], [values] * (operand.data is None))
        return values.astype(type_of(tensor), copy=False)

    def known(self, tensor: Tensor, what: str) -> Array:
        """For what decides a shape, an axis or a count."""
        values = self.resolved(tensor)
        if isinstance(values, SSAValue):
            raise self.builder.not_constant(values, what)
        return values

    def whole_numbers(self, tensor: Tensor, what: str) -> tuple[int, ...]:
        values = self.known(tensor, what)
        fits = values.dtype.kind in "iu" and values.ndim <= 1 and values.size <= 1 << 16
        require(fits, f"{what} must be a list of integers")
        return tuple(values.ravel().tolist())

    def sizes(self, tensor: Tensor, what: str) -> tuple[tuple[int, ...], Count | None]:
        """Like `whole_numbers`, but one may follow from a count. That gives its bound, and the count at its place."""
        if not isinstance(tensor, SSAValue) or tensor not in self.builder.extremes:
            return self.whole_numbers(tensor, what), None
        least, most = (values.ravel() for values in self.builder.extremes[tensor])
        first, *others = np.flatnonzero(least != most).tolist()
        require(not others, f"more than one number of {what} depends on data")
        mask = np.arange(most.size) == first
        picked = self.map("where", mask, self.reshape(self.cast(tensor, np.int32), (-1,)), 0)
        count = self.reshape(self.apply(Reduce("max", (0,)), picked), ())
        return self.whole_numbers(most, what), Count(first, self.value(count))

    # Sizes that depend on data.

    def count_of(self, tensor: Tensor) -> Count | None:
        return self.builder.counts.get(tensor) if isinstance(tensor, SSAValue) else None

    def require_fixed(self, tensor: Tensor, axis: int) -> None:
        count = self.count_of(tensor)
        require(not count or count.axis != axis, f"it works along axis {axis}, whose size depends on data")

    def counted(self, tensor: Tensor, axis: int, count: Tensor) -> Tensor:
        """The tensor, of which only the first `count` positions along `axis` are filled."""
        if 0 in shape_of(tensor):
            return tensor
        whole = self.reshape(self.cast(count, np.int32), ())
        limited = self.map("max", self.map("min", whole, shape_of(tensor)[axis]), 0)
        return self.builder.counted(self.value(tensor), Count(axis, self.value(limited)))

    def room_of(self, tensor: Tensor) -> Tensor:
        """All of the tensor up to its bound, with whatever lies past its count."""
        return self.builder.counted(self.value(tensor), None) if self.count_of(tensor) else tensor

    def filled(self, tensor: Tensor, axes: Sequence[int], value: Number) -> Tensor:
        """If the size of one of `axes` depends on data, the whole room, with `value` past the count."""
        count = self.count_of(tensor)
        if count is None or count.axis not in axes:
            return tensor
        inside = self.map("less", positions_along(shape_of(tensor), count.axis), count.value)
        return self.map("where", inside, self.room_of(tensor), value)

    # Building.

    def value(self, tensor: Tensor) -> SSAValue:
        return tensor if isinstance(tensor, SSAValue) else self.builder.constant(tensor, element_for(tensor.dtype))

    def scaled(self, operator: Operator, *inputs: Tensor, like: Operand | None = None) -> Tensor:
        """An operator on its operands as they are, with any scales that they have."""
        operands = [
            nn.operand_of(x) if isinstance(x, SSAValue) else Operand(x.shape, element_for(x.dtype)) for x in inputs
        ]
        result = self.builder.result_of(operator, operands, like)
        if 0 in result.shape and min(result.shape) >= 0:
            return np.empty(result.shape, dtype_of(result.element))
        return as_tensor(self.builder.apply(operator, *map(self.value, inputs), like=like))

    def apply(self, operator: Operator, *inputs: Tensor, like: Operand | None = None) -> Tensor:
        """Integers are taken as plain numbers, so any scale on them is dropped."""
        plain = (self.builder.with_quant(x, None) if isinstance(x, SSAValue) else x for x in inputs)
        return self.scaled(operator, *plain, like=like)

    def move(self, operator: Operator, *data: Tensor, by: Sequence[Tensor] = ()) -> Tensor:
        """For operators that only pick stored values, perhaps `by` positions: a scale that the data share stays."""
        quant, *others = {nn.operand_of(x).quant if isinstance(x, SSAValue) else None for x in data}
        keeps = not others and (quant is None or quant.axis is None)
        return (self.scaled if keeps else self.apply)(operator, *data, *by)

    def map(self, function: str, *inputs: Tensor | Number, parameters: Sequence[float] = ()) -> Tensor:
        """A function of ir/operators/functions.py. `where` takes its condition first."""
        conditions = [x for x in inputs[: function == "where"] if not isinstance(x, Number)]
        data = inputs[len(conditions) :]
        dtype = next((type_of(x) for x in data if not isinstance(x, Number)), np.dtype(np.float32))
        tensors = [np.array(x).astype(dtype) if isinstance(x, Number) else x for x in data]
        require_same_type(*tensors)
        require(all(type_of(x) == np.bool_ for x in conditions), "its condition must be bool")
        return self.apply(Map(function, tuple(parameters)), *conditions, *tensors)

    def cast(self, tensor: Tensor, dtype: DTypeLike) -> Tensor:
        """A half float is rounded as one, and like a double is then held as float32."""
        wanted, working = np.dtype(dtype), working_type(dtype)
        if not isinstance(tensor, SSAValue):
            require(wanted == working or wanted.name in _OTHER_FLOATS, f"a cast to {wanted.name} is not supported")
            return tensor.astype(wanted).astype(working, copy=False)
        if wanted.name == "bfloat16":
            return self._as_bfloat16(self.cast(tensor, np.float32))
        require(element_for(wanted).bits >= 8, f"a cast to {wanted.name} is not supported")
        if wanted == np.float64:
            self.builder.notes.append("the model casts to float64, which is computed with as float32")
        rounded = self._converted(tensor, element_for(wanted if wanted == np.float16 else working))
        return as_tensor(self._converted(rounded, element_for(working)))

    def _as_bfloat16(self, x: Tensor) -> Tensor:
        bits = self.reinterpret(x, np.int32)
        nudged = self.map("add", bits, self.map("add", self.map("and", self.map("shift_right", bits, 16), 1), 0x7FFF))
        return self.map("where", self.map("is_nan", x), x, self.reinterpret(self.map("and", nudged, -1 << 16), "f4"))

    def reinterpret(self, tensor: Tensor, dtype: DTypeLike) -> Tensor:
        """The same bits as another type."""
        require(working_type(dtype) == dtype, f"the bits of {np.dtype(dtype).name} are not kept")
        return self.apply(Reinterpret(), tensor, like=Operand((), element_for(dtype)))

    def reshape(self, tensor: Tensor, shape: Sequence[int], varying: int | None = None) -> Tensor:
        """One size may be -1. If the tensor has a count, `varying` is the axis to which the model gives it."""
        found, sizes = shape_of(tensor), list(shape)
        if sizes.count(-1) == 1 and (others := -math.prod(sizes)) > 0:
            sizes[sizes.index(-1)] = math.prod(found) // others
        if math.prod(sizes) != math.prod(found) or min(sizes, default=0) < 0:
            raise IllShaped(f"{found} cannot be reshaped to {tuple(shape)}")
        require_size(sizes)
        if not isinstance(tensor, SSAValue):
            return tensor.reshape(sizes)
        own = self.count_of(tensor)
        # The shapes alone cannot tell a bound of one from the axes of size one beside it.
        single = own and varying is not None and found[own.axis] == sizes[varying] == 1
        if own and varying is not None and single and math.prod(found[: own.axis]) == math.prod(sizes[:varying]):
            room = self.value(self.reshape(self.room_of(tensor), sizes))
            return self.builder.counted(room, Count(varying, own.value))
        result = tensor if found == tuple(sizes) else self.move(Reshape(tuple(map(int, sizes))), tensor)
        if (count := self.count_of(result)) and varying not in (None, count.axis):
            raise Unsupported(f"it spreads a size that depends on data over more than axis {varying}")
        return result

    def transpose(self, tensor: Tensor, order: Sequence[int]) -> Tensor:
        unchanged = list(range(rank_of(tensor)))
        require_shape(sorted(order) == unchanged, f"{list(order)} is not an order of {len(unchanged)} dimensions")
        if not isinstance(tensor, SSAValue):
            return tensor.transpose(order)
        return tensor if list(order) == unchanged else self.move(Transpose(tuple(order)), tensor)


def positions_along(shape: Shape, axis: int, dtype: DTypeLike = np.int32) -> Array:
    """0, 1, … along `axis`, to be broadcast over `shape`."""
    return np.arange(shape[axis], dtype=dtype).reshape(-1, *[1] * (len(shape) - 1 - axis))

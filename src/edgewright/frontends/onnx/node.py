"""One node as its converter sees it, and the table of converters.

A node remembers which attributes and inputs were read, and the importer refuses it if any was not. So a
converter cannot ignore one by oversight, even one that a later opset adds.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import AttributeProto, NodeProto, helper
from xdsl.ir import SSAValue

from edgewright.errors import Unsupported
from edgewright.frontends.onnx.tensors import decode, dtype_of, element_for, require_size
from edgewright.ir import nn
from edgewright.ir.elements import Array
from edgewright.ir.graph import Builder, evaluate_operator
from edgewright.ir.operators import Dequantize, Map, Operand, Operator, Reshape, Transpose
from edgewright.ir.operators.base import Shape, require

# Constants stay arrays until an operation reads them: shape arithmetic needs Booleans and empty tensors.
Tensor = SSAValue | Array


def shape_of(tensor: Tensor) -> Shape:
    return nn.operand_of(tensor).shape if isinstance(tensor, SSAValue) else tensor.shape


def type_of(tensor: Tensor) -> np.dtype[Any]:
    return dtype_of(nn.operand_of(tensor).element) if isinstance(tensor, SSAValue) else tensor.dtype


def require_same_type(*tensors: Tensor) -> None:
    names = list(dict.fromkeys(type_of(tensor).name for tensor in tensors))
    require(len(names) == 1, f"its inputs mix {' and '.join(names)}")


def axis_in(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"a tensor of {rank} dimensions has no axis {axis}")
    return axis % rank


def axes_in(axes: Sequence[int], rank: int) -> tuple[int, ...]:
    found = tuple(axis_in(axis, rank) for axis in axes)
    require(len(set(found)) == len(found), f"the axes {list(axes)} repeat")
    return found


def as_value(builder: Builder, tensor: Tensor) -> SSAValue:
    return tensor if isinstance(tensor, SSAValue) else builder.constant(tensor, element_for(tensor.dtype))


def as_tensor(value: Tensor) -> Tensor:
    """An array, if the builder folded the value to a constant."""
    if not isinstance(value, SSAValue):
        return np.asarray(value)
    operand = nn.operand_of(value)
    return value if operand.data is None else operand.values.astype(dtype_of(operand.element), copy=False)


class Node:
    def __init__(self, proto: NodeProto, opset: int, tensors: Mapping[str, Tensor], builder: Builder) -> None:
        self.proto, self.opset, self.builder = proto, opset, builder
        self._tensors = tensors
        self._attributes = {attribute.name: attribute for attribute in proto.attribute}
        self._unread_attributes = dict.fromkeys(self._attributes)
        self._unread_inputs = {position for position, name in enumerate(proto.input) if name}

    def require_all_read(self) -> None:
        names = ", ".join(map(repr, self._unread_attributes))
        require(not names, f"the attribute {names} is not supported")
        names = ", ".join(repr(self.proto.input[position]) for position in sorted(self._unread_inputs))
        require(not names, f"the extra input {names} is not supported")

    # Attributes. One without a default is required.

    def has_attribute(self, name: str) -> bool:
        return name in self._attributes

    def ignore(self, *names: str) -> None:
        """For attributes that cannot change the result."""
        for name in names:
            self._unread_attributes.pop(name, None)

    def integer(self, name: str, default: int | None = None) -> int:
        return int(self._attribute(name, AttributeProto.INT, default))

    def flag(self, name: str, default: bool = False) -> bool:
        return self.integer(name, default) != 0

    def real(self, name: str, default: float | None = None) -> float:
        return float(self._attribute(name, AttributeProto.FLOAT, default))

    def integers(self, name: str, default: Sequence[int] | None = None) -> tuple[int, ...]:
        return tuple(self._attribute(name, AttributeProto.INTS, default))

    def reals(self, name: str) -> tuple[float, ...]:
        return tuple(self._attribute(name, AttributeProto.FLOATS, None))

    def texts(self, name: str) -> tuple[str, ...]:
        return tuple(text.decode(errors="replace") for text in self._attribute(name, AttributeProto.STRINGS, ()))

    def array(self, name: str) -> Array:
        return decode(self._attribute(name, AttributeProto.TENSOR, None))

    def choice(self, name: str, *options: str) -> str:
        """The first option is the default."""
        found: str = self._attribute(name, AttributeProto.STRING, b"").decode(errors="replace") or options[0]
        require(found in options, f"{name} is {found!r}, and must be one of {', '.join(options)}")
        return found

    def only(self, name: str, supported: int) -> None:
        """Refuse any value but the default."""
        found = self.integer(name, supported)
        require(found == supported, f"{name}={found} is not supported")

    def _attribute(self, name: str, kind: int, default: object) -> Any:
        self.ignore(name)
        if name not in self._attributes:
            require(default is not None, f"the attribute {name!r} is missing")
            return default
        attribute = self._attributes[name]
        require(attribute.type == kind and not attribute.ref_attr_name, f"the attribute {name!r} has the wrong type")
        return helper.get_attribute_value(attribute)

    # Inputs, by position.

    def has(self, position: int) -> bool:
        return position < len(self.proto.input) and bool(self.proto.input[position])

    def input(self, position: int) -> Tensor:
        """An input as it stands. Integers may carry the scale that a quantiser gave them: see `apply` and `move`."""
        require(self.has(position), f"its input {position} is missing")
        self._unread_inputs.discard(position)
        return self._tensors[self.proto.input[position]]

    def inputs(self) -> list[Tensor]:
        return [self.input(position) for position in range(max(len(self.proto.input), 1))]

    def floats(self, position: int) -> Tensor:
        tensor = self.input(position)
        require(type_of(tensor) == np.float32, f"it is supported on float32, not on {type_of(tensor).name}")
        return tensor

    def folded(self, position: int) -> Tensor:
        """An input, as an array even if it is a dequantised constant."""
        start = value = self.input(position)
        chain = []
        while isinstance(value, SSAValue) and isinstance(nn.operator_of(value), Dequantize | Reshape | Transpose):
            chain.append(value)
            (value,) = nn.inputs_of(value)
        values = as_tensor(value)
        if isinstance(values, SSAValue):
            return start
        for step in reversed(chain):
            operator, operand = nn.operator_of(step), nn.operand_of(nn.inputs_of(step)[0])
            assert operator is not None
            values = evaluate_operator(operator, nn.operand_of(step), [operand], [values] * (operand.data is None))
        return values

    def constant(self, position: int) -> Array:
        values = self.folded(position)
        if isinstance(values, SSAValue):
            raise Unsupported(
                f"its input {self.proto.input[position]!r} must be a constant, not known only at run time"
            )
        return values

    def scalar(self, position: int) -> Any:
        values = self.constant(position)
        require(values.size == 1, f"its input {self.proto.input[position]!r} must be one value, not {values.size}")
        return values.item()

    def indices(self, position: int) -> tuple[int, ...]:
        """A constant list of sizes, axes or positions."""
        values = self.constant(position)
        fits = values.dtype.kind in "iu" and values.ndim <= 1 and values.size <= 1 << 16
        require(fits, f"its input {self.proto.input[position]!r} must be a list of integers")
        return tuple(values.ravel().tolist())

    def listed(self, name: str, position: int, input_since: int, default: Sequence[int]) -> Sequence[int]:
        """Integers that were an attribute, and became an input at some opset."""
        if self.opset >= input_since:
            return self.indices(position) if self.has(position) else default
        return self.integers(name) if self.has_attribute(name) else default

    # Building.

    def value(self, tensor: Tensor) -> SSAValue:
        return as_value(self.builder, tensor)

    def apply(self, operator: Operator, *inputs: Tensor, like: Operand | None = None) -> SSAValue:
        """ONNX's integers are plain numbers, so any scale on them is dropped."""
        return self.builder.apply(operator, *(self.builder.with_quant(self.value(x), None) for x in inputs), like=like)

    def move(self, operator: Operator, *inputs: Tensor) -> SSAValue:
        """For operators that only pick stored values: a scale that the inputs share stays true of the result."""
        values = [self.value(x) for x in inputs]
        quant, *others = {nn.operand_of(value).quant for value in values}
        if others or (quant is not None and quant.axis is not None):
            return self.apply(operator, *values)
        return self.builder.apply(operator, *values)

    def map(self, function: str, *inputs: Tensor | float, parameters: Sequence[float] = ()) -> SSAValue:
        tensors = [np.array(x, np.float32) if isinstance(x, float | int) else x for x in inputs]
        require_same_type(*tensors)
        return self.apply(Map(function, tuple(parameters)), *tensors)

    def reshape(self, tensor: Tensor, shape: Sequence[int]) -> Tensor:
        require_size(shape)
        if isinstance(tensor, SSAValue):
            return tensor if shape_of(tensor) == tuple(shape) else self.move(Reshape(tuple(shape)), tensor)
        require(tensor.size == math.prod(shape), f"{tensor.shape} cannot be reshaped to {tuple(shape)}")
        return tensor.reshape(shape)

    def transpose(self, tensor: Tensor, order: Sequence[int]) -> Tensor:
        unchanged = list(range(len(shape_of(tensor))))
        require(sorted(order) == unchanged, f"{list(order)} is not an order of {len(unchanged)} dimensions")
        if not isinstance(tensor, SSAValue):
            return tensor.transpose(order)
        return tensor if list(order) == unchanged else self.move(Transpose(tuple(order)), tensor)


Converter = Callable[[Node], Tensor | list[Tensor]]
CONVERTERS: dict[str, Converter] = {}


def converts(*operators: str) -> Callable[[Converter], Converter]:
    """Register a function that gives a node's outputs. It may leave off the last ones, which are refused if read."""

    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(operators, converter))
        return converter

    return register

"""One node as its converter sees it, and the table of converters.

A node remembers which attributes and inputs were read, and the importer refuses it if any was not. So a
converter cannot ignore one by oversight, even one that a later opset adds.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import AttributeProto, GraphProto, NodeProto, helper

from edgewright.frontends.algebra import Algebra, Tensor, type_of
from edgewright.frontends.building import ModelBuilder
from edgewright.frontends.onnx.tensors import decode, densified
from edgewright.frontends.varying import Count
from edgewright.ir.elements import Array
from edgewright.ir.operators.base import require

Value = Tensor | tuple[Tensor, ...]  # a sequence is a tuple
Runner = Callable[[GraphProto, Sequence[Value], bool], list[Value]]  # the flag marks a branch that data chooses


def tensors_in(values: Sequence[Value]) -> list[Tensor]:
    tensors = [value for value in values if not isinstance(value, tuple)]
    require(len(tensors) == len(values), "it is given a sequence, where only a tensor is supported")
    return tensors


class Node(Algebra):
    def __init__(
        self,
        proto: NodeProto,
        opset: int,
        values: Mapping[str, Value],
        builder: ModelBuilder,
        run: Runner,
        read: set[str],
    ) -> None:
        super().__init__(builder)
        self.proto, self.opset, self.run = proto, opset, run
        self._values, self._read = values, read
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

    def sparse_array(self, name: str) -> Array:
        return densified(self._attribute(name, AttributeProto.SPARSE_TENSOR, None))

    def graph(self, name: str) -> GraphProto:
        return self._attribute(name, AttributeProto.GRAPH, None)  # type: ignore[no-any-return]

    def text(self, name: str) -> str:
        return str(self._attribute(name, AttributeProto.STRING, None).decode(errors="replace"))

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

    def gives(self, position: int) -> bool:
        """Whether anything reads one of its outputs."""
        return position < len(self.proto.output) and self.proto.output[position] in self._read

    def anything(self, position: int) -> Value:
        require(self.has(position), f"its input {position} is missing")
        self._unread_inputs.discard(position)
        return self._values[self.proto.input[position]]

    def sequence(self, position: int) -> tuple[Tensor, ...]:
        value = self.anything(position)
        require(isinstance(value, tuple), "it is given a tensor, and takes a sequence")
        return tuple(value) if isinstance(value, tuple) else ()

    def input(self, position: int) -> Tensor:
        """An input as it stands. Integers may carry the scale that a quantiser gave them: see `apply` and `move`."""
        return tensors_in([self.anything(position)])[0]

    def inputs(self) -> list[Tensor]:
        return [self.input(position) for position in range(max(len(self.proto.input), 1))]

    def floats(self, position: int) -> Tensor:
        tensor = self.input(position)
        require(type_of(tensor) == np.float32, f"it is supported on floats, not on {type_of(tensor).name}")
        return tensor

    def folded(self, position: int) -> Tensor:
        """An input, as an array even if it is a dequantised constant."""
        return self.resolved(self.input(position))

    def constant(self, position: int) -> Array:
        return self.known(self.input(position), f"its input {self.proto.input[position]!r}")

    def scalar(self, position: int) -> Any:
        values = self.constant(position)
        require(values.size == 1, f"its input {self.proto.input[position]!r} must be one value, not {values.size}")
        return values.item()

    def whole(self, position: int) -> int:
        value = self.scalar(position)
        require(math.isfinite(value), f"its input {self.proto.input[position]!r} is {value}, and must be finite")
        return int(value)

    def indices(self, position: int) -> tuple[int, ...]:
        """A constant list of sizes, axes or positions."""
        return self.whole_numbers(self.input(position), f"its input {self.proto.input[position]!r}")

    def extents(self, position: int) -> tuple[tuple[int, ...], Count | None]:
        """A list of sizes, of which one may depend on data."""
        return self.sizes(self.input(position), f"its input {self.proto.input[position]!r}")

    def listed(self, name: str, position: int, input_since: int, default: Sequence[int]) -> Sequence[int]:
        """Integers that were an attribute, and became an input at some opset."""
        if self.opset >= input_since:
            return self.indices(position) if self.has(position) else default
        return self.integers(name) if self.has_attribute(name) else default


Converter = Callable[[Node], Value | list[Tensor] | list[Value]]
CONVERTERS: dict[str, Converter] = {}


def converts(*operators: str) -> Callable[[Converter], Converter]:
    """Register a function that gives a node's outputs. It may leave off the last ones, which are refused if read."""

    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(operators, converter))
        return converter

    return register

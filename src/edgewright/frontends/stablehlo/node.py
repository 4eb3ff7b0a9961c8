"""One operation as its converter sees it, and the table of converters.

A node remembers which attributes were read, and is refused if any was not. So a converter cannot ignore one by
oversight, even one that a later version adds.
"""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from edgewright.frontends.algebra import Algebra, Tensor
from edgewright.frontends.algebra.core import working_type
from edgewright.frontends.stablehlo.program import Literal, Op, Region
from edgewright.frontends.stablehlo.values import Value, whole
from edgewright.ir.operators.base import Shape, require

if TYPE_CHECKING:
    from edgewright.frontends.stablehlo.scope import Scope

# These tell XLA how to lay data out, or what it may assume or approximate. So does any name with a dialect's prefix.
_HINTS = {
    *("indices_are_sorted", "unique_indices", "known_expanding_dimensions", "known_nonexpanding_dimensions"),
    *("precision_config", "algorithm", "result_accuracy", "xla_shape", "source_layout", "result_layout"),
}
_REQUIRED: Any = object()


class Node(Algebra):
    def __init__(self, op: Op, operands: Sequence[Value], scope: Scope) -> None:
        super().__init__(scope.model.builder)
        self.op, self.operands, self.scope = op, list(operands), scope
        self._unread = {name: None for name in op.attributes if "." not in name and name not in _HINTS}

    def on(self, operands: Sequence[Value]) -> Node:
        """The same operation on other operands."""
        other = copy.copy(self)
        other.operands = list(operands)
        return other

    def require_all_read(self) -> None:
        require(not self._unread, f"the attribute {', '.join(map(repr, self._unread))} is not supported")

    def ignore(self, *names: str) -> None:
        for name in names:
            self._unread.pop(name, None)

    def attribute(self, name: str, default: Any = _REQUIRED) -> Any:
        self.ignore(name)
        require(name in self.op.attributes or default is not _REQUIRED, f"it lacks the attribute {name!r}")
        return self.op.attributes.get(name, default)

    def integers(self, name: str, default: Sequence[int] = _REQUIRED) -> tuple[int, ...]:
        found = self.attribute(name, default)
        if isinstance(found, Literal):
            found = np.broadcast_to(found.decoded(), found.type.shape).ravel().tolist()
        return tuple(found or (() if default is _REQUIRED else default))

    def choice(self, name: str, default: str = _REQUIRED) -> str:
        """An enumerator, such as the GT of `#stablehlo<comparison_direction GT>`."""
        return str(self.attribute(name, default)).split()[-1]

    def numbers(self, name: str, *fields: str) -> list[list[int]]:
        """These fields of a set of dimension numbers. One that is left out is empty."""
        found = dict(re.findall(r"(\w+) = (\[[^\]]*\]|-?\d+)", self.attribute(name)))
        require(set(found) <= set(fields), f"{', '.join(set(found) - set(fields))} in {name!r} is not supported")
        return [list(map(int, re.findall(r"-?\d+", found.get(field, "")))) for field in fields]

    def input(self, position: int) -> Tensor:
        return whole(self, self.operands[position])

    def inputs(self) -> list[Tensor]:
        return [whole(self, operand) for operand in self.operands]

    def setting(self, position: int, what: str) -> tuple[int, ...]:
        """An operand that decides a shape."""
        return self.whole_numbers(self.reshape(self.input(position), (-1,)), what)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The working type of the first result, or of its parts if it is complex."""
        declared = self.op.result_types[0].dtype
        return np.dtype(np.float32) if declared.kind == "c" else working_type(declared)

    @property
    def shape(self) -> Shape:
        return self.op.result_types[0].shape

    def run(self, region: Region, arguments: Sequence[Value], in_branch: bool = False) -> list[Value]:
        return self.scope.inner(in_branch=in_branch).run(region, arguments)

    def run_on_elements(self, region: Region, arguments: Sequence[Value]) -> list[Value]:
        """A body that is written for scalars, on every element of its arguments at once."""
        return self.scope.inner(on_elements=True).run(region, arguments)

    def function(self, name: str) -> Region:
        found = self.scope.model.module.functions.get(name)
        require(found is not None and bool(found.regions[0].returned or found.regions[0].ops), f"@{name} has no body")
        assert found is not None
        return found.regions[0]


Converter = Callable[[Node], Value | list[Value]]
CONVERTERS: dict[str, Converter] = {}
ELEMENTWISE: set[str] = set()  # those that a body on scalars may hold


def converts(*names: str, elementwise: bool = False) -> Callable[[Converter], Converter]:
    """A name without a dialect is StableHLO's."""

    def register(converter: Converter) -> Converter:
        for name in (name if "." in name else f"stablehlo.{name}" for name in names):
            CONVERTERS[name] = converter
            ELEMENTWISE.update([name] * elementwise)
        return converter

    return register

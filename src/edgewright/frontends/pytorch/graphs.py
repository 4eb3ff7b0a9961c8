"""An exported program as plain data, which is the same whether it came from memory or from a file."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import ml_dtypes
import numpy as np

from edgewright.errors import Unsupported
from edgewright.ir.elements import Array

Range = tuple[int | None, int | None]  # None leaves a side open
CHANGED = "_changed"  # ends the name of an output that is an input's new value
_BFLOAT16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
_PLAIN_TYPES = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64 complex64 complex128"


@dataclass(frozen=True)
class Ref:
    """The value of an input or of an earlier node."""

    name: str


@dataclass(frozen=True)
class Named:
    """One of torch's own constants: a dtype, a layout or a memory format, or `cpu` for any device."""

    name: str


@dataclass(frozen=True)
class Opaque:
    """What cannot be read. It is refused if a node uses it."""

    what: str


@dataclass(frozen=True)
class Node:
    name: str
    target: str  # as in aten.add.Tensor, higher_order.cond or python.floordiv
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    results: str | tuple[str, ...]  # one name for all that it gives, or a name for each part
    range: Range = (None, None)  # of a number that it reads from a tensor


@dataclass(frozen=True)
class Graph:
    inputs: tuple[str, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[Any, ...]

    def all_nodes(self) -> Iterator[Node]:
        for node in self.nodes:
            yield node
            for inner in node.args:
                if isinstance(inner, Graph):
                    yield from inner.all_nodes()


@dataclass(frozen=True)
class Input:
    name: str  # as the user knows it
    dtype: str
    shape: tuple[int | str, ...]  # a free size is an expression, as SymPy's `srepr` writes it
    strides: tuple[int, ...] = ()  # only their order counts
    is_number: bool = False  # a Python number, not a tensor


@dataclass(frozen=True)
class Stored:
    """A parameter, a buffer or a constant."""

    name: str
    values: Array | Opaque = field(repr=False)


@dataclass(frozen=True)
class Exported:
    graph: Graph
    inputs: Mapping[str, Input | Stored | Opaque]  # by their names in the graph
    outputs: tuple[tuple[str, int], ...]  # each one's name, and its place among the graph's
    updates: tuple[tuple[str, int], ...] = ()  # inputs that take the value of one of the graph's outputs
    ranges: Mapping[str, Range] = field(default_factory=dict)  # of the symbols in free sizes
    guards: tuple[str, ...] = ()  # Python conditions on the inputs' sizes
    notes: tuple[str, ...] = ()
    returns_changes: bool = False  # whatever changes in place is one more output, and nothing is state


def numpy_type(name: str) -> np.dtype[Any]:
    """From torch's name for it."""
    if name == "bfloat16":
        return _BFLOAT16
    if name not in _PLAIN_TYPES.split():
        raise Unsupported(f"{name} tensors are not supported")
    return np.dtype(name)


def each(function: Callable[[Any], Any], value: Any) -> Any:
    """The function of whatever is not a list or a dictionary, however deep inside those."""
    if type(value) is dict:
        return {key: each(function, part) for key, part in value.items()}
    return [each(function, part) for part in value] if isinstance(value, list | tuple) else function(value)


def leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    each(found.append, value)
    return found


def node_name(name: str, module: str) -> str:
    """With the path of the module that it came from, which says more than the number that torch gives it."""
    return f"{module}/{name}" if module else name

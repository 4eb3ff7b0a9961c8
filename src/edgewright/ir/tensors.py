"""Tensors, the constant data that some of them hold, and reads from them."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar
from weakref import WeakValueDictionary

import numpy as np

from edgewright.ir.elements import Array, Element, i32, narrowest
from edgewright.ir.scalar import ONE, ZERO, Expr, Kind, Value, const, lift, node


class Blob:
    """Read-only data, known by a digest of its content. The printed IR holds the digest alone."""

    _live: ClassVar[WeakValueDictionary[str, Blob]] = WeakValueDictionary()

    def __init__(self, values: Array, digest: str) -> None:
        self.values, self.digest = values, digest

    @staticmethod
    def of(values: Array) -> Blob:
        flat = np.array(values, order="C").reshape(-1)
        flat.flags.writeable = False
        hasher = hashlib.sha256(flat.dtype.str.encode())
        hasher.update(flat.data)
        digest = hasher.hexdigest()[:24]
        return Blob._live.setdefault(digest, Blob(flat, digest))

    @staticmethod
    def find(digest: str) -> Blob | None:
        return Blob._live.get(digest)

    @staticmethod
    def named(digest: str) -> Blob:
        if (blob := Blob.find(digest)) is None:
            raise ValueError(f"the weights {digest.removeprefix('missing_')} are not among the file's resources")
        return blob

    @cached_property
    def extremes(self) -> tuple[Expr, Expr]:
        return const(self.values.min()), const(self.values.max())

    @cached_property
    def uniform(self) -> bool:
        """Whether every element has the same bits; comparing values would confuse zeros, and NaNs."""
        bits = self.values.view(f"u{self.values.itemsize}")
        return bool(bits.min() == bits.max())

    def __repr__(self) -> str:
        return f"Blob({self.digest!r})"


@dataclass(frozen=True)
class Tensor:
    """A dense row-major array. Tensors with one name and different shapes are views of one buffer."""

    name: str
    shape: tuple[int, ...]
    element: Element
    data: Blob | None = None
    limits: tuple[int, int] | None = None  # of its values, where they fill less than the element

    @staticmethod
    def holding(name: str, values: Array, element: Element | None = None) -> Tensor:
        """A constant; integers are stored in the narrowest type that holds them unless one is given."""
        if element is None:
            real = values.dtype.kind == "f"
            element = Element.named("f32") if real else narrowest(int(values.min()), int(values.max()))
        return Tensor(name, values.shape, element, Blob.of(values.astype(element.dtype, copy=False)))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.element.bytes_for(self.size)

    @property
    def values(self) -> Array:
        assert self.data is not None
        return self.data.values.reshape(self.shape)

    @property
    def flat(self) -> Tensor:
        return replace(self, shape=(self.size,))

    def offset(self, index: Sequence[Value]) -> Expr:
        total = ZERO
        for position, extent in zip(index, self.shape, strict=True):
            total = total * extent + position
        return total

    def inside(self, index: Sequence[Value]) -> Expr:
        """1 where `index` lies in the tensor."""
        guard = ONE
        for position, extent in zip(map(lift, index), self.shape, strict=True):
            guard = guard & (position >= 0) & (position < extent)
        return guard

    def __getitem__(self, index: Value | tuple[Value, ...]) -> Expr:
        return read(self, index if isinstance(index, tuple) else (index,))

    def get(self, *index: Value, outside: Value) -> Expr:
        """A read that gives `outside` beyond the edges."""
        return read(self, index, self.inside(index), outside)


def read(tensor: Tensor, index: Sequence[Value], guard: Expr = ONE, outside: Value = 0) -> Expr:
    """`tensor[index]` where `guard` holds, else `outside`. Memory is touched only where it holds."""
    assert len(index) == len(tensor.shape), (tensor, index)
    element, positions = tensor.element, tuple(map(lift, index))
    fill = lift(0 if guard is ONE else outside, element.real)
    if guard is ZERO:
        return fill
    lo, hi = (0, 0) if element.real else tensor.limits or (element.lo, element.hi)
    if tensor.data is not None:
        least, most = tensor.data.extremes
        if tensor.data.uniform and guard is ONE:
            return least
        if guard is ONE and all(position.op == "const" for position in positions):
            return const(tensor.values[tuple(position.lo for position in positions)])
        lo, hi = least.lo, most.hi
    if guard is not ONE:
        lo, hi = min(lo, fill.lo), max(hi, fill.hi)
    kind = Kind(lo, hi, element.real, max(part.lanes for part in (guard, *positions)))
    return node("read", (guard, fill, *positions), tensor, kind, constant=tensor.data is not None)


def word(tensor: Tensor, offset: Value, element: Element) -> Expr:
    """The 32 bits that hold a flat tensor's values from `offset` on, each as an `element`: a packed operand."""
    place = lift(offset)
    return node("word", (place,), (tensor, element), Kind(i32.lo, i32.hi, lanes=place.lanes), constant=False)


def address_of(tensor: Tensor, lo: int, hi: int) -> Expr:
    """Where a tensor starts, which only the linker knows: somewhere from `lo` to `hi`."""
    return node("address", (), (tensor, lo, hi), Kind(lo, hi), constant=False)


def place_of(load: Expr) -> tuple[Tensor, Expr]:
    """The tensor and the offset of a word, or of a read."""
    return (load.attr[0], load.args[0]) if load.op == "word" else (load.attr, load.attr.offset(index_of(load)))


def guard_of(access: Expr) -> Expr:
    return access.args[0]


def outside_of(access: Expr) -> Expr:
    return access.args[1]


def index_of(access: Expr) -> tuple[Expr, ...]:
    return access.args[2:]


def constant_at(name: str, values: Array, *index: Value) -> Expr:
    """A read of `values`, broadcast along their dimensions of size one."""
    tensor = Tensor.holding(name, np.asarray(values))
    return read(tensor, [0 if extent == 1 else position for position, extent in zip(index, tensor.shape, strict=True)])

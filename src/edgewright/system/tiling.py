"""Equal tiles. Where they do not divide an axis, the last is moved back and repeats some work, so none is ragged."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from edgewright.ir.expand import expand
from edgewright.ir.loops import Let
from edgewright.ir.scalar import ONE, ZERO, Expr, axis, clamp, lift, minimum, within
from edgewright.ir.tensors import Tensor, guard_of, index_of, outside_of, read
from edgewright.ir.traverse import Linear, rewrite, substitute
from edgewright.matching.equations import tightened

Sizes = Mapping[Expr, int]


class Tiling:
    """`sizes` lists the axes from the outermost loop inwards."""

    def __init__(self, sizes: Sizes, stem: str) -> None:
        self.stem = stem
        self.inner = {index: axis(index.name, size) for index, size in sizes.items()}
        cut = {index: size for index, size in sizes.items() if size < index.extent}
        self.counter_of = {index: axis(f"{stem}_{index.name}", -(-index.extent // n)) for index, n in cut.items()}
        self.counters = tuple(self.counter_of.values())
        self.count = math.prod(counter.extent for counter in self.counters)
        self._moved = {a: minimum(self.counter_of[a] * n, a.extent - n) + self.inner[a] for a, n in cut.items()}

    @property
    def title(self) -> str:
        return " by ".join(f"{inner.extent} {inner.name}" for inner in self.inner.values())

    def apply(self, expr: Expr) -> Expr:
        return substitute(expr, self._moved) if self._moved else expr

    def leading(self, free: Collection[Expr]) -> tuple[Expr, ...]:
        """The counters down to the last of `free`: something that depends on those changes when these do."""
        return self.counters[: max((n + 1 for n, counter in enumerate(self.counters) if counter in free), default=0)]

    def period(self, free: Collection[Expr]) -> int:
        return self.count // math.prod(counter.extent for counter in self.leading(free))

    def lets(self, tile: Expr, used: Collection[Expr]) -> list[Let]:
        """The counters, from a tile's number."""
        number = within(tile, (0, self.count - 1))
        return [Let(c, expand(number // self.period([c]) % c.extent)) for c in self.counters if c in used]


@dataclass(frozen=True)
class Box:
    """The part of a tensor that a tile reads. It lies inside the tensor, so padding is still left to the reader."""

    start: tuple[Expr, ...]
    shape: tuple[int, ...]
    local: tuple[Expr, ...]

    @staticmethod
    def of(access: Expr, inner: Collection[Expr]) -> "Box":
        sides = [_side(at, extent, inner, guard_of(access)) for at, extent in zip(index_of(access), access.attr.shape)]
        return Box(*(tuple(side[part] for side in sides) for part in range(3)))  # type: ignore[arg-type]

    def read_from(self, copy: Tensor, access: Expr, dimensions: Sequence[int]) -> Expr:
        """The copy has the box's `dimensions`, in that order."""
        index = [self.local[dimension] for dimension in dimensions]
        if is_padded(access):
            return copy.get(*index, outside=outside_of(access))
        return read(copy, index, guard_of(access), outside_of(access))


def is_padded(access: Expr) -> bool:
    return guard_of(access) is not ONE and guard_of(access) is access.attr.inside(index_of(access))


def _side(position: Expr, extent: int, inner: Collection[Expr], guard: Expr) -> tuple[Expr, int, Expr]:
    linear = Linear.of(position)
    moving = linear.part(lambda term: not term.free.isdisjoint(inner))
    if not position.plain or not moving.affine:
        return ZERO, extent, position
    reach = moving.expr
    first = linear.part(lambda term: term not in moving.terms, linear.offset).expr + reach.lo
    size = reach.hi - reach.lo + 1
    if size >= extent or (not first.free and 2 * size > extent):
        return ZERO, extent, position
    if guard is ONE or (first.lo >= 0 and first.hi <= extent - size):
        return first, size, reach - reach.lo
    start = clamp(first, 0, extent - size)
    return start, size, reach - reach.lo + tightened(first - start)


class Anchors:
    """Stand-in axes for the tiles' origins, so that a kernel's addresses stay affine."""

    def __init__(self, inner: Collection[Expr]) -> None:
        self.inner = inner
        self.axes: dict[Expr, Expr] = {}

    @property
    def lets(self) -> list[Let]:
        return [Let(index, expand(value - value.lo)) for value, index in self.axes.items()]

    def position(self, position: Expr) -> Expr:
        linear = Linear.of(position)
        origin = linear.part(lambda term: term.plain and term.free.isdisjoint(self.inner))
        if origin.affine:
            return position
        value = tightened(origin.expr)
        index = self.axes.setdefault(value, axis(f"from{len(self.axes)}", value.hi - value.lo + 1))
        return linear.part(lambda term: term not in origin.terms, linear.offset + value.lo).expr + lift(index)

    def value(self, root: Expr) -> Expr:
        def anchored(expr: Expr) -> Expr:
            if expr.op != "read" or expr.attr.data is not None:
                return expr
            index = [self.position(position) for position in index_of(expr)]
            return read(
                expr.attr, index, expr.attr.inside(index) if is_padded(expr) else guard_of(expr), outside_of(expr)
            )

        return rewrite(root, lambda expr: expr if expr.constant else None, anchored)

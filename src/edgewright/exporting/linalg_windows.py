"""Which reads and writes of a kernel are windows: the affine ones, which `linalg` can say with maps and slices."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from edgewright.ir.kernel import Kernel
from edgewright.ir.scalar import ONE, Expr
from edgewright.ir.tensors import guard_of, index_of, outside_of
from edgewright.ir.traverse import Linear, walk


@dataclass(frozen=True)
class Span:
    """A position along one dimension: `start`, which no loop moves, plus positive multiples of loops."""

    start: Expr
    strides: dict[Expr, int]  # the longest first

    @staticmethod
    def of(position: Expr, loops: Sequence[Expr]) -> "Span | None":
        linear = Linear.of(position)
        moving = {term: stride for term, stride in linear.terms.items() if not term.free.isdisjoint(loops)}
        if any(term.op != "axis" or stride < 0 for term, stride in moving.items()):
            return None
        start = linear.part(lambda term: term not in moving, linear.offset).expr
        if any(part.op == "reduce" for part in walk(start)):
            return None
        return Span(start, dict(sorted(moving.items(), key=lambda pair: -pair[1])))

    @property
    def size(self) -> int:
        return 1 + sum(loop.hi * stride for loop, stride in self.strides.items())

    @property
    def is_one_loop(self) -> bool:
        return list(self.strides.values()) == [1]

    @property
    def step(self) -> int:
        return min(self.strides.values(), default=1)

    @property
    def is_even(self) -> bool:
        """Whether its positions are all different, and one step apart."""
        pairs = pairwise(self.strides.items())
        return all(outer == inner * loop.extent for (_, outer), (loop, inner) in pairs)


def _spans(index: Sequence[Expr], loops: Sequence[Expr]) -> list[Span] | None:
    found = [span for position in index if (span := Span.of(position, loops)) is not None]
    return found if len(found) == len(index) else None


def read_window(access: Expr, loops: Sequence[Expr]) -> list[Span] | None:
    """A masked read has one only if its mask is padding."""
    index, guard = index_of(access), guard_of(access)
    if guard is not ONE:
        outside, element = outside_of(access), access.attr.element
        if guard is not access.attr.inside(index) or outside.op != "const" or not outside.fits(element):
            return None
    return _spans(index, loops)


def written_window(kernel: Kernel) -> list[Span] | None:
    spans = _spans(kernel.index, kernel.axes)
    if spans is None or not all(span.is_even for span in spans):
        return None
    moving = [loop for span in spans for loop in span.strides]
    return spans if len(moving) == len(set(moving)) == len(kernel.axes) else None

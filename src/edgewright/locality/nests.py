"""Loop nests with nothing left in them but the bytes that they touch."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from edgewright.ir.scalar import Expr
from edgewright.ir.traverse import Linear, substitute, walk

_MOST_STOPS = 64  # places in its range that one computed index is taken to visit, before it starts again


class Buffer(NamedTuple):
    """If it `floats`, the linker moves it by an unknown multiple of that many bytes, as it does all that float."""

    name: str
    address: int
    size: int
    floats: int = 0
    layer: int = 0


class Access(NamedTuple):
    """`width` bytes from `offset`, moved by a stride for each turn of each loop around it, the outermost first."""

    buffer: Buffer
    offset: float
    width: int
    strides: tuple[float, ...]


class Loop(NamedTuple):
    """Only a `share` of its turns run, where it is a window that slides over the ends of its axis."""

    trips: int
    body: Nest
    share: float = 1


Nest = tuple[Access | Loop, ...]


def accesses(nest: Nest, share: float = 1) -> Iterator[tuple[Access, float]]:
    """Each, with the share of the turns around it that run."""
    for node in nest:
        if isinstance(node, Loop):
            yield from accesses(node.body, share * node.share)
        else:
            yield node, share


class Path(NamedTuple):
    """An index, as its first value and a step for each axis. Copies of a computed one start within `spread` of it."""

    start: float
    steps: Mapping[Expr, float]
    spread: float = 0


def path_of(index: Linear, trips: Mapping[Expr, int]) -> Path:
    """The straight line nearest to an index. `trips` has the loops around it, the outermost first."""
    start, steps, spread = float(index.offset), dict[Expr, float](), 0.0
    for term, scale in index.terms.items():
        if term.op in ("axis", "lane"):
            steps[term] = steps.get(term, 0) + scale
            continue
        wanders = not term.plain or any(part.op in ("mod", "and", "lane") for part in walk(term))
        path = _wandering(term, trips) if wanders else chord(term)
        start, spread = start + scale * path.start, spread + scale * path.spread
        for axis, step in path.steps.items():
            steps[axis] = steps.get(axis, 0) + scale * step
    return Path(start, steps, spread)


def chord(term: Expr) -> Path:
    """A quotient or a clamp moves at its mean speed."""
    origin = dict.fromkeys(term.free, 0)
    start = substitute(term, origin).lo
    return Path(start, {a: (substitute(term, origin | {a: a.hi}).lo - start) / max(a.hi, 1) for a in term.free})


def _wandering(term: Expr, trips: Mapping[Expr, int]) -> Path:
    """A remainder or a look-up walks evenly over its range, as the innermost loops that can change it turn."""
    hidden = any(part.op == "var" for part in walk(term))  # a local may hang on any loop
    moving: list[Expr] = []
    for axis in reversed(list(trips)):
        if (hidden or axis in term.free) and math.prod(trips[a] for a in moving) < _MOST_STOPS:
            moving.append(axis)
    steps, step = {}, float(term.hi - term.lo + 1)
    for axis in reversed(moving):
        steps[axis] = step = step / trips[axis]
    return Path(term.lo, steps, step)

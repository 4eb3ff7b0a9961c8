"""Copying a tile of a reduction's input to scratch: padded, converted, and in the order that suits the core.

One mechanism covers padding, widening and im2col. With the window `gathered`, a convolution's rows are
interleaved, so that a whole window is one run of memory although no element is copied twice in a row.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from edgewright.ir.elements import Element
from edgewright.ir.kernel import Kernel, assign
from edgewright.ir.scalar import ONE, Expr, axis, lift, reduce_axes
from edgewright.ir.tensors import Tensor, guard_of, index_of, outside_of
from edgewright.ir.traverse import Linear, stored_constants
from edgewright.schedule.flatten import restrict


@dataclass(frozen=True)
class Staging:
    """One copy is made for each point of the `tile` axes."""

    tile: tuple[Expr, ...]
    gathered: bool

    def __str__(self) -> str:
        each = f"for each {', '.join(index.name for index in self.tile)}" if self.tile else "whole"
        return f"input copied {each}{', windows gathered' * self.gathered}"


@dataclass(frozen=True)
class Scratch:
    """It holds the input plus `lift`. An instruction may read `slack` elements past the end, to multiply by zero."""

    name: str
    element: Element
    lift: int = 0
    slack: int = 0


def can_stage(access: Expr) -> bool:
    padded = guard_of(access) in (ONE, access.attr.inside(index_of(access)))
    return padded and outside_of(access).op == "const" and all(Linear.of(i).affine for i in index_of(access))


def stagings(kernel: Kernel, access: Expr, reduction: Expr) -> Iterator[Staging]:
    """Tiles are the leading axes that move the input, or those that move the weights as well (groups)."""
    moving = [index for index in kernel.axes if index in access.free]
    groups = [index for index in moving if any(index in weights.free for weights in stored_constants(reduction))]
    pixels = [index for index in moving if index not in groups and index is not kernel.axes[-1]]
    tiles = [tuple(pixels[:length]) for length in range(len(pixels) + 1)]
    tiles += [(*pixels[:length], *groups) for length in range(len(pixels)) if groups]
    for tile in tiles:
        for gathered in False, True:
            yield Staging(tile, gathered)


def in_strips(kernel: Kernel, index: Expr, width: int) -> list[Kernel]:
    """Split an axis into strips and a remainder, so that a tile can be less than all of it."""
    strips, inside = axis(f"{index.name}s", index.extent // width), axis(index.name, width)
    parts = [restrict(kernel, {index: ((strips, inside), strips * width + inside)})]
    if left := index.extent % width:
        rest = axis(index.name, left)
        parts.append(restrict(kernel, {index: ((rest,), rest + (index.extent - left))}))
    return parts


def stage(kernel: Kernel, access: Expr, reduction: Expr, staging: Staging, into: Scratch) -> tuple[Kernel, Expr]:
    """The kernel that fills the scratch, and the read that replaces `access`."""
    folded = set(reduce_axes(reduction))
    inner = folded | {index for index in kernel.axes if index not in staging.tile}
    source: list[Expr] = []
    dimensions = []
    for position in map(Linear.of, index_of(access)):
        moving = position.part(inner.__contains__)
        fixed = position.part(lambda term: term not in inner, position.offset).expr
        step = math.gcd(*moving.terms.values()) or 1
        steps = Linear({term: scale // step for term, scale in moving.terms.items()}, 0).expr
        copied = axis(f"u{len(source)}", steps.hi - steps.lo + 1)
        source.append(fixed + (copied + steps.lo) * step)
        # Dimensions that only pick a result go first, and those that only the reduction walks go last.
        rank = any(term in folded for term in moving.terms) + all(term in folded for term in moving.terms)
        dimensions.append((rank * staging.gathered, copied, steps - steps.lo))
    laid_out = sorted(dimensions, key=lambda dimension: dimension[0])
    layout = Tensor(into.name, tuple(copied.extent for _, copied, _ in laid_out), into.element)
    limits = None if access.real else (access.lo + into.lift, access.hi + into.lift)
    scratch = replace(layout, shape=(layout.size + into.slack,), limits=limits)
    value = (
        access.attr[tuple(source)] if guard_of(access) is ONE else access.attr.get(*source, outside=outside_of(access))
    )
    written = layout.offset([lift(copied) for _, copied, _ in laid_out])
    copy = assign([copied for _, copied, _ in dimensions], scratch, [written], value + into.lift)
    return copy, scratch[layout.offset([place for _, _, place in laid_out])]

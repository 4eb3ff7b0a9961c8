"""Convolutions with fewer products: tiles of the input are transformed, multiplied point by point, and brought back.

In integers the weights' transform is scaled to whole numbers, and the result is divided exactly, so nothing changes.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from edgewright.analysis.ranges import points
from edgewright.ir.elements import f32, i32, narrowest
from edgewright.ir.evaluate import evaluate
from edgewright.ir.kernel import Kernel, assign, flat_index, kernels, one_of, unflattened
from edgewright.ir.scalar import ONE, Expr, apply, axis, lift, minimum, reduce, within, wrap
from edgewright.ir.tensors import Tensor, guard_of, index_of, outside_of
from edgewright.ir.traverse import reads, substitute
from edgewright.mapping.candidates import Candidate, Search, in_tiles
from edgewright.mapping.convolutions import Convolution
from edgewright.mapping.toom_cook import Filtering, filtering
from edgewright.schedule.site import Site


@dataclass(frozen=True)
class Form:
    """Each tile gives `sizes` results along the slides."""

    convolution: Convolution
    sizes: tuple[int, ...]

    @cached_property
    def filters(self) -> list[Filtering]:
        real = self.convolution.reduction.real
        return [filtering(size, slide.taps, real) for size, slide in zip(self.sizes, self.convolution.slides)]

    @property
    def spans(self) -> list[int]:
        return [len(matrices.inputs) for matrices in self.filters]

    @cached_property
    def weights(self) -> Tensor:
        """As [point, column, depth]."""
        conv = self.convolution
        taps = [axis("none", 1) if slide.tap is None else slide.tap for slide in conv.slides]
        values = evaluate(conv.products.weight, [*dict.fromkeys(taps), conv.column, conv.depth])
        matrices = [np.array(matrices.weights, np.float64) for matrices in self.filters]
        whole = np.kron(*matrices) if len(matrices) > 1 else matrices[0]
        moved = whole @ values.reshape(whole.shape[1], -1).astype(np.float64)
        stored = moved.astype(np.float32 if conv.reduction.real else np.int64)
        return Tensor.holding("weights", stored.reshape(-1, conv.column.extent, conv.depth.extent))


@dataclass(frozen=True)
class Tiling:
    """A chunk of `tiles` along each slide is transformed at once, and multiplied `columns` at a time.

    With `late`, the weights are stored as they are, and transformed again for each chunk.
    """

    form: Form
    tiles: tuple[int, ...]
    columns: int
    late: bool

    @property
    def reaches(self) -> list[int]:
        """The results of a chunk, along each slide."""
        slides = self.form.convolution.slides
        return [min(n * size, slide.pixel.extent) for n, size, slide in zip(self.tiles, self.form.sizes, slides)]

    @property
    def chunks(self) -> list[int]:
        return [-(-slide.pixel.extent // n) for slide, n in zip(self.form.convolution.slides, self.reaches)]

    @property
    def overlaps(self) -> bool:
        return any(slide.pixel.extent % n for slide, n in zip(self.form.convolution.slides, self.reaches))


def _along(
    values: Sequence[Expr], shape: Sequence[int], changes: Sequence[Callable[[list[Expr]], list[Expr]]]
) -> list[Expr]:
    """Apply a function to every line of a table along each of its dimensions in turn."""
    table = list(values)
    for extent, change in zip(shape, changes):
        lines = len(table) // extent
        table = [value for line in range(lines) for value in change(table[line::lines])]
    return table


def _scratch(name: str, axes: Sequence[Expr], value: Expr, staggered: bool = False) -> Tensor:
    """If `staggered`, planes that are a power of two apart get one more row, so as not to share a set of a cache."""
    planes, rows, *rest = (index.extent for index in axes)
    shape = (planes, rows + (staggered and rows * math.prod(rest) % 256 == 0), *rest)
    if value.real:
        return Tensor(name, shape, f32)
    return Tensor(name, shape, narrowest(value.lo, value.hi), limits=(value.lo, value.hi))


class TilingWriter:
    """The kernels of one tiling. The last chunk and the last tile are moved back to overlap their neighbours."""

    def __init__(self, tiling: Tiling, names: Sequence[str], cached: bool) -> None:
        self.cached = cached
        self.tiling, self.form, self.conv, self.names = tiling, tiling.form, tiling.form.convolution, names
        self.chunks = [axis(f"chunk{n}", count) for n, count in enumerate(tiling.chunks)]
        self.tiles = [axis(f"tile_{n}", count) for n, count in enumerate(tiling.tiles)]
        reaches, slides = tiling.reaches, self.conv.slides
        self.starts = [minimum(c * n, slide.pixel.extent - n) for c, n, slide in zip(self.chunks, reaches, slides)]
        self.corners = [minimum(t * size, n - size) for t, size, n in zip(self.tiles, self.form.sizes, reaches)]
        self.point, self.tile = axis("point", math.prod(self.form.spans)), axis("tile_", points(self.tiles))
        self.group, self.member = axis("group", self.conv.column.extent // tiling.columns), axis("k", tiling.columns)
        self.column = self.group * self.member.extent + self.member

    def _inputs(self) -> list[Kernel]:
        """A padded copy of the chunk, if it needs one, and then its transform."""
        conv, access, depth = self.conv, self.conv.products.access, self.conv.depth
        region = [axis(f"u{n}", size + s.taps - 1) for n, (size, s) in enumerate(zip(self.tiling.reaches, conv.slides))]
        moves = {slide.pixel: start + u for slide, start, u in zip(conv.slides, self.starts, region)}
        moves |= {slide.tap: lift(0) for slide in conv.slides if slide.tap is not None}
        source, body = tuple(substitute(position, moves) for position in index_of(access)), []
        pixel = access.attr[source]
        if guard_of(access) is not ONE:
            padded = _scratch(self.names[0], (*region, depth), access)
            body.append(
                assign((*region, depth), padded, (*region, depth), access.attr.get(*source, outside=outside_of(access)))
            )
            pixel = padded[(*region, depth)]
        offsets = itertools.product(*map(range, self.form.spans))
        pixels = [
            substitute(pixel, {u: at + n for u, at, n in zip(region, self.corners, offset)}) for offset in offsets
        ]
        value = one_of(self.point, _along(pixels, self.form.spans, [f.of_inputs for f in self.form.filters]))
        spread = _scratch(self.names[1], (self.point, self.tile, depth), value, self.cached)
        return [
            *body,
            assign((self.point, *self.tiles, depth), spread, (self.point, flat_index(self.tiles), depth), value),
        ]

    def _late_weights(self) -> Kernel:
        conv, sizes = self.conv, [slide.taps for slide in self.conv.slides]
        weight, taps = substitute(conv.products.weight, {conv.column: self.column}), []
        for offsets in itertools.product(*map(range, sizes)):
            moves = {slide.tap: n for slide, n in zip(conv.slides, offsets) if slide.tap is not None}
            taps.append(apply("late", substitute(weight, moves)))
        value = one_of(self.point, _along(taps, sizes, [f.of_weights for f in self.form.filters]))
        axes = self.point, conv.depth, self.member
        return assign(axes, _scratch(self.names[2], axes, value, self.cached), axes, value)

    def _finishing(self, sums: Tensor) -> Kernel | None:
        conv, products, case = self.conv, self.conv.products, axis("result", math.prod(self.form.sizes))
        values = [sums[n, flat_index(self.tiles), self.member] for n in range(self.point.extent)]
        total = one_of(case, _along(values, self.form.spans, [f.of_products for f in self.form.filters]))
        if not total.real:
            # It is a multiple of the scale, and known modulo 2**32, where the scale's odd part has an inverse.
            whole, scale = (
                reduce("sum", products.axes, products.access * products.weight),
                math.prod(f.scale for f in self.form.filters),
            )
            twos = (scale & -scale).bit_length() - 1
            if not (whole << twos).fits(i32):
                return None
            total = wrap(i32, wrap(i32, total) * wrap(i32, pow(scale >> twos, -1, 1 << 32))) >> twos
            moved = (
                substitute(reduce("sum", products.axes, products.weight), {conv.column: self.column}) * products.offset
            )
            total = within(total, (whole.lo, whole.hi)) + moved
        inside = unflattened(case, [axis(f"d{n}", size) for n, size in enumerate(self.form.sizes)])
        places = zip(conv.slides, self.starts, self.corners, reversed(inside.values()))
        moves = {slide.pixel: start + corner + offset for slide, start, corner, offset in places}
        moves |= {conv.column: self.column, conv.reduction: total}
        axes = tuple(index for index in (case, *self.tiles, self.member) if index.extent > 1)
        return replace(conv.kernel.mapped(lambda expr: substitute(expr, moves)), axes=axes)

    def candidate(self, site: Site, repeats: int) -> Candidate | None:
        """None if an integer could outgrow 32 bits."""
        conv, point, depth = self.conv, self.point, self.conv.depth
        before, late = self._inputs(), [self._late_weights()] if self.tiling.late else []
        weight = late[0].output[point, depth, self.member] if late else self.form.weights[point, self.column, depth]
        summed = reduce("sum", [depth], before[-1].output[point, self.tile, depth] * weight)
        axes = point, self.tile, self.member
        if not (summed.real or summed.fits(i32)):
            return None
        sums = _scratch(self.names[3], axes, summed, self.cached)
        multiplying, finishing, by = (
            [assign(axes, sums, axes, summed)],
            self._finishing(sums),
            "weights transformed as it runs",
        )
        if finishing is None:
            return None
        if not late:
            times = repeats * points([*conv.batch, *self.chunks, self.group])
            ways = Search(multiplying[0], site, self.names[0], {}, times).candidates(copying=False)
            best = min(ways, key=lambda way: site.prices.of(way.cost))
            multiplying, by = list(kernels(best.body)), best.method
        body = in_tiles(
            [*conv.batch, *self.chunks], [*before, *in_tiles([self.group], [*late, *multiplying, finishing])]
        )
        sizes, taps = ("×".join(map(str, numbers)) for numbers in (self.form.sizes, (s.taps for s in conv.slides)))
        found = Candidate.of(
            f"Winograd F({sizes}, {taps})", f"{by}, {self.tile.extent} tiles at a time", body, site, repeats
        )
        stored = sum(access.attr.nbytes for access in reads(conv.products.weight)) if late else found.cost.flash
        return replace(found, cost=found.cost._replace(flash=stored))

"""Convolutions with fewer products: tiles of the input are transformed, multiplied point by point, and brought back.

In integers the weights' transform is scaled to whole numbers, and the result is divided exactly, so nothing changes.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from edgewright.analysis.ranges import points
from edgewright.ir.elements import f32, i16, i32, narrowest
from edgewright.ir.evaluate import evaluate
from edgewright.ir.kernel import Kernel, assign, flat_index, one_of, unflattened
from edgewright.ir.scalar import ONE, Expr, axis, lift, minimum, reduce, within, wrap
from edgewright.ir.tensors import Tensor, guard_of, index_of, outside_of
from edgewright.ir.traverse import Linear, live_reads, reductions, substitute
from edgewright.mapping.candidates import Candidate, Search, in_tiles
from edgewright.mapping.products import Products
from edgewright.mapping.staging import can_stage
from edgewright.mapping.toom_cook import MOST_POINTS, Filtering, filtering
from edgewright.schedule.caches import CACHE_BYTES, with_misses
from edgewright.schedule.prices import Cost
from edgewright.schedule.site import Site

_LEAST_CHANNELS = 8  # on each side, or the transforms cost more than they save
_MOST_TILES = 64  # in scratch at once
_OPERATIONS_A_POINT = 5  # of a transform, with its load and its store


@dataclass(frozen=True)
class _Slide:
    """A dimension of the input that is read at `pixel` + `tap` + a fixed part."""

    pixel: Expr
    tap: Expr | None

    @property
    def taps(self) -> int:
        return 1 if self.tap is None else self.tap.extent


@dataclass(frozen=True)
class _Convolution:
    kernel: Kernel
    reduction: Expr
    products: Products
    slides: tuple[_Slide, ...]
    batch: tuple[Expr, ...]
    depth: Expr
    column: Expr

    @staticmethod
    def of(kernel: Kernel) -> "_Convolution | None":
        (reduction,) = reductions(kernel.value)
        products = Products.of(reduction)
        if products is None or not kernel.axes or not can_stage(products.access):
            return None
        *pixels, column = kernel.axes
        access, weight, depth = products.access, products.weight, products.axes[-1]
        if weight.free != {column, *products.axes} or column in access.free or not (access.real or reduction.fits(i32)):
            return None
        if kernel.output.name in {other.attr.name for other in live_reads(kernel.value)}:
            return None
        *space, channels = map(Linear.of, index_of(access))
        slides = []
        for position in space:
            own, taps = ([term for term in position.terms if term in side] for side in (pixels, products.axes))
            if len(own) != 1 and (own or taps):
                return None
            if taps and (len(taps) > 1 or depth in taps or {position.terms[own[0]], position.terms[taps[0]]} != {1}):
                return None
            slides += [_Slide(own[0], next(iter(taps), None))] if own and position.terms[own[0]] == 1 else []
        while slides and slides[0].tap is None:
            del slides[0]
        windows = {slide.tap for slide in slides if slide.tap is not None}
        if not 1 <= len(slides) <= 2 or windows != set(products.axes[:-1]) or channels.terms != {depth: 1}:
            return None
        moving = [slide.pixel for slide in slides]
        if min(depth.extent, column.extent) < _LEAST_CHANNELS or len(set(moving)) < len(moving):
            return None
        batch = tuple(index for index in pixels if all(index is not other for other in moving))
        return _Convolution(kernel, reduction, products, tuple(slides), batch, depth, column)


@dataclass(frozen=True)
class _Form:
    """Each tile gives `sizes` results along the slides."""

    convolution: _Convolution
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
class _Tiling:
    """A chunk of `tiles` along each slide is transformed at once, and multiplied `columns` at a time."""

    form: _Form
    tiles: tuple[int, ...]
    columns: int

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


def _stepped(index: Expr, step: int, last: int) -> Expr:
    """Where a tile starts. The last is moved back to overlap its neighbour."""
    return minimum(index * step, last)


def _along(
    values: Sequence[Expr], shape: Sequence[int], changes: Sequence[Callable[[list[Expr]], list[Expr]]]
) -> list[Expr]:
    """Apply a function to every line of a table along each of its dimensions."""
    table = np.empty(len(values), object)
    table[:] = values
    table = table.reshape(shape)
    for change in changes:
        lines = [change(list(line)) for line in table.reshape(len(table), -1).T]
        moved = np.empty((len(lines), len(lines[0])), object)
        moved[:] = lines
        table = moved.reshape(*table.shape[1:], -1)
    return list(table.ravel())


def _divided(value: Expr, scale: int, like: Expr) -> Expr:
    """A multiple of `scale`, known modulo 2**32, over `scale`: the odd part of that has an inverse."""
    if value.real:
        return value
    twos = (scale & -scale).bit_length() - 1
    return within(wrap(i32, wrap(i32, value) * wrap(i32, pow(scale >> twos, -1, 1 << 32))) >> twos, (like.lo, like.hi))


def _candidate(tiling: _Tiling, site: Site, names: Sequence[str], repeats: int) -> Candidate | None:
    form, conv = tiling.form, tiling.form.convolution
    access, depth, real = conv.products.access, conv.depth, conv.reduction.real
    chunks = [axis(f"chunk{n}", count) for n, count in enumerate(tiling.chunks)]
    tiles = [axis(f"tile_{n}", count) for n, count in enumerate(tiling.tiles)]
    starts = [_stepped(c, n, s.pixel.extent - n) for c, n, s in zip(chunks, tiling.reaches, conv.slides)]
    corners = [_stepped(tile, size, n - size) for tile, size, n in zip(tiles, form.sizes, tiling.reaches)]

    region = [
        axis(f"u{n}", reach + slide.taps - 1) for n, (reach, slide) in enumerate(zip(tiling.reaches, conv.slides))
    ]
    moves = {slide.pixel: start + u for slide, start, u in zip(conv.slides, starts, region)}
    moves |= {slide.tap: lift(0) for slide in conv.slides if slide.tap is not None}
    source = [substitute(position, moves) for position in index_of(access)]
    copied = (
        access.attr[tuple(source)] if guard_of(access) is ONE else access.attr.get(*source, outside=outside_of(access))
    )
    limits = None if real else (access.lo, access.hi)
    padded = Tensor(names[0], (*(u.extent for u in region), depth.extent), access.attr.element, limits=limits)
    before = [assign((*region, depth), padded, (*region, depth), copied)] * (guard_of(access) is not ONE)

    def pixel(offsets: Sequence[int]) -> Expr:
        places = [corner + offset for corner, offset in zip(corners, offsets)]
        return padded[(*places, depth)] if before else substitute(copied, dict(zip(region, places)))

    pixels = [pixel(offsets) for offsets in itertools.product(*map(range, form.spans))]
    point, tile = axis("point", len(pixels)), axis("t", points(tiles))
    spread = one_of(point, _along(pixels, form.spans, [matrices.of_inputs for matrices in form.filters]))
    element, limits = (f32, None) if real else (narrowest(spread.lo, spread.hi), (spread.lo, spread.hi))
    inputs = Tensor(names[1], (point.extent, tile.extent, depth.extent), element, limits=limits)
    before.append(assign((point, *tiles, depth), inputs, (point, flat_index(tiles), depth), spread))

    group, member = axis("group", conv.column.extent // tiling.columns), axis("k", tiling.columns)
    column = group * member.extent + member
    summed = reduce("sum", [depth], inputs[point, tile, depth] * form.weights[point, column, depth])
    whole = reduce("sum", conv.products.axes, access * conv.products.weight)
    scale = math.prod(matrices.scale for matrices in form.filters)
    if not real and not (summed.fits(i32) and (whole * (scale & -scale)).fits(i32) and spread.fits(i16)):
        return None
    limits = None if real else (summed.lo, summed.hi)
    sums = Tensor(names[2], (point.extent, tile.extent, member.extent), f32 if real else i32, limits=limits)
    multiplying = assign((point, tile, member), sums, (point, tile, member), summed)
    times = repeats * points([*conv.batch, *chunks, group])
    ways = Search(multiplying, site, names[0], {}, times).candidates(copying=False)
    best = min(ways, key=lambda way: site.prices.of(way.cost))

    products = [sums[n, flat_index(tiles), member] for n in range(point.extent)]
    case = axis("result", math.prod(form.sizes))
    gathered = _along(products, form.spans, [matrices.of_products for matrices in form.filters])
    total = _divided(one_of(case, gathered), scale, whole)
    if not real:
        total = (
            total
            + substitute(reduce("sum", conv.products.axes, conv.products.weight), {conv.column: column})
            * conv.products.offset
        )
    inside = unflattened(case, [axis(f"d{n}", size) for n, size in enumerate(form.sizes)])
    places = zip(conv.slides, starts, corners, reversed(inside.values()))
    moves = {slide.pixel: start + corner + offset for slide, start, corner, offset in places}
    moves |= {conv.column: column, conv.reduction: total}
    finishing = replace(
        conv.kernel.mapped(lambda expr: substitute(expr, moves)),
        axes=tuple(a for a in (case, *tiles, member) if a.extent > 1),
    )

    body = in_tiles([*conv.batch, *chunks], [*before, *in_tiles([group], [*best.body, finishing])])
    name = "F(" + "×".join(map(str, form.sizes)) + ", " + "×".join(str(slide.taps) for slide in conv.slides) + ")"
    title = f"Winograd {name} by {best.title.partition(',')[0]}, {tile.extent} tiles at a time"
    return Candidate.of(title, body, site, repeats)


def _tilings(conv: _Convolution, site: Site) -> Iterator[_Tiling]:
    lanes = site.core.vectors.bits // 32 if site.core.vectors else 1
    columns = next((n for n in (4 * lanes, 2 * lanes) if conv.column.extent % n == 0), conv.column.extent)
    choices = [
        [n for n in (2, 4) if n + slide.taps - 1 <= MOST_POINTS and n <= slide.pixel.extent] if slide.taps > 1 else []
        for slide in conv.slides
    ]
    for sizes in itertools.product(*(choice or [1] for choice in choices)):
        if math.prod(sizes) == 1 or any(
            size == 1 < slide.taps > MOST_POINTS for size, slide in zip(sizes, conv.slides)
        ):
            continue
        form = _Form(conv, sizes)
        *down, across = (-(-slide.pixel.extent // size) for slide, size in zip(conv.slides, sizes))
        shapes = [(*[1] * len(down), -(-across // parts)) for parts in range(1, across + 1)]
        shapes += [(-(-count // parts), across) for count in down for parts in range(1, count)]
        for tiles in dict.fromkeys(shapes):
            tiling = _Tiling(form, tiles, columns)
            # Overlapping tiles round differently, so threads must not race to write them.
            if math.prod(tiles) <= _MOST_TILES and not (tiling.overlaps and site.threads > 1):
                yield tiling


def _guess(tiling: _Tiling, direct: Candidate, site: Site, repeats: int) -> Candidate:
    """A rough cost, in proportion to the direct convolution's, by which only the likeliest are built."""
    conv, count, tiles = tiling.form.convolution, math.prod(tiling.form.spans), math.prod(tiling.tiles)
    depth, width, size = conv.depth.extent, conv.column.extent, 4 if conv.reduction.real else 2
    chunks, lanes = (
        repeats * points(conv.batch) * math.prod(tiling.chunks),
        site.core.vectors.bits / 32 if site.core.vectors else 1,
    )
    rate = direct.cost.cycles / (repeats * conv.kernel.points * points(conv.products.axes))
    if not conv.reduction.real and any(dot.width > 2 for dot in site.repertoire.dots.values()):
        rate *= 2  # the transformed values are too wide for products of bytes
    cycles = (
        chunks
        * tiles
        * count
        * (depth * width * rate * (1 + 0.5 / tiles) + (depth + width) * _OPERATIONS_A_POINT / lanes)
    )
    flash, scratch = count * depth * width * size, count * tiles * (depth * size * 1.4 + tiling.columns * 4)
    if site.core.isa == "native":
        far = (chunks - 1) * flash * (flash > CACHE_BYTES) + chunks * scratch * (
            scratch > CACHE_BYTES
        ) * width / tiling.columns
        cycles = with_misses(cycles, far)
    return Candidate("", (), Cost(cycles, direct.cost.code + count * 2 * _OPERATIONS_A_POINT, flash), round(scratch))


def by_winograd(
    kernel: Kernel,
    site: Site,
    name: Callable[[str], str],
    repeats: int,
    direct: Candidate,
    price: Callable[[Candidate], float],
    room: int,
) -> list[Candidate]:
    conv = _Convolution.of(kernel)
    if conv is None or (
        conv.reduction.real
        and not np.isfinite(evaluate(conv.products.weight, [conv.column, *conv.products.axes])).all()
    ):
        return []
    guesses = [(_guess(tiling, direct, site, repeats), tiling) for tiling in _tilings(conv, site)]
    likely = sorted((pair for pair in guesses if pair[0].scratch <= 1.2 * room), key=lambda pair: price(pair[0]))
    tried = [tiling for guess, tiling in likely[: 2 + 2 * site.variant[0]] if price(guess) < 1.1 * price(direct)]
    names = [name(stem) for stem in ("padded", "points", "sums")] if tried else []
    return [found for tiling in tried if (found := _candidate(tiling, site, names, repeats))]

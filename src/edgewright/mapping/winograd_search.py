"""Which of Winograd's tilings to try. There are many, so a rough cost picks the few that are built."""

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from edgewright.analysis.ranges import points
from edgewright.ir.kernel import Kernel
from edgewright.ir.traverse import reads
from edgewright.mapping.candidates import Candidate
from edgewright.mapping.convolutions import Convolution
from edgewright.mapping.toom_cook import MOST_POINTS
from edgewright.mapping.winograd import Form, Tiling, TilingWriter
from edgewright.schedule.caches import capacity_of, with_misses
from edgewright.schedule.prices import Cost
from edgewright.schedule.site import Site

_LEAST_CHANNELS = 8  # on each side, or the transforms cost more than they save
_MOST_TILES = 64  # in scratch at once
_OPERATIONS_A_POINT = 5  # of a transform, with its load and its store


def _tilings(conv: Convolution, site: Site) -> Iterator[Tiling]:
    widths = [
        n * site.core.lanes
        for n in (4, 2, 1)
        if conv.column.extent % (n * site.core.lanes) == 0 < n * site.core.lanes - 1
    ]
    widths = widths or [conv.column.extent]
    choices = [
        [n for n in (2, 4) if n + slide.taps - 1 <= MOST_POINTS and n <= slide.pixel.extent and slide.taps > 1] or [1]
        for slide in conv.slides
    ]
    for sizes in itertools.product(*choices):
        if math.prod(sizes) == 1 or any(slide.taps > MOST_POINTS for slide in conv.slides):
            continue
        form = Form(conv, sizes)
        *down, across = (-(-slide.pixel.extent // size) for slide, size in zip(conv.slides, sizes))
        shapes = [(*[1] * len(down), -(-across // parts)) for parts in range(1, across + 1)]
        shapes += [(-(-count // parts), across) for count in down for parts in range(1, count)]
        for tiles in (tiles for tiles in dict.fromkeys(shapes) if math.prod(tiles) <= _MOST_TILES):
            tilings = [Tiling(form, tiles, widths[0], False), *(Tiling(form, tiles, n, True) for n in widths)]
            # Overlapping chunks round differently, so threads must not race to write them.
            yield from (tiling for tiling in tilings if site.threads == 1 or not tiling.overlaps)


def _guess(tiling: Tiling, direct: Candidate, site: Site, repeats: int) -> Candidate:
    """In proportion to the direct convolution's cost."""
    conv, count, tiles = tiling.form.convolution, math.prod(tiling.form.spans), math.prod(tiling.tiles)
    depth, width, size = conv.depth.extent, conv.column.extent, 4 if conv.reduction.real else 2
    chunks, native = repeats * points(conv.batch) * math.prod(tiling.chunks), site.core.isa == "native"
    rate = direct.cost.cycles / (repeats * conv.kernel.points * points(conv.products.axes))
    if not conv.reduction.real and (widest := max((dot.width for dot in site.repertoire.dots.values()), default=1)) > 1:
        rate *= widest if tiling.late else max(widest / 2, 1)  # the transformed values are too wide for bytes
    loading = 1 + 0.4 / tiles + 0.4 * (site.core.lanes / tiling.columns - 0.25)
    transformed = tiles * (depth + width) + 0.7 * depth * width * tiling.late
    cycles = (
        chunks
        * count
        * (tiles * depth * width * rate * loading + transformed * _OPERATIONS_A_POINT / site.core.lanes / (1 + native))
    )
    flash = direct.cost.flash if tiling.late else count * depth * width * size
    scratch = count * (tiles * (depth * size * 1.2 + tiling.columns * 4) + depth * tiling.columns * size * tiling.late)
    if native:
        capacity = capacity_of(site.core)
        again = chunks * scratch * (scratch > capacity) * width / tiling.columns
        cycles = with_misses(cycles, (chunks - 1) * flash * (flash > capacity) + again)
    code = direct.cost.code + count * (2 + tiling.late) * _OPERATIONS_A_POINT
    return Candidate("", "", (), Cost(cycles, code, flash), round(scratch))


def by_winograd(
    kernel: Kernel,
    site: Site,
    name: Callable[[str], str],
    repeats: int,
    direct: Candidate,
    price: Callable[[Candidate], float],
    room: int,
) -> list[Candidate]:
    conv = Convolution.of(kernel)
    if conv is None or min(conv.depth.extent, conv.column.extent) < _LEAST_CHANNELS:
        return []
    if not all(
        np.isfinite(access.attr.data.extremes[end].attr) for access in reads(conv.products.weight) for end in (0, 1)
    ):
        return []
    guesses = [(_guess(tiling, direct, site, repeats), tiling) for tiling in _tilings(conv, site)]
    # Weights that are transformed into the next level of cache might as well be stored so.
    late_room = min(room, capacity_of(site.core) // 2) if site.core.isa == "native" else room
    fitting = (pair for pair in guesses if pair[0].scratch <= (late_room if pair[1].late else room))
    likely = sorted(fitting, key=lambda pair: price(pair[0]))
    names = [name(stem) for stem in ("padded", "points", "filters", "sums")]
    built, overflowing = list[Candidate](), set[tuple[int, ...]]()
    for guess, tiling in likely:
        if len(built) >= 2 + 2 * site.variant[0] or (price(guess) > 1.05 * price(direct) and not kernel.pins):
            break
        if tiling.form.sizes not in overflowing:
            found = TilingWriter(tiling, names, cached=site.core.isa == "native").candidate(site, repeats)
            built += [found] if found else []
            overflowing |= set() if found else {tiling.form.sizes}
    return built

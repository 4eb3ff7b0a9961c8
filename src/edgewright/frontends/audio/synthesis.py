"""From a spectrum [channels, frames, bins, 2] back to PCM."""

import numpy as np

from edgewright.frontends.algebra import Algebra, Tensor, fourier, shape_of, type_of
from edgewright.frontends.algebra.arithmetic import clipped
from edgewright.frontends.algebra.movement import joined, sliced, unsqueezed
from edgewright.frontends.audio import numbers
from edgewright.frontends.audio.numbers import LEVEL_BITS, PCM, part
from edgewright.frontends.audio.stages import Framing
from edgewright.ir.elements import Array, i32
from edgewright.ir.operators import Quantize
from edgewright.ir.operators.base import require
from edgewright.ir.operators.scales import RoundSum
from edgewright.ir.operators.short_time import IntegerInverse, frame_scale

_HEADROOM = 8  # times full scale, for a sum of frames in fixed point
_UNCOVERED = "the windows leave a sample uncovered, so the transform has no inverse"


def masked(g: Algebra, spectrum: Tensor, mask: Tensor) -> Tensor:
    mask = unsqueezed(g, mask, -1)
    if type_of(spectrum).kind == "f":
        return g.map("mul", spectrum, mask)
    product = g.map("mul", g.cast(spectrum, np.int64), g.cast(mask, np.int64))
    return numbers.like(g, numbers.narrowed(g, product, LEVEL_BITS), numbers.operand(spectrum))


def _envelope(framing: Framing) -> Array:
    """The squares of all the windows over each sample of a hop, far from any end."""
    squares = np.pad(framing.window.values.astype(np.float64) ** 2, (0, -framing.span % framing.hop))
    return np.asarray(squares.reshape(-1, framing.hop).sum(0))


def _streamed(g: Algebra, summed: Tensor, framing: Framing) -> Tensor:
    """The finished samples. The rest wait, as state, for the frames that overlap them."""
    if not framing.margin:
        return summed
    state = g.builder.state(np.zeros((framing.channels, framing.margin), type_of(summed)))
    terms = [part(g, summed, 0, framing.margin), state]
    if framing.fixed:  # so that a sum far past full scale cannot wrap
        terms = [clipped(g, term, i32.lo // 2, i32.hi // 2) for term in terms]
    whole = joined(g, [g.map("add", *terms), part(g, summed, framing.margin)], 1)
    g.builder.keep(state, g.value(part(g, whole, framing.samples)))
    return part(g, whole, 0, framing.samples)


def _trimmed(g: Algebra, summed: Tensor, framing: Framing) -> Tensor:
    """A centred clip without its margins. Fewer windows overlap near its ends, which is made up for."""
    total, squares = shape_of(summed)[1], framing.window.values.astype(np.float64) ** 2
    places = np.arange(framing.frames)[:, None] * framing.hop + np.arange(framing.span)
    kept = slice(framing.margin, framing.margin + framing.samples)
    found = np.bincount(places.ravel(), np.tile(squares, framing.frames))[kept]
    require(len(found) == framing.samples and found.min() >= fourier.LEAST_ENVELOPE, _UNCOVERED)
    gains = np.resize(_envelope(framing), total)[kept] / found
    even = np.flatnonzero(np.abs(gains - 1) < 1e-7)
    start, stop = (int(even[0]), int(even[-1]) + 1) if len(even) and np.ptp(even) < len(even) else (0, 0)
    head, middle, tail = (
        part(g, summed, framing.margin + first, framing.margin + last)
        for first, last in ((0, start), (start, stop), (stop, framing.samples))
    )
    return joined(g, [numbers.affine(g, head, gains[:start]), middle, numbers.affine(g, tail, gains[stop:])], 1)


def pcm_of(g: Algebra, spectrum: Tensor, framing: Framing) -> Tensor:
    envelope = _envelope(framing)
    require(envelope.min() >= fourier.LEAST_ENVELOPE, _UNCOVERED)
    window = (framing.window.values / np.resize(envelope, framing.span) / framing.gain).astype(np.float32)
    if framing.fixed:
        finest = frame_scale(numbers.operand(spectrum).scale, framing.length, window)
        kind = numbers.number_type(framing, max(finest, _HEADROOM / i32.hi))
        pieces = g.scaled(IntegerInverse(framing.length), spectrum, window, like=kind)
        pieces = g.builder.with_quant(g.value(pieces), None)
    else:
        pieces = g.map(
            "mul", sliced(g, fourier.irfft(g, spectrum, length=framing.length), {2: range(framing.span)}), window
        )
    summed = fourier.overlap_add(g, pieces, framing.hop)
    if framing.stream:
        summed = _streamed(g, summed, framing)
    elif framing.padding != "none":
        summed = _trimmed(g, summed, framing)
    return g.scaled(RoundSum(kind.scale / PCM.scale) if framing.fixed else Quantize("half_even"), summed, like=PCM)

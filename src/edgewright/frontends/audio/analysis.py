"""From PCM [channels, samples] to a spectrum, or to features [channels, frames, width]."""

import numpy as np

from edgewright.frontends.algebra import Algebra, Tensor, shape_of
from edgewright.frontends.algebra.movement import joined, padded, sliced
from edgewright.frontends.algebra.reductions import reduced
from edgewright.frontends.audio import numbers
from edgewright.frontends.audio.numbers import PCM, part
from edgewright.frontends.audio.stages import Features, Framing, Measure
from edgewright.ir.elements import Array, i32
from edgewright.ir.operators.short_time import ShortTime
from edgewright.ir.operators.spectrogram import Levels, Spectrogram


def _after_earlier(g: Algebra, x: Tensor, initial: Array) -> Tensor:
    """What earlier calls left along axis 1, followed by `x`."""
    if not initial.size:
        return x
    state = g.builder.state(initial, numbers.operand(x).quant)
    whole = joined(g, [state, x], 1)
    g.builder.keep(state, g.value(part(g, whole, -initial.shape[1])))
    return whole


def extended(g: Algebra, pcm: Tensor, framing: Framing) -> Tensor:
    """The samples that frames are cut from."""
    margin, last = framing.margin, framing.samples - 1
    if framing.stream:
        return _after_earlier(g, pcm, np.zeros((framing.channels, margin), np.int16))
    if framing.padding != "reflect":
        return padded(g, pcm, ((0, 0), (margin, margin)))
    before, after = (sliced(g, pcm, {1: range(start, start - margin, -1)}) for start in (margin, last - 1))
    return joined(g, [before, pcm, after], 1)


def spectrum_of(g: Algebra, signal: Tensor, framing: Framing) -> Tensor:
    window = numbers.analysis_window(framing)
    return g.scaled(ShortTime(framing.length, framing.hop), signal, window, like=numbers.spectrum_type(framing))


def _below_peak(g: Algebra, x: Tensor, measure: Measure, step: float | None) -> Tensor:
    if measure.span is None and not measure.relative:
        return x
    peak = reduced(g, "max", x, [1, 2])
    if measure.span is not None:
        span = measure.span if step is None else min(round(measure.span / step), i32.hi // 2)
        x = g.map("max", x, g.map("sub", peak, span))
    return g.map("sub", x, peak) if measure.relative else x


def features_of(g: Algebra, x: Tensor, features: Features, transformed: bool = False) -> Tensor:
    """`x` is samples, or their spectrum if it is `transformed`."""
    framing, measure = features.framing, features.measure
    if measure is None:
        return spectrum_of(g, x, framing)
    kind = numbers.level_type(framing) if measure.gain else numbers.spectrum_type(framing)
    weights = [measure.weights.values.reshape(framing.bins, -1)] if measure.weights else []
    settings = measure.power, measure.gain, measure.offset, measure.floor
    step = kind.scale if framing.fixed else None
    if transformed:
        x = g.scaled(Levels(*settings), x, *weights, like=kind)
    else:
        operator = Spectrogram(*settings, framing.length, framing.hop)
        x = g.scaled(operator, x, numbers.analysis_window(framing), *weights, like=kind)
    x = _below_peak(g, x, measure, step)
    if features.cepstrum:
        x = numbers.projected(g, x, features.cepstrum.values.reshape(features.bands, -1))
    if features.mean and features.deviation:
        kind = numbers.level_type(framing)
        factors = (step / kind.scale if step else 1) / features.deviation.values
        x = numbers.affine(g, x, factors, features.mean.values / (step or 1))
    return numbers.like(g, x, kind)


def recent(g: Algebra, signal: Tensor, features: Features) -> Tensor:
    """The new frames, after as many earlier ones as the history asks for. A stream starts from silence."""
    framing, new = features.framing, features_of(g, signal, features)
    if framing.history <= framing.frames:
        return new
    silence = g.builder.constant(np.zeros((framing.channels, framing.span), np.int16), quant=PCM.quant)
    frame = g.known(features_of(g, silence, features), "silence")
    return _after_earlier(g, new, frame.repeat(framing.history - shape_of(new)[1], 1))

"""The levels of a spectrum's bins or of bands of them, and their logarithms: in float32, or with no floats."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgewright.ir import floatmath
from edgewright.ir.elements import Array, f32, i32, i64
from edgewright.ir.fft import INTEGER_LIMIT
from edgewright.ir.kernel import Statement, assign
from edgewright.ir.levels import LOG_BITS, log2, magnitude
from edgewright.ir.operators.base import Operand, Operator, Shape, require, require_shape
from edgewright.ir.operators.fourier import for_each
from edgewright.ir.operators.short_time import ShortTime, spectrum_scale
from edgewright.ir.scalar import Expr, Value, axis, maximum, reduce, sat, where
from edgewright.ir.tensors import Tensor, constant_at

_LIMITS = -INTEGER_LIMIT, INTEGER_LIMIT
_MAX_SUM = 1 << 62
_WEIGHT_BITS = 16
_WIDTH_RATIO = 1.5  # between the widest and the narrowest of the bands that share a loop


def _runs(weights: Array) -> Iterator[tuple[range, Array, Array]]:
    """Neighbouring bands of similar width, with each one's first bin, and its weights from there on."""
    bins, bands = weights.shape
    firsts = (weights != 0).argmax(0)
    widths = np.where(weights.any(0), bins - (weights != 0)[::-1].argmax(0) - firsts, 1)
    start = 0
    for stop in range(1, bands + 1):
        wider = widths[start : stop + 1]
        if stop == bands or wider.max() > _WIDTH_RATIO * wider.min() + 1:
            run, width = range(start, stop), widths[start:stop].max()
            origins = np.maximum(firsts[run] + widths[run] - width, firsts.min())
            origins = np.minimum(origins, bins - width)
            yield run, origins, weights[origins[:, None] + np.arange(width), np.array(run)[:, None]]
            start = stop


@dataclass(frozen=True)
class Levels(Operator):
    """Each bin's magnitude to a `power` of 1 or 2; with constant weights [bins, bands], the weighted sums of those.

    With a `gain`, the result is gain * log(max(level + offset, floor)). An int32 spectrum must be `ShortTime`'s own,
    and without a `gain` it gives only its bins' magnitudes, at its own scale.
    """

    name = "levels"
    power: int
    gain: float
    offset: float
    floor: float

    def shape(self, *inputs: Operand) -> Shape:
        x, *weights = inputs
        fits = x.rank >= 2 and x.shape[-1] == 2 and all(w.shape[:-1] == x.shape[-2:-1] for w in weights)
        require_shape(fits, f"{x} is not a spectrum with a bin for each row of the weights")
        return (*x.shape[:-2], weights[0].shape[1] if weights else x.shape[-2])

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        x, *weights = inputs
        row, real = axis("r", math.prod(x.shape[:-2])), x.element.real
        spectra = replace(x.tensor, shape=(row.extent, *x.shape[-2:]), limits=None if real else _LIMITS)
        return for_each(row, self.measure(out, row, spectra, row, 1.0 if real else x.scale, weights))

    def measure(
        self, out: Operand, row: Value, spectra: Tensor, number: Value, scale: float, weights: Sequence[Operand]
    ) -> list[Statement]:
        """One row of the result, from one of `spectra`, whose values are in steps of `scale`."""
        real, band = out.element.real, axis("b", out.shape[-1])
        require(
            real or bool(self.gain) or (self.power == 1 and not weights), "in fixed point, powers and bands need a log"
        )

        def level(k: Expr) -> Expr:
            re, im = spectra[number, k, 0], spectra[number, k, 1]
            if real:
                return re * re + im * im if self.power == 2 else floatmath.sqrt(re * re + im * im)
            return maximum(re * re + im * im, 0) if self.power == 2 else magnitude(re, im)

        body: list[Statement] = []
        value, steps = level(band), np.full(band.extent, scale**self.power)
        if weights:
            sums = Tensor("sums", (band.extent,), f32 if real else i64, limits=None if real else (0, _MAX_SUM))
            runs = list(_runs(weights[0].values.astype(np.float64)))
            first = min(int(origins.min()) for _, origins, _ in runs)
            k = axis("k", max(int(origins.max()) + taps.shape[1] for _, origins, taps in runs) - first)
            levels = Tensor("levels", (k.extent,), out.element, limits=None if real else (0, i32.hi))
            if real or self.power == 1:
                body.append(assign([k], levels, [k], level(k + first)))
            for run, origins, taps in runs:
                member, tap = axis("b", len(run)), axis("c", taps.shape[1])
                at = constant_at("first_bin", origins - first, member) + tap
                taps, steps[run] = (taps, 1.0) if real else self._integer_taps(taps, scale)
                weight = constant_at("weights", taps, member, tap)
                if real or self.power == 1:
                    term = levels[at] * weight
                else:
                    re, im = (spectra[number, at + first, part] * weight >> 32 for part in range(2))
                    term = re * re + im * im
                body.append(assign([member], sums, [member + run.start], reduce("sum", [tap], term)))
            value = sums[band]
        if self.gain and real:
            value = floatmath.log(maximum(value + self.offset, self.floor)) * self.gain
        elif self.gain:
            value = self._integer_log(value, steps, band, out.scale)
        result = replace(out.tensor, shape=(out.size // band.extent, band.extent))
        return [*body, assign([band], result, (row, band), value)]

    def _integer_taps(self, taps: Array, scale: float) -> tuple[Array, Array]:
        """The weights as integers, and what one step of each band's sum then stands for.

        A power times a weight would pass 64 bits, so the parts are weighted by its root before they are squared.
        """
        require(bool(np.all(taps >= 0)), "a band's weights cannot be negative in fixed point")
        peaks = np.where(taps.any(1), taps.max(1), 1)
        shares = taps / peaks[:, None]
        if self.power == 1:
            return np.rint(shares * 2**_WEIGHT_BITS).astype(np.int64), peaks * scale / 2**_WEIGHT_BITS
        gain = 0.99 * min(0.5, math.sqrt(_MAX_SUM / (2 * taps.shape[1])) / INTEGER_LIMIT)
        return np.rint(np.sqrt(shares) * gain * 2**32).astype(np.int64), peaks * (scale / gain) ** 2

    def _integer_log(self, level: Expr, steps: Array, band: Expr, scale: float) -> Expr:
        def stored(levels: Array | float) -> Array:
            return np.asarray(np.rint(np.log(levels) * self.gain / scale), np.int64)

        require(self.offset < steps.min() * (_MAX_SUM - 1), f"an offset of {self.offset} would drown every level")
        raised = level + constant_at("offset", np.rint(self.offset / steps).astype(np.int64), band)
        factor = round(self.gain * math.log(2) / scale * 2 ** (32 - LOG_BITS))
        found = (log2(maximum(raised, 1)) * factor >> 32) + constant_at("step", stored(steps), band)
        least = int(stored(max(self.offset, self.floor)))
        return sat(i32, where(level > 0, maximum(found, least), least))


@dataclass(frozen=True)
class Spectrogram(Levels):
    """`ShortTime` and then `Levels`, with their operands, holding only one frame's spectrum at a time."""

    name = "spectrogram"
    length: int
    hop: int

    def shape(self, *inputs: Operand) -> Shape:
        x, window, *weights = inputs
        return super().shape(Operand(ShortTime(self.length, self.hop).shape(x, window), f32), *weights)

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        (x, window, *weights), real = inputs, out.element.real
        row, frame = axis("r", math.prod(x.shape[:-1])), axis("f", out.shape[-2])
        spectrum = Tensor("spectrum", (1, self.length // 2 + 1, 2), out.element, limits=None if real else _LIMITS)
        body = ShortTime(self.length, self.hop).transform(x, window, row, frame, spectrum, lambda k, p: (0, k, p))
        scale = 1.0 if real else spectrum_scale(x.scale, window.values)
        body += self.measure(out, row * frame.extent + frame, spectrum, 0, scale, weights)
        return for_each(row, for_each(frame, body))

"""Audio front ends, for `compile` and `chain`. See docs/audio.md; what it does not list is private.

`stft` fixes how PCM is cut into frames. The other functions build on a stage, and give a new one.
"""

from dataclasses import replace as _replace

from edgewright.frontends.audio import conventions as _conventions
from edgewright.frontends.audio import options as _options
from edgewright.frontends.audio.conventions import CONVENTIONS as _CONVENTIONS
from edgewright.frontends.audio.options import insist as _insist
from edgewright.frontends.audio.stages import MASKED as _MASKED
from edgewright.frontends.audio.stages import Features as _Features
from edgewright.frontends.audio.stages import Framing as _Framing
from edgewright.frontends.audio.stages import Stage as _Stage
from edgewright.frontends.chain import chain as _chain
from edgewright.frontends.source import Source as _Source
from edgewright.ir.tensors import Blob as _Blob

__all__ = ["istft", "masked", "mel", "mfcc", "normalised", "spectrogram", "stft"]


def stft(
    length: int,
    hop: int,
    *,
    samples: int | None = None,
    stream: bool = False,
    like: str = "torch",
    window: object = "hann",
    window_length: int | None = None,
    padding: str | None = None,
    channels: int = 1,
    history: int | None = None,
    gain: float = 1.0,
    fixed: bool = False,
) -> _Stage:
    """From int16 PCM [channels, samples] to a complex spectrum [channels, frames, length // 2 + 1, 2].

    A call takes a clip of `samples`, or with `stream` the next hop, and then gives the last `history` frames. `like`
    names the library to match: "torch", "librosa" or "tensorflow". With `fixed`, no float is used at run time.
    """
    length, hop = _options.whole("length", length, 1 << 20), _options.whole("hop", hop)
    like = _options.choice("like", like, _CONVENTIONS)
    _insist(stream or samples is not None, "give samples, the length of a clip; or stream=True, for a hop a call")
    _insist(not stream or padding is None, "a stream starts from silence and has no end: leave padding out")
    padding = _CONVENTIONS[like].padding if padding is None else padding
    framing = _Framing(
        length=length,
        hop=hop,
        window=_options.frame_window(window, window_length, length, like),
        like=like,
        padding=_options.choice("padding", padding, ("reflect", "zeros", "none")),
        samples=hop if samples is None else _options.whole("samples", samples),
        channels=_options.whole("channels", channels),
        stream=bool(stream),
        history=0 if history is None else _options.whole("history", history, 1 << 16),
        gain=_options.number("gain", gain, 1e-6, 1e6),
        fixed=bool(fixed),
    )
    _options.require_sound(framing)
    return _Stage.of("stft", _Features(framing))


def spectrogram(
    spectrum: _Stage,
    *,
    power: int | None = None,
    log: str | None = None,
    floor: float | None = None,
    offset: float | None = None,
    span: float | None = None,
    relative: bool = False,
) -> _Stage:
    """From PCM to [channels, frames, bins]: magnitudes to a `power` of 1 or 2.

    `log` is "ln", "log10" or "db", of max(level + `offset`, `floor`). The result is then raised to within `span` of
    the clip's peak, and with `relative` that peak is subtracted.
    """
    framing = _features("spectrogram", spectrum, "stft").framing
    power = _CONVENTIONS[framing.like].power if power is None else power
    measure = _options.measure(framing, None, power, log, floor, offset, span, relative)
    return _Stage.of("spectrogram", _Features(framing, measure))


def mel(
    spectrum: _Stage,
    bands: object,
    *,
    rate: float | None = None,
    low: float = 0,
    high: float | None = None,
    like: str | None = None,
    power: int | None = None,
    log: str | None = None,
    floor: float | None = None,
    offset: float | None = None,
    span: float | None = None,
    relative: bool = False,
) -> _Stage:
    """From PCM at a sample `rate` to [channels, frames, bands], between `low` and `high` hertz.

    `bands` is a number, or a matrix [bins, bands] of your own. The options from `power` on are `spectrogram`'s.
    """
    framing = _features("mel", spectrum, "stft").framing
    like = framing.like if like is None else _options.choice("like", like, _CONVENTIONS)
    weights = _options.array("bands", bands)
    if weights.ndim:
        fits = weights.ndim == 2 and len(weights) == framing.bins and weights.size > 0
        _insist(fits, f"a matrix of bands must be [{framing.bins}, bands], not {list(weights.shape)}")
        _insist(
            (rate, low, high) == (None, 0, None), "a matrix of bands fixes their places: leave rate, low and high out"
        )
    else:
        rate = _options.number("rate, in samples a second,", rate, 1, 1e9)
        high = rate / 2 if high is None else _options.number("high", high, 0, rate / 2)
        _insist(_options.number("low", low) < high, f"low, {low} Hz, must be below high, {high:g} Hz")
        count = _options.whole("bands", bands, min(4096, (1 << 26) // framing.bins))
        weights = _conventions.mel_weights(count, framing.length, rate, low, high, like)
    power = _CONVENTIONS[like].power if power is None else power
    measure = _options.measure(framing, weights, power, log, floor, offset, span, relative)
    return _Stage.of("mel", _Features(framing, measure, like))


def mfcc(bands: _Stage, coefficients: int) -> _Stage:
    """From PCM to [channels, frames, coefficients]. If `bands` took no logarithm, it gets its library's."""
    features = _features("mfcc", bands, "mel")
    framing, measure, log = features.framing, features.measure, _CONVENTIONS[features.like].cepstral_log
    assert measure is not None
    if not measure.gain:
        remedy = "which a stream lacks: give mel log='db', to go without that floor"
        _insist(
            log != "db" or not framing.stream, f"{features.like} floors bands 80 dB below the clip's peak, {remedy}"
        )
        usual = _options.measure(framing, None, measure.power, log, None, None, 80 if log == "db" else None, False)
        # Both libraries take ten times the logarithm here, even of magnitudes.
        measure = _replace(usual, weights=measure.weights, gain=usual.gain * (measure.power / 2 if log == "db" else 1))
    count = _options.whole("coefficients", coefficients, features.bands)
    cepstrum = _Blob.of(_conventions.cepstral_weights(features.bands, count, features.like))
    return _Stage.of("mfcc", _replace(features, measure=measure, cepstrum=cepstrum))


def normalised(features: _Stage, mean: object = 0, deviation: object = 1) -> _Stage:
    """(features - mean) / deviation. Each is a number, or one for each feature of a frame."""
    settings = _features("normalised", features, "spectrogram", "mel", "mfcc")
    centres, divisors = _options.array("mean", mean), _options.array("deviation", deviation)
    fits = {centres.shape, divisors.shape} <= {(), (settings.width,)}
    _insist(fits, f"mean and deviation must each be one number, or {settings.width}")
    _insist(bool(abs(divisors).min() >= 1e-30), "a deviation of zero cannot be divided by")
    return _Stage.of("normalised", _replace(settings, mean=_Blob.of(centres), deviation=_Blob.of(divisors)))


def istft(spectrum: _Stage) -> _Stage:
    """The inverse of an `stft` stage: from a spectrum to int16 PCM. A stream's output is late by a frame less a hop."""
    return _Stage.of("istft", _invertible(_features("istft", spectrum, "stft")), "synthesis")


def masked(features: _Stage, model: object) -> _Source:
    """From PCM to PCM: `model` takes `features` and gives a real gain for each bin of their spectrum."""
    settings = _features("masked", features, "spectrogram", "mel", "mfcc", "normalised")
    back = _Stage.of("istft", _invertible(settings), "synthesis", masks=True)
    return _chain(_Stage.of(features.name, settings, masks=True), model, back, links={_MASKED: _MASKED})


def _features(function: str, stage: object, *makers: str) -> _Features:
    found = stage.name if isinstance(stage, _Source) else type(stage).__name__
    fits = isinstance(stage, _Stage) and found in makers
    _insist(fits, f"{function} builds on the result of {' or '.join(makers)}, not on {found}")
    assert isinstance(stage, _Stage)
    return stage.features


def _invertible(features: _Features) -> _Features:
    framing = features.framing
    _insist(framing.history <= framing.frames, "frames that a history repeats cannot be inverted: leave history out")
    _insist(not framing.fixed or framing.length % 2 == 0, "in fixed point only an even length can be inverted")
    return _Features(framing)

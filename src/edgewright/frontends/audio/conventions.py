"""What the libraries that people train with each mean by a window, a mel band and a cepstrum."""

import math
from dataclasses import dataclass

import numpy as np

from edgewright.ir.elements import Array


@dataclass(frozen=True)
class Convention:
    padding: str
    centres_window: bool  # in a frame of the transform's length; otherwise a frame is as long as the window
    power: int
    cepstral_log: str


CONVENTIONS = {
    "torch": Convention("reflect", centres_window=True, power=2, cepstral_log="db"),
    "librosa": Convention("zeros", centres_window=True, power=2, cepstral_log="db"),
    "tensorflow": Convention("none", centres_window=False, power=1, cepstral_log="ln"),
}
_COSINES = {"hann": (0.5, -0.5), "hamming": (0.54, -0.46), "blackman": (0.42, -0.5, 0.08), "rectangular": (1.0,)}
WINDOWS = (*_COSINES, "sqrt_hann")

_SLANEY_KNEE, _SLANEY_HERTZ, _SLANEY_STEP = 15, 1000, math.log(6.4) / 27  # linear up to 15 mel, logarithmic above


def window_of(name: str, length: int, like: str) -> Array:
    """Periodic, except that TensorFlow makes a window of odd length symmetric."""
    if name == "sqrt_hann":
        return np.sqrt(window_of("hann", length, like))
    if length == 1:
        return np.ones(1)
    angles = 2 * np.pi * np.arange(length) / (length - (like == "tensorflow" and length % 2))
    return np.asarray(sum(weight * np.cos(n * angles) for n, weight in enumerate(_COSINES[name])))


def _to_mel(hertz: Array, slaney: bool) -> Array:
    """Only ratios of distances matter, so HTK's constant factor is left out."""
    if not slaney:
        return np.log1p(hertz / 700)
    ratio = hertz / _SLANEY_HERTZ
    return np.asarray(np.minimum(ratio, 1) * _SLANEY_KNEE + np.log(np.maximum(ratio, 1)) / _SLANEY_STEP)


def _to_hertz(mel: Array, slaney: bool) -> Array:
    if not slaney:
        return 700 * np.expm1(mel)
    above = np.maximum(mel - _SLANEY_KNEE, 0)
    return np.asarray(_SLANEY_HERTZ * np.minimum(mel / _SLANEY_KNEE, 1) * np.exp(above * _SLANEY_STEP))


def mel_weights(bands: int, length: int, rate: float, low: float, high: float, like: str) -> Array:
    """[bins, bands]. TensorFlow's triangles are straight in mels, and the others' in hertz. librosa's have one area."""
    slaney, bins = like == "librosa", length // 2 + 1
    # For an odd length only librosa knows that the last bin falls short of half the rate.
    places = np.arange(bins) * rate / length if slaney else np.linspace(0, rate / 2, bins)
    first, last = _to_mel(np.array([low, high], np.float64), slaney)
    corners = np.linspace(first, last, bands + 2)
    places, corners = (
        (_to_mel(places, slaney), corners) if like == "tensorflow" else (places, _to_hertz(corners, slaney))
    )
    left, centre, right = corners[:-2], corners[1:-1], corners[2:]
    weights = np.minimum((places[:, None] - left) / (centre - left), (right - places[:, None]) / (right - centre))
    weights[weights < 1e-9] = 0  # also where a corner that is on a bin misses it by a rounding
    return np.asarray(weights * 2 / (right - left) if slaney else weights)


def cepstral_weights(bands: int, coefficients: int, like: str) -> Array:
    """[bands, coefficients] of the orthonormal DCT-II. TensorFlow's first is larger by the root of 2."""
    weights = np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(coefficients))) * math.sqrt(2 / bands)
    weights[:, 0] *= 1 if like == "tensorflow" else math.sqrt(0.5)
    return np.asarray(weights)

"""torch.fft, torch.stft and torch.istft."""

import math
from collections.abc import Sequence

import numpy as np

from edgewright.frontends.algebra import Tensor, fourier, shape_of
from edgewright.frontends.algebra.core import require_size
from edgewright.frontends.algebra.movement import moved, padded
from edgewright.frontends.pytorch.call import Call, Complex, Value, axes_of, first_part, on_complex, on_parts
from edgewright.frontends.pytorch.operators import movement
from edgewright.frontends.pytorch.operators.complex_numbers import as_pairs, from_pairs
from edgewright.frontends.pytorch.operators.elementwise import times
from edgewright.ir.operators.base import require, require_shape

_NORMS = {None: 0, "backward": 0, "ortho": 1, "forward": 2}  # the forward transform divides by sqrt(n) to this power


def _transformed(g: Call, x: Value, lengths: dict[int, int], inverse: bool, halved: bool, exponent: float) -> Value:
    """With `halved`, the last of the axes is real on one side. The result is multiplied by n to the `exponent`."""
    *others, last = lengths
    factor = math.prod(lengths.values()) ** exponent
    if halved and not inverse:
        assert not isinstance(x, Complex)
        pairs = fourier.rfft(g, g.cast(x, np.float32), last, lengths[last])
    else:
        pairs = as_pairs(g, x)
    for axis in others if halved else lengths:
        pairs = fourier.fft(g, pairs, axis, lengths[axis], inverse)
    if halved and inverse:
        return times(g, fourier.irfft(g, pairs, last, lengths[last]), factor)
    return from_pairs(g, times(g, pairs, factor))


@on_complex(*(f"fft_{kind}{axes}" for kind in ("fft", "ifft", "rfft", "irfft") for axes in ("", "2", "n")))
def transform(
    g: Call,
    x: Value,
    dim: int | Sequence[int] | None,
    norm: str | None,
    n: int | None = None,
    s: Sequence[int] | None = None,
) -> Value:
    shape, inverse, halved = shape_of(first_part(x)), g.name.startswith("fft_i"), "rfft" in g.name
    axes = axes_of(first_part(x), range(-len(s), 0) if dim is None and s else dim)
    lengths = {axis: g.shape[axis] for axis in axes}
    if halved and not inverse:
        lengths[axes[-1]] = n or (s[-1] if s and s[-1] > 0 else shape[axes[-1]])
    return _transformed(g, x, lengths, inverse, halved, _NORMS[norm] / 2 * (1 if inverse else -1))


@on_complex("_fft_c2c _fft_r2c _fft_c2r")
def decomposed_transform(
    g: Call, x: Value, dim: Sequence[int], normalization: int, forward: bool = True, onesided: bool = False,
    last_dim_size: int | None = None,
) -> Value:  # fmt: skip
    inverse, axes = not forward or last_dim_size is not None, axes_of(first_part(x), dim)
    lengths = {axis: (g.shape if inverse else shape_of(first_part(x)))[axis] for axis in axes}
    return _transformed(g, x, lengths, inverse, onesided or last_dim_size is not None, inverse - normalization / 2)


def _window(g: Call, window: Value | None, n_fft: int, win_length: int | None) -> Tensor:
    """In the middle of a frame."""
    require(not isinstance(window, Complex), "a complex window is not supported")
    require_size([length := win_length or n_fft])
    values = np.ones(length, np.float32) if window is None else first_part(window)
    require_shape(shape_of(values) == (length,) and length <= n_fft, f"a window of {shape_of(values)} does not suit it")
    return padded(g, values, (((n_fft - length) // 2, (n_fft - length + 1) // 2),))


@on_complex("stft")
def stft(
    g: Call, x: Value, n_fft: int, hop_length: int | None, win_length: int | None, window: Value | None,
    normalized: bool, onesided: bool | None, return_complex: bool | None, center: bool = False,
    pad_mode: str = "reflect",
) -> Value:  # fmt: skip
    if center:
        x = on_parts(lambda part: movement.pad(g, part, [n_fft // 2] * 2, pad_mode), x)
    is_complex = isinstance(x, Complex)
    signal, weights = as_pairs(g, x) if is_complex else first_part(x), _window(g, window, n_fft, win_length)
    weights = times(g, weights, n_fft**-0.5 if normalized else 1)
    pairs = fourier.stft(
        g, signal, weights, hop_length or n_fft // 4, onesided is not False and not is_complex, is_complex
    )
    pairs = moved(g, pairs, -3, -2)
    return from_pairs(g, pairs) if g.declared.kind == "c" else pairs


@on_complex("istft", unchecked=True)  # torch's check reads the window's values
def istft(
    g: Call, x: Value, n_fft: int, hop_length: int | None, win_length: int | None, window: Value | None, center: bool,
    normalized: bool, onesided: bool | None, length: int | None,
) -> Tensor:  # fmt: skip
    shape, hop = shape_of(first_part(x)), hop_length or n_fft // 4
    fits = isinstance(x, Complex) and len(shape) >= 2 and shape[-2] in (n_fft, n_fft // 2 + 1) and hop > 0
    require_shape(fits, f"its input is {shape}, and must be complex, with the bins of {n_fft} samples")
    whole, start = n_fft + hop * (shape[-1] - 1), n_fft // 2 * center
    kept = range(start, whole - start if length is None else min(start + length, whole))
    signal = fourier.istft(g, moved(g, as_pairs(g, x), -3, -2), _window(g, window, n_fft, win_length), hop, kept)
    return movement.pad(g, times(g, signal, n_fft**0.5 if normalized else 1), [0, (length or len(kept)) - len(kept)])

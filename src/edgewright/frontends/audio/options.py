"""Checking the options of `edgewright.audio`."""

import math
import numbers
from collections.abc import Collection

import numpy as np

from edgewright.errors import InputError
from edgewright.frontends.audio.conventions import CONVENTIONS, WINDOWS, window_of
from edgewright.frontends.audio.stages import Framing, Measure
from edgewright.ir.elements import Array
from edgewright.ir.fft import radices
from edgewright.ir.tensors import Blob

_MAX_FIXED_LENGTH = 8192  # beyond it, rounding in the transform nears that of 16-bit samples
_LEAST, _MOST = 1e-37, 1e30  # within float32
_LOGS = {"ln": 1.0, "log10": 1 / math.log(10), "db": 20 / math.log(10)}


def insist(condition: bool, problem: str) -> None:
    if not condition:
        raise InputError(problem)


def whole(name: str, value: object, most: int = 1 << 28) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not 1 <= value <= most:
        raise InputError(f"{name} must be a whole number from 1 to {most:,}, not {value!r}")
    return int(value)


def number(name: str, value: object, least: float = 0, most: float = _MOST) -> float:
    if not isinstance(value, numbers.Real) or not least <= float(value) <= most:
        raise InputError(f"{name} must be a number from {least:g} to {most:g}, not {value!r}")
    return float(value)


def choice(name: str, value: object, options: Collection[str]) -> str:
    insist(
        isinstance(value, str) and value in options, f"{name} must be {' or '.join(map(repr, options))}, not {value!r}"
    )
    return str(value)


def array(name: str, value: object) -> Array:
    try:
        values = np.asarray(value)
    except (ValueError, TypeError, RuntimeError):
        values = np.array(None)
    insist(
        values.dtype.kind in "iuf" and bool(np.all(np.abs(values) <= np.float64(_MOST))),
        f"{name} must hold finite real numbers",
    )
    return values.astype(np.float64)


def frame_window(window: object, window_length: object, length: int, like: str) -> Blob:
    size = length if window_length is None else whole("window_length", window_length, length)
    values = (
        window_of(choice("window", window, WINDOWS), size, like) if isinstance(window, str) else array("window", window)
    )
    fits = values.shape == (size,) or (window_length is None and values.ndim == 1 and values.size <= length)
    insist(fits, f"the window has shape {values.shape}: give a list of {'at most ' * (window_length is None)}{size}")
    insist(1e-6 <= np.abs(values).max(initial=0) <= 1e6, "the window's peak must lie between 1e-6 and 1e6")
    spare = (length - values.size) * CONVENTIONS[like].centres_window
    return Blob.of(np.pad(values, (spare // 2, spare - spare // 2)).astype(np.float32))


def require_sound(framing: Framing) -> None:
    samples, span, hop = framing.samples, framing.span, framing.hop
    if framing.stream:
        insist(hop <= span, f"a stream's hop, {hop}, cannot be longer than its frame, {span}")
        insist(samples % hop == 0, f"a stream takes whole hops: make samples, {samples}, a multiple of {hop}")
        enough = not framing.history or framing.history >= framing.frames
        insist(enough, f"history must be at least the {framing.frames} frames that one call adds")
    else:
        insist(not framing.history, "history is for a stream: add stream=True, or leave it out")
        needed = {"none": span, "reflect": span // 2 + 1, "zeros": 1}[framing.padding]
        insist(samples >= needed, f"with padding {framing.padding!r}, samples must be at least {needed}, not {samples}")
    if framing.fixed:
        insist(
            framing.length <= _MAX_FIXED_LENGTH and radices(framing.length) is not None,
            f"in fixed point the length must be at most {_MAX_FIXED_LENGTH}, with no prime factor above 7, "
            f"and {framing.length} is not: choose another, or leave fixed out",
        )


def measure(
    framing: Framing,
    weights: Array | None,
    power: object,
    log: object,
    floor: object,
    offset: object,
    span: object,
    relative: bool,
) -> Measure:
    power = whole("power", power, 2)
    matrix = None if weights is None else Blob.of(weights.astype(np.float32))
    if log is None:
        idle = floor is None and offset is None and span is None and not relative
        insist(idle, "floor, offset, span and relative belong to a logarithm: give log too")
        return Measure(power, matrix)
    gain = _LOGS[log := choice("log", log, _LOGS)] / (power if log == "db" else 1)
    if floor is None and offset is None:
        floor, offset = (None, 1e-6) if log == "ln" else (1e-10, None)
    floor, offset = number("floor", floor or 0), number("offset", offset or 0)
    insist(max(floor, offset) >= _LEAST, f"silence has no logarithm: make floor or offset at least {_LEAST}")
    local = span is None and not relative
    insist(local or not framing.stream, "span and relative need a whole clip's peak: a stream cannot have them")
    return Measure(power, matrix, gain, offset, floor, None if span is None else number("span", span), bool(relative))

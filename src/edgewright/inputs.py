"""Users' arrays, made to fit a model's inputs."""

import itertools
import math
import os
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from edgewright.artifact import TensorInfo
from edgewright.errors import InputError
from edgewright.ir.elements import Array, limits_of, random_values


def without_ones(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(extent for extent in shape if extent != 1)


def leading_counts(shape: tuple[int, ...], info: TensorInfo, most: int) -> tuple[int, ...]:
    """Up to `most` first axes of data may count samples. A sample has the input's shape, or is flat, as in a table.

    Only the very first axes count, or the channels of (1, 3, 8, 8) would pass for three grey images.
    """
    counts, wanted = range(min(len(shape), most) + 1), without_ones(info.shape)
    for layout, count in itertools.product((wanted, without_ones((math.prod(wanted),))), counts):
        if without_ones(shape[count:]) == layout:
            return shape[:count]
    if len(info.shape) > 1 and info.shape[0] > 1 and without_ones(shape[1:]) == without_ones(info.shape[1:]):
        raise InputError(f"input {info} takes {info.shape[0]} samples at once: export the model with a batch of 1")
    reordered = any(sorted(without_ones(shape[count:])) == sorted(wanted) for count in counts)
    raise InputError(
        f"shape {shape} does not fit input {info}: {'transpose the data to' if reordered else 'give data of shape'} "
        f"{info.shape}, with a leading count for several samples"
    )


def fit(given: object, info: TensorInfo, tell: Callable[[str], object]) -> Array:
    """One sample for an input. Its shape may lack, or add, dimensions of size one."""
    try:
        values = np.asarray(given)
    except (ValueError, TypeError):
        raise InputError(f"input {info} needs an array of numbers of that shape") from None
    if without_ones(values.shape) != without_ones(info.shape):
        raise InputError(f"input {info} was given shape {values.shape}: reshape or transpose the data to {info.shape}")
    return convert(values, info, tell).reshape(info.shape)


def arguments_for(
    infos: Sequence[TensorInfo], arrays: Sequence[object], by_name: Mapping[str, object], tell: Callable[[str], object]
) -> list[Array]:
    """One sample for each input, given by position or by name."""
    named = infos[len(arrays) :]
    if len(arrays) > len(infos) or set(by_name) != {info.name for info in named}:
        given = f"{len(arrays)} by position" + f" and {', '.join(map(repr, by_name))} by name" * bool(by_name)
        raise InputError(f"the model takes {', '.join(map(str, infos)) or 'no input'}, each once; it was given {given}")
    return [fit(values, info, tell) for values, info in zip([*arrays, *(by_name[x.name] for x in named)], infos)]


def stacked_samples(given: object, infos: tuple[TensorInfo, ...], tell: Callable[[str], object]) -> list[Array]:
    """For each input, its samples in rows. They come as an array or, by the inputs' names, as a mapping of those."""
    if isinstance(given, str | os.PathLike):
        raise InputError(f"calibration takes arrays, not a path: load {os.fspath(given)!r} with np.load first")
    names = [info.name for info in infos]
    by_name = given if isinstance(given, Mapping) else dict.fromkeys(names[:1], given)
    if set(by_name) != set(names):
        raise InputError(f"calibration needs samples for each input by its name: {', '.join(map(repr, names))}")
    stacked = []
    for info in infos:
        try:
            rows = np.asarray(by_name[info.name])
        except (ValueError, TypeError):
            rows = np.zeros(0)
        if not rows.ndim or not len(rows) or without_ones(rows.shape[1:]) != without_ones(info.shape):
            raise InputError(f"calibration for input {info} needs one sample of that shape a row, not {rows.shape}")
        stacked.append(convert(rows, info, tell))
    if len({len(rows) for rows in stacked}) > 1:
        raise InputError("calibration needs the same number of samples for each input")
    return stacked


def convert(values: Array, info: TensorInfo, tell: Callable[[str], object]) -> Array:
    """Values of any shape in the input's type. Floats for a quantised input are quantised, and `tell` hears of it."""
    if values.dtype.kind not in "biuf":
        raise InputError(f"input {info} needs real numbers, not {values.dtype}")
    if info.dtype.kind == "f":
        with np.errstate(over="ignore"):
            converted = np.array(values, info.dtype, order="C", copy=None)
        if values.dtype != info.dtype and np.any(np.isinf(converted) & np.isfinite(values)):
            raise InputError(f"input {info} was given values too large for {info.dtype}: scale the data down")
        return converted
    lo, hi = limits_of(info.dtype)
    if values.dtype.kind == "f":
        if not np.isfinite(values).all():
            raise InputError(f"input {info} was given NaN or infinity, which it cannot hold: remove or replace them")
        if info.scale is not None:
            return _quantised(values, info, tell)
        if np.any(values != np.rint(values)):
            raise InputError(f"input {info} has no scale, so it takes whole numbers only: round the data")
    if values.size and (values.min().item() < lo or values.max().item() > hi):
        remedy = "give real values as floats, and they will be quantised" if info.scale else "check the data's type"
        span = f"{values.min()} to {values.max()}"
        raise InputError(f"input {info} holds {lo} to {hi}, but the data spans {span}: {remedy}")
    return np.array(values, info.dtype, order="C", copy=None)


def _quantised(values: Array, info: TensorInfo, tell: Callable[[str], object]) -> Array:
    assert info.scale is not None and info.zero_point is not None
    limits = np.iinfo(info.dtype)
    with np.errstate(over="ignore"):
        steps = np.rint(values.astype(np.float32) / np.float32(info.scale)).astype(np.float64) + info.zero_point
    clipped = np.mean((steps < limits.min) | (steps > limits.max))
    lo, hi = ((limit - info.zero_point) * info.scale for limit in (limits.min, limits.max))
    outside = (
        f"; {100 * clipped:.3g}% of the values lay outside {lo:.4g} to {hi:.4g} and were clipped" if clipped else ""
    )
    rule = f"scale {info.scale:.6g} and zero point {info.zero_point}"
    tell(f"float data for input {info} was quantised with {rule}{outside}")
    return np.array(np.clip(steps, limits.min, limits.max), info.dtype, order="C")


def random_sample(info: TensorInfo, generator: np.random.Generator) -> Array:
    return random_values(info.shape, info.dtype, bool(info.scale), generator)


def random_inputs(infos: tuple[TensorInfo, ...]) -> list[Array]:
    generator = np.random.default_rng(0)
    return [random_sample(info, generator) for info in infos]

"""What a net's tensors hold on real samples: their ranges, and the moments of what each layer sums."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edgewright.accuracy.judging.dataset import Dataset
from edgewright.accuracy.judging.running import Runner
from edgewright.accuracy.nets.grids import Spread
from edgewright.accuracy.nets.net import Moments, Net, Scan, Step
from edgewright.errors import InputError
from edgewright.ir.elements import Array
from edgewright.ir.operators import Conv, MatMul, Operand

_MAX_CALLS, _MAX_SAMPLES = 2048, 512
_VALUES, _PATCHES = 1 << 16, 1 << 13  # kept of each tensor, and of each layer's input
_MAX_TERMS = 1536  # of a layer whose covariance is kept
_ROWS_A_DEGREE = 8
_RIDGES = np.geomspace(1e-5, 100, 70)  # as shares of each term's variance
_CHUNK_BYTES = 1 << 26


def visible(net: Net) -> list[str]:
    """The float tensors outside branches and loops."""
    scans = [block for step in net.steps if isinstance(step.operator, Scan) for block in step.blocks]
    steps = [*net.steps, *(step for block in scans for step in block.steps)]
    given = [*net.inputs, *(state.name for state in net.states), *(name for block in scans for name in block.arguments)]
    return [name for name in (*given, *(x for step in steps for x in step.results)) if net.types[name].element.real]


def showing(net: Net, names: Collection[str]) -> Net:
    """With these tensors as its outputs, in order. One inside a recurrence is stacked."""
    net, shown = net.copy(), {name: name for name in names}
    for position, step in enumerate(net.steps):
        if isinstance(step.operator, Scan):
            (block,), length = step.blocks, net.shape(step.inputs[-1])[0]
            inner = [x for x in (*block.arguments, *(x for part in block.steps for x in part.results)) if x in shown]
            shown |= {x: net.declare(x, Operand((length, *net.shape(x)), net.types[x].element)) for x in inner}
            scan = replace(step.operator, blocks=(replace(block, results=(*block.results, *inner)),))
            net.steps[position] = replace(step, operator=scan, results=(*step.results, *map(shown.__getitem__, inner)))
    net.outputs = {f"shown {number}": name for number, name in enumerate(shown.values())}
    return net


def _chunks(net: Net, data: Dataset, names: Sequence[str]) -> Iterator[tuple[float, dict[str, Array]]]:
    """The tensors on some calls, and the share of all the calls that those are."""
    data, shown = data.first(_MAX_SAMPLES), showing(net, names)
    stride, size = -(-data.calls // _MAX_CALLS), 4 * sum(shown.types[x].size for x in shown.outputs.values())
    taken = set(np.random.default_rng(0).permutation(data.calls)[::stride].tolist())
    rows: list[list[Array]] = []
    for number, call in enumerate(Runner(shown).calls(data)):
        rows += [call] * (number in taken)
        if rows and (len(rows) * size > _CHUNK_BYTES or number == data.calls - 1):
            yield len(rows) / len(taken), dict(zip(names, map(np.stack, zip(*rows))))
            rows = []


def _some(count: int, wanted: float, generator: np.random.Generator) -> Array:
    return np.arange(count) if count <= wanted else generator.integers(count, size=math.ceil(wanted))


def spreads_of(net: Net, data: Dataset, names: Sequence[str]) -> dict[str, Spread]:
    kept: dict[str, list[Array]] = {name: [] for name in names}
    generator = np.random.default_rng(0)
    for share, tensors in _chunks(net, data, names) if names else ():
        for name, values in tensors.items():
            flat = values.ravel()
            if not np.isfinite(ends := np.array([flat.min(), flat.max()])).all():
                flat = np.append(flat[np.isfinite(flat)], np.float32(0))  # a mask may hold infinities
                ends = np.array([flat.min(), flat.max()])
            kept[name] += [ends, flat[_some(flat.size, _VALUES * share, generator)]]
    joined = ((name, np.concatenate(parts), np.concatenate(parts[1::2])) for name, parts in kept.items())
    return {name: Spread.of(float(every.min()), float(every.max()), some) for name, every, some in joined}


def _patches(net: Net, step: Step, x: Array, wanted: float, generator: np.random.Generator) -> Array:
    """Rows of what the layer multiplies by its weights, for all its groups."""
    operator, shape = step.operator, net.shape(step.inputs[0])
    if not isinstance(operator, Conv):
        rows = x.reshape(-1, shape[-1])
        return rows[_some(len(rows), wanted, generator)]
    window, space = net.shape(step.inputs[1])[1:-1], net.shape(step.result)[1:-1]
    x = np.pad(x.reshape(-1, *shape[1:]), [(0, 0), *((max(a, 0), max(b, 0)) for a, b in operator.pads), (0, 0)])
    spans = [(k - 1) * d + 1 for k, d in zip(window, operator.dilations)]
    views: Any = sliding_window_view(x, spans, tuple(range(1, 1 + len(window))))
    views = views[..., *(slice(None, None, d) for d in operator.dilations)]
    image, *pixel = np.unravel_index(_some(len(x) * math.prod(space), wanted, generator), (len(x), *space))
    places = (p * s + max(-before, 0) for p, s, (before, _) in zip(pixel, operator.strides, operator.pads))
    return np.asarray(np.moveaxis(views[image, *places], 1, -1).reshape(len(image), -1))


def _regularised(covariance: Array, rows: int) -> Array:
    """With a ridge that leaves a fit few degrees of freedom. Else it would learn the very samples that judge it."""
    ridge, most, variances = 0.0, rows / _ROWS_A_DEGREE, np.diag(covariance).clip(0)
    if len(covariance) > most:
        deviations = np.sqrt(variances + 1e-12 * variances.max() + 1e-30)
        spectrum = np.linalg.eigvalsh(covariance / np.outer(deviations, deviations)).clip(0)
        ridge = next((x for x in _RIDGES if np.sum(spectrum / (spectrum + x)) <= most), _RIDGES[-1])
    return np.asarray(covariance + np.diag(ridge * variances), np.float32)


def with_moments(net: Net, data: Dataset) -> Net:
    seen = set(visible(net))
    layers = [step for step in net.layers() if step.inputs[0] in seen and isinstance(step.operator, Conv | MatMul)]
    sums: dict[str, list[Any]] = {}
    generator = np.random.default_rng(0)
    for share, tensors in _chunks(net, data, list({step.inputs[0]: 0 for step in layers})) if layers else ():
        for step in layers:
            rows = _patches(net, step, tensors[step.inputs[0]], _PATCHES * share, generator).astype(np.float64)
            if not np.isfinite(rows).all():
                raise InputError(f"on these samples, layer {step.node!r} gets NaN or infinity: check their range")
            whole = rows.shape[1] <= _MAX_TERMS and getattr(step.operator, "groups", 1) == 1
            parts = [np.array(len(rows)), rows.sum(0), *([rows.T @ rows] if whole else [])]
            sums[step.result] = [old + new for old, new in zip(sums.get(step.result, [0, 0, 0]), parts)]

    def attach(new: Net, step: Step) -> bool:
        if step.result in sums:
            count, first, *second = sums[step.result]
            mean = first / count
            covariance = _regularised(second[0] / count - np.outer(mean, mean), int(count)) if second else None
            new.steps.append(replace(step, moments=Moments(mean.astype(np.float32), covariance)))
        return step.result in sums

    return net.rebuilt(attach)

"""Movements of elements as slices and gathers, which are quantised and trained like any other."""

import math
from collections.abc import Sequence

import numpy as np

from edgewright.accuracy.nets.net import Net
from edgewright.ir import operators as ops
from edgewright.ir.elements import Array, i32
from edgewright.ir.graph import evaluate_operator
from edgewright.ir.operators import Operand, Operator
from edgewright.ir.operators.base import Shape, require

_MAX_RUNS = 16  # of neighbours, in a movement that is still done by slices


def _flat(net: Net, x: str) -> str:
    return net.reshaped(x, (net.types[x].size,))


def _whole(net: Net, values: Array | int) -> str:
    return net.constant(np.asarray(values, np.int32))


def moved(net: Net, operator: Operator, inputs: Sequence[str], operands: Sequence[Operand], shape: Shape) -> str:
    """By where the operator puts each element of `inputs`. Its other operands are constants."""
    sizes = [x.size for x in operands[: len(inputs)]]
    numbered = [np.arange(end - size, end, dtype=np.int32) for size, end in zip(sizes, np.cumsum(sizes))]
    plain = [Operand(x.shape, i32) for x in operands[: len(inputs)]]
    places = evaluate_operator(operator, Operand(shape, i32), [*plain, *operands[len(inputs) :]], numbered).ravel()
    flat = [_flat(net, x) for x in inputs]
    runs = np.split(places, np.flatnonzero((np.diff(places) != 1) | (places[1:] == sizes[0])) + 1)
    if len(runs) > _MAX_RUNS:
        return net.reshaped(net.add(ops.Gather(0), net.add(ops.Concat(0), *flat), net.constant(places)), shape)
    starts = [(int(run[0] >= sizes[0]), int(run[0] - sizes[0] * (run[0] >= sizes[0])), len(run)) for run in runs]
    parts = [net.sliced(flat[which], 0, range(start, start + size)) for which, start, size in starts]
    return net.reshaped(net.add(ops.Concat(0), *parts), shape)


def _start(net: Net, given: str, extent: int, from_end: bool) -> str:
    start = net.add(ops.Cast(), given, like=Operand(net.shape(given), i32))
    if not from_end:
        return start
    return net.map("where", net.map("less", start, _whole(net, 0)), net.map("add", start, _whole(net, extent)), start)


def _strides(shape: Shape) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _last_start(operator: ops.Take | ops.Scatter, whole: Shape, space: Shape, axis: int) -> int:
    return whole[axis] - (1 if (moving := operator.along[axis]) is None else space[moving])


def taken(net: Net, operator: ops.Take, x: str, *starts: str) -> str:
    """At starts that come from data."""
    whole, space = net.shape(x), operator.sizes
    points, strides = np.indices(space, sparse=True), _strides(whole)
    offsets = (points[moving] * stride for moving, stride in zip(operator.along, strides) if moving is not None)
    places = _whole(net, sum(offsets, np.zeros(space, int)))
    for axis, given in zip(operator.indexed, starts):
        start = _start(net, given, whole[axis], operator.from_end)
        start = net.add(ops.Clamp(0, _last_start(operator, whole, space, axis)), start)
        places = net.map("add", places, net.map("mul", start, _whole(net, strides[axis])))
    return net.add(ops.Gather(0), _flat(net, x), places)


def patched(net: Net, operator: ops.Scatter, x: str, updates: str, *starts: str) -> str:
    """With one window replaced, at starts that come from data."""
    whole, space = net.shape(x), net.shape(updates)
    single = math.prod(space[moving] for moving in operator.along if moving is not None) == math.prod(space)
    require(single and all(net.types[start].size == 1 for start in starts), "data scatters it to several places")
    places, inside = _whole(net, math.prod(whole)), net.constant(np.ones(whole, bool))
    for axis, (point, moving) in enumerate(zip(np.indices(whole, sparse=True), operator.along)):
        offset, last = _whole(net, point), _last_start(operator, whole, space, axis)
        if axis in operator.indexed:
            given = _start(net, net.reshaped(starts[operator.indexed.index(axis)], ()), whole[axis], operator.from_end)
            offset = net.map("sub", offset, start := net.add(ops.Clamp(0, last), given))
            inside = inside if operator.clamped else net.map("and", inside, net.map("equal", start, given))
        within = net.add(ops.Clamp(0, whole[axis] - last - 1), offset)
        inside = net.map("and", inside, net.map("equal", within, offset))
        if moving is not None:
            places = net.map("add", places, net.map("mul", within, _whole(net, _strides(space)[moving])))
    places = net.map("where", inside, places, _whole(net, np.arange(math.prod(whole)).reshape(whole)))
    return net.add(ops.Gather(0), net.add(ops.Concat(0), _flat(net, x), _flat(net, updates)), places)

"""Knobs that leave rows or columns of a layer's result out, and fill each with the mean of its neighbours."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from edgewright.accuracy.knobs.moves import Move, Stage
from edgewright.accuracy.knobs.strides import Sampler, only_at, put, sliding
from edgewright.accuracy.nets.net import Net, Same, Scan, Step, walk
from edgewright.ir import operators as ops
from edgewright.ir.elements import Array
from edgewright.ir.operators import Operand

_LEAST_EXTENT = 3


def _filled(net: Net, parts: list[str], axis: int, extent: int, leading: bool) -> str:
    """Each block has a position from every part, and one filled in: the first if `leading`, or else the last."""
    shape = net.shape(parts[0])
    outer, blocks, inner = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    apart = [net.reshaped(part, (outer, blocks, 1, inner)) for part in parts]
    kept = net.reshaped(net.add(ops.Concat(2), *apart), (outer, blocks * len(parts), inner))
    means = net.add(ops.Pool((len(parts),), (1,), ((1, 0) if leading else (0, 1),), "average", (2,)), kept)
    means = net.reshaped(net.sliced(means, 1, range(blocks)), (outer, blocks, 1, inner))
    whole = net.add(ops.Concat(2), *([means, *apart] if leading else [*apart, means]))
    return net.sliced(net.reshaped(whole, put(shape, axis, blocks * (len(parts) + 1))), axis, range(extent))


def _perforated(net: Net, result: str, axis: int, period: int) -> Net:
    """The activation comes before the filling, so that it stays in the layer."""
    reader, *others = net.readers()[result] or [None]
    activation = reader if reader and not others and isinstance(reader.operator, ops.Clamp) else None

    def change(new: Net, step: Step) -> bool:
        if step.result != result or not isinstance(step.operator, ops.Conv):
            return step is activation
        extent = new.shape(result)[axis]
        starts = [0] if period == 2 else range(1, period)
        phases = (only_at(new, step, axis, range(n, n + -(-extent // period) * period, period)) for n in starts)
        parts = [new.add(phase, *step.inputs, moments=step.moments) for phase in phases]
        parts = (
            [new.again(replace(activation, results=(new.declare(x, new.types[x]),)), x) for x in parts]
            if activation
            else parts
        )
        whole = _filled(new, parts, axis, extent, leading=period > 2)
        new.reshaped(whole, new.shape(whole), name=(activation or step).result)
        return True

    convolves = any(step.result == result and isinstance(step.operator, ops.Conv) for step in net.steps)
    return net.rebuilt(change) if convolves and net.shape(result)[axis] >= max(period, _LEAST_EXTENT) else net


def _spread(places: Array) -> tuple[int, Array]:
    """How positions follow from the even ones: the first of those, halved, and a weight for each pair."""
    first = int(places.min()) // 2
    even = 2 * np.arange(first, (int(places.max()) + 1) // 2 + 1)
    return first, np.maximum(1 - np.abs(places[:, None] - even) / 2, 0)


class _Onwards:
    """Odd positions stay left out for as long as possible. A layer that would read them has the mean in its weights."""

    def __init__(self, old: Net, node: str, axis: int) -> None:
        self.old, self.node, self.axis, self.sampler = old, node, axis, Sampler(old)
        self.halved: dict[str, tuple[str, int]] = {}  # each tensor's even positions, and their axis
        self.whole: set[str] = set()
        self.flattened: dict[str, str] = {}
        self.readers = old.readers()

    def _fill(self, net: Net, name: str) -> None:
        if name in self.halved and name not in self.whole:
            half, axis = self.halved[name]
            net.reshaped(_filled(net, [half], axis, net.shape(name)[axis], leading=False), net.shape(name), name=name)
            self.whole.add(name)

    def _even(self, net: Net, name: str, axis: int) -> str:
        if name in self.halved and self.halved[name][1] == axis:
            return self.halved[name][0]
        self._fill(net, name)
        extent = net.shape(name)[axis] if axis >= 0 else 1
        return self.sampler(net, name, axis, range(0, extent, 2)) if extent > 1 else name

    def run(self) -> Net:
        net, started = self.old.copy(), False
        net.steps = []
        for step in self.old.steps:
            net.node = step.node
            if not started and step.node == self.node and net.has_weights(step):
                started = True
                self._start(net, step)
            elif not self._follows(net, step):
                for name in (x for inner in walk([step]) for x in inner.inputs):
                    self._fill(net, name)
                net.steps.append(step)
        for name in net.ends:
            self._fill(net, name)
        return net

    def _start(self, net: Net, step: Step) -> None:
        taken, (x, *weights) = range(0, net.shape(step.result)[self.axis], 2), step.inputs
        if isinstance(step.operator, ops.Conv):
            half = self.sampler.convolved(net, step, self.axis, taken)
        else:
            half = net.add(ops.MatMul(), self.sampler(net, x, self.axis, taken), *weights, moments=step.moments)
        self.halved[step.result] = half, self.axis

    def _follows(self, net: Net, step: Step) -> bool:
        if step.inputs[0] in self.flattened:
            self._dense(net, step, self.flattened[step.inputs[0]])
            return True
        x, operator = next((name for name in step.inputs if name in self.halved), None), step.operator
        if x is None:
            return False
        (half, axis), rank = self.halved[x], net.types[step.result].rank
        match operator:
            case ops.Map() | ops.Clamp() | Same() | ops.Concat() if getattr(operator, "axis", None) != axis:
                axis += rank - net.types[x].rank
                found = net.add(operator, *(self._even(net, y, axis - rank + net.types[y].rank) for y in step.inputs))
            case ops.Softmax() | ops.Reduce() if axis not in getattr(operator, "axes", [getattr(operator, "axis", 0)]):
                found = net.add(operator, half)
            case ops.Reduce(kind="mean" | "max" | "min"):
                return bool(net.again(step, half))
            case ops.MatMul() if net.has_weights(step) and axis < rank - 1:
                found = net.add(operator, half, *step.inputs[1:], moments=step.moments)
            case ops.Conv() if net.has_weights(step) and 0 < axis < rank - 1:
                return self._convolves(net, step, operator, half, axis)
            case ops.Pool(kind="max" | "average") if 0 < axis < rank - 1:
                return self._pools(net, step, operator, half, axis)
            case ops.Transpose(order):
                found, axis = net.add(operator, half), order.index(axis)
            case ops.Reshape():
                return self._reshapes(net, step, half, axis)
            case Scan(carried=carried) if axis == 0 and x in step.inputs[carried:]:
                return self._scans(net, step, carried)
            case _:
                return False
        self.halved[step.result] = found, axis
        return True

    def _convolves(self, net: Net, step: Step, operator: ops.Conv, half: str, axis: int) -> bool:
        weights, at, count = net.constants[step.inputs[1]], axis - 1, net.shape(step.result)[axis]
        first, spread = _spread(np.arange(weights.shape[axis]) * operator.dilations[at] - operator.pads[at][0])
        folded = net.constant(np.moveaxis(np.tensordot(weights, spread, (axis, 0)), -1, axis), "weights")
        ends, stride = operator.strides[at] % 2 == 0, operator.strides[at]
        geometry = (stride // 2, -first, count) if ends else (stride, -first, -(-count // 2))
        operator = replace(operator, dilations=put(operator.dilations, at, 1))
        operator = sliding(operator, axis, net.shape(half)[axis], spread.shape[1], *geometry)
        moments = step.moments if weights.shape[axis] == spread.shape[1] == 1 else None
        found = net.add(operator, half, folded, *step.inputs[2:], name=step.result if ends else None, moments=moments)
        self.halved |= {} if ends else {step.result: (found, axis)}
        return True

    def _pools(self, net: Net, step: Step, operator: ops.Pool, half: str, axis: int) -> bool:
        at, count = axis - 1, net.shape(step.result)[axis]
        size, stride = operator.window[at], operator.strides[at]
        if any(operator.pads[at]) or operator.dilations[at] > 1 or (count > 1 and stride % 2):
            return False
        size = -(-size // 2)
        operator = replace(
            operator, window=put(operator.window, at, size), strides=put(operator.strides, at, max(stride // 2, 1))
        )
        found = net.sliced(net.add(operator, half), axis, range(count))
        return bool(net.reshaped(found, net.shape(found), name=step.result))

    def _reshapes(self, net: Net, step: Step, half: str, axis: int) -> bool:
        old, new = net.shape(step.inputs[0]), net.shape(step.result)
        for own in (d for d in range(len(new)) if (math.prod(new[:d]), new[d]) == (math.prod(old[:axis]), old[axis])):
            self.halved[step.result] = net.reshaped(half, put(new, own, net.shape(half)[axis])), own
            return True
        dense = all(x and isinstance(x.operator, ops.MatMul) and net.has_weights(x) for x in self.readers[step.result])
        if flat := dense and new[-1] == math.prod(old):
            self.flattened[step.result] = step.inputs[0]
        return flat

    def _dense(self, net: Net, step: Step, source: str) -> None:
        (half, axis), shape, weights = self.halved[source], net.shape(source), net.constants[step.inputs[1]]
        spread = _spread(np.minimum(np.arange(shape[axis]), 2 * net.shape(half)[axis] - 2))[1]
        folded = np.moveaxis(np.tensordot(weights.reshape(*shape, -1), spread, (axis, 0)), -1, axis).reshape(
            -1, weights.shape[1]
        )
        x = net.reshaped(half, (*net.shape(step.inputs[0])[:-1], len(folded)))
        net.again(step, x, net.constant(folded, "weights"), *step.inputs[2:])

    def _scans(self, net: Net, step: Step, carried: int) -> bool:
        for name in step.inputs[:carried]:
            self._fill(net, name)
        sequences = [self._even(net, name, 0) for name in step.inputs[carried:]]
        for name in step.results[carried:]:
            like = Operand(put(net.shape(name), 0, net.shape(sequences[0])[0]), net.types[name].element)
            self.halved[name] = net.declare(name, like), 0
        results = (*step.results[:carried], *(self.halved[name][0] for name in step.results[carried:]))
        net.steps.append(replace(step, inputs=(*step.inputs[:carried], *sequences), results=results))
        return True


def _onwards(net: Net, node: str, axis: int) -> Net:
    return _Onwards(net, node, axis).run()


def axis_name(axis: int, rank: int) -> str:
    return {(1, 4): "rows", (2, 4): "columns"}.get((axis, rank), f"positions of axis {axis}")


def perforation_moves(net: Net) -> Iterator[Move]:
    seen = set[str]()
    for step in (
        step for step in net.steps if net.has_weights(step) and isinstance(step.operator, ops.Conv | ops.MatMul)
    ):
        shape, convolves = net.shape(step.result), isinstance(step.operator, ops.Conv)
        axes = [axis for axis in range(convolves, len(shape) - 1) if shape[axis] >= _LEAST_EXTENT]
        for axis in (axis for axis in axes if axis <= 3):
            name, stage = axis_name(axis, len(shape)), Stage(Stage.FIRST_AXIS + max(axis - 1, 0))
            if step.node not in seen:
                onwards = partial(_onwards, node=step.node, axis=axis)
                yield Move(step.node, f"skip 1 in 2 {name}, from here on", "perforation", stage, onwards)
            for period in range(2, min(shape[axis], 4) + 1) if convolves else ():
                change = partial(_perforated, result=step.result, axis=axis, period=period)
                yield Move(step.node, f"skip 1 in {period} {name}", "perforation", stage, change)
        seen.add(step.node)

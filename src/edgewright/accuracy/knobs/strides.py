"""Computing only some positions along an axis."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from edgewright.accuracy.nets.net import Net, Step
from edgewright.ir import operators as ops

Item = TypeVar("Item")


def put(items: Sequence[Item], position: int, item: Item) -> tuple[Item, ...]:
    return (*items[:position], item, *items[position + 1 :])


def sliding(operator: ops.Conv, axis: int, size: int, span: int, stride: int, before: int, count: int) -> ops.Conv:
    """With `count` windows along one axis of its input, which has that `size`."""
    after = (count - 1) * stride + span - before - size
    pads = put(operator.pads, axis - 1, (before, 0 if -stride < after < 0 else after))
    return replace(operator, strides=put(operator.strides, axis - 1, stride), pads=pads)


def only_at(net: Net, step: Step, axis: int, taken: range) -> ops.Conv:
    """The convolution that gives these of the step's positions."""
    operator, at = step.operator, axis - 1
    assert isinstance(operator, ops.Conv)
    span, stride = (net.shape(step.inputs[1])[axis] - 1) * operator.dilations[at] + 1, operator.strides[at]
    before = operator.pads[at][0] - taken.start * stride
    return sliding(operator, axis, net.shape(step.inputs[0])[axis], span, stride * taken.step, before, len(taken))


class Sampler:
    """Takes positions of a tensor as early as it can, so that what only it reads is not computed."""

    def __init__(self, old: Net) -> None:
        self._once = {name for name, readers in old.readers().items() if len(readers) == 1}

    def __call__(self, net: Net, x: str, axis: int, taken: range) -> str:
        step, rank = next((step for step in reversed(net.steps) if step.result == x), None), net.types[x].rank
        if step is None or x not in self._once or not isinstance(step.operator, ops.Map | ops.Clamp | ops.Conv):
            return net.sliced(x, axis, taken)
        outer, net.node = net.node, step.node
        if not isinstance(step.operator, ops.Conv):
            axes = (axis - rank + net.types[name].rank for name in step.inputs)
            inputs = [
                self(net, x, own, taken) if own >= 0 and net.shape(x)[own] > 1 else x
                for x, own in zip(step.inputs, axes)
            ]
            found = net.add(step.operator, *inputs)
        elif not 0 < axis < rank - 1:
            found = net.sliced(x, axis, taken)
        else:
            found = self.convolved(net, step, axis, taken)
        net.node = outer
        return found

    def convolved(self, net: Net, step: Step, axis: int, taken: range, name: str | None = None) -> str:
        operator, (x, *weights) = step.operator, step.inputs
        assert isinstance(operator, ops.Conv)
        pointwise = (net.shape(weights[0])[axis], operator.strides[axis - 1], *operator.pads[axis - 1]) == (1, 1, 0, 0)
        if pointwise and x in self._once:
            return net.add(operator, self(net, x, axis, taken), *weights, name=name, moments=step.moments)
        return net.add(only_at(net, step, axis, taken), *step.inputs, name=name, moments=step.moments)

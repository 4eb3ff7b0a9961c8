"""What a net costs, layer by layer, with no chip in view."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from edgewright.accuracy.nets.grids import FLOAT
from edgewright.accuracy.nets.net import Net, Same, Scan, Step
from edgewright.accuracy.widths.placing import multiplies
from edgewright.ir import operators as ops

Costs = dict[str, float]
Cost = Callable[[Net], Costs]

# In 8-bit MACs, about as on a core that does four at a time.
_RESULT, _DEPTHWISE, _ONE_ROW, _ELEMENTWISE, _REDUCED, _GATHERED, _COPIED, _CALL = 30, 2.2, 1.4, 26, 8, 8, 1.5, 100
_GRAIN = 4
_NARROW_WEIGHTS = {4: 0.8, 2: 0.7}
_HALF_SPEEDUP = 1.5


def _repeated(net: Net, steps: Sequence[Step], times: int = 1) -> Iterator[tuple[Step, int]]:
    for step in steps:
        if not step.blocks:
            yield step, times
        for block in step.blocks:
            turns = net.shape(step.inputs[-1])[0] if isinstance(step.operator, Scan) else 1
            yield from _repeated(net, block.steps, times * turns)


def _by_node(net: Net, cost: Callable[[Step], float], once: bool = False) -> Costs:
    found: Costs = defaultdict(float)
    for step, times in _repeated(net, net.steps):
        found[step.node] += cost(step) * (1 if once else times)
    return dict(found)


def _bits(net: Net, name: str) -> int:
    return net.grids[name].bits if name in net.grids else FLOAT


def _macs(net: Net, step: Step) -> int:
    assert isinstance(step.operator, ops.Operator)
    return step.operator.macs(net.types[step.result], *(net.types[name] for name in step.inputs))


def macs(net: Net) -> Costs:
    """Without those by a weight of zero."""

    def cost(step: Step) -> float:
        share = float(np.mean(net.constants[step.inputs[1]] != 0)) if net.has_weights(step) else 1
        return _macs(net, step) * share if multiplies(step) else 0

    return _by_node(net, cost)


def weight_bytes(net: Net) -> Costs:
    """As stored, with the biases."""

    def size(name: str) -> int:
        return (net.grids.get(name) or net.types[name]).element.bytes_for(net.types[name].size)

    return _by_node(net, lambda step: sum(map(size, step.inputs[1:])) if net.has_weights(step) else 0, once=True)


def all_bytes(net: Net) -> Costs:
    """Of the weights, and of every quantised tensor that is read."""

    def traffic(step: Step) -> float:
        live = (name for name in step.inputs if name in net.grids and name not in net.constants)
        return 0 if isinstance(step.operator, ops.Reshape) else sum(net.types[x].size * _bits(net, x) / 8 for x in live)

    read = _by_node(net, traffic)
    return {node: size + read[node] for node, size in weight_bytes(net).items()}


def _of_products(net: Net, step: Step) -> float:
    (x, w, *_), out = step.inputs, net.types[step.result]
    count, run = (
        _macs(net, step),
        math.prod(net.shape(w)[-2:]) if isinstance(step.operator, ops.Conv) else net.shape(x)[-1],
    )
    if getattr(step.operator, "groups", 1) == net.shape(x)[-1] > 1:
        rate = _DEPTHWISE
    else:
        rate = -(-run // _GRAIN) * _GRAIN / run * (_ONE_ROW if out.size == out.shape[-1] else 1)
    if w in net.grids and net.grids[w].element.real:
        return count * rate * FLOAT / 8 / _HALF_SPEEDUP
    width = max(_bits(net, x), _bits(net, w), 8) / 8 * _NARROW_WEIGHTS.get(_bits(net, w), 1)
    return count * rate * width + out.size * _RESULT * (w in net.grids)


def work(net: Net) -> Costs:
    """A nominal time."""

    def cost(step: Step) -> float:
        size = net.types[step.result].size
        match step.operator:
            case ops.Reshape() | ops.Clamp():
                return 0
            case ops.Conv() | ops.ConvTranspose() | ops.MatMul():
                each = _of_products(net, step)
            case ops.Pool(window=window):
                each = size * math.prod(window) * _REDUCED
            case ops.Reduce():
                each = net.types[step.inputs[0]].size * _REDUCED
            case ops.Concat() | ops.Slice() | ops.Pad():
                each = size * _COPIED * _bits(net, step.result) / 8
            case ops.Gather() | ops.Transpose() | Same():
                each = size * _GATHERED
            case _:
                each = size * _ELEMENTWISE
        return each + _CALL

    return _by_node(net, cost)

"""Giving a net its grids."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from edgewright.accuracy.judging.dataset import Dataset
from edgewright.accuracy.nets.grids import FLOAT, HALF, Calibration, Grid, Spread
from edgewright.accuracy.nets.net import Net, Step
from edgewright.accuracy.widths.observing import spreads_of, visible, with_moments
from edgewright.accuracy.widths.placing import EXACT, WIDE, Placement, Precision, function_of, multiplies
from edgewright.accuracy.widths.rounding import rounded_weights
from edgewright.ir.elements import i8
from edgewright.ir.operators import Softmax

_CELL_LIMIT = 64  # far past where tanh saturates
_FEW_SAMPLES = 48  # for a tensor that a knob has added
_PROBABILITIES = Grid(i8, np.array(1 / 256, np.float32), i8.lo, i8.lo, i8.hi)  # as integer softmax gives them


@dataclass(frozen=True)
class Quantiser:
    """Calibrated on one net. A tensor keeps its range in every variant, so that they have layers in common."""

    data: Dataset
    method: Calibration
    spreads: Mapping[str, Spread]
    integer_io: bool = False
    _ranges: dict[tuple[str, int], tuple[float, float]] = field(default_factory=dict, init=False)

    @staticmethod
    def calibrated(net: Net, data: Dataset, method: Calibration, integer_io: bool = False) -> "tuple[Net, Quantiser]":
        return with_moments(net, data), Quantiser(data, method, spreads_of(net, data, visible(net)), integer_io)

    def __call__(self, net: Net, precision: Precision, training: bool = False) -> Net:
        if precision == EXACT:
            return net
        placement = Placement(net, precision)
        added = spreads_of(net, self.data.first(_FEW_SAMPLES), [x for x in placement.tensors if x not in self.spreads])
        scores = {step.inputs[0] for step in net.steps if isinstance(step.operator, Softmax)}
        whole = {placement.groups[name] for name in (*scores, *net.outputs.values())}  # clipping would cause ties

        def ends(name: str, bits: int) -> tuple[float, float]:
            if name in net.constants:
                finite = np.nan_to_num(net.constants[name], posinf=0, neginf=0)
                return float(finite.min()), float(finite.max())
            if placement.groups[name] in whole:
                return (added.get(name) or self.spreads[name]).range(bits, "minmax")
            if name in added:
                return added[name].range(bits, self.method)
            if (name, bits) not in self._ranges:
                self._ranges[name, bits] = self.spreads[name].range(bits, self.method)
            return self._ranges[name, bits]

        def copied(new: Net, copy: str, name: str, bits: int) -> None:
            new.grids[copy] = Grid.over(*ends(name, bits), bits)

        new, cells = placement.narrowed(copied), placement.cells()
        for group, names in placement.members().items():
            bits, given = placement.bits[group], [net.grids[name] for name in names if name in net.stored]
            least, most = zip(*(ends(name, bits) for name in names))
            makers = [step.operator for name in names if (step := placement.makers.get(name))]
            limit = _CELL_LIMIT if group in cells else np.inf
            grid = Grid.over(max(min(least), -limit), min(max(most), limit), bits)
            if bits == 8 and any(isinstance(op, Softmax) for op in makers) and 0 <= min(least) <= max(most) <= 1:
                grid = _PROBABILITIES
            new.grids = dict.fromkeys(names, next(iter(given), grid)) | new.grids
        ports = [*net.inputs, *net.outputs.values()] * self.integer_io + [state.name for state in net.states]
        new.stored |= {name for name in ports if name in new.grids}
        return new.rebuilt(lambda built, step: _with_constants(built, step, precision, training)).tidied()


def _with_constants(net: Net, step: Step, precision: Precision, training: bool) -> bool:
    bits, inputs = precision.of(step), list(step.inputs)
    live = [name for name in inputs if name not in net.constants]
    if net.has_weights(step) and bits.half:
        net.grids |= {step.inputs[1]: HALF, step.result: net.grids.get(step.result, HALF)}
    elif net.has_weights(step) and bits.weights < FLOAT:
        inputs[1:] = rounded_weights(net, step, bits.weights, training)
    elif (function_of(step) or multiplies(step)) and bits.weights < FLOAT:
        narrow = multiplies(step) or function_of(step) == "prelu"
        for position, name in enumerate(inputs[:2] if all(name in net.grids for name in live) else ()):
            values = net.constants.get(name)
            if values is not None and values.dtype.kind == "f" and np.isfinite(values).all():
                inputs[position], largest = net.constant(values), float(np.abs(values).max())
                net.grids[inputs[position]] = Grid.over(0, largest, 8 if narrow else WIDE, symmetric=True)
    net.steps.append(replace(step, inputs=tuple(inputs)))
    return True

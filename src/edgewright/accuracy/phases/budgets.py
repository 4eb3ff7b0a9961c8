"""How much error each layer's result can take alone, found by adding noise to it."""

import math
from dataclasses import replace

import numpy as np

from edgewright.accuracy.judging.metrics import Judge
from edgewright.accuracy.judging.running import outputs_of
from edgewright.accuracy.nets.net import Net, Same, Step
from edgewright.accuracy.phases.study import Study
from edgewright.ir.elements import Array
from edgewright.search.trials import Trials

_LEAST, _MOST, _ROUNDS = 0.002, 2.0, 3


def _injected(study: Study, item: tuple[str, float]) -> list[Array]:
    (name, share), spread = item, study.quantiser.spreads[item[0]]
    values = np.linspace(spread.least, spread.most, spread.counts.size)
    size = math.sqrt(np.average(values**2, weights=spread.counts))

    def noisy(net: Net, step: Step) -> bool:
        if step.result == name:
            net.steps.append(replace(step, results=(clean := net.declare(name, net.types[name]),)))
            net.add(Same(share * size), clean, name=name)
        return step.result == name

    return outputs_of(study.net.rebuilt(noisy), study.data)


def error_budgets(study: Study, judge: Judge, floor: float, trials: Trials) -> dict[str, float]:
    """By layer: the RMS of white noise, as a share of its result's, at which quality falls to `floor`."""
    layers = {step.result: step.node for step in study.net.layers() if step.result in study.quantiser.spreads}
    # Each end of a bracket: the logarithm of the noise, and the quality there, once that is known.
    ends = {name: [(math.log(_LEAST), math.nan), (math.log(_MOST), math.nan)] for name in layers}
    for _ in range(_ROUNDS):
        middles = [(name, math.exp((low[0] + high[0]) / 2)) for name, (low, high) in ends.items()]
        qualities = trials.reduced("injecting errors", _injected, study, middles, lambda found: judge(found).steady)
        for (name, share), quality in zip(middles, qualities):
            ends[name][quality < floor] = math.log(share), quality

    def crossing(low: tuple[float, float], high: tuple[float, float]) -> float:
        along = (low[1] - floor) / (low[1] - high[1])
        return math.exp(low[0] + (high[0] - low[0]) * (0.5 if math.isnan(along) else along))

    return {layers[name]: round(crossing(*pair), 4) for name, pair in ends.items()}

"""Judging a run of one layer by the evaluator, and looking for an input on which it goes wrong."""

from collections.abc import Iterator, Sequence

import numpy as np

from edgewright.errors import RunFault
from edgewright.inputs import random_sample
from edgewright.ir import nn
from edgewright.ir.elements import Array, trimmed
from edgewright.ir.graph import lengths
from edgewright.ir.interpret import State, interpret
from edgewright.proofs.probing import Probe, Visit
from edgewright.proofs.results import Counterexample
from edgewright.proofs.subject import Layer, Port, Subject

_RELATIVE = 1e-4  # of the largest expected magnitude
_CALLS = 4
_SPREADS = 1, 1 / 4, 1 / 16, 1 / 64, 1, 1 / 8, 1 / 2, 1 / 32  # of an input's range: a wide one saturates many results


def wrong_in(expected: Array, found: Array, reorders: bool) -> Array:
    """Integers are exact, unless they are rounded from sums of floats, whose order is free."""
    if expected.dtype.kind != "f":
        return np.asarray(np.abs(found.astype(float) - expected) > 1 if reorders else found != expected)
    with np.errstate(invalid="ignore", over="ignore"):
        allowed = _RELATIVE * np.abs(expected[np.isfinite(expected)]).max(initial=0)
        return np.asarray(~(np.abs(found - expected) <= allowed) & (found != expected) & ~np.isnan(expected))


def told_difference(expected: Array, found: Array, wrong: Array) -> str:
    place = tuple(np.argwhere(wrong)[0].tolist())
    first = f"at {list(place)} it gives {found[place]}, not {expected[place]}"
    return f"{wrong.sum():,} of {wrong.size:,} results differ: {first}"


def fault_in(layer: Layer, visit: Visit) -> tuple[str, Counterexample] | None:
    if visit.result is None:
        return visit.trap, Counterexample("layer", visit.inputs, None, None)
    expected = layer.expected(visit.inputs)
    if not (wrong := wrong_in(expected, visit.result, layer.sums_floats)).any():
        return None
    return told_difference(expected, visit.result, wrong), Counterexample("layer", visit.inputs, expected, visit.result)


def _drawn(port: Port, spread: float, chance: np.random.Generator) -> Array:
    operand = nn.operand_of(port.value)
    if port.element.real:
        return chance.normal(0, 4 * spread, operand.shape).astype(np.float32)
    lo, hi = port.range
    centre = min(max(operand.zero_point if operand.quant and operand.quant.axis is None else 0, lo), hi)
    reach = max(int((hi - lo) * spread), 1)
    return chance.integers(max(centre - reach, lo), min(centre + reach, hi), operand.shape, port.element.dtype, True)


def inputs_to_try(layer: Layer) -> Iterator[Sequence[Array]]:
    chance = np.random.default_rng(layer.number)
    return ([_drawn(port, spread, chance) for port in layer.inputs] for spread in _SPREADS)


def fault_of_model(subject: Subject, probe: Probe) -> Counterexample | None:
    """With state, its inputs are those of each call since the reset, one a row."""
    chance, state, fed = np.random.default_rng(1), State(), list[list[Array]]()
    reorders = any(layer and layer.sums_floats for layer in subject.layers)
    probe.restart()
    for _ in range(_CALLS):
        fed.append(sample := [random_sample(info, chance) for info in subject.artifact.inputs])
        outputs = probe.call(sample).outputs
        if outputs is None:
            return None
        try:
            wanted = interpret(subject.reference, *sample, state=state)
        except RunFault:
            return None
        for expected, found in zip(wanted, trimmed(outputs, lengths(subject.module))):
            if expected.shape != found.shape or wrong_in(expected, found, reorders).any():
                return Counterexample("model", [*map(np.stack, zip(*fed))] if state else sample, expected, found)
    return None


def error_of(layer: Layer, visits: Sequence[Visit]) -> str:
    pairs = [(layer.expected(visit.inputs), visit.result) for visit in visits if visit.result is not None]
    expected, found = (np.concatenate([np.ravel(own).astype(float) for own in side]) for side in zip(*pairs))
    errors = np.nan_to_num(found - expected)
    share = np.sqrt(np.square(errors).mean()) / (np.nanstd(expected) or 1)
    return f"on random input it errs by {share:.1%} of the signal, and by {np.abs(errors).max():g} at most"

"""Whether a command makes of its gates what a layer makes of its own, and which gate, state and constant is which."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edgewright.claims.templates import Cell
from edgewright.ir.elements import Array, f32
from edgewright.ir.evaluate import evaluate
from edgewright.ir.scalar import Expr, axis, const
from edgewright.ir.tensors import Tensor
from edgewright.ir.traverse import rewrite, substitute, walk

_FIRST_POINTS, _POINTS, _MOST_CHOICES, _MOST_KEPT = 12, 384, 200_000, 256
_USUAL = const(0.0), const(1.0), const(1e30)  # the last as a threshold or a limit that is never reached


@dataclass(frozen=True)
class Choice:
    given: Mapping[Expr, Expr]  # for each of the command's gates, states and parameters
    equal: Mapping[str, Sequence[Expr]]  # for each view that it writes: those of the layer's values that it gets


def _constants(roots: Sequence[Expr]) -> list[Expr]:
    return [part for part in walk(*roots, enter=lambda expr: not expr.constant) if part.constant and part.real]


def _points(count: int, landmarks: Array, chance: np.random.Generator) -> Array:
    """A row for each variable. Sizes range widely; then each is at, and beside, each constant while the rest are 0."""
    columns = landmarks.shape[1]
    values: Array = (
        chance.normal(size=(count, columns))
        * 10.0 ** chance.uniform(-2, 2, columns)
        * chance.uniform(0.1, 1, (count, columns))
    )
    values[:, :_FIRST_POINTS] = chance.normal(size=(count, _FIRST_POINTS))
    near = itertools.product(range(count), range(len(landmarks)), (1, 1 - 2**-10, 1 + 2**-10))
    for column, (variable, constant, factor) in zip(range(_FIRST_POINTS, columns // 2), near):
        values[:, column] = 0
        values[variable, column] = landmarks[constant, column] * factor
    return values


def _close(ours: Array, theirs: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.asarray((np.abs(ours - theirs) <= 1e-4 * (0.1 + np.abs(theirs))).all(axis=-1))


def choices(
    cell: Cell, values: Sequence[Expr], gates: Sequence[Expr], leaves: Sequence[Expr], unit: Expr
) -> list[Choice]:
    """Those with which it gives the first of `values`; the one that gives most of the others comes first.

    The values are made of `gates`, `leaves`, and constants that may differ along `unit`.
    """
    if any(part.free - {unit} for part in _constants(values)):
        return []
    states, constants = list(cell.states.values()), list(dict.fromkeys([*_constants(values[:1]), *_USUAL]))
    sources = [*gates, *leaves, *constants]
    fixed = range(len(sources) - len(constants), len(sources))
    for_states = itertools.product(
        range(len(gates), len(sources) if len(leaves) < len(states) else fixed.start), repeat=len(states)
    )
    options: list[Sequence[tuple[int, ...]]] = [
        list(itertools.permutations(range(len(gates)))),
        [picks for picks in for_states if set(picks) >= set(range(len(gates), fixed.start))],
        *([(number,) for number in fixed] for _ in cell.parameters),
    ]
    if len(gates) != len(cell.synapses) or not 0 < math.prod(map(len, options)) <= _MOST_CHOICES:
        return []
    picks = np.array([sum(parts, ()) for parts in itertools.product(*options)])
    chance, point = np.random.default_rng(0), axis("point", max(_POINTS, min(unit.extent, 1 << 12)))
    units = Tensor.holding("unit", np.resize(chance.permutation(unit.extent), point.extent))[point]
    known = np.stack([evaluate(substitute(constant, {unit: units}), [point]) for constant in constants])
    usable = known[(np.abs(known) < 1e6).all(axis=1) & known.any(axis=1)]
    table = np.vstack([_points(fixed.start, usable, chance), known]).astype(np.float32)
    given = {source: Tensor.holding("point", row, f32)[point] for source, row in zip(sources[: fixed.start], table)}
    wanted = [evaluate(substitute(rewrite(value, given.get), {unit: units}), [point]) for value in values]
    slots = [*cell.synapses, *states, *cell.parameters]

    def outputs(picks: Array, count: int) -> dict[str, Array]:
        choice, column = axis("choice", len(picks)), axis("column", count)
        chosen = {
            slot: Tensor.holding("slot", table[own, :count], f32)[choice, column] for slot, own in zip(slots, picks.T)
        }
        return {name: evaluate(rewrite(value, chosen.get), [choice, column]) for name, value in cell.outputs.items()}

    for count in _FIRST_POINTS, _POINTS:
        if len(picks):
            picks = picks[np.any([_close(own, wanted[0][:count]) for own in outputs(picks, count).values()], axis=0)]
    found, picks = [], picks[:_MOST_KEPT]
    results = outputs(picks, point.extent) if len(picks) else {}
    for number, own in enumerate(picks):
        equal = {
            n: [v for v, theirs in zip(values, wanted) if _close(ours[number], theirs)] for n, ours in results.items()
        }
        if any(values[0] in same for same in equal.values()):
            found.append(Choice(dict(zip(slots, (sources[pick] for pick in own))), equal))
    return sorted(found, key=lambda choice: -sum(map(bool, choice.equal.values())))

"""Fitting. The program stays as it was measured, and is simulated again with each cost changed."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edgewright.artifact import Artifact
from edgewright.describe.chip import Chip
from edgewright.describe.recosting import costs_in
from edgewright.errors import InputError, TargetError
from edgewright.fitting.choosing import chosen, size_of
from edgewright.fitting.measurements import CYCLES, ENERGY, TOTAL, Measured
from edgewright.ir.elements import Array
from edgewright.profile import Profile
from edgewright.program import Program

Costs = Mapping[str, float]
_ROUNDS = 3  # of correcting, as overlapping work makes cycles no straight line in their costs


@dataclass(frozen=True)
class Residual:
    layer: str
    kind: str
    measured: float
    before: float
    after: float


@dataclass(frozen=True)
class Errors:
    """Root mean squares of the relative errors. `left_out` is estimated, for a measurement not fitted to."""

    before: float
    after: float
    left_out: float | None


@dataclass(frozen=True)
class Fit:
    described: dict[str, float]
    costs: dict[str, float]
    errors: dict[str, Errors]
    residuals: list[Residual]


def _kind(name: str) -> str:
    return ENERGY if "energy" in name or name.endswith((".pj", "leakage_uw")) else CYCLES


class _Fitter:
    def __init__(self, artifact: Artifact, chip: Chip, inputs: Sequence[Array], step: Callable[[str], object]) -> None:
        self.artifact, self.chip, self.inputs, self.step = artifact, chip, inputs, step
        self.described, self._profiles = costs_in(chip), dict[object, Profile]()

    def simulated(self, costs: Costs, rows: Sequence[Measured]) -> Array:
        if (key := tuple(costs.items())) not in self._profiles:
            self._profiles[key] = Program(self.artifact, self.chip.with_costs(costs)).profile(*self.inputs)
        whole = self._profiles[key]
        return np.array([getattr(whole if r.layer is None else whole.layers[r.layer], r.kind) for r in rows], float)

    def _effects(self, costs: Costs, rows: Sequence[Measured], names: Sequence[str]) -> dict[str, Array]:
        """Of one more of each cost."""
        base, found = self.simulated(costs, rows), {}
        for name in names:
            self.step(f"trying {name}")
            old = self.described[name]
            more = 16 if name.endswith("cycles_plus") else 1 if isinstance(old, int) else old / 4 or 1.0
            with contextlib.suppress(TargetError):  # it is at its limit
                found[name] = (self.simulated({**costs, name: old + more}, rows) - base) / more
        return {name: effect for name, effect in found.items() if effect.any()}

    def _least_change(self, name: str) -> float:
        old = self.described[name]
        return -np.inf if name.endswith("cycles_plus") else -old - 0.5 * isinstance(old, int)

    def _held(self, name: str, value: float) -> float:
        value = value if name.endswith("cycles_plus") else max(value, 0)
        return round(value) if isinstance(self.described[name], int) else float(f"{value:.4g}")

    def fitted(self, costs: Costs, rows: Sequence[Measured], names: Sequence[str]) -> tuple[Costs, float | None]:
        wanted, effects = np.array([row.value for row in rows]), self._effects(costs, rows, names)

        def errors(own: Costs) -> Array:
            return np.asarray(1 - self.simulated(own, rows) / wanted)

        matrix = np.array([effect / wanted for effect in effects.values()]).reshape(-1, len(rows)).T
        columns, left_out = chosen(matrix, errors(costs), np.array([*map(self._least_change, effects)]))
        taken, best = [list(effects)[column] for column in columns], costs
        for _ in range(_ROUNDS * bool(taken)):
            self.step("fitting")
            changes = np.linalg.lstsq(matrix[:, columns], errors(best), rcond=None)[0]
            now = {**self.described, **best}
            tried = {**costs, **{name: self._held(name, now[name] + by) for name, by in zip(taken, changes)}}
            with contextlib.suppress(TargetError):
                best = min(best, tried, key=lambda own: float(np.square(errors(own)).sum()))
        return best, left_out


def fit(
    artifact: Artifact, chip: Chip, rows: Sequence[Measured], inputs: Sequence[Array] = (), only: Sequence[str] = (),
    step: Callable[[str], object] = lambda _: None,
) -> Fit:  # fmt: skip
    """Cycles come first, as stalls and leakage make energy depend on them. `only` names the costs that may change."""
    if not chip.core.simulated:
        raise InputError(f"{chip.name} is not simulated, so it has no costs to fit: name a chip with -t")
    fitter, costs, errors = _Fitter(artifact, chip, inputs, step), dict[str, float](), {}
    chip.with_costs({name: fitter.described.get(name, 0) for name in only})
    for name in (name for name in only if all(row.kind != _kind(name) for row in rows)):
        raise InputError(f"{name} bears on {_kind(name)}, of which there is no measurement: add some, or leave it out")
    for kind in CYCLES, ENERGY:
        if own := [row for row in rows if row.kind == kind]:
            found, left_out = fitter.fitted(costs, own, [n for n in only or fitter.described if _kind(n) == kind])
            costs = {name: value for name, value in found.items() if value != fitter.described[name]}
            before, after = (size_of(fitter.simulated(c, own) / [row.value for row in own] - 1) for c in ({}, costs))
            errors[kind] = Errors(before, after, None if left_out is None else max(left_out, after))
    names = (TOTAL if row.layer is None else artifact.layers[row.layer].name for row in rows)
    figures = zip(names, rows, fitter.simulated({}, rows).tolist(), fitter.simulated(costs, rows).tolist())
    residuals = [Residual(name, row.kind, row.value, before, after) for name, row, before, after in figures]
    return Fit({name: fitter.described[name] for name in costs}, costs, errors, residuals)

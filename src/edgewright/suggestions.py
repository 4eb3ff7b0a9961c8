"""Judging an outside mapper: each layer is simulated with its pins and without, and keeps the better."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from xdsl.dialects.builtin import ModuleOp

from edgewright.artifact import Artifact
from edgewright.describe.chip import Chip
from edgewright.errors import RunFault, TargetError
from edgewright.goals import Goals
from edgewright.ir import nn
from edgewright.ir.layers import LayerOp
from edgewright.ir.naming import first_source, layer_names
from edgewright.ir.pins import ScheduleRefused, Suggestion
from edgewright.matching.refusal import Refused
from edgewright.tuning import Build, measured, noting

Key = tuple[tuple[str, ...], int]  # a layer's nodes, and how many layers before it have the same


class Mapper(Protocol):
    name: str

    def suggest(self, layer: LayerOp, unit: str) -> Suggestion:
        """Raises `Refused` if it has none."""


@dataclass
class _Trial:
    key: Key
    number: int
    names: tuple[str, ...]
    suggestion: Suggestion | None = None
    cost: float | None = None
    obstacle: str = ""


def with_suggestions(
    build: Build, first: Artifact, module: ModuleOp, mapper: Mapper, chip: Chip, goals: Goals,
    progress: Callable[[str], object],
) -> Artifact:  # fmt: skip
    """`module` has the layers as the stage `pin` leaves them."""
    if goals.objective == "size":
        return noting(first, "the mapper is ignored: it searches for speed or energy")

    def built(group: Sequence[_Trial]) -> Artifact:
        return build(*first.recipe[:2], tuple((t.number, t.suggestion.pins.entries) for t in group if t.suggestion))

    def costs(artifact: Artifact) -> dict[Key, float]:
        scale = 1 if goals.objective == "energy" else chip.mhz
        return {
            key: round(cost * scale, 6) for key, cost in zip(_keys_in(artifact), measured([artifact], chip, goals)[0])
        }

    try:
        ours = costs(first)
        trials = _asked(mapper, module, first, progress)
        _simulate([trial for trial in trials if trial.suggestion], lambda group: costs(built(group)))
        better = [trial for trial in trials if trial.cost is not None and trial.cost < ours[trial.key]]
        best, against = first, ""
        try:
            best = built(better) if better else first
        except (ScheduleRefused, TargetError) as refusal:
            against = f"the better ones cannot be built together: {refusal}"
        if best.ram_bytes > (goals.ram or best.ram_bytes):
            best, against = first, f"the better ones take {best.ram_bytes:,} bytes of RAM"
        # A layer fetches for the next, so its gain may be its neighbour's loss.
        before, after = sum(ours.values()), sum((ours if best is first else costs(best)).values())
        if best is not first and after >= before:
            best, against = first, f"with the better ones the whole model takes {_told(after, goals)}"
    except RunFault as fault:
        return noting(first, f"the mapper is ignored, as on random input {fault}")
    kept, rows = [] if best is first else better, dict(zip(_keys_in(best), best.layers))
    for trial in trials:
        key = trial.key if trial.key in rows else next((k for k in rows if {*k[0]} >= {*trial.key[0]}), None)
        if key is not None:
            line = _verdict(trial, mapper.name, ours, goals) + f"; but {against}" * (trial in better and not kept)
            side = "chosen" if trial in kept else "refused"
            rows[key] = replace(rows[key], **{side: list(dict.fromkeys([*getattr(rows[key], side), line]))})  # type: ignore[arg-type]
    note = f"{mapper.name}'s schedule is kept for {len(kept)} of {len(trials)} layers"
    note += (
        f": {_told(after, goals)} in all, against {_told(before, goals)}" if kept else f": {against}" * bool(against)
    )
    return noting(replace(best, layers=tuple(rows.values())), note)


def _keys(sources: Iterable[Sequence[str]]) -> list[Key]:
    """Numbers will not do, as later stages join layers."""
    seen, keys = Counter[tuple[str, ...]](), []
    for own in (tuple(names) or ("layer",) for names in sources):
        keys.append((own, seen[own]))
        seen[own] += 1
    return keys


def _keys_in(artifact: Artifact) -> list[Key]:
    return _keys(layer.sources for layer in artifact.layers)


def _asked(mapper: Mapper, module: ModuleOp, first: Artifact, progress: Callable[[str], object]) -> list[_Trial]:
    names, rows, trials = layer_names(module), dict(zip(_keys_in(first), first.layers)), []
    for number, (key, layer) in enumerate(zip(_keys(map(nn.sources_of, names)), names)):
        if not layer.fact("macs", 0):
            continue
        trials.append(trial := _Trial(key, number, (names[layer], first_source(layer))))
        if layer.fact("pins", ()):
            trial.obstacle = "the schedule pins this layer"
        elif key not in rows:
            trial.obstacle = "these layers run together, row by row"
        else:
            progress(f"asking {mapper.name}: layer {number} of {len(names)}")
            try:
                trial.suggestion = mapper.suggest(layer, rows[key].unit)
            except Refused as refusal:
                trial.obstacle = str(refusal)
    return trials


def _simulate(group: list[_Trial], costs: Callable[[Sequence[_Trial]], dict[Key, float]]) -> None:
    """In one build, if that works. Otherwise the group is split, until each failure is one layer's."""
    if not group:
        return
    try:
        found = costs(group)
    except (ScheduleRefused, TargetError) as refusal:
        pinned = refusal if isinstance(refusal, ScheduleRefused) else None
        named = [trial for trial in group if pinned and pinned.layer in trial.names]
        if len(named) == 1 or len(group) == 1:
            (blamed,) = named or group
            blamed.obstacle = f"it cannot be built: {pinned.reason if pinned and named else refusal}"
            _simulate([trial for trial in group if trial is not blamed], costs)
        else:
            _simulate(group[: len(group) // 2], costs)
            _simulate(group[len(group) // 2 :], costs)
        return
    for trial in group:
        trial.cost = found.get(trial.key)
        trial.obstacle = "with it the layer is joined to another" * (trial.cost is None)


def _told(cost: float, goals: Goals) -> str:
    return f"{cost:,.3f} uJ" if goals.objective == "energy" else f"{cost:,.0f} cycles"


def _verdict(trial: _Trial, mapper: str, ours: dict[Key, float], goals: Goals) -> str:
    if trial.suggestion is None:
        return f"{mapper}'s schedule: {trial.obstacle}"
    pins, remark = trial.suggestion
    parts = {"tiles": [f"{loop}={size}" for loop, size in pins.tiles], "order": list(map(str, pins.order))}
    title = ", ".join(" ".join([name, *own]) for name, own in parts.items() if own) or "one tile"
    if trial.cost is None:
        return f"{mapper}'s schedule ({title}): {trial.obstacle}"
    figures = f"{_told(trial.cost, goals)} simulated, against {_told(ours[trial.key], goals)} for ours"
    return f"{mapper}'s schedule ({title}): {figures}; {remark}"

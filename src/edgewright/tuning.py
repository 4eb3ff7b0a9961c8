"""Building a model more than once: to meet a budget of RAM, and to find its quickest schedules by running them."""

import contextlib
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from edgewright.artifact import Artifact
from edgewright.describe.chip import Chip
from edgewright.errors import RunFault, TargetError
from edgewright.goals import Goals
from edgewright.ir.pins import Schedule
from edgewright.program import Program

Variant = tuple[int, int]  # the ranks, by estimate, of a layer's mapping and of its blocking

_ATTEMPTS = 4
_NATIVE_ROUNDS, _NATIVE_NOISE = 3, 0.04


class Build(Protocol):
    def __call__(self, arena_limit: int | None, variants: Sequence[Variant] = (), pins: Schedule = ()) -> Artifact: ...


def within_budget(build: Build, budget: int, chip: Chip, goals: Goals) -> tuple[int | None, Artifact]:
    """With the arena's limit that gave it: None for the default build, which a budget that it meets never worsens."""
    builds: dict[int | None, Artifact] = {}
    try:
        builds[None] = build(None)
    except TargetError:  # it outgrows the chip, and may yet shrink to fit
        if chip.is_system:
            raise
    fits = None in builds and builds[None].ram_bytes <= budget
    if not chip.is_system and (chip.core.simulated or not fits):
        guide = builds.get(None) or builds.setdefault(0, build(0))
        builds |= _near_budget(build, budget, guide)
        if 0 not in builds and all(built.ram_bytes > budget for built in builds.values()):
            builds[0] = build(0)
    fitting = {limit: built for limit, built in builds.items() if built.ram_bytes <= budget}
    if not fitting:
        least = min((built for limit, built in builds.items() if not limit), key=lambda built: built.ram_bytes)
        other = "" if goals.objective == "size" or chip.is_system else ". The objective 'size' may need less"
        raise TargetError(
            f"the model does not fit {budget:,} bytes of RAM. The smallest budget that works is {least.ram_bytes}: "
            f"arena {least.arena_bytes:,}, stack at most {least.stack_bytes:,}, and "
            f"{least.static_bytes - least.arena_bytes:,} of inputs, outputs, state and statics{other}"
        )
    return min(fitting.items(), key=lambda entry: _cost(entry[1], chip, goals) if len(fitting) > 1 else 0)


def _near_budget(build: Build, budget: int, guide: Artifact) -> dict[int | None, Artifact]:
    """The stack and the gaps between buffers are known only after a build, so `guide` gives the first guess."""
    limit = min(budget - guide.ram_bytes + guide.arena_bytes, 1 << 40)
    for attempt in range(_ATTEMPTS):
        if limit <= 0:
            break
        try:
            built = build(limit)
        except TargetError:  # the budget is more than the chip has
            break
        if built.ram_bytes <= budget:
            return {limit: built}
        if built.least_arena >= limit:
            break
        limit = min(limit, built.arena_bytes) - (built.ram_bytes - budget << attempt)
    return {}


def _cost(built: Artifact, chip: Chip, goals: Goals) -> float:
    if goals.objective == "size":
        return built.flash_bytes or 0
    try:
        return sum(measured([built], chip, goals)[0])
    except RunFault:
        return sum(layer.estimated_cycles for layer in built.layers) / chip.mhz


def searched(build: Build, limit: int | None, first: Artifact, chip: Chip, goals: Goals) -> Artifact:
    """Each further build gives every layer its next schedule, and each layer keeps the one that measured best."""
    if chip.is_system or goals.objective == "size":
        return noting(first, "effort is ignored: it searches for speed or energy, on single cores and the host")
    ranks = sorted(itertools.product(range(6), range(6)), key=lambda ranks: (sum(ranks), ranks[1]))
    builds = {ranks[0]: first}
    for variant in ranks[1 : goals.effort + 1]:
        with contextlib.suppress(TargetError):  # it outgrows the chip
            builds[variant] = build(limit, [variant] * len(first.layers))
    try:
        costs = measured(list(builds.values()), chip, goals)
        margin = 1 if chip.core.simulated else 1 + _NATIVE_NOISE
        picks = [
            min(zip(own, builds), key=lambda found: found[0] * (margin if any(found[1]) else 1))[1]
            for own in zip(*costs)
        ]
        if not any(map(any, picks)):
            return first
        best = build(limit, picks)
        before, after = map(sum, measured([first, best], chip, goals))
    except RunFault as fault:
        return noting(first, f"effort is ignored, as on random input {fault}")
    except TargetError:
        return noting(first, "effort gained nothing, as the quicker schedules together do not fit the chip")
    if best.ram_bytes > (goals.ram or best.ram_bytes):
        return noting(first, f"effort gained nothing, as the quicker schedules take {best.ram_bytes:,} bytes of RAM")
    return best if after < before else first


def noting(artifact: Artifact, note: str) -> Artifact:
    return replace(artifact, notes=[*artifact.notes, note])


def measured(builds: Sequence[Artifact], chip: Chip, goals: Goals) -> list[list[float]]:
    """Each layer's cost in each build. Native ones take turns, so that all meet the same machine."""
    programs = [Program(built, chip) for built in builds]
    rounds = [[p.profile().layers for p in programs] for _ in range(1 if chip.core.simulated else _NATIVE_ROUNDS)]
    frugal = goals.objective == "energy" and chip.core.simulated
    return [
        [min((row.energy_uj or 0) if frugal else row.latency_us for row in rows) for rows in zip(*own)]
        for own in zip(*rounds)
    ]

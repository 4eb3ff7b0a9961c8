"""`verify` of a description alone."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from edgewright.benches import traces, vectors
from edgewright.benches.drawing import conditions
from edgewright.describe.chip import Chip
from edgewright.describe.fabric import Fabric
from edgewright.describe.instructions import Command, Insn
from edgewright.describe.jobs import Job
from edgewright.describe.units import CORES
from edgewright.errors import TargetError
from edgewright.ir.scalar import ZERO, Expr
from edgewright.proofs.results import Finding
from edgewright.simulator.table import instruction_table
from edgewright.symbolic.engine import Beyond
from edgewright.symbolic.solver import decide


def _encodings(chip: Chip) -> Finding | None:
    name, pairs = "Encodings do not collide", 0
    try:
        rows = instruction_table(chip.core) if chip.core.is_riscv else []
    except TargetError as problem:
        return Finding(name, "refuted", f"{problem}.")
    described = [command for command in chip.core.commands if command.encoding]
    groups: list[Sequence[Command | Job]] = [described, *(unit.jobs for unit in traces.on_bus(chip))]
    for group in groups:
        for a, b in itertools.combinations(group, 2):
            if a.encoding and b.encoding and a.encoding.collides_with(b.encoding):
                return Finding(name, "refuted", f"{a.name} ({a.origin}) and {b.name} ({b.origin}) share a word.")
            pairs += 1
    pairs += len(described) * (len(rows) - len(described))
    return Finding(name, "proved", f"In each of {pairs:,} pair(s), some fixed bit differs.") if pairs else None


def _can_meet(given: Sequence[Expr], seconds: float) -> str:
    try:
        return decide(ZERO, seconds, given).verdict
    except Beyond:
        return "unknown"


def _requirements(job: Job, chip: Chip, seconds: float) -> Finding | None:
    """None if the solver finds fields for it. Else the fewest of its conditions that cannot be met together."""
    needed = conditions(job, chip)
    if (verdict := _can_meet(list(needed), seconds)) == "fails":
        return None
    name = f"{job.unit} {job.name} ({job.origin}) can be given fields"
    if verdict == "unknown":
        return Finding(name, "unknown", "The solver ran out of time.", job.unit)
    for condition in list(needed):
        if _can_meet([other for other in needed if other is not condition], seconds) == "vacuous":
            del needed[condition]
    return Finding(name, "refuted", f"None meet all of: {'; '.join(dict.fromkeys(needed.values()))}.", job.unit)


def _agreement(title: str, unit: str, found: dict[str, vectors.Vectors]) -> Finding:
    name = f"The simulator and the evaluator agree on {title}"
    for command, own in found.items():
        if own.difference:
            return Finding(name, "refuted", f"For {command} {own.difference}.", unit)
    if missed := [command for command, own in found.items() if not own.count]:
        return Finding(name, "unknown", f"No legal command was drawn for {', '.join(missed)}.", unit)
    count = sum(own.count for own in found.values())
    return Finding(name, "tested", f"{count:,} random legal ones, of {len(found):,} kind(s).", unit)


def described(
    chip: Chip, seconds: float, events: dict[str, list[traces.Event]], progress: Callable[[str], object]
) -> Iterator[Finding]:
    """`events` gains the vectors of each unit, and of the core's instructions."""
    encodings = _encodings(chip)
    yield from filter(None, [encodings])
    unchecked = [unit.name for unit in chip.core.units if not isinstance(unit.transport, Insn)]
    unchecked += [unit.name for unit in chip.units if isinstance(unit, Fabric) or unit not in traces.on_bus(chip)]
    for name in unchecked:
        reason = "They have no encoding of the description's own to run: verify a model that uses them."
        yield Finding(f"The operations of {name}", "trusted", reason, name)
    faults = {job: fault for job in chip.jobs if (fault := _requirements(job, chip, seconds))}
    yield from faults.values()
    if chip.jobs and not faults:
        yield Finding(
            "Requirements can be met", "proved", f"The solver found fields for {len(chip.jobs):,} command(s)."
        )
    if encodings and encodings.grade == "refuted":
        return
    if found := {c.name: vectors.of_instruction(c, chip) for c in chip.core.commands if c.encoding}:
        events[CORES] = [event for own in found.values() for event in own.events]
        yield _agreement("the core's instructions", "", found)
    for unit in traces.on_bus(chip):
        found = {}
        for job in (job for job in unit.jobs if job.kernels and (job not in faults or faults[job].grade != "refuted")):
            progress(f"running {unit.name} {job.name}")
            found[job.name] = vectors.of_job(job, chip)
        events[unit.name] = [event for own in found.values() for event in own.events]
        if found:
            yield _agreement(f"the commands of {unit.name}", unit.name, found)

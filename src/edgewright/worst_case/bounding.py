"""Running the explorer over a build, and putting what it finds into figures or words."""

from dataclasses import dataclass
from typing import Any

from edgewright.artifact import Artifact
from edgewright.describe.chip import Chip
from edgewright.errors import EdgewrightError
from edgewright.toolchain.elf import Image
from edgewright.worst_case.flow import basic_blocks
from edgewright.worst_case.library import explorer_for
from edgewright.worst_case.places import places_of
from edgewright.worst_case.start import start_of

_MOST_STEPS = 1 << 34
_REASONS = {
    "GOING_ON": f"the analysis had not ended after {_MOST_STEPS:,} instructions",
    "OPEN_LOOP": "it is in a loop whose trip count only data limits, as far as the analysis can see. "
    "Give the loop a constant trip count beside its condition, or fix its count with --constant",
    "UNKNOWN_JUMP": "it jumps to an address that data decides",
    "UNKNOWN_SETTING": "data decides a hardware loop's count or a vector's length, or it uses a control register",
    "UNKNOWN_COMMAND": "data decides what a unit or the barrier is told, or a core other than the first drives a unit",
    "UNSETTLED": "a unit or another core may still be at work when it starts",
    "TOO_MANY_PATHS": "too many of its branches are open at once",
    "FAULTS": "one of its paths would stop the simulator, and the analysis cannot rule that path out",
    "NO_ROOM": "the analysis ran out of memory",
}


class NoBound(EdgewrightError):
    """No upper bound on the cycles can be given."""


@dataclass(frozen=True)
class Bound:
    cycles: int
    layers: tuple[int, ...]  # for each of the artifact's; no one call need reach them all, so their sum may be larger


def _refusal(artifact: Artifact, findings: Any, reason: str) -> NoBound:
    place = f"layer {artifact.layers[findings.layer - 1].name!r}" if findings.layer else f"{artifact.name}_run"
    return NoBound(f"the cycles of {place} have no bound: at address 0x{findings.pc:08x}, {_REASONS[reason]}")


def bound(artifact: Artifact, chip: Chip) -> Bound:
    if not chip.core.is_riscv:
        why = "its cycles are estimated, and not simulated" if chip.core.is_arm else "it runs natively"
        raise NoBound(f"no layer's cycles have a bound on {chip.name}, as {why}: choose a RISC-V target")
    image, (ffi, library) = Image.of(artifact.binary), explorer_for(chip)
    start = start_of(chip, image, artifact.name)
    places = ffi.from_buffer("Place[]", places_of(basic_blocks(chip.core, start.machine.state), image))
    known, tensors = (ffi.new("Extent[]", [*extents, (0, 0)]) for extents in (start.known, start.tensors))
    subject = ffi.new("Subject *", (start.machine.system, places, known, tensors, start.stacks, len(artifact.layers)))
    spent = ffi.new("uint64_t[]", len(artifact.layers) + 1)
    findings = ffi.new("Findings *", {"spent": spent})
    if not (explorer := library.explorer_new(subject, findings)):
        raise _refusal(artifact, findings, "NO_ROOM")
    try:
        while (outcome := library.explorer_run(explorer)) == library.GOING_ON and findings.steps < _MOST_STEPS:
            pass
    finally:
        library.explorer_free(explorer)
    if outcome != library.BOUNDED:
        raise _refusal(artifact, findings, ffi.typeof("Outcome").elements[outcome])
    # A profile charges the function's entry to the lowest-numbered layer that ran.
    *layers, entry = spent
    charged = (cycles + start.late_cycles + entry * (n <= findings.first_layer) for n, cycles in enumerate(layers))
    return Bound(findings.cycles + start.late_cycles, tuple(charged))

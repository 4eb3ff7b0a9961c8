"""Running the explorer over a build."""

from dataclasses import dataclass

from edgewright.artifact import Artifact
from edgewright.describe.chip import Chip
from edgewright.toolchain.elf import Image
from edgewright.worst_case.flow import basic_blocks
from edgewright.worst_case.library import explorer_for
from edgewright.worst_case.places import places_of
from edgewright.worst_case.refusals import NoBound, refusal
from edgewright.worst_case.start import start_of

_MOST_STEPS = 1 << 34


@dataclass(frozen=True)
class Bound:
    cycles: int
    layers: tuple[int, ...]  # for each of the artifact's; no one call need reach them all, so their sum may be larger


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
        raise refusal(artifact, findings, "NO_ROOM")
    try:
        while (outcome := library.explorer_run(explorer)) == library.GOING_ON and findings.steps < _MOST_STEPS:
            pass
    finally:
        library.explorer_free(explorer)
    if outcome != library.BOUNDED:
        raise refusal(artifact, findings, ffi.typeof("Outcome").elements[outcome])
    # A profile charges the function's entry to the lowest-numbered layer that ran.
    *layers, entry = spent
    charged = (cycles + start.late_cycles + entry * (n <= findings.first_layer) for n, cycles in enumerate(layers))
    return Bound(findings.cycles + start.late_cycles, tuple(charged))

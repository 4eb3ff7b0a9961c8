"""Why no bound can be given, in words."""

from typing import Any

from edgewright.artifact import Artifact
from edgewright.errors import EdgewrightError

# By the Outcome in explorer.h.
_REASONS = {
    "GOING_ON": "it runs for longer than the analysis follows a program",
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


def refusal(artifact: Artifact, findings: Any, reason: str) -> NoBound:
    place = f"layer {artifact.layers[findings.layer - 1].name!r}" if findings.layer else f"{artifact.name}_run"
    return NoBound(f"the cycles of {place} have no bound: at address 0x{findings.pc:08x}, {_REASONS[reason]}")

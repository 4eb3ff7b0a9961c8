"""Hardening a routine, and checking the binary that comes of it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np

from edgewright.errors import InputError, SimulationError
from edgewright.firmware.binary import Binary
from edgewright.firmware.building import Build
from edgewright.firmware.calling import Outcome, Routine
from edgewright.firmware.hardening.constant_time import constant_time
from edgewright.firmware.hardening.speculation import fence_every_branch, protect
from edgewright.firmware.llvm.syntax import Function
from edgewright.firmware.timing.check import Timing, check_timing
from edgewright.firmware.timing.inputs import Threat

TRIALS = 64
_SMALL = 17  # a length or an index is mostly drawn below this


@dataclass(frozen=True)
class Hardened:
    assembly: str
    changed: Mapping[str, int]
    cycles: Mapping[str, float]  # the means, with each fence at its assumed cost
    trials: int
    timing: Timing

    def to_dict(self) -> dict[str, Any]:
        return {"changed": self.changed, "cycles": self.cycles, "trials": self.trials, "timing": self.timing.to_dict()}

    def __str__(self) -> str:
        changed, cycles = self.changed, self.cycles
        lines = [
            f"Removed {changed['branches']} secret branch(es), {changed['accesses']} access(es) at a secret address, "
            f"and {changed['operations']} operation(s) whose time varies.",
            f"On {self.trials} random inputs its results are the same, in {cycles['hardened']:,.0f} cycles against "
            f"{cycles['original']:,.0f} (simulated means).",
        ]
        if everywhere := cycles.get("fenced_everywhere"):
            lines.append(
                f"Placed {changed['fences']} fence(s) and {changed['masks']} index mask(s). A fence after every branch "
                f"takes {everywhere:,.0f} cycles, so {everywhere - cycles['hardened']:,.0f} are saved."
            )
        return "\n".join([*lines, str(self.timing)])


def _inputs(routine: Routine, threat: Threat) -> Iterator[dict[str, bytes]]:
    """Comparisons are often close: a buffer may start as another does."""
    chance = np.random.default_rng(0)
    variables = [own for own in threat.secret_variables(routine) if own.writable and own in routine.binary.variables]
    for _ in range(TRIALS):
        values = {own.name: chance.bytes(own.size) for own in variables}
        for own in routine.arguments:
            content = chance.bytes(own.size)
            if own.name in threat.ranges or (own.type.kind in ("signed", "unsigned") and chance.random() < 0.6):
                low, high = threat.ranges.get(own.name, (0, _SMALL))
                content = ((low + int.from_bytes(content) % (high - low + 1)) % (1 << 8 * own.size)).to_bytes(
                    own.size, "little"
                )
            elif own.type.kind == "boolean":
                content = bytes([content[0] & 1])
            elif values and chance.random() < 0.5:
                other = list(values.values())[chance.integers(len(values))]
                shared = other[: min(own.size, (own.size, chance.integers(own.size))[chance.integers(2)])]
                content = shared + content[len(shared) :]
            values[own.name] = content
        yield values


def _compared(original: Routine, others: Sequence[Routine], threat: Threat) -> list[list[Outcome]]:
    """Each one's outcomes, on the inputs for which the original ends."""
    rows, failure = [], ""
    for values in _inputs(original, threat):
        try:
            rows.append([original.call(values)])
        except SimulationError as problem:
            failure = str(problem)
            continue
        for other in others:
            try:
                rows[-1].append(other.call(values))
            except SimulationError as problem:
                raise InputError(
                    f"it cannot be hardened: where the original ends, the new code fails {problem}. Its loops no "
                    "longer end early, so give lengths their --range"
                ) from None
            (wanted, *_), (found, *_) = rows[-1][0], rows[-1][-1]
            for name in (name for name in wanted.keys() & found.keys() if wanted[name] != found[name]):
                raise InputError(
                    f"it cannot be hardened: the new code leaves another value in {name}. Does the original read "
                    "outside its buffers? Give them their --size, and lengths their --range"
                )
    if not rows:
        raise InputError(
            f"{original.binary.function} ends on no random input, so nothing can be compared ({failure}): give "
            "lengths their --range, define what it calls, and leave devices' registers to its caller"
        )
    return [list(column) for column in zip(*rows)]


def harden(
    build: Build, path: Path, name: str, sizes: Mapping[str, int], threat: Threat, fence_cycles: int,
    progress: Callable[[str], object] = lambda _: None,
) -> Hardened:  # fmt: skip
    def built(assembly: str) -> Routine:
        return Routine(Binary(build.elf([], name, [("hardened.s", assembly)]), name), build.chip, sizes)

    original = Routine(Binary(build.elf([path], name), name), build.chip, sizes)
    threat.secret_variables(original)
    progress("hardening")
    function, counts = constant_time(build, path, name, threat.secrets, sizes)
    changed, routines = {kind: counts[kind] for kind in ("branches", "accesses", "operations")}, {}
    if threat.window:
        fence_every_branch(everywhere := Function(str(function), name))
        routines["fenced_everywhere"] = built(build.assembly(str(everywhere)))
        changed["fences"], changed["masks"] = protect(function, sizes, fence_cycles)
    routines["hardened"] = built(assembly := build.assembly(str(function)))
    progress("comparing results")
    outcomes = _compared(original, list(routines.values()), threat)
    cycles = {
        title: mean(own.cycles + own.fences * (fence_cycles - 1) for own in column)
        for title, column in zip(("original", *routines), outcomes)
    }
    progress("checking the binary")
    return Hardened(assembly, changed, cycles, len(outcomes[0]), check_timing(routines["hardened"], threat))

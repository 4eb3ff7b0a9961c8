"""The verdict on a routine."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from edgewright.firmware.binary import Binary
from edgewright.firmware.calling import Routine
from edgewright.firmware.timing.inputs import Threat
from edgewright.firmware.timing.paths import Channel, Explorer, Suspect
from edgewright.firmware.timing.witnesses import Run, replayed

_WHAT = {"branch": "a branch", "address": "an address", "duration": "the time of an instruction"}
_SHOWN_BYTES, _SHOWN_DOUBTS = 32, 4


def _place(binary: Binary, addresses: Sequence[int]) -> str:
    """The innermost source line. An instruction of the compiler's own library has that of the call."""
    line = next((own for at in reversed(addresses) if (own := binary.line_at(at))), "no source line")
    return line if binary.line_at(addresses[-1]) else f"{line}, in {binary.function_at(addresses[-1])}"


@dataclass(frozen=True)
class Leak:
    place: str
    address: int
    instruction: str
    channel: Channel
    mispredicted: str | None  # the place of the branch after which it happens
    runs: tuple[Run, Run]
    numbers: Mapping[str, bool]  # the inputs that are integers, and whether each has a sign

    def _input(self, name: str, content: bytes) -> str:
        if name in self.numbers:
            return f"{name}={int.from_bytes(content, 'little', signed=self.numbers[name])}"
        return f"{name}={content[:_SHOWN_BYTES].hex()}" + "…" * (len(content) > _SHOWN_BYTES)

    def _seen(self, run: Run) -> str:
        turn = next(n for n, (a, b) in enumerate(itertools.zip_longest(*(own.seen for own in self.runs))) if a != b)
        if turn >= len(run.seen):
            return "it is not reached"
        value, when = run.seen[turn], f" in turn {turn + 1}" * (len(run.seen) > 1)
        told = {"address": f"it touches 0x{value:08x}", "duration": f"it takes {value} more cycle(s)"}
        jump = f"it goes to 0x{value:08x}" if value > 1 else "it is taken" if value else "it is not taken"
        return told.get(self.channel, jump) + when + f"; {run.cycles} cycles in all" * (run.cycles is not None)

    def lines(self) -> Iterator[str]:
        wrongly = f", once the branch at {self.mispredicted} is mispredicted" * bool(self.mispredicted)
        yield f"{self.place}: {_WHAT[self.channel]} depends on a secret{wrongly}"
        yield f"  0x{self.address:08x}  {self.instruction}"
        first, second = (run.inputs for run in self.runs)
        if shared := ", ".join(self._input(name, own) for name, own in first.items() if second.get(name) == own):
            yield f"  in the simulator, with {shared}:"
        for run in self.runs:
            own = (
                self._input(name, bytes_) for name, bytes_ in run.inputs.items() if first.get(name) != second.get(name)
            )
            yield f"  {', '.join(own)}: {self._seen(run)}"

    def to_dict(self) -> dict[str, Any]:
        runs = [vars(run) | {"inputs": {name: own.hex() for name, own in run.inputs.items()}} for run in self.runs]
        return {name: own for name, own in vars(self).items() if name != "numbers"} | {"runs": runs}


@dataclass(frozen=True)
class Timing:
    function: str
    leaks: Sequence[Leak]
    doubts: Sequence[str]
    assumed: Sequence[str]
    paths: int
    instructions: int

    @property
    def verdict(self) -> Literal["safe", "leaks", "unknown"]:
        return "leaks" if self.leaks else "unknown" if self.doubts else "safe"

    def to_dict(self) -> dict[str, Any]:
        return {"verdict": self.verdict, **vars(self), "leaks": [leak.to_dict() for leak in self.leaks]}

    def __str__(self) -> str:
        if self.leaks:
            return "\n".join([f"{self.function} leaks.", *(line for leak in self.leaks for line in leak.lines())])
        if self.doubts:
            return "\n".join([f"Whether {self.function} leaks is unknown.", *self.doubts[:_SHOWN_DOUBTS]])
        proved = f"{self.function} is safe: no branch, address or instruction's time depends on a secret."
        return "\n".join([proved, "That is proved for all inputs, where:", *(f"  {line}" for line in self.assumed)])


def _assumed(explorer: Explorer) -> Iterator[str]:
    routine, threat = explorer.routine, explorer.threat
    if buffers := [
        f"{own.name} has at most {own.size:,} bytes" for own in routine.arguments if own.name in routine.pointers
    ]:
        yield f"{', '.join(buffers)}, aligned to words" + ", and none overlap" * (len(buffers) > 1)
        yield "of a buffer's address, only its being NULL and its order among the others can matter"
    yield from (f"{name} is from {low:,} to {high:,}" for name, (low, high) in threat.ranges.items())
    if explorer.device_accesses:
        yield "a device has only the secrets that are written to it here, touches no memory, and shows none in its time"
    for at in sorted(explorer.cut):
        yield f"the loop at {_place(routine.binary, [at])} turns at most {threat.loops:,} times"
    yield from (f"the `ebreak` at {_place(routine.binary, [at])} ends the run" for at in sorted(explorer.breakpoints))
    yield (
        f"a mispredicted branch runs at most {threat.window} instructions" if threat.window else "nothing is speculated"
    )


def _leak(explorer: Explorer, suspect: Suspect) -> Leak | None:
    first, second = (replayed(explorer, suspect, run) for run in suspect.runs)
    if first.seen == second.seen:
        return None
    path, binary = suspect.path, explorer.routine.binary
    after = _place(binary, [path.forced[0][1]]) if path.forced else None
    text = explorer.decoder.text(path.pc)
    kinds = {name: own.kind for name, own in binary.parameters.items()}
    numbers = {name: kind == "signed" for name, kind in kinds.items() if kind in ("signed", "unsigned", "boolean")}
    return Leak(_place(binary, [*path.calls, path.pc]), path.pc, text, suspect.channel, after, (first, second), numbers)


def _verdict(explorer: Explorer) -> Timing:
    """Only what the simulator shows is a leak, and only what is proved is safe."""
    explorer.explore()
    routine, binary, leaks = explorer.routine, explorer.routine.binary, dict[object, Leak]()
    when = f", with {' and '.join(routine.nulls)} NULL" * bool(routine.nulls)
    when += ", with the buffers in falling order and aligned only to words" * routine.rearranged
    doubts = [f"{_place(binary, addresses)}{when}: {reason}" for addresses, reason in explorer.doubts]
    for suspect in explorer.suspects.values():
        place = _place(binary, [*suspect.path.calls, suspect.path.pc]) + when
        if (place, suspect.channel) in leaks:
            continue
        if leak := _leak(explorer, suspect):
            leaks[place, suspect.channel] = replace(leak, place=place)
        else:
            doubts.append(
                f"{place}: {_WHAT[suspect.channel]} may depend on a secret, but no run was found that shows it"
            )
    if not (explorer.paths or doubts or when):
        doubts.append(f"no path through {binary.function} returns within the bounds, so nothing is proved")
    doubts, assumed = list(dict.fromkeys(doubts)), list(dict.fromkeys(_assumed(explorer)))
    return Timing(binary.function, [*leaks.values()], doubts, assumed, explorer.paths, explorer.steps)


def _other_calls(routine: Routine, examined: Collection[str]) -> Iterator[Routine]:
    names = [name for name in routine.pointers if name in examined]
    yield from [replace(routine, rearranged=True)] * bool(names)
    for count in range(1, len(names) + 1):
        yield from (replace(routine, nulls=nulls) for nulls in itertools.combinations(names, count))


def check_timing(routine: Routine, threat: Threat) -> Timing:
    """Buffers have fixed addresses. So a routine that looks at a pointer itself is checked again with others."""
    found = _verdict(first := Explorer(routine, threat))
    examined, tried = set(first.examined), set[object]()
    while found.verdict == "safe":
        other = next((own for own in _other_calls(routine, examined) if (own.nulls, own.rearranged) not in tried), None)
        if other is None:
            break
        tried.add((other.nulls, other.rearranged))
        (explorer := Explorer(other, threat)).oracle.deadline = first.oracle.deadline
        own = _verdict(explorer)
        examined |= explorer.examined
        assumed = list(dict.fromkeys([*found.assumed, *own.assumed]))
        found = replace(
            own, assumed=assumed, paths=found.paths + own.paths, instructions=found.instructions + own.instructions
        )
    return found

"""A hardware loop whose loads ride on its dot products, on a core with FUSED_LOADS.

Operands wait in registers of their own: two for the first factor and four for the second. The last product that needs
one also refills it, for a later product, which may be in the next turn. The last turn is spelled out, and reads no
further than the loop did.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from edgewright.analysis.dots import has_twin
from edgewright.describe.core import FUSED_BANKS, FUSED_OPCODE, fused_control
from edgewright.describe.instructions import Command
from edgewright.ir.loops import For, Let, Update
from edgewright.ir.scalar import Expr
from edgewright.ir.tensors import Tensor, place_of
from edgewright.ir.traverse import Linear

Line = tuple[str, str]  # assembly, and its name


@dataclass(frozen=True)
class LoopText:
    before: list[Line]
    body: list[Line]
    after: list[Line]
    pointers: dict[str, tuple[Tensor, Linear]]


def _pointers(loop: For, loads: Sequence[Let]) -> dict[Expr, tuple[Tensor, Linear]] | None:
    """For each loaded value, the start of the run of words that it is in. Each run goes on where it left off."""
    found: dict[Expr, tuple[Tensor, Linear]] = {}
    for tensor in dict.fromkeys(place_of(load.value)[0] for load in loads):
        own = [(load.local, Linear.of(place_of(load.value)[1])) for load in loads if place_of(load.value)[0] == tensor]
        per_word, stride = 32 // tensor.element.bits, own[0][1].terms.get(loop.axis, 0)
        count, ordered = stride // per_word, sorted(own, key=lambda pair: pair[1].offset)
        if count < 1 or stride % per_word or len(own) % count:
            return None
        for run in (ordered[at : at + count] for at in range(0, len(own), count)):
            first = run[0][1]
            if [place.offset - first.offset for _, place in run] != list(range(0, stride, per_word)):
                return None
            if run != [pair for pair in own if pair in run]:
                return None
            found |= {local: (tensor, first.part(lambda term: term is not loop.axis, first.offset)) for local, _ in run}
    return found


def _bank(uses: Sequence[Expr], size: int) -> tuple[list[Expr], int] | None:
    """The values in order of first use, and the most registers round which they can go."""
    values, last = list(dict.fromkeys(uses)), {value: time for time, value in enumerate(uses)}
    for count in range(size, 0, -1):
        if len(values) % count == 0 and all(last[old] < uses.index(new) for old, new in zip(values, values[count:])):
            return (values, count) if sorted(values, key=last.__getitem__) == values else None
    return None


def fused_loop(loop: For, commands: Mapping[str, Command]) -> LoopText | None:
    loads = [statement for statement in loop.body if isinstance(statement, Let)]
    calls = [statement.value for statement in loop.body if isinstance(statement, Update)]
    if any(load.value.op != "word" for load in loads) or not all(has_twin(commands[call.name]) for call in calls):
        return None
    uses = [[call.args[1 + side] for call in calls] for side in range(2)]
    banks, starts = [_bank(own, size) for own, size in zip(uses, FUSED_BANKS)], _pointers(loop, loads)
    if starts is None or banks[0] is None or banks[1] is None or len(calls) < 3:
        return None
    values, counts = zip(*filter(None, banks))
    runs = list({repr(start): start for start in starts.values()}.values())
    names = {value: f"p{runs.index(start)}" for value, start in starts.items()}

    def line(call: Expr, total: str, registers: Sequence[int], refill: tuple[int, Expr] | None) -> Line:
        command = commands[call.name]
        assert command.encoding is not None
        bits, control = (
            command.encoding.bits,
            fused_control(registers[0], registers[1], None if refill is None else refill[0]),
        )
        pointer = "x0" if refill is None else f"%[{names[refill[1]]}]"
        text = f".insn r 0x{FUSED_OPCODE:02x}, {bits >> 12 & 7}, 0x{bits >> 25:02x}, {total}, {pointer}, x{control}"
        return text, "load" if total == "x0" else command.name + " and load" * (refill is not None)

    def turn(goes_on: bool) -> list[Line]:
        lines = []
        for time, call in enumerate(calls):
            numbers = [values[side].index(uses[side][time]) for side in range(2)]
            registers = [number % count for number, count in zip(numbers, counts)]
            ending = [side for side in (1, 0) if uses[side][time] not in uses[side][time + 1 :]]
            refills = [
                (side, values[side][(numbers[side] + counts[side]) % len(values[side])])
                for side in ending
                if goes_on or numbers[side] + counts[side] < len(values[side])
            ]
            lines.append(line(call, f"%[{call.args[0].name}]", registers, next(iter(refills), None)))
            # A plain load still names a register of weights, and must not wait for the one that was just refilled.
            lines += [line(call, "x0", [registers[0], registers[1] ^ 1], refill) for refill in refills[1:]]
        return lines

    first = [(side, n) for n in range(max(counts)) for side in range(2) if n < counts[side]]
    before = [line(calls[0], "x0", [n * (side == 0), n * (side == 1)], (side, values[side][n])) for side, n in first]
    return LoopText(before, turn(True), turn(False), {f"p{n}": start for n, start in enumerate(runs)})

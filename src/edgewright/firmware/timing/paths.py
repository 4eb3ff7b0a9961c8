"""Following every path through a routine on unknown inputs, and noting where a secret can show.

Paths that meet again are merged. A mispredicted branch starts a path that ends after the window, or at a fence.
"""

import heapq
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from edgewright.firmware.building import BODILESS, CODE, DATA, RETURN, ROOM, TAKEN
from edgewright.firmware.calling import A0, MOST_BYTES, RA, SP, STACK, STACK_POINTER, Argument, Routine
from edgewright.firmware.decoding import MASK, Decoder, Instruction
from edgewright.firmware.timing.inputs import Threat
from edgewright.firmware.timing.memory import Cell, Cells, Memory
from edgewright.firmware.timing.questions import Assignment, Facts, Oracle, Undecided
from edgewright.firmware.timing.values import (
    Term,
    Value,
    bits_of,
    computed,
    either,
    is_secret,
    is_sum,
    operands_of,
    resized,
    widened,
)
from edgewright.ir.scalar import Expr
from edgewright.simulator import rows
from edgewright.symbolic.solver import z3

Channel = Literal["branch", "address", "duration"]
Reading = tuple[Term, Any]  # what a device's register gives, and the condition under which it is read
_REGISTERS, _FREE_TURNS, _MOST_TARGETS, _MOST_LEAKS, _MOST_STORED = 71, 300, 64, 8, 1024
_SECONDS_AFTER_A_LEAK = 2


class _NullIsFollowed(Exception):
    """No caller may give that pointer as NULL on this path."""


@dataclass
class Path:
    pc: int
    registers: list[Value]
    cells: Cells
    facts: Facts
    calls: tuple[int, ...] = ()  # where they were made
    laps: int = 0  # jumps backwards
    turns: dict[int, int] = field(default_factory=dict)  # of the loops whose ends were in doubt, by their last address
    doubted: tuple[tuple[int, int], ...] = ()  # since the last lap, each open branch, and where its other side leads
    branches: int = 0
    window: int | None = None  # the instructions that are left, on a wrong path
    forced: tuple[tuple[int, int, int], ...] = ()  # mispredictions: the branch's number, its address, and where it went
    strays: tuple[tuple[Any, Term, Any], ...] = ()  # loads from outside: the address, the value, and that it is outside
    marked: tuple[tuple[Term, ...], ...] = ()  # the bytes of each EW_SECRET that it passed

    def copy(self, **changes: Any) -> "Path":
        return replace(
            self, registers=self.registers.copy(), cells=self.cells.copy(), turns=self.turns.copy(), **changes
        )


@dataclass(frozen=True)
class Suspect:
    """An instruction at which the solver found two runs to differ."""

    path: Path
    channel: Channel
    observed: Expr
    runs: tuple[Assignment, Assignment]
    readings: tuple[Reading, ...]  # on any path so far; those of one run are in its order


def _at_zero(value: Value) -> int:
    """What it is when all unknowns are zero."""
    return value if isinstance(value, int) else int(z3().Model().eval(value.bits, model_completion=True).as_long())


class Explorer:
    def __init__(self, routine: Routine, threat: Threat) -> None:
        self.routine, self.threat, self.oracle, binary = routine, threat, Oracle(threat.seconds), routine.binary
        variables = [*binary.variables, *(own.buffer for own in routine.arguments if own.buffer), STACK]
        self.memory = Memory(binary.image, variables, threat.secret_variables(routine), self.oracle)
        self.decoder, self._marks = (
            Decoder(routine.chip.core, binary.image),
            (binary.marks("secret"), binary.marks("public")),
        )
        self.scalars: dict[str, Term] = {}
        self.suspects: dict[tuple[int, ...], Suspect] = {}
        self.doubts: dict[tuple[tuple[int, ...], str], None] = {}  # the calls and the instruction, and the reason
        self.paths = self.steps = 0
        self.cut, self.breakpoints = set[int](), set[int]()  # the ends of loops that were left unfinished; `ebreak`
        self.device_accesses = set[int]()  # the instructions that touch one
        self.examined: set[str] = set()  # the pointers whose own values may decide something
        self._readings: list[Reading] = []
        self._waiting: list[tuple[tuple[int, ...], int, Path]] = []
        self._order = itertools.count()

    def _scalar(self, argument: Argument, path: Path) -> list[Value]:
        kind, solver = argument.type, z3()
        own = self.scalars[argument.name] = self.oracle.unknown(8 * kind.size, argument.name in self.threat.secrets)
        low, high = self.threat.ranges.get(argument.name, (0, 1) if kind.kind == "boolean" else (0, -1))
        path.facts = path.facts.given(solver.ULE(own.bits - low, high - low))
        whole = resized(own.bits, 32 * len(argument.words), kind.kind == "signed")
        if low == high:
            return [low >> 32 * n & MASK for n in range(len(argument.words))]
        return [Term(solver.Extract(32 * n + 31, 32 * n, whole), own.secret) for n in range(len(argument.words))]

    def _start(self) -> Path:
        path = Path(self.routine.binary.entry, [0] * _REGISTERS, {}, Facts())
        path.registers[RA], path.registers[SP] = self.routine.binary.image.symbols[RETURN], STACK_POINTER
        for argument in self.routine.arguments:
            values = [self.routine.pointer(argument.buffer)] if argument.buffer else self._scalar(argument, path)
            for place, value in zip(argument.words, values):
                if place < _REGISTERS:
                    path.registers[place] = value
                else:
                    path.cells |= {place + byte: Cell(value, byte) for byte in range(4)}
        return path

    def _rank(self, path: Path) -> tuple[int, ...]:
        """The path that is furthest behind goes first, so that the others wait for it where they may meet."""
        return int(path.window is None), path.laps, *path.calls, path.pc

    def _wait(self, path: Path) -> None:
        heapq.heappush(self._waiting, (self._rank(path), next(self._order), path))

    def _next(self) -> Path:
        rank, _, path = heapq.heappop(self._waiting)
        while self._waiting and self._waiting[0][0] == rank and self._are_alike(path, self._waiting[0][2]):
            path = self._merged(path, heapq.heappop(self._waiting)[2])
        return path

    def _are_alike(self, a: Path, b: Path) -> bool:
        """A misprediction is replayed by its branch's number, which a merged path would not have."""
        same = a.marked is b.marked and a.facts.revealed is b.facts.revealed and a.registers[SP] == b.registers[SP]
        return same and not self.threat.window

    def _merged(self, a: Path, b: Path) -> Path:
        solver, sides = z3(), (a.facts.conditions, b.facts.conditions)
        shared = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] is pair[1], zip(*sides)))
        first, second = (solver.And(*own[shared:]) for own in sides)
        met = (
            solver.simplify(solver.Or(first, second))
            if len(sides[0]) == len(sides[1]) == shared + 1
            else solver.Or(first, second)
        )
        return replace(
            a,
            registers=[either(first, x, y) for x, y in zip(a.registers, b.registers)],
            cells=self.memory.merged(first, a.cells, b.cells),
            facts=Facts((*sides[0][:shared], *[met] * (not solver.is_true(met))), a.facts.revealed),
            doubted=tuple(dict.fromkeys((*a.doubted, *b.doubted))),
            turns={at: min(count, b.turns.get(at, 0)) for at, count in a.turns.items()},
        )

    def explore(self) -> None:
        self._wait(self._start())
        while self._waiting and len(self.suspects) < _MOST_LEAKS:
            path = self._next()
            try:
                self.oracle.require_time()
                for following in self._step(path):
                    self._wait(following)
            except _NullIsFollowed:
                pass
            except Undecided as doubt:
                self.doubts[(*path.calls, path.pc), str(doubt)] = None
                if self.oracle.is_late:
                    return

    def _shown(self, path: Path, channel: Channel, expr: Expr, operands: dict[Expr, Value]) -> Value:
        """Its value, which from here on is taken to be the same in both runs."""
        value, place = computed(expr, operands), (*path.calls[-1:], path.pc)
        if not isinstance(value, Term) or not value.secret:
            return value
        inside = [z3().And(away, z3().ULT(at - DATA, ROOM - 4)) for at, _, away in path.strays]
        if place in self.suspects or (runs := self.oracle.difference(path.facts, value.bits, inside)) is not None:
            if place not in self.suspects:
                self.suspects[place] = Suspect(path.copy(), channel, expr, runs, (*self._readings,))  # type: ignore[arg-type]
                self.oracle.hurry(_SECONDS_AFTER_A_LEAK)
            path.facts = Facts(path.facts.conditions, (*path.facts.revealed, value.bits))
        return Term(value.bits, False)

    def _mark(self, path: Path) -> None:
        start, count = path.registers[A0 : A0 + 2]
        if not (isinstance(start, int) and isinstance(count, int) and count <= MOST_BYTES):
            raise Undecided(f"EW_SECRET and EW_PUBLIC need a fixed place, and a fixed size of at most {MOST_BYTES:,}")
        if path.pc in self._marks[0]:
            path.marked = (*path.marked, tuple(self.oracle.unknown(8, True) for _ in range(count)))
            path.cells |= {start + n: Cell(own) for n, own in enumerate(path.marked[-1])}
            return
        for at in range(start, start + count):
            if isinstance(own := self.memory.cell(path.cells, at).alone, Term) and own.secret:
                path.facts = Facts(path.facts.conditions, (*path.facts.revealed, own.bits))
                path.cells[at] = Cell(Term(own.bits, False))

    def _step(self, path: Path) -> Iterator[Path]:
        wrong, instruction = path.window is not None, self.decoder.at(path.pc)
        if path.pc == self.routine.binary.image.symbols[RETURN]:
            self.paths += not wrong
            return
        if wrong and (not path.window or instruction is None or instruction.operation.name in ("fence", "ebreak")):
            return
        if instruction is None and BODILESS <= path.pc < CODE:
            raise Undecided(
                f"it calls {self.routine.binary.function_at(path.pc)}, which has no body: give its file too"
            )
        if instruction is None:
            raise Undecided(f"it comes to an instruction that {self.routine.core_of.name} does not have")
        self.steps, operation = self.steps + 1, instruction.operation
        path.window = path.window and path.window - 1
        if not wrong and any(path.pc in marks for marks in self._marks):
            self._mark(path)
        numbers = instruction.rs1, instruction.rs2, instruction.rs3
        operands = dict(zip((rows.rs1, rows.rs2, rows.rs3), (path.registers[number] for number in numbers)))
        self._note_pointers(operation, operands)
        if operation.extra_cycles is not None:
            self._shown(path, "duration", operation.extra_cycles, operands)
        if operation.address is not None:
            self._access(path, instruction, operands)
        if operation.new_base is not None and instruction.rs1:
            path.registers[instruction.rs1] = computed(operation.new_base, operands)
        if operation.result is not None and instruction.rd:
            path.registers[instruction.rd] = computed(operation.result, operands)
        if operation.name == "ebreak":
            self.breakpoints.add(path.pc)
            return
        if operation.effect or operation.added is not None:
            if operation.category != "float_op" and operation.name != "fclass":
                raise Undecided(f"`{self.decoder.text(path.pc)}` is beyond this check")
            path.registers[instruction.rd] = self.oracle.unknown(32, any(map(is_secret, operands.values())))
            path.registers[0] = 0
        if operation.target is None:
            path.pc = instruction.next
            yield path
        elif operation.condition is None:
            yield from self._jump(path, instruction, self._shown(path, "branch", operation.target, operands))
        else:
            yield from self._branch(path, instruction, self._shown(path, "branch", operation.condition, operands))

    def _note_pointers(self, operation: rows.Operation, operands: dict[Expr, Value]) -> None:
        """Stepping through a buffer, and comparing two places in it, does not depend on where it lies."""
        expr = operation.condition if operation.condition is not None else operation.result
        if expr is None or operation.address is not None or is_sum(expr):
            return
        values = [operands[operand] for operand in operands_of(expr)]
        names = [self.routine.pointer_near(own) if isinstance(own, int) else None for own in values]
        if not (len(names) == 2 and names[0] == names[1]):
            self.examined.update(filter(None, names))

    def _access(self, path: Path, instruction: Instruction, operands: dict[Expr, Value]) -> None:
        operation, memory = instruction.operation, self.memory
        element = operation.load or operation.store
        assert operation.address is not None and element is not None
        hidden, size = is_secret(computed(operation.address, operands)), element.bits // 8
        address = self._shown(path, "address", operation.address, operands)
        if (device := self.threat.device_at(address)) is not None:
            read = self._device(path, device, size, operands[rows.rs2] if operation.store else None)
            operands[rows.loaded] = widened(read, element)
            return
        sample = address if isinstance(address, int) else self._sample(path, address, size)
        if self.routine.nulls and sample < MOST_BYTES:
            raise _NullIsFollowed
        variable, bits = memory.variable_at(sample, size), bits_of(address)
        away = z3().BoolVal(True) if variable is None else memory.outside(bits, size, variable)
        strays = variable is None or (isinstance(address, Term) and self.oracle.may_hold(path.facts, away))
        if strays and path.window is None and not (hidden and self.suspects):
            if isinstance(address, int) and address not in TAKEN:
                raise Undecided(f"0x{address:08x} lies in no variable: if it is a register, name it with --device")
            whose = f"may leave {variable.name}, of {variable.size:,} bytes" if variable else "lies in no variable"
            raise Undecided(f"an address {whose}: give buffers their --size, and bound indices with --range or --loops")
        if operation.store:
            stored = operands[rows.rs2]
            if variable and isinstance(address, int):
                path.cells |= {address + byte: Cell(stored, byte) for byte in range(size)}
            elif variable and not (strays and path.window is None):
                if len(span := memory.reach(path.facts, bits, size, variable)) > _MOST_STORED:
                    raise Undecided(f"a store may go to more than {_MOST_STORED:,} places: give its index a --range")
                memory.write_anywhere(path.cells, span, bits, stored, size)
            return
        value: Value = 0
        if variable and isinstance(address, int):
            value = memory.read(path.cells, address, size)
        elif variable and not hidden:
            value = memory.read_anywhere(path.cells, path.facts, bits, size, variable)
        if hidden and variable and not strays:
            value = Term(bits_of(memory.read_anywhere(path.cells, path.facts, bits, size, variable), 8 * size), True)
        elif strays:
            path.strays = (*path.strays, (bits, stray := self.oracle.unknown(8 * size, True), away))
            value = either(away, stray, value, 8 * size)
        operands[rows.loaded] = widened(value, element)

    def _device(self, path: Path, number: int, size: int, stored: Value | None) -> Value:
        """A register may give anything at each reading, and that is a secret once its device has been given one."""
        self.device_accesses.add(path.pc)
        given = -1 - number  # a cell at no address, which paths merge like any other
        if stored is None:
            value = self.oracle.unknown(8 * size, given in path.cells and is_secret(path.cells[given].value))
            self._readings += [(value, z3().And(*path.facts.conditions))] * (path.window is None)
            return value
        if _at_zero(stored) in TAKEN and path.window is None:
            raise Undecided("a device is given an address, and what it does there is unknown: leave that to the caller")
        if is_secret(stored):
            path.cells[given] = Cell(self.oracle.unknown(8, True))
        return 0

    def _sample(self, path: Path, address: Term, size: int) -> int:
        """An address in the variable that is meant: where it points when all unknowns are zero, if that is in one."""
        plain = _at_zero(address)
        return plain if self.memory.variable_at(plain, size) else self.oracle.example(path.facts, address.bits) or 0

    def _moved(self, path: Path, instruction: Instruction, target: int) -> Iterator[Path]:
        """A loop whose end is in doubt is followed only so far."""
        returns = bool(path.calls) and (call := self.decoder.at(path.calls[-1])) is not None and call.next == target
        if instruction.is_call or returns:
            path.calls = path.calls[:-1] if returns else (*path.calls, path.pc)
        elif target <= path.pc and target != self.routine.binary.image.symbols[RETURN]:
            path.turns = {at: count for at, count in path.turns.items() if not target <= at < path.pc}
            could_end = any(target <= at <= path.pc and not target <= to <= path.pc for at, to in path.doubted)
            path.turns[path.pc] = turns = path.turns.get(path.pc, 0) + could_end
            # The ways out of a loop that polls then wait for each other, whatever their number of turns.
            path.laps += not (could_end and any(target <= at <= path.pc for at in self.device_accesses))
            path.doubted = tuple(own for own in path.doubted if not target <= own[0] <= path.pc)
            if self.threat.loops is not None and turns > self.threat.loops:
                self.cut.add(path.pc)
                return
            if self.threat.loops is None and turns > _FREE_TURNS:
                raise Undecided(
                    f"the inputs can make a loop turn more than {_FREE_TURNS} times: bound it with --loops or --range"
                )
        path.pc = target
        yield path

    def _jump(self, path: Path, instruction: Instruction, target: Value) -> Iterator[Path]:
        if isinstance(target, int):
            yield from self._moved(path, instruction, target)
            return
        found: list[int] = []
        while (own := self.oracle.example(path.facts, target.bits, *(target.bits != at for at in found))) is not None:
            if len(found) == _MOST_TARGETS or (self.decoder.at(own) is None and path.window is None):
                raise Undecided(
                    "it jumps through a pointer that may lead anywhere: name a function that sets that first"
                )
            found.append(own)
        for own in found:
            yield from self._moved(path.copy(facts=path.facts.given(target.bits == own)), instruction, own)

    def _branch(self, path: Path, instruction: Instruction, condition: Value) -> Iterator[Path]:
        assert instruction.operation.target is not None
        sides, number = (instruction.next, instruction.operation.target.lo & MASK), path.branches
        path.branches += 1
        if path.window is not None:  # the predictor may send it either way
            for side in sides:
                yield path.copy(pc=side, forced=(*path.forced, (number, path.pc, side)))
            return
        if isinstance(condition, int):
            open_ways = [(bool(condition), path.facts)]
        else:
            holds = condition.bits != 0
            ways = ((taken, holds if taken else z3().Not(holds)) for taken in (False, True))
            open_ways = [(taken, path.facts.given(own)) for taken, own in ways if self.oracle.may_hold(path.facts, own)]
            open_ways = open_ways if len(open_ways) != 1 else [(open_ways[0][0], path.facts)]
        for taken, facts in open_ways:
            if self.threat.window:
                forced = ((number, path.pc, sides[not taken]),)
                yield path.copy(pc=sides[not taken], facts=facts, window=self.threat.window, forced=forced)
            own = path
            if len(open_ways) > 1:
                doubted = dict.fromkeys((*path.doubted, (path.pc, self.decoder.landing(sides[not taken]))))
                own = path.copy(facts=facts, doubted=tuple(doubted))
            yield from self._moved(own, instruction, sides[taken])

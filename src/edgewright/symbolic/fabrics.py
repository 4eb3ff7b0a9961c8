"""A reconfigurable array's configuration words as the engine's program, cycle by cycle. See simulator/fabric.h."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from edgewright.describe.fabric import FIRST_OPERATION, LOOPS, OPERANDS, POINTERS, Fabric
from edgewright.ir.elements import Array, i8, i16, i32, u8, u16
from edgewright.ir.expand import expand
from edgewright.symbolic.assembler import Assembler, Held
from edgewright.symbolic.engine import Outcome, Program, Region, Stopped

_MOVE = 1
_LOADS, _STORES = dict(enumerate((i8, u8, i16, u16, i32), 2)), dict(enumerate((i8, i16, i32), 7))
_CONSTANT, _OWN_OUTPUT, _FIRST_LINK, _FIRST_REGISTER, _NOTHING = 0, 1, 2, 16, 31


class _Step(NamedTuple):
    cell: int
    word: int
    constant: int

    def bits(self, first: int, count: int) -> int:
        return self.word >> first & (1 << count) - 1


def _unless(sound: bool) -> None:
    if not sound:
        raise Stopped(Outcome.STRAYS, "what its fabric has")


class _Array(Assembler):
    running = True

    def __init__(self, fabric: Fabric, region: Region, words: Sequence[int], interval: int) -> None:
        super().__init__()
        self.fabric, self.region, self.words, self.interval = fabric, region, words, interval
        self.cells = fabric.rows * fabric.columns
        self.iterations, self.period, self.length = (self.argument() for _ in range(3))
        self.pointers = [self.argument() for _ in range(POINTERS)]
        self.outputs = [self.emit("COPY", 0) for _ in range(self.cells)]
        self.kept = [[self.emit("COPY", 0) for _ in range(fabric.registers)] for _ in range(self.cells)]
        described = LOOPS + 2 * interval * self.cells
        self.streams = [words[at : at + 2 + LOOPS] for at in range(described, len(words) - 1 - LOOPS, 2 + LOOPS)]
        self.taken = [self.emit("COPY", 0) for _ in self.streams]  # how often each has moved on

    def _steps(self, context: int) -> Iterator[_Step]:
        for cell in range(self.cells):
            word, constant = self.words[LOOPS + 2 * (context * self.cells + cell) :][:2]
            if word & 63:
                yield _Step(cell, word & 0xFFFF_FFFF, constant)

    def _operand(self, step: _Step, number: int) -> int:
        source, links = step.bits(6 + 5 * number, 5), range(len(self.fabric.links))
        cells = {_FIRST_LINK + link: self.fabric.source_of(step.cell, link) for link in links}
        known = {_CONSTANT: self.literal(step.constant), _OWN_OUTPUT: self.outputs[step.cell], _NOTHING: 0}
        known |= {code: self.outputs[cell] for code, cell in cells.items() if cell is not None}
        known |= dict(enumerate(self.kept[step.cell], _FIRST_REGISTER))
        _unless(source in known)
        return known[source]

    def _address(self, stream: int) -> int:
        _unless(0 <= stream < len(self.streams) and 0 <= self.streams[stream][0] < POINTERS)
        (pointer, offset, *strides), left = self.streams[stream], self.taken[stream]
        address = self.emit("ADD", self.pointers[pointer], self.literal(offset))
        for count, stride in reversed([(n, stride) for n, stride in zip(self.words, strides) if n > 1]):
            moved = self.emit("MUL", self.emit("MOD", left, self.literal(count)), self.literal(stride))
            address, left = self.emit("ADD", address, moved), self.emit("DIVIDE", left, self.literal(count))
        self.emit("ADD", self.taken[stream], self.literal(1), to=self.taken[stream])
        return address

    def _work(self, step: _Step, phase: int, result: int) -> None:
        operation, held = step.bits(0, 6), step.bits(21, 4)
        if step.bits(31, 1) and held:
            with self.only_if(self.emit("EQ", phase, 0)):
                self.emit("COPY", self.literal(step.constant), to=self.kept[step.cell][held - 1])
        operands, size = [self._operand(step, n) for n in range(3)], self.literal(self.region.size)
        if operation == _MOVE:
            self.emit("COPY", operands[0], to=result)
        elif operation in _LOADS:
            place = operands[0], self._address(step.constant), size
            self._memory("LOAD", place, operation, result)
        elif operation in _STORES:
            place = 0, self._address(step.constant), size
            with self.only_if(self.emit("EQ", self.emit("ADD", phase, self.literal(1)), self.period)):
                self._memory("STORE", place, operation, operands[0])
        else:
            _unless(0 <= operation - FIRST_OPERATION < len(self.fabric.operations))
            self.bound |= dict(zip(OPERANDS, map(Held, operands)))
            meaning = self.fabric.operations[operation - FIRST_OPERATION].meaning
            self.emit("COPY", self.value(expand(meaning)), to=result)
            self.end_statement()

    def _memory(self, op: str, place: Sequence[int], operation: int, register: int) -> None:
        offset, start, size = place
        whole = self.emit("ADD", offset, start), 0, size
        self.access(op, self.region, whole, (_LOADS | _STORES)[operation], to=register, subject=self.region.name)

    def _cycle(self, context: int, turn: int) -> None:
        steps, results = list(self._steps(context)), []
        for step in steps:
            _unless(step.bits(21, 4) <= self.fabric.registers)
            own, result = self.emit("SUB", turn, self.literal(step.bits(26, 5))), self.register()
            active = self.emit("AND", self.emit("LE", 0, own), self.emit("LT", own, self.iterations))
            with self.only_if(active):
                self._work(step, self.emit("MOD", own, self.period), result)
            results.append((active, result))
        for step, (active, result) in zip(steps, results):  # a result is seen from the next cycle on
            held = [self.kept[step.cell][step.bits(21, 4) - 1]] if step.bits(21, 4) else []
            with self.only_if(active):
                for place in (*held, *[self.outputs[step.cell]] * step.bits(25, 1)):
                    self.emit("COPY", result, to=place)

    def assembled(self) -> Program:
        interval = self.literal(self.interval)
        cycles = self.emit("MUL", self.emit("SUB", self.iterations, self.literal(1)), interval)
        cycles = self.emit("ADD", cycles, self.length)
        with self.loop(None, self.emit("DIVIDE", self.emit("ADD", cycles, interval), interval)) as turn:
            first = self.emit("MUL", turn, interval)
            for context in range(self.interval):
                with self.only_if(self.emit("LT", self.emit("ADD", first, self.literal(context)), cycles)):
                    self._cycle(context, turn)
        return self.program()


def fabric_program(fabric: Fabric, region: Region, configuration: Array, interval: int) -> Program:
    """Its arguments are the iterations, the period and the length, and then each pointer as an offset."""
    words = configuration.view("<i4").tolist()
    _unless(0 < interval <= fabric.contexts and len(words) >= LOOPS + 2 * interval * fabric.rows * fabric.columns)
    return _Array(fabric, region, words, interval).assembled()

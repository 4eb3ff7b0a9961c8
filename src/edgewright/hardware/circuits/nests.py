"""A loop nest's circuit: counters, address generators, the fetching stages, and the datapath at their end."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value

from edgewright.hardware.circuits.logic import Logic, Settings, Sharing, any_of, chosen, every, wire
from edgewright.hardware.circuits.ports import Reader, Slots, Writer, pointer
from edgewright.hardware.plans.nests import Fetch, Nest
from edgewright.hardware.plans.runs import WORD, Run
from edgewright.ir.scalar import Expr


@dataclass(frozen=True)
class Commons:
    """What the nests of one kind in a lane have between them."""

    m: Module
    settings: Settings
    sums: Logic
    sharing: Sharing
    readers: Sequence[Reader]
    writers: Sequence[Writer]
    depth: int
    addresses: Mapping[str, int]  # of the memories


class _Stage:
    """The beats that wait for their words, each with the values that later logic needs of it."""

    def __init__(self, m: Module, depth: int) -> None:
        self._m, self._depth = m, depth
        self.push, self.pop = Signal(name="beat_enters"), Signal(name="beat_leaves")
        self._tail, self._head = pointer(m, "tail", depth, self.push), pointer(m, "head", depth, self.pop)
        count = wire(m, "beats", self._tail - self._head, len(self._tail))
        self.is_empty, self.has_room, self.arrived = count == 0, ~count[-1], list[Value]()
        self._carried: list[tuple[Value, Signal]] = []

    def carried(self, value: Value) -> Value:
        if isinstance(value, Const):
            return value
        self._carried.append((value, later := Signal(value.shape(), name="carried")))
        return later

    def close(self) -> None:
        if self._carried:
            before, after = (Cat(*side) for side in zip(*self._carried))
            (slots := Slots(self._m, len(before), self._depth)).write(self._tail, before, self.push)
            self._m.d.comb += after.eq(slots.read(self._head))


class _After(Logic):
    """The logic that follows so many stages."""

    def __init__(self, circuit: "NestCircuit", count: int) -> None:
        super().__init__(circuit.m, circuit.commons.settings.bits)
        self._circuit, self._count = circuit, count

    def _built(self, expr: Expr) -> Value:
        circuit, known = self._circuit, self._circuit.nest.known_after[expr]
        if known < 0 or expr in circuit.nest.sums:
            return (circuit.commons.settings if known < 0 else circuit.commons.sums)(expr)
        if known < self._count:
            return circuit.stages[self._count - 1].carried(circuit.after[self._count - 1](expr))
        return super()._built(expr)

    def _operation(self, expr: Expr) -> Value:
        if not self._circuit.nest.is_multiplier(expr):
            return super()._operation(expr)
        return self._circuit.commons.sharing.product(self._circuit.active, *map(self, expr.args))


class NestCircuit:
    """It runs from `start` until `idle`. A beat `fires` at the datapath when its words are there and it `may_fire`."""

    def __init__(self, nest: Nest, commons: Commons, active: Value, start: Value) -> None:
        self.nest, self.commons, self.active, self.m = nest, commons, active, commons.m
        self.stages = [_Stage(self.m, commons.depth) for _ in nest.stages]
        self.after = [_After(self, count) for count in range(len(nest.stages) + 1)]
        self.may_fire, self.fires = Signal(name="may_fire"), self.stages[-1].pop
        self._strays: list[Value] = []
        running, readers = self._count(start), iter(commons.readers)
        for number, fetches in enumerate(nest.stages):
            for fetch in fetches:
                self._fetch(fetch, number, readers)
        writers = iter(commons.writers)
        for run in nest.stores:
            self._store(run, writers)
        self.ends_block = self.after[-1](nest.ends_block)
        self.totals = [(total, self.after[-1](total.value), self.after[-1](total.counts)) for total in nest.totals]
        self._connect(running)
        self.idle = ~running & every(stage.is_empty for stage in self.stages)
        self.strays = any_of(self._strays)

    def _count(self, start: Value) -> Signal:
        """Counters rest at zero, where the last step of a command leaves them."""
        m, logic, running = self.m, self.after[0], Signal(name="counting")
        grows = {level.counter: [(level.counter, Const(1))] for level in self.nest.levels}
        for product, counter, factor in self.nest.products:
            if product in self.nest.known_after and product in logic.bits:
                grows[counter].append((product, self.commons.settings(factor)))
        for expr, _ in (entry for own in grows.values() for entry in own):
            logic.register(expr)
        steps = self.stages[0].push
        for level in reversed(self.nest.levels):
            wraps = wire(m, "wraps", steps & logic(level.is_last))
            for register, step in ((logic(expr), step) for expr, step in grows[level.counter]):
                m.d.sync += register.eq(Mux(wraps | ~running, 0, Mux(steps, register + step, register)))
            steps = wraps
        m.d.sync += running.eq(start | running & ~steps)
        return running

    def _placed(self, run: Run, logic: Logic) -> tuple[list[Value], Value, Value]:
        """Each word's address; by how many grains the run is out of step with them; and the units that it wants."""
        address, low = (
            wire(self.m, "address", logic(run.address), run.address_bits),
            (WORD // run.unit - 1).bit_length(),
        )
        first, base = address[low:], self.commons.addresses[run.memory.name] // 4
        words = [(first + number)[: len(first)] + base for number in range(run.words)]
        skew, size = address[(run.grain // run.unit - 1).bit_length() : low], run.element.bits // run.unit
        wanted: list[list[Value]] = [[] for _ in range(run.length)]
        for member in run.members:
            for own in wanted[member.offset : member.offset + size]:
                own.append(logic(member.wanted))
        shifted = Cat(*map(any_of, wanted)) << skew.shift_left(low - len(skew))
        return words, skew, wire(self.m, "wanted", shifted, run.words << low)

    def _fetch(self, fetch: Fetch, number: int, readers: Iterator[Reader]) -> None:
        run, stage, drive = fetch.run, self.stages[number], self.commons.sharing.drive
        before, after = self.after[number : number + 2]
        (words, skew, wanted), data = self._placed(run, before), []
        for position, (word, reader) in enumerate(zip(words, readers)):
            needed = wire(self.m, "needed", wanted.word_select(position, WORD // run.unit).any())
            drive(reader.push, self.active, stage.push & before(fetch.begins) & needed)
            drive(reader.address, self.active, word)
            drive(reader.pop, self.active, stage.pop & after(fetch.ends) & (awaited := stage.carried(needed)))
            stage.arrived.append(reader.valid | ~awaited)
            data.append(reader.data)
        amount = stage.carried(skew).shift_left(run.grain.bit_length() - 1) if len(skew) else 0
        aligned = wire(self.m, "aligned", Cat(*data) >> amount, run.length * run.unit)
        for member in (member for member in run.members if member.value in after.bits):
            element = aligned[member.offset * run.unit :][: run.element.bits]
            element = wire(self.m, "element", element, after.shape(member.value))
            if member.value in after.known:  # it may lie on either side of a ring's end
                element = wire(self.m, "element", Mux(after(member.wanted), element, after.known[member.value]))
            after.known[member.value] = element
        self._strays.append(stage.push & before(run.strays))

    def _store(self, run: Run, writers: Iterator[Writer]) -> None:
        logic, drive, size = self.after[-1], self.commons.sharing.drive, run.element.bits
        (words, skew, wanted), data = self._placed(run, logic), Signal(run.length * 8, name="results")
        for offset, members in itertools.groupby(run.members, lambda member: member.offset):
            options = [(logic(member.wanted), logic(member.value)) for member in members]
            self.m.d.comb += data[offset * 8 :][:size].eq(chosen(options))
        aligned = wire(self.m, "aligned", data << skew.shift_left(run.grain.bit_length() - 1), run.words * WORD)
        for position, (word, writer) in enumerate(zip(words, writers)):
            drive(writer.push, self.active, self.fires & wanted.word_select(position, 4).any())
            drive(writer.address, self.active, word)
            drive(writer.data, self.active, aligned.word_select(position, WORD))
            drive(writer.enables, self.active, wanted.word_select(position, 4))
        self._strays.append(self.fires & logic(run.strays))

    def _overtakes(self) -> Value:
        """Whether a beat would read what an unfinished one will write. It then waits until all are finished."""
        m, stage = self.m, self.stages[-1]
        first, end, *written = map(self.after[-2], self.nest.overlap)
        drained, hits = stage.is_empty & every(writer.idle for writer in self.commons.writers), []
        newer: Sequence[Value] = (Const(1), *written)
        for _ in range(self.commons.depth + 2):
            known = Signal(name="unwritten")
            ends = [Signal(value.shape(), name="written", reset_less=True) for value in written]
            m.d.sync += known.eq(Mux(stage.push, newer[0], known & ~drained))
            m.d.sync += [own.eq(Mux(stage.push, value, own)) for own, value in zip(ends, newer[1:])]
            hits.append(known & (first < ends[1]) & (ends[0] < end))
            newer = known & ~drained, *ends
        return any_of(hits) & ~drained

    def _connect(self, running: Value) -> None:
        waiting, writers = running, self.commons.writers
        for before, stage in zip([None, *self.stages], self.stages):
            held = self._overtakes() if self.nest.overlap and stage is self.stages[-1] else Const(0)
            self.m.d.comb += stage.push.eq(waiting & stage.has_room & ~held)
            self.m.d.comb += [before.pop.eq(stage.push)] if before else []
            waiting = ~stage.is_empty & every(stage.arrived)
        room = every(writer.keeps_up if self.nest.overlap else writer.ready for writer in writers)
        self.m.d.comb += self.fires.eq(waiting & room & self.may_fire)
        for stage in reversed(self.stages):
            stage.close()

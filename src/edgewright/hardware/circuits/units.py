"""A unit on the bus: its registers, its queue of commands, and its lanes."""

from collections.abc import Mapping, Sequence

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value

from edgewright.analysis.widths import whole, widths
from edgewright.describe.transports import TOKEN_BITS
from edgewright.hardware.circuits.interlock import Interlock, lowest
from edgewright.hardware.circuits.lanes import LaneCircuit, field_of, is_job
from edgewright.hardware.circuits.logic import Logic, any_of, chosen, every, plain_name, wire
from edgewright.hardware.circuits.ports import Slots
from edgewright.hardware.circuits.registers import Registers
from edgewright.hardware.plans.units import Duty, Lane, UnitPlan

_MOST_TOKENS = 256


class UnitCircuit:
    """Commands take the queue's slots in turn. Each slot knows the others that must finish before it starts."""

    def __init__(self, plan: UnitPlan, addresses: Mapping[str, int], number: Value, data: Value, writes: Value) -> None:
        self.m = m = Module()
        self._plan, depth = plan, plan.depth
        self.registers = registers = Registers(m, plan, number, data, writes)
        meant = wire(m, "meant", Cat(*(any_of(self._is(duty, lane) for duty in lane.duties) for lane in plan.lanes)))
        launch, tail = wire(m, "enters", registers.launch & meant.any()), Signal(range(max(depth, 2)), name="tail")
        m.d.sync += tail.eq(Mux(launch, Mux(tail == depth - 1, 0, tail + 1), tail))
        entering = wire(m, "entering", Mux(launch, 1 << tail, 0), depth)

        occupied, started, ready, ending = (
            Signal(depth, name=name) for name in ("occupied", "started", "ready", "ending")
        )
        unfinished, (starting, head) = wire(m, "unfinished", occupied & ~ending), lowest(m, ready)
        m.d.sync += [occupied.eq(unfinished | entering), started.eq((started | starting) & ~entering)]
        self._entering = entering
        lane_of = self._of_slots("lane", wanted := lowest(m, meant)[1])
        behind = wire(m, "behind", Cat(*(own == wanted for own in lane_of)))
        interlock = Interlock(m, plan, registers.command, launch, tail, ~behind, unfinished) if plan.spans else None
        checking = interlock.busy if interlock else Const(0)
        m.d.comb += registers.has_room.eq(~occupied.bit_select(tail, 1) & ~checking)
        m.d.comb += registers.is_idle.eq(occupied == 0)

        command: Value = registers.held
        if plan.copies:
            (queue := Slots(m, len(command), depth)).write(tail, registers.command & plan.queued_mask, launch)
            command = queue.read(head)
        lanes, ends = [LaneCircuit(lane, addresses, command, plan.copies) for lane in plan.lanes], []
        for own, (lane, circuit) in enumerate(zip(plan.lanes, lanes)):
            m.submodules[plain_name(f"lane_{lane.name}")] = circuit.m
            slot, starts = (
                Signal.like(head, name="running"),
                any_of(s & (of == own) for s, of in zip(starting, lane_of)),
            )
            m.d.comb += circuit.start.eq(starts)
            m.d.sync += slot.eq(Mux(circuit.start, head, slot))
            ends.append(wire(m, "ends", Mux(circuit.done, 1 << slot, 0), depth))
        m.d.comb += ending.eq(Cat(*(any_of(own[n] for own in ends) for n in range(depth))))

        tokens = self._tokens(lane_of, starting, ending) if plan.bus.tokens else [Const(1)] * depth
        for n in range(depth):
            waits, checked = Signal(depth, name="waits"), checking & (interlock.slot == n if interlock else 0)
            more = Mux(checked, interlock.conflicts, 0) if interlock else 0
            m.d.sync += waits.eq(Mux(entering[n], behind, waits | more) & unfinished & ~(1 << n))
            m.d.comb += ready[n].eq(occupied[n] & ~started[n] & (waits == 0) & ~checked & tokens[n])
        self.ports = [port for lane in lanes for port in lane.ports]
        self.fails = wire(m, "fails", registers.launch & ~launch | any_of(lane.strays for lane in lanes))

    def _is(self, duty: Duty, lane: Lane) -> Value:
        """An engine that was built for some sizes takes no others."""
        command, job = self.registers.command, duty.job
        holds = [is_job(command, job), *(field_of(command, [job], f) == value for f, value in duty.fixed.items())]
        if job.engine is not None:
            logic = Logic(self.m, widths([whole(job.engine)]))
            logic.known |= {field: field_of(command, [job], field) for field in logic.bits if field.op == "var"}
            holds.append(logic(job.engine) == lane.engine)
        return every(holds)

    def _of_slots(self, name: str, value: Value) -> list[Signal]:
        """What each slot's command had when it entered."""
        kept = [Signal(len(value), name=name) for _ in self._entering]
        self.m.d.sync += [own.eq(Mux(enters, value, own)) for own, enters in zip(kept, self._entering)]
        return kept

    def _tokens(self, lane_of: Sequence[Value], starting: Value, ending: Value) -> list[Value]:
        """Whether the tokens are there that each slot's command takes."""
        m, bus = self.m, self._plan.bus
        flags = self._of_slots("tokens", self.registers.command[bus.token_bit :][:TOKEN_BITS])
        numbers = {bus.tokens.index(lane.duties[0].job.lane): own for own, lane in enumerate(self._plan.lanes)}

        def happens(events: Value, place: int, flag: int) -> Value:
            if place not in numbers:
                return Const(0)
            return any_of(event & (of == numbers[place]) & own[flag] for event, of, own in zip(events, lane_of, flags))

        sides: list[list[tuple[int, Value]]] = [[], []]
        for place, side in ((place, side) for place in numbers for side in (0, 1)):
            count = Signal(range(_MOST_TOKENS + 1), name="tokens_held")
            m.d.sync += count.eq(
                count + happens(ending, place + 2 * side - 1, 3 - side) - happens(starting, place, side)
            )
            sides[side].append((numbers[place], wire(m, "has_token", count != 0)))
        return [
            every(~own[side] | chosen([(of == n, has) for n, has in sides[side]]) for side in (0, 1))
            for of, own in zip(lane_of, flags)
        ]

"""A unit's register file, and the protocol by which writing to it launches a command."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value

from edgewright.describe.transports import Poll
from edgewright.hardware.circuits.logic import chosen, wire
from edgewright.hardware.plans.units import UnitPlan

_WORD_MASK = 0xFFFF_FFFF


class Registers:
    """`command` is whole in the cycle of `launch`, and stays in `held` until a register is written again."""

    def __init__(self, m: Module, plan: UnitPlan, number: Value, data: Value, writes: Value) -> None:
        """A write of `data` to the word with this `number` is asked for. It happens unless it `stalls`."""
        self.has_room, self.is_idle = Signal(name="has_room"), Signal(name="is_idle")
        self._m, self._plan, bus = m, plan, plan.bus
        count, at_start = (
            bus.bits // 32 if bus.bits else -(-plan.register_mask.bit_length() // 32),
            number == bus.start // 4,
        )
        if bus.bits:
            filled = Signal(range(count), name="filled")
            launching, last, target = at_start & (filled == count - 1), count - 1, Mux(at_start, filled, count)
        else:
            launching, last, target = at_start, bus.start // 4, number
        self.stalls = wire(m, "stalls", writes & launching & ~self.has_room)
        writes = wire(m, "writes", writes & ~self.stalls)
        self.launch = wire(m, "launch", writes & launching)
        if bus.bits:
            m.d.sync += filled.eq(Mux(self.launch, 0, filled + (writes & at_start)))
        self._context = Signal(name="context")
        m.d.sync += self._context.eq(self._context ^ self.launch if bus.contexts == 2 else 0)
        words = [self._word(n, data, writes & (target == n)) for n in range(count)]
        self.held = wire(m, "held", Cat(*words))
        self.command = wire(m, "command", Cat(*(data if n == last else word for n, word in enumerate(words))))
        answers = [
            (number == step.offset // 4, self._answer(step, self.has_room))
            for step in bus.before
            if isinstance(step, Poll)
        ]
        answers += [
            (number == step.offset // 4, self._answer(step, self.is_idle))
            for step in bus.wait
            if isinstance(step, Poll)
        ]
        self.answer = chosen([(0, 0), *answers])

    def _word(self, number: int, data: Value, writes: Value) -> Value:
        if not (mask := self._plan.register_mask >> 32 * number & _WORD_MASK):
            return Const(0, 32)
        copies = []
        for context in range(max(self._plan.bus.contexts, 1)):
            own = Signal(mask.bit_length(), name=f"register_{4 * number:02x}", reset_less=True)
            self._m.d.sync += own.eq(Mux(writes & (self._context == context), data, own))
            copies.append((self._context == context, own))
        return wire(self._m, "word", chosen(copies) & mask, 32)

    @staticmethod
    def _answer(poll: Poll, holds: Value) -> Value:
        return Mux(holds, poll.until, poll.until ^ poll.mask & -poll.mask)

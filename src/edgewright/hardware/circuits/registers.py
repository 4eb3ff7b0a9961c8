"""A unit's register file, and the protocol by which writing to it launches a command."""

import functools
import operator
from collections.abc import Sequence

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
        polls: dict[int, list[tuple[Poll, Value]]] = {}
        for steps, holds in (bus.before, self.has_room), (bus.wait, self.is_idle):
            for step in (step for step in steps if isinstance(step, Poll)):
                polls.setdefault(step.offset, []).append((step, holds))
        self.answer = chosen([(0, 0), *((number == offset // 4, _status(own)) for offset, own in polls.items())])

    def _word(self, number: int, data: Value, writes: Value) -> Value:
        if not (mask := self._plan.register_mask >> 32 * number & _WORD_MASK):
            return Const(0, 32)
        copies = []
        for context in range(max(self._plan.bus.contexts, 1)):
            own = Signal(mask.bit_length(), name=f"register_{4 * number:02x}", reset_less=True)
            self._m.d.sync += own.eq(Mux(writes & (self._context == context), data, own))
            copies.append((self._context == context, own))
        return wire(self._m, "word", chosen(copies) & mask, 32)


def _status(polls: Sequence[tuple[Poll, Value]]) -> Value:
    """Each poll fails by one bit: if there is one, a bit that no other looks at. The last has the shared bits."""
    word = functools.reduce(lambda found, own: found & ~own[0].mask | own[0].until, polls, 0)
    flips = Value.cast(0)
    for poll, holds in polls:
        others = functools.reduce(operator.or_, (other.mask for other, _ in polls if other is not poll), 0)
        bits = poll.mask & ~others or poll.mask
        flips |= Mux(holds, 0, bits & -bits)
    return word ^ flips

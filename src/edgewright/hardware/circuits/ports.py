"""OBI managers of one word each, with the queues that let a port run ahead of its neighbours or behind them."""

from amaranth.hdl import Cat, Module, Signal, Value, ValueLike
from amaranth.lib.memory import Memory

from edgewright.hardware.circuits.logic import wire

ADDRESS_BITS = 30  # of a word
_MOST_UNANSWERED = 63


class Port:
    def __init__(self) -> None:
        self.req, self.gnt, self.we, self.rvalid = (Signal(name=name) for name in ("req", "gnt", "we", "rvalid"))
        self.addr, self.be = Signal(ADDRESS_BITS, name="addr"), Signal(4, name="be")
        self.wdata, self.rdata = Signal(32, name="wdata"), Signal(32, name="rdata")


class Slots:
    """A small memory whose pointers have one bit more than its addresses, so that full differs from empty."""

    def __init__(self, m: Module, width: int, depth: int) -> None:
        self._m, self._bits = m, (depth - 1).bit_length()
        self._memory = Memory(shape=width, depth=depth, init=[])
        m.submodules += self._memory

    def write(self, at: Value, value: ValueLike, when: Value) -> None:
        port = self._memory.write_port()
        self._m.d.comb += [port.addr.eq(at[: self._bits]), port.data.eq(value), port.en.eq(when)]

    def read(self, at: Value) -> Value:
        port = self._memory.read_port(domain="comb")
        self._m.d.comb += port.addr.eq(at[: self._bits])
        return Value.cast(port.data)


def pointer(m: Module, name: str, depth: int, moves: Value) -> Signal:
    signal = Signal(depth.bit_length(), name=name)
    m.d.sync += signal.eq(signal + moves)
    return signal


class Reader:
    """An entry holds an address until the word replaces it. Its user never has more than `depth` under way."""

    def __init__(self, m: Module, depth: int) -> None:
        self.port = port = Port()
        self.push, self.pop = Signal(name="ask"), Signal(name="take")
        self.address = Signal(ADDRESS_BITS, name="word_address")
        moves = {"tail": self.push, "asked": port.req & port.gnt, "filled": port.rvalid, "head": self.pop}
        tail, asked, filled, head = (pointer(m, name, depth, move) for name, move in moves.items())
        slots = Slots(m, 32, depth)
        slots.write(tail, self.address, self.push)
        slots.write(filled, port.rdata, port.rvalid)
        m.d.comb += [port.req.eq(asked != tail), port.addr.eq(slots.read(asked)), port.be.eq(15)]
        self.valid, self.data = wire(m, "has_word", head != filled), slots.read(head)


class Writer:
    """While it `keeps_up`, all that was pushed before the last cycle has been written."""

    def __init__(self, m: Module) -> None:
        self.port = port = Port()
        self.push, self.address = Signal(name="put"), Signal(ADDRESS_BITS, name="word_address")
        self.data, self.enables = Signal(32, name="word"), Signal(4, name="enables")
        granted, unanswered = port.req & port.gnt, Signal(range(_MOST_UNANSWERED + 1), name="unanswered")
        tail, head, slots = pointer(m, "tail", 2, self.push), pointer(m, "head", 2, granted), Slots(m, 66, 2)
        slots.write(tail, Cat(self.address, self.enables, self.data), self.push)
        waiting = wire(m, "waiting", tail - head, 2)
        m.d.comb += [Cat(port.addr, port.be, port.wdata).eq(slots.read(head)), port.we.eq(1)]
        m.d.comb += port.req.eq((waiting != 0) & (unanswered != _MOST_UNANSWERED))
        m.d.sync += unanswered.eq(unanswered + granted - port.rvalid)
        answered = wire(m, "answered", unanswered == port.rvalid)
        self.ready, self.idle = waiting != 2, (waiting == 0) & answered
        self.keeps_up = (waiting == granted) & answered

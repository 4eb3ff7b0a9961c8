"""How a program reaches a unit on the bus. The driver's macros and the simulator's decoder both follow from this."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from edgewright.describe.checks import insist, is_count, is_name
from edgewright.describe.fields import Field, Position, u4, u8

WINDOW = 0x400  # bytes of address space that a unit takes
TOKEN_BITS = 4  # pop from the lane before, pop from the one after, push to the one before, push to the one after


def _is_offset(value: object) -> bool:
    return isinstance(value, int) and value in range(0, WINDOW, 4)


@dataclass(frozen=True)
class Write:
    """Store `value` in the register at `offset`."""

    offset: int
    value: int


@dataclass(frozen=True)
class Poll:
    """Read the register at `offset` until its bits under `mask` equal `until`."""

    offset: int
    mask: int = 0xFFFF_FFFF
    until: int = 0


@dataclass(frozen=True)
class Transport:
    """A protocol of 32-bit accesses at offsets from `base`.

    A command is launched by the steps `before`, then its words, and last the word at `start`. With `bits`, all
    its words go to `start` in turn. `wait` returns when the unit has finished.
    """

    base: int
    _: KW_ONLY
    start: int
    wait: Sequence[Write | Poll]
    before: Sequence[Write | Poll] = ()
    fields: int = 0  # the first register for fields that have no position
    code: Field | None = None  # where a command's code goes; by default, the low byte of `start`
    bits: int | None = None
    latched: bool = True  # registers may be written while a command runs
    depth: int = 1  # commands that may be unfinished; one more start stalls the core
    contexts: int = 1  # sets of registers, used in turn; 0 if they forget their values
    tokens: Sequence[str] = ()  # lanes, of which neighbours exchange tokens
    token_bit: int = 0

    def __post_init__(self) -> None:
        insist(is_count(self.base, 0, (1 << 32) - WINDOW) and self.base % 4 == 0, "base is a word's 32-bit address")
        for name in "wait", "before", "tokens":
            insist(isinstance(getattr(self, name), list | tuple), f"{name} is a list")
            object.__setattr__(self, name, tuple(getattr(self, name)))
        steps = (*self.before, *self.wait)
        insist(all(isinstance(step, Write | Poll) for step in steps), "a protocol's steps are Write(…) and Poll(…)")
        offsets = (self.start, self.fields, *(step.offset for step in steps))
        insist(all(map(_is_offset, offsets)), f"a register's offset is a multiple of 4, below 0x{WINDOW:X}")
        insist(all(is_count(n, 0, 0xFFFF_FFFF) for s in steps for n in vars(s).values()), "steps hold 32-bit numbers")
        insist(all(s.until & s.mask == s.until for s in steps if isinstance(s, Poll)), "until has bits outside mask")
        insist(sum(isinstance(step, Poll) for step in self.wait) == 1, "wait needs one Poll(…)")
        insist(len(self.before) <= 8 and len(self.wait) <= 8, "before and wait have at most 8 steps each")
        insist(all(s.offset != self.start for s in steps if isinstance(s, Write)), "no step may write to start")
        insist(self.bits is None or self.bits in range(32, 1025, 32), "bits is a multiple of 32, up to 1,024")
        insist(is_count(self.depth, 1, 1024) and self.contexts in (0, 1, 2), "depth is 1 to 1,024; contexts 0, 1 or 2")
        insist(self.code is None or isinstance(self.code, Field), "code is a field with a position, as in u(3) @ 0")
        insist(all(map(is_name, self.tokens)), "tokens names the lanes, in a-z and 0-9")
        insist(not self.tokens or is_count(self.token_bit, 0, (self.bits or 0) - TOKEN_BITS), "tokens need bits=")

    def bit_of(self, position: Position) -> int:
        """In a queue a position is a bit. Elsewhere it is a register's offset, or that and a bit."""
        if self.bits is not None:
            insist(isinstance(position, int), "in a queue, a field's position is one number: its lowest bit")
            return int(position)  # type: ignore[arg-type]
        offset, bit = position if isinstance(position, tuple) else (position, 0)
        insist(_is_offset(offset) and bit < 32, f"a position is a register's offset, or (offset, bit); not {position}")
        return offset * 8 + bit

    @property
    def code_field(self) -> Field:
        code = self.code or u8 @ (0 if self.bits else self.start)
        insist(code.position is not None, "code is a field with a position, as in u(3) @ 0")
        return Field(code.element, self.bit_of(code.position or 0))

    @property
    def reserved(self) -> int:
        """The bits that the protocol itself uses."""
        if self.bits is not None:
            return ((1 << TOKEN_BITS) - 1) * bool(self.tokens) << self.token_bit
        return sum({0xFFFF_FFFF << step.offset * 8 for step in (*self.before, *self.wait)})


def Mmio(base: int, *, start: int = 0x00, busy: int = 0x04, latched: bool = False, depth: int = 1) -> Transport:
    """Memory-mapped registers. Writing a command's code to `start` runs it, and `busy` reads 0 when all are done."""
    insist(latched or depth == 1, "only a unit with latched=True can queue commands")
    insist(_is_offset(start) and _is_offset(busy) and start != busy, "start and busy are two registers' offsets")
    before = [] if latched else [Poll(busy)]
    return Transport(base, start=start, before=before, wait=[Poll(busy)], latched=latched, depth=depth)


def Hwpe(base: int, *, code: Field = u8 @ 0x20) -> Transport:
    """PULP's job protocol: acquire one of two contexts, fill its registers from 0x20 on, and trigger."""
    acquire, status = Poll(0x04, mask=1 << 31), Poll(0x0C)
    return Transport(base, start=0x00, before=[acquire], wait=[status], fields=0x20, code=code, depth=2, contexts=2)


def Queue(
    base: int, *, bits: int, depth: int, code: Field = u4 @ 0, tokens: Sequence[str] = (), token_bit: int = 4
) -> Transport:
    """Instructions of `bits` bits, written to `base` a word at a time, lowest first. `base` + 4 reads 0 when done."""
    return Transport(
        base, start=0, wait=[Poll(4)], code=code, bits=bits, depth=depth, contexts=0, tokens=tokens, token_bit=token_bit
    )


@dataclass(frozen=True)
class Extern:
    """Hand-written C, run by the cores. A command's `function` in `source` takes its fields in order."""

    source: str

    def __post_init__(self) -> None:
        insist(isinstance(self.source, str), "Extern takes C source as text: Extern(Path(…).read_text())")

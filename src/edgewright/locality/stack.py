"""What the C compiler keeps on the stack. The loops do not say, so this is an estimate."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from edgewright.ir.loops import Code, Let, Update, expressions
from edgewright.ir.scalar import Expr
from edgewright.ir.traverse import walk
from edgewright.locality.nests import Access, Buffer

_LANE_BYTES = 4
_SAVED_BYTES = 48  # the twelve registers that a RISC-V function hands back as it got them


class Stack(NamedTuple):
    """A layer's frame ends where `buffer` does. `register_bytes` are those of all the vector registers."""

    buffer: Buffer
    register_bytes: int | None

    @property
    def saved(self) -> Access:
        return Access(self.buffer, self.buffer.size - _SAVED_BYTES, _SAVED_BYTES, ())

    def among(self, code: Sequence[Code], accesses: list[Access]) -> list[Access]:
        """The accesses of statements without loops, and halfway through them the vectors that find no register."""
        spilled = _spilled_bytes(code, self.register_bytes) if self.register_bytes and accesses else 0
        if not spilled:
            return accesses
        still, half = (0.0,) * len(accesses[0].strides), len(accesses) // 2
        return [*accesses[:half], Access(self.buffer, self.saved.offset - spilled, spilled, still), *accesses[half:]]


def _spilled_bytes(code: Sequence[Code], register_bytes: int) -> int:
    """For statements without loops. One more register holds what is being computed."""
    if not any(isinstance(statement, Update) and statement.local.lanes > 1 for statement in code):
        return 0
    born, last = dict[Expr, int](), dict[Expr, int]()
    for time, statement in enumerate(code):
        if isinstance(statement, Let):
            born[statement.local] = time
        read = walk(*expressions(statement), enter=lambda part: not part.plain)
        last |= {part: time for part in read if part.op == "var" and part.lanes > 1}
    changes = [0] * (len(code) + 1)
    for local, end in last.items():
        changes[born.get(local, 0)] += local.lanes * _LANE_BYTES
        changes[end + 1 if local in born else -1] -= local.lanes * _LANE_BYTES
    widest = max(local.lanes for local in last) * _LANE_BYTES
    return max(max(itertools.accumulate(changes)) + widest - register_bytes, 0)

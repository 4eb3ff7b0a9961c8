"""Reconfigurable arrays. Their cells run a loop's body, which the compiler schedules, places and routes."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import NamedTuple

from edgewright.describe.checks import insist, is_amount, is_count
from edgewright.describe.fields import Encoding, Field, plain, u8, u16, u32
from edgewright.describe.jobs import Job, placed_fields
from edgewright.describe.memory import Memory
from edgewright.describe.symbols import Symbol, unwrap
from edgewright.describe.tracing import field_value, tracing
from edgewright.describe.transports import Transport
from edgewright.describe.units import Body, Unit
from edgewright.errors import TargetError
from edgewright.ir.elements import i32
from edgewright.ir.scalar import Expr, Kind, maximum, var, wrap
from edgewright.ir.text import to_lines
from edgewright.ir.traverse import live_reads, reductions

OPERANDS = tuple(var(name, Kind(i32.lo, i32.hi)) for name in "abc")
POINTERS, LOOPS, MOST_STREAMS, FIRST_OPERATION = 8, 6, 64, 16  # as in simulator/fabric.h
NEIGHBOURS = (-1, 0), (1, 0), (0, -1), (0, 1)
_MOST_OPERATIONS = 48


class Operation(NamedTuple):
    name: str
    operands: int
    meaning: Expr  # of the first of `OPERANDS`
    pj: float


@dataclass(eq=False)
class Fabric(Unit):
    """A grid of 32-bit cells. Each cycle a cell does one operation, from one of its `contexts`.

    It reads its `registers`, its output, or the outputs that `links` lead to. Each column has one port to `memory`.
    """

    _: KW_ONLY
    memory: Memory
    rows: int = 4
    columns: int = 4
    links: Sequence[tuple[int, int]] = NEIGHBOURS  # rows down and columns to the right
    torus: bool = True
    registers: int = 4
    contexts: int = 32
    pj: float = 0.3  # of a cycle in which a cell does anything
    operations: list[Operation] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        insist(isinstance(self.transport, Transport) and not self.engines, "a fabric is one unit on the bus")
        insist(isinstance(self.memory, Memory) and self.memory.host is not None, "its memory needs a host= address")
        insist(is_count(self.rows, 1, 8) and is_count(self.columns, 1, 8), "a fabric has 1 to 8 rows, and columns")
        insist(is_count(self.registers, 1, 15), f"a cell has 1 to 15 registers, not {self.registers!r}")
        insist(is_count(self.contexts, 1, 64) and is_amount(self.pj), "a cell has 1 to 64 contexts, and some energy")
        listed = isinstance(self.links, list | tuple) and len(self.links) <= 14
        steps = listed and all(
            isinstance(s, tuple) and [is_count(n, -7, 7) for n in s] == [True] * 2 for s in self.links
        )
        insist(steps, "links lists up to 14 steps, each as (rows, columns)")
        self.jobs.append(self._run())

    def _run(self) -> Job:
        """Its one command loads a configuration, and runs that."""
        assert isinstance(self.transport, Transport)
        numbers = {"iterations": u32, "period": u32, "words": u16, "length": u16, "interval": u8}
        operands = {
            "program": self.memory.addr(align=4),
            **{name: Field(plain(kind)) for name, kind in numbers.items()},
        }
        fields = placed_fields(operands | {f"pointer{n}": self.memory.addr() for n in range(POINTERS)}, self.transport)
        iterations, _, words, length, interval = (field_value(name, fields[name]) for name in numbers)
        cycles = (words * 4 + self.memory.width - 1) // self.memory.width + (iterations - 1) * interval + length
        encoding, caller = Encoding(self.transport.code_field.mask, 0), inspect.stack(0)[3]
        origin = f"{Path(caller.filename).name}:{caller.lineno}"
        return Job("run", self.name, "main", origin=origin, fields=fields, encoding=encoding, cycles=maximum(cycles, 1))

    def command(self, *_: object, **__: object) -> Callable[[Body], Body]:
        raise TargetError(f"a fabric has no commands of its own: write @{self.name}.operation()")

    def operation(self, *, name: str | None = None, pj: float = 0.1) -> Callable[[Body], Body]:
        """Describe what a cell can do, as a function of one to three 32-bit words. The result wraps."""

        def define(body: Body) -> Body:
            count = len(inspect.signature(body).parameters)
            insist(1 <= count <= len(OPERANDS) and is_amount(pj), "an operation has 1 to 3 operands, and some energy")
            insist(len(self.operations) < _MOST_OPERATIONS, f"a fabric has at most {_MOST_OPERATIONS} operations")
            with tracing():
                (meaning,) = unwrap(body(*map(Symbol, OPERANDS[:count])))
            simple = not (meaning.real or meaning.free or live_reads(meaning) or reductions(meaning))
            insist(simple, "an operation returns an integer that depends on its operands alone, with no axis")
            self.operations.append(Operation(name or body.__name__, count, wrap(i32, meaning), pj))
            return body

        return define

    def source_of(self, cell: int, link: int) -> int | None:
        """The cell that a link leads to."""
        row, column = (at + step for at, step in zip(divmod(cell, self.columns), self.links[link]))
        inside = 0 <= row < self.rows and 0 <= column < self.columns
        return row % self.rows * self.columns + column % self.columns if inside or self.torus else None

    def __repr__(self) -> str:
        shape = self.rows, self.columns, self.links, self.torus, self.registers, self.contexts, self.pj
        operations = [(o.name, o.operands, to_lines([o.meaning]), o.pj) for o in self.operations]
        return f"Fabric{self.name, self.transport, self.costs, self.memory.name, shape, operations}"

"""What was found in following some code: one call, one turn of a loop, or all the turns of one at once."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from edgewright.firmware.llvm.syntax import Instruction
from edgewright.firmware.trimming.code import Code, Op, Region
from edgewright.firmware.trimming.values import Value


class At(NamedTuple):
    """A place, from one of a call's arguments."""

    argument: int
    offset: int = 0


class Folded(NamedTuple):
    """All that a call of the C library does."""

    result: Value | At
    writes: tuple[tuple[At, bytes | At], ...] = ()


Change = Folded | Instruction | None  # of a call: what it does, another call to make, or none


@dataclass(eq=False)
class Visit:
    """A `rolled` one holds for any number of turns, covers its inner loops, and calls only shared functions."""

    code: Code
    region: Region
    rolled: bool
    values: dict[str, Value] = field(default_factory=dict)
    edges: set[tuple[str, str]] = field(default_factory=set)
    progress: dict[str, int] = field(default_factory=dict)  # each block's operations that may begin
    changes: dict[Op, Change] = field(default_factory=dict)
    mixed: set[Op] = field(default_factory=set)  # calls that are sometimes on a fixed file, and sometimes not
    turns: dict[str, list[Visit]] = field(default_factory=dict)  # of each inner loop
    calls: dict[Op, Visit] = field(default_factory=dict)
    parses: bool = False

    def note(self, op: Op, change: Change) -> None:
        if (old := self.changes.setdefault(op, change)) != change:
            self.changes[op] = None
            if isinstance(old, Instruction) or isinstance(change, Instruction):
                self.mixed.add(op)

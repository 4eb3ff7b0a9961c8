"""The symbolic engine, which is C, as Python sees it."""

import enum
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edgewright.ir.elements import Array, Element
from edgewright.toolchain.cache import cached
from edgewright.toolchain.native import build_library, load_library

MOST_BYTES = 4 << 30
_BOXES_A_SECOND = 4_000_000  # about. Splitting is counted and not timed, so that it ends alike on every machine
_VALUE = np.dtype({"names": ["scale", "offset", "node"], "formats": ["i8", "i8", "u4"], "itemsize": 24})
_FIRST_TERM = 512  # as in cells.h


@functools.cache
def loaded() -> tuple[Any, Any]:
    """The cffi interface and the library."""
    files = {path.name: path.read_text("utf-8") for path in sorted(Path(__file__).parent.glob("*.[ch]"))}
    binary = cached("symbolic engine", lambda: {"engine": build_library(files)})["engine"]
    return load_library(binary, files["engine.h"])


class Outcome(enum.IntEnum):
    """As in engine.h."""

    DONE, STRAYS, RACES, STEERED, TOO_WIDE, NO_ROOM, CONTRADICTS = range(7)


class Depth(enum.IntEnum):
    """Where a question is cut. As in engine.h."""

    SHARED, ANCHORS, INPUTS = range(3)


class Stopped(Exception):
    """The engine cannot go on. `subject` is what the instruction was about."""

    def __init__(self, outcome: Outcome, subject: str = "") -> None:
        self.outcome, self.subject = outcome, subject

    @property
    def what(self) -> str:
        """What it has no theory for; or else, what the program did."""
        return {
            Outcome.STEERED: "addresses or branches that data decides",
            Outcome.TOO_WIDE: "values of more than 64 bits",
            Outcome.NO_ROOM: f"terms that take more than {MOST_BYTES >> 30} GiB",
            Outcome.STRAYS: f"going outside {self.subject}",
            Outcome.RACES: f"reading and writing the same bytes of {self.subject} at once",
            Outcome.CONTRADICTS: "assumptions that contradict each other",
        }[self.outcome]

    @property
    def is_fault(self) -> bool:
        return self.outcome in (Outcome.STRAYS, Outcome.RACES, Outcome.CONTRADICTS)


class Beyond(Exception):
    """The engine has no theory for this. It says for what."""

    @property
    def what(self) -> str:
        return str(self)


class Region:
    """Bytes, unknown at first. Only the pages that are used are ever mapped."""

    def __init__(self, name: str, size: int) -> None:
        ffi, self.name, self.size = loaded()[0], name, size
        self._cells, self._writers, self._readers = arrays = [np.zeros(size, np.uint32) for _ in range(3)]
        self.handle = ffi.new("Region *", [*(ffi.cast("uint32_t *", a.ctypes.data) for a in arrays), size, size, 0])

    @staticmethod
    def holding(name: str, values: Array) -> "Region":
        region = Region(name, values.nbytes)
        region.set(0, np.ravel(values).astype(values.dtype.newbyteorder("<")).view(np.uint8))
        return region

    def set(self, at: int, content: Array) -> None:
        self._cells[at : at + content.size] = content.astype(np.uint32) + 1

    def copy(self, other: "Region") -> None:
        self._cells[...] = other._cells

    def forget(self, start: int, end: int) -> None:
        self._cells[start:end] = 0

    def numbers(self, at: int, size: int) -> Array | None:
        """Those bytes, if all of them are numbers."""
        cells = self._cells[max(at, 0) : at + size]
        known = cells.size == size and ((cells > 0) & (cells < _FIRST_TERM)).all()
        return (cells - 1).astype(np.uint8) if known else None

    def finish(self) -> Array:
        """Terms die with their engine, and numbers stay. Gives the start and the end of each run that was written."""
        first, touched = self.handle.first, slice(self.handle.first, self.handle.end)
        edges = np.flatnonzero(np.diff(self._writers[touched] != 0, prepend=False, append=False)) + first
        cells = self._cells[touched]
        cells[cells >= _FIRST_TERM] = 0
        self._writers[touched] = self._readers[touched] = 0
        self.handle.first, self.handle.end = self.size, 0
        return np.reshape(edges, (-1, 2))


class Buffer(NamedTuple):
    region: Region
    start: int
    size: int

    @staticmethod
    def holding(values: Array) -> "Buffer":
        return Buffer(Region.holding("a constant", values), 0, values.nbytes)


@dataclass(frozen=True)
class Program:
    code: Any
    registers: Array
    arguments: Sequence[int]  # the registers that a run sets
    subjects: Sequence[str]  # of each instruction
    regions: Sequence[Region]  # which the code points to


def registers_of(numbers: Sequence[int]) -> Array:
    values = np.zeros(len(numbers), _VALUE)
    values["offset"] = numbers
    return values


class Engine:
    def __init__(self, seconds: float = 0) -> None:
        """It splits ranges for about so long in all."""
        self._ffi, self._library = loaded()
        handle = self._library.engine_new(MOST_BYTES, round(seconds * _BOXES_A_SECOND))
        self._handle = self._ffi.gc(handle, self._library.engine_free)
        self._fault = self._ffi.new("int64_t *")

    def _pointer(self, kind: str, array: Array) -> Any:
        return self._ffi.cast(f"{kind} *", array.ctypes.data)

    def _call(self, function: str, *arguments: Any) -> None:
        if outcome := getattr(self._library, f"engine_{function}")(self._handle, *arguments):
            raise Stopped(Outcome(outcome))

    def end_reference(self) -> None:
        self._library.engine_begin(self._handle, False)

    def inputs(self, buffer: Buffer, element: Element, known: tuple[int, int] | None = None) -> range:
        """Fills it with unknowns, and gives their nodes. A float is its bits."""
        first, size = self._ffi.new("uint32_t *"), element.bits // 8
        count, (lo, hi) = buffer.size // size, known or (element.lo, element.hi)
        self._call("inputs", buffer.region.handle, buffer.start, count, size, lo, hi, first)
        return range(first[0], first[0] + count)

    def share(self, buffer: Buffer, nodes: range, offset: int = 0) -> None:
        size = buffer.size // len(nodes)
        self._call("share", buffer.region.handle, buffer.start, len(nodes), size, nodes.start, offset)

    def run(self, program: Program, arguments: Sequence[int] = (), together: bool = False) -> None:
        """With `together`, it is at the same time as the run before."""
        program.registers["offset"][list(program.arguments)] = arguments
        try:
            self._call("run", program.code, self._pointer("Value", program.registers), together, self._fault)
        except Stopped as stop:
            raise Stopped(stop.outcome, program.subjects[self._fault[0]]) from None

    def read(self, buffer: Buffer, element: Element) -> Array:
        size = element.bits // 8
        values = np.zeros(buffer.size // size, _VALUE)
        into = self._pointer("Value", values)
        self._call("read", buffer.region.handle, buffer.start, values.size, size, element.signed, into)
        return values

    def compare(self, wanted: Array, found: Array) -> tuple[Array, tuple[int, int]]:
        """The positions that are not shown equal, and the range of `wanted`."""
        unsettled, span = np.zeros(wanted.size, np.uint8), self._ffi.new("int64_t[2]")
        sides = (self._pointer("Value", side) for side in (wanted, found))
        self._call("compare", *sides, wanted.size, self._pointer("uint8_t", unsettled), span)
        return np.flatnonzero(unsettled), (span[0], span[1])

    def question(self, wanted: Any, found: Any, depth: Depth) -> tuple[list[tuple[Any, ...]], list[int]]:
        """The steps of two values, and each one's node. Both are empty if there would be too many."""
        steps, nodes = self._ffi.new("const Step **"), self._ffi.new("const uint32_t **")
        count = self._library.engine_question(self._handle, wanted.item(), found.item(), depth, steps, nodes)
        names = self._ffi.typeof("Op").elements
        listed = [
            (names[s.op], s.bits, s.is_signed, s.table, s.lo, s.hi, *((x.scale, x.offset, x.node) for x in s.operands))
            for s in (steps[0][n] for n in range(count))
        ]
        return listed, [nodes[0][n] for n in range(count)]

    def table(self, number: int) -> Array:
        entries = self._ffi.new("const int64_t **")
        count = self._library.engine_table(self._handle, number, entries)
        return np.array(self._ffi.unpack(entries[0], count), np.int64)

    @property
    def splits(self) -> int:
        """How many questions were closed by splitting ranges."""
        return int(self._library.engine_splits(self._handle))

"""Reading FlatBuffers with every offset checked. The generated Python readers check none."""

from __future__ import annotations

import struct
from typing import Any

_REUSE_LIMIT = 8  # tables may share a list, but a small file must not unfold into a huge one


class Damaged(Exception):
    """The bytes are not a well-formed model. The message says what was found."""


class FlatBuffer:
    def __init__(self, content: bytes) -> None:
        self._content = memoryview(content)
        self._allowance = _REUSE_LIMIT * len(content)

    def root(self) -> Table:
        return Table(self, self.follow(0))

    def view(self, start: int, size: int) -> memoryview:
        if start < 0 or start + size > len(self._content):
            raise Damaged(f"it refers to data outside its {len(self._content):,} bytes")
        return self._content[start : start + size]

    def number(self, position: int, code: str) -> Any:
        return struct.unpack(f"<{code}", self.view(position, struct.calcsize(code)))[0]

    def follow(self, position: int) -> int:
        return position + int(self.number(position, "I"))

    def numbers(self, start: int, count: int, code: str) -> tuple[Any, ...]:
        size = count * struct.calcsize(code)
        found = self.view(start, size)
        self._allowance -= size
        if self._allowance < 0:
            raise Damaged("its lists overlap")
        return struct.unpack(f"<{count}{code}", found)


class Table:
    """Fields are known by their slot in the schema, and their type by its `struct` code."""

    def __init__(self, buffer: FlatBuffer, position: int) -> None:
        self._buffer, self._position = buffer, position
        self._layout = position - int(buffer.number(position, "i"))
        layout_size = int(buffer.number(self._layout, "H"))
        if layout_size < 4 or layout_size % 2:
            raise Damaged(f"the table at byte {position:,} is malformed")
        buffer.view(self._layout, layout_size)
        buffer.view(position, buffer.number(self._layout + 2, "H"))
        self.slots = layout_size // 2 - 2

    def _field(self, slot: int) -> int | None:
        offset = self._buffer.number(self._layout + 4 + 2 * slot, "H") if slot < self.slots else 0
        return self._position + offset if offset else None

    def _vector(self, slot: int) -> tuple[int, int]:
        """Where the items start, and how many there are."""
        field = self._field(slot)
        if field is None:
            return 0, 0
        header = self._buffer.follow(field)
        return header + 4, self._buffer.number(header, "I")

    def has(self, slot: int) -> bool:
        return self._field(slot) is not None

    def number(self, slot: int, code: str, default: int = 0) -> Any:
        field = self._field(slot)
        return default if field is None else self._buffer.number(field, code)

    def numbers(self, slot: int, code: str) -> tuple[Any, ...]:
        return self._buffer.numbers(*self._vector(slot), code)

    def data(self, slot: int) -> memoryview:
        return self._buffer.view(*self._vector(slot))

    def text(self, slot: int) -> str:
        start, count = self._vector(slot)
        terminated: bytes = self._buffer.numbers(start, count + 1, "s")[0]
        return terminated[:-1].decode(errors="replace")

    def table(self, slot: int) -> Table | None:
        field = self._field(slot)
        return None if field is None else Table(self._buffer, self._buffer.follow(field))

    def tables(self, slot: int) -> list[Table]:
        start, count = self._vector(slot)
        offsets = self._buffer.numbers(start, count, "I")
        return [Table(self._buffer, start + 4 * position + offset) for position, offset in enumerate(offsets)]

"""Packing blocks of constants into the memories that are filled once, at boot."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from edgewright.describe.memory import Memory
from edgewright.matching.refusal import Refused


class _Gap(NamedTuple):
    offset: int
    rows: int
    width: int


def pitch_of(memory: Memory) -> int:
    """The bytes from one row to the next. A memory without tiles is one row."""
    return memory.tiles[1] if memory.tiles else memory.size


@dataclass(frozen=True)
class Residents:
    """The free rectangles of each memory, and the place of each block that is there already."""

    gaps: Mapping[str, tuple[_Gap, ...]] = field(default_factory=dict)
    placed: Mapping[tuple[str, object], int] = field(default_factory=dict)
    taken: Mapping[str, int] = field(default_factory=dict)  # bytes

    def with_block(self, memory: Memory, content: object, rows: int, width: int, alignment: int) -> "Residents":
        """It goes in the smallest gap that holds it. What is left is cut to keep the larger part as large as can be."""
        pitch, height, width = (
            pitch_of(memory),
            memory.tiles[0] if memory.tiles else 1,
            -(-width // alignment) * alignment,
        )
        whole = tuple(_Gap(start, height, pitch) for start in range(0, memory.size, height * pitch))
        gaps = self.gaps.get(memory.name, whole)
        fitting = [gap for gap in gaps if gap.rows >= rows and gap.width >= width]
        if not fitting:
            block = f"{rows:,} rows of {width:,} bytes" if memory.tiles else f"{width:,} bytes"
            raise Refused(f"{memory.name} is filled once, and has no room left for {block} of weights")
        gap = min(fitting, key=lambda gap: gap.rows * gap.width)
        beside, below = gap.width - width, gap.rows - rows
        tall = beside * gap.rows > below * gap.width
        rest = (
            _Gap(gap.offset + width, gap.rows if tall else rows, beside),
            _Gap(gap.offset + rows * pitch, below, width if tall else gap.width),
        )
        left = tuple(other for other in (*gaps, *rest) if other is not gap and other.rows and other.width)
        return Residents(
            {**self.gaps, memory.name: left},
            {**self.placed, (memory.name, content): gap.offset},
            {**self.taken, memory.name: self.taken.get(memory.name, 0) + rows * width},
        )

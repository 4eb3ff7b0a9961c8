"""What one inference cost."""

import io
import textwrap
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from rich import box
from rich.console import Console, Group
from rich.table import Column, Table
from rich.text import Text

from edgewright.describe.units import CORES


@dataclass(frozen=True)
class LayerProfile:
    name: str
    sources: list[str]
    unit: str
    macs: int
    cycles: int | None
    energy_uj: float | None
    predicted_cycles: int | None
    own_rounding: bool  # its unit scales it, and need not match the model
    chosen: list[str]
    refused: list[str]  # the other ways to run it, each with its reason


@dataclass(frozen=True)
class Profile:
    """One call of the run function. A figure that the target cannot give is None."""

    target: str
    macs: int
    instructions: int | None
    cycles: int | None
    init_cycles: int | None
    latency_us: float | None
    energy_uj: float | None
    ram_bytes: int
    flash_bytes: int | None
    memories: dict[str, int]
    offloaded: float
    layers: list[LayerProfile]
    units: dict[str, str]  # beside the cores, each with the source of its costs

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        text = io.StringIO()
        Console(file=text, width=110, color_system=None).print(self)
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())

    def __rich__(self) -> Group:
        left = [row for row in self.layers if self.units and row.unit == CORES and row.macs and row.refused]
        reasons = ["", "Left on the cores:", *self._decisions(left, "  ")] if left else []
        return Group(self._table(), *map(Text, [*self._summary(), *reasons]))

    def why(self) -> str:
        """Each layer's choices, and the reason against each other way."""
        return "\n".join(self._decisions(self.layers, "", chosen=True))

    @staticmethod
    def _decisions(rows: list[LayerProfile], indent: str, chosen: bool = False) -> Iterator[str]:
        for row in rows:
            lines = [*row.chosen * chosen, *(f"not {reason}" if chosen else reason for reason in row.refused)]
            yield from [indent + printable(row.name)] * bool(lines)
            yield from (
                textwrap.fill(line, 100, initial_indent=indent + "  ", subsequent_indent=indent + "    ")
                for line in lines
            )

    def _table(self) -> Table:
        figures = ["MACs", *(["cycles", "share", "MAC/cycle", "energy uJ"] if self.cycles else [])]
        columns = (Column(title, justify="right", no_wrap=True, min_width=len(title)) for title in figures)
        units = [row.unit for row in self.layers] if any(row.unit != CORES for row in self.layers) else []
        table = Table(
            Column("#", justify="right"),
            Column("layer", overflow="fold"),
            *["unit"] * bool(units),
            *columns,
            box=box.SIMPLE_HEAD,
            pad_edge=False,
            show_edge=False,
        )
        rows = [
            (printable(" + ".join([row.name, *row.sources[1:]])), row.macs, row.cycles, row.energy_uj)
            for row in self.layers
        ]
        for number, (name, macs, cycles, energy) in enumerate(
            [*rows, ("total", self.macs, self.cycles, self.energy_uj)]
        ):
            cells = [*([*units, ""][number : number + 1] if units else []), f"{macs:,}" if macs else "-"]
            if self.cycles and cycles is not None:
                rate = f"{macs / cycles:.2f}" if macs and cycles else "-"
                cells += [f"{cycles:,}", f"{cycles / self.cycles:.1%}", rate, f"{energy:.3f}"]
            table.add_row(str(number) * (number < len(rows)), Text(name), *cells, end_section=number == len(rows) - 1)
        return table

    def _summary(self) -> list[str]:
        time = f"{self.latency_us:,.1f} us"
        if self.cycles is None:
            speed = f"{self.target}, measured: {time}. Only simulated targets give cycles and energy."
        else:
            speed = f"{self.target}, simulated: {self.instructions:,} instructions, {time}, {self.energy_uj:,.2f} uJ"
        flash = "" if self.flash_bytes is None else f", flash {self.flash_bytes:,} bytes"
        lines = ["", speed, f"RAM {self.ram_bytes:,} bytes{flash}"]
        if self.units:
            lines.append("Bytes in use: " + ", ".join(f"{name} {size:,}" for name, size in self.memories.items()))
            costs = ", ".join(f"{name} ({source})" for name, source in self.units.items())
            lines.append(f"{self.offloaded:.1%} of MACs offloaded. Units' costs: {costs}")
        return lines


def printable(name: str, length: int = 70) -> str:
    """A name from a model, without the control characters that a terminal would obey."""
    shown = "".join(character if character.isprintable() else "?" for character in name)
    return shown if len(shown) <= length else f"{shown[: length // 2 - 2]}...{shown[-length // 2 + 1 :]}"

"""What one inference cost."""

import html
import io
import textwrap
from dataclasses import asdict, dataclass, field
from typing import Any

from rich import box
from rich.console import Console, Group
from rich.table import Column, Table
from rich.text import Text

from edgewright.describe.units import CORES
from edgewright.text import printable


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
    latency_us: float
    loops: str = ""  # by the names that a schedule uses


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
    cycles_estimated: bool = False  # from the instructions that ran and a table of timings, with no model of a pipeline
    wear: dict[str, dict[str, int]] = field(default_factory=dict)  # of each memory's busiest cell, in writes

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        text = io.StringIO()
        Console(file=text, width=110, color_system=None).print(self)
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())

    def __rich__(self) -> Group:
        return Group(self._table(), *map(Text, [*self._summary(), *self._left_on_the_cores()]))

    def why(self) -> str:
        """Each layer's choices, and the reason against each other way."""
        lines = []
        for number, row in enumerate(self.layers):
            lines.append(f"#{number} {printable(row.name)}" + f" (loops: {row.loops})" * bool(row.loops))
            lines += map(_indented, [*row.chosen, *(f"not {reason}" for reason in row.refused)])
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"

    def _left_on_the_cores(self) -> list[str]:
        layers: dict[str, list[str]] = {}
        for number, row in enumerate(self.layers):
            for reason in row.refused if self.units and row.unit == CORES and row.macs else ():
                layers.setdefault(reason, []).append(str(number))
        lines = [_indented(f"# {', '.join(numbers)}: {reason}") for reason, numbers in layers.items()]
        return ["", "Left on the cores:", *lines] if lines else []

    def _table(self) -> Table:
        figures = ["MACs", *(["cycles", "share", "MAC/cycle", "energy uJ"] if self.cycles else ["us", "share"])]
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
        times = [*(row.latency_us for row in self.layers), sum(row.latency_us for row in self.layers)]
        for number, (name, macs, cycles, energy) in enumerate(
            [*rows, ("total", self.macs, self.cycles, self.energy_uj)]
        ):
            cells = [*([*units, ""][number : number + 1] if units else []), f"{macs:,}" if macs else "-"]
            if self.cycles and cycles is not None:
                rate = f"{macs / cycles:.2f}" if macs and cycles else "-"
                cells += [f"{cycles:,}", f"{cycles / self.cycles:.1%}", rate, f"{energy:.3f}"]
            else:
                cells += [f"{times[number]:,.1f}", f"{times[number] / (times[-1] or 1):.1%}"]
            table.add_row(str(number) * (number < len(rows)), Text(name), *cells, end_section=number == len(rows) - 1)
        return table

    def _summary(self) -> list[str]:
        time = f"{self.latency_us:,.1f} us"
        if self.cycles is None:
            speed = f"{self.target}, measured: {time}. Only simulated targets give cycles and energy."
        else:
            speed = f"{self.target}, simulated: {self.instructions:,} instructions, {time}, {self.energy_uj:,.2f} uJ"
        if self.cycles_estimated:
            speed += "\nCycles are estimated from the instructions that ran, by published timings without wait states."
        flash = "" if self.flash_bytes is None else f", flash {self.flash_bytes:,} bytes"
        lines = ["", speed, f"RAM {self.ram_bytes:,} bytes{flash}"]
        if self.units:
            lines.append("Bytes in use: " + ", ".join(f"{name} {size:,}" for name, size in self.memories.items()))
            costs = ", ".join(f"{name} ({source})" for name, source in self.units.items())
            lines.append(f"{self.offloaded:.1%} of MACs offloaded. Units' costs: {costs}")
        for name, wear in self.wear.items():
            life = (
                f"{wear['endurance'] // wear['call']:,} calls"
                if wear["call"]
                else f"{wear['endurance'] // (wear['boot'] or 1):,} boots"
            )
            writes = f"up to {wear['boot']:,} write(s) to a cell at boot, and {wear['call']:,} a call"
            lines.append(f"{name}: {writes}. It lasts {life}.")
        return lines


def _indented(line: str) -> str:
    return textwrap.fill(line, 80, initial_indent="  ", subsequent_indent="    ")

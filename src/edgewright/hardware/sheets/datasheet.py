"""An accelerator's data sheet, in Markdown."""

from collections.abc import Iterator
from pathlib import PurePath

from edgewright.describe.memory import Memory
from edgewright.hardware.accelerator import Accelerator
from edgewright.hardware.choosing import CLOSE, Choice
from edgewright.hardware.exploring.designs import shown
from edgewright.hardware.sheets.markdown import table, text
from edgewright.hardware.sheets.summary import summary, title_of
from edgewright.hardware.sheets.units import of_unit

_PINS = {
    "clk": "The clock",
    "rst": "Reset: asynchronous, and active low",
    "reg": "OBI subordinate, for whole words of the registers",
    "mem": "OBI managers of 32 bits each, side by side, the first in the lowest bits",
    "bus": "Some command is unfinished",
    "err": "Until reset: a command was unknown to its engine, or strayed from its ring",
    "x_i": "CV-X-IF issue",
    "x_r": "CV-X-IF register and result",
    "x_c": "CV-X-IF commit",
}


def _layers(made: Accelerator) -> Iterator[str]:
    head, rows = ["#", "Layer", "Unit", "MACs", "Cycles, simulated"], list[list[object]]()
    for number, layer in enumerate(made.profile.layers):
        rows.append([number, text(layer.name), layer.unit, layer.macs, layer.cycles])
    if made.check:
        head += ["With the RTL", "Units busy, simulated", "With the RTL", "Result"]
        for row, own in zip(rows, made.check.layers):
            verdict = "WRONG" if not own.exact else "exact" if own.uses_rtl else "no part of the RTL"
            row += [own.rtl_cycles, own.simulated_busy, own.rtl_busy, verdict]
    yield from ("## The model", table(head, rows))


def _choice(choice: Choice) -> Iterator[str]:
    fitting = sorted((point for point in choice.tried if point.fits), key=lambda point: point.figures)
    yield "## How it was chosen"
    yield (
        f"The budget was {choice.budget.multipliers:,} multipliers for sums, and {shown(choice.budget.memory)} on "
        f"the chip. Of the designs within {CLOSE - 1:.0%} of the best, this is the smallest."
    )
    rows = (
        [
            text(title_of(point.candidate.design)) + ", **chosen**" * (point.candidate.design == choice.design),
            round(point.figures[0]),
            f"{point.figures[1]:,.2f}",
            "from simulation" if point.simulated else "from the screen",
            round(point.kge),
        ]
        for point in fitting
    )
    yield table(["Design", "Cycles", "Energy uJ", "Both are", "Chip kGE"], rows)


def _memory(memory: Memory, address: int) -> list[object]:
    size, width, banks = memory.size * memory.copies, memory.width * memory.copies, memory.banks
    return [memory.name, f"0x{address:08x}", size, width, banks or "assumed never to collide", 1 + memory.latency]


def _pins(made: Accelerator) -> Iterator[str]:
    groups: dict[str, list[str]] = {}
    for name, bits in made.pins.items():
        groups.setdefault(_PINS[name[:3]], []).append(f"`{name}`" + f" ({bits:,})" * (bits > 1))
    yield from (
        "## Ports",
        table(["Signals, with their bits", "Meaning"], ((", ".join(v), k) for k, v in groups.items())),
    )
    used = {name for unit in made.plan.units for job in unit.jobs for name in job.memories}
    chip = made.plan.chip
    if rows := [_memory(memory, chip.addresses[memory.name]) for memory in chip.memories if memory.name in used]:
        yield "The memories and the interconnect to them lie outside the RTL. Its cycles hold with these:"
        yield table(["Memory", "Address", "Bytes", "Bytes granted in a cycle", "Banks", "Cycles to answer"], rows)
        if any(chip.memory(name).host is None for name in used):
            yield "Where a field holds an offset, the unit adds the memory's address to it."


def _instructions(made: Accelerator) -> Iterator[str]:
    rows = (
        [text(own.name), f"0x{own.encoding.mask:08x}", f"0x{own.encoding.bits:08x}", own.cycles]
        for own in made.plan.instructions
        if own.encoding
    )
    yield "## Instructions"
    yield (
        "Each core needs a coprocessor of its own, on CV-X-IF 1.0 with three source registers, which come with the "
        "issue. The third must be the old value of rd, as CVA6 gives it for custom opcodes."
    )
    yield table(["Instruction", "Mask", "Bits", "Cycles"], rows)


def datasheet(made: Accelerator) -> str:
    plan, name = made.plan, text(PurePath(made.model).name)
    blocks = [
        f"# An accelerator for {name}",
        table(["", ""], ((key, text(value, 400)) for key, value in summary(made))),
    ]
    blocks.append(
        "`chip.py` describes the chip: give it to any verb with `-t`, and `edgewright compile` writes the firmware. "
        "`accelerator.v` is its RTL, with the top module `accelerator`. A kGE is a thousand NAND gates, of four "
        "transistors each. No clock rate is claimed: the RTL has not been timed in any technology."
    )
    blocks += [*_layers(made), *(_choice(made.choice) if made.choice else ()), *_pins(made)]
    private = {memory.name for memory in plan.chip.memories if memory.host is None}
    for number, unit in enumerate(plan.units):
        first_port = sum(lane.ports for earlier in plan.units[:number] for lane in earlier.lanes)
        blocks += of_unit(unit, made.design.description, first_port, private)
    blocks += _instructions(made) if plan.instructions else ()
    blocks += [
        "## The test bench",
        "`testbench.v` plays `vectors.txt` under random stalls, and compares every result. The vectors are the "
        "commands that the model launches, as far as their first MiB, and random ones of each other kind.",
        "```\nverilator --binary -j 0 -Wno-fatal -Wno-lint --top testbench testbench.v accelerator.v\n"
        "obj_dir/Vtestbench\n"
        "iverilog -g2005 -o bench testbench.v accelerator.v && vvp bench  # far slower\n```",
    ]
    return "\n\n".join(blocks) + "\n"

"""An accelerator's data sheet, in Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath

from edgewright.describe.fields import Field
from edgewright.describe.jobs import Job
from edgewright.describe.memory import Memory
from edgewright.describe.transports import Poll, Write
from edgewright.hardware import parts
from edgewright.hardware.accelerator import Accelerator
from edgewright.hardware.area import kge_of
from edgewright.hardware.choosing import CLOSE, Choice
from edgewright.hardware.exploring.designs import Design, shown
from edgewright.hardware.plans.units import Lane, UnitPlan
from edgewright.profile import printable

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


def _text(words: object, length: int = 90) -> str:
    return re.sub(r"([\\`*\[\]<>|&#]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9]))", r"\\\1", printable(str(words), length))


def _table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [head, ["---"] * len(head), *([f"{c:,}" if type(c) is int else str(c) for c in row] for row in rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def title_of(design: Design) -> str:
    settings = ", ".join(f"{name}={shown(value)}" for name, value in design.parameters)
    return design.description.name + f" ({settings})" * bool(settings)


def summary(made: Accelerator) -> list[tuple[str, str]]:
    profile, plan, area = made.profile, made.plan, made.area
    rows = [("Design", title_of(made.design))]
    if plan.units:
        sums, scaling = (sum(lane.multipliers(summing) for lane in plan.lanes) for summing in (True, False))
        rows.append(("Datapath", f"{sums:,} multiplier(s) for sums and {scaling:,} for scaling; {plan.ports:,} ports"))
    if plan.instructions:
        rows.append(("Coprocessor", f"{len(plan.instructions)} instruction(s)"))
    offloaded = f", {profile.offloaded:.1%} of MACs offloaded" * bool(plan.units)
    rows += [
        ("Speed, simulated", f"{profile.cycles:,} cycles{offloaded}"),
        ("Energy, estimated", f"{profile.energy_uj:,.2f} uJ an inference"),
        (
            "Area, estimated",
            f"{made.kge:,.0f} kGE of RTL, in a chip of {area.kge:,.0f} with {area.memories:,.0f} of memory",
        ),
    ]
    if found := made.synthesis:
        rows.append(
            (f"Area by {found.tool}", f"{found.kge:,.0f} kGE, {found.flip_flops:,} flip-flops, {found.latches} latches")
        )
    if made.check:
        simulated, measured = made.check.cycles
        wrong = next((layer.name for layer in made.check.layers if not layer.exact), "start-up")
        verdict = "every layer exact, also under stalls" if made.check.exact else f"WRONG from {printable(wrong)} on"
        if not made.check.uses_rtl:
            verdict = "the program never uses it, so this shows nothing"
        rows.append(("RTL under Verilator", f"{measured:,} cycles ({measured / simulated - 1:+.1%}); {verdict}"))
    return rows


def _layers(made: Accelerator) -> Iterator[str]:
    head, rows = ["#", "Layer", "Unit", "MACs", "Cycles, simulated"], list[list[object]]()
    for number, layer in enumerate(made.profile.layers):
        rows.append([number, _text(layer.name), layer.unit, layer.macs, layer.cycles])
    if made.check:
        head += ["With the RTL", "Units busy, simulated", "With the RTL", "Result"]
        for row, own in zip(rows, made.check.layers):
            verdict = "WRONG" if not own.exact else "exact" if own.uses_rtl else "no part of the RTL"
            row += [own.rtl_cycles, own.simulated_busy, own.rtl_busy, verdict]
    yield from ("## The model", _table(head, rows))


def _choice(choice: Choice) -> Iterator[str]:
    fitting = sorted((point for point in choice.tried if point.fits), key=lambda point: point.figures)
    yield "## How it was chosen"
    yield (
        f"The budget was {choice.budget.multipliers:,} multipliers for sums, and {shown(choice.budget.memory)} on "
        f"the chip. Of the designs within {CLOSE - 1:.0%} of the best, this is the smallest."
    )
    rows = (
        [
            _text(title_of(point.candidate.design)) + ", **chosen**" * (point.candidate.design == choice.design),
            round(point.figures[0]),
            f"{point.figures[1]:,.2f}",
            "simulated" if point.simulated else "estimated",
            round(point.kge),
        ]
        for point in fitting
    )
    yield _table(["Design", "Cycles", "Energy uJ", "Cycles are", "Chip kGE"], rows)


def _memory(memory: Memory, address: int) -> list[object]:
    size, width, banks = memory.size * memory.copies, memory.width * memory.copies, memory.banks
    return [memory.name, f"0x{address:08x}", size, width, banks or "assumed never to collide", 1 + memory.latency]


def _pins(made: Accelerator) -> Iterator[str]:
    groups: dict[str, list[str]] = {}
    for name, bits in made.pins.items():
        groups.setdefault(_PINS[name[:3]], []).append(f"`{name}`" + f" ({bits:,})" * (bits > 1))
    yield from (
        "## Ports",
        _table(["Signals, with their bits", "Meaning"], ((", ".join(v), k) for k, v in groups.items())),
    )
    used = {name for unit in made.plan.units for job in unit.jobs for name in job.memories}
    chip = made.plan.chip
    if rows := [_memory(memory, chip.addresses[memory.name]) for memory in chip.memories if memory.name in used]:
        yield "The memories and the interconnect to them lie outside the RTL. Its cycles hold with these:"
        yield _table(["Memory", "Address", "Bytes", "Bytes granted in a cycle", "Banks", "Cycles to answer"], rows)


def _steps(steps: Sequence[Poll | Write]) -> str:
    return ", then ".join(
        f"read 0x{step.offset:02x} until its bits 0x{step.mask:x} are 0x{step.until:x}"
        if isinstance(step, Poll)
        else f"write 0x{step.value:x} to 0x{step.offset:02x}"
        for step in steps
    )


def _fixed_bits(job: Job, word: str) -> str:
    found = ((n, *(bits >> 32 * n & 0xFFFF_FFFF for bits in (job.encoding.mask, job.encoding.bits))) for n in job.words)
    return ", ".join(f"{word}0x{4 * n:02x} & 0x{mask:x} = 0x{bits:x}" for n, mask, bits in found if mask)


def _field(name: str, field: Field, word: str) -> list[object]:
    number, low = divmod(field.bit, 32)
    kind = f"address in {field.points}" if field.points else field.element
    return [_text(name), f"{word}0x{4 * number:02x}", f"{low + field.element.bits - 1}:{low}", kind]


def _lane(lane: Lane, first_port: int, copying: bool) -> list[object]:
    fixed = {f"{field.name}={value}": None for duty in lane.duties for field, value in duty.fixed.items()}
    return [
        lane.name,
        ", ".join(_text(duty.job.name) for duty in lane.duties) + f"; only with {', '.join(fixed)}" * bool(fixed),
        f"{lane.multipliers(True)} + {lane.multipliers(False)}",
        f"{first_port} to {first_port + lane.ports - 1}" if lane.ports else "none",
        f"{kge_of(parts.of_lane(lane, copying)):,.1f}",
    ]


def _unit(plan: UnitPlan, first_port: int) -> Iterator[str]:
    bus, word = plan.bus, "byte " * bool(plan.bus.bits)
    launch = (
        f"write its {bus.bits // 32} words, lowest first, to" if bus.bits else "write its fields, and last the word at"
    )
    queued = f"{plan.depth} command(s) may be unfinished" + f", of the {bus.depth} described" * (plan.depth < bus.depth)
    yield f"## Unit {plan.unit.name}, at 0x{bus.base:08x}"
    yield (
        f"To launch a command, {_steps(bus.before)}{', then ' * bool(bus.before)}{launch} 0x{bus.start:02x}. "
        f"To wait for all, {_steps(bus.wait)}. {queued}; one more launch waits for its grant."
    )
    starts = [first_port + sum(lane.ports for lane in plan.lanes[:n]) for n in range(len(plan.lanes))]
    rows = (_lane(lane, start, plan.copies) for lane, start in zip(plan.lanes, starts))
    yield _table(["Lane", "Commands", "Multipliers: sums + scaling", "Memory ports", "kGE, estimated"], rows)
    for command in dict.fromkeys(job.command for job in plan.jobs):
        jobs = [job for job in plan.jobs if job.command == command]
        yield f"### {_text(command[1])}"
        yield "\n".join(f"- {_text(job.name)}: {_fixed_bits(job, word)}" for job in jobs)
        fields = (_field(name, own, word) for name, own in sorted(jobs[0].fields.items(), key=lambda pair: pair[1].bit))
        yield from [_table(["Field", "Word", "Bits", "Type"], fields)] * bool(jobs[0].fields)
        rules = dict.fromkeys(_text(rule.reason) for job in jobs for rule in job.requirements)
        yield from [f"Software must see to it that: {'; '.join(rules)}."] * bool(rules)


def _instructions(made: Accelerator) -> Iterator[str]:
    rows = (
        [_text(own.name), f"0x{own.encoding.mask:08x}", f"0x{own.encoding.bits:08x}", own.cycles]
        for own in made.plan.instructions
        if own.encoding
    )
    yield "## Instructions"
    yield (
        "Each core needs a coprocessor of its own, on CV-X-IF 1.0 with three source registers, which come with the "
        "issue. The third must be the old value of rd, as CVA6 gives it for custom opcodes."
    )
    yield _table(["Instruction", "Mask", "Bits", "Cycles"], rows)


def datasheet(made: Accelerator) -> str:
    plan, name = made.plan, _text(PurePath(made.model).name)
    blocks = [
        f"# An accelerator for {name}",
        _table(["", ""], ((key, _text(value, 400)) for key, value in summary(made))),
    ]
    blocks.append(
        "`chip.py` describes the chip: give it to any verb with `-t`, and `edgewright compile` writes the firmware. "
        "`accelerator.v` is its RTL, with the top module `accelerator`. A kGE is a thousand NAND gates, of four "
        "transistors each. No clock rate is claimed: the RTL has not been timed in any technology."
    )
    blocks += [*_layers(made), *(_choice(made.choice) if made.choice else ()), *_pins(made)]
    for number, unit in enumerate(plan.units):
        blocks += _unit(unit, sum(lane.ports for earlier in plan.units[:number] for lane in earlier.lanes))
    blocks += _instructions(made) if plan.instructions else ()
    blocks += [
        "## The test bench",
        "`testbench.v` plays `vectors.txt` while memory stalls at random, and compares every byte that is written. "
        "The vectors are the model's own commands, as far as the first MiB, and random ones of the other kinds.",
        "```\nverilator --binary -j 0 -Wno-fatal -Wno-lint --top testbench testbench.v accelerator.v\n"
        "obj_dir/Vtestbench\n"
        "iverilog -g2005 -o bench testbench.v accelerator.v && vvp bench  # far slower\n```",
    ]
    return "\n\n".join(blocks) + "\n"

"""How a unit on the bus is programmed, and what its ports do."""

import ast
import textwrap
from collections.abc import Container, Iterator, Sequence

from edgewright.catalogue import Description
from edgewright.describe.fields import Field
from edgewright.describe.jobs import Job
from edgewright.describe.transports import Poll, Write
from edgewright.hardware import parts
from edgewright.hardware.area import kge_of
from edgewright.hardware.plans.units import Lane, UnitPlan
from edgewright.hardware.sheets.markdown import table, text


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


def _field(name: str, field: Field, word: str, private: Container[str]) -> list[object]:
    number, low = divmod(field.bit, 32)
    kind = f"{'offset' if field.points in private else 'address'} in {field.points}" if field.points else field.element
    return [text(name), f"{word}0x{4 * number:02x}", f"{low + field.element.bits - 1}:{low}", kind]


def _lane(lane: Lane, copying: bool) -> list[object]:
    fixed = {f"{field.name}={value}": None for duty in lane.duties for field, value in duty.fixed.items()}
    return [
        lane.name,
        ", ".join(text(duty.job.name) for duty in lane.duties) + f"; only with {', '.join(fixed)}" * bool(fixed),
        f"{lane.multipliers(True)} + {lane.multipliers(False)}",
        f"{kge_of(parts.of_lane(lane, copying)):,.1f}",
    ]


def _ports(plan: UnitPlan, first: int) -> Iterator[list[object]]:
    """In the order in which a lane's circuit lists them."""
    for lane in plan.lanes:
        groups = [
            ("write results", lane.writers, [run for nest in lane.nests(False) for run in nest.stores], "any number")
        ]
        for summing, title in (True, "read for sums"), (False, "read for results"):
            runs = [fetch.run for nest in lane.nests(summing) for fetch in nest.fetches]
            groups.append((title, lane.readers(summing), runs, str(lane.depth(summing))))
        for title, count, runs, unanswered in (group for group in groups if group[1]):
            memories = " or ".join(dict.fromkeys(run.memory.name for run in runs))
            yield [f"{first} to {first + count - 1}", lane.name, title, memories, unanswered]
            first += count


def _source(job: Job, description: Description) -> Iterator[str]:
    """A command's body says what its fields mean, and how its operands are laid out."""
    file, _, line = job.origin.rpartition(":")
    functions = (node for node in ast.walk(ast.parse(description.text)) if isinstance(node, ast.FunctionDef))
    for node in functions if file == description.path.name else ():
        if int(line) == min([node.lineno, *(own.lineno for own in node.decorator_list)]):
            lines = description.text.decode("utf-8", "replace").splitlines()[node.lineno - 1 : node.end_lineno]
            yield textwrap.indent(textwrap.dedent("\n".join(lines)), "    ")
            return
    yield f"It is described at {text(job.origin)}."


def of_unit(plan: UnitPlan, description: Description, first_port: int, private: Container[str]) -> Iterator[str]:
    bus, word = plan.bus, "byte " * bool(plan.bus.bits)
    launch = (
        f"write its {bus.bits // 32} words, lowest first, to" if bus.bits else "write its fields, and last the word at"
    )
    queued = f"{plan.depth} command(s) may be unfinished" + f", of the {bus.depth} described" * (plan.depth < bus.depth)
    yield f"## Unit {plan.unit.name}, at 0x{bus.base:08x}"
    yield (
        f"To launch a command, {_steps(bus.before)}{', then ' * bool(bus.before)}{launch} 0x{bus.start:02x}. "
        f"To wait for all, {_steps(bus.wait)}. {queued}."
    )
    rows = [_lane(lane, plan.copies) for lane in plan.lanes]
    rest = kge_of(parts.of_unit(plan)) - sum(kge_of(parts.of_lane(lane, plan.copies)) for lane in plan.lanes)
    rows.append(["", "the registers and the queue", "", f"{rest:,.1f}"])
    yield table(["Lane", "Commands", "Multipliers: sums + scaling", "kGE, estimated"], rows)
    yield table(
        ["Memory ports", "Lane", "They", "In", "Requests that each may leave unanswered"], _ports(plan, first_port)
    )
    for command in dict.fromkeys(job.command for job in plan.jobs):
        jobs = [job for job in plan.jobs if job.command == command]
        yield from (
            f"### {text(command[1])}",
            *_source(jobs[0], description),
            "The bits that choose it, and its variant:",
        )
        yield "\n".join(f"- {text(job.name)}: {_fixed_bits(job, word)}" for job in jobs)
        placed = sorted(jobs[0].fields.items(), key=lambda pair: pair[1].bit)
        fields = (_field(name, own, word, private) for name, own in placed)
        yield from [table(["Field", "Word", "Bits", "Type"], fields)] * bool(jobs[0].fields)
        rules = dict.fromkeys(text(rule.reason) for job in jobs for rule in job.requirements)
        yield from [f"Software must see to it that: {'; '.join(rules)}."] * bool(rules)

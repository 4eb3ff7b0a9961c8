"""A Verilog test bench that needs nothing of ours, and its vectors: the model's own commands, and their results."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from edgewright.artifact import Artifact
from edgewright.benches import traces, vectors
from edgewright.benches.recording import recorded
from edgewright.describe.chip import Chip
from edgewright.hardware.plans.units import Plan, UnitPlan

VERSION = 1
_END, _BLANK, _SET, _EXPECT, _COMPARE, _WRITE, _POLL, _COMMAND, _EXECUTE = range(9)  # as in testbench.v
_MOST_BYTES = 1 << 20  # that one unit's commands set and expect, beyond what its first command does


def _shortened(events: Sequence[traces.Event]) -> Iterator[traces.Event]:
    size, first = 0, None
    for event in events:
        yield event
        size += len(event.get("bytes", "")) // 2
        if event["do"] == "compare" and size > (first := first or size) + _MOST_BYTES:
            return


def _step(event: traces.Event, base: int) -> Sequence[int]:
    match event["do"]:
        case "set" | "expect":
            content = bytes.fromhex(event["bytes"])
            return _SET if event["do"] == "set" else _EXPECT, event["address"], len(content), *content
        case "write":
            return _WRITE, base + event["offset"], event["value"]
        case "poll":
            return _POLL, base + event["offset"], event["mask"], event["until"]
        case "execute":
            return _COMMAND, _EXECUTE, *(event[name] for name in ("word", "rs1", "rs2", "rd", "result"))
    return [{"command": _COMMAND, "compare": _COMPARE, "reset": _COMPARE}[event["do"]]]


def _windows(plan: Plan, events: Sequence[traces.Event]) -> list[tuple[int, int]]:
    """Of each memory, the first address and the bytes that the vectors come to."""
    ends: dict[str, int] = {}
    for event in (event for event in events if "bytes" in event):
        ends[event["memory"]] = max(ends.get(event["memory"], 0), event["address"] + len(event["bytes"]) // 2)
    # A result may equal what was there before, and then no vector names it.
    sizes = {name: end - plan.chip.addresses[name] + 4096 for name, end in ends.items()}
    return [
        (plan.chip.addresses[name], min(size, (own := plan.chip.memory(name)).size * own.copies))
        for name, size in sizes.items()
    ]


def _declared(name: str, bits: int) -> str:
    vector = f" [{bits - 1}:0]" * (bits > 1 or name.startswith("mem_"))
    return f"  wire{vector} {name};" if name.endswith("_o") else f"  reg{vector} {name} = 0;"


def _bench(plan: Plan, pins: Mapping[str, int], windows: Sequence[tuple[int, int]]) -> str:
    places, start = [], 0
    for address, size in windows:
        places.append(f"      if (address - 32'h{address:08x} < {size}) place = {start} + address - 32'h{address:08x};")
        start += size
    parts = {
        "PORTS": plan.ports,
        "BYTES": max(start, 1),
        "VERSION": VERSION,
        "PINS": "\n".join(_declared(name, bits) for name, bits in pins.items()),
        "CONNECTIONS": ",\n".join(f"      .{name}({name})" for name in pins),
        "PLACES": "\n".join(places),
    }
    text = Path(__file__).with_name("testbench.v").read_text("utf-8")
    for name, part in parts.items():
        text = text.replace(f"@{name}@", str(part))
    return "`define ON_BUS\n" * bool(plan.units) + "`define INSTRUCTIONS\n" * bool(plan.instructions) + text


def _random_commands(unit: UnitPlan, chip: Chip, played: Collection[object]) -> Iterator[traces.Event]:
    """Of the kinds that the model does not use. Engines are left out, as they take only some sizes and rings."""
    for job in (job for job in unit.jobs if job.name not in played and not unit.unit.engines):
        if not any(view.ring for view in job.views.values()):
            yield from vectors.of_job(job, chip).events


def bench_files(plan: Plan, pins: Mapping[str, int], artifact: Artifact) -> dict[str, bytes]:
    """Each unit's commands are played in turn, and each to its end before the next."""
    traced, steps, events = recorded(artifact, plan.chip), list[Sequence[int]](), list[traces.Event]()
    for unit in plan.units:
        own = [*_shortened(traced[unit.unit.name])]
        events += (own := [*own, *_random_commands(unit, plan.chip, {event.get("name") for event in own})])
        steps += [[_BLANK], *(_step(event, unit.bus.base) for event in own)]
    for command in plan.instructions:
        steps += (_step(event, 0) for event in vectors.of_instruction(command, plan.chip).events)
    lines = (" ".join(f"{number:x}" for number in step) + "\n" for step in ([VERSION], *steps, [_END]))
    return {"testbench.v": _bench(plan, pins, _windows(plan, events)).encode(), "vectors.txt": "".join(lines).encode()}

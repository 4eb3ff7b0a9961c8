"""A trace: all that one unit sees and does, as lines of JSON. docs/benches.md gives the format."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from edgewright.describe.chip import Chip
from edgewright.describe.jobs import Job
from edgewright.describe.transports import Poll, Transport, Write
from edgewright.describe.units import Unit
from edgewright.ir.elements import Array
from edgewright.simulator.machine import UNWRITTEN

Event = dict[str, Any]
VERSION = 1


def on_bus(chip: Chip) -> list[Unit]:
    return [unit for unit in chip.units if isinstance(unit.transport, Transport)]


def bus_of(unit: Unit) -> Transport:
    assert isinstance(unit.transport, Transport)
    return unit.transport


def memories_of(unit: Unit) -> set[str]:
    own = getattr(unit, "memory", None)  # a fabric's
    return {own.name} if own else {name for job in unit.jobs for name in job.memories}


def inner_memories(chip: Chip, unit: Unit) -> set[str]:
    """Those that nothing else reaches, and that RTL would have inside it."""
    others = {name for other in chip.units if other is not unit for name in memories_of(other)}
    return {name for name in memories_of(unit) - others if chip.memory(name).host is None}


def step_event(step: Poll | Write) -> Event:
    if isinstance(step, Poll):
        return {"do": "poll", "offset": step.offset, "mask": step.mask, "until": step.until}
    return {"do": "write", "offset": step.offset, "value": step.value}


def launching(job: Job, bus: Transport, bits: int) -> list[Event]:
    """A whole command, with every word written."""
    numbers = range(bus.bits // 32) if bus.bits else [*(n for n in job.words if n != bus.start // 4), bus.start // 4]
    words = (Write(bus.start if bus.bits else 4 * n, bits >> 32 * n & 0xFFFF_FFFF) for n in numbers)
    return [*map(step_event, (*bus.before, *words))]


def command_event(job: Job, fields: Sequence[int], **more: object) -> Event:
    return {"do": "command", "name": job.name, "fields": dict(zip(job.fields, fields)), **more}


def runs_of(do: str, chip: Chip, memory: str, content: Array, places: Array) -> Iterator[Event]:
    """The bytes at these sorted places, with neighbours together."""
    for run in np.split(places, np.flatnonzero(np.diff(places) > 1) + 1) if places.size else ():
        address = chip.addresses[memory] + int(run[0])
        yield {"do": do, "memory": memory, "address": address, "bytes": content[run].tobytes().hex()}


def trace_file(chip: Chip, unit: Unit, events: Sequence[Event]) -> bytes:
    inner, own = inner_memories(chip, unit), (m for m in chip.memories if m.name in memories_of(unit))
    memories = {
        m.name: {"address": chip.addresses[m.name], "size": m.size * m.copies, "inner": m.name in inner} for m in own
    }
    head = {"unit": unit.name, "base": bus_of(unit).base, "memories": memories, "blank": UNWRITTEN}
    return _lines(chip, head, events)


def _lines(chip: Chip, head: Mapping[str, object], events: Sequence[Event]) -> bytes:
    first = {"format": "edgewright trace", "version": VERSION, "target": chip.name, **head}
    return "".join(json.dumps(line) + "\n" for line in (first, *events)).encode()


def files_of(chip: Chip, events: Mapping[str, Sequence[Event]]) -> dict[str, bytes]:
    """`events` are by unit, and may have the core's."""
    units = {unit.name: unit for unit in chip.units}
    return {
        f"{name}.jsonl": trace_file(chip, units[name], own) if name in units else _lines(chip, {}, own)
        for name, own in events.items()
        if own
    }


def from_outside(chip: Chip, unit: Unit, events: Sequence[Event]) -> list[Event]:
    """The vectors that need no memory inside the unit filled or read."""
    starts, inner = [n for n, event in enumerate(events) if event["do"] == "reset"], inner_memories(chip, unit)
    vectors = (events[start:end] for start, end in zip(starts, [*starts[1:], len(events)]))
    return [event for own in vectors if inner.isdisjoint(e.get("memory") for e in own) for event in own]

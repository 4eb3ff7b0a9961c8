"""From its launch until it is waited for, a command owns what it touches.

Spans of bytes are compared for every turn of the driver's loops at once, and an overlap is then confirmed byte by
byte. Lanes of one unit that pass tokens are left to the simulator, which traps the same faults as they happen.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from edgewright.analysis.places import ARENA, STATE, Place
from edgewright.codegen.drivers import job_of
from edgewright.describe.chip import Chip
from edgewright.describe.jobs import Job
from edgewright.describe.tracing import field_value
from edgewright.describe.units import CORES
from edgewright.ir.elements import Array
from edgewright.ir.evaluate import evaluate
from edgewright.ir.loops import Await, Code, Launch, Store, Task, statements
from edgewright.ir.scalar import ZERO, Expr, axis, maximum, minimum
from edgewright.ir.tensors import guard_of, index_of, read
from edgewright.ir.traverse import reads, substitute, total, walk
from edgewright.races.walking import Race, Scope, located

_MOST_CONFIRMED, _MOST_PAIRS = 8, 1 << 22
_NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True)
class _Use:
    """One operand of one statement, each time that it runs."""

    unit: str
    lane: str
    title: str
    memory: str
    name: str
    writes: bool
    times: Array
    starts: Array
    ends: Array
    exact: Callable[[int], Array | None] | None = None  # the bytes of one of those times, if they are not all

    def bytes_at(self, number: int) -> Array | None:
        return self.exact(number) if self.exact else np.arange(self.starts[number], self.ends[number])


class _Driver:
    """The linker places the arena, the state and the caller's buffers, so here they simply follow each other."""

    def __init__(self, chip: Chip, places: Mapping[str, Place], sizes: Mapping[object, int]) -> None:
        self.chip, self.places = chip, places
        blocks = dict.fromkeys(b for b, _ in places.values() if b in (ARENA, STATE) or not isinstance(b, str))
        ends = itertools.accumulate((-(-sizes[block] // 64) * 64 for block in blocks), initial=0)
        self.bases: dict[object, int] = dict(zip(blocks, ends))

    def spot(self, name: str) -> tuple[str, int]:
        block, offset = self.places[name]
        return (self.chip.data_memory.name, self.bases[block] + offset) if block in self.bases else (str(block), offset)

    def each_time(self, expr: Expr, scope: Scope) -> Array:
        known = {part: self._address(part) for part in walk(expr) if part.op == "address"}
        return np.asarray(evaluate(expr, scope.loops, bound=known)[evaluate(scope.condition, scope.loops) != 0])

    def _address(self, address: Expr) -> int:
        tensor, base, _ = address.attr
        return int(base) + (self.spot(tensor.name)[1] if tensor.data is None else 0)

    def of_task(self, task: Task, scope: Scope, times: Array) -> Iterator[_Use]:
        inside = list(statements(task.body))
        written = {statement.tensor for statement in inside if isinstance(statement, Store)}
        by_hand = any(isinstance(statement, Launch) for statement in inside)
        for pointer in (pointer for pointer in task.pointers if pointer.buffer.data is None and not by_hand):
            memory, base = self.spot(name := pointer.buffer.name)
            starts = base + self.each_time(scope.spelled(pointer.offset), scope)
            ends = starts + pointer.tensor.nbytes + pointer.spacing * task.core.hi
            yield _Use(CORES, CORES, "the cores", memory, name, pointer.tensor in written, times, starts, ends)

    def of_launch(self, launch: Launch, job: Job, scope: Scope, times: Array) -> Iterator[_Use]:
        fields = {field_value(*field): scope.spelled(value) for field, value in zip(job.fields.items(), launch.fields)}
        written, unit = {kernel.output.name for kernel in job.kernels}, CORES if job.function else job.unit
        for view_name, view in job.views.items():
            offset = substitute(view.offset, fields)
            tensors = [part.attr[0] for part in walk(offset) if part.op == "address"]
            private = not tensors and self.chip.memory(view.memory).host is None
            if any(tensor.data is not None for tensor in tensors) or (private and _orders_itself(self.chip, job.unit)):
                continue
            reaches = [(size - 1) * stride for size, stride in zip(view.bounds, view.strides)]
            low, high = (total(side(reach, ZERO) for reach in reaches) for side in (minimum, maximum))
            bits = (low * view.element.bits, (high + 1) * view.element.bits + 7)
            starts, ends = (self.each_time(offset + (substitute(end, fields) >> 3), scope) for end in bits)
            exact = partial(self._exactly, job, view_name, fields, scope)
            if view.ring and (size := substitute(view.ring[1], fields)) is not ZERO:
                starts, exact = self.each_time(substitute(view.ring[0], fields), scope), None  # type: ignore[assignment]
                ends = starts + self.each_time(size, scope)
            title, name = f"{job.unit}'s {job.name}", next((tensor.name for tensor in tensors), view.memory)
            yield _Use(unit, job.lane, title, view.memory, name, view_name in written, times, starts, ends, exact)

    def _exactly(self, job: Job, name: str, fields: Mapping[Expr, Expr], scope: Scope, number: int) -> Array | None:
        values = {field: int(self.each_time(value, scope)[number]) for field, value in fields.items()}
        extents = {index: substitute(extent, values).lo for index, extent in job.extents.items()}
        values |= {index: axis(index.name, max(extent, 1)) for index, extent in extents.items()}  # type: ignore[misc]
        view, found = job.views[name], [np.zeros(0, np.int64)]
        for kernel in job.kernels:
            for access in (read(kernel.output, kernel.index), *reads(kernel.value, *kernel.index)):
                if access.attr.name != name:
                    continue
                cell = total(position * stride for position, stride in zip(index_of(access), view.strides))
                place = substitute(view.offset + (cell * view.element.bits >> 3), values)
                guard = substitute(guard_of(access), values)
                if not (place.plain and guard.plain):
                    return None
                axes = sorted(place.free | guard.free, key=lambda index: index.name)
                firsts = evaluate(place, axes)[evaluate(guard, axes) != 0]
                found.append(np.add.outer(np.unique(firsts), range(view.element.bytes_for(1))).ravel())
        return np.concatenate(found)


def _orders_itself(chip: Chip, unit: str) -> bool:
    """By tokens, or by its engines' interlocks."""
    return bool(getattr(chip.unit(unit).transport, "tokens", ()) or chip.unit(unit).engines)


def _require_apart(running: _Use, until: Array, other: _Use) -> None:
    """`until` is when each of the first's commands is waited for."""
    if running.starts.min() >= other.ends.max() or other.starts.min() >= running.ends.max():
        return
    first, last = np.searchsorted(other.times, running.times, "right"), np.searchsorted(other.times, until)
    counts = np.maximum(last - first, 0)
    counts = np.where(np.cumsum(counts) <= _MOST_PAIRS, counts, np.minimum(counts, 1))
    ours = np.repeat(np.arange(counts.size), counts)
    theirs = np.arange(ours.size) - np.repeat(np.cumsum(counts) - counts, counts) + first[ours]
    overlapping = (running.starts[ours] < other.ends[theirs]) & (other.starts[theirs] < running.ends[ours])
    pairs = np.flatnonzero(overlapping)
    for pair in pairs[:: -(-pairs.size // _MOST_CONFIRMED) or 1]:
        own, others = running.bytes_at(ours[pair]), other.bytes_at(theirs[pair])
        if own is not None and others is not None and np.isin(own, others).any():
            doing, does = ("writ" if use.writes else "read" for use in (running, other))
            raise Race(
                f"{running.title} may still be {doing}ing {running.name} in {running.memory} when {other.title} "
                f"start{'s' * (other.unit != CORES)} {does}ing it, with no wait for {running.unit} between"
            )


def waits_in(
    body: Sequence[Code], chip: Chip, places: Mapping[str, Place], sizes: Mapping[object, int]
) -> dict[str, int]:
    """How often the driver waits for each unit, and for the cores at the barrier. Raises `Race`."""
    driver, uses, waits, launches = _Driver(chip, places, sizes), list[_Use](), dict[str, list[Array]](), []
    for statement, scope in located(body, Scope(), timed=True):
        if not isinstance(statement, Await | Task | Launch) or not (times := driver.each_time(scope.time, scope)).size:
            continue
        if isinstance(statement, Await):
            waits.setdefault(statement.unit, []).append(times)
        elif isinstance(statement, Task):
            waits.setdefault(CORES, []).extend([times] * (statement.core.extent > 1))
            uses += driver.of_task(statement, scope, times)
        else:
            uses += driver.of_launch(statement, job := job_of(statement, chip), scope, times)
            launches += [(job, times.max())] * (not job.function)
    ordered = {unit.name: np.sort(np.concatenate([*waits.get(unit.name, ()), [_NEVER]])) for unit in chip.units}
    for running in (use for use in uses if use.unit != CORES):
        until = ordered[running.unit][np.searchsorted(ordered[running.unit], running.times)]
        for other in (use for use in uses if use.memory == running.memory and (use.writes or running.writes)):
            if other.unit != running.unit or not (other.lane == running.lane or _orders_itself(chip, other.unit)):
                _require_apart(running, until, other)
    for job, time in launches:
        if ordered[job.unit][np.searchsorted(ordered[job.unit], time)] == _NEVER:
            raise Race(f"it ends with no wait for {job.unit}'s {job.name}")
    return {unit: count for unit, times in waits.items() if (count := sum(part.size for part in times))}

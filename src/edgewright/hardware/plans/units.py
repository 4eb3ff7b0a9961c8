"""A unit as the lanes that run its commands. What cannot become RTL is refused here."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from edgewright.analysis.widths import full_width, whole, widths
from edgewright.describe.chip import Chip
from edgewright.describe.engines import Pool
from edgewright.describe.fabric import Fabric
from edgewright.describe.instructions import Command, Insn
from edgewright.describe.jobs import Job
from edgewright.describe.memory import Memory
from edgewright.describe.tracing import Layout
from edgewright.describe.transports import Transport
from edgewright.describe.units import Unit
from edgewright.errors import TargetError
from edgewright.hardware.plans.nests import Nest, is_product, needed_bits
from edgewright.hardware.plans.spans import Span, spans_of
from edgewright.hardware.plans.unrolling import as_logic
from edgewright.hardware.plans.work import Work, work_of
from edgewright.ir.loops import Launch
from edgewright.ir.scalar import Expr, Kind, node
from edgewright.ir.tensors import index_of
from edgewright.ir.traverse import live_reads, reads, rewrite, substitute, walk
from edgewright.matching.refusal import Refused
from edgewright.simulator.table import result_of

MOST_LANES, MOST_ENTRIES, MOST_QUEUED = 1024, 1024, 32
_LEAST_DEPTH = 4  # a beat is asked for, granted, answered and used


@dataclass(frozen=True, eq=False)
class Duty:
    """A job of a lane. An engine that is built for a model has some of its fields `fixed`."""

    job: Job
    work: Work
    fixed: Mapping[Expr, int]


@dataclass(frozen=True, eq=False)
class Lane:
    name: str
    engine: int | None
    duties: tuple[Duty, ...]

    def nests(self, summing: bool) -> list[Nest]:
        """Those of one kind never run at once, so they share ports and multipliers."""
        found = (duty.work.summing if summing else duty.work.finishing for duty in self.duties)
        return list(dict.fromkeys(nest for nest in found if nest))

    @cached_property
    def bits(self) -> dict[Expr, int]:
        return needed_bits([*self.nests(True), *self.nests(False)], [whole(d.work.is_empty) for d in self.duties])

    @cached_property
    def fields(self) -> list[Expr]:
        own = (duty.job.value_of(name) for duty in self.duties for name in duty.job.fields)
        return [field for field in dict.fromkeys(own) if field in self.bits]

    @cached_property
    def settings(self) -> list[Expr]:
        """The values that the fields alone decide, operands first."""
        nests = [*self.nests(True), *self.nests(False)]
        moving = {expr for nest in nests for expr, stages in nest.known_after.items() if stages >= 0}
        return [expr for expr in self.bits if expr not in moving]

    @cached_property
    def sums(self) -> list[Expr]:
        held = {register for summing in (True, False) for nest in self.nests(summing) for register in nest.sums}
        return [expr for expr in self.bits if expr in held]

    def readers(self, summing: bool) -> int:
        return max((sum(fetch.run.words for fetch in nest.fetches) for nest in self.nests(summing)), default=0)

    @property
    def writers(self) -> int:
        return max((sum(run.words for run in nest.stores) for nest in self.nests(False)), default=0)

    @property
    def ports(self) -> int:
        return self.readers(True) + self.readers(False) + self.writers

    def depth(self, summing: bool) -> int:
        """The beats that must be under way to hide its memories' latency."""
        slowest = max((f.run.memory.latency for nest in self.nests(summing) for f in nest.fetches), default=0)
        return 1 << (min(slowest, 60) + _LEAST_DEPTH - 1).bit_length()

    def multipliers(self, summing: bool) -> int:
        return max((sum(map(nest.is_multiplier, nest.known_after)) for nest in self.nests(summing)), default=0)


@dataclass(frozen=True, eq=False)
class UnitPlan:
    unit: Unit
    bus: Transport
    lanes: tuple[Lane, ...]
    spans: Mapping[Job, tuple[list[Span], list[Span]]]  # where engines wait for each other by themselves

    @property
    def depth(self) -> int:
        """A shallower queue only holds the core up sooner."""
        return min(self.bus.depth, MOST_QUEUED)

    @property
    def copies(self) -> bool:
        """Whether a command is kept apart from the registers, which may change while it runs."""
        return self.bus.latched or self.bus.contexts == 2

    @property
    def jobs(self) -> list[Job]:
        return list(dict.fromkeys(duty.job for lane in self.lanes for duty in lane.duties))

    @property
    def memories(self) -> list[Memory]:
        return list(dict.fromkeys(span.memory for sides in self.spans.values() for side in sides for span in side))

    @cached_property
    def span_bits(self) -> dict[Expr, int]:
        return widths(whole(end) for sides in self.spans.values() for side in sides for s in side for end in s[1:])

    @cached_property
    def queued_mask(self) -> int:
        """The bits of a command that its lane needs."""
        pairs = ((lane, duty.job, name) for lane in self.lanes for duty in lane.duties for name in duty.job.fields)
        parts = ((1 << lane.bits.get(job.value_of(name), 0)) - 1 << job.fields[name].bit for lane, job, name in pairs)
        return _union([*parts, *(job.encoding.mask for job in self.jobs)])

    @cached_property
    def register_mask(self) -> int:
        fields = (operand.mask for job in self.jobs for operand in job.fields.values())
        return _union([self.queued_mask, self.bus.reserved * bool(self.bus.tokens), *fields])


def _union(masks: Iterable[int]) -> int:
    found = 0
    for mask in masks:
        found |= mask
    return found


@dataclass(frozen=True, eq=False)
class Plan:
    chip: Chip
    units: tuple[UnitPlan, ...]
    instructions: Mapping[Command, Expr]  # each one's result
    names: tuple[str, ...]  # of all its units

    @property
    def lanes(self) -> list[Lane]:
        return [lane for unit in self.units for lane in unit.lanes]

    @property
    def ports(self) -> int:
        return sum(lane.ports for lane in self.lanes)


def lanes_in(job: Job) -> int:
    used = set(walk(*(part for kernel in job.kernels for part in (kernel.value, *kernel.index))))
    return math.prod(min(count, index.extent) for index, count in job.lanes.items() if index in used)


def _require_buildable(job: Job) -> None:
    if job.actual or job.is_real:
        raise Refused("it approximates, and only exact commands have one right circuit")
    if job.loop or len(job.kernels) > 1:
        raise Refused("it has steps, or several assignments; make each a command of its own")
    parts = walk(*(part for kernel in job.kernels for part in (kernel.value, *kernel.index)))
    if any(part.real for part in parts):
        raise Refused("it computes with floats")
    if (lanes := lanes_in(job)) > MOST_LANES:
        raise Refused(f"it has {lanes:,} lanes, and {MOST_LANES:,} is the most")
    if any(table.attr.size > MOST_ENTRIES for table in reads(*parts) if table.attr.data):
        raise Refused(f"it looks up a table of more than {MOST_ENTRIES:,} entries; put that in a memory")


def _specialised(job: Job, fixed: Mapping[Expr, int]) -> Job:
    def known(expr: Expr) -> Expr:
        return substitute(expr, fixed)

    def setting(expr: Expr) -> Expr:
        return as_logic(known(expr))

    def layout(view: Layout) -> Layout:
        parts = {name: tuple(map(setting, getattr(view, name))) for name in ("shape", "strides", "bounds", "ring")}
        owner = None if view.owner is None else setting(view.owner)
        return replace(view, offset=setting(view.offset), owner=owner, **parts)  # type: ignore[arg-type]

    if any(known(lanes).op != "const" for lanes in job.sized.values()):
        raise Refused("its lanes change from one launch to the next")
    return replace(
        job,
        kernels=tuple(kernel.mapped(known) for kernel in job.kernels),
        extents={index: setting(extent) for index, extent in job.extents.items()},
        lanes={**job.lanes, **{index: known(lanes).lo for index, lanes in job.sized.items()}},
        views={name: layout(view) for name, view in job.views.items()},
    )


def _shape_of(job: Job, launches: Sequence[Launch]) -> dict[Expr, int]:
    """The sizes that all these launches share. Addresses and numbers from training stay free."""
    sizes = [part for view in job.views.values() for part in (*view.shape, *view.strides, *view.ring[1:])]
    positions = [at for kernel in job.kernels for access in live_reads(kernel.value) for at in index_of(access)]
    shaping = set(walk(*job.extents.values(), *job.sized.values(), *sizes, *positions))
    columns = zip(map(job.value_of, job.fields), zip(*(launch.fields for launch in launches)))
    return {f: given[0].lo for f, given in columns if f in shaping and len({*given}) == 1 and given[0].op == "const"}


def _duty(job: Job, chip: Chip, fixed: Mapping[Expr, int]) -> Duty:
    try:
        _require_buildable(own := _specialised(job, fixed))
        return Duty(job, work_of(own, chip), fixed)
    except Refused as refusal:
        raise TargetError(f"{job.name} ({job.origin}) of {job.unit} cannot become RTL: {refusal}") from None


def _engine_of(job: Job, launch: Launch) -> int:
    assert job.engine is not None
    return substitute(job.engine, dict(zip(map(job.value_of, job.fields), launch.fields))).lo


def _lanes(unit: Unit, chip: Chip, launches: Sequence[Launch]) -> list[Lane]:
    """A pool has only the engines that the model's launches use."""
    duties: dict[tuple[str, int | None], list[Duty]] = {}
    for job in unit.jobs:
        if job.engine is None:
            duties.setdefault((job.lane, None), []).append(_duty(job, chip, {}))
        elif isinstance(unit.engines, Pool):
            own = [launch for launch in launches if (launch.unit, launch.job) == (unit.name, job.name)]
            for engine in sorted({_engine_of(job, launch) for launch in own}):
                fixed = _shape_of(job, [launch for launch in own if _engine_of(job, launch) == engine])
                duties.setdefault((job.lane, engine), []).append(_duty(job, chip, fixed))
        else:
            assert unit.engines is not None
            duty = _duty(job, chip, {})
            for engine in range(unit.engines.count):
                duties.setdefault((job.lane, engine), []).append(duty)
    lanes = [Lane(unit.lane_of(name, engine or 0), engine, tuple(own)) for (name, engine), own in duties.items()]
    return sorted(lanes, key=lambda lane: unit.lanes.index(lane.name))


def unit_plan(unit: Unit, chip: Chip, launches: Sequence[Launch] = ()) -> UnitPlan:
    if isinstance(unit, Fabric) or not isinstance(unit.transport, Transport):
        kind = "a fabric, which is configured and not commanded" if isinstance(unit, Fabric) else "software"
        raise TargetError(f"{unit.name} cannot become RTL: it is {kind}")
    lanes = _lanes(unit, chip, launches)
    interlocked = unit.jobs if unit.engines and len(lanes) > 1 else ()
    return UnitPlan(unit, unit.transport, tuple(lanes), {job: spans_of(job, chip) for job in interlocked})


def instruction_plans(units: Sequence[Unit]) -> dict[Command, Expr]:
    for unit in units:
        if not isinstance(unit.transport, Insn):
            raise TargetError(f"{unit.name} cannot become RTL: its instructions are a processor's own")
    found = {}
    for command in (command for unit in units for command in unit.commands):
        try:
            found[command] = as_logic(result_of(command))
        except Refused as refusal:
            raise TargetError(f"{command.name} ({command.origin}) cannot become RTL: {refusal}") from None
    return _with_common_multipliers(found)


def _with_common_multipliers(results: Mapping[Command, Expr]) -> dict[Command, Expr]:
    """Where products of one size differ in their signs, all take signed factors of one more bit, and so can share."""

    def sizes(product: Expr) -> tuple[int, ...]:
        return tuple(map(full_width, product.args))

    products = [expr for expr in walk(*results.values()) if is_product(expr)]
    signs = {(sizes(expr), tuple(arg.lo < 0 for arg in expr.args)) for expr in products}
    mixed = {size for size, count in Counter(size for size, _ in signs).items() if count > 1}

    def widened(expr: Expr) -> Expr:
        if not is_product(expr) or sizes(expr) not in mixed:
            return expr
        kinds = (Kind(-(1 << bits), (1 << bits) - 1) for bits in sizes(expr))
        factors = tuple(node("late", (arg,), kind, kind, constant=False) for arg, kind in zip(expr.args, kinds))
        return node("mul", factors, None, expr.kind, constant=False)

    return {command: rewrite(result, after=widened) for command, result in results.items()}


def plan_of(chip: Chip, names: Sequence[str] = (), launches: Sequence[Launch] = ()) -> Plan:
    """Of the named units. By default, of those on the bus; and if there are none, of the core's instructions."""
    known = {unit.name: unit for unit in (*chip.units, *chip.core.units)}
    for name in (name for name in names if name not in known):
        raise TargetError(f"{chip.name} has no unit {name!r}; it has {', '.join(known) or 'none'}")
    on_bus = [unit for unit in chip.units if isinstance(unit.transport, Transport)]
    if not (units := [known[name] for name in dict.fromkeys(names)] or on_bus or list(chip.core.units)):
        raise TargetError(f"{chip.name} has no unit to make RTL of: describe one, or leave the target out")
    plans = tuple(unit_plan(unit, chip, launches) for unit in units if not unit.in_core)
    instructions = instruction_plans([unit for unit in units if unit.in_core])
    return Plan(chip, plans, instructions, tuple(unit.name for unit in units))

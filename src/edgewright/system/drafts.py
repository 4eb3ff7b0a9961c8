"""One layer's plans and buffers, until they are written as its driver."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from xdsl.ir import SSAValue

from edgewright.analysis.ranges import points
from edgewright.describe.units import CORES, Unit
from edgewright.errors import TargetError
from edgewright.goals import Goals
from edgewright.ir import nn
from edgewright.ir.elements import u8
from edgewright.ir.kernel import Kernel, Statement, Steps, kernels
from edgewright.ir.layers import Body, LayerOp, root_of
from edgewright.ir.loops import Code, Launch, Task, map_code, nested, statements
from edgewright.ir.naming import first_source
from edgewright.ir.scalar import Expr, const, reduce_axes
from edgewright.ir.tensors import Tensor, address_of
from edgewright.ir.traverse import reads, reductions, rewrite
from edgewright.matching.places import Places
from edgewright.matching.refusal import Refused
from edgewright.matching.residents import Residents
from edgewright.system.calibration import Calibration
from edgewright.system.gains import calibrated
from edgewright.system.hardware import Hardware
from edgewright.system.homes import Homes
from edgewright.system.nests import Nest
from edgewright.system.offloading import OnUnit
from edgewright.system.pipelines.driver import HELD
from edgewright.system.plans import Plan, Planner
from edgewright.system.sketches import NoRoom
from edgewright.system.stages import drive, step_cycles
from edgewright.system.takeovers import Takeover
from edgewright.system.tiling import Tiling
from edgewright.system.ways import Surroundings

_MAX_SCRATCH = 4096  # bytes for each core
_NEXT = "next_"


@dataclass(eq=False)
class Draft:
    """A layer whose driver is not yet written, as the next layer may still add a transfer to it."""

    layer: LayerOp
    time: int
    hardware: Hardware
    goals: Goals
    homes: Homes
    sizes: dict[str, int]
    calibration: Calibration | None
    before: "Draft | None"
    takeover: Takeover | None = None
    store: str = ""
    plans: list[tuple[Plan, int]] = field(default_factory=list)  # each with the number of times it runs
    placed: dict[str, tuple[str, int, int]] = field(default_factory=dict)  # memory, offset and size, by name
    constants: dict[str, tuple[Tensor, str]] = field(default_factory=dict)
    refused: list[str] = field(default_factory=list)

    knobs: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        own = self.takeover
        self.body = (*own.before, own.kernel, *own.after) if own else self.layer.body

    def hold(self, offset: int) -> int:
        """Give what it keeps from boot on its place. Gives the bytes of that."""
        memory, size = self.takeover.held if self.takeover else ("", 0)
        if size:
            self.places.homes[HELD], self.placed[HELD] = (
                (memory, self.places.alignments[memory]),
                (memory, offset, size),
            )
        return size

    def locate(self, callers: set[SSAValue], residents: Residents) -> None:
        hardware, chip, layer = self.hardware, self.hardware.chip, self.layer
        self.places: Places = replace(hardware.places(), residents=residents)
        self.floors = {memory: self.homes.floor(memory, self.time) for memory in self.sizes}
        for name, value in [*((nn.input_name(n), v) for n, v in enumerate(layer.inputs)), (nn.RESULT, layer.result)]:
            memory = self.homes.placed.get(root_of(value), (chip.data_memory.name,))[0]
            own = nn.operand_of(value).element.bytes_for(1)
            self.places.homes[name] = memory, own if root_of(value) in callers else hardware.buffer_alignment(memory)
        if layer.result in self.homes.placed:
            memory, buffer = self.homes.placed[layer.result]
            self.placed[nn.RESULT] = memory, buffer.offset, buffer.size
        near = chip.near_memory.name
        for tensor in (kernel.output for kernel in kernels(self.body) if kernel.output.name not in self.places.homes):
            small = near != chip.data_memory.name and tensor.nbytes <= (self.sizes[near] - self.floors[near]) // 8
            memory = near if small else chip.data_memory.name
            self.places.homes[tensor.name] = memory, hardware.buffer_alignment(memory)
            if small:
                self.floors[near] = self._put(tensor.name, near, self.floors[near], tensor.nbytes)

    def _put(self, name: str, memory: str, floor: int, size: int) -> int:
        alignment = self.hardware.buffer_alignment(memory)
        self.placed[name] = memory, floor, size
        return floor + -(-size // alignment) * alignment

    def plan(self, left_for_constants: float) -> None:
        """Constants go to external memory once the main one is full."""
        chip, external = self.hardware.chip, self.hardware.external
        weights = {a.attr for kernel in kernels(self.layer.body) for a in reads(kernel.value) if a.attr.data}
        stores = [chip.code_memory.name] + [external] * (external is not None and not chip.code_memory.readonly)
        stores = stores[-1:] if sum(tensor.nbytes for tensor in weights) > left_for_constants else stores
        known, placed = self.places, dict(self.placed)
        for store in stores:
            assert store is not None
            self.store, self.places, self.placed = store, known.copy(), dict(placed)
            self.plans, self.constants = [], {}
            try:
                self._plan(self.body, 1)
            except Refused as refusal:
                raise TargetError(
                    f"{chip.name} cannot run {first_source(self.layer)!r}: {refusal}. "
                    "Use a chip with more memory, as with --set."
                ) from None
            if self.constant_bytes <= left_for_constants:
                return

    def _plan(self, body: Sequence[Statement], repeats: int) -> None:
        for statement in body:
            if isinstance(statement, Steps):
                self._plan(statement.body, repeats * statement.axis.extent)
            else:
                self.plans.append((self._plan_kernel(statement, repeats), repeats))

    def _plan_kernel(self, kernel: Kernel, repeats: int) -> Plan:
        chip, near = self.hardware.chip, self.hardware.chip.near_memory.name
        room = {memory: size - self.floors[memory] for memory, size in self.sizes.items()}
        if self.takeover and kernel is self.takeover.kernel:
            self.takeover.build(nest := Nest(self.hardware, self.places.copy(), Tiling({}, "tile"), True, self.store))
            nest.close()
            for memory in (memory for memory, needed in nest.needs.items() if needed > room[memory]):
                raise NoRoom(memory, nest.needs[memory], room[memory])
            return self._adopted(Plan(self.takeover, nest))
        scratch = min(_MAX_SCRATCH, room[near] // 4 // len(chip.cores))
        head_start = self.before.spare(near) if self.before and not self.plans and repeats == 1 else (0, 0)
        planner = Planner(
            Surroundings(self.hardware, self.places, near, self.store, scratch), self.goals, room, head_start
        )
        sums = functools.partial(self.calibration.over, kernel) if self.calibration and repeats == 1 else None
        plan = planner.plan(kernel, sums)
        self.refused += planner.reasons
        return self._adopted(plan)

    def _adopted(self, plan: Plan) -> Plan:
        chip = self.hardware.chip
        nest, floors = plan.nest, dict(self.floors)
        self.places.homes |= nest.places.homes
        self.places.residents = nest.places.residents
        for name in sorted(nest.shared, key=lambda name: nest.early is not None and name == nest.early[1]):
            if (memory := nest.places.homes[name][0]) != chip.data_memory.name:
                floors[memory] = self._put(name, memory, floors[memory], nest.shared[name])
        for constant in nest.constants:
            self.constants[constant.name] = (
                Tensor.holding(constant.name, constant.make((), nest.resolve), u8),
                constant.memory,
            )
        return plan

    def calibrate(self, calibration: Callable[[], Calibration | None]) -> float:
        """Set the free knobs of its units, unless `tune` has. The result is the greatest error, against the signal."""
        worst = 0.0
        for plan, _ in self.plans:
            if not isinstance(plan.way, OnUnit):
                continue
            job, stages = plan.way.offer.path.main.job, plan.nest.stages
            wanted = {n: k for n, k in job.free_knobs.items() if n not in dict(self.hardware.loose.get(job.unit, ()))}
            if not wanted or job.unit not in self.hardware.loose or (samples := calibration()) is None:
                continue
            launches = (s for stage in stages for s in statements(stage.code) if isinstance(s, Launch))
            launch = next(launch for launch in launches if (launch.unit, launch.job) == (job.unit, job.name))
            found, error = calibrated(plan.way.offer, launch, wanted, samples.sampled, samples.count)
            setting = functools.partial(_with_knobs, unit=self.hardware.chip.unit(job.unit), knobs=found)
            stages[:] = [replace(stage, code=map_code(stage.code, setting)) for stage in stages]
            plan.nest.notes.append(f"calibrated: {', '.join(f'{name}={value}' for name, value in found.items())}")
            self.knobs, worst = self.knobs | found, max(worst, error)
        return worst

    @property
    def constant_bytes(self) -> int:
        return sum(tensor.nbytes for tensor, _ in self.constants.values())

    def top(self, memory: str) -> int:
        private = (plan.nest.private.get(memory, 0) for plan, _ in self.plans)
        return max(
            [self.floors[memory], *private, *(at + size for home, at, size in self.placed.values() if home == memory)]
        )

    def spare(self, memory: str) -> tuple[float, float]:
        """The bytes that this layer leaves free, and the cycles in which it could fetch something."""
        nest, repeats = self.plans[-1][0].nest, self.plans[-1][1]
        gap = max(size for _, size in self._gaps([self], memory, None))
        return (gap, float(step_cycles(nest.stages, nest.tiling.count, nest.serial).max())) if repeats == 1 else (0, 0)

    def _gaps(self, drafts: Sequence["Draft"], memory: str, without: str | None) -> list[tuple[int, int]]:
        """The start and the size of each run of bytes that none of the layers uses."""
        alignment = self.hardware.buffer_alignment(memory)
        taken = [(0, draft.floors[memory]) for draft in drafts] + [(self.sizes[memory], 0)]
        for draft in drafts:
            taken += [
                (at, n)
                for name, (home, at, n) in draft.placed.items()
                if home == memory and (draft, name) != (self, without)
            ]
        end, gaps = 0, []
        for start, size in sorted(taken):
            gaps.append((end, start - end))
            end = max(end, -(-(start + size) // alignment) * alignment)
        return gaps

    def fetch_early(self) -> None:
        """Hand the transfer of this layer's first constants to the layer before, if both leave room for them."""
        (plan, repeats), before = self.plans[0], self.before
        if before is None or plan.nest.early is None or repeats > 1 or before.plans[-1][1] > 1:
            return
        position, name = plan.nest.early
        stage = plan.nest.stages[position]
        if (
            name not in self.placed
            or stage.lane is None
            or any(job.finishes for job in self.hardware.chip.unit(stage.lane[0]).jobs)
        ):
            return
        memory, _, size = self.placed[name]
        offset = next((start for start, room in self._gaps([before, self], memory, name) if room >= size), None)
        if offset is None:
            return
        self.placed[name] = before.placed[_NEXT + name] = memory, offset, size
        before.constants |= {
            _NEXT + own: (replace(t, name=_NEXT + own), home) for own, (t, home) in self.constants.items()
        }
        del plan.nest.stages[position]
        host = before.plans[-1][0].nest
        busiest = max(host.stages, key=lambda other: other.issue + other.cycles)
        code = _with_tensors(stage.code, lambda tensor: replace(tensor, name=_NEXT + tensor.name))
        host.stages.append(
            replace(stage, code=code, at=busiest.at, period=host.tiling.count, last=False, awaited=False)
        )

    def _code(self, body: Sequence[Statement], plans: Iterator[tuple[Plan, int]]) -> list[Code]:
        code: list[Code] = []
        for statement in body:
            if isinstance(statement, Steps):
                code += nested([statement.axis], self._code(statement.body, plans))
            else:
                nest = next(plans)[0].nest
                code += drive(nest.stages, nest.tiling, nest.serial, self.hardware.chip)
        return code

    def _filled(self, tensor: Tensor) -> Tensor:
        return self.constants.get(tensor.name, (tensor,))[0]

    def write(self) -> None:
        layer, chip = self.layer, self.hardware.chip
        work = [(plan, repeats * _terms(plan.way.kernel) + (plan.way is self.takeover)) for plan, repeats in self.plans]
        main = max(work, key=lambda entry: entry[1])[0]
        by_hand = {job.unit for job in chip.jobs if job.function}
        offloaded = sum(terms for plan, terms in work if plan.way.unit not in (CORES, *by_hand))
        code = self._code(self.body, iter(self.plans))
        layer.body = _with_tensors(code, self._filled)
        if boot := [stage for plan, _ in self.plans for stage in plan.nest.boot]:
            layer.attributes["boot"] = Body(
                _with_tensors([line for stage in boot for line in stage.code], self._filled)
            )
            layer.record(boot_cycles=round(sum(stage.issue + stage.cycles for stage in boot)))
        layer.record(**{"knobs": list(self.knobs.items())} if self.knobs else {})
        inexact = {job.unit for job in chip.jobs if job.actual}
        rounds = any(plan.way.scales or plan.way.unit in inexact for plan, _ in self.plans)
        layer.record(
            unit=main.way.unit,
            own_rounding=self.goals.rounding == "hardware" and rounds,
            offloaded_macs=round(layer.fact("macs", 0) * offloaded / max(sum(terms for _, terms in work), 1)),
            estimated_cycles=round(sum(plan.cycles * repeats for plan, repeats in self.plans)),
            estimated_pj=round(sum(plan.picojoules * repeats for plan, repeats in self.plans)),
            chosen=[f"{main.title}: about {main.cycles:,.0f} cycles", *main.nest.notes, *layer.fact("chosen", ())],
            refused=list(dict.fromkeys([*self.refused, *layer.fact("refused", ())])),
            placed=[(name, memory, offset) for name, (memory, offset, _) in self.placed.items()],
            stored=[(name, memory) for name, (_, memory) in self.constants.items() if memory != chip.code_memory.name],
        )


def _with_knobs(statement: Code, unit: Unit, knobs: Mapping[str, int]) -> Code:
    if not isinstance(statement, Launch) or statement.unit != unit.name:
        return statement
    job = next(job for job in unit.jobs if job.name == statement.job)
    values = (
        const(knobs[n]) if n in knobs and n in job.free_knobs else v for n, v in zip(job.fields, statement.fields)
    )
    return replace(statement, fields=tuple(values))


def _terms(kernel: Kernel) -> int:
    return sum(kernel.points * points(reduce_axes(found)) for found in reductions(kernel.value))


def _with_tensors(body: Sequence[Code], change: Callable[[Tensor], Tensor]) -> tuple[Code, ...]:
    def moved(expr: Expr) -> Expr | None:
        return address_of(change(expr.attr[0]), *expr.attr[1:]) if expr.op == "address" else None

    def changed(statement: Code) -> Code:
        if isinstance(statement, Launch):
            return replace(statement, fields=tuple(rewrite(value, moved) for value in statement.fields))
        if isinstance(statement, Task):
            return replace(statement, pointers=tuple(replace(p, buffer=change(p.buffer)) for p in statement.pointers))
        return statement

    return map_code(body, changed)

"""A chip as the planner sees it: what each job is good for, and the routes between memories."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from edgewright.analysis.instructions import Repertoire
from edgewright.describe.chip import Chip
from edgewright.describe.fabric import Fabric
from edgewright.describe.jobs import Job
from edgewright.describe.tracing import field_value
from edgewright.describe.transports import Transport
from edgewright.fabrics.operations import unused_operations
from edgewright.goals import Rounding
from edgewright.ir.scalar import const
from edgewright.ir.traverse import Linear
from edgewright.matching.copies import Shuffle, shuffle_of, transposes
from edgewright.matching.places import Places
from edgewright.matching.refusal import Refused
from edgewright.matching.roles import Access, Role, roles_of

ARENA_ALIGNMENT = 64
_MAX_ALIGNMENT = 1024


@dataclass(frozen=True)
class Hop:
    """A copy by one of some jobs; without any, by the cores."""

    source: str
    target: str
    roles: tuple[Role, ...] = ()
    width: int = 1  # bytes a cycle
    issue: float = 0

    @property
    def role(self) -> Role | None:
        return self.roles[0] if self.roles else None

    @property
    def transposes(self) -> bool:
        return self.role is not None and transposes(self.role)

    @property
    def shuffle(self) -> Shuffle | None:
        return shuffle_of(self.role) if self.role else None


Knobs = tuple[tuple[str, int], ...]


class Hardware:
    """The units in `loose` may approximate, with these values of their knobs. Any other knob is 0."""

    def __init__(self, chip: Chip, loose: Mapping[str, Knobs] | None = None) -> None:
        self.chip, loose = chip, loose or {}
        self.roles: list[Role] = []
        self.notes: list[str] = []  # of commands that no model could ever use
        self.spread: list[Role] = []  # those that must first be given an engine
        self.loose = loose
        for job in (job for job in chip.jobs if job.kernels and not job.is_real):
            knobs = {value: dict(loose.get(job.unit, ())).get(name, 0) for name, value in job.knobs.items()}
            settings = tuple((knob, const(value)) for knob, value in knobs.items())
            try:
                roles = [replace(role, settings=(*role.settings, *settings)) for role in roles_of(job)]
                # Of a product's two orders, the one that would keep the layer's input among the constants is of no use.
                roles = [r for r in roles if r.kind != "contraction" or not self._is_fixed(r.source)]
                usable = roles if job.unit in loose or job.is_exact(knobs) else []
                (self.roles if job.engine is None else self.spread).extend(usable)
            except Refused as refusal:
                self.notes.append(f"the compiler cannot use {job.name} ({job.origin}): {refusal}")
        for fabric in (unit for unit in chip.units if isinstance(unit, Fabric)):
            unused = unused_operations(fabric)
            self.notes += [f"the compiler has no use for {fabric.name}'s {', '.join(unused)}"] * bool(unused)

        idle = [m.name for m in chip.memories if m.host is None and m.name != self.external]
        if idle and not (
            self.notes or self.spread or self.of_kind("contraction") or any(job.actual for job in chip.jobs)
        ):
            self.notes.append(f"no command sums products from {' or '.join(idle)}: does one lack its @unit.command()?")

    @staticmethod
    def under(chip: Chip, rounding: Rounding) -> "Hardware":
        return Hardware(chip, {unit.name: () for unit in chip.units if rounding == "hardware"})

    def with_roles(self, roles: Sequence[Role]) -> "Hardware":
        other = Hardware.__new__(Hardware)
        vars(other).update(vars(self), roles=[*self.roles, *roles])
        vars(other).pop("_hops", None)
        return other

    @cached_property
    def repertoire(self) -> Repertoire:
        return Repertoire(self.chip.core)

    def of_kind(self, kind: str, writing: str | None = None) -> list[Role]:
        return [role for role in self.roles if role.kind == kind and writing in (None, role.result.memory)]

    def _is_fixed(self, access: Access | None) -> bool:
        return access is not None and self.chip.memory(access.memory).readonly

    def is_private(self, memory: str) -> bool:
        return self.chip.memory(memory).host is None

    @cached_property
    def alignments(self) -> dict[str, int]:
        """For each memory, the coarsest step in which any job addresses it."""
        found = {memory.name: 4 for memory in self.chip.memories}
        for role in (*self.roles, *self.spread):
            for access in role.accesses:
                found[access.memory] = max(found[access.memory], min(_address_step(role.job, access), _MAX_ALIGNMENT))
        return found

    def places(self) -> Places:
        return Places(self.chip, self.alignments)

    def buffer_alignment(self, memory: str) -> int:
        limit = ARENA_ALIGNMENT if memory == self.chip.data_memory.name else _MAX_ALIGNMENT
        return min(self.alignments[memory], limit)

    @cached_property
    def _hops(self) -> list[Hop]:
        """Jobs that keep the order come first."""
        copies: dict[tuple[str, str], list[Role]] = {}
        for role in self.roles:
            if role.source and role.moves_bytes and not role.job.function:
                copies.setdefault((role.source.memory, role.result.memory), []).append(role)
        hops = []
        for ends, roles in copies.items():
            roles.sort(key=lambda role: transposes(role) or shuffle_of(role) is not None)
            width = min(self.chip.memory(name).width for name in ends)
            hops.append(Hop(*ends, tuple(roles), width, self.issue_cycles(roles[0].job)))
        return hops

    def route(self, source: str, target: str, by_cores: bool = True) -> list[Hop] | None:
        """The fewest copies, by units if they can."""
        seen = [memory for memory in self.chip.memories if memory.host is not None]
        of_cores = [Hop(a.name, b.name) for a in seen for b in seen if not b.readonly]
        for hops in [self._hops, self._hops + of_cores][: 1 + by_cores]:
            paths, queue = {source: list[Hop]()}, deque([source])
            while queue and target not in paths:
                here = queue.popleft()
                for hop in (hop for hop in hops if hop.source == here and hop.target not in paths):
                    paths[hop.target] = [*paths[here], hop]
                    queue.append(hop.target)
            if target in paths:
                return paths[target]
        return None

    def require_route(self, source: str, target: str) -> list[Hop]:
        if (route := self.route(source, target)) is None:
            raise Refused(f"no command copies from {source} towards {target}")
        return route

    def door(self, memory: str, outwards: bool = False, constants: bool = False) -> str:
        """The nearest memory, seen by the cores, through which a job's operand in `memory` comes and goes.

        Constants come straight from a read-only one, where a command copies them from there.
        """
        if not self.is_private(memory):
            return memory
        seen = [m for m in self.chip.memories if m.host is not None and (constants or not m.readonly)]
        routes = {m: self.route(*((memory, m.name) if outwards else (m.name, memory)), by_cores=False) for m in seen}
        if not (lengths := {m: len(route) for m, route in routes.items() if route}):
            way = f"from {memory} to" if outwards else f"into {memory} from"
            reach = "see" if constants else "can write"
            raise Refused(f"no command copies {way} a memory that the cores {reach}, without a change")
        return min(lengths, key=lambda m: (lengths[m], not m.readonly, m is not self.chip.near_memory)).name

    @cached_property
    def external(self) -> str | None:
        """Where that goes which the data memory has no room for."""
        data = self.chip.data_memory
        larger = (m.name for m in self.chip.memories if m.host is None and m.size > data.size)
        return next((m for m in larger if self.route(m, data.name, False) and self.route(data.name, m, False)), None)

    def issue_cycles(self, job: Job) -> float:
        """What the driver takes to launch a job."""
        transport = self.chip.unit(job.unit).transport
        if not isinstance(transport, Transport):
            return 6 + 2 * len(job.arguments)
        return 3 + 2 * max(len(job.words), (transport.bits or 0) // 32) + 3 * len(transport.before)


def _address_step(job: Job, access: Access) -> int:
    element = max(access.view.element.bits // 8, 1)
    aligns = {field_value(name, operand): operand.align for name, operand in job.fields.items()}
    steps = [abs(scale) * aligns[term] for term, scale in Linear.of(access.start).terms.items() if term in aligns]
    steps += [access.lookup.scale * element] if access.lookup else []
    of_offset = [aligns[term] for term in Linear.of(access.view.offset).terms if term in aligns]
    step = max(min(steps, default=1), element, *of_offset)
    return step & -step

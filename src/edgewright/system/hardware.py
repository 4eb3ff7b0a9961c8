"""A chip as the planner sees it: what each job is good for, and the routes between memories."""

from collections import deque
from dataclasses import dataclass
from functools import cached_property

from edgewright.analysis.instructions import Repertoire
from edgewright.describe.chip import Chip
from edgewright.describe.jobs import Job
from edgewright.describe.tracing import field_value
from edgewright.describe.transports import Transport
from edgewright.ir.traverse import Linear
from edgewright.matching.places import Places
from edgewright.matching.refusal import Refused
from edgewright.matching.roles import Access, Role, roles_of

ARENA_ALIGNMENT = 64
_MAX_ALIGNMENT = 1024


@dataclass(frozen=True)
class Hop:
    """A copy by a job; without one, by the cores."""

    source: str
    target: str
    role: Role | None


class Hardware:
    def __init__(self, chip: Chip) -> None:
        self.chip = chip
        self.roles: list[Role] = []
        self.notes: list[str] = []  # of commands that no model could ever use
        for job in (job for job in chip.jobs if job.kernels):
            try:
                self.roles += roles_of(job)
            except Refused as refusal:
                self.notes.append(f"the compiler cannot use {job.name} ({job.origin}): {refusal}")

    @cached_property
    def repertoire(self) -> Repertoire:
        return Repertoire(self.chip.core)

    def of_kind(self, kind: str, writing: str | None = None) -> list[Role]:
        return [role for role in self.roles if role.kind == kind and writing in (None, role.result.memory)]

    def is_private(self, memory: str) -> bool:
        return self.chip.memory(memory).host is None

    @cached_property
    def alignments(self) -> dict[str, int]:
        """For each memory, the coarsest step in which any job addresses it."""
        found = {memory.name: 4 for memory in self.chip.memories}
        for role in self.roles:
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
        copies = [role for role in self.roles if role.moves_bytes and not role.job.function]
        return [Hop(role.source.memory, role.result.memory, role) for role in copies if role.source]

    def route(self, source: str, target: str, by_cores: bool = True) -> list[Hop] | None:
        """The fewest copies, by units if they can."""
        seen = [memory for memory in self.chip.memories if memory.host is not None]
        of_cores = [Hop(a.name, b.name, None) for a in seen for b in seen if not b.readonly]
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

    def door(self, memory: str, outwards: bool = False) -> str:
        """The memory, seen by the cores, through which a job's operand in `memory` comes and goes."""
        if not self.is_private(memory):
            return memory
        seen = [m.name for m in self.chip.memories if m.host is not None and not m.readonly]
        routes = {m: self.route(*((memory, m) if outwards else (m, memory)), by_cores=False) for m in seen}
        lengths = {m: (len(route), m != self.chip.near_memory.name) for m, route in routes.items() if route}
        if not lengths:
            raise Refused(f"no command copies {'from' if outwards else 'into'} {memory}, and the cores cannot see it")
        return min(lengths, key=lengths.__getitem__)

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
        return 6 + 2.5 * max(len(job.words), (transport.bits or 0) // 32) + 3 * len(transport.before)


def _address_step(job: Job, access: Access) -> int:
    element = max(access.view.element.bits // 8, 1)
    aligns = {field_value(name, operand): operand.align for name, operand in job.fields.items()}
    steps = [abs(scale) * aligns[term] for term, scale in Linear.of(access.start).terms.items() if term in aligns]
    steps += [access.lookup.scale * element] if access.lookup else []
    of_offset = [aligns[term] for term in Linear.of(access.view.offset).terms if term in aligns]
    step = max(min(steps, default=1), element, *of_offset)
    return step & -step

"""A chip: its cores, memories and units."""

import hashlib
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

from edgewright.describe.checks import insist, is_amount, is_count
from edgewright.describe.core import Core
from edgewright.describe.fabric import Fabric
from edgewright.describe.jobs import Job
from edgewright.describe.memory import MAX_MEMORY, Memory
from edgewright.describe.recosting import changed_costs
from edgewright.describe.transports import WINDOW, Transport
from edgewright.describe.units import Unit
from edgewright.errors import TargetError

MAX_CORES, MAX_MEMORIES, MAX_LANES = 16, 12, 64
_Part = TypeVar("_Part", Memory, Unit)


@dataclass(frozen=True)
class Barrier:
    """A core that reads `address` sleeps until all have; they go on `cycles` later."""

    address: int
    cycles: int = 6

    def __post_init__(self) -> None:
        insist(is_count(self.address, 0, (1 << 32) - 4) and self.address % 4 == 0, "a barrier needs a word's address")
        insist(is_count(self.cycles, 0, 1000), "a barrier takes 0 to 1,000 whole cycles")


@dataclass(frozen=True, kw_only=True)
class Chip:
    """The largest writable memory that the cores see holds the data; a read-only one holds code and constants."""

    cores: Sequence[Core]
    memories: Sequence[Memory] = ()
    units: Sequence[Unit] = ()
    barrier: Barrier | None = None
    mhz: float = 100
    leakage_uw: float = 0.0
    name: str = "chip"
    _notes: Sequence[str] = ()  # on its description, from whatever loaded it
    jobs: tuple[Job, ...] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        for name, kind in ("cores", Core), ("memories", Memory), ("units", Unit):
            parts = getattr(self, name)
            listed = isinstance(parts, list | tuple) and all(isinstance(part, kind) for part in parts)
            insist(listed, f"{name} is a list of {kind.__name__} objects")
            object.__setattr__(self, name, tuple(parts))
        object.__setattr__(self, "jobs", tuple(job for unit in self.units for job in unit.jobs))
        insist(1 <= len(self.cores) <= MAX_CORES, f"a chip has 1 to {MAX_CORES} cores: cores=[Core(…)] * 8")
        insist(all(core == self.core for core in self.cores), "a chip's cores are all alike: cores=[core] * 8")
        insist(is_amount(self.mhz) and self.mhz > 0, f"the clock must be a positive number of MHz, not {self.mhz!r}")
        insist(is_amount(self.leakage_uw), "leakage_uw must not be negative")
        insist(isinstance(self.barrier, Barrier | None), "barrier is a Barrier(address, cycles)")
        insist(len(self.cores) == 1 or self.barrier, "several cores need a barrier: barrier=Barrier(address)")
        insist(self.core.is_riscv or not self.is_system, "units, clusters and scratchpads need RISC-V cores")
        insist(not (self.core.cache and self.is_system), "a cache needs one core, one RAM and no units on the bus")
        if self.core.simulated:
            self._check_memories()
            self._check_units()

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(repr((self, self.core.commands)).encode()).hexdigest()[:32]

    def _check_memories(self) -> None:
        insist(len(self.memories) <= MAX_MEMORIES, f"a chip has at most {MAX_MEMORIES} memories")
        writable = any(memory.host is not None and not memory.readonly for memory in self.memories)
        insist(writable, "a simulated chip needs a writable memory that the cores see: give one a host= address")
        fixed = [memory for memory in self.memories if memory.readonly]
        insist(len(fixed) <= 1 and all(m.host is not None for m in fixed), "one memory with host= may be read-only")
        for a, b in itertools.combinations(self.memories, 2):
            insist(a.name != b.name, f"two memories are named {a.name}")
        for (one, start, size), (other, other_start, _) in itertools.pairwise(
            sorted(self._bus, key=lambda part: part[1])
        ):
            insist(start + size <= other_start, f"{one} and {other} overlap: move one")

    def _check_units(self) -> None:
        names = [memory.name for memory in self.memories]
        for a, b in itertools.combinations(self.units, 2):
            insist(a.name != b.name, f"two units are named {a.name}")
        for unit in self.units:
            insist(not unit.in_core, f"{unit.name} is instructions, so it goes in Core(units=…), or in with_units")
            insist(unit.jobs, f"unit {unit.name} has no command")
            if isinstance(unit, Fabric):
                insist(
                    unit.memory.name in names, f"{unit.name} uses {unit.memory.name}: add that to the chip's memories"
                )
        insist(sum(len(unit.lanes) for unit in self.units) <= MAX_LANES, f"units have at most {MAX_LANES} lanes in all")
        for job in self.jobs:
            insist(not (job.function and job.is_real), f"{job.name} ({job.origin}) runs on the cores: use integers")
            for name in sorted(job.memories):
                insist(name in names, f"{job.name} ({job.origin}) uses {name}: add that to the chip's memories")
                seen = not job.function or self.memory(name).host is not None
                insist(seen, f"{job.name} ({job.origin}) runs on the cores, which cannot see {name}: give it host=")

    @property
    def _bus(self) -> list[tuple[str, int, int]]:
        parts = [(memory.name, memory.host, memory.size) for memory in self.memories if memory.host is not None]
        parts += [(u.name, u.transport.base, WINDOW) for u in self.units if isinstance(u.transport, Transport)]
        return parts + ([("the barrier", self.barrier.address, 4)] if self.barrier else [])

    def limit_of(self, memory: Memory) -> int:
        """The size at which a memory would meet whatever is next on the bus."""
        start = memory.host or 0
        return min([MAX_MEMORY, (1 << 32) - 64 - start, *(other - start for _, other, _ in self._bus if other > start)])

    @cached_property
    def addresses(self) -> dict[str, int]:
        """Where the linker puts each memory. One that the cores cannot see gets a range that nothing else uses."""
        taken, found = [(start, size) for _, start, size in self._bus], {}
        for memory in self.memories:
            size = memory.size * memory.copies
            starts = range(MAX_MEMORY, (1 << 32) - MAX_MEMORY, MAX_MEMORY // 16)
            free = (at for at in starts if all(at + size <= start or start + n <= at for start, n in taken))
            found[memory.name] = next(free) if memory.host is None else memory.host
            taken.append((found[memory.name], size))
        return found

    @property
    def set_alignment(self) -> int | None:
        """By this the linker starts constants, and buffers, at the cache's first set, where that wastes little."""
        if self.core.cache is None or not self.core.simulated:
            return None
        way = self.core.cache.sets * self.core.cache.line
        return way if way.bit_count() == 1 and way * 32 <= min(self.code_memory.size, self.data_memory.size) else None

    @property
    def core(self) -> Core:
        return self.cores[0]

    @property
    def is_system(self) -> bool:
        """Whether there is more to drive than one core and its own memory."""
        return len(self.cores) > 1 or bool(self.units) or sum(not memory.readonly for memory in self.memories) > 1

    def memory(self, name: str) -> Memory:
        return _named("memory", name, self.memories)

    def unit(self, name: str) -> Unit:
        return _named("unit", name, self.units)

    @property
    def _in_reach(self) -> list[Memory]:
        return [memory for memory in self.memories if memory.host is not None and not memory.readonly]

    @property
    def data_memory(self) -> Memory:
        return max(self._in_reach, key=lambda memory: memory.size)

    @property
    def code_memory(self) -> Memory:
        return next((memory for memory in self.memories if memory.readonly), self.data_memory)

    @property
    def near_memory(self) -> Memory:
        """The one in which the cores work fastest."""
        return min(self._in_reach, key=lambda memory: (memory.latency, memory is not self.data_memory))

    def with_costs(self, costs: Mapping[str, float]) -> "Chip":
        """This chip with other cycles and energies, by the names that `edgewright fit` prints."""
        return changed_costs(self, costs)

    def with_units(self, *units: Unit, memories: Sequence[Memory] = ()) -> "Chip":
        """This chip with more instructions on its cores, more units beside them, and more memories."""
        insist(all(isinstance(unit, Unit) for unit in units), "with_units takes Unit objects, and memories=[…]")
        insist(isinstance(memories, list | tuple), "memories is a list of Memory objects")
        core = replace(self.core, units=[*self.core.units, *(unit for unit in units if unit.in_core)])
        beside = [*self.units, *(unit for unit in units if not unit.in_core)]
        return replace(self, cores=[core] * len(self.cores), units=beside, memories=[*self.memories, *memories])


def _named(kind: str, name: str, parts: Sequence[_Part]) -> _Part:
    for part in parts:
        if part.name == name:
            return part
    raise TargetError(f"the chip has no {kind} {name!r}; it has {', '.join(own.name for own in parts) or 'none'}")

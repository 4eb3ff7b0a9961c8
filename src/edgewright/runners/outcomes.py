"""What a run gives besides its outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from edgewright.artifact import Artifact
from edgewright.errors import RunFault
from edgewright.simulator.machine import Counters
from edgewright.simulator.observing import Observed


@dataclass(frozen=True)
class Stretch:
    """One pass of a layer; without one, the entry to the function."""

    layer: int | None
    start: int  # the machine's cycle
    cost: Counters
    observed: Observed | None


@dataclass(frozen=True)
class Measurement:
    latency_us: float
    stack_bytes: int
    passes: Sequence[int]  # how often each layer ran
    init: Counters | None = None
    layers: list[Counters] = field(default_factory=list)
    layers_us: Sequence[float] = ()  # where there are no counters
    stretches: Sequence[Stretch] = ()
    writes: Mapping[str, tuple[int, int]] = field(default_factory=dict)  # to a memory's busiest cell: at boot; a call


def fault_of(artifact: Artifact, status: int) -> RunFault:
    return RunFault(f"the model stopped with fault {status}: {artifact.faults[status - 1]}")

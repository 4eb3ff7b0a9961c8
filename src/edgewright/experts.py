"""Testing by a run what experts have written: their kernels, and drivers that they have changed."""

from collections.abc import Collection

import numpy as np

from edgewright.artifact import Artifact
from edgewright.describe.chip import Chip
from edgewright.describe.jobs import Job
from edgewright.errors import ModelError, RunFault, SimulationError, TargetError
from edgewright.inputs import random_inputs
from edgewright.ir.elements import Array
from edgewright.runners.simulated import SimulatedRunner
from edgewright.simulator.faults import Stop
from edgewright.simulator.loading import AnyMachine
from edgewright.simulator.machine import Machine

_RETURN_ADDRESS, _STACK, _FIRST_ARGUMENT, _IN_REGISTERS = 1, 2, 10, 8


class _Watched(SimulatedRunner):
    """Keeps the program's tensors after each layer, and the functions that the layer called."""

    def __init__(self, artifact: Artifact, chip: Chip, functions: Collection[str], by_meaning: bool) -> None:
        super().__init__(artifact, chip)
        self._entries = {self._image.symbols[function]: function for function in functions}
        self._by_meaning = by_meaning
        self.layers: list[tuple[str, set[Job], list[Array]]] = []

    def _through_layer(self, machine: AnyMachine, allowed_cycles: int, place: str) -> Stop:
        assert isinstance(machine, Machine), "only RISC-V chips have units"
        called: set[Job] = set()
        for address in self._entries:
            machine.break_at(address)
        while (
            stop := machine.run(allowed_cycles, place)
        ) == Stop.AT_BREAKPOINT and machine.stopped.pc in self._entries:
            called.add(self._enter(machine, place))
        stacks = self._image.symbols.get("board_stack_top")
        tensors = (s for s in self._image.sections if s.writable and s.address + s.size != stacks)
        self.layers.append(
            (place, called, [machine.memory(s.address, s.size).copy() for s in tensors] if called else [])
        )
        return stop

    def _enter(self, machine: Machine, place: str) -> Job:
        core = machine.stopped
        jobs = [job for job in self._chip.jobs if job.function == self._entries[core.pc]]
        count = len(jobs[0].arguments)
        spilled = (
            machine.memory(core.x[_STACK] & 0xFFFF_FFFF, 4 * (count - _IN_REGISTERS)) if count > _IN_REGISTERS else b""
        )
        values = [*core.x[_FIRST_ARGUMENT : _FIRST_ARGUMENT + _IN_REGISTERS], *np.frombuffer(spilled, "<i4").tolist()]
        job = next(j for j in jobs if all(isinstance(a, str) or a == value for a, value in zip(j.arguments, values)))
        if self._by_meaning:
            machine.apply(self._chip.jobs.index(job), [*values[:count], 0], place)
            core.pc = core.x[_RETURN_ADDRESS] & 0xFFFF_FFFF
        return job


def require_waits(artifact: Artifact, chip: Chip) -> None:
    """No data steers a driver, so one run meets every missing wait or token in the layers that it reaches."""
    try:
        SimulatedRunner(artifact, chip).run(random_inputs(artifact.inputs))
    except RunFault:
        pass
    except SimulationError as problem:
        raise ModelError(f"the changed IR has a race or strays: {problem}. Undo the change") from None


def require_faithful(artifact: Artifact, chip: Chip, functions: Collection[str]) -> None:
    """The program is run with the kernels, and again with what their descriptions say in their place."""
    written, meant = (_Watched(artifact, chip, functions, by_meaning) for by_meaning in (False, True))
    for runner in meant, written:
        runner.run(random_inputs(artifact.inputs))
    for (place, called, ours), (_, _, theirs) in zip(written.layers, meant.layers):
        if wrong := sum(int(np.count_nonzero(a != b)) for a, b in zip(ours, theirs)):
            names = " or ".join(sorted(f"{job.function} ({job.origin})" for job in called))
            raise TargetError(
                f"{names} does not do what its description says: in {place}, {wrong:,} byte(s) differ. "
                "Correct the C or the description, or require(…) the cases that the C handles."
            )

"""The trace of each unit during a program's boot and one inference."""

import numpy as np

from edgewright.artifact import Artifact
from edgewright.benches import traces
from edgewright.describe.chip import Chip
from edgewright.describe.jobs import Job
from edgewright.describe.transports import WINDOW, Poll, Write
from edgewright.describe.units import Unit
from edgewright.inputs import random_inputs
from edgewright.runners.simulated import SimulatedRunner
from edgewright.simulator.faults import Stop
from edgewright.simulator.loading import AnyMachine
from edgewright.simulator.machine import UNWRITTEN, Listener, Machine
from edgewright.toolchain.elf import Image

_COMPARED_WHOLE = 1 << 20  # of a larger memory, only what the program's sections cover


class _Tap:
    """Before each command the trace sets what others have changed, and after it expects what the unit has."""

    def __init__(self, chip: Chip, unit: Unit, machine: Machine, image: Image) -> None:
        self.chip, self.unit, self.events = chip, unit, list[traces.Event]()
        self.live = {}
        for name in sorted(traces.memories_of(unit)):
            content, base = machine.content(name), chip.addresses[name]
            ends = [section.address + section.size - base for section in image.within(base, content.size).sections]
            self.live[name] = content[: max(*ends, _COMPARED_WHOLE) if ends else None]
        self.known = {name: np.full_like(content, UNWRITTEN) for name, content in self.live.items()}

    def changes(self, do: str) -> None:
        for name, content in self.live.items():
            places = np.flatnonzero(content != self.known[name])
            self.events += traces.runs_of(do, self.chip, name, content, places)
            self.known[name][places] = content[places]


class _Recorder(SimulatedRunner, Listener):
    def _loaded(self) -> AnyMachine:
        self._running = machine = Machine(self._chip, self._image)
        self.taps = {unit.name: _Tap(self._chip, unit, machine, self._image) for unit in traces.on_bus(self._chip)}
        self._place, self._launched = "start-up", False
        machine.listen(self)
        return machine

    def _through_layer(self, machine: AnyMachine, allowed_cycles: int, place: str) -> Stop:
        self._place = place
        return machine.run(allowed_cycles, place)

    def before_launch(self, job: Job, bits: int) -> None:
        tap, self._launched = self.taps[job.unit], True
        tap.changes("set")
        tap.events.append(traces.command_event(job, job.decoded(bits), place=self._place))

    def after_access(self, address: int, value: int, writes: int) -> None:
        tap = next(tap for tap in self.taps.values() if 0 <= address - traces.bus_of(tap.unit).base < WINDOW)
        bus = traces.bus_of(tap.unit)
        polls = (
            step for step in (*bus.before, *bus.wait) if isinstance(step, Poll) and step.offset == address - bus.base
        )
        step = Write(address - bus.base, value) if writes else next(polls)
        tap.events.append(traces.step_event(step) | {"cycle": self._running.state.cycles})
        if self._launched:
            tap.events += map(traces.step_event, bus.wait)
            tap.changes("expect")
            tap.events.append({"do": "compare"})
        self._launched = False


def recorded(artifact: Artifact, chip: Chip) -> dict[str, list[traces.Event]]:
    """By unit, on seeded random input."""
    if not traces.on_bus(chip):
        return {}
    (recorder := _Recorder(artifact, chip)).run(random_inputs(artifact.inputs))
    return {name: tap.events for name, tap in recorder.taps.items()}

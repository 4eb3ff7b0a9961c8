"""Running an ELF on the simulator or, for Arm, on Unicorn."""

import re
from collections.abc import Sequence
from types import SimpleNamespace

import numpy as np

from edgewright.artifact import Artifact
from edgewright.describe.chip import Chip
from edgewright.errors import SimulationError
from edgewright.ir.elements import Array
from edgewright.runners.outcomes import Measurement, Stretch, fault_of
from edgewright.simulator.faults import Stop
from edgewright.simulator.loading import AnyMachine, load
from edgewright.simulator.machine import UNWRITTEN, Counters, Machine
from edgewright.simulator.observing import Observed
from edgewright.toolchain.board import Request
from edgewright.toolchain.elf import Image

# A layer that takes this much longer than estimated has run away.
_RUNAWAY_FACTOR, _RUNAWAY_CYCLES = 200, 10_000_000


def _observations(machine: AnyMachine) -> Observed | None:
    return machine.observer.take() if isinstance(machine, Machine) and machine.observer else None


class SimulatedRunner:
    """Between calls the program waits at the breakpoint instruction in `main`."""

    def __init__(self, artifact: Artifact, chip: Chip, observed: bool = False) -> None:
        self._artifact, self._chip, self._image = artifact, chip, Image.of(artifact.binary)
        self._machine: AnyMachine | None = None
        self._init, self._observed = Counters(), observed
        # The C compiler may repeat a call, and so its label.
        labels = ((re.fullmatch(r"board_layer_(\d+)_\d+", name), at) for name, at in self._image.symbols.items())
        self._layer_at = {address: int(label[1]) for label, address in labels if label}

    def _loaded(self) -> AnyMachine:
        return load(self._chip, self._image, self._observed)

    def _booted(self) -> AnyMachine:
        """The waiting machine. It is handed back only after a clean call, so a fault or an interrupt reboots it."""
        machine, self._machine = self._machine, None
        if machine is None:
            machine, symbols = self._loaded(), self._image.symbols
            machine.break_at(symbols[f"{self._artifact.name}_init"])
            machine.break_at(symbols[f"{self._artifact.name}_run"])
            for address in self._layer_at:
                machine.break_at(address)
            machine.run(_RUNAWAY_CYCLES, "start-up")
            self._init = self._until_return(machine, "model_init")[0].cost
            worn = machine.wear if isinstance(machine, Machine) else {}
            self._worn_at_boot = {name: int(counts.max()) for name, counts in worn.items()}
            self._stack_top = machine.stack_pointer
        return machine

    def _until_return(self, machine: AnyMachine, function: str) -> list[Stretch]:
        """From the start of a function back to the ebreak. Gives the cost up to each label, and the layer before it."""
        back, costs = machine.return_address, []
        machine.break_at(back)
        _observations(machine)
        while machine.pc != back:
            number, before = self._layer_at.get(machine.pc), machine.counters
            layer = None if number is None else self._artifact.layers[number]
            place = f"layer {layer.name!r}" if layer else function
            estimate = layer.estimated_cycles if layer else self._artifact.state_bytes + self._artifact.boot_cycles
            if self._through_layer(machine, _RUNAWAY_FACTOR * estimate + _RUNAWAY_CYCLES, place) != Stop.AT_BREAKPOINT:
                raise SimulationError(f"at address 0x{machine.pc:08x}, in {place}, the program stopped early")
            machine.require_settled(place)
            costs.append(Stretch(number, before.cycles, machine.counters - before, _observations(machine)))
        self._to_ebreak(machine)
        return costs

    def _through_layer(self, machine: AnyMachine, allowed_cycles: int, place: str) -> Stop:
        return machine.run(allowed_cycles, place)

    @staticmethod
    def _to_ebreak(machine: AnyMachine) -> None:
        while machine.run(_RUNAWAY_CYCLES, "main") != Stop.HALTED:
            pass

    def _buffer(self, machine: AnyMachine, symbol: str, like: Array) -> Array:
        return machine.memory(self._image.symbols[symbol], like.nbytes).view(like.dtype).reshape(like.shape)

    def _set(self, machine: AnyMachine, symbol: str, values: Array) -> None:
        self._buffer(machine, symbol, values)[...] = values

    def _infer(self, inputs: Sequence[Array]) -> tuple[list[Array], list[Stretch]]:
        machine = self._booted()
        self._set(machine, "board_request", np.array([Request.RUN], np.int32))
        for number, values in enumerate(inputs):
            self._set(machine, f"board_buffer_{number}", values)
        run = self._image.symbols[f"{self._artifact.name}_run"]
        while machine.pc != run:
            machine.run(_RUNAWAY_CYCLES, "main")
        if isinstance(machine, Machine):
            machine.empty_cache()  # so that a call costs the same whatever ran before
        costs = self._until_return(machine, "model_run")
        outputs = [np.empty(info.shape, info.dtype) for info in self._artifact.outputs]
        for number, values in enumerate(outputs, len(inputs)):
            values[...] = self._buffer(machine, f"board_buffer_{number}", values)
        self._machine = machine
        if status := self._buffer(machine, "board_status", np.zeros(1, np.int32))[0]:
            raise fault_of(self._artifact, status)
        return outputs, costs

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        return self._infer(inputs)[0]

    def reset(self) -> None:
        self.ask(Request.RESET)

    def ask(self, request: Request, *arguments: int) -> int:
        machine = self._booted()
        self._set(machine, "board_request", np.array([request], np.int32))
        if arguments:
            self._set(machine, "board_arguments", np.array(arguments, np.uint32))
        self._to_ebreak(machine)
        self._machine = machine
        return int(self._buffer(machine, "board_status", np.zeros(1, np.int32))[0])

    def measure(self, inputs: Sequence[Array]) -> Measurement:
        machine = self._machine = self._booted()
        state = self._buffer(machine, "board_state", np.empty(self._artifact.state_bytes + 1, np.uint8))
        system, worn = (
            (machine.system, machine.wear) if isinstance(machine, Machine) else (SimpleNamespace(launches=0), {})
        )
        kept, launches, before = state.copy(), system.launches, {name: counts.copy() for name, counts in worn.items()}
        stretches = self._infer(inputs)[1]
        state[...], system.launches = kept, launches  # so that the next call draws the noise that it would have drawn
        writes = {name: (self._worn_at_boot[name], int((worn[name] - old).max())) for name, old in before.items()}
        numbers = [stretch.layer for stretch in stretches if stretch.layer is not None]
        passes, costs = [0] * len(self._artifact.layers), [Counters()] * len(self._artifact.layers)
        for number, cost in ((stretch.layer, stretch.cost) for stretch in stretches):
            charged = min(numbers, default=0) if number is None else number  # the entry counts toward the first layer
            passes[charged] += number is not None
            costs[charged] += cost
        stack = 0 if self._artifact.stack_is_static else self._stack_used(machine)
        latency = sum(cost.cycles for cost in costs) / self._chip.mhz
        return Measurement(latency, stack, passes, self._init, costs, stretches=stretches, writes=writes)

    def _stack_used(self, machine: AnyMachine) -> int:
        data = self._image.within(self._chip.addresses[self._chip.data_memory.name], self._chip.data_memory.size)
        floor = max(section.address + section.size for section in data.sections)
        written = np.flatnonzero(machine.memory(floor, self._stack_top - floor) != UNWRITTEN)
        step = machine.stack_alignment  # frames are multiples of it, whether or not their last words are written
        return -(-(self._stack_top - floor - int(written[0])) // step) * step if written.size else 0

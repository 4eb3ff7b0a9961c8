"""Executing a build: natively, or on the simulator."""

import functools
import math
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import DTypeLike

from edgewright.artifact import Artifact
from edgewright.describe.chip import Chip
from edgewright.errors import RunFault, SimulationError
from edgewright.ir.elements import Array
from edgewright.simulator.faults import Stop
from edgewright.simulator.machine import UNWRITTEN, Counters, Machine
from edgewright.toolchain.elf import Image
from edgewright.toolchain.native import load_library

_ALIGNMENT = 64
_TIMING_SECONDS = 0.05
# A layer that takes this much longer than estimated has run away.
_RUNAWAY_FACTOR, _RUNAWAY_CYCLES = 200, 10_000_000


@dataclass(frozen=True)
class Measurement:
    latency_us: float
    stack_bytes: int
    passes: Sequence[int]  # how often each layer ran
    init: Counters | None = None
    layers: list[Counters] = field(default_factory=list)


def _aligned(shape: tuple[int, ...], dtype: DTypeLike = np.uint8) -> Array:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.empty(size + _ALIGNMENT, np.uint8)
    return room[-room.ctypes.data % _ALIGNMENT :][:size].view(dtype).reshape(shape)


def _fault(artifact: Artifact, status: int) -> RunFault:
    return RunFault(f"the model stopped with fault {status}: {artifact.faults[status - 1]}")


class NativeRunner:
    """Arrays are copied through fixed buffers: for small models that is quicker than taking their addresses."""

    def __init__(self, artifact: Artifact) -> None:
        name, self._artifact = artifact.name, artifact
        self._inputs, self._outputs = (
            [_aligned(t.shape, t.dtype) for t in side] for side in (artifact.inputs, artifact.outputs)
        )
        self._kept = _aligned((artifact.state_bytes + 1,))
        buffers = [self._kept, _aligned((artifact.arena_bytes + 1,)), *self._inputs, *self._outputs]
        pointers = ", ".join(["void *"] * len(buffers))
        declarations = f"void {name}_init(void *); void {name}_reset(void *); int {name}_run({pointers});"
        declarations += f"extern unsigned {name}_passes[{len(artifact.layers)}];" * artifact.branches
        ffi, self._library = load_library(artifact.binary, declarations)
        self._state, *others = map(ffi.from_buffer, buffers)
        self._run = functools.partial(getattr(self._library, f"{name}_run"), self._state, *others)
        getattr(self._library, f"{name}_init")(self._state)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        for buffer, array in zip(self._inputs, inputs):
            buffer[...] = array
        if status := self._run():
            raise _fault(self._artifact, status)
        return [*map(np.ndarray.copy, self._outputs)]

    def reset(self) -> None:
        getattr(self._library, f"{self._artifact.name}_reset")(self._state)

    def measure(self, inputs: Sequence[Array]) -> Measurement:
        """The quickest of repeated runs."""
        times: list[float] = []
        kept, count = self._kept.copy(), len(self._artifact.layers)
        counters = getattr(self._library, f"{self._artifact.name}_passes") if self._artifact.branches else [1] * count
        deadline = time.perf_counter() + _TIMING_SECONDS
        while len(times) < 2 or time.perf_counter() < deadline:
            if self._artifact.branches:
                counters[0:count] = [0] * count
            start = time.perf_counter()
            self.run(inputs)
            times.append(time.perf_counter() - start)
            self._kept[...] = kept
        return Measurement(min(times) * 1e6, self._artifact.stack_bytes, list(counters))


class SimulatedRunner:
    """Between calls the program waits at the ebreak in `main`."""

    def __init__(self, artifact: Artifact, chip: Chip) -> None:
        self._artifact, self._chip, self._image = artifact, chip, Image.of(artifact.binary)
        self._machine: Machine | None = None
        self._init = Counters()
        # The C compiler may repeat a call, and so its label.
        labels = ((re.fullmatch(r"board_layer_(\d+)_\d+", name), at) for name, at in self._image.symbols.items())
        self._layer_at = {address: int(label[1]) for label, address in labels if label}

    def _booted(self) -> Machine:
        """The waiting machine. It is handed back only after a clean call, so a fault or an interrupt reboots it."""
        machine, self._machine = self._machine, None
        if machine is None:
            machine, symbols = Machine(self._chip, self._image), self._image.symbols
            machine.break_at(symbols[f"{self._artifact.name}_init"])
            machine.break_at(symbols[f"{self._artifact.name}_run"])
            for address in self._layer_at:
                machine.break_at(address)
            machine.run(_RUNAWAY_CYCLES, "start-up")
            self._init = self._until_return(machine, "model_init")[0][1]
            self._stack_top = machine.state.x[2] & 0xFFFF_FFFF
        return machine

    def _until_return(self, machine: Machine, function: str) -> list[tuple[int | None, Counters]]:
        """From the start of a function back to the ebreak. Gives the cost up to each label, and the layer before it."""
        back, costs = machine.state.x[1] & 0xFFFF_FFFF, []
        machine.break_at(back)
        while machine.state.pc != back:
            number, before = self._layer_at.get(machine.state.pc), machine.counters
            layer = None if number is None else self._artifact.layers[number]
            place = f"layer {layer.name!r}" if layer else function
            estimate = layer.estimated_cycles if layer else self._artifact.state_bytes
            if self._through_layer(machine, _RUNAWAY_FACTOR * estimate + _RUNAWAY_CYCLES, place) != Stop.AT_BREAKPOINT:
                raise SimulationError(f"at address 0x{machine.state.pc:08x}, in {place}, the program stopped early")
            machine.require_settled(place)
            costs.append((number, machine.counters - before))
        self._to_ebreak(machine)
        return costs

    def _through_layer(self, machine: Machine, allowed_cycles: int, place: str) -> Stop:
        return machine.run(allowed_cycles, place)

    @staticmethod
    def _to_ebreak(machine: Machine) -> None:
        while machine.run(_RUNAWAY_CYCLES, "main") != Stop.HALTED:
            pass

    def _buffer(self, machine: Machine, symbol: str, like: Array) -> Array:
        return machine.memory(self._image.symbols[symbol], like.nbytes).view(like.dtype).reshape(like.shape)

    def _set(self, machine: Machine, symbol: str, values: Array) -> None:
        self._buffer(machine, symbol, values)[...] = values

    def _infer(self, inputs: Sequence[Array]) -> tuple[list[Array], list[tuple[int | None, Counters]]]:
        machine = self._booted()
        self._set(machine, "board_reset", np.zeros(1, np.int32))
        for number, values in enumerate(inputs):
            self._set(machine, f"board_buffer_{number}", values)
        run = self._image.symbols[f"{self._artifact.name}_run"]
        while machine.state.pc != run:
            machine.run(_RUNAWAY_CYCLES, "main")
        costs = self._until_return(machine, "model_run")
        outputs = [np.empty(info.shape, info.dtype) for info in self._artifact.outputs]
        for number, values in enumerate(outputs, len(inputs)):
            values[...] = self._buffer(machine, f"board_buffer_{number}", values)
        self._machine = machine
        if status := self._buffer(machine, "board_status", np.zeros(1, np.int32))[0]:
            raise _fault(self._artifact, status)
        return outputs, costs

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        return self._infer(inputs)[0]

    def reset(self) -> None:
        machine = self._booted()
        self._set(machine, "board_reset", np.ones(1, np.int32))
        self._to_ebreak(machine)
        self._machine = machine

    def measure(self, inputs: Sequence[Array]) -> Measurement:
        machine = self._machine = self._booted()
        state = self._buffer(machine, "board_state", np.empty(self._artifact.state_bytes + 1, np.uint8))
        kept, (_, stretches) = state.copy(), self._infer(inputs)
        state[...] = kept
        numbers = [number for number, _ in stretches if number is not None]
        passes, costs = [0] * len(self._artifact.layers), [Counters()] * len(self._artifact.layers)
        for number, cost in stretches:
            charged = min(numbers, default=0) if number is None else number  # the entry counts toward the first layer
            passes[charged] += number is not None
            costs[charged] += cost
        stack = 0 if self._artifact.stack_is_static else self._stack_used(machine)
        return Measurement(sum(cost.cycles for cost in costs) / self._chip.mhz, stack, passes, self._init, costs)

    def _stack_used(self, machine: Machine) -> int:
        data = self._image.within(self._chip.addresses[self._chip.data_memory.name], self._chip.data_memory.size)
        floor = max(section.address + section.size for section in data.sections)
        written = np.flatnonzero(machine.memory(floor, self._stack_top - floor) != UNWRITTEN)
        # Frames are multiples of 16 bytes, whether or not their last words are written.
        return -(-(self._stack_top - floor - int(written[0])) // 16) * 16 if written.size else 0

"""Running the built program while looking at each layer, or while giving one of them an input of our own."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from edgewright.analysis.places import ARENA, STATE, Place
from edgewright.describe.jobs import Job
from edgewright.errors import RunFault, SimulationError
from edgewright.ir.elements import Array
from edgewright.ir.graph import interface
from edgewright.ir.layers import root_of
from edgewright.proofs.subject import Layer, Port, Subject
from edgewright.runners.native import aligned
from edgewright.runners.simulated import SimulatedRunner
from edgewright.simulator.faults import Stop
from edgewright.simulator.loading import AnyMachine
from edgewright.simulator.machine import Listener, Machine
from edgewright.toolchain.compilers import compiler_for
from edgewright.toolchain.native import build_library, load_library

Command = tuple[Job, tuple[int, ...]]  # as the unit decoded it


@dataclass
class Visit:
    """One pass through a layer. Without a result, `trap` says what the simulator stopped it for."""

    inputs: list[Array]
    result: Array | None = None
    commands: list[Command] = field(default_factory=list)
    trap: str = ""
    later: list[list[Command]] = field(default_factory=list)  # of the call's other passes through the layer


@dataclass
class Call:
    """The first visit to each layer that it reached."""

    visits: dict[int, Visit] = field(default_factory=dict)
    outputs: list[Array] | None = None


def symbols_of(subject: Subject) -> dict[object, str]:
    """Of each block that holds tensors, in a simulated chip's program."""
    ports = [root_of(value) for side in interface(subject.module) for _, value in side]
    names: dict[object, str] = {ARENA: "board_arena", STATE: "board_state"}
    names |= {memory: f"{subject.library.name}_memory_{memory}" for memory in subject.library.sections}
    return names | {value: f"board_buffer_{number}" for number, value in enumerate(ports)}


class Probe(Listener):
    """Every call starts from the state that the one before left, unless that one went wrong."""

    def __init__(self, subject: Subject) -> None:
        self._layers, self._call, self._given = subject.layers, Call(), dict[int, Sequence[Array]]()
        self.boot: list[Command] = []
        self._heard, self._open = self.boot, dict[int, Visit]()
        self._runner = _Simulated(subject, self) if subject.chip.core.simulated else _Native(subject, self)

    def before_launch(self, job: Job, bits: int) -> None:
        self._heard.append((job, job.decoded(bits)))

    def booting(self) -> None:
        self._heard = self.boot = []

    def _read(self, port: Port) -> Array:
        return port.from_bytes(self._runner.bytes_at(port.place, port.nbytes))

    def entering(self, number: int) -> None:
        self._heard = []
        if number in self._call.visits:
            later = self._call.visits[number].later
            later[-1:] = [*later[-1:], self._heard] if later[-2:-1] != later[-1:] else [self._heard]
        elif (layer := self._layers[number]) is not None:
            for port, values in zip(layer.inputs, self._given.get(number, ())):
                self._runner.bytes_at(port.place, port.nbytes)[...] = port.to_bytes(values)
            self._open[number] = self._call.visits[number] = Visit([*map(self._read, layer.inputs)], None, self._heard)

    def leaving(self, number: int) -> None:
        if (visit := self._open.pop(number, None)) and (layer := self._layers[number]):
            visit.result = self._read(layer.result)

    def call(self, inputs: Sequence[Array], given: Mapping[int, Sequence[Array]] = {}) -> Call:
        """`given` replaces the inputs of layers, by their numbers."""
        self._call, self._given, self._open = Call(), dict(given), {}
        try:
            with contextlib.suppress(RunFault):
                self._call.outputs = self._runner.run(inputs)
        except SimulationError as problem:
            if not self._call.visits:
                raise
            last = self._call.visits[next(reversed(self._call.visits))]
            last.result, last.trap = None, str(problem)
        return self._call

    def replay(self, inputs: Sequence[Array], layer: Layer, given: Sequence[Array]) -> Visit | None:
        return self.call(inputs, {layer.number: given}).visits.get(layer.number)

    def restart(self) -> None:
        self._runner.reset()


class _Simulated(SimulatedRunner):
    def __init__(self, subject: Subject, probe: Probe) -> None:
        super().__init__(subject.artifact, subject.chip)
        self._symbols, self._probe = symbols_of(subject), probe

    def _loaded(self) -> AnyMachine:
        self._running = super()._loaded()
        self._probe.booting()
        if isinstance(self._running, Machine) and self._chip.units:
            self._running.listen(self._probe)
        return self._running

    def bytes_at(self, place: Place, size: int) -> Array:
        return self._running.memory(self._image.symbols[self._symbols[place.block]] + place.offset, size)

    def _through_layer(self, machine: AnyMachine, allowed_cycles: int, place: str) -> Stop:
        if (number := self._layer_at.get(machine.pc)) is not None:
            self._probe.entering(number)
        stop = machine.run(allowed_cycles, place)
        if number is not None:
            self._probe.leaving(number)
        return stop


class _Native:
    """The library, built once more with a call to us around each layer."""

    def __init__(self, subject: Subject, probe: Probe) -> None:
        artifact, name = subject.artifact, subject.artifact.name
        files = {file: content.decode() for file, content in artifact.files.items()}
        hooks = [
            f"void (*{name}_probe)(int, int);",
            f"#define {name.upper()}_BEFORE_LAYER(layer) {name}_probe(layer, 1)",
            f"#define {name.upper()}_AFTER_LAYER(layer, result, bytes) {name}_probe(layer, 0)",
        ]
        files[f"{name}.c"] = "\n".join([*hooks, files[f"{name}.c"]])
        self._infos, count = (*artifact.inputs, *artifact.outputs), len(artifact.inputs) + len(artifact.outputs)
        declarations = f"extern {hooks[0]} void {name}_init(void *); int {name}_run(void *{', void *' * (count + 1)});"
        ffi, library = load_library(build_library(files, compiler_for(subject.goals)), declarations)
        self._callback = ffi.callback("void(int, int)", lambda n, starts: (probe.leaving, probe.entering)[starts](n))
        setattr(library, f"{name}_probe", self._callback)
        self._arrays = [aligned(info.shape, info.dtype) for info in self._infos]
        state, arena = aligned((artifact.state_bytes + 1,)), aligned((artifact.arena_bytes + 1,))
        self._blocks = dict(zip(symbols_of(subject), (arena, state, *self._arrays)))
        pointers = [*map(ffi.from_buffer, (state, arena, *self._arrays))]
        self._run: Callable[[], Any] = lambda: getattr(library, f"{name}_run")(*pointers)
        self.reset: Callable[[], None] = lambda: getattr(library, f"{name}_init")(pointers[0])
        self.reset()

    def bytes_at(self, place: Place, size: int) -> Array:
        return self._blocks[place.block].reshape(-1).view(np.uint8)[place.offset :][:size]

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        for array, values in zip(self._arrays, inputs):
            array[...] = values
        if self._run():
            raise RunFault
        return [array.copy() for array in self._arrays[len(inputs) :]]

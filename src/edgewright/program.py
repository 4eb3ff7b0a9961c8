"""A compiled model."""

import os
import threading
import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Integral, Real

import numpy as np

from edgewright.artifact import Artifact, TensorInfo
from edgewright.describe.chip import Chip
from edgewright.errors import InputError, RunFault
from edgewright.inputs import arguments_for, random_inputs
from edgewright.ir.elements import Array, trimmed
from edgewright.profile import LayerProfile, Profile
from edgewright.runners.native import NativeRunner
from edgewright.runners.outcomes import Measurement
from edgewright.runners.simulated import SimulatedRunner
from edgewright.saving import save_library
from edgewright.toolchain.board import Request


class Program:
    """Made by `edgewright.compile`. Native calls from several threads run at once, unless the model has state."""

    def __init__(self, artifact: Artifact, chip: Chip, title: str = "model") -> None:
        self._artifact, self._chip, self._title = artifact, chip, title
        self._wanted = [(info.shape, np.dtype(info.dtype.name)) for info in artifact.inputs]
        outputs = enumerate(artifact.outputs)
        self._varying = {n: info.varying_axis for n, info in outputs if info.varying_axis is not None}
        self._turn = threading.Lock()
        self._concurrent = not chip.core.simulated and not artifact.state_bytes

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        return self._artifact.inputs

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return tuple(info for n, info in enumerate(self._artifact.outputs) if n - 1 not in self._varying)

    def run(self, /, *arrays: object, **by_name: object) -> list[Array]:
        """One inference, by the generated code. Floats for a quantised input are quantised, with a warning."""
        ready, position = not by_name and len(arrays) == len(self._wanted), 0
        for shape, dtype in self._wanted if ready else ():  # as plain as can be, since small models take microseconds
            array, position = arrays[position], position + 1
            if type(array) is not np.ndarray or array.shape != shape or array.dtype is not dtype:
                ready = False
        inputs: Sequence[Array] = arrays if ready else self._fitted(arrays, by_name)  # type: ignore[assignment]
        if self._concurrent:
            outputs = self._runner.run(inputs)
        else:
            with self._turn:
                outputs = self._runner.run(inputs)
        return trimmed(outputs, self._varying) if self._varying else outputs

    def reset(self) -> None:
        """Forget the model's own state."""
        with self._turn:
            self._runner.reset()

    @property
    def levels(self) -> int:
        """How many points of a tuned frontier it holds; for any other model, 1."""
        return self._artifact.levels

    @property
    def level(self) -> int:
        """The one that runs next. Level 0 is the most accurate."""
        return self._ask(Request.LEVEL)

    @level.setter
    def level(self, level: int) -> None:
        if not isinstance(level, Integral) or level not in range(self.levels):
            raise InputError(f"the program's levels are 0 to {self.levels - 1}, not {level!r}")
        self._ask(Request.SET_LEVEL, int(level))

    def adapt(self, elapsed: float, deadline: float) -> int:
        """Tell the library's controller how long the last run took, and may take, in ticks. Gives the next level."""
        if not all(isinstance(time, Real) and 1 <= time < 1 << 32 for time in (elapsed, deadline)):
            raise InputError(
                f"adapt takes 1 to 2**32 - 1 ticks, such as microseconds; not {elapsed!r} and {deadline!r}"
            )
        return self._ask(Request.ADAPT, int(elapsed), int(deadline))

    def _ask(self, request: Request, *arguments: int) -> int:
        with self._turn:
            return self._runner.ask(request, *arguments) if self.levels > 1 else 0

    def profile(self, /, *arrays: object, **by_name: object) -> Profile:
        """The cost of one inference, layer by layer; without arrays, on seeded random input."""
        inputs = self._fitted(arrays, by_name) if arrays or by_name else random_inputs(self.inputs)
        with self._turn:
            return self._profile_of(self._runner.measure(inputs))

    def worst_case(self) -> int:
        """Cycles that no call exceeds on the simulator, whatever its input, its state and its branches."""
        from edgewright.worst_case import bound

        return bound(self._artifact, self._chip).cycles

    def report(
        self, path: str | os.PathLike[str], /, *arrays: object, against: "Program | None" = None,
        trace: str | os.PathLike[str] | None = None,
    ) -> None:  # fmt: skip
        """Write the analysis page of one inference, beside that of `against`. `trace` gets its timeline."""
        from edgewright.report import write_report
        from edgewright.report.study import Study

        if not isinstance(against, Program | None):
            raise InputError(f"against is another program, from edgewright.compile; not {type(against).__name__}")
        programs = [self, *([against] if against else [])]
        studies = [Study(program, program._fitted(arrays, {}) if arrays else None) for program in programs]
        write_report(self._title, studies, path, trace)

    def _repr_html_(self) -> str | None:
        from edgewright.report import in_notebook
        from edgewright.report.study import Study

        try:
            return in_notebook(self._title, Study(self, None, bounded=False))
        except RunFault:  # it takes no random input
            return None

    def _observed(self, inputs: Sequence[Array] | None) -> tuple[Profile, Measurement]:
        """On a machine of its own, at the same level, which records all that it can."""
        inputs = random_inputs(self.inputs) if inputs is None else inputs
        simulated = self._chip.core.simulated
        runner = (
            SimulatedRunner(self._artifact, self._chip, observed=True) if simulated else NativeRunner(self._artifact)
        )
        if self.levels > 1:
            runner.ask(Request.SET_LEVEL, self.level)
        return self._profile_of(measured := runner.measure(inputs)), measured

    def _profile_of(self, measured: Measurement) -> Profile:
        artifact, chip, costs = self._artifact, self._chip, measured.layers
        figures: list[tuple[int | None, float | None]] = [(cost.cycles, cost.microjoules(chip)) for cost in costs]
        figures = figures or [(None, None)] * len(artifact.layers)
        times = measured.layers_us or [cost.cycles / chip.mhz for cost in costs]
        ram = artifact.static_bytes + measured.stack_bytes
        memories = {
            name: size + measured.stack_bytes * (name == chip.data_memory.name)
            for name, size in artifact.memories.items()
        }
        ran = list(zip(artifact.layers, measured.passes))
        macs = sum(layer.macs * passes for layer, passes in ran)
        return Profile(
            target=chip.name,
            macs=macs,
            instructions=sum(cost.instructions for cost in costs) if costs else None,
            cycles=sum(cost.cycles for cost in costs) if costs else None,
            init_cycles=measured.init.cycles if measured.init else None,
            latency_us=measured.latency_us,
            energy_uj=sum(cost.microjoules(chip) for cost in costs) if costs else None,
            ram_bytes=ram,
            flash_bytes=artifact.flash_bytes,
            memories=memories,
            offloaded=sum(layer.offloaded_macs * passes for layer, passes in ran) / max(macs, 1),
            units={unit.name: unit.costs for unit in chip.units},
            wear={
                name: {"boot": boot, "call": call, "endurance": chip.memory(name).endurance or 0}
                for name, (boot, call) in measured.writes.items()
            },
            cycles_estimated=chip.core.is_arm,
            layers=[
                LayerProfile(
                    a.name,
                    list(a.sources),
                    a.unit,
                    a.macs * passes,
                    *b,
                    a.estimated_cycles * passes if costs else None,
                    a.own_rounding,
                    list(a.chosen),
                    list(a.refused),
                    microseconds,
                    a.details.get("loops", ""),
                )
                for (a, passes), b, microseconds in zip(ran, figures, times)
            ],
        )

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the C library and its CMake files; for a simulated target, also its board files and the ELF."""
        for note in save_library(folder, self._artifact).notes:
            warnings.warn(note, stacklevel=2)

    def __repr__(self) -> str:
        sides = (", ".join(map(str, side)) for side in (self.inputs, self.outputs))
        return f"<Program for {self._chip.name}: {' -> '.join(sides)}>"

    @cached_property
    def _runner(self) -> NativeRunner | SimulatedRunner:
        return (
            SimulatedRunner(self._artifact, self._chip) if self._chip.core.simulated else NativeRunner(self._artifact)
        )

    def _fitted(self, arrays: Sequence[object], by_name: Mapping[str, object]) -> list[Array]:
        messages: list[str] = []
        inputs = arguments_for(self.inputs, arrays, by_name, messages.append)
        for message in messages:
            warnings.warn(message, stacklevel=3)
        return inputs

"""Masking a routine, and testing the binary that comes of it: its results, and its power."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from edgewright.errors import InputError
from edgewright.firmware.binary import Binary
from edgewright.firmware.building import Build
from edgewright.firmware.calling import MOST_BYTES, Routine
from edgewright.firmware.llvm.passes import after_passes
from edgewright.firmware.llvm.reading import inlined, unoptimised
from edgewright.firmware.llvm.syntax import Function
from edgewright.firmware.masking.circuits import Circuit
from edgewright.firmware.masking.library import MOST_ARRAYS, Array, masked_c
from edgewright.firmware.masking.power import THRESHOLD, Leakage, OutOfStep, leakage
from edgewright.firmware.masking.registers import RANDOM
from edgewright.firmware.masking.sharing import shared
from edgewright.firmware.masking.tracing import RESULT, circuit_of
from edgewright.ir.elements import Array as Numbers

MOST_ORDER, TRIALS, _MOST_STEPS = 31, 16, 400_000


@dataclass(frozen=True)
class Masked:
    source: str
    order: int
    random_words: int
    cycles: tuple[int, int]  # before, and after
    traces: int
    leakages: Mapping[str, Leakage]

    def to_dict(self) -> dict[str, Any]:
        found = {title: vars(own) | {"leaks": own.leaks} for title, own in self.leakages.items()}
        return {name: value for name, value in vars(self).items() if name != "source"} | {"leakages": found}

    def __str__(self) -> str:
        lines = [
            f"Order {self.order}: {self.random_words:,} random words a call, and {self.cycles[1]:,} cycles against "
            f"{self.cycles[0]:,} (simulated).",
            f"On {TRIALS} random inputs its results are the same.",
            *[f"The greatest |t| in two runs of {self.traces:,} simulated traces; above {THRESHOLD} in both is a leak:"]
            * bool(self.traces),
        ]
        for title, own in self.leakages.items():
            lines.append(
                f"  {title:28}{own.greatest[0]:9.1f}{own.greatest[1]:9.1f}  {'leaks' if own.leaks else 'no leak found'}"
            )
        unsteady = self.traces and "unmasked" not in self.leakages
        return "\n".join(
            [*lines, *["  unmasked, it has a branch or an address that depends on the data"] * bool(unsteady)]
        )


def _arrays(binary: Binary, circuit: Circuit) -> dict[str, Array]:
    """Those that the routine touches, each as long as it needs."""
    found, slots = {}, [*circuit.inputs.values(), *circuit.outputs]
    for name in (*binary.parameters, RESULT):
        kind = binary.parameters.get(name)
        if kind and (kind.kind in ("aggregate", "float") or kind.size > 4 or name == RESULT or name.startswith("ew_")):
            raise InputError(
                f"the parameter {name} cannot be masked: rename it, or make it a pointer or a 32-bit integer"
            )
        if own := [slot for slot in slots if slot.parameter == name]:
            element, end = max(slot.size for slot in own), max(slot.offset + slot.size for slot in own)
            found[name] = Array(element, end + -end % element, any(slot in circuit.outputs for slot in own))
    if len(found) > MOST_ARRAYS or {slot.parameter for slot in slots} - set(found):
        raise InputError(
            f"{binary.function} has more than {MOST_ARRAYS} parameters and results, or gives a structure: use a buffer"
        )
    return found


class _Drawing:
    def __init__(self, arrays: Mapping[str, Array], shares: int, random_words: int) -> None:
        self._chance, self._shares, self._words = np.random.default_rng(0), shares, random_words
        self._lengths = {name: own.length for name, own in arrays.items() if name != RESULT}
        self._fixed = self.plain(1, False)

    def _bytes(self, *shape: int) -> Numbers:
        return self._chance.integers(0, 256, shape, np.uint8)

    def plain(self, count: int, fixed: bool) -> dict[str, Numbers]:
        return {
            n: np.repeat(self._fixed[n], count, 0) if fixed else self._bytes(count, size)
            for n, size in self._lengths.items()
        }

    def split(self, values: Mapping[str, Numbers], count: int, random: bool = True) -> dict[str, Numbers]:
        found = {RANDOM: self._bytes(count, 4 * max(self._words, 1)) * random}
        for name, own in values.items():
            masks = self._bytes(self._shares - 1, *own.shape) * random
            found[name] = np.hstack([own ^ np.bitwise_xor.reduce(masks), *masks])
        return found

    def masked(self, count: int, fixed: bool, random: bool) -> dict[str, Numbers]:
        return self.split(self.plain(count, fixed), count, random)


def _compared(original: Routine, masked: Routine, arrays: Mapping[str, Array], drawing: _Drawing) -> tuple[int, int]:
    """Gives the cycles of each."""
    for _ in range(TRIALS):
        values = drawing.plain(1, False)
        wanted, found = (
            routine.call({name: own.tobytes() for name, own in given.items()})
            for routine, given in ((original, values), (masked, drawing.split(values, 1)))
        )
        for name, array in ((name, array) for name, array in arrays.items() if array.written):
            joined = np.bitwise_xor.reduce(
                np.frombuffer(found.left[name], np.uint8).reshape(-1, array.length)
            ).tobytes()
            if joined != wanted.left["the result" if name == RESULT else name]:
                raise InputError(
                    f"it cannot be masked: {name} differs from the original's. Is the original's behaviour undefined?"
                )
    return wanted.cycles, found.cycles


def mask(
    build: Build, path: Path, name: str, order: int, traces: int, progress: Callable[[str], object] = lambda _: None
) -> Masked:
    """`build` compiles the result too, perhaps with another compiler; the routine is read by our own."""
    binary, reading = Binary(build.elf([path], name), name), Build(build.chip, options=build.options)
    circuit = circuit_of(inlined(Function(after_passes(unoptimised(reading, path), "lower_switch"), name), name))
    arrays, products = _arrays(binary, circuit), sum(gate.op == "product" for gate in circuit.gates)
    words = products * order * (order + 1)
    if (
        len(circuit.gates) * order + 5 * words > _MOST_STEPS
        or max(4 * words, *(a.length * (order + 1) for a in arrays.values())) > MOST_BYTES
    ):
        raise InputError(
            f"at order {order}, {name} is too large, with {words:,} random words: mask a round, or lower --order"
        )
    source = masked_c(name, path.name, arrays, steps := shared(circuit, order))
    progress("building")
    sizes = {own: array.length * steps.shares for own, array in arrays.items()} | {
        RANDOM: 4 * max(steps.random_words, 1)
    }
    masked = Routine(
        Binary(build.elf([], f"{name}_masked", [("masked.c", source)]), f"{name}_masked"), build.chip, sizes
    )
    original = Routine(
        binary,
        build.chip,
        {n: a.length for n, a in arrays.items() if n != RESULT and binary.parameters[n].kind == "pointer"},
    )
    cycles, leakages = (
        _compared(original, masked, arrays, drawing := _Drawing(arrays, steps.shares, steps.random_words)),
        {},
    )
    subjects: dict[str, tuple[Routine, Callable[[int, bool], Mapping[str, Numbers]]]] = {
        "masked": (masked, partial(drawing.masked, random=True)),
        "unmasked": (original, drawing.plain),
        "masked, with no randomness": (masked, partial(drawing.masked, random=False)),
    }
    for title, (routine, drawn) in subjects.items() if traces else ():
        progress(f"tracing: {title}")
        with suppress(*[OutOfStep] * (routine is original)):
            leakages[title] = leakage(routine, drawn, traces)
    return Masked(source, order, steps.random_words, cycles, traces, leakages)

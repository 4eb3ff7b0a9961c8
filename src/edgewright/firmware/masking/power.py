"""Simulated power traces of a binary, many at once, and the fixed-against-random t-test on them.

An instruction gives up to three samples, with no noise: the bits that flip in the register that it writes, the bits
that are set in the new value, and the bits that flip in the memory that it stores to.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from edgewright.errors import InputError
from edgewright.firmware.building import RETURN
from edgewright.firmware.calling import Routine
from edgewright.firmware.decoding import MASK, Decoder
from edgewright.ir.elements import Array
from edgewright.ir.primitives import PRIMITIVES
from edgewright.ir.scalar import Expr
from edgewright.ir.traverse import walk
from edgewright.simulator import rows

THRESHOLD = 4.5
_BATCH, _MOST_INSTRUCTIONS = 20_000, 2_000_000


class OutOfStep(InputError):
    """Its traces do not line up."""


def _evaluated(root: Expr, operands: Mapping[Expr, Array]) -> Array:
    found = dict(operands)
    for node in (node for node in walk(root) if node not in found):
        found[node] = (
            PRIMITIVES[node.op].value(node.attr, *map(found.get, node.args)) if node.args else np.array([node.lo])
        )
    return np.asarray(found[root]).astype(np.int32).astype(np.int64)


def _one(values: Array, routine: Routine, pc: int) -> int:
    if values.min() != values.max():
        raise OutOfStep(f"{routine.binary.line_at(pc)}: a branch or an address depends on the data")
    return int(values[0]) & MASK


def _flipped(old: Array, new: Array) -> Array:
    return np.bitwise_count((old ^ new).astype(np.uint32))


class Traces:
    """Many runs of one routine. `inputs` has each argument's bytes, with a row for each run."""

    def __init__(self, routine: Routine, inputs: Mapping[str, Array]) -> None:
        self._routine, self._machine = routine, routine.machine({})
        self.registers = [np.array([value]) for value in self._machine.state.x]
        self._memory: dict[int, Array] = {}
        for own in (own for own in routine.arguments if own.name in inputs):
            columns = list(np.ascontiguousarray(inputs[own.name].T))
            if own.buffer:
                self._memory |= dict(enumerate(columns, own.buffer.address))
            else:
                self.registers[own.words[0]] = self._joined(columns, own.type.kind == "signed")

    @staticmethod
    def _joined(columns: list[Array], extends: bool) -> Array:
        whole = sum((column.astype(np.int64) << 8 * n for n, column in enumerate(columns)), np.zeros(1, np.int64))
        top = 1 << 8 * len(columns) - 1
        return (whole ^ top) - top if extends or len(columns) == 4 else whole

    def read(self, address: int, size: int) -> list[Array]:
        return [
            self._memory[at] if at in self._memory else self._machine.memory(at, 1).copy()
            for at in range(address, address + size)
        ]

    def samples(self) -> Iterator[Array]:
        routine, registers = self._routine, self.registers
        decoder, pc = Decoder(routine.chip.core, routine.binary.image), routine.binary.entry
        for _ in range(_MOST_INSTRUCTIONS):
            if pc == routine.binary.image.symbols[RETURN]:
                return
            if (instruction := decoder.at(pc)) is None or (operation := instruction.operation).effect:
                raise InputError(f"`{decoder.text(pc)}` is beyond the simulation of power")
            numbers = instruction.rs1, instruction.rs2, instruction.rs3
            operands = dict(zip((rows.rs1, rows.rs2, rows.rs3), (registers[number] for number in numbers)))
            if operation.address is not None and (element := operation.load or operation.store):
                address, size = _one(_evaluated(operation.address, operands), routine, pc), element.bits // 8
                operands[rows.loaded] = self._joined(self.read(address, size), element.signed)
                if operation.store:
                    yield _flipped(
                        operands[rows.loaded] & (1 << element.bits) - 1, operands[rows.rs2] & (1 << element.bits) - 1
                    )
                    self._memory |= {address + n: (operands[rows.rs2] >> 8 * n).astype(np.uint8) for n in range(size)}
            for number, expr in (instruction.rs1, operation.new_base), (instruction.rd, operation.result):
                if number and expr is not None:
                    old, registers[number] = registers[number], _evaluated(expr, operands)
                    yield from (_flipped(old, registers[number]), _flipped(np.zeros(1, np.int64), registers[number]))
            taken = operation.condition is None or _one(_evaluated(operation.condition, operands), routine, pc)
            pc = (
                instruction.next
                if operation.target is None or not taken
                else _one(_evaluated(operation.target, operands), routine, pc)
            )
        raise InputError(
            f"it runs more than {_MOST_INSTRUCTIONS:,} instructions, which is too many to trace: mask one round"
        )


@dataclass(frozen=True)
class Leakage:
    """The greatest |t| of each of two runs. `repeated` is the greatest that both reach at one sample."""

    greatest: tuple[float, float]
    repeated: float
    samples: int

    @property
    def leaks(self) -> bool:
        return self.repeated > THRESHOLD


def _t_values(routine: Routine, drawn: Callable[[int, bool], Mapping[str, Array]], traces: int) -> Array:
    """Welch's, of half the traces on a fixed input against half on random ones."""
    moments, count = [], traces // 2
    for fixed in True, False:
        sums = 0.0
        for size in (min(_BATCH, count - done) for done in range(0, count, _BATCH)):
            found = (own.astype(np.float64) for own in Traces(routine, drawn(size, fixed)).samples())
            sums += np.array([(own.mean(), own @ own / own.size) for own in found]) * size
        mean, square = np.transpose(sums / count)
        moments.append((mean, np.maximum(square - mean**2, 0)))
    (a, spread_a), (b, spread_b) = moments
    return np.asarray(np.abs(a - b) / np.sqrt((spread_a + spread_b + 1e-9) / (count - 1)))


def leakage(routine: Routine, drawn: Callable[[int, bool], Mapping[str, Array]], traces: int) -> Leakage:
    """`drawn` gives the inputs of so many runs, of the fixed kind or of the random one."""
    first, second = (_t_values(routine, drawn, traces) for _ in range(2))
    return Leakage((float(first.max()), float(second.max())), float(np.minimum(first, second).max()), first.size)

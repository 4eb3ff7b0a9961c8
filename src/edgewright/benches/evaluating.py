"""What a command does to memory, by the NumPy evaluator. It shares no code with the simulator's C."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from edgewright.describe.chip import Chip
from edgewright.describe.jobs import Job
from edgewright.describe.tracing import LAUNCH
from edgewright.ir.elements import Array, u8
from edgewright.ir.evaluate import evaluate
from edgewright.ir.kernel import Kernel, Statement, Steps
from edgewright.ir.scalar import ONE, Expr, axis, const, where, wrap
from edgewright.ir.tensors import Tensor, guard_of, index_of, outside_of, read
from edgewright.ir.traverse import live_reads, rewrite, substitute, total


class Illegal(Exception):
    """It strays, or its result would depend on the order of its points."""


@dataclass
class Effect:
    """By memory: the places that it read before it wrote them, and the new value of each that it wrote."""

    read: dict[str, set[int]] = field(default_factory=dict)
    written: dict[str, dict[int, int]] = field(default_factory=dict)


class _Command:
    def __init__(self, job: Job, chip: Chip, fields: Sequence[int], memories: Mapping[str, Array]) -> None:
        self.job, self.chip, self.memories, self.effect = job, chip, memories, Effect()
        self.known = {job.value_of(name): const(value) for name, value in zip(job.fields, fields)} | {LAUNCH: ONE}
        self.known |= {a: axis(a.name, substitute(extent, self.known).lo) for a, extent in job.extents.items()}

    def _sized(self, expr: Expr) -> Expr:
        return rewrite(expr, self.known.get)

    def _place(self, tensor: Tensor, index: Sequence[Expr]) -> tuple[Expr, Expr, Expr]:
        """The byte, the bit in that, and whether the index lies in its view."""
        view, inside = self.job.views[tensor.name], ONE
        byte, bit = view.byte_of(total(at * step for at, step in zip(index, view.strides)))
        size = self.chip.memory(view.memory).size
        for at, limit in (*zip(index, view.shape), (byte, const(size - (view.element.bits - 1) // 8))):
            inside = inside & (at >= 0) & (at < limit)
        return byte if view.owner is None else byte + view.owner * size, bit, inside

    def _in_bytes(self, expr: Expr) -> Expr:
        if expr.op != "read" or expr.attr.data is not None or expr.attr.name not in self.job.views:
            return expr
        view, (byte, bit, inside) = self.job.views[expr.attr.name], self._place(expr.attr, index_of(expr))
        memory, guard = Tensor(f"memory {view.memory}", self.memories[view.memory].shape, u8), guard_of(expr)
        parts = (read(memory, [byte + n], guard & inside) * (1 << 8 * n) for n in range(view.element.bytes_for(1)))
        return where(guard, wrap(view.element, total(parts) >> bit), outside_of(expr))

    def _values(self, expr: Expr, axes: Sequence[Expr], steps: Mapping[Expr, int]) -> Array:
        spelled = self._sized(rewrite(expr, after=self._in_bytes))
        return evaluate(spelled, axes, {f"memory {name}": own for name, own in self.memories.items()}, steps)

    def _touched(self, access: Expr, steps: Mapping[Expr, int]) -> Array:
        """For each point of its axes, its bytes."""
        view, (byte, _, inside) = self.job.views[access.attr.name], self._place(access.attr, index_of(access))
        axes = [self.known[a] for a in self.job.extents if a in access.free and self.known[a] not in steps]
        used = self._values(guard_of(access), axes, steps) != 0
        if not self._values(inside, axes, steps)[used].all():
            raise Illegal
        return np.asarray(self._values(byte, axes, steps)[used][:, None] + np.arange(view.element.bytes_for(1)))

    def _kernel(self, kernel: Kernel, steps: Mapping[Expr, int]) -> None:
        view, axes = self.job.views[kernel.output.name], [self.known[index] for index in kernel.axes]
        own, written = read(kernel.output, kernel.index), self.effect.written.setdefault(view.memory, {})
        sources = {access: self._touched(access, steps) for access in live_reads(kernel.value, *kernel.index)}
        self._touched(own, steps)
        firsts = self._values(self._place(kernel.output, kernel.index)[0], axes, steps).ravel()
        places = np.add.outer(firsts, range(view.element.bytes_for(1)))
        if np.unique(places).size < places.size:
            raise Illegal
        for access, bytes_ in sources.items():
            memory = self.job.views[access.attr.name].memory
            if access is not own and memory == view.memory and np.isin(bytes_, places).any():
                raise Illegal
            self.effect.read.setdefault(memory, set()).update(
                set(np.unique(bytes_).tolist()) - self.effect.written.get(memory, {}).keys()
            )
        codes = self._values(kernel.value, axes, steps).ravel()[:, None] >> 8 * np.arange(places.shape[1]) & 255
        self.memories[view.memory][places] = codes
        written.update(zip(places.ravel().tolist(), codes.ravel().tolist()))

    def run(self, body: Sequence[Statement], steps: Mapping[Expr, int]) -> None:
        for statement in body:
            if isinstance(statement, Steps):
                for step in range((index := self.known[statement.axis]).extent):
                    self.run(statement.body, {**steps, index: step})
            else:
                self._kernel(statement, steps)


def effect_of(job: Job, chip: Chip, fields: Sequence[int], memories: Mapping[str, Array]) -> Effect:
    """It changes `memories`."""
    (command := _Command(job, chip, fields, memories)).run(job.body(job.actual or job.kernels), {})
    return command.effect

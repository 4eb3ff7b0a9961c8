"""Kernels as the engine's programs: a layer's, over tensors, and a command's, over a chip's memories."""

from collections.abc import Mapping, MutableMapping, Sequence

from edgewright.describe.chip import Chip
from edgewright.describe.jobs import Job
from edgewright.ir.elements import u8
from edgewright.ir.expand import expand
from edgewright.ir.kernel import Kernel, Statement, Steps
from edgewright.ir.scalar import Expr, const, maximum, minimum, where
from edgewright.ir.tensors import Tensor
from edgewright.ir.traverse import total
from edgewright.symbolic.assembler import CHANGING, Assembler
from edgewright.symbolic.engine import Beyond, Program, Region


class _Kernels(Assembler):
    def statements(self, body: Sequence[Statement]) -> None:
        for statement in body:
            if not isinstance(statement, Steps):
                self.kernel(statement.mapped(expand))
            elif statement.start is None:
                with self.loops([statement.axis]):
                    self.statements(statement.body)
            else:
                first, end = statement.start, minimum(statement.start + statement.count, statement.axis.extent)
                with self.loop(statement.axis, self.value(expand(end)), self.value(expand(maximum(first, 0)))):
                    self.statements(statement.body)

    def kernel(self, kernel: Kernel) -> None:
        with self.loops(kernel.axes):
            self.store(kernel.output, kernel.index, self.value(kernel.value))
        self.end_statement()

    def store(self, tensor: Tensor, index: Sequence[Expr], register: int) -> None:
        raise NotImplementedError


class _Layer(_Kernels):
    def __init__(self, tensors: MutableMapping[str, Region]) -> None:
        super().__init__()
        self._tensors = tensors

    def _access(self, op: str, tensor: Tensor, index: Sequence[Expr], **more: int) -> int:
        if tensor.element.bits % 8:
            raise Beyond("a tensor of less than a byte an element")
        if tensor.name not in self._tensors:
            self._tensors[tensor.name] = Region(tensor.name, tensor.nbytes)
        place = self.value(tensor.offset(index) * (tensor.element.bits // 8)), 0, self.literal(tensor.nbytes)
        return self.access(op, self._tensors[tensor.name], place, tensor.element, subject=tensor.name, **more)

    def element(self, tensor: Tensor, index: Sequence[Expr], lane: int) -> int:
        return self._access("LOAD", tensor, index) if tensor.data is None else super().element(tensor, index, lane)

    def store(self, tensor: Tensor, index: Sequence[Expr], register: int) -> None:
        self._access("STORE", tensor, index, to=register, lo=True)


def layer_program(body: Sequence[Statement], tensors: MutableMapping[str, Region]) -> Program:
    """`tensors` gains those that it writes."""
    (assembler := _Layer(tensors)).statements(body)
    return assembler.program()


class _Command(_Kernels):
    """As in the simulator, points run in order. One that reads what another of its statement wrote is refused."""

    running = True

    def __init__(self, job: Job, chip: Chip, memories: Mapping[str, Region]) -> None:
        super().__init__()
        self._job, self._chip, self._memories, self._written = job, chip, memories, ""
        for name in job.fields:
            self.argument(job.value_of(name))
        for rule in job.requirements:
            self._require(where(rule.holds, 0, 1), const(1), f"its rule that {rule.reason}")

    def _require(self, position: Expr, size: Expr, subject: str) -> None:
        self.emit("REQUIRE", self.value(expand(position)), self.value(expand(size)), to=0, subject=subject)

    def extent(self, index: Expr) -> int:
        return self.value(expand(self._job.extents[index]))

    def kernel(self, kernel: Kernel) -> None:
        self._written = kernel.output.name
        self.emit("STATEMENT", to=0)
        super().kernel(kernel)

    def _place(self, tensor: Tensor, index: Sequence[Expr]) -> tuple[Region, Sequence[int], Expr]:
        """With the bit at which the element starts in its byte."""
        view, memory = self._job.views[tensor.name], self._chip.memory(self._job.views[tensor.name].memory)
        for position, size in zip(index, view.shape):
            if self._job.extents.get(position) is not size:
                self._require(position, size, f"its view of {view.memory}")
        levels = {position: self.held(expand(position)).level for position in index}
        slow_first = sorted(zip(index, view.strides), key=lambda part: (levels[part[0]] == CHANGING, levels[part[0]]))
        byte, bit = view.byte_of(total(position * step for position, step in slow_first))
        start = 0 if view.owner is None else self.value(expand(view.owner * memory.size))
        return self._memories[view.memory], (self.value(expand(byte)), start, self.literal(memory.size)), bit

    def element(self, tensor: Tensor, index: Sequence[Expr], lane: int) -> int:
        if tensor.data is not None:
            return super().element(tensor, index, lane)
        (region, place, bit), element = self._place(tensor, index), self._job.views[tensor.name].element
        whole = element if element.bits >= 8 else u8
        found = self.access("LOAD", region, place, whole, lo=tensor.name != self._written, subject=region.name)
        return found if whole is element else self.wrapped(self.emit("SHIFT", found, self.value(expand(bit))), element)

    def store(self, tensor: Tensor, index: Sequence[Expr], register: int) -> None:
        region, place, _ = self._place(tensor, index)
        self.access("STORE", region, place, self._job.views[tensor.name].element, to=register, subject=region.name)


def command_program(job: Job, chip: Chip, memories: Mapping[str, Region]) -> Program:
    """Its arguments are the job's fields."""
    (assembler := _Command(job, chip, memories)).statements(job.body(job.actual or job.kernels))
    return assembler.program()

"""The builder that importers use: it knows what the user fixed, and which sizes depend on data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.transforms.dead_code_elimination import is_trivially_dead

from edgewright.errors import InputError, Unsupported
from edgewright.frontends.importing import NotConstant
from edgewright.frontends.source import Given
from edgewright.frontends.varying import Count, extremes_after, follow
from edgewright.ir import nn
from edgewright.ir.elements import Array
from edgewright.ir.graph import GraphBuilder, operations, record
from edgewright.ir.kernel import fresh_name
from edgewright.ir.operators import Operand, Operator, Reshape
from edgewright.ir.operators.base import Shape

_MAX_SETTING = 16  # values; a larger input is data, which nobody means to fix


class ModelBuilder(GraphBuilder):
    def __init__(self, given: Given) -> None:
        super().__init__()
        self.given = given
        self.notes: list[str] = []  # warnings for the user
        self.counts: dict[SSAValue, Count] = {}
        self.extremes: dict[SSAValue, tuple[Array, Array]] = {}  # of what follows from counts: at zero, and at bounds
        self._names: dict[SSAValue, str] = {}
        self._fixed: list[tuple[int, str, str, Shape]] = []  # each one's position, name, type and shape

    def input(self, name: str, operand: Operand) -> SSAValue:
        """A constant, if the user has fixed it."""
        if name in self.given.constants and operand.size:
            self._fixed.append((len(self._names) + len(self._fixed), name, operand.element.dtype.name, operand.shape))
            return self.constant(_as_declared(name, self.given.constants[name], operand), quant=operand.quant)
        self._names[value := super().input(name, operand)] = name
        return value

    def apply(self, operator: Operator, *inputs: SSAValue, like: Operand | None = None) -> SSAValue:
        result = super().apply(operator, *inputs, like=like)
        if any(value in self.counts for value in inputs):
            if count := follow(self, operator, inputs, [self.counts.get(value) for value in inputs], result):
                self.counts[result] = count
        elif any(value in self.extremes for value in inputs):
            extremes = extremes_after(operator, inputs, self.extremes, result)
            if extremes and np.array_equal(*extremes):
                return self.constant(extremes[0], nn.operand_of(result).element)
            if extremes:
                self.extremes[result] = extremes
        return result

    def counted(self, value: SSAValue, count: Count | None) -> SSAValue:
        """The same tensor with another count, or none. The count must lie between zero and the axis's size."""
        operand = replace(nn.operand_of(value), data=None)
        result = self.add(nn.create(Reshape(operand.shape), [value], operand)).results[0]
        if count is not None:
            self.counts[result] = count
            if nn.operand_of(count.value).data is None:
                self.extremes.setdefault(
                    count.value, (np.array(0, np.int32), np.array(operand.shape[count.axis], np.int32))
                )
        return result

    def not_constant(self, value: SSAValue, what: str) -> Unsupported:
        """The error for a value that decides a shape, an axis or a count, and is known only at run time."""
        seen, pending, inputs = {value}, [value], []
        while pending:
            source = pending.pop()
            small = nn.operand_of(source).size <= _MAX_SETTING
            if source in self._names and small:
                inputs.append(source)
            elif isinstance(source, BlockArgument) or not isinstance(source.owner, nn.OperatorOp | nn.ConstantOp):
                return Unsupported(f"{what} must be a constant, not computed from data at run time")
            pending += (fresh := [operand for operand in nn.inputs_of(source) if operand not in seen])
            seen.update(fresh)
        if not inputs:
            return Unsupported(f"{what} must be a constant, not computed at run time")
        return NotConstant(what, tuple(name for source, name in self._names.items() if source in inputs))

    def finish(self, outputs: Sequence[tuple[str, SSAValue]]) -> ModuleOp:
        """An output whose size depends on data is followed by its length."""
        ports, taken = [], {name for name, _ in outputs}
        for name, value in outputs:
            ports.append((name, value))
            if value in self.counts:
                ports.append((fresh_name(f"{name}_length", taken), self.counts[value].value))
        module = super().finish(ports)
        varying = [(name, self.counts[value].axis) for name, value in outputs if value in self.counts]
        record(module, varying=varying, fixed=self._fixed, notes=list(dict.fromkeys(self.notes)))
        drop_unused(module)
        return module


def drop_unused(module: ModuleOp) -> None:
    """Folding leaves its operands behind."""
    op: Operation
    for op in reversed(list(operations(module))):
        if is_trivially_dead(op):
            op.detach()
            op.erase()


def _as_declared(name: str, given: Array, operand: Operand) -> Array:
    if given.size != operand.size:
        raise InputError(f"the constant for {name!r} has shape {given.shape}, and the input is {operand}")
    with np.errstate(all="ignore"):
        values = given.astype(operand.element.dtype).reshape(operand.shape)
    if not operand.element.real and not np.array_equal(values.ravel(), given.ravel()):
        raise InputError(f"the constant for {name!r} does not fit the input, which is {operand}: give stored values")
    return values

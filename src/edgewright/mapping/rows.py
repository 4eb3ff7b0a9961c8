"""A layer seen row by row: which rows of its inputs each row of its result needs."""

from dataclasses import dataclass

from edgewright.ir import nn
from edgewright.ir.kernel import Kernel
from edgewright.ir.layers import LayerOp
from edgewright.ir.scalar import ONE, Expr, reduce_axes
from edgewright.ir.tensors import Tensor, guard_of, index_of, outside_of
from edgewright.ir.traverse import Linear, live_reads, reductions
from edgewright.mapping.staging import can_stage


def row_dimension(tensor: Tensor) -> int:
    """The first that is longer than one, so that each row is one run of memory."""
    return next((dimension for dimension, extent in enumerate(tensor.shape) if extent > 1), 0)


@dataclass(frozen=True)
class Window:
    """Row y of a result reads rows y * stride + first to y * stride + last of an input."""

    stride: int
    first: int
    last: int
    spans: tuple[tuple[int, int], ...]  # the least and the greatest position in each later dimension
    fill: Expr | None  # what it takes to lie outside the tensor, if it reaches there


@dataclass(frozen=True, eq=False)
class Rows:
    layer: LayerOp
    kernel: Kernel
    row: Expr
    windows: tuple[tuple[Window, ...] | None, ...]  # for each input; None if it is not read in order

    @property
    def row_bytes(self) -> int:
        return self.kernel.output.nbytes // self.row.extent

    @staticmethod
    def of(layer: LayerOp) -> "Rows | None":
        kernel, *others = layer.body
        if others or not isinstance(kernel, Kernel) or layer.destination is not None or layer.fact("pins", ()):
            return None
        output, dimension = kernel.output, row_dimension(kernel.output)
        if dimension >= len(output.shape) - 1 or output.shape != nn.operand_of(layer.result).shape:
            return None
        row, accesses = kernel.index[dimension], live_reads(kernel.value)
        alone = row in kernel.axes and sum(row in at.free for at in kernel.index) == 1
        if not alone or kernel.points != output.size or not all(at.plain for at in kernel.index):
            return None
        if any(access.attr.name == nn.RESULT for access in accesses):
            return None
        windows = []
        for position, value in enumerate(layer.inputs):
            own = (access for access in accesses if access.attr.name == nn.input_name(position))
            found = [_window(access, kernel, row, nn.operand_of(value).shape) for access in own]
            windows.append(None if None in found or not found else tuple(filter(None, found)))
        return Rows(layer, kernel, row, tuple(windows))


def _window(access: Expr, kernel: Kernel, row: Expr, shape: tuple[int, ...]) -> Window | None:
    if access.attr.shape != shape or not shape or not can_stage(access):
        return None
    dimension = row_dimension(access.attr)
    before, (position, *later) = index_of(access)[:dimension], index_of(access)[dimension:]
    place, taps = Linear.of(position), [index for found in reductions(kernel.value) for index in reduce_axes(found)]
    stride, rest = place.terms.get(row, 0), place.part(lambda term: term is not row, place.offset).expr
    if (
        stride < 1
        or not rest.free.issubset(taps)
        or any(row in at.free for at in later)
        or any(at.lo or at.hi for at in before)
    ):
        return None
    fill = None if guard_of(access) is ONE else outside_of(access)
    return Window(stride, rest.lo, rest.hi, tuple((at.lo, at.hi) for at in later), fill)

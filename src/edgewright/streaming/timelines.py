"""Following the time axis through a graph: which frames of its operands each frame of a result is made from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from xdsl.ir import Block, SSAValue

from edgewright.ir import nn
from edgewright.ir.operators import (
    ArgExtreme,
    ArgSort,
    Cast,
    Clamp,
    Concat,
    Conv,
    Cumulative,
    Dequantize,
    Map,
    MatMul,
    Operand,
    Operator,
    Pad,
    Pool,
    Quantize,
    Reduce,
    Reinterpret,
    Requantize,
    Reshape,
    Slice,
    Softmax,
    Transpose,
)  # fmt: skip
from edgewright.ir.operators.scales import RoundSum

T = TypeVar("T")


@dataclass(frozen=True)
class Reach:
    """Frame p of a result reads the frames `p * stride + tap * dilation - before`."""

    taps: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0

    def span(self, frames: range) -> range:
        last = frames[-1] * self.stride + (self.taps - 1) * self.dilation
        return range(frames[0] * self.stride - self.before, last + 1 - self.before)

    def within(self, given: range, length: int) -> range:
        """Those of `length` frames that read nothing outside `given`."""
        first = -((given.start + self.before) // -self.stride)
        last = (given.stop - self.span(range(1)).stop) // self.stride
        return range(max(first, 0), min(last + 1, length))


@dataclass(frozen=True)
class Timeline:
    """A tensor whose frames slide with the window."""

    axis: int
    length: int
    period: int  # frames of the model's input to one of its own
    interior: range  # the frames that no padding touches, and that so keep their values as they slide
    reach: Reach = Reach()


def timelines(block: Block, axis: int) -> dict[SSAValue, Timeline]:
    """In the order of the graph. What has none either needs a whole window, or does not depend on the input."""
    (first,) = block.args
    length = nn.operand_of(first).shape[axis]
    found: dict[SSAValue, Timeline] = {first: Timeline(axis, length, 1, range(length))}
    fixed: set[SSAValue] = set()
    for op in block.ops:
        if fixed.issuperset(op.operands):
            fixed.update(op.results)
        elif isinstance(op, nn.OperatorOp) and all(value in found or value in fixed for value in op.inputs):
            line = _through(op, [found.get(value) for value in op.inputs])
            if line is not None:
                found[op.result] = line
    return found


def hop_of(lines: Sequence[Timeline]) -> int:
    """The fewest frames of input after which every tensor has slid by whole frames."""
    return math.lcm(*(line.period for line in lines if len(line.interior) > 1))


def _through(op: nn.OperatorOp, given: Sequence[Timeline | None]) -> Timeline | None:
    operator, out, operands = op.operator, nn.operand_of(op.result), [nn.operand_of(value) for value in op.inputs]
    moving = [(line, x) for line, x in zip(given, operands) if line]
    if any(x.quant and x.quant.axis is not None for x in (out, *(x for _, x in moving))):
        return None
    line, x = moving[0]
    if isinstance(operator, Map | Concat):
        axis = line.axis + out.rank - x.rank
        alike = {(other.axis + out.rank - y.rank, other.length, other.period) for other, y in moving}
        still = all(_lacks(y, axis - out.rank) for other, y in zip(given, operands) if other is None)
        if alike != {(axis, out.shape[axis], line.period)} or not still or operator == Concat(axis):
            return None
        start, stop = zip(*((other.interior.start, other.interior.stop) for other, _ in moving))
        return Timeline(axis, line.length, line.period, range(max(start), min(stop)))
    if len(moving) > 1 or given[0] is None or (way := _way(operator, line.axis, operands, out)) is None:
        return None
    axis, reach = way
    length = out.shape[axis]
    return Timeline(axis, length, line.period * reach.stride, reach.within(line.interior, length), reach)


def _lacks(x: Operand, axis_from_end: int) -> bool:
    return x.rank < -axis_from_end or x.shape[axis_from_end] == 1


def _way(operator: Operator, axis: int, operands: Sequence[Operand], out: Operand) -> tuple[int, Reach] | None:
    """The result's time axis and its reach, where time runs along `axis` of the first operand alone."""
    x = operands[0]
    match operator:
        case Conv() | Pool() if 0 < axis < x.rank - 1:
            window, at = operator.window if isinstance(operator, Pool) else operands[1].shape[1:-1], axis - 1
            return axis, Reach(window[at], operator.strides[at], operator.dilations[at], operator.pads[at][0])
        case Conv() | Pool() if axis == 0:
            return axis, Reach()
        case MatMul() if axis == x.rank - 2 or (axis < x.rank - 2 and _lacks(operands[1], axis - x.rank)):
            return axis + out.rank - x.rank, Reach()
        case Slice(starts, steps) if steps[axis] > 0:
            return axis, Reach(stride=steps[axis], before=-starts[axis])
        case Pad(pads, _, mode) if mode == "constant" or pads[axis] == (0, 0):
            return axis, Reach(before=pads[axis][0])
        case Transpose(order):
            return order.index(axis), Reach()
        case Reshape(to):  # it may group frames, as when a flat input is cut into rows
            outer, length = math.prod(x.shape[:axis]), x.shape[axis]
            kept = (d for d in range(len(to)) if math.prod(to[:d]) == outer and to[d] > 1 and length % to[d] == 0)
            return next(((d, Reach(length // to[d], length // to[d])) for d in kept), None)
        case Reduce() if axis not in operator.axes:
            return axis, Reach()
        case Softmax() | ArgExtreme() | ArgSort() | Cumulative() if operator.axis != axis:
            return axis, Reach()
        case Clamp() | Cast() | Reinterpret() | Quantize() | Dequantize() | Requantize() | RoundSum():
            return axis, Reach()
    return None


@dataclass(frozen=True)
class Part:
    """An operator that gives only some frames of a result, from `frames` of each operand that has a timeline."""

    operator: Operator
    frames: Sequence[int]


def part_of(operator: Operator, line: Timeline, source: Timeline, wanted: range) -> Part:
    reach, axis, span = line.reach, line.axis, line.reach.span(wanted)
    start = min(max(span.start, 0), source.length - 1)
    frames = range(start, max(min(span.stop, source.length), start + 1))
    pads = frames.start - span.start, span.stop - frames.stop
    match operator:
        case Conv() | Pool() if axis > 0:
            operator = replace(operator, pads=with_item(operator.pads, axis - 1, pads))
            inside = source.interior.start <= span.start and span.stop <= source.interior.stop
            if inside and len(wanted) * reach.taps < len(span):  # the taps alone, one window after another
                strides = with_item(operator.strides, axis - 1, reach.taps)
                operator = replace(operator, strides=strides, dilations=with_item(operator.dilations, axis - 1, 1))
                return Part(operator, [at for p in wanted for at in reach.span(range(p, p + 1))[:: reach.dilation]])
        case Pad():
            operator = replace(operator, pads=with_item(operator.pads, axis, pads))
        case Slice(starts, steps, sizes):
            operator = Slice(with_item(starts, axis, 0), steps, with_item(sizes, axis, len(wanted)))
        case Reshape(to):
            operator = Reshape(with_item(to, axis, len(wanted)))
    return Part(operator, frames)


def with_item(items: tuple[T, ...], position: int, item: T) -> tuple[T, ...]:
    return (*items[:position], item, *items[position + 1 :])

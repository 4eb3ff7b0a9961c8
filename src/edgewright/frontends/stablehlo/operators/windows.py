"""Folding sliding windows: pools, running sums, and any other body."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.algebra import Algebra, Tensor, rank_of, shape_of, type_of
from edgewright.frontends.algebra.control import scan
from edgewright.frontends.algebra.core import positions_along, require_size
from edgewright.frontends.algebra.indexing import scattered, taken, window_at
from edgewright.frontends.algebra.movement import expanded, padded
from edgewright.frontends.algebra.reductions import accumulated, neutral, reduced
from edgewright.frontends.stablehlo.bodies import function_of
from edgewright.frontends.stablehlo.node import Node, converts
from edgewright.frontends.stablehlo.operators.movement import with_gaps
from edgewright.frontends.stablehlo.operators.products import without_cuts
from edgewright.frontends.stablehlo.operators.reductions import KINDS, folded_in_turn, is_neutral, promoted
from edgewright.frontends.stablehlo.program import Region
from edgewright.frontends.stablehlo.values import Value, core, extent
from edgewright.ir import nn
from edgewright.ir.operators import Pad, Pool
from edgewright.ir.operators.base import Shape, require, require_shape
from edgewright.ir.operators.windows import Pads

_MAX_POOLED_AXES = 3


@dataclass(frozen=True)
class Windows:
    """Each has a number for every axis."""

    sizes: Shape
    strides: Shape
    dilations: Shape
    pads: Pads

    @staticmethod
    def of(sizes: Shape, strides: Shape, dilations: Shape, flat_pads: Shape) -> "Windows":
        fits = len(sizes) == len(strides) == len(dilations) == len(flat_pads) / 2
        require_shape(fits and min((*sizes, *strides, *dilations), default=1) >= 1, "its window is not valid")
        return Windows(sizes, strides, dilations, tuple(zip(flat_pads[::2], flat_pads[1::2])))

    def places(self, shape: Shape) -> Shape:
        geometry = zip(shape, self.sizes, self.strides, self.dilations, self.pads)
        return tuple(max((n + sum(pad) - (k - 1) * d - 1) // s + 1, 0) for n, k, s, d, pad in geometry)

    @property
    def moving(self) -> list[int]:
        return [d for d, found in enumerate(zip(self.sizes, self.strides, self.pads)) if found != (1, 1, (0, 0))]

    def taps(self, shape: Shape) -> dict[int, Tensor]:
        """Where each tap of each window lies in the padded tensor, as [places…, taps] to be broadcast."""
        require_size(space := (*self.places(shape), math.prod(self.sizes)))
        offsets = np.unravel_index(np.arange(space[-1]), self.sizes or (1,))
        starts = {d: positions_along(space, d) * self.strides[d] + offsets[d] * self.dilations[d] for d in self.moving}
        return {d: start.astype(np.int32) for d, start in starts.items()}

    def unfolded(self, g: Algebra, x: Tensor, fill: Tensor) -> Tensor:
        starts, space = self.taps(shape_of(x)), (*self.places(shape_of(x)), math.prod(self.sizes))
        along = [None if d in starts else d for d in range(rank_of(x))]
        return taken(g, padded(g, x, self.pads, fill), space, along, starts, False)


def _running(node: Node, function: str, x: Tensor, at: Windows) -> Tensor | None:
    """JAX and TensorFlow write a cumulative sum as a window over the whole axis, with padding on one side."""
    if len(at.moving) != 1:
        return None
    (axis,) = at.moving
    size, (before, after) = shape_of(x)[axis], at.pads[axis]
    whole_axis = (at.sizes[axis], at.strides[axis], at.dilations[axis]) == (size, 1, 1)
    if not whole_axis or min(before, after) != 0 or before + after < size - 1:
        return None
    extra = tuple((max(a - size + 1, 0), max(b - size + 1, 0)) for a, b in at.pads)
    return accumulated(node, function, padded(node, x, extra, neutral(function, type_of(x))), axis, after > 0)


def _pooled(node: Node, function: str, x: Tensor, at: Windows) -> Tensor:
    """With the channels last, whether they come last or second; on other axes, as one channel."""
    rank, moving = rank_of(x), at.moving
    if 3 <= rank <= 2 + _MAX_POOLED_AXES and 0 not in moving and (rank - 1 not in moving or 1 not in moving):
        order = [*range(rank)] if rank - 1 not in moving else [0, *range(2, rank), 1]
        space, laid = order[1:-1], node.transpose(x, order)
    else:
        order, space = [*(d for d in range(rank) if d not in moving), *moving], moving
        laid = node.reshape(node.transpose(x, order), (-1, *(shape_of(x)[d] for d in moving), 1))
    strides, dilations, sizes = (tuple(part[d] for d in space) for part in (at.strides, at.dilations, at.sizes))
    pool = Pool(strides, dilations, tuple(at.pads[d] for d in space), "sum" if function == "add" else "max", sizes)
    flip = "neg" if type_of(x).kind == "f" else "not"
    y = node.map(flip, node.apply(pool, node.map(flip, laid))) if function == "min" else node.apply(pool, laid)
    places = at.places(shape_of(x))
    return node.transpose(node.reshape(y, [places[d] for d in order]), np.argsort(order).tolist())


def _folded(node: Node, function: str, x: Tensor, at: Windows) -> Tensor:
    fill = np.array(neutral(function, type_of(x)), type_of(x))
    pad = nn.operator_of(x) if isinstance(x, SSAValue) else None
    # TensorFlow pads first, which would cost a copy.
    if isinstance(pad, Pad) and (pad.mode, pad.value) == ("constant", fill.item()) and min(map(min, pad.pads)) >= 0:
        at = replace(at, pads=tuple((a + c, b + d) for (a, b), (c, d) in zip(at.pads, pad.pads)))
        (x,) = nn.inputs_of(x)  # type: ignore[arg-type]
    x, pads = without_cuts(node, x, at.pads, fill)
    if not (at := replace(at, pads=pads)).moving:
        return x
    if (running := _running(node, function, x, at)) is not None:
        return running
    if function != "mul" and len(at.moving) <= _MAX_POOLED_AXES and type_of(x).name not in ("bool", "uint64"):
        return _pooled(node, function, x, at)
    return reduced(node, KINDS[function], at.unfolded(node, x, fill), [-1], keep=False)


def reduced_by_windows(node: Node, body: Region, operands: Sequence[Value], at: Windows, gaps: Shape) -> list[Value]:
    count = len(operands) // 2
    fits = len(set(map(extent, operands[:count]))) == 1 and len(extent(operands[0])) == len(at.sizes) == len(gaps)
    require_shape(fits, "its window does not suit its inputs")
    inputs, initial = promoted(node, body, operands[:count]), promoted(node, body, operands[count:])
    inputs = [with_gaps(node, x, [gap - 1 for gap in gaps], fill) for x, fill in zip(inputs, initial)]
    if 0 in (places := at.places(shape_of(inputs[0]))) or 0 in shape_of(inputs[0]):
        return [expanded(node, fill, places) for fill in initial]
    function = function_of(node, body)
    if function and function in KINDS and (is_neutral(function, initial[0]) or function in ("max", "min")):
        result = _folded(node, function, inputs[0], at)
        return [result if is_neutral(function, initial[0]) else node.map(function, result, initial[0])]
    return list(folded_in_turn(node, body, [at.unfolded(node, *pair) for pair in zip(inputs, initial)], initial))


def _windows(node: Node) -> Windows:
    ones = [1] * len(extent(node.operands[0]))
    sizes, strides, dilations = (node.integers(f"window_{n}", ones) for n in ("dimensions", "strides", "dilations"))
    return Windows.of(sizes, strides, dilations, node.integers("padding", [0] * 2 * len(ones)))


@converts("reduce_window")
def reduce_window(node: Node) -> list[Value]:
    at = _windows(node)
    gaps = node.integers("base_dilations", [1] * len(at.sizes))
    return reduced_by_windows(node, node.op.regions[0], node.operands, at, gaps)


@converts("select_and_scatter")
def select_and_scatter(node: Node) -> Tensor:
    """The gradient of a pool, and unpooling: each source value goes to the element that its window selects."""
    (x, source, initial), (selector, combiner), at = node.inputs(), node.op.regions, _windows(node)
    function, shape, places = function_of(node, combiner), shape_of(x), shape_of(source)
    require(function in KINDS, "its second body must add, multiply, or take the maximum or the minimum")
    require_size(shape)
    require_shape(places == at.places(shape), f"its source is {places}, and must be {at.places(shape)}")
    if 0 in places or 0 in shape:
        return expanded(node, initial, shape)
    numbers = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
    rows = [at.unfolded(node, x, np.zeros((), type_of(x))), at.unfolded(node, numbers, np.array(-1, np.int32))]

    def step(carried: list[Tensor], number: Tensor) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        value, place = (node.reshape(window_at(node, r, {len(places): number}, (*places, 1)), places) for r in rows)
        stays = core(node.run_on_elements(selector, [carried[0], value])[0])
        stays = node.map(
            "or", node.map("less", place, 0), node.map("and", stays, node.map("greater_equal", carried[1], 0))
        )
        return np.array(True), [node.map("where", stays, *pair) for pair in zip(carried, (value, place))], []

    nothing = [np.zeros(places, type_of(x)), np.full(places, -1, np.int32)]
    _, chosen = scan(node, math.prod(at.sizes), nothing, step)[0]
    flat = expanded(node, initial, (numbers.size,))
    return node.reshape(scattered(node, flat, source, [None], {0: chosen}, False, function), shape)  # type: ignore[arg-type]

"""Converters for the operators of TensorFlow Lite Micro's signal library that buffer a stream."""

import numpy as np

from edgewright.frontends.algebra import Algebra, Tensor, rank_of, shape_of, type_of
from edgewright.frontends.algebra.arithmetic import clipped
from edgewright.frontends.algebra.control import scan
from edgewright.frontends.algebra.fourier import frames
from edgewright.frontends.algebra.indexing import gathered
from edgewright.frontends.algebra.movement import joined, moved, padded, sliced, tiled
from edgewright.frontends.tflite.node import FLOAT, SHORT, Converter, Node
from edgewright.frontends.tflite.options import whole_option
from edgewright.frontends.tflite.own_state import framer_history
from edgewright.frontends.tflite.streaming import recall, remember
from edgewright.ir.elements import i16
from edgewright.ir.operators.base import require


def saturated(g: Algebra, x: Tensor) -> Tensor:
    return g.cast(clipped(g, x, i16.lo, i16.hi), np.int16)


def _part(g: Algebra, x: Tensor, start: int | None, stop: int | None) -> Tensor:
    return sliced(g, x, {rank_of(x) - 1: range(shape_of(x)[-1])[start:stop]})


def _after_history(node: Node, history: int) -> Tensor:
    """The input after so many earlier samples, of which the last are kept."""
    require(len(node.shape(0)) > 0, "its input needs a dimension")
    if not history:
        return node.plain(0)
    whole = joined(node.algebra, [recall(node, 0), node.plain(0)], -1)
    remember(node, 0, _part(node.algebra, whole, -history, None))
    return whole


def _delay(node: Node) -> Tensor:
    return _part(node.algebra, _after_history(node, whole_option(node.stored, "delay_length")), 0, node.shape(0)[-1])


def _framer(node: Node) -> list[Tensor]:
    """With whether the frames are all whole yet. Until then they are zeros."""
    g, history = node.algebra, framer_history(node.stored)
    size, step = (whole_option(node.stored, name) for name in ("frame_size", "frame_step"))
    whole, fresh = _after_history(node, history), node.shape(0)[-1]
    require(fresh % step == 0, f"{fresh} sample(s) do not divide into steps of {step}")
    cut = frames(g, _part(g, whole, 0, fresh - step + size), size, step)
    if whole_option(node.stored, "prefill"):
        return [cut, np.array(True)]
    ready = g.map("greater_equal", seen := recall(node, 1), history)
    remember(node, 1, g.map("min", g.map("add", seen, fresh), history))
    return [g.map("where", ready, cut, 0), ready]


def _stacker(node: Node) -> list[Tensor]:
    """The first frame also stands for those before it. With whether the stack is due; if not, it is zeros."""
    g, x, (channels,) = node.algebra, node.plain(0), node.ranked(0, 1, "input")
    left, right = (whole_option(node.stored, f"stacker_{side}_context") for side in ("left", "right"))
    step, depth = whole_option(node.stored, "stacker_step", 1, left + right + 1), left + right + 1
    whole_option(node.stored, "num_channels", channels, channels)
    require(node.declared(0).shape == (depth * channels,), f"its result must hold {depth} frame(s)")
    stack = joined(g, [_part(g, recall(node, 0), channels, None), x], 0)
    stack = g.map("where", recall(node, 2), stack, tiled(g, x, [depth]))
    due = g.map("greater", calls := g.map("add", recall(node, 1), 1), right)
    for number, value in enumerate([stack, g.map("where", due, right + 1 - step, calls), np.array(True)]):
        remember(node, number, value)
    return [g.map("where", due, stack, 0), due]


def _overlap_add(node: Node) -> Tensor:
    """Frame after frame, since int16 saturates at each."""
    g, x = node.algebra, node.plain(0)
    require(rank_of(x) >= 2, "its input must have at least 2 dimensions")
    *rows, count, size = shape_of(x)
    step = whole_option(node.stored, "frame_step", 1, size)

    def add(carried: list[Tensor], number: Tensor) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        terms = carried[0], gathered(g, x, number, -2)
        wide = (g.cast(term, np.int32) for term in terms)
        total = g.map("add", *terms) if type_of(x).kind == "f" else saturated(g, g.map("add", *wide))
        rest = padded(g, _part(g, total, step, None), (*[(0, 0)] * len(rows), (0, step)))
        return np.array(True), [rest], [_part(g, total, 0, step)]

    (rest,), (done,), _ = scan(g, count, [recall(node, 0)], add)
    remember(node, 0, rest)
    return g.reshape(moved(g, done, 0, -2), (*rows, -1))


CONVERTERS = {
    "SignalDelay": Converter(_delay, SHORT),
    "SignalFramer": Converter(_framer, SHORT),
    "SignalOverlapAdd": Converter(_overlap_add, FLOAT + SHORT),
    "SignalStacker": Converter(_stacker, SHORT),
}

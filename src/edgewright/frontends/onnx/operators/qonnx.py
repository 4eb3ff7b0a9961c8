"""QONNX's quantisers, which give floats on a grid. Where the grid allows, they become a standard QDQ pair."""

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.algebra import Tensor, rank_of, shape_of
from edgewright.frontends.algebra.arithmetic import clipped
from edgewright.frontends.algebra.movement import unsqueezed
from edgewright.frontends.algebra.reductions import reduced
from edgewright.frontends.onnx.node import Node, converts
from edgewright.ir.elements import Array, Element, narrowest
from edgewright.ir.operators import Dequantize, Operand, Quant, Quantize
from edgewright.ir.operators.base import require, require_shape

_DOMAINS = "qonnx.custom_op.general", "finn.custom_op.general", "onnx.brevitas"
_ROUNDINGS = {
    "ROUND": "round",
    "HALF_EVEN": "round",
    "FLOOR": "floor",
    "CEIL": "ceil",
    "DOWN": "trunc",
    "HALF_UP": "round_away",
}


def _named(*operators: str) -> list[str]:
    return [f"{domain}.{operator}" for domain in _DOMAINS for operator in operators]


def _rounding(node: Node, default: str) -> str:
    names = [default, *_ROUNDINGS, *map(str.lower, _ROUNDINGS)]
    return _ROUNDINGS[node.choice("rounding_mode", *dict.fromkeys(names)).upper()]


def _grid(x: Tensor, scales: Tensor, zeros: Tensor) -> Quant | None:
    """The scales and zero points, if they are constants that follow one axis at most."""
    if isinstance(scales, SSAValue) or isinstance(zeros, SSAValue) or scales.min() <= 0 or np.any(zeros % 1):
        return None
    scales, zeros = np.broadcast_arrays(scales, zeros)
    long = [axis + rank_of(x) - scales.ndim for axis, size in enumerate(scales.shape) if size > 1]
    return Quant.of(scales, zeros.astype(np.int64), *long) if len(long) <= 1 and scales.ndim <= rank_of(x) else None


def _real(node: Node, steps: Tensor, scales: Tensor, zeros: Tensor) -> Tensor:
    """Constant weights stay integers with a scale, so that their products can."""
    quant = _grid(steps, scales, zeros)
    if quant and not isinstance(steps, SSAValue) and np.isfinite(steps).all():
        ends: Array = np.append(steps, quant.zero_points)
        if (element := narrowest(int(ends.min()), int(ends.max()))).bits == 8:
            return node.scaled(Dequantize(), node.builder.constant(steps, element, quant))
    return node.map("mul", node.map("sub", steps, zeros), scales)


def _limits(node: Node, bits: float) -> tuple[int, int]:
    require(1 <= bits <= 32 and float(bits).is_integer(), f"its width is {bits} bits, and must be 1 to 32")
    element, narrow = Element(int(bits), node.flag("signed", True)), node.flag("narrow")
    return element.lo + (narrow and element.signed), element.hi - (narrow and not element.signed)


def _signs(node: Node, x: Tensor) -> Tensor:
    return node.map("where", node.map("greater_equal", x, 0), 1.0, -1.0)


@converts(*_named("Quant", "IntQuant"))
def quant(node: Node) -> Tensor:
    (x, scales, zeros), rounding = (node.cast(node.folded(n), np.float32) for n in range(3)), _rounding(node, "ROUND")
    bits, (low, high), grid = node.scalar(3), _limits(node, node.scalar(3)), _grid(x, scales, zeros)
    bipolar = bits == 1 and node.flag("signed", True)
    # The zero point is added before rounding, which only an even one cannot affect.
    usual = (
        grid and rounding == "round" and not bipolar and all(low <= z <= high and z % 2 == 0 for z in grid.zero_points)
    )
    if usual and grid and grid.axis is None and bits <= 8 and isinstance(x, SSAValue):
        stored = node.apply(Quantize("half_even"), x, like=Operand((), narrowest(low, high), grid))
        return node.scaled(Dequantize(), clipped(node, stored, low, high))
    steps = node.map("add", node.map("div", x, scales), zeros)
    return _real(
        node, _signs(node, steps) if bipolar else node.map(rounding, clipped(node, steps, low, high)), scales, zeros
    )


@converts(*_named("BipolarQuant"))
def bipolar_quant(node: Node) -> Tensor:
    return _real(node, _signs(node, node.folded(0)), node.folded(1), np.zeros((), np.float32))


@converts(*_named("Trunc"))
def truncate(node: Node) -> Tensor:
    (x, scales, zeros), rounding = (node.cast(node.folded(n), np.float32) for n in range(3)), _rounding(node, "FLOOR")
    steps = node.map("round", node.map("add", node.map("div", x, scales), zeros))
    if not node.has(5):
        return _real(
            node, node.map(rounding, node.map("div", steps, 2.0 ** (node.scalar(3) - node.scalar(4)))), scales, zeros
        )
    node.input(3)  # the second version takes the factor from the scales, not from the widths
    factor = node.map(
        "pow",
        2.0,
        node.map("round", node.map("div", node.map("log", node.map("div", node.folded(4), scales)), np.log(2).item())),
    )
    cut = node.map(rounding, clipped(node, node.map("div", steps, factor), *_limits(node, node.scalar(5))))
    return _real(node, cut, node.folded(4), node.map("div", zeros, factor))


@converts(*_named("MultiThreshold"))
def multi_threshold(node: Node) -> Tensor:
    node.ignore("out_dtype")  # it only names the range of the results
    x, thresholds = node.floats(0), node.floats(1)
    layout = node.choice("data_layout", "NCHW", "NHWC", "NC", "NCW", "NWC")
    require_shape(rank_of(thresholds) == 2 and rank_of(x) >= 2, f"{shape_of(thresholds)} are not thresholds by channel")
    after = 0 if layout.endswith("C") else rank_of(x) - 2
    spread = node.reshape(thresholds, (shape_of(thresholds)[0], *[1] * after, -1))
    passed = node.cast(node.map("greater_equal", unsqueezed(node, x, -1), spread), np.float32)
    counts = reduced(node, "sum", passed, [-1], keep=False)
    return node.map("affine", counts, parameters=[node.real("out_scale", 1.0), node.real("out_bias", 0.0)])

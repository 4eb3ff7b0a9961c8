"""Converters for changes of type and scale, and the conversions that other converters share."""

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.tflite.node import ANY, FLOAT, QUANTISED, Converter, Node
from edgewright.ir import nn
from edgewright.ir.elements import i32, u8
from edgewright.ir.operators import Clamp, Dequantize, Operand, Quant, Quantize, Reinterpret, Requantize
from edgewright.ir.operators.base import require
from edgewright.ir.operators.curves import nearest


def _quantize(node: Node) -> SSAValue:
    x, result = node.value(0), node.result
    real = nn.operand_of(x).element.real
    fits = result.quant is not None and result.element.bits <= (16 if real else 32)
    require(fits, f"it cannot give {result.element}, or lacks a scale")
    return node.compute(Quantize("half_away") if real else Requantize(), x)


def dequantised(node: Node, value: SSAValue) -> SSAValue:
    """The real values. Constants are converted here, so that float layers see float weights."""
    x = nn.operand_of(value)
    if x.element.real:
        return value
    if x.data is None or x.quant is None:
        return node.apply(Dequantize(), value)
    along = [-1 if dimension == x.quant.axis else 1 for dimension in range(x.rank)]
    scales, zero_points = (np.array(part, np.float32).reshape(along) for part in (x.quant.scales, x.quant.zero_points))
    return node.builder.constant(np.asarray((x.values - zero_points) * scales, np.float32))


def real_weights(node: Node, position: int) -> SSAValue:
    """An operand of a float layer. The first converters stored its symmetric int8 weights as uint8."""
    value = node.weights(position)
    w = nn.operand_of(value)
    if w.element == u8 and w.data is not None and w.quant is not None and not any(w.quant.zero_points):
        value = node.builder.constant(w.values.view(np.int8), quant=w.quant)
    return dequantised(node, value)


def raised_steps(node: Node, value: SSAValue, bits: int) -> SSAValue:
    """Stored integers less their zero point, as plain int32 with `bits` more bits."""
    centred = node.map("sub", node.cast(value, i32), nn.operand_of(value).zero_point)
    return node.map("mul", centred, 1 << bits)


def rescaled(node: Node, steps: SSAValue, scale: float, like: Operand) -> SSAValue:
    """Plain integers that count steps of `scale`, at the scale of `like`."""
    return node.apply(Requantize(), node.builder.with_quant(steps, Quant.of(scale)), like=like)


def _bitcast(node: Node) -> SSAValue:
    return node.apply(Reinterpret(), node.value(0), like=node.result)


def _fake_quant(node: Node) -> SSAValue:
    """The range is moved so that zero is one of its steps."""
    options = node.options("FakeQuant")
    low, high, bits = np.float32(options["min"]), np.float32(options["max"]), options["bits"]
    require(not options["narrow"], "a narrow range is not supported")
    require(bool(-np.inf < low < high < np.inf) and 2 <= bits <= 16, f"it cannot fit {low} to {high} in {bits} bits")
    last = np.float32((1 << bits) - 1)
    scale = (high - low) / last
    zero = nearest(np.clip(np.array(-low / scale), 0, last))
    first = float(-zero * scale)
    shifted = node.map("sub", node.apply(Clamp(first, float((last - zero) * scale)), node.value(0)), first)
    steps = node.map("round_away", node.map("mul", shifted, float(1 / scale)))
    return node.map("add", node.map("mul", steps, float(scale)), first)


CONVERTERS = {
    "BITCAST": Converter(_bitcast, tuple(name for name in ANY if name != "bool")),
    "CAST": Converter(lambda node: node.cast(node.value(0), node.result.element), (*ANY, "float16")),
    "DENSIFY": Converter(lambda node: node.weights(0), (*FLOAT, "float16", "int8")),
    "DEQUANTIZE": Converter(lambda node: dequantised(node, node.weights(0)), (*QUANTISED, "int4", "float16")),
    "FAKE_QUANT": Converter(_fake_quant, FLOAT),
    "QUANTIZE": Converter(_quantize, (*FLOAT, *QUANTISED, "int32")),
}

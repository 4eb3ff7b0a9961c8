"""The types of audio tensors, and arithmetic that suits both float32 and int32 ones."""

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.algebra import Algebra, Tensor, shape_of, type_of
from edgewright.frontends.algebra.arithmetic import clipped
from edgewright.frontends.algebra.movement import sliced
from edgewright.frontends.audio.stages import Framing
from edgewright.ir import nn
from edgewright.ir.elements import Array, f32, i16, i32, i64
from edgewright.ir.operators import MatMul, Operand, Quant
from edgewright.ir.operators.base import require
from edgewright.ir.operators.short_time import spectrum_scale

LEVEL_BITS = 16  # after the point, in logarithms and masks
PCM = Operand((), i16, Quant.of(2.0**-15))


def number_type(framing: Framing, scale: float) -> Operand:
    return Operand((), i32, Quant.of(scale)) if framing.fixed else Operand((), f32)


def analysis_window(framing: Framing) -> Array:
    return framing.window.values * np.float32(framing.gain)


def spectrum_type(framing: Framing) -> Operand:
    return number_type(framing, spectrum_scale(PCM.scale, analysis_window(framing)))


def level_type(framing: Framing) -> Operand:
    return number_type(framing, 2.0**-LEVEL_BITS)


def operand(x: Tensor) -> Operand:
    return nn.operand_of(x) if isinstance(x, SSAValue) else Operand(x.shape, f32)


def like(g: Algebra, x: Tensor, model: Operand) -> Tensor:
    """Plain arithmetic drops a scale, and this puts one back."""
    return x if model.quant is None else g.builder.with_quant(g.value(x), model.quant)


def part(g: Algebra, x: Tensor, start: int, stop: int | None = None) -> Tensor:
    """As x[:, start:stop]."""
    return sliced(g, x, {1: range(shape_of(x)[1])[start:stop]})


def narrowed(g: Algebra, wide: Tensor, bits: Array | int) -> Tensor:
    """An int64 over a power of two, rounded, as a saturated int32."""
    shifts = np.asarray(bits, np.int64)
    rounded = g.map("shift_right", g.map("add", wide, np.asarray(1 << shifts >> 1)), shifts)
    return g.cast(clipped(g, rounded, i32.lo, i32.hi), np.int32)


def affine(g: Algebra, x: Tensor, factors: Array, centres: Array | None = None) -> Tensor:
    """(x - centres) * factors, in stored values."""
    if type_of(x).kind == "f":
        x = x if centres is None else g.map("sub", x, centres.astype(np.float32))
        return g.map("mul", x, factors.astype(np.float32))
    offsets = np.zeros(()) if centres is None else centres * factors
    bits = np.minimum(29 - np.frexp(factors)[1], 60 - np.frexp(offsets)[1]).clip(0, 60)
    mantissas, offsets = (np.rint(np.ldexp(values, bits)) for values in (factors, offsets))
    require(
        np.abs(mantissas).max(initial=0) <= 2**29 and np.abs(offsets).max(initial=0) <= 2**60,
        "its gain or mean is beyond fixed point",
    )
    product = g.map("mul", g.cast(x, np.int64), mantissas.astype(np.int64))
    return narrowed(g, g.map("sub", product, offsets.astype(np.int64)), bits)


def projected(g: Algebra, x: Tensor, matrix: Array) -> Tensor:
    """x times a matrix whose values are below 2."""
    if type_of(x).kind == "f":
        return g.apply(MatMul(), x, matrix.astype(np.float32))
    bits = 30 - len(matrix).bit_length()
    return narrowed(g, g.apply(MatMul(), x, np.rint(matrix * 2**bits).astype(np.int32), like=Operand((), i64)), bits)

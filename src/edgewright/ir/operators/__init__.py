"""The `nn` operators. Each is defined once, as kernels."""

from edgewright.ir.operators.base import Operand, Operator, Quant
from edgewright.ir.operators.contractions import Conv, ConvTranspose, MatMul
from edgewright.ir.operators.elementwise import Cast, Clamp, Dequantize, Map, Quantize, Requantize
from edgewright.ir.operators.movement import Concat, Gather, Pad, Reshape, Slice, Transpose
from edgewright.ir.operators.recurrent import Lstm
from edgewright.ir.operators.reductions import ArgExtreme, Reduce, Softmax
from edgewright.ir.operators.windows import Pool

__all__ = [
    "OPERATORS", "ArgExtreme", "Cast", "Clamp", "Concat", "Conv", "ConvTranspose", "Dequantize", "Gather", "Lstm",
    "Map", "MatMul", "Operand", "Operator", "Pad", "Pool", "Quant", "Quantize", "Reduce", "Requantize", "Reshape",
    "Slice", "Softmax", "Transpose",
]  # fmt: skip

OPERATORS: tuple[type[Operator], ...] = (
    ArgExtreme, Cast, Clamp, Concat, Conv, ConvTranspose, Dequantize, Gather, Lstm, Map, MatMul, Pad, Pool, Quantize,
    Reduce, Requantize, Reshape, Slice, Softmax, Transpose,
)  # fmt: skip

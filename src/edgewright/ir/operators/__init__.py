"""The `nn` operators. Each is defined once, as kernels."""

import importlib
import pkgutil

from edgewright.ir.operators.base import Operand, Operator, Quant
from edgewright.ir.operators.contractions import Conv, ConvTranspose, MatMul
from edgewright.ir.operators.elementwise import Cast, Clamp, Map
from edgewright.ir.operators.movement import Concat, Gather, Pad, Reshape, Slice, Transpose
from edgewright.ir.operators.recurrent import Lstm
from edgewright.ir.operators.reductions import ArgExtreme, Reduce
from edgewright.ir.operators.scales import Dequantize, Quantize, Requantize
from edgewright.ir.operators.softmax import Softmax
from edgewright.ir.operators.windows import Pool

__all__ = [
    "OPERATORS", "ArgExtreme", "Cast", "Clamp", "Concat", "Conv", "ConvTranspose", "Dequantize", "Gather", "Lstm",
    "Map", "MatMul", "Operand", "Operator", "Pad", "Pool", "Quant", "Quantize", "Reduce", "Requantize", "Reshape",
    "Slice", "Softmax", "Transpose",
]  # fmt: skip

# Every named operator in any of this package's modules.
OPERATORS: tuple[type[Operator], ...] = tuple(
    dict.fromkeys(
        kind
        for module in pkgutil.iter_modules(__path__)
        for kind in vars(importlib.import_module(f"{__name__}.{module.name}")).values()
        if isinstance(kind, type) and issubclass(kind, Operator) and "name" in vars(kind)
    )
)

"""The `nn` operators. Each is defined once, as kernels."""

import importlib
import pkgutil

from edgewright.ir.operators.base import Operand, Operator, Quant
from edgewright.ir.operators.contractions import Conv, ConvTranspose, MatMul
from edgewright.ir.operators.elementwise import Cast, Clamp, Map, Reinterpret
from edgewright.ir.operators.indexing import Gather, Scatter, Take
from edgewright.ir.operators.movement import Concat, Pad, Reshape, Slice, Transpose
from edgewright.ir.operators.neurons import Fire
from edgewright.ir.operators.recurrent import Recurrent
from edgewright.ir.operators.reductions import ArgExtreme, Cumulative, Reduce
from edgewright.ir.operators.resampling import Resample
from edgewright.ir.operators.scales import Dequantize, Quantize, Requantize
from edgewright.ir.operators.softmax import Softmax
from edgewright.ir.operators.sorting import ArgSort
from edgewright.ir.operators.windows import Pool

__all__ = [
    "OPERATORS", "ArgExtreme", "ArgSort", "Cast", "Clamp", "Concat", "Conv", "ConvTranspose", "Cumulative",
    "Dequantize", "Fire", "Gather", "Map", "MatMul", "Operand", "Operator", "Pad", "Pool", "Quant", "Quantize",
    "Recurrent", "Reduce", "Reinterpret", "Requantize", "Resample", "Reshape", "Scatter", "Slice", "Softmax",
    "Take", "Transpose",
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

"""The converters from ONNX's operators to `nn`'s. Importing a module registers those that it holds."""

from edgewright.frontends.onnx.node import CONVERTERS
from edgewright.frontends.onnx.operators import (
    constants,
    elementwise,
    matrices,
    movement,
    quantised,
    recurrent,
    reductions,
    shapes,
    windows,
)  # fmt: skip

__all__ = [
    "CONVERTERS", "constants", "elementwise", "matrices", "movement", "quantised", "recurrent", "reductions", "shapes",
    "windows",
]  # fmt: skip

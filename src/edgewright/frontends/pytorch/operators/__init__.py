"""The converters of torch's operators. Importing them does not import torch."""

from edgewright.frontends.pytorch.call import COMPLEX_CONVERTERS, CONVERTERS
from edgewright.frontends.pytorch.operators import (  # noqa: F401
    complex_numbers,
    creation,
    elementwise,
    fourier,
    indexing,
    matrices,
    movement,
    normalisation,
    quantised,
    recurrent,
    reductions,
    resizing,
    selection,
    windows,
)

__all__ = ["COMPLEX_CONVERTERS", "CONVERTERS"]

"""NumPy-like operations that build `nn` graphs. Front ends translate their operators into these."""

from edgewright.frontends.algebra.core import Algebra, Tensor, axes_in, axis_in, rank_of, shape_of, type_of

__all__ = ["Algebra", "Tensor", "axes_in", "axis_in", "rank_of", "shape_of", "type_of"]

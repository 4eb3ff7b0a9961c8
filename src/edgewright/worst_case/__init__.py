"""An upper bound on the simulated cycles of one call of a model, whatever its inputs and its state."""

from edgewright.worst_case.bounding import Bound, bound
from edgewright.worst_case.refusals import NoBound

__all__ = ["Bound", "NoBound", "bound"]

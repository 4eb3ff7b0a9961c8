"""The language of experts' rules. What docs/rules.md does not list is private."""

from edgewright.steering.spelling import Operators as _Operators
from edgewright.steering.spelling import operator, rule

__all__ = ["nn", "operator", "rule"]

nn = _Operators()

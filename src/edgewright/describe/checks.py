"""Checks of what a description says."""

import math
import re

from edgewright.errors import TargetError


def insist(condition: object, problem: str) -> None:
    if not condition:
        raise TargetError(problem)


def is_count(value: object, least: int, most: int) -> bool:
    return isinstance(value, int) and least <= value <= most


def is_amount(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value) and value >= 0


def is_name(value: object) -> bool:
    """Whether it can be part of a C identifier, also once it is put in capitals."""
    return isinstance(value, str) and bool(re.fullmatch(r"[a-z][a-z0-9_]{0,39}", value))

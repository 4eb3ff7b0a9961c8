"""What several chips have in common: a host, and the arithmetic around a convolution."""

from typing import Any

from edgewright.describe import Chip, Memory, Unit, i32, maximum, minimum, sat, shift, wrap
from edgewright.targets.cv32e40p import chip as single_core


def beside_a_core(memories: list[Memory], units: list[Unit], mhz: float, leakage_uw: float) -> Chip:
    return Chip(cores=single_core().cores, memories=memories, units=units, mhz=mhz, leakage_uw=leakage_uw)


def rescaled(total: Any, result: Any, factors: Any, k: Any, zero: Any, low: Any, high: Any) -> Any:
    """A sum, or what TFLite makes of it: `factors` has a bias, a multiplier and a shift for each channel."""
    if result is i32:
        return wrap(i32, total)
    upper = shift(wrap(i32, total + factors[k, 0]) * factors[k, 1], 31, "half_up")
    return sat(result, minimum(maximum(shift(upper, factors[k, 2] & 31, "half_away") + zero, low), high))

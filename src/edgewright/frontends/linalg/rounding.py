"""Finding rounded shifts again, which MLIR spells as an addition and a shift.

Later stages know a rescaling only by its rounding rules: they narrow it to 32 bits, or give it to an instruction.
"""

import numpy as np

from edgewright.analysis.ranges import points
from edgewright.ir.evaluate import evaluate
from edgewright.ir.scalar import Expr, shift
from edgewright.ir.traverse import substitute, walk

_MAX_CHANNELS = 1 << 16


def _same(a: Expr, b: Expr) -> bool:
    """Whether two constants are equal at every point. Comparing values lets them be spelled in any way."""
    if not (a.constant and b.constant):
        return False
    axes = [part for part in walk(a, b) if part in a.free | b.free]
    return a is b or (points(axes) <= _MAX_CHANNELS and np.array_equal(evaluate(a, axes), evaluate(b, axes)))


def shifted_right(value: Expr, bits: Expr) -> Expr:
    """The same as `value >> bits`."""
    if value.op == "add" and bits.constant and not value.constant:
        half = (1 << bits) >> 1
        for x, nudge in value.args, value.args[::-1]:
            if _same(nudge, half):
                # Without negative values the two rules agree, and a second rounding is known as one away from zero.
                return shift(x, bits, "half_away" if x.lo >= 0 and x.op == "shift" else "half_up")
            if x.lo < 0 <= x.hi and not nudge.constant:
                above, below = (substitute(nudge, {x < 0: sign, x >= 0: 1 - sign}) for sign in (0, 1))
                if _same(above, half) and _same(below, half - (bits > 0)):
                    return shift(x, bits, "half_away")
    return value >> bits

"""Without floating-point hardware, a float is quantised by searching for its bits among thresholds."""

import numpy as np

from edgewright.ir.elements import Array, f32, i32
from edgewright.ir.evaluate import evaluate
from edgewright.ir.scalar import Expr, apply, axis, lift, where, within
from edgewright.ir.tensors import Tensor
from edgewright.ir.traverse import rewrite, substitute

_MAX_STEPS, _LEAST_POINTS = 256, 64  # fewer values do not repay the table
_INFINITY = 0x7F800000


def by_thresholds(root: Expr, points: int) -> Expr:
    def searched(expr: Expr) -> Expr | None:
        source = _rising_in(expr)
        return None if source is None else _search(expr, source, rewrite(source, searched))

    return rewrite(root, searched) if points >= _LEAST_POINTS else root


def _rising_in(expr: Expr) -> Expr | None:
    """The float of which this small integer is a function that never falls."""
    if expr.real or expr.constant or expr.hi - expr.lo >= _MAX_STEPS:
        return None
    rounded = False
    while expr.op == "round" or (len(expr.args) == 2 and expr.args[1].op == "const" and _keeps_order(expr)):
        rounded, expr = rounded or expr.op == "round", expr.args[0]
    return expr if rounded and expr.real else None


def _keeps_order(expr: Expr) -> bool:
    operand = expr.args[1].attr
    if expr.op in ("mul", "div"):
        return bool(0 < operand < np.inf)
    return expr.op in ("add", "sub", "min", "max") and bool(np.isfinite(operand))


def _search(expr: Expr, source: Expr, value: Expr) -> Expr:
    """Keys are a float's bits, turned so that they sort as it does. Thresholds come from the expression itself."""
    steps = 1 << (expr.hi - expr.lo).bit_length()
    entry = axis("entry", steps)
    probe = substitute(expr, {source: Tensor("probe", (steps,), f32)[entry]})

    def results(keys: Array) -> Array:
        floats = (keys ^ (keys >> 31 & i32.hi)).astype(np.int32).view(np.float32)
        return evaluate(probe, [entry], {"probe": floats})

    below, reaching = np.full(steps, -_INFINITY - 2), np.full(steps, _INFINITY + 1)
    while np.any(open_ := reaching - below > 1):
        middle = (below + reaching) >> 1
        enough = results(middle) >= expr.lo + np.arange(steps)
        below, reaching = np.where(open_ & ~enough, middle, below), np.where(open_ & enough, middle, reaching)
    table, bits = Tensor.holding("thresholds", reaching, i32), apply("bits", value)
    key, found = bits ^ (bits >> 31 & i32.hi), lift(0)
    for bit in reversed(range(steps.bit_length() - 1)):
        found = found + (table[found + (1 << bit)] <= key) * (1 << bit)
    of_nan = int(results(np.full(steps, _INFINITY + 1))[0])
    return within(where(bits & i32.hi > _INFINITY, of_nan, found + expr.lo), (expr.lo, expr.hi))

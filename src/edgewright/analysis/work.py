"""A rough count of the machine operations in an expression, for choosing between forms of it."""

from edgewright.ir.elements import i32
from edgewright.ir.scalar import Expr
from edgewright.ir.traverse import walk

_SOFT_FLOAT_CALL = 60
_GATHER = 24


def is_high_product(expr: Expr) -> bool:
    """The top half of a product of two 32-bit integers, for which processors have instructions."""
    match expr:
        case Expr("shift", (Expr("mul", factors) as product, Expr("const", (), 32)), "floor"):
            return not product.fits(i32) and all(factor.fits(i32) for factor in factors)
    return False


def operations(*roots: Expr, soft_float: bool = False, vector: bool = False) -> int:
    """Run-time arithmetic, leaving out reductions, plain loads and their addresses."""

    def entered(expr: Expr) -> bool:
        return not expr.constant and expr.op != "reduce"

    count = 0
    for expr in walk(*roots, enter=entered):
        if not entered(expr) or expr.op in ("within", "late", "var"):
            continue
        if expr.op == "read":
            count += (_GATHER if vector else 2) * any(not arg.constant for arg in expr.args)
        elif soft_float and any(part.real for part in (expr, *expr.args)):
            count += _SOFT_FLOAT_CALL
        else:
            rounds = expr.op in ("shift", "divide", "round") and expr.attr != "floor"
            count += 1 + 2 * rounds + (not expr.real and not expr.fits(i32))
    return count

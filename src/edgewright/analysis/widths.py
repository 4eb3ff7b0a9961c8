"""How many bits of each expression are ever looked at."""

from collections.abc import Iterable, Iterator

from edgewright.ir.scalar import Expr
from edgewright.ir.traverse import walk

Use = tuple[Expr, int]  # so many low bits of a value
_BIT_BY_BIT_UPWARDS = frozenset(["add", "sub", "mul", "and", "or", "xor", "within", "late"])


def full_width(expr: Expr) -> int:
    """In two's complement, if it can be negative."""
    if expr.lo >= 0:
        return max(expr.hi.bit_length(), 1)
    return max((~expr.lo).bit_length(), max(expr.hi, 0).bit_length()) + 1


def whole(expr: Expr) -> Use:
    return expr, full_width(expr)


def _operand_uses(expr: Expr, bits: int) -> Iterator[Use]:
    if expr.op == "and" and expr.args[1].op == "const" and expr.args[1].lo >= 0:
        yield from ((arg, min(bits, full_width(expr.args[1]))) for arg in expr.args)
    elif expr.op in _BIT_BY_BIT_UPWARDS or (expr.op == "reduce" and expr.attr.kind == "sum"):
        yield from ((arg, bits) for arg in expr.args)
    elif expr.op == "wrap":
        yield expr.args[0], min(bits, expr.attr.bits)
    elif expr.op == "where":
        yield from (whole(expr.args[0]), (expr.args[1], bits), (expr.args[2], bits))
    elif expr.op == "shl" or (expr.op == "shift" and expr.attr == "floor"):
        yield from ((expr.args[0], bits + expr.args[1].hi * (expr.op == "shift")), whole(expr.args[1]))
    else:
        yield from map(whole, expr.args)


def widths(uses: Iterable[Use]) -> dict[Expr, int]:
    """For every node beneath `uses`, operands first."""
    listed = list(uses)
    found = dict.fromkeys(walk(*(expr for expr, _ in listed)), 1)
    for expr, bits in listed:
        found[expr] = max(found[expr], bits)
    for expr in reversed(found):
        found[expr] = min(found[expr], full_width(expr))
        for arg, bits in _operand_uses(expr, found[expr]):
            found[arg] = max(found[arg], bits)
    return found

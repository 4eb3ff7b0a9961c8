"""Arithmetic in which one value goes through step after step: a unit's tail, or a layer's epilogue."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from edgewright.ir.scalar import Expr
from edgewright.ir.traverse import walk

_BINARY = ("add", "sub", "mul", "shift", "min", "max")


@dataclass(frozen=True)
class Step:
    """`result` is `op` of the value so far and `operand`."""

    op: str
    attr: Any
    operand: Expr | None
    result: Expr

    @property
    def slot(self) -> Expr | None:
        """The field, or the read, through which the compiler sets the operand."""
        inner = self.operand
        while inner is not None and (inner.op == "within" or (inner.op == "and" and _is_low_mask(inner.args[1]))):
            inner = inner.args[0]
        return inner if inner is not None and inner.op in ("var", "read") else None

    @property
    def span(self) -> tuple[int, int]:
        assert self.operand is not None and self.slot is not None
        return max(self.operand.lo, self.slot.lo), min(self.operand.hi, self.slot.hi)


def _is_low_mask(expr: Expr) -> bool:
    return expr.op == "const" and expr.lo & (expr.lo + 1) == 0


def steps_from(start: Expr, root: Expr, takes: Callable[[Expr], bool]) -> list[Step]:
    """Follow `start` towards `root` while it has one user, whose other operand is one that `takes` accepts."""
    users: dict[Expr, list[Expr]] = {}
    for expr in walk(root):
        for arg in expr.args:
            users.setdefault(arg, []).append(expr)
    steps: list[Step] = []
    value = start
    while len(users.get(value, ())) == 1:
        (user,) = users[value]
        others = [arg for arg in user.args if arg is not value]
        in_order = user.args[0] is value or user.op not in ("sub", "shift")
        if user.op not in ("wrap", "within") and not (user.op in _BINARY and in_order and takes(others[0])):
            break
        steps.append(Step(user.op, user.attr, others[0] if others else None, user))
        value = user
    return steps

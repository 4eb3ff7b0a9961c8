"""Values that the fields alone decide. They are worked out once for a command, over a few cycles."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from edgewright.hardware.plans.nests import is_product
from edgewright.ir.scalar import Expr


@dataclass
class Settling:
    """A product takes a register and a cycle. A remainder is found by subtracting, for as long as that takes."""

    ready: dict[Expr, int] = field(default_factory=dict)  # the cycle from which a value, or its operands, hold
    products: set[Expr] = field(default_factory=set)
    remainders: set[Expr] = field(default_factory=set)

    @staticmethod
    def of(settings: Iterable[Expr]) -> "Settling":
        """Operands come first."""
        found, late = Settling(), set[Expr]()
        for expr in settings:
            waits = any(arg in late for arg in expr.args)
            if not waits and is_product(expr):
                found.products.add(expr)
            if not waits and expr.op == "mod" and not is_power_of_two(expr.args[1]):
                found.remainders.add(expr)
            late.update([expr] * (waits or expr in found.remainders))
            found.ready[expr] = max((found.ready[arg] for arg in expr.args), default=0) + (expr in found.products)
        return found

    @property
    def cycles(self) -> int:
        return max((ready + (expr in self.remainders) for expr, ready in self.ready.items()), default=0)


def is_power_of_two(expr: Expr) -> bool:
    return expr.op == "const" and expr.lo > 0 and expr.lo.bit_count() == 1

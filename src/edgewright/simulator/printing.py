"""The table's expressions as C."""

import itertools

from edgewright.codegen.expressions import ExpressionPrinter, bare
from edgewright.codegen.prelude import Prelude
from edgewright.ir.elements import i32
from edgewright.ir.expand import expand
from edgewright.ir.scalar import Expr, wrap


class Lines(list[str]):
    def __init__(self, prelude: Prelude) -> None:
        self.prelude, self.numbers = prelude, itertools.count()

    def value(self, expr: Expr) -> str:
        """Declares what the expression needs, and gives its low 32 bits."""
        spelled = expand(wrap(i32, expr))
        return bare(ExpressionPrinter(self.prelude, (spelled,), self.append, numbers=self.numbers).text(spelled))

"""Any costly function of one 8-bit value becomes a table."""

from edgewright.analysis.work import operations
from edgewright.describe.core import Core
from edgewright.ir.evaluate import evaluate
from edgewright.ir.scalar import Expr, axis
from edgewright.ir.tensors import Tensor
from edgewright.ir.traverse import rewrite, substitute, walk

_MAX_ENTRIES = 256


def _arguments(root: Expr) -> dict[Expr, Expr]:
    """For each node that is a function of one small integer alone: the deepest such integer."""
    argument: dict[Expr, Expr] = {}
    for expr in walk(root, enter=lambda part: not part.constant and part.op != "read"):
        if expr.constant:
            continue
        inherited = {argument.get(arg) for arg in expr.args if arg.op != "const"}
        sole = inherited.pop() if len(inherited) == 1 and expr.op not in ("read", "reduce") else None
        if sole is not None:
            argument[expr] = sole
        elif not expr.real and expr.hi - expr.lo < _MAX_ENTRIES:
            argument[expr] = expr
    return argument


def tabulate(root: Expr, core: Core) -> Expr:
    argument = _arguments(root)
    vector, soft_float = core.vectors is not None, core.soft_float

    def as_table(expr: Expr) -> Expr | None:
        source = argument.get(expr, expr)
        if source is expr:
            return None
        entry = axis("entry", source.hi - source.lo + 1)
        worked = operations(expr, soft_float=soft_float) - operations(source, soft_float=soft_float)
        # Vectors compute many values at once, but look them up one by one.
        if worked <= (24 if vector else 3):
            return None
        values = evaluate(substitute(expr, {source: entry + source.lo}), [entry])
        return Tensor.holding("table", values)[rewrite(source, as_table) - source.lo]

    return rewrite(root, as_table)

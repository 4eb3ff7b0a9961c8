"""The form in which a command and a model are compared: weighted sums, called gates, and what is made of them.

An LSTM has four gates and a spiking neuron one. What is made of them is the same for every unit of the layer, and small
enough to be compared by its values, however it is spelled.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from edgewright.ir.scalar import Expr, Kind, const, var
from edgewright.ir.traverse import walk, with_args

UNIT = const(1.0)


@dataclass(frozen=True)
class Gate:
    sums: tuple[tuple[Expr, Expr], ...]  # each with its factor
    bias: Expr


def _is_sum(expr: Expr) -> bool:
    return expr.op == "reduce" and expr.attr.kind == "sum"


class Gates:
    """`values` are the roots, with a variable for each gate. `fixed` tells what is known before the model runs.

    A factor on a whole gate goes into its weights. With `bare` it stays outside, as in tanh x = 2 sigmoid 2x - 1.
    """

    def __init__(self, roots: Sequence[Expr], fixed: Callable[[Expr], bool], bare: bool = False) -> None:
        self._fixed, self._bare, self._done = fixed, bare, dict[Expr, Expr]()
        inner = walk(*roots, enter=lambda expr: expr.op not in ("reduce", "read"))
        self._uses = Counter(
            [*roots, *(arg for expr in inner if expr.op not in ("reduce", "read") for arg in expr.args)]
        )
        self._variables: dict[Gate, Expr] = {}
        self.values = [self._visit(root) for root in roots]
        self.gates = {variable: gate for gate, variable in self._variables.items()}

    def value_of(self, expr: Expr) -> Expr | None:
        """Of a part of a root, unless it has been merged with its neighbours."""
        return self._done.get(expr)

    def _terms(self, expr: Expr, factor: Expr, top: bool = False) -> list[tuple[Expr, Expr | None]]:
        """What is used twice stays whole."""
        if self._fixed(expr):
            return [(expr * factor, None)]
        if not top and self._uses[expr] > 1:
            return [(factor, expr)]
        match expr:
            case Expr("add" | "sub", (a, b)):
                return self._terms(a, factor) + self._terms(b, factor if expr.op == "add" else -factor)
            case Expr("mul", (a, b)) if self._fixed(a) or self._fixed(b):
                return self._terms(*((b, a * factor) if self._fixed(a) else (a, b * factor)))
            case Expr("div", (a, b)) if self._fixed(b):
                return self._terms(a, factor / b)
        return [(factor, expr)]

    def _visit(self, expr: Expr) -> Expr:
        if expr not in self._done:
            self._done[expr] = expr if self._fixed(expr) or expr.op == "read" else self._split(expr)
        return self._done[expr]

    def _split(self, expr: Expr) -> Expr:
        terms = self._terms(expr, UNIT, top=True) if expr.real and not (self._bare and expr.op == "mul") else []
        sums = [(factor, part) for factor, part in terms if part is not None and _is_sum(part)]
        sums = [(factor, part) for factor, part in sums if part is expr or self._uses[part] == 1]
        if not sums:
            return expr if expr.op == "reduce" else with_args(expr, tuple(map(self._visit, expr.args)))
        first, *rest = [factor for factor, part in terms if part is None] or [const(0.0)]
        bias = sum(rest, first)
        others: dict[Expr, Expr] = {}
        for factor, part in (term for term in terms if term[1] is not None and term not in sums):
            others[part] = others[part] + factor if part in others else factor  # type: ignore[index]
        found = self._variables.setdefault(Gate(tuple(sums), bias), var(f"gate{len(self._variables)}", Kind(real=True)))
        return sum((self._visit(part) * factor for part, factor in others.items()), found)

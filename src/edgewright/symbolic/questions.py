"""The pairs of terms that the engine leaves open go to Z3."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from edgewright.errors import TargetError
from edgewright.ir.elements import Array, Element
from edgewright.ir.scalar import ZERO, Expr, Kind, apply, clamp, equal, var
from edgewright.ir.tensors import Tensor
from edgewright.symbolic.engine import Beyond, Depth, Engine
from edgewright.symbolic.solver import Answer, decide

_ATTRIBUTES = {"SHIFT": "floor", "DIVIDE": "zero"}
_OPERANDS = {"WHERE": 3, "CLZ": 1, "WRAP": 1, "WITHIN": 1}


def _expressions(engine: Engine, steps: Sequence[tuple[Any, ...]]) -> tuple[list[Expr], list[Expr]]:
    """One for each step; and the reference's promises, which bounds alone might fold away."""
    made, promises = [ZERO], []
    for number, (op, bits, signed, table, lo, hi, *operands) in enumerate(steps):
        x = [made[earlier] * scale + offset for scale, offset, earlier in operands]
        if op.startswith("REAL"):
            raise Beyond("floats that are computed in another way")
        promises += [(x[0] >= lo) & (x[0] <= hi)] if op == "WITHIN" else []
        if op == "LEAF":
            made.append(var(f"x{number}", Kind(lo, hi)))
        elif op == "TABLE":
            entries = Tensor.holding("table", engine.table(table))
            inside = entries[clamp(x[0], 0, entries.size - 1)]
            made.append(apply("where", entries.inside([x[0]]), inside, var(f"past{number}", Kind(lo, hi))))
        else:
            attr = Element(bits, bool(signed)) if op == "WRAP" else (lo, hi) if op == "WITHIN" else _ATTRIBUTES.get(op)
            try:
                made.append(apply(op.lower(), *x[: _OPERANDS.get(op, 2)], attr=attr))
            except (TargetError, AssertionError):
                raise Beyond("an operand that C may leave undefined") from None
    return made[1:], promises


@dataclass
class Inquiry:
    """`seconds` are for all of its questions."""

    engine: Engine
    seconds: float
    solved: int = 0
    _answers: dict[tuple[Any, ...], Answer] = field(default_factory=dict)

    def _decided(self, claim: Expr, given: Sequence[Expr], share: float) -> Answer:
        if self.seconds <= 0:
            return Answer("unknown")
        start, answer = time.monotonic(), decide(claim, self.seconds * share, given, spelled=True)
        self.seconds -= time.monotonic() - start
        self.solved += answer.verdict == "holds"
        return answer

    def _asked(self, pair: tuple[Any, Any], depth: Depth, pinned: Mapping[int, int]) -> tuple[str, dict[int, int]]:
        """The verdict; and where it fails, the values of the nodes at which it is cut."""
        steps, nodes = self.engine.question(*pair, depth)
        key = tuple(steps), tuple(pinned.get(node) for node in nodes)
        if key in self._answers and self._answers[key].verdict != "fails":
            return self._answers[key].verdict, {}
        if not steps:
            return "unknown", {}
        try:
            (*made, wanted, found), given = _expressions(self.engine, steps)
            if key not in self._answers:
                given += [equal(expr, pinned[node]) for expr, node in zip(made, nodes) if node in pinned]
                self._answers[key] = self._decided(equal(wanted, found), given, 1 if depth == Depth.INPUTS else 0.5)
        except Beyond:
            if depth == Depth.INPUTS:
                raise
            return "unknown", {}
        example = self._answers[key].example or {}
        return self._answers[key].verdict, {node: example[x] for x, node in zip(made, nodes) if x in example}

    def settle(self, wanted: Array, found: Array, positions: Sequence[int]) -> tuple[str, dict[int, int]]:
        """`holds`, or the first other verdict. With `fails` come values of inputs, by their nodes.

        Cutting a question early leaves its unknowns freer than they are. So only the last cut can refute, or raise
        `Beyond`.
        """
        for position in positions:
            pair, example = (wanted[position], found[position]), dict[int, int]()
            for depth in Depth.SHARED, Depth.ANCHORS:
                verdict, example = self._asked(pair, depth, {})
                if verdict == "holds":
                    break
            else:
                verdict, example = self._asked(pair, Depth.INPUTS, example) if example else ("", {})
                if verdict != "fails":
                    verdict, example = self._asked(pair, Depth.INPUTS, {})
                if verdict != "holds":
                    return verdict, example
        return "holds", {}

"""Testing an expert's rule against the evaluator, wherever it matches."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from edgewright.errors import Unsupported
from edgewright.ir import nn
from edgewright.ir.elements import Array
from edgewright.ir.graph import Builder, evaluate_layer, evaluate_operator
from edgewright.ir.layers import LayerOp
from edgewright.ir.operators import Clamp, Map, Operand
from edgewright.ir.operators.base import require
from edgewright.ir.patterns import Rule, tensors_in
from edgewright.rewrites.rules import Node
from edgewright.saturation.egraph import ClassNode
from edgewright.saturation.terms import Match, built

_RELATIVE, _LEAST_TYPICAL = 1e-4, 1e-2  # the floor is of the largest result, or of 1 if that is larger
_ENOUGH_VALUES, _MOST_TRIALS, _MOST_LANDMARKS = 1 << 13, 64, 8
_FLOAT_SPREADS, _INTEGER_SPREADS = (1, 10, 0.1, 3), (1 << 64, 4, 1 << 64, 200)


def _random(operand: Operand, rng: np.random.Generator, trial: int, centre: float) -> Array:
    """Trials differ in spread. Some have no negative floats, for roots and logarithms; some have the integers' ends."""
    element, shape, kind = operand.element, operand.shape, trial % 4
    if element.real:
        values = rng.normal(0, _FLOAT_SPREADS[kind], shape)
        values = np.abs(values) if kind == 3 else np.where(rng.random(shape) < 0.05 * (kind == 0), 0, values)
        return (rng.normal(centre, abs(centre) / 8, shape) if centre else values).astype(element.dtype)
    if element.truth:
        return np.asarray(rng.random(shape) < 0.5)
    spread = _INTEGER_SPREADS[kind]
    lo, hi = max(element.lo, operand.zero_point - spread), min(element.hi, operand.zero_point + spread)
    values = rng.integers(lo, hi, shape, element.dtype, endpoint=True)
    ends = np.array([lo, hi], element.dtype)[rng.integers(0, 2, shape)]
    return np.where(rng.random(shape) < 0.3 * (kind == 2), ends, values)


def _evaluated(value: SSAValue, members: Mapping[SSAValue, SSAValue], known: dict[SSAValue, Array]) -> Array:
    if value not in known:
        result, op = nn.operand_of(value), members.get(value, value).owner
        operands = [nn.operand_of(operand) for operand in nn.inputs_of(members.get(value, value))]
        if isinstance(op, nn.ConstantOp):
            return nn.operand_of(op.result).values
        assert isinstance(op, nn.OperatorOp | LayerOp)
        live = [_evaluated(x, members, known) for x, operand in zip(op.operands, operands) if operand.data is None]
        if isinstance(op, LayerOp):
            known[value] = evaluate_layer(op.body, result, operands, live)
        else:
            known[value] = evaluate_operator(op.operator, result, operands, live)
    return known[value]


def _wrong(wanted: Array, found: Array) -> Array:
    """Integers must be equal. Floats may be rounded otherwise, and count only where the pattern's are finite."""
    if wanted.dtype.kind != "f":
        return np.asarray(wanted != found)
    finite, wanted, found = np.isfinite(wanted), wanted.astype(np.float64), found.astype(np.float64)
    sizes = np.abs(wanted[finite]) if finite.any() else np.zeros(1)
    typical = max(float(np.median(sizes)), _LEAST_TYPICAL * min(float(sizes.max()) or 1, 1))
    with np.errstate(invalid="ignore"):
        return np.asarray(finite & ~(np.abs(found - wanted) <= _RELATIVE * (np.abs(wanted) + typical)))


def _landmarks(match: Match) -> list[float]:
    """The numbers that the pattern itself names, and that the other trials hardly reach."""
    numbers = [
        x.array.item(0) for node in match.nodes for x in node.inputs if x.operand.data and x.operand.data.uniform
    ]
    for operator in (node.operator for node in match.nodes if isinstance(node.operator, Clamp | Map)):
        numbers += [operator.low, operator.high] if isinstance(operator, Clamp) else operator.parameters
    far = (float(n) for n in numbers if n is not None and max(_FLOAT_SPREADS) < abs(n) < 1e30)
    return sorted({sign * number for number in far for sign in (1, -1)})[:_MOST_LANDMARKS]


class Sides(NamedTuple):
    """A rule where it matches. `members` has, for each class inside the pattern, the value that matched."""

    pattern: SSAValue
    replacement: SSAValue
    free: Mapping[str, SSAValue]
    members: Mapping[SSAValue, SSAValue]

    @staticmethod
    def of(match: Match, rule: Rule, replacement: SSAValue) -> "Sides":
        tensors = {name: match.bound[name] for name in tensors_in(rule.pattern)}
        free = {name: value for name, value in tensors.items() if nn.operand_of(value).data is None}
        return Sides(match.nodes[0].member, replacement, free, {node.value: node.member for node in match.nodes[1:]})

    def evaluated(self, given: Mapping[SSAValue, Array]) -> tuple[Array, ...]:
        return tuple(_evaluated(side, self.members, dict(given)) for side in (self.pattern, self.replacement))


PASSED: ContextVar[Callable[[Rule, Sides], object] | None] = ContextVar("passed", default=None)  # hears of each test


def _trials(match: Match, rule: Rule, replacement: SSAValue) -> Iterator[tuple[dict[str, Array], Array, Array]]:
    root, rng, sides = match.nodes[0], np.random.default_rng(0), Sides.of(match, rule, replacement)
    count = min(max(_ENOUGH_VALUES // root.operand.size, 4), _MOST_TRIALS)
    for trial, centre in [*zip(range(count), itertools.repeat(0.0)), *enumerate(_landmarks(match))]:
        given = {value: _random(nn.operand_of(value), rng, trial, centre) for value in sides.free.values()}
        yield {name: given[value] for name, value in sides.free.items()}, *sides.evaluated(given)  # type: ignore[misc]


def counterexample(match: Match, rule: Rule, replacement: SSAValue) -> str:
    """Empty, if none is found."""
    compared = False
    for given, wanted, found in _trials(match, rule, replacement):
        compared |= bool(np.isfinite(wanted).any())
        if (wrong := np.argwhere(_wrong(wanted, found))).shape[0]:
            place = tuple(wrong[0])
            alike = [f"{name} = {values[place]:.6g}" for name, values in given.items() if values.shape == wanted.shape]
            where = f"where {', '.join(alike)}" if alike else "on random input"
            types = match.nodes[0].operand
            return f"for {types}, {where}, the pattern gives {wanted[place]:.6g} and the replacement {found[place]:.6g}"
    return "" if compared else "its pattern is finite on no input that was tried, so nothing shows it to hold"


@dataclass
class Tested:
    """A rule as a function of a node. It offers nothing where the evaluator shows the two sides to differ."""

    rule: Rule
    matches: int = 0
    failures: dict[tuple[str, ...], str] = field(default_factory=dict)  # by the sources of the node that it matched
    unbuilt: dict[tuple[str, ...], str] = field(default_factory=dict)
    _verdicts: dict[object, str] = field(default_factory=dict)

    def __call__(self, graph: Builder, node: Node) -> SSAValue | None:
        assert isinstance(node, ClassNode)
        if not (match := Match()).takes(self.rule.pattern, node):
            return None
        self.matches += 1
        try:
            replacement = built(self.rule.replacement, match.bound, graph, node.operand, match.sources)
            require(replacement.type == node.value.type, f"it gives {nn.operand_of(replacement)}, not {node.operand}")
        except (Unsupported, TypeError, ValueError, IndexError) as problem:  # too many operands, or unsuitable fields
            self.unbuilt[node.sources] = str(problem)
            return None
        tensors = [match.bound[name] for name in tensors_in(self.rule.pattern)]
        parts = ((part.operator or part.member.owner, part.operand) for part in match.nodes)
        key = *parts, *map(nn.operand_of, tensors), *map(tensors.index, tensors)
        if key not in self._verdicts:
            self._verdicts[key] = counterexample(match, self.rule, replacement)
            if not self._verdicts[key] and (observer := PASSED.get()):
                observer(self.rule, Sides.of(match, self.rule, replacement))
        if self._verdicts[key]:
            self.failures[node.sources] = self._verdicts[key]
            return None
        return replacement

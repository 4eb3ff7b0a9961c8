"""Proofs of experts' rules, wherever one matches in integers."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from xdsl.ir import SSAValue

from edgewright.ir import nn
from edgewright.ir.layers import LayerOp
from edgewright.ir.patterns import Rule
from edgewright.proofs import trials
from edgewright.proofs.equalities import buffer_for, example_of
from edgewright.proofs.results import Counterexample, Finding, Grade
from edgewright.saturation.testing import PASSED, Sides
from edgewright.symbolic.engine import Beyond, Buffer, Engine, Stopped
from edgewright.symbolic.kernels import layer_program
from edgewright.symbolic.questions import Inquiry

_WORST_FIRST: tuple[Grade, ...] = ("refuted", "unknown", "tested", "bounded", "proved")


def _run(engine: Engine, value: SSAValue, sides: Sides, known: dict[SSAValue, Buffer]) -> Buffer:
    if value not in known:
        member, result = sides.members.get(value, value), nn.operand_of(value)
        operands = [nn.operand_of(x) for x in nn.inputs_of(member)]
        if result.element.real or any(x.element.real for x in operands):
            raise Beyond("floats")
        if result.data is not None:
            return Buffer.holding(result.element.to_stored(result.values))
        op = member.owner
        body = op.body if isinstance(op, LayerOp) else nn.definition(nn.maker_of(member).operator, result, operands)
        live = [_run(engine, x, sides, known) for x in op.operands if nn.operand_of(x).data is None]  # type: ignore[union-attr]
        known[value] = buffer_for(value)
        tensors = {nn.input_name(n): buffer.region for n, buffer in enumerate(live)}
        engine.run(layer_program(body, tensors | {nn.RESULT: known[value].region}))
    return known[value]


def _proved(sides: Sides, seconds: float) -> tuple[Grade, str, Counterexample | None]:
    engine, free = Engine(seconds), list(dict.fromkeys(sides.free.values()))
    known, element = {value: buffer_for(value) for value in free}, nn.operand_of(sides.pattern).element.stored
    types = ", ".join(f"{name}: {nn.operand_of(value)}" for name, value in sides.free.items())
    try:
        if any(nn.operand_of(value).element.real for value in free):
            raise Beyond("floats")
        unknowns = [engine.inputs(known[value], nn.operand_of(value).element.stored) for value in free]
        wanted = engine.read(_run(engine, sides.pattern, sides, dict(known)), element)
        engine.end_reference()
        found = engine.read(_run(engine, sides.replacement, sides, dict(known)), element)
        verdict, example = Inquiry(engine, seconds).settle(wanted, found, engine.compare(wanted, found)[0].tolist())
    except (Beyond, Stopped) as beyond:
        return "tested", f"No proof covers {beyond.what}, as for {types}", None
    if verdict == "fails":
        given = [example_of(value, nodes, example) for value, nodes in zip(free, unknowns)]
        expected, got = sides.evaluated(dict(zip(free, given)))
        if (wrong := expected != got).any():
            told = f"For {types}, on the solver's input, {trials.told_difference(expected, got, wrong)}"
            return "refuted", told, Counterexample("rule", given, expected, got)
    return (
        ("proved", f"For {types}", None) if verdict == "holds" else ("unknown", f"The solver gave up on {types}", None)
    )


@dataclass
class RuleProofs:
    """A rule's examples are `bounded` at best. Its matches in a model have their real types, sizes and weights."""

    seconds: float
    _examples: dict[Rule, list[Finding]] = field(default_factory=dict)
    _uses: dict[Rule, list[Finding]] = field(default_factory=dict)

    @contextmanager
    def watching(self, examples: bool) -> Iterator[None]:
        def prove(rule: Rule, sides: Sides) -> None:
            grade, reason, example = _proved(sides, self.seconds)
            grade = "bounded" if examples and grade == "proved" else grade
            finding = Finding(str(rule).replace("the", "The", 1), grade, f"{reason}.", counterexample=example)
            (self._examples if examples else self._uses).setdefault(rule, []).append(finding)

        token = PASSED.set(prove)
        try:
            yield
        finally:
            PASSED.reset(token)

    @property
    def findings(self) -> list[Finding]:
        """The worst of each rule's matches; without any, of its examples. A refuted example counts always."""
        found = []
        for rule, examples in ({rule: list[Finding]() for rule in self._uses} | self._examples).items():
            own = [*self._uses.get(rule, examples), *(example for example in examples if example.grade == "refuted")]
            found.append(min(own, key=lambda finding: _WORST_FIRST.index(finding.grade)))
        return found

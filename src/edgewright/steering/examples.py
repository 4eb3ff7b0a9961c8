"""Testing a rule when it is loaded, on small instances of its pattern."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute

from edgewright.errors import EdgewrightError, InputError
from edgewright.ir.attributes import operand_from
from edgewright.ir.elements import Element, f32, i8, i32
from edgewright.ir.graph import GraphBuilder, main_function
from edgewright.ir.operators import Operand
from edgewright.ir.patterns import Call, Rule, Term, Variable, settings_in, variables_in
from edgewright.saturation.egraph import EGraph
from edgewright.saturation.terms import built
from edgewright.saturation.testing import Tested
from edgewright.steering.calls import required_fields

_SHAPES = ((8, 8), (8,), (1, 6, 6, 8), (8, 3, 3, 8))
_FIELDS: dict[str, list[Any]] = {
    "strides": [(1, 1), (2, 1)], "dilations": [(1, 1)], "pads": [((1, 1), (0, 1))], "window": [(2, 2)], "groups": [1],
    "kind": ["max", "sum", "argmax"], "axis": [1, 0], "axes": [(1,), (0,)], "order": [(1, 0), (0, 2, 1, 3)],
    "low": [-0.5], "high": [1.5], "function": ["tanh", "add", "neg"], "parameters": [(), (0.25,)], "to": [(64,)],
}  # fmt: skip
_MOST_TRIED, _MOST_TESTED = 3000, 3


def _with_every_field(term: Term, count: Iterator[int]) -> Term:
    """A field that may have any value gets a variable, so that it can be given one."""
    if not isinstance(term, Call):
        return term
    needed = required_fields(term.operator) if isinstance(term.operator, str) else []
    added = ((name, Variable(f"{name} {next(count)}")) for name in needed if name not in dict(term.fields))
    inputs = tuple(_with_every_field(part, count) for part in term.inputs)
    return replace(term, inputs=inputs, fields=(*term.fields, *added))


def _tensors(variable: Variable, example: Any, element: Element) -> list[Operand]:
    if isinstance(variable.type, Attribute):
        return [operand_from(variable.type)]
    shape, own = example or (None, None)
    return [Operand(found, own or element) for found in (_SHAPES if shape is None else [shape])]


def _instance(pattern: Term, values: Mapping[str, Any]) -> ModuleOp | None:
    graph = GraphBuilder()
    try:
        bound = {name: graph.input(name, v) if isinstance(v, Operand) else v for name, v in values.items()}
        return graph.finish([("result", built(pattern, bound, graph))])
    except (EdgewrightError, ValueError, TypeError, IndexError):  # it has too many operands, or fields that do not suit
        return None


def _instances(rule: Rule, element: Element) -> Iterator[ModuleOp]:
    pattern, examples = _with_every_field(rule.pattern, itertools.count()), dict(rule.examples)
    options = {v.name: _tensors(v, examples.get(v.name), element) for v in variables_in(pattern)}
    for name, field in settings_in(pattern).items():
        options[name] = [examples[name]] if name in examples else _FIELDS.get(field, [])
    for values in itertools.islice(itertools.product(*options.values()), _MOST_TRIED):
        if (module := _instance(pattern, dict(zip(options, values)))) is not None:
            yield module


def require_tested(rule: Rule) -> None:
    """In floats; or in integers, if it has no meaning in floats. Each use of it is tested too, in its own types."""
    problem = "no small tensors suit its pattern"
    for element in f32, i32, i8:
        passed = 0
        for module in _instances(rule, element):
            graph, tested = EGraph(main_function(module).body.block), Tested(rule)
            passed += bool(graph.members and list(graph.offers(graph.members[-1], tested)))
            for failure in tested.failures.values():
                raise InputError(f"{rule} is unsound: {failure}. Correct it, or leave it out")
            problem = next((f"its replacement cannot be built: {p}" for p in tested.unbuilt.values()), problem)
            if passed == _MOST_TESTED:
                break
        if passed:
            return
    raise InputError(
        f"{rule} cannot be tested, as {problem}. Correct it, or give examples: in Python as its parameters' defaults, "
        "as in x=(1, 8, 8, 4); in PDL as its operands' types"
    )

"""Making the terms of a rule, whether Python or PDL spells them, and checking that they make a rule."""

import dataclasses
import difflib
from collections.abc import Mapping, Sequence
from typing import Any

from edgewright.errors import InputError
from edgewright.ir.attributes import Plain
from edgewright.ir.operators.functions import FUNCTIONS
from edgewright.ir.patterns import Call, NewOperator, Rule, Term, Variable, calls_in, settings_in, tensors_in
from edgewright.saturation.terms import KINDS


def required_fields(operator: str) -> list[str]:
    return [f.name for f in dataclasses.fields(KINDS[operator]) if f.default is dataclasses.MISSING]  # type: ignore[arg-type]


def require_known(name: str) -> None:
    if name not in KINDS and name not in FUNCTIONS:
        hint = "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(name, [*KINDS, *FUNCTIONS], 1))
        raise InputError(f"there is no operator nn.{name}.{hint} `opt --until rewrite` shows those of a model")


def call(operator: str | NewOperator, inputs: Sequence[Term], fields: Mapping[str, Any], type: object = None) -> Call:
    """A function of `nn.map` may stand for it. A field that has a default and is left out has that default."""
    plain = {name: value if isinstance(value, Variable) else Plain.of(value).data for name, value in fields.items()}
    if isinstance(operator, str):
        require_known(operator)
        operator, plain = (operator, plain) if operator in KINDS else ("map", {"function": operator, **plain})
        known = dataclasses.fields(KINDS[operator])  # type: ignore[arg-type]
        for name in plain.keys() - {field.name for field in known}:
            raise InputError(f"nn.{operator} has no field {name}: it has {', '.join(f.name for f in known) or 'none'}")
        plain = {field.name: field.default for field in known if field.default is not dataclasses.MISSING} | plain
    return Call(operator, tuple(inputs), tuple(plain.items()), type)


def checked(name: str, pattern: Term, replacement: Term, examples: Mapping[str, Any], origin: str) -> Rule:
    if not isinstance(pattern, Call):
        raise InputError("its pattern must be an operator, not a tensor or a number alone")
    for part in (part for part in calls_in(pattern) if isinstance(part.operator, NewOperator) and part.fields):
        raise InputError(f"a pattern cannot match the option {part.fields[0][0]} of a new operator: leave it out")
    known = {*tensors_in(pattern), *settings_in(pattern)}
    for variable in (v for v in (*tensors_in(replacement), *settings_in(replacement)) if v not in known):
        raise InputError(f"its replacement uses {variable}, which its pattern does not bind")
    for part in calls_in(replacement):
        needed = required_fields(part.operator) if isinstance(part.operator, str) else []
        if missing := [field for field in needed if field not in dict(part.fields)]:
            raise InputError(f"in its replacement, nn.{part.operator} needs {' and '.join(missing)}")
    return Rule(name, pattern, replacement, tuple(examples.items()), origin)

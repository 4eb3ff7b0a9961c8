"""Experts' rules: two terms that are claimed to be equal."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Variable:
    """Any tensor; or, as the value of a field, any value. Its `type` is as a call's."""

    name: str
    type: object = None


@dataclass(frozen=True)
class Number:
    """A constant that is this everywhere."""

    value: float


@dataclass(frozen=True)
class NewOperator:
    """One that an expert has defined as a kernel. Nothing tells all that it depends on, so it is new to the cache."""

    name: str
    kernel: Callable[..., object] = field(repr=False)
    identity: uuid.UUID = field(default_factory=uuid.uuid4)


@dataclass(frozen=True)
class Call:
    """An operator of `nn`, by its name, or a new one. In a pattern, a field that is left out may have any value."""

    operator: str | NewOperator
    inputs: tuple[Term, ...]
    fields: tuple[tuple[str, Any], ...] = ()
    type: object = None  # of its result: an element, a tensor's type, or a variable for one


Term = Variable | Number | Call


@dataclass(frozen=True)
class Rule:
    """`examples` has, for some variables, a tensor's shape and type or a field's value with which to test it."""

    name: str
    pattern: Call
    replacement: Term
    examples: tuple[tuple[str, Any], ...] = field(default=(), repr=False, compare=False)
    origin: str = field(default="", repr=False)

    def __str__(self) -> str:
        return f"the rule {self.name}" + f" ({self.origin})" * bool(self.origin)


def calls_in(term: Term) -> Iterator[Call]:
    if isinstance(term, Call):
        yield term
        for part in term.inputs:
            yield from calls_in(part)


def variables_in(term: Term) -> list[Variable]:
    """Those that stand for tensors, in order."""
    parts = [term, *(part for call in calls_in(term) for part in call.inputs)]
    return list(dict.fromkeys(part for part in parts if isinstance(part, Variable)))


def tensors_in(term: Term) -> list[str]:
    return [variable.name for variable in variables_in(term)]


def settings_in(term: Term) -> dict[str, str]:
    """Its variables that stand for fields' values, each with its field."""
    return {value.name: key for call in calls_in(term) for key, value in call.fields if isinstance(value, Variable)}

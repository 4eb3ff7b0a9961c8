"""Rules and operators as Python spells them. See `edgewright.rules`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from edgewright.errors import InputError
from edgewright.ir.elements import Element
from edgewright.ir.patterns import NewOperator, Number, Rule, Term, Variable
from edgewright.steering.blame import at_its_line
from edgewright.steering.calls import call, checked, require_known


def _term(value: object) -> Term:
    if isinstance(value, Spelled):
        return value.term
    if isinstance(value, Real):
        return Number(int(value) if isinstance(value, Integral) else float(value))
    raise InputError(f"an operand is a parameter, a number or an operator's result; not {value!r}")


def applied(operator: str | NewOperator, *inputs: object, type: Any = None, **fields: object) -> Spelled:
    settings = {name: value.term if isinstance(value, Spelled) else value for name, value in fields.items()}
    element = None if type is None else Element.of(type.dtype if isinstance(type, Element) else type)
    return Spelled(call(operator, list(map(_term, inputs)), settings, element))


def _arithmetic(operator: str, swapped: bool = False) -> Callable[..., Spelled]:
    return lambda *sides: applied(operator, *sides[:: -1 if swapped else 1])


@dataclass(frozen=True, eq=False)
class Spelled:
    term: Term
    __array_ufunc__ = None

    __add__, __sub__, __mul__, __truediv__, __pow__ = map(_arithmetic, ("add", "sub", "mul", "div", "pow"))
    __radd__, __rsub__, __rmul__, __rtruediv__ = (_arithmetic(name, True) for name in ("add", "sub", "mul", "div"))
    __matmul__, __neg__, __abs__ = map(_arithmetic, ("matmul", "neg", "abs"))

    def __bool__(self) -> bool:
        raise InputError("a rule's tensors have no values to test: it holds for all of them")


class Operators:
    """`nn.conv(x, w, strides=(1, 1), …)`, `nn.exp(x)`: each operator of the IR, and each function of `nn.map`."""

    def __getattr__(self, name: str) -> Callable[..., Spelled]:
        if name.startswith("_"):
            raise AttributeError(name)
        require_known(name := name.removesuffix("_"))
        return lambda *inputs, **fields: applied(name, *inputs, **fields)


def _example(name: str, given: object) -> tuple[tuple[int, ...] | None, Element | None]:
    if isinstance(given, np.ndarray):
        return given.shape, Element.of(given.dtype)
    if isinstance(given, tuple) and all(isinstance(extent, int) and extent > 0 for extent in given):
        return given, None
    if isinstance(given, Element) or (isinstance(given, type) and issubclass(given, np.generic)):
        return None, Element.of(given.dtype if isinstance(given, Element) else given)
    raise InputError(f"the default of {name} is an example to test with: a shape, a type or an array; not {given!r}")


def rule(function: Callable[..., object]) -> Rule:
    """The function gives a pattern and its replacement. Its parameters are tensors; those after `*`, fields' values."""
    with at_its_line(f"the rule {getattr(function, '__name__', function)}"):
        parameters = inspect.signature(function).parameters.values()
        sides = function(**{parameter.name: Spelled(Variable(parameter.name)) for parameter in parameters})
        if not isinstance(sides, tuple) or len(sides) != 2:
            raise InputError("it must return a pattern and its replacement, as in `return x**2, x * x`")
        given = [parameter for parameter in parameters if parameter.default is not parameter.empty]
        examples = {p.name: p.default if p.kind is p.KEYWORD_ONLY else _example(p.name, p.default) for p in given}
        origin = f"{Path(function.__code__.co_filename).name}:{function.__code__.co_firstlineno}"
        return checked(function.__name__, _term(sides[0]), _term(sides[1]), examples, origin)


@dataclass(frozen=True)
class Defined:
    """What `operator` makes of a kernel. In a rule it is called with its inputs."""

    operator: NewOperator

    def __call__(self, *inputs: object, **options: object) -> Spelled:
        return applied(self.operator, *inputs, **options)


def operator(kernel: Callable[..., object]) -> Defined:
    """A new operator, with the function's name. It is written as for `operators=`."""
    if not inspect.isfunction(kernel):
        raise InputError("@operator goes on a function, which takes the result and then the inputs")
    return Defined(NewOperator(kernel.__name__, kernel))

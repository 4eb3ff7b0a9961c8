"""Binding a program's free sizes, and holding them to what its export assumed. Expressions are parsed, never run."""

import ast
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import Any

from edgewright.errors import InputError
from edgewright.frontends.importing import bind_shapes
from edgewright.frontends.pytorch.graphs import Exported, Input
from edgewright.frontends.pytorch.names import joined_name
from edgewright.frontends.source import Given, Shapes

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: math.pow, ast.USub: operator.neg,
    ast.Not: operator.not_, ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
    ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Integer": int, "Rational": Fraction, "Add": lambda *terms: sum(terms), "Mul": lambda *terms: math.prod(terms),
    "FloorDiv": operator.floordiv, "min": min, "max": max, "sym_min": min, "sym_max": max, "abs": abs, "int": int,
    "float": float, "sym_float": float, "round": round, "floor": math.floor, "ceil": math.ceil, "trunc": math.trunc,
}  # fmt: skip
_UNREADABLE = (LookupError, SyntaxError, ValueError, TypeError, ArithmeticError, RecursionError)


def _path(node: ast.expr) -> list[object]:
    """The keys in `L['pair'][0].field`."""
    match node:
        case ast.Subscript(inner, ast.Constant(key)):
            return [*_path(inner), key]
        case ast.Attribute(inner, field):
            return [*_path(inner), field]
    return []


def _value(node: ast.expr, symbol: Callable[[str], int], shapes: Shapes) -> Any:
    def of(inner: ast.expr) -> Any:
        return _value(inner, symbol, shapes)

    match node:
        case ast.Constant(int() | float() as number):
            return number
        case ast.Call(ast.Name("Symbol"), [ast.Constant(str(name))]):
            return symbol(name)
        case ast.Subscript(ast.Call(ast.Attribute(tensor, "size")), ast.Constant(int(axis))):
            path = _path(tensor)  # that of a keyword argument may start with the name of `**kwargs`
            return (shapes.get(joined_name(path)) or shapes[joined_name(path[1:])])[axis]
        case ast.Call(ast.Name(name) | ast.Attribute(_, name), arguments):
            return _FUNCTIONS[name](*map(of, arguments))
        case ast.BinOp(left, sign, right):
            return _OPERATORS[type(sign)](of(left), of(right))
        case ast.UnaryOp(sign, operand):
            return _OPERATORS[type(sign)](of(operand))
        case ast.BoolOp(sign, operands):
            return (all if isinstance(sign, ast.And) else any)(map(of, operands))
        case ast.Compare(left, signs, others):
            values = [of(left), *map(of, others)]
            return all(_OPERATORS[type(sign)](a, b) for sign, a, b in zip(signs, values, values[1:]))
    raise ValueError(node)


def _evaluated(text: str, symbol: Callable[[str], int], shapes: Shapes) -> Any:
    """None if it has a part that is unknown."""
    try:
        return _value(ast.parse(text, mode="eval").body, symbol, shapes)
    except _UNREADABLE:
        return None


def _solved(inputs: Sequence[Input], shapes: Shapes) -> dict[str, int]:
    """An input's free size is a multiple of one symbol, plus a constant."""
    symbols: dict[str, int] = {}
    for spec in inputs:
        for size, given in zip(spec.shape, shapes.get(spec.name, ())):
            if isinstance(size, str):
                seen: dict[str, int] = {}
                offset = _evaluated(size, lambda name, seen=seen: seen.setdefault(name, 0), {})  # type: ignore[misc]
                if len(seen) == 1 and offset is not None and (slope := _evaluated(size, lambda _: 1, {}) - offset):
                    symbols.setdefault(next(iter(seen)), (given - offset) // slope)
    return symbols


def bound_shapes(program: Exported, shapes: Shapes, given: Given, notes: list[str]) -> Mapping[str, tuple[int, ...]]:
    """A size that one input's given shape binds is bound in the others too."""
    inputs = [spec for spec in program.inputs.values() if isinstance(spec, Input)]
    stated = {name: values.shape for name, values in given.constants.items()} | dict(shapes)
    symbols = _solved(inputs, stated)

    def declared(spec: Input) -> list[int | None]:
        known = {} if spec.name in stated else symbols
        return [size if isinstance(size, int) else _evaluated(size, known.__getitem__, {}) for size in spec.shape]

    bound = bind_shapes({spec.name: declared(spec) for spec in inputs}, shapes, given)
    symbols = _solved(inputs, bound)
    for spec in inputs:
        for axis, (size, found) in enumerate(zip(spec.shape, bound[spec.name])):
            if isinstance(size, str):
                _require_allowed(program, f"axis {axis} of input {spec.name!r}", size, found, symbols)
    for guard in program.guards:
        if (holds := _evaluated(guard, symbols.__getitem__, bound)) is None:
            notes += [f"the export assumed {guard}, which cannot be checked"] * (".size()" in guard)
        elif not holds:
            raise InputError(f"the export assumed {guard}: give shapes that keep to this, or export it at these sizes")
    return bound


def _require_allowed(program: Exported, what: str, size: str, found: int, symbols: Mapping[str, int]) -> None:
    used: dict[str, int] = {}
    wanted = _evaluated(size, lambda name: used.setdefault(name, symbols[name]), {})
    if wanted is not None and wanted != found:
        raise InputError(
            f"{what} cannot be {found}: the export ties it to other sizes, or to a multiple, so try {wanted}"
        )
    for symbol, value in used.items():
        low, high = program.ranges.get(symbol, (None, None))
        low = None if low is None or low <= 2 else low  # torch writes 2 for any size, and lets 1 through
        for limit, side, beyond in (low, "least", operator.lt), (high, "most", operator.gt):
            if limit is not None and beyond(value, limit):
                allowed = _evaluated(size, {**symbols, symbol: limit}.__getitem__, {})
                raise InputError(f"{what} cannot be {found}: it was exported as at {side} {allowed}")

"""Kernels and loops as text, in a small subset of Python's syntax, and back. Nothing is ever executed."""

import ast
import dataclasses
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, get_args

from edgewright.errors import EdgewrightError
from edgewright.ir import kernel, loops, scalar, tensors
from edgewright.ir.elements import Element
from edgewright.ir.primitives import PRIMITIVES
from edgewright.ir.scalar import ONE, Expr, Kind, lift
from edgewright.ir.tensors import Blob, Tensor
from edgewright.ir.traverse import walk

_INFIX: dict[str, tuple[str, type[ast.AST]]] = {
    "add": ("+", ast.Add), "sub": ("-", ast.Sub), "mul": ("*", ast.Mult), "div": ("/", ast.Div), "mod": ("%", ast.Mod),
    "shl": ("<<", ast.LShift), "and": ("&", ast.BitAnd), "or": ("|", ast.BitOr), "xor": ("^", ast.BitXor),
    "lt": ("<", ast.Lt), "le": ("<=", ast.LtE), "eq": ("==", ast.Eq),
}  # fmt: skip
_OPERATION = {syntax: op for op, (_, syntax) in _INFIX.items()}
_RECORDS: tuple[type[Any], ...] = (kernel.Kernel, kernel.Steps, kernel.Blocking, loops.Pointer, *get_args(loops.Code))
_FOLDS = {kind: kind for kind in get_args(scalar.ReductionKind)}
_CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    **{record.__name__: record for record in (*_RECORDS, Tensor)},
    **{op: lambda *args, op=op, by=None: scalar.apply(op, *args, attr=by) for op in PRIMITIVES},
    "Blob": Blob.named,
    "axis": scalar.axis,
    "lane": scalar.lane,
    "var": lambda name, *kind: scalar.var(name, Kind(*kind)),
    "call": lambda *args, by: scalar.call(by[0], [lift(arg) for arg in args], Kind(*by[1:])),
    "address": lambda by: tensors.address_of(*by),
    "word": lambda offset, by: tensors.word(by[0], offset, by[1]),
    "masked": lambda guard, outside, *index, by: tensors.read(by, index, guard, outside),
    "reduce": lambda *args, by: scalar.reduce(_FOLDS[by[0]], args[: by[1]], *args[by[1] :], ordered=by[2]),
}
_WORDS = {"inf": math.inf, "nan": math.nan}


def _parts(value: Any) -> Iterator[Expr]:
    if isinstance(value, Expr):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from _parts(item)
    elif isinstance(value, _RECORDS):
        yield from _parts(tuple(vars(value).values()))


class _Writer:
    def __init__(self, body: Sequence[Any]) -> None:
        roots = list(_parts(tuple(body)))
        self.uses = Counter([*roots, *(arg for expr in walk(*roots) for arg in expr.args)])
        self.names: dict[Expr | Tensor, str] = {}
        self.taken = {*_CONSTRUCTORS, *_WORDS}
        self.declarations: list[str] = []

    def _declare(self, value: Expr | Tensor, stem: str, text: str) -> str:
        self.names[value] = kernel.fresh_name(stem, self.taken)
        self.declarations.append(f"{self.names[value]} = {text}")
        return self.names[value]

    def text(self, value: Any, indent: str = "") -> str:
        if isinstance(value, Expr | Tensor) and value in self.names:
            return self.names[value]
        if isinstance(value, Expr):
            return self._expression(value)
        if isinstance(value, Tensor):
            return self._declare(value, value.name.upper(), f"Tensor{tuple(vars(value).values())}")
        if isinstance(value, _RECORDS):
            given = [f for f in dataclasses.fields(value) if getattr(value, f.name) != f.default]
            fields = (f"{f.name}={self.text(getattr(value, f.name), indent)}" for f in given)
            return f"{type(value).__name__}({', '.join(fields)})"
        if isinstance(value, tuple) and value and isinstance(value[0], _RECORDS):
            return "(" + "".join(f"\n{indent}  {self.text(item, indent + '  ')}," for item in value) + f"\n{indent})"
        if isinstance(value, tuple):
            return f"({', '.join(map(self.text, value))}{',' * (len(value) == 1)})"
        return repr(value)

    def _expression(self, expr: Expr) -> str:
        if expr.op == "const":
            return repr(expr.attr)
        if not expr.args and expr.op != "address":
            return self._declare(expr, "lanes" if expr.op == "lane" else f"{expr.name}_", f"{expr.op}{expr.attr}")
        args = [self.text(arg) for arg in expr.args]
        if expr.op in _INFIX:
            text = f"({args[0]} {_INFIX[expr.op][0]} {args[1]})"
        elif expr.op == "read" and expr.args[0] is ONE:
            text = f"{self.text(expr.attr)}[{', '.join(args[2:]) or '()'}]"
        else:
            by = [] if expr.attr is None else [f"by={self.text(expr.attr)}"]
            text = f"{'masked' if expr.op == 'read' else expr.op}({', '.join(args + by)})"
        return self._declare(expr, f"t{len(self.names)}", text) if self.uses[expr] > 1 else text


def to_lines(body: Sequence[Any]) -> list[str]:
    writer = _Writer(body)
    statements = [writer.text(statement) for statement in body]
    return "\n".join([*writer.declarations, *statements]).splitlines()


class Unreadable(ValueError):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


def from_lines(lines: Sequence[str]) -> tuple[Any, ...]:
    names: dict[str, Any] = dict(_WORDS)
    body, line = [], 1
    try:
        for statement in ast.parse("\n".join(lines)).body:
            line = statement.lineno
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    names[name] = _value(value, names)
                case ast.Expr(value=value):
                    body.append(_value(value, names))
                case _:
                    raise ValueError("this is neither a declaration nor a statement")
    except SyntaxError as problem:
        raise Unreadable(problem.lineno or 1, problem.msg) from None
    except KeyError as problem:
        raise Unreadable(line, f"{problem} is not known here") from None
    except (ValueError, TypeError, AttributeError, AssertionError, IndexError, EdgewrightError) as problem:
        raise Unreadable(line, str(problem) or "its operands do not go together") from None
    return tuple(body)


def literal(text: str) -> Any:
    """A number, string or tuple of them; unlike Python's own literals, it may hold `inf` and `nan`."""
    return _value(ast.parse(text, mode="eval").body, _WORDS)


def _value(syntax: ast.expr, names: dict[str, Any]) -> Any:
    match syntax:
        case ast.Constant(value=value):
            return value
        case ast.Name(id=name):
            return Element.named(name) if name not in names and re.fullmatch(r"[iuf]\d+", name) else names[name]
        case ast.Tuple(elts=items):
            return tuple(_value(item, names) for item in items)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_value(operand, names)
        case ast.BinOp(left=a, op=op, right=b) | ast.Compare(left=a, ops=[op], comparators=[b]):
            return scalar.apply(_OPERATION[type(op)], _value(a, names), _value(b, names))
        case ast.Subscript(value=tensor, slice=index):
            return _value(tensor, names)[_value(index, names)]
        case ast.Call(func=ast.Name(id=name), args=args, keywords=keywords):
            named = {str(keyword.arg): _field(keyword, names) for keyword in keywords}
            return _CONSTRUCTORS[name](*(_value(arg, names) for arg in args), **named)
    raise ValueError(f"cannot read {ast.unparse(syntax)}")


def _field(keyword: ast.keyword, names: dict[str, Any]) -> Any:
    value = _value(keyword.value, names)
    if keyword.arg in ("index", "fields"):
        return tuple(map(lift, value))
    return lift(value) if keyword.arg in ("value", "offset", "condition", "tokens", "start") else value

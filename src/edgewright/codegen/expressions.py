"""Scalar expressions as C. Each value gets the narrowest of int32_t and int64_t that its bounds allow.

Expressions must have been through `ir.expand`. Values with lanes use the vector types of GCC and Clang.
"""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from edgewright.analysis.work import is_high_product
from edgewright.codegen.prelude import Prelude
from edgewright.ir.elements import Element, f32, i32, i64, u32, u64
from edgewright.ir.expand import is_modular
from edgewright.ir.scalar import ONE, Expr, lanes_used
from edgewright.ir.tensors import Tensor, guard_of, index_of, outside_of
from edgewright.ir.traverse import Linear, walk

_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "divide": "/", "mod": "%", "shl": "<<", "shift": ">>",
          "and": "&", "or": "|", "xor": "^", "lt": "<", "le": "<=", "eq": "=="}  # fmt: skip
_MAX_INLINE = 100  # characters; a longer operand gets a line of its own
_COMPARISONS = ("lt", "le", "eq")


def held_as(expr: Expr) -> Element:
    return f32 if expr.real else i32 if expr.fits(i32) else i64


def bare(text: str) -> str:
    """`text` without its enclosing parentheses, unless they keep a list in braces whole as a macro's argument."""
    if text.endswith("})"):
        return text
    depth = 0
    for position, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if depth == 0:
            return text[1:-1] if position == len(text) - 1 and position else text
    return text


def lane_in(offset: Linear) -> Expr | None:
    return next((term for term in offset.terms if term.op == "lane"), None)


class ExpressionPrinter:
    """Prints the expressions of one statement. Values that are used twice are first declared through `declare`."""

    def __init__(
        self,
        prelude: Prelude,
        roots: tuple[Expr, ...],
        declare: Callable[[str], None],
        buffer_name: Callable[[Tensor], str] = lambda tensor: tensor.name,
        numbers: Iterator[int] | None = None,
    ) -> None:
        self.prelude, self.declare, self.buffer_name = prelude, declare, buffer_name
        self.numbers = numbers or itertools.count()
        self.uses = Counter([*roots, *(arg for expr in walk(*roots) for arg in expr.args)])
        self.roots = roots
        self.names: dict[Expr, str] = {}

    def type_of(self, expr: Expr) -> str:
        return self.prelude.type(held_as(expr), expr.lanes)

    def text(self, expr: Expr) -> str:
        if expr in self.names:
            return self.names[expr]
        shared = self.uses[expr] > 1 and expr.args and not (expr.constant and expr.op in ("add", "mul"))
        if shared:
            return self.named(expr)
        text = self._spelled(expr)
        return text if len(text) <= _MAX_INLINE or expr in self.roots else self._temporary(self.type_of(expr), text)

    def named(self, expr: Expr) -> str:
        if expr.op in ("const", "var", "axis"):
            return self._spelled(expr)
        if expr not in self.names:
            self.names[expr] = self._temporary(self.type_of(expr), self._spelled(expr))
        return self.names[expr]

    def _temporary(self, type: str, value: str) -> str:
        name = f"t{next(self.numbers)}"
        self.declare(f"const {type} {name} = {bare(value)};")
        return name

    def converted(self, text: str, old: Element, new: Element, lanes: int) -> str:
        if old == new:
            return text
        if lanes == 1:
            return f"({self.prelude.type(new)}){text}"
        return f"{self.prelude.macro('EW_CONVERT')}({self.prelude.type(new, lanes)}, {bare(text)})"

    def given(self, expr: Expr, element: Element, lanes: int, text: str | None = None) -> str:
        """`expr` as a value of another type, spread over `lanes` if it is a scalar."""
        text = self.converted(text or self.text(expr), held_as(expr), element, expr.lanes)
        if lanes == expr.lanes:
            return text
        return f"{self.prelude.macro('EW_SPLAT')}({self.prelude.type(element, lanes)}, {bare(text)})"

    def offset(self, linear: Linear) -> str:
        """The scalar part of an address."""
        parts = [(scale, self.text(term)) for term, scale in linear.terms.items() if term.lanes == 1]
        signed = [(scale < 0, text if abs(scale) == 1 else f"{text} * {abs(scale)}") for scale, text in parts]
        signed += [(linear.offset < 0, str(abs(linear.offset)))] * (linear.offset != 0 or not parts)
        joined = "".join(f" {'-' if negative else '+'} {text}" for negative, text in signed)
        return joined[3:] if joined[1] == "+" else f"-{joined[3:]}"

    def element(self, tensor: Tensor, linear: Linear) -> str:
        return f"{self.buffer_name(tensor)}[{self.offset(linear)}]"

    def _spelled(self, expr: Expr) -> str:
        args, result, lanes = expr.args, held_as(expr), expr.lanes
        match expr.op:
            case "const":
                return self._literal(expr)
            case "axis" | "var":
                return expr.name
            case "lane":
                return f"(({self.type_of(expr)}){{{', '.join(str(n * (n < lanes_used(expr))) for n in range(lanes))}}})"
            case "address":
                return f"({self.type_of(expr)})(uintptr_t){self.buffer_name(expr.attr[0])}"
            case "read":
                return self._read(expr)
            case "word":
                return self._word(expr)
            case "call":
                return self._call(expr)
            case "wrap" if is_modular(expr):
                a, b = (self.given(operand, u32, lanes) for operand in args[0].args)
                return self.converted(f"({a} {_INFIX[args[0].op]} {b})", u32, i32, lanes)
            case "within" | "late" | "wrap" | "float" | "round":
                return self.given(args[0], result, lanes)
            case "bits" | "from_bits" if lanes > 1:
                return f"({self.type_of(expr)}){self.text(args[0])}"
            case "bits" | "from_bits":
                types = f"{self.type_of(args[0])}, {self.type_of(expr)}"
                return f"{self.prelude.macro('EW_BITS')}({types}, {self.text(args[0])})"
            case "sqrt" | "clz":
                return self._each_lane(expr)
            case "where":
                return self._where(expr)
            case "shift" if lanes > 2 and is_high_product(expr):
                a, b = (self.given(factor, i32, lanes, self.named(factor)) for factor in args[0].args)
                return f"({self.type_of(expr)}){self.prelude.high_product(lanes, a, b)}"
            case "min" if (
                lanes == 1 and self.prelude.core.is_riscv and args[0].op == "max" and result == held_as(args[0]) == i32
            ):
                return f"{self.prelude.macro('EW_CAP')}({bare(self.text(args[0]))}, {self.named(args[1])})"
        return self._binary(expr)

    def _literal(self, expr: Expr) -> str:
        value = expr.attr
        if expr.real and not math.isfinite(value):
            return self.prelude.special_float(value)
        if expr.real:
            text = f"{np.float32(value)!s}f"
        else:
            value = (value - i64.lo) % (1 << 64) + i64.lo
            suffix = "" if expr.fits(i32) else "LL"
            text = f"{value + 1}{suffix} - 1" if value in (i32.lo, i64.lo) else f"{value}{suffix}"
        return f"({text})" if text[0] == "-" else text

    def _binary(self, expr: Expr) -> str:
        op, (a, b), lanes = expr.op, expr.args, expr.lanes
        if op == "add" and b.op == "const" and i32.lo < b.attr < 0 and held_as(a) == held_as(expr):
            return f"({self.text(a)} - {self._literal(-b)})"
        work = max(map(held_as, (a, b, expr) if op not in _COMPARISONS else (a, b)), key=lambda e: e.bits)
        # Past 64 bits arithmetic wraps, as a `wrap` above it intends; and C shifts left only without a sign.
        if op == "shl" or (op in ("add", "sub", "mul") and not expr.real and not expr.fits(i64)):
            work = u64 if work == i64 else u32
        if op in ("min", "max") and lanes > 1:
            x, y = (self.given(operand, work, lanes, self.named(operand)) for operand in (a, b))
            text = self._select(work, lanes, f"{y} < {x}" if op == "min" else f"{x} < {y}", y, x)
        elif op in ("min", "max"):
            x, y = (bare(self.given(operand, work, 1, self.named(operand))) for operand in (a, b))
            text = f"{self.prelude.macro(f'EW_{op.upper()}')}({x}, {y})"
        else:
            # C widens a literal by itself, to a vector too.
            left = self.given(a, work, lanes if op in ("shl", "shift") else a.lanes)
            right = self.text(b) if b.op == "const" and work.signed else self.given(b, work, b.lanes)
            text = f"({left} {_INFIX[op]} {right})"
        if op in _COMPARISONS:
            return text if lanes == 1 else f"(-{self.converted(text, Element(work.bits), i32, lanes)})"
        return self.converted(text, work, held_as(expr), lanes)

    def _select(self, element: Element, lanes: int, mask: str, a: str, b: str) -> str:
        types = self.prelude.type(element, lanes), self.prelude.type(Element(element.bits), lanes)
        return f"{self.prelude.macro('EW_SELECT')}({', '.join([*types, mask, a, b])})"

    def _where(self, expr: Expr) -> str:
        (condition, a, b), result, lanes = expr.args, held_as(expr), expr.lanes
        chosen = [self.given(value, result, lanes) for value in (a, b)]
        if condition.lanes == 1:
            return f"({self.text(condition)} ? {chosen[0]} : {chosen[1]})"
        mask = self.converted(f"({self.named(condition)} != 0)", held_as(condition), Element(result.bits), lanes)
        return self._select(result, lanes, mask, *chosen)

    def _each_lane(self, expr: Expr) -> str:
        function = self.prelude.macro("ew_clz") if expr.op == "clz" else self.prelude.library("sqrtf", "math.h")
        if expr.lanes == 1:
            return f"{function}({bare(self.text(expr.args[0]))})"
        operand = self.named(expr.args[0])
        return f"(({self.type_of(expr)}){{{', '.join(f'{function}({operand}[{n}])' for n in range(expr.lanes))}}})"

    def _read(self, access: Expr) -> str:
        tensor, (index,), result, lanes = access.attr, index_of(access), held_as(access), access.lanes
        place = Linear.of(index)
        lane = lane_in(place)
        if lanes == 1:
            text = self.element(tensor, place)
            text = (
                text if tensor.element.bits < 32 and result == i32 else self.converted(text, tensor.element, result, 1)
            )
        elif lane is not None and place.stride(lane) == 1 and sum(term.lanes > 1 for term in place.terms) == 1:
            used = lanes if access.constant else lanes_used(lane)  # packed constants are padded to whole vectors
            text = self.converted(self._vector(tensor, place, used, lanes), tensor.element, result, lanes)
        else:
            positions, buffer = self.named(index), self.buffer_name(tensor)
            text = f"(({self.type_of(access)}){{{', '.join(f'{buffer}[{positions}[{n}]]' for n in range(lanes))}}})"
        if guard_of(access) is ONE:
            return text
        return f"({self.text(guard_of(access))} ? {text} : {self.given(outside_of(access), result, lanes)})"

    def _vector(self, tensor: Tensor, place: Linear, used: int, lanes: int) -> str:
        type, first = self.prelude.type(tensor.element, lanes), f"&{self.element(tensor, place)}"
        if used == lanes:
            return f"(*(const {type} *){first})"
        return f"{self.prelude.macro('EW_LOAD_SOME')}({type}, {first}, {used})"

    def _word(self, expr: Expr) -> str:
        (tensor, element), place = expr.attr, Linear.of(*expr.args)
        if expr.lanes == 1:
            return f"(*(const {self.prelude.word_type()} *)&{self.element(tensor, place)})"
        count = expr.lanes * 32 // element.bits
        stored = self._vector(tensor, place, count, count)
        return f"({self.type_of(expr)}){self.converted(stored, tensor.element, element, count)}"

    def _call(self, expr: Expr) -> str:
        registers = len(expr.args) - len(self.prelude.commands[expr.name].immediates)
        function = self.prelude.instruction(expr.name, [arg.lo for arg in expr.args[registers:]])
        operands = (self.given(arg, f32 if arg.real else i32, expr.lanes) for arg in expr.args[:registers])
        return f"{function}({', '.join(map(bare, operands))})"

"""Scalar expressions and loops as the engine's instructions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from edgewright.ir.elements import Element, i32, i64
from edgewright.ir.scalar import ONE, Expr, const, lanes_used, reduce_axes, reduce_terms
from edgewright.ir.tensors import Tensor, guard_of, index_of, outside_of
from edgewright.symbolic.engine import Beyond, Program, Region, loaded, registers_of

_SAME = ("late", "bits", "from_bits")
_MAY_OVERFLOW = ("add", "sub", "mul", "shl", "within")
CHANGING = -1  # the level of a value that depends on memory or on a local


class Held(NamedTuple):
    """A value's register, and the outermost scope in which it is known."""

    register: int
    level: int = CHANGING


@dataclass
class _Scope:
    code: list[tuple[dict[str, Any], str]] = field(default_factory=list)
    steady: dict[tuple[Expr, int], Held] = field(default_factory=dict)
    passing: dict[tuple[Expr, int], Held] = field(default_factory=dict)  # until the statement ends


class Assembler:
    """Expressions must have been through `ir.expand`. What no loop changes is worked out in front of it."""

    like_c = False  # whether a value that is meant to fit 32 bits is cut to them
    running = False  # whether values are steps of a sum that is not finished

    def __init__(self) -> None:
        self._scopes, self._numbers, self._literals = [_Scope()], [0], {0: 0}
        self._arguments: list[int] = []
        self._regions: dict[Region, None] = {}
        self._tables: dict[Tensor, Region] = {}
        self.bound: dict[Expr, Held] = {}

    def register(self, first: int = 0) -> int:
        self._numbers.append((first - i64.lo) % (1 << 64) + i64.lo)
        return len(self._numbers) - 1

    def literal(self, number: int) -> int:
        if number not in self._literals:
            self._literals[number] = self.register(number)
        return self._literals[number]

    def argument(self, name: Expr | None = None) -> int:
        """A register that each run sets."""
        self._arguments.append(register := self.register())
        if name is not None:
            self.bound[name] = Held(register, 0)
        return register

    def bind(self, name: Expr, held: Held) -> None:
        """For the rest of this scope, so what is worked out from it must not leave that."""
        if name in self.bound:
            raise Beyond("an index that is set twice")
        self.bound[name] = held if held.level == CHANGING else held._replace(level=len(self._scopes) - 1)

    def emit(self, op: str, *operands: int, to: int | None = None, level: int = CHANGING, **more: Any) -> int:
        subject, region = more.pop("subject", ""), more.pop("region", None)
        fields = {"op": getattr(loaded()[1], op), "d": self.register() if to is None else to, **more}
        if region is not None:
            self._regions[region], fields["region"] = None, region.handle
        self._scopes[level].code.append((fields | dict(zip("abc", operands)), subject))
        return int(fields["d"])

    def access(self, op: str, region: Region, place: Sequence[int], element: Element, **more: Any) -> int:
        """`place` has the registers of an offset, and of its buffer's start and size."""
        return self.emit(op, *place, region=region, bits=element.bits, is_signed=element.signed, **more)

    def wrapped(self, register: int, element: Element) -> int:
        return self.emit("WRAP", register, bits=element.bits, is_signed=element.signed)

    def end_statement(self) -> None:
        for scope in self._scopes:
            scope.passing.clear()

    @contextmanager
    def only_if(self, condition: int) -> Iterator[None]:
        self._scopes.append(_Scope())
        yield
        inner = self._scopes.pop().code
        self.emit("SKIP_UNLESS", condition, to=0, lo=len(inner), subject="a branch")
        self._scopes[-1].code += inner

    @contextmanager
    def loop(self, index: Expr | None, end: int, start: int = 0) -> Iterator[int]:
        """`start` and `end` are registers. Gives the counter's."""
        counter, outer = self.emit("COPY", start), dict(self.bound)
        with self.only_if(self.emit("LT", counter, end)):
            if index is not None:
                self.bound[index] = Held(counter, len(self._scopes) - 1)
            yield counter
            self.emit("REPEAT", end, to=counter, lo=len(self._scopes[-1].code))
        self.bound = outer

    def extent(self, index: Expr) -> int:
        return self.literal(index.extent)

    @contextmanager
    def loops(self, axes: Sequence[Expr]) -> Iterator[None]:
        if not axes:
            yield
            return
        with self.loop(axes[0], self.extent(axes[0])), self.loops(axes[1:]):
            yield

    def value(self, expr: Expr, lane: int = 0) -> int:
        return self.held(expr, lane).register

    def held(self, expr: Expr, lane: int = 0) -> Held:
        if expr in self.bound:
            return self.bound[expr]
        key = expr, lane * (expr.lanes > 1)
        for scope in self._scopes:
            if found := scope.steady.get(key) or scope.passing.get(key):
                return found
        found = self._worked_out(*key)
        scope = self._scopes[found.level]
        (scope.passing if found.level == CHANGING else scope.steady)[key] = found
        return found

    def _worked_out(self, expr: Expr, lane: int) -> Held:
        match expr.op:
            case "const":
                return Held(self.literal(np.float32(expr.attr).view(np.int32).item() if expr.real else expr.lo), 0)
            case "lane":
                return Held(self.literal(lane * (lane < lanes_used(expr))), 0)
            case "read":
                return Held(self._read(expr, lane))
            case "reduce":
                return Held(self._reduced(expr))
            case "var" | "axis" | "word" | "call" | "address":
                return Held(self.special(expr, lane))
        operands = [self.held(operand, lane) for operand in expr.args]
        if expr.op in _SAME:
            return operands[0]
        levels = [operand.level for operand in operands]
        level = CHANGING if CHANGING in levels else max(levels)
        real = expr.op != "where" and (expr.real or expr.args[0].real)
        more: dict[str, Any] = {"narrow": self.like_c and expr.op in _MAY_OVERFLOW and not real and expr.fits(i32)}
        if expr.op == "wrap":
            more |= {"bits": expr.attr.bits, "is_signed": expr.attr.signed}
        elif expr.op == "within":
            more |= {"lo": max(expr.attr[0], i64.lo), "hi": min(expr.attr[1], i64.hi), "is_running": self.running}
        name = "REAL_" * real + expr.op.upper()
        return Held(self.emit(name, *(operand.register for operand in operands), level=level, **more), level)

    def special(self, expr: Expr, lane: int) -> int:
        """A value that only some kinds of program have."""
        raise Beyond("a value that the program does not define")

    def element(self, tensor: Tensor, index: Sequence[Expr], lane: int) -> int:
        """By default, of a constant."""
        if tensor not in self._tables:
            self._tables[tensor] = Region.holding(tensor.name, tensor.values)
        region, element = self._tables[tensor], Element.of(tensor.values.dtype).stored
        place = self.value(tensor.offset(index) * (element.bits // 8), lane), 0, self.literal(region.size)
        return self.access("LOAD", region, place, element, subject=tensor.name)

    def _read(self, access: Expr, lane: int) -> int:
        if guard_of(access) is ONE:
            return self.element(access.attr, index_of(access), lane)
        result = self.emit("COPY", self.value(outside_of(access), lane))
        with self.only_if(self.value(guard_of(access), lane)):
            self.emit("COPY", self.element(access.attr, index_of(access), lane), to=result)
        return result

    def _reduced(self, reduction: Expr) -> int:
        kind, (key, *witness) = reduction.attr.kind, reduce_terms(reduction)
        if key.real and kind == "sum":
            raise Beyond("a sum of floats")
        result, real = self.emit("COPY", 0), "REAL_" * key.real
        if kind == "sum":
            with self.loops(reduce_axes(reduction)):
                self.emit("ADD", result, self.value(key), to=result)
            return result
        best, begun = self.emit("COPY", 0), self.emit("COPY", self.literal(int(key.real and not witness)))
        if key.real and not witness:  # so that a NaN is passed over
            self.emit("COPY", self.value(const(-np.inf if kind == "max" else np.inf)), to=result)
        with self.loops(reduce_axes(reduction)):
            term = self.value(key)
            if witness:
                better = self.emit(f"{real}LT", *(best, term)[:: 1 if kind == "argmax" else -1])
                better = self.emit("WHERE", begun, better, self.literal(1))
                self.emit("WHERE", better, self.value(witness[0]), result, to=result)
                self.emit("WHERE", better, term, best, to=best)
            else:
                self.emit("WHERE", begun, self.emit(real + kind.upper(), result, term), term, to=result)
            self.emit("COPY", self.literal(1), to=begun)
        return result

    def program(self) -> Program:
        self.emit("END", to=0)
        (scope,) = self._scopes
        code = loaded()[0].new("Instruction[]", [fields for fields, _ in scope.code])
        subjects = [subject for _, subject in scope.code]
        return Program(code, registers_of(self._numbers), self._arguments, subjects, list(self._regions))

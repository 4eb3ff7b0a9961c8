"""Expressions as combinational logic, each as wide as its uses need."""

import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence

from amaranth.hdl import Array, Cat, Const, Module, Mux, Shape, Signal, Value, ValueLike

from edgewright.hardware.plans.settings import Settling, is_power_of_two
from edgewright.ir.scalar import Expr
from edgewright.ir.tensors import index_of

_BINARY: dict[str, Callable[[Value, Value], Value]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "and": operator.and_, "or": operator.or_,
    "xor": operator.xor, "lt": operator.lt, "le": operator.le, "eq": operator.eq,
    "min": lambda a, b: Mux(b < a, b, a), "max": lambda a, b: Mux(a < b, b, a),
}  # fmt: skip


def any_of(conditions: Iterable[ValueLike]) -> Value:
    return Cat(*conditions).any()


def every(conditions: Iterable[ValueLike]) -> Value:
    return Cat(*conditions).all()


def chosen(options: Sequence[tuple[ValueLike, ValueLike]]) -> Value:
    """The value whose condition holds; if none does, the first."""
    return functools.reduce(lambda other, own: Mux(*own, other), options[1:], Value.cast(options[0][1]))


def wire(m: Module, name: str, value: ValueLike, shape: Shape | int | None = None) -> Signal:
    """Amaranth repeats an expression wherever it is used, unless it has a name."""
    signal = Signal(Value.cast(value).shape() if shape is None else shape, name=name)
    m.d.comb += signal.eq(value)
    return signal


def _applied(expr: Expr, args: Sequence[Value]) -> Value:
    a, b = args[0], args[-1]
    if expr.op in _BINARY:
        return _BINARY[expr.op](a, b)
    match expr.op:
        case "wrap" | "within" | "late":
            return a
        case "where":
            return Mux(a.bool(), args[1], b)
        case "shl":
            return a << b.as_unsigned()
        case "shift":
            return a.shift_right(expr.args[1].lo) if expr.args[1].op == "const" else a >> b.as_unsigned()
        case "divide" if expr.attr == "zero" and expr.args[0].lo < 0:
            return Mux(a < 0, -(abs(a) // b), abs(a) // b)
        case "divide":
            return a.shift_right(expr.args[1].lo.bit_length() - 1) if is_power_of_two(expr.args[1]) else a // b
        case "mod":
            return a & expr.args[1].lo - 1 if is_power_of_two(expr.args[1]) else a % b
    assert expr.op == "clz", expr.op
    return chosen([(0, 32), *((a[bit], 31 - bit) for bit in range(len(a)))])


class Logic:
    """`known` has the leaves, and then all that has been built."""

    def __init__(self, m: Module, bits: Mapping[Expr, int], known: Mapping[Expr, Value] | None = None) -> None:
        self.m, self.bits, self.known = m, bits, dict(known or {})

    def shape(self, expr: Expr) -> Shape:
        return Shape(self.bits[expr], signed=expr.lo < 0)

    def register(self, expr: Expr) -> Signal:
        name = expr.name.replace(".", "_") if expr.op in ("var", "axis") else expr.op
        self.known[expr] = signal = Signal(self.shape(expr), name=plain_name(name), reset_less=True)
        return signal

    def __call__(self, expr: Expr) -> Value:
        if expr not in self.known:
            self.known[expr] = Const(expr.lo) if expr.op == "const" else self._built(expr)
        return self.known[expr]

    def _built(self, expr: Expr) -> Value:
        return wire(self.m, expr.op, self._operation(expr), self.shape(expr))

    def _operation(self, expr: Expr) -> Value:
        if expr.op == "read":
            return Value.cast(Array(expr.attr.values.tolist())[self(*index_of(expr)).as_unsigned()])
        return _applied(expr, [*map(self, expr.args)])


def plain_name(name: str) -> str:
    return "".join(letter if letter.isascii() and letter.isalnum() else "_" for letter in name)


class Settings(Logic):
    """What follows from a command's fields. They are new in the cycle after `restart`, and hold once `settled`."""

    def __init__(self, m: Module, bits: Mapping[Expr, int], settings: Iterable[Expr], restart: Value) -> None:
        super().__init__(m, bits)
        self._settling, self._finished = Settling.of(settings), dict[Expr, Value]()
        self._age = Signal(range(self._settling.cycles + 1), name="age")
        m.d.sync += self._age.eq(Mux(restart, 0, self._age + (self._age != self._settling.cycles)))

    def settled(self, is_used: Callable[[Expr], Value]) -> Value:
        """To be asked when all else is built. A command does not wait for the remainders of others."""
        finished = (done | ~is_used(expr) for expr, done in self._finished.items())
        return every([self._age == self._settling.cycles, *finished])

    def _built(self, expr: Expr) -> Value:
        if expr in self._settling.remainders:
            return self._remainder(expr)
        if expr not in self._settling.products:
            return super()._built(expr)
        product = self._operation(expr)
        self.m.d.sync += (register := self.register(expr)).eq(product)
        return register

    def _remainder(self, expr: Expr) -> Value:
        """The step doubles while it fits, and else halves: at most three cycles for each bit of the quotient."""
        value, divisor = map(self, expr.args)
        width, loads = max(len(value), len(divisor)) + 2, self._age <= self._settling.ready[expr]
        rest, step = (Signal(Shape(width, own), name="dividing", reset_less=True) for own in (True, False))
        self._finished[expr] = done = wire(self.m, "divided", (rest >= 0) & (rest < divisor))
        moves = wire(self.m, "fits", ~done & ((rest < 0) | (rest >= step)))
        self.m.d.sync += [
            rest.eq(Mux(loads, value, Mux(moves, Mux(rest < 0, rest + step, rest - step), rest))),
            step.eq(Mux(loads, divisor, Mux(moves, step.shift_left(1), step.shift_right(1)))),
        ]
        return wire(self.m, "remainder", rest, self.shape(expr))


class Sharing:
    """Parts that several users drive, of which one at most is active."""

    def __init__(self, m: Module) -> None:
        self._m = m
        self._drivers: dict[int, tuple[Signal, list[tuple[ValueLike, ValueLike]]]] = {}
        self._multipliers: dict[tuple[Shape, Shape], list[tuple[Signal, Signal, Signal]]] = {}
        self._taken: dict[tuple[int, Shape, Shape], int] = {}

    def drive(self, signal: Signal, active: Value, value: ValueLike) -> None:
        self._drivers.setdefault(id(signal), (signal, []))[1].append((active, value))

    def product(self, active: Value, a: Value, b: Value) -> Value:
        shapes = a.shape(), b.shape()
        bank, number = self._multipliers.setdefault(shapes, []), self._taken.get((id(active), *shapes), 0)
        if number == len(bank):
            left, right = (Signal(shape, name="factor") for shape in shapes)
            bank.append((left, right, wire(self._m, "product", left * right)))
        self._taken[id(active), *shapes] = number + 1
        self.drive(bank[number][0], active, a)
        self.drive(bank[number][1], active, b)
        return bank[number][2]

    def close(self) -> None:
        self._m.d.comb += [signal.eq(chosen(options)) for signal, options in self._drivers.values()]

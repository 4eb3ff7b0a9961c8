"""Operators that work on each element alone: arithmetic, activations and conversions."""

from dataclasses import dataclass

from edgewright.ir import formats
from edgewright.ir.elements import Element, boolean, f32, i32, i64, u64
from edgewright.ir.kernel import Statement, compute
from edgewright.ir.operators import functions, quantised
from edgewright.ir.operators.base import Operand, Operator, Shape, broadcast_shape, require, require_alike
from edgewright.ir.scalar import Expr, apply, equal, maximum, minimum, to_float, to_integer, where, wrap


@dataclass(frozen=True)
class Map(Operator):
    """A named function of operands that are broadcast together. `where` takes a condition first."""

    name = "map"
    function: str
    parameters: tuple[float, ...] = ()

    def shape(self, *inputs: Operand) -> Shape:
        return broadcast_shape(*(x.shape for x in inputs))

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        data, tests = inputs[self.function == "where" :], self.function in functions.PREDICATES
        model = data[0] if tests else out
        require(not tests or out.element == boolean, f"{self.function} cannot give {out}")
        for x in data:
            alike = (x.element.real, x.quant is None) == (model.element.real, model.quant is None)
            require(alike, f"{self.function} of {x} cannot give {out}")
        if self.function == "where":
            require_alike(out, *data)
        return [compute(out.tensor, lambda *index: self._value(out, inputs, [x.broadcast(index) for x in inputs]))]

    def _value(self, out: Operand, inputs: tuple[Operand, ...], values: list[Expr]) -> Expr:
        if inputs[-1].quant is not None and self.function != "where":
            return quantised.mapped(self.function, out, list(map(quantised.Stored, inputs, values)), self.parameters)
        return functions.mapped(self.function, inputs[-1].element, out.element, values, self.parameters)


@dataclass(frozen=True)
class Pointwise(Operator):
    def shape(self, *inputs: Operand) -> Shape:
        return inputs[0].shape


@dataclass(frozen=True)
class Clamp(Pointwise):
    """Limits are in stored values, so a quantised ReLU starts at the zero point. None leaves a side open."""

    name = "clamp"
    low: float | None = None
    high: float | None = None

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        (x,), element = inputs, out.element
        require_alike(x, out)
        require(element.stored == element, f"{x} cannot be clamped")

        def value(*index: Expr) -> Expr:
            result = x[index]
            for limit, bound in (self.low, maximum), (self.high, minimum):
                if limit is not None:
                    result = bound(result, limit if element.real else int(min(max(limit, element.lo), element.hi)))
            return result

        return [compute(out.tensor, value)]


@dataclass(frozen=True)
class Cast(Pointwise):
    """Stored values in another type. Integers wrap; floats are cut toward zero, and pass through float32."""

    name = "cast"

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        (x,) = inputs
        return [compute(out.tensor, lambda *index: _converted(x[index], x.element, out.element))]


def _converted(value: Expr, old: Element, new: Element) -> Expr:
    if old.real and old != f32:
        return _converted(formats.decoded(value, old), f32, new)
    if boolean in (old, new):
        value = value > 0 if old == boolean else 1 - equal(value, 0)
    if new.real:
        if old == u64:  # halved, with the last bit kept for the rounding
            value = where(value < 0, to_float(value >> 1 & i64.hi | value & 1) * 2.0, to_float(value))
        value = value if value.real else to_float(value)
        return value if new == f32 else formats.encoded(value, new)
    if value.real:
        value = where(value < 2.0**63, value, value - 2.0**64) if new == u64 else value
        limit = 1 << (31 if i32.holds(new.lo, new.hi) else 63)
        value = to_integer(value, "zero", -limit, limit - (limit >> 24))  # the last float32 below the power of two
    return wrap(new.stored, value)


@dataclass(frozen=True)
class Reinterpret(Pointwise):
    """The same bits, as another type of the same width."""

    name = "reinterpret"

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        (x,), element = inputs, out.tensor.element
        require(x.element.bits == element.bits, f"{x} and {out} differ in width")

        def value(*index: Expr) -> Expr:
            bits = apply("bits", x[index]) if x.element == f32 else x[index]
            return apply("from_bits", wrap(i32, bits)) if element.real else wrap(element, bits)

        return [compute(out.tensor, value)]

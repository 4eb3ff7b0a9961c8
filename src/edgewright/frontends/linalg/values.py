"""What a value of the file stands for while it is imported.

MLIR's integers are signless. Here one is an exact integer with the same low bits, which lies in the signed or the
unsigned range of its type. Reading it either way then costs nothing where its bounds show that it is the same.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from edgewright.frontends.linalg.program import Type, check
from edgewright.ir.elements import Element, f32, i64
from edgewright.ir.graph import require_valid
from edgewright.ir.kernel import grid
from edgewright.ir.operators.base import Operand, Shape, require
from edgewright.ir.scalar import ONE, Expr, lift, wrap
from edgewright.ir.tensors import Tensor, guard_of, index_of
from edgewright.ir.traverse import substitute


def is_float(element: str) -> bool:
    return element.startswith("f")


def width(element: str) -> int:
    return 64 if element == "index" else int(element.lstrip("sufi"))


def container(element: str, is_signed: bool = True) -> Element:
    """The type in which such values are stored."""
    if is_float(element):
        return f32
    bits = next(bits for bits in (8, 16, 32, 64) if bits >= width(element))
    return Element(bits, signed=is_signed and element != "i1").stored


@dataclass(frozen=True)
class Scalar:
    expr: Expr
    element: str

    @staticmethod
    def of(expr: Expr, element: str) -> Scalar:
        """Wrapped, if it might lie in neither range."""
        check(expr.real == is_float(element), f"it cannot give {element}")
        if not expr.real:
            bits = width(element)
            if not expr.fits(Element(bits, signed=bits == 64)) and (bits == 1 or not expr.fits(Element(bits))):
                expr = wrap(Element(bits, signed=bits > 1), expr)
        return Scalar(expr, element)

    @property
    def type(self) -> Type:
        return Type(self.element)

    @property
    def signed(self) -> Expr:
        return self.read_as(is_signed=True)

    @property
    def unsigned(self) -> Expr:
        """But 64 bits stay signed, as kernels hold them."""
        return self.read_as(is_signed=False)

    def read_as(self, is_signed: bool) -> Expr:
        expr, wanted = self.expr, Element(width(self.element), is_signed).stored
        if expr.real or expr.fits(wanted):
            return expr
        if expr.op == "read" and expr.attr.data is not None and guard_of(expr) is ONE and wanted != i64:
            # Weights are converted now, so that their bounds stay tight and they stay plain reads.
            values = (expr.attr.values.astype("i8") - wanted.lo & (1 << wanted.bits) - 1) + wanted.lo
            stored = wanted if wanted.bits in (2, 4) else container(self.element, is_signed)
            return Tensor.holding(expr.attr.name, values, stored)[index_of(expr)]
        return wrap(wanted, expr)

    def stored_in(self, stored: Element) -> Expr:
        """`stored` is one of its type's containers."""
        return self.read_as(stored.signed) if not self.expr.fits(stored) else self.expr


@dataclass(frozen=True)
class Work:
    """What a layer is reported as."""

    operator: str = "copy"
    sources: tuple[str, ...] = ()

    def then(self, later: Work) -> Work:
        return Work(self.operator, tuple(dict.fromkeys(self.sources + later.sources)))


@dataclass(frozen=True)
class View:
    """A tensor as a function of its index. With `work`, it is costly and not yet stored, so may be read only once."""

    shape: Shape
    element: str
    at: Callable[[Sequence[Expr]], Expr]
    tensor: Tensor | None = None  # if it is that, whole
    work: Work | None = None
    blank: bool = False  # its values are undefined

    def __post_init__(self) -> None:
        require_valid(Operand(self.shape, container(self.element)))

    @staticmethod
    def of(tensor: Tensor, element: str) -> View:
        if element == "i1":  # callers may give any byte for true
            return View(tensor.shape, element, lambda index: tensor[tuple(index)] > 0, tensor)
        return View(tensor.shape, element, lambda index: tensor[tuple(index)], tensor)

    @staticmethod
    def uniform(shape: Shape, value: Scalar) -> View:
        return View(shape, value.element, lambda _: value.expr)

    @staticmethod
    def over(axes: Sequence[Expr], value: Scalar, work: Work | None) -> View:
        shape = tuple(index.extent for index in axes)
        return View(shape, value.element, lambda index: substitute(value.expr, dict(zip(axes, index))), work=work)

    @property
    def type(self) -> Type:
        return Type(self.element, self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def whole(self) -> Part:
        axes = grid(self.shape)
        index = tuple(map(lift, axes))
        return Part(axes, index, self[index])

    def __getitem__(self, index: Sequence[Expr]) -> Scalar:
        check(len(index) == len(self.shape), f"{self.type} is given {len(index)} indices")
        return Scalar(self.at(index), self.element)

    def moved(self, shape: Shape, source: Callable[[Sequence[Expr]], Sequence[Expr]]) -> View:
        return replace(self, shape=shape, at=lambda index: self.at(source(index)), tensor=None)


@dataclass(frozen=True)
class Part:
    """`[index] = value` over `axes`, for a tensor that is yet to be named."""

    axes: tuple[Expr, ...]
    index: tuple[Expr, ...]
    value: Scalar


@dataclass(frozen=True)
class Patched:
    """A tensor with parts of it replaced, in turn. It is not yet stored."""

    base: View
    parts: tuple[Part, ...]
    work: Work

    @property
    def type(self) -> Type:
        return self.base.type


Value = Scalar | View | Patched


def as_scalar(value: Value) -> Scalar:
    check(isinstance(value, Scalar), f"it takes a scalar, not {value.type}")
    assert isinstance(value, Scalar)
    return value


def as_number(value: Value) -> int:
    expr = as_scalar(value).signed
    require(not expr.real and expr.lo == expr.hi, "a size, a stride or a padding must be a constant")
    return expr.lo

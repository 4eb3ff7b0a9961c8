"""The operands of a command: registers, and immediates at a position in the instruction word."""

import math
from dataclasses import dataclass

from edgewright.errors import TargetError
from edgewright.ir.elements import Element


@dataclass(frozen=True)
class Immediate:
    element: Element
    position: int

    @property
    def mask(self) -> int:
        return ((1 << self.element.bits) - 1) << self.position


class Type(Element):
    def __matmul__(self, position: int) -> Immediate:
        return Immediate(plain(self), position)


def plain(element: Element) -> Element:
    return Element(element.bits, element.signed, element.real)


def i(bits: int) -> Type:
    """A signed integer of `bits` bits."""
    return Type(_width(bits))


def u(bits: int) -> Type:
    """An unsigned integer of `bits` bits."""
    return Type(_width(bits), signed=False)


def _width(bits: int) -> int:
    if not isinstance(bits, int) or not 1 <= bits <= 32:
        raise TargetError(f"an integer has 1 to 32 bits, not {bits!r}")
    return bits


i4, i8, i16, i32 = map(i, (4, 8, 16, 32))
u4, u8, u16, u32 = map(u, (4, 8, 16, 32))
f32 = Type(32, real=True)


@dataclass(frozen=True, init=False)
class Reg:
    """A register seen as an array, the first element in the lowest bits: `Reg(i32)`, `Reg(i8, 4)`, `Reg(i16, 8, 2)`."""

    element: Element
    shape: tuple[int, ...]

    def __init__(self, element: Element, *shape: int) -> None:
        if not isinstance(element, Element) or not all(isinstance(n, int) and n > 0 for n in shape):
            raise TargetError("Reg takes an element type and then counts, as in Reg(i8, 4)")
        object.__setattr__(self, "element", plain(element))
        object.__setattr__(self, "shape", shape or (1,))

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def bits(self) -> int:
        return self.count * self.element.bits

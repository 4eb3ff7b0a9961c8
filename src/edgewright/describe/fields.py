"""The operands of a command: registers, and fields at a position in its encoding."""

import math
from dataclasses import dataclass, replace

from edgewright.describe.checks import insist, is_count
from edgewright.ir.elements import Element

Position = int | tuple[int, int]


@dataclass(frozen=True)
class Field:
    """Bits of an encoding. An address holds `origin` plus an offset in its memory; a choice holds its number."""

    element: Element
    position: Position | None = None
    origin: int = 0
    align: int = 1
    choices: tuple[tuple[object, int], ...] = ()
    points: str | None = None  # the memory of which it is an address

    def __matmul__(self, position: Position) -> "Field":
        parts = position if isinstance(position, tuple) and len(position) == 2 else (position,)
        insist(all(is_count(part, 0, 4095) for part in parts), "a position is a number, or (register, bit)")
        insist(self.position is None, "this field has a position already")
        return replace(self, position=position)

    @property
    def bit(self) -> int:
        """Its lowest bit, once its transport has placed it."""
        assert isinstance(self.position, int)
        return self.position

    @property
    def mask(self) -> int:
        return ((1 << self.element.bits) - 1) << self.bit


class Type(Element):
    def __matmul__(self, position: Position) -> Field:
        return Field(plain(self)) @ position


def plain(element: Element) -> Element:
    return Element(element.bits, element.signed, element.real)


def i(bits: int) -> Type:
    """A signed integer of `bits` bits."""
    return Type(_width(bits))


def u(bits: int) -> Type:
    """An unsigned integer of `bits` bits."""
    return Type(_width(bits), signed=False)


def _width(bits: int) -> int:
    insist(is_count(bits, 1, 32), f"an integer has 1 to 32 bits, not {bits!r}")
    return bits


i4, i8, i16, i32 = map(i, (4, 8, 16, 32))
u4, u8, u16, u32 = map(u, (4, 8, 16, 32))
f32 = Type(32, real=True)


def OneOf(*values: object, bits: int | None = None) -> Field:
    """A field that picks one of `values`, numbered from 0. The body runs once for each, and gets the value itself."""
    insist(1 <= len(values) <= 32, "OneOf takes 1 to 32 values")
    least = max((len(values) - 1).bit_length(), 1)
    insist(bits is None or is_count(bits, least, 32), f"{len(values)} choices take {least} to 32 bits")
    return Field(plain(u(bits or least)), choices=tuple(zip(values, range(len(values)))))


def Const(value: int, *, bits: int) -> Field:
    """A field that always holds `value`, such as a second opcode."""
    insist(is_count(value, 0, u(bits).hi), f"{value!r} does not fit {bits} bits")
    return Field(plain(u(bits)), choices=((value, value),))


@dataclass(frozen=True, init=False)
class Reg:
    """A register seen as an array, the first element in the lowest bits: `Reg(i32)`, `Reg(i8, 4)`, `Reg(i16, 8, 2)`."""

    element: Element
    shape: tuple[int, ...]

    def __init__(self, element: Element, *shape: int) -> None:
        sound = isinstance(element, Element) and all(isinstance(n, int) and n > 0 for n in shape)
        insist(sound, "Reg takes an element type and then counts, as in Reg(i8, 4)")
        object.__setattr__(self, "element", plain(element))
        object.__setattr__(self, "shape", shape or (1,))

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def bits(self) -> int:
        return self.count * self.element.bits


Operands = tuple[tuple[str, Reg | Field], ...]


@dataclass(frozen=True)
class Encoding:
    """Bits are this command when `bits & mask` equals these."""

    mask: int
    bits: int

    def collides_with(self, other: "Encoding") -> bool:
        return not (self.bits ^ other.bits) & self.mask & other.mask

"""Element types: how a value is stored. Arithmetic itself is exact, and knows no widths."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Element:
    bits: int
    signed: bool = True
    real: bool = False
    truth: bool = False  # any value but zero is true

    @property
    def name(self) -> str:
        return "bool" if self.truth else f"{'f' if self.real else 'i' if self.signed else 'u'}{self.bits}"

    @property
    def stored(self) -> "Element":
        """The type in which kernels see it: those that have no arithmetic of their own are integers of their bits."""
        return _STORED.get(self, self)

    def to_stored(self, values: Array) -> Array:
        return values if self.stored == self else np.asarray(values, self.dtype).view(self.stored.dtype)

    def from_stored(self, values: Array) -> Array:
        return values if self.stored == self else values.view(self.dtype)

    @property
    def lo(self) -> int:
        return -(1 << (self.bits - 1)) if self.signed else 0

    @property
    def hi(self) -> int:
        return (1 << (self.bits - self.signed)) - 1

    @property
    def dtype(self) -> np.dtype[Any]:
        """The narrowest NumPy type that holds one value."""
        size = next(size for size in (1, 2, 4, 8) if size * 8 >= self.bits)
        return np.dtype(f"{self.name[0]}{size}")

    def holds(self, lo: int, hi: int) -> bool:
        return not self.real and self.lo <= lo and hi <= self.hi

    def bytes_for(self, count: int) -> int:
        return (count * self.bits + 7) // 8

    def __repr__(self) -> str:
        return self.name

    @staticmethod
    def named(name: str) -> "Element":
        return Element(int(name[1:]), signed=name[0] in "if", real=name[0] == "f", truth=name[0] == "b")

    @staticmethod
    def of(dtype: DTypeLike) -> "Element":
        found = np.dtype(dtype)
        return Element.named(f"{found.kind}{found.itemsize * 8}")


i4, i8, i16, i32, i64 = (Element(bits) for bits in (4, 8, 16, 32, 64))
u4, u8, u16, u32, u64 = (Element(bits, signed=False) for bits in (4, 8, 16, 32, 64))
f16, f32, f64 = (Element(bits, real=True) for bits in (16, 32, 64))
boolean = Element(8, signed=False, truth=True)
_STORED = {boolean: u8, u64: i64, f16: u16, f64: i64}


def signed(number: int, bits: int = 32) -> int:
    """Its low bits, read in two's complement."""
    return (number + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def narrowest(lo: int, hi: int) -> Element:
    """The smallest whole-byte integer type that holds a range."""
    return next((element for element in (i8, u8, i16, u16, i32) if element.holds(lo, hi)), i64)


def to_bytes(values: Array, element: Element) -> Array:
    """Pack sub-byte values into bytes, the first in the lowest bits."""
    per_byte = 8 // element.bits
    fields = np.zeros(element.bytes_for(values.size) * per_byte, np.uint8)
    fields[: values.size] = values.ravel().astype(np.uint8) & ((1 << element.bits) - 1)
    shifts = np.arange(per_byte, dtype=np.uint8) * np.uint8(element.bits)
    return np.asarray(np.bitwise_or.reduce(fields.reshape(-1, per_byte) << shifts, axis=1))


def limits_of(dtype: np.dtype[Any]) -> tuple[int, int]:
    """The least and the greatest of an integer or Boolean type."""
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def trimmed(outputs: Sequence[Array], axes: Mapping[int, int]) -> list[Array]:
    """Each output whose position is in `axes` is cut, along that axis, to the length which follows it."""
    return [
        output[(*[slice(None)] * axes[n], slice(outputs[n + 1].item()))] if n in axes else output
        for n, output in enumerate(outputs)
        if n - 1 not in axes
    ]


def random_values(shape: tuple[int, ...], dtype: np.dtype[Any], scaled: bool, generator: np.random.Generator) -> Array:
    """Bytes over their whole range, floats around zero, and wider integers small, as they are often positions."""
    if dtype.kind == "f":
        return np.asarray(generator.standard_normal(shape), dtype)
    lo, hi = limits_of(dtype) if dtype.itemsize == 1 or scaled else (0, 1)
    return np.asarray(generator.integers(lo, hi, shape, endpoint=True), dtype)

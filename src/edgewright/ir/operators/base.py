"""What every operator shares: its operands' types, and the contract that it fulfils."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from edgewright.errors import IllShaped, InTraining, Unsupported
from edgewright.ir.elements import Array, Element, i64, u64
from edgewright.ir.kernel import Statement
from edgewright.ir.scalar import Expr, Value, sat
from edgewright.ir.tensors import Blob, Tensor, constant_at

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Quant:
    """A stored integer q stands for scale * (q - zero_point): one pair in all, or one for each index of `axis`."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int | None = None

    @staticmethod
    def of(scales: Array | float, zero_points: Array | int = 0, axis: int | None = None) -> Quant:
        scale, zero = np.broadcast_arrays(np.ravel(scales).astype(np.float32), np.ravel(zero_points))
        require(bool(np.all(np.isfinite(scale) & (scale >= 0))), "a quantisation scale is negative or not a number")
        return Quant(tuple(scale.tolist()), tuple(zero.tolist()), axis if scale.size > 1 else None)


@dataclass(frozen=True)
class Operand:
    """A tensor as the graph sees it: with its quantisation, and its values if it is a constant."""

    shape: Shape
    element: Element
    quant: Quant | None = None
    data: Blob | None = None
    name: str = ""

    @property
    def tensor(self) -> Tensor:
        return Tensor(self.name, self.shape, self.element.stored, self.data)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def values(self) -> Array:
        return self.element.from_stored(self.tensor.values)

    @property
    def scale(self) -> float:
        quant = self._whole_quant()
        require(quant.scales[0] > 0, "a quantisation scale is zero")
        return quant.scales[0]

    @property
    def zero_point(self) -> int:
        return 0 if self.quant is None else self._whole_quant().zero_points[0]

    def _whole_quant(self) -> Quant:
        if self.quant is None:
            raise Unsupported(f"{self} has no scale, but other operands are quantised")
        require(self.quant.axis is None, "only weights can be quantised per channel")
        return self.quant

    def __getitem__(self, index: Value | tuple[Value, ...]) -> Expr:
        return self.tensor[index]

    def broadcast(self, index: Sequence[Value]) -> Expr:
        """A read with NumPy's broadcasting, from an index of this rank or more."""
        own = index[len(index) - self.rank :]
        return self[tuple(0 if extent == 1 else position for position, extent in zip(own, self.shape))]

    def centred(self, *index: Value) -> Expr:
        """A read less its zero point."""
        if self.quant is None:
            return self[index]
        channel = 0 if self.quant.axis is None else index[self.quant.axis]
        return self[index] - constant_at("zero_point", np.array(self.quant.zero_points), channel)

    def stored(self, centred: Expr) -> Expr:
        """The stored integer for a value at this tensor's scale."""
        return sat(self.element, centred + self.zero_point)

    def __str__(self) -> str:
        return f"{self.element}[{','.join(map(str, self.shape))}]"


class Operator(ABC):
    """An operator's attributes. Subclasses are frozen dataclasses of plain values, and become `nn.<name>`."""

    name: ClassVar[str]

    @abstractmethod
    def shape(self, *inputs: Operand) -> Shape:
        """The result's shape. Raises `Unsupported` if the operands do not go together."""

    @abstractmethod
    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        """The operator's meaning, as kernels that fill `out`."""

    def macs(self, out: Operand, *inputs: Operand) -> int:
        return 0


def require(condition: bool, problem: str) -> None:
    if not condition:
        raise Unsupported(problem)


def require_inference(condition: bool) -> None:
    if not condition:
        raise InTraining("it is in training mode")


def require_shape(condition: bool, problem: str) -> None:
    if not condition:
        raise IllShaped(problem)


def comparable(element: Element, value: Expr) -> Expr:
    """Kernels see a uint64 as signed. This turns it into a value that compares rightly, and back."""
    return value ^ i64.lo if element == u64 else value


def require_alike(*operands: Operand) -> None:
    """For operators that pass stored values through unchanged."""
    first = operands[0]
    for other in operands[1:]:
        require(other.element == first.element, f"{first} and {other} have different types")
        require(other.quant == first.quant, f"{first} and {other} are quantised differently")


def require_axis(axis: int, x: Operand) -> None:
    require(0 <= axis < x.rank, f"{x} has no axis {axis}")


def broadcast_shape(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise IllShaped(f"the shapes {' and '.join(map(str, shapes))} do not broadcast") from None


def replaced(items: Sequence[Value], position: int, item: Value) -> tuple[Value, ...]:
    return (*items[:position], item, *items[position + 1 :])


def folded(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(1 if dimension in axes else extent for dimension, extent in enumerate(shape))

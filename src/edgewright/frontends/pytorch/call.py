"""One call of an operator as its converter sees it, and the table of converters.

A converter takes the operator's first argument, and then the others by their names in its schema. If a call sets
one that the converter lacks, it goes to torch's decomposition, or is refused. So no argument is ignored by oversight.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from edgewright.frontends.algebra import Algebra, Tensor, axes_in, axis_in, rank_of
from edgewright.frontends.algebra.core import Number, working_type
from edgewright.frontends.building import ModelBuilder
from edgewright.ir.operators.base import Shape


@dataclass(frozen=True, eq=False)
class Complex:
    real: Tensor
    imaginary: Tensor


Value = Tensor | Complex
_F = TypeVar("_F", bound=Callable[..., Any])


def on_parts(function: Callable[..., Tensor], *values: Value) -> Value:
    """A function that is linear, or that only moves values."""
    if not isinstance(values[0], Complex):
        return function(*values)
    return Complex(*(function(*(getattr(value, part) for value in values)) for part in ("real", "imaginary")))


def first_part(value: Value) -> Tensor:
    return value.real if isinstance(value, Complex) else value


def real_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type in which a tensor, or each part of a complex one, is computed."""
    return np.dtype(np.float32) if dtype.kind == "c" else working_type(dtype)


class Call(Algebra):
    """`shape` and `dtype` are those that torch gives the first result, and `common` is what a comparison works in."""

    def __init__(self, builder: ModelBuilder, operator: str) -> None:
        super().__init__(builder)
        self.name = operator.partition(".")[2]
        self.shape: Shape = ()
        self.shapes: list[Shape] = []
        self.dtype = self.common = self.declared = np.dtype(np.float32)

    def typed(self, value: Tensor | Number, dtype: np.dtype[Any] | None = None) -> Tensor:
        """A tensor or a number in the result's type, or in another."""
        return self.cast(
            np.array(value) if isinstance(value, Number) else value, self.dtype if dtype is None else dtype
        )


def axis_of(x: Tensor, dim: int) -> int:
    """To torch, a tensor with no dimensions has an axis too."""
    return axis_in(dim, max(rank_of(x), 1))


def axes_of(x: Tensor, dim: int | Sequence[int] | None) -> tuple[int, ...]:
    """None, or an empty list, means all."""
    listed = [dim] if isinstance(dim, int) else dim or range(rank_of(x))
    return axes_in(listed, rank_of(x)) if rank_of(x) else ()


@dataclass(frozen=True)
class Converter:
    function: Callable[..., Any]
    parameters: frozenset[str]
    required: frozenset[str]
    live: tuple[str, ...] = ()  # arguments that may be numbers which are known only at run time
    unchecked: bool = False  # torch cannot tell its results' shapes, so they are as it gives them
    by_name: bool = False  # its package need not be installed, so it takes the arguments as the graph has them
    moves: bool = False  # it treats the two parts of a complex tensor alike


CONVERTERS: dict[str, Converter] = {}  # by the operator's name, without its overload
COMPLEX_CONVERTERS: dict[str, Converter] = {}  # for calls that take or give a complex tensor


def converts(*operators: str, **traits: Any) -> Callable[[_F], _F]:
    return _registrar(CONVERTERS, operators, traits)


def on_complex(*operators: str, **traits: Any) -> Callable[[_F], _F]:
    return _registrar(COMPLEX_CONVERTERS, operators, traits)


def _registrar(table: dict[str, Converter], operators: Sequence[str], traits: Any) -> Callable[[_F], _F]:
    """Each string lists operators. One without a namespace is ATen's."""

    def register(function: _F) -> _F:
        parameters = list(inspect.signature(function).parameters.values())[2:]
        required = frozenset(x.name for x in parameters if x.default is x.empty)
        converter = Converter(function, frozenset(x.name for x in parameters), required, **traits)
        for name in " ".join(operators).split():
            table[name if "." in name else f"aten.{name}"] = converter
        return function

    return register

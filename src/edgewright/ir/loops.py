"""Plain loops over flat buffers: what kernels are lowered to, and what the C printer takes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from edgewright.ir.scalar import Expr
from edgewright.ir.tensors import Tensor, place_of
from edgewright.ir.traverse import loads


@dataclass(frozen=True)
class For:
    """With `hardware`, the body holds only loads and a chip's instructions, and runs in a zero-overhead loop."""

    axis: Expr
    body: tuple[Code, ...]
    hardware: bool = False


@dataclass(frozen=True)
class If:
    condition: Expr
    body: tuple[Code, ...]
    otherwise: tuple[Code, ...]


@dataclass(frozen=True)
class Let:
    local: Expr
    value: Expr


@dataclass(frozen=True)
class Update:
    """A `pinned` update stays where it is written, so that the C compiler keeps the planned register use."""

    local: Expr
    value: Expr
    pinned: bool = False


@dataclass(frozen=True)
class Store:
    """With `packed`, the value is 32 bits of consecutive elements."""

    tensor: Tensor
    offset: Expr
    value: Expr
    packed: bool = False


Code = For | If | Let | Update | Store


def statements(body: Sequence[Code]) -> Iterator[Code]:
    for statement in body:
        yield statement
        if isinstance(statement, For | If):
            yield from statements(statement.body)
        if isinstance(statement, If):
            yield from statements(statement.otherwise)


def expressions(statement: Code) -> tuple[Expr, ...]:
    match statement:
        case For():
            return ()
        case If():
            return (statement.condition,)
        case Store():
            return statement.offset, statement.value
    return (statement.value,)


def buffers(body: Sequence[Code]) -> list[Tensor]:
    """The tensors that the code touches, in order of first use."""
    everything = list(statements(body))
    touched = [place_of(load)[0] for load in loads(*(expr for s in everything for expr in expressions(s)))]
    return list(dict.fromkeys([*touched, *(s.tensor for s in everything if isinstance(s, Store))]))

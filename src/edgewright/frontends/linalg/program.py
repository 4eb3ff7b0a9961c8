"""A parsed file. Operations are held as MLIR's generic form has them, whichever form was read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from edgewright.errors import IllShaped, ModelError, TargetError, Unsupported
from edgewright.ir.scalar import Expr, apply, const

MAX_OPS = 1_000_000  # with the scalar ones, and each call's own
DYNAMIC = -(1 << 63)  # in a list of sizes or offsets: the next operand gives it

DAMAGED = "Check the file with mlir-opt, or export it again."
LOWER = "Lower the model to what docs/linalg.md lists, or cut it before this."


@dataclass(frozen=True)
class Type:
    element: str
    sizes: tuple[int | None, ...] | None = None  # None for a scalar

    def admits(self, other: Type) -> bool:
        if self.sizes is None or other.sizes is None:
            return self == other
        alike = (self.element, len(self.sizes)) == (other.element, len(other.sizes))
        return alike and all(size in (None, given) for size, given in zip(self.sizes, other.sizes))

    def __str__(self) -> str:
        if self.sizes is None:
            return self.element
        return f"tensor<{''.join('?x' if size is None else f'{size}x' for size in self.sizes)}{self.element}>"


@dataclass(frozen=True)
class Dense:
    """A tensor's literal as it was written, or the name of the resource that holds it."""

    text: str
    type: Type
    is_resource: bool


Affine = int | tuple[str, int] | tuple[str, "Affine", "Affine"]  # a number, ("operand", n), or an operation


@dataclass(frozen=True)
class AffineMap:
    operands: int
    results: tuple[Affine, ...]

    @staticmethod
    def taking(operands: int, taken: Sequence[int]) -> AffineMap:
        return AffineMap(operands, tuple(("operand", number) for number in taken))

    @property
    def plain(self) -> list[int | None]:
        """For each result, the operand that it is, if it is no more than that."""
        return [part[1] if isinstance(part, tuple) and len(part) == 2 else None for part in self.results]

    def __call__(self, operands: Sequence[Expr]) -> list[Expr]:
        def value(part: Affine) -> Expr:
            if isinstance(part, int):
                return const(part)
            if len(part) == 2:
                return operands[part[1]]
            name, a, b = part[0], value(part[1]), value(part[2])
            return a // b if name == "floordiv" else -(-a // b) if name == "ceildiv" else apply(name, a, b)

        check(len(operands) == self.operands, f"a map takes {self.operands} operands, and is given {len(operands)}")
        return list(map(value, self.results))


@dataclass(eq=False)
class Op:
    name: str
    line: int
    results: list[str] = field(default_factory=list)
    operands: list[str] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)
    regions: list[Block] = field(default_factory=list)
    operand_types: list[Type] = field(default_factory=list)  # of as many as were spelled
    result_types: list[Type] = field(default_factory=list)
    location: str = ""

    def walk(self) -> Iterator[Op]:
        yield self
        for region in self.regions:
            for op in region.ops:
                yield from op.walk()


@dataclass(eq=False)
class Block:
    arguments: list[tuple[str, Type]] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)

    @cached_property
    def users(self) -> dict[str, list[Op]]:
        """Of each value, once for each use, here or in the regions inside."""
        found: dict[str, list[Op]] = {}
        for op in (inner for outer in self.ops for inner in outer.walk()):
            for name in op.operands:
                found.setdefault(name, []).append(op)
        return found

    @cached_property
    def own(self) -> frozenset[Op]:
        return frozenset(self.ops)


@dataclass(frozen=True)
class Module:
    name: str
    functions: dict[str, Op]
    resources: dict[str, str]  # in hexadecimal
    locations: dict[str, str]  # what their aliases stand for

    @contextmanager
    def blaming(self, op: Op) -> Iterator[None]:
        """No verifier has seen the file, so an attribute or an operand may be missing, or be of any kind."""
        try:
            yield
        except Unsupported as problem:
            remedy = DAMAGED if isinstance(problem, IllShaped) else LOWER
            raise ModelError(f"{self.name}, line {op.line}, {op.name}: {problem}. {remedy}") from None
        except RecursionError:
            raise ModelError(f"{self.name}, line {op.line}, {op.name}: it is nested too deeply. {LOWER}") from None
        except (LookupError, ValueError, TypeError, AttributeError, ArithmeticError, TargetError) as problem:
            reason = f"its operands or attributes are malformed ({type(problem).__name__}: {str(problem)[:100]})"
            raise ModelError(f"{self.name}, line {op.line}, {op.name}: {reason}. {DAMAGED}") from None


def check(condition: bool, problem: str) -> None:
    """For what MLIR's verifier would refuse too."""
    if not condition:
        raise IllShaped(problem)

"""A loop's body as a graph of a fabric's operations, between streams of loads and stores."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from edgewright.analysis.work import is_high_product
from edgewright.describe.fabric import FIRST_OPERATION, Fabric
from edgewright.fabrics.operations import uses_of
from edgewright.ir.elements import Element, i32, narrowest
from edgewright.ir.expand import is_modular
from edgewright.ir.scalar import ONE, ZERO, Expr, reduce_terms
from edgewright.ir.tensors import Tensor, guard_of, place_of
from edgewright.ir.traverse import Linear
from edgewright.matching.refusal import Refused

_MOST_NODES = 160


class Code(IntEnum):
    """As in simulator/fabric.h."""

    IDLE, MOVE, LOAD_I8, LOAD_U8, LOAD_I16, LOAD_U16, LOAD_32, STORE_8, STORE_16, STORE_32 = range(10)


CONSTANT, CARRIED, NOTHING = -1, -2, -3  # operands that are no node's result


class Node(NamedTuple):
    """All that scheduling needs. An operand is an earlier node's number."""

    code: int
    operands: tuple[int, ...]

    @property
    def uses_memory(self) -> bool:
        return Code.MOVE < self.code < FIRST_OPERATION

    @property
    def is_store(self) -> bool:
        return Code.STORE_8 <= self.code <= Code.STORE_32


@dataclass(frozen=True)
class Stream:
    """It walks over a tensor, by an offset in bytes; or over a table that is made of a constant's values."""

    over: Tensor | Expr
    element: Element
    offset: Expr = ZERO


class Literal(NamedTuple):
    value: int


Operand = int | Literal


class Dataflow:
    """`axes` are the loops that the fabric runs. Each node has one constant: for a load or store, its stream."""

    def __init__(self, fabric: Fabric, axes: Sequence[Expr]) -> None:
        self.uses, self.axes = uses_of(fabric), frozenset(axes)
        self.nodes: list[Node] = []
        self.constants: list[int] = []
        self.streams: list[Stream] = []
        self._known: dict[object, Operand] = {}

    def _node(self, code: int, operands: Sequence[int], constant: int = 0) -> int:
        if len(self.nodes) == _MOST_NODES:
            raise Refused(f"the loop's body has more than {_MOST_NODES} operations")
        self.nodes.append(Node(int(code), tuple(operands)))
        self.constants.append(constant)
        return len(self.nodes) - 1

    def _in_a_cell(self, operand: Operand) -> int:
        return self._node(Code.MOVE, [CONSTANT], operand.value) if isinstance(operand, Literal) else operand

    def _apply(self, name: str, *given: Operand, first: int | None = None) -> int:
        """With `first`, an operand is CARRIED, and starts as that."""
        if name not in self.uses:
            return self._spelled(name, given, first)
        use, literals = self.uses[name], [operand.value for operand in given if isinstance(operand, Literal)]
        constant, operands = next(iter(literals), 0) if first is None else first, [NOTHING] * len(given)
        for place, operand in zip(use.places, given):
            operands[place] = CONSTANT if operand == Literal(constant) else self._in_a_cell(operand)
        return self._node(FIRST_OPERATION + use.number, operands, constant)

    def _spelled(self, name: str, given: Sequence[Operand], first: int | None) -> int:
        a, b, *_ = given
        if name == "mac":
            return self._apply("add", a, self._apply("mul", *given[1:]), first=first)
        if name == "le":
            return self._apply("xor", self._apply("lt", b, a), Literal(1))
        if name in ("min", "max") and first is None:
            return self._apply("where", self._apply("lt", *((b, a) if name == "min" else (a, b))), b, a)
        titles = {
            "high": "the top half of a product",
            "shift": "a right shift",
            "shl": "a left shift",
            "where": "a choice",
        }
        raise Refused(f"its cells have no operation for {titles.get(name, name)}")

    def _access(self, code: int, operand: int, stream: Stream) -> int:
        self.streams.append(stream)
        return self._node(code, [operand], len(self.streams) - 1)

    def load(self, stream: Stream, further: Expr = ZERO) -> Operand:
        """`further` is added to the stream's offset."""
        if stream.element.real or stream.element.bits not in (8, 16, 32):
            raise Refused(f"its cells work on integers of 8 to 32 bits, not on {stream.element}")
        if (stream, further) not in self._known:
            code = min(Code.LOAD_I8 + stream.element.bits // 16 * 2 + (not stream.element.signed), Code.LOAD_32)
            operand = NOTHING if further is ZERO else self._in_a_cell(self.value(further))
            self._known[stream, further] = self._access(code, operand, stream)
        return self._known[stream, further]

    def store(self, written: Expr, value: Operand) -> None:
        stream, further = self.stream_of(written)
        if further is not ZERO or stream.element.real or stream.element.bits > 32:
            raise Refused("it stores only integers of up to 32 bits, in even steps")
        self._access(Code.STORE_8 + stream.element.bits // 16, self._in_a_cell(value), stream)

    def stream_of(self, access: Expr, element: Element | None = None) -> tuple[Stream, Expr]:
        """With the part of its offset that no stream can follow."""
        if guard_of(access) is not ONE:
            raise Refused("its loads cannot be masked")
        tensor, cell = place_of(access)
        offset = Linear.of(cell * (tensor.element.bits // 8))
        even = offset.part(lambda term: term.op == "axis" or (term.plain and not term.free & self.axes), offset.offset)
        rest = offset.part(lambda term: term not in even.terms)
        return Stream(tensor.flat, element or tensor.element, even.expr), rest.expr

    def value(self, expr: Expr) -> Operand:
        """Of an expression that has been through `expand`."""
        if expr not in self._known:
            self._known[expr] = self._computed(expr)
        return self._known[expr]

    def _computed(self, expr: Expr) -> Operand:
        if expr.real or not expr.fits(i32):
            raise Refused(
                f"its cells work on 32-bit integers, and the layer needs {'floats' if expr.real else 'more bits'}"
            )
        if expr.constant:
            return Literal(expr.lo) if expr.op == "const" else self.load(Stream(expr, narrowest(expr.lo, expr.hi)))
        if expr.op == "read":
            return self.load(*self.stream_of(expr))
        if is_high_product(expr) or is_modular(expr):
            return self._apply("high" if expr.op == "shift" else expr.args[0].op, *map(self.value, expr.args[0].args))
        if expr.op in ("within", "late", "wrap"):
            return self.value(expr.args[0])
        if expr.op == "shift" and expr.args[1].hi > 31:
            raise Refused("its cells shift by at most 31 bits")
        if expr.op == "add" and "mac" in self.uses:
            for product, other in expr.args, expr.args[::-1]:
                if product.op == "mul" and not product.constant and product not in self._known and product.fits(i32):
                    return self._apply("mac", *map(self.value, (other, *product.args)))
        return (
            self._apply(expr.op, *map(self.value, expr.args))
            if len(expr.args) > 1
            else self._spelled(expr.op, [0, 0], 0)
        )

    def folded(self, reduction: Expr, term: Expr) -> int:
        """`term` is the reduction's, after `expand`."""
        kind = reduction.attr.kind
        if kind not in ("sum", "max", "min") or len(reduce_terms(reduction)) > 1 or not reduction.fits(i32):
            raise Refused("it folds only sums and extremes of 32-bit integers")
        if kind == "sum" and term.op == "mul" and not term.constant:
            return self._apply("mac", CARRIED, *map(self.value, term.args), first=0)
        first = {"sum": 0, "max": i32.lo, "min": i32.hi}[kind]
        return self._apply("add" if kind == "sum" else kind, CARRIED, self.value(term), first=first)

    def dotted(self, name: str, inputs: Stream, weights: Stream) -> int:
        return self._apply(name, CARRIED, self.load(inputs), self.load(weights), first=0)

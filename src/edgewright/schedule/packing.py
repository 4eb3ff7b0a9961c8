"""Constants, laid out in the order in which the loops read them."""

from collections.abc import Callable, Sequence

import numpy as np

from edgewright.analysis.ranges import points
from edgewright.ir.elements import Array, Element, i32, narrowest, to_bytes, u8
from edgewright.ir.evaluate import evaluate
from edgewright.ir.scalar import Expr, where, within, wrap
from edgewright.ir.tensors import Tensor, guard_of, index_of, outside_of, read
from edgewright.ir.traverse import Linear, holds_data, reads, rewrite, substitute, total

_MAX_PRODUCT = 4096  # a function of constants along different axes is computed at run time above this size


def map_constants(root: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """Apply `change` to each largest constant that must be stored, those in addresses included."""

    def visit(expr: Expr) -> Expr | None:
        if expr.op == "read" and not expr.constant:
            offset = Linear.of(*index_of(expr))
            place = total(rewrite(term, visit) * scale for term, scale in offset.terms.items()) + offset.offset
            return read(expr.attr, [place], rewrite(guard_of(expr), visit), rewrite(outside_of(expr), visit))
        if not expr.constant:
            return None
        if not holds_data(expr):
            return expr
        spreads = expr.op not in ("read", "reduce") and all(arg.free < expr.free for arg in expr.args)
        return None if spreads and points(list(expr.free)) > _MAX_PRODUCT else change(expr)

    return rewrite(root, visit)


class Packer:
    """`loops` are the axes that run, outermost first; `block` are those spelled out inside them.

    Lanes past the first `used` repeat lane 0, so that whole vectors can be loaded.
    """

    def __init__(self, loops: Sequence[Expr], block: Sequence[Expr], lane: Expr, used: int) -> None:
        self._loops, self._block, self._lane, self._used = loops, block, lane, used

    def _values(self, constant: Expr, axes: Sequence[Expr]) -> Array:
        return evaluate(substitute(constant, {self._lane: where(self._lane < self._used, self._lane, 0)}), axes)

    def table(
        self, name: str, group: Sequence[Expr], element: Element | None
    ) -> tuple[Tensor, list[Expr], list[Array]]:
        """One table for constants along the same axes, so that one pointer reaches all; their offsets and values."""
        outer, inner = ([index for index in axes if index in group[0].free] for axes in (self._loops, self._block))
        values = [self._values(constant, [*outer, *inner]) for constant in group]
        table = Tensor.holding(name, np.stack(values, len(outer)), element)
        return table.flat, [table.offset([*outer, position, *inner]) for position in range(len(group))], values

    def pack(self, name: str, group: Sequence[Expr], element: Element | None = None) -> list[Expr]:
        """The reads that replace a group of constants."""
        table, offsets, values = self.table(name, group, element)
        found = [table[offset] for offset in offsets]
        return [r if r.real else within(r, (v.min(), v.max())) for r, v in zip(found, values)]

    def pack_all(self, name: str, roots: Sequence[Expr], narrow: bool) -> list[Expr]:
        """With `narrow`, each width has its own table, which takes less flash and more pointers."""
        groups: dict[tuple[object, ...], dict[Expr, None]] = {}

        def note(constant: Expr) -> Expr:
            width = narrowest(constant.lo, constant.hi) if narrow else constant.fits(i32)
            groups.setdefault((constant.free, constant.real, width), {})[constant] = None
            return constant

        for root in roots:
            map_constants(root, note)
        packed = {old: new for group in groups.values() for old, new in zip(group, self.pack(name, list(group)))}
        return [map_constants(root, packed.__getitem__) for root in roots]


def sub_byte_type(constant: Expr) -> Element | None:
    """The type of fewer than 8 bits in which a constant came, if it still fits."""
    elements = (access.attr.element for access in reads(constant))
    return next((e for e in elements if e.bits < 8 and constant.fits(e)), None)


def from_bytes(root: Expr) -> Expr:
    """Reads of sub-byte constants become a byte load, a shift and a sign extension."""

    def unpacked(expr: Expr) -> Expr:
        if expr.op != "read" or expr.attr.element.bits >= 8:
            return expr
        element, offset = expr.attr.element, Linear.of(*index_of(expr))
        per_byte = 8 // element.bits
        whole = total(term * (scale // per_byte) for term, scale in offset.terms.items() if scale % per_byte == 0)
        rest = offset.part(lambda term: offset.terms[term] % per_byte != 0, offset.offset).expr
        stored = Tensor.holding(expr.attr.name, to_bytes(expr.attr.values, element), u8)
        return wrap(element, stored[whole + rest // per_byte] >> (rest % per_byte * element.bits))

    return rewrite(root, after=unpacked)

"""Sorting, as steps of ordinary kernels."""

import math
from dataclasses import dataclass, replace

import numpy as np

from edgewright.ir.elements import i32, i64, narrowest
from edgewright.ir.kernel import Statement, Steps, assign, compute
from edgewright.ir.operators.base import Operand, Operator, Shape, comparable, require, require_axis
from edgewright.ir.scalar import Expr, apply, axis, clamp, equal, minimum, reduce, where, within
from edgewright.ir.tensors import Tensor, constant_at

_NAN_KEY = 0x7FC0_0000
_PASS_COST = 4  # a pass of the network, in searches for the least key


@dataclass(frozen=True)
class ArgSort(Operator):
    """The positions of the first `count` values in order along `axis`. It is stable, and NaN is the greatest value."""

    name = "arg_sort"
    axis: int
    count: int
    descending: bool = False

    def shape(self, *inputs: Operand) -> Shape:
        (x,) = inputs
        require_axis(self.axis, x)
        require(self.count <= x.shape[self.axis], f"axis {self.axis} of {x} has fewer than {self.count} values")
        return (*x.shape[: self.axis], self.count, *x.shape[self.axis + 1 :])

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        (x,) = inputs
        outer, length, inner = math.prod(x.shape[: self.axis]), x.shape[self.axis], math.prod(x.shape[self.axis + 1 :])
        require(out.element.holds(0, length - 1), f"a position cannot be stored in {out}")
        rows, result = replace(x, shape=(outer, length, inner)), replace(out.tensor, shape=(outer, self.count, inner))
        span = self._key(rows, axis("a", outer), axis("b", inner), axis("i", length))
        keys = Tensor("keys", (outer, inner, length), narrowest(span.lo, span.hi + 1))
        sizes = [1 << n for n in range(1, (length - 1).bit_length() + 1)]
        passes = [(size, size >> n) for size in sizes for n in range(1, size.bit_length())]
        by_selection = self.count <= _PASS_COST * len(passes) and span.hi < i64.hi
        ordered = _selected(keys, result) if by_selection else _through_network(keys, result, passes or [(2, 1)])
        return [compute(keys, lambda a, b, i: self._key(rows, a, b, i)), *ordered]

    def _key(self, rows: Operand, a: Expr, b: Expr, i: Expr) -> Expr:
        """An integer that sorts upwards."""
        value = rows[a, i, b]
        if value.real:
            size = minimum(apply("bits", value) & i32.hi, _NAN_KEY)
            value = where(equal(value, value), where(value < 0.0, -size, size), _NAN_KEY)
        key = comparable(rows.element, value)
        return -1 - key if self.descending else key


def _selected(keys: Tensor, result: Tensor) -> list[Statement]:
    """Find the least key, and strike it out."""
    a, b, i = (axis(name, extent) for name, extent in zip("abi", keys.shape))
    step = axis("step", result.shape[1])
    found = assign((a, b), result, (a, step, b), reduce("argmin", [i], keys[a, b, i], i))
    return [Steps(step, (found, assign((a, b), keys, (a, b, clamp(result[a, step, b], 0, i.hi)), keys.element.hi)))]


def _through_network(keys: Tensor, result: Tensor, passes: list[tuple[int, int]]) -> list[Statement]:
    """Batcher's bitonic network. Positions past the end fill it up to a power of two, and sort last."""
    *rows, length = keys.shape
    width, step = passes[-1][0], axis("step", len(passes))
    order = Tensor("order", (*rows, width), narrowest(0, width - 1), limits=(0, width - 1))
    following = replace(order, name="following")
    size, distance = (constant_at("passes", column, step) for column in np.array(passes).T)

    def exchanged(a: Expr, b: Expr, i: Expr) -> Expr:
        own, other = order[a, b, i], order[a, b, within(i ^ distance, (0, width - 1))]
        own_key, other_key = (
            where(at < length, keys[a, b, minimum(at, length - 1)], keys.element.hi) for at in (own, other)
        )
        first = (own_key < other_key) | (equal(own_key, other_key) & (own < other))
        return where(equal(first, equal(equal(i & distance, 0), equal(i & size, 0))), own, other)

    return [
        compute(order, lambda a, b, i: i),
        Steps(step, (compute(following, exchanged), compute(order, lambda *index: following[index]))),
        compute(result, lambda a, i, b: minimum(order[a, b, i], length - 1)),
    ]

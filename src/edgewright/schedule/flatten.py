"""Kernels over flat buffers, with borders split from the interior and neighbouring axes merged."""

import itertools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from edgewright.ir.evaluate import evaluate
from edgewright.ir.kernel import Kernel
from edgewright.ir.scalar import ONE, Expr, axis, reduce, reduce_axes, reduce_terms
from edgewright.ir.tensors import guard_of, index_of, outside_of, place_of, read
from edgewright.ir.traverse import (
    Linear,
    conjuncts,
    holds_data,
    live_reads,
    reductions,
    rewrite,
    substitute,
    total,
)  # fmt: skip


def restrict(kernel: Kernel, pieces: Mapping[Expr, tuple[tuple[Expr, ...], Expr]]) -> Kernel:
    """Replace parallel axes: each by new axes, and by its value in terms of them."""
    changed = kernel.mapped(lambda expr: substitute(expr, {old: value for old, (_, value) in pieces.items()}))
    axes = (new for old in kernel.axes for new in (pieces[old][0] if old in pieces else (old,)))
    return replace(changed, axes=tuple(index for index in axes if index.extent > 1))


def partition(kernel: Kernel) -> list[Kernel]:
    """Split a kernel that reduces nothing wherever a mask changes along one of its axes."""
    if reductions(kernel.value):
        return [kernel]
    conditions = [c for access in live_reads(kernel.value) for c in conjuncts(guard_of(access)) if c.constant]
    for index in kernel.axes:
        cuts = {0, index.extent}
        for condition in conditions:
            if condition.free == {index}:
                cuts.update((np.flatnonzero(np.diff(evaluate(condition, [index]))) + 1).tolist())
        if len(cuts) > 2:
            runs = ((axis(index.name, stop - start), start) for start, stop in itertools.pairwise(sorted(cuts)))
            return [part for run, start in runs for part in partition(restrict(kernel, {index: ((run,), run + start)}))]
    return [kernel]


def peeled_read(kernel: Kernel) -> Expr | None:
    """The one masked read of a kernel that reduces nothing, if a branch outside the inner loops can test its mask."""
    masked = [access for access in live_reads(kernel.value) if guard_of(access) is not ONE]
    return masked[0] if len(masked) == 1 and guard_of(masked[0]).plain and not reductions(kernel.value) else None


def address(access: Expr) -> Linear:
    return Linear.of(place_of(access)[1])


def _flat_read(expr: Expr) -> Expr:
    if expr.op != "read" or expr.constant:
        return expr
    return read(expr.attr.flat, [address(expr).expr], guard_of(expr), outside_of(expr))


class _Apart(Exception):
    """Two axes cannot run as one."""


class _Merger:
    def __init__(self, outer: Expr, inner: Expr) -> None:
        self.outer, self.inner = outer, inner
        self.merged = axis(outer.name + inner.name, outer.extent * inner.extent)

    def offset(self, expr: Expr) -> Expr:
        linear = Linear.of(expr)
        stride = linear.terms.get(self.inner, 0)
        if linear.terms.get(self.outer, 0) != stride * self.inner.extent:
            raise _Apart
        others = linear.part(lambda term: term is not self.outer and term is not self.inner).terms
        return total(self.value(term) * scale for term, scale in others.items()) + self.merged * stride + linear.offset

    def value(self, expr: Expr) -> Expr:
        return rewrite(expr, self._node)

    def _node(self, expr: Expr) -> Expr | None:
        used = (self.outer in expr.free) + (self.inner in expr.free)
        if not used:
            return expr
        if expr.constant:
            # Constants are packed in any order, but one that follows a single axis would have to be repeated.
            if used == 1 or not holds_data(expr):
                raise _Apart
            return substitute(
                expr, {self.outer: self.merged // self.inner.extent, self.inner: self.merged % self.inner.extent}
            )
        if expr.op == "read":
            return read(
                expr.attr, [self.offset(*index_of(expr))], self.value(guard_of(expr)), self.value(outside_of(expr))
            )
        return None


def _merge(axes: list[Expr], offsets: list[Expr], values: list[Expr]) -> tuple[list[Expr], list[Expr], list[Expr]]:
    for position in reversed(range(len(axes) - 1)):
        merger = _Merger(axes[position], axes[position + 1])
        try:
            offsets, values = list(map(merger.offset, offsets)), list(map(merger.value, values))
        except _Apart:
            continue
        axes = [*axes[:position], merger.merged, *axes[position + 2 :]]
    return axes, offsets, values


def _merged_reduction(reduction: Expr) -> Expr:
    kind, _, ordered = reduction.attr
    axes, terms = list(reduce_axes(reduction)), list(reduce_terms(reduction))
    if not ordered:
        strides = address(live_reads(*terms)[0]).terms
        axes.sort(key=lambda index: -abs(strides.get(index, 0)))
    axes, _, terms = _merge(axes, [], terms)
    return reduce(kind, axes, *terms, ordered=ordered)


def flatten(kernel: Kernel) -> Kernel:
    value = rewrite(kernel.value, lambda expr: expr if expr.constant else None, _flat_read)
    for reduction in reductions(value):
        value = substitute(value, {reduction: _merged_reduction(reduction)})
    offset = Linear.of(rewrite(kernel.output.offset(kernel.index), after=_flat_read)).expr
    axes, index, (value,) = _merge(list(kernel.axes), [offset], [value])
    return replace(kernel, axes=tuple(axes), output=kernel.output.flat, index=tuple(index), value=value)

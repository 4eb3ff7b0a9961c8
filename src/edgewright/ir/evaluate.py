"""The NumPy evaluator: the meaning of kernels, for constant folding and as the oracle of every pass."""

from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np

from edgewright.ir.elements import Array
from edgewright.ir.kernel import Kernel, Statement, Steps
from edgewright.ir.primitives import PRIMITIVES
from edgewright.ir.scalar import ONE, Expr, reduce_axes, reduce_terms
from edgewright.ir.tensors import guard_of, index_of, outside_of
from edgewright.ir.traverse import walk


class _Evaluation:
    """Every value has one dimension for each axis in play, of size one where it does not depend on it."""

    def __init__(
        self, roots: Sequence[Expr], axes: Sequence[Expr], memory: Mapping[str, Array], bound: Mapping[Expr, int]
    ) -> None:
        inner = [index for expr in walk(*roots) if expr.op == "reduce" for index in reduce_axes(expr)]
        self.dimension = {index: position for position, index in enumerate(dict.fromkeys([*axes, *inner]))}
        self.unit = (1,) * max(len(self.dimension), 1)
        self.memory = memory
        self.known = {name: np.full(self.unit, value, np.int64) for name, value in bound.items()}

    def over(self, axes: Sequence[Expr], expr: Expr) -> Array:
        with np.errstate(all="ignore"):
            values = self.value(expr)
        return np.broadcast_to(values.reshape(values.shape[: len(axes)]), [index.extent for index in axes])

    def value(self, expr: Expr) -> Array:
        if expr not in self.known:
            self.known[expr] = self._compute(expr)
        return self.known[expr]

    def _compute(self, expr: Expr) -> Array:
        match expr.op:
            case "const":
                return np.full(self.unit, expr.attr, np.float32 if expr.real else np.int64)
            case "axis":
                shape = list(self.unit)
                shape[self.dimension[expr]] = expr.extent
                return np.arange(expr.extent, dtype=np.int64).reshape(shape)
            case "read":
                return self._read(expr)
            case "reduce":
                return self._reduce(expr)
        return np.asarray(PRIMITIVES[expr.op].value(expr.attr, *map(self.value, expr.args)))

    def _read(self, access: Expr) -> Array:
        tensor = access.attr
        source = (self.memory[tensor.name] if tensor.data is None else tensor.values).reshape(tensor.shape)
        index = [self.value(position) for position in index_of(access)]
        guard = self.value(guard_of(access)) != 0
        for position, extent in zip(index, tensor.shape):
            stray = (position < 0) | (position >= extent)
            assert not (stray.any() and (stray & guard).any()), f"a read strays outside {tensor.name}"
        found = source[tuple(np.clip(position, 0, extent - 1) for position, extent in zip(index, tensor.shape))]
        values = np.asarray(found, np.float32 if access.real else np.int64)
        values = values if index else values.reshape(self.unit)
        return values if guard_of(access) is ONE else np.where(guard, values, self.value(outside_of(access)))

    def _reduce(self, reduction: Expr) -> Array:
        kind, (key, *witness) = reduction.attr.kind, reduce_terms(reduction)
        extents = {self.dimension[index]: index.extent for index in reduce_axes(reduction)}
        dimensions = tuple(extents)
        if kind == "sum" and key.op == "mul" and key.free.issuperset(reduce_axes(reduction)):
            exact_in_floats = reduction.real or max(-reduction.lo, reduction.hi) < 1 << 53
            if exact_in_floats:
                return self._contract(key, dimensions)
        terms = [self.value(term) for term in (key, *witness)]
        shape = np.broadcast_shapes(*(term.shape for term in terms))
        keys, *carried = (np.broadcast_to(t, [extents.get(d, n) for d, n in enumerate(shape)]) for t in terms)
        if kind == "sum":
            return np.asarray(keys.sum(dimensions, np.float64 if key.real else np.int64, keepdims=True), keys.dtype)
        if not carried:
            return np.asarray((np.fmax if kind == "max" else np.fmin).reduce(keys, dimensions, keepdims=True))
        last = range(-len(dimensions), 0)
        keys, witnesses = (np.moveaxis(term, dimensions, last) for term in (keys, carried[0]))
        rows = (*keys.shape[: last.start], -1)
        best = (np.argmax if kind == "argmax" else np.argmin)(keys.reshape(rows), axis=-1, keepdims=True)
        return np.expand_dims(np.take_along_axis(witnesses.reshape(rows), best, -1)[..., 0], dimensions)

    def _contract(self, product: Expr, dimensions: tuple[int, ...]) -> Array:
        """A sum of products, without building the array of all the products."""
        factors = [self.value(factor) for factor in product.args]
        shape = [1 if d in dimensions else n for d, n in enumerate(np.broadcast_shapes(*(f.shape for f in factors)))]
        a, b = (factor.squeeze().astype(np.float64) for factor in factors)
        in_a, in_b, in_result = ([d for d, n in enumerate(s) if n > 1] for s in (*(f.shape for f in factors), shape))
        operands: list[Any] = [a, in_a, b, in_b, in_result]
        summed = np.einsum(*operands, optimize=True)
        return np.asarray(summed, factors[0].dtype).reshape(shape)


def evaluate(
    expr: Expr, axes: Sequence[Expr], memory: Mapping[str, Array] = {}, bound: Mapping[Expr, int] = {}
) -> Array:
    """The value of `expr` at every point of `axes`, as int64 or float32."""
    return _Evaluation([expr], axes, memory, bound).over(axes, expr)


def run(body: Sequence[Statement], memory: MutableMapping[str, Array], bound: Mapping[Expr, int] = {}) -> None:
    """Execute statements on arrays held by name. A tensor is made when it is first written."""
    for statement in body:
        if isinstance(statement, Steps):
            steps = range(statement.axis.extent)
            if statement.start is not None:
                first = int(evaluate(statement.start, [], bound=bound))
                steps = steps[max(first, 0) : max(first + statement.count, 0)]
            for step in steps:
                run(statement.body, memory, {**bound, statement.axis: step})
        else:
            _assign(statement, memory, bound)


def _assign(kernel: Kernel, memory: MutableMapping[str, Array], bound: Mapping[Expr, int]) -> None:
    output = kernel.output
    if output.name not in memory:
        memory[output.name] = np.zeros(output.shape, output.element.dtype)
    offset = output.offset(kernel.index)
    evaluation = _Evaluation([kernel.value, offset], kernel.axes, memory, bound)
    memory[output.name].reshape(-1)[evaluation.over(kernel.axes, offset)] = evaluation.over(kernel.axes, kernel.value)

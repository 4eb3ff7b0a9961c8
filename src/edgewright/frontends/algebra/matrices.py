"""Matrix products."""

import math
import re
from collections.abc import Hashable, Sequence

import numpy as np

from edgewright.frontends.algebra.core import Algebra, Tensor, rank_of, require_same_type, shape_of, type_of
from edgewright.frontends.algebra.indexing import taken
from edgewright.frontends.algebra.movement import expanded, unsqueezed
from edgewright.frontends.algebra.reductions import reduced
from edgewright.ir.operators import MatMul, Operand
from edgewright.ir.operators.base import broadcast_shape, require, require_shape

Labels = Sequence[Hashable]


def product(g: Algebra, a: Tensor, b: Tensor, *bias: Tensor, like: Operand | None = None) -> Tensor:
    """NumPy's matmul, in which a vector is a row on the left and a column on the right. Scales are kept."""
    left, right = shape_of(a), shape_of(b)
    require_shape(bool(left and right), f"{left} cannot be multiplied by {right}")
    a = unsqueezed(g, a, 0) if len(left) == 1 else a
    b = unsqueezed(g, b, 1) if len(right) == 1 else b
    if left[-1] == shape_of(b)[-2] == 0:
        shape = (*broadcast_shape(shape_of(a)[:-2], shape_of(b)[:-2]), shape_of(a)[-2], shape_of(b)[-1])
        result = expanded(g, bias[0] if bias else np.zeros((), like.element.dtype if like else type_of(a)), shape)
    else:
        a, b = g.filled(a, [rank_of(a) - 1], 0), g.filled(b, [rank_of(b) - 2], 0)
        result = g.scaled(MatMul(), a, b, *bias, like=like)
    *batch, rows, columns = shape_of(result)
    return g.reshape(result, [*batch, *[rows] * (len(left) > 1), *[columns] * (len(right) > 1)])


def einsum(g: Algebra, equation: str, operands: Sequence[Tensor]) -> Tensor:
    left, arrow, right = equation.replace(" ", "").replace("...", ".").partition("->")
    terms = left.split(",")
    fits = len(terms) == len(operands) and all(re.fullmatch(r"[a-zA-Z]*\.?[a-zA-Z]*", t) for t in (*terms, right))
    require(fits, f"the equation {equation!r} does not suit {len(operands)} operand(s)")

    def spelled(term: str, spread: int) -> list[Hashable]:
        return [label for letter in term for label in (range(-spread, 0) if letter == "." else [letter])]

    spreads = [rank_of(x) - len(term) + 1 if "." in term else 0 for term, x in zip(terms, operands)]
    right = right if arrow else "." + "".join(sorted(c for c in set(left) if c.isalpha() and left.count(c) == 1))
    return contracted(g, operands, list(map(spelled, terms, spreads)), spelled(right, max(spreads)))


def contracted(g: Algebra, operands: Sequence[Tensor], labels: Sequence[Labels], wanted: Labels) -> Tensor:
    """The product of the operands, whose axes have labels, summed over those that are not `wanted`."""
    require_same_type(*operands)
    sizes: dict[Hashable, int] = {}
    for x, own in zip(operands, labels):
        require_shape(len(own) == rank_of(x), f"{shape_of(x)} does not have {len(own)} dimensions")
        for label, size in zip(own, shape_of(x)):
            (sizes[label],) = broadcast_shape((sizes.get(label, 1),), (size,))
    require(len(set(wanted)) == len(wanted) and set(wanted) <= set(sizes), "its result's labels are not its operands'")
    result, held = operands[0], list(labels[0])
    for number in range(1, len(operands)):
        later = {*wanted, *(label for own in labels[number + 1 :] for label in own)}
        (a, first), (b, second) = (
            _alone(g, x, own, later | set(other), sizes)
            for x, own, other in ((result, held, labels[number]), (operands[number], labels[number], held))
        )
        batch = [label for label in first if label in second and label in later]
        depth = [label for label in first if label in second and label not in later]
        rows, columns = [label for label in first if label not in second], [x for x in second if x not in first]
        a, b = _grouped(g, a, first, batch, rows, depth), _grouped(g, b, second, batch, depth, columns)
        held = [*batch, *rows, *columns]
        result = g.reshape(product(g, a, b), [sizes[label] for label in held])
    result, held = _alone(g, result, held, set(wanted), sizes)
    return g.transpose(result, [held.index(label) for label in wanted])


def _alone(
    g: Algebra, x: Tensor, labels: Labels, needed: set[Hashable], sizes: dict[Hashable, int]
) -> tuple[Tensor, list[Hashable]]:
    """Its diagonal where labels repeat, summed over those that nothing else needs."""
    x, distinct = expanded(g, x, [sizes[label] for label in labels]), list(dict.fromkeys(labels))
    if len(distinct) < len(labels):
        x = taken(g, x, tuple(sizes[label] for label in distinct), list(map(distinct.index, labels)), {}, False)
    summed = [axis for axis, label in enumerate(distinct) if label not in needed]
    return reduced(g, "sum", x, summed, keep=False), [label for label in distinct if label in needed]


def _grouped(g: Algebra, x: Tensor, labels: list[Hashable], batch: Labels, *sides: Labels) -> Tensor:
    groups = [*([label] for label in batch), *sides]
    ordered = g.transpose(x, [labels.index(label) for group in groups for label in group])
    return g.reshape(ordered, [math.prod(shape_of(x)[labels.index(label)] for label in group) for group in groups])

"""Our own rules. They uncover sums of integer products that a model spells in floats, where no unit could take them."""

import functools
import math
from dataclasses import replace

import numpy as np
from xdsl.ir import SSAValue

from edgewright.ir.elements import Array, i32
from edgewright.ir.graph import Builder
from edgewright.ir.operators import (
    Clamp,
    Concat,
    Conv,
    ConvTranspose,
    Dequantize,
    Map,
    MatMul,
    Operand,
    Quant,
    Reduce,
    Reshape,
    Slice,
    Transpose,
)
from edgewright.rewrites import constants, layout, quantised
from edgewright.rewrites.rules import Node, Rule, absorb
from edgewright.saturation.grids import on_a_grid

_MAX_DISTANCE = 6
_LINEAR = (Map("add"), Map("sub"), Map("mul"), Map("div"))


def _from_integers(node: Node, distance: int = _MAX_DISTANCE) -> bool:
    """Whether it is quantised tensors, a few moves or linear steps on."""
    if node.operand.data is not None or not distance:
        return False
    operator = node.operator
    if isinstance(operator, Dequantize):
        stored = node.inputs[0].operand
        return stored.data is None and stored.element.bits <= 16 and getattr(stored.quant, "axis", 0) is None
    if not isinstance(operator, Reshape | Transpose | Slice | Concat | Clamp) and operator not in _LINEAR:
        return False
    live = [x for x in node.inputs if x.operand.data is None]
    return all(_from_integers(x, distance - 1) for x in live)


def _float_products(node: Node) -> bool:
    if not isinstance(node.operator, Conv | ConvTranspose | MatMul) or not node.operand.element.real:
        return False
    return all(x.operand.data is not None for x in node.inputs[1:]) and _from_integers(node.inputs[0])


def _weights_first(node: Node) -> bool:
    if not isinstance(node.operator, MatMul) or not node.operand.element.real or len(node.inputs) > 2:
        return False
    return node.inputs[0].operand.data is not None and _from_integers(node.inputs[1])


def _spelled_out(node: Node) -> tuple[Node, Array] | None:
    """The input and the weights of a product that is then summed."""
    if not isinstance(node.operator, Reduce) or node.operator.kind not in ("sum", "mean"):
        return None
    if not node.operand.element.real or node.inputs[0].operator != Map("mul"):
        return None
    x, weights = sorted(node.inputs[0].inputs, key=lambda factor: factor.operand.data is not None)
    return (x, weights.array) if weights.operand.data is not None and _from_integers(x) else None


def hides_products(node: Node) -> bool:
    return _float_products(node) or _weights_first(node) or _spelled_out(node) is not None


def weights_on_a_grid(graph: Builder, node: Node) -> SSAValue | None:
    if not _float_products(node) or not isinstance(node.inputs[0].operator, Dequantize):
        return None
    weights = node.inputs[1].array
    if (grid := on_a_grid(weights, weights.ndim - 1 if isinstance(node.operator, MatMul) else 0)) is None:
        return None
    assert node.operator is not None
    stored = graph.apply(Dequantize(), graph.constant(grid[0], quant=grid[1]))
    return graph.apply(node.operator, node.values[0], stored, *node.values[2:])


def _swapped(rank: int) -> list[int]:
    return [*range(rank - 2), rank - 1, rank - 2]


def weights_last(graph: Builder, node: Node) -> SSAValue | None:
    if not _weights_first(node):
        return None
    weights, x = (graph.transpose(side.value, _swapped(side.operand.rank)) for side in node.inputs)
    return graph.transpose(graph.apply(MatMul(), x, weights), _swapped(node.operand.rank))


def integer_weights_first(graph: Builder, node: Node) -> SSAValue | None:
    """With no transposes: a row of the result then has the scale of its row of weights."""
    if not _weights_first(node) or not isinstance(node.inputs[1].operator, Dequantize):
        return None
    weights, (x,) = node.inputs[0].array, node.inputs[1].inputs
    grid = on_a_grid(weights, weights.ndim - 2)
    if grid is None or any(grid[1].zero_points) or weights.shape[-1] << (x.operand.element.bits + 7) > i32.hi:
        return None
    summed = graph.apply(MatMul(), graph.constant(grid[0]), x.value, like=Operand((), i32))
    scales = Quant.of(np.array(grid[1].scales) * x.operand.scale, 0, node.operand.rank - 2)
    return graph.apply(Dequantize(), graph.with_quant(summed, scales))


def products_as_matmul(graph: Builder, node: Node) -> SSAValue | None:
    if (found := _spelled_out(node)) is None:
        return None
    assert isinstance(node.operator, Reduce)
    (x, weights), whole, summed = found, node.inputs[0].operand.shape, sorted(node.operator.axes)
    own, theirs = ((1,) * (len(whole) - len(shape)) + shape for shape in (x.operand.shape, weights.shape))
    if any(own[d] != whole[d] for d in summed):
        return None
    kept = [d for d in range(len(whole)) if d not in summed]
    rows, columns = [d for d in kept if theirs[d] == 1], [d for d in kept if theirs[d] > 1 == own[d]]
    batch = [d for d in kept if d not in rows + columns]

    def sizes(*groups: list[int]) -> list[int]:
        return [math.prod(whole[d] for d in group) for group in groups][not batch :]

    filled = np.broadcast_to(weights.reshape(theirs), [1 if d in rows else n for d, n in enumerate(whole)])
    matrix = filled.transpose(batch + summed + columns + rows).reshape(sizes(batch, summed, columns))
    matrix = matrix / np.float32(sizes(batch, summed)[-1] if node.operator.kind == "mean" else 1)
    absorb(graph, node, node.inputs[0])
    turned = graph.transpose(graph.reshape(x.value, own), batch + rows + summed + columns)
    product = graph.apply(MatMul(), graph.reshape(turned, sizes(batch, rows, summed)), graph.constant(matrix))
    order = batch + rows + columns
    spread = graph.reshape(product, [whole[d] for d in order])
    return graph.reshape(graph.transpose(spread, np.argsort(order).tolist()), node.operand.shape)


def through_scaling(graph: Builder, node: Node) -> SSAValue | None:
    """One factor on the whole input goes into the weights, which keep their grid."""
    if not _float_products(node) or (scaling := node.inputs[0]).operator not in (Map("mul"), Map("div")):
        return None
    x, factor = scaling.inputs
    x, factor = (factor, x) if scaling.operator == Map("mul") and x.operand.data is not None else (x, factor)
    if factor.operand.data is None or not factor.operand.data.uniform or x.operand.shape != scaling.operand.shape:
        return None
    with np.errstate(all="ignore"):
        gain = factor.array.ravel()[0] ** np.float32(1 if scaling.operator == Map("mul") else -1)
        weights = node.inputs[1].array * gain
    if not np.isfinite(weights).all():
        return None
    assert node.operator is not None
    absorb(graph, node, scaling)
    return graph.apply(node.operator, x.value, graph.constant(weights), *node.values[2:])


def through_sum(graph: Builder, node: Node) -> SSAValue | None:
    """Each term is multiplied alone. A constant one then folds, padding and all."""
    if not _float_products(node) or (terms := node.inputs[0]).operator not in (Map("add"), Map("sub")):
        return None
    shape = terms.operand.shape
    if any(x.operand.shape != shape and x.operand.data is None for x in terms.inputs):
        return None
    assert node.operator is not None and terms.operator is not None
    first, second = (
        x.value if x.operand.data is None else graph.constant(np.broadcast_to(x.array, shape)) for x in terms.inputs
    )
    absorb(graph, node, terms)
    parts = graph.apply(node.operator, first, *node.values[1:]), graph.apply(node.operator, second, node.values[1])
    return graph.apply(terms.operator, *parts)


def through_concat(graph: Builder, node: Node) -> SSAValue | None:
    """Each part, which has a scale of its own, meets its own slice of the weights."""
    if not _float_products(node) or (joined := node.inputs[0]).operator != Concat(joined.operand.rank - 1):
        return None
    if (operator := node.operator) is None or getattr(operator, "groups", 1) > 1:
        return None
    ends = np.cumsum([part.operand.shape[-1] for part in joined.inputs])[:-1]
    slices = np.split(node.inputs[1].array, ends, axis=-2 if isinstance(operator, MatMul) else -1)
    absorb(graph, node, joined)
    parts = [
        graph.apply(operator, part, graph.constant(weights), *node.values[2:] * (not number))
        for number, (part, weights) in enumerate(zip(joined.values, slices))
    ]
    return functools.reduce(functools.partial(graph.apply, Map("add")), parts)


def transpose_before_concat(graph: Builder, node: Node) -> SSAValue | None:
    turn, joined = node.operator, node.inputs[0]
    if not isinstance(turn, Transpose) or not isinstance(join := joined.operator, Concat) or not _from_integers(joined):
        return None
    parts = [graph.apply(turn, part) for part in joined.values]
    absorb(graph, joined)
    return graph.apply(Concat(turn.order.index(join.axis)), *parts)


def join_before_dequantize(graph: Builder, node: Node) -> SSAValue | None:
    if not isinstance(node.operator, Concat) or not all(_from_integers(x, 1) for x in node.inputs):
        return None
    return graph.apply(Dequantize(), graph.apply(node.operator, *(x.values[0] for x in node.inputs)))


def clamp_before_dequantize(graph: Builder, node: Node) -> SSAValue | None:
    if node.operator != Clamp(0.0, None) or not _from_integers(node.inputs[0], 1):
        return None
    (stored,) = node.inputs[0].inputs
    return graph.apply(Dequantize(), graph.apply(replace(Clamp(), low=stored.operand.zero_point), stored.value))


RULES: tuple[Rule, ...] = (
    weights_on_a_grid,
    weights_last,
    integer_weights_first,
    products_as_matmul,
    through_scaling,
    through_sum,
    through_concat,
    transpose_before_concat,
    join_before_dequantize,
    clamp_before_dequantize,
    constants.fold_offset,
    layout.merge_reshapes,
    layout.merge_transposes,
    layout.transpose_as_reshape,
    quantised.dequantize_later,
    quantised.quantize_earlier,
    quantised.integer_operator,
    quantised.integer_products,
)

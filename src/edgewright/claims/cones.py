"""A value of the graph as one expression: inlined back to the weighted sums and the tensors that it is made of."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from xdsl.ir import Block, SSAValue

from edgewright.ir import nn
from edgewright.ir.elements import Array, f32
from edgewright.ir.kernel import Kernel, flat_index
from edgewright.ir.operators import Cast, Clamp, Conv, Map, MatMul, Operand, Operator, Pool, Reshape, Slice, Transpose
from edgewright.ir.scalar import ONE, Expr, apply, axis, reduce
from edgewright.ir.tensors import Tensor, guard_of, outside_of, place_of, read
from edgewright.ir.traverse import Linear, live_reads, reductions, rewrite, substitute
from edgewright.matching.equations import quotient
from edgewright.matching.refusal import Refused

_LINEAR = ("add", "sub", "mul", "neg")
_MOST_VALUES = 64
# A sum of one term is no sum to the IR, so it gets a second, with a weight of 0.
PADDED, _ONCE = axis("padded", 2), Tensor.holding("once", np.array([1, 0], np.float32), f32)


def is_weighted(value: SSAValue) -> bool:
    """Whether it is a float product of a tensor and constant weights."""
    operands = [nn.operand_of(x) for x in nn.inputs_of(value)]
    weighs = isinstance(nn.operator_of(value), Conv | MatMul) and sum(x.data is None for x in operands) == 1
    return weighs and nn.operand_of(value).element.real and any(x.data is None for x in operands[:2])


def block_of(value: SSAValue) -> Block:
    block = nn.maker_of(value).parent
    assert block is not None
    return block


def is_pointwise(value: SSAValue) -> bool:
    operands = map(nn.operand_of, (value, *nn.inputs_of(value)))
    return isinstance(nn.operator_of(value), Map | Clamp | Cast) and not any(x.quant for x in operands)


def is_summing_pool(value: SSAValue) -> bool:
    return isinstance(pool := nn.operator_of(value), Pool) and pool.kind != "max" and nn.operand_of(value).element.real


@lru_cache(1 << 10)
def _kernel(operator: Operator, result: Operand, inputs: tuple[Operand, ...]) -> Kernel:
    (kernel,) = nn.definition(operator, result, inputs)
    assert isinstance(kernel, Kernel)
    assert Linear.of(kernel.output.offset(kernel.index)) == Linear.of(flat_index(kernel.axes))
    return kernel


def kernel_of(value: SSAValue) -> Kernel:
    operator = nn.operator_of(value)
    assert operator is not None
    return _kernel(operator, nn.operand_of(value), tuple(map(nn.operand_of, nn.inputs_of(value))))


def spread(flat: Expr, axes: Sequence[Expr]) -> dict[Expr, Expr]:
    """Each axis at the point with this number. Unlike a remainder's, its axes are only those that matter."""
    found = {}
    for index in reversed(axes):
        above = quotient(flat, index.extent)
        found[index], flat = Linear.of(flat - above * index.extent).expr, above
    return found


@dataclass
class Cone:
    """It is not followed into `stops`, nor out of its block. The argument of a curve is `late`, and so stays whole."""

    block: Block
    stops: Container[SSAValue]
    leaves: dict[str, SSAValue] = field(default_factory=dict)  # by the name of the tensor that stands for it
    inner: dict[tuple[SSAValue, Expr], Expr] = field(default_factory=dict)  # by a value and a place in it

    numbers: dict[str, Array] = field(default_factory=dict)  # of the tensors that stand for no value

    def leaf(self, value: SSAValue, flat: Expr, like: Expr | None = None) -> Expr:
        name = next((name for name, known in self.leaves.items() if known is value), f"leaf{len(self.leaves)}")
        operand, self.leaves[name] = nn.operand_of(value), value
        tensor = Tensor(name, (operand.size,), operand.element.stored)
        return tensor[flat] if like is None else read(tensor, [flat], guard_of(like), outside_of(like))

    def follows(self, value: SSAValue) -> bool:
        moves = isinstance(nn.operator_of(value), Reshape | Slice | Transpose)
        inside = value not in self.stops and getattr(value.owner, "parent", None) is self.block
        return inside and (moves or is_pointwise(value) or is_weighted(value))

    def at(self, value: SSAValue, flat: Expr) -> Expr:
        flat = Linear.of(flat).expr
        if not self.follows(value):
            return self.leaf(value, flat)
        if (value, flat) not in self.inner:
            if len(self.inner) > _MOST_VALUES:
                raise Refused("it is made of too many operators")
            self.inner[value, flat] = self._inlined(value, flat)
        return self.inner[value, flat]

    def _inlined(self, value: SSAValue, flat: Expr) -> Expr:
        operator, live = nn.operator_of(value), [x for x in nn.inputs_of(value) if nn.operand_of(x).data is None]
        if isinstance(operator, Reshape):
            return self.at(live[0], flat)
        kernel, operands = kernel_of(value), {nn.input_name(n): x for n, x in enumerate(live)}
        curved = isinstance(operator, Map) and operator.function not in (*_LINEAR, "where", "div")

        def followed(expr: Expr) -> Expr | None:
            if expr.op != "read" or expr.attr.data is not None:
                return expr if expr.constant else None
            if is_weighted(value) or guard_of(expr) is not ONE:
                return self.leaf(operands[expr.attr.name], Linear.of(place_of(expr)[1]).expr, expr)
            found = self.at(operands[expr.attr.name], place_of(expr)[1])
            return apply("late", found) if curved else found

        inlined = rewrite(substitute(kernel.value, spread(flat, kernel.axes)), followed)
        if is_weighted(value) and not reductions(inlined):
            (access,) = live_reads(inlined)
            return substitute(inlined, {access: reduce("sum", [PADDED], access * _ONCE[PADDED])})
        return inlined

    @property
    def values(self) -> list[SSAValue]:
        return list(dict.fromkeys(value for value, _ in self.inner))

"""The `thin` stage: channels that cannot change any output are left out.

A channel is dead if every layer that mixes channels gives it no weight, or sees a constant there, which joins its bias.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from edgewright.ir import nn
from edgewright.ir.attributes import Plain
from edgewright.ir.elements import Array, f32, i32, i64
from edgewright.ir.graph import Builder, evaluate_operator, operations
from edgewright.ir.operators import Conv, Map, MatMul, Operand, Operator, Pool, Quant, Reduce, Reshape
from edgewright.ir.operators.elementwise import Pointwise

_NEGLIGIBLE = 2.0**-64  # of one, and of its tensor's largest float. Weight decay leaves such values


@dataclass(frozen=True)
class Thin(ModulePass):
    """Leave dead channels out. What remains is a multiple of `grain`, so that it fills the core's registers."""

    name = "thin"
    grain: int

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        nodes = [_Node(node) for node in operations(op) if isinstance(node, nn.OperatorOp)]
        if not any(node.mixes and node.has_gaps for node in nodes):
            return
        groups = _groups(nodes)
        known = _constant_channels(nodes)
        while any([_demand(node, groups, known, self.grain) for node in reversed(nodes)]):  # noqa: C419
            pass
        for node in nodes:
            if not (groups[node.source].needed.all() and groups[node.result].needed.all()):
                _rebuild(node, groups[node.source].needed, groups[node.result].needed, known.get(node.source))


class _Node:
    """An operation as it was before any change. Channels are the last axis."""

    def __init__(self, op: nn.OperatorOp) -> None:
        self.op, self.operator, self.result = op, op.operator, op.result
        self.inputs, self.out = [nn.operand_of(value) for value in op.inputs], nn.operand_of(op.result)
        self.live = [value for value, x in zip(op.inputs, self.inputs) if x.data is None]
        self.source = next(iter(self.live), op.result)
        weighted = isinstance(self.operator, Conv | MatMul) and self.live == [op.inputs[0]]
        groups = self.operator.groups if isinstance(self.operator, Conv) else 1
        self.mixes = weighted and groups == 1 and (isinstance(self.operator, Conv) or self.inputs[1].rank == 2)
        self.depthwise = weighted and 1 < groups == self.inputs[0].shape[-1] == self.out.shape[-1]

    @property
    def keeps_channels(self) -> bool:
        """Whether each channel of the result comes from the same channel of its inputs."""
        sides = [self.out, *(x for x in self.inputs if x.data is None)]
        if not self.live or not self.out.rank or any(x.shape[-1:] != self.out.shape[-1:] for x in sides):
            return False
        if any(x.quant and x.quant.axis is not None for x in sides):
            return False
        return self.depthwise or isinstance(self.operator, Map | Pointwise | Pool | Reshape | Reduce)

    @property
    def weights(self) -> Array:
        """Less their zero points, as [results, taps, inputs]."""
        w = self.inputs[1]
        values = w.values if isinstance(self.operator, Conv) else w.values.T
        values = values.reshape(len(values), -1, values.shape[-1])
        return values if w.quant is None else values - np.array(w.quant.zero_points, np.int32).reshape(-1, 1, 1)

    @cached_property
    def links(self) -> Array:
        """Whether each channel of the input matters to each of the result, as [results, inputs]."""
        sizes = np.abs(self.weights.astype(np.float32, copy=False)).max(1)
        return np.asarray(~(sizes <= _NEGLIGIBLE * min(sizes[np.isfinite(sizes)].max(initial=0), 1)))

    @property
    def has_gaps(self) -> bool:
        return not (self.links.any(0).all() and self.links.any(1).all())


@dataclass(eq=False)
class _Group:
    """Tensors that have their channels in common."""

    needed: Array
    members: list[SSAValue] = field(default_factory=list)


@dataclass(frozen=True)
class _Known:
    """A tensor's values on any input, which count only in the channels that are `fixed`."""

    values: Array
    fixed: Array


def _groups(nodes: list[_Node]) -> dict[SSAValue, _Group]:
    """A group that anything else makes or reads needs all its channels."""
    groups: dict[SSAValue, _Group] = {}
    for node in nodes:
        for value in (*node.live, node.result):
            groups.setdefault(value, _Group(np.zeros(nn.operand_of(value).shape[-1:] or 1, bool), [value]))
        for value in node.live if node.keeps_channels else ():
            small, large = sorted((groups[value], groups[node.result]), key=lambda group: len(group.members))
            if small is not large:
                large.members += small.members
                groups.update(dict.fromkeys(small.members, large))
    understood = {node.op for node in nodes if node.mixes or node.keeps_channels}
    for value, group in groups.items():
        if not value.uses or not understood.issuperset([value.owner, *(use.operation for use in value.uses)]):
            group.needed[:] = True
    return groups


def _constant_channels(nodes: list[_Node]) -> dict[SSAValue, _Known]:
    known: dict[SSAValue, _Known] = {}
    for node in (node for node in nodes if node.mixes or node.keeps_channels):
        inputs = [known.get(value) or _unknown(nn.operand_of(value)) for value in node.live]
        fixed = np.all([x.fixed for x in inputs], 0)
        if node.mixes:
            fixed = ~node.links[:, ~fixed].any(1)
        elif node.depthwise:
            fixed = fixed | ~node.links[:, 0]
        if fixed.any():
            values = evaluate_operator(node.operator, node.out, node.inputs, [x.values for x in inputs])
            known[node.result] = _Known(np.where(fixed, values, 0).astype(values.dtype), fixed)
    return known


def _unknown(x: Operand) -> _Known:
    return _Known(np.zeros(x.shape, x.element.dtype), np.zeros(x.shape[-1], bool))


def _levels(node: _Node, known: _Known | None) -> tuple[Array, Array]:
    """The channels of the input that can join the bias, and their values less the zero point."""
    x = node.inputs[0]
    known = known or _unknown(x)
    rows = known.values.reshape(-1, x.shape[-1])
    levels = rows[0].astype(np.float64 if x.element.real else np.int64) - x.zero_point
    padded = isinstance(node.operator, Conv) and any(map(any, node.operator.pads))
    folds = known.fixed & (rows == rows[0]).all(0) & np.isfinite(levels) & ((levels == 0) | (not padded))
    return folds, np.where(folds, levels, 0)


def _demand(node: _Node, groups: dict[SSAValue, _Group], known: dict[SSAValue, _Known], grain: int) -> bool:
    """Mark the channels of its input that its needed results depend on. Gives whether there are new ones."""
    if not node.mixes or (needed := groups[node.source].needed).all():
        return False
    before = int(needed.sum())
    needed |= node.links[groups[node.result].needed].any(0) & ~_levels(node, known.get(node.source))[0]
    count = int(needed.sum())
    needed[np.flatnonzero(~needed)[: -count % grain if count else grain]] = True
    return bool(needed.sum() > before)


def _taken(x: Operand, kept: Array, axis: int) -> tuple[Array, Quant | None]:
    quant = x.quant
    if quant and quant.axis == axis % x.rank:
        quant = Quant.of(np.array(quant.scales)[kept], np.array(quant.zero_points)[kept], quant.axis)
    return np.compress(kept, x.values, axis), quant


def _bias(node: _Node, dropped: Array, known: _Known | None) -> tuple[Array, Operand] | None:
    """Its values with the dropped constant inputs added, and their type."""
    x, _, *given = node.inputs
    added = node.weights.sum(1) @ (_levels(node, known)[1] * dropped) if node.mixes else np.zeros(1, np.int8)
    if not given and not added.any():
        return None
    like = given[0] if given else Operand(added.shape, f32 if x.element.real else i32 if x.element.bits == 8 else i64)
    like = like if like.element.bits >= 32 else replace(like, element=i32 if x.element.bits == 8 else i64)
    return ((given[0].values if given else 0) + added).astype(like.element.dtype), like


def _rebuild(node: _Node, inputs: Array, results: Array, known: _Known | None) -> None:
    graph = Builder(lambda op: Rewriter.insert_op(op, InsertPoint.before(node.op)))
    out = replace(node.out, shape=(*node.out.shape[:-1], int(results.sum())))
    operator: Operator = node.operator
    operands = list(node.op.inputs)

    def constant(x: Operand, axis: int) -> SSAValue:
        values, quant = _taken(x, results, axis)
        return graph.constant(values, x.element, quant)

    if node.mixes or node.depthwise:
        w, by_result = node.inputs[1], 0 if isinstance(operator, Conv) else 1
        values, quant = _taken(w, results, by_result)
        values = np.compress(inputs, values, -1 - by_result) if node.mixes else values
        operands[1:] = [graph.constant(values, w.element, quant)]
        if found := _bias(node, ~inputs, known):
            operands.append(graph.constant(found[0][results], found[1].element))
        if isinstance(operator, Conv) and node.depthwise:
            operator = replace(operator, groups=out.shape[-1])
    else:
        operator = Reshape(out.shape) if isinstance(operator, Reshape) else operator
        spread = [x.data is not None and x.shape[-1:] == results.shape for x in node.inputs]
        operands = [constant(x, -1) if cut else value for x, value, cut in zip(node.inputs, operands, spread)]
    new = nn.create(operator, operands, out)
    new.attributes.update({key: value for key, value in node.op.attributes.items() if key != "tensor"})
    if macs := node.operator.macs(node.out, *node.inputs):
        new.attributes["macs"] = Plain(macs)  # profiles count the model's own
        live = f"live channels: {inputs.sum()} of {inputs.size} in, {results.sum()} of {results.size} out"
        nn.tell(new, "chosen", [live])
    Rewriter.replace_op(node.op, new)

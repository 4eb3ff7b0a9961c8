"""ReLU layers as neurons that integrate and fire, so that each activation becomes a rate of spikes over some steps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from edgewright.claims.cones import is_summing_pool, is_weighted
from edgewright.ir import nn
from edgewright.ir.elements import Array, f32
from edgewright.ir.graph import Builder, main_function
from edgewright.ir.operators import Clamp, Fire, Map, Operator, Pool, Reduce, Reshape, Slice, Transpose

_LAST_POTENTIAL = 16  # thresholds, at the top of the last layer's range
_SHARE = 99.9  # percent of a layer's positive activations that its highest rate covers


@dataclass(frozen=True)
class Link:
    """From one layer of neurons, or from the chain's input, to the next: linear operators."""

    passing: tuple[SSAValue, ...]  # pools and reshapes
    weighted: SSAValue

    @property
    def source(self) -> SSAValue:
        return nn.inputs_of((*self.passing, self.weighted)[0])[0]

    @property
    def synapses(self) -> int:
        pools = (pool for value in self.passing if isinstance(pool := nn.operator_of(value), Pool))
        operands = map(nn.operand_of, nn.inputs_of(self.weighted))
        macs = nn.maker_of(self.weighted).operator.macs(nn.operand_of(self.weighted), *operands)
        return macs * math.prod(math.prod(pool.window) for pool in pools)


def _passes(value: SSAValue) -> bool:
    """Whether it is linear, and leaves the batch alone."""
    operator = nn.operator_of(value)
    keeps = isinstance(operator, Reshape) or (isinstance(operator, Transpose) and operator.order[0] == 0)
    single = all(nn.operand_of(x).shape[:1] == (1,) for x in (value, *nn.inputs_of(value)[:1]))
    return single and value.has_one_use() and (keeps or is_summing_pool(value))


def _link(weighted: SSAValue) -> Link | None:
    if not is_weighted(weighted) or nn.operand_of(weighted).element != f32 or nn.operand_of(weighted).shape[0] != 1:
        return None
    passing, (source, *_) = list[SSAValue](), nn.inputs_of(weighted)
    while _passes(source):
        passing.insert(0, source)
        (source,) = nn.inputs_of(source)
    return Link(tuple(passing), weighted) if nn.operand_of(source).data is None else None


def _rectified(value: SSAValue) -> SSAValue | None:
    """What `value` is the ReLU of, if nothing else needs either."""
    clamp, inputs = nn.operator_of(value), nn.inputs_of(value)
    is_relu = isinstance(clamp, Clamp) and clamp.low == 0
    return inputs[0] if is_relu and value.has_one_use() and inputs[0].has_one_use() else None


def chains_in(module: ModuleOp) -> list[list[Link]]:
    """Each link but the first takes the ReLU of the one before."""
    chains: dict[SSAValue | None, list[Link]] = {}
    for op in (op for op in main_function(module).body.block.ops if isinstance(op, nn.OperatorOp)):
        if link := _link(op.result):
            chains[op.result] = [*chains.pop(_rectified(link.source), ()), link]
    return [chain for chain in chains.values() if len(chain) > 1]


def highest(activations: Array) -> float:
    active = activations[activations > 0]
    return float(np.percentile(active, _SHARE)) if active.size else 1.0


def convert(chain: Sequence[Link], steps: int, tops: Sequence[float]) -> None:
    """The first layer takes its real input in every step. The last never fires, and its potential is the result.

    `tops` has, for each layer, the magnitude that a spike in every step stands for.
    """
    end, worth = nn.maker_of(chain[-1].weighted), 1.0
    graph = Builder(lambda op: Rewriter.insert_op(op, InsertPoint.before(end)))

    def like(old: SSAValue, operator: Operator | None, *inputs: SSAValue) -> SSAValue:
        graph.sources = nn.sources_of(nn.maker_of(old))
        return graph.apply(operator or nn.maker_of(old).operator, *inputs)

    shape = nn.operand_of(value := nn.inputs_of(chain[0].weighted)[0]).shape
    value = like(chain[0].weighted, Slice((0,) * len(shape), (0, *[1] * (len(shape) - 1)), (steps, *shape[1:])), value)
    for link, top in zip(chain, (*tops[:-1], tops[-1] * steps / _LAST_POTENTIAL)):
        if link is not chain[0]:
            value = like(link.source, Fire(), value)
            for old in link.passing:
                reshapes = isinstance(nn.operator_of(old), Reshape)
                value = like(old, Reshape((steps, *nn.operand_of(old).shape[1:])) if reshapes else None, value)
        scaled = zip(nn.inputs_of(link.weighted)[1:], (worth / top, 1 / top))
        constants = [graph.constant((nn.operand_of(x).values * factor).astype(np.float32)) for x, factor in scaled]
        value, worth = like(link.weighted, None, value, *constants), top
    potential = graph.apply(Reduce("sum", (0,)), value)
    result = graph.apply(Map("mul"), potential, graph.constant(np.array(worth / steps, np.float32)))
    nn.maker_of(result).attributes.update({name: fact for name, fact in end.attributes.items() if name == "tensor"})
    end.result.replace_all_uses_with(result)

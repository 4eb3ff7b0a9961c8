"""Which layers a unit scales with its own arithmetic, under the rounding `hardware`, and what follows from them."""

from collections.abc import Collection, Iterable

from xdsl.dialects.builtin import ModuleOp

from edgewright.artifact import LayerInfo
from edgewright.checking.rounding import drifting
from edgewright.ir import nn
from edgewright.ir.graph import outer_steps
from edgewright.profile import LayerProfile


def scaled_by_units(layers: Iterable[LayerInfo | LayerProfile]) -> list[LayerInfo | LayerProfile]:
    return [layer for layer in layers if layer.own_rounding]


def nodes_of(layers: Iterable[LayerInfo | LayerProfile]) -> set[str]:
    return {source for layer in layers for source in layer.sources}


def following(module: ModuleOp, nodes: Collection[str]) -> list[bool]:
    """For each output, whether it depends on one of these nodes."""
    steps = (op for op, _ in outer_steps(module))
    among = (op for op in steps if any(name in nodes for inner in op.walk() for name in nn.sources_of(inner)))
    values = [result for op in among for result in op.results]
    return drifting(module, values, through_positions=True)

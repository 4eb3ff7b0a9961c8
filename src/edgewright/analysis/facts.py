"""The `analyse` stage: what holds on every target, written into the IR for later stages and for people."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from edgewright.analysis.dependences import dependences
from edgewright.analysis.lifetimes import find_lifetimes
from edgewright.analysis.value_ranges import ranges_in
from edgewright.ir.attributes import Plain
from edgewright.ir.forms import has_loops
from edgewright.ir.graph import module_fact, operations, record
from edgewright.ir.layers import layers


@dataclass(frozen=True)
class Analyse(ModulePass):
    """Record each layer's dependences and ranges, and each buffer's lifetime."""

    name = "analyse"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        record(op, analysed=True)
        refresh_graph_facts(op)
        for layer in layers(op):
            for name in "range", "sums":
                layer.attributes.pop(name, None)
            layer.record(**({} if has_loops(op) else ranges_in(layer)))


def refresh_graph_facts(module: ModuleOp) -> None:
    """Whatever adds, removes or moves a layer after `analyse` calls this."""
    if not module_fact(module, "analysed", False):
        return
    for op in operations(module):
        op.attributes.pop("live", None)
    for layer, found in dependences(module).items():
        layer.record(after=found)
    for root, span in find_lifetimes(module).items():
        assert isinstance(root.owner, Operation)
        root.owner.attributes["live"] = Plain((span.first, span.last, span.plain))

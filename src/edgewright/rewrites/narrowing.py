"""The `ranges` stage: a layer is told the ranges of its inputs, and drops the clamps that cannot bite."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from edgewright.analysis.value_ranges import limited, narrow_inputs
from edgewright.ir.kernel import map_kernels
from edgewright.ir.layers import LayerOp, layers


@dataclass(frozen=True)
class UseRanges(ModulePass):
    """Reductions are left as they are: an instruction or a unit is matched to their inputs' types."""

    name = "ranges"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for layer in layers(op):
            _narrow(layer)


def _narrow(layer: LayerOp) -> None:
    if ranges := narrow_inputs(layer):
        layer.body = map_kernels(layer.body, lambda kernel: [limited(kernel, ranges, in_reductions=False)])

"""The `misses` stage."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from edgewright.describe.chip import Chip
from edgewright.ir.layers import layers
from edgewright.locality.prediction import predict


@dataclass(frozen=True)
class PredictMisses(ModulePass):
    name = "misses"
    chip: Chip

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        core, constants_at = self.chip.core, 0 if self.chip.set_alignment else None
        assert core.cache
        for layer, found in zip(layers(op), predict(op, core.cache, core.vectors, constants_at)):
            layer.record(misses=list(found.items()))

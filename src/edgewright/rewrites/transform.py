"""The `transform` stage: cheaper kernels that compute the same values."""

from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from edgewright.analysis.instructions import Repertoire
from edgewright.ir.kernel import Kernel, map_kernels
from edgewright.ir.layers import layers
from edgewright.rewrites.rescaling import narrow
from edgewright.rewrites.sums import as_sums
from edgewright.rewrites.tables import tabulate
from edgewright.rewrites.thresholds import by_thresholds


@dataclass(frozen=True)
class Transform(ModulePass):
    """Tabulate functions of one byte, and bring rescaling down to 32 bits."""

    name = "transform"
    repertoire: Repertoire

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for layer in layers(op):
            layer.body = map_kernels(layer.body, lambda kernel: [cheaper(kernel, self.repertoire)])


def cheaper(kernel: Kernel, repertoire: Repertoire) -> Kernel:
    value = tabulate(as_sums(kernel.value, tables=repertoire.core.vectors is None), repertoire.core)
    value = by_thresholds(value, kernel.points) if repertoire.core.soft_float else value
    return replace(kernel, value=narrow(value, kernel.axes, repertoire))

"""The way that a model takes, from top to bottom. Each stage is an xDSL pass from IR to IR."""

from collections.abc import Callable

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin, ModuleOp
from xdsl.dialects.func import Func
from xdsl.passes import ModulePass

from edgewright.analysis.instructions import Repertoire
from edgewright.artifact import Artifact
from edgewright.building import build
from edgewright.codegen.library import print_library
from edgewright.describe.chip import Chip
from edgewright.ir.layers import KERNEL
from edgewright.ir.nn import NN
from edgewright.mapping.choose import MapToInstructions
from edgewright.rewrites.define import Define
from edgewright.rewrites.fuse import Fuse
from edgewright.rewrites.graph import Rewrite
from edgewright.rewrites.transform import Transform
from edgewright.schedule.allocate import Allocate
from edgewright.schedule.lower import Lower
from edgewright.schedule.plan import Plan


def stages(chip: Chip) -> list[ModulePass]:
    repertoire = Repertoire(chip.core)
    return [
        Rewrite(),  # nn: constants, batch norm, pads and transposes folded; QDQ made integer
        Define(),  # kernels: operators' names end here
        Fuse(),  # elementwise layers join their producers
        Transform(repertoire),  # tables, and rescaling in 32 bits
        MapToInstructions(repertoire),  # an instruction and a staging for each reduction
        Plan(repertoire),  # loop order, vectors, register blocks
        Lower(repertoire),  # loops, with constants packed
        Allocate(chip.core),  # offsets in the arena
    ]


def context() -> Context:
    """Knows the dialects of every stage, so that printed IR can be parsed."""
    known = Context()
    for dialect in Builtin, Func, NN, KERNEL:
        known.load_dialect(dialect)
    return known


def compile_module(
    module: ModuleOp, chip: Chip, name: str, progress: Callable[[str], object] = lambda _: None
) -> Artifact:
    """Take an imported module through every stage, print it as C, and build that. The module is changed."""
    known = context()
    for stage in stages(chip):
        progress(stage.name)
        stage.apply(known, module)
    progress("emit")
    library = print_library(module, chip, name)
    progress("build")
    return build(module, library, chip)

"""A model's layers as it has them: fused, but with no channel left out and nothing chosen for a chip."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from edgewright.errors import ModelError
from edgewright.frontends.source import Shapes, Source
from edgewright.ir.forms import form_of
from edgewright.ir.graph import module_fact
from edgewright.rewrites.define import Define
from edgewright.rewrites.fuse import Fuse
from edgewright.rewrites.graph import Rewrite


def portable_graph(source: Source, shapes: Shapes) -> ModuleOp:
    module = source.graph(shapes)
    if module_fact(module, "made_for", None):
        raise ModelError(
            f"{source.name} was lowered for a chip already: export IR from `opt --until fuse`, or the model"
        )
    return module


def own_layers(source: Source, shapes: Shapes) -> ModuleOp:
    module = portable_graph(source, shapes)
    for stage in (Rewrite(), Define(), Fuse()) if form_of(module) == "operators" else ():
        stage.apply(Context(), module)
    return module

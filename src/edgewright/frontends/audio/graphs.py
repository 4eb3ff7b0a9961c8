"""Each stage's inputs and outputs."""

from xdsl.dialects.builtin import ModuleOp

from edgewright.errors import InputError, Unsupported
from edgewright.frontends.algebra import Algebra, Tensor
from edgewright.frontends.audio import analysis, synthesis
from edgewright.frontends.audio.numbers import PCM, level_type, spectrum_type
from edgewright.frontends.audio.stages import MASKED, Stage
from edgewright.frontends.building import ModelBuilder
from edgewright.frontends.importing import bind_shapes
from edgewright.frontends.source import Declared, Given, Shapes
from edgewright.ir.operators import Operand


def _inputs(stage: Stage) -> dict[str, tuple[tuple[int, ...], Operand]]:
    framing = stage.features.framing
    grid = framing.channels, framing.frames, framing.bins
    if stage.role == "analysis":
        return {"pcm": ((framing.channels, framing.samples), PCM)}
    spectrum = (*grid, 2), spectrum_type(framing)
    return {"mask": (grid, level_type(framing)), MASKED: spectrum} if stage.masks else {"spectrum": spectrum}


def declared_inputs(stage: Stage) -> Declared:
    return {name: shape for name, (shape, _) in _inputs(stage).items()}


def _outputs(g: Algebra, stage: Stage, inputs: list[Tensor]) -> dict[str, Tensor]:
    features, framing = stage.features, stage.features.framing
    if stage.role == "synthesis":
        spectrum = synthesis.masked(g, inputs[1], inputs[0]) if stage.masks else inputs[0]
        return {"pcm_out": synthesis.pcm_of(g, spectrum, framing)}
    signal = analysis.extended(g, inputs[0], framing)
    if not stage.masks:
        return {"features" if features.measure else "spectrum": analysis.recent(g, signal, features)}
    spectrum = analysis.spectrum_of(g, signal, framing)
    return {"features": analysis.features_of(g, spectrum, features, transformed=True), MASKED: spectrum}


def stage_graph(stage: Stage, shapes: Shapes, given: Given) -> ModuleOp:
    g, inputs = Algebra(ModelBuilder(given)), _inputs(stage)
    bind_shapes(declared_inputs(stage), shapes, given)
    g.builder.sources = (stage.name,)
    try:
        values: list[Tensor] = [g.builder.input(n, Operand(s, x.element, x.quant)) for n, (s, x) in inputs.items()]
        outputs = _outputs(g, stage, values)
    except Unsupported as problem:
        raise InputError(f"{stage.name} cannot be compiled: {problem}. Change its settings") from None
    return g.builder.finish([(name, g.value(tensor)) for name, tensor in outputs.items()])

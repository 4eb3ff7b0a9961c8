"""The proof that the stages before a target's own leave a model the same function."""

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from edgewright.ir import nn
from edgewright.ir.control import BufferOp, StateOp
from edgewright.ir.elements import Array
from edgewright.ir.forms import form_of
from edgewright.ir.graph import has_control_flow, interface, operations
from edgewright.ir.interpret import interpret
from edgewright.ir.layers import layers
from edgewright.ir.parsing import context
from edgewright.proofs import trials
from edgewright.proofs.equalities import buffer_for, example_of, run_kernels
from edgewright.proofs.results import Counterexample, Finding
from edgewright.proofs.subject import MOST_TERMS, behind_views, terms_in
from edgewright.rewrites.define import Define
from edgewright.rewrites.graph import Rewrite
from edgewright.symbolic.engine import Beyond, Engine, Stopped
from edgewright.symbolic.questions import Inquiry

_NAME = "The graph's stages"


def _outputs(engine: Engine, module: ModuleOp, unknowns: Sequence[range]) -> list[Array]:
    inputs, outputs = interface(module)
    known = {value: buffer_for(value) for _, value in inputs}
    for buffer, nodes in zip(known.values(), unknowns):
        engine.share(buffer, nodes)
    known |= {op.result: buffer_for(op.result) for op in operations(module) if isinstance(op, BufferOp)}
    run_kernels(engine, list(layers(module)), known)
    return [engine.read(known[behind_views(value)], nn.operand_of(value).element.stored) for _, value in outputs]


def _compared(before: ModuleOp, after: ModuleOp, seconds: float) -> tuple[str, list[Array]]:
    """The verdict, and an input where it fails. Both hold layers of kernels."""
    if has_control_flow(before) or any(isinstance(op, StateOp) for op in operations(before)):
        raise Beyond("branches, loops or state")
    if sum(map(terms_in, layers(before))) > MOST_TERMS:
        raise Beyond(f"more than {MOST_TERMS:,} terms")
    engine, inputs = Engine(seconds), [value for _, value in interface(before)[0]]
    unknowns = [engine.inputs(buffer_for(value), nn.operand_of(value).element.stored) for value in inputs]
    wanted = _outputs(engine, before, unknowns)
    engine.end_reference()
    inquiry = Inquiry(engine, seconds)
    for pair in zip(wanted, _outputs(engine, after, unknowns), strict=True):
        verdict, example = inquiry.settle(*pair, engine.compare(*pair)[0].tolist())
        if verdict != "holds":
            return verdict, [example_of(value, nodes, example) for value, nodes in zip(inputs, unknowns)]
    return "holds", []


def _refutation(before: ModuleOp, after: ModuleOp, inputs: list[Array]) -> Finding | None:
    for expected, found in zip(interpret(before, *inputs), interpret(after, *inputs)):
        if expected.dtype.kind != "f" and np.any(wrong := expected != found):
            told = f"They change an output: {trials.told_difference(expected, found, wrong)}."
            return Finding(_NAME, "refuted", told, counterexample=Counterexample("model", inputs, expected, found))
    return None


def _has_floats(module: ModuleOp) -> bool:
    return any(nn.operand_of(result).element.real for op in operations(module) for result in op.results)


def graph_finding(source: ModuleOp, settled: ModuleOp, seconds: float) -> Finding:
    """`source` is changed. In floats, `rewrite` is meant to round otherwise, so there the proof starts after it."""
    try:
        if form_of(source) != "operators":
            raise Beyond("IR that was saved after them")
        floats = _has_floats(source)
        for stage in (*[Rewrite()] * floats, Define()):
            stage.apply(context(), source)
        verdict, example = _compared(source, settled, seconds)
    except (Beyond, Stopped) as beyond:
        return Finding(_NAME, "trusted", f"No proof of rewrites, rules, thinning and fusion covers {beyond.what}.")
    if verdict == "holds":
        which = "After `rewrite`, which works on floats here, rules" if floats else "Rewrites, rules"
        return Finding(_NAME, "proved", f"{which}, thinning, fusion and ordering change no output.")
    refuted = None if floats else _refutation(source, settled, example)
    return refuted or Finding(_NAME, "unknown", "They changed the model in a way that the proof could not follow.")

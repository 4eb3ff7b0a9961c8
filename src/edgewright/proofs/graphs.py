"""The proof that two whole graphs are one function: a model before and after its rewrites, or a rule's two sides."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp

from edgewright.ir import nn
from edgewright.ir.control import BufferOp, StateOp
from edgewright.ir.elements import Array, i32
from edgewright.ir.graph import has_control_flow, interface, operations
from edgewright.ir.layers import layers
from edgewright.proofs.equalities import buffer_for, run_kernels
from edgewright.proofs.subject import behind_views, terms_in
from edgewright.symbolic.engine import Beyond, Engine
from edgewright.symbolic.questions import Inquiry

MOST_TERMS = 64_000_000  # of one layer, or of one graph


def _outputs(engine: Engine, module: ModuleOp, unknowns: Sequence[range]) -> list[Array]:
    inputs, outputs = interface(module)
    known = {value: buffer_for(value) for _, value in inputs}
    for buffer, nodes in zip(known.values(), unknowns):
        engine.share(buffer, nodes)
    known |= {op.result: buffer_for(op.result) for op in operations(module) if isinstance(op, BufferOp)}
    run_kernels(engine, list(layers(module)), known)
    elements = (nn.operand_of(value).element.stored for _, value in outputs)
    return [engine.read(known[behind_views(v)], i32 if e.real else e) for (_, v), e in zip(outputs, elements)]


def are_equal(before: ModuleOp, after: ModuleOp, seconds: float) -> str:
    """The verdict. Both hold layers of kernels."""
    if has_control_flow(before) or any(isinstance(op, StateOp) for op in operations(before)):
        raise Beyond("branches, loops or state")
    if sum(map(terms_in, layers(before))) > MOST_TERMS:
        raise Beyond(f"more than {MOST_TERMS:,} terms")
    engine = Engine()
    elements = ((value, nn.operand_of(value).element.stored) for _, value in interface(before)[0])
    unknowns = [engine.inputs(buffer_for(value), i32 if own.real else own) for value, own in elements]
    wanted = _outputs(engine, before, unknowns)
    engine.end_reference()
    inquiry = Inquiry(engine, seconds)
    pairs = zip(wanted, _outputs(engine, after, unknowns), strict=True)
    verdicts = (inquiry.settle(a, b, engine.compare(a, b)[0].tolist())[0] for a, b in pairs)
    return next((verdict for verdict in verdicts if verdict != "holds"), "holds")

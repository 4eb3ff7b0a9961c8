"""What earlier stages have built on, and an edit or an expert's pass may have made untrue."""

import itertools

from xdsl.dialects.builtin import ModuleOp

from edgewright.analysis.value_ranges import recorded_range
from edgewright.errors import ModelError
from edgewright.ir import nn
from edgewright.ir.control import StateOp
from edgewright.ir.forms import form_of, passes_done
from edgewright.ir.graph import module_fact, operations
from edgewright.ir.kernel import kernels
from edgewright.ir.layers import layers, scratch_of
from edgewright.ir.naming import first_source, layer_names
from edgewright.ir.traverse import live_reads
from edgewright.schedule.allocate import Buffer, tensor_buffers


def require_promises_kept(module: ModuleOp) -> None:
    """After the analyses have been made again."""
    done = passes_done(module)
    if "ranges" in done and form_of(module) == "settled" and "transform" not in done:
        _require_ranges(module)
    if form_of(module) == "allocated":
        _require_room(module)


def _refusal(module: ModuleOp, problem: str, stage: str) -> ModelError:
    changer = module_fact(module, "changed_by", "the change")
    return ModelError(f"after {changer}, {problem}. Correct it, or make the change before the pass {stage}")


def _require_ranges(module: ModuleOp) -> None:
    for layer, name in layer_names(module).items():
        given = {nn.input_name(n): recorded_range(value) for n, value in enumerate(layer.inputs)}
        for tensor in (access.attr for kernel in kernels(layer.body) for access in live_reads(kernel.value)):
            span, limits = given.get(tensor.name), tensor.limits
            if span and limits and not limits[0] <= span[0] <= span[1] <= limits[1]:
                counted = f"{name!r} counts on {limits[0]} to {limits[1]} in {tensor.name}"
                raise _refusal(module, f"{counted}, which spans {span[0]} to {span[1]}", "ranges")


def _require_room(module: ModuleOp) -> None:
    held, founders = tensor_buffers(module)
    arena, state = dict[Buffer, str](), dict[Buffer, str]()
    for root, buffer in held.items():
        attributes = root.owner.attributes  # type: ignore[union-attr]
        offsets = dict(getattr(attributes.get("offsets"), "data", ()))
        buffer.offset = offsets.get(nn.RESULT, getattr(attributes.get("offset"), "data", -1))
        arena[buffer] = f"the result of {first_source(root.owner)!r}"  # type: ignore[arg-type]
    for time, layer in enumerate(layers(module)):
        for name, size in scratch_of(layer).items():
            offset = dict(layer.fact("offsets", ())).get(name, -1)
            arena[Buffer(size, time, time, offset)] = f"{name} of {first_source(layer)!r}"
    for op in (op for op in operations(module) if isinstance(op, StateOp)):
        offset = getattr(op.attributes.get("offset"), "data", -1)
        state[Buffer(nn.operand_of(op.result).tensor.nbytes, 0, 0, offset)] = "a state"
    heirs = {pair for founder in founders for pair in itertools.pairwise(founder.line)}
    for block, titles in ("arena_bytes", arena), ("state_bytes", state):
        live: list[Buffer] = []
        for buffer in sorted(titles, key=lambda buffer: buffer.first):
            if not 0 <= buffer.offset <= module_fact(module, block, 0) - buffer.size:
                raise _refusal(module, f"{titles[buffer]} does not lie inside {block}", "allocate")
            live = [other for other in live if other.last >= buffer.first]
            for other in live:
                overlaps = other.offset < buffer.offset + buffer.size and buffer.offset < other.offset + other.size
                if overlaps and not ((other, buffer) in heirs and other.offset == buffer.offset):
                    raise _refusal(module, f"{titles[buffer]} overlaps {titles[other]}, which is in use", "allocate")
            live.append(buffer)

"""Where each buffer of an allocated module lies."""

from collections.abc import Container
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from edgewright.analysis.lifetimes import lifetimes
from edgewright.describe.chip import Chip
from edgewright.ir import nn
from edgewright.ir.attributes import Plain
from edgewright.ir.control import BufferOp, StateOp
from edgewright.ir.graph import operations
from edgewright.ir.layers import LayerOp, layers, placed_in, root_of, scratch_of
from edgewright.ir.loops import buffers
from edgewright.ir.naming import first_source

ARENA, STATE = "arena", "state"


class Place(NamedTuple):
    block: str | SSAValue  # the arena, the state, another memory's name, or a buffer of the caller's
    offset: int = 0


def own_places(layer: LayerOp) -> dict[str, Place]:
    elsewhere = {name: Place(*place) for name, place in placed_in(layer).items()}
    return {name: Place(ARENA, offset) for name, offset in layer.fact("offsets", ())} | elsewhere


def place_of_value(value: SSAValue, callers: Container[SSAValue]) -> Place:
    root = root_of(value)
    if root in callers:
        return Place(root)
    if isinstance(root.owner, LayerOp):
        return own_places(root.owner)[nn.RESULT]
    assert isinstance(root.owner, StateOp | BufferOp)
    offset = root.owner.attributes["offset"]
    assert isinstance(offset, Plain)
    return Place(STATE if isinstance(root.owner, StateOp) else ARENA, offset.data)


def places_in(layer: LayerOp, callers: Container[SSAValue]) -> dict[str, Place]:
    """Of all but its constants, by their names in its body."""
    named = {**{nn.input_name(n): value for n, value in enumerate(layer.inputs)}, nn.RESULT: layer.result}
    return own_places(layer) | {name: place_of_value(value, callers) for name, value in named.items()}


def memory_map(module: ModuleOp, chip: Chip) -> list[tuple[str, str, int, int, int, int]]:
    """Each buffer that is not the caller's: its block, name, offset and bytes, and its first and last layer."""
    ordered, found = list(layers(module)), []
    spans = {root: (span.first, span.last) for root, span in lifetimes(module).items()}
    spans |= {op.result: (0, len(ordered) - 1) for op in operations(module) if isinstance(op, StateOp)}
    for root, span in spans.items():
        block, offset = place_of_value(root, ())
        name = first_source(root.owner) if isinstance(root.owner, LayerOp) else "kept" if block == STATE else "shared"
        found.append((str(block), name, offset, nn.operand_of(root).tensor.nbytes, *span))
    for time, layer in enumerate(ordered):
        sizes = {tensor.name: tensor.nbytes for tensor in buffers(layer.body)} if chip.is_system else scratch_of(layer)
        own = ((name, place) for name, place in own_places(layer).items() if name != nn.RESULT and name in sizes)
        found += [(str(block), f"({name})", offset, sizes[name], time, time) for name, (block, offset) in own]
    return found

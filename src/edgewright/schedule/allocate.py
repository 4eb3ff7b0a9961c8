"""The `allocate` stage: a static offset in the arena for every tensor that is not the caller's."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from edgewright.analysis.lifetimes import lifetimes
from edgewright.ir import nn
from edgewright.ir.attributes import Plain
from edgewright.ir.control import BufferOp, StateOp
from edgewright.ir.graph import operations, record
from edgewright.ir.layers import LayerOp, layers, placed_in, root_of, scratch_of


@dataclass(eq=False)
class Buffer:
    """Bytes that are live from layer `first` to layer `last`, both included."""

    size: int
    first: int
    last: int
    offset: int = 0


def live_bytes(buffers: Sequence[Buffer]) -> list[int]:
    """In each layer, up to the last in which any of them is live."""
    load = [0] * (max((buffer.last for buffer in buffers), default=0) + 1)
    for buffer in buffers:
        for time in range(buffer.first, buffer.last + 1):
            load[time] += buffer.size
    return load


def place(buffers: Sequence[Buffer], alignment: int) -> int:
    """Give offsets so that no two buffers that are live together overlap, and return the bytes needed.

    No one order is best, so the better of two is kept: largest first, and most crowded layer first.
    """
    load = live_bytes(buffers)
    orders = (
        sorted(buffers, key=lambda buffer: -buffer.size),
        sorted(buffers, key=lambda buffer: (-max(load[buffer.first : buffer.last + 1]), -buffer.size)),
    )
    best = min(orders, key=lambda order: _first_fit(order, len(load), alignment))
    return _first_fit(best, len(load), alignment)


def _first_fit(order: Sequence[Buffer], length: int, alignment: int) -> int:
    live: list[list[Buffer]] = [[] for _ in range(length)]
    for buffer in order:
        span = live[buffer.first : buffer.last + 1]
        buffer.offset = 0
        for start, size in sorted({(other.offset, other.size) for others in span for other in others}):
            if start >= buffer.offset + buffer.size:
                break
            buffer.offset = max(buffer.offset, -(-(start + size) // alignment) * alignment)
        for others in span:
            others.append(buffer)
    return max((buffer.offset + buffer.size for buffer in order), default=0)


@dataclass(frozen=True)
class Allocate(ModulePass):
    """Share the arena between tensors that are not live together, and write results over inputs that end there."""

    name = "allocate"
    alignment: int

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        ordered, spans = list(layers(op)), lifetimes(op)
        held: dict[SSAValue, Buffer] = {}
        scratch: list[dict[str, Buffer]] = []
        for time, layer in enumerate(ordered):
            scratch.append({name: Buffer(size, time, time) for name, size in scratch_of(layer).items()})
            root = root_of(layer.result)
            if root in spans and root not in held and nn.RESULT not in placed_in(layer):
                size = _bytes(root)
                free = (old for old in _overwritable(layer) if old in held and root is layer.result)
                ending = [held[old] for old in free if spans[old].plain and spans[old].last == time]
                held[root] = buffer = ending[0] if ending else Buffer(size, time, time)
                buffer.size, buffer.last = max(buffer.size, size), spans[root].last
        arena = place(
            [*dict.fromkeys(held.values()), *(buffer for own in scratch for buffer in own.values())], self.alignment
        )
        for layer, own in zip(ordered, scratch):
            placed = {**own, nn.RESULT: held[layer.result]} if layer.result in held else own
            layer.record(offsets=[(name, buffer.offset) for name, buffer in placed.items()])
        states = {
            node.result: Buffer(_bytes(node.result), 0, 0) for node in operations(op) if isinstance(node, StateOp)
        }
        record(op, arena_bytes=arena, state_bytes=place(list(states.values()), self.alignment))
        for root, buffer in (held | states).items():
            if isinstance(root.owner, BufferOp | StateOp):
                root.owner.attributes["offset"] = Plain(buffer.offset)


def _bytes(value: SSAValue) -> int:
    return nn.operand_of(value).tensor.nbytes


def _overwritable(layer: LayerOp) -> list[SSAValue]:
    """The buffers that the layer may write over. One that is also another operand must allow it there too."""
    allowed = layer.fact("overwritable", ())
    roots = [root_of(value) for value in layer.inputs]
    return [root for root in roots if all(n in allowed for n, other in enumerate(roots) if other is root)]

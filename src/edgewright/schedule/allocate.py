"""The `allocate` stage: a static offset in the arena for every tensor that is not the caller's."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from edgewright.analysis.lifetimes import lifetimes
from edgewright.analysis.overlap import overwritable
from edgewright.ir import nn
from edgewright.ir.attributes import Plain
from edgewright.ir.control import BufferOp, StateOp
from edgewright.ir.graph import operations, record
from edgewright.ir.layers import layers, placed_in, root_of, scratch_of


@dataclass(eq=False)
class Buffer:
    """Bytes that are live from layer `first` to layer `last`, both included. Its `heirs` follow it in its place."""

    size: int
    first: int
    last: int
    offset: int = 0
    heirs: list["Buffer"] = field(default_factory=list)

    @property
    def line(self) -> list["Buffer"]:
        return [self, *self.heirs]


def live_bytes(buffers: Sequence[Buffer]) -> list[int]:
    """In each layer, up to the last in which any of them is live."""
    steps = [0] * (max((buffer.line[-1].last for buffer in buffers), default=0) + 2)
    for buffer in buffers:
        for part in buffer.line:
            steps[part.first] += part.size
            steps[part.last + 1] -= part.size
        for old, new in itertools.pairwise(buffer.line):
            steps[new.first] -= min(old.size, new.size)
            steps[new.first + 1] += min(old.size, new.size)
    return list(itertools.accumulate(steps[:-1]))


def place(buffers: Sequence[Buffer], alignment: int) -> int:
    """Give offsets so that no two buffers that are live together overlap, and return the bytes needed.

    No one order is best, so the best of three is kept: by size, by the most crowded layer, and by lifetime.
    """
    load = live_bytes(buffers)
    keys: list[Callable[[Buffer], tuple[int, ...]]] = [
        lambda buffer: (-buffer.size,),
        lambda buffer: (-max(load[buffer.first : buffer.line[-1].last + 1]), -buffer.size),
        lambda buffer: (buffer.first - buffer.line[-1].last, -buffer.size),
    ]
    orders = [sorted(buffers, key=key) for key in keys]
    best = min(orders, key=lambda order: _first_fit(order, len(load), alignment))
    return _first_fit(best, len(load), alignment)


def _first_fit(order: Sequence[Buffer], length: int, alignment: int) -> int:
    live: list[list[Buffer]] = [[] for _ in range(length)]
    for buffer in order:
        spans = [(part, live[part.first : part.last + 1]) for part in buffer.line]
        barred = {(o.offset - part.size, o.offset + o.size) for part, span in spans for others in span for o in others}
        offset = 0
        for after, before in sorted(barred):
            if after >= offset:
                break
            offset = max(offset, -(-before // alignment) * alignment)
        for part, span in spans:
            part.offset = offset
            for others in span:
                others.append(part)
    return max((part.offset + part.size for buffer in order for part in buffer.line), default=0)


def gaps(buffers: Sequence[Buffer], alignment: int, size: int | None = None) -> list[int]:
    """In each layer, the longest run of free bytes once they are placed: in `size` bytes, or in what they need."""
    needed = place(buffers, alignment)
    live: list[list[Buffer]] = [[] for _ in live_bytes(buffers)]
    for part in (part for buffer in buffers for part in buffer.line):
        for others in live[part.first : part.last + 1]:
            others.append(part)

    def longest(parts: list[Buffer]) -> int:
        reached = most = 0
        for start, end in sorted((part.offset, part.offset + part.size) for part in parts):
            most, reached = max(most, start - reached), max(reached, end)
        return max(most, (needed if size is None else size) - reached)

    return [*map(longest, live), longest([])]


def tensor_buffers(module: ModuleOp) -> tuple[dict[SSAValue, Buffer], list[Buffer]]:
    """The buffer of each tensor in the arena; and of those, the ones that are no other's heir."""
    spans, held, founder = lifetimes(module), dict[SSAValue, Buffer](), dict[SSAValue, Buffer]()
    for time, layer in enumerate(layers(module)):
        root = root_of(layer.result)
        if root in spans and root not in held and nn.RESULT not in placed_in(layer):
            held[root] = founder[root] = Buffer(_bytes(root), time, spans[root].last)
            inputs = map(root_of, layer.inputs)
            ending = [old for old in inputs if old in held and spans[old].plain and spans[old].last == time]
            free = overwritable(layer) if ending and root is layer.result else []
            if (old := next((old for old in ending if old in free), None)) is not None:
                founder[root] = founder[old]
                founder[root].heirs.append(held[root])
    return held, list(dict.fromkeys(founder.values()))


@dataclass(frozen=True)
class Allocate(ModulePass):
    """Share the arena between tensors that are not live together, and write results over inputs that end there."""

    name = "allocate"
    alignment: int

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        ordered, (held, founders) = list(layers(op)), tensor_buffers(op)
        scratch = [
            {name: Buffer(size, time, time) for name, size in scratch_of(layer).items()}
            for time, layer in enumerate(ordered)
        ]
        arena = place([*founders, *(buffer for own in scratch for buffer in own.values())], self.alignment)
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

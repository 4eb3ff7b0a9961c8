"""No layer writes over what is still needed. This follows the bytes that each really writes, not the allocator."""

from collections.abc import Mapping, Sequence

from xdsl.ir import Block, Operation, SSAValue

from edgewright.analysis.places import place_of_value
from edgewright.ir import nn
from edgewright.ir.control import BranchOp, BufferOp, LoopOp, StateOp, YieldOp
from edgewright.ir.graph import interface, main_function, operations
from edgewright.ir.layers import LayerOp, ViewOp, root_of
from edgewright.ir.naming import first_source
from edgewright.proofs.layout import Layout, Written, overlaps
from edgewright.proofs.subject import Subject

Spoilers = dict[SSAValue, LayerOp | None]  # for each buffer with a value: the layer that has written over it since


class _Walk:
    def __init__(self, subject: Subject, layout: Layout, written: Mapping[LayerOp, Written]) -> None:
        self.subject, self.layout, self.written = subject, layout, written
        self.faults: dict[LayerOp, str] = {}

    def need(self, value: SSAValue, spoilers: Spoilers, by: str) -> None:
        root = root_of(value)
        if spoiler := spoilers.get(root):
            what = f"the result of {first_source(root.owner)!r}" if isinstance(root.owner, LayerOp) else "a tensor"
            self.faults.setdefault(spoiler, f"it writes over {what}, which {by} still needs")

    def _layer(self, layer: LayerOp, spoilers: Spoilers) -> None:
        for root in (root for root, spoiler in spoilers.items() if spoiler is None):
            place = place_of_value(root, self.subject.callers)
            if place.block in self.layout.blocks and overlaps(
                self.written[layer], self.layout.buffer(place, nn.operand_of(root).tensor.nbytes)
            ):
                spoilers[root] = layer
        spoilers[root_of(layer.result)] = None

    def block(self, block: Block, spoilers: Spoilers) -> Spoilers:
        for op in block.ops:
            reader = repr(first_source(op)) if isinstance(op, LayerOp) else "a branch, a loop or the caller"
            for value in _read_by(op):
                self.need(value, spoilers, reader)
            if isinstance(op, LayerOp):
                self._layer(op, spoilers)
            elif isinstance(op, BufferOp):
                spoilers.pop(op.result, None)
            elif isinstance(op, BranchOp):
                spoilers = _either(*(self.block(region.block, dict(spoilers)) for region in op.regions))
            elif isinstance(op, LoopOp):
                for _ in range(2):  # the second turn meets what the first one spoiled
                    spoilers = _either(spoilers, self.block(op.body.block, dict(spoilers)))
        return spoilers


def _read_by(op: Operation) -> Sequence[SSAValue]:
    """Branches and loops are settled, so of what they pass on they read only their conditions."""
    if isinstance(op, BranchOp | LoopOp) or (isinstance(op, YieldOp) and isinstance(op.parent_op(), LoopOp)):
        return op.operands[:1]
    return () if isinstance(op, ViewOp | YieldOp) else op.operands


def _either(a: Spoilers, b: Spoilers) -> Spoilers:
    return {root: a.get(root) or b.get(root) for root in a | b}


def overwriting(subject: Subject, layout: Layout, written: Mapping[LayerOp, Written]) -> dict[LayerOp, str]:
    """The layers that do, each with what it spoils."""
    walk, states = _Walk(subject, layout, written), [op for op in operations(subject.module) if isinstance(op, StateOp)]
    kept = [*(value for _, value in interface(subject.module)[0]), *(op.result for op in states)]
    spoilers = walk.block(main_function(subject.module).body.block, dict.fromkeys(kept))
    for value in kept:
        walk.need(value, spoilers, "the caller")
    return walk.faults

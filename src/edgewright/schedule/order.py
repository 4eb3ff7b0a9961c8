"""The `order` stage: independent layers run in the order that needs the least memory."""

import itertools
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from edgewright.analysis.overlap import overwritable
from edgewright.ir import nn
from edgewright.ir.control import BranchOp, FaultOp, KeepOp, LoopOp, ending
from edgewright.ir.graph import main_function
from edgewright.ir.layers import LayerOp, ViewOp, callers_of, root_of
from edgewright.schedule.sequencing import Held, Step, leanest_order


@dataclass(frozen=True)
class Order(ModulePass):
    """Reorder each block for the least peak of live bytes. The model's order stays unless that falls."""

    name = "order"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block = main_function(op).body.block
        kept = {root_of(node.value) for node in block.ops if isinstance(node, KeepOp)}
        _reorder(block, callers_of(op) | kept)


def _reorder(block: Block, elsewhere: set[SSAValue]) -> int:
    """Gives the block's peak. What is `elsewhere` takes no room in the arena."""
    nodes = [op for op in block.ops if isinstance(op, LayerOp | BranchOp | LoopOp)]
    reads = [dict.fromkeys(root_of(value) for inner in op.walk() for value in inner.operands) for op in nodes]
    readers: dict[SSAValue, list[int]] = {}
    for number, values in enumerate(reads):
        for value in values:
            readers.setdefault(value, []).append(number)
    writer = {value: number for number, op in enumerate(nodes) for value in list[SSAValue](op.results)}
    held = {
        value: Held(nn.operand_of(value).tensor.nbytes, tuple(readers.get(value, ())))
        for value in writer
        if value not in elsewhere
    }
    after = [{writer[value] for value in values if value in writer} for values in reads]
    for old, new in _replacements(block):  # else `settle` would have to copy
        if (last := writer.get(root_of(new))) is not None:
            after[last].update(reader for reader in readers.get(old, ()) if reader < last)
    ending_early = [n for n, op in enumerate(nodes) if any(isinstance(part, FaultOp | LoopOp) for part in op.walk())]
    for earlier, later in itertools.pairwise(ending_early):  # the same fault is met first, and before the same loop
        after[later].add(earlier)
    steps = [
        Step(
            tuple(after[number]),
            tuple(held[value] for value in reads[number] if value in held),
            tuple(held[value] for value in op.results if value in held),
            tuple(held[value] for value in (overwritable(op) if isinstance(op, LayerOp) else ()) if value in held),
            max((_reorder(region.block, _given(region.block)) for region in op.regions), default=0),
        )
        for number, op in enumerate(nodes)
    ]
    order, peak = leanest_order(steps)
    if order != sorted(order):
        _arrange(block, [nodes[number] for number in order])
    return peak


def _given(block: Block) -> set[SSAValue]:
    """What goes into the buffers of the block's branch or loop."""
    return {root_of(value) for value in ending(block).operands}


def _replacements(block: Block) -> list[tuple[SSAValue, SSAValue]]:
    """Each state or carried value, with the value that is to take over its buffer."""
    if isinstance(block.parent_op(), LoopOp):
        return list(zip(block.args, ending(block).operands))
    return [(op.state, op.value) for op in block.ops if isinstance(op, KeepOp)]


def _arrange(block: Block, nodes: list[Operation]) -> None:
    """States stay at the start, each view follows its source, and keeps go last."""
    end, moved = ending(block), set(nodes)
    keeps: list[Operation] = [op for op in block.ops if isinstance(op, KeepOp)]
    views: dict[Operation, list[Operation]] = {}
    for op in block.ops:
        if isinstance(op, ViewOp) and isinstance(owner := root_of(op.result).owner, Operation) and owner in moved:
            views.setdefault(owner, []).append(op)
    for op in (*(part for node in nodes for part in (node, *views.get(node, ()))), *keeps):
        block.insert_op_before(block.detach_op(op), end)

"""The `settle` stage: what branches give, loops carry and states keep gets one buffer, with the fewest copies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from edgewright.ir import nn
from edgewright.ir.attributes import Plain
from edgewright.ir.control import BranchOp, BufferOp, FaultOp, KeepOp, LoopOp, YieldOp, ending
from edgewright.ir.graph import main_function, operations
from edgewright.ir.kernel import compute, tensor_names
from edgewright.ir.layers import LayerOp, ViewOp, callers_of, copy_of, root_of


@dataclass(frozen=True)
class Settle(ModulePass):
    """A layer writes straight into such a buffer where nothing still needs what that holds. Otherwise it is copied."""

    name = "settle"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        everything = list(operations(op))
        for node in everything:
            if isinstance(node, BranchOp):
                _settle_branch(node)
            elif isinstance(node, LoopOp):
                _settle_loop(node)
        keeps = [node for node in everything if isinstance(node, KeepOp)]
        # A call that may end in a fault leaves its state as it was.
        may_fault = any(isinstance(node, FaultOp) for node in op.walk())
        if keeps:
            block = main_function(op).body.block
            for keep in keeps:
                block.detach_op(keep)
            states, values = ([keep.operands[side] for keep in keeps] for side in range(2))
            taken = {r for node in everything for r in list[SSAValue](node.results)} if may_fault else callers_of(op)
            for keep, value in zip(keeps, _store(block, states, values, taken, "state")):
                keep.operands[1] = value
                Rewriter.insert_op(keep, InsertPoint.before(ending(block)))


def _name(op: Operation) -> str:
    return next(iter(nn.sources_of(op)), op.name)


def _buffer(like: SSAValue, before: Operation) -> SSAValue:
    buffer = BufferOp.create(result_types=[like.type])
    Rewriter.insert_op(buffer, InsertPoint.before(before))
    return buffer.result


def _copied(value: SSAValue, before: Operation, name: str, buffer: SSAValue | None = None) -> SSAValue:
    copy = copy_of(value, name)
    if buffer is not None:
        copy.write_into(buffer)
    Rewriter.insert_op(copy, InsertPoint.before(before))
    return copy.result


def _free_writer(value: SSAValue, block: Block | None) -> LayerOp | None:
    """The layer that computes a value, if that is in the block and has no buffer yet."""
    while isinstance(value.owner, ViewOp):
        value = value.owner.source
    layer = value.owner
    return layer if isinstance(layer, LayerOp) and layer.destination is None and layer.parent is block else None


def _settle_branch(branch: BranchOp) -> None:
    buffers = [_buffer(result, branch) for result in branch.results]
    for region in branch.regions:
        if isinstance(end := ending(region.block), YieldOp):
            end.operands = _store(region.block, buffers, end.operands, set(), _name(branch))
    branch.operands = [branch.condition, *buffers]


def _used_once(value: SSAValue) -> bool:
    return value.has_one_use() and (not isinstance(value.owner, ViewOp) or _used_once(value.owner.source))


def _settle_loop(loop: LoopOp) -> None:
    for position, value in enumerate(loop.initial):
        if (writer := _free_writer(value, loop.parent)) and _used_once(value):
            writer.write_into(_buffer(value, writer))
        else:
            loop.operands[position] = _copied(value, loop, _name(loop), _buffer(value, loop))
    loop.settled = Plain(True)
    block = loop.body.block
    ending(block).operands = _store(block, block.args, ending(block).operands, set(), _name(loop))


def _store(
    block: Block, buffers: Sequence[SSAValue], values: Sequence[SSAValue], taken: set[SSAValue], name: str
) -> list[SSAValue]:
    """Bring each value into its buffer by the block's end, as if all at once. The `taken` values have other homes."""
    end, homes = ending(block), {root_of(buffer) for buffer in buffers}
    moving = [n for n, (buffer, value) in enumerate(zip(buffers, values)) if root_of(buffer) is not root_of(value)]
    stored = list(values)
    for n in moving:
        if root_of(stored[n]) in homes:  # another of the stores is about to overwrite it
            stored[n] = _copied(stored[n], end, name)
    times = {op: time for time, op in enumerate(block.ops) if op is not end}
    last_read = {root_of(v): time for op, time in times.items() for inner in op.walk() for v in inner.operands}
    for n in moving:
        writer, home = _free_writer(stored[n], block), root_of(buffers[n])
        if writer is None or writer.result in taken:
            stored[n] = _copied(stored[n], end, name, buffers[n])
        elif last_read.get(home, -1) < times[writer]:
            writer.write_into(buffers[n])
        elif last_read[home] > times[writer] or not _patch_in_place(writer, home):
            stored[n] = _copied(stored[n], end, name, buffers[n])
    return stored


def _patch_in_place(layer: LayerOp, home: SSAValue) -> bool:
    """A layer that copies a buffer and then changes a part of the copy can change the buffer itself."""
    readers = [position for position, value in enumerate(layer.inputs) if root_of(value) is home]
    (first, *rest), result = layer.body, replace(nn.operand_of(layer.result), name=nn.RESULT)
    if len(readers) != 1 or not rest:
        return False
    old = replace(result, name=nn.input_name(readers[0]))
    if first != compute(result.tensor, lambda *index: old[index]) or old.name in tensor_names(rest):
        return False
    layer.body = rest
    layer.write_into(layer.inputs[readers[0]])
    return True

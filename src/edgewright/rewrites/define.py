"""The `define` stage: operators become layers of kernels, and their names end here."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from edgewright.ir import nn
from edgewright.ir.control import BranchOp, LoopOp
from edgewright.ir.graph import interface, operations, returned
from edgewright.ir.layers import LayerOp, ViewOp, copy_of, layer_for, root_of
from edgewright.ir.operators import Reshape


@dataclass(frozen=True)
class Define(ModulePass):
    """Replace each operator by its kernels. Constants move inside them, and reshapes become views."""

    name = "define"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for node in operations(op):
            if not isinstance(node, nn.OperatorOp):
                continue
            new: ViewOp | LayerOp
            if isinstance(node.operator, Reshape) and nn.operand_of(node.inputs[0]).data is None:
                new = ViewOp.create(operands=node.inputs, result_types=[node.result.type])
            else:
                new = layer_for(node.operator, node.inputs, node.result)
            new.attributes.update(node.attributes)
            Rewriter.replace_op(node, new)
        _give_outputs_their_own_buffers(op)
        _store_constants(op)


def _store_constants(module: ModuleOp) -> None:
    """A layer holds its constants, but a branch, a loop or a state takes buffers."""
    for constant in [op for op in operations(module) if isinstance(op, nn.ConstantOp)]:
        for use in list(constant.result.uses):
            user = use.operation
            copy = copy_of(constant.result, next(iter(nn.sources_of(user)), "constant"))
            Rewriter.insert_op(copy, InsertPoint.before(user))
            user.operands[use.index] = copy.result
        Rewriter.erase_op(constant)


def _give_outputs_their_own_buffers(module: ModuleOp) -> None:
    """An output that is an input, a constant, a state or another output must be copied to the caller's buffer."""
    end, claimed = returned(module), set()
    for position, (name, value) in enumerate(interface(module)[1]):
        root = root_of(value)
        if root in claimed or not isinstance(root.owner, LayerOp | BranchOp | LoopOp):
            Rewriter.insert_op(copy := copy_of(value, name), InsertPoint.before(end))
            end.operands[position] = copy.result
        claimed.add(root)

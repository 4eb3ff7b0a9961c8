"""The `define` stage: operators become layers of kernels, and their names end here."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from edgewright.ir import nn
from edgewright.ir.graph import interface, operations, returned
from edgewright.ir.layers import LayerOp, ViewOp, root_of
from edgewright.ir.operators import Operator, Reshape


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
                new = _layer(node.operator, node.inputs, node.result)
            new.attributes.update(node.attributes)
            Rewriter.replace_op(node, new)
        _give_outputs_their_own_buffers(op)
        for node in operations(op):
            if isinstance(node, nn.ConstantOp):
                Rewriter.erase_op(node)


def _layer(operator: Operator, inputs: tuple[SSAValue, ...], result: SSAValue) -> LayerOp:
    operands, out = [nn.operand_of(value) for value in inputs], nn.operand_of(result)
    live = [value for value, operand in zip(inputs, operands) if operand.data is None]
    layer = LayerOp.of(live, result.type, nn.definition(operator, out, operands))
    layer.record(operator=operator.name, macs=operator.macs(out, *operands))
    return layer


def _give_outputs_their_own_buffers(module: ModuleOp) -> None:
    """An output that is an input, a constant or another output must be copied to the caller's buffer."""
    end, claimed = returned(module), set()
    for position, (name, value) in enumerate(interface(module)[1]):
        root = root_of(value)
        if root in claimed or not isinstance(root.owner, LayerOp):
            copy = _layer(Reshape(nn.operand_of(value).shape), (value,), value)
            copy.record(sources=(name,))
            Rewriter.insert_op(copy, InsertPoint.before(end))
            end.operands[position] = copy.result
        claimed.add(root)

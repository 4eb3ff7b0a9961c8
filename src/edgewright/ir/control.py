"""The `flow` dialect: branches, loops, faults, and what a model keeps between calls.

All of them work on values. The `settle` stage then gives the values that must share a buffer one.
"""

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Block, Dialect, Operation, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)  # fmt: skip
from xdsl.traits import IsTerminator, Pure, RecursiveMemoryEffect

from edgewright.ir.attributes import Plain, Weights


@irdl_op_definition
class BranchOp(IRDLOperation):
    """Runs `then` if the condition, one Boolean, is true. Once settled, it has a buffer for each result."""

    name = "flow.branch"
    condition = operand_def(TensorType)
    buffers = var_operand_def(TensorType)
    outcomes = var_result_def(TensorType)
    then = region_def("single_block")
    otherwise = region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect())


@irdl_op_definition
class LoopOp(IRDLOperation):
    """Carries values through `body` for as long as the first of them, one Boolean, is true.

    Once `settled`, each stays in the buffer of its initial value.
    """

    name = "flow.loop"
    initial = var_operand_def(TensorType)
    final = var_result_def(TensorType)
    body = region_def("single_block")
    settled = opt_prop_def(Plain)
    traits = traits_def(RecursiveMemoryEffect())


@irdl_op_definition
class YieldOp(IRDLOperation):
    name = "flow.yield"
    values = var_operand_def(TensorType)
    traits = traits_def(IsTerminator(), Pure())


@irdl_op_definition
class FaultOp(IRDLOperation):
    """Ends one side of a branch, and with it the call."""

    name = "flow.fault"
    message = prop_def(Plain)
    traits = traits_def(IsTerminator())


@irdl_op_definition
class StateOp(IRDLOperation):
    """What the last call kept; after a reset, `initial`."""

    name = "flow.state"
    initial = prop_def(Weights)
    result = result_def(TensorType)


@irdl_op_definition
class KeepOp(IRDLOperation):
    """Sets a state for the next call."""

    name = "flow.keep"
    state = operand_def(TensorType)
    value = operand_def(TensorType)


@irdl_op_definition
class BufferOp(IRDLOperation):
    """Room that more than one layer writes."""

    name = "flow.buffer"
    result = result_def(TensorType)
    traits = traits_def(Pure())


FLOW = Dialect("flow", [BranchOp, LoopOp, YieldOp, FaultOp, StateOp, KeepOp, BufferOp])


def ending(block: Block) -> Operation:
    assert block.last_op is not None
    return block.last_op


def shared_with(value: SSAValue) -> SSAValue | None:
    """The value in whose buffer a settled branch or loop keeps this one."""
    op = value.owner.parent_op() if isinstance(value.owner, Block) else value.owner
    if isinstance(op, LoopOp) and op.settled is not None:
        return op.initial[value.index]  # type: ignore[attr-defined]
    return op.buffers[value.index] if isinstance(op, BranchOp) and op.buffers else None  # type: ignore[attr-defined]

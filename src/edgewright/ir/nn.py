"""The `nn` dialect: one xDSL operation for each operator, and constants."""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import replace

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Dialect, Operation, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, prop_def, result_def, traits_def, var_operand_def
from xdsl.traits import Pure

from edgewright.ir.attributes import Plain, Weights, operand_from, type_of
from edgewright.ir.kernel import Statement
from edgewright.ir.operators import OPERATORS, Operand, Operator

RESULT = "out"


@irdl_op_definition
class ConstantOp(IRDLOperation):
    name = "nn.constant"
    value = prop_def(Weights)
    result = result_def(TensorType)
    traits = traits_def(Pure())


class OperatorOp(IRDLOperation):
    """The operator's fields are the operation's properties."""

    inputs = var_operand_def(TensorType)
    result = result_def(TensorType)

    @property
    def operator(self) -> Operator:
        fields = {name: value.data for name, value in self.properties.items() if isinstance(value, Plain)}
        return _KINDS[self.name](**fields)


def _operation(kind: type[Operator]) -> type[OperatorOp]:
    fields = {field.name: prop_def(Plain) for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    members = {"name": f"nn.{kind.name}", "traits": traits_def(Pure()), **fields}
    return irdl_op_definition(type(f"{kind.__name__}Op", (OperatorOp,), members))


_OPERATIONS = {kind: _operation(kind) for kind in OPERATORS}
_KINDS = {operation.name: kind for kind, operation in _OPERATIONS.items()}
NN = Dialect("nn", [ConstantOp, *_OPERATIONS.values()], [Plain, Weights])


def create(operator: Operator, inputs: Sequence[SSAValue], result: Operand) -> OperatorOp:
    properties = {name: Plain.of(value) for name, value in vars(operator).items()}
    return _OPERATIONS[type(operator)].create(operands=inputs, result_types=[type_of(result)], properties=properties)


def operand_of(value: SSAValue) -> Operand:
    return operand_from(value.type, value.owner.value.data if isinstance(value.owner, ConstantOp) else None)


def maker_of(value: SSAValue) -> "OperatorOp":
    assert isinstance(value.owner, OperatorOp)
    return value.owner


def operator_of(value: SSAValue) -> Operator | None:
    """The operator that computes a value; None for a constant or an input."""
    return value.owner.operator if isinstance(value.owner, OperatorOp) else None


def inputs_of(value: SSAValue) -> tuple[SSAValue, ...]:
    return tuple(value.owner.operands) if isinstance(value.owner, Operation) else ()


def sources_of(op: Operation) -> tuple[str, ...]:
    """The names of the model's nodes that an operation stands for."""
    sources = op.attributes.get("sources")
    return sources.data if isinstance(sources, Plain) else ()


DECISIONS = ("chosen", "refused")


def told(op: Operation, kind: str) -> tuple[str, ...]:
    """The decisions of one kind that an operation has on record."""
    lines = op.attributes.get(kind)
    return lines.data if isinstance(lines, Plain) else ()


def tell(op: Operation, kind: str, lines: Sequence[str]) -> None:
    if lines:
        op.attributes[kind] = Plain(tuple(dict.fromkeys([*told(op, kind), *lines])))


def input_name(position: int) -> str:
    return f"in{position}"


def named(inputs: Sequence[Operand]) -> list[Operand]:
    live = itertools.count()
    return [replace(x, name=input_name(next(live)) if x.data is None else "weights") for x in inputs]


def definition(operator: Operator, result: Operand, inputs: Sequence[Operand]) -> list[Statement]:
    """An operator's kernels. They write `out`, and read the operands that are not constants as in0, in1, …"""
    return operator.define(replace(result, name=RESULT, data=None), *named(inputs))

"""Rules in MLIR's pattern language, PDL."""

from collections.abc import Mapping
from typing import Any

from xdsl.dialects import pdl
from xdsl.ir import SSAValue

from edgewright.errors import InputError
from edgewright.ir.attributes import plain_value
from edgewright.ir.patterns import NewOperator, Number, Rule, Term, Variable
from edgewright.steering.calls import call, checked

_UNDERSTOOD = (pdl.OperandOp, pdl.OperationOp, pdl.ResultOp, pdl.AttributeOp, pdl.TypeOp, pdl.RewriteOp, pdl.ReplaceOp)


class _Reader:
    def __init__(self, operators: Mapping[str, NewOperator]) -> None:
        self.operators = operators
        self.names: dict[SSAValue, str] = {}

    def name(self, value: SSAValue) -> str:
        hint = value.name_hint if value.name_hint not in (None, *self.names.values()) else f"%{len(self.names)}"
        return self.names.setdefault(value, str(hint))

    def type(self, value: SSAValue | None) -> object:
        if value is None or not isinstance(value.owner, pdl.TypeOp):
            return None
        return value.owner.constantType or Variable(self.name(value))

    def field(self, value: SSAValue) -> Any:
        assert isinstance(value.owner, pdl.AttributeOp)
        return Variable(self.name(value)) if value.owner.value is None else plain_value(value.owner.value)

    def term(self, value: SSAValue) -> Term:
        match op := value.owner:
            case pdl.OperandOp():
                return Variable(self.name(value), self.type(op.value_type))
            case pdl.ResultOp() if op.index.value.data == 0:
                return self.term(op.parent_)
            case pdl.OperationOp() if op.opName is not None and len(op.type_values) <= 1:
                return self.operation(op, op.opName.data)
        raise InputError("each operation needs a name, and has one result")

    def operation(self, op: pdl.OperationOp, name: str) -> Term:
        fields = {key.data: self.field(value) for key, value in zip(op.attributeValueNames, op.attribute_values)}
        if name == "nn.constant":
            if not isinstance(number := fields.get("value"), int | float):
                raise InputError('nn.constant takes a number as its "value"; pdl.operand matches any other constant')
            return Number(number)
        if not name.startswith("nn.") and name not in self.operators:
            raise InputError(f"there is no operator {name}: use one of nn, or declare it in IRDL and give its kernel")
        inputs, result = [self.term(value) for value in op.operand_values], next(iter(op.type_values), None)
        return call(self.operators.get(name) or name.removeprefix("nn."), inputs, fields, self.type(result))


def rule_of(pattern: pdl.PatternOp, name: str, file: str, operators: Mapping[str, NewOperator]) -> Rule:
    for op in (op for op in pattern.body.walk() if not isinstance(op, _UNDERSTOOD)):
        raise InputError(f"{op.name} is not supported: write the rule in Python, or without it")
    replacing = [op for op in pattern.body.walk() if isinstance(op, pdl.ReplaceOp)]
    rewrite = pattern.body.block.last_op
    if not isinstance(rewrite, pdl.RewriteOp) or [op.op_value for op in replacing] != [rewrite.root]:
        raise InputError("it must end in a pdl.rewrite that replaces its root, and nothing else")
    new = [replacing[0].repl_operation] if replacing[0].repl_operation else list(replacing[0].repl_values)
    if len(new) != 1:
        raise InputError("it must replace its root with one operation or one value")
    reader = _Reader(operators)
    return checked(name, reader.term(replacing[0].op_value), reader.term(new[0]), {}, file)

"""The `kernel` dialect: layers that hold kernels or loops, and views that alias a buffer."""

from collections.abc import Iterator, Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.ir import Attribute, Data, Dialect, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)  # fmt: skip
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.traits import Pure

from edgewright.ir import nn, text
from edgewright.ir.attributes import Plain
from edgewright.ir.control import shared_with
from edgewright.ir.graph import interface, operations
from edgewright.ir.loops import Shared, buffers, statements
from edgewright.ir.operators import Operator, Reshape


@irdl_attr_definition
class Body(Data[tuple[Any, ...]]):
    """Statements, printed as one string a line."""

    name = "kernel.body"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[Any, ...]:
        lines = parser.parse_comma_separated_list(
            parser.Delimiter.ANGLE, lambda: (parser.pos, parser.parse_str_literal())
        )
        try:
            return text.from_lines([line for _, line in lines])
        except text.Unreadable as problem:
            parser.raise_error(str(problem), lines[min(problem.line, len(lines)) - 1][0])

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets(), printer.indented():
            for number, line in enumerate(text.to_lines(self.data)):
                printer.print_string(",\n" if number else "\n")
                printer.print_string_literal(line)


@irdl_op_definition
class LayerOp(IRDLOperation):
    """Its body reads the operands as in0, in1, … and writes `out`; whatever else it writes is scratch.

    The body holds kernels until the `lower` stage, and loops after it. Decisions are attributes.
    """

    name = "kernel.layer"
    arguments = var_operand_def(TensorType)  # the inputs, and then the destination if it has one
    result = result_def(TensorType)
    content = prop_def(Body)
    traits = traits_def(Pure())

    @staticmethod
    def of(inputs: Sequence[SSAValue], result: Attribute, body: Sequence[Any]) -> "LayerOp":
        return LayerOp.create(operands=inputs, result_types=[result], properties={"content": Body(tuple(body))})

    @property
    def inputs(self) -> Sequence[SSAValue]:
        return self.arguments[:-1] if "in_place" in self.attributes else self.arguments

    @property
    def destination(self) -> SSAValue | None:
        """The value whose buffer it writes, if it has none of its own."""
        return self.arguments[-1] if "in_place" in self.attributes else None

    def write_into(self, destination: SSAValue) -> None:
        self.operands = [*self.inputs, destination]
        self.record(in_place=True)

    @property
    def body(self) -> tuple[Any, ...]:
        return self.content.data

    @body.setter
    def body(self, statements: Sequence[Any]) -> None:
        self.content = Body(tuple(statements))

    @property
    def boot(self) -> tuple[Any, ...]:
        """Loops that run once, before the first call."""
        found = self.attributes.get("boot")
        return found.data if isinstance(found, Body) else ()

    def fact(self, name: str, default: Any) -> Any:
        found = self.attributes.get(name)
        return found.data if isinstance(found, Plain) else default

    def record(self, **facts: Any) -> None:
        self.attributes.update({name: Plain.of(value) for name, value in facts.items()})


@irdl_op_definition
class ViewOp(IRDLOperation):
    name = "kernel.view"
    source = operand_def(TensorType)
    result = result_def(TensorType)
    traits = traits_def(Pure())


KERNEL = Dialect("kernel", [LayerOp, ViewOp], [Body])


def layer_for(operator: Operator, inputs: Sequence[SSAValue], result: SSAValue) -> LayerOp:
    """Constants move inside it."""
    operands, out = [nn.operand_of(value) for value in inputs], nn.operand_of(result)
    live = [value for value, operand in zip(inputs, operands) if operand.data is None]
    layer = LayerOp.of(live, result.type, nn.definition(operator, out, operands))
    layer.record(operator=operator.name, macs=operator.macs(out, *operands))
    return layer


def macs_of(op: nn.OperatorOp | LayerOp) -> int:
    if isinstance(op, LayerOp):
        return int(op.fact("macs", 0))
    return op.operator.macs(nn.operand_of(op.result), *map(nn.operand_of, op.inputs))


def copy_of(value: SSAValue, name: str) -> LayerOp:
    copy = layer_for(Reshape(nn.operand_of(value).shape), [value], value)
    copy.record(operator="copy", sources=(name,))
    return copy


def layers(module: ModuleOp) -> Iterator[LayerOp]:
    return (op for op in operations(module) if isinstance(op, LayerOp))


def root_of(value: SSAValue) -> SSAValue:
    """The value that owns the buffer which `value` lives in."""
    while True:
        op = value.owner
        host = (
            op.source if isinstance(op, ViewOp) else op.destination if isinstance(op, LayerOp) else shared_with(value)
        )
        if host is None:
            return value
        value = host


def only_for_layers(value: SSAValue) -> bool:
    """Whether a layer has this buffer to itself and only layers read it, so that its place and its type are free."""

    def read_by_layers(view: SSAValue) -> bool:
        users = (use.operation for use in view.uses)
        return all(read_by_layers(op.result) if isinstance(op, ViewOp) else isinstance(op, LayerOp) for op in users)

    return isinstance(value.owner, LayerOp) and value.owner.destination is None and read_by_layers(value)


def callers_of(module: ModuleOp) -> set[SSAValue]:
    """The values whose buffers belong to the caller."""
    return {root_of(value) for side in interface(module) for _, value in side}


def placed_in(layer: LayerOp) -> dict[str, tuple[str, int]]:
    """The memory and the offset of each of a layer's buffers that is not in the arena."""
    return {name: (memory, offset) for name, memory, offset in layer.fact("placed", ())}


def scratch_of(layer: LayerOp) -> dict[str, int]:
    """The bytes of each buffer in the arena that a lowered layer keeps to itself."""
    shared = {nn.RESULT, *map(nn.input_name, range(len(layer.inputs))), *placed_in(layer)}
    loops = (part for part in statements(layer.body) if isinstance(part, Shared))
    copies = {name: loop.threads for loop in loops for name in loop.private}
    own = (t for t in buffers(layer.body) if t.data is None and t.name not in shared)
    return {t.name: Shared.spacing(t) * copies[t.name] if t.name in copies else t.nbytes for t in own}

"""The xDSL types and attributes that the `nn` and `kernel` dialects share."""

from typing import Any, Self

from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    DictionaryAttr,
    Float16Type,
    Float32Type,
    Float64Type,
    FloatAttr,
    IntegerAttr,
    IntegerType,
    NoneAttr,
    Signedness,
    StringAttr,
    TensorType,
)
from xdsl.ir import Attribute, Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from edgewright.errors import Unsupported
from edgewright.ir import text
from edgewright.ir.elements import Element, boolean, f16, f32, f64
from edgewright.ir.operators import Operand, Quant
from edgewright.ir.tensors import Blob

_OTHER_TYPES: dict[Element, Attribute] = {
    f32: Float32Type(), f16: Float16Type(), f64: Float64Type(), boolean: IntegerType(1),
}  # fmt: skip


@irdl_attr_definition
class Plain(Data[Any]):
    """A number, string or tuple of them, written as in Python."""

    name = "nn.plain"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Any:
        with parser.in_angle_brackets():
            return text.literal(parser.parse_str_literal())

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_string_literal(ascii(self.data))

    @classmethod
    def of(cls, value: Any) -> Self:
        """NumPy's scalars and lists become Python's scalars and tuples, so that they print and compare alike."""

        def plain(item: Any) -> Any:
            item = item.tolist() if hasattr(item, "tolist") else item
            return tuple(map(plain, item)) if isinstance(item, list | tuple) else item

        return cls(plain(value))


@irdl_attr_definition
class Weights(Data[Blob]):
    """A handle to constant data, which stays out of the printed IR."""

    name = "nn.weights"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Blob:
        with parser.in_angle_brackets():
            return Blob.named(parser.parse_str_literal())

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_string_literal(self.data.digest)


def plain_value(attribute: Attribute) -> Any:
    """What one of MLIR's own simple attributes holds, as Python has it."""
    match attribute:
        case Plain() | StringAttr():
            return attribute.data
        case IntegerAttr() | FloatAttr():
            value = attribute.value.data
            return bool(value) if attribute.type == IntegerType(1) else value
        case ArrayAttr():
            return tuple(map(plain_value, attribute))
        case DenseArrayBase():
            return tuple(attribute.get_values())
        case DictionaryAttr():
            return {name: plain_value(value) for name, value in attribute.data.items()}
    raise Unsupported(f"{attribute} is not a number, a string or an array of them")


def type_of(operand: Operand) -> TensorType[Any]:
    element, quant = operand.element, operand.quant
    signedness = Signedness.SIGNED if element.signed else Signedness.UNSIGNED
    encoding = NoneAttr() if quant is None else Plain((quant.scales, quant.zero_points, quant.axis))
    return TensorType(_OTHER_TYPES.get(element) or IntegerType(element.bits, signedness), operand.shape, encoding)


def operand_from(type: Attribute, data: Blob | None = None) -> Operand:
    if not isinstance(type, TensorType):
        raise Unsupported(f"{type} is no tensor")
    stored = type.element_type
    if isinstance(stored, IntegerType) and stored.bitwidth > 1:
        element = Element(stored.bitwidth, stored.signedness.data == Signedness.SIGNED)
    else:
        element = next(element for element, other in _OTHER_TYPES.items() if other.name == stored.name)
    quant = Quant(*type.encoding.data) if isinstance(type.encoding, Plain) else None
    return Operand(type.get_shape(), element, quant, data)

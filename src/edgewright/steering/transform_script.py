"""A schedule in MLIR's transform dialect. Its handles are layers, and its operations become pins."""

from pathlib import Path
from typing import Any, ClassVar, Self

from xdsl.dialects import transform
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Dialect, Operation, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, var_operand_def, var_result_def
from xdsl.parser import Parser, UnresolvedOperand

from edgewright.errors import InputError, Unsupported
from edgewright.ir.attributes import Plain, plain_value
from edgewright.ir.pins import Entries, Schedule
from edgewright.steering.mlir_files import read_mlir
from edgewright.steering.schedules import entries_for


class _Spelled(IRDLOperation):
    """An operation whose short form xDSL cannot read. They all are operands and named lists, and then types."""

    LISTS: ClassVar[tuple[str, ...]] = ()
    handles = var_operand_def()
    made = var_result_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands, fields = list[UnresolvedOperand](), dict[str, Any]()
        while not parser.parse_optional_punctuation(":"):
            if (operand := parser.parse_optional_unresolved_operand()) is not None:
                operands.append(operand)
            elif (text := parser.parse_optional_str_literal()) is not None:
                fields["name"] = Plain(text)
            elif parser.parse_optional_keyword("attributes"):
                fields["op_attrs"] = parser.parse_attribute()
            elif word := next(filter(parser.parse_optional_keyword, cls.LISTS), None):
                parser.parse_optional_punctuation("=")
                fields[word] = Plain(
                    tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer))
                )
            elif not parser.parse_optional_keyword("in") and not parser.parse_optional_punctuation("="):
                parser.raise_error(f"this form of {cls.name} is not supported")
        taken: list[Any]
        if cls is _Annotate:
            taken, given = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type), []
        else:
            signature = parser.parse_function_type()
            taken, given = list(signature.inputs), list(signature.outputs)
        resolved = parser.resolve_operands(operands, taken, parser.pos)
        return cls.create(operands=resolved, properties=fields, result_types=given)


@irdl_op_definition
class _Match(_Spelled):
    name = "transform.structured.match"


@irdl_op_definition
class _Tile(_Spelled):
    name = "transform.structured.tile_using_for"
    LISTS: ClassVar = ("tile_sizes", "interchange")


@irdl_op_definition
class _Interchange(_Spelled):
    name = "transform.structured.interchange"
    LISTS: ClassVar = ("iterator_interchange",)


@irdl_op_definition
class _Annotate(_Spelled):
    name = "transform.annotate"


@irdl_op_definition
class _Constant(_Spelled):
    name = "transform.param.constant"

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parser.parse_attribute()
        parser.parse_punctuation("->")
        return cls.create(properties={"value": value}, result_types=[parser.parse_type()])


_ENTRY = "__transform_main"
_OURS: list[type[Operation]] = [_Match, _Tile, _Interchange, _Annotate, _Constant]
_FRAMES = ModuleOp, transform.NamedSequenceOp, transform.SequenceOp, transform.YieldOp
_KINDS: dict[str, tuple[type, str]] = {
    "name": (str, "a string"),
    "op_attrs": (dict, 'a dictionary, as in {layer = "conv1"}'),
    **dict.fromkeys(("static_sizes", *_Tile.LISTS, *_Interchange.LISTS), (tuple, "a list of numbers")),
}
_DIALECT = Dialect("transform", [*_OURS, *_FRAMES[1:]], list(transform.Transform.attributes))


def _fields(op: Operation) -> dict[str, Any]:
    """The generic form can give any attribute any kind of value."""
    fields = {name: plain_value(value) for name, value in (op.attributes | op.properties).items()}
    for name, (kind, wanted) in _KINDS.items():
        if name in fields and not isinstance(fields[name], kind):
            raise InputError(f"in {op.name}, {name} is {fields[name]!r}: make it {wanted}")
    return fields


def _pins(op: Operation, fields: dict[str, Any], values: dict[SSAValue, Any]) -> dict[str, Any]:
    if isinstance(op, _Annotate):
        return {fields.get("name", ""): values.get(op.operands[1]) if len(op.operands) > 1 else True}
    sizes = fields.get("tile_sizes") or fields.get("static_sizes") or ()
    order = fields.get("interchange") or fields.get("iterator_interchange")
    pins = {"tiles": {position: size for position, size in enumerate(sizes) if size}, "order": order}
    return {name: value for name, value in pins.items() if value}


def _entry(module: ModuleOp) -> Operation:
    sequences = [op for op in module.walk() if isinstance(op, transform.NamedSequenceOp)]
    if not all(isinstance(op.properties.get("sym_name"), StringAttr) for op in sequences):
        raise InputError(f"a sequence lacks its name: call the one to run @{_ENTRY}")
    named = {op.sym_name.data: op for op in sequences}
    if len(named) > 1 and _ENTRY not in named:
        raise InputError(f"it has several sequences: call the one to run @{_ENTRY}")
    return named.get(_ENTRY, module)


def _schedule(module: ModuleOp) -> list[tuple[str | int, Entries]]:
    layers, values, schedule = dict[SSAValue, str | int](), dict[SSAValue, Any](), []
    tiles: dict[SSAValue, dict[int, int]] = {}  # that a handle has been cut into already
    for op in (op for op in _entry(module).walk() if not isinstance(op, _FRAMES)):
        if not isinstance(op, _Spelled):
            raise InputError(f"{op.name} has no place in a schedule")
        fields = _fields(op)
        if isinstance(op, _Constant):
            values |= dict.fromkeys(op.results, fields.get("value"))
        elif isinstance(op, _Match):
            wanted = fields.get("op_attrs", {"layer": "*"})
            if set(wanted) != {"layer"} or not isinstance(wanted["layer"], str | int) or fields.keys() - {"op_attrs"}:
                raise InputError('a match takes one attribute, as in attributes {layer = "conv1"} or {layer = 3}')
            layers |= dict.fromkeys(op.results, wanted["layer"])
        elif not op.operands or op.operands[0] not in layers:
            raise InputError(f"{op.name} takes a layer that was matched, and not a loop or the whole model")
        else:
            layer = layers[op.operands[0]]
            layers |= dict.fromkeys(op.results[:1], layer)
            pins, earlier = _pins(op, fields, values), tiles.get(op.operands[0], {})
            if isinstance(op, _Tile) and "tiles" in pins:
                if earlier.keys() & pins["tiles"]:
                    raise InputError("a loop can be cut once: give it one size")
                pins["tiles"] = earlier = earlier | pins["tiles"]
            tiles |= dict.fromkeys(op.results[:1], earlier)
            schedule.append((layer, entries_for(layer, pins)))
    return schedule


def read_script(path: Path) -> Schedule:
    module = read_mlir(path, [_DIALECT])
    try:
        if schedule := _schedule(module):
            return tuple(schedule)
        raise InputError("it pins nothing: docs/schedules.md shows a script")
    except (InputError, Unsupported) as problem:
        raise InputError(f"{path}: {problem}") from None

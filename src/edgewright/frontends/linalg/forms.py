"""The custom forms of the operations that are imported. Each is read into what the generic form would give."""

from typing import Any

from edgewright.frontends.linalg.program import DYNAMIC, Block, Module, Op, Type
from edgewright.frontends.linalg.syntax import Form, Parser
from edgewright.frontends.linalg.tokens import unquoted


def parse(name: str, text: str) -> Module:
    parser = Parser(name, text, _FORMS)
    try:
        return parser.module()
    except (ValueError, ArithmeticError, LookupError, RecursionError):  # from a literal, or a list of the wrong length
        raise parser.unexpected("well-formed MLIR") from None


def _typed_values(p: Parser, op: Op) -> list[Type]:
    values, declared = p.values(), []
    if values:
        p.colon(op)
        declared = p.several(p.type)
    if len(values) != len(declared):
        raise p.unexpected("one type for each value")
    op.operands += values
    op.operand_types += declared
    return declared


def _mixed(p: Parser, op: Op, key: str) -> None:
    def item() -> int:
        if not p.token.startswith("%"):
            return int("-" * p.took("-") + p.next())
        op.operands.append(p.value())
        return DYNAMIC

    op.attributes[key] = p.between("[", item, "]")


def _last_type(p: Parser, op: Op) -> None:
    """The end of most forms: `: type`, `: type to type`, or `: (types) -> type`."""
    p.colon(op)
    if p.token == "(":
        op.operand_types, op.result_types = p.signature()
        return
    op.result_types = [p.several(p.type)[-1 if op.name == "arith.select" else 0]]
    if p.took("to") or p.took("into"):
        op.operand_types, op.result_types = op.result_types, [p.type()]


def _module(p: Parser, op: Op) -> None:
    if p.token.startswith("@"):
        p.next()
    op.attributes = p.dictionary() if p.took("attributes") else {}
    op.regions = [p.region()]


def _function(p: Parser, op: Op) -> None:
    if p.token in ("private", "public", "nested"):
        op.attributes["sym_visibility"] = p.next()
    op.attributes["sym_name"] = unquoted(p.next().removeprefix("@"))
    facts: list[dict[str, Any]] = []
    arguments = p.between("(", lambda: p.argument(facts) if p.token[:1] == "%" else ("", p.type()), ")")
    results: list[tuple[Type, dict[str, Any]]] = []
    if p.took("->"):
        listed = p.token == "("
        results = p.between("(", lambda: (p.type(), p.dictionary()), ")") if listed else [(p.type(), {})]
    op.attributes |= p.dictionary() if p.took("attributes") else {}
    op.attributes["function_type"] = [kind for _, kind in arguments], [kind for kind, _ in results]
    op.attributes |= {"arg_attrs": facts, "res_attrs": [own for _, own in results]}
    op.regions = [p.region(arguments) if p.token == "{" else Block()]


def _call(p: Parser, op: Op) -> None:
    op.attributes["callee"] = p.attribute()
    op.operands = p.between("(", p.value, ")")
    _last_type(p, op)


def _ending(p: Parser, op: Op) -> None:
    if op.name == "scf.condition":
        op.operands, op.operand_types = p.between("(", p.value, ")"), [Type("i1")]
    op.attributes = p.dictionary()
    _typed_values(p, op)


def _rest_of_line(p: Parser, op: Op) -> None:
    p.skip_to(p.text.index("\n", p.start))


def _assert(p: Parser, op: Op) -> None:
    op.operands = [p.value()]
    p.expect(",")
    op.attributes = {"msg": p.attribute()} | p.dictionary()


def _constant(p: Parser, op: Op) -> None:
    op.attributes = p.dictionary()
    op.attributes["value"], declared = p.literal()
    op.result_types = [declared]


def _plain(p: Parser, op: Op) -> None:
    """Operands, then flags that only allow more than is needed, then types."""
    if compares := op.name in ("arith.cmpi", "arith.cmpf"):
        op.attributes["predicate"] = unquoted(p.next())
        p.expect(",")
    op.operands = p.values()
    while p.took("overflow") or p.took("fastmath"):
        p.enclosed()
    _last_type(p, op)
    if compares:
        op.operand_types, op.result_types = op.result_types, [Type("i1", op.result_types[0].sizes)]
    elif op.name == "tensor.dim":
        op.result_types = [Type("index")]
    elif op.name.endswith("_extended"):
        op.result_types *= 2


def _apply(p: Parser, op: Op) -> None:
    op.attributes["map"], op.operands = p.attribute(), p.between("(", p.value, ")")
    op.operands += p.between("[", p.value, "]") if p.token == "[" else []
    op.attributes |= p.dictionary()
    op.result_types = [Type("index")]


def _index(p: Parser, op: Op) -> None:
    op.attributes["dim"] = int(p.next())
    _last_type(p, op)


def _structured(p: Parser, op: Op) -> None:
    payload = None
    if op.name in ("linalg.map", "linalg.reduce") and p.took("{"):
        payload = Op(p.next(), op.line, ["%payload"], attributes=p.dictionary())
        p.expect("}")
    _clauses(p, op)
    for keyword in "ins", "outs":
        declared = []
        if p.took(keyword):
            p.expect("(")
            declared = _typed_values(p, op)
            p.expect(")")
    op.result_types = declared
    if p.took("attrs"):
        p.expect("=")
        op.attributes |= p.dictionary()
    if op.name == "linalg.generic":
        op.regions = [p.region()]
    _clauses(p, op)
    if payload is not None:
        op.regions = [_short_body(op, payload)]
    elif p.token == "(":
        op.regions = [p.region(p.between("(", p.argument, ")"))]
    if p.took("->"):
        op.result_types = p.result_types()


def _clauses(p: Parser, op: Op) -> None:
    while p.token in ("dimensions", "permutation", "indexing_maps", "kind"):
        key = p.next()
        p.expect("=")
        op.attributes[key] = p.attribute()
    op.attributes |= p.dictionary()


def _empty(p: Parser, op: Op) -> None:
    op.operands = p.between("(", p.value, ")")
    _last_type(p, op)


def _pad(p: Parser, op: Op) -> None:
    op.operands = [p.value()]
    p.took("nofold")
    for side in "low", "high":
        p.expect(side)
        _mixed(p, op, f"static_{side}")
    _generate(p, op)


def _generate(p: Parser, op: Op) -> None:
    op.operands += p.values()
    op.regions = [p.region()]
    _last_type(p, op)


def _regroup(p: Parser, op: Op) -> None:
    op.operands, op.attributes["reassociation"] = [p.value()], p.attribute()
    if p.took("output_shape"):
        _mixed(p, op, "static_output_shape")
    _last_type(p, op)


def _reshape(p: Parser, op: Op) -> None:
    op.operands = [p.value(), *p.between("(", p.value, ")")]
    _last_type(p, op)


def _part(p: Parser, op: Op) -> None:
    """An element or a slice, taken out or put in."""
    op.operands = [p.value()]
    if p.took("into"):
        op.operands.append(p.value())
    if op.name.endswith("slice"):
        for key in "offsets", "sizes", "strides":
            _mixed(p, op, f"static_{key}")
    else:
        op.operands += p.between("[", p.value, "]")
    _last_type(p, op)
    if op.name == "tensor.extract":
        op.operand_types, op.result_types = op.result_types, [Type(op.result_types[0].element)]


def _concat(p: Parser, op: Op) -> None:
    p.expect("dim")
    (op.attributes["dim"],) = p.between("(", p.attribute, ")")
    _plain(p, op)


def _carried(p: Parser, op: Op) -> list[str]:
    def pair() -> str:
        name = p.value()
        p.expect("=")
        op.operands.append(p.value())
        return name

    return p.between("(", pair, ")") if p.token == "(" else []


def _for(p: Parser, op: Op) -> None:
    counter = p.value()
    for word in "=", "to", "step":
        p.expect(word)
        op.operands.append(p.value())
    names = _carried(p, op) if p.took("iter_args") else []
    op.result_types = p.result_types() if p.took("->") else []
    arguments = [(counter, p.type() if p.took(":") else Type("index"))]
    op.regions = [p.region([*arguments, *zip(names, op.result_types, strict=True)])]
    op.attributes = p.dictionary()


def _if(p: Parser, op: Op) -> None:
    op.operands, op.result_types = [p.value()], p.result_types() if p.took("->") else []
    op.regions = [p.region(), p.region() if p.took("else") else Block()]
    op.attributes = p.dictionary()


def _while(p: Parser, op: Op) -> None:
    names = _carried(p, op)
    _last_type(p, op)
    op.regions = [p.region(list(zip(names, op.operand_types, strict=True)))]
    p.expect("do")
    op.regions.append(p.region())
    op.attributes = p.dictionary() if p.took("attributes") else {}


def _short_body(op: Op, payload: Op) -> Block:
    """The region that `linalg.map { arith.addf }` stands for. A reduction gives the operation its result first."""
    declared = op.operand_types if op.name == "linalg.reduce" else op.operand_types[:-1]
    arguments = [(f"%payload {n}", Type(kind.element)) for n, kind in enumerate(declared)]
    names = [name for name, _ in arguments]
    payload.operands = names[-1:] + names[:-1] if op.name == "linalg.reduce" else names
    payload.result_types = [Type(op.operand_types[-1].element)]
    return Block(arguments, [payload, Op("linalg.yield", op.line, operands=payload.results)])


# By an operation's name, or else by its dialect's.
_FORMS: dict[str, Form] = {
    name: form
    for form, names in {
        _module: "builtin.module",
        _function: "func.func",
        _call: "func.call",
        _ending: "func.return linalg.yield tensor.yield scf.yield scf.condition",
        _rest_of_line: "ml_program.global",  # torch-mlir declares a seed that nothing uses
        _assert: "cf.assert",
        _constant: "arith.constant",
        _plain: "arith math builtin.unrealized_conversion_cast tensor.cast tensor.bitcast tensor.dim "
        "tensor.splat tensor.from_elements",
        _apply: "affine.apply",
        _index: "linalg.index",
        _structured: "linalg",
        _empty: "tensor.empty",
        _pad: "tensor.pad",
        _generate: "tensor.generate",
        _regroup: "tensor.expand_shape tensor.collapse_shape",
        _reshape: "tensor.reshape",
        _part: "tensor.extract tensor.insert tensor.extract_slice tensor.insert_slice",
        _concat: "tensor.concat",
        _for: "scf.for",
        _if: "scf.if",
        _while: "scf.while",
    }.items()
    for name in names.split()
}

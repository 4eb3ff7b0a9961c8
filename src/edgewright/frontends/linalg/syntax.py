"""Parsing operations, in MLIR's generic form and in the custom forms of the dialects that are imported."""

import re
from collections.abc import Callable
from typing import Any

from edgewright.frontends.linalg.program import DYNAMIC, MAX_OPS, Block, Module, Op, Type
from edgewright.frontends.linalg.tokens import STRING, Tokens, unquoted

_RESOURCE = re.compile(rf'({STRING}|(?<![\w$.-])[\w$.-]++)\s*:\s*"0x[0-9A-Fa-f]{{8}}([0-9A-Fa-f]*+)"')  # after 4 bytes
_SHORT_NAMES = {
    "module": "builtin.module",
    "unrealized_conversion_cast": "builtin.unrealized_conversion_cast",
    "return": "func.return",
    "call": "func.call",
}
_MAX_RESULTS = 4096


def parse(name: str, text: str) -> Module:
    parser = _Parser(name, text)
    try:
        return parser.module()
    except (ValueError, ArithmeticError, LookupError, RecursionError):  # from a literal, or a list of the wrong length
        raise parser.unexpected("well-formed MLIR") from None


class _Parser(Tokens):
    _count = 0

    def module(self) -> Module:
        ops, locations = [], {}
        while self.token not in ("", "{-#"):
            if self.token[0] not in "#!":
                ops.append(self._op())
                continue
            alias = self.next()
            self.expect("=")
            if self.token == "loc":
                locations[alias] = self._location()
            else:
                self.aliases[alias] = self.type() if alias[0] == "!" else self.attribute()
        resources = {unquoted(key): data for key, data in _RESOURCE.findall(self.text, self.end)}
        functions = (op for outer in ops for op in outer.walk() if op.name == "func.func")
        return Module(self.name, {str(op.attributes.get("sym_name")): op for op in functions}, resources, locations)

    def _location(self) -> str:
        return self.enclosed() if self.took("loc") else ""

    def _value(self) -> str:
        if not self.token.startswith("%"):
            raise self.unexpected("a value")
        return self.next().removesuffix("#0")

    def _values(self) -> list[str]:
        return self.several(self._value) if self.token.startswith("%") else []

    def _results(self) -> list[str]:
        name, count = self._value(), int(self.next()) if self.took(":") else 1
        if count > _MAX_RESULTS:
            raise self.refusal(f"an operation has more than {_MAX_RESULTS:,} results")
        return [f"{name}#{n}" if n else name for n in range(count)]

    def _op(self) -> Op:
        self._count += 1
        if self._count > MAX_OPS:
            raise self.refusal(f"the file has more than {MAX_OPS:,} operations")
        op = Op("", self.line)
        if self.token.startswith("%"):
            op.results = [name for group in self.several(self._results) for name in group]
            self.expect("=")
        if self.token.startswith('"'):
            op.name = unquoted(self.next())
            self._generic_form(op)
        else:
            op.name = _SHORT_NAMES.get(self.token, self.token)
            form = _FORMS.get(op.name) or _FORMS.get(op.name.partition(".")[0])
            if "." not in op.name:
                raise self.unexpected("an operation")
            if form is None:
                raise self.refusal(f"the operation {op.name[:60]} is not supported")
            self.next()
            form(self, op)
        op.location = self._location()
        return op

    def _generic_form(self, op: Op) -> None:
        op.operands = self.between("(", self._value, ")")
        if self.took("<"):
            op.attributes = self.dictionary()
            self.expect(">")
        op.regions = self.between("(", self._region, ")") if self.token == "(" else []
        self._colon(op)
        op.operand_types, op.result_types = self.signature()

    def _colon(self, op: Op) -> None:
        op.attributes |= self.dictionary()
        self.expect(":")

    def _argument(self, attributes: list[dict[str, Any]] | None = None) -> tuple[str, Type]:
        name = self._value()
        self.expect(":")
        declared = self.type()
        if attributes is not None:
            attributes.append(self.dictionary())
        self._location()
        return name, declared

    def _region(self, arguments: list[tuple[str, Type]] | None = None) -> Block:
        block = Block(arguments or [])
        self.expect("{")
        if self.token.startswith("^"):
            self.next()
            block.arguments = self.between("(", self._argument, ")") if self.token == "(" else []
            self.expect(":")
        with self.nested():
            while not self.took("}"):
                if self.token.startswith("^"):
                    raise self.refusal("a region of several blocks is not supported")
                block.ops.append(self._op())
        return block

    def _typed_values(self, op: Op) -> list[Type]:
        values, declared = self._values(), []
        if values:
            self._colon(op)
            declared = self.several(self.type)
        if len(values) != len(declared):
            raise self.unexpected("one type for each value")
        op.operands += values
        op.operand_types += declared
        return declared

    def _mixed(self, op: Op, key: str) -> None:
        def item() -> int:
            if not self.token.startswith("%"):
                return int("-" * self.took("-") + self.next())
            op.operands.append(self._value())
            return DYNAMIC

        op.attributes[key] = self.between("[", item, "]")

    def _last_type(self, op: Op) -> None:
        """The end of most forms: `: type`, `: type to type`, or `: (types) -> type`."""
        self._colon(op)
        if self.token == "(":
            op.operand_types, op.result_types = self.signature()
            return
        op.result_types = [self.several(self.type)[-1 if op.name == "arith.select" else 0]]
        if self.took("to") or self.took("into"):
            op.operand_types, op.result_types = op.result_types, [self.type()]

    def _module(self, op: Op) -> None:
        if self.token.startswith("@"):
            self.next()
        op.attributes = self.dictionary() if self.took("attributes") else {}
        op.regions = [self._region()]

    def _function(self, op: Op) -> None:
        if self.token in ("private", "public", "nested"):
            op.attributes["sym_visibility"] = self.next()
        op.attributes["sym_name"] = unquoted(self.next().removeprefix("@"))
        facts: list[dict[str, Any]] = []
        arguments = self.between(
            "(", lambda: self._argument(facts) if self.token[:1] == "%" else ("", self.type()), ")"
        )
        results: list[tuple[Type, dict[str, Any]]] = []
        if self.took("->"):
            listed = self.token == "("
            results = (
                self.between("(", lambda: (self.type(), self.dictionary()), ")") if listed else [(self.type(), {})]
            )
        op.attributes |= self.dictionary() if self.took("attributes") else {}
        op.attributes["function_type"] = [kind for _, kind in arguments], [kind for kind, _ in results]
        op.attributes |= {"arg_attrs": facts, "res_attrs": [own for _, own in results]}
        op.regions = [self._region(arguments) if self.token == "{" else Block()]

    def _call(self, op: Op) -> None:
        op.attributes["callee"] = self.attribute()
        op.operands = self.between("(", self._value, ")")
        self._last_type(op)

    def _ending(self, op: Op) -> None:
        if op.name == "scf.condition":
            op.operands, op.operand_types = self.between("(", self._value, ")"), [Type("i1")]
        op.attributes = self.dictionary()
        self._typed_values(op)

    def _rest_of_line(self, op: Op) -> None:
        self.skip_to(self.text.index("\n", self.start))

    def _assert(self, op: Op) -> None:
        op.operands = [self._value()]
        self.expect(",")
        op.attributes = {"msg": self.attribute()} | self.dictionary()

    def _constant(self, op: Op) -> None:
        op.attributes = self.dictionary()
        op.attributes["value"], declared = self.literal()
        op.result_types = [declared]

    def _plain(self, op: Op) -> None:
        """Operands, then flags that only allow more than is needed, then types."""
        if compares := op.name in ("arith.cmpi", "arith.cmpf"):
            op.attributes["predicate"] = unquoted(self.next())
            self.expect(",")
        op.operands = self._values()
        while self.took("overflow") or self.took("fastmath"):
            self.enclosed()
        self._last_type(op)
        if compares:
            op.operand_types, op.result_types = op.result_types, [Type("i1", op.result_types[0].sizes)]
        elif op.name == "tensor.dim":
            op.result_types = [Type("index")]
        elif op.name.endswith("_extended"):
            op.result_types *= 2

    def _apply(self, op: Op) -> None:
        op.attributes["map"], op.operands = self.attribute(), self.between("(", self._value, ")")
        op.operands += self.between("[", self._value, "]") if self.token == "[" else []
        op.attributes |= self.dictionary()
        op.result_types = [Type("index")]

    def _index(self, op: Op) -> None:
        op.attributes["dim"] = int(self.next())
        self._last_type(op)

    def _structured(self, op: Op) -> None:
        payload = None
        if op.name in ("linalg.map", "linalg.reduce") and self.took("{"):
            payload = Op(self.next(), op.line, ["%payload"], attributes=self.dictionary())
            self.expect("}")
        self._clauses(op)
        for keyword in "ins", "outs":
            declared = []
            if self.took(keyword):
                self.expect("(")
                declared = self._typed_values(op)
                self.expect(")")
        op.result_types = declared
        if self.took("attrs"):
            self.expect("=")
            op.attributes |= self.dictionary()
        if op.name == "linalg.generic":
            op.regions = [self._region()]
        self._clauses(op)
        if payload is not None:
            op.regions = [_short_body(op, payload)]
        elif self.token == "(":
            op.regions = [self._region(self.between("(", self._argument, ")"))]
        if self.took("->"):
            op.result_types = self.result_types()

    def _clauses(self, op: Op) -> None:
        while self.token in ("dimensions", "permutation", "indexing_maps", "kind"):
            key = self.next()
            self.expect("=")
            op.attributes[key] = self.attribute()
        op.attributes |= self.dictionary()

    def _empty(self, op: Op) -> None:
        op.operands = self.between("(", self._value, ")")
        self._last_type(op)

    def _pad(self, op: Op) -> None:
        op.operands = [self._value()]
        self.took("nofold")
        for side in "low", "high":
            self.expect(side)
            self._mixed(op, f"static_{side}")
        self._generate(op)

    def _generate(self, op: Op) -> None:
        op.operands += self._values()
        op.regions = [self._region()]
        self._last_type(op)

    def _regroup(self, op: Op) -> None:
        op.operands, op.attributes["reassociation"] = [self._value()], self.attribute()
        if self.took("output_shape"):
            self._mixed(op, "static_output_shape")
        self._last_type(op)

    def _reshape(self, op: Op) -> None:
        op.operands = [self._value(), *self.between("(", self._value, ")")]
        self._last_type(op)

    def _part(self, op: Op) -> None:
        """An element or a slice, taken out or put in."""
        op.operands = [self._value()]
        if self.took("into"):
            op.operands.append(self._value())
        if op.name.endswith("slice"):
            for key in "offsets", "sizes", "strides":
                self._mixed(op, f"static_{key}")
        else:
            op.operands += self.between("[", self._value, "]")
        self._last_type(op)
        if op.name == "tensor.extract":
            op.operand_types, op.result_types = op.result_types, [Type(op.result_types[0].element)]

    def _concat(self, op: Op) -> None:
        self.expect("dim")
        (op.attributes["dim"],) = self.between("(", self.attribute, ")")
        self._plain(op)

    def _carried(self, op: Op) -> list[str]:
        def pair() -> str:
            name = self._value()
            self.expect("=")
            op.operands.append(self._value())
            return name

        return self.between("(", pair, ")") if self.token == "(" else []

    def _for(self, op: Op) -> None:
        counter = self._value()
        for word in "=", "to", "step":
            self.expect(word)
            op.operands.append(self._value())
        names = self._carried(op) if self.took("iter_args") else []
        op.result_types = self.result_types() if self.took("->") else []
        arguments = [(counter, self.type() if self.took(":") else Type("index"))]
        op.regions = [self._region([*arguments, *zip(names, op.result_types, strict=True)])]
        op.attributes = self.dictionary()

    def _if(self, op: Op) -> None:
        op.operands, op.result_types = [self._value()], self.result_types() if self.took("->") else []
        op.regions = [self._region(), self._region() if self.took("else") else Block()]
        op.attributes = self.dictionary()

    def _while(self, op: Op) -> None:
        names = self._carried(op)
        self._last_type(op)
        op.regions = [self._region(list(zip(names, op.operand_types, strict=True)))]
        self.expect("do")
        op.regions.append(self._region())
        op.attributes = self.dictionary() if self.took("attributes") else {}


def _short_body(op: Op, payload: Op) -> Block:
    """The region that `linalg.map { arith.addf }` stands for. A reduction gives the operation its result first."""
    declared = op.operand_types if op.name == "linalg.reduce" else op.operand_types[:-1]
    arguments = [(f"%payload {n}", Type(kind.element)) for n, kind in enumerate(declared)]
    names = [name for name, _ in arguments]
    payload.operands = names[-1:] + names[:-1] if op.name == "linalg.reduce" else names
    payload.result_types = [Type(op.operand_types[-1].element)]
    return Block(arguments, [payload, Op("linalg.yield", op.line, operands=payload.results)])


# By an operation's name, or else by its dialect's.
_FORMS: dict[str, Callable[[_Parser, Op], None]] = {
    name: form
    for form, names in {
        _Parser._module: "builtin.module",
        _Parser._function: "func.func",
        _Parser._call: "func.call",
        _Parser._ending: "func.return linalg.yield tensor.yield scf.yield scf.condition",
        _Parser._rest_of_line: "ml_program.global",  # torch-mlir declares a seed that nothing uses
        _Parser._assert: "cf.assert",
        _Parser._constant: "arith.constant",
        _Parser._plain: "arith math builtin.unrealized_conversion_cast tensor.cast tensor.bitcast tensor.dim "
        "tensor.splat tensor.from_elements",
        _Parser._apply: "affine.apply",
        _Parser._index: "linalg.index",
        _Parser._structured: "linalg",
        _Parser._empty: "tensor.empty",
        _Parser._pad: "tensor.pad",
        _Parser._generate: "tensor.generate",
        _Parser._regroup: "tensor.expand_shape tensor.collapse_shape",
        _Parser._reshape: "tensor.reshape",
        _Parser._part: "tensor.extract tensor.insert tensor.extract_slice tensor.insert_slice",
        _Parser._concat: "tensor.concat",
        _Parser._for: "scf.for",
        _Parser._if: "scf.if",
        _Parser._while: "scf.while",
    }.items()
    for name in names.split()
}

"""Parsing the structure of a file, and operations in MLIR's generic form."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from edgewright.frontends.linalg.program import MAX_OPS, Block, Module, Op, Type
from edgewright.frontends.linalg.tokens import STRING, Tokens, unquoted

_RESOURCE = re.compile(rf'({STRING}|(?<![\w$.-])[\w$.-]++)\s*:\s*"0x[0-9A-Fa-f]{{8}}([0-9A-Fa-f]*+)"')  # after 4 bytes
_SHORT_NAMES = {
    "module": "builtin.module",
    "unrealized_conversion_cast": "builtin.unrealized_conversion_cast",
    "return": "func.return",
    "call": "func.call",
}
_MAX_RESULTS = 4096


Form = Callable[["Parser", Op], None]  # reads what follows an operation's name


class Parser(Tokens):
    def __init__(self, name: str, text: str, forms: Mapping[str, Form]) -> None:
        super().__init__(name, text)
        self._forms, self._count = forms, 0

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

    def value(self) -> str:
        if not self.token.startswith("%"):
            raise self.unexpected("a value")
        return self.next().removesuffix("#0")

    def values(self) -> list[str]:
        return self.several(self.value) if self.token.startswith("%") else []

    def _results(self) -> list[str]:
        name, count = self.value(), int(self.next()) if self.took(":") else 1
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
            form = self._forms.get(op.name) or self._forms.get(op.name.partition(".")[0])
            if "." not in op.name:
                raise self.unexpected("an operation")
            if form is None:
                raise self.refusal(f"the operation {op.name[:60]} is not supported")
            self.next()
            form(self, op)
        op.location = self._location()
        return op

    def _generic_form(self, op: Op) -> None:
        op.operands = self.between("(", self.value, ")")
        if self.took("<"):
            op.attributes = self.dictionary()
            self.expect(">")
        op.regions = self.between("(", self.region, ")") if self.token == "(" else []
        self.colon(op)
        op.operand_types, op.result_types = self.signature()

    def colon(self, op: Op) -> None:
        op.attributes |= self.dictionary()
        self.expect(":")

    def argument(self, attributes: list[dict[str, Any]] | None = None) -> tuple[str, Type]:
        name = self.value()
        self.expect(":")
        declared = self.type()
        if attributes is not None:
            attributes.append(self.dictionary())
        self._location()
        return name, declared

    def region(self, arguments: list[tuple[str, Type]] | None = None) -> Block:
        block = Block(arguments or [])
        self.expect("{")
        if self.token.startswith("^"):
            self.next()
            block.arguments = self.between("(", self.argument, ")") if self.token == "(" else []
            self.expect(":")
        with self.nested():
            while not self.took("}"):
                if self.token.startswith("^"):
                    raise self.refusal("a region of several blocks is not supported")
                block.ops.append(self._op())
        return block

"""Parsing MLIR's generic form, as jaxlib prints it for a module that it has verified."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from edgewright.errors import ModelError
from edgewright.frontends.stablehlo.program import MAX_OPS, Argument, Literal, Module, Op, Region, Type
from edgewright.ir.graph import MAX_NESTING

Item = TypeVar("Item")

_STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_TOKEN = re.compile(rf"\s*({_STRING}|->|[%#!@^]?[\w$.+-]+(?:#\d+)?|\S|\Z)")
_BRACKET = re.compile(rf"{_STRING}|->|[<>()]")
_TENSOR = re.compile(r"((?:(?:\d+|\?|\*)x)*+)(.*?)(?:, #(?:stablehlo.bounds<(.*)>|.*))?", re.DOTALL)
_RESOURCE = re.compile(r'^ +"?([^\s"]+)"?: "0x[0-9A-F]{8}([0-9A-F]*+)"', re.MULTILINE)  # the alignment comes first
_ENDINGS = ("func.return", "stablehlo.return")


def _unquoted(token: str) -> str:
    if not token.startswith('"'):
        return token
    pattern = rb"\\([0-9A-Fa-f]{2})|\\(.)"
    return re.sub(pattern, lambda m: m[2] or bytes([int(m[1], 16)]), token[1:-1].encode()).decode(errors="replace")


class _Parser:
    def __init__(self, name: str, text: str) -> None:
        self._name, self._text = name, text
        self._token, self._end, self._depth, self._count = "", 0, 0, 0
        self._types: dict[str, Type] = {}
        self._resources = dict(_RESOURCE.findall(text.partition("\n{-#\n")[2]))
        self._next()

    def _error(self, problem: str) -> ModelError:
        return ModelError(f"{self._name} cannot be compiled: {problem}")

    def _next(self) -> str:
        token, found = self._token, _TOKEN.match(self._text, self._end)
        assert found
        self._token, self._end = found[1], found.end()
        return token

    def _took(self, token: str) -> bool:
        return self._token == token and bool(self._next())

    def _expect(self, *tokens: str) -> None:
        for token in tokens:
            if not self._took(token):
                near = self._text[max(self._end - 60, 0) : self._end + 20].strip()
                raise self._error(f"it uses MLIR that StableHLO does not, near {near!r}. Export it as StableHLO alone.")

    def _list(self, opening: str, item: Callable[[], Item], closing: str) -> list[Item]:
        self._expect(opening)
        items = [] if self._token == closing else [item()]
        while self._took(","):
            items.append(item())
        self._expect(closing)
        return items

    def _enclosed(self) -> str:
        """The text inside the bracket that is the current token."""
        start, depth = self._end, 1
        for found in _BRACKET.finditer(self._text, start):
            if len(found[0]) == 1 and not (depth := depth + (1 if found[0] in "<(" else -1)):
                self._end = found.end()
                self._next()
                return self._text[start : found.start()]
        raise self._error("a bracket is not closed. Export it again.")

    @contextmanager
    def _nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > MAX_NESTING + 8:  # the module, the function and an attribute take some
            raise self._error(f"it is nested more than {MAX_NESTING} deep. Flatten it.")
        yield
        self._depth -= 1

    def module(self) -> Module:
        locations, ops = {}, []
        while self._token and self._token != "{":  # which opens the resources
            if self._token[0] not in "#!":
                ops.append(self._op())
                continue
            alias = self._next()
            self._expect("=")
            if alias[0] == "!":
                self._types[alias] = self._type()
            elif self._token == "loc":
                locations[alias] = self._location()
            else:
                self._attribute()
        inside = (op for module in ops for region in module.regions for op in region.ops)
        functions = {op.attributes["sym_name"]: op for op in inside if op.name == "func.func"}
        return Module(functions, locations)

    def _location(self) -> str:
        return self._enclosed() if self._took("loc") else ""

    def _op(self) -> Op:
        self._count += 1
        if self._count > MAX_OPS:
            raise self._error(f"it has more than {MAX_OPS:,} operations. Use a loop for what repeats.")
        results = []
        while self._token.startswith("%"):
            value = self._next()
            results += [f"{value}#{n}" for n in range(int(self._next()))] if self._took(":") else [value]
            self._expect("," if self._token == "," else "=")
        name, operands, attributes = _unquoted(self._next()), self._list("(", self._next, ")"), {}
        if self._took("<"):
            attributes = self._dictionary()
            self._expect(">")
        regions = self._list("(", self._region, ")") if self._token == "(" else []
        attributes = (self._dictionary() if self._token == "{" else {}) | attributes
        self._expect(":")
        for region in regions:
            region.isolated = name == "func.func"
        return Op(name, results, operands, attributes, regions, *self._signature(), self._location())

    def _region(self) -> Region:
        region = Region()
        self._expect("{")
        if self._token.startswith("^"):
            self._next()
            region.arguments = self._list("(", self._argument, ")") if self._token == "(" else []
            self._expect(":")
        with self._nested():
            while self._token.startswith(("%", '"')):
                region.ops.append(self._op())
        self._expect("}")
        if region.ops and region.ops[-1].name in _ENDINGS:
            region.returned = region.ops.pop().operands
        return region

    def _argument(self) -> Argument:
        name = self._next()
        self._expect(":")
        return Argument(name, self._type(), self._location())

    def _signature(self) -> tuple[list[Type], list[Type]]:
        with self._nested():
            operands = self._list("(", self._type, ")")
            self._expect("->")
            return operands, self._list("(", self._type, ")") if self._token == "(" else [self._type()]

    def _type(self) -> Type:
        if self._token == "(":
            self._signature()
            return Type("functions")
        word = self._next()
        if word == "tuple":
            with self._nested():
                return Type(word, members=tuple(self._list("<", self._type, ">")))
        inside = self._enclosed() if self._token == "<" else ""
        if word != "tensor":
            return self._types.get(word) or Type(word, members=() if word == "!stablehlo.token" else None)
        if inside not in self._types:
            found = _TENSOR.fullmatch(inside)
            assert found
            sizes, bounds = (
                tuple(None if size == "?" else int(size) for size in re.findall(r"\d+|\?", part or ""))
                for part in found.group(1, 3)
            )
            element = self._types[found[2]].element if found[2][0] == "!" and found[2] in self._types else found[2]
            self._types[inside] = Type(element, None if "*" in found[1] else sizes, bounds=bounds)
        return self._types[inside]

    def _dictionary(self) -> dict[str, Any]:
        def entry() -> tuple[str, Any]:
            return _unquoted(self._next()), self._attribute() if self._took("=") else True

        return dict(self._list("{", entry, "}"))

    def _attribute(self) -> Any:
        """A dialect's own attribute, such as a set of dimension numbers, is left as the text inside it."""
        if self._token in ("[", "{"):
            with self._nested():
                return self._list("[", self._attribute, "]") if self._token == "[" else self._dictionary()
        if self._token == "(":
            return self._signature()
        word = self._next()
        if word.startswith("@"):
            return word[1:] or _unquoted(self._next())
        inside = self._enclosed() if self._token == "<" or word == "loc" else None
        kind = self._type() if self._took(":") else None
        if inside is None:
            return _scalar(word, kind)
        if word == "array":
            return [_scalar(item.strip(), None) for item in inside.partition(":")[2].split(",") if item]
        if word == "dense_resource" and kind:
            data = self._resources.get(_unquoted(inside))
            return Literal(None if data is None else f'"0x{data}"', kind)
        return Literal(inside, kind) if word == "dense" and kind else inside


def _scalar(word: str, kind: Type | None) -> Any:
    if word in ("true", "false"):
        return word == "true"
    if re.fullmatch(r"-?\d{1,20}", word):
        return int(word)
    if word.startswith("0x") and kind and kind.element in ("f32", "f64"):
        return Literal(word, Type(kind.element, ())).decoded().item()
    return float(word) if re.fullmatch(r"-?\d+\.\d*([eE][-+]?\d+)?", word) else _unquoted(word)


def parse(name: str, text: str) -> Module:
    return _Parser(name, text).module()

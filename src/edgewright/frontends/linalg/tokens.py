"""MLIR's words, types and attributes."""

import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from edgewright.errors import ModelError
from edgewright.frontends.linalg.program import DAMAGED, LOWER, Affine, AffineMap, Dense, Type
from edgewright.ir.graph import MAX_NESTING

Item = TypeVar("Item")

STRING = r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"'
_NUMBER = r"0x[0-9A-Fa-f]++|\d++(?:\.\d*+(?:[eE][-+]?\d++)?)?"
# Weights and shapes are one token each, so that their size costs no Python.
_TOKEN = re.compile(
    rf"(?:\s|//[^\n]*+)*+({STRING}|(?:tensor|vector|dense|dense_resource|array)<[^<>]*+>|->|\{{-#|{_NUMBER}"
    rf"|%[\w$.-]++(?:#\d++)?|@{STRING}|[#!@^]?[\w$.]++|\S|\Z)",
    re.ASCII,
)
_BRACKET = re.compile(rf"{STRING}|->|[<>()]")
_TENSOR = re.compile(r"tensor<\s*((?:(?:\d{1,18}|\?)\s*x\s*)*+)(\w+)\s*>", re.ASCII)
_ELEMENT = re.compile(r"index|f16|f32|f64|[su]?i(?:[1-9]|[1-5]\d|6[0-4])")
_FLOATS = {"f16": "<e", "f32": "<f", "f64": "<d"}
_ESCAPES = {b"n": b"\n", b"t": b"\t"}


def unquoted(token: str) -> str:
    def character(found: re.Match[bytes]) -> bytes:
        return bytes.fromhex(found[1].decode()) if found[1] else _ESCAPES.get(found[2], found[2])

    if not token.startswith('"'):
        return token
    return re.sub(rb"\\([0-9A-Fa-f]{2})|\\(.)", character, token[1:-1].encode()).decode(errors="replace")


def number(word: str, element: str) -> int | float:
    """In hexadecimal, a float is written as its bits."""
    if word in ("true", "false"):
        return word == "true"
    if "x" in word and element in _FLOATS:
        layout = _FLOATS[element]
        return float(struct.unpack(layout, int(word, 16).to_bytes(struct.calcsize(layout), "little"))[0])
    return float(word) if "." in word or element in _FLOATS else int(word, 16 if "x" in word else 10)


class Tokens:
    def __init__(self, name: str, text: str) -> None:
        self.name, self.text = name, text
        self.token, self.start, self.end = "", 0, 0
        self.aliases: dict[str, Any] = {}
        self._depth, self._line, self._counted = 0, 1, 0
        self.next()

    @property
    def line(self) -> int:
        self._line += self.text.count("\n", self._counted, self.start)
        self._counted = self.start
        return self._line

    def refusal(self, problem: str) -> ModelError:
        return ModelError(f"{self.name}, line {self.line}: {problem}. {LOWER}")

    def unexpected(self, wanted: str) -> ModelError:
        found = f"{self.token[:40]!r} stands" if self.token else "the file ends"
        return ModelError(f"{self.name}, line {self.line}: {found} where {wanted} should be. {DAMAGED}")

    def next(self) -> str:
        token, found = self.token, _TOKEN.match(self.text, self.end)
        assert found
        self.token, self.start, self.end = found[1], found.start(1), found.end()
        return token

    def skip_to(self, position: int) -> None:
        self.end = position
        self.next()

    def took(self, token: str) -> bool:
        return self.token == token and bool(self.next())

    def expect(self, *tokens: str) -> None:
        for token in tokens:
            if not self.took(token):
                raise self.unexpected(repr(token))

    def several(self, item: Callable[[], Item]) -> list[Item]:
        items = [item()]
        while self.took(","):
            items.append(item())
        return items

    def between(self, opening: str, item: Callable[[], Item], closing: str) -> list[Item]:
        self.expect(opening)
        with self.nested():
            items = [] if self.token == closing else self.several(item)
        self.expect(closing)
        return items

    def enclosed(self) -> str:
        """The text inside the bracket that is the current token."""
        start, depth = self.end, 1
        for found in _BRACKET.finditer(self.text, start):
            if len(found[0]) == 1 and not (depth := depth + (1 if found[0] in "<(" else -1)):
                self.skip_to(found.end())
                return self.text[start : found.start()]
        raise self.unexpected("a bracket that is closed")

    @contextmanager
    def nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > 2 * MAX_NESTING:
            raise self.refusal(f"brackets are nested more than {2 * MAX_NESTING} deep")
        yield
        self._depth -= 1

    def type(self) -> Type:
        if isinstance(known := self.aliases.get(self.token), Type):
            self.next()
            return known
        if tensor := _TENSOR.fullmatch(self.token):
            sizes = tuple(None if size == "?" else int(size) for size in re.findall(r"\d+|\?", tensor[1]))
            found = Type(tensor[2], sizes)
        elif self.token[:1].isalpha() or self.token.startswith("!"):
            found = Type(self.token)
        else:
            raise self.unexpected("a type")
        if not _ELEMENT.fullmatch(found.element):
            raise self.refusal(
                f"the type {self.token[:60]} is not supported, only ranked tensors and scalars of integers of up to "
                "64 bits, f16, f32 and f64"
            )
        self.aliases[self.next()] = found
        return found

    def result_types(self) -> list[Type]:
        return self.between("(", self.type, ")") if self.token == "(" else [self.type()]

    def signature(self) -> tuple[list[Type], list[Type]]:
        operands = self.between("(", self.type, ")")
        self.expect("->")
        return operands, self.result_types()

    def dictionary(self) -> dict[str, Any]:
        """Empty, if none stands here."""

        def entry() -> tuple[str, Any]:
            return unquoted(self.next()), self.attribute() if self.took("=") else True

        return dict(self.between("{", entry, "}")) if self.token == "{" else {}

    def attribute(self) -> Any:
        """A dialect's own attribute, such as an iterator's kind, is left as the text inside it."""
        match self.token:
            case "[":
                return self.between("[", self.attribute, "]")
            case "{":
                return self.dictionary()
            case "(":
                return self.signature()
            case "affine_map":
                return self._affine_map()
            case word if word.startswith("array<"):
                element, _, items = self.next()[len("array<") : -1].partition(":")
                return [number(item.strip(), element.strip()) for item in items.split(",") if items]
            case word if word.startswith(("dense<", "dense_resource<", "-")) or word[:1].isdigit():
                return self.literal()[0]
            case "true" | "false":
                return self.literal()[0]
        word = self.next()
        if self.token == "<" or word == "loc":
            return self.enclosed()
        if word.startswith("#") and word not in self.aliases:
            raise self.unexpected(f"a definition of {word[:40]}, before it,")
        return self.aliases[word] if word.startswith("#") else unquoted(word.removeprefix("@"))

    def literal(self) -> tuple[Dense | float, Type]:
        if self.token in ("true", "false"):
            return self.next() == "true", Type("i1")
        if self.token.startswith(("dense<", "dense_resource<")):
            kind, _, text = self.next()[:-1].partition("<")
            self.expect(":")
            self.token = self.token.replace("vector<", "tensor<")  # as torch-mlir declares strides
            declared = self.type()
            return Dense(text.strip(), declared, kind == "dense_resource"), declared
        sign = "-" * self.took("-")
        if not self.token[:1].isdigit():
            raise self.unexpected("a number, or a dense tensor")
        word = sign + self.next()
        declared = self.type() if self.took(":") else Type("f64" if "." in word else "i64")
        return number(word, declared.element), declared

    def _affine_map(self) -> AffineMap:
        self.expect("affine_map", "<")
        names = self.between("(", self.next, ")") + (self.between("[", self.next, "]") if self.token == "[" else [])

        def factor() -> Affine:
            if self.token == "(":
                (inner,) = self.between("(", total, ")")
                return inner
            if self.took("-"):
                return "mul", factor(), -1
            if self.token not in names and not self.token.isdigit():
                raise self.unexpected("one of the map's dimensions")
            word = self.next()
            return int(word) if word.isdigit() else ("operand", names.index(word))

        def product() -> Affine:
            found = factor()
            while self.token in ("*", "floordiv", "ceildiv", "mod"):
                found = self.next().replace("*", "mul"), found, factor()
            return found

        def total() -> Affine:
            found = product()
            while self.token in ("+", "-"):
                found = "add" if self.next() == "+" else "sub", found, product()
            return found

        self.expect("->")
        results = self.between("(", total, ")")
        self.expect(">")
        return AffineMap(len(names), tuple(results))

"""Splitting LLVM's operands, and the sizes of its types."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

_TOKENS = re.compile(r'"[^"]*"|[][(){}<>,]')
_SCALARS = {"float": 4, "double": 8, "fp128": 16, "x86_fp80": 16, "half": 2}


def split(text: str) -> list[str]:
    """At the commas that are inside no brackets."""
    parts, depth, start = [], 0, 0
    for token in _TOKENS.finditer(text):
        depth += (token[0] in "([{<") - (token[0] in ")]}>")
        if token[0] == "," and not depth:
            parts.append(text[start : token.start()].strip())
            start = token.end()
    return [*parts, text[start:].strip()] if text.strip() else []


def leading_type(text: str) -> tuple[str, str]:
    """And the rest."""
    if text[0] not in "[{<":
        first, _, rest = text.partition(" ")
        return first, rest
    depth = 0
    for token in _TOKENS.finditer(text):
        if not (depth := depth + (token[0] in "([{<") - (token[0] in ")]}>")):
            break
    return text[: token.end()], text[token.end() :].strip()


def bits_of(kind: str) -> int | None:
    """Of an integer type."""
    return int(kind[1:]) if re.fullmatch(r"i\d+", kind) else None


@dataclass(frozen=True)
class Layouts:
    named: Mapping[str, str]
    pointer: int = 4  # bytes

    def element(self, kind: str) -> tuple[int, str] | None:
        """Of an array: its count, and their type."""
        found = re.fullmatch(r"[\[<](\d+) x (.*)[\]>]", kind)
        return (int(found[1]), found[2]) if found else None

    def fields(self, kind: str) -> list[tuple[int, str]]:
        """Of a structure: each one's offset and type."""
        kind, found, end = self.named.get(kind, kind), [], 0
        for own in split(kind.strip("<> ")[1:-1]):
            end += -end % (1 if kind.startswith("<") else self._alignment(own))
            found.append((end, own))
            end += self.size(own)
        return found

    def _alignment(self, kind: str) -> int:
        if array := self.element(kind):
            return self._alignment(array[1])
        if kind[0] in "%{<":
            packed = self.named.get(kind, kind).startswith("<")
            return 1 if packed else max((self._alignment(own) for _, own in self.fields(kind)), default=1)
        return self.size(kind)

    def size(self, kind: str) -> int:
        if (bits := bits_of(kind)) is not None:
            return 1 << (-(-bits // 8) - 1).bit_length()
        if array := self.element(kind):
            return array[0] * self.size(array[1])
        if kind in _SCALARS or kind == "ptr":
            return _SCALARS.get(kind, self.pointer)
        end = max((offset + self.size(own) for offset, own in self.fields(kind)), default=0)
        return end + -end % self._alignment(kind)

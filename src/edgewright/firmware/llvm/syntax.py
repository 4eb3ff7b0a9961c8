"""A module as LLVM prints it, with one function taken apart into blocks and instructions."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePath
from typing import NamedTuple

from edgewright.errors import InputError
from edgewright.firmware.llvm.types import Layouts, leading_type, split

_LOCAL = re.compile(r'%"[^"]*"|"[^"]*"|%[-\w.$]+')
_PROMISES = re.compile(r"(?:(?:nuw|nsw|nusw|exact|disjoint|inbounds|nneg|samesign|volatile|tail|musttail|notail) )*")
_ATTRIBUTES = re.compile(
    r"(?:(?:align \d+|(?!getelementptr|inttoptr|ptrtoint)[a-z_]+(?:\((?:[^()]|\([^()]*\))*\))?) (?=\S))*"
)
CASTS = ("zext", "sext", "trunc", "ptrtoint", "inttoptr", "bitcast")
FLOAT_CASTS = ("fpext", "fptrunc", "sitofp", "uitofp", "fptosi", "fptoui")
GLOBAL = re.compile(r'@(?:"[^"]*"|[-\w.$]+)')


class Typed(NamedTuple):
    type: str
    value: str

    @staticmethod
    def of(text: str) -> Typed:
        kind, rest = leading_type(text)
        return Typed(kind, _ATTRIBUTES.sub("", rest, count=1))

    def __str__(self) -> str:
        return f"{self.type} {self.value}"


def number_in(value: str) -> int | None:
    return int(value) if re.fullmatch(r"-?\d+", value) else {"true": 1, "false": 0, "null": 0}.get(value)


def _bracketed(text: str, start: int) -> str:
    """What lies in the brackets that open there."""
    return leading_type(f"[{text[start + 1 :]}")[0][1:-1]


@dataclass(frozen=True)
class Instruction:
    """`place` is the number of its source line's metadata. Its other metadata is dropped."""

    name: str | None
    text: str
    place: str | None = None

    @staticmethod
    def of(line: str) -> Instruction:
        place, named = re.search(r", !dbg (!\d+)", line), re.match(r'(%(?:"[^"]*"|[-\w.$]+)) = ', line)
        text = re.sub(r"(, ![\w.]+ !\d+)+$", "", line[named.end() if named else 0 :])
        return Instruction(named and named[1], text, place and place[1])

    def __str__(self) -> str:
        return f"  {f'{self.name} = ' if self.name else ''}{self.text}{f', !dbg {self.place}' if self.place else ''}"

    @cached_property
    def _words(self) -> tuple[str, str]:
        op, _, rest = _PROMISES.sub("", self.text, count=1).partition(" ")
        return op, _PROMISES.sub("", rest, count=1)

    @property
    def op(self) -> str:
        return self._words[0]

    @cached_property
    def uses(self) -> list[str]:
        """Blocks, and the names of types, among them."""
        return [token for token in _LOCAL.findall(self.text) if token[0] == "%"]

    def renamed(self, names: Mapping[str, str]) -> Instruction:
        text = _LOCAL.sub(lambda token: names.get(token[0], token[0]), self.text)
        return Instruction(names.get(self.name or "", self.name), text, self.place)

    def without_promises(self) -> Instruction:
        kept = "volatile " * self.is_volatile
        return self if self.op == "call" else replace(self, text=f"{self.op} {kept}{self._words[1]}".strip())

    @property
    def is_volatile(self) -> bool:
        return self.text.startswith((f"{self.op} volatile", f"{self.op} atomic"))

    @cached_property
    def targets(self) -> list[str]:
        return re.findall(r'label (%(?:"[^"]*"|[-\w.$]+))', self.text) if self.op in ("br", "switch") else []

    @property
    def predicate(self) -> str:
        return self._words[1].partition(" ")[0]

    @cached_property
    def callee(self) -> str | None:
        """Inline assembly is `asm`."""
        found = re.search(r'(?:\b(asm) |([@%](?:"[^"]*"|[-\w.$]+))\()', self.text) if self.op == "call" else None
        return (found[1] or found[2]) if found else None

    @cached_property
    def operands(self) -> list[Typed]:
        """A load has its pointer, a call its arguments, and an address its base and then its indices."""
        op, rest = self._words
        if op == "call":
            start = (
                rest.rindex('"(') + 2
                if self.callee == "asm"
                else rest.index(f"{self.callee}(") + len(self.callee or "") + 1
            )
            return [Typed.of(part) for part in split(_bracketed(rest, start - 1))]
        if op == "phi":
            return [Typed(self.type, value) for value, _ in self.incoming]
        rest = rest.rpartition(" to ")[0] if op in CASTS + FLOAT_CASTS else rest
        parts = split(rest.partition(" ")[2] if op in ("icmp", "fcmp") else rest)
        parts = [
            part
            for part in parts[op in ("load", "getelementptr", "alloca") :]
            if not part.startswith(("align", "label"))
        ]
        if op in ("select", "store", "getelementptr", "insertvalue") or len(parts) < 2:
            return [Typed.of(part) for part in parts if " " in part]
        return [first := Typed.of(parts[0]), Typed(first.type, parts[1])]

    @cached_property
    def type(self) -> str:
        """Of its result; of an address or an alloca, the type that it names."""
        op, rest = self._words
        if op == "call":
            return leading_type(re.sub(r"^((?!i\d|ptr|void|float|double)[a-z_]+(\(.*?\)| \d+)? )*", "", rest))[0]
        if op in CASTS + FLOAT_CASTS:
            return rest.rpartition(" to ")[2]
        return (
            "i1"
            if op in ("icmp", "fcmp")
            else self.operands[1].type
            if op == "select"
            else leading_type(split(rest)[0])[0]
        )

    @property
    def result(self) -> str:
        """The type of its value, or of an aggregate's member nothing."""
        return "ptr" if self.op in ("getelementptr", "alloca") else "" if self.op == "extractvalue" else self.type

    @property
    def alignment(self) -> int:
        return int(found[1]) if (found := re.search(r", align (\d+)$", self.text)) else 1

    @cached_property
    def incoming(self) -> list[tuple[str, str]]:
        """Of a phi: each value, and the block that it comes from."""
        pairs = (split(part[1:-1]) for part in split(leading_type(self._words[1])[1]))
        return [(value, block) for value, block in pairs]

    def with_incoming(self, pairs: list[tuple[str, str]]) -> Instruction:
        return replace(self, text=f"phi {self.type} {', '.join(f'[ {value}, {block} ]' for value, block in pairs)}")


class Function:
    """`blocks` may be changed. Its `str` is the whole module."""

    def __init__(self, module: str, name: str) -> None:
        found = re.search(
            rf"^(define [^\n]*@{re.escape(name)}\([^\n]*\{{)\n(.*?)^\}}\n", module, re.MULTILINE | re.DOTALL
        )
        if found is None:
            raise InputError(f"the file defines no function {name!r}")
        self.before, self.after, self.header = module[: found.start()], module[found.end() :], found[1]
        self.layouts = Layouts(dict(re.findall(r"^(%\S+) = type (.*)$", self.before, re.MULTILINE)))
        listed = split(_bracketed(self.header, self.header.index(f"@{name}(") + len(name) + 1))
        self.parameters = [Typed(leading_type(part)[0], part.rpartition(" ")[2]) for part in listed if part != "..."]
        self.blocks: dict[str, list[Instruction]] = {}
        lines = re.sub(
            r" \[\n(.*?)\n  \]", lambda cases: f" [ {' '.join(cases[1].split())} ]", found[2], flags=re.DOTALL
        )
        for line in lines.splitlines():
            if line and not line.startswith(" "):
                self.blocks[block := f"%{line.partition(':')[0]}"] = []
            elif line.strip() and not line.lstrip().startswith("#dbg"):
                self.blocks[block].append(Instruction.of(line.strip()))
        self._numbers = itertools.count(1 + max(map(int, re.findall(r"\.ew(\d+)", found[2])), default=0))

    def __str__(self) -> str:
        body = "".join(f"{name[1:]}:\n" + "".join(f"{own}\n" for own in block) for name, block in self.blocks.items())
        return f"{self.before}{self.header}\n{body}}}\n{self.after}"

    def __iter__(self) -> Iterator[Instruction]:
        return (instruction for block in self.blocks.values() for instruction in block)

    @cached_property
    def result(self) -> str:
        return Instruction(None, self.header.replace("define", "call", 1)).type

    def fresh(self, stem: str) -> str:
        return f"%{stem}.ew{next(self._numbers)}_"

    def declared(self, name: str) -> tuple[bool, str, str] | None:
        """Of a global variable: whether it is constant, its type, and the text of its first value."""
        found = re.search(rf"^{re.escape(name)} = (?:\S+ )*?(global|constant) (.*)$", self.before, re.MULTILINE)
        return (found[1] == "constant", *leading_type(split(found[2])[0])) if found else None

    def _metadata(self, number: str | None, key: str) -> str | None:
        found = (
            re.search(rf'^{number} = [^\n]*?\b{key}: ("[^"]*"|[!\d]+)', self.after, re.MULTILINE) if number else None
        )
        return found and found[1]

    def line_of(self, instruction: Instruction) -> str:
        """In the user's own file, for code that was put in its place."""
        place = instruction.place
        while place:
            file = (self._metadata(self._metadata(self._metadata(place, "scope"), "file"), "filename") or "").strip('"')
            if (line := self._metadata(place, "line")) != "0" and PurePath(file).name != "helpers.c":
                return f"{PurePath(file).name}:{line}"
            place = self._metadata(place, "inlinedAt")
        return "a line that the compiler does not name"

"""A whole module as LLVM prints it: its variables, and its functions, each taken apart when it is first needed."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from edgewright.firmware.llvm.syntax import GLOBAL, Function
from edgewright.firmware.llvm.types import Layouts, leading_type, split

_DEFINITION = re.compile(rf"^define [^\n]*?({GLOBAL.pattern})\(.*?^\}}\n", re.MULTILINE | re.DOTALL)
_VARIABLE = re.compile(rf"^({GLOBAL.pattern}) = ((?:\S+ )*?)(global|constant|alias|ifunc) (.*)$", re.MULTILINE)


class Variable(NamedTuple):
    line: str
    linkage: str  # all the words before `sort`
    sort: str  # global, constant, alias or ifunc
    type: str
    value: str  # empty, if it is defined elsewhere; of an alias, what it stands for


def _variable(found: re.Match[str]) -> Variable:
    fields = split(found[4])
    if found[3] in ("alias", "ifunc"):
        return Variable(found[0], found[2], found[3], leading_type(fields[0])[0], fields[1].strip())
    return Variable(found[0], found[2], found[3], *leading_type(fields[0]))


class Module:
    def __init__(self, text: str) -> None:
        self.text = text
        self.definitions = {found[1]: found[0] for found in _DEFINITION.finditer(text)}
        self.rest = _DEFINITION.sub("", text)
        declared = re.finditer(rf"^declare [^\n]*?({GLOBAL.pattern})\(.*$", self.rest, re.MULTILINE)
        self.declarations = {found[1]: found[0] for found in declared}
        self.variables = {found[1]: _variable(found) for found in _VARIABLE.finditer(self.rest)}
        self._groups = dict(re.findall(r"^attributes (#\d+) = \{(.*)\}$", self.rest, re.MULTILINE))
        narrow = re.search(r'^target datalayout = "[^"]*-p:32', self.rest, re.MULTILINE)
        self.layouts = Layouts(dict(re.findall(r"^(%\S+) = type (.*)$", self.rest, re.MULTILINE)), 4 if narrow else 8)
        self._attributes: dict[str, str] = {}
        self._functions: dict[str, Function] = {}

    def function(self, name: str) -> Function:
        if name not in self._functions:
            self._functions[name] = function = Function(self.definitions[name], name[1:])
            function.layouts, function.after = self.layouts, self.rest  # where its source lines are
        return self._functions[name]

    def functions(self) -> Iterator[tuple[str, Function]]:
        return ((name, self.function(name)) for name in self.definitions)

    def c_type(self, name: str) -> str | None:
        """Of a variable, without typedefs and qualifiers, such as `char *`; None where no source defines it."""

        def node(number: str) -> str:
            return self.rest.partition(f"\n{number} = ")[2].partition("\n")[0]

        link, stars = re.search(r"!dbg (!\d+)", self.variables[name].line), ""
        while link:
            if (text := node(link[1])).startswith("!DIBasicType"):
                return str(re.findall(r'name: "(.*?)"', text)[0]) + stars
            stars += " *" * ("DW_TAG_pointer_type" in text)
            if "DICompositeType" in text or not (link := re.search(r"\b(?:var|type|baseType): (!\d+)", text)):
                return "other" + stars
        return None

    def attributes(self, name: str) -> str:
        """Of a function, but not of its parameters."""
        if name not in self._attributes:
            head = self.declarations.get(name) or self.definitions[name].partition("\n")[0]
            groups = (self._groups[group] for group in re.findall(r" (#\d+)", head))
            self._attributes[name] = re.sub(r'"target-features"="[^"]*"', "", " ".join(groups))
        return self._attributes[name]


def names_in(text: str) -> list[str]:
    """Of variables and functions."""
    return GLOBAL.findall(re.sub(r'(?<!@)c?"[^"]*"', "", text)) if "@" in text else []

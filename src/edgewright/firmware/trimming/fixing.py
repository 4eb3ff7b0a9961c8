"""What is fixed, and a module that has it built in: a new `main`, the files' bytes, and variables' values."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from edgewright.errors import InputError
from edgewright.firmware.llvm.modules import Module, Variable
from edgewright.firmware.llvm.syntax import GLOBAL
from edgewright.firmware.llvm.types import bits_of
from edgewright.firmware.trimming.constants import FLOATS, float_bits, float_of, spelled
from edgewright.firmware.trimming.library import OPERAND

FREE = "_"
_STRINGS = ("strdup", "strndup", "strsep", "strtok", "strtok_r")
OPTIONS = ("getopt", "getopt_long", "getopt_long_only", "optarg", "optind", "opterr", "optopt")
_SURE = """
void *ew_malloc(size_t size) { void *found = malloc(size); if (!found) abort(); return found; }
void *ew_calloc(size_t count, size_t size) { void *found = calloc(count, size); if (!found) abort(); return found; }
#define malloc ew_malloc
"""


@dataclass(frozen=True)
class Fixed:
    command: Sequence[str] | None = None
    files: Mapping[str, bytes] = field(default_factory=dict)  # by the path that the program opens
    variables: Mapping[str, str] = field(default_factory=dict)
    environment: Mapping[str, str | None] = field(default_factory=dict)
    sure_memory: bool = False

    @property
    def file_names(self) -> dict[bytes, str]:
        return {os.fsencode(path): f"@ew_file_{number}" for number, path in enumerate(self.files)}


def _literal(content: str | bytes) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(content)) + '"'


def _settings(environment: Mapping[str, str | None]) -> list[str]:
    values, tests = [], []
    for number, (name, value) in enumerate(environment.items()):
        values += [f"char ew_setting_{number}[] = {_literal(value)};"] if value is not None else []
        tests.append(f"if (!strcmp(name, {_literal(name)})) return {0 if value is None else f'ew_setting_{number}'};")
    return [*values, "char *ew_getenv(const char *name) {", *tests, "return getenv(name);\n}"]


def runtime(fixed: Fixed, parameters: int) -> str:
    """As C. The program's own `main`, of so many parameters, is ew_main."""
    source = Path(__file__).with_name("runtime.c").read_text("utf-8")
    lines = ["#include <stdlib.h>\n#include <unistd.h>", _SURE * fixed.sure_memory, source]
    for number, content in enumerate(fixed.files.values()):
        lines.append(f"const char ew_content_{number}[] = {_literal(content)};")
        lines.append(f"struct ew_file ew_file_{number} = {{.size = {len(content)}, .content = ew_content_{number}}};")
    lines += _settings(fixed.environment)
    kinds, arguments, body = ["int", "char **", "char **"][:parameters], ["count", "words", "settings"], []
    if fixed.command is not None:
        free = [number for number, word in enumerate(fixed.command) if word == FREE]
        lines += [f"char ew_word_{n}[] = {_literal(word)};" for n, word in enumerate(fixed.command) if n not in free]
        listed = ("0" if word == FREE else f"ew_word_{n}" for n, word in enumerate(fixed.command))
        lines.append(f"char *ew_arguments[] = {{{', '.join(listed)}, 0}};\nchar *{OPERAND}(char *);")
        usage = f"give {len(free)} argument{'s' * (len(free) != 1)}{', with no - in front' * bool(free)}\n"
        wrong = " || ".join(
            [
                f"count != {len(free) + 1}" if free else "count > 1",
                *(f"*words[{n + 1}] == '-'" for n in range(len(free))),
            ]
        )
        body = [f"if ({wrong}) return write(2, {_literal(usage)}, {len(usage)}), 2;"]
        body += [f"ew_arguments[{place}] = {OPERAND}(words[{number}]);" for number, place in enumerate(free, 1)]
        arguments[:2] = str(len(fixed.command)), "ew_arguments"
    lines.append(f"int ew_main({', '.join(kinds) or 'void'});\nint main(int count, char **words, char **settings) {{")
    return "\n".join([*lines, *body, f"return ew_main({', '.join(arguments[:parameters])});", "}\n"])


def prepared(module: Module, fixed: Fixed) -> str:
    """With the variables' values, and with what runtime.c stands in for renamed."""
    text = module.text
    for name, value in fixed.variables.items():
        text = _with_value(text, module, f"@{name}", value)
    own = {*module.definitions, *(name for name, variable in module.variables.items() if variable.value)}
    replaced = [
        *_STRINGS * bool(fixed.files or fixed.command or fixed.environment),
        *("malloc", "calloc") * fixed.sure_memory,
        *["getenv"] * bool(fixed.environment),
    ]
    replaced += OPTIONS * (fixed.command is not None and own.isdisjoint(f"@{name}" for name in OPTIONS))
    names = {f"@{name}": f"@ew_{name}" for name in replaced if f"@{name}" not in own} | {"@main": "@ew_main"}
    return re.sub(rf'{GLOBAL.pattern}|"[^"\n]*"', lambda found: names.get(found[0], found[0]), text)


def _with_value(text: str, module: Module, name: str, value: str) -> str:
    variable = module.variables.get(name)
    if variable is None or name.startswith(("@.", "@__const", "@llvm.")):
        known = sorted(own[1:] for own in module.variables if re.fullmatch(r"@\w+", own))
        raise InputError(
            f"--global {name[1:]}: the program uses no variable of that name; it has {', '.join(known[:20]) or 'none'}"
        )
    if twins := [own for own in module.variables if re.fullmatch(rf"{re.escape(name)}\.\d+", own)]:
        raise InputError(f"--global {name[1:]}: {len(twins) + 1} files have a variable of that name: rename one")
    if variable.sort in ("alias", "ifunc"):
        raise InputError(f"--global {name[1:]}: that is an alias: name the variable that it stands for")
    if variable.sort == "constant" and variable.value and not re.search(rf"load volatile \S+, ptr {name},", text):
        raise InputError(f"--global {name[1:]}: it is const, so its uses are compiled in: change it in the source")
    first = _first_value(variable, name, value, module)
    linkage = " ".join(word for word in variable.linkage.split() if not word.startswith("extern"))
    rest = variable.line.partition(f"{variable.sort} {variable.type} {variable.value}".rstrip())[2]
    line = f"{name} = {linkage} {variable.sort} {first}{rest}"
    if variable.type == "ptr":
        line += f"\n{name}.text = private global {spelled(os.fsencode(value) + bytes(1))}"
    return re.sub(rf"load volatile (\S+, ptr {re.escape(name)},)", r"load \1", text.replace(variable.line, line, 1))


def _first_value(variable: Variable, name: str, value: str, module: Module) -> str:
    kind, said = variable.type, f"--global {name[1:]}={value}"
    written = module.c_type(name)
    if written == "_Bool" and value not in ("0", "1", "false", "true"):
        raise InputError(f"{said} must be true or false")
    if kind == "ptr" and value != "NULL" and written and not written.endswith("char *"):
        raise InputError(f"{said}: it points to no text, so only NULL can be given: set it in the source")
    try:
        if bits := bits_of(kind):
            number = (
                {"true": 1, "false": 0}.get(value)
                if value.isalpha()
                else int(value, 10 if value.lstrip("+-").isdecimal() else 0)
            )
            if number is None or not -(1 << bits - 1) <= number < 1 << bits:
                raise ValueError
            return f"{kind} {number - (number >= 1 << bits - 1) * (1 << bits)}"
        if kind in FLOATS:
            return f"{kind} 0x{float_bits('double', float_of(kind, float_bits(kind, float(value)))):016X}"
    except (ValueError, OverflowError):
        raise InputError(f"{said} must be a {f'whole number of {bits} bits' if bits else kind}") from None
    if kind == "ptr":
        return "ptr null" if value == "NULL" else f"ptr {name}.text"
    # An array that ends in zeros is printed as a packed structure.
    if not re.fullmatch(r"\[\d+ x i8\]|<\{( (\[\d+ x )?i8\]?,?)+ \}>", kind):
        raise InputError(f"{said}: only a number or a string can be given: set this one in the source")
    content, size = os.fsencode(value) + b"\0", module.layouts.size(kind)
    if size and len(content) > size:
        raise InputError(f"{said} does not fit its {size} bytes")
    return spelled(content.ljust(size, b"\0"))

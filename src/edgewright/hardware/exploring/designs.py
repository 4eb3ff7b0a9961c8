"""A design is a description with values for its parameters."""

import ast
import hashlib
import math
import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from edgewright.catalogue import Description
from edgewright.describe import Chip, KiB, MiB
from edgewright.errors import InputError

MOST_DESIGNS = 20_000
_STAMP = re.compile(rb"\n\n# Written by edgewright hardware: \w+\n")


@dataclass(frozen=True)
class Design:
    description: Description
    parameters: tuple[tuple[str, object], ...] = ()

    def chip(self) -> Chip:
        return self.description.chip(**dict(self.parameters))

    def changed(self, **parameters: object) -> "Design":
        return Design(self.description, tuple((dict(self.parameters) | parameters).items()))

    def source(self) -> bytes:
        """The description, with these values as its defaults."""
        text, left = _STAMP.sub(b"", self.description.text.removeprefix(b"\xef\xbb\xbf")), dict(self.parameters)
        lines, defined = text.splitlines(keepends=True), ast.parse(text).body
        functions = [node for node in defined if isinstance(node, ast.FunctionDef) and node.name == "chip"]
        for own in (function.args for function in functions[-1:] if not function.decorator_list):
            pairs = [*zip(reversed(own.args), reversed(own.defaults)), *zip(own.kwonlyargs, own.kw_defaults)]
            known = [(old, argument.arg) for argument, old in pairs if old and old.lineno == old.end_lineno]
            for old, name in sorted(known, key=lambda pair: -pair[0].col_offset):
                if name in left:
                    line = lines[old.lineno - 1]
                    new = _spelled(left.pop(name), line[old.col_offset : old.end_col_offset].decode())
                    lines[old.lineno - 1] = line[: old.col_offset] + new.encode() + line[old.end_col_offset :]
        rest = ", ".join(f"{name}={value!r}" for name, value in left.items())
        rest = f'\n\nchip = __import__("functools").partial(chip, {rest})\n' * bool(left)
        return _stamped(b"".join(lines).rstrip(b"\r\n") + b"\n" + rest.encode())


def _stamped(text: bytes) -> bytes:
    return text + f"\n\n# Written by edgewright hardware: {hashlib.sha256(text).hexdigest()[:16]}\n".encode()


def is_unedited(text: bytes) -> bool:
    """Whether it is what `source` gave."""
    return _stamped(_STAMP.sub(b"", text)) == text


def _spelled(value: object, old: str) -> str:
    for name, size in ("KiB", KiB), ("MiB", MiB):
        if old.endswith(f"* {name}") and type(value) is int and value % size == 0:
            return f"{value // size} * {name}"
    return ascii(value)


def shown(value: object) -> str:
    """As an option takes it."""
    for name, size in ("MiB", MiB), ("KiB", KiB):
        if type(value) is int and value >= 2 * KiB and value % size == 0:
            return f"{value // size}{name}"
    return str(value)


def combinations(base: Design, varied: Mapping[str, Sequence[object]], most: int | None) -> list[Design]:
    """All; or if there are more than `most`, a seeded sample."""
    count = math.prod(map(len, varied.values()))
    if min(count, most or count) > MOST_DESIGNS or count >= 1 << 62:
        raise InputError(f"{count:,} designs are more than the limit of {MOST_DESIGNS:,}: sample fewer with --points")
    found = []
    for number in (
        range(count) if count <= (most or count) else sorted(random.Random(0).sample(range(count), most or 0))
    ):
        picked = {}
        for name, values in reversed(list(varied.items())):
            number, place = divmod(number, len(values))
            picked[name] = values[place]
        found.append(base.changed(**{name: picked[name] for name in varied}))
    return found

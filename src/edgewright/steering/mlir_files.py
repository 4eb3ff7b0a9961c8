"""Reading an expert's file of MLIR."""

import re
from collections.abc import Iterable
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect

from edgewright.errors import InputError
from edgewright.files import read_bytes
from edgewright.ir.parsing import context, parse

_MAX_BYTES = 1 << 20
_UNNAMED = re.compile(r"irdl\.(operands|results)\(([^():]+)\)")


def read_text(path: Path) -> str:
    content = read_bytes(path, _MAX_BYTES, InputError)
    try:
        text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it again in that encoding") from None
    return text.replace("\r\n", "\n")


def _named(found: re.Match[str]) -> str:
    """Before MLIR 20, IRDL gave operands no names. xDSL needs them."""
    parts = (f"{found[1]}{number}: {part}" for number, part in enumerate(found[2].split(",")))
    return f"irdl.{found[1]}({', '.join(parts)})"


def read_mlir(path: Path, dialects: Iterable[Dialect]) -> ModuleOp:
    known = context()
    for dialect in dialects:
        known.load_dialect(dialect)
    text = _UNNAMED.sub(_named, read_text(path))
    return parse(str(path), text if re.search(r"(?m)^\s*[^\s/]", text) else "module {}", known, InputError)

"""Reading an expert's file of MLIR."""

from collections.abc import Iterable
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect

from edgewright.errors import InputError
from edgewright.files import read_bytes
from edgewright.ir.parsing import context, parse

_MAX_BYTES = 1 << 20


def read_text(path: Path) -> str:
    content = read_bytes(path, _MAX_BYTES, InputError)
    try:
        text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it again in that encoding") from None
    return text.replace("\r\n", "\n")


def read_mlir(path: Path, dialects: Iterable[Dialect]) -> ModuleOp:
    known = context()
    for dialect in dialects:
        known.load_dialect(dialect)
    return parse(str(path), read_text(path), known, InputError)

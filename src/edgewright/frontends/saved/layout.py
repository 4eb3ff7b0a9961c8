"""The file of a saved module: a first line with its digest, the module, and its weights as MLIR resources."""

import hashlib
import re

import numpy as np
from xdsl.dialects.builtin import IntegerAttr, ModuleOp

from edgewright.errors import ModelError
from edgewright.frontends.saved import VERSION_KEY
from edgewright.ir.tensors import Blob

VERSION = 1
_HEADING = "// Saved by Edgewright. Analyses hold while the rest has this digest: "
_HANDLE = re.compile(r"""(?<=Blob\(')\w+(?='\))|(?<=#nn\.weights<")\w+(?=">)""")
_TRAILER = "\n{-#\n"
_RESOURCE = re.compile(r'\s*([a-z]+\d+)_(\w+): "0x01000000([^"]*)",?\s*')  # the hex begins with its alignment
_FRAME = re.compile(r"\s*(dialect_resources: \{|builtin: \{|\}|#-\})?\s*")


def _digest(text: str) -> str:
    return hashlib.sha256(text.strip().encode()).hexdigest()[:24]


def module_text(module: ModuleOp) -> str:
    module.attributes[VERSION_KEY] = IntegerAttr(VERSION, 64)
    return str(module)


def to_bytes(module: ModuleOp, edited: bool = False) -> bytes:
    text, resources = module_text(module), []
    for blob in filter(None, map(Blob.find, dict.fromkeys(_HANDLE.findall(text)))):
        stored = blob.values.astype(blob.values.dtype.newbyteorder("<"), copy=False)
        resources.append(f'      {stored.dtype.name}_{blob.digest}: "0x01000000{stored.data.hex()}"')
    listed = ",\n".join(resources)
    text += f"\n{_TRAILER}  dialect_resources: {{\n    builtin: {{\n{listed}\n    }}\n  }}\n#-}}\n" * bool(resources)
    return f"{_HEADING}{'none' if edited else _digest(text)}\n{text}".encode()


def from_bytes(name: str, content: bytes) -> tuple[str, list[Blob], bool]:
    """The module's text, the weights that it refers to, and whether it has been edited. Line numbers are kept."""
    try:
        text = content.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise ModelError(f"{name} is not UTF-8 text: save it again in that encoding") from None
    stated = re.search(rf"{re.escape(VERSION_KEY)} = (\d{{1,9}})", text)
    if stated is None or int(stated[1]) not in range(1, VERSION + 1):
        raise ModelError(f"{name} is not IR of format {VERSION} or before: use a newer Edgewright, or save it again")
    heading, _, rest = text.partition("\n")
    body, _, trailer = text.partition(_TRAILER)
    blobs = {}
    for number, line in enumerate(trailer.split("\n"), body.count("\n") + 3):
        try:
            if resource := _RESOURCE.fullmatch(line):
                dtype = np.dtype(resource[1])
                values = np.frombuffer(bytes.fromhex(resource[3]), dtype.newbyteorder("<"))
                blobs[resource[2]] = Blob.of(values.astype(dtype, copy=False))
            elif not _FRAME.fullmatch(line):
                raise ValueError(line)
        except (ValueError, TypeError):
            raise ModelError(f"{name}:{number}: these weights are damaged or cut short: save the IR again") from None
    # Weights may have been edited too, so a handle is only a name.
    body = _HANDLE.sub(lambda handle: blobs[handle[0]].digest if handle[0] in blobs else f"missing_{handle[0]}", body)
    return body, list(blobs.values()), heading != _HEADING + _digest(rest)

"""Reading a .pt2 file: its JSON and its raw tensors. Its pickles, such as the sample inputs, are never opened."""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from edgewright.errors import ModelError, Unsupported
from edgewright.frontends.pytorch.graphs import Exported, Opaque, numpy_type
from edgewright.frontends.pytorch.serialised import DTYPES, decoded, whole
from edgewright.ir.elements import Array

_MAX_UNPACKED = 1 << 32  # bytes, in all
_SCHEMA = 8  # the major version that is read
_AGAIN = "export it again with torch 2.9 or later, and save it with torch.export.save"
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError, AttributeError, OverflowError,
    RuntimeError, StopIteration,
)  # fmt: skip


def read_archive(path: Path, content: bytes) -> Exported:
    try:
        return _Archive(path, content).program()
    except _DAMAGE as problem:
        raise ModelError(f"{path} is damaged ({type(problem).__name__}: {problem}): {_AGAIN}") from None


class _Archive:
    def __init__(self, path: Path, content: bytes) -> None:
        self._path, self._zip, self._room = path, zipfile.ZipFile(io.BytesIO(content)), _MAX_UNPACKED
        mark = next(name for name in self._zip.namelist() if name.rpartition("/")[2] == "archive_format")
        root = mark.removesuffix("archive_format")
        self._members = {member.filename.removeprefix(root): member for member in self._zip.infolist()}
        self._read: dict[str, bytes] = {}  # tensors may share a member

    def _spend(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise ModelError(f"{self._path} unpacks to more than the limit of {_MAX_UNPACKED:,} bytes")

    def _bytes(self, name: str) -> bytes:
        if name not in self._read:
            self._spend(self._members[name].file_size)
            self._read[name] = self._zip.read(self._members[name])
        return self._read[name]

    def program(self) -> Exported:
        models = [name[7:-5] for name in self._members if name.startswith("models/") and name.endswith(".json")]
        if len(models) != 1 and "model" not in models:
            held = f"several programs ({', '.join(models)})" if models else "no exported program, only compiled code"
            raise ModelError(f"{self._path} holds {held}: save one with torch.export.save")
        model = "model" if "model" in models else models[0]
        description = json.loads(self._bytes(f"models/{model}.json"))
        if (version := description["schema_version"]["major"]) != _SCHEMA:
            raise ModelError(f"{self._path} is in version {version} of torch.export's format, and {_SCHEMA} is read")
        if "byteorder" in self._members and self._bytes("byteorder") != b"little":
            raise ModelError(f"{self._path} was saved on a big-endian machine: save it on a little-endian one")
        tensors = {}
        for folder in "weights", "constants":
            if (listing := f"data/{folder}/{model}_{folder}_config.json") not in self._members:
                raise ModelError(f"{self._path} holds its {folder} only as a pickle, which is never loaded: {_AGAIN}")
            for name, payload in json.loads(self._bytes(listing))["config"].items():
                tensors[name] = self._tensor(folder, payload)
        return decoded(description, tensors)

    def _tensor(self, folder: str, payload: Mapping[str, Any]) -> Array | Opaque:
        if payload["use_pickle"]:
            return Opaque("it is held only as a pickle, which is never loaded: make it a plain tensor")
        meta = payload["tensor_meta"]
        try:
            dtype = numpy_type(DTYPES.get(meta["dtype"], "such"))
        except Unsupported as problem:
            return Opaque(str(problem))
        shape, strides = ([whole(number["as_int"]) for number in meta[key]] for key in ("sizes", "strides"))
        if 0 in shape:
            return np.empty(shape, dtype)
        data, offset = self._bytes(f"data/{folder}/{payload['path_name']}"), whole(meta["storage_offset"]["as_int"])
        if not data:
            return Opaque("it was saved without its values: export the module with its weights loaded")
        end = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True)) + 1
        if min(offset, *shape, *strides, 0) < 0 or end * dtype.itemsize > len(data):
            raise ValueError(f"a tensor reaches outside {payload['path_name']}")
        self._spend(max(math.prod(shape) * dtype.itemsize - len(data), 0))
        return np.ndarray(shape, dtype, data, offset * dtype.itemsize, [step * dtype.itemsize for step in strides])

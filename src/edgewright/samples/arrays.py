"""Binary data: .npy, .npz and raw bytes. No size that a file claims is trusted, and nothing is unpickled."""

import io
import math
import zipfile
import zlib
from collections.abc import Collection, Sequence

import numpy as np

from edgewright.artifact import TensorInfo
from edgewright.errors import InputError
from edgewright.ir.elements import Array
from edgewright.text import printable

BYTE_LIMIT = 256 << 20  # of a file, and of what is unpacked from it
ZIP_MAGICS = (b"PK\x03\x04", b"PK\x05\x06")
_KEYS_SHOWN = 20


def read_raw(content: bytes, info: TensorInfo) -> Array:
    size = math.prod(info.shape)
    sample_bytes = size * info.dtype.itemsize
    if len(content) % sample_bytes:
        raise InputError(
            f"{len(content):,} raw bytes are not a whole number of samples for input {info}: give {sample_bytes:,} "
            f"bytes for each sample of shape {info.shape}, as little-endian {info.dtype}, or use a .npy or .csv file"
        )
    return np.frombuffer(content, info.dtype.newbyteorder("<")).reshape(-1, size)


def read_npy(content: bytes) -> Array:
    file, npy = io.BytesIO(content), np.lib.format
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, fortran_order, dtype = read_header(file)
    except Exception:  # the header is Python source, and its parser fails in many ways
        raise InputError("the array's header is cut, damaged or too long: save it again with numpy.save") from None
    if dtype.kind not in "biuf":
        held = "Python objects, which are never unpickled" if dtype.hasobject else printable(str(dtype))
        if dtype.kind in "US":
            raise InputError(f"the array holds text ({held}): save real numbers, and number the classes from 0")
        raise InputError(f"the array holds {held}: save an array of real numbers, as from data.astype('float32')")
    promised, present = math.prod(shape) * dtype.itemsize, len(content) - file.tell()
    if promised != present:
        raise InputError(
            f"the header promises {dtype} of shape {printable(str(shape))}, but {present:,} bytes follow: "
            "the file is cut or damaged, so save it again with one call of numpy.save"
        )
    try:
        return np.frombuffer(content, dtype, offset=file.tell()).reshape(shape, order="F" if fortran_order else "C")
    except (ValueError, TypeError):
        raise InputError(f"no array has shape {printable(str(shape))}: save it again with numpy.save") from None


def read_npz(
    content: bytes, wanted: Sequence[TensorInfo], infos: Sequence[TensorInfo], labels: Sequence[str] = ()
) -> list[Array]:
    """The arrays for the `wanted` ones among the model's inputs, and then the first of `labels` that it has."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = {m.filename.removesuffix(".npy"): m for m in archive.infolist() if m.filename.endswith(".npy")}
            extra = [key for key in labels if key in members and key not in (info.name for info in infos)][:1]
            keys = _matching_keys([key for key in members if key not in extra], wanted, infos)
            chosen = [members[key] for key in (*keys, *extra)]
            unpacked = sum(member.file_size for member in chosen)
            if unpacked > BYTE_LIMIT:
                raise InputError(
                    f"it unpacks to {unpacked:,} bytes, over the limit of {BYTE_LIMIT:,}: use fewer samples"
                )
            return [_read_member(archive, member) for member in chosen]
    except (zipfile.BadZipFile, zlib.error, EOFError, OverflowError, RuntimeError, ValueError):
        raise InputError("the archive is cut, damaged or encrypted: save it again with numpy.savez") from None


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    # zipfile bounds the output of these methods only, and only when the read is bounded.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError("the archive is not compressed as NumPy does it: save it again with numpy.savez_compressed")
    with archive.open(member) as file:
        return read_npy(file.read(member.file_size))


def _matching_keys(keys: Collection[str], wanted: Sequence[TensorInfo], infos: Sequence[TensorInfo]) -> list[str]:
    if not keys:
        raise InputError("this zip archive holds no NumPy arrays: use numpy.savez, or save a spreadsheet as CSV")
    positions = [infos.index(info) for info in wanted]
    names = [info.name for info in wanted]
    # A key that names another input is that input's: the files were probably given in the wrong order.
    usable = set(keys) - {info.name for info in infos if info not in wanted}
    namings = [names, ["x"], [f"in{n}" for n in positions], [f"arr_{n}" for n in positions]]
    for naming in [*namings, list(keys)] if len(keys) == 1 else namings:
        if len(naming) == len(wanted) and usable.issuperset(naming):
            return naming
    shown = ", ".join(repr(printable(key)) for key in list(keys)[:_KEYS_SHOWN]) + ", ..." * (len(keys) > _KEYS_SHOWN)
    raise InputError(
        f"its arrays are {shown}: name them after the inputs that they are for, {', '.join(map(repr, names))}"
        + ", or 'x'; and any labels 'y'" * (len(names) == 1)
    )

"""Users' data files, read as samples for a model's inputs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from edgewright.artifact import TensorInfo
from edgewright.errors import InputError
from edgewright.files import read_bytes
from edgewright.inputs import convert, leading_counts
from edgewright.ir.elements import Array
from edgewright.samples import arrays, tables

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_RAW_SUFFIXES = (".bin", ".raw")

LABEL_NAMES = "y", "labels", "label"


def read_samples(paths: Sequence[Path], infos: Sequence[TensorInfo], tell: Callable[[str], object]) -> list[Array]:
    """For each input, an array of shape (count, *shape) in its type, from one file in all or one for each input.

    `tell` hears of every choice that the files leave open.
    """
    if len(paths) == len(infos):
        files = [(path, [info]) for path, info in zip(paths, infos)]
    elif len(paths) == 1 and infos:
        files = [(paths[0], list(infos))]
    else:
        raise InputError(f"{', '.join(map(str, paths)) or 'no file'}: {_one_for_each(infos)}")
    found = []
    for path, wanted in files:
        content = read_bytes(path, arrays.BYTE_LIMIT, InputError)
        with _naming(path, tell) as tell_of_file:
            for info, values in zip(wanted, _values(content, path.suffix.lower(), wanted, infos, tell_of_file)):
                found.append((path, info, _samples(values, info, tell_of_file)))
    if len({len(samples) for _, _, samples in found}) > 1:
        counts = ", ".join(f"{path} holds {len(samples)} for {info.name!r}" for path, info, samples in found)
        raise InputError(f"the numbers of samples differ ({counts}): give every input the same number")
    return [samples for _, _, samples in found]


def read_array(path: Path) -> Array:
    content = read_bytes(path, arrays.BYTE_LIMIT, InputError)
    with _naming(path, print):
        if not content.startswith(np.lib.format.MAGIC_PREFIX):
            raise InputError("this is not a NumPy file: save it with numpy.save")
        return arrays.read_npy(content)


def read_labels(path: Path) -> Array:
    """From an .npy, or a table of one column."""
    if path.suffix.lower() not in _TABLE_SUFFIXES:
        return read_array(path)
    try:
        [column], _ = read_labelled(
            path, [TensorInfo("labels", (1,), np.dtype(np.float32), None, None)], lambda _: None
        )
    except InputError as problem:
        raise InputError(f"{problem}. Labels are one column, of classes numbered from 0 as the outputs are") from None
    return column.ravel()


def read_labelled(
    path: Path, infos: Sequence[TensorInfo], tell: Callable[[str], object]
) -> tuple[list[Array], Array | None]:
    """An array for each input, in whatever shape the file has it, and the labels of an .npz that has them."""
    content = read_bytes(path, arrays.BYTE_LIMIT, InputError)
    with _naming(path, tell) as tell_of_file:
        if not content.startswith(arrays.ZIP_MAGICS):
            return _values(content, path.suffix.lower(), infos, infos, tell_of_file), None
        found = arrays.read_npz(content, infos, infos, LABEL_NAMES)
    return found[: len(infos)], next(iter(found[len(infos) :]), None)


@contextmanager
def _naming(path: Path, tell: Callable[[str], object]) -> Iterator[Callable[[str], object]]:
    """Put the file's name before every error and message."""
    try:
        yield lambda message: tell(f"{path}: {message}")
    except InputError as problem:
        raise InputError(f"{path}: {problem}") from None


def _one_for_each(infos: Sequence[TensorInfo]) -> str:
    if not infos:
        return "the model takes no input: leave out -i"
    if len(infos) == 1:
        return f"the model has one input, {infos[0]}: give -i once, with all the samples in one file"
    return f"the model takes {', '.join(map(str, infos))}: give -i once for each, in order, or one .npz with them all"


def _values(
    content: bytes,
    suffix: str,
    wanted: Sequence[TensorInfo],
    infos: Sequence[TensorInfo],
    tell: Callable[[str], object],
) -> list[Array]:
    """What a file holds for the `wanted` ones among the model's inputs."""
    if not content:
        raise InputError("the file is empty: save the data again")
    if content.startswith(arrays.ZIP_MAGICS):
        return arrays.read_npz(content, wanted, infos)
    if len(wanted) > 1:
        raise InputError(f"the file holds one array, but {_one_for_each(infos)}")
    [info] = wanted
    if content.startswith(np.lib.format.MAGIC_PREFIX):
        return [arrays.read_npy(content)]
    if suffix in (".npy", ".npz"):
        raise InputError(
            "this is not a NumPy file: save it with numpy.save, or name it .csv for text or .bin for bytes"
        )
    if suffix in _TABLE_SUFFIXES:
        return [tables.read_table(content, info, tell)]
    rows = arrays.read_raw(content, info)
    if suffix not in _RAW_SUFFIXES:
        tell(f"read as raw little-endian {info.dtype} values; if it is text, name it .csv")
    return [rows]


def _samples(values: Array, info: TensorInfo, tell: Callable[[str], object]) -> Array:
    if 0 in info.shape:
        raise InputError(f"input {info} is empty, and files cannot give it samples: run the model from Python")
    if not values.size:
        raise InputError(f"shape {values.shape} holds no samples: give at least one of shape {info.shape}")
    leading_counts(values.shape, info, 1)
    return np.require(convert(values, info, tell).reshape(-1, *info.shape), requirements=["C", "A", "W"])

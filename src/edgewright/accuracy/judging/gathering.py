"""Samples and labels, in any of the forms that users have them, as a dataset."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from pathlib import Path
from typing import Any

import numpy as np

from edgewright.accuracy.judging.dataset import Dataset
from edgewright.accuracy.nets.net import Net
from edgewright.artifact import TensorInfo
from edgewright.errors import InputError
from edgewright.inputs import convert, leading_counts
from edgewright.ir.elements import Array
from edgewright.samples import LABEL_NAMES, read_labelled, read_labels
from edgewright.samples.folders import Pixels, read_folder

_LEAST_CALLS, _MAX_CALLS, _MAX_BYTES = 8, 1_000_000, 1 << 30
_RECORDING_CUT = 512  # calls
_MOST_CLIPPED = 0.25
_FORMS = "an array with a sample in each row, a mapping of inputs' names to those, an iterable of samples, or a path"

Run = list[Array]  # for each input, a row for each of some calls


def _array(given: Any, what: str) -> Array:
    try:
        found = np.asarray(given.detach().cpu() if hasattr(given, "detach") else given)
    except (ValueError, TypeError):
        found = np.array(None)
    if found.dtype.kind not in "biuf":
        raise InputError(
            f"{what} must be arrays of numbers, each of one shape; not {type(given).__name__} of {found.dtype}"
        )
    return found


class _Gatherer:
    def __init__(self, net: Net, tell: Callable[[str], object]) -> None:
        self.net, self.tell = net, tell
        self.infos = [TensorInfo(x, net.shape(x), net.types[x].element.dtype, None, None) for x in net.inputs]
        self.runs: list[Run] = []
        self.labels: list[Array] = []
        self.sequences, self.calls, self.bytes = False, 0, 0

    def _leading(self, values: Array, info: TensorInfo) -> tuple[int, ...]:
        """The counts before a sample's own axes: none, of calls, or of sequences and calls."""
        return leading_counts(values.shape, info, 2)

    def _rows(self, values: Array, info: TensorInfo) -> Array:
        if not len(rows := values.reshape(-1, *info.shape)):
            raise InputError(f"there are no samples for input {info}: give some")
        if (bad := np.flatnonzero(~np.isfinite(rows).reshape(len(rows), -1).all(1))).size:
            raise InputError(
                f"sample {self.calls + bad[0]} of input {info} holds NaN or infinity: remove or replace it"
            )
        if info.name not in self.net.stored:
            return convert(rows, info, self.tell)
        grid = self.net.grids[info.name]
        if rows.dtype == grid.element.dtype:
            return grid.real(rows)
        least, most = grid.ends
        if np.mean((rows < least - grid.scales) | (rows > most + grid.scales)) > _MOST_CLIPPED:
            raise InputError(
                f"input {info.name!r} takes values from {least:.4g} to {most:.4g}, and the samples run from "
                f"{rows.min():.4g} to {rows.max():.4g}: scale them, or give its stored {grid.element.dtype} values"
            )
        return convert(rows, info, self.tell)

    def _named(self, given: Mapping[str, Any]) -> tuple[list[Any], Any]:
        names = self.net.inputs if set(self.net.inputs) <= set(given) or len(self.infos) > 1 else ["x"]
        if not set(names) <= set(given):
            raise InputError(
                f"the samples name {', '.join(map(repr, given))}; the model takes {', '.join(map(str, self.infos))}"
            )
        return [given[name] for name in names], next(
            (given[key] for key in LABEL_NAMES if key in given and key not in names), None
        )

    def _parts(self, given: Any) -> tuple[list[Any], Any]:
        """Something for each input, and labels if they come with it."""
        count = len(self.infos)
        if isinstance(given, Mapping):
            return self._named(given)
        if (
            isinstance(given, tuple | list)
            and len(given) in (count, count + 1)
            and (isinstance(given, tuple) or count > 1 or self._is_pair(given))
        ):
            return list(given[:count]), given[count] if len(given) > count else None
        if count != 1:
            raise InputError(
                f"the model takes {', '.join(map(str, self.infos)) or 'no input'}: give each sample's by name"
            )
        return [given], None

    @staticmethod
    def _is_pair(given: Sequence[Any]) -> bool:
        """As PyTorch's loaders give a batch and its labels."""
        return len(given) == 2 and hasattr(given[1], "shape") and tuple(given[1].shape) != tuple(np.shape(given[0]))

    def _add(self, run: Run, sequence: bool, label: Any) -> None:
        count = len(run[0])
        if len(counts := {len(rows) for rows in run}) > 1 or not count:
            raise InputError(
                f"the inputs have {' and '.join(map(str, sorted(counts)))} samples: give each the same number, and some"
            )
        self.calls, self.bytes = self.calls + count, self.bytes + sum(rows.nbytes for rows in run)
        if self.calls > _MAX_CALLS or self.bytes > _MAX_BYTES:
            raise InputError(f"there are more than {_MAX_CALLS:,} samples, or {_MAX_BYTES:,} bytes of them: use fewer")
        self.sequences |= sequence
        self.runs += [run] if sequence else [[rows[n : n + 1] for rows in run] for n in range(count)]
        if label is not None:
            found = _array(label, "labels")
            self.labels += (
                [found] if sequence or (count == 1 and found.shape[:1] != (1,)) else list(np.atleast_1d(found))
            )

    def whole(self, given: Any) -> None:
        """Arrays whose first axis counts the samples."""
        parts, labels = self._parts(given)
        if any(isinstance(part, list) for part in parts):
            self.each(zip(*parts))
        else:
            arrays = [_array(part, "samples") for part in parts]
            if len(leading := max(map(self._leading, arrays, self.infos), key=len)) < 2:
                self._add([self._rows(values, info) for values, info in zip(arrays, self.infos)], False, None)
            for number in range(leading[0] if len(leading) == 2 else 0):
                self._add([self._rows(values[number], info) for values, info in zip(arrays, self.infos)], True, None)
        self.labels = self.labels if labels is None else _listed(labels)

    def each(self, items: Iterable[Any]) -> None:
        for item in items:
            item = list(item) if isinstance(item, Iterator) else item
            listed = isinstance(item, list) and all(isinstance(call, Mapping | tuple) for call in item)
            calls = item if listed else [item]
            found = [self._parts(call) for call in calls or [[]]]
            columns = [[_array(part, "samples") for part in column] for column in zip(*(parts for parts, _ in found))]
            leading = [self._leading(values, info) for column, info in zip(columns, self.infos) for values in column]
            run = [np.concatenate([self._rows(x, info) for x in column]) for column, info in zip(columns, self.infos)]
            label = found[-1][1]
            batch = label is not None and np.shape(label) == leading[0] and _array(label, "labels").dtype.kind != "f"
            self._add(run, listed or (len(run[0]) > 1 and bool(self.net.states) and not batch), label)

    def read(self, path: Path, pixels: Pixels) -> None:
        if not path.is_dir():
            arrays, labels = read_labelled(path, self.infos, self.tell)
        elif len(self.infos) != 1:
            raise InputError(
                f"{path} is a folder, which suits a model of one input: give an .npz with an array for each"
            )
        else:
            files, labels = read_folder(path, self.infos[0].shape, bool(self.net.states), pixels, self.tell)
        try:
            self.each(files) if path.is_dir() else self.whole(tuple(arrays))
        except InputError as problem:
            raise InputError(f"{path}: {problem}") from None
        self.labels = [] if labels is None else _listed(labels)

    def dataset(self) -> Dataset:
        runs, labels, sequences = self.runs, self.labels, self.sequences
        if self.calls < _LEAST_CALLS:
            raise InputError(
                f"{self.calls} samples are too few to find ranges from: give at least {_LEAST_CALLS}, and better 100"
            )
        if labels and len(labels) != len(runs):
            raise InputError(f"there are {len(runs):,} samples and {len(labels):,} labels: give one label for each")
        if not all(np.isfinite(label).all() for label in labels):
            raise InputError("the labels hold NaN or infinity: give every sample a label, or leave those samples out")
        if not sequences and len({label.shape for label in labels}) > 1:
            raise InputError("the labels differ in shape: give each sample one class, or the output that is wanted")
        ends = np.cumsum([len(run[0]) for run in runs]).tolist()
        samples = [range(end - len(run[0]), end) for run, end in zip(runs, ends)]
        if self.net.states and not sequences and not (labels and labels[0].dtype.kind != "f"):
            samples = [
                range(start, min(start + _RECORDING_CUT, self.calls)) for start in range(0, self.calls, _RECORDING_CUT)
            ]
            labels, sequences = [np.stack(labels[run.start : run.stop]) for run in samples if labels], True
        return Dataset([np.concatenate(column) for column in zip(*runs)], samples, labels or None, sequences)


def _listed(labels: Any) -> list[Array]:
    labels = read_labels(Path(labels)) if isinstance(labels, str | os.PathLike) else labels
    if not isinstance(labels, list | tuple):
        labels = np.atleast_1d(_array(labels, "labels"))
    return [_array(label, "labels") for label in labels]


def _is_whole_pair(given: list[Any]) -> bool:
    """Arrays of samples and of their classes."""
    shapes = [tuple(getattr(part, "shape", ())) for part in given[:3]]
    return len(shapes) == 2 and len(shapes[0]) > 1 and shapes[1] == shapes[0][:1] > (1,)


def gathered(net: Net, samples: object, labels: object, pixels: Pixels, tell: Callable[[str], object]) -> Dataset:
    """A model with state takes rows that have no classes as one recording."""
    gatherer = _Gatherer(net, tell)
    if pixels is not None and not (isinstance(samples, str | os.PathLike) and Path(samples).is_dir()):
        tell("pixels is for a folder of images: these samples are taken as they are")
    if isinstance(samples, list) and len(net.inputs) == 1 and _is_whole_pair(samples):
        samples = tuple(samples)
    if isinstance(samples, str | os.PathLike):
        gatherer.read(Path(samples), pixels)
    elif (
        isinstance(samples, Mapping)
        or hasattr(samples, "shape")
        or (isinstance(samples, tuple) and len(samples) <= len(net.inputs) + 1)
    ):
        gatherer.whole(samples)
    elif isinstance(samples, Iterable):
        gatherer.each(samples)
    elif isinstance(samples, Sized) and hasattr(samples, "__getitem__"):  # as PyTorch's data sets are
        gatherer.each(samples[number] for number in range(len(samples)))
    else:
        raise InputError(f"samples are {_FORMS}; not {type(samples).__name__}")
    gatherer.labels = gatherer.labels if labels is None else _listed(labels)
    return gatherer.dataset()

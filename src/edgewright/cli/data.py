"""The samples that a verb runs on, and the file that it saves their outputs to."""

import io
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edgewright.artifact import TensorInfo
from edgewright.cli.terminal import tell
from edgewright.errors import InputError
from edgewright.files import write_files
from edgewright.inputs import random_inputs
from edgewright.ir.elements import Array
from edgewright.ir.kernel import fresh_name
from edgewright.samples import read_labelled, read_samples


def samples_for(infos: tuple[TensorInfo, ...], files: Sequence[Path] | None) -> list[Sequence[Array]]:
    if not files:
        return [random_inputs(infos)]
    stacked = read_samples(files, infos, tell)
    return [[array[number, ...] for array in stacked] for number in range(len(stacked[0]))]


def labels_in(files: Sequence[Path] | None, infos: tuple[TensorInfo, ...], count: int) -> Array | None:
    """Those of an .npz that holds a class for each sample."""
    if not files or len(files) > 1 or files[0].suffix.lower() != ".npz":
        return None
    labels = read_labelled(files[0], infos, lambda _: None)[1]
    return labels.ravel() if labels is not None and labels.size == count and labels.dtype.kind in "iuf" else None


def require_npz(path: Path | None) -> None:
    if path is not None and path.suffix.lower() != ".npz":
        example = path.with_suffix(".npz") if path.name.strip(".") else path / "outputs.npz"
        raise InputError(f"-o {path} must end in .npz, since outputs are saved for numpy.load: use -o {example}")


class Outputs:
    """The outputs of several samples, stacked. One whose size varies is padded with zeros, and its lengths are kept."""

    def __init__(self, infos: Sequence[TensorInfo], samples: int) -> None:
        self._infos, self._added = infos, 0
        self._stacks = [np.zeros((samples, *info.shape), info.dtype) for info in infos]
        self._lengths = np.zeros((len(infos), samples), np.int32)
        self.first: Sequence[Array] = ()

    def add(self, outputs: Sequence[Array]) -> None:
        self.first = self.first or outputs
        for info, stack, lengths, output in zip(self._infos, self._stacks, self._lengths, outputs):
            stack[self._added, ...][tuple(map(slice, output.shape))] = output
            if info.varying_axis is not None:
                lengths[self._added] = output.shape[info.varying_axis]
        self._added += 1

    def save(self, path: Path) -> None:
        """As .npz. `numpy.savez` takes names as keywords, and so cannot take every name."""
        names = [info.name.replace("\0", "") or "output" for info in self._infos]
        arrays = list(zip(names, self._stacks if self._added > 1 else self.first))
        for name, info, lengths in zip(names, self._infos, self._lengths):
            arrays += [(f"{name}_length", lengths)] * (self._added > 1 and info.varying_axis is not None)
        packed, taken = io.BytesIO(), set[str]()
        with zipfile.ZipFile(packed, "w") as archive:
            for name, array in arrays:
                with archive.open(f"{fresh_name(name, taken)}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
        write_files(path.parent, {path.name: packed.getvalue()})

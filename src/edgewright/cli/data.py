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
from edgewright.samples import read_samples


def samples_for(infos: tuple[TensorInfo, ...], files: Sequence[Path] | None) -> list[Sequence[Array]]:
    if not files:
        return [random_inputs(infos)]
    stacked = read_samples(files, infos, tell)
    return [[array[number, ...] for array in stacked] for number in range(len(stacked[0]))]


def require_npz(path: Path | None) -> None:
    if path is not None and path.suffix.lower() != ".npz":
        example = path.with_suffix(".npz") if path.name.strip(".") else path / "outputs.npz"
        raise InputError(f"-o {path} must end in .npz, since outputs are saved for numpy.load: use -o {example}")


def save_outputs(path: Path, infos: Sequence[TensorInfo], arrays: Sequence[Array]) -> None:
    """As .npz. `numpy.savez` takes names as keywords, and so cannot take every name."""
    packed = io.BytesIO()
    taken: set[str] = set()
    with zipfile.ZipFile(packed, "w") as archive:
        for info, array in zip(infos, arrays):
            name = fresh_name(info.name.replace("\0", "") or "output", taken)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
    write_files(path.parent, {path.name: packed.getvalue()})

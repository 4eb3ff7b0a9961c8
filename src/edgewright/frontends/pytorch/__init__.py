"""The PyTorch front end. Reading a .pt2 file imports neither torch nor xDSL, which a cached build never needs."""

from pathlib import Path

from edgewright.frontends.pytorch.source import TorchSource

__all__ = ["TorchSource", "from_bytes", "from_object"]


def from_object(model: object, example_inputs: object = None) -> TorchSource:
    """A module with its example inputs, or an exported program."""
    from edgewright.frontends.pytorch.exporting import exported

    return TorchSource.of(*exported(model, example_inputs))


def from_bytes(path: Path, content: bytes) -> TorchSource:
    from edgewright.frontends.pytorch.archive import read_archive

    return TorchSource.of(str(path), read_archive(path, content))

"""What `quantize`, `prune` and `tune` share: their options, and how they end."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from edgewright.cli.terminal import tell
from edgewright.errors import InputError
from edgewright.files import require_not_read, require_writable

if TYPE_CHECKING:
    from edgewright.compiler import Job

_DATA = "An .npz of x and labels y, an .npy, or a folder of images or WAVs, with a subfolder for each class."
Data = Annotated[Path, typer.Option("--data", metavar="FILE", help=_DATA)]
OptionalData = Annotated[Path | None, typer.Option("--data", metavar="FILE", help=_DATA)]
Labels = Annotated[Path | None, typer.Option(metavar="FILE.npy", help="Labels, if the data has none.")]
Output = Annotated[Path, typer.Option("-o", "--output", metavar="OUT.onnx", help="Where the model goes.")]
Metric = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="top1, agreement, psnr, sisdr, or FILE.py:FUNCTION. Default: top1 with classes, else psnr."
    ),
]
MaxLoss = Annotated[float | None, typer.Option(metavar="X", help="The most quality to lose, in points or dB.")]
MinQuality = Annotated[float | None, typer.Option(metavar="X", help="The least quality to keep.")]
Finetune = Annotated[
    int, typer.Option(metavar="STEPS", help="Train for this many steps after each change, with PyTorch.")
]
NoAugment = Annotated[bool, typer.Option("--no-augment", help="Fine-tune on the samples as they are.")]
Pixels = Annotated[
    str | None, typer.Option(metavar="BLACK:WHITE", help="The range for a folder's images, or imagenet. Default: 0:1.")
]
IntegerIo = Annotated[bool, typer.Option("--integer-io", help="Take and give integers, and not floats.")]
Workers = Annotated[
    int | None, typer.Option(metavar="N", help="Local processes for trials; 0 for none. Default: one a core.")
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run trials on this Dask cluster.")]


def listed(text: str | None) -> list[int | str] | None:
    return (
        None if text is None else [int(word) if word.isdecimal() else word for word in text.replace(",", " ").split()]
    )


def named(option: str, text: str | None) -> Any:
    """A word as it is, or the function that FILE.py:FUNCTION names."""
    file, _, name = (text or "").rpartition(":")
    if not file.endswith(".py"):
        return text
    import runpy

    try:
        found = runpy.run_path(file).get(name)
    except Exception as problem:  # the user's own code
        raise InputError(f"{option} {text}: {file} cannot be run ({type(problem).__name__}: {problem})") from None
    if not callable(found):
        raise InputError(f"{option} {text}: {file} has no function {name}")
    return found


def require_place(output: Path, suffix: str, job: "Job", *read: Path | None) -> None:
    """Before the work, which may take long."""
    from edgewright.accuracy.results import require_name

    require_name(output, suffix)
    require_not_read(output, [*filter(None, read), *job.source.weight_files])
    require_writable(output)


@contextmanager
def telling() -> Iterator[None]:
    """Warnings become notes."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, category, *_, **__: (
            tell(str(message)) if category is UserWarning else None
        )
        yield


def finish(result: Any, written: str, as_json: bool, more: dict[str, Any] | None = None, text: str = "") -> None:
    print(json.dumps(result.to_dict() | (more or {}), indent=2) if as_json else f"{text}{result}\nWrote {written}")
    if not result.within_limit:
        raise typer.Exit(1)

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Annotated

import typer

from edgewright.cli.jobs import build, job_of
from edgewright.cli.options import Constants, Model, Rounding, Rules, Settings, ShapeList, State, Stream
from edgewright.cli.terminal import tell
from edgewright.errors import InputError
from edgewright.files import require_not_read, require_writable, write_files
from edgewright.progress import progress

if TYPE_CHECKING:
    from edgewright.compiler import Job

_FORMATS = ("layers", "fibha", "zigzag", "linalg", "onnx")
_FILES = ("linalg", "onnx")  # those that are one file
_TABLES = (".json", ".csv")
_OWN = {"fibha": ("weights/weights_*.txt", "biases/biases_*.txt"), "zigzag": ("hardware.yaml", "mapping.yaml")}


def export(
    model: Model,
    form: Annotated[
        str,
        typer.Option(
            "--format",
            metavar="|".join(_FORMATS),
            help="A table of loops and traffic; FiBHA's or ZigZag's input files; standard MLIR; a tuned point.",
        ),
    ],
    output: Annotated[
        Path,
        typer.Option(
            "-o", "--output", metavar="PATH", help="A file for linalg and onnx; either for layers; else a folder."
        ),
    ],
    target: Annotated[
        str | None, typer.Option("-t", "--target", metavar="TARGET", help="A chip, for layers and zigzag.")
    ] = None,
    settings: Settings = None,
    rounding: Rounding = "exact",
    shapes: ShapeList = None,
    constants: Constants = None,
    state: State = None,
    stream: Stream = None,
    rules: Rules = None,
    point: Annotated[
        int | None, typer.Option(metavar="N", help="The point of a tuned file. Default: the chosen one.")
    ] = None,
) -> None:
    """Write a model in another tool's format."""
    _require_fitting(form, target, bool(settings), rounding)
    single = _is_single(form, output)
    if (form == "onnx" or point is not None) and (shapes or constants or state or rules or stream is not None):
        raise InputError(
            "a tuned point is exported as it is: leave out --shape, --constant, --state, --stream and --rules"
        )
    job = job_of(model, target or "c", settings, shapes, constants, state, stream, rounding=rounding, rules=rules)
    if point is not None:
        from edgewright.exporting.tuned_point import at_point

        job = replace(job, source=at_point(job.source, point))
    read = [model, *map(Path, [*(rules or ()), *filter(None, [target])]), *job.source.weight_files]
    require_not_read(output, read)
    require_writable(output if single else output / "any file")
    with progress() as step:
        step("exporting")
        files = _files(form, job, target is not None, step)
    if single:
        files = {"": files["" if form in _FILES else f"layers{output.suffix.lower()}"]}
    for name in files:
        require_not_read(output / name, read)
    write_files(output, files)
    stale = sorted(
        {path.relative_to(output).as_posix() for own in _OWN.get(form, ()) for path in output.glob(own)} - set(files)
    )
    if stale:
        tell(f"{output} still holds {len(stale)} file(s) of an earlier export, such as {stale[0]}: delete them")
    listed = ", ".join(dict.fromkeys("".join(name.partition("/")[:2]) for name in files))
    print(f"Wrote {output}" + f": {listed}" * (not single))


def _require_fitting(form: str, target: str | None, settings: bool, rounding: str) -> None:
    if form not in _FORMATS:
        raise InputError(f"--format is {', '.join(_FORMATS[:-1])} or {_FORMATS[-1]}, not {form!r}")
    if target is not None and form in ("fibha", *_FILES):
        raise InputError(f"--format {form} is the same for every chip: leave -t out")
    if settings and target is None:
        raise InputError("--set changes a parameter of a chip: name one with -t")
    if rounding != "exact" and (form != "layers" or target is None):
        raise InputError("--rounding bears only on the units in --format layers with -t: leave it out")


def _is_single(form: str, output: Path) -> bool:
    """Whether the output is one file, and not a folder."""
    suffix = "" if output.is_dir() else output.suffix.lower()
    if form in _FILES or (form == "layers" and suffix in _TABLES):
        return True
    if suffix in (*_TABLES, ".yaml", ".yml", ".mlir", ".txt", ".tsv", ".xlsx"):
        wanted = "a .json file, a .csv file or a folder for both" if form == "layers" else "a folder"
        raise InputError(f"--format {form} writes {wanted}, and {output} names a {suffix} file: change -o")
    return False


def _files(form: str, job: Job, targeted: bool, step: Callable[[str], object]) -> dict[str, bytes]:
    if form == "linalg":
        from edgewright.exporting import linalg

        return {"": linalg.export(job.source, job.shapes)}
    if form == "onnx":
        from edgewright.exporting import tuned_point

        return {"": tuned_point.export(job.source, tell)}
    if form == "fibha":
        from edgewright.exporting import fibha

        return fibha.export(job.source, job.shapes, tell)
    if form == "zigzag":
        from edgewright.exporting import zigzag_files

        return zigzag_files.export(job.source, job.shapes, job.chip if targeted else None, tell)
    from edgewright.exporting.layer_table import as_csv, as_json, table
    from edgewright.exporting.own_layers import own_layers, portable_graph

    module, profile = (portable_graph if targeted else own_layers)(job.source, job.shapes), None
    if targeted:
        from edgewright.pipeline import stop_early
        from edgewright.program import Program

        profile = Program(build(job, step), job.chip).profile()
        stop_early(module, job.chip, job.goals, "pin", None)
    found = table(module, PurePath(job.source.name).name, profile)
    return {"layers.json": as_json(found), "layers.csv": as_csv(found)}

import json
import secrets
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgewright.cli import accuracy
from edgewright.cli.jobs import job_of
from edgewright.cli.options import Constants, Json, ShapeList, State
from edgewright.cli.terminal import tell
from edgewright.errors import InputError
from edgewright.files import require_writable, write_secret

if TYPE_CHECKING:
    from collections.abc import Callable

    from edgewright.accuracy.marking.keys import Key, Measured
    from edgewright.accuracy.nets.net import Net

_ANSWERS = ".npy", ".npz", ".csv", ".tsv", ".txt"


def watermark(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="The model to mark. With --detect: a suspect, or its answers.")
    ],
    key_file: Annotated[
        Path, typer.Option("--key", metavar="FILE", help="A secret. Marking makes the file if there is none.")
    ],
    data: accuracy.OptionalData = None,
    output: Annotated[Path | None, typer.Option("-o", "--output", metavar="OUT.onnx", help="The marked model.")] = None,
    detect: Annotated[bool, typer.Option("--detect", help="Look for the mark; exit with 1 if it is absent.")] = False,
    original: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Your model before marking, to test answers to --data.")
    ] = None,
    false_alarm: Annotated[
        float | None, typer.Option(metavar="RATE", help="The most chance of a false finding. Default: 1e-6.")
    ] = None,
    labels: accuracy.Labels = None,
    metric: accuracy.Metric = None,
    max_loss: accuracy.MaxLoss = None,
    min_quality: accuracy.MinQuality = None,
    pixels: accuracy.Pixels = None,
    shapes: ShapeList = None,
    constants: Constants = None,
    state: State = None,
    as_json: Json = False,
) -> None:
    """Put a keyed mark in a model's weights and outputs, or look for it in a file or in answers to queries."""
    from edgewright.accuracy.judging.limits import number
    from edgewright.accuracy.marking.detect import FALSE_ALARM, Finding
    from edgewright.accuracy.marking.keys import Key
    from edgewright.accuracy.marking.mark import mark
    from edgewright.accuracy.task import Task, net_of

    def net_in(path: Path, to_run: bool = True) -> "Net":
        job = job_of(path, "c", None, shapes, constants, state)
        if output:
            accuracy.require_place(output, ".onnx", job, path, data, labels, key_file)
        return net_of(job.source, None, job.shapes, None, None, to_run)

    marking = {
        "-o": output,
        "--labels": labels,
        "--metric": metric,
        "--max-loss": max_loss,
        "--min-quality": min_quality,
    }
    for option, given in (marking if detect else {"--original": original, "--false-alarm": false_alarm}).items():
        if given is not None:
            raise InputError(
                f"{option} is for {'marking: leave it or --detect out' if detect else '--detect: add that'}"
            )
    with accuracy.telling():
        if detect:
            key, rate = Key.read(key_file), number("--false-alarm", false_alarm, 1e-99, 0.5) or FALSE_ALARM
            finding = Finding.of(key, _tests(model, original, data, pixels, key, net_in), rate)
            print(json.dumps(finding.to_dict(), indent=2) if as_json else finding)
            raise typer.Exit(0 if finding.found else 1)
        if data is None or output is None:
            raise InputError("marking needs --data and -o; to look for a mark, add --detect")
        if is_new := not key_file.exists():
            require_writable(key_file)
            if key_file.resolve() == output.resolve():
                raise InputError(f"{output} cannot hold both the key and the model: choose another name")
        key = Key(secrets.token_hex(16).encode()) if is_new else Key.read(key_file)
        task = Task.of(net_in(model), data, labels, pixels, accuracy.named("--metric", metric))
        result = mark(task, key, max_loss, min_quality)
    if is_new:
        write_secret(key_file, key.secret + b"\n")
        tell(f"{key_file} holds a new key: keep it secret, and keep {model} too")
    result.save(output)
    accuracy.finish(result, str(output), as_json)


def _tests(
    suspect: Path, original: Path | None, data: Path | None, pixels: str | None, key: "Key",
    net_in: "Callable[..., Net]",
) -> "dict[str, list[Measured]]":  # fmt: skip
    from edgewright.accuracy.judging.gathering import gathered
    from edgewright.accuracy.judging.running import outputs_of
    from edgewright.accuracy.marking import in_weights
    from edgewright.accuracy.marking.detect import answers_in, in_answers

    is_model = suspect.suffix.lower() not in _ANSWERS
    if original is None and data is None and is_model:
        return {"weights": in_weights.measured(net_in(suspect, to_run=False))}
    if original is None or data is None:
        raise InputError("a test of answers needs --original, and as --data the queries that were answered")
    queries = gathered(ours := net_in(original), data, None, pixels, tell)
    if not is_model:
        return {"outputs": in_answers(ours, queries, answers_in(suspect, ours, tell), key)}
    answers = outputs_of(theirs := net_in(suspect), gathered(theirs, data, None, pixels, lambda _: None))[0]
    return {"weights": in_weights.measured(theirs), "outputs": in_answers(ours, queries, answers, key)}

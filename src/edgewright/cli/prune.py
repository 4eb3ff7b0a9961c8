from typing import Annotated

import typer

from edgewright.cli import accuracy
from edgewright.cli.jobs import job_of
from edgewright.cli.options import Constants, Json, Model, ShapeList, State


def prune(
    model: Model,
    data: accuracy.Data,
    output: accuracy.Output,
    labels: accuracy.Labels = None,
    metric: accuracy.Metric = None,
    max_loss: accuracy.MaxLoss = None,
    min_quality: accuracy.MinQuality = None,
    keep: Annotated[float | None, typer.Option(metavar="SHARE", help="The share of MACs to keep, as in 0.5.")] = None,
    by: Annotated[
        str, typer.Option(metavar="WAYS", help="Any of channels, rank, magnitude and activation.")
    ] = "channels",
    finetune: accuracy.Finetune = 0,
    no_augment: accuracy.NoAugment = False,
    pixels: accuracy.Pixels = None,
    shapes: ShapeList = None,
    constants: Constants = None,
    state: State = None,
    workers: accuracy.Workers = None,
    scheduler: accuracy.Scheduler = None,
    as_json: Json = False,
) -> None:
    """Prune or factor a model within a limit, and write it as ONNX in floats."""
    from edgewright.accuracy.prune import prune

    job = job_of(model, "c", None, shapes, constants, state)
    accuracy.require_place(output, ".onnx", job, model, data, labels)
    with accuracy.telling():
        result = prune(
            job.source, data, keep=keep, by=by.replace(",", " ").split(),
            labels=labels, metric=accuracy.named("--metric", metric), max_loss=max_loss, min_quality=min_quality,
            finetune=finetune, augment=not no_augment, pixels=pixels, shapes=job.shapes, workers=workers,
            scheduler=scheduler,
        )  # fmt: skip
    result.save(output)
    accuracy.finish(result, str(output), as_json)

from pathlib import Path
from typing import Annotated

import typer

from edgewright.cli import accuracy
from edgewright.cli.jobs import job_of
from edgewright.cli.options import Constants, Json, Model, Settings, ShapeList, State
from edgewright.errors import InputError


def tune(
    model: Model,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="OUT.tuned", help="Where the frontier goes.")],
    data: accuracy.OptionalData = None,
    labels: accuracy.Labels = None,
    metric: accuracy.Metric = None,
    max_loss: accuracy.MaxLoss = None,
    min_quality: accuracy.MinQuality = None,
    speedup: Annotated[
        float | None, typer.Option(metavar="X", help="The least gain over the plain quantised model.")
    ] = None,
    max_cycles: Annotated[
        int | None, typer.Option(metavar="N", help="A budget of cycles on the target, for the best quality within it.")
    ] = None,
    target: Annotated[
        str | None, typer.Option("-t", "--target", metavar="TARGET", help="Simulate on this chip, and add its knobs.")
    ] = None,
    settings: Settings = None,
    objective: Annotated[
        str, typer.Option(metavar="cycles|energy", help="What to take the least of, on the target.")
    ] = "cycles",
    application: Annotated[
        str | None, typer.Option(metavar="FILE.py:FUNCTION", help="Limit this function's score.")
    ] = None,
    knobs: Annotated[
        str, typer.Option(metavar="NAMES", help="Some of the knobs, or FILE.py:FUNCTION, joined by commas.")
    ] = "all",
    precision: Annotated[
        str | None, typer.Option(metavar="int8|int16|float", help="Default: the narrowest within the limit.")
    ] = None,
    integer_io: accuracy.IntegerIo = False,
    predictor: Annotated[
        str, typer.Option(metavar="auto|outputs|scores|none", help="What is summed over knobs; none measures all.")
    ] = "auto",
    trials: Annotated[int, typer.Option(metavar="N", help="Combinations of knobs to try.")] = 4000,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where the plot goes. Default: beside OUT, as .svg.")
    ] = None,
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
    """Find a frontier of quality against cost, and choose its cheapest point within a limit. Run it again to resume."""
    from edgewright.accuracy.tune import tune
    from edgewright.search.plotting import require_drawable

    if settings and target is None:
        raise InputError("--set changes a chip's parameter: give the chip with -t")
    job = job_of(model, target or "c", settings, shapes, constants, state)
    accuracy.require_place(output, ".tuned", job, model, data, labels)
    accuracy.require_place(plot := plot or output.with_suffix(".svg"), ".svg", job, model, data, labels)
    if plot.absolute() == output.absolute():
        raise InputError(f"the frontier and its plot would both be {output}: use -o {output.with_suffix('.tuned')}")
    require_drawable(plot.suffix)
    with accuracy.telling():
        result = tune(
            job.source, data, speedup=speedup, target=target and job.chip, objective=objective, precision=precision,
            application=accuracy.named("--application", application), integer_io=integer_io, trials=trials,
            knobs=[accuracy.named("--knobs", word.strip()) for word in knobs.split(",")],
            predictor=predictor,  # type: ignore[arg-type]
            labels=labels, metric=accuracy.named("--metric", metric), max_loss=max_loss, min_quality=min_quality,
            max_cycles=max_cycles, finetune=finetune, pixels=pixels, shapes=job.shapes, workers=workers,
            augment=not no_augment, scheduler=scheduler,
        )  # fmt: skip
    result.save(output)
    result.plot(plot)
    accuracy.finish(result, f"{output} and {plot}", as_json)

from typing import Annotated, Any

import typer

from edgewright.cli import accuracy
from edgewright.cli.jobs import job_of
from edgewright.cli.options import Constants, Json, Model, ShapeList, State, byte_count


def quantize(
    model: Model,
    data: accuracy.Data,
    output: accuracy.Output,
    labels: accuracy.Labels = None,
    metric: accuracy.Metric = None,
    max_loss: accuracy.MaxLoss = None,
    min_quality: accuracy.MinQuality = None,
    max_bytes: Annotated[
        str | None, typer.Option(metavar="BYTES", help="A budget for the weights, as in 24KiB.")
    ] = None,
    weights: Annotated[
        str | None, typer.Option(metavar="BITS", help="2 to 8, ternary or binary; or several, as in 8,4,2.")
    ] = None,
    activations: Annotated[str | None, typer.Option(metavar="BITS", help="16, 8, 4 or 2; or several.")] = None,
    ranges: Annotated[
        str | None, typer.Option(metavar="minmax|percentile|mse", help="Default: the best of the three.")
    ] = None,
    integer_io: accuracy.IntegerIo = False,
    sensitivity: Annotated[
        bool, typer.Option("--sensitivity", help="Show what each layer alone loses at each width.")
    ] = False,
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
    """Quantise a model, and write it as ONNX. Under a limit, each layer gets its own widths."""
    from edgewright.accuracy.quantize import quantize

    job = job_of(model, "c", None, shapes, constants, state)
    accuracy.require_place(output, ".onnx", job, model, data, labels)
    with accuracy.telling():
        result = quantize(
            job.source, data, max_bytes=byte_count("--max-bytes", max_bytes), weights=accuracy.listed(weights),
            integer_io=integer_io, activations=accuracy.listed(activations),
            ranges=ranges,  # type: ignore[arg-type]
            labels=labels, metric=accuracy.named("--metric", metric), max_loss=max_loss, min_quality=min_quality,
            finetune=finetune, augment=not no_augment, pixels=pixels, shapes=job.shapes, workers=workers,
            scheduler=scheduler,
        )  # fmt: skip
    result.save(output)
    rows = result.sensitivity() if sensitivity else []
    accuracy.finish(result, str(output), as_json, {"sensitivity": rows} if rows else {}, _shown(rows, result.metric))


def _shown(rows: list[dict[str, Any]], metric: str) -> str:
    from edgewright.text import printable, table

    lines: dict[str, list[str]] = {}
    for row in rows:
        lines.setdefault(printable(row["layer"]), []).append(f"{row['quality']:.2f} {row['noise_db']:4.0f}")
    head = ["layer", *dict.fromkeys(f"{row['part'].replace('activations', 'input')} {row['bits']}" for row in rows)]
    title = f"With one layer's weights or input in so many bits: {metric}, and the noise in the output in dB"
    return f"{title}\n{table([head, *([layer, *cells] for layer, cells in lines.items())])}\n\n" if rows else ""

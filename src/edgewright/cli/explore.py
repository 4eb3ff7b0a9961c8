import json
import math
import re
from pathlib import Path
from typing import Annotated

import typer

from edgewright.cli import options
from edgewright.cli.accuracy import Scheduler, Workers
from edgewright.cli.jobs import job_of
from edgewright.cli.terminal import tell, wrapped
from edgewright.errors import InputError
from edgewright.files import require_not_read, require_writable, write_files
from edgewright.progress import progress

_MOST_VALUES = 4096


def values_of(name: str, text: str) -> list[object]:
    """A list; in it, A..B doubles, and A..B+S goes in steps of S."""
    found: list[object] = []
    for part in (part.strip() for part in text.split(",")):
        if not part:
            raise InputError(f"--vary {name}={text} has an empty value: write it as in --vary {name}=1,2,4")
        if not (ends := re.fullmatch(r"(.*?)\.\.(.*?)(?:\+(.*))?", part)):
            found.append(options.value_of(part))
            continue
        first, last, step = (options.value_of(end.strip()) for end in ends.groups("1"))
        whole = type(first) is int and type(last) is int and type(step) is int
        if not (whole and (0 if ends[3] else 1) <= first <= last and step > 0):  # type: ignore[operator]
            raise InputError(f"--vary {name}={part} must rise between whole numbers, as in 4KiB..64KiB or 2..8+2")
        assert isinstance(first, int) and isinstance(last, int) and isinstance(step, int)
        doubled = [first << bits for bits in range((last // max(first, 1)).bit_length())]
        found += range(first, last + 1, step)[: _MOST_VALUES + 1] if ends[3] else doubled
    if len(found) > _MOST_VALUES:
        raise InputError(f"--vary {name} has more than {_MOST_VALUES:,} values: take larger steps")
    return list(dict.fromkeys(found))


def explore(
    models: Annotated[list[Path], typer.Argument(metavar="MODEL...", help="One or more; their costs are added.")],
    target: options.Target,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="OUT.json", help="Where all the points go.")],
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUES", help="A parameter and its values: 1,2,6 or 4KiB..64KiB or 2..8+2."),
    ] = None,
    area: Annotated[float | None, typer.Option(metavar="KGE", help="A budget, in thousands of gates.")] = None,
    points: Annotated[
        int | None, typer.Option(metavar="N", help="A seeded sample of the designs. Default: all.")
    ] = None,
    confirm: Annotated[int, typer.Option(metavar="N", help="The most points to simulate.")] = 24,
    levels: Annotated[
        str | None, typer.Option(metavar="all|N,N", help="Try these points of the first model, a tuned file.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where the plot goes. Default: beside OUT, as .svg.")
    ] = None,
    settings: options.Settings = None,
    objective: Annotated[
        str, typer.Option(metavar="cycles|energy|size", help="What each compilation aims at.")
    ] = "cycles",
    rounding: options.Rounding = "exact",
    shapes: options.ShapeList = None,
    constants: options.Constants = None,
    state: options.State = None,
    stream: options.Stream = None,
    rules: options.Rules = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Vary a chip's parameters, and find the frontier of cycles, energy and area. Run it again to resume."""
    from edgewright.catalogue import description_of
    from edgewright.hardware.exploring.designs import Design, combinations
    from edgewright.hardware.exploring.explore import explore
    from edgewright.hardware.exploring.plot import drawn
    from edgewright.search.plotting import require_drawable

    description, texts = description_of(target), options.pairs("--vary", vary, "cores=1,2,4")
    fixed = {name: options.value_of(text) for name, text in options.pairs("--set", settings, "ram=65536").items()}
    varied = {name: values_of(name, text) for name, text in texts.items()}
    description.require_parameters(varied)
    if not varied and levels is None:
        raise InputError(f"say what to vary, as in --vary NAME=1,2,4. {description.name} has {description.listed()}")
    for name in varied.keys() & fixed.keys():
        raise InputError(f"{name} is both set and varied: leave out one of the two")
    for name, value in {"--area": area, "--points": points, "--confirm": confirm}.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"{name} is a positive number, not {value}")
    if len(models) > 1 and (shapes or constants or state or stream is not None):
        raise InputError("--shape, --constant, --state and --stream are for one model: save each with `opt` first")
    shared = {"rounding": rounding, "objective": objective, "rules": rules}
    jobs = [
        job_of(model, target, settings, shapes, constants, state, stream, None if number else levels, **shared)  # type: ignore[arg-type]
        for number, model in enumerate(models)
    ]
    for name, text in texts.items():
        for part in re.split(r",|\.\.|\+", text):
            options.require_units({name: part.strip()}, jobs[0].chip, "--vary")
    if output.suffix.lower() != ".json":
        raise InputError(f"the points are written as JSON, so {output} should end in .json")
    plot = plot or output.with_suffix(".svg")
    for path in output, plot:
        require_writable(path)
        require_not_read(path, [*models, Path(target), *(file for job in jobs for file in job.source.weight_files)])
    require_drawable(plot.suffix, "hardware")
    designs = combinations(Design(description, tuple(fixed.items())), varied, points)
    with progress() as step:
        found = explore(
            jobs, designs, list(varied), most_kge=area, confirmed=confirm, workers=workers, scheduler=scheduler,
            progress=step,
        )  # fmt: skip
    text = json.dumps(found.to_dict(), indent=2) + "\n"
    write_files(".", {str(output): text.encode(), str(plot): drawn(found, plot.suffix)})
    print(text.rstrip() if as_json else "\n".join([*found.table(), "", *(wrapped(line, 2) for line in found.notes())]))
    tell(f"wrote {output} and {plot}")

import json
import re
from typing import Annotated

import typer

from edgewright.cli import options as shared
from edgewright.cli.firmware import options
from edgewright.errors import InputError
from edgewright.progress import progress

_MOST = 2**31 - 1


def offload(
    files: options.Sources,
    area: Annotated[int | None, typer.Option(metavar="GATES", help="Choose the best set within this area.")] = None,
    calls: Annotated[
        list[str] | None, typer.Option(metavar="FUNCTION=N", help="How often it runs, where the source does not show.")
    ] = None,
    values: Annotated[
        list[str] | None,
        typer.Option("--value", metavar="NAME=N", help="Integer parameters of this name. Default: as called, or 32."),
    ] = None,
    sizes: Annotated[
        list[str] | None,
        typer.Option("--size", metavar="NAME=BYTES", help="The bytes behind pointers. Default: as accessed, or 256."),
    ] = None,
    simulate: Annotated[
        bool, typer.Option("--simulate", help="Also run each function on random data, and go by that.")
    ] = False,
    includes: options.Includes = None,
    defines: options.Defines = None,
    as_json: shared.Json = False,
) -> None:
    """Predict what each function would gain as an accelerator, rank them, and choose a set for an area."""
    from edgewright.firmware.offloading.designs import Call
    from edgewright.firmware.offloading.predicting import Predictor
    from edgewright.firmware.offloading.ranking import ranking

    if area is not None and not 0 < area <= _MOST:
        raise InputError(f"--area is from 1 to {_MOST:,} gates, not {area}")
    given = Call(_numbers("--value", values, "length=64", -_MOST), options.sizes_of(sizes))
    build = options.build_of(Predictor.shipped().core, None, "2", includes, defines)
    with progress() as step:
        found = ranking(build, files, given, _numbers("--calls", calls, "filter=1000", 0), area, simulate, step)
    print(json.dumps(found.to_dict(), indent=2) if as_json else found)


def _numbers(option: str, texts: list[str] | None, example: str, least: int) -> dict[str, int]:
    found = {}
    for name, text in shared.pairs(option, texts, example).items():
        if not re.fullmatch(r"-?[0-9]{1,10}", text.strip()) or not least <= int(text) <= _MOST:
            raise InputError(f"{option} {name}={text} must be a whole number from {least:,} to {_MOST:,}")
        found[name] = int(text)
    return found

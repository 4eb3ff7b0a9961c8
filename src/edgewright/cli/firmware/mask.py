import json
from pathlib import Path
from typing import Annotated

import typer

from edgewright.cli import options as shared
from edgewright.cli.firmware import options
from edgewright.cli.terminal import tell
from edgewright.errors import InputError
from edgewright.files import require_not_read, require_writable, write_files
from edgewright.progress import progress

_LEAST_TRACES, _MOST_TRACES = 100, 10_000_000


def mask(
    file: Annotated[Path, typer.Argument(metavar="FILE.c")],
    functions: options.Function,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="OUT.c", help="Where the masked routine goes.")],
    order: Annotated[int, typer.Option(metavar="N", help="Each value is split into N + 1 shares.")] = 1,
    traces: Annotated[
        int, typer.Option(metavar="N", help="Simulated power traces for the test; 0 for none.")
    ] = 100_000,
    target: shared.Target = options.TARGET,
    settings: shared.Settings = None,
    level: options.Level = "2",
    includes: options.Includes = None,
    defines: options.Defines = None,
    cc: shared.Compiler = None,
    as_json: shared.Json = False,
) -> None:
    """Split a bitwise routine's data into random shares, and test whether its power still shows the data."""
    from edgewright.firmware.masking.mask import MOST_ORDER, mask

    function = options.function_of(functions)
    if not 1 <= order <= MOST_ORDER:
        raise InputError(f"--order is from 1 to {MOST_ORDER}, not {order}")
    if traces and not _LEAST_TRACES <= traces <= _MOST_TRACES:
        raise InputError(f"--traces is 0, or from {_LEAST_TRACES} to {_MOST_TRACES:,}; not {traces}")
    require_writable(output)
    require_not_read(output, [file])
    with progress() as step:
        found = mask(
            options.build_of(target, settings, level, includes, defines, cc), file, function, order, traces, step
        )
    write_files(output, {"": found.source.encode()})
    print(json.dumps(found.to_dict(), indent=2) if as_json else found)
    tell(f"wrote {function}_masked to {output}")
    raise typer.Exit(1 if traces and found.leakages["masked"].leaks else 0)

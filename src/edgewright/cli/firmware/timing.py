import json
from pathlib import Path
from typing import Annotated

import typer

from edgewright.cli import options as shared
from edgewright.cli.firmware import options
from edgewright.progress import progress


def timing(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="C, assembly, or objects with -g.")],
    functions: options.Function,
    secrets: options.Secrets = None,
    sizes: options.Sizes = None,
    ranges: options.Ranges = None,
    loops: options.Loops = None,
    spectre: options.Spectre = 0,
    timeout: options.Timeout = 60,
    target: shared.Target = options.TARGET,
    settings: shared.Settings = None,
    level: options.Level = "2",
    includes: options.Includes = None,
    defines: options.Defines = None,
    cc: shared.Compiler = None,
    as_json: shared.Json = False,
) -> None:
    """Prove that no branch, address or instruction's time in the binary depends on a secret, or show where one does."""
    from edgewright.firmware.binary import Binary
    from edgewright.firmware.calling import Routine
    from edgewright.firmware.timing.check import check_timing

    function = options.function_of(functions)
    threat = options.threat_of(secrets, ranges, loops, spectre, timeout)
    build = options.build_of(target, settings, level, includes, defines, cc)
    with progress() as step:
        step("compiling")
        routine = Routine(Binary(build.elf(files, function), function), build.chip, options.sizes_of(sizes))
        step("following every path")
        found = check_timing(routine, threat)
    print(json.dumps(found.to_dict(), indent=2) if as_json else found)
    raise typer.Exit(0 if found.verdict == "safe" else 1)

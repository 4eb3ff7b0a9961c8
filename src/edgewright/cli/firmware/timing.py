import itertools
import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from edgewright.cli import options as shared
from edgewright.cli.firmware import options
from edgewright.errors import InputError
from edgewright.progress import progress


def timing(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="C, assembly, or objects with -g.")],
    functions: options.Function,
    secrets: options.Secrets = None,
    sizes: options.Sizes = None,
    ranges: options.Ranges = None,
    devices: Annotated[
        list[str] | None, typer.Option("--device", metavar="A..B", help="The addresses of one device's registers.")
    ] = None,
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
    threat = replace(options.threat_of(secrets, ranges, loops, spectre, timeout), devices=_addresses(devices or ()))
    build = options.build_of(target, settings, level, includes, defines, cc)
    with progress() as step:
        step("compiling")
        routine = Routine(Binary(build.elf(files, function), function), build.chip, options.sizes_of(sizes))
        step("following every path")
        found = check_timing(routine, threat)
    print(json.dumps(found.to_dict(), indent=2) if as_json else found)
    raise typer.Exit(0 if found.verdict == "safe" else 1)


def _addresses(devices: Iterable[str]) -> list[range]:
    found = []
    for text in devices:
        first, _, last = text.partition("..")
        low, high = (shared.value_of(end.strip()) for end in (first, last or first))
        if not (type(low) is int and type(high) is int and 0 <= low <= high < 1 << 32):
            raise InputError(f"--device {text} must be an address, or two, as in --device 0x40001000..0x400010ff")
        found.append(range(low, high + 1))
    for a, b in itertools.pairwise(sorted(found, key=lambda own: own.start)):
        if b.start < a.stop:
            raise InputError(f"--device names 0x{b.start:x} twice: give each address to one device")
    return found

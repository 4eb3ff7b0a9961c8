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


def harden(
    file: Annotated[Path, typer.Argument(metavar="FILE.c")],
    functions: options.Function,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="OUT.s", help="Assembly, to build in FILE's place.")
    ],
    secrets: options.Secrets = None,
    sizes: options.Sizes = None,
    ranges: options.Ranges = None,
    loops: options.Loops = None,
    spectre: options.Spectre = 0,
    fence_cycles: Annotated[int, typer.Option(metavar="N", help="What a fence is taken to cost.")] = 16,
    timeout: options.Timeout = 60,
    target: shared.Target = options.TARGET,
    settings: shared.Settings = None,
    includes: options.Includes = None,
    defines: options.Defines = None,
    as_json: shared.Json = False,
) -> None:
    """Remove a routine's secret branches and addresses, guard it against speculation, and check the binary."""
    from edgewright.firmware.hardening.harden import harden

    function = options.function_of(functions)
    threat = options.threat_of(secrets, ranges, loops, spectre, timeout)
    if not 1 <= fence_cycles <= 10_000:
        raise InputError(f"--fence-cycles is from 1 to 10,000, not {fence_cycles}")
    if output.suffix in (".c", ".h", ".o", ".obj"):
        raise InputError(f"{output} would hold assembly: end its name in .s")
    require_writable(output)
    require_not_read(output, [file])
    build = options.build_of(target, settings, "2", includes, defines)
    with progress() as step:
        found = harden(build, file, function, options.sizes_of(sizes), threat, fence_cycles, step)
    print(json.dumps(found.to_dict(), indent=2) if as_json else found)
    if found.timing.verdict == "leaks":
        tell(f"{output} is not written, as it would still leak")
    else:
        write_files(output, {"": found.assembly.encode()})
        tell(f"wrote {output}")
    raise typer.Exit(0 if found.timing.verdict == "safe" else 1)

import json
import math
import shlex
from pathlib import Path
from typing import Annotated

import typer

from edgewright.cli import options as shared
from edgewright.cli.firmware import options
from edgewright.cli.jobs import chip_of
from edgewright.cli.terminal import tell
from edgewright.errors import InputError
from edgewright.files import read_bytes, require_not_read, require_writable, write_files
from edgewright.progress import progress

_MOST_BYTES = 1 << 16  # of a fixed file


def trim(
    files: options.Sources,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="OUT", help="A program; or an object, if it ends in .o.")
    ],
    command: Annotated[
        str | None, typer.Option(metavar='"NAME ARG _"', help="Its name and arguments. Each _ stays free.")
    ] = None,
    fixed_files: Annotated[
        list[str] | None,
        typer.Option("--file", metavar="PATH[=FILE]", help="A file that it reads, and where that is now."),
    ] = None,
    variables: Annotated[
        list[str] | None, typer.Option("--global", metavar="NAME=VALUE", help="A variable's first value.")
    ] = None,
    environment: Annotated[
        list[str] | None, typer.Option("--env", metavar="NAME[=VALUE]", help="What getenv gives; with no value, NULL.")
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A function or variable that other code uses.")
    ] = None,
    sure_memory: Annotated[
        bool, typer.Option("--sure-memory", help="Abort where malloc fails, and drop the program's own handling.")
    ] = False,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="The time for following the program.")] = 600,
    target: shared.Target = options.TARGET,
    settings: shared.Settings = None,
    includes: options.Includes = None,
    defines: options.Defines = None,
    as_json: shared.Json = False,
) -> None:
    """Specialise a program for its fixed arguments, variables and files, and delete what is then dead."""
    from edgewright.firmware.building import OBJECTS
    from edgewright.firmware.trimming.fixing import Fixed
    from edgewright.firmware.trimming.making import Maker
    from edgewright.firmware.trimming.trim import trim

    if not 0 < timeout < math.inf:
        raise InputError(f"--timeout is a positive number, not {timeout}")
    places = {path: Path(path if local is None else local) for path, local in _split("--file", fixed_files).items()}
    values = _split("--global", variables)
    for name in (name for name, value in values.items() if value is None):
        raise InputError(f"--global {name} must be a name and a value, as in --global verbose=0")
    fixed = Fixed(
        _words(command), {path: read_bytes(place, _MOST_BYTES, InputError) for path, place in places.items()},
        {name: value or "" for name, value in values.items()}, _split("--env", environment), sure_memory,
    )  # fmt: skip
    require_writable(output)
    require_not_read(output, [*files, *places.values()])
    maker, linked = Maker(chip_of(target, settings), options.flags_of(includes, defines)), output.suffix not in OBJECTS
    with progress() as step:
        found = trim(maker, files, fixed, keep or (), linked, timeout, step)
    write_files(output, {"": found.content})
    if linked and output.is_file():
        output.chmod((mode := output.stat().st_mode) | mode >> 2 & 0o111)
    print(json.dumps(found.to_dict(), indent=2) if as_json else found)
    if found.only_fails:
        tell("the new program can end only in failure: does it accept what --command and the other options fix?")
    tell(f"wrote {output}")


def _split(option: str, texts: list[str] | None) -> dict[str, str | None]:
    """At the first =, since a value may have its own."""
    found: dict[str, str | None] = {}
    for name, equals, value in (text.partition("=") for text in texts or ()):
        if not name or found.setdefault(name, value if equals else None) != (value if equals else None):
            raise InputError(
                f"{option} gives {name} two values: keep one" if name else f"{option} needs a name before its ="
            )
    return found


def _words(command: str | None) -> list[str] | None:
    try:
        words = None if command is None else shlex.split(command)
    except ValueError as problem:
        raise InputError(f"--command {command!r} cannot be split into words: {str(problem).lower()}") from None
    if words is not None and (not words or words[0].startswith("-")):
        raise InputError(f'--command begins with the program\'s name, as in --command "program {command}"')
    return words

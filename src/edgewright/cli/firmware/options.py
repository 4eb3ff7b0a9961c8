"""The options that the firmware tools share."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgewright.cli.jobs import chip_of
from edgewright.cli.options import byte_count, pairs
from edgewright.errors import InputError

if TYPE_CHECKING:
    from edgewright.firmware.building import Build
    from edgewright.firmware.timing.inputs import Threat

Sources = Annotated[list[Path], typer.Argument(metavar="FILE.c...")]
Function = Annotated[list[str], typer.Option("--function", metavar="NAME", help="The routine. It may call others.")]
Secrets = Annotated[
    list[str] | None, typer.Option("--secret", metavar="NAME", help="A parameter, what one points to, or a variable.")
]
Sizes = Annotated[
    list[str] | None, typer.Option("--size", metavar="NAME=BYTES", help="The bytes behind a pointer. Default: 256.")
]
Ranges = Annotated[
    list[str] | None, typer.Option("--range", metavar="NAME=A..B", help="The values of an integer parameter.")
]
Loops = Annotated[int | None, typer.Option(metavar="N", help="The most turns of a loop whose end the inputs decide.")]
Spectre = Annotated[int, typer.Option(metavar="N", help="Also follow each mispredicted branch for N instructions.")]
Timeout = Annotated[float, typer.Option(metavar="SECONDS", help="The time for the proof.")]
Level = Annotated[str, typer.Option("-O", metavar="0|1|2|3|s|z", help="The level of optimisation.")]
Includes = Annotated[list[Path] | None, typer.Option("-I", metavar="DIR", help="Where headers are.")]
Defines = Annotated[list[str] | None, typer.Option("-D", metavar="NAME[=VALUE]", help="A macro.")]
TARGET = "rv32imc"


def build_of(
    target: str, settings: list[str] | None, level: str, includes: list[Path] | None, defines: list[str] | None,
    cc: str | None = None,
) -> Build:  # fmt: skip
    from edgewright.firmware.building import Build
    from edgewright.goals import Goals
    from edgewright.toolchain.compilers import compiler_for

    return Build(chip_of(target, settings), level, flags_of(includes, defines), compiler_for(Goals(cc=cc)))


def function_of(names: list[str]) -> str:
    """An option that is repeated would keep its last value, and a routine would pass unchecked."""
    if len(set(names)) > 1:
        raise InputError(f"--function names {' and '.join(names)}: run the command once for each")
    return names[0]


def flags_of(includes: list[Path] | None, defines: list[str] | None) -> tuple[str, ...]:
    return *(f"-I{folder.absolute()}" for folder in includes or ()), *(f"-D{text}" for text in defines or ())


def sizes_of(sizes: list[str] | None) -> dict[str, int]:
    return {name: byte_count("--size", text) or 0 for name, text in pairs("--size", sizes, "key=32").items()}


def threat_of(
    secrets: list[str] | None, ranges: list[str] | None, loops: int | None, window: int, seconds: float
) -> Threat:
    from edgewright.firmware.timing.inputs import MOST_WINDOW, Threat

    ends = {}
    for name, text in pairs("--range", ranges, "length=0..64").items():
        if not (found := re.fullmatch(r" *(-?\d{1,20}) *(?:\.\. *(-?\d{1,20}) *)?", text)):
            raise InputError(f"--range {name}={text} must be a whole number, or two, as in --range {name}=0..64")
        ends[name] = int(found[1]), int(found[2] or found[1])
    if not 0 <= window <= MOST_WINDOW:
        raise InputError(f"--spectre is from 0 to {MOST_WINDOW} instructions, not {window}")
    for name, value in {"--loops": loops, "--timeout": seconds}.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"{name} is a positive number, not {value}")
    return Threat([name.strip() for text in secrets or () for name in text.split(",")], ends, loops, window, seconds)

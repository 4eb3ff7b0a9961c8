"""The options that the verbs share."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgewright.errors import InputError

if TYPE_CHECKING:
    from edgewright.describe.chip import Chip

Model = Annotated[
    Path, typer.Argument(help="A .tflite, .onnx, .pt2, StableHLO, linalg, saved IR or tuned file.", metavar="MODEL")
]
Target = Annotated[
    str,
    typer.Option("-t", "--target", metavar="TARGET", help="A name from `edgewright targets`, or a description's path."),
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Change a parameter of the chip, as in ram=64KiB."),
]
ShapeList = Annotated[
    list[str] | None, typer.Option("--shape", metavar="INPUT=SHAPE", help="Bind free dimensions, as in x=1x3x48x192.")
]
Constants = Annotated[
    list[str] | None,
    typer.Option("--constant", metavar="INPUT=VALUE", help="Fix an input: numbers, as in 1,2,3, or a .npy file."),
]
State = Annotated[
    list[str] | None, typer.Option(metavar="OUTPUT=INPUT", help="Feed an output back to an input, between calls.")
]
Stream = Annotated[
    int | None, typer.Option(metavar="AXIS", help="Take only the newest frames along this axis of a sliding window.")
]
Levels = Annotated[
    str | None, typer.Option(metavar="all|N,N", help="Points of a tuned file, as levels to switch between at run time.")
]
Inputs = Annotated[
    list[Path] | None,
    typer.Option(
        "-i", "--input", metavar="FILE", help="Samples, as .npy, .npz, CSV or raw bytes. Default: seeded random input."
    ),
]
Rounding = Annotated[
    str, typer.Option(metavar="exact|hardware", help="With hardware, a unit may use its own arithmetic.")
]
Objective = Annotated[str, typer.Option(metavar="cycles|energy|size", help="What to take the least of; size is flash.")]
Ram = Annotated[str | None, typer.Option(metavar="BYTES", help="A budget of RAM to meet or refuse, as in 24KiB.")]
Threads = Annotated[int, typer.Option(metavar="N", help="Threads that share each call, on the host.")]
Effort = Annotated[int, typer.Option(metavar="N", help="Run N more schedules of each layer, and keep the best.")]
Mapper = Annotated[
    str | None, typer.Option(metavar="zigzag", help="Simulate this mapper's tiles beside ours, and keep the better.")
]
Compiler = Annotated[str | None, typer.Option("--cc", metavar="COMMAND", help="Build with your own C compiler.")]
Calibration = Annotated[
    list[Path] | None, typer.Option(metavar="FILE", help="Samples that set the units' rounding, ranges and gains.")
]
TimeStep = Annotated[float | None, typer.Option(metavar="SECONDS", help="The time step of a spiking network in NIR.")]
Steps = Annotated[int | None, typer.Option(metavar="N", help="Turn ReLU layers into rates of spikes over N steps.")]
Layers = Annotated[
    str | None, typer.Option(metavar="A:B", help="Only layers A to B-1, counted from 0, as a model of their own.")
]
Schedule = Annotated[
    Path | None, typer.Option(metavar="FILE.mlir", help="A transform script that pins layers' units, tiles and more.")
]
Pins = Annotated[
    list[str] | None,
    typer.Option(
        "--pin", metavar="LAYER:PIN=VALUE", help="Overrule one decision, as in conv:unit=core or 2:tiles=y=4."
    ),
]
Rules = Annotated[
    list[str] | None,
    typer.Option(metavar="FILE|NAME", help="Rules and operators: Python, PDL, IRDL or an entry point."),
]
Passes = Annotated[
    str | None, typer.Option(metavar="A,B,…", help="The passes to run, in order; `edgewright passes` lists them.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]

_PIN_FORMS = {"tiles": (r"\w+=\d+(,\w+=\d+)*", "y=4,x=8"), "block": (r"\d+[x,]\d+", "4x2")}
_MULTIPLES = {"k": 1 << 10, "m": 1 << 20}


def value_of(text: str) -> object:
    if sized := re.fullmatch(r"(\d{1,12}) ?([km])i?b?", text.lower()):
        return int(sized[1]) * _MULTIPLES[sized[2]]
    parsers: list[Callable[[str], object]] = [int, lambda digits: int(digits, 0), float]
    for parse in parsers:
        try:
            return parse(text)
        except ValueError:
            pass
    return {"true": True, "false": False}.get(text.lower(), text)


def require_units(settings: dict[str, str], chip: Chip, option: str = "--set") -> None:
    """A bare K or M is a power of two, which suits a memory but not, say, a clock."""
    for name, text in settings.items():
        bare = re.fullmatch(r"(\d+) ?([km])i?", text.lower())
        if bare and name not in {memory.name for memory in chip.memories}:
            raise InputError(
                f"{option} {name}={text}: K and M alone are for the sizes of memories. Write a plain number in the "
                f"parameter's own unit, as in {name}={bare[1]}, or {bare[1]}{bare[2].upper()}iB if it counts bytes"
            )


def pairs(option: str, given: list[str] | None, example: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in given or []:
        name, _, value = text.rpartition("=")
        if not name or not value:
            raise InputError(f"{option} {text} must be a name and a value, as in {option} {example}")
        if found.setdefault(name, value) != value:
            raise InputError(f"{option} gives {name} two values: keep one")
    return found


def pin_of(text: str) -> dict[str | int, dict[str, object]]:
    """As a schedule in Python. A layer's own name may hold colons."""
    if not (found := re.fullmatch(r"(.+):(\w+)=(.+)", text)):
        raise InputError(f"--pin {text} must be a layer, a pin and a value, as in --pin conv:unit=core")
    layer, pin, value = found.groups()
    if pin in _PIN_FORMS and not re.fullmatch(_PIN_FORMS[pin][0], value.replace(" ", "")):
        raise InputError(f"--pin {text} must be written as in --pin {layer}:{pin}={_PIN_FORMS[pin][1]}")
    parts = [part.strip() for part in re.split("[,x]" if pin == "block" else ",", value)]
    read: object = [*map(value_of, parts)] if pin in ("order", "block") else value_of(value)
    if pin == "tiles":
        read = {value_of(loop): value_of(size) for loop, size in pairs("--pin", parts, "").items()}
    return {int(layer) if re.fullmatch("[0-9]{1,9}", layer) else layer: {pin: read}}


def shape_of(name: str, text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"\d{1,12}([x,×]\d{1,12})*", text.lower()):
        raise InputError(f"--shape {name}={text} must be whole numbers joined by x, as in --shape {name}=1x3x48x192")
    return tuple(map(int, re.findall(r"\d+", text)))


def constant_of(name: str, text: str) -> object:
    if text.lower().endswith(".npy"):
        from edgewright.samples import read_array

        return read_array(Path(text))
    numbers = [value_of(part.strip()) for part in text.strip("[]() ").split(",")]
    if any(isinstance(number, str) for number in numbers):
        raise InputError(f"--constant {name}={text} must be a number, numbers joined by commas, or a .npy file")
    return numbers if len(numbers) > 1 else numbers[0]


def ends_of(text: str) -> tuple[int | None, int | None]:
    found = re.fullmatch(r"(-?[0-9]{1,9})?:(-?[0-9]{1,9})?", text.replace(" ", ""))
    if not found:
        raise InputError(f"--layers {text} must be a range A:B, as in --layers 2:5, or 2:3 for layer 2 alone")
    start, stop = (None if end is None else int(end) for end in found.groups())
    return start, stop


def levels_of(text: str | None) -> list[int] | str | None:
    listed = text is not None and re.fullmatch(r" *\d{1,4}( *, *\d{1,4})* *", text)
    return [*map(int, listed[0].split(","))] if listed else text


def byte_count(option: str, text: str | None) -> int | None:
    count = None if text is None else value_of(re.sub(r"(?<=\d),(?=\d{3}\b)", "", text))
    if not isinstance(count, int | None):
        raise InputError(f"{option} {text} must be a whole number of bytes, as in {option} 24576 or {option} 24KiB")
    return count

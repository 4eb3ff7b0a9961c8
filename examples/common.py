"""What the applications share: their options, their errors, and the table of what they cost on a chip."""

import argparse
import io
import re
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table

import edgewright as ew


class Refusal(Exception):
    """Of something that the user gave."""


def options(name: str, summary: str, model: Path, target: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"python -m examples.{name}", description=summary)
    parser.add_argument("--model", type=Path, default=model, help="your own; docs/examples.md says what it must take")
    parser.add_argument("-t", "--target", default=target, help=f"a chip's name or description (default: {target})")
    parser.add_argument("--set", action="append", default=[], type=setting, metavar="NAME=N", help="a chip's parameter")
    parser.add_argument("-o", "--output", type=Path, default=Path("build", name), metavar="DIR", help="for the results")
    return parser


def setting(text: str) -> tuple[str, int]:
    if not (found := re.fullmatch(r"(\w+)=(\d+)(KiB|MiB)?", text)):
        raise argparse.ArgumentTypeError(f"{text} is not a name and a number, as in ram=64KiB")
    return found[1], int(found[2]) << {None: 0, "KiB": 10, "MiB": 20}[found[3]]


def within(least: float, most: float, kind: type = float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= kind(text) <= most:
            raise argparse.ArgumentTypeError(f"{text} is not from {least:g} to {most:g}")
        return kind(text)

    return number


def chip_of(given: argparse.Namespace):
    return ew.target(given.target, **dict(given.set))


def fed_back(model: Path) -> tuple[object, object, dict[str, str]]:
    """A model's first input and output. Its other outputs go back to its other inputs, in order."""
    (first, *inputs), (result, *outputs) = (program := ew.compile(model)).inputs, program.outputs
    if [own.shape for own in inputs] != [own.shape for own in outputs[: len(inputs)]]:
        raise Refusal(f"{model}: each input after the first must be a state, which the output in its place gives")
    return first, result, {after.name: before.name for before, after in zip(inputs, outputs)}


def show_costs(profile, call: str, seconds: float) -> None:
    """`seconds` is the time that real time leaves for one call."""
    table = Table(f"One {call} on {profile.target}", Column(justify="right"), "", box=box.SIMPLE_HEAD, pad_edge=False)
    share = profile.latency_us / 1e6 / seconds
    verdict = f"{share:.0%} of the budget of {1000 * seconds:,.1f} ms: {'in time' if share <= 1 else 'too slow'}"
    table.add_row("Time", f"{profile.latency_us / 1000:,.2f} ms", verdict)
    if profile.cycles:
        table.add_row("Cycles", f"{profile.cycles:,}", "estimated" if profile.cycles_estimated else "simulated")
        power = f"{profile.energy_uj / seconds / 1000:.3g} mW at that rate; estimated"
        table.add_row("Energy", f"{profile.energy_uj:,.1f} uJ", power)
    for name, size in (profile.memories or {"ram": profile.ram_bytes}).items():
        table.add_row(f"Memory: {name}", f"{size:,} bytes", "")
    Console(highlight=False, width=100).print(table)


def write(path: Path, save: Callable[[io.BytesIO], object]) -> None:
    """What `save` puts in a stream; all of it, or nothing."""
    save(stream := io.BytesIO())
    draft = path.with_name(f".{path.name}.part")
    try:
        draft.write_bytes(stream.getvalue())
        draft.replace(path)
    except OSError as problem:
        raise Refusal(f"cannot write to {path} ({problem.strerror}): choose another place with -o") from None
    finally:
        draft.unlink(missing_ok=True)


def run(main: Callable[[], None]) -> None:
    warnings.showwarning = lambda message, *_, **__: print(f"note: {message}", file=sys.stderr)
    try:
        main()
    except (ew.EdgewrightError, Refusal, OSError) as problem:
        print(f"error: {problem}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)

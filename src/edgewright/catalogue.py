"""Finding and loading chip descriptions."""

import ast
import difflib
import inspect
import os
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from edgewright import describe, targets
from edgewright.describe import Chip
from edgewright.describe.units import MADE, Unit
from edgewright.errors import TargetError
from edgewright.files import read_bytes

Target = str | os.PathLike[str] | Chip
_MAX_DESCRIPTION_BYTES = 1 << 20


@dataclass(frozen=True)
class Shipped:
    name: str
    summary: str
    file: str


def _shipped_files() -> dict[str, Path]:
    files = sorted(Path(targets.__file__).parent.glob("[!_]*.py"))
    return {file.stem.replace("_", "-"): file for file in files}


def shipped() -> list[Shipped]:
    def summary(file: Path) -> str:
        return (ast.get_docstring(ast.parse(file.read_bytes())) or "").partition("\n")[0]

    return [Shipped(name, summary(file), str(file)) for name, file in _shipped_files().items()]


def target(name: Target, /, **parameters: Any) -> Chip:
    """A chip, by name or from the path of a description, with its parameters changed."""
    if isinstance(name, Chip) and not parameters:
        return name
    if not isinstance(name, str | os.PathLike):
        raise TargetError(
            f"a target is a name, the path of a description, or a chip with no parameters; not {type(name).__name__}"
        )
    known, given = _shipped_files(), os.fspath(name)
    if given in known:
        return replace(_load(known[given], parameters), name=given)
    if given.endswith(".py") or os.sep in given:
        return replace(_load(Path(given), parameters), name=Path(given).stem)
    close = difflib.get_close_matches(given.lower(), known, n=1)
    hint = f"Did you mean {close[0]}? " if close else ""
    raise TargetError(
        f"there is no target {given!r}. {hint}Use one of {', '.join(known)}, or the path of a description (.py)."
    )


def _load(path: Path, parameters: dict[str, Any]) -> Chip:
    source = read_bytes(path, _MAX_DESCRIPTION_BYTES, TargetError)
    namespace: dict[str, Any] = {"__name__": path.stem, "__file__": str(path)}
    made: list[Unit] = []
    with _blaming(path), _collecting(made):
        exec(compile(source, str(path), "exec", dont_inherit=True), namespace)
    function = namespace.get("chip")
    if not callable(function):
        raise TargetError(f"{path} has no function chip(): a description defines one, which returns a Chip")
    accepted = inspect.signature(function).parameters
    for parameter in parameters:
        if parameter not in accepted and not any(p.kind is p.VAR_KEYWORD for p in accepted.values()):
            raise TargetError(f"{path.stem} has no parameter {parameter!r}; it has {', '.join(accepted) or 'none'}")
        given, default = parameters[parameter], getattr(accepted.get(parameter), "default", None)
        if isinstance(default, bool) and given not in (True, False):
            raise TargetError(f"{path.stem}'s parameter {parameter} is true or false, not {given!r}")
    with _blaming(path, parameters), _collecting(made):
        chip = function(**parameters)
    if not isinstance(chip, Chip):
        raise TargetError(f"chip() in {path} must return a Chip, not {type(chip).__name__}")
    origins = {unit: [c.origin for c in unit.commands] + [job.origin for job in unit.jobs] for unit in made}
    own = [unit for unit in made if any(origin.startswith(f"{path.name}:") for origin in origins[unit])]
    left_out = [unit.name for unit in own if unit not in (*chip.units, *chip.core.units) and not parameters]
    remedy = "add it to units=[…], or to with_units(…)"
    return replace(
        chip, _notes=[f"the unit {name} is not on the chip: {remedy}" for name in left_out if chip.core.simulated]
    )


@contextmanager
def _collecting(units: list[Unit]) -> Iterator[None]:
    token = MADE.set(units)
    try:
        yield
    finally:
        MADE.reset(token)


@contextmanager
def _blaming(path: Path, parameters: dict[str, Any] | None = None) -> Iterator[None]:
    """Report whatever goes wrong in a description at its own line."""
    try:
        yield
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        line = error.lineno if isinstance(error, SyntaxError) else lines[-1] if lines else None
        place = f"{path}:{line}" if line else str(path)
        if parameters:
            place = f"{place} with {', '.join(f'{name}={value!r}' for name, value in parameters.items())}"
        problem = error if isinstance(error, TargetError) else f"{type(error).__name__}: {error}{_spelling(error)}"
        raise TargetError(f"{place}: {problem}") from error


def _spelling(error: BaseException) -> str:
    """The name that was probably meant."""
    text, known = str(error), list(describe.__all__)
    if isinstance(error, NameError):
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        wrong, known = error.name, [*known, *frame.f_globals, *frame.f_locals]
        if wrong in describe.__all__:
            return ". Import it from edgewright.describe."
    elif isinstance(error, AttributeError):
        wrong, known = error.name, [name for name in dir(error.obj) if not name.startswith("_")]
    elif found := re.match(r"cannot import name '(\w+)' from 'edgewright.(\w+)'", text):
        wrong, known = found[1], known if found[2] == "describe" else [file.stem for file in _shipped_files().values()]
    elif (found := re.match(r"(\w+)\.?(\w*)\(\) got an unexpected keyword argument '(\w+)'", text)) and found[
        1
    ] in known:
        owner = getattr(describe, found[1])
        wrong, known = found[3], [*inspect.signature(getattr(owner, found[2], owner)).parameters]
        if not difflib.get_close_matches(wrong, known):
            return f". It takes {', '.join(name for name in known if name != 'self')}."
    else:
        return ""
    by_case = [name for name in known if name.lower() == str(wrong).lower()]
    close = by_case or difflib.get_close_matches(str(wrong), known, n=1)
    return f". Did you mean {close[0]}?" if close else ""

"""Finding and loading chip descriptions."""

import ast
import difflib
import inspect
import os
import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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


@dataclass(frozen=True)
class Description:
    """It keeps its text, so that it can be sent to another machine."""

    name: str
    path: Path
    text: bytes

    def _function(self, made: list[Unit]) -> Callable[..., object]:
        namespace: dict[str, Any] = {"__name__": self.path.stem, "__file__": str(self.path)}
        with _blaming(self.path), _collecting(made):
            exec(compile(self.text, str(self.path), "exec", dont_inherit=True), namespace)
        if not callable(function := namespace.get("chip")):
            raise TargetError(f"{self.path} has no function chip(): a description defines one, which returns a Chip")
        return function  # type: ignore[no-any-return]

    def listed(self) -> str:
        """Its parameters, in words."""
        return ", ".join(inspect.signature(self._function([])).parameters) or "none"

    def require_parameters(self, values: Mapping[str, Iterable[object]], function: Any = None) -> None:
        accepted, stem = inspect.signature(function or self._function([])).parameters, self.path.stem
        for parameter, own in values.items():
            if parameter not in accepted and not any(p.kind is p.VAR_KEYWORD for p in accepted.values()):
                raise TargetError(f"{stem} has no parameter {parameter!r}; it has {self.listed()}")
            usual = getattr(accepted.get(parameter), "default", None)
            for given in own:
                if isinstance(usual, bool) and given not in (True, False):
                    raise TargetError(f"{stem}'s parameter {parameter} is true or false, not {given!r}")
                if type(usual) in (int, float) and isinstance(given, str):
                    raise TargetError(f"{stem}'s parameter {parameter} is a number, such as {usual}; not {given!r}")

    def chip(self, /, **parameters: Any) -> Chip:
        function = self._function(made := list[Unit]())
        self.require_parameters({name: [value] for name, value in parameters.items()}, function)
        with _blaming(self.path, parameters), _collecting(made):
            chip = function(**parameters)
        if not isinstance(chip, Chip):
            raise TargetError(f"chip() in {self.path} must return a Chip, not {type(chip).__name__}")
        return replace(_with_notes(chip, self.path, () if parameters else made), name=self.name)


def description_of(name: str | os.PathLike[str]) -> Description:
    known, given = _shipped_files(), os.fspath(name)
    if given in known or given.endswith(".py") or os.sep in given:
        path = known.get(given, Path(given))
        text = read_bytes(path, _MAX_DESCRIPTION_BYTES, TargetError)
        return Description(given if given in known else path.stem, path, text)
    close = difflib.get_close_matches(given.lower(), known, n=1)
    hint = f"Did you mean {close[0]}? " if close else ""
    raise TargetError(
        f"there is no target {given!r}. {hint}Use one of {', '.join(known)}, or the path of a description (.py)."
    )


def target(name: Target, /, **parameters: Any) -> Chip:
    """A chip, by name or from the path of a description, with its parameters changed."""
    if isinstance(name, Chip) and not parameters:
        return name
    if not isinstance(name, str | os.PathLike):
        raise TargetError(
            f"a target is a name, the path of a description, or a chip with no parameters; not {type(name).__name__}"
        )
    return description_of(name).chip(**parameters)


def _with_notes(chip: Chip, path: Path, made: Sequence[Unit]) -> Chip:
    origins = {unit: [c.origin for c in unit.commands] + [job.origin for job in unit.jobs] for unit in made}
    own = [unit for unit in made if any(origin.startswith(f"{path.name}:") for origin in origins[unit])]
    left_out = [unit.name for unit in own if unit not in (*chip.units, *chip.core.units)]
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
        return ". A field such as ram.addr() needs its brackets." * ("for @: 'method'" in text)
    by_case = [name for name in known if name.lower() == str(wrong).lower()]
    close = by_case or difflib.get_close_matches(str(wrong), known, n=1)
    return f". Did you mean {close[0]}?" if close else ""

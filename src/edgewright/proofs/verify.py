"""The front door of `verify`."""

import inspect
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from edgewright import catalogue
from edgewright.benches import traces
from edgewright.benches.backing import Backing
from edgewright.benches.recording import recorded
from edgewright.compiler import Job, compile, job_for
from edgewright.describe.chip import Chip
from edgewright.errors import InputError, RunFault, SimulationError
from edgewright.proofs.descriptions import described
from edgewright.proofs.grading import Grader
from edgewright.proofs.graphs import graph_finding
from edgewright.proofs.results import Finding, Verification
from edgewright.proofs.rules import RuleProofs
from edgewright.proofs.subject import Subject
from edgewright.steering.loading import load_rules
from edgewright.steering.mlir_files import read_text
from edgewright.symbolic.solver import z3

Files = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
Progress = Callable[[str], object]
Events = dict[str, list[traces.Event]]
USUAL_SECONDS, _MOST_SECONDS = 20.0, 86_400
_CHIP, _PROVERS = "that the chip does what its description says", "the symbolic engine and Z3"


def verify(
    model: object, target: catalogue.Target = "host", *, timeout: float = USUAL_SECONDS,
    units: Mapping[str, Files] | None = None, **options: Any,
) -> Verification:  # fmt: skip
    """Prove a model's compiled code right, layer by layer; or check a chip alone, or a file of rules.

    `timeout` is the seconds for a layer's proof. `units` gives the designer's own model of a unit, as C or RTL.
    `options` are `compile`'s.
    """
    for name in options.keys() - inspect.signature(compile).parameters.keys():
        raise TypeError(f"verify() got an unexpected keyword argument {name!r}")
    verifier, kind = Verifier(timeout, units or {}), kind_of(model)
    if kind != "model" and (options or target != "host"):
        raise InputError(f"{', '.join(options) or 'target'} is for a model, and this is a {kind}: leave that out")
    if kind == "model":
        return verifier.model(lambda: job_for(model, target, **options)[0])
    return verifier.rules(model) if kind == "file of rules" else verifier.chip(catalogue.target(model))  # type: ignore[arg-type]


def kind_of(subject: object) -> str:
    if not isinstance(subject, str | os.PathLike):
        return "chip" if isinstance(subject, Chip) else "model"
    if (suffix := (path := Path(subject)).suffix.lower()) != ".py":
        is_name = not suffix and path.name == os.fspath(subject) and not path.exists()
        return "chip" if is_name else "file of rules" if suffix == ".pdl" else "model"
    text = read_text(path)
    has_chip = re.search(r"^(def chip\b|chip *=|from .* import .*\bchip\b)", text, re.MULTILINE)
    return "file of rules" if not has_chip and re.search(r"\brules\b", text) else "chip"


class Verifier:
    def __init__(self, seconds: float, units: Mapping[str, Files], progress: Progress = lambda _: None) -> None:
        if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 <= seconds <= _MOST_SECONDS:
            raise InputError(f"timeout is 0 to {_MOST_SECONDS:,} seconds, not {seconds!r}")
        if not isinstance(units, Mapping):
            raise InputError(f"units maps a unit's name to its files, as in {{'engine': 'engine.v'}}; not {units!r}")
        self._seconds, self._units, self._progress = seconds, units, progress
        z3()

    def _backings(self, chip: Chip) -> list[Backing]:
        self._progress("building the units' own models")
        files = {unit: own if isinstance(own, list | tuple) else [own] for unit, own in self._units.items()}
        return [Backing.of(chip, unit, [Path(str(file)) for file in own]) for unit, own in files.items()]

    def _beside(self, backings: Sequence[Backing], events: Events) -> Iterator[Finding]:
        for backing in backings:
            self._progress(f"running {backing.title}")
            own, name = (
                events.get(backing.unit, []),
                f"{backing.title} does what the description of {backing.unit} says",
            )
            if not (count := sum(event["do"] == "command" for event in own)):
                raise InputError(
                    f"{backing.title} would get no command to test: verify a model that runs on {backing.unit}. "
                    "A description alone has no vectors for a command that uses an inner memory"
                )
            if difference := backing.first_difference(own):
                yield Finding(name, "refuted", difference, backing.unit)
            else:
                yield Finding(name, "tested", f"They agree on {count:,} command(s).", backing.unit)

    def rules(self, given: object) -> Verification:
        with (proofs := RuleProofs(self._seconds)).watching(examples=True):
            load_rules(given, None)
        return Verification("", checks=proofs.findings, trusted=["the operators' definitions", _PROVERS])

    def chip(self, chip: Chip) -> Verification:
        backings, events = self._backings(chip), Events()
        checks = [*described(chip, self._seconds, events, self._progress)]
        reached = {u.name: traces.from_outside(chip, u, events.get(u.name, [])) for u in chip.units}
        checks += self._beside(backings, reached)
        return Verification(chip.name, [], checks, [_CHIP, "Z3"], lambda: traces.files_of(chip, events))

    def model(self, job_of: Callable[[], Job]) -> Verification:
        with (rules := RuleProofs(self._seconds)).watching(examples=True):
            job = job_of()
        backings = self._backings(job.chip)
        with rules.watching(examples=False):
            subject = Subject.of(job, self._progress)
        layers = (grader := Grader(subject, self._seconds)).findings(self._progress)
        self._progress("proving the graph's stages")
        graph = graph_finding(job.source.graph(job.shapes), subject.reference, self._seconds)
        checks = [graph, grader.wiring(), *rules.findings]
        checks += self._beside(backings, _traced(subject) if backings else {})
        trusted = [
            "the importer and the operators' definitions, which `check` compares with outside runtimes",
            "the C printer and the C compiler" + ", but for the commands that they send" * bool(job.chip.units),
            *["the simulator's decoding of commands, and its account of waits"] * bool(job.chip.units),
            _CHIP,
            _PROVERS,
        ]
        return Verification(job.chip.name, layers, checks, trusted, lambda: traces.files_of(job.chip, _traced(subject)))


def _traced(subject: Subject) -> Events:
    try:
        return recorded(subject.artifact, subject.chip)
    except (RunFault, SimulationError):
        return {}

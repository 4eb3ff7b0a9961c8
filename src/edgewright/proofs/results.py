"""What `verify` found."""

import io
import os
import textwrap
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from edgewright.files import write_files
from edgewright.ir.elements import Array
from edgewright.text import printable

Grade = Literal["proved", "bounded", "tested", "approximate", "trusted", "unknown", "refuted"]


@dataclass(frozen=True)
class Counterexample:
    """An input on which the program was run, and went wrong. Without `found`, the simulator stopped it."""

    of: Literal["layer", "model", "rule"]  # whose input it is
    inputs: list[Array]
    expected: Array | None
    found: Array | None

    def to_npz(self) -> bytes:
        arrays = {f"in{number}": values for number, values in enumerate(self.inputs)}
        arrays |= {name: values for name in ("expected", "found") if (values := getattr(self, name)) is not None}
        np.savez(packed := io.BytesIO(), allow_pickle=False, **arrays)
        return packed.getvalue()


@dataclass(frozen=True)
class Finding:
    """Of one layer, rule, or property."""

    name: str
    grade: Grade
    reason: str
    unit: str = ""
    macs: int = 0
    counterexample: Counterexample | None = None

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("name", "unit", "macs", "grade", "reason")}


def _wrapped(text: str, indent: int) -> str:
    return textwrap.fill(text, 110, initial_indent=" " * indent, subsequent_indent=" " * (indent + 2))


@dataclass(frozen=True)
class Verification:
    """A description alone has no `layers`. `checks` are about the whole."""

    target: str
    layers: list[Finding] = field(default_factory=list)
    checks: list[Finding] = field(default_factory=list)
    trusted: list[str] = field(default_factory=list)
    _traces: Callable[[], dict[str, bytes]] = field(default=dict, repr=False, compare=False)

    def save(self, folder: str | os.PathLike[str]) -> list[str]:
        """Writes each unit's trace or vectors, and each counterexample. Gives the files' names."""
        files = self._traces()
        for kind, findings in ("layer", self.layers), ("check", self.checks):
            examples = ((n, finding.counterexample) for n, finding in enumerate(findings))
            files |= {f"{kind}{n}_{example.of}_input.npz": example.to_npz() for n, example in examples if example}
        if files:
            write_files(folder, files)
        return list(files)

    @property
    def refuted(self) -> list[Finding]:
        return [finding for finding in (*self.layers, *self.checks) if finding.grade == "refuted"]

    def to_dict(self) -> dict[str, Any]:
        listed = {name: [finding.to_dict() for finding in getattr(self, name)] for name in ("layers", "checks")}
        return {"target": self.target, **listed, "trusted": self.trusted}

    def __str__(self) -> str:
        names = [printable(layer.name, 60) for layer in self.layers]
        width, units = (
            max(map(len, ["layer", *names])),
            max([4, *(len(row.unit) for row in self.layers)]),
        )
        lines = [f"{'layer':{width}}  {'unit':{units}}  {'MACs':>11}  grade"] * bool(names)
        for name, layer in zip(names, self.layers):
            lines.append(f"{name:{width}}  {layer.unit:{units}}  {layer.macs:>11,}  {layer.grade}")
            lines += [_wrapped(layer.reason, 4)] * (layer.grade != "proved")
        if self.layers:
            grades = ", ".join(f"{n:,} {grade}" for grade, n in Counter(row.grade for row in self.layers).most_common())
            macs = sum(layer.macs for layer in self.layers)
            proved = sum(layer.macs for layer in self.layers if layer.grade == "proved")
            share = f" Proved for every input: {proved:,} of {macs:,} MACs." * bool(macs)
            lines += ["", f"Layers on {printable(self.target)}: {grades}.{share}"]
        lines += [_wrapped(f"{check.grade}: {printable(check.name, 200)}. {check.reason}", 0) for check in self.checks]
        lines = lines or ["It describes nothing of its own to check."]
        return "\n".join([*lines, "", "Trusted, and not proved:", *(_wrapped(f"- {part}", 0) for part in self.trusted)])

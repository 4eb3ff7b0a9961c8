"""Markdown tables with a column for each model, and the timing that fills some of them."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from baselines import BASELINES


@dataclass
class Table:
    title: str
    models: Sequence[str] = tuple(BASELINES)
    rows: list[str] = field(default_factory=list)
    mean: bool = True

    def row(self, title: str, cells: Iterable[str], mean: str = "") -> None:
        self.rows.append(f"| {title} | {' | '.join(cells)} |" + f" {mean} |" * self.mean)

    def counts(self, title: str, values: Iterable[float | None], form: str = ",") -> None:
        self.row(title, [format(value, form) for value in values])

    def ratios(self, title: str, above: Iterable[float | None], below: Iterable[float | None]) -> None:
        values = [(a or 0) / (b or 0) for a, b in zip(above, below)]
        self.row(f"**{title}**", [f"**{value:.2f}**" for value in values], f"**{geometric_mean(values):.2f}**")

    def __str__(self) -> str:
        head = f"| {self.title} | {' | '.join(self.models)} |" + " geometric mean |" * self.mean
        return "\n".join([head, "|---|" + "---:|" * (len(self.models) + self.mean), *self.rows])


def tiny_models(folder: Path, kind: str = "int8") -> list[Path]:
    return [folder / f"{name}_{kind}.tflite" for name in BASELINES]


def recorded_inputs(path: Path) -> list[np.ndarray] | None:
    """Those beside the model, if any: branches make instruction counts depend a little on the input."""
    if not (recorded := path.with_suffix(".expected.npz")).exists():
        return None
    arrays = np.load(recorded)
    return [arrays[f"in{n}"][0] for n in range(sum(key.startswith("in") for key in arrays))]


def quickest(*calls: Callable[[], object], turns: int, repeats: int = 1) -> list[float]:
    """Seconds for each call. They take turns, so that all meet the same machine."""
    best = [np.inf] * len(calls)
    for _ in range(turns):
        for number, call in enumerate(calls):
            start = time.perf_counter()
            for _ in range(repeats):
                call()
            best[number] = min(best[number], (time.perf_counter() - start) / repeats)
    return best

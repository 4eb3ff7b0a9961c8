"""Looking for a key's marks: in a model's file, or in nothing but its answers."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from edgewright.accuracy.judging.dataset import Dataset
from edgewright.accuracy.marking import in_weights
from edgewright.accuracy.marking.in_outputs import Features
from edgewright.accuracy.marking.keys import Key, Measured, chance_of, score_for
from edgewright.accuracy.nets.net import Net
from edgewright.artifact import TensorInfo
from edgewright.errors import InputError
from edgewright.ir.elements import Array
from edgewright.samples import read_labelled

FALSE_ALARM = 1e-6


@dataclass(frozen=True)
class Finding:
    """The tests share the rate of false alarms."""

    scores: Mapping[str, float]
    tests: int
    false_alarm: float

    @staticmethod
    def of(key: Key, tests: Mapping[str, Sequence[Measured]], false_alarm: float) -> "Finding":
        return Finding(
            {name: max(map(key.score, ways)) for name, ways in tests.items()},
            sum(map(len, tests.values())),
            false_alarm,
        )

    @property
    def needed(self) -> float:
        return score_for(self.false_alarm / self.tests)

    @property
    def found(self) -> bool:
        return max(self.scores.values()) >= self.needed

    @property
    def chance(self) -> float:
        return min(self.tests * chance_of(max(self.scores.values())), 1)

    @property
    def lines(self) -> list[str]:
        return [
            f"the {name} score {score:.1f}, where a mark needs {self.needed:.1f}" for name, score in self.scores.items()
        ]

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("found", "scores", "needed", "false_alarm", "chance")}

    def __str__(self) -> str:
        found = (
            f"Found. A model made without this key scores so high with a chance under {max(self.chance, 1e-99):.1g}."
        )
        return "\n".join(
            [*self.lines, found if self.found else f"Not found, at a false-alarm rate of {self.false_alarm:g}."]
        )


def answers_in(path: Path, original: Net, tell: Callable[[str], object]) -> Array:
    """Rows of outputs, or a column of classes."""

    def read(shape: tuple[int, ...]) -> Array:
        return read_labelled(path, [TensorInfo("answers", shape, np.dtype(np.float32), None, None)], tell)[0][0]

    try:
        return read(original.shape(next(iter(original.outputs.values()))))
    except InputError:
        with suppress(InputError):
            return read((1,))
        raise


def in_answers(original: Net, queries: Dataset, answers: Array, key: Key) -> list[Measured]:
    """The bound on false alarms holds only if nothing but the answers can depend on the key."""
    if Finding.of(key, {"weights": in_weights.measured(original)}, FALSE_ALARM).found:
        raise InputError("--original has this key's mark: give the model as it was before it was marked")
    if (features := Features.of(original, queries)) is None:
        raise InputError("--original has no dense last layer, so its outputs got no mark: test the file alone")
    return features.measured(answers)

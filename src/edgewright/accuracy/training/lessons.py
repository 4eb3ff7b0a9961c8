"""What fine-tuning learns from. Unlike the training itself, this needs no PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from edgewright.accuracy.judging.dataset import Dataset
from edgewright.accuracy.nets.net import Net
from edgewright.extras import imported
from edgewright.ir.elements import Array

Augment = bool | Callable[[Array, np.random.Generator], Array]


@dataclass(frozen=True)
class Lesson:
    teacher: Net
    data: Dataset
    augment: Augment
    classes: Array | None  # each call's, for a classifier with labels

    @staticmethod
    def of(teacher: Net, data: Dataset, augment: Augment, classifies: bool) -> "Lesson":
        imported("torch", "fine-tuning", "torch")
        first = teacher.types[next(iter(teacher.outputs.values()))]
        simple = classifies and not data.sequences and first.size == first.shape[-1] > 1
        classes = (
            np.ravel(data.labels).astype(np.int64) if simple and data.labels and data.labels[0].size == 1 else None
        )
        return Lesson(teacher, data, augment, classes)

    def taught(
        self, student: Net, steps: int, seed: int = 0, progress: Callable[[str], object] = lambda _: None
    ) -> Net:
        from edgewright.accuracy.training.distilling import distilled

        return distilled(student, self, steps, seed, progress)

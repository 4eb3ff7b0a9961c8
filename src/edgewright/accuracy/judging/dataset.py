"""Samples for a net: rows of real values, grouped into sequences, with their labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edgewright.ir.elements import Array
from edgewright.search.journal import digest


@dataclass(frozen=True, eq=False)
class Dataset:
    """A sample is a run of calls from a reset. Without `sequences`, each is one call."""

    inputs: list[Array]  # a row for each call
    samples: list[range]
    labels: Sequence[Array] | None = None  # one for each sample
    sequences: bool = False

    @property
    def calls(self) -> int:
        return self.samples[-1].stop

    @property
    def counted(self) -> str:
        return f"{len(self.samples):,} {'sequence' if self.sequences else 'sample'}{'s' * (len(self.samples) > 1)}"

    @cached_property
    def key(self) -> str:
        return digest(self.samples, *(x.tobytes() for x in (*self.inputs, *(self.labels or ()))))

    def taken(self, numbers: Sequence[int]) -> "Dataset":
        runs = [self.samples[number] for number in numbers]
        calls, ends = np.concatenate(runs), np.cumsum([len(run) for run in runs]).tolist()
        labels = None if self.labels is None else [self.labels[number] for number in numbers]
        samples = [range(end - len(run), end) for run, end in zip(runs, ends)]
        return Dataset([rows[calls] for rows in self.inputs], samples, labels, self.sequences)

    def split(self, count: int) -> "tuple[Dataset, Dataset]":
        """At random, since samples often come sorted by class."""
        order = np.random.default_rng(0).permutation(len(self.samples)).tolist()
        return self.taken(order[:count]), self.taken(order[count:])

    def first(self, count: int) -> "Dataset":
        return self if count >= len(self.samples) else self.split(count)[0]

    def by_sample(self, rows: Array) -> list[Array]:
        """From a row for each call."""
        return [rows[run.start : run.stop] for run in self.samples]

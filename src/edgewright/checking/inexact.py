"""Units with noise or formats of their own. Layers are judged by error against signal, the model by its task."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from edgewright.artifact import LayerInfo
from edgewright.claims.stage import Spike
from edgewright.describe.chip import Chip
from edgewright.goals import Goals
from edgewright.ir import nn
from edgewright.ir.elements import Array
from edgewright.ir.parsing import context
from edgewright.rewrites.graph import Rewrite


def inexact_layers(layers: Sequence[LayerInfo], chip: Chip) -> list[LayerInfo]:
    units = {job.unit for job in chip.jobs if job.is_real or not job.is_exact(dict.fromkeys(job.knobs.values(), 0))}
    return [layer for layer in layers if layer.own_rounding and layer.unit in units]


def regions(module: ModuleOp, layers: Sequence[LayerInfo], chip: Chip, goals: Goals) -> list[set[str]]:
    """The nodes of each part that has no tensors inside it on the chip: a command, or a chain of spikes."""
    found = [set(layer.sources) for layer in layers if layer.details.get("operator") == "command"]
    if (spike := Spike(chip, goals)).is_wanted:
        Rewrite().apply(context(), module := module.clone())
        for chain in spike.chains(module):
            values = [value for link in chain for value in (link.source, *link.passing, link.weighted)]
            first = values.index(chain[0].weighted)
            found.append({source for value in values[first:] for source in nn.sources_of(nn.maker_of(value))})
    return found


@dataclass
class Error:
    """A tensor's root mean square error over all samples, as a share of its signal."""

    zero: float
    wrong: float = 0.0
    signal: float = 0.0

    def add(self, got: Array, want: Array) -> None:
        both = np.isfinite(want)
        ours, theirs = got[both].astype(float), want[both].astype(float)
        self.wrong += float(np.nan_to_num(np.square(ours - theirs).sum(), nan=1e60, posinf=1e60))
        self.signal += float(np.square(theirs - self.zero).sum())

    @property
    def share(self) -> float:
        return math.sqrt(self.wrong / (self.signal or self.wrong or 1))


@dataclass(frozen=True)
class Accuracy:
    """Shares of the samples, by the greatest element of the first output. The last two need labels."""

    same_class: float
    on_chip: float | None = None
    in_runtime: float | None = None


@dataclass
class Classes:
    ours: list[int] = field(default_factory=list)
    theirs: list[int] = field(default_factory=list)

    def add(self, got: Array, want: Array) -> None:
        if got.shape == want.shape and 1 < got.size == max(got.shape):
            self.ours.append(int(got.argmax()))
            self.theirs.append(int(want.argmax()))

    def accuracy(self, labels: Array | None) -> Accuracy | None:
        if not self.ours:
            return None
        right = (float(np.mean(labels == own)) for own in (self.ours, self.theirs) if labels is not None)
        return Accuracy(float(np.mean(np.equal(self.ours, self.theirs))), *right)

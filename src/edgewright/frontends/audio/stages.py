"""The settings of each stage, as sources. Graphs are built elsewhere, as a cached build needs none."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from edgewright.frontends.source import NOTHING, Declared, Given, Shapes, Source
from edgewright.ir.tensors import Blob

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp


@dataclass(frozen=True)
class Framing:
    length: int
    hop: int
    window: Blob  # float32, with one value for each sample of a frame
    like: str
    padding: str
    samples: int  # of each channel, in a call
    channels: int
    stream: bool
    history: int  # frames that a stream gives in a call; 0 for just the new ones
    gain: float
    fixed: bool

    @property
    def span(self) -> int:
        return self.window.values.size

    @property
    def bins(self) -> int:
        return self.length // 2 + 1

    @property
    def margin(self) -> int:
        """The samples that are put before the first."""
        return self.span - self.hop if self.stream else 0 if self.padding == "none" else self.span // 2

    @property
    def frames(self) -> int:
        return (self.samples + self.margin * (1 if self.stream else 2) - self.span) // self.hop + 1


@dataclass(frozen=True)
class Measure:
    """From a spectrum to levels: see `ir.operators.spectrogram.Levels`."""

    power: int
    weights: Blob | None = None  # float32 [bins, bands]
    gain: float = 0.0
    offset: float = 0.0
    floor: float = 0.0
    span: float | None = None  # levels are raised to within this of the clip's peak
    relative: bool = False  # the peak is subtracted


@dataclass(frozen=True)
class Features:
    framing: Framing
    measure: Measure | None = None  # without one, the complex spectrum
    like: str = ""  # the convention of the bands
    cepstrum: Blob | None = None  # float64 [bands, coefficients]
    mean: Blob | None = None
    deviation: Blob | None = None

    @property
    def bands(self) -> int:
        weights = self.measure and self.measure.weights
        return weights.values.size // self.framing.bins if weights else self.framing.bins

    @property
    def width(self) -> int:
        return self.cepstrum.values.size // self.bands if self.cepstrum else self.bands


MASKED = "spectrum_to_mask"
Role = Literal["analysis", "synthesis"]


@dataclass(frozen=True)
class Stage(Source):
    """Around a mask, analysis also gives the spectrum, and synthesis takes it after the mask."""

    features: Features = field(repr=False)
    role: Role
    masks: bool

    @staticmethod
    def of(name: str, features: Features, role: Role = "analysis", masks: bool = False) -> Stage:
        return Stage(
            name, hashlib.sha256(repr((name, features, role, masks)).encode()).hexdigest(), features, role, masks
        )

    def inputs(self) -> Declared:
        from edgewright.frontends.audio.graphs import declared_inputs

        return declared_inputs(self)

    def graph(self, shapes: Shapes, given: Given = NOTHING) -> ModuleOp:
        from edgewright.frontends.audio.graphs import stage_graph

        return stage_graph(self, shapes, given)

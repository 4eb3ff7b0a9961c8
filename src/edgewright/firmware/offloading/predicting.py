"""The trained model of speed-ups: boosted trees, stored as plain arrays. Its labels were simulated."""

import functools
import io
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgewright.firmware.offloading.features import ESTIMATE
from edgewright.ir.elements import Array

SHIPPED, _VERSION = Path(__file__).with_name("speed_ups.npz"), 1


@dataclass(frozen=True)
class Predictor:
    """The nodes of all trees lie in one list. A leaf leads to itself."""

    core: str  # the target that labelled it
    names: Array
    roots: Array
    children: Array  # [node, whether the feature is above the threshold]
    features: Array
    thresholds: Array
    values: Array

    @staticmethod
    @functools.cache
    def shipped() -> "Predictor":
        with np.load(SHIPPED, allow_pickle=False) as stored:
            arrays = dict(stored)
        version = arrays.pop("version")
        assert version == _VERSION
        return Predictor(str(arrays.pop("core")), **arrays)

    def to_bytes(self) -> bytes:
        np.savez_compressed(file := io.BytesIO(), version=_VERSION, **vars(self))
        return file.getvalue()

    def corrections(self, rows: Array) -> Array:
        nodes = np.tile(self.roots, (len(rows), 1))
        while True:
            above = np.take_along_axis(rows, self.features[nodes].astype(np.intp), 1) > self.thresholds[nodes]
            if np.array_equal(nodes, nodes := self.children[nodes, above.astype(np.intp)]):
                return np.asarray(self.values[nodes].sum(1))

    def speed_up(self, features: Mapping[str, float]) -> float:
        row = np.array([[features[name] for name in self.names]], np.float32)
        return math.exp(features[ESTIMATE] + self.corrections(row)[0])

"""The file that `tune` writes: a zip archive of a manifest, ONNX models of the original and each point, and weights."""

import functools
import hashlib
import io
import json
import math
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from onnx import ModelProto, load_model_from_string

from edgewright.errors import ModelError
from edgewright.frontends import MANIFEST, MAX_MODEL_BYTES

_VERSION = 1
_LEAST_SHARED = 256  # bytes
_MAX_POINTS = 64

UnitKnobs = Mapping[str, tuple[str, tuple[tuple[str, int], ...]]]  # by layer: a unit, and its knobs' values
Reading = Callable[[Any], Any]


def _exactly(kind: type) -> Reading:
    def read(value: object) -> object:
        if type(value) is not kind:
            raise ValueError
        return value

    return read


def _positive(read: Reading) -> Reading:
    def checked(value: object) -> object:
        if not 0 < (found := read(value)) < math.inf:
            raise ValueError
        return found

    return checked


def _optional(read: Reading) -> Reading:
    return lambda value: None if value is None else read(value)


def _unit_knobs(by_layer: Any) -> UnitKnobs:
    return {
        layer: (str(unit), tuple((str(knob), int(value)) for knob, value in knobs))
        for layer, (unit, knobs) in by_layer.items()
    }


# The manifest's keys in version 1, and how each is read. A point's are stored without their underscore.
_POINT_KEYS: dict[str, Reading] = {
    "changes": lambda titles: tuple(map(str, titles)),
    "quality": float,
    "loss": _optional(float),
    "interval": _optional(lambda ends: (float(ends[0]), float(ends[1]))),
    "within_limit": _exactly(bool),
    "cost": _positive(float),
    "cycles": _optional(_positive(_exactly(int))),
    "energy_uj": _optional(float),
    "_expected": float,
    "_unit_knobs": _unit_knobs,
}
_FRONTIER_KEYS: dict[str, Reading] = {
    "chosen": _exactly(int),
    **dict.fromkeys(("samples", "max_cycles"), _optional(_exactly(int))),
    **dict.fromkeys(("metric", "unit", "objective"), _exactly(str)),
    **dict.fromkeys(("target", "chip"), _optional(_exactly(str))),
    **dict.fromkeys(("original", "max_loss", "min_quality", "speedup"), _optional(float)),
}


@dataclass(frozen=True)
class Point:
    """One program of a frontier. Figures of a chip are None until it has been tuned for one."""

    changes: tuple[str, ...]
    quality: float
    loss: float | None  # None where quality is measured against the original outputs
    interval: tuple[float, float] | None  # of the loss: paired, 95%
    within_limit: bool
    cost: float  # nominal, as a share of the plain point's
    cycles: int | None = None
    energy_uj: float | None = None
    _expected: float = field(default=0, repr=False)  # its quality, with less noise
    _model: bytes = field(default=b"", repr=False)
    _unit_knobs: UnitKnobs = field(default_factory=dict, repr=False)

    @property
    def model(self) -> ModelProto:
        """Standard ONNX, which cannot hold a chip's own knobs."""
        return load_model_from_string(self._model)


@dataclass(frozen=True)
class Frontier:
    """The first point is the plain one, and the rest fall in cost."""

    points: tuple[Point, ...]
    chosen: int
    metric: str
    unit: str
    original: float | None  # the quality of the model that was given
    samples: int | None  # that quality was measured on; None if it is an application's score
    max_loss: float | None
    min_quality: float | None
    speedup: float | None
    model: bytes = field(repr=False)  # that was given, in floats
    objective: str = "cycles"
    target: str | None = None
    chip: str | None = None  # the target's fingerprint, which its parameters change
    spares: tuple[Point, ...] = ()  # that gain nothing on this target, and may on another
    max_cycles: int | None = None

    @property
    def floor(self) -> float | None:
        """The least quality that the limit allows."""
        return self.min_quality if self.max_loss is None or self.original is None else self.original - self.max_loss

    @property
    def wanted_speedup(self) -> float | None:
        """Over point 0. It is below 1 if that meets a budget of cycles."""
        cycles = self.points[0].cycles
        return cycles / self.max_cycles if cycles and self.max_cycles else self.speedup

    @property
    def outside(self) -> str:
        """What a point is that misses the limit. Top-1 may miss it although the measured figure does not."""
        costly = ["too costly" if self.objective == "energy" else "too slow"] * (self.wanted_speedup is not None)
        doubted = ", as measured or expected" * (self.metric == "top1")
        return " or ".join([*costly, *[f"too poor{doubted}"] * (self.floor is not None)]) or "outside the limit"

    def chip_cost(self, point: Point) -> float:
        """Its cycles or its energy, by the objective."""
        return (point.energy_uj if self.objective == "energy" else point.cycles) or 0

    def pack(self) -> bytes:
        members: dict[str, bytes] = {}
        for name, content in [
            ("original", self.model),
            *enumerate(point._model for point in (*self.points, *self.spares)),
        ]:
            model = ModelProto.FromString(content)
            for tensor in (tensor for tensor in model.graph.initializer if len(tensor.raw_data) >= _LEAST_SHARED):
                members[place := f"weights/{hashlib.sha256(tensor.raw_data).hexdigest()[:24]}"] = tensor.raw_data
                tensor.ClearField("raw_data")
                tensor.external_data.add(key="location", value=place)
                tensor.data_location = tensor.EXTERNAL
            members[f"{name}.onnx"] = model.SerializeToString(deterministic=True)
        facts = {key: getattr(self, key) for key in _FRONTIER_KEYS}
        for part in "points", "spares":
            facts[part] = [{key.lstrip("_"): getattr(x, key) for key in _POINT_KEYS} for x in getattr(self, part)]
        manifest = json.dumps({"version": _VERSION, **facts}, indent=1)
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for name, content in {MANIFEST: manifest.encode(), **members}.items():
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
        return packed.getvalue()

    @staticmethod
    def unpack(name: str, content: bytes) -> "Frontier":
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                return _Reader(name, archive).frontier()
        except ModelError:
            raise
        except Exception:  # a damaged archive, manifest or model can raise nearly anything
            raise ModelError(f"{name} is a damaged result of tune: copy it again, or tune again") from None


class _Reader:
    def __init__(self, name: str, archive: zipfile.ZipFile) -> None:
        self.name, self.archive, self.room = name, archive, MAX_MODEL_BYTES
        self._read = functools.cache(self._unpacked)  # points share weights

    def _unpacked(self, member: str) -> bytes:
        self.room -= (size := self.archive.getinfo(member).file_size)
        if self.room < 0:
            raise ModelError(f"{self.name} unpacks to more than the limit of {MAX_MODEL_BYTES:,} bytes")
        with self.archive.open(member) as file:
            return file.read(size)

    def frontier(self) -> Frontier:
        facts = {"max_cycles": None} | json.loads(self._read(MANIFEST))  # which a file may leave out
        if facts["version"] > _VERSION:
            raise ModelError(f"{self.name} was written by a later Edgewright: upgrade, or tune again with this one")
        every, count = facts["points"] + facts["spares"], len(facts["points"])
        if len(every) > _MAX_POINTS or facts["chosen"] not in range(count):
            raise ValueError
        points = tuple(self._point(number, point) for number, point in enumerate(every))
        own = {key: read(facts[key]) for key, read in _FRONTIER_KEYS.items()}
        return Frontier(points[:count], spares=points[count:], model=self._model("original"), **own)

    def _model(self, name: str) -> bytes:
        model = ModelProto.FromString(self._read(f"{name}.onnx"))
        for tensor in (tensor for tensor in model.graph.initializer if tensor.external_data):
            tensor.raw_data = self._read(tensor.external_data[0].value)
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
        return bytes(model.SerializeToString(deterministic=True))

    def _point(self, number: int, facts: dict[str, Any]) -> Point:
        own = {key: read(facts[key.lstrip("_")]) for key, read in _POINT_KEYS.items()}
        return Point(_model=self._model(str(number)), **own)

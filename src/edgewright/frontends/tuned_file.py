"""The file that `tune` writes: a zip archive of a manifest, ONNX models of the original and each point, and weights."""

import hashlib
import io
import json
import math
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from onnx import ModelProto

from edgewright.errors import ModelError
from edgewright.frontends import MANIFEST, MAX_MODEL_BYTES

_VERSION = 1
_LEAST_SHARED = 256  # bytes
_MAX_POINTS = 256

UnitKnobs = Mapping[str, tuple[str, tuple[tuple[str, int], ...]]]  # by layer: a unit, and its knobs' values


@dataclass(frozen=True)
class Point:
    """One program of a frontier. Figures of a chip are None until it has been tuned for one."""

    knobs: tuple[str, ...]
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


@dataclass(frozen=True)
class Frontier:
    """The first point is the plain one, and the rest fall in cost."""

    points: tuple[Point, ...]
    chosen: int
    metric: str
    unit: str
    original: float | None  # the quality of the model that was given
    samples: int  # that quality was measured on; 0 if it is an application's score
    max_loss: float | None
    min_quality: float | None
    speedup: float | None
    model: bytes = field(repr=False)  # that was given, in floats
    objective: str = "cycles"
    target: str | None = None

    def pack(self) -> bytes:
        members: dict[str, bytes] = {}
        for name, content in [("original", self.model), *enumerate(point._model for point in self.points)]:
            model = ModelProto.FromString(content)
            for tensor in (tensor for tensor in model.graph.initializer if len(tensor.raw_data) >= _LEAST_SHARED):
                members[place := f"weights/{hashlib.sha256(tensor.raw_data).hexdigest()[:24]}"] = tensor.raw_data
                tensor.ClearField("raw_data")
                tensor.external_data.add(key="location", value=place)
                tensor.data_location = tensor.EXTERNAL
            members[f"{name}.onnx"] = model.SerializeToString(deterministic=True)
        points = [{k.lstrip("_"): v for k, v in vars(point).items() if k != "_model"} for point in self.points]
        facts = {name: value for name, value in vars(self).items() if name != "model"}
        manifest = json.dumps({"version": _VERSION, **facts, "points": points}, indent=1)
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

    def _read(self, member: str) -> bytes:
        self.room -= (size := self.archive.getinfo(member).file_size)
        if self.room < 0:
            raise ModelError(f"{self.name} unpacks to more than the limit of {MAX_MODEL_BYTES:,} bytes")
        with self.archive.open(member) as file:
            return file.read(size)

    def frontier(self) -> Frontier:
        facts = json.loads(self._read(MANIFEST))
        if facts["version"] > _VERSION:
            raise ModelError(f"{self.name} was written by a later Edgewright: upgrade, or tune again with this one")
        points = tuple(self._point(number, point) for number, point in enumerate(facts["points"][:_MAX_POINTS]))
        facts |= {"points": points, "model": self._model("original")}
        found = Frontier(**{part.name: facts[part.name] for part in fields(Frontier)})
        if type(found.chosen) is not int or found.chosen not in range(len(points)):
            raise ValueError
        return found

    def _model(self, name: str) -> bytes:
        model = ModelProto.FromString(self._read(f"{name}.onnx"))
        for tensor in (tensor for tensor in model.graph.initializer if tensor.external_data):
            tensor.raw_data = self._read(tensor.external_data[0].value)
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
        return bytes(model.SerializeToString(deterministic=True))

    def _point(self, number: int, facts: dict[str, Any]) -> Point:
        if not all(0 < (figure or 1) < math.inf for figure in (facts["cost"], facts["cycles"], facts["energy_uj"])):
            raise ValueError
        return Point(
            tuple(map(str, facts["knobs"])),
            float(facts["quality"]),
            facts["loss"] and float(facts["loss"]),
            facts["interval"] and (float(facts["interval"][0]), float(facts["interval"][1])),
            bool(facts["within_limit"]),
            facts["cost"],
            facts["cycles"],
            facts["energy_uj"],
            float(facts["expected"]),
            self._model(str(number)),
            {
                layer: (str(unit), tuple((str(knob), int(value)) for knob, value in knobs))
                for layer, (unit, knobs) in facts["unit_knobs"].items()
            },
        )

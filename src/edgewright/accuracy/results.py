"""What `quantize`, `prune` and `tune` give."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from onnx import ModelProto, load_model_from_string

from edgewright.accuracy.judging.limits import Limit
from edgewright.accuracy.judging.metrics import Judge, Quality
from edgewright.accuracy.nets.grids import Grid
from edgewright.accuracy.nets.net import Net
from edgewright.accuracy.nets.onnx_writer import to_onnx
from edgewright.accuracy.task import warn
from edgewright.errors import InputError
from edgewright.files import path_of, write_files
from edgewright.frontends import onnx
from edgewright.frontends.source import Holder, Source
from edgewright.frontends.tuned import TunedSource
from edgewright.frontends.tuned_file import Frontier, Point
from edgewright.text import printable, table

_MODEL_SUFFIXES = ".onnx", ".tuned", ".tflite", ".pt2", ".pt", ".mlir", ".c"


def require_name(path: object, suffix: str) -> None:
    if (own := path_of(path).suffix.lower()) != suffix and own in _MODEL_SUFFIXES:
        raise InputError(f"{path} would hold no {own} file: name it {path_of(path).with_suffix(suffix)}")


def _written(path: object, content: bytes) -> None:
    write_files(path_of(path).parent, {path_of(path).name: content})


def _figure(value: float, unit: str) -> str:
    """A user's own metric has no unit, and may be of any size."""
    return f"{round(value, 2) + 0:.2f}" if unit else f"{value + 0:.4g}"


def _loss(loss: float | None, interval: tuple[float, float] | None, unit: str) -> str:
    span = f" ({_figure(interval[0], unit)} to {_figure(interval[1], unit)})" if interval else ""
    return "" if loss is None else f"{_figure(loss, unit)}{span}"


def _port(name: str, grid: Grid) -> str:
    return f"{printable(name)} is {grid.element.dtype}, with scale {float(grid.scales):.9g} and zero point {grid.zero}"


class Compressed(Holder):
    """A quantised or pruned model. Its figures were measured on the samples that chose it."""

    changes: tuple[str, ...]
    metric: str
    original: float | None
    quality: float
    loss: float | None
    interval: tuple[float, float] | None
    within_limit: bool

    def __init__(
        self,
        net: Net,
        changes: Sequence[str],
        judge: Judge,
        quality: Quality,
        sizes: dict[str, tuple[float, float]],
        limit: Limit,
        within_limit: bool,
        sensitivity: Callable[[], list[dict[str, Any]]] | None = None,
    ) -> None:
        self._content = to_onnx(net).SerializeToString(deterministic=True)
        self.changes, self.metric, self.within_limit = tuple(changes), judge.name, within_limit
        self.quality, self.loss, self.interval = quality.value, quality.loss, quality.interval
        self.original = None if judge.relative else judge.original
        self._unit, self._samples = judge.unit, len(judge.data.samples)
        self._sizes = {name: (round(before), round(after)) for name, (before, after) in sizes.items()}
        ports = {**{name: name for name in net.inputs}, **net.outputs}
        self._ports = [_port(port, net.grids[name]) for port, name in ports.items() if name in net.stored]
        self._sensitivity, self._counted = sensitivity, judge.data.counted
        if not within_limit:
            warn(f"nothing found has {limit.text}. The nearest has {'; '.join([self._summary, *self._size_lines])}")

    @property
    def model(self) -> ModelProto:
        return load_model_from_string(self._content)

    @cached_property
    def _source(self) -> Source:
        return onnx.from_content("the compressed model", self._content)

    def save(self, path: str | os.PathLike[str]) -> None:
        """As ONNX."""
        require_name(path, ".onnx")
        _written(path, self._content)

    def sensitivity(self) -> list[dict[str, Any]]:
        """For each layer and width: the `layer`, `part`, `bits`, `quality` and `noise_db`, with all else in floats."""
        if self._sensitivity is None:
            raise InputError("sensitivity is of a result of quantize")
        return self._sensitivity()

    def to_dict(self) -> dict[str, Any]:
        figures = {
            name: getattr(self, name)
            for name in ("metric", "original", "quality", "loss", "interval", "within_limit", "changes")
        }
        sizes = {
            f"{when}{name}": size for name, pair in self._sizes.items() for when, size in zip(("original_", ""), pair)
        }
        return figures | {"samples": self._samples} | sizes

    @property
    def _summary(self) -> str:
        found = f"{self.metric} {_figure(self.quality, self._unit)}{self._unit} on {self._counted}"
        if self.original is None:
            return f"{found}, against the original's outputs"
        loss = _loss(self.loss, self.interval, self._unit)
        return f"{found}, from {_figure(self.original, self._unit)}{self._unit}: a loss of {loss}"

    @property
    def _size_lines(self) -> list[str]:
        titles = {"macs": "MACs", "weight_bytes": "bytes of weights"}
        return [f"{after:,} {titles[name]}, from {before:,}" for name, (before, after) in self._sizes.items()]

    def __str__(self) -> str:
        return "\n".join([*map(printable, self.changes), self._summary, *self._size_lines, *self._ports])

    def __repr__(self) -> str:
        return f"<Compressed: {self._summary}>"


class Tuned(Holder):
    """A frontier. `points[0]` is the plain model and the rest fall in cost; `compile` takes `points[chosen]`."""

    def __init__(self, frontier: Frontier) -> None:
        self._frontier = frontier

    @property
    def points(self) -> tuple[Point, ...]:
        return self._frontier.points

    @property
    def chosen(self) -> int:
        return self._frontier.chosen

    @property
    def metric(self) -> str:
        return self._frontier.metric

    @property
    def original(self) -> float | None:
        return self._frontier.original

    @property
    def within_limit(self) -> bool:
        return self.points[self.chosen].within_limit

    @cached_property
    def _source(self) -> Source:
        return TunedSource.of("the tuned model", self._frontier)

    def save(self, path: str | os.PathLike[str]) -> None:
        require_name(path, ".tuned")
        _written(path, self._frontier.pack())

    def plot(self, path: str | os.PathLike[str]) -> None:
        """The frontier, as .svg, .png or .pdf."""
        from edgewright.accuracy.plot import drawn

        _written(path, drawn(self._frontier, path_of(path).suffix))

    def to_dict(self) -> dict[str, Any]:
        facts = {name: getattr(self._frontier, name) for name in ("metric", "original", "samples", "target", "chosen")}
        points = [{k: v for k, v in vars(point).items() if k[0] != "_"} for point in self.points]
        return facts | {"within_limit": self.within_limit, "points": points}

    def __str__(self) -> str:
        frontier, plain = self._frontier, self.points[0]
        lossy, simulated = frontier.original is not None, frontier.target is not None
        rows = [
            [
                "point",
                frontier.metric,
                *["loss (95% interval)"] * lossy,
                *["cycles", "energy uJ"] * simulated,
                "speed-up",
                "changes",
            ]
        ]
        for number, point in enumerate(self.points):
            gain = (plain.cycles or plain.cost) / (point.cycles or point.cost)
            mark = " *" if number == self.chosen else "" if point.within_limit else " x"
            figures = [f"{point.cycles or 0:,}", f"{point.energy_uj or 0:.3g}"] * simulated
            quality = _figure(point.quality, frontier.unit) + frontier.unit
            rows.append(
                [
                    f"{number}{mark}",
                    quality,
                    *[_loss(point.loss, point.interval, frontier.unit)] * lossy,
                    *figures,
                    f"{gain:.2f}",
                    str(len(point.changes)),
                ]
            )
        basis = f"simulated on {frontier.target}" if simulated else "nominal, for no chip in particular"
        original = (
            f"the original has {frontier.original:.4g}{frontier.unit}" if lossy else "against the original's outputs"
        )
        outside = f"; x {frontier.outside}" * any(not point.within_limit for point in self.points)
        where = f"on {frontier.samples:,} samples" if frontier.samples else "the application's"
        notes = [f"* chosen{outside}.", f"Costs are {basis}. Quality is {where}; {original}."]
        changes = [f"  {printable(change)}" for change in self.points[self.chosen].changes]
        return "\n".join([table(rows), "", *notes, *[f"Point {self.chosen} has:"] * bool(changes), *changes])

    def __repr__(self) -> str:
        return f"<Tuned: {len(self.points)} points, of which {self.chosen} is chosen>"

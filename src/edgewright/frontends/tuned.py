"""A result of `tune` as a model: one of its points, or several as the levels of one library."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import TYPE_CHECKING, Any

from edgewright.errors import InputError, ModelError
from edgewright.frontends.source import NOTHING, Declared, Given, Shapes, Source

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from edgewright.frontends.tuned_file import Frontier

MAX_LEVELS = 24  # each is one more nested branch


@dataclass(frozen=True)
class TunedSource(Source):
    frontier: Frontier = field(compare=False, repr=False)
    numbers: tuple[int, ...]

    @staticmethod
    def of(name: str, frontier: Frontier, numbers: Sequence[int] = ()) -> TunedSource:
        numbers, hasher = (
            tuple(numbers or [frontier.chosen]),
            hashlib.sha256(f"{frontier.target} {frontier.chip}".encode()),
        )
        for point in (frontier.points[number] for number in numbers):
            hasher.update(repr((len(point._model), point._unit_knobs, point.cycles)).encode() + point._model)
        return TunedSource(name, hasher.hexdigest(), frontier, numbers)

    def point(self, number: int) -> Source:
        from edgewright.frontends import onnx

        return onnx.from_content(self.name, self.frontier.points[number]._model)

    def inputs(self) -> Declared:
        return self.point(self.numbers[0]).inputs()

    def graph(self, shapes: Shapes, given: Given = NOTHING) -> ModuleOp:
        from edgewright.frontends.switching import level_name, switched
        from edgewright.ir.graph import add_notes, record

        points = [self.frontier.points[number] for number in self.numbers]
        modules = [self.point(number).graph(shapes, given) for number in self.numbers]
        try:
            module = switched(modules) if len(modules) > 1 else modules[0]
        except ModelError as problem:
            raise ModelError(f"{self.name}: {problem}") from None
        knobs = [
            (level_name(level, layer) if len(points) > 1 else layer, setting)
            for level, point in enumerate(points)
            for layer, setting in point._unit_knobs.items()
        ]
        record(module, unit_knobs=knobs, tuned_for=self.frontier.target, timed_on=self.frontier.chip)
        if self.numbers == (self.frontier.chosen,) and not points[0].within_limit:
            quality = f"{self.frontier.metric} {points[0].quality:.4g}{self.frontier.unit}"
            add_notes(
                module, f"{self.name} missed its limit: this is its nearest point, {self.numbers[0]}, with {quality}"
            )
        record(module, level_cycles=[point.cycles for point in points])
        return module


def with_levels(source: Source, levels: object) -> Source:
    """`levels` is as the user gave it."""
    if levels is None:
        return source
    if not isinstance(source, TunedSource):
        raise InputError(f"levels chooses points of a result of tune, and {source.name} is none: leave it out")
    count = len(source.frontier.points)
    every = isinstance(levels, str) and levels == "all"
    given: Sequence[Any] = range(count) if every else levels if isinstance(levels, list | tuple | range) else [levels]
    if not given or not all(isinstance(n, Integral) and not isinstance(n, bool) and n in range(count) for n in given):
        raise InputError(f"levels is 'all', or numbers of points from 0 to {count - 1}; not {levels!r}")
    if len(numbers := sorted(set(map(int, given)))) > MAX_LEVELS:
        raise InputError(f"a library holds at most {MAX_LEVELS} levels: list those that you need")
    return TunedSource.of(source.name, source.frontier, numbers)

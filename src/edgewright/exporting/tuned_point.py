"""One point of a tuned file, as standard ONNX."""

from collections.abc import Callable

from edgewright.errors import InputError
from edgewright.frontends.source import Source
from edgewright.frontends.tuned import TunedSource


def _tuned(source: Source, option: str) -> TunedSource:
    if not isinstance(source, TunedSource):
        raise InputError(f"{option} takes a point out of a result of tune, and {source.name} is none")
    return source


def at_point(source: Source, number: int) -> Source:
    frontier = _tuned(source, "--point").frontier
    if number not in range(len(frontier.points)):
        raise InputError(f"{source.name} has points 0 to {len(frontier.points) - 1}, so there is no --point {number}")
    return TunedSource.of(source.name, frontier, [number])


def export(source: Source, tell: Callable[[str], object]) -> bytes:
    source = _tuned(source, "--format onnx")
    point = source.frontier.points[source.numbers[0]]
    if point._unit_knobs:
        tell(
            f"ONNX cannot hold the knobs of {source.frontier.target}, so this model's quality differs from the point's"
        )
    return point._model

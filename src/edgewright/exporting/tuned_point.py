"""One point of a tuned file, as standard ONNX."""

from collections.abc import Callable

from edgewright.errors import InputError
from edgewright.frontends.source import Source
from edgewright.frontends.tuned import TunedSource


def export(source: Source, tell: Callable[[str], object]) -> bytes:
    if not isinstance(source, TunedSource):
        raise InputError(f"--format onnx takes a point out of a result of tune, and {source.name} is none")
    point = source.frontier.points[source.numbers[0]]
    if point._unit_knobs:
        tell(
            f"ONNX cannot hold the knobs of {source.frontier.target}, so this model's quality differs from the point's"
        )
    return point._model

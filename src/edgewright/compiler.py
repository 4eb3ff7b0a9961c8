"""The front door: read the model, find the chip, and build unless the cache has it."""

import operator
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from edgewright import catalogue, frontends
from edgewright.analysis.instructions import unusable_instructions
from edgewright.artifact import Artifact
from edgewright.codegen.names import require_prefix
from edgewright.describe.chip import Chip
from edgewright.errors import InputError
from edgewright.frontends.source import Shapes, Source
from edgewright.toolchain.cache import cached

if TYPE_CHECKING:
    from onnx import ModelProto

    from edgewright.program import Program


def compile(
    model: "str | os.PathLike[str] | ModelProto",
    target: catalogue.Target = "host",
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    name: str = "model",
) -> "Program":
    """Compile a TFLite or ONNX model.

    `target` is a name, the path of a description, or a chip. `shapes` binds inputs' free dimensions, and
    `name` is the prefix of the C library's files and functions.
    """
    from edgewright.program import Program  # the command line's `compile` needs no runner

    chip = catalogue.target(target)
    for note in unusable_instructions(chip):
        warnings.warn(note, stacklevel=2)
    return Program(build_artifact(frontends.load(model), chip, _whole_numbers(shapes or {}), name), chip)


def _whole_numbers(shapes: Mapping[str, Sequence[int]]) -> Shapes:
    try:
        checked = {name: tuple(map(operator.index, shape)) for name, shape in shapes.items()}
    except (TypeError, AttributeError):
        raise InputError(
            f"shapes maps input names to whole numbers, as in {{'x': (1, 3, 48, 192)}}; not {shapes!r}"
        ) from None
    for name in checked:
        if not isinstance(name, str):
            raise InputError(f"shapes takes inputs by name, as in {{'x': (1, 3, 48, 192)}}; {name!r} is not a name")
    return checked


def build_artifact(
    source: Source, chip: Chip, shapes: Shapes, name: str, progress: Callable[[str], object] = lambda _: None
) -> Artifact:
    require_prefix(name)
    for input_name, shape in shapes.items():
        if min(shape, default=1) < 1:
            raise InputError(f"the shape {shape} of {input_name!r} must have positive dimensions")

    def build() -> dict[str, bytes]:
        from edgewright.pipeline import compile_module  # slow to import, and a cached build needs none of it

        progress("import")
        return compile_module(source.graph(shapes), chip, name, progress).pack()

    return Artifact.unpack(cached((source.digest, chip, chip.core.commands, sorted(shapes.items()), name), build))

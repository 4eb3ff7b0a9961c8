"""A model that is to be streamed."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np

from edgewright.errors import InputError
from edgewright.frontends.source import NOTHING, Declared, Given, Shapes, Source

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from edgewright.ir.elements import Array


@dataclass(frozen=True)
class StreamedSource(Source):
    model: Source = field(compare=False)
    axis: int

    def inputs(self) -> Declared:
        return self.model.inputs()

    def graph(self, shapes: Shapes, given: Given = NOTHING) -> ModuleOp:
        from xdsl.context import Context

        from edgewright.ir.forms import require_operators
        from edgewright.rewrites.graph import Rewrite
        from edgewright.streaming.rebuild import stream

        module = require_operators(self.model.graph(shapes, given), "streaming")
        Rewrite().apply(Context(), module)  # so that what is remembered is integers, and pads are in their windows
        stream(module, self.axis)
        return module

    def windows(self, shapes: Shapes, calls: Sequence[Array]) -> list[Array]:
        """What the model itself would be given at each of these calls after a reset."""
        from edgewright.ir.graph import interface
        from edgewright.ir.nn import operand_of
        from edgewright.streaming.rebuild import idle_window

        ((_, value),) = interface(self.model.graph(shapes))[0]
        idle, hop = idle_window(operand_of(value)), calls[0].shape[self.axis]
        whole = np.concatenate([idle, *calls], self.axis)
        return [whole.take(np.arange(idle.shape[self.axis]) + hop * (n + 1), self.axis) for n in range(len(calls))]


def streamed(model: Source, axis: object) -> Source:
    """`axis` is as the user gave it."""
    if axis is None:
        return model
    if not isinstance(axis, Integral) or isinstance(axis, bool):
        raise InputError(f"stream is the number of the input's time axis, as in stream=1; not {axis!r}")
    digest = hashlib.sha256(repr((model.digest, "stream", int(axis))).encode()).hexdigest()
    return StreamedSource(model.name, digest, model, int(axis), weight_files=model.weight_files)

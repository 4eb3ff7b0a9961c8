"""A streamed program is judged by what its model gives on the sliding window."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edgewright.artifact import TensorInfo
from edgewright.frontends.source import Shapes, Source
from edgewright.goals import Goals
from edgewright.inputs import random_inputs
from edgewright.ir.elements import Array
from edgewright.ir.tensors import Blob
from edgewright.streaming.source import StreamedSource

Samples = Sequence[Sequence[Array]]


def on_windows(source: StreamedSource, shapes: Shapes, calls: Samples, goals: Goals) -> tuple[Source, Samples, Goals]:
    """The model, the samples and the calibration, for whole windows."""
    shape = calls[0][0].shape
    rows = (source.windows(shapes, list(blob.values.reshape(-1, *shape))) for blob in goals.calibration)
    goals = replace(goals, calibration=tuple(Blob.of(np.stack(windows)) for windows in rows))
    return source.model, [[window] for window in source.windows(shapes, [frames for (frames,) in calls])], goals


def random_stream(source: StreamedSource, shapes: Shapes, info: TensorInfo) -> list[Sequence[Array]]:
    """Enough calls to fill the window twice, so that every ring goes round."""
    (window,), axis = source.windows(shapes, random_inputs((info,))), source.axis
    calls = 2 * -(-window.shape[axis] // info.shape[axis])
    (stacked,) = random_inputs((replace(info, shape=(calls, *info.shape)),))
    return [[frames] for frames in stacked]

"""From a detector's output to boxes. Corners are shares of the picture's sides."""

from typing import NamedTuple

import numpy as np

from examples.common import Refusal

_MOST_OVERLAP, _MOST_BOXES = 0.45, 300


class Box(NamedTuple):
    corners: np.ndarray
    kind: int
    score: float


def _candidates(output: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Centres, sizes, and a score for each class. The shape tells the layout."""
    if output.ndim == 4 and output.shape[1] > 5:  # FastestDet: [1, 5 + classes, rows, columns]
        cells, y = np.indices(output.shape[2:]).reshape(2, -1).T[:, ::-1], output[0].reshape(output.shape[1], -1).T
        scores = y[:, :1].clip(0) ** 0.6 * y[:, 5:].clip(0) ** 0.4
        return (cells + np.tanh(y[:, 1:3])) / output.shape[:1:-1], 1 / (1 + np.exp(-y[:, 3:5])), scores
    if output.ndim != 3 or min(output.shape[1:]) < 5:
        raise Refusal(f"an output of {output.shape} is not laid out as FastestDet's, YOLOv5's or YOLOv8's")
    if output.shape[1] < output.shape[2]:  # YOLOv8: [1, 4 + classes, boxes]
        y, scores = output[0].T, output[0].T[:, 4:]
    else:  # YOLOv5: [1, boxes, 5 + classes]
        y, scores = output[0], output[0, :, 4:5] * output[0, :, 5:]
    scale = size if y[:, :2].max() > 2 else 1  # exports to TFLite give shares, and others pixels
    return y[:, :2] / scale, y[:, 2:4] / scale, scores


def overlap(a: np.ndarray, b: np.ndarray) -> float:
    shared = np.prod((np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0))
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared + 1e-12)


def boxes_in(output: np.ndarray, size: tuple[int, int], least: float) -> list[Box]:
    """The best first. Of those that overlap, only that one stays."""
    centres, sizes, scores = _candidates(output, size)
    corners, best, kept = np.hstack([centres - abs(sizes) / 2, centres + abs(sizes) / 2]).clip(0, 1), scores.max(1), []
    for n in np.argsort(-best)[: min(np.count_nonzero(best >= least), _MOST_BOXES)]:
        if all(overlap(corners[n], other.corners) < _MOST_OVERLAP for other in kept):
            kept.append(Box(corners[n], int(scores[n].argmax()), min(float(best[n]), 1)))
    return kept

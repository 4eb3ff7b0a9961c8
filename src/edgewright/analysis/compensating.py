"""Rounding weights so that their errors cancel on the inputs that they will meet."""

from collections.abc import Callable

import numpy as np

from edgewright.ir.elements import Array

_DAMPING = 0.02  # of the mean variance, so that few samples do not lead the weights astray
_BLOCK = 64


def damped(covariance: Array, share: float = _DAMPING) -> Array:
    return np.asarray(covariance + np.eye(len(covariance)) * (share * np.trace(covariance) / len(covariance) + 1e-12))


def compensated(rows: Array, rounded: Callable[[Array], Array], zeros: Array, covariance: Array) -> Array:
    """Each term's error is made up by the terms that are not yet rounded (Frantar and others' GPTQ)."""
    order = np.argsort(-np.diag(covariance), kind="stable")
    upper = np.linalg.cholesky(np.linalg.inv(damped(covariance[np.ix_(order, order)]))).T
    left, zeros = rows[:, order].astype(np.float64), zeros[:, order]
    for start in range(0, len(order), _BLOCK):
        stop, errors = min(start + _BLOCK, len(order)), []
        for term in range(start, stop):
            column = left[:, term : term + 1]
            errors.append((column - rounded(np.where(zeros[:, term : term + 1], 0, column))) / upper[term, term])
            left[:, term:stop] -= errors[-1] * upper[term, term:stop]
        left[:, stop:] -= np.hstack(errors) @ upper[start:stop, stop:]
    return np.asarray(rounded(np.where(zeros, 0, left))[:, np.argsort(order)], np.float32)

"""The loss of accuracy to expect of a classifier. Counting its mistakes on a few hundred labels is far noisier."""

import numpy as np

from edgewright.ir.elements import Array

_PRIOR, _PRIOR_DEVIATIONS = np.array([0.8, 0.0]), np.array([0.3, 0.15])
_NEWTON_STEPS = 6


def log_softmax(scores: Array) -> Array:
    lowered = scores - scores.max(-1, keepdims=True)
    return np.asarray(lowered - np.log(np.exp(lowered).sum(-1, keepdims=True)))


def trust(logits: list[Array], labels: Array) -> Array:
    """The weight of each model's logits in the softmax that best explains the labels."""
    features, count = np.stack(logits, -1), len(logits)
    prior, stiffness = _PRIOR[:count], _PRIOR_DEVIATIONS[:count] ** -2.0
    weights, seen = prior / 2, features[np.arange(len(labels)), labels].sum(0)
    for _ in range(_NEWTON_STEPS):
        shares = np.exp(log_softmax(features @ weights))[..., None]
        means = (shares * features).sum(1)
        curvature = np.tensordot(shares * features, features, ((0, 1), (0, 1))) - means.T @ means + np.diag(stiffness)
        step = np.linalg.solve(curvature, seen - means.sum(0) - stiffness * (weights - prior))
        weights = (weights + step.clip(-0.3, 0.3)).clip(0)
    return np.asarray(weights)


def expected_loss(before: Array, after: Array, belief: Array) -> float:
    """In points, if the truth follows the logits `belief`. Only changed decisions count.

    A standard error is added: a search takes the cheapest candidate that passes, which tends to be a lucky one.
    """
    old, new = before.argmax(-1), after.argmax(-1)
    changed = np.flatnonzero(old != new)
    shares, rows = np.exp(log_softmax(belief[changed])), np.arange(changed.size)
    losses = shares[rows, old[changed]] - shares[rows, new[changed]]
    return 100 * float(losses.sum() + np.linalg.norm(losses)) / len(old)

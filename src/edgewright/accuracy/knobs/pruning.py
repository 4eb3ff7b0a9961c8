"""Knobs that take weights away: whole channels, or single weights."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from edgewright.accuracy.knobs.channels import Channels, without_channels
from edgewright.accuracy.knobs.moves import Move, Stage, on_layer
from edgewright.accuracy.nets.net import Net, Step
from edgewright.accuracy.widths.rounding import mean_effect
from edgewright.analysis.compensating import compensated, damped
from edgewright.ir.elements import Array

_SHARES = (0.875, 0.75, 0.625, 0.5, 0.375, 0.25)  # of channels that are kept
_ZEROS = (0.3, 0.5, 0.65, 0.8, 0.9, 0.95)
_GRAIN = 4  # bytes of a register
_ROUNDS = 12


def _losses(net: Net, step: Step, terms: Array, kept: Array, free: Sequence[int]) -> Array:
    """The share of the layer's variance that goes with each channel, once the others have made up for it."""
    rows, covariance = net.rows(step)[0].astype(np.float64), step.moments.covariance if step.moments else None
    if covariance is None:
        energy = (rows**2).sum(0)
        return np.array([energy[terms == channel].sum() / (energy.sum() + 1e-30) for channel in free])
    whole = np.sum(rows @ covariance * rows) + 1e-30
    inverse = np.linalg.inv(damped(covariance[np.ix_(kept, kept)], 1e-3))
    rows = rows[:, kept] + rows[:, ~kept] @ covariance[np.ix_(~kept, kept)] @ inverse
    owns = (np.flatnonzero(terms[kept] == channel) for channel in free)
    losses = (np.linalg.solve(inverse[np.ix_(own, own)], rows[:, own].T) * rows[:, own].T for own in owns)
    return np.array([loss.sum() / whole for loss in losses])


def _least_first(channels: Channels, free: list[int]) -> list[int]:
    readers = [(step, terms) for step in channels.mixers if np.isin(terms := channels.of_terms(step), free).any()]
    order: list[int] = []
    at_once = -(-len(free) // _ROUNDS)
    while left := [channel for channel in free if channel not in order]:
        losses = (_losses(channels.net, step, terms, ~np.isin(terms, order), left) for step, terms in readers)
        order += [left[n] for n in np.argsort(sum(losses, np.zeros(len(left))), kind="stable")[:at_once]]
    return order


def channel_moves(net: Net) -> Iterator[Move]:
    channels = Channels(net)
    for group in channels.groups():
        results = {step.result: channels.along[step.result].channels for step in group}
        order = _least_first(channels, sorted({c for own in results.values() for c in own.tolist()} - {channels.fixed}))
        grain = _GRAIN if len(order) > 2 * _GRAIN else 1
        for count in sorted({max(round(len(order) * share / grain), 1) * grain for share in _SHARES} - {len(order)}):
            dropped = {name: np.flatnonzero(np.isin(own, order[:-count])) for name, own in results.items()}
            title = f"keep {count} of {len(order)} channels"
            yield Move(group[0].node, title, "channels", Stage.CHANNELS, partial(without_channels, dropped=dropped))


def _sparse(net: Net, step: Step, share: float, by_activation: bool) -> None:
    """Every result loses as many weights, which suits lists of those that are left."""
    (rows, bias), moments = net.rows(step), step.moments
    sizes, covariance = np.abs(rows), moments.covariance if moments and by_activation else None
    if moments and by_activation and moments.mean.size == rows.shape[1]:
        sizes = sizes * (np.abs(moments.mean) if covariance is None else np.sqrt(np.diag(covariance).clip(0)))
    zeros = np.argsort(np.argsort(sizes, 1, kind="stable"), 1) < min(round(share * rows.shape[1]), rows.shape[1] - 1)
    fewer = (
        np.where(zeros, 0, rows) if covariance is None else compensated(rows, lambda column: column, zeros, covariance)
    )
    bias = bias + mean_effect(net, step, rows - fewer) if moments else bias
    net.again(step, step.inputs[0], *net.weights(step, fewer, bias), moments=moments)


def weight_moves(net: Net, by_activation: bool) -> Iterator[Move]:
    method = "activation" if by_activation else "magnitude"
    for step in net.layers():
        for share in _ZEROS:
            change = on_layer(step, partial(_sparse, share=share, by_activation=by_activation))
            yield Move(step.node, f"{share:.0%} zeros, by {method}", method, Stage.WEIGHTS, change)

"""Normalisations."""

import numpy as np

from edgewright.frontends.algebra import Tensor, rank_of
from edgewright.frontends.algebra.movement import resized_axis
from edgewright.frontends.algebra.normalisation import gain_and_offset, standardised
from edgewright.frontends.algebra.reductions import reduced
from edgewright.frontends.pytorch.call import Call, converts
from edgewright.ir.operators.base import Shape, require_inference


def _by_channel(g: Call, x: Tensor, values: Tensor) -> Tensor:
    return g.reshape(g.resolved(values), (-1, *[1] * (rank_of(x) - 2)))


def _affine(g: Call, x: Tensor, weight: Tensor | None, bias: Tensor | None, by_channel: bool = True) -> Tensor:
    for function, values in ("mul", weight), ("add", bias):
        if values is not None:
            x = g.map(function, x, _by_channel(g, x, values) if by_channel else values)
    return x


def _by_statistics(
    g: Call, x: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, variance: Tensor, eps: float
) -> Tensor:
    learned = 1.0 if weight is None else weight, 0.0 if bias is None else bias
    return _affine(g, x, *gain_and_offset(g, *learned, mean, variance, eps))


@converts("batch_norm instance_norm")
def batch_norm(
    g: Call, x: Tensor, weight: Tensor | None, bias: Tensor | None, running_mean: Tensor | None,
    running_var: Tensor | None, momentum: float, eps: float, training: bool = False, use_input_stats: bool = False,
) -> Tensor:  # fmt: skip
    """Without running statistics, it takes those of its input, in training or not."""
    if running_mean is not None and running_var is not None:
        require_inference(not (training or use_input_stats))
        return _by_statistics(g, x, weight, bias, running_mean, running_var, eps)
    axes = [*[0] * (g.name != "instance_norm"), *range(2, rank_of(x))]
    return _affine(g, standardised(g, x, axes, eps)[0], weight, bias)


@converts("_native_batch_norm_legit_no_training")
def decomposed_batch_norm(
    g: Call, x: Tensor, weight: Tensor | None, bias: Tensor | None, running_mean: Tensor, running_var: Tensor,
    momentum: float, eps: float,
) -> list[Tensor]:  # fmt: skip
    """The other results are for training, and are empty."""
    unused = [np.zeros(shape, np.float32) for shape in g.shapes[1:]]
    return [_by_statistics(g, x, weight, bias, running_mean, running_var, eps), *unused]


@converts("layer_norm native_layer_norm")
def layer_norm(
    g: Call, x: Tensor, normalized_shape: Shape, weight: Tensor | None, bias: Tensor | None, eps: float
) -> list[Tensor]:
    scaled, mean, gain = standardised(g, x, range(-len(normalized_shape), 0), eps)
    return [_affine(g, scaled, weight, bias, by_channel=False), mean, gain][: len(g.shapes)]


@converts("group_norm")
def group_norm(g: Call, x: Tensor, num_groups: int, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    grouped = g.reshape(x, resized_axis(g.shape, 1, num_groups, g.shape[1] // num_groups))
    return _affine(g, g.reshape(standardised(g, grouped, range(2, rank_of(grouped)), eps)[0], g.shape), weight, bias)


@converts("_weight_norm")
def weight_norm(call: Call, v: Tensor, g: Tensor, dim: int) -> Tensor:
    """A `dim` of -1 means the whole tensor."""
    squares = reduced(call, "sum", call.map("mul", v, v), [axis for axis in range(rank_of(v)) if axis != dim])
    return call.map("mul", v, call.map("div", g, call.map("sqrt", squares)))

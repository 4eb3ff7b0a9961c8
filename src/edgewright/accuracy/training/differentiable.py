"""A net in PyTorch, for one sample. Rounding to a grid passes gradients straight through."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from edgewright.accuracy.nets.grids import Grid
from edgewright.accuracy.nets.net import Block, Branch, Net, Same, Scan, Step
from edgewright.errors import ModelError
from edgewright.ir import operators as ops

_RENAMED = {
    "equal": "eq",
    "max": "maximum",
    "min": "minimum",
    "is_nan": "isnan",
    "is_inf": "isinf",
    "rem": "fmod",
    "mod": "remainder",
    "log_add_exp": "logaddexp",
}
_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(torch, own) for name, own in _RENAMED.items()},
    **{name: getattr(torch, f"bitwise_{name}") for name in ("and", "or", "xor", "not")},
    **{
        name: getattr(functional, name.replace("hard_", "hard"))
        for name in ("softplus", "softsign", "gelu", "elu", "leaky_relu", "hard_swish")
    },
    "div": lambda a, b: a / b if a.is_floating_point() else torch.div(a, b, rounding_mode="trunc"),
    "prelu": lambda x, slope: torch.where(x < 0, x * slope, x),
    "thresholded_relu": lambda x, threshold: x * (x > threshold),
    "hard_sigmoid": lambda x, slope, offset: (x * slope + offset).clamp(0, 1),
    "affine": lambda x, slope, offset: x * slope + offset,
    "scaled_tanh": lambda x, gain, slope: (x * slope).tanh() * gain,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "round_away": lambda x: x.sign() * (x.abs() + 0.5).floor(),
}
_REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "sum": torch.sum,
    "mean": torch.mean,
    "max": torch.amax,
    "min": torch.amin,
}


def _on_grid(x: Tensor, grid: Grid) -> Tensor:
    if grid.element.real:
        return x + (x.half().float() - x).detach()
    scales = torch.as_tensor(grid.scales, device=x.device)
    steps = (x / scales).clamp(grid.lo - grid.zero, grid.hi - grid.zero)
    return (steps + ((torch.where(steps < 0, -1, 1) if grid.binary else steps.round()) - steps).detach()) * scales


def _padded(x: Tensor, pads: Sequence[tuple[int, int]], value: float = 0) -> Tensor:
    """Along its last axes."""
    return (
        functional.pad(x, [side for pad in reversed(pads) for side in pad], value=value) if any(map(any, pads)) else x
    )


def _convolved(operator: ops.Conv | ops.ConvTranspose, x: Tensor, w: Tensor, *bias: Tensor) -> Tensor:
    x, w, rank, groups = x.movedim(-1, 1), w.movedim(-1, 1), x.dim() - 2, operator.groups
    geometry = {"stride": operator.strides, "dilation": operator.dilations, "groups": groups}
    if isinstance(operator, ops.ConvTranspose):
        w = torch.unflatten(w, 0, (groups, -1)).transpose(1, 2).flatten(0, 1)
        whole = getattr(functional, f"conv_transpose{rank}d")(x, w, **geometry)
        return sum(bias, _padded(whole, [(-a, -b) for a, b in operator.pads]).movedim(1, -1))
    even = [max(min(pad), 0) for pad in operator.pads]
    x = _padded(x.movedim(1, -1), [*((a - n, b - n) for (a, b), n in zip(operator.pads, even)), (0, 0)]).movedim(-1, 1)
    return getattr(functional, f"conv{rank}d")(x, w, *bias, padding=even, **geometry).movedim(1, -1)  # type: ignore[no-any-return]


def _pooled(operator: ops.Pool, x: Tensor) -> Tensor:
    def windows(values: Tensor) -> Tensor:
        for axis, (size, stride, dilation) in enumerate(zip(operator.window, operator.strides, operator.dilations), 1):
            values = values.unfold(axis, (size - 1) * dilation + 1, stride)[..., ::dilation]
        return values.flatten(x.dim())

    if operator.window == tuple(x.shape[1:-1]) and not any(map(any, operator.pads)):
        return _REDUCTIONS[operator.kind.replace("average", "mean")](x, tuple(range(1, x.dim() - 1)), keepdim=True)
    if operator.kind == "max":
        return windows(_padded(x, [*operator.pads, (0, 0)], -torch.inf)).amax(-1)
    sums, counted = windows(_padded(x, [*operator.pads, (0, 0)])).sum(-1), operator.counted or [(0, 0)] * (x.dim() - 2)
    ones = _padded(torch.ones((1, *x.shape[1:-1], 1), device=x.device), [*counted, (0, 0)], 1)
    rest = [(a - c, b - d) for (a, b), (c, d) in zip(operator.pads, counted)]
    return sums if operator.kind == "sum" else sums / windows(_padded(ones, [*rest, (0, 0)])).sum(-1).clamp(min=1)


def _taken(x: Tensor, axis: int, places: Any) -> Tensor:
    return x.index_select(axis, torch.as_tensor(np.array(places), device=x.device))


def _applied(operator: Any, out: ops.Operand, x: Tensor, *rest: Tensor) -> Tensor:
    match operator:
        case ops.Conv() | ops.ConvTranspose():
            return _convolved(operator, x, *rest)
        case ops.MatMul():
            return sum(rest[1:], x @ rest[0])
        case ops.Map(function, parameters):
            return (_FUNCTIONS.get(function) or getattr(torch, function))(x, *rest, *parameters)
        case ops.Clamp(low, high):
            return x.relu() if (low, high) == (0, None) else x if low is None and high is None else x.clamp(low, high)
        case ops.Pool():
            return _pooled(operator, x)
        case ops.Reduce("product", axes):
            for axis in axes:
                x = x.prod(axis, keepdim=True)
        case ops.Reduce(kind, axes) if axes:
            return _REDUCTIONS[kind](x, axes, keepdim=True)
        case ops.Softmax(axis, beta, logarithm):
            return (x * beta).log_softmax(axis) if logarithm else (x * beta).softmax(axis)
        case ops.Reshape(shape):
            return x.reshape(shape)
        case ops.Transpose(order):
            return x.permute(order)
        case ops.Concat(axis):
            return torch.cat([x, *rest], axis)
        case ops.Slice(starts, steps, sizes):
            for axis, (start, step, size) in enumerate(zip(starts, steps, sizes)):
                run = slice(start, start + (size - 1) * step + 1, step)
                x = x[(slice(None),) * axis + (run,)] if step > 0 else _taken(x, axis, start + step * np.arange(size))
        case ops.Pad(pads, value, "constant"):
            return _padded(x, pads, value)
        case ops.Pad(pads, _, mode):
            for axis, pad in enumerate(pads):
                x = _taken(x, axis, np.pad(np.arange(x.shape[axis]), pad, mode))
        case ops.Gather(axis):
            places = rest[0].long().clamp(-x.shape[axis], x.shape[axis] - 1) % x.shape[axis]
            return x[(slice(None),) * axis + (places,)]
        case ops.Cumulative(_, axis, backward):
            return x.flip(axis).cumsum(axis).flip(axis) if backward else x.cumsum(axis)
        case ops.ArgExtreme(kind, axis):
            return getattr(torch, kind)(x, axis, keepdim=True)  # type: ignore[no-any-return]
        case ops.Cast():
            return x.to(torch.from_numpy(np.zeros(0, out.element.dtype)).dtype)
        case _:
            assert isinstance(operator, Same | ops.Reduce)
    return x


class Call:
    """The values of one call. `given` has the constants, already on their grids."""

    def __init__(self, net: Net, given: Mapping[str, Tensor]) -> None:
        self.net, self.values = net, dict(given)

    def set(self, names: Sequence[str], values: Sequence[Tensor]) -> None:
        self.values.update(on_grids(self.net, dict(zip(names, values))))

    def run(self, steps: Sequence[Step]) -> None:
        for step in steps:
            inputs = [self.values[name] for name in step.inputs]
            self.set(
                step.results,
                self._nested(step, inputs)
                if step.blocks
                else [_applied(step.operator, self.net.types[step.result], *inputs)],
            )

    def _block(self, block: Block, arguments: Sequence[Tensor]) -> list[Tensor]:
        self.set(block.arguments, arguments)
        self.run(block.steps)
        return [self.values[name] for name in block.results]

    def _nested(self, step: Step, inputs: list[Tensor]) -> list[Tensor]:
        operator = step.operator
        if isinstance(operator, Branch):
            sides = (self._block(block, ()) for block in step.blocks)
            return [torch.where(inputs[0].reshape(()), then, otherwise) for then, otherwise in zip(*sides)]
        if not isinstance(operator, Scan):
            raise ModelError(
                f"node {step.node!r} loops as long as its data says, which cannot be trained: leave finetune out"
            )
        carried, order, rows = inputs[: operator.carried], -1 if operator.backward else 1, []
        for taken in list(zip(*(sequence.unbind() for sequence in inputs[operator.carried :])))[::order]:
            found = self._block(step.blocks[0], [*carried, *taken])
            carried = found[: operator.carried]
            rows.append(found[operator.carried :])
        return [*carried, *(torch.stack(column) for column in zip(*rows[::order]))]


def on_grids(net: Net, values: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: _on_grid(x, net.grids[name]) if name in net.grids else x for name, x in values.items()}

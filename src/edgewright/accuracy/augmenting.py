"""Many inputs from few. The original model labels each, so none needs to keep its class."""

import torch
from torch import Tensor
from torch.nn import functional

_LEAST_SIDE = 8


def _chance(x: Tensor, generator: torch.Generator) -> Tensor:
    """One uniform number for each sample."""
    return torch.rand((len(x), *[1] * (x.dim() - 1)), generator=generator, device=x.device)


def _warped(x: Tensor, plane: list[int], generator: torch.Generator) -> Tensor:
    """A little shifted, turned and scaled; or mirrored, if it has colours."""
    images = x.movedim(plane, (-2, -1))
    flat = images.reshape(len(x), -1, *images.shape[-2:])
    u = torch.rand((7, len(x)), generator=generator, device=x.device) * 2 - 1
    moved = u[0] > 0  # the rest are shifted by whole pixels, which leaves them sharp
    angle, zoom = 0.3 * u[1] * moved, (0.25 * u[2] * moved).exp()
    mirror = torch.where((u[3] > 0) & (flat.shape[1] == 3), -1, 1)
    sx, sy = ((u[4 + n] * side / 8).round() * 2 / side for n, side in enumerate(flat.shape[:1:-1]))
    cos, sin = zoom * angle.cos(), zoom * angle.sin()
    matrices = torch.stack([cos * mirror, -sin, sx, sin * mirror, cos, sy], 1).reshape(-1, 2, 3)
    places = functional.affine_grid(matrices, list(flat.shape), align_corners=False)
    warped = functional.grid_sample(flat, places, padding_mode="reflection", align_corners=False)
    return warped.reshape(images.shape).movedim((-2, -1), plane)


def _positions(x: Tensor, axis: int) -> Tensor:
    return torch.arange(x.shape[axis], device=x.device).reshape(-1, *[1] * (x.dim() - 1 - axis))


def _shifted(x: Tensor, axis: int, generator: torch.Generator) -> Tensor:
    """And a little stretched."""
    size = x.shape[axis]
    centred = (_positions(x, axis) - size / 2) * (0.85 + 0.3 * _chance(x, generator))
    places = (centred + size / 2 + (_chance(x, generator) - 0.5) * size / 3).round().clamp(0, size - 1)
    return x.gather(axis, places.long().expand_as(x))


def augmented(x: Tensor, generator: torch.Generator) -> Tensor:
    """`x` is [samples, calls, …]. Two long axes of like size are an image; one that stands out is time."""
    long = sorted(
        (axis for axis in range(2, x.dim()) if x.shape[axis] >= _LEAST_SIDE), key=lambda axis: -x.shape[axis]
    )[:2]
    if len(long) == 2 and x.shape[long[0]] <= 3 * x.shape[long[1]]:
        x = _warped(x, sorted(long), generator)
    elif len(long) == 2:
        long = long[:1]
        x = _shifted(x, long[0], generator)
    other, kind = x.roll(1, 0), _chance(x, generator)
    patch = torch.ones_like(kind, dtype=torch.bool)
    for axis in long:
        centre, half = _chance(x, generator) * x.shape[axis], _chance(x, generator) * x.shape[axis] * 0.35
        patch = patch & ((_positions(x, axis) - centre).abs() < half)
    share = torch.where(kind < 0.35, _chance(x, generator) * 0.5, torch.where(kind < 0.6, patch.to(x.dtype), 0))
    mixed = x + (other - x) * share
    noise = torch.randn(x.shape, generator=generator, device=x.device) * x.std(0, keepdim=True, correction=0)
    varied = mixed * (1 + 0.3 * (_chance(x, generator) - 0.5)) + noise * 0.15 * _chance(x, generator) ** 2
    return varied.clamp(x.min(), x.max())

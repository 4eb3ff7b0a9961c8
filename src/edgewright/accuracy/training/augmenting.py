"""Many inputs from few. The original model labels each, so none needs to keep its class."""

import torch
from torch import Tensor
from torch.nn import functional

_LEAST_SIDE = 8


class Augmenter:
    """For tensors of [samples, calls, …]. Two long axes of like size are an image; one that stands out is time."""

    def __init__(self, x: Tensor, generator: torch.Generator) -> None:
        self.x, self.generator = x, generator
        long = sorted((axis for axis in range(2, x.dim()) if x.shape[axis] >= _LEAST_SIDE), key=lambda a: -x.shape[a])
        image = len(long) >= 2 and x.shape[long[0]] <= 3 * x.shape[long[1]]
        self.axes = sorted(long[:2]) if image else long[:1] * (len(long) >= 2)

    def _chance(self) -> Tensor:
        """One uniform number for each sample."""
        return torch.rand((len(self.x), *[1] * (self.x.dim() - 1)), generator=self.generator, device=self.x.device)

    def _normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, device=self.x.device)

    def _positions(self, axis: int) -> Tensor:
        return torch.arange(self.x.shape[axis], device=self.x.device).reshape(-1, *[1] * (self.x.dim() - 1 - axis))

    def _warped(self, x: Tensor) -> Tensor:
        """A little shifted, turned, scaled and bent; and mirrored, if it has colours."""
        images = x.movedim(self.axes, (-2, -1))
        flat = images.reshape(len(x), -1, *images.shape[-2:])
        u = torch.rand((7, len(x)), generator=self.generator, device=x.device) * 2 - 1
        moved = u[0] > -0.3  # the rest are shifted by whole pixels, which leaves them sharp
        angle, zoom = 0.3 * u[1] * moved, (0.2 * u[2] * moved).exp()
        mirror = torch.where((u[3] > 0) & (flat.shape[1] == 3), -1, 1)
        sx, sy = ((u[4 + n] * u[6] * side / 6).round() * 2 / side for n, side in enumerate(flat.shape[:1:-1]))
        cos, sin = zoom * angle.cos(), zoom * angle.sin()
        matrices = torch.stack([cos * mirror, -sin, sx, sin * mirror, cos, sy], 1).reshape(-1, 2, 3)
        bends = functional.interpolate(self._normal(len(x), 2, 4, 4), flat.shape[2:], mode="bilinear").movedim(1, -1)
        places = functional.affine_grid(matrices, list(flat.shape), align_corners=False)
        places = places + 0.07 * bends * moved.reshape(-1, 1, 1, 1)
        warped = functional.grid_sample(flat, places, padding_mode="reflection", align_corners=False)
        return warped.reshape(images.shape).movedim((-2, -1), self.axes)

    def _retimed(self, x: Tensor) -> Tensor:
        """Shifted, and played at an uneven pace."""
        (axis,), chance = self.axes, self._chance
        size, at = x.shape[axis], self._positions(axis)
        places = (at - size / 2) * (0.85 + 0.3 * chance()) + size / 2 + (chance() - 0.5) * size / 3
        places = (places + size / 16 * chance() * (at / size * 20 * chance() + 7 * chance()).sin()).clamp(0, size - 1)
        below = places.floor().clamp(max=size - 2)
        return x.gather(axis, below.long().expand_as(x)).lerp(
            x.gather(axis, below.long().expand_as(x) + 1), places - below
        )

    def _moved(self, x: Tensor) -> Tensor:
        return self._warped(x) if len(self.axes) == 2 else self._retimed(x) if self.axes else x

    def _restyled(self, x: Tensor) -> Tensor:
        """Each feature's level, its contrast and its detail vary, as they do between samples."""
        level = x.mean(self.axes or 0, keepdim=True)
        detail, chance, strength = x - level, self._chance, 1 if len(self.axes) < 2 else 0.4
        foreign = self._moved(detail)
        detail = detail * (1 + 0.4 * strength * chance() * self._normal(*level.shape))
        detail = detail + (foreign.roll(4, 0) - foreign.roll(5, 0)) * 0.5 * strength * chance() ** 2
        grain = x.diff(dim=self.axes[0] if self.axes else 0).std([0, *self.axes], keepdim=True, correction=0)
        detail = detail + self._normal(*x.shape) * grain * 0.5 * strength * chance()
        return detail + level + (level.roll(2, 0) - level.roll(3, 0)) * 0.7 * chance()

    def _mixed(self, x: Tensor) -> Tensor:
        """Some are blended with another sample, and some get a patch of one."""
        kind = self._chance()
        patch = torch.ones_like(kind, dtype=torch.bool)
        for axis in self.axes:
            centre, half = self._chance() * x.shape[axis], self._chance() * x.shape[axis] * 0.35
            patch = patch & ((self._positions(axis) - centre).abs() < half)
        return x.lerp(x.roll(1, 0), torch.where(kind < 0.3, self._chance() * 0.5, (kind < 0.55) * patch.to(x.dtype)))

    def varied(self) -> Tensor:
        return self._mixed(self._restyled(self._moved(self.x))).clamp(self.x.min(), self.x.max())

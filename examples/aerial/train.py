"""Trains land_int8.onnx on made-up country: python -m examples.aerial.train"""

from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

import edgewright as ew
from examples.aerial.land import NAMES, land
from examples.training import block, fit

TILE, _MAPS, _SIDE, _CROP, _STEPS, _BATCH = 128, 40, 768, 64, 1000, 12


class Segmenter(nn.Module):
    """A small U-Net. No pixel's class depends on one that is more than 16 away."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = block(3, 8)
        self.coarse = nn.Sequential(
            block(8, 16, 2), block(16, 32, 2), block(32, 32), block(32, 32), block(32, 8, size=1)
        )
        self.head = nn.Sequential(block(16, 8), nn.Conv2d(8, len(NAMES), 1))

    def forward(self, pixels):
        fine = self.fine(pixels)
        return self.head(torch.cat([fine, F.interpolate(self.coarse(fine), scale_factor=4)], 1))


def main() -> None:
    chance = np.random.default_rng(0)
    torch.manual_seed(0)
    maps, network = [land(chance, _SIDE) for _ in range(_MAPS)], Segmenter().to(memory_format=torch.channels_last)

    def crop(side: int) -> list[np.ndarray]:
        top, left = chance.integers(_SIDE - side, size=2)
        return [own[top : top + side, left : left + side] for own in maps[chance.integers(_MAPS)]]

    def batch(count: int, side: int) -> tuple[torch.Tensor, torch.Tensor]:
        """Of two crops, the one with more roads and buildings."""
        crops = (max(crop(side), crop(side), key=lambda own: own[1].max()) for _ in range(count))
        x, y = (torch.tensor(np.stack(own)) for own in zip(*crops))
        light = (1 + 0.12 * torch.randn(count, 1, 1, 1)) * (1 + 0.03 * torch.randn(count, 3, 1, 1))
        return (x.movedim(-1, 1) / 255 * light + 0.1 * torch.rand(count, 1, 1, 1)).clamp(0, 1), y.long()

    def loss() -> torch.Tensor:
        x, y = batch(_BATCH, _CROP)
        return F.cross_entropy(network(x), y)

    fit(network, loss, _STEPS, 1.5e-2)
    x, network = batch(60, TILE)[0], network.to(memory_format=torch.contiguous_format)
    print(small := ew.quantize(network, x, example_inputs=(x[:1],), integer_io=True))
    small.save(Path(__file__).with_name("land_int8.onnx"))


if __name__ == "__main__":
    main()

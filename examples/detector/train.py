"""Trains signs_int8.onnx on made-up scenes: python -m examples.detector.train

Their backgrounds are cut from scikit-learn's photograph of a flower (vultilion, CC BY 2.0).
"""

from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

import edgewright as ew
from examples.detector import signs
from examples.pictures import clouds
from examples.training import block, fit

SIDE, CELLS, _STEPS, _BATCH = 128, 8, 2000, 24


class Detector(nn.Sequential):
    """For each cell: the chance of an object, its box, and its class. That is FastestDet's layout."""

    def __init__(self) -> None:
        layers = block(3, 12, 2), block(12, 24, 2), block(24, 32, 2), block(32, 32), block(32, 48, 2), block(48, 48)
        super().__init__(*layers, nn.Conv2d(48, 5 + len(signs.NAMES), 1))

    def logits(self, pixels):
        return super().forward(pixels)

    def forward(self, pixels):
        y = self.logits(pixels)
        return torch.cat([y[:, :1].sigmoid(), y[:, 1:5], y[:, 5:].sigmoid()], 1)


def example(chance: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The cells at the four grid points around an object's centre are to find it."""
    image, found = signs.scene(chance, signs.photo("flower.jpg"), SIDE, varied=True)
    truths = np.zeros((6, CELLS + 1, CELLS + 1), np.float32)
    for kind, box in found:
        x, y = (box[:2] + box[2:]) / 2 * CELLS / SIDE
        for column, row in ((int(x) + right, int(y) + down) for right in (0, 1) for down in (0, 1)):
            if (off := max(abs(x - column), abs(y - row))) < 0.85:
                truths[:, row, column] = min(2 - 2 * off, 1), x - column, y - row, *(box[2:] - box[:2]) / SIDE, kind
    texture = clouds(chance, image.size, chance.uniform(1, 5)) * chance.uniform(0, 0.07)
    return (np.asarray(image).transpose(2, 0, 1) / np.float32(255) + texture).clip(0, 1), truths[:, :CELLS, :CELLS]


def main() -> None:
    chance = np.random.default_rng(0)
    torch.manual_seed(0)
    network = Detector().to(memory_format=torch.channels_last)

    def batch(count: int) -> list[torch.Tensor]:
        return [torch.tensor(np.stack(own)).float() for own in zip(*(example(chance) for _ in range(count)))]

    def loss() -> torch.Tensor:
        x, truths = batch(_BATCH)
        y, truths = network.logits(x).movedim(1, -1), truths.movedim(1, -1)
        own, wanted = y[truths[..., 0] > 0], truths[truths[..., 0] > 0]
        box = F.l1_loss(own[:, 1:3].tanh(), wanted[:, 1:3]) + F.l1_loss(F.logsigmoid(own[:, 3:5]), wanted[:, 3:5].log())
        kind = F.binary_cross_entropy_with_logits(own[:, 5:], F.one_hot(wanted[:, 5].long(), len(signs.NAMES)).float())
        return 5 * F.binary_cross_entropy_with_logits(y[..., 0], truths[..., 0]) + 2 * box + 2 * kind

    fit(network, loss, _STEPS, 1e-2)
    x, network = batch(200)[0], network.to(memory_format=torch.contiguous_format)
    print(small := ew.quantize(network, x, example_inputs=(x[:1],), integer_io=True))
    small.save(Path(__file__).with_name("signs_int8.onnx"))


if __name__ == "__main__":
    main()

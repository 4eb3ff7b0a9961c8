"""A classifier that is trained here, at several widths, on Fashion-MNIST (Zalando Research, MIT)."""

import gzip
from pathlib import Path

import numpy as np
import torch
from held_out import Classifier
from torch import nn

FOLDER = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist
WIDTHS = (16, 12, 10, 9, 8, 6)  # of the first layer; the others are twice and four times as wide
_TRAINING, _EPOCHS, _BATCH = 40_000, 4, 64


def _read(part: str) -> tuple[np.ndarray, np.ndarray]:
    x, y = (
        gzip.decompress((FOLDER / f"{part}-{kind}-ubyte.gz").read_bytes()) for kind in ("images-idx3", "labels-idx1")
    )
    images = np.frombuffer(x, np.uint8, offset=16).reshape(-1, 1, 28, 28) / np.float32(255)
    return images, np.frombuffer(y, np.uint8, offset=8).astype(np.int64)


def trained(width: int) -> Classifier:
    """The network of PyTorch's MNIST example. The tools get the training images that it was not trained on."""
    (x, y), unseen = _read("train"), _read("t10k")
    torch.manual_seed(0)
    features = [nn.Conv2d(1, width, 3), nn.ReLU(), nn.Conv2d(width, 2 * width, 3), nn.ReLU(), nn.MaxPool2d(2)]
    head = [nn.Flatten(), nn.Linear(2 * width * 12 * 12, 4 * width), nn.ReLU(), nn.Linear(4 * width, 10)]
    network = nn.Sequential(*features, *head).to(memory_format=torch.channels_last)
    optimiser, images, labels = torch.optim.AdamW(network.parameters()), torch.tensor(x), torch.tensor(y)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, total_steps=_EPOCHS * _TRAINING // _BATCH)
    for batch in torch.cat([torch.randperm(_TRAINING) for _ in range(_EPOCHS)]).split(_BATCH):
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
        optimiser.step()
        schedule.step()
    with torch.no_grad():
        right = torch.cat([network(part).argmax(1) for part in torch.tensor(unseen[0]).split(500)]).numpy() == unseen[1]
    exported = torch.export.export(network.eval().to(memory_format=torch.contiguous_format), (images[:1],))
    return Classifier(exported, (x[_TRAINING:], y[_TRAINING:]), unseen, right)

"""What the examples' training scripts share."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import torch
from rich.progress import track
from torch import nn


def fit(network: nn.Module, next_loss: Callable[[], torch.Tensor], steps: int, rate: float) -> None:
    optimiser = torch.optim.AdamW(network.parameters())
    schedule, recent = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps, pct_start=0.15), []
    for _ in track(range(steps), "training"):
        optimiser.zero_grad()
        (loss := next_loss()).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2)
        optimiser.step()
        schedule.step()
        recent = [*recent[-49:], loss.item()]
    print(f"The loss ended at {sum(recent) / len(recent):.4f}")
    network.eval()


def export(network: nn.Module, inputs: Mapping[str, torch.Tensor], outputs: Sequence[str], path: Path) -> None:
    torch.onnx.export(network, (*inputs.values(),), path, input_names=[*inputs], output_names=outputs, dynamo=False)


def block(before: int, after: int, stride: int = 1, size: int = 3) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(before, after, size, stride, size // 2, bias=False), nn.BatchNorm2d(after), nn.ReLU()
    )

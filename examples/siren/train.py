"""Trains tracker.onnx on simulated streets alone: python -m examples.siren.train"""

from pathlib import Path

import numpy as np
import torch
from rich.progress import track
from torch import nn

from examples.siren import street
from examples.training import export, fit

LENGTH, HISTORY, BINS = 512, 3, slice(8, 104)  # from 250 to 3,250 Hz
_SCENES, _SECONDS, _STEPS, _BATCH, _SETTLING = 5000, 3.072, 3000, 24, 24


def measures(spectrum: torch.Tensor) -> torch.Tensor:
    """From [microphones, frames, bins, 2] to [3, frames, bins]: the level, and the phases across two pairs."""
    real, imaginary = spectrum[:, :, BINS].unbind(-1)
    power = (real * real + imaginary * imaginary).mean(0, keepdim=True) + 1e-6
    across = imaginary[:2] * real[2:] - real[:2] * imaginary[2:]
    return torch.cat([power.log() / 4, across / power])


class Tracker(nn.Module):
    """Convolutions along frequency find the siren's bins. One GRU says if it sounds, and another where it is."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("frequencies", torch.arange(BINS.start, BINS.stop) / 40)
        self.bins = nn.Sequential(nn.Conv1d(HISTORY + 1, 16, 7, padding=3), nn.ReLU())
        self.tones = nn.Sequential(nn.Conv1d(16, 16, 5, 2), nn.ReLU(), nn.Conv1d(16, 24, 5, 2), nn.ReLU())
        self.attention = nn.Conv1d(16, 1, 1)
        self.detector, self.tracker = nn.GRU(49, 48, batch_first=True), nn.GRU(5, 24, batch_first=True)
        self.siren, self.place = nn.Linear(48, 1), nn.Linear(24, 3)

    def follow(self, levels, phases, heard=None, track=None):
        """`levels` is [clips, frames, HISTORY, bins], and `phases` has the two pairs in place of the history."""
        clips, (levels, phases) = levels.shape[:2], (levels.flatten(0, 1), phases.flatten(0, 1))
        relative = levels - levels.mean((1, 2), keepdim=True)
        bins = self.bins(torch.cat([relative, self.frequencies.expand_as(levels[:, :1])], 1))
        weights, tones = (self.attention(bins) + 4 * relative[:, -1:]).softmax(-1), self.tones(bins)
        own = [phases / self.frequencies, levels[:, -1:], relative[:, -1:], self.frequencies.expand_as(weights)]
        pooled = (torch.cat(own, 1) * weights).sum(-1)
        sound = torch.cat([tones.amax(-1), tones.mean(-1), pooled[:, -1:]], 1)
        detected, heard = self.detector(sound.reshape(*clips, -1), heard)
        tracked, track = self.tracker(pooled.reshape(*clips, -1), track)
        return self.siren(detected), self.place(tracked), heard, track

    def forward(self, spectrum, heard, track):
        """Gives the chance of a siren, the cosine and sine of its angle, and its distance in metres."""
        found = measures(spectrum)[None, None]
        siren, place, heard, track = self.follow(found[:, :, 0], found[:, :, 1:, -1], heard, track)
        return torch.cat([siren.sigmoid(), place[..., :2], 30 * place[..., 2:].exp()], -1)[0], heard, track


def example(chance: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
    sounding = [(0, 9), (0, 9), (chance.uniform(0, 2), 9), (0, chance.uniform(1, 2)), *[(0, 0)] * 4][chance.integers(8)]
    sound, places, on = street.scene(chance, _SECONDS, sounding)
    if not on.any():
        sound *= 10 ** chance.uniform(0, 0.7)
    frames = torch.tensor(sound, dtype=torch.float32).unflatten(1, (-1, LENGTH)) * torch.hann_window(LENGTH)
    places, on = places[LENGTH - 1 :: LENGTH], on[LENGTH - 1 :: LENGTH]
    truths = np.stack([on, np.cos(np.angle(places)), np.sin(np.angle(places)), np.log(np.abs(places) / 30)], 1)
    return measures(torch.view_as_real(torch.fft.rfft(frames))), torch.tensor(truths[HISTORY - 1 :]).float()


def main() -> None:
    chance = np.random.default_rng(0)
    torch.manual_seed(0)
    x, y = map(torch.stack, zip(*(example(chance) for _ in track(range(_SCENES), "simulating"))))
    network = Tracker()

    def loss() -> torch.Tensor:
        found, truths = x[chosen := torch.randint(_SCENES, (_BATCH,))], y[chosen]
        levels, phases = found[:, 0].unfold(1, HISTORY, 1).mT, found[:, 1:, HISTORY - 1 :].transpose(1, 2)
        siren, place, _, _ = network.follow(levels, phases)
        early = torch.linspace(0, len(truths[0]) / _SETTLING, len(truths[0])).clamp(max=1)
        missed = nn.functional.binary_cross_entropy_with_logits(siren[..., 0], truths[..., 0], early)
        return missed + ((place - truths[..., 1:]).abs() * truths[..., :1]).mean()

    fit(network, loss, _STEPS, 8e-3)
    inputs = {
        "spectrum": torch.ones(4, HISTORY, LENGTH // 2 + 1, 2),
        "heard": torch.zeros(1, 1, 48),
        "track": torch.zeros(1, 1, 24),
    }
    export(network, inputs, ["siren", "next_heard", "next_track"], Path(__file__).with_name("tracker.onnx"))


if __name__ == "__main__":
    main()

"""Trains denoiser.onnx, and makes noisy.wav: python -m examples.speech.train

The speech is synthesised by Piper, in three voices that were trained on public-domain recordings. The noise is made up.
"""

import itertools
import re
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import soundfile
import torch
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig
from scipy import signal
from torch import nn

from examples import sounds
from examples.sounds import RATE
from examples.training import export, fit

HERE = Path(__file__).parent
VOICES = "en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high"
LENGTH, HOP, WIDTH = 512, 256, 96
_SECONDS, _STEPS, _BATCH, _CLIP = (130, 170, 60), 3000, 32, 100 * HOP


class Denoiser(nn.Module):
    """From a frame's magnitudes to a gain for each, after NSNet (Xia and others, 2020)."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.last = nn.Linear(LENGTH // 2 + 1, WIDTH), nn.Linear(WIDTH, LENGTH // 2 + 1)
        self.memory = nn.GRU(WIDTH, WIDTH, batch_first=True)

    def forward(self, magnitudes, state=None):
        features = self.first((magnitudes + 1e-3).log() / 2 + 1).relu()
        remembered, state = self.memory(features, state)
        return self.last(features + remembered).sigmoid(), state


def speaker(name: str):
    locale, person, size = name.split("-")
    files = (f"en/{locale}/{person}/{size}/{name}.onnx{ending}" for ending in ("", ".json"))
    voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", file) for file in files))

    def say(text: str, pace: float = 1) -> np.ndarray:
        parts = [part.audio_float_array for part in voice.synthesize(text, SynthesisConfig(length_scale=pace))]
        return signal.resample_poly(np.concatenate(parts), RATE, voice.config.sample_rate)

    return say


def speech(chance: np.random.Generator) -> np.ndarray:
    """Played at several speeds, each voice stands for many."""
    sentences = sorted(set(re.findall(r"[A-Z][a-z ,]{40,110}\.", " ".join(" ".join(topics.values()).split()))))
    texts, parts = itertools.cycle(chance.permutation(sentences)), []
    for say, seconds in zip(map(speaker, VOICES), _SECONDS):
        while seconds > 0:
            seconds -= len(said := say(next(texts), chance.uniform(0.85, 1.15))) / RATE
            for speed in chance.integers(16, 26, 4):
                parts += [sounds.levelled(signal.resample_poly(said, 20, speed)), np.zeros(chance.integers(RATE))]
    return np.concatenate(parts)


def spectra(sound: np.ndarray) -> torch.Tensor:
    window = torch.hann_window(LENGTH).sqrt()
    return torch.stft(torch.tensor(sound, dtype=torch.float32), LENGTH, HOP, window=window, return_complex=True).T


def main() -> None:
    chance = np.random.default_rng(0)
    torch.manual_seed(0)
    said = np.array_split(voices := speech(chance), len(voices) // (4 * RATE))
    said += [sounds.reverberant(chance, own, chance.uniform(0.05, 0.3), chance.uniform(-20, -5)) for own in said]
    clean = torch.cat([spectra(own) for own in said])
    noises = torch.cat([spectra(sounds.noise(chance, 4 * RATE)) for _ in range(1500)])
    network, frames, bins = Denoiser(), torch.arange(_CLIP // HOP), LENGTH // 2 + 1

    def drawn(source: torch.Tensor, least: float, most: float) -> torch.Tensor:
        """At a random level in dB, and through a random filter."""
        tilt = nn.functional.interpolate(3 * torch.randn(_BATCH, 1, 12), bins, mode="linear")
        gains = 10 ** ((tilt + torch.empty(_BATCH, 1, 1).uniform_(least, most)) / 20)
        return source[torch.randint(len(source) - len(frames), (_BATCH, 1)) + frames] * gains

    def loss() -> torch.Tensor:
        mixed = (voice := drawn(clean, 0, 0)) + drawn(noises, -20, 5)
        heard, wanted = (torch.view_as_real(own).square().sum(-1).add(1e-6).sqrt() for own in (mixed, voice))
        gains, _ = network(heard * 10 ** (torch.empty(_BATCH, 1, 1).uniform_(-40, -15) / 20))
        errors = (gains * heard + 1e-4).sqrt() - wanted.sqrt()
        return (errors.square() * (1 + (errors < 0))).mean()  # taking speech away is the worse fault

    fit(network, loss, _STEPS, 5e-3)
    inputs = {"magnitudes": torch.ones(1, 1, bins), "state": torch.zeros(1, 1, WIDTH)}
    export(network, inputs, ["gains", "next_state"], HERE / "denoiser.onnx")
    voice = np.pad(speaker(VOICES[0])("The kettle is on, and the last train leaves at a quarter past nine."), RATE // 2)
    mixed = sounds.levelled(voice, -25) + sounds.levelled(sounds.noise(chance, len(voice)), -30)
    soundfile.write(HERE / "noisy.wav", sounds.pcm(mixed), RATE)


if __name__ == "__main__":
    main()

"""Sound files, and made-up sounds to train on. All sound here is floats from -1 to 1, at 16 kHz."""

from pathlib import Path

import numpy as np
import soundfile
from scipy import signal

from examples.common import Refusal

RATE, _MOST_SECONDS = 16_000, 3600


def read(path: Path) -> np.ndarray:
    """As [channels, samples]."""
    try:
        with path.open("rb") as stream, soundfile.SoundFile(stream) as file:
            if not 0 < file.frames <= _MOST_SECONDS * file.samplerate:
                raise Refusal(f"{path} must hold some sound, and at most an hour of it")
            return signal.resample_poly(np.nan_to_num(file.read(always_2d=True).T), RATE, file.samplerate, axis=1)
    except soundfile.SoundFileError:
        raise Refusal(f"{path} is no sound file that can be read: save it as WAV or FLAC") from None


def pcm(sound: np.ndarray) -> np.ndarray:
    return np.rint(sound * 32768).clip(-32768, 32767).astype(np.int16)


def levelled(sound: np.ndarray, decibels: float = 0) -> np.ndarray:
    return sound * (10 ** (decibels / 20) / (sound.std() + 1e-9))


def wander(chance: np.random.Generator, count: int, knots: int) -> np.ndarray:
    return np.interp(np.linspace(0, knots, count), np.arange(knots + 1), chance.standard_normal(knots + 1))


def coloured(chance: np.random.Generator, sound: np.ndarray, decibels: float, slope: float = 0) -> np.ndarray:
    """Through a random smooth filter, which also rises by `slope` dB an octave."""
    spectrum = np.fft.rfft(sound)
    octaves, knots = np.log2(np.linspace(1, 128, spectrum.shape[-1])), chance.integers(4, 20)
    gains = np.interp(octaves, np.linspace(0, 7, knots), chance.normal(0, decibels, knots)) + slope * octaves
    return np.fft.irfft(spectrum * 10 ** (gains / 20), sound.shape[-1])


def reverberant(chance: np.random.Generator, sound: np.ndarray, seconds: float, decibels: float) -> np.ndarray:
    tail = chance.standard_normal(count := int(seconds * RATE)) * np.geomspace(1, 1e-3, count)
    return sound + signal.oaconvolve(sound, tail * 10 ** (decibels / 20) / np.linalg.norm(tail))[: len(sound)]


def voiced(chance: np.random.Generator, pitch: np.ndarray) -> np.ndarray:
    """A tone with random harmonics that follows `pitch`, in hertz."""
    count = int(np.clip(RATE / 2 / pitch.max(), 1, 60))
    strengths = np.arange(1.0, count + 1) ** -chance.uniform(0.2, 2) * chance.lognormal(0, 0.7, count)
    cycle = np.fft.irfft(np.append(0, strengths * np.exp(2j * np.pi * chance.random(count))), 4096)
    return cycle[(np.cumsum(pitch) * (4096 / RATE)).astype(np.int64) % 4096]


def _hiss(chance: np.random.Generator, count: int) -> np.ndarray:
    swell = np.exp(wander(chance, count, chance.integers(1, 30)) * chance.choice([0, 0.2, 0.6]))
    return coloured(chance, chance.standard_normal(count), 6, chance.uniform(-7, 1)) * swell


def _engine(chance: np.random.Generator, count: int) -> np.ndarray:
    pitch = chance.uniform(25, 230) * np.exp(
        wander(chance, count, chance.integers(1, 8)) * chance.choice([0, 0.1, 0.3])
    )
    return coloured(chance, voiced(chance, pitch), 6, chance.uniform(0, 7))


def _events(chance: np.random.Generator, count: int) -> np.ndarray:
    """Knocks, rings, notes, horns or calls, one after another."""
    sound, kind = np.zeros(count), chance.choice(["knock", "knock", "ring", "note", "horn", "call"])
    for start in chance.integers(
        0, count - 400, 1 + int(chance.exponential(1 if kind == "horn" else 5) * count / RATE)
    ):
        length = min(
            int(RATE * chance.uniform(*{"knock": (0.02, 0.3), "horn": (0.2, 3)}.get(kind, (0.1, 0.8)))), count - start
        )
        fade = np.geomspace(1, 0.003, length)
        if kind == "knock":
            own = coloured(chance, chance.standard_normal(length), 8, chance.uniform(-4, 3)) * fade
        elif kind == "ring":
            own = np.sin(np.outer(np.arange(length), chance.uniform(0.2, 3, chance.integers(1, 8)))).sum(1) * fade
        elif kind == "call":
            own = voiced(chance, chance.uniform(100, 600) * np.exp(wander(chance, length, 3) / 7)) * np.hanning(length)
        else:
            pitch = np.full(length, np.exp(chance.uniform(*np.log((90, 1100) if kind == "note" else (250, 700)))))
            own = (
                voiced(chance, pitch) * fade**0.5
                if kind == "note"
                else voiced(chance, pitch) + voiced(chance, 1.22 * pitch)
            )
        sound[start : start + length] += levelled(own, chance.normal(0, 5))
    return reverberant(chance, sound, chance.uniform(0.05, 0.6), chance.uniform(-15, 3))


def noise(chance: np.random.Generator, count: int) -> np.ndarray:
    """Hiss, with engines and events in it."""
    makers = [_hiss, *chance.choice([_hiss, _engine, _events, _events], chance.integers(3))]
    return levelled(sum(levelled(make(chance, count), chance.normal(0, 8)) for make in makers))

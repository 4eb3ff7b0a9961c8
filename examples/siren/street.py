"""A simulated street, heard by four microphones: ahead, left, behind and right, 3 cm from their middle."""

from typing import NamedTuple

import numpy as np
from scipy import signal

from examples import sounds
from examples.sounds import RATE

MICROPHONES = 0.03 * np.array([1, 1j, -1, -1j])  # places are complex numbers, in metres
_SOUND_SPEED, _AT_ONE_METRE = 343, 5  # a siren's level there, in dB of full scale
_FINER = 4


class Scene(NamedTuple):
    sound: np.ndarray  # [microphones, samples]
    places: np.ndarray  # of the siren, for each sample
    sounding: np.ndarray


def siren(chance: np.random.Generator, count: int) -> np.ndarray:
    """A wail, a yelp, or two tones in turn."""
    kind, time = chance.choice(["wail", "wail", "yelp", "tones"]), np.arange(count) / RATE
    period = np.exp(chance.uniform(*np.log({"wail": (1.5, 10), "yelp": (0.15, 0.8), "tones": (0.5, 2)}[kind])))
    phase, low = 2 * np.pi * (time / period + chance.random()), chance.uniform(380, 950)
    if kind == "tones":
        pitch = low * np.where(np.sin(phase) > 0, chance.uniform(1.12, 1.45), 1)
    else:
        rise = ((1 + signal.sawtooth(phase, chance.uniform(0.2, 0.8))) / 2) ** chance.uniform(0.5, 1.2)
        pitch = low + (min(low * chance.uniform(1.4, 2.8), 1900) - low) * rise
    return sounds.coloured(chance, sounds.voiced(chance, pitch), 4, chance.uniform(-3, 1))


def heard(sound: np.ndarray, places: np.ndarray) -> np.ndarray:
    """With each microphone's own delay, and so with Doppler's shift. It is as loud as `sound` at one metre."""
    distances, fine = np.abs(places - MICROPHONES[:, None]), signal.resample_poly(sound, _FINER, 1)
    sent = (np.arange(len(sound)) - (distances - distances.min()) * (RATE / _SOUND_SPEED)) * _FINER
    return np.interp(sent, np.arange(len(fine)), fine) / distances


def played(sound: np.ndarray) -> np.ndarray:
    """A recording of one channel, from straight ahead."""
    return 10 * heard(sound, np.full(len(sound), 10))


def scene(
    chance: np.random.Generator, seconds: float, sounding: tuple[float, float], middle: float | None = None
) -> Scene:
    """A vehicle passes on a straight road, and is nearest at the time `middle`. Its siren is on between two times."""
    time = np.arange(count := int(seconds * RATE)) / RATE
    along = chance.uniform(4, 18) * (time - (chance.uniform(-5, 8) if middle is None else middle))
    places = (along + 1j * chance.choice([-1, 1]) * chance.uniform(5, 25)) * np.exp(2j * np.pi * chance.random())
    other = np.full(count, np.exp(2j * np.pi * chance.random()))
    sound = heard(sounds.levelled(sounds.noise(chance, count), chance.uniform(-50, -24)), other)
    air = sounds.coloured(chance, chance.standard_normal((4, count)), 4, chance.uniform(-7, -2))
    sound += sounds.levelled(air, chance.uniform(-65, -35))
    if (on := (sounding[0] <= time) & (time < sounding[1])).any():
        source = sounds.levelled(siren(chance, count), _AT_ONE_METRE + chance.normal(0, 1.5)) * on
        echoes = sounds.reverberant(chance, source, chance.uniform(0.2, 1.2), chance.uniform(-20, 0)) - source
        sound += heard(source, places) + heard(echoes, other * np.exp(2j * np.pi * chance.random())) / np.abs(places)
    return Scene(sound, places, on)

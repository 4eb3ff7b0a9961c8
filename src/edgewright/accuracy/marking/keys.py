"""A key gives signs. A test measures some numbers without the key, and asks whether they lean with those signs."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from edgewright.errors import InputError
from edgewright.files import read_bytes
from edgewright.ir.elements import Array

_SCHEME = b"edgewright watermark 1"  # marks that are out in the world depend on it, and on the names of the places
_LEAST_BYTES, _MOST_BYTES = 12, 1 << 16

Measured = Mapping[str, Array]  # by the name of a place


@dataclass(frozen=True)
class Key:
    secret: bytes = field(repr=False)

    @staticmethod
    def read(path: Path) -> "Key":
        """What editors and shells add to text is no part of the key."""
        content = read_bytes(path, _MOST_BYTES, InputError)
        try:
            wide = content[:2] in (b"\xff\xfe", b"\xfe\xff")
            content = "\n".join(content.decode("utf-16" if wide else "utf-8-sig").strip().splitlines()).encode()
        except UnicodeDecodeError:
            pass
        if len(content) < _LEAST_BYTES:
            raise InputError(f"the key in {path} could be guessed: give it at least {_LEAST_BYTES} characters")
        return Key(content)

    def signs(self, place: str, shape: tuple[int, ...]) -> Array:
        count = math.prod(shape)
        stream = hashlib.shake_256(b"\0".join([_SCHEME, place.encode(), self.secret])).digest(-(-count // 8))
        return np.unpackbits(np.frombuffer(stream, np.uint8))[:count].reshape(shape) * 2.0 - 1

    def score(self, measured: Measured) -> float:
        """In standard deviations."""
        leaning = sum(np.sum(values * self.signs(place, values.shape)) for place, values in measured.items())
        return float(leaning / math.sqrt(sum(np.sum(values**2) for values in measured.values()) or 1))


def chance_of(score: float) -> float:
    """At most this share of keys score so high on a model that was made without them, by Hoeffding's inequality."""
    return math.exp(-(max(score, 0) ** 2) / 2)


def score_for(chance: float) -> float:
    return math.sqrt(-2 * math.log(chance))

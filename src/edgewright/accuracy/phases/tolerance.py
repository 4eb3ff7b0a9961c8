"""The errors in its networks' outputs that an application tolerates, found by injecting them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from edgewright.accuracy.judging.running import Runner
from edgewright.accuracy.nets.net import Net
from edgewright.accuracy.nets.onnx_writer import fingerprint
from edgewright.accuracy.task import warn
from edgewright.artifact import TensorInfo
from edgewright.errors import EdgewrightError, InputError
from edgewright.inputs import arguments_for
from edgewright.ir.elements import Array
from edgewright.search.journal import digest
from edgewright.search.trials import Trials

Application = Callable[..., float]
Error = tuple[float, float]  # a lasting bias and a noise, each as a share of how much the output varies
NO_ERROR = (0.0, 0.0)

_MEMORY = 0.8  # of the noise, from call to call: a network errs alike on inputs that are alike
_LADDER: tuple[float, ...] = tuple(2.0 ** (n / 2) for n in range(-16, 3))
_CUTS, _RECTANGLES = 4, 5


def variations(outputs: Sequence[Array]) -> list[float]:
    return [math.sqrt(np.mean(np.var(rows, 0, np.float64))) or 1.0 for rows in outputs]


def error_of(outputs: Sequence[Array], original: Sequence[Array]) -> Error:
    errors = [(a - b.astype(np.float64)) / size for a, b, size in zip(outputs, original, variations(original))]
    return max(math.sqrt(np.mean(e.mean(0) ** 2)) for e in errors), max(math.sqrt(np.mean(e.var(0))) for e in errors)


class Network:
    """What an application is given. Like a program, it has `run` and `reset`; all its values are real."""

    def __init__(self, net: Net, sizes: Sequence[float], error: Error, sign: int) -> None:
        self._runner, self._chance = Runner(net), np.random.default_rng(0)
        self.inputs = tuple(TensorInfo(x, net.shape(x), net.types[x].element.dtype, None, None) for x in net.inputs)
        self._sizes, (bias, self._noise) = sizes, error
        shapes = [net.shape(name) for name in net.outputs.values()]
        self._biases = [sign * bias * self._chance.choice([-1, 1], shape) for shape in shapes]
        self._drifts = [self._chance.standard_normal(shape) for shape in shapes]
        self._chance = np.random.default_rng(2 + sign)

    def reset(self) -> None:
        self._runner.reset()

    def run(self, /, *arrays: object, **by_name: object) -> list[Array]:
        outputs = self._runner.run(*arguments_for(self.inputs, arrays, by_name, warn))
        self._drifts = [
            _MEMORY * x + math.sqrt(1 - _MEMORY**2) * self._chance.standard_normal(x.shape) for x in self._drifts
        ]
        errors = (
            size * (bias + self._noise * drift) for size, bias, drift in zip(self._sizes, self._biases, self._drifts)
        )
        return [(x + error).astype(x.dtype) if x.dtype.kind == "f" else x for x, error in zip(outputs, errors)]


@dataclass(frozen=True)
class Stand:
    """The application, with a net in each of its places."""

    application: Application
    nets: Sequence[Net]
    sizes: Sequence[Sequence[float]]  # how much each net's outputs vary
    version: object = None  # of the application

    @property
    def key(self) -> str:
        return digest(*map(fingerprint, self.nets), self.version)

    def score(self, item: tuple[Sequence[Error], int]) -> float:
        errors, sign = item
        networks = [Network(*parts, sign) for parts in zip(self.nets, self.sizes, errors)]
        name = getattr(self.application, "__name__", "the application")
        try:
            found: Any = self.application(*networks)
            return -math.inf if math.isnan(float(found)) else float(found)
        except EdgewrightError:
            raise
        except Exception as problem:  # the user's own code
            raise InputError(
                f"{name} must take a network for each model, and give a score: {type(problem).__name__}: {problem}"
            ) from problem


@dataclass(frozen=True)
class Region:
    """Errors that were tolerated. So is any that is smaller in both ways."""

    corners: Sequence[Error]

    def headroom(self, error: Error) -> float:
        """1 with no error, and 0 at the edge."""
        return 1 - min(max(own / max(most, 1e-9) for own, most in zip(error, corner)) for corner in self.corners)

    def scaled(self, share: float) -> "Region":
        return Region([(bias * share, noise * share) for bias, noise in self.corners])

    @property
    def knee(self) -> Error:
        return max(self.corners, key=math.prod)


def _tolerated(stand: Stand, floor: float, trials: Trials, rising: Sequence[Sequence[Error]]) -> int:
    """How many of them, before the first that is not, with the bias either way."""
    scores = trials.map(
        "mapping the errors that the application tolerates",
        Stand.score,
        stand,
        [(e, sign) for e in rising for sign in (1, -1)],
    )
    return next((n // 2 for n, score in enumerate(scores) if score < floor), len(rising))


def _region(tolerated: Callable[[list[Error]], int]) -> Region:
    """Each rectangle's diagonal is searched, which leaves two smaller ones undecided. The largest goes first."""

    def reach(along: Callable[[float], Error]) -> float:
        coarse = tolerated([along(size) for size in _LADDER[::3]])
        fine = _LADDER[max(3 * coarse - 2, 0) : 3 * coarse]
        return _LADDER[min(max(3 * coarse - 2, 0) + tolerated([along(size) for size in fine]), len(_LADDER) - 1)]

    pending = [(np.zeros(2), np.array([reach(lambda size: (size, 0)), reach(lambda size: (0, size))]))]
    corners: list[Error] = []
    for _ in range(_RECTANGLES):
        pending.sort(key=lambda ends: float(np.prod(ends[1] - ends[0])))
        low, high = pending.pop()
        cuts = [low + (high - low) * n / (_CUTS + 1) for n in range(_CUTS + 2)]
        count = tolerated([(float(bias), float(noise)) for bias, noise in cuts[1:-1]])
        inside, outside = cuts[count], cuts[count + 1]
        corners += [(float(inside[0]), float(inside[1]))] * bool(count)
        pending += [
            (np.array([low[0], inside[1]]), np.array([outside[0], high[1]])),
            (np.array([inside[0], low[1]]), np.array([high[0], outside[1]])),
        ][: 2 * bool(count)]
        pending += [(low, outside)] * (not count)
    return Region(corners or [NO_ERROR])


def regions(stand: Stand, floor: float, trials: Trials) -> list[Region]:
    """Each is mapped with the other nets exact, and all then shrink until their errors are tolerated together."""

    def alone(place: int) -> Region:
        places = range(len(stand.nets))
        return _region(
            lambda errors: _tolerated(
                stand, floor, trials, [[e if n == place else NO_ERROR for n in places] for e in errors]
            )
        )

    found, shares = [alone(place) for place in range(len(stand.nets))], (0.2, 0.35, 0.5, 0.7, 0.85, 1)
    if len(found) > 1:
        count = _tolerated(stand, floor, trials, [[region.scaled(share).knee for region in found] for share in shares])
        found = [region.scaled((0.1, *shares)[count]) for region in found]
    return found

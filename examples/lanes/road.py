"""A simulated vehicle on a winding road, its camera, and the controller that steers by what a network sees."""

from collections.abc import Callable, Iterable

import numpy as np

ROWS, COLUMNS = 32, 48
HALF_LANE, HALF_VEHICLE, WHEELBASE, SPEED = 1.75, 0.9, 2.7, 12.0  # metres, and metres a second
PERIOD, FRAMES = 0.1, 300  # seconds between frames; frames of one drive
LOOK_AHEAD = 8.0
UNITS = np.array([1.0, 0.1])  # the network gives the offset in metres, and the lane's bearing in tenths of a radian

_CAMERA_HEIGHT, _FOCAL_PIXELS = 1.5, 26.0
_AHEAD = _CAMERA_HEIGHT * _FOCAL_PIXELS / np.linspace(1.5, 17, ROWS)[:, None]  # where each pixel meets the ground
_ASIDE = _AHEAD * (np.arange(COLUMNS) - (COLUMNS - 1) / 2) / _FOCAL_PIXELS

Eye = Callable[[np.ndarray], np.ndarray]


class Road:
    """Its bends, light, paint and gusts of wind all follow from the seed."""

    def __init__(self, seed: int) -> None:
        self.chance = chance = np.random.default_rng(seed)
        self._waves, self._phases = chance.uniform(0.015, 0.06, 3), chance.uniform(0, 2 * np.pi, 3)
        self._asphalt, self._verge, self._paint = chance.uniform([0.15, 0.1, 0.55], [0.4, 0.6, 0.95])

    def curvature(self, distance: float) -> float:
        return 0.006 * float(np.sin(self._waves * distance + self._phases).sum())

    def truth(self, distance: float, offset: float, heading: float) -> np.ndarray:
        """The vehicle's offset from the middle of the lane, and its heading from the lane's chord ahead."""
        return np.array([offset, heading - self.curvature(distance) * LOOK_AHEAD / 2]) / UNITS

    def frame(self, distance: float, offset: float, heading: float) -> np.ndarray:
        across = offset + _ASIDE + heading * _AHEAD - self.curvature(distance) * _AHEAD**2 / 2
        along, blur = distance + _AHEAD, _AHEAD / _FOCAL_PIXELS
        left, right = (np.clip(1 - np.abs(across - side) / (0.08 + blur), 0, 1) for side in (-HALF_LANE, HALF_LANE))
        ground = np.where((across > HALF_LANE + 0.5) | (across < -3 * HALF_LANE), self._verge, self._asphalt)
        painted = ground + (self._paint - ground) * (left * (along % 6 < 3) + right)
        shade = np.where(np.sin(0.31 * along + 0.5 * across) * np.sin(0.13 * along - 0.9 * across) > 0.35, 0.55, 1)
        return np.clip(painted * shade + self.chance.normal(0, 0.04, across.shape), 0, 1).astype(np.float32)[None, None]


def snapshots(seeds: Iterable[int]) -> tuple[np.ndarray, np.ndarray]:
    """One frame of each road, from somewhere in its lane, and the truth for it."""
    roads = [Road(seed) for seed in seeds]
    poses = [(road.chance.uniform(0, 500), *road.chance.normal(0, [0.4, 0.04])) for road in roads]
    frames, truths = zip(*((road.frame(*pose)[0], road.truth(*pose)) for road, pose in zip(roads, poses)))
    return np.stack(frames), np.stack(truths).astype(np.float32)


def drive(eye: Eye, seed: int) -> np.ndarray:
    """The vehicle's offset at each frame. The wheels follow the controller with a lag."""
    road, offsets = Road(seed), np.zeros(FRAMES)
    offset = heading = wheel = gust = 0.0
    for step in range(FRAMES):
        distance = step * SPEED * PERIOD
        seen_offset, bearing = np.ravel(eye(road.frame(distance, offset, heading))) * UNITS
        wanted = -2 * WHEELBASE / LOOK_AHEAD * (bearing + seen_offset / LOOK_AHEAD)  # pure pursuit
        wheel += 0.5 * (np.clip(wanted, -0.4, 0.4) - wheel)
        gust = 0.9 * gust + road.chance.normal(0, 0.1)
        heading += (np.tan(wheel) / WHEELBASE - road.curvature(distance)) * SPEED * PERIOD
        offsets[step] = offset = np.clip(offset + (SPEED * np.sin(heading) + gust) * PERIOD, -10, 10)
    return offsets


def wandering(eye: Eye, seeds: Iterable[int]) -> float:
    """The RMS offset in centimetres; infinite if a wheel ever crosses a line."""
    offsets = np.concatenate([drive(eye, seed) for seed in seeds])
    return 100 * float(np.sqrt(np.mean(offsets**2))) if np.abs(offsets).max() < HALF_LANE - HALF_VEHICLE else np.inf

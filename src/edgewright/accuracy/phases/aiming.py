"""Meeting a speed-up on a chip, whose figures differ from the nominal cost that a search goes by."""

from collections.abc import Callable

import numpy as np

from edgewright.frontends.tuned_file import Frontier, Point

_SEARCHES = 3
_SPARE, _NEAR = 1.04, 1.15  # times the speed-up: what is aimed at, and what is close enough


def _gain(frontier: Frontier, point: Point) -> float:
    plain, own = frontier.chip_cost(frontier.points[0]), frontier.chip_cost(point)
    return plain / own if plain and own else 1


def _nominal(frontier: Frontier, gain: float) -> float:
    """The nominal speed-up that gives this one on the chip, to judge by the points around it."""
    gains = np.array([_gain(frontier, point) for point in frontier.points])
    return gain * float(np.interp(gain, gains, [1 / point.cost for point in frontier.points] / gains))


def aimed(
    aim: float,
    search: Callable[[float], tuple[list[Point], int]],
    install: Callable[[list[Point], int], Frontier],
) -> Frontier:
    """A frontier is dense only near its search's aim, so a near miss would otherwise choose a far worse point."""
    earlier: list[Point] = []
    for _ in range(_SEARCHES):
        points, best = search(aim)
        frontier = install(every := points + earlier, best)
        speedup = max(frontier.wanted_speedup or 1, 1)
        chosen, next_aim = frontier.points[frontier.chosen], max(_nominal(frontier, _SPARE * speedup), 1)
        near = chosen.within_limit and _gain(frontier, chosen) <= _NEAR * speedup
        beyond_reach = not points[best].within_limit and next_aim >= aim
        if near or beyond_reach or next_aim == aim:
            break
        aim, earlier = next_aim, [point for point in every[1:] if point._model == chosen._model][:1]
    return frontier

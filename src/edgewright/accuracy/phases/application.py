"""Tuning networks by what an application tolerates, and then judging each point in the application itself."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from edgewright.accuracy.judging.limits import Limit
from edgewright.accuracy.judging.running import outputs_of
from edgewright.accuracy.phases.developing import Development
from edgewright.accuracy.phases.tolerance import NO_ERROR, Application, Region, Stand, error_of, regions, variations
from edgewright.accuracy.task import Task, warn
from edgewright.errors import InputError
from edgewright.frontends.tuned_file import Frontier, Point
from edgewright.search.journal import version_of
from edgewright.search.trials import Trials

_SCALES = 1, 1.5, 2.25, 3.4
_LOWEST = -1e30  # stands for a score that is no number


def _inside(development: Development, region: Region) -> Development:
    def headroom(outputs: Any, original: Any) -> float:
        return region.headroom(
            error_of(*([x] if len(development.task.net.outputs) == 1 else x for x in (outputs, original)))
        )

    task, plain = development.task, {"labels": None, "sequences": False}
    data, known = replace(task.data, **plain), replace(task.known, labels=None)  # type: ignore[arg-type]
    return replace(development, task=replace(task, metric=headroom, data=data, known=known))


def _searched(
    development: Development, region: Region, stand: Stand, place: int, scores: tuple[float, float], trials: Trials
) -> tuple[list[Stand], list[Point], int]:
    """Real errors may be more benign than injected ones. So the region widens while every point keeps the score."""
    (original, floor), exact, results = scores, ([NO_ERROR] * len(stand.nets), 1), []
    for scale in _SCALES:
        inside, limit = _inside(development, region.scaled(scale)), Limit(0, None, "")
        nets, points, best = inside.points(inside.plain(limit), limit, trials)
        stands = [replace(stand, nets=[*stand.nets[:place], net, *stand.nets[place + 1 :]]) for net in nets]
        usual = [n for n, point in enumerate(points) if n <= best or not point.within_limit]  # they gain on any chip
        for number, own in enumerate(stands):
            trials.progress(f"running the application on point {number}")
            score = max(trials.map("running the application", Stand.score, own, [exact])[0], _LOWEST)
            figures = {"quality": score, "_expected": score, "loss": original - score, "interval": None}
            points[number] = replace(points[number], within_limit=score >= floor, **figures)  # type: ignore[arg-type]
        results.append((stands, points, max((n for n in usual if points[n].within_limit), default=0)))
        if not points[usual[-1]].within_limit:
            break
    return min(results, key=lambda found: found[1][found[2]].cost)


def for_application(
    application: Application,
    developments: Sequence[Development],
    max_loss: float | None,
    min_quality: float | None,
    trials: Trials,
    finished: Callable[[Task, list[Point], int, float, float], Frontier],
) -> list[Frontier]:
    """Each net's points are judged beside those that were chosen for earlier nets, once they were `finished`."""
    tasks = [development.task for development in developments]
    stand = Stand(
        application, [task.net for task in tasks], [variations(outputs_of(task.net, task.data)) for task in tasks]
    )
    exact = [NO_ERROR] * len(tasks), 1
    if not math.isfinite(original := stand.score(exact)):
        raise InputError(f"the application scores {original} with the original models: it must give a finite number")
    floor = original - max_loss if max_loss is not None else min_quality
    assert floor is not None
    if original < floor:
        raise InputError(
            f"the application scores {original:.4g} with the original models, below min_quality: lower that"
        )
    stand, found = replace(stand, version=(original, version_of(application))), []
    for place, (development, region) in enumerate(zip(developments, regions(stand, floor, trials))):
        if region.knee == NO_ERROR:
            warn("the application tolerates next to no error: allow it a larger loss")
        own_floor = original - (original - floor) * (place + 1) / len(tasks)  # later nets keep their shares
        stands, points, chosen = _searched(development, region, stand, place, (original, own_floor), trials)
        found.append(frontier := finished(development.task, points, chosen, original, own_floor))
        stand = stands[[point._model for point in points].index(frontier.points[frontier.chosen]._model)]
    return found

"""Searching among combinations of options for the least cost at each quality."""

import math
import random
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Combination = tuple[int, ...]  # options, in rising order

_GENERATION = 32
_FOCUS = 0.75  # the share of parents that come from near the goal


def pareto(items: Iterable[Item], figures: Callable[[Item], tuple[float, float]]) -> list[Item]:
    """Those that nothing beats in both cost and quality, the cheapest first."""
    return undominated(items, lambda item: (figures(item)[0], -figures(item)[1]))


def undominated(items: Iterable[Item], costs: Callable[[Item], tuple[float, ...]]) -> list[Item]:
    """Those that nothing equals or beats in all of their costs. Of equals, the first stays."""
    front: list[tuple[tuple[float, ...], Item]] = []
    for own, item in sorted(((costs(item), item) for item in items), key=lambda entry: entry[0]):
        if not any(all(a <= b for a, b in zip(other, own)) for other, _ in front):
            front.append((own, item))
    return [item for _, item in front]


def spread(items: Sequence[Item], cost: Callable[[Item], float], count: int) -> list[Item]:
    """At most so many, in even steps of the logarithm of their cost."""
    if len(items) <= count:
        return list(items)
    places = [math.log(max(cost(item), 1e-9)) for item in items]
    wanted = (min(places) + (max(places) - min(places)) * n / max(count - 1, 1) for n in range(count))
    return [items[n] for n in sorted({min((abs(place - at), n) for n, place in enumerate(places))[1] for at in wanted})]


def evolve(
    claims: Sequence[Collection[Hashable]],
    cost: Callable[[Combination], float],
    qualities: Callable[[Sequence[Combination]], Sequence[float]],
    near_goal: Callable[[float, float], bool],
    trials: int,
    seed: int = 0,
) -> dict[Combination, tuple[float, float]]:
    """The cost and quality of each combination that was tried. Options that claim one thing exclude each other."""
    chance, taken = random.Random(seed), [frozenset(own) for own in claims]
    tried: dict[Combination, tuple[float, float]] = {(): (cost(()), qualities([()])[0])}
    front: list[Combination] = [()]

    def adding(parent: Combination, option: int) -> Combination:
        return tuple(sorted([option, *(other for other in parent if taken[other].isdisjoint(taken[option]))]))

    def child(parents: Sequence[Combination]) -> Combination:
        found, kind = chance.choice(parents), chance.random()
        if found and kind < 0.45:
            found = tuple(sorted(chance.sample(found, len(found) - 1)))
        donor = chance.choice(front) if chance.random() < 0.5 else ()
        return found if kind < 0.1 else adding(found, chance.choice(donor or range(len(taken))))

    while taken and len(tried) < trials:
        near = [item for item in front if near_goal(*tried[item])] or front
        children = (child(near if chance.random() < _FOCUS else front) for _ in range(20 * _GENERATION))
        fresh: dict[Combination, None] = {}
        for found in (found for found in children if found not in tried):
            fresh[found] = None
            if len(fresh) == min(_GENERATION, trials - len(tried)):
                break
        if not fresh:
            break
        tried |= {found: (cost(found), quality) for found, quality in zip(fresh, qualities(list(fresh)))}
        front = pareto([*front, *fresh], tried.__getitem__)
    return tried

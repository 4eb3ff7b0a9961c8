"""The order of dependent steps with the least peak of live bytes.

What is live depends only on which steps are done, so this is dynamic programming over those sets, a step at a time.
It is exact until there are too many sets of one size, and then keeps the most promising.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

_MOST_CHOICES = 16  # of the steps that are ready, those that became so last
_MOST_SETS, _FEWEST_SETS, _SETS_IN_ALL = 512, 4, 8_000


@dataclass(frozen=True, eq=False)
class Held:
    """Bytes that are live from the step that writes them until all their readers are done."""

    size: int
    readers: tuple[int, ...]


@dataclass(frozen=True)
class Step:
    after: tuple[int, ...]  # steps that must be done first; all are earlier in the given order
    reads: tuple[Held, ...]
    writes: tuple[Held, ...]
    overwrites: tuple[Held, ...] = ()  # its result may share with one of these, if that ends here
    own: int = 0  # bytes that it needs only while it runs


class _Done(NamedTuple):
    """All steps before `first`, and those in `mask`, counted from there. Along a chain the mask stays empty."""

    first: int
    mask: int

    def has(self, step: int) -> bool:
        return step < self.first or bool(self.mask >> step - self.first & 1)

    def plus(self, step: int) -> _Done:
        mask = self.mask | 1 << step - self.first
        run = (mask ^ mask + 1).bit_length() - 1
        return _Done(self.first + run, mask >> run)


@dataclass(frozen=True, eq=False, slots=True)
class _Path:
    peak: int  # since the last point that all paths pass through
    live: int
    step: int = -1
    before: _Path | None = None


def _run(step: Step, done: _Done, live: int) -> tuple[int, int]:
    """The bytes that are live during a step, and after it. `done` includes it."""
    ended = [held for held in step.reads if all(map(done.has, reversed(held.readers)))]
    written = sum(held.size for held in step.writes)
    shared = min(written, max((held.size for held in ended if held in step.overwrites), default=0))
    staying = sum(held.size for held in step.writes if held.readers)
    return live + written - shared + step.own, live + staying - sum(held.size for held in ended)


def leanest_order(steps: Sequence[Step]) -> tuple[list[int], int]:
    """With its peak. The given order stays in each stretch where it does not exceed that."""
    loads, live = [], 0
    for number, step in enumerate(steps):
        load, live = _run(step, _Done(number + 1, 0), live)
        loads.append(load)
    stretches = _search(steps, max(loads, default=0))
    peak, order = max((least for _, least in stretches), default=0), list[int]()
    for found, _ in stretches:
        start, stop = len(order), len(order) + len(found)
        order += found if max(loads[start:stop]) > peak else range(start, stop)
    return order, peak


def _search(steps: Sequence[Step], to_beat: int) -> list[tuple[list[int], int]]:
    """The best order of each stretch between points that all paths pass through, with its peak."""
    followers: list[list[int]] = [[] for _ in steps]
    for number, step in enumerate(steps):
        for earlier in step.after:
            followers[earlier].append(number)
    paths = {_Done(0, 0): (_Path(0, 0), [number for number, step in enumerate(steps) if not step.after])}
    floor = max((sum(held.size for held in step.reads) + step.own for step in steps), default=0)  # of any peak
    stretches, allowance = [], _SETS_IN_ALL
    for count in range(1, len(steps) + 1):
        given = _Done(count, 0)  # always kept, so that the result is never worse than the given order
        reached: dict[_Done, tuple[_Path, list[int]]] = {}
        for done, (path, ready) in paths.items():
            for number in dict.fromkeys([done.first, *ready[:_MOST_CHOICES]]):
                load, live = _run(steps[number], now := done.plus(number), path.live)
                peak = max(path.peak, load)
                if (peak < to_beat or now == given) and (now not in reached or peak < reached[now][0].peak):
                    reached[now] = _Path(peak, live, number, path), ready
        width = min(max(4 * allowance // (len(steps) - count + 4), _FEWEST_SETS), _MOST_SETS)
        ranks = {done: (done != given, max(path.peak, floor), path.live) for done, (path, _) in reached.items()}
        best = sorted(ranks, key=ranks.__getitem__)[:width]
        paths, allowance = {}, allowance - len(best)
        for done in best:
            path, ready = reached[done]
            freed = (number for number in followers[path.step] if all(map(done.has, steps[number].after)))
            paths[done] = path, [*freed, *(number for number in ready if number != path.step)]
        if len(paths) == 1:
            path, ready = paths[given]
            stretches.append((_steps_of(path), path.peak))
            paths[given] = _Path(0, path.live), ready
    return stretches


def _steps_of(path: _Path) -> list[int]:
    steps = []
    while path.before is not None:
        steps.append(path.step)
        path = path.before
    return steps[::-1]

"""When each layer of a pipeline is given each block of its rows, and how many rows must wait between two layers.

The driver only issues commands, in an order that is right if they run one by one. The engines overlap them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from edgewright.matching.assignments import divisors
from edgewright.system.pipelines.tasks import Part, Task

BLOCK_COUNTS = 64, 32, 16, 8, 4, 2, 1  # the most that are tried for a layer


@dataclass(frozen=True)
class Pace:
    """Block j is issued in step `delay` + j × `period`."""

    blocks: int
    period: int
    delay: int = 0

    def step_of(self, block: int) -> int:
        return self.delay + block * self.period


@dataclass(frozen=True)
class Pacing:
    """Pace 0 is that at which the input is fetched."""

    tasks: Sequence[Task]
    most: int

    @cached_property
    def _rows(self) -> list[int]:
        """Of each layer's input."""
        return [Part(task, 0, 1).source.rows for task in self.tasks]

    @cached_property
    def paces(self) -> list[Pace]:
        counts = [task.blocks(self.most) for task in self.tasks]
        counts.insert(0, next(n for n in divisors(self._rows[0]) if n <= counts[0]))
        paces = [Pace(counts[0], max(counts) // counts[0])]
        for task, rows, blocks in zip(self.tasks, self._rows, counts[1:]):
            before, period = paces[-1], max(counts) // blocks
            ready = [before.step_of((end - 1) * before.blocks // rows) for _, end in task.reach(blocks)]
            paces.append(Pace(blocks, period, max(step - block * period for block, step in enumerate(ready))))
        return paces

    @property
    def steps(self) -> int:
        return max(pace.step_of(pace.blocks - 1) for pace in self.paces) + 1

    @cached_property
    def waiting(self) -> list[int]:
        """The rows of each layer's input that are kept. One more block lets the layer before work meanwhile."""
        found = []
        for task, rows, before, own in zip(self.tasks, self._rows, self.paces, self.paces[1:]):
            size, reach = rows // before.blocks, task.reach(own.blocks)
            needed = size
            for block in range(before.blocks):
                wanted = [first for j, (first, _) in enumerate(reach) if own.step_of(j) >= before.step_of(block)]
                needed = max(needed, (block + 1) * size - min(wanted, default=rows))
            found.append(min(needed + size * max(own.period // before.period, 1), rows))
        return found

    def cycles(self, times: Sequence[float]) -> float:
        """The slowest layer sets the pace. The others add what they take to fill the pipeline, and to drain it."""
        slowest = max(range(len(times)), key=times.__getitem__)
        lags = (
            (later.delay - own.delay) // own.period + 1
            if n < slowest
            else (own.delay - earlier.delay) // own.period + 1
            for n, (earlier, own, later) in enumerate(
                zip(self.paces, self.paces[1:], [*self.paces[2:], self.paces[-1]])
            )
        )
        shares = [min(max(lag, 1) / pace.blocks, 1) for lag, pace in zip(lags, self.paces[1:])]
        return sum(time * (1 if n == slowest else share) for n, (time, share) in enumerate(zip(times, shares)))

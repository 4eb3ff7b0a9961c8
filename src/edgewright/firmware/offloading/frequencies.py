"""How often each block runs in one call, estimated without running it."""

from collections import defaultdict
from typing import NamedTuple

from edgewright.firmware.llvm.flow import Flow, Loop
from edgewright.firmware.llvm.syntax import Function
from edgewright.firmware.offloading.spans import Spans

_UNCOUNTED_TURNS = 16


class Guess(NamedTuple):
    """The chances of what the data decides."""

    zero: float  # that a value is zero
    equal: float  # that two are equal
    leaving: float  # the most for a way out of a loop that has no other end, or has a count


PATIENT, HASTY = Guess(0.3, 0.1, 0.02), Guess(0.3, 0.1, 1)


def frequencies(function: Function, flow: Flow, spans: Spans, guess: Guess) -> dict[str, float]:
    """Each loop is solved for one entry, from the innermost out."""
    inside: dict[str, dict[str, float]] = {}
    leaving: dict[str, dict[str, float]] = {}

    def spread(start: str, loop: Loop | None) -> tuple[dict[str, float], dict[str, float]]:
        runs, arriving = defaultdict[str, float](float), defaultdict[str, float](float, {start: 1.0})
        for block in (own for own in flow.order if not loop or own in loop.blocks):
            if not (weight := arriving.pop(block, 0.0)):
                continue
            nested = block in inside and not (loop and block == loop.header)
            for name, count in inside[block].items() if nested else [(block, 1.0)]:
                runs[name] += weight * count
            for name, chance in (leaving[block] if nested else _ways(function, block, loop, spans, guess)).items():
                arriving[name] += weight * chance
        return runs, arriving

    for loop in flow.loops:
        runs, ends = spread(loop.header, loop)
        again, count = min(ends.pop(loop.header, 0.0), 1.0), spans.count(loop)
        most = count.mean if count else 4 * _UNCOUNTED_TURNS
        turns = most if again > 1 - 1e-9 else (1 - again**most) / (1 - again)
        inside[loop.header] = {name: own * turns for name, own in runs.items()}
        leaving[loop.header] = ways = {name: own * turns for name, own in ends.items() if name not in loop.blocks}
        for last in [b for a, b in flow.exits(loop) if not count or a == count.at][:1]:
            ways[last] = ways.get(last, 0) + again**most
    return spread(flow.entry, None)[0]


def _ways(function: Function, block: str, loop: Loop | None, spans: Spans, guess: Guess) -> dict[str, float]:
    end = function.blocks[block][-1]
    targets = list(dict.fromkeys(end.targets))
    if end.op != "br" or len(targets) < 2:
        return dict.fromkeys(targets, 1 / max(len(targets), 1))
    first = spans.chance(end.operands[0].value, guess._asdict())
    if loop and (targets[0] in loop.blocks) != (targets[1] in loop.blocks):
        stays, leaves = targets if targets[0] in loop.blocks else targets[::-1]
        chance, count = first if leaves == targets[0] else 1 - first, spans.count(loop)
        most = guess.leaving if count else max(guess.leaving, 1 / _UNCOUNTED_TURNS)
        chance = 0 if count and count.at == block else min(chance, most)
        return {stays: 1 - chance, leaves: chance}
    return {targets[0]: first, targets[1]: 1 - first}

"""Which frames of each tensor a call computes, and which it remembers from earlier calls."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from xdsl.ir import Block, SSAValue

from edgewright.ir import nn
from edgewright.streaming.timelines import Timeline, part_of


@dataclass(frozen=True)
class Demand:
    computed: tuple[range, ...]
    remembered: range = range(0)  # it ends with the `fresh` frames
    fresh: range = range(0)  # computed by this call, for later ones too
    sparse: bool = False  # a call reads only some of what is remembered


def demands(block: Block, lines: Mapping[SSAValue, Timeline], hop: int) -> dict[SSAValue, Demand]:
    """From the outputs backwards. A tensor that nothing needs has none."""
    needed: dict[SSAValue, set[int]] = defaultdict(set)
    found: dict[SSAValue, Demand] = {}
    for op in reversed(block.ops):
        moving = [value for value in op.operands if value in lines]
        if not isinstance(op, nn.OperatorOp) or op.result not in lines:
            for value in moving:
                needed[value].update(range(lines[value].length))
        elif op.result in needed:
            found[op.result] = demand = _of_result(lines[op.result], needed[op.result], hop)
            for value in moving:
                for run in demand.computed:
                    needed[value].update(part_of(op.operator, lines[op.result], lines[value], run).frames)
    (first,) = block.args
    fresh = range(lines[first].length - hop, lines[first].length)
    found[first] = _remembering((fresh,), fresh, needed[first])
    return found


def _hull(frames: Collection[int]) -> range:
    return range(min(frames), max(frames) + 1) if frames else range(0)


def _of_result(line: Timeline, needed: set[int], hop: int) -> Demand:
    inner = {at for at in needed if at in line.interior}
    left = {at for at in needed - inner if at < line.interior.start}
    fresh = _hull(inner)[-(hop // line.period) :] if len(line.interior) > 1 else _hull(inner)
    runs: list[range] = []
    for run in filter(None, (_hull(left), fresh, _hull(needed - inner - left))):
        runs.append(range(runs.pop().start, run.stop) if runs and runs[-1].stop == run.start else run)
    return _remembering(tuple(runs), fresh, inner)


def _remembering(computed: tuple[range, ...], fresh: range, needed: set[int]) -> Demand:
    if not needed or min(needed) >= fresh.start:
        return Demand(computed)
    remembered = range(min(needed), fresh.stop)
    return Demand(computed, remembered, fresh, sparse=not needed.issuperset(remembered))

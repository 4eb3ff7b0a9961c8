"""Stages in lockstep. In each step every stage works on its own tile, and then the driver waits for them all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgewright.describe.chip import Chip
from edgewright.describe.transports import Transport
from edgewright.errors import TargetError
from edgewright.ir.elements import Array
from edgewright.ir.loops import Await, Code, For, If, Launch, Task, expressions, nested, statements
from edgewright.ir.scalar import ONE, ZERO, Expr, axis, equal, lift
from edgewright.system.tiling import Tiling

Lane = tuple[str, str]
_MAX_STEPS = 1 << 14
_STAGE_CYCLES, _WAIT_CYCLES = 6, 8  # the driver's tests and counters; a poll


@dataclass(frozen=True)
class Stage:
    """It takes each tile `at` steps after the first stage does: every tile, or the first or last of each `period`."""

    lane: Lane | None  # on which it goes on after its code has run
    issue: float  # cycles of its code
    cycles: float = 0  # on the lane
    femtojoules: float = 0
    code: tuple[Code, ...] = ()
    at: int = 0
    period: int = 1
    last: bool = False
    awaited: bool = True  # in its own step, and not only when the layer ends


def step_cycles(stages: Sequence[Stage], count: int, serial: bool) -> Array:
    """How long each step takes."""
    places = sorted({stage.at for stage in stages})
    serial |= count == 1
    steps = count * len(places) if serial else count + places[-1] - places[0]
    issued, ends = np.zeros(steps), dict[Lane, Array]()
    for stage in _in_order(stages):
        first, stride = (stage.period - 1) * stage.last, stage.period
        if serial:
            active = slice(first * len(places) + places.index(stage.at), None, stride * len(places))
        else:
            active = slice(first + stage.at - places[0], count + stage.at - places[0], stride)
        began = issued[active] + min(stage.issue, 40)
        issued[active] += stage.issue + _STAGE_CYCLES * (count > 1)
        if stage.lane:
            end = ends.setdefault(stage.lane, np.zeros(steps))
            end[active] = np.maximum(end[active], began) + stage.cycles
    return np.asarray(np.maximum.reduce([issued, *ends.values()]) + _WAIT_CYCLES * len({unit for unit, _ in ends}))


def total_cycles(stages: Sequence[Stage], count: int, serial: bool) -> float:
    """A long run is worked out for stages that take their turns evenly."""
    if count <= _MAX_STEPS:
        return float(step_cycles(stages, count, serial).sum())
    even = [replace(s, issue=s.issue / s.period, cycles=s.cycles / s.period, period=1) for s in stages]
    return total_cycles(even, _MAX_STEPS, serial) * count / _MAX_STEPS


def femtojoules(stages: Sequence[Stage], count: int) -> float:
    return sum(stage.femtojoules * (count // stage.period) for stage in stages)


def _in_order(stages: Sequence[Stage]) -> list[Stage]:
    """Units are started before the cores get busy."""
    return sorted(stages, key=lambda stage: stage.lane is None)


def free_in(body: Sequence[Code]) -> set[Expr]:
    free: set[Expr] = set()
    for statement in statements(body):
        free.update(*(expr.free for expr in expressions(statement)))
        free |= free_in(statement.body) if isinstance(statement, Task) else set()
    return free


def drive(stages: Sequence[Stage], tiling: Tiling, serial: bool, chip: Chip) -> list[Code]:
    places = sorted({stage.at for stage in stages})
    if serial or tiling.count == 1:
        step = axis(f"{tiling.stem}_step", tiling.count)
        groups = [[(stage, lift(step)) for stage in stages if stage.at == at] for at in places]
    else:
        step = axis(f"{tiling.stem}_step", tiling.count + places[-1] - places[0])
        groups = [[(stage, step - (stage.at - places[0])) for stage in stages]]
    code = nested([step], [line for group in groups for line in _step(group, tiling, chip)])
    for stage in (stage for stage in stages if stage.lane and not stage.awaited):
        assert stage.lane is not None
        covered = any(s.awaited and s.lane and s.lane[0] == stage.lane[0] and s.at >= stage.at for s in stages)
        code += [Await(stage.lane[0])] * (not covered)
    return code


def _step(group: Sequence[tuple[Stage, Expr]], tiling: Tiling, chip: Chip) -> list[Code]:
    group = sorted(group, key=lambda entry: entry[0].lane is None)
    active = [
        (tile >= 0) & (tile < tiling.count) & equal(_unsigned(tile, s.period) % s.period, (s.period - 1) * s.last)
        for s, tile in group
    ]
    bodies = [stage.code for stage, _ in group]
    waits: list[Code] = []
    for unit in dict.fromkeys(stage.lane[0] for stage, _ in group if stage.lane and stage.awaited):
        lanes = {n: stage.lane[1] for n, (stage, _) in enumerate(group) if stage.lane and stage.lane[0] == unit}
        waits += [*_finish(chip, unit, lanes, active, bodies), Await(unit)]
    code: list[Code] = []
    for (_, tile), condition, body in zip(group, active, bodies):
        lets = tiling.lets(tile, free_in(body))
        code += body if condition is ONE and not lets else [If(condition, (*lets, *body), ())]
    return code + waits


def _unsigned(tile: Expr, period: int) -> Expr:
    return tile + -(tile.lo // period) * period


def _finish(
    chip: Chip, name: str, lanes: dict[int, str], active: Sequence[Expr], bodies: list[tuple[Code, ...]]
) -> list[Code]:
    """Where one command ends a wait, the other lanes' last commands send it a token. `bodies` are given those."""
    unit = chip.unit(name)
    finish = next((job for job in unit.jobs if job.finishes), None)
    if finish is None:
        return []
    assert isinstance(unit.transport, Transport)
    order, pops = list(unit.transport.tokens), ZERO
    for lane in dict.fromkeys(lane for lane in lanes.values() if lane != finish.lane):
        distance = order.index(lane) - order.index(finish.lane) if order else 0
        if abs(distance) != 1:
            raise TargetError(
                f"{finish.name} ({finish.origin}) cannot wait for the lane {lane}: make them neighbours in tokens="
            )
        later = ZERO
        for number in (number for number in reversed(lanes) if lanes[number] == lane):
            bodies[number] = _pushing(bodies[number], (1 - later) * (8 if distance < 0 else 4))
            later = later | active[number]
        pops = pops + later * (1 if distance < 0 else 2)
    return [Launch(name, finish.name, tuple(lift(operand.origin) for operand in finish.fields.values()), pops)]


def _pushing(body: Sequence[Code], tokens: Expr) -> tuple[Code, ...]:
    *others, last = body
    match last:
        case For(index, inner):
            last = For(index, _pushing(inner, tokens * equal(index, index.hi)))
        case If(condition, then, otherwise):
            last = If(condition, _pushing(then, tokens), _pushing(otherwise, tokens))
        case Launch():
            last = replace(last, tokens=tokens)
    return (*others, last)

"""Giving each of a job's axes one of the kernel's loops. Loops that are left become a table's rows, or the driver's."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from edgewright.describe.jobs import Job
from edgewright.ir.scalar import ZERO, Expr, const
from edgewright.ir.traverse import walk
from edgewright.matching.equations import Equations
from edgewright.matching.roles import Access, Role

_MAX_GRAIN = 1024
_MAX_TABLE = 1024
_LAUNCH_CYCLES = 40  # about what the driver takes to start a command


@dataclass(frozen=True)
class Loop:
    """Kernel axes that run as one. `unit` is its step in them, once an inner part has been split off."""

    axes: tuple[Expr, ...]
    extent: int
    strides: tuple[int, ...]  # in each live operand, and then in each masked dimension
    follows: tuple[bool, ...]  # whether each constant changes along it
    unit: int = 1

    def split(self, inner: int) -> "tuple[Loop, Loop]":
        strides = tuple(stride * inner for stride in self.strides)
        return replace(self, extent=inner), replace(
            self, extent=self.extent // inner, strides=strides, unit=self.unit * inner
        )


@dataclass(frozen=True)
class Assignment:
    bound: dict[Expr, Loop]
    tabled: tuple[Loop, ...]
    driven: tuple[Loop, ...]

    def rough_cycles(self, job: Job) -> float:
        """Beats, launches, and the table's rows."""
        rows, launches = (math.prod(loop.extent for loop in loops) for loops in (self.tabled, self.driven))
        beats = math.prod(-(-loop.extent // job.lanes[index]) for index, loop in self.bound.items()) * rows
        return launches * (beats + _LAUNCH_CYCLES) + rows


def merged(loops: Sequence[Loop]) -> list[Loop]:
    result: list[Loop] = []
    for loop in loops:
        last = result[-1] if result else None
        if last and last.follows == loop.follows and last.strides == tuple(s * loop.extent for s in loop.strides):
            result[-1] = replace(loop, axes=(*last.axes, *loop.axes), extent=last.extent * loop.extent)
        else:
            result.append(loop)
    return result


def divisors(number: int) -> list[int]:
    """Largest first."""
    small = [n for n in range(1, math.isqrt(number) + 1) if number % n == 0]
    return sorted({*small, *(number // n for n in small)}, reverse=True)


@lru_cache(1 << 14)
def may_have(job: Job, index: Expr, extent: int) -> bool:
    """Whether an axis can have this extent, as far as its own field, and the rules for that alone, tell."""
    size = job.extents[index]
    if not size.lo <= extent <= size.hi:
        return False
    equations = Equations(job)
    equations.prefer(size, const(extent))
    for access in (
        e for kernel in job.kernels for e in walk(kernel.value) if e.op == "read" and e.args[0].op == "const"
    ):
        if any(at is index and n.hi < extent for at, n in zip(access.args[2:], job.views[access.attr.name].shape)):
            return False
    solved = equations.value(size)
    broken = any(equations.value(rule.holds) is ZERO for rule in job.requirements)
    return not broken and (solved.op != "const" or solved.lo == extent)


def grain_of(job: Job, index: Expr) -> int:
    """The least extent of an axis."""
    size = job.extents[index]
    return size.lo if size.op == "const" else next((n for n in range(1, _MAX_GRAIN) if may_have(job, index, n)), 1)


def suits(role: Role, index: Expr, moves: Sequence[bool], follows: Sequence[bool], fixed: Sequence[Access]) -> bool:
    """By signature: whether an axis moves the operands that a loop does. One with a stride field may stand still."""
    for access, moving in zip((role.result, role.source), moves):
        assert access is not None
        stride = access.strides.get(index, ZERO)
        may_stand = stride.op != "const" and (access is not role.result or role.accumulates)
        if (stride is not ZERO) != moving and (moving or not may_stand):
            return False
    return all(index in access.read.free for access, following in zip(fixed, follows) if following)


def assignments(role: Role, loops: Sequence[Loop], fixed: Sequence[Access]) -> Iterator[Assignment]:
    """`fixed` are the views that hold constants."""
    job, live = role.job, [access for access in (role.result, role.source) if access]

    def innermost_first(index: Expr) -> tuple[bool, int]:
        strides = [access.strides[index] for access in live if index in access.strides]
        return job.extents[index].op != "const", min((s.lo for s in strides if s.op == "const"), default=1 << 32)

    def extend(
        axes: list[Expr], left: list[Loop], bound: dict[Expr, Loop], strides: dict[Expr, int]
    ) -> Iterator[Assignment]:
        if not axes:
            yield _with_table(role, bound, left, live, fixed)
            return
        index, *later = axes
        for loop in reversed(left):
            if not suits(role, index, [stride != 0 for stride in loop.strides], loop.follows, fixed):
                continue
            known = dict(strides)
            pairs = ((access.strides.get(index, ZERO), stride) for access, stride in zip(live, loop.strides))
            if any((own.lo if own.op == "const" else known.setdefault(own, n)) != n for own, n in pairs):
                continue
            extent = next((n for n in divisors(loop.extent) if may_have(job, index, n)), 1)
            if extent > 1:
                inner, outer = loop.split(extent)
                rest = [outer if other is loop else other for other in left if other is not loop or outer.extent > 1]
                yield from extend(later, rest, {**bound, index: inner}, known)
        if may_have(job, index, 1):
            yield from extend(later, left, bound, strides)

    free = sorted((index for index in role.axes if index is not role.table_axis), key=innermost_first)
    return extend(free, list(loops), {}, {})


def _with_table(
    role: Role, bound: dict[Expr, Loop], left: list[Loop], live: Sequence[Access], fixed: Sequence[Access]
) -> Assignment:
    tabled: list[Loop] = []
    for loop in reversed(left) if role.table_axis is not None else ():
        steps = [(access.lookup, stride) for access, stride in zip(live, loop.strides) if stride]
        reaches = all(lookup and stride % lookup.scale == 0 for lookup, stride in steps)
        reaches &= all(access.lookup is not None for access, following in zip(fixed, loop.follows) if following)
        rows = loop.extent * math.prod(other.extent for other in tabled)
        if reaches and not any(loop.strides[len(live) :]) and (loop.strides[0] or role.accumulates):
            assert role.table_axis is not None
            tabled += [loop] * (rows <= _MAX_TABLE and may_have(role.job, role.table_axis, rows))
    return Assignment(bound, tuple(reversed(tabled)), tuple(loop for loop in left if loop not in tabled))

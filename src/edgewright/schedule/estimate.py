"""Estimated cycles of a blocked kernel. They rank the choices; reported figures come from execution."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

_BLOCK_OVERHEAD = 10  # operations that start a block: addresses, counters, the branch back
_CODE_WEIGHT = 3  # cycles that one more operation in the code has to save
_MAX_LOOP = 220  # operations in an unrolled scalar loop
_MAX_UNROLLED = 330  # operations in a reduction without any loop
_MAX_COMPARISONS = 8  # chained in a loop; the time that Clang takes doubles with each


@dataclass(frozen=True)
class Stream:
    """One operand of a reduction. `offsets` are those of its steps, where rows may share them."""

    by_row: bool
    by_column: bool
    row_stride: int = 0
    offsets: tuple[int, ...] = ()
    cycles: float = 1


@dataclass(frozen=True)
class Work:
    """All that the estimate needs to know of a kernel, with its row and column chosen."""

    height: int
    width: int
    blocks: int  # the product of all other loops, those around the kernel included
    lanes: int
    registers: int
    superscalar: bool
    loop_cycles: int  # of one pass through an ordinary loop
    epilogue: int  # operations for each result
    parameters: int  # loads for each column
    steps: tuple[int, ...] = ()
    streams: tuple[Stream, ...] = ()
    step_cycles: float = 0  # for each accumulator
    fused: bool = False  # one instruction multiplies and accumulates
    hardware_loop: bool = False
    compares_floats: bool = False


@dataclass(frozen=True)
class Estimate:
    cycles: float
    rows: int
    columns: int
    unroll: tuple[int, ...]


def pieces(extent: int, block: int) -> Iterator[tuple[int, int]]:
    """(trips, size) of the whole blocks, then of what is left."""
    if extent >= block:
        yield extent // block, block
    if extent % block:
        yield 1, extent % block


def _loads(work: Work, rows: int, columns: int, shared: bool) -> float:
    """Cycles of loads in one step, on average."""
    cycles = 0.0
    for stream in work.streams:
        count: float = rows if stream.by_row else 1
        if shared and stream.offsets:
            count = len({at + row * stream.row_stride for at in stream.offsets for row in range(rows)}) / len(
                stream.offsets
            )
        cycles += count * (columns if stream.by_column else 1) * stream.cycles
    return cycles


def _unroll(work: Work, rows: int, columns: int) -> tuple[int, ...]:
    """Unroll from the innermost axis outwards, by factors that leave no remainder."""
    step = _loads(work, rows, columns, False) + rows * columns * work.step_cycles
    if step * math.prod(work.steps) <= (_MAX_UNROLLED // 3 if work.hardware_loop else _MAX_UNROLLED):
        return work.steps
    room = int((0 if work.hardware_loop else 64 if work.superscalar else _MAX_LOOP) // step)
    room = min(room, _MAX_COMPARISONS) if work.compares_floats else room
    factors: list[int] = []
    for extent in reversed(work.steps):
        factor = max((n for n in range(1, min(room, extent) + 1) if extent % n == 0), default=1)
        factors.insert(0, factor)
        room = room // factor if factor == extent else 0
    return tuple(factors)


def _block(work: Work, rows: int, columns: int, unroll: tuple[int, ...]) -> tuple[float, float]:
    """The cycles of one block, and the operations in its code."""
    results = rows * columns
    finish = (
        results * work.epilogue + columns * work.parameters + (_BLOCK_OVERHEAD if work.steps else work.loop_cycles + 1)
    )
    if not work.steps:
        return finish / (3 if work.superscalar else 1), finish
    steps, unrolled = math.prod(work.steps), math.prod(unroll)
    loads, arithmetic = _loads(work, rows, columns, unrolled == steps), results * work.step_cycles
    code = finish + results + unrolled * (loads + arithmetic)
    passes = steps // unrolled if unrolled < steps else 0
    if work.superscalar:
        # Two loads and two multiplies a cycle; an accumulator takes a new product every four.
        step = max(arithmetic / 2, loads / 2, 4 * work.fused) + loads / 10
        return steps * step + passes / 2 + (finish + results) / 3, code
    looping = passes / work.steps[-1] * 8 if work.hardware_loop else passes * (work.loop_cycles + len(work.streams))
    return steps * (loads + arithmetic) + looping + finish + results, code


def _fits(work: Work, rows: int, columns: int) -> bool:
    if rows * columns * work.epilogue > (1200 if work.steps else 64) and rows * columns > 1:
        return False
    if not work.steps:
        return rows * columns <= (4 if work.superscalar else 16)
    windows = any(stream.by_row and stream.by_column and stream.offsets for stream in work.streams)
    operands = (rows + 3) * columns if windows and not work.superscalar else min(rows, columns) + 1
    return rows * columns + operands + (not work.fused) + (not work.superscalar) <= work.registers


@cache
def best_block(work: Work) -> Estimate:
    vectors = -(-work.width // work.lanes)
    estimates = []
    for rows, columns in itertools.product(range(1, min(work.height, 14) + 1), range(1, min(vectors, 16) + 1)):
        if rows * columns > 1 and not _fits(work, rows, columns):
            continue
        unroll = _unroll(work, rows, columns) if work.steps else ()
        across = [*pieces(work.width // work.lanes, columns), *[(1, 1)] * (work.width % work.lanes > 0)]
        cycles = 0.0
        for (down_trips, height), (across_trips, width) in itertools.product(pieces(work.height, rows), across):
            block, code = _block(work, height, width, unroll)
            cycles += block * down_trips * across_trips * work.blocks + code * _CODE_WEIGHT / (
                8 if work.superscalar else 1
            )
        estimates.append(Estimate(cycles, rows, columns, unroll))
    return min(estimates, key=lambda estimate: estimate.cycles)

"""Estimated cycles of a blocked kernel. They rank the choices; reported figures come from execution."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

_BLOCK_OVERHEAD = 10  # operations that start a block: addresses, counters, the branch back
_KEPT = 8
_MAX_LOOP = 220  # operations in an unrolled scalar loop
_MAX_GROUPED = 4  # steps in an unrolled loop over groups of vector registers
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
    code_price: float
    steps: tuple[int, ...] = ()
    streams: tuple[Stream, ...] = ()
    step_cycles: float = 0  # for each accumulator
    fused: bool = False  # one instruction multiplies and accumulates
    hardware_loop: bool = False
    compares_floats: bool = False
    vector_cycles: float = 1  # of one operation on a column, where that takes several
    widening: int = 0  # operations for each column in each step, on words of weights that stay in registers
    parts: int = 1  # steps that share one word of weights
    free_loads: bool = False  # a dot product also refills its operands


@dataclass(frozen=True)
class Estimate:
    cycles: float
    code: float  # operations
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


def _unrollings(work: Work, rows: int, columns: int) -> list[tuple[int, ...]]:
    """Each unrolls from the innermost axis outwards, by factors that leave no remainder."""
    step = (_loads(work, rows, columns, False) + rows * columns * work.step_cycles) * work.parts
    whole = step * math.prod(work.steps) <= (_MAX_UNROLLED // 3 if work.hardware_loop else _MAX_UNROLLED)
    most = int((0 if work.hardware_loop else 64 if work.superscalar else _MAX_LOOP) // step)
    most = min(most, _MAX_COMPARISONS) if work.compares_floats else most
    if work.vector_cycles > 1:  # the loop costs little, and Clang would load far ahead and spill
        most, whole = min(most, _MAX_GROUPED), whole and math.prod(work.steps) <= 3 * _MAX_GROUPED
    found = [work.steps] * whole
    for room in (most, most // 3, 0)[: 3 if work.code_price > 3 else not whole]:
        factors: list[int] = []
        for extent in reversed(work.steps):
            factor = max((n for n in range(1, min(room, extent) + 1) if extent % n == 0), default=1)
            factors.insert(0, factor)
            room = room // factor if factor == extent else 0
        found.append(tuple(factors))
    return list(dict.fromkeys(found))


def _block(work: Work, rows: int, columns: int, unroll: tuple[int, ...]) -> tuple[float, float]:
    """The cycles of one block, and the operations in its code."""
    results, slow = rows * columns, work.vector_cycles
    finish = results * work.epilogue + columns * work.parameters
    if not work.steps:
        return (finish * slow + work.loop_cycles + 1) / (3 if work.superscalar else 1), finish + 3
    steps, unrolled = math.prod(work.steps), math.prod(unroll)
    loads = _loads(work, rows, columns, unrolled == steps) * work.parts
    arithmetic = (results * work.step_cycles + columns * work.widening) * work.parts
    passes = steps // unrolled if unrolled < steps else 0
    code = finish + _BLOCK_OVERHEAD + results + unrolled * (loads + arithmetic) + 4 * bool(passes)
    ends = (finish + results) * slow + _BLOCK_OVERHEAD
    if work.superscalar:
        # Two loads and two multiplies a cycle; an accumulator takes a new product every four.
        step = max(arithmetic / 2, loads / 2, 4 * work.fused) + loads / 10
        return steps * step + passes / 2 + ends / 3, code
    if work.free_loads and passes and columns in (2, 4) and rows in (2, 4):
        return steps * (arithmetic + 1) + passes / work.steps[-1] * (12 + columns + rows) + ends, code + arithmetic
    looping = passes / work.steps[-1] * 8 if work.hardware_loop else passes * (work.loop_cycles + len(work.streams))
    return steps * (loads + arithmetic * slow) + looping + ends, code


def _fits(work: Work, rows: int, columns: int) -> bool:
    if rows * columns * work.epilogue > (1200 if work.steps else 64) and rows * columns > 1:
        return False
    if not work.steps:
        return rows * columns <= (4 if work.superscalar or work.lanes > 4 else 16)
    windows = any(stream.by_row and stream.by_column and stream.offsets for stream in work.streams)
    scalar = work.lanes == 1 and not work.superscalar
    if windows and scalar and columns == 1 and math.prod(work.steps) <= work.registers // 2:
        return True  # only the weights and a few rows' sums are live at once
    if windows and scalar:
        operands = (rows + 3) * columns
    elif work.parts > 1:
        operands = columns + 1 + min(rows, columns) * bool(work.widening)
    else:
        operands = (min(rows, columns) if scalar or work.superscalar else columns > 1) + 1
    return rows * columns + operands + (not work.fused) + scalar + 3 * work.hardware_loop <= work.registers


@cache
def ranked_blocks(work: Work, pinned: tuple[int, int] | None = None) -> list[Estimate]:
    """The best few, by cycles and the price of their code. A `pinned` block is cut to the kernel's size."""
    vectors = -(-work.width // work.lanes)
    estimates = []
    every = itertools.product(range(1, min(work.height, 14) + 1), range(1, min(vectors, 16) + 1))
    for rows, columns in [(min(pinned[0], work.height), min(pinned[1], vectors))] if pinned else every:
        if rows * columns > 1 and not _fits(work, rows, columns):
            continue
        across = [*pieces(work.width // work.lanes, columns), *[(1, 1)] * (work.width % work.lanes > 0)]
        for unroll in _unrollings(work, rows, columns) if work.steps else [()]:
            cycles = code = 0.0
            for (down_trips, height), (across_trips, width) in itertools.product(pieces(work.height, rows), across):
                block, operations = _block(work, height, width, unroll)
                cycles, code = cycles + block * down_trips * across_trips * work.blocks, code + operations
            estimates.append(Estimate(cycles, code, rows, columns, unroll))
    return sorted(estimates, key=lambda estimate: estimate.cycles + estimate.code * work.code_price)[:_KEPT]

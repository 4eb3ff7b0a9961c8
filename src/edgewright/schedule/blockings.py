"""The ways to block one flat kernel: loop order, vectors and register blocks, each with its cost."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from edgewright.analysis.ranges import points
from edgewright.analysis.work import is_high_product, operations
from edgewright.describe.core import FUSED_LOADS, HARDWARE_LOOPS, Core
from edgewright.ir.elements import i32, narrowest
from edgewright.ir.expand import expand, is_modular
from edgewright.ir.kernel import Blocking, Kernel, case_axis
from edgewright.ir.pins import Pins
from edgewright.ir.scalar import Expr, reduce_axes, reduce_terms
from edgewright.ir.tensors import guard_of
from edgewright.ir.traverse import Linear, holds_data, live_reads, reads, reductions, stored_constants, walk
from edgewright.schedule.caches import strains_cache, with_cache
from edgewright.schedule.estimate import Stream, Work, ranked_blocks
from edgewright.schedule.flatten import address, peeled_read
from edgewright.schedule.packing import sub_byte_type
from edgewright.schedule.prices import Cost
from edgewright.schedule.site import Site
from edgewright.schedule.words import word_lanes

_RISCV_REGISTERS = 32 - 4 - 3  # less zero, sp, gp and tp, and two pointers and a loop bound
_PORTABLE_REGISTERS = 12  # what 32-bit Arm and x86-64 both leave free
_SOFT_FLOAT_REGISTERS = 8  # those that survive a call
_ARM_LOAD_CYCLES = 1.5  # two, or one straight after another
_MAX_SHARED_STEPS = 32
_GROUPS = (1, 2, 4, 8)  # of vector registers that one RISC-V instruction can take


def contiguous_axis(kernel: Kernel) -> Expr | None:
    offset = Linear.of(*kernel.index)
    return next((index for index in kernel.axes if offset.stride(index) == 1), None)


def vectorises(kernel: Kernel, column: Expr) -> bool:
    """Every read is then one value, consecutive values, or a look-up at a computed position."""
    accesses = [access for access in reads(kernel.value) if not access.constant]
    return all(column not in guard_of(a).free and address(a).stride(column) in (0, 1, None) for a in accesses)


def suits_vectors(kernel: Kernel, core: Core) -> bool:
    """Zve32x has neither floats nor 64-bit lanes, but for the top half of a product."""
    if core.vectors is None or not core.simulated:
        return core.vectors is not None
    parts = walk(expand(kernel.value), enter=lambda part: not part.constant)
    wide = {part for part in parts if not part.fits(i32)}
    narrowed = {part.args[0] for part in parts if is_high_product(part) or is_modular(part)}
    return wide <= narrowed and kernel.output.element.bits <= 32


def _lanes(kernel: Kernel, column: Expr | None, site: Site) -> list[tuple[int, bool]]:
    """The choices of lanes, each with whether they are packed in a scalar register."""
    if kernel.instruction:
        return [(site.repertoire.dots[kernel.instruction].lanes, False)]
    if column is None or column is not contiguous_axis(kernel):
        return [(1, False)]
    vectors = site.core.vectors
    if vectors is None:
        lanes = word_lanes(kernel, column, site)
        return [(lanes, True) if column.extent >= lanes > 1 else (1, False)]
    if not vectorises(kernel, column) or not suits_vectors(kernel, site.core):
        return [(1, False)]
    groups = _GROUPS if site.core.simulated else (1,)
    most = (min(vectors.bits * n // _lane_bits(kernel), 1 << (column.extent - 1).bit_length()) for n in groups)
    return [(lanes, False) for lanes in dict.fromkeys([*most, *[1] * site.core.simulated])]


def _lane_bits(kernel: Kernel) -> int:
    moves = operations(kernel.value) <= 1 and not reductions(kernel.value)
    return max(t.element.bits for t in (kernel.output, *(a.attr for a in live_reads(kernel.value)))) if moves else 32


def _by_cases(kernel: Kernel, case: Expr, site: Site, repeats: int) -> tuple[Blocking, Cost]:
    """A block holds every case. They share their loads, so vectors pay even where those must be gathered."""
    others = [index for index in kernel.axes if index is not case]
    column, vectors, lanes = others[-1] if others else None, site.core.vectors, 1
    if column is not None and vectors is not None and Linear.of(*kernel.index).stride(column) == 1:
        masked = any(column in guard_of(access).free for access in live_reads(kernel.value))
        fits = not masked and suits_vectors(kernel, site.core)
        lanes = min(site.core.lanes, 1 << (column.extent - 1).bit_length()) if fits else 1
    names = tuple(index.name for index in (*others, case))
    blocking = Blocking(names, case.name, case.extent, None if column is None else column.name, 1, lanes)
    choices = [part for part in walk(kernel.value) if part.op == "where" and part.args[0].free == {case}]
    everything = operations(kernel.value, soft_float=site.soft_float)
    shared = operations(*choices, soft_float=site.soft_float)
    each = max(shared - len(choices), 0) + len(reads(kernel.value)) + case.extent * (everything - shared + 1)
    cycles = repeats * kernel.points / case.extent / lanes * (each + 3) / (2 if site.core.isa == "native" else 1)
    return blocking, Cost(cycles, each)


def blockings(kernel: Kernel, site: Site, repeats: int) -> list[tuple[Blocking, Cost]]:
    case = case_axis(kernel)
    options = list(_by_blocks(kernel, site, repeats)) if case is None else [_by_cases(kernel, case, site, repeats)]
    return with_cache(options, kernel, site, repeats)


def _by_blocks(kernel: Kernel, site: Site, repeats: int) -> Iterator[tuple[Blocking, Cost]]:
    found = reductions(kernel.value)
    assert len(found) <= 1, "a kernel has at most one reduction"
    reduction = found[0] if found else None
    last = kernel.axes[-1] if kernel.axes else None
    stored = contiguous_axis(kernel)
    column = stored if stored is not None and (reduction is not None or stored is last) else last
    weights = [] if reduction is None else stored_constants(*reduce_terms(reduction))
    weighted = [index for index in kernel.axes if index is not column and any(index in w.free for w in weights)]
    plain = [index for index in kernel.axes if index is not column and index not in weighted]
    # Weights go outside, so that a block of them is read for every pixel before the next is touched.
    by_channel = site.core.simulated and any(column in constant.free for constant in stored_constants(kernel.value))
    orders = [[*weighted, column, *plain] if weights or by_channel else [*plain, column]]
    if (weights or by_channel) and strains_cache(kernel, site.core):
        orders.append([*weighted, *plain, column])
    pins = Pins.of(kernel.pins)
    orders = [list(kernel.axes)] if pins.order else orders
    guards = [guard_of(access) for access in live_reads(kernel.value)]
    rows = [index for index in plain if not any(index in guard.free for guard in guards)]
    if (masked := peeled_read(kernel)) is not None:
        tested = max((n for n, index in enumerate(plain) if index in guard_of(masked).free), default=-1)
        rows = plain[tested + 1 :]
    candidates: Sequence[Expr | None] = rows[-2 if weights else -1 :]
    if pins.block and pins.block[0] > 1 and reduction is not None and plain and not rows:
        return  # its masks leave it no rows to block
    places = [t for access in live_reads(*found) for t in address(access).terms if holds_data(t)]
    flash = sum(_weight_bytes(constant, kernel, site) for constant in (*weights, *places))
    for (lanes, packed), row in itertools.product(_lanes(kernel, column, site), candidates or [None]):
        ranked = ranked_blocks(_work(kernel, reduction, row, column, lanes, site, repeats), pins.block)
        row_name, column_name = (None if index is None else index.name for index in (row, column))
        for order, block in itertools.product(orders, ranked[: 1 + site.variant[1] + 2 * (len(orders) > 1)]):
            names = tuple(index.name for index in order if index is not None)
            blocking = Blocking(names, row_name, block.rows, column_name, block.columns, lanes, packed, block.unroll)
            yield blocking, Cost(block.cycles, block.code, flash)


def _weight_bytes(constant: Expr, kernel: Kernel, site: Site) -> int:
    dot = site.repertoire.dots[kernel.instruction] if kernel.instruction else None
    if dot and dot.depth > 1 and dot.lanes == 1:
        bits = 32 // dot.depth
    else:
        bits = 32 if constant.real else (sub_byte_type(constant) or narrowest(constant.lo, constant.hi)).bits
    return points(list(constant.free)) * bits // 8


def _work(
    kernel: Kernel, reduction: Expr | None, row: Expr | None, column: Expr | None, lanes: int, site: Site, repeats: int
) -> Work:
    core, vectors = site.core, site.core.vectors if lanes > 1 else None
    inside = [] if reduction is None else live_reads(reduction)
    loads = sum(access not in inside for access in live_reads(kernel.value))
    bits = lanes * _lane_bits(kernel) if vectors and core.simulated else 0
    if vectors:
        registers = vectors.registers // max(bits // vectors.bits, 1)
    elif site.soft_float and kernel.value.real:
        registers = _SOFT_FLOAT_REGISTERS
    else:
        registers = _RISCV_REGISTERS if core.is_riscv else _PORTABLE_REGISTERS
    work = Work(
        height=1 if row is None else row.extent,
        width=1 if column is None else column.extent,
        blocks=repeats * math.prod(index.extent for index in kernel.axes if index is not row and index is not column),
        lanes=lanes,
        registers=registers,
        superscalar=core.isa == "native",
        loop_cycles=core.cycles.taken_branch + 1,
        epilogue=operations(kernel.value, soft_float=site.soft_float, vector=bool(vectors)) + loads + 1,
        parameters=len(stored_constants(kernel.value)),
        code_price=site.prices.code,
        vector_cycles=max(bits / core.cycles.vector_bits, 1) + 0.25 if bits else 1,
    )
    return work if reduction is None else _with_reduction(work, kernel, reduction, row, column, site)


def _with_reduction(
    work: Work, kernel: Kernel, reduction: Expr, row: Expr | None, column: Expr | None, site: Site
) -> Work:
    dot = site.repertoire.dots[kernel.instruction] if kernel.instruction else None
    depth, axes, terms = dot.depth if dot else 1, reduce_axes(reduction), reduce_terms(reduction)
    steps = (*(index.extent for index in axes[:-1]), axes[-1].extent // depth)
    constants, parts = stored_constants(*terms), len(dot.parts) if dot else 1
    # A vector of bytes is loaded, and then widened to half of the sums' width.
    wide = 0.75 * work.vector_cycles + 1 if work.vector_cycles > 1 else 1
    load = _ARM_LOAD_CYCLES if site.core.is_arm else 1
    streams = [
        Stream(row in w.free, column in w.free, cycles=(wide if column in w.free else 1) * load / parts)
        for w in constants
    ]
    for access in live_reads(*terms):
        place = address(access)
        cycles = (wide if column in access.free else 1) * load + 3 * len(guard_of(access).free)
        stream = Stream(row in access.free, column in access.free, cycles=cycles)
        streams += [Stream(row in t.free, column in t.free, cycles=2) for t in place.terms if holds_data(t)]
        if row is not None and place.affine and math.prod(steps) <= _MAX_SHARED_STEPS and parts == 1:
            strides = [place.terms.get(index, 0) * (depth if index is axes[-1] else 1) for index in axes]
            offsets = itertools.product(*([n * stride for n in range(count)] for stride, count in zip(strides, steps)))
            stream = replace(stream, row_stride=place.terms.get(row, 0), offsets=tuple(map(sum, offsets)))
        others = place.part(lambda term: term is not axes[-1], place.offset)
        if depth > 1 and site.core.simulated and not site.aligned(access.attr, others):
            stream = replace(stream, cycles=1 + 0.75 * site.core.cycles.misaligned_access)
        streams.append(stream)
    multiplies = terms[0].op == "mul"
    has_fused = site.core.simulated and (not site.soft_float if reduction.real else work.vector_cycles > 1)
    # A product of two computed floats is bound to no instruction, but the C compiler fuses it.
    has_fused = has_fused or (
        reduction.real and not constants and any(d.elements[0].real for d in site.repertoire.dots.values())
    )
    fused = dot.accumulates if dot else has_fused and multiplies
    if dot:
        step_cycles = dot.command.cycles + (not dot.accumulates)
    else:
        step_cycles = operations(*terms, soft_float=site.soft_float) + len(terms) - fused
        step_cycles += (site.core.cycles.mul - 1) * (multiplies and not reduction.real)
    widening = bool(dot and dot.parts[0].widening)
    looped = bool(dot and dot.accumulates and not widening and HARDWARE_LOOPS in site.core.features)
    return replace(
        work,
        parameters=work.parameters - len(constants),
        steps=steps,
        streams=tuple(streams),
        step_cycles=step_cycles,
        fused=fused,
        compares_floats=terms[0].real and reduction.attr.kind != "sum",
        hardware_loop=looped,
        widening=widening,
        parts=parts,
        free_loads=looped and depth > 1 and FUSED_LOADS in site.core.features,
    )

"""The stretches of memory that a command may touch, by which an engine knows which earlier ones to wait for."""

from collections.abc import Iterator
from typing import NamedTuple

from edgewright.describe.chip import Chip
from edgewright.describe.jobs import Job
from edgewright.describe.memory import Memory
from edgewright.describe.tracing import Layout
from edgewright.hardware.plans.polynomials import Polynomial
from edgewright.hardware.plans.runs import Ring, address_bits
from edgewright.ir.elements import Element
from edgewright.ir.scalar import ONE, ZERO, Expr, clamp, const, maximum, minimum, wrap
from edgewright.ir.tensors import guard_of, index_of, read
from edgewright.ir.traverse import live_reads, substitute, total


class Span(NamedTuple):
    """In bytes of the memory. It is empty if `end` is no more than `first`."""

    memory: Memory
    first: Expr
    end: Expr


def _rises(position: Expr) -> bool:
    def rising(atoms: tuple[Expr, ...], scale: int) -> bool:
        return scale > 0 and all(atom.lo >= 0 and (atom.op == "axis" or not atom.free) for atom in atoms)

    moving = (term for term in Polynomial.of(position).terms if any(atom.free for atom in term[0]))
    return not live_reads(position) and all(rising(*term) for term in moving)


def _length(job: Job, view: Layout, accesses: list[Expr]) -> Expr:
    """In bytes. A padded view is often far larger than the part that one command reads."""
    tops = [size - 1 for size in view.shape]
    if len(accesses) == 1 and guard_of(accesses[0]) is not ONE:
        ends = {index: extent - 1 for index, extent in job.extents.items()}
        sides = zip(index_of(accesses[0]), view.bounds)
        tops = [clamp(substitute(at, ends), 0, size - 1) if _rises(at) else size - 1 for at, size in sides]
    cells = total(top * stride for top, stride in zip(tops, view.strides)) + 1
    return cells * (view.element.bits // 8) if view.element.bits >= 8 else cells * view.element.bits + 7 >> 3


def _spans(job: Job, view: Layout, memory: Memory, accesses: list[Expr]) -> Iterator[Span]:
    if any(stride.lo < 0 for stride in view.strides):
        yield Span(memory, ZERO, const(memory.size * memory.copies))
        return
    address = Element(address_bits(memory) + 1, signed=False)
    length, owned = (
        wrap(address, _length(job, view, accesses)),
        ZERO if view.owner is None else view.owner * memory.size,
    )
    if (ring := Ring.of(view, memory)) is None:
        parts = [(view.offset, view.offset + length)]
    else:
        first = ring.first + ring.start
        below = Element(address.bits - 1, signed=False)
        first, again = wrap(below, first), maximum(ring.start + length - ring.size, 0) * ring.wraps
        parts = [(first, first + length - again), (ring.first, ring.first + minimum(again, ring.size))]
    yield from (Span(memory, *(wrap(address, end + owned) for end in ends)) for ends in parts)


def spans_of(job: Job, chip: Chip) -> tuple[list[Span], list[Span]]:
    """Those that it writes, and those that it only reads."""
    sides: tuple[list[Span], list[Span]] = [], []
    for kernel in job.kernels:
        accesses = dict.fromkeys([read(kernel.output, kernel.index), *live_reads(kernel.value, *kernel.index)])
        for name, view in job.views.items():
            own = [access for access in accesses if access.attr.name == name]
            sides[name != kernel.output.name].extend(_spans(job, view, chip.memory(view.memory), own) if own else ())
    return sides

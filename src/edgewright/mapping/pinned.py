"""Keeping, of the ways to run a kernel, those that its pins allow."""

from collections.abc import Mapping, Sequence

from edgewright.analysis.dots import Dot
from edgewright.ir.kernel import Kernel, kernels
from edgewright.ir.naming import step_axes
from edgewright.ir.pins import PinRefused, Pins
from edgewright.mapping.candidates import Candidate
from edgewright.mapping.products import Refusal


def _word(candidate: Candidate) -> str:
    """An instruction's name, or the first word of an algorithm's."""
    return "sparse" if candidate.method[:1].isdigit() else candidate.method.partition(" ")[0].lower()


def _keeps_loops(candidate: Candidate, kernel: Kernel, pins: Pins) -> bool:
    """Another algorithm has loops of its own; and a copy for each tile puts the tile's loops outermost."""
    outer = step_axes(candidate.body)
    same = list(kernels(candidate.body))[-1].pins == kernel.pins
    rows, columns = pins.block or (1, 1)
    roomy = list(kernels(candidate.body))[-1].points >= min(rows * columns, kernel.points)
    return same and roomy and (not pins.order or outer == list(kernel.axes[: len(outer)]))


def allowed_by_pins(
    kernel: Kernel, candidates: Sequence[Candidate], refusals: Mapping[Dot, Refusal], room: int
) -> list[Candidate]:
    pins, left = Pins.of(kernel.pins), list(candidates)
    if pins.method:
        offered = ", ".join(dict.fromkeys(map(_word, left)))
        if not (left := [candidate for candidate in left if _word(candidate) == pins.method.lower()]):
            reasons = (f"{refusal.reason}; " for dot, refusal in refusals.items() if dot.name == pins.method)
            raise PinRefused(f"{pins.method} cannot compute it: {''.join(reasons)}its methods are {offered}")
    if pins.layout:
        offered = " or ".join(dict.fromkeys(candidate.layout for candidate in left))
        if not (left := [candidate for candidate in left if candidate.layout == pins.layout]):
            raise PinRefused(f"its input cannot be {pins.layout} for {pins.method or 'any method'}, only {offered}")
    if (pins.order or pins.block) and not (left := [c for c in left if _keeps_loops(c, kernel, pins)]):
        raise PinRefused(
            f"a block of {pins.block} needs more registers than the core has, or other loops than its method has"
            if pins.block
            else "that method and layout have loops of their own: leave out the order, or those"
        )
    if (pins.method or pins.layout) and (least := min(candidate.scratch for candidate in left)) > room:
        raise PinRefused(f"it needs {least:,} bytes of scratch, and {room:,} are free")
    return left

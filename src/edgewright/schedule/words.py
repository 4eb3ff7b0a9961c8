"""Several narrow elements in one scalar register: plain moves, and a core's lane-by-lane instructions."""

from edgewright.analysis.instructions import Repertoire
from edgewright.ir.elements import Element, i32
from edgewright.ir.kernel import Kernel
from edgewright.ir.scalar import ONE, Expr, Kind, apply, const, reduce_terms, var, wrap
from edgewright.ir.tensors import guard_of, index_of, outside_of, read, word
from edgewright.ir.traverse import Linear, live_reads, reductions, stored_constants, substitute
from edgewright.schedule.flatten import address, peeled_read
from edgewright.schedule.site import Site

WORD = Kind(i32.lo, i32.hi)


class NotPacked(Exception):
    """The core has no way to do this to all the lanes of a word at once."""


def in_words(expr: Expr, element: Element, repertoire: Repertoire) -> Expr:
    """The word that holds `expr` for consecutive elements. Reads give the address of the first."""
    match expr:
        case Expr("const"):
            field = expr.lo & ((1 << element.bits) - 1)
            return wrap(i32, const(sum(field << at for at in range(0, 32, element.bits))))
        case Expr("var"):
            return var(expr.name, WORD)
        case Expr("read") if expr.attr.element == element and guard_of(expr) is ONE and expr.attr.data is None:
            return word(expr.attr, address(expr).expr, element)
    found = repertoire.find(expr, packed=element)
    if found is None:
        raise NotPacked
    pattern, operands = found
    return pattern.called([in_words(operand, element, repertoire) for operand in operands], WORD)


def word_lanes(kernel: Kernel, column: Expr, site: Site) -> int:
    """How many elements along `column` the kernel can work on in one register."""
    element, value = kernel.output.element, kernel.value
    if element.bits not in (8, 16) or not site.core.simulated:
        return 1
    places = [(kernel.output, Linear.of(*kernel.index)), *((a.attr, address(a)) for a in live_reads(value))]
    for tensor, offset in places:
        others = offset.part(lambda term: term is not column, offset.offset)
        if not offset.affine or offset.stride(column) != 1 or not site.takes_words(tensor, others):
            return 1
    if (
        (masked := peeled_read(kernel)) is not None
        and column is kernel.axes[-1]
        and column not in guard_of(masked).free
    ):
        value = substitute(value, {masked: read(masked.attr, index_of(masked))})
        if outside_of(masked).op != "const" or stored_constants(value):
            return 1
    steps = []
    for reduction in reductions(value):
        if reduction.attr.kind not in ("max", "min"):
            return 1
        running = var("running", reduction.kind)
        steps.append(apply(reduction.attr.kind, running, *reduce_terms(reduction)))
        value = substitute(value, {reduction: running})
    try:
        for step in (*steps, value):
            in_words(step, element, site.repertoire)
    except NotPacked:
        return 1
    return 32 // element.bits

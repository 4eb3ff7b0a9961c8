"""Sums of an input times constant weights, and fitting them to a dot-product instruction."""

from dataclasses import dataclass, replace

from edgewright.analysis.dots import Dot
from edgewright.analysis.ranges import points
from edgewright.ir.elements import Element, i32
from edgewright.ir.kernel import Kernel
from edgewright.ir.scalar import ONE, Expr, axis, minimum, reduce, reduce_axes, reduce_terms, where
from edgewright.ir.tensors import guard_of, index_of
from edgewright.ir.traverse import holds_data, reductions, substitute
from edgewright.schedule.blockings import contiguous_axis, vectorises
from edgewright.schedule.flatten import address, flatten
from edgewright.schedule.packing import sub_byte_type
from edgewright.schedule.site import Site

_BIAS_ROOM = 1 << 30


@dataclass(frozen=True)
class Refusal:
    reason: str


@dataclass(frozen=True)
class Products:
    """The sum over `axes` of (access + offset) * weight."""

    axes: tuple[Expr, ...]
    access: Expr
    offset: int
    weight: Expr

    @staticmethod
    def of(reduction: Expr) -> "Products | None":
        term = reduce_terms(reduction)[0]
        if reduction.attr.kind != "sum" or reduction.attr.ordered or term.op != "mul":
            return None
        x, weight = sorted(term.args, key=lambda factor: factor.constant)
        offset = 0
        if x.op == "add" and not x.real and x.args[1].op == "const":
            x, offset = x.args[0], x.args[1].lo
        if x.op != "read" or not holds_data(weight) or not weight.free.issuperset(reduce_axes(reduction)):
            return None
        if not all(position.plain for position in index_of(x)):  # a table of positions fits no instruction's strides
            return None
        return Products(reduce_axes(reduction), x, offset, weight)

    def with_input(self, access: Expr, lifted_by: int) -> Expr:
        """The same sum over an input that is `lifted_by` higher. The offset leaves the loop, as a constant."""
        summed = reduce("sum", self.axes, access * self.weight)
        return summed if summed.real else summed + reduce("sum", self.axes, self.weight) * (self.offset - lifted_by)

    def storage_for(self, dot: Dot, site: Site) -> tuple[Element, int] | Refusal:
        """The type in which `dot` takes the input, and what must be added to the input to fit it."""
        stored, count = self.access.attr.element, points(self.axes)
        if stored.real != dot.elements[0].real:
            return Refusal(f"it multiplies {dot.elements[0]}, not {stored}")
        given = sub_byte_type(self.weight)
        if site.core.vectors is None and given and min(element.bits for element in dot.elements) >= 8:
            return Refusal("its weights would take more flash than these, which have fewer than 8 bits")
        if count * max(-self.weight.lo, self.weight.hi) * (stored.hi - stored.lo) >= _BIAS_ROOM and not stored.real:
            return Refusal("the sum might not fit its 32 bits")
        for element in stored, *dot.elements:
            if element.bits >= stored.bits and dot.order_for(element, self.weight):
                return element, 0 if stored.real or element.holds(stored.lo, stored.hi) else element.lo - stored.lo
        (a, b), span = dot.elements, f"{self.weight.lo} to {self.weight.hi}"
        return Refusal(f"it multiplies {a} by {b}; the input is {stored} and the weights span {span}")


def bind(kernel: Kernel, dot: Dot, site: Site, has_slack: bool) -> Kernel | Refusal:
    """Flatten a kernel and pad its innermost reduction axis with zero weights, so that `dot` can do its sum."""
    kernel = flatten(kernel)
    (reduction,) = reductions(kernel.value)
    products = Products.of(reduction)
    assert products is not None
    place, depth_axis, column = address(products.access), products.axes[-1], contiguous_axis(kernel)
    if dot.lanes > 1:
        if column is None or column not in products.weight.free or not vectorises(kernel, column):
            return Refusal("its lanes need results that lie side by side, each with its own weights")
        if dot.depth > 1 and column in products.access.free:
            return Refusal("its lanes would each need their own input")
    if dot.depth > 1:
        if guard_of(products.access) is not ONE or not place.affine or place.stride(depth_axis) != 1:
            return Refusal(f"it needs {dot.depth} inputs side by side")
        if not site.takes_words(products.access.attr, place.part(lambda term: term is not depth_axis, place.offset)):
            return Refusal("its inputs would not start on a word, and the core has no misaligned access")
    if depth_axis.extent % dot.depth:
        if not has_slack:
            return Refusal(f"it would read past the input, as {depth_axis.extent} is no multiple of {dot.depth}")
        padded = axis(depth_axis.name, depth_axis.extent + -depth_axis.extent % dot.depth)
        weight = where(
            padded < depth_axis.extent, substitute(products.weight, {depth_axis: minimum(padded, depth_axis.hi)}), 0
        )
        summed = reduce(
            "sum", (*products.axes[:-1], padded), substitute(products.access, {depth_axis: padded}) * weight
        )
        kernel = replace(kernel, value=substitute(kernel.value, {reduction: summed}))
    assert reduction.real or reduction.fits(i32)
    return replace(kernel, instruction=dot.name)

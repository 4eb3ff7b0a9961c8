"""Recognising a kernel that slides a window of constant weights over its input, one element at a time."""

from dataclasses import dataclass

from edgewright.ir.elements import i32
from edgewright.ir.kernel import Kernel
from edgewright.ir.scalar import Expr
from edgewright.ir.tensors import index_of
from edgewright.ir.traverse import Linear, live_reads, reductions
from edgewright.mapping.products import Products
from edgewright.mapping.staging import can_stage


@dataclass(frozen=True)
class Slide:
    """A dimension of the input that is read at `pixel` + `tap` + a fixed part."""

    pixel: Expr
    tap: Expr | None

    @property
    def taps(self) -> int:
        return 1 if self.tap is None else self.tap.extent


@dataclass(frozen=True)
class Convolution:
    kernel: Kernel
    reduction: Expr
    products: Products
    slides: tuple[Slide, ...]
    batch: tuple[Expr, ...]
    depth: Expr
    column: Expr

    @staticmethod
    def of(kernel: Kernel) -> "Convolution | None":
        (reduction,) = reductions(kernel.value)
        products = Products.of(reduction)
        if products is None or not kernel.axes or not can_stage(products.access):
            return None
        *pixels, column = kernel.axes
        access, weight, depth = products.access, products.weight, products.axes[-1]
        if weight.free != {column, *products.axes} or column in access.free or not (access.real or reduction.fits(i32)):
            return None
        if kernel.output.name in {other.attr.name for other in live_reads(kernel.value)}:
            return None
        *space, channels = map(Linear.of, index_of(access))
        slides = []
        for position in space:
            own, taps = ([term for term in position.terms if term in side] for side in (pixels, products.axes))
            if len(own) != 1 and (own or taps):
                return None
            if taps and (len(taps) > 1 or depth in taps or {position.terms[own[0]], position.terms[taps[0]]} != {1}):
                return None
            slides += [Slide(own[0], next(iter(taps), None))] if own and position.terms[own[0]] == 1 else []
        while slides and slides[0].tap is None:
            del slides[0]
        windows = {slide.tap for slide in slides if slide.tap is not None}
        if not 1 <= len(slides) <= 2 or windows != set(products.axes[:-1]) or channels.terms != {depth: 1}:
            return None
        moving = [slide.pixel for slide in slides]
        if any(sum(index in at.free for at in index_of(access)) > 1 for index in (*moving, *products.axes)):
            return None
        batch = tuple(index for index in pixels if all(index is not other for other in moving))
        return Convolution(kernel, reduction, products, tuple(slides), batch, depth, column)

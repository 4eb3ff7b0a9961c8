"""Giving tensors memory: as layers of the graph, or inside a counted loop, as scratch of the one layer that runs it."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from xdsl.ir import SSAValue

from edgewright.analysis.ranges import points
from edgewright.frontends.building import ModelBuilder
from edgewright.frontends.linalg.values import Part, Patched, Scalar, View, Work, container
from edgewright.ir import nn
from edgewright.ir.attributes import type_of
from edgewright.ir.elements import Element
from edgewright.ir.evaluate import evaluate
from edgewright.ir.graph import require_valid
from edgewright.ir.kernel import Kernel, Statement, Steps, assign, grid, kernels, map_kernels, repeated_kernels
from edgewright.ir.layers import LayerOp
from edgewright.ir.operators import Operand
from edgewright.ir.operators.base import Shape, require
from edgewright.ir.scalar import Expr, axis, clamp, lift, reduce_axes, reduce_terms
from edgewright.ir.tensors import Tensor, guard_of, index_of, outside_of, read
from edgewright.ir.traverse import live_reads, reductions, rewrite, walk

MAX_DEPTH = 200  # of an expression, which every later stage walks recursively
_MAX_FOLDED = 1 << 25  # values computed at compile time, for one operation

Unstored = View | Patched


def _parts(value: Unstored) -> list[Part]:
    if isinstance(value, View):
        return [value.whole]
    covered = value.base.blank and sum(points(part.axes) for part in value.parts) >= value.base.size
    return [*[value.base.whole] * (not covered), *value.parts]


def _base(value: Unstored) -> View:
    return value.base if isinstance(value, Patched) else value


def _kernel(output: Tensor, part: Part) -> Kernel:
    value = part.value.stored_in(output.element)
    require(value.depth <= MAX_DEPTH, f"an expression is more than {MAX_DEPTH} operations deep")
    return assign(part.axes, output, part.index, value)


def _macs(body: Sequence[Statement]) -> int:
    return sum(
        repeats * kernel.points * points(reduce_axes(reduction))
        for kernel, repeats in repeated_kernels(body)
        for reduction in reductions(kernel.value)
        if reduction.attr.kind == "sum" and reduce_terms(reduction)[0].op == "mul"
    )


def folded(view: View) -> View | None:
    """A tensor that is known at compile time, as a table over the dimensions along which it varies."""
    part = view.whole
    value = part.value.expr
    if not value.constant or not value.free <= set(part.axes):
        return None
    if value.op in ("const", "read"):
        return replace(view, work=None)
    varying = [index for index in part.axes if index in value.free]
    inner = (points(reduce_axes(expr)) for expr in walk(value) if expr.op == "reduce")
    if points(varying) * math.prod(inner) > _MAX_FOLDED:
        return None
    table = Tensor.holding("weights", evaluate(value, varying))
    return View.over(part.axes, Scalar(table[tuple(varying)], view.element), None)


class Storage:
    def __init__(self, builder: ModelBuilder) -> None:
        self.builder = builder
        self._values: dict[str, SSAValue] = {}
        self._numbers = itertools.count()
        self._body: list[Statement] | None = None  # inside counted loops
        self._work: Work | None = None  # of what that body holds

    def adopted(self, value: SSAValue, element: str) -> View:
        """A value of the graph, for kernels to read."""
        operand = nn.operand_of(value)
        tensor = replace(self._fresh(operand.shape, operand.element.stored), data=operand.data)
        self._values[tensor.name] = value
        return View.of(tensor, element)

    def readable(self, value: Unstored) -> View:
        """The same tensor, cheap to read any number of times."""
        return value if isinstance(value, View) and value.work is None else self.stored(value)

    def stored(self, value: Unstored) -> View:
        """The same tensor, whole in memory."""
        base = _base(value)
        if value is base and base.tensor is not None:
            return base
        parts = _parts(value)
        values = [part.value.expr for part in parts]
        element = container(base.element)
        if element.bits <= 16 and not all(x.fits(element) for x in values):
            unsigned = container(base.element, is_signed=False)
            element = unsigned if all(x.fits(unsigned) for x in values) else element
        if value is base and base.size <= _MAX_FOLDED and folded(base) is not None:
            known = evaluate(parts[0].value.stored_in(element), parts[0].axes)
            own = values[0].attr.element if values[0].op == "read" and values[0].attr.element.bits < 8 else element
            return View.of(Tensor.holding("weights", known, own), base.element)
        output = self._fresh(base.shape, element)
        self._emit([_kernel(output, part) for part in parts], output, value.work)
        return View.of(output, base.element)

    def in_graph(self, value: Unstored, wanted: Operand) -> SSAValue:
        """As a value of the graph with exactly this type."""
        tensor = value.tensor if isinstance(value, View) else None
        if tensor is not None and tensor.name in self._values:
            found = self._values[tensor.name]
            if nn.operand_of(found).element == wanted.element:
                return self.builder.with_quant(self._shaped(found, wanted.shape), wanted.quant)
        output = self._fresh(wanted.shape, wanted.element.stored)
        return self._layer([_kernel(output, part) for part in _parts(value)], output, value.work or Work(), wanted)

    def repeated(
        self,
        count: int,
        initial: Sequence[Unstored],
        step: Callable[[Expr, Sequence[View]], Sequence[Unstored | None]],
        wanted: Sequence[bool],
        work: Work,
    ) -> list[View]:
        """Carry tensors through `count` steps. A step gives None for one that nothing will read."""
        outer, around = self._body, self._work
        counter = axis(f"step{next(self._numbers)}", count)
        carried = [self._fresh(base.shape, container(base.element)) for base in map(_base, initial)]
        views = [View.of(tensor, _base(value).element) for tensor, value in zip(carried, initial)]
        self._body, self._work = [], around
        written = self._overwrite(carried, step(lift(counter), views))
        used = {
            access.attr.name for kernel in kernels(self._body) for access in live_reads(kernel.value, *kernel.index)
        }
        body: list[Statement] = [
            _kernel(tensor, part)
            for tensor, value, is_wanted in zip(carried, initial, wanted)
            if tensor.name in used or (is_wanted and tensor.name not in written)
            for part in _parts(value)
        ]
        if self._body:
            body += [Steps(counter, tuple(self._body))] if count > 1 else self._body
        self._body, self._work = outer, self._work or work
        if outer is not None:
            outer += body
            return views
        work, self._work = self._work, None
        for element in dict.fromkeys(tensor.element for tensor, is_wanted in zip(carried, wanted) if is_wanted):
            group = [n for n, tensor in enumerate(carried) if wanted[n] and tensor.element == element]
            for n, view in zip(group, self._joined(body, [views[n] for n in group], work)):
                views[n] = view
        return views

    def _overwrite(self, carried: Sequence[Tensor], following: Sequence[Unstored | None]) -> set[str]:
        """End a step, by changing the carried tensors in turn. Gives the names of those that are written whole."""
        last, changed, whole = [], set[str](), set[str]()
        for tensor, value in zip(carried, following, strict=True):
            if value is None:
                continue
            if _base(value).tensor != tensor:
                parts = _parts(value)
                whole.add(tensor.name)
            else:
                parts = list(value.parts) if isinstance(value, Patched) else []
            for part in parts:
                last.append((_kernel(tensor, self._in_time(part, tensor, changed, value.work)), value.work))
                changed.add(tensor.name)
        for kernel, work in last:
            self._emit([kernel], kernel.output, work)
        return whole

    def _in_time(self, part: Part, target: Tensor, changed: set[str], work: Work | None) -> Part:
        """What would read values that are overwritten by then, or by this very part, is computed beforehand."""

        def is_lost(access: Expr) -> bool:
            elsewhere = access.attr.name == target.name and (access.attr, index_of(access)) != (target, part.index)
            return elsewhere or access.attr.name in changed

        def kept(value: Scalar) -> Scalar:
            if not any(map(is_lost, live_reads(value.expr))):
                return value
            own = [index for index in part.axes if index in value.expr.free]
            return self.stored(View.over(own, value, work))[own]

        index = (clamp(kept(Scalar(x, "i32")).expr, x.lo, x.hi) for x in part.index)
        return Part(part.axes, tuple(index), kept(part.value))

    def _joined(self, body: Sequence[Statement], results: Sequence[View], work: Work) -> list[View]:
        """A layer has one result, so several tensors of one type leave it end to end."""
        tensors = [view.tensor for view in results if view.tensor is not None]
        if len(tensors) == 1:
            self._emit(body, tensors[0], work)
            return list(results)
        output = self._fresh((sum(tensor.size for tensor in tensors),), tensors[0].element)
        starts = [0, *itertools.accumulate(tensor.size for tensor in tensors)]
        copies = [assign(i := grid([x.size]), output, [i[0] + start], x.flat[i]) for x, start in zip(tensors, starts)]
        self._emit([*body, *copies], output, work)

        def share(view: View, tensor: Tensor, start: int) -> View:
            return View.of(output, view.element).moved(view.shape, lambda index: [tensor.offset(index) + start])

        return list(map(share, results, tensors, starts))

    def _fresh(self, shape: Shape, element: Element) -> Tensor:
        require_valid(Operand(shape, element))
        return Tensor(f"held{next(self._numbers)}", shape, element)

    def _emit(self, body: Sequence[Statement], output: Tensor, work: Work | None) -> None:
        if self._body is None:
            self._values[output.name] = self._layer(body, output, work or Work(), Operand(output.shape, output.element))
            return
        self._body += body
        if work is not None:
            self._work = work if self._work is None else self._work.then(work)

    def _shaped(self, value: SSAValue, shape: Shape) -> SSAValue:
        """Without its scales, if they follow an axis that the new shape might not have."""
        operand = nn.operand_of(value)
        same = operand.shape == shape or operand.quant is None or operand.quant.axis is None
        return self.builder.reshape(value if same else self.builder.with_quant(value, None), shape)

    def _layer(self, body: Sequence[Statement], output: Tensor, work: Work, result: Operand) -> SSAValue:
        inputs: dict[tuple[str, Shape], str] = {}
        own = {kernel.output.name for kernel in kernels(body)}

        def named(tensor: Tensor) -> Tensor:
            if tensor.name in own:
                return replace(tensor, name=nn.RESULT) if tensor.name == output.name else tensor
            return replace(tensor, name=inputs.setdefault((tensor.name, tensor.shape), nn.input_name(len(inputs))))

        def renamed(expr: Expr) -> Expr:
            if expr.op != "read" or expr.attr.data is not None:
                return expr
            return read(named(expr.attr), index_of(expr), guard_of(expr), outside_of(expr))

        def in_layer(kernel: Kernel) -> list[Kernel]:
            return [replace(kernel.mapped(lambda expr: rewrite(expr, after=renamed)), output=named(kernel.output))]

        body = map_kernels(body, in_layer)
        self.builder.sources = work.sources or self.builder.sources
        layer = LayerOp.of([self._shaped(self._values[name], shape) for name, shape in inputs], type_of(result), body)
        layer.record(operator=work.operator, macs=_macs(body))
        return self.builder.add(layer).results[0]

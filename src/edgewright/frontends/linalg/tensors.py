"""Constants, pointwise arithmetic, and the `tensor` dialect. What only moves data becomes a view where it can."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from edgewright.frontends.linalg import arithmetic
from edgewright.frontends.linalg.literals import decoded
from edgewright.frontends.linalg.program import DYNAMIC, Dense, Op, check
from edgewright.frontends.linalg.scope import Converter, Scope
from edgewright.frontends.linalg.values import Part, Patched, Scalar, Value, View, as_number, as_scalar, is_float, width
from edgewright.ir.elements import u8
from edgewright.ir.kernel import grid
from edgewright.ir.operators.base import Shape, require
from edgewright.ir.scalar import ONE, ZERO, Expr, clamp, const, lift, where
from edgewright.ir.tensors import Tensor

_MAX_PARTS = 256  # kernels in one layer


def _shape(op: Op, given: Sequence[Value] = ()) -> Shape:
    """The result's, with an operand for each free size."""
    sizes = op.result_types[0].sizes
    check(sizes is not None and sizes.count(None) == len(given), "it needs a tensor's type, and each free size of it")
    free = map(as_number, given)
    return tuple(next(free) if size is None else size for size in sizes or ())


def _mixed(op: Op, key: str, given: Iterator[Value]) -> list[Value]:
    found = [next(given, None) if n == DYNAMIC else Scalar(const(n), "index") for n in op.attributes[f"static_{key}"]]
    check(all(value is not None and value.type.element == "index" for value in found), f"its {key} lack an index")
    return [value for value in found if value is not None]


def _constant(scope: Scope, op: Op, _: Sequence[Value]) -> list[Value]:
    value, element = op.attributes["value"], op.result_types[0].element
    if not isinstance(value, Dense):
        fits = is_float(element) or -(1 << width(element) - 1) <= value < 1 << width(element)
        check(fits, f"{value} is not an {element}")
        return [Scalar(Scalar.of(const(value), element).read_as(element != "i1"), element)]
    (values, stored), shape = decoded(value, scope.model.module.resources), _shape(op)
    if not values.shape:
        return [View.uniform(shape, Scalar.of(const(values[()]), value.type.element))]
    return [View.of(Tensor.holding("weights", values, stored), value.type.element)]


def _pointwise(scope: Scope, op: Op, operands: Sequence[Value]) -> Sequence[Value]:
    element, predicate = op.result_types[0].element, op.attributes.get("predicate")
    given = [value if isinstance(value, Scalar) else scope.view(value) for value in operands]
    shapes = {value.shape for value in given if isinstance(value, View)}
    check(len(shapes) <= 1, "its operands have different shapes")
    axes = grid(next(iter(shapes), ()))
    elements = [value if isinstance(value, Scalar) else value[list(map(lift, axes))] for value in given]
    results = arithmetic.computed(op.name, elements, element, predicate)
    if not shapes:
        return results
    if isinstance(given[0], View) and len(given) == 1 and results[0].expr is elements[0].expr and element != "i1":
        whole = given[0].tensor if width(element) == width(given[0].element) else None
        return [replace(given[0], element=element, tensor=whole)]
    return [View.over(axes, result, scope.model.work_of(op)) for result in results]


def _apply(_: Scope, op: Op, operands: Sequence[Value]) -> list[Value]:
    return [Scalar.of(x, "index") for x in op.attributes["map"]([as_scalar(value).signed for value in operands])]


def _blank(shape: Shape, element: str) -> View:
    return replace(View.uniform(shape, Scalar(lift(0, is_float(element)), element)), blank=True)


def _splat(_: Scope, op: Op, operands: Sequence[Value]) -> list[Value]:
    return [View.uniform(_shape(op, operands[1:]), as_scalar(operands[0]))]


def _from_elements(scope: Scope, op: Op, operands: Sequence[Value]) -> list[Value]:
    shape, values = _shape(op), list(map(as_scalar, operands))
    check(
        len(values) == math.prod(shape) and len({x.element for x in values}) == 1, "its elements do not suit its type"
    )
    if all(value.expr.op == "const" for value in values):
        table = Tensor.holding("weights", np.array([x.signed.attr for x in values]).reshape(shape))
        return [View(shape, values[0].element, lambda index: Scalar.of(table[tuple(index)], values[0].element).expr)]
    parts = (Part((), tuple(map(const, index)), value) for index, value in zip(np.ndindex(shape), values))
    return [Patched(_blank(shape, values[0].element), tuple(parts), scope.model.work_of(op))]


def _generated(scope: Scope, op: Op, shape: Shape) -> View:
    axes = grid(shape)
    (value,) = scope.body(op.regions[0], [Scalar(lift(index), "index") for index in axes], ())
    return View.over(axes, as_scalar(value), None)


def _generate(scope: Scope, op: Op, operands: Sequence[Value]) -> list[Value]:
    return [replace(_generated(scope, op, _shape(op, operands)), work=scope.model.work_of(op))]


def _dim(_: Scope, op: Op, operands: Sequence[Value]) -> list[Value]:
    source, number = operands
    check(as_number(number) >= 0, "its dimension is negative")
    return [Scalar(const((source.type.sizes or ())[as_number(number)]), "index")]


def _reshaped(scope: Scope, value: Value, shape: Shape) -> View:
    view = value if isinstance(value, View) else scope.view(value)
    check(math.prod(shape) == view.size, f"{view.type} cannot have the shape {shape}")
    old = view.shape
    if view.tensor is None and [n for n in old if n > 1] == [n for n in shape if n > 1]:

        def source(index: Sequence[Expr]) -> list[Expr]:
            moving = (position for position, extent in zip(index, shape) if extent > 1)
            return [next(moving) if extent > 1 else ZERO for extent in old]

        return view.moved(shape, source)
    if (same := view.whole.value).expr.op == "const":
        return replace(View.uniform(shape, same), blank=view.blank)
    tensor = scope.storage.stored(view).tensor
    assert tensor is not None
    return View.of(replace(tensor, shape=shape), view.element)


def _grouped(op: Op, shape: Sequence[int | None]) -> Shape:
    groups = op.attributes["reassociation"]
    in_order = [d for group in groups for d in group] == list(range(len(shape)))
    check(in_order or not groups, f"{groups} does not group {len(shape)} dimensions")
    return tuple(math.prod(shape[d] or 0 for d in group) for group in groups)


def _collapse(scope: Scope, op: Op, operands: Sequence[Value]) -> list[Value]:
    (source,) = operands
    return [_reshaped(scope, source, _grouped(op, source.type.sizes or ()))]


def _expand(scope: Scope, op: Op, operands: Sequence[Value]) -> list[Value]:
    source, shape = operands[0], _shape(op, operands[1:])
    check(_grouped(op, shape) == source.type.sizes, f"{source.type} cannot be expanded to {shape}")
    return [_reshaped(scope, source, shape)]


def _reshape(scope: Scope, _: Op, operands: Sequence[Value]) -> list[Value]:
    source, sizes = operands[0], scope.view(operands[1])
    return [_reshaped(scope, source, tuple(as_number(sizes[[const(n)]]) for n in range(sizes.size)))]


def _pad(scope: Scope, op: Op, operands: Sequence[Value]) -> list[Value]:
    source, given = scope.view(operands[0]), iter(operands[1:])
    before, after = (list(map(as_number, _mixed(op, side, given))) for side in ("low", "high"))
    shape = tuple(map(sum, zip(source.shape, before, after, strict=True)))
    around, tensor = _generated(scope, op, shape), source.tensor
    check(around.element == source.element, f"{source.type} cannot be padded with {around.element}")
    if tensor is None and source.whole.value.expr.op == "read" and not source.whole.value.expr.constant:
        tensor = scope.storage.stored(source).tensor  # a masked read of memory is what instructions and units take

    def at(index: Sequence[Expr]) -> Expr:
        place, fill = [position - added for position, added in zip(index, before)], around[index]
        if tensor is not None and fill.expr.op == "const" and source.element != "i1" and tensor.element.bits >= 8:
            return tensor.get(*place, outside=fill.stored_in(tensor.element))
        inside = Tensor("", source.shape, u8).inside(place)
        found = source.at(_clamped(place, source.shape))
        return found if inside is ONE else Scalar.of(where(inside, found, fill.expr), source.element).expr

    return [View(shape, source.element, at)]


def _clamped(index: Sequence[Expr], shape: Shape) -> list[Expr]:
    """MLIR leaves an access past the end undefined. Here none leaves its tensor."""
    check(len(index) == len(shape), f"a tensor of rank {len(shape)} is given {len(index)} indices")
    check(all(x.hi >= 0 and x.lo < extent for x, extent in zip(index, shape)), "an index lies outside its tensor")
    return [clamp(position, 0, extent - 1) for position, extent in zip(index, shape)]


class _Slice:
    """A window of a tensor. The small tensor may leave out dimensions of size one."""

    def __init__(self, op: Op, given: Sequence[Value], whole: Shape, small: Sequence[int | None]) -> None:
        rest = iter(given)
        offsets, sizes, strides = (_mixed(op, key, rest) for key in ("offsets", "sizes", "strides"))
        self._sizes, self._strides = list(map(as_number, sizes)), list(map(as_number, strides))
        require(min(self._sizes + self._strides, default=1) >= 1, "its sizes and strides must be positive")
        room = [n - (size - 1) * step for n, size, step in zip(whole, self._sizes, self._strides, strict=True)]
        self._starts = _clamped([as_scalar(offset).signed for offset in offsets], tuple(room))
        self._kept: list[int] = []
        for d, size in enumerate(self._sizes):
            wanted = small[len(self._kept) :]
            if wanted and (wanted[0] == size or (wanted[0] is None and op.attributes["static_sizes"][d] == DYNAMIC)):
                self._kept.append(d)
        self.shape = tuple(self._sizes[d] for d in self._kept)
        suits = len(self.shape) == len(small) and math.prod(self.shape) == math.prod(self._sizes)
        check(suits, f"its sizes {self._sizes} do not suit its type")

    def place(self, index: Sequence[Expr]) -> list[Expr]:
        moving = dict(zip(self._kept, index))
        return [moving.get(d, ZERO) * step + start for d, (start, step) in enumerate(zip(self._starts, self._strides))]


def _extract_slice(scope: Scope, op: Op, operands: Sequence[Value]) -> list[Value]:
    source = scope.view(operands[0])
    window = _Slice(op, operands[1:], source.shape, op.result_types[0].sizes or ())
    return [source.moved(window.shape, window.place)]


def _patched(scope: Scope, op: Op, target: Value, part: Part, small: View | None = None) -> Patched:
    work = (small and small.work) or scope.model.work_of(op)
    check(part.value.element == target.type.element, f"{target.type} cannot hold {part.value.element}")
    if isinstance(target, Patched) and len(target.parts) < _MAX_PARTS:
        return Patched(target.base, (*target.parts, part), target.work.then(work))
    return Patched(scope.view(target), (part,), work)


def _sizes(value: Value) -> Shape:
    return tuple(size or 0 for size in Scope.tensor(value).type.sizes or ())


def _insert_slice(scope: Scope, op: Op, operands: Sequence[Value]) -> list[Value]:
    source, target, *rest = operands
    small = source if isinstance(source, View) else scope.view(source)
    window, part = _Slice(op, rest, _sizes(target), small.shape), small.whole
    return [_patched(scope, op, target, replace(part, index=tuple(window.place(part.index))), small)]


def _extract(scope: Scope, _: Op, operands: Sequence[Value]) -> list[Value]:
    source = scope.view(operands[0])
    return [source[_clamped([as_scalar(value).signed for value in operands[1:]], source.shape)]]


def _insert(scope: Scope, op: Op, operands: Sequence[Value]) -> list[Value]:
    value, target, *index = operands
    place = _clamped([as_scalar(position).signed for position in index], _sizes(target))
    return [_patched(scope, op, target, Part((), tuple(place), as_scalar(value)))]


def _concat(scope: Scope, op: Op, operands: Sequence[Value]) -> list[Value]:
    views, along = list(map(scope.view, operands)), op.attributes["dim"]
    first = views[0]
    check(0 <= along < len(first.shape), f"{first.type} has no dimension {along}")
    parts, start = [], 0
    for view in views:
        others = {(x.element, len(x.shape), x.shape[:along], x.shape[along + 1 :]) for x in (first, view)}
        check(len(others) == 1, f"{first.type} and {view.type} cannot be joined")
        part = view.whole
        parts.append(replace(part, index=tuple(x + start * (d == along) for d, x in enumerate(part.index))))
        start += view.shape[along]
    shape = (*first.shape[:along], start, *first.shape[along + 1 :])
    return [Patched(_blank(shape, first.element), tuple(parts), scope.model.work_of(op))]


CONVERTERS: dict[str, Converter] = {
    **dict.fromkeys(arithmetic.NAMES, _pointwise),
    "arith.constant": _constant,
    "affine.apply": _apply,
    "tensor.empty": lambda _, op, operands: [_blank(_shape(op, operands), op.result_types[0].element)],
    "tensor.splat": _splat,
    "tensor.from_elements": _from_elements,
    "tensor.generate": _generate,
    "tensor.dim": _dim,
    "tensor.cast": lambda scope, _, operands: list(map(scope.view, operands)),
    "tensor.collapse_shape": _collapse,
    "tensor.expand_shape": _expand,
    "tensor.reshape": _reshape,
    "tensor.pad": _pad,
    "tensor.extract_slice": _extract_slice,
    "tensor.insert_slice": _insert_slice,
    "tensor.extract": _extract,
    "tensor.insert": _insert,
    "tensor.concat": _concat,
}

"""Converters for the operators that take parts of a tensor."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import SSAValue

from edgewright.frontends.algebra import Tensor
from edgewright.frontends.algebra.indexing import taken
from edgewright.frontends.algebra.movement import sliced
from edgewright.frontends.importing import NotConstant
from edgewright.frontends.tflite.node import MOVED, Converter, Node, resolve_axis
from edgewright.frontends.tflite.offsets import Term, terms_of
from edgewright.ir import nn
from edgewright.ir.operators import Slice
from edgewright.ir.operators.base import require


@dataclass(frozen=True)
class _Part:
    """The positions kept along one axis. Data may move them by a `start`, or cut them to a `count`."""

    kept: range
    start: Tensor | None = None
    count: Tensor | None = None


def take(node: Node, value: SSAValue, ranges: Sequence[range]) -> SSAValue:
    """The elements at these positions of each dimension."""
    if list(ranges) == [range(extent) for extent in nn.operand_of(value).shape]:
        return value
    starts, steps = tuple(kept.start for kept in ranges), tuple(kept.step if len(kept) > 1 else 1 for kept in ranges)
    return node.apply(Slice(starts, steps, tuple(map(len, ranges))), value)


def _taken(node: Node, parts: Sequence[_Part]) -> Tensor:
    g, x = node.algebra, node.plain(0) if node.known(0) is not None else node.value(0)
    starts = {axis: part.start for axis, part in enumerate(parts) if part.start is not None}
    x = sliced(g, x, {axis: part.kept for axis, part in enumerate(parts) if axis not in starts})
    if starts:
        x = taken(g, x, tuple(len(part.kept) for part in parts), range(len(parts)), starts, True)
    for axis, part in enumerate(parts):
        if part.count is not None:
            count = g.count_of(x)
            require(count is None or count.axis == axis, "two of its result's sizes would depend on data")
            limit = g.cast(part.count, "int32")
            x = g.counted(g.room_of(x), axis, g.map("min", limit, count.value) if count else limit)
    return x


def _from_data(node: Node, position: int, what: str, term: Term) -> Tensor:
    """A size that follows from data becomes a count. One that follows from a small input needs that fixed."""
    if isinstance(problem := node.not_constant(position, what), NotConstant):
        raise problem
    return term.computed(node.algebra)


def _slice(node: Node) -> Tensor:
    g, shape, parts = node.algebra, node.shape(0), []
    for start, size, extent in zip(
        terms_of(node, 1, "start", len(shape)), terms_of(node, 2, "size", len(shape)), shape
    ):
        if start.unknown:
            if size.unknown or size.offset == -1:
                raise node.not_constant(*((2, "size") if size.unknown else (1, "start")))
            require(0 <= size.offset <= extent, f"a slice of {size.offset} does not lie in {list(shape)}")
            parts.append(_Part(range(size.offset), start=start.computed(g)))
            continue
        kept = range(start.offset, extent if size.unknown or size.offset == -1 else start.offset + size.offset)
        require(0 <= kept.start <= kept.stop <= extent, f"a slice from {kept.start} to {kept.stop} is not in {extent}")
        count = _from_data(node, 2, "size", size) if size.unknown else None
        parts.append(
            _Part(kept, count=count if count is None else g.map("where", g.map("less", count, 0), extent, count))
        )
    return _taken(node, parts)


def _strided_part(node: Node, axis: int, begin: Term | None, end: Term | None, stride: int, single: bool) -> _Part:
    """None is a limit that is left open."""
    g, extent, count = node.algebra, node.shape(0)[axis], node.algebra.count_of(node.value(0))
    if count and count.axis == axis:
        from_end = any(limit and not limit.unknown and limit.offset < 0 for limit in (begin, None if single else end))
        require(not from_end and not (begin and begin.unknown), f"axis {axis} varies, so it has no fixed end")
    if begin and begin.unknown:
        length = 1 if single else end.offset - begin.offset if end and end.unknown == begin.unknown else 0
        if not 0 < length <= extent or (stride != 1 and not single):
            raise node.not_constant(1, "begin")
        return _Part(range(length), start=begin.computed(g))
    first = begin.offset if begin else None
    start = range(extent)[first::stride].start
    if single:
        require(first is None or -extent <= first < extent, f"index {first} is outside {extent} element(s)")
        return _Part(range(start, start + 1))
    if not (end and end.unknown):
        last = None if end is None else end.offset + start * node.options("StridedSlice")["offset"]
        return _Part(range(extent)[first:last:stride])
    if stride != 1 or node.options("StridedSlice")["offset"]:
        raise node.not_constant(2, "end")
    stop = g.cast(_from_data(node, 2, "end", end), "int32")
    stop = g.map(
        "where",
        g.map("less", stop, 0),
        g.map("add", stop, count.value if count and count.axis == axis else extent),
        stop,
    )
    return _Part(range(start, extent), count=g.map("sub", stop, start))


def _strided_slice(node: Node) -> Tensor:
    options, shape, begins = node.options("StridedSlice"), node.shape(0), terms_of(node, 1, "begin")
    ends, strides = terms_of(node, 2, "end", len(begins)), node.integers(3, "strides", len(begins))

    def marked(mask: str, entry: int) -> bool:
        return bool(options[f"{mask}_mask"] >> entry & 1)

    ellipses = [entry for entry in range(len(begins)) if marked("ellipsis", entry)]
    indexed = sum(not marked("new_axis", entry) for entry in range(len(begins)) if entry not in ellipses)
    require(len(ellipses) <= 1 and indexed <= len(shape), f"its indices do not suit {list(shape)}")
    parts: list[_Part] = []
    result: list[int] = []
    for entry, (begin, end, stride) in enumerate(zip(begins, ends, strides)):
        if entry in ellipses:
            skipped = shape[len(parts) :][: len(shape) - indexed]
            parts += (_Part(range(extent)) for extent in skipped)
            result += skipped
        elif marked("new_axis", entry):
            result.append(1)
        else:
            require(stride != 0, "a stride is zero")
            single, first = marked("shrink_axis", entry), None if marked("begin", entry) else begin
            require(not (options["offset"] and first and first.unknown), "an offset end needs a constant begin")
            parts.append(_strided_part(node, len(parts), first, None if marked("end", entry) else end, stride, single))
            result += [len(parts[-1].kept)] * (not single)
    rest = shape[len(parts) :]
    return node.algebra.reshape(_taken(node, [*parts, *(_Part(range(extent)) for extent in rest)]), [*result, *rest])


def _pieces(node: Node, position: int, axis: int, sizes: Sequence[int]) -> list[SSAValue]:
    shape = node.shape(position)
    require(min(sizes) >= 0 and sum(sizes) == shape[axis], f"{shape[axis]} element(s) do not split into {list(sizes)}")
    whole = [range(extent) for extent in shape]
    spans = itertools.starmap(range, itertools.pairwise([0, *itertools.accumulate(sizes)]))
    return [take(node, node.value(position), [*whole[:axis], span, *whole[axis + 1 :]]) for span in spans]


def _count(node: Node, kind: str) -> int:
    count, stated = len(node.stored.outputs), node.options(kind)["count"]
    require(stated == count, f"it has {count} result(s), but says {stated}")
    return count


def _split(node: Node) -> list[SSAValue]:
    shape, count = node.shape(1), _count(node, "Split")
    axis = resolve_axis(node.integers(0, "axis", 1)[0], len(shape))
    return _pieces(node, 1, axis, [shape[axis] // count] * count)


def _split_v(node: Node) -> list[SSAValue]:
    shape, sizes = node.shape(0), node.integers(1, "sizes", _count(node, "SplitV"))
    axis = resolve_axis(node.integers(2, "axis", 1)[0], len(shape))
    if sizes.count(-1) == 1:
        sizes[sizes.index(-1)] = shape[axis] - sum(size for size in sizes if size != -1)
    return _pieces(node, 0, axis, sizes)


def _unpack(node: Node) -> list[SSAValue]:
    shape = node.shape(0)
    axis = resolve_axis(node.options("Unpack")["axis"], len(shape))
    pieces = _pieces(node, 0, axis, [1] * _count(node, "Unpack"))
    return [node.builder.reshape(piece, (*shape[:axis], *shape[axis + 1 :])) for piece in pieces]


CONVERTERS = {
    "SLICE": Converter(_slice, MOVED, 3),
    "SPLIT": Converter(_split, MOVED, 2, data=1),
    "SPLIT_V": Converter(_split_v, MOVED, 3),
    "STRIDED_SLICE": Converter(_strided_slice, MOVED, 4),
    "UNPACK": Converter(_unpack, MOVED),
}

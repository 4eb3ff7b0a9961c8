"""Converters for the operators that take parts of a tensor."""

import itertools
from collections.abc import Sequence

from xdsl.ir import SSAValue

from edgewright.frontends.tflite.node import ANY, INDICES, Converter, Node, resolve_axis
from edgewright.ir import nn
from edgewright.ir.operators import Gather, Slice
from edgewright.ir.operators.base import require


def take(node: Node, value: SSAValue, ranges: Sequence[range]) -> SSAValue:
    """The elements at these positions of each dimension."""
    if list(ranges) == [range(extent) for extent in nn.operand_of(value).shape]:
        return value
    starts, steps = tuple(kept.start for kept in ranges), tuple(kept.step if len(kept) > 1 else 1 for kept in ranges)
    return node.apply(Slice(starts, steps, tuple(map(len, ranges))), value)


def _slice(node: Node) -> SSAValue:
    shape = node.shape(0)
    starts, sizes = node.integers(1, "start", len(shape)), node.integers(2, "size", len(shape))
    ranges = [range(start, extent if size == -1 else start + size) for start, size, extent in zip(starts, sizes, shape)]
    inside = all(0 <= kept.start <= kept.stop <= extent for kept, extent in zip(ranges, shape))
    require(inside, f"a slice of {sizes} from {starts} does not lie in {list(shape)}")
    return take(node, node.value(0), ranges)


def _strided_slice(node: Node) -> SSAValue:
    options, shape, begins = node.options("StridedSlice"), node.shape(0), node.integers(1, "begin")
    ends, strides = node.integers(2, "end", len(begins)), node.integers(3, "strides", len(begins))

    def marked(mask: str, entry: int) -> bool:
        return bool(options[f"{mask}_mask"] >> entry & 1)

    ellipses = [entry for entry in range(len(begins)) if marked("ellipsis", entry)]
    indexed = sum(not marked("new_axis", entry) for entry in range(len(begins)) if entry not in ellipses)
    require(len(ellipses) <= 1 and indexed <= len(shape), f"its indices do not suit {list(shape)}")
    ranges: list[range] = []
    result: list[int] = []
    for entry, (begin, end, stride) in enumerate(zip(begins, ends, strides)):
        if entry in ellipses:
            skipped = shape[len(ranges) :][: len(shape) - indexed]
            ranges += map(range, skipped)
            result += skipped
        elif marked("new_axis", entry):
            result.append(1)
        else:
            extent, first = shape[len(ranges)], None if marked("begin", entry) else begin
            require(stride != 0, "a stride is zero")
            start = range(extent)[first::stride].start
            if marked("shrink_axis", entry):
                require(first is None or -extent <= first < extent, f"index {first} is outside {extent} element(s)")
                ranges.append(range(start, start + 1))
            else:
                last = None if marked("end", entry) else start + end if options["offset"] else end
                ranges.append(range(extent)[first:last:stride])
                result.append(len(ranges[-1]))
    rest = shape[len(ranges) :]
    return node.builder.reshape(take(node, node.value(0), [*ranges, *map(range, rest)]), [*result, *rest])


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


def _gather(node: Node) -> SSAValue:
    options, shape, positions = node.options("Gather"), node.shape(0), node.known(1)
    require(options["batch_dims"] == 0, f"batch_dims must be 0, not {options['batch_dims']}")
    require(node.tensor(1).type in (*INDICES, "int16"), f"its positions cannot be {node.tensor(1).type}")
    axis = resolve_axis(options["axis"], len(shape))
    inside = positions is None or bool(((positions >= 0) & (positions < shape[axis])).all())
    require(inside, f"a position lies outside {shape[axis]} element(s)")
    return node.apply(Gather(axis), node.value(0), node.value(1))


CONVERTERS = {
    "GATHER": Converter(_gather, ANY, 2),
    "SLICE": Converter(_slice, ANY, 3),
    "SPLIT": Converter(_split, ANY, 2, data=1),
    "SPLIT_V": Converter(_split_v, ANY, 3),
    "STRIDED_SLICE": Converter(_strided_slice, ANY, 4),
    "UNPACK": Converter(_unpack, ANY),
}

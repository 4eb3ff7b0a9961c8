"""A lowered layer's loops as a nest of accesses."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from edgewright.ir.loops import Code, For, If, Shared, Store, expressions, nested, statements
from edgewright.ir.scalar import Expr, lanes_used
from edgewright.ir.tensors import Tensor, index_of, place_of
from edgewright.locality.nests import Access, Buffer, Loop, Nest
from edgewright.locality.stack import Stack
from edgewright.locality.windows import Around, cycle_of

_Touch = tuple[Tensor, Expr, int]  # an offset, and the bits that each lane takes from there


def nest_of(body: Sequence[Code], buffer_of: Callable[[Tensor], Buffer], stack: Stack) -> Nest:
    """Threads' turns are taken one after another. A mask is taken to hold: what it guards lies outside the buffer."""

    def block(code: Sequence[Code], around: Around) -> Iterator[Access | Loop]:
        straight: list[Code] = []
        for statement in code:
            if not isinstance(statement, For | Shared | If):
                straight.append(statement)
                continue
            yield from stack.among(straight, list(_accesses(straight, around, buffer_of)))
            straight = []
            if isinstance(statement, For):
                yield from loop(statement, around) if statement.start is None else window(statement, around)
            else:
                inside = nested(statement.axes, statement.body) if isinstance(statement, Shared) else statement.body
                yield from block(inside, around)
        yield from stack.among(straight, list(_accesses(straight, around, buffer_of)))

    def loop(statement: For, around: Around) -> Iterator[Loop]:
        trips, phases = around.in_phases(statement.axis, cycle_of(statement))
        if inside := tuple(node for phase in phases for node in block(statement.body, phase)):
            yield Loop(trips, inside)

    def window(statement: For, around: Around) -> Iterator[Access | Loop]:
        inner, share = around.in_window(statement)
        if share and (inside := tuple(block(statement.body, inner))):
            yield Loop(statement.count, inside, share)

    return (stack.saved, *block(body, Around()), stack.saved)


def tensors_in(body: Sequence[Code]) -> list[Tensor]:
    """In order of first use. It leaves index arithmetic alone, which makes it several times as fast as `buffers`."""
    return list(dict.fromkeys(tensor for tensor, _, _ in _touches(list(statements(body)))))


def _touches(code: Sequence[Code]) -> list[_Touch]:
    """In order. A load that is written twice happens once."""
    found: list[_Touch] = []
    seen: set[Expr] = set()

    def visit(expr: Expr) -> None:
        seen.add(expr)
        for arg in expr.args:
            if not arg.plain and arg not in seen:
                visit(arg)
        if expr.op == "read":
            index = index_of(expr)
            found.append((expr.attr, index[0] if len(index) == 1 else place_of(expr)[1], expr.attr.element.bits))
        elif expr.op == "word":
            tensor, element = expr.attr
            found.append((tensor, expr.args[0], 32 // element.bits * tensor.element.bits))

    for statement in code:
        for root in expressions(statement):
            if not root.plain and root not in seen:
                visit(root)
        if isinstance(statement, Store):
            found.append(
                (statement.tensor, statement.offset, 32 if statement.packed else statement.tensor.element.bits)
            )
    return found


def _accesses(code: Sequence[Code], around: Around, buffer_of: Callable[[Tensor], Buffer]) -> Iterator[Access]:
    placed = [(tensor, around.path(index), index.lanes, bits) for tensor, index, bits in _touches(code)]
    # Look-ups into one table share out its range.
    copies, taken = Counter[Tensor](), Counter[Tensor]()
    for tensor, path, lanes, _ in placed:
        if path.spread:
            copies[tensor] += lanes
    for tensor, path, lanes, bits in placed:
        buffer, size, width = buffer_of(tensor), tensor.element.bits / 8, -(-bits // 8)
        strides = tuple([path.steps.get(axis, 0) * size for axis in around.trips])
        if path.spread:
            for _ in range(lanes):
                yield Access(
                    buffer, (path.start + path.spread * taken[tensor] // copies[tensor]) * size, width, strides
                )
                taken[tensor] += 1
            continue
        lane = next((axis for axis in path.steps if axis.op == "lane"), None) if lanes > 1 else None
        used, apart = (1, 0.0) if lane is None else (lanes_used(lane), path.steps[lane] * size)
        if 0 <= apart <= width:
            yield Access(buffer, path.start * size, int((used - 1) * apart) + width, strides)
        else:
            yield from (Access(buffer, path.start * size + n * apart, width, strides) for n in range(used))

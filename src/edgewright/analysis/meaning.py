"""A command's meaning in one normal form, however its description spelled it: an expression for each lane."""

import functools
import itertools
from collections.abc import Iterator, Sequence

from edgewright.describe.instructions import DESTINATION, Command
from edgewright.ir.scalar import Expr, apply, equal, reduce_axes, reduce_terms, where
from edgewright.ir.tensors import Tensor, place_of
from edgewright.ir.traverse import reads, rewrite, substitute


def register(command: Command, name: str) -> Tensor:
    return Tensor(name, (command.registers[name].count,), command.registers[name].element)


def _points(axes: Sequence[Expr]) -> Iterator[dict[Expr, int]]:
    return (dict(zip(axes, point)) for point in itertools.product(*(range(index.extent) for index in axes)))


def _unrolled(root: Expr, destination: Sequence[Expr]) -> Expr:
    """Without reductions, and with each read of the destination replaced by what it holds by now."""

    def visit(expr: Expr) -> Expr | None:
        if expr.op == "reduce":
            combine = functools.partial(apply, "add" if expr.attr.kind == "sum" else expr.attr.kind)
            terms = (substitute(reduce_terms(expr)[0], point) for point in _points(reduce_axes(expr)))
            return functools.reduce(combine, (rewrite(term, visit) for term in terms))
        if expr.op != "read":
            return None
        tensor, offset = place_of(expr)
        position, found = rewrite(offset, visit), destination[0]
        if tensor.name != DESTINATION:
            return tensor.flat[position]
        for lane, value in enumerate(destination):
            found = where(equal(position, lane), value, found)
        return found

    return rewrite(root, visit)


@functools.lru_cache(256)
def lanes_of(command: Command) -> tuple[Expr, ...]:
    """Each element of the destination afterwards, in terms of the flat registers before."""
    lanes = [register(command, DESTINATION)[lane] for lane in range(command.registers[DESTINATION].count)]
    for kernel in command.meaning:
        before = tuple(lanes)
        for point in _points(kernel.axes):
            lane = substitute(kernel.output.offset(kernel.index), point).lo
            lanes[lane] = _unrolled(substitute(kernel.value, point), before)
    return tuple(lanes)


@functools.lru_cache(256)
def inputs_of(command: Command) -> tuple[str, ...]:
    """The registers that a command reads, in its operands' order. A call's arguments are these, then immediates."""
    read = {access.attr.name for access in reads(*lanes_of(command))}
    return tuple(name for name in command.registers if name in read)

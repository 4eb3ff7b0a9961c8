"""Kernels: the one form in which operators and a chip's commands are defined."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from edgewright.ir.elements import u8
from edgewright.ir.pins import Entries
from edgewright.ir.scalar import Expr, Value, axis, equal, lift, where
from edgewright.ir.tensors import Tensor
from edgewright.ir.traverse import reads, reductions, walk

_MAX_CASES = 36


@dataclass(frozen=True)
class Blocking:
    """How a kernel's loops run on a core: a block of `rows` by `columns` registers of `lanes` values each."""

    order: tuple[str, ...]  # the parallel axes, outermost first
    row: str | None = None
    rows: int = 1
    column: str | None = None
    columns: int = 1
    lanes: int = 1
    packed: bool = False  # the lanes share one scalar register
    unroll: tuple[int, ...] = ()  # a factor for each reduction axis
    shared: bool = False  # threads share its outer loops


@dataclass(frozen=True)
class Kernel:
    """`output[index] = value` for every point of `axes`, in any order.

    Writes that collide must agree. The output may be read only at the element that is being written,
    or at elements that the kernel does not write.
    """

    axes: tuple[Expr, ...]
    output: Tensor
    index: tuple[Expr, ...]
    value: Expr
    instruction: str | None = None  # does the multiply-accumulate; chosen by mapping
    blocking: Blocking | None = None  # chosen by planning
    pins: Entries = ()

    @property
    def points(self) -> int:
        return math.prod(index.extent for index in self.axes)

    def mapped(self, change: Callable[[Expr], Expr]) -> Kernel:
        return replace(self, index=tuple(map(change, self.index)), value=change(self.value))


@dataclass(frozen=True)
class Steps:
    """Run `body` for each value of `axis` in turn: a recurrence, or a walk over tiles."""

    axis: Expr
    body: tuple[Kernel | Steps, ...]
    private: tuple[str, ...] = ()  # if there are any, no step depends on another, given its own copy of these tensors
    shared: bool = False  # among threads; chosen by planning
    start: Expr | None = None  # only `count` values from here on, and of those only the ones that the axis has
    count: int = 0

    def turns(self, around: int) -> int:
        """How often its body runs, if it runs `around` times itself. The windows of a walk cover the axis once."""
        return self.axis.extent * (around if self.start is None else 1)


Statement = Kernel | Steps


def assign(axes: Sequence[Expr], output: Tensor, index: Sequence[Value], value: Value) -> Kernel:
    result = lift(value, output.element.real)
    assert result.fits(output.element), f"{output.name} is {output.element}; its value spans {result.lo}..{result.hi}"
    return Kernel(tuple(a for a in axes if a.extent > 1), output, tuple(map(lift, index)), result)


def one_of(case: Expr, values: Sequence[Expr]) -> Expr:
    """Value number `case`. Loops spell such an axis out, so nothing is chosen at run time and the values share work."""
    result = values[-1]
    for number in reversed(range(len(values) - 1)):
        result = where(equal(case, number), values[number], result)
    return result


def case_axis(kernel: Kernel) -> Expr | None:
    """The axis by which a kernel that reduces nothing takes `one_of` a few values."""
    if reductions(kernel.value):
        return None
    tests = {expr.args[0] for expr in walk(kernel.value) if expr.op == "where"}
    return next((index for index in kernel.axes if index.extent <= _MAX_CASES and equal(index, 0) in tests), None)


def grid(shape: Sequence[int], prefix: str = "i") -> tuple[Expr, ...]:
    return tuple(axis(f"{prefix}{dimension}", extent) for dimension, extent in enumerate(shape))


def flat_index(axes: Sequence[Expr]) -> Expr:
    """The number of a point of `axes`, the last moving fastest."""
    return Tensor("", tuple(index.extent for index in axes), u8).offset(axes)


def unflattened(number: Expr, axes: Sequence[Expr]) -> dict[Expr, Expr]:
    """Each axis's value at the point that has this number."""
    values = {}
    for index in reversed(axes):
        values[index], number = number % index.extent, number // index.extent
    return values


def compute(output: Tensor, value: Callable[..., Value]) -> Kernel:
    """The kernel that fills all of `output` from a function of its indices."""
    axes = grid(output.shape)
    return assign(axes, output, axes, value(*map(lift, axes)))


def kernels(body: Sequence[Statement]) -> Iterator[Kernel]:
    for statement in body:
        if isinstance(statement, Steps):
            yield from kernels(statement.body)
        else:
            yield statement


def repeated_kernels(body: Sequence[Statement], repeats: int = 1) -> Iterator[tuple[Kernel, int]]:
    """Each, with the number of times that it runs."""
    for statement in body:
        if isinstance(statement, Steps):
            yield from repeated_kernels(statement.body, statement.turns(repeats))
        else:
            yield statement, repeats


def map_kernels(body: Sequence[Statement], change: Callable[[Kernel], Sequence[Statement]]) -> tuple[Statement, ...]:
    changed: list[Statement] = []
    for statement in body:
        if isinstance(statement, Steps):
            changed.append(replace(statement, body=map_kernels(statement.body, change)))
        else:
            changed.extend(change(statement))
    return tuple(changed)


def tensor_names(body: Sequence[Statement]) -> set[str]:
    written = {kernel.output.name for kernel in kernels(body)}
    return written | {access.attr.name for kernel in kernels(body) for access in reads(kernel.value, *kernel.index)}


def axis_names(kernel: Kernel) -> set[str]:
    """Axes of one name and extent are one axis, so a new one must keep clear of these."""
    return {expr.name for expr in walk(kernel.value, *kernel.index, *kernel.axes) if expr.op == "axis"}


def fresh_name(stem: str, taken: set[str]) -> str:
    """A name outside `taken`, which then holds it too."""
    name = next(name for count in range(len(taken) + 1) if (name := f"{stem}{count or ''}") not in taken)
    taken.add(name)
    return name

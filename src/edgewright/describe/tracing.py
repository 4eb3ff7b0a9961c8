"""Running a command's body once on symbolic values, which leaves its meaning as kernels."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field

from edgewright.describe.fields import Immediate, Reg
from edgewright.describe.symbols import Symbol, Value, unwrap
from edgewright.errors import TargetError
from edgewright.ir import scalar
from edgewright.ir.kernel import Kernel, assign
from edgewright.ir.scalar import Expr, Kind, lift, wrap
from edgewright.ir.tensors import Tensor
from edgewright.ir.traverse import Linear, walk

DESTINATION = "rd"


@dataclass
class Trace:
    axes: list[Expr] = field(default_factory=list)
    kernels: list[Kernel] = field(default_factory=list)
    pj: float | None = None
    cycles: int = 1

    @property
    def points(self) -> int:
        """The size of the loop nest: every axis that the meaning uses."""
        used = set(walk(*(part for kernel in self.kernels for part in (kernel.value, *kernel.index))))
        points = 1
        for index in self.axes:
            points *= index.extent if index in used else 1
        return points


_TRACE: ContextVar[Trace] = ContextVar("trace")


def _current(what: str) -> Trace:
    try:
        return _TRACE.get()
    except LookupError:
        raise TargetError(f"{what} belongs inside the body of a command") from None


def axis(extent: int, lanes: int | None = None) -> Symbol:
    """An index from 0 to `extent` - 1. A core's instruction does all of its `lanes` at once."""
    trace = _current("axis()")
    if not isinstance(extent, int) or not 1 <= extent <= 64:
        raise TargetError(f"an axis of an instruction has a fixed extent from 1 to 64, not {extent!r}")
    if lanes not in (None, extent):
        raise TargetError(f"an instruction has all {extent} lanes; if it takes longer, say so with cost(cycles=…)")
    trace.axes.append(scalar.axis(f"a{len(trace.axes)}", extent))
    return Symbol(trace.axes[-1])


def _axes(axes: Symbol | Sequence[Symbol]) -> list[Expr]:
    listed = unwrap(*axes) if isinstance(axes, list | tuple) else unwrap(axes)
    if not all(index.op == "axis" for index in listed):
        raise TargetError("the first argument is the axis to fold over, as in Sum(k, a[k] * b[k])")
    return listed


def Sum(axes: Symbol | Sequence[Symbol], term: Value) -> Symbol:
    return Symbol(scalar.reduce("sum", _axes(axes), *unwrap(term)))


def Max(axes: Symbol | Sequence[Symbol], term: Value) -> Symbol:
    return Symbol(scalar.reduce("max", _axes(axes), *unwrap(term)))


def cost(*, pj: float | None = None, cycles: int = 1) -> None:
    """Energy for each point of the loop nest, on top of that of any instruction, and the cycles that it takes."""
    trace = _current("cost()")
    if not isinstance(cycles, int) or not 1 <= cycles <= 10_000 or not 0 <= (pj or 0) <= 10_000:
        raise TargetError("cost takes whole cycles from 1 to 10,000, and an energy from 0 to 10,000 pJ")
    trace.pj, trace.cycles = pj, cycles


class _Register:
    def __init__(self, name: str, reg: Reg) -> None:
        self._tensor = Tensor(name, reg.shape, reg.element)

    def _index(self, index: Value | tuple[Value, ...]) -> tuple[Expr, ...]:
        name, shape = self._tensor.name, self._tensor.shape
        parts = index if isinstance(index, tuple) else (index,)
        if len(parts) != len(shape) or not all(isinstance(part, Symbol | int) for part in parts):
            raise TargetError(f"{name} has shape {shape}, so it takes {len(shape)} integer index(es)")
        positions = tuple(map(lift, unwrap(*parts)))
        for position, extent in zip(positions, shape):
            if position.lo < 0 or position.hi >= extent:
                raise TargetError(
                    f"an index of {name} runs from {position.lo} to {position.hi}, outside 0 to {extent - 1}"
                )
        return positions

    def __getitem__(self, index: Value | tuple[Value, ...]) -> Symbol:
        return Symbol(self._tensor[self._index(index)])

    def __setitem__(self, index: Value | tuple[Value, ...], value: Value) -> None:
        trace, tensor, positions = _current("an assignment"), self._tensor, self._index(index)
        if tensor.name != DESTINATION:
            raise TargetError(f"an instruction writes only {DESTINATION}, not {tensor.name}")
        result = lift(unwrap(value)[0], tensor.element.real)
        if result.real != tensor.element.real:
            raise TargetError(f"{tensor.name} holds {tensor.element}, and this value is of the other kind")
        if not result.real and Linear.of(result).terms.get(tensor[positions]) == 1:
            result = wrap(tensor.element, result)  # += wraps
        if not result.fits(tensor.element):
            narrow = f"wrap({tensor.element}, …) or sat({tensor.element}, …)"
            raise TargetError(
                f"the value spans {result.lo} to {result.hi}, more than {tensor.name} holds: use {narrow}"
            )
        axes = [index for index in trace.axes if any(index in position.free for position in positions)]
        if not result.free.issubset(axes) or not all(position.constant for position in positions):
            raise TargetError(f"each element of {tensor.name} needs one value: fold other axes with Sum or Max")
        trace.kernels.append(assign(axes, tensor, positions, result))


def immediate(name: str, operand: Immediate) -> Expr:
    return scalar.var(name, Kind(operand.element.lo, operand.element.hi))


def trace(body: Callable[..., object], operands: Mapping[str, Reg | Immediate]) -> Trace:
    traced = Trace()
    token = _TRACE.set(traced)
    try:
        body(**{n: _Register(n, o) if isinstance(o, Reg) else Symbol(immediate(n, o)) for n, o in operands.items()})
    finally:
        _TRACE.reset(token)
    if not traced.kernels:
        raise TargetError(f"the command writes nothing: assign to an element of {DESTINATION}, as in rd[0] = …")
    return traced

"""Running a command's body once on symbolic values: its axes, assignments, requirements and costs."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from edgewright.describe.checks import insist, is_amount, is_count
from edgewright.describe.fields import Field
from edgewright.describe.symbols import Symbol, Value, unwrap
from edgewright.errors import TargetError
from edgewright.ir import scalar
from edgewright.ir.codes import Coding
from edgewright.ir.elements import Element
from edgewright.ir.kernel import Kernel
from edgewright.ir.scalar import ZERO, Expr, Kind, lift, wrap
from edgewright.ir.traverse import Linear, balanced, live_reads

_MAX_EXTENT = 1 << 24
_TYPICAL_LANES = 4  # by which loops are given to an axis whose lanes are not chosen yet
LAUNCH = scalar.var("launch()", Kind(0, (1 << 32) - 1))


@dataclass(frozen=True)
class Layout:
    """A view of a memory. `offset` is in bytes and `strides` in elements; a masked read keeps inside `bounds`."""

    memory: str
    element: Element
    offset: Expr
    shape: tuple[Expr, ...]
    strides: tuple[Expr, ...]
    bounds: tuple[Expr, ...]
    ring: tuple[Expr, ...] = ()  # the first byte and the size of a buffer in which its addresses wrap
    owner: Expr | None = None  # the engine whose copy of the memory it lies in
    coding: Coding | None = None
    exponent: Expr = ZERO  # of the coding

    @property
    def places(self) -> tuple[Expr, ...]:
        """All that decides which bytes it stands for."""
        owner = [] if self.owner is None else [self.owner]
        return self.offset, *self.shape, *self.strides, *self.bounds, *self.ring, *owner

    def byte_of(self, cell: Expr) -> tuple[Expr, Expr]:
        """Where the element with this number starts: the byte, in its owner's copy of the memory, and the bit."""
        bits = self.element.bits
        byte = self.offset + (cell * (bits // 8) if bits >= 8 else cell * bits >> 3)
        if self.ring:
            first, size = self.ring
            byte = scalar.where(size > 0, first + (byte - first) % scalar.maximum(size, 1), byte)
        return byte, cell * bits & 7


@dataclass(frozen=True)
class Loop:
    """The assignments with these numbers run for each value of `axis` in turn."""

    axis: Expr
    kernels: range


@dataclass(frozen=True)
class Requirement:
    holds: Expr
    reason: str
    origin: str = field(repr=False)


@dataclass
class Trace:
    """An axis's own extent is only a bound: `extents` has it in terms of the fields."""

    extents: dict[Expr, Expr] = field(default_factory=dict)
    lanes: dict[Expr, int] = field(default_factory=dict)
    sized: dict[Expr, Expr] = field(default_factory=dict)  # the lanes that fields give
    drains: dict[Expr, int] = field(default_factory=dict)
    views: dict[Layout, str] = field(default_factory=dict)
    widths: dict[str, int] = field(default_factory=dict)  # of each memory that is used, and its energy
    memory_pj: dict[str, float] = field(default_factory=dict)
    kernels: list[Kernel] = field(default_factory=list)
    requirements: list[Requirement] = field(default_factory=list)
    pj: float | None = None
    extra_pj: float = 0
    cycles: Expr | None = None
    setup: Expr = ZERO
    percent: Expr | None = None
    active: Expr | None = None
    loop: Loop | None = None
    engine: Expr | None = None
    route: tuple[Expr, Expr] | None = None
    payload: Expr = ZERO
    actual: bool = False  # which side `approx` gives
    approximates: bool = False
    pairs: list[tuple[Expr, ...]] = field(default_factory=list)  # the two sides of each `approx`


_TRACE: ContextVar[Trace] = ContextVar("trace")


@contextmanager
def tracing(actual: bool = False) -> Iterator[Trace]:
    token = _TRACE.set(traced := Trace(actual=actual))
    try:
        yield traced
    finally:
        _TRACE.reset(token)


def current(what: str) -> Trace:
    try:
        return _TRACE.get()
    except LookupError:
        raise TargetError(f"{what} belongs inside the body of a command") from None


def field_value(name: str, operand: Field) -> Expr:
    return scalar.var(name, Kind(operand.element.lo, operand.element.hi))


def of_fields(value: object, what: str) -> Expr:
    """A whole number that depends on nothing but the command's fields."""
    (expr,) = unwrap(value)
    insist(not expr.real, f"{what} must be a whole number: divide with // or ceildiv")
    insist(
        not expr.free and not live_reads(expr),
        f"{what} may depend on the command's fields, not on axes or memory: "
        "a setting that an earlier command stores is one more field of this one",
    )
    return expr


def axis(extent: Value, lanes: Value = 1, *, drain: int | None = None) -> Symbol:
    """An index from 0 to `extent` - 1, of which a unit does `lanes` values in one cycle.

    Of those lanes' results, `drain` are finished and stored in one cycle, while the next sums run.
    """
    trace, size = current("axis()"), of_fields(extent, "an axis's extent")
    insist(size.hi >= 1, f"an axis needs a positive extent, not {size.hi}")
    sized = isinstance(lanes, Symbol)
    insist(sized or is_count(lanes, 1, _MAX_EXTENT), f"lanes is a positive whole number, not {lanes!r}")
    index = scalar.axis(f"a{len(trace.extents)}", size.hi if size.op == "const" else min(size.hi + 1, _MAX_EXTENT))
    trace.extents[index], trace.lanes[index] = size, _TYPICAL_LANES if isinstance(lanes, Symbol) else int(lanes)
    if drain is not None:
        insist(is_count(drain, 1, _MAX_EXTENT), f"drain is a positive whole number, not {drain!r}")
        trace.drains[index] = drain
    if sized:
        trace.sized[index] = scalar.maximum(of_fields(lanes, "lanes"), 1)
    return Symbol(index)


def steps(count: Value) -> Iterator[Symbol]:
    """`for t in steps(n):` runs its assignments for each t in turn, so that each may read what the last one wrote."""
    trace, first = current("steps()"), len(current("steps()").kernels)
    insist(trace.loop is None, "a command has one loop of steps")
    (index,) = unwrap(step := axis(count))
    trace.loop = Loop(index, range(first, _MAX_EXTENT))
    yield step
    trace.loop = Loop(index, range(first, len(trace.kernels)))


def _axes(axes: Symbol | Sequence[Symbol]) -> list[Expr]:
    listed = unwrap(*axes) if isinstance(axes, list | tuple) else unwrap(axes)
    folds = all(index.op == "axis" for index in listed)
    insist(folds, "the first argument is the axis to fold over, as in Sum(k, a[k] * b[k])")
    return listed


def Sum(axes: Symbol | Sequence[Symbol], term: Value) -> Symbol:
    return Symbol(scalar.reduce("sum", _axes(axes), *unwrap(term)))


def Max(axes: Symbol | Sequence[Symbol], term: Value) -> Symbol:
    return Symbol(scalar.reduce("max", _axes(axes), *unwrap(term)))


def approx(ideal: Value, actual: Value) -> Symbol:
    """The compiler matches `ideal`, and the simulator computes `actual`. A field that only `actual` uses is a knob."""
    trace = current("approx()")
    trace.approximates = True
    trace.pairs.append(tuple(unwrap(ideal, actual)))
    return Symbol(unwrap(ideal, actual)[trace.actual])


def require(condition: Value, reason: str) -> None:
    """A rule for the fields. The compiler keeps it, and the simulator stops a program that breaks it."""
    trace, caller = current("require()"), sys._getframe(1)
    holds = of_fields(condition, "a requirement")
    insist(isinstance(reason, str), 'require takes a condition and a reason: require(n % 4 == 0, "it reads words")')
    trace.requirements.append(Requirement(holds, reason, f"{Path(caller.f_code.co_filename).name}:{caller.f_lineno}"))


def cost(
    *,
    pj: float | None = None,
    percent: Value | None = None,
    cycles: Value | None = None,
    setup: Value = 0,
    extra_pj: float = 0,
    active: Value | None = None,
) -> None:
    """`percent` of `pj` is for each point of the axes, and `extra_pj` for the command. `setup` cycles come first.

    `cycles` may depend on the data. So may `active`: the points that are worked on, and alone read their factors.
    """
    trace = current("cost()")
    insist(is_amount(pj or 0) and is_amount(extra_pj), "an energy is a plain number of picojoules, 0 or more")
    insist((pj or 0) <= 10_000 and extra_pj <= 1e9, "pj runs from 0 to 10,000, and extra_pj to 1e9")
    trace.pj, trace.extra_pj, trace.setup = pj, extra_pj, of_fields(setup, "setup")
    trace.percent = None if percent is None else scalar.clamp(of_fields(percent, "percent"), 0, 1000)
    trace.cycles, trace.active = (None if given is None else unwrap(given)[0] for given in (cycles, active))
    for amount in (amount for amount in (trace.cycles, trace.active) if amount is not None):
        insist(not amount.real, "cycles and active must be whole numbers: divide with // or ceildiv")
        insist(not amount.free, "cycles and active are for the whole command: fold their axes with Sum or Max")
    insist(trace.setup.hi >= 0 and (trace.cycles is None or trace.cycles.hi >= 1), "cycles are whole and positive")


def stored(value: object, old: Expr, element: Element, name: str) -> tuple[Expr, bool]:
    """What an assignment leaves in an element that held `old`, and whether it adds to that."""
    result = balanced(lift(unwrap(value)[0], element.real))
    insist(result.real == element.real, f"{name} holds {element}, and this value is of the other kind")
    adds = not result.real and Linear.of(result).terms.get(old) == 1
    result = wrap(element, result) if adds else result
    if not result.fits(element):
        narrow = f"wrap({element}, …) or sat({element}, …)"
        raise TargetError(f"the value spans {result.lo} to {result.hi}, more than {name} holds: use {narrow}")
    return result, adds

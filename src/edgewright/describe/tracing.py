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
from edgewright.ir.elements import Element
from edgewright.ir.kernel import Kernel
from edgewright.ir.scalar import ZERO, Expr, Kind, lift, wrap
from edgewright.ir.traverse import Linear, reads

_MAX_EXTENT = 1 << 24


@dataclass(frozen=True)
class Layout:
    """A view of a memory. `offset` is in bytes and `strides` in elements; a masked read keeps inside `bounds`."""

    memory: str
    element: Element
    offset: Expr
    shape: tuple[Expr, ...]
    strides: tuple[Expr, ...]
    bounds: tuple[Expr, ...]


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
    actual: bool = False  # which side `approx` gives
    approximates: bool = False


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
        not expr.free and not reads(expr),
        f"{what} may depend on the command's fields, not on axes or memory: "
        "a setting that an earlier command stores is one more field of this one",
    )
    return expr


def axis(extent: Value, lanes: int = 1) -> Symbol:
    """An index from 0 to `extent` - 1, of which a unit does `lanes` values in one cycle."""
    trace, size = current("axis()"), of_fields(extent, "an axis's extent")
    insist(size.hi >= 1, f"an axis needs a positive extent, not {size.hi}")
    insist(is_count(lanes, 1, _MAX_EXTENT), f"lanes is a positive whole number, not {lanes!r}")
    index = scalar.axis(f"a{len(trace.extents)}", size.hi if size.op == "const" else min(size.hi + 1, _MAX_EXTENT))
    trace.extents[index], trace.lanes[index] = size, lanes
    return Symbol(index)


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
) -> None:
    """`percent` of `pj` is for each point of the axes, and `extra_pj` for the command. `setup` cycles come first."""
    trace = current("cost()")
    insist(is_amount(pj or 0) and is_amount(extra_pj), "an energy is a plain number of picojoules, 0 or more")
    insist((pj or 0) <= 10_000 and extra_pj <= 1e9, "pj runs from 0 to 10,000, and extra_pj to 1e9")
    trace.pj, trace.extra_pj, trace.setup = pj, extra_pj, of_fields(setup, "setup")
    trace.percent = None if percent is None else scalar.clamp(of_fields(percent, "percent"), 0, 1000)
    trace.cycles = None if cycles is None else of_fields(cycles, "cycles")
    insist(trace.setup.hi >= 0 and (trace.cycles is None or trace.cycles.hi >= 1), "cycles are whole and positive")


def stored(value: object, old: Expr, element: Element, name: str) -> tuple[Expr, bool]:
    """What an assignment leaves in an element that held `old`, and whether it adds to that."""
    result = lift(unwrap(value)[0], element.real)
    insist(result.real == element.real, f"{name} holds {element}, and this value is of the other kind")
    adds = not result.real and Linear.of(result).terms.get(old) == 1
    result = wrap(element, result) if adds else result
    if not result.fits(element):
        narrow = f"wrap({element}, …) or sat({element}, …)"
        raise TargetError(f"the value spans {result.lo} to {result.hi}, more than {name} holds: use {narrow}")
    return result, adds

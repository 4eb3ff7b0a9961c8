"""Commands that work on memory. Each choice of a command's `OneOf` fields is one job."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from edgewright.describe.checks import insist
from edgewright.describe.costs import Costs, costs_of, most
from edgewright.describe.engines import Mesh, Pool
from edgewright.describe.fields import Encoding, Field
from edgewright.describe.symbols import Symbol
from edgewright.describe.tracing import LAUNCH, Layout, Loop, Requirement, Trace, field_value, tracing
from edgewright.describe.transports import WINDOW, Extern, Transport
from edgewright.ir.kernel import Kernel, Statement, Steps
from edgewright.ir.scalar import ONE, ZERO, Expr, const, equal
from edgewright.ir.text import to_lines
from edgewright.ir.traverse import substitute, walk

_MAX_VARIANTS = 64


@dataclass(frozen=True, eq=False, repr=False)
class Job:
    """`fields` are those left to fill; `encoding` has the rest. Costs are expressions in the fields."""

    name: str
    unit: str
    lane: str
    origin: str
    function: str | None = None  # for hand-written C, which takes `arguments`: fields' names, or numbers
    arguments: tuple[str | int, ...] = ()
    finishes: bool = False
    fields: Mapping[str, Field] = field(default_factory=dict)
    encoding: Encoding = field(default_factory=lambda: Encoding(0, 0))
    extents: Mapping[Expr, Expr] = field(default_factory=dict)
    lanes: Mapping[Expr, int] = field(default_factory=dict)
    views: Mapping[str, Layout] = field(default_factory=dict)
    kernels: tuple[Kernel, ...] = ()
    requirements: tuple[Requirement, ...] = ()
    cycles: Expr = ZERO
    femtojoules: Expr = ZERO
    traffic: Mapping[str, Expr] = field(default_factory=dict)  # bytes, by memory
    actual: tuple[Kernel, ...] = ()  # what the hardware computes, if it is not `kernels`
    approximations: tuple[tuple[Expr, ...], ...] = ()  # the two sides of each, the inner ones first
    on_data: Costs | None = None  # if they depend on it; the others are then the most that they can be
    loop: Loop | None = None
    sized: Mapping[Expr, Expr] = field(default_factory=dict)  # the lanes that fields give
    drains: Mapping[Expr, int] = field(default_factory=dict)
    engine: Expr | None = None
    route: tuple[Expr, ...] = ()  # the engines at its two ends

    def __repr__(self) -> str:
        views = [(name, view.memory, view.element, view.places, view.exponent) for name, view in self.views.items()]
        rules = [(requirement.holds, requirement.reason) for requirement in self.requirements]
        tables = (
            *self.extents.items(),
            *self.lanes.items(),
            *self.drains.items(),
            *self.traffic.items(),
            *views,
            *rules,
        )
        costs = self.cycles, self.femtojoules, *(self.on_data or ())[:2], *self.sized.items(), self.engine, self.route
        loop = self.loop and (self.loop.axis, self.loop.kernels.start, self.loop.kernels.stop)
        meaning = to_lines([*self.kernels, *self.actual, *costs, loop, *tables])
        call = self.function, self.arguments, self.finishes
        return f"Job{self.name, self.unit, self.lane, call, self.fields, self.encoding, meaning}"

    @property
    def memories(self) -> set[str]:
        return {view.memory for view in self.views.values()}

    @property
    def command(self) -> tuple[str, str]:
        """Its unit, and the name that its variants share."""
        return self.unit, self.name.partition("(")[0]

    @property
    def is_real(self) -> bool:
        """Whether it computes in formats of its own, and not in integers."""
        return any(view.coding for view in self.views.values())

    def value_of(self, name: str) -> Expr:
        return field_value(name, self.fields[name])

    def decoded(self, bits: int) -> tuple[int, ...]:
        """Its fields, from all the bits of a command."""
        parts = ((bits >> operand.bit, operand.element) for operand in self.fields.values())
        return tuple((part - kind.lo) % (1 << kind.bits) + kind.lo for part, kind in parts)

    def encoded(self, values: Sequence[int]) -> int:
        pairs = zip(values, self.fields.values(), strict=True)
        return self.encoding.bits | sum(value << operand.bit & operand.mask for value, operand in pairs)

    def body(self, kernels: Sequence[Kernel]) -> list[Statement]:
        """Its kernels, or others in their places, in its loop."""
        if self.loop is None:
            return list(kernels)
        first, end = self.loop.kernels.start, self.loop.kernels.stop
        return [*kernels[:first], Steps(self.loop.axis, tuple(kernels[first:end])), *kernels[end:]]

    @cached_property
    def free_knobs(self) -> dict[str, Expr]:
        """Those that cost nothing, and so are calibrated for the least error."""
        paid = set(walk(self.cycles, self.femtojoules))
        return {name: knob for name, knob in self.knobs.items() if knob not in paid}

    @cached_property
    def knobs(self) -> dict[str, Expr]:
        """The fields that bear only on its error and its cost."""
        places = (part for v in self.views.values() for part in v.places)
        meant = set(
            walk(*(part for k in self.kernels for part in (k.value, *k.index)), *self.extents.values(), *places)
        )
        used = set(walk(*(kernel.value for kernel in self.actual))) - meant
        return {name: value for name, operand in self.fields.items() if (value := field_value(name, operand)) in used}

    def is_exact(self, knobs: Mapping[Expr, int]) -> bool:
        return all(substitute(actual.value, knobs) is ideal.value for actual, ideal in zip(self.actual, self.kernels))

    @property
    def words(self) -> list[int]:
        """The numbers of the 32-bit words that hold any of its bits."""
        used = self.encoding.mask | sum(operand.mask for operand in self.fields.values())
        return [number for number in range(-(-used.bit_length() // 32)) if used >> 32 * number & 0xFFFF_FFFF]


def placed_fields(operands: Mapping[str, Field], transport: Transport) -> dict[str, Field]:
    """Fields with their positions as bits. Those that came with none go in order, in the first room that fits."""
    taken, placed = transport.reserved | transport.code_field.mask, {}
    limit = transport.bits or WINDOW * 8
    for name, operand in operands.items():
        if operand.position is not None:
            placed[name] = operand = replace(operand, position=transport.bit_of(operand.position))
            insist(operand.bit + operand.element.bits <= limit, f"{name} runs past the command's last bit, {limit - 1}")
            other = next((n for n, o in placed.items() if o.mask & operand.mask and n != name), "the protocol's own")
            insist(not operand.mask & taken, f"the bits of {name} overlap {other}: move it")
            taken |= operand.mask
    taken |= 0 if transport.bits else 0xFFFF_FFFF << transport.start * 8
    bit = transport.fields * 8
    for name, operand in operands.items():
        if operand.position is None:
            width = operand.element.bits
            while taken >> bit & (1 << width) - 1 or (not transport.bits and bit % 32 + width > 32):
                bit += 1
            insist(
                bit + width <= limit, f"the fields take more than the command's {limit} bits: there is none for {name}"
            )
            placed[name] = replace(operand, position=bit)
            bit += width
    return {name: placed[name] for name in operands}


def _check(trace: Trace, engines: Pool | Mesh | None) -> None:
    drawn = LAUNCH in walk(*(kernel.value for kernel in trace.kernels))
    insist(not drawn, "launch() belongs on the actual side of approx(ideal, actual)")
    placing = {index for kernel in trace.kernels for index in kernel.axes}
    insist(placing >= set(trace.drains), "drain= is for an axis of the result, not for one that is folded")
    insist(engines or trace.engine is None, "runs_on() is for a unit with engines=Pool(…) or Mesh(…)")
    owned = trace.sized or any(view.owner is not None for view in trace.views)
    insist(not owned or trace.engine is not None, "say which engine runs it, with runs_on(field)")
    insist(isinstance(engines, Pool) or not trace.sized, "only the engines of a Pool take their lanes from fields")


def _title(value: object) -> str:
    return str(getattr(value, "__name__", value))


def jobs_of(
    body: Callable[..., object], operands: Mapping[str, Field], transport: Transport | Extern, code: int, like: Job,
    engines: Pool | Mesh | None,
) -> Iterator[Job]:  # fmt: skip
    """Trace `body` for each choice of its OneOf fields. `like` has the facts that no tracing is needed for."""
    if isinstance(transport, Transport):
        operands, opcode = placed_fields(operands, transport), transport.code_field
        insist(code in range(opcode.element.hi + 1), f"code runs from 0 to {opcode.element.hi}, not {code!r}")
    else:
        operands, opcode = {n: replace(o, position=32 * k) for k, (n, o) in enumerate(operands.items())}, None
    choices = {name: operand for name, operand in operands.items() if operand.choices}
    fields = {name: operand for name, operand in operands.items() if name not in choices}
    count = math.prod(len(operand.choices) for operand in choices.values())
    insist(count <= _MAX_VARIANTS, f"its OneOf fields make {count} variants, and {_MAX_VARIANTS} is the most")
    given = {name: field_value(name, operand) - operand.origin for name, operand in fields.items()}
    aligned = [
        Requirement(equal(given[name] % operand.align, 0), f"{name} is a multiple of {operand.align}", like.origin)
        for name, operand in fields.items()
        if operand.align > 1
    ]
    for picks in itertools.product(*(operand.choices for operand in choices.values())):
        picked = dict(zip(choices, picks))
        arguments = {name: Symbol(value) for name, value in given.items()} | {n: v for n, (v, _) in picked.items()}
        with tracing() as trace:
            body(**arguments)
        with tracing(actual=True) as real:
            if trace.approximates:
                body(**arguments)
        if any(requirement.holds is const(0) for requirement in trace.requirements):
            continue
        for view in trace.views:
            for name in (part.name for part in walk(view.offset) if part.op == "var"):
                memory = fields[name].points
                insist(memory in (None, view.memory), f"{name} is an address in {memory}, and is used in {view.memory}")
        insist(trace.kernels or like.finishes, "the command writes nothing: assign to an element of a view")
        fixed = [(choices[name], number) for name, (_, number) in picked.items()] + [(opcode, code)] * bool(opcode)
        varying = [f"{name}={_title(value)}" for name, (value, _) in picked.items() if len(choices[name].choices) > 1]
        _check(trace, engines)
        mesh, run = engines if isinstance(engines, Mesh) else None, real if trace.approximates else trace
        bounds = [None if amount is None else most(amount, trace.extents) for amount in (trace.cycles, trace.active)]
        cycles, femtojoules, traffic = costs_of(trace, bounds[0], bounds[1], mesh)
        on_data = costs_of(trace, run.cycles, run.active, mesh) if bounds != [trace.cycles, trace.active] else None
        yield replace(
            like,
            name=f"{like.name}({', '.join(varying)})" if varying else like.name,
            arguments=tuple(picked[name][1] if name in picked else name for name in operands),
            fields=fields,
            encoding=Encoding(sum(f.mask for f, _ in fixed if f), sum(number << f.bit for f, number in fixed if f)),
            extents=trace.extents,
            lanes=trace.lanes,
            views={name: layout for layout, name in trace.views.items()},
            kernels=tuple(trace.kernels),
            requirements=tuple(r for r in (*aligned, *trace.requirements) if r.holds is not ONE),
            cycles=cycles,
            femtojoules=femtojoules,
            traffic=traffic,
            actual=tuple(real.kernels),
            approximations=tuple(real.pairs),
            on_data=on_data,
            loop=trace.loop,
            sized=trace.sized,
            drains=trace.drains,
            engine=trace.engine,
            route=trace.route or (),
        )

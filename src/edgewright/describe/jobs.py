"""Commands that work on memory. Each choice of a command's `OneOf` fields is one job."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from edgewright.describe.checks import insist
from edgewright.describe.fields import Encoding, Field
from edgewright.describe.symbols import Symbol
from edgewright.describe.tracing import Layout, Requirement, Trace, field_value, tracing
from edgewright.describe.transports import WINDOW, Extern, Transport
from edgewright.ir.kernel import Kernel
from edgewright.ir.scalar import ONE, ZERO, Expr, const, equal, maximum
from edgewright.ir.tensors import read
from edgewright.ir.text import to_lines
from edgewright.ir.traverse import reads, substitute, total, walk

_MAX_VARIANTS = 64


@dataclass(frozen=True, eq=False, repr=False)
class Job:
    """`fields` are those left to fill; `encoding` has the rest. Costs are expressions in the fields."""

    name: str
    unit: str
    lane: str
    function: str | None  # for hand-written C, which takes `arguments`: fields' names, or numbers
    arguments: tuple[str | int, ...]
    finishes: bool
    fields: Mapping[str, Field]
    encoding: Encoding
    extents: Mapping[Expr, Expr]
    lanes: Mapping[Expr, int]
    views: Mapping[str, Layout]
    kernels: tuple[Kernel, ...]
    requirements: tuple[Requirement, ...]
    cycles: Expr
    femtojoules: Expr
    traffic: Mapping[str, Expr]  # bytes, by memory
    origin: str = field(compare=False)
    actual: tuple[Kernel, ...] = ()  # what the hardware computes, if it is not `kernels`

    def __repr__(self) -> str:
        views = [(n, v.memory, v.element, v.offset, v.shape, v.strides, v.bounds) for n, v in self.views.items()]
        rules = [(requirement.holds, requirement.reason) for requirement in self.requirements]
        tables = (*self.extents.items(), *self.lanes.items(), *self.traffic.items(), *views, *rules)
        meaning = to_lines([*self.kernels, *self.actual, self.cycles, self.femtojoules, *tables])
        call = self.function, self.arguments, self.finishes
        return f"Job{self.name, self.unit, self.lane, call, self.fields, self.encoding, meaning}"

    @property
    def memories(self) -> set[str]:
        return {view.memory for view in self.views.values()}

    @cached_property
    def knobs(self) -> dict[str, Expr]:
        """The fields that bear only on its error and its cost."""
        places = (part for v in self.views.values() for part in (v.offset, *v.shape, *v.strides, *v.bounds))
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


def _placed(operands: Mapping[str, Field], transport: Transport) -> dict[str, Field]:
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


def _ceil(a: Expr, b: int) -> Expr:
    return (a + (b - 1)) // b


def _product(parts: Sequence[Expr]) -> Expr:
    return math.prod(parts, start=ONE)


def _costs(trace: Trace) -> tuple[Expr, Expr, dict[str, Expr]]:
    """Cycles, femtojoules and traffic. An operand is read each beat, unless the innermost steps leave it alone."""
    memory_of = {name: layout.memory for layout, name in trace.views.items()}
    traffic = dict.fromkeys(trace.widths, ZERO)
    beats = points = ZERO
    for kernel in trace.kernels:
        used = set(walk(kernel.value, *kernel.index))
        nest = {index: _ceil(size, trace.lanes[index]) for index, size in trace.extents.items() if index in used}
        beats += _product(list(nest.values()))
        points += _product([trace.extents[index] for index in nest])
        for access in dict.fromkeys([read(kernel.output, kernel.index), *reads(kernel.value, *kernel.index)]):
            depth = max(
                (n for n, (a, steps) in enumerate(nest.items()) if a in access.free and steps is not ONE), default=0
            )
            counts = [
                trace.extents[a] if a in access.free else nest[a] if n < depth else ONE for n, a in enumerate(nest)
            ]
            traffic[memory_of[access.attr.name]] += _ceil(_product(counts) * access.attr.element.bits, 8)
    for name, moved in traffic.items():
        beats = maximum(beats, _ceil(moved, trace.widths[name]))
    stored = total(moved * round(trace.memory_pj[name] * 1000) for name, moved in traffic.items())
    spent = points * round((trace.pj or 0) * 1e6) // 1000
    energy = (spent if trace.percent is None else spent * trace.percent // 100) + stored + round(trace.extra_pj * 1000)
    return maximum(trace.setup + (beats if trace.cycles is None else trace.cycles), 1), energy, traffic


def _title(value: object) -> str:
    return str(getattr(value, "__name__", value))


def jobs_of(
    body: Callable[..., object], operands: Mapping[str, Field], transport: Transport | Extern, code: int, like: Job
) -> Iterator[Job]:
    """Trace `body` for each choice of its OneOf fields. `like` has the facts that no tracing is needed for."""
    if isinstance(transport, Transport):
        operands, opcode = _placed(operands, transport), transport.code_field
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
        cycles, femtojoules, traffic = _costs(trace)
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
        )

"""What a job is, read from its traced body: a contraction, a copy, a fill, a preset or a map; and each view's part."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Literal

from edgewright.describe.jobs import Job
from edgewright.describe.tracing import Layout
from edgewright.ir.scalar import ONE, ZERO, Expr, const, reduce_axes, reduce_terms, within
from edgewright.ir.tensors import guard_of, index_of, read
from edgewright.ir.traverse import Linear, reads, rewrite, substitute, total, walk
from edgewright.matching.chains import Step, steps_from
from edgewright.matching.refusal import Refused

_MAX_FLAGS = 4


@lru_cache(1 << 14)
def fields_in(root: Expr) -> tuple[Expr, ...]:
    return tuple(expr for expr in walk(root) if expr.op == "var")


@dataclass(frozen=True)
class Lookup:
    """Part of an address comes from a table: `limit` at most, from `bit` up in `entry`, times `scale` elements."""

    entry: Expr
    bit: int
    limit: int
    scale: int


@dataclass(frozen=True, eq=False)
class Access:
    """One use of a view. `index` leaves out what a table adds."""

    read: Expr
    view: Layout
    index: tuple[Expr, ...]
    lookup: Lookup | None

    @staticmethod
    def of(access: Expr, job: Job) -> "Access":
        view, index, lookups = job.views[access.attr.name], [], []
        for position, stride in zip(map(Linear.of, index_of(access)), view.strides):
            index.append(position.part(lambda term: not reads(term), position.offset).expr)
            lookups += [_lookup(term, stride * scale) for term, scale in position.terms.items() if reads(term)]
        if len(lookups) > 1:
            raise Refused("one of its addresses uses more than one table")
        return Access(access, view, tuple(index), lookups[0] if lookups else None)

    @property
    def memory(self) -> str:
        return self.view.memory

    @cached_property
    def first(self) -> tuple[Expr, ...]:
        """The index at which every axis is 0."""
        return tuple(substitute(position, dict.fromkeys(position.free, 0)) for position in self.index)

    @cached_property
    def start(self) -> Expr:
        """The byte that `first` stands for."""
        cell, bits = total(at * stride for at, stride in zip(self.first, self.view.strides)), self.view.element.bits
        return self.view.offset + (cell * (bits // 8) if bits >= 8 else cell * bits // 8)

    def moves(self, index: Expr, dimension: int) -> Expr:
        position = self.index[dimension]
        stepped = substitute(position, {**dict.fromkeys(position.free, 0), index: 1})
        return Linear.of(stepped - self.first[dimension]).expr

    @cached_property
    def strides(self) -> dict[Expr, Expr]:
        """The elements by which one step of each axis moves it."""
        axes = [expr for expr in walk(*self.index) if expr.op == "axis"]
        return {a: total(self.moves(a, d) * stride for d, stride in enumerate(self.view.strides)) for a in axes}


def _lookup(term: Expr, scale: Expr) -> Lookup:
    bit, entry = 0, term
    while entry.op in ("and", "shift", "wrap") and (entry.op == "wrap" or entry.args[1].op == "const"):
        bit, entry = bit + (entry.args[1].lo if entry.op == "shift" else 0), entry.args[0]
    if entry.op != "read" or scale.op != "const" or len(entry.free) != 1:
        raise Refused("a table must be read along one axis, and give an index by a shift and a mask alone")
    return Lookup(entry, bit, term.hi, scale.lo)


@dataclass(frozen=True, eq=False)
class Role:
    """`result = tail(source)`; in a contraction, `tail(Sum(source * weight))`. `settings` hold for the fields."""

    job: Job
    kind: Literal["contraction", "copy", "fill", "preset", "map"]
    result: Access
    axes: tuple[Expr, ...]
    source: Access | None = None
    weight: Expr | None = None
    tail: tuple[Step, ...] = ()
    accumulates: bool = False
    settings: tuple[tuple[Expr, Expr], ...] = ()
    _accesses: dict[Expr, Access] = field(default_factory=dict, init=False)

    def access(self, of: Expr) -> Access:
        if of not in self._accesses:
            self._accesses[of] = Access.of(of, self.job)
        return self._accesses[of]

    @cached_property
    def weights(self) -> Access | None:
        return None if self.weight is None else self.access(operand_reads(self.weight)[0])

    @cached_property
    def accesses(self) -> list[Access]:
        slots = (self.access(step.slot) for step in self.tail if step.slot is not None and step.slot.op == "read")
        return [access for access in (self.result, self.source, self.weights, *slots) if access]

    @cached_property
    def table_axis(self) -> Expr | None:
        return next((index for a in self.accesses if a.lookup for index in a.lookup.entry.free), None)

    @property
    def lane(self) -> tuple[str, str]:
        return self.job.unit, self.job.lane

    @property
    def title(self) -> str:
        return f"{self.job.name} ({self.job.origin})"

    @property
    def keeps_sums(self) -> bool:
        """Whether its tail leaves a value alone unless that overflows."""
        return all(step.operand is None or (step.op in ("min", "max") and step.slot is None) for step in self.tail)

    @property
    def moves_bytes(self) -> bool:
        """Whether it copies and changes nothing."""
        alike = self.source is not None and self.source.view.element.bits == self.result.view.element.bits
        whole = (step.op == "wrap" and step.attr.bits >= self.result.view.element.bits for step in self.tail)
        return self.kind == "copy" and alike and all(whole)


def operand_reads(root: Expr) -> list[Expr]:
    """The reads of data, as opposed to those of tables."""
    return [expr for expr in walk(root, enter=lambda part: part.op != "read") if expr.op == "read"]


def roles_of(job: Job) -> list[Role]:
    """One for each setting of its one-bit fields, and for each order of a product's operands."""
    if len(job.kernels) != 1 or job.loop:
        raise Refused("the compiler uses commands of integers that make one assignment")
    (kernel,) = job.kernels
    if any(access.attr.data for access in reads(kernel.value, *kernel.index)):
        raise Refused("the compiler cannot follow lookup(…): keep it on the actual side of approx(…)")
    outside_addresses = walk(kernel.value, enter=lambda part: part.op != "read")
    flags = [expr for expr in outside_addresses if expr.op == "var" and (expr.lo, expr.hi) == (0, 1)][:_MAX_FLAGS]
    found: list[Role] = []
    refusals = []
    for values in itertools.product((0, 1), repeat=len(flags)):
        settings = dict(zip(flags, map(const, values)))
        result, value = (substitute(expr, settings) for expr in (read(kernel.output, kernel.index), kernel.value))
        try:
            blank = Role(job, "fill", Access.of(result, job), kernel.axes, settings=tuple(settings.items()))
            found += [role for role in _classified(blank, value) if role.accesses]
        except Refused as reason:
            refusals.append(reason)
    if not found:
        raise (
            refusals[0]
            if refusals
            else Refused("a factor is an element of a view, plus or minus fields; these are not")
        )
    return found


def _classified(blank: Role, value: Expr) -> Iterator[Role]:
    old, data = blank.result.read, operand_reads(value)
    folds = [expr for expr in walk(value, enter=lambda part: part.op != "reduce") if expr.op == "reduce"]
    if folds:
        yield from _contractions(blank, value, folds[0])
    elif not data:
        yield replace(blank, settings=(*blank.settings, (value, ZERO)))
    elif old in data:
        yield replace(blank, kind="map", tail=_tail(old, value))
    else:
        source = max(data, key=lambda access: len(access.free))
        copy = replace(blank, kind="copy", source=blank.access(source), tail=_tail(source, value))
        repeats = not source.free >= set(blank.axes)
        yield from [copy] * (not repeats)
        if value is source and guard_of(source) is ONE and repeats:
            yield replace(blank, kind="preset", tail=(Step("add", None, source, value),))


def _contractions(blank: Role, value: Expr, fold: Expr) -> Iterator[Role]:
    (term,) = reduce_terms(fold)
    if fold.attr.kind != "sum" or term.op != "mul" or any(len(operand_reads(side)) != 1 for side in term.args):
        raise Refused("the compiler uses sums of products of two views, and this reduction is of another kind")
    tail = _tail(fold, value)
    adding = [step for step in tail if step.operand is blank.result.read]
    if adding and (
        adding[0].op != "add" or not replace(blank, tail=tuple(s for s in tail if s is not adding[0])).keeps_sums
    ):
        raise Refused("a command that adds to its result may only wrap or saturate the sum")
    for pixel, weight in term.args, term.args[::-1]:
        (source,) = operand_reads(pixel)
        stored = [term for term in Linear.of(weight).terms if reads(term)]
        if Linear.of(pixel).part(lambda term: bool(reads(term))).terms == {source: 1} and len(stored) == 1:
            yield replace(
                blank,
                kind="contraction",
                axes=tuple(dict.fromkeys([*blank.axes, *reduce_axes(fold)])),
                source=blank.access(source),
                weight=weight,
                tail=tuple(step for step in tail if step not in adding),
                accumulates=bool(adding),
                settings=(*blank.settings, (Linear.of(pixel - source).expr, ZERO)),
            )


def _tail(start: Expr, value: Expr) -> tuple[Step, ...]:
    """A shift whose direction follows its amount's sign is taken for its right shift."""
    tested = [expr.args[0] for expr in walk(value) if expr.op == "where"]
    amounts = {e for e in walk(*tested, enter=lambda part: part.op != "read") if e.op in ("var", "read")} - {start}
    value = rewrite(value, lambda expr: within(expr, (0, 31)) if expr in amounts else None)
    steps = steps_from(start, value, lambda operand: start not in walk(operand))
    settable = all(step.operand is None or step.operand.op == "const" or step.slot is not None for step in steps)
    settable &= amounts <= {step.slot for step in steps if step.op == "shift"}
    if (steps[-1].result if steps else start) is not value or not settable or any(s.op == "sub" for s in steps):
        raise Refused(
            "the compiler follows a result through +, *, shift, minimum, maximum, wrap and sat, "
            "each with one number, field or element of a view; this command does something else"
        )
    return tuple(steps)

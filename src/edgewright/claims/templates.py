"""What a command of real values is, read from its traced body."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from edgewright.claims.gates import UNIT, Gates
from edgewright.describe.jobs import Job
from edgewright.ir.scalar import Expr, const, reduce_axes, reduce_terms
from edgewright.ir.tensors import index_of, read
from edgewright.ir.traverse import Linear, live_reads, rewrite, substitute, walk
from edgewright.matching.refusal import Refused
from edgewright.matching.roles import fields_in, operand_reads


@dataclass(frozen=True)
class Synapses:
    """The sum over `term` of `weight` times `source`. With a `table`, that gives each term's place in the source."""

    term: Expr
    weight: Expr
    source: Expr
    table: Expr | None

    @property
    def position(self) -> Expr:
        return self.term if self.table is None else self.table


@dataclass(frozen=True, eq=False)
class Cell:
    """Gates, and what each `unit` makes of its own. `row` counts steps, or rows that do not depend on each other."""

    job: Job
    unit: Expr
    row: Expr | None
    synapses: Mapping[Expr, tuple[Synapses, ...]]  # by gate
    biases: Mapping[Expr, Expr | None]
    outputs: Mapping[str, Expr]  # by view: what is written to it
    written: Mapping[str, Expr]  # and where
    states: Mapping[str, Expr]  # by view: the read of a unit's own last value
    parameters: tuple[Expr, ...]

    @property
    def is_stateful(self) -> bool:
        return bool(self.states or self.fed_back)

    @property
    def fed_back(self) -> dict[str, Synapses]:
        return {
            s.source.attr.name: s for own in self.synapses.values() for s in own if s.source.attr.name in self.outputs
        }

    @property
    def inputs(self) -> dict[str, Synapses]:
        every = (synapses for own in self.synapses.values() for synapses in own)
        return {
            synapses.source.attr.name: synapses for synapses in every if synapses.source.attr.name not in self.outputs
        }


@dataclass(frozen=True, eq=False)
class Whole:
    """Any function from some views to the one that is written last."""

    job: Job
    inputs: tuple[str, ...]
    result: str


def _synapses(factor: Expr, fold: Expr, unit: Expr) -> Synapses:
    (product,), axes = reduce_terms(fold), reduce_axes(fold)
    if factor is not UNIT or product.op != "mul" or len(axes) != 1 or any(side.op != "read" for side in product.args):
        raise Refused("a sum is over one axis, of an element of a view times one of another")
    source, weight = sorted(product.args, key=lambda side: any(at is unit for at in index_of(side)))
    tables = [at for at in index_of(source) if at.op == "read"]
    if unit not in weight.free or (unit in source.free) != bool(tables) or not (tables or axes[0] in index_of(source)):
        raise Refused("its weights are for each unit and term, and its inputs for each term or by a table")
    return Synapses(axes[0], weight, source, tables[0] if tables else None)


def _cell(job: Job) -> Cell:
    first, looped = job.kernels[0], job.loop.axis if job.loop else None
    if any(kernel.axes != first.axes for kernel in job.kernels) or len(first.axes) not in (1, 2 - bool(job.loop)):
        raise Refused("its assignments do not all run over the same units")
    if job.loop and len(job.loop.kernels) != len(job.kernels):
        raise Refused("it assigns outside its steps")
    unit, stored = first.axes[-1], dict[Expr, Expr]()
    for kernel in job.kernels:
        stored[read(kernel.output, kernel.index)] = rewrite(
            kernel.value, lambda e: e if e.op == "reduce" and e not in stored else stored.get(e)
        )
    written = {access.attr.name: access for access in stored}
    if len(written) != len(stored):
        raise Refused("it writes one view in two places")

    def fixed(expr: Expr) -> bool:
        folds = any(part.op == "reduce" for part in walk(expr))
        return not folds and not any(access.attr.name in written for access in live_reads(expr))

    split = Gates(list(stored.values()), fixed)
    synapses = {v: tuple(_synapses(*term, unit) for term in gate.sums) for v, gate in split.gates.items()}
    biases = {v: None if gate.bias is const(0.0) else gate.bias for v, gate in split.gates.items()}
    used = [access for value in split.values for access in operand_reads(value) if access.attr.data is None]
    states = {access.attr.name: access for access in used if access.attr.name in written}
    parameters = tuple(dict.fromkeys(access for access in used if access.attr.name not in written))
    row = looped if job.loop else next(iter(first.axes[:-1]), None)
    cell = Cell(job, unit, row, synapses, biases, dict(zip(written, split.values)), written, states, parameters)
    plain = all(bias is None or bias.op == "read" for bias in biases.values())
    folds = any(part.op == "reduce" for part in walk(*split.values))
    if not synapses or folds or not plain or len(cell.inputs) != 1 or any(row in p.free for p in parameters):
        raise Refused("it is no function of weighted sums of one input, and of its own last results")
    for name, access in (*states.items(), *((name, own.source) for name, own in cell.fed_back.items())):
        last = written[name] if looped is None else substitute(written[name], {looped: looped - 1})
        own = cell.fed_back[name].position if access is not states.get(name) else unit
        alike = all(
            Linear.of(a) == Linear.of(b) for a, b in zip(index_of(substitute(last, {unit: own})), index_of(access))
        )
        if (looped is not None and not alike) or (row is not None and looped is None):
            raise Refused("it reads its results, but not those of the step before")
    return cell


def _whole(job: Job) -> Whole:
    written = [kernel.output.name for kernel in job.kernels]
    inputs = tuple(name for name in job.views if name not in written)
    if job.loop or not inputs or not all(job.views[name].coding for name in (*inputs, written[-1])):
        raise Refused("it has steps, or operands without a format")
    return Whole(job, inputs, written[-1])


@lru_cache(1 << 10)
def templates_of(job: Job) -> tuple[Cell | None, Whole | None]:
    """Raises `Refused` if it is neither."""
    addresses = [fields_in(view.offset) for view in job.views.values()]
    named = [field for own in addresses for field in own]
    if any(len(own) != 1 for own in addresses) or len(set(named)) != len(named) or job.engine is not None:
        raise Refused("each of its views needs an address of its own, in a unit without engines")
    cell: Cell | None
    try:
        cell = _cell(job)
    except Refused:
        if job.loop:
            raise
        cell = None
    try:
        return cell, _whole(job)
    except Refused:
        if cell is None:
            raise
        return cell, None

"""A loop nest steps once a beat. Its stages fetch runs: tables, if addresses come from any, and then operands."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from edgewright.analysis.widths import Use, whole, widths
from edgewright.hardware.plans.runs import Run
from edgewright.ir.scalar import Expr
from edgewright.ir.traverse import walk


class Level(NamedTuple):
    counter: Expr  # of its steps
    step: int
    extent: Expr

    @property
    def is_last(self) -> Expr:
        return self.extent <= self.counter * self.step + self.step


class Fetch(NamedTuple):
    """A run that the innermost levels leave alone is fetched once, and kept until they end."""

    run: Run
    begins: Expr
    ends: Expr


class Total(NamedTuple):
    """A register takes `value` in the beats in which `counts`. `kept` gets the last one of a block."""

    register: Expr
    value: Expr
    counts: Expr
    kept: Expr | None = None


@dataclass(frozen=True)
class Nest:
    ends_block: Expr
    levels: tuple[Level, ...] = ()
    products: tuple[tuple[Expr, Expr, Expr], ...] = ()  # a register, which holds a counter times a factor
    stages: tuple[tuple[Fetch, ...], ...] = ()
    totals: tuple[Total, ...] = ()
    stores: tuple[Run, ...] = ()
    sums: frozenset[Expr] = frozenset()  # the registers of sums that it reads
    overlap: tuple[Expr, ...] = ()  # if it reads its own results: the ends of what a beat reads, and of what it writes

    @property
    def fetches(self) -> list[Fetch]:
        return [fetch for stage in self.stages for fetch in stage]

    def uses(self) -> Iterator[tuple[int, Use]]:
        """What is needed, and after how many stages."""
        last = len(self.stages)
        yield from ((0, whole(part)) for level in self.levels for part in (level.counter, level.is_last))
        runs = [(number, fetch.run) for number, stage in enumerate(self.stages) for fetch in stage]
        for number, run in (*runs, *((last, run) for run in self.stores)):
            yield from ((number, whole(part)) for part in (run.strays, *(member.wanted for member in run.members)))
            yield number, (run.address, run.address_bits)
        for number, stage in enumerate(self.stages):
            yield from ((number + late, whole(f.ends if late else f.begins)) for f in stage for late in (0, 1))
        yield from ((last, (member.value, run.element.bits)) for run in self.stores for member in run.members)
        yield from ((last, whole(part)) for own in self.totals for part in own[:3])
        yield last, whole(self.ends_block)
        yield from ((last - 1, whole(end)) for end in self.overlap)

    @functools.cached_property
    def known_after(self) -> dict[Expr, int]:
        """The number of stages after which each value is known. One that the fields alone decide has -1."""
        last = len(self.stages)
        found = {level.counter: 0 for level in self.levels} | {product: 0 for product, _, _ in self.products}
        for number, stage in enumerate(self.stages):
            found |= {member.value: number + 1 for fetch in stage for member in fetch.run.members}
        for expr in walk(*(expr for _, (expr, _) in self.uses())):
            own = last if expr in self.sums else -1
            found.setdefault(expr, max((found[arg] for arg in expr.args), default=own))
        return found

    def is_multiplier(self, expr: Expr) -> bool:
        """Whether it multiplies data, and so can share its multiplier with another command's."""
        return is_product(expr) and self.known_after[expr] == len(self.stages)


def is_product(expr: Expr) -> bool:
    return expr.op == "mul" and not any(arg.op == "const" for arg in expr.args)


def needed_bits(nests: Sequence[Nest], more: Sequence[Use] = ()) -> dict[Expr, int]:
    """With those of the steps by which their products grow."""
    uses = [*(use for nest in nests for _, use in nest.uses()), *more]
    found = widths(uses)
    steps = ((factor, found.get(product, 1)) for nest in nests for product, _, factor in nest.products)
    return widths([*uses, *steps])

"""The ways to run one kernel's reduction: each instruction that suits it, with each staging of its input."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from edgewright.analysis.dots import Dot
from edgewright.ir.kernel import Kernel, Statement, Steps, kernels
from edgewright.ir.scalar import ONE, Expr, reduce, reduce_axes, reduce_terms
from edgewright.ir.tensors import guard_of
from edgewright.ir.traverse import live_reads, reductions, substitute
from edgewright.mapping.products import Products, Refusal, bind
from edgewright.mapping.staging import Scratch, Staging, can_stage, stage, stagings
from edgewright.schedule.plan import plan
from edgewright.schedule.prices import Cost
from edgewright.schedule.site import Site


@dataclass(frozen=True)
class Candidate:
    title: str
    body: tuple[Statement, ...]
    cost: Cost
    scratch: int  # bytes

    @staticmethod
    def of(title: str, body: Sequence[Statement], site: Site, repeats: int) -> "Candidate":
        """All that it writes before its last kernel is scratch, but for what that writes."""
        written = {kernel.output.name: kernel.output.nbytes for kernel in kernels(body)}
        del written[list(kernels(body))[-1].output.name]
        return Candidate(title, tuple(body), plan(body, site, repeats)[1], sum(written.values()))


def in_tiles(axes: Sequence[Expr], body: Sequence[Statement]) -> tuple[Statement, ...]:
    """Steps that do not depend on each other, as all that the body writes but its last result is its own."""
    *scratch, result = (kernel.output.name for kernel in kernels(body))
    private = tuple(name for name in dict.fromkeys(scratch) if name != result)
    for index in reversed(axes):
        body = (Steps(index, tuple(body), private),) if index.extent > 1 else body
    return tuple(body)


class Search:
    """For a kernel whose one reduction reads one tensor. `refusals` gains a reason for each instruction left out."""

    def __init__(
        self, kernel: Kernel, site: Site, scratch_name: str, refusals: dict[Dot, Refusal], repeats: int
    ) -> None:
        self.kernel, self.site, self.scratch_name, self.refusals = kernel, site, scratch_name, refusals
        self.repeats = repeats
        (self.reduction,) = reductions(kernel.value)
        (self.access,) = live_reads(self.reduction)
        self.products = Products.of(self.reduction)

    def candidates(self, copying: bool = True) -> Iterator[Candidate]:
        for dot, scratch in self._instructions():
            as_stored = (scratch.element, scratch.lift) == (self.access.attr.element, 0)
            if as_stored:
                yield from self._candidate(dot, None, self.access, 0)
            packed = dot is not None and dot.depth > 1
            if not copying or not can_stage(self.access) or (guard_of(self.access) is ONE and not packed):
                continue
            # Different stagings often come to the same copy.
            copies: dict[tuple[Kernel, Expr], Staging] = {}
            for staging in stagings(self.kernel, self.access, self.reduction):
                copies.setdefault(stage(self.kernel, self.access, self.reduction, staging, scratch), staging)
            for (copy, source), staging in copies.items():
                yield from self._candidate(dot, (staging, copy), source, scratch.lift)

    def _instructions(self) -> Iterator[tuple[Dot | None, Scratch]]:
        """None is plain arithmetic. Of instructions that are as wide and as fast, one is enough."""
        yield None, Scratch(self.scratch_name, self.access.attr.element)
        if self.products is None:
            return
        best: dict[tuple[int, ...], tuple[Dot, Scratch]] = {}
        for dot in self.site.repertoire.dots.values():
            storage = self.products.storage_for(dot, self.site)
            if isinstance(storage, Refusal):
                self.refusals.setdefault(dot, storage)
                continue
            scratch = Scratch(self.scratch_name, *storage, slack=dot.depth - 1)
            speed = dot.lanes, dot.depth, dot.width, dot.accumulates, dot.command.cycles
            if speed not in best or abs(scratch.lift) < abs(best[speed][1].lift):
                best[speed] = dot, scratch
        yield from best.values()

    def _reduced(self, source: Expr, lift: int) -> Expr:
        if self.products:
            return self.products.with_input(source, lift)
        kind, _, ordered = self.reduction.attr
        terms = (substitute(term, {self.access: source}) for term in reduce_terms(self.reduction))
        return reduce(kind, reduce_axes(self.reduction), *terms, ordered=ordered)

    def _candidate(
        self, dot: Dot | None, staged: tuple[Staging, Kernel] | None, source: Expr, lift: int
    ) -> Iterator[Candidate]:
        tile, copies = (staged[0].tile, staged[1:]) if staged else ((), ())
        value = substitute(self.kernel.value, {self.reduction: self._reduced(source, lift)})
        main = replace(self.kernel, axes=tuple(index for index in self.kernel.axes if index not in tile), value=value)
        if dot is not None:
            bound = bind(main, dot, self.site, has_slack=staged is not None)
            if isinstance(bound, Refusal):
                self.refusals.setdefault(dot, bound)
                return
            main = bound
        title = f"{dot.name if dot else 'plain arithmetic'}, {staged[0] if staged else 'input read in place'}"
        yield Candidate.of(title, in_tiles(tile, (*copies, main)), self.site, self.repeats)

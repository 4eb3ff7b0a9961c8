"""The ways to run one kernel's reduction: each instruction that suits it, with each staging of its input."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from edgewright.analysis.dots import Dot
from edgewright.ir.kernel import Kernel, Statement, Steps, kernels
from edgewright.ir.pins import PinRefused, Pins
from edgewright.ir.scalar import ONE, Expr, reduce, reduce_axes, reduce_terms
from edgewright.ir.tensors import guard_of
from edgewright.ir.traverse import live_reads, reductions, substitute
from edgewright.mapping.products import Products, Refusal, bind
from edgewright.mapping.staging import Scratch, Staging, can_stage, stage, stagings
from edgewright.schedule.plan import plan
from edgewright.schedule.prices import Cost
from edgewright.schedule.site import Site

PLAIN = "plain arithmetic"


@dataclass(frozen=True)
class Candidate:
    method: str  # the instruction or the algorithm
    manner: str  # how it takes its input
    body: tuple[Statement, ...]
    cost: Cost
    scratch: int  # bytes
    layout: str = "direct"  # of its input, as a schedule names it

    @property
    def title(self) -> str:
        return ", ".join(filter(None, (self.method, self.manner)))

    @staticmethod
    def of(method: str, manner: str, body: Sequence[Statement], site: Site, repeats: int) -> "Candidate":
        """All that it writes before its last kernel is scratch, but for what that writes."""
        written = {kernel.output.name: kernel.output.nbytes for kernel in kernels(body)}
        del written[list(kernels(body))[-1].output.name]
        layout = "copied" if written else "direct"
        return Candidate(method, manner, tuple(body), plan(body, site, repeats)[1], sum(written.values()), layout)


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
        pins = Pins.of(self.kernel.pins)
        for dot, scratch in self._instructions():
            as_stored = (scratch.element, scratch.lift) == (self.access.attr.element, 0)
            if as_stored:
                yield from self._candidate(dot, None, self.access, 0)
            packed = dot is not None and dot.depth > 1
            if (
                not copying
                or not can_stage(self.access)
                or (guard_of(self.access) is ONE and not packed and not pins.layout)
            ):
                continue
            # Different stagings often come to the same copy.
            copies: dict[tuple[Kernel, Expr], Staging] = {}
            for staging in stagings(self.kernel, self.access, self.reduction):
                if pins.layout in ("copied", "gathered") and staging.gathered != (pins.layout == "gathered"):
                    continue
                copies.setdefault(stage(self.kernel, self.access, self.reduction, staging, scratch), staging)
            for (copy, source), staging in copies.items():
                yield from self._candidate(dot, (staging, copy), source, scratch.lift)

    def _instructions(self) -> Iterator[tuple[Dot | None, Scratch]]:
        """None is plain arithmetic. Of instructions that are as wide and as fast, one is enough."""
        yield None, Scratch(self.scratch_name, self.access.attr.element)
        if self.products is None:
            return
        best: dict[tuple[int, ...], tuple[Dot, Scratch]] = {}
        pinned = Pins.of(self.kernel.pins).method
        for dot in self.site.repertoire.dots.values():
            storage = self.products.storage_for(dot, self.site)
            if dot.lanes > 1 < dot.depth and self.kernel.axes and self.kernel.axes[-1] in self.access.free:
                storage = Refusal("its lanes would each need their own input")
            if isinstance(storage, Refusal):
                self.refusals.setdefault(dot, storage)
                continue
            scratch = Scratch(self.scratch_name, *storage, slack=dot.depth - 1)
            speed = dot.lanes, dot.depth, dot.width, dot.accumulates, dot.command.cycles, dot.name == pinned
            if speed not in best or abs(scratch.lift) < abs(best[speed][1].lift):
                best[speed] = dot, scratch
        # Narrower registers are of use only for what the widest would leave ragged.
        widest = max((dot.lanes for dot, _ in best.values()), default=1)
        ragged = not self.kernel.axes or self.kernel.axes[-1].extent % widest
        yield from (pair for pair in best.values() if ragged or pinned or pair[0].lanes == widest)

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
        manner = str(staged[0]) if staged else "input read in place"
        body = in_tiles(tile, (*copies, main))
        try:
            found = Candidate.of(dot.name if dot else PLAIN, manner, body, self.site, self.repeats)
        except PinRefused:  # another way may have room for the pinned block
            return
        yield replace(found, layout="gathered") if staged and staged[0].gathered else found

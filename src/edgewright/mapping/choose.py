"""The `map` stage: for each reduction, the instruction and the staging with the fewest estimated cycles."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from edgewright.analysis.dots import Dot
from edgewright.analysis.instructions import Repertoire
from edgewright.analysis.overlap import may_overwrite
from edgewright.ir import nn
from edgewright.ir.graph import module_fact
from edgewright.ir.kernel import Kernel, Statement, fresh_name, map_kernels, repeated_kernels, tensor_names
from edgewright.ir.layers import LayerOp
from edgewright.ir.naming import first_source
from edgewright.ir.pins import pinned_on
from edgewright.ir.scalar import Expr
from edgewright.ir.traverse import live_reads, reductions
from edgewright.mapping.candidates import PLAIN, Candidate, Search
from edgewright.mapping.hoisting import hoisted
from edgewright.mapping.pinned import allowed_by_pins
from edgewright.mapping.products import Refusal
from edgewright.mapping.sparse import without_zeros
from edgewright.mapping.spreading import over_lanes
from edgewright.mapping.staging import in_strips
from edgewright.mapping.winograd_search import by_winograd
from edgewright.schedule.allocate import gaps, live_bytes, tensor_buffers
from edgewright.schedule.prices import DEAR, Cost
from edgewright.schedule.site import Site, sites

# Some scratch is free: what stays in a native core's caches, and on a small core, what the peak leaves unused.
_NATIVE_FREE, _NATIVE_MOST = 96 << 10, 4 << 20
_ROUNDING = 16  # bytes that alignment may take
_STRIP_WIDTHS = (240, 60, 12)
_WORTH_STRIPS = 1.02  # times the cost without a thought for scratch
_RUNNERS_UP = 4
_SEARCH_MEMORY = 0.05  # in price, as a share of the cycles


class Room(NamedTuple):
    """Bytes of scratch. Those past `free` have their price."""

    free: int
    most: int


@dataclass(frozen=True)
class MapToInstructions(ModulePass):
    """Bind reductions to instructions. Each layer records its choices, and the refused alternatives."""

    name = "map"
    repertoire: Repertoire
    budgeted: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        buffers, limit = tensor_buffers(op)[1], module_fact(op, "arena_limit", None)
        unused, allowed = gaps(buffers, 8), gaps(buffers, 8, limit)
        if self.budgeted:  # a budget is met by trying again, so every free byte may be risked
            allowed = [limit - live for live in (*live_bytes(buffers), 0)]
        for time, (layer, site) in enumerate(sites(op, self.repertoire)):
            time = min(time, len(unused) - 1)
            most = (
                _NATIVE_MOST
                if limit is None
                else max(allowed[time] - layer.fact("line_bytes", 0) - _ROUNDING, 0) // site.threads
            )
            room = Room(min(_NATIVE_FREE if site.core.isa == "native" else unused[time] - _ROUNDING, most), most)
            with pinned_on(first_source(layer)):
                _map_layer(layer, Mapper(site, room, tensor_names(layer.body), rewrites=True))


def _have_one_input(found: Sequence[Expr]) -> bool:
    return bool(found) and len(live_reads(*found)) == 1


def _map_layer(layer: LayerOp, mapper: "Mapper") -> None:
    body, told = layer.body, []
    spare = (mapper.room.free if mapper.site.core.simulated else mapper.room.most) // 2
    free = not layer.fact("pins", ())
    if free and mapper.site.core.vectors and mapper.site.prices.code < DEAR and (found := hoisted(body, spare)):
        (body, taken), told = found, ["the inputs' products for all steps at once"]
        mapper.room = Room(*(max(size - taken, 0) for size in mapper.room))
    layer.body = mapper.map_all(body)
    nn.tell(layer, "chosen", [*told, *mapper.chosen])
    nn.tell(layer, "refused", mapper.refused)


@dataclass
class Choice:
    """The ways to run one kernel, the best first."""

    candidates: list[Candidate]
    refusals: dict[Dot, Refusal] = field(default_factory=dict)


class Mapper:
    """With `rewrites`, it also tries other algorithms, which a tile of a kernel on a cluster cannot take."""

    def __init__(self, site: Site, room: Room, names: set[str], rewrites: bool = False) -> None:
        self.site, self.room, self.names, self.rewrites = site, room, names, rewrites
        self.chosen: list[str] = []
        self.refused: list[str] = []

    def map_all(self, body: Sequence[Statement]) -> tuple[Statement, ...]:
        found = [(kernel, self.choice(kernel, repeats)) for kernel, repeats in repeated_kernels(body)]
        choices = [choice for _, choice in found if choice]
        picks = self.within_room([[self._variant(choice), *choice.candidates] for choice in choices])
        for choice, best in zip(choices, picks):
            self._explain(best, choice)
        bodies = iter(picks)
        mapped = iter([next(bodies).body if choice else (kernel,) for kernel, choice in found])
        return map_kernels(body, lambda _: next(mapped))

    def price(self, candidate: Candidate) -> float:
        prices = self.site.prices
        return prices.of(candidate.cost) + prices.scratch * max(candidate.scratch - self.room.free, 0)

    def _variant(self, choice: Choice) -> Candidate:
        """A search measures only time, so it is offered nothing that takes much more memory than the best."""
        best = choice.candidates[0]
        most = self.price(best) - best.cost.cycles * (1 - _SEARCH_MEMORY)
        offered = [other for other in choice.candidates if self.price(other) - other.cost.cycles <= most]
        return offered[min(self.site.variant[0], len(offered) - 1)]

    def within_room(self, options: Sequence[Sequence[Candidate]]) -> list[Candidate]:
        """The first of each, unless together they take too much: then those give way that lose least by it."""
        picks = [candidates[0] for candidates in options]
        while (excess := sum(pick.scratch for pick in picks) - self.room.most) > 0:
            smaller = [
                ((self.price(other) - self.price(pick)) / min(pick.scratch - other.scratch, excess), n, other)
                for n, (pick, candidates) in enumerate(zip(picks, options))
                for other in candidates
                if other.scratch < pick.scratch
            ]
            if not smaller:
                break
            _, number, other = min(smaller, key=lambda move: move[0])
            picks[number] = other
        return picks

    def choice(self, kernel: Kernel, repeats: int) -> Choice | None:
        """None if there is only the kernel as it is."""
        if not (found := reductions(kernel.value)):
            return None
        choice = Choice([])
        if _have_one_input(found):
            choice.candidates += self._search(kernel, self._name("tile"), choice, repeats)
            quickest = min((self.site.prices.of(candidate.cost) for candidate in choice.candidates), default=math.inf)
            fitting = (self.price(c) for c in choice.candidates if c.scratch <= self.room.most)
            if min(fitting, default=math.inf) > _WORTH_STRIPS * quickest and not kernel.pins:
                choice.candidates += self._in_strips(kernel, choice, repeats)
        if self.rewrites:
            others = [*self._rewritten(kernel, choice.candidates, repeats)]
            if others and not choice.candidates:
                choice.candidates.append(Candidate.of(PLAIN, "", [kernel], self.site, repeats))
            choice.candidates += others
        choice.candidates.sort(key=self.price)
        if kernel.pins:
            plain = choice.candidates or [Candidate.of(PLAIN, "", [kernel], self.site, repeats)]
            choice.candidates = allowed_by_pins(kernel, plain, choice.refusals, self.room.most)
        return choice if choice.candidates else None

    def _name(self, stem: str) -> str:
        return fresh_name(stem, self.names)

    def _search(self, kernel: Kernel, scratch_name: str, choice: Choice, repeats: int) -> list[Candidate]:
        return list(Search(kernel, self.site, scratch_name, choice.refusals, repeats).candidates())

    def _rewritten(self, kernel: Kernel, direct: Sequence[Candidate], repeats: int) -> Iterator[Candidate]:
        """None of them may stop the result from taking an input's place."""
        others = [*over_lanes(kernel, self.site, self._name, repeats)]
        if direct:
            best = min(direct, key=self.price)
            others += by_winograd(kernel, self.site, self._name, repeats, best, self.price, self.room.most)
            others += without_zeros(sorted(direct, key=self.price), self.site, repeats)
        inputs = {access.attr.name for access in live_reads(kernel.value) if others}
        shared = [name for name in inputs if kernel.output.name == nn.RESULT and may_overwrite([kernel], name)]
        for other in others:
            if self.site.core.isa == "native" or all(may_overwrite(other.body, name) for name in shared):
                yield other

    def _in_strips(self, kernel: Kernel, choice: Choice, repeats: int) -> Iterator[Candidate]:
        (access,) = live_reads(*reductions(kernel.value))
        pixels = [index for index in kernel.axes[:-1] if index in access.free]
        names = self._name("strip"), self._name("strip")
        for width in (width for width in _STRIP_WIDTHS if pixels and pixels[-1].extent > width):
            strips = list(zip(in_strips(kernel, pixels[-1], width), names))
            if not all(_have_one_input(reductions(part.value)) for part, _ in strips):  # one may lie wholly in padding
                continue
            ranked = [sorted(self._search(part, name, choice, repeats), key=self.price) for part, name in strips]
            parts = self.within_room(ranked)
            body = tuple(statement for part in parts for statement in part.body)
            cost = functools.reduce(Cost.plus, (part.cost for part in parts))
            yield Candidate(
                parts[0].method,
                f"{parts[0].manner}, in strips of {width}",
                body,
                cost,
                sum(part.scratch for part in parts),
            )

    def _explain(self, best: Candidate, choice: Choice) -> None:
        self.chosen.append(f"{best.title}: about {best.cost.cycles:,.0f} cycles")
        for other in sorted(choice.candidates, key=lambda candidate: candidate.cost.cycles)[:_RUNNERS_UP]:
            cycles = f"about {other.cost.cycles:,.0f} cycles"
            if other.scratch > max(self.room.most, best.scratch):
                self.refused.append(
                    f"{other.title}: {other.scratch:,} bytes of scratch, and {self.room.most:,} allowed"
                )
            elif other.cost.cycles < best.cost.cycles:
                flash = other.cost.flash - best.cost.flash + round(4 * (other.cost.code - best.cost.code))
                more = f"{other.scratch - best.scratch:+,} bytes of scratch and {flash:+,} of flash"
                self.refused.append(f"{other.title}: {cycles}, but {more}")
            elif other is not best:
                self.refused.append(f"{other.title}: {cycles}")
        for dot, refusal in choice.refusals.items():
            if not any(candidate.method == dot.name for candidate in choice.candidates):
                self.refused.append(f"{dot.name} ({dot.command.origin}): {refusal.reason}")

"""The `map` stage: for each reduction, the instruction and the staging with the fewest estimated cycles."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from edgewright.analysis.instructions import Dot, Repertoire
from edgewright.ir import nn
from edgewright.ir.kernel import Kernel, Statement, fresh_name, map_kernels, tensor_names
from edgewright.ir.traverse import live_reads, reductions
from edgewright.mapping.candidates import Candidate, Search
from edgewright.mapping.products import Refusal
from edgewright.mapping.staging import in_strips
from edgewright.schedule.site import Site, sites

# Scratch is bounded by the cache on a native core, and by a share of the layer's own tensors on a small one.
_NATIVE_SCRATCH = 96 * 1024
_LEAST_SCRATCH, _SCRATCH_SHARE = 2048, 16
_STRIP_WIDTHS = (240, 60, 12)
_RUNNERS_UP = 4


@dataclass(frozen=True)
class MapToInstructions(ModulePass):
    """Bind reductions to instructions. Each layer records its choices, and the refused alternatives."""

    name = "map"
    repertoire: Repertoire

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for layer, site in sites(op, self.repertoire):
            tensors = sum(nn.operand_of(value).tensor.nbytes for value in (*layer.inputs, layer.result))
            budget = _NATIVE_SCRATCH if site.core.vectors else max(_LEAST_SCRATCH, tensors // _SCRATCH_SHARE)
            mapper = Mapper(site, budget, tensor_names(layer.body))
            layer.body = map_kernels(layer.body, mapper.map)
            if mapper.chosen:
                layer.record(chosen=list(dict.fromkeys(mapper.chosen)), refused=list(dict.fromkeys(mapper.refused)))


class Mapper:
    def __init__(self, site: Site, budget: int, names: set[str]) -> None:
        self.site, self.budget, self.names = site, budget, names
        self.chosen: list[str] = []
        self.refused: list[str] = []

    def map(self, kernel: Kernel) -> Sequence[Statement]:
        found = reductions(kernel.value)
        if not found or len(live_reads(*found)) != 1:
            return [kernel]
        refusals: dict[Dot, Refusal] = {}
        candidates = self._search(kernel, fresh_name("tile", self.names), refusals)
        if min(candidates, key=lambda candidate: candidate.cycles).scratch > self.budget:
            candidates += self._in_strips(kernel, refusals)
        best = self._best(candidates)
        self._explain(best, candidates, refusals)
        return best.body

    def _search(self, kernel: Kernel, scratch_name: str, refusals: dict[Dot, Refusal]) -> list[Candidate]:
        return list(Search(kernel, self.site, scratch_name, refusals).candidates())

    def _best(self, candidates: Sequence[Candidate]) -> Candidate:
        return min(candidates, key=lambda candidate: (max(candidate.scratch, self.budget), candidate.cycles))

    def _in_strips(self, kernel: Kernel, refusals: dict[Dot, Refusal]) -> Iterator[Candidate]:
        (access,) = live_reads(*reductions(kernel.value))
        pixels = [index for index in kernel.axes[:-1] if index in access.free]
        names = fresh_name("strip", self.names), fresh_name("strip", self.names)
        for width in (width for width in _STRIP_WIDTHS if pixels and pixels[-1].extent > width):
            strips = zip(in_strips(kernel, pixels[-1], width), names)
            parts = [self._best(self._search(part, name, refusals)) for part, name in strips]
            body = tuple(statement for part in parts for statement in part.body)
            cycles, scratch = sum(part.cycles for part in parts), max(part.scratch for part in parts)
            yield Candidate(f"{parts[0].title}, in strips of {width}", body, cycles, scratch)

    def _explain(self, best: Candidate, candidates: Sequence[Candidate], refusals: dict[Dot, Refusal]) -> None:
        self.chosen.append(f"{best.title}: about {best.cycles:,.0f} cycles")
        for other in sorted(candidates, key=lambda candidate: candidate.cycles)[:_RUNNERS_UP]:
            if other.cycles < best.cycles:
                self.refused.append(f"{other.title}: {other.scratch:,} bytes of scratch, and {self.budget:,} allowed")
            elif other is not best:
                self.refused.append(f"{other.title}: about {other.cycles:,.0f} cycles")
        for dot, refusal in refusals.items():
            if not any(candidate.title.startswith(f"{dot.command.name},") for candidate in candidates):
                self.refused.append(f"{dot.command.name} ({dot.command.origin}): {refusal.reason}")

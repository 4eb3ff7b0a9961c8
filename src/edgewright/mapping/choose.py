"""The `map` stage: for each reduction, the instruction and the staging with the fewest estimated cycles."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from edgewright.analysis.instructions import Dot, Repertoire
from edgewright.ir import nn
from edgewright.ir.kernel import Kernel, Statement, Steps, fresh_name, map_kernels, tensor_names
from edgewright.ir.scalar import ONE, Expr, reduce, reduce_axes, reduce_terms
from edgewright.ir.tensors import guard_of
from edgewright.ir.traverse import live_reads, reductions, substitute
from edgewright.mapping.products import Products, Refusal, bind
from edgewright.mapping.staging import Staging, can_stage, in_strips, stage, stagings, without_tile
from edgewright.schedule.plan import plan
from edgewright.schedule.site import Site, sites

# Scratch is bounded by the cache on a native core, and by a share of the layer's own tensors on a small one.
_NATIVE_SCRATCH = 96 * 1024
_LEAST_SCRATCH, _SCRATCH_SHARE = 2048, 16
_STRIP_WIDTHS = (240, 60, 12)


@dataclass(frozen=True)
class _Choice:
    title: str
    body: tuple[Statement, ...]
    cycles: float
    scratch: int


@dataclass(frozen=True)
class MapToInstructions(ModulePass):
    """Bind reductions to instructions. Each layer records its choices, and the refused alternatives."""

    name = "map"
    repertoire: Repertoire

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for layer, site in sites(op, self.repertoire):
            tensors = sum(nn.operand_of(value).tensor.nbytes for value in (*layer.inputs, layer.result))
            budget = _NATIVE_SCRATCH if site.core.vectors else max(_LEAST_SCRATCH, tensors // _SCRATCH_SHARE)
            mapper = _Mapper(site, budget, tensor_names(layer.body))
            layer.body = map_kernels(layer.body, mapper.map)
            if mapper.chosen:
                layer.record(chosen=list(dict.fromkeys(mapper.chosen)), refused=list(mapper.refused.values()))


class _Mapper:
    def __init__(self, site: Site, budget: int, names: set[str]) -> None:
        self.site, self.budget, self.names = site, budget, names
        self.chosen: list[str] = []
        self.refused: dict[str, str] = {}

    def map(self, kernel: Kernel) -> Sequence[Statement]:
        found = reductions(kernel.value)
        if not found or len(live_reads(*found)) != 1:
            return [kernel]
        name = fresh_name("tile", self.names)
        choices = list(self._choices(kernel, name))
        best = self._best(choices)
        if min(choices, key=lambda choice: choice.cycles).scratch > self.budget:
            choices += self._choices_in_strips(kernel, name)
            best = self._best(choices)
        self.chosen.append(f"{best.title}: about {best.cycles:,.0f} cycles")
        for choice in sorted(choices, key=lambda choice: choice.cycles)[:4]:
            if choice is not best:
                why = (
                    f"{choice.scratch:,} bytes of scratch"
                    if choice.cycles < best.cycles
                    else f"about {choice.cycles:,.0f} cycles"
                )
                self.refused.setdefault(choice.title, f"{choice.title}: {why}")
        return best.body

    def _best(self, choices: Sequence[_Choice]) -> _Choice:
        return min(choices, key=lambda choice: (max(choice.scratch, self.budget), choice.cycles))

    def _choices_in_strips(self, kernel: Kernel, name: str) -> Iterator[_Choice]:
        (access,) = live_reads(*reductions(kernel.value))
        pixels = [index for index in kernel.axes[:-1] if index in access.free]
        for width in _STRIP_WIDTHS:
            if pixels and pixels[-1].extent > width:
                names = name, fresh_name("tile", self.names)
                parts = [self._best(list(self._choices(*p))) for p in zip(in_strips(kernel, pixels[-1], width), names)]
                body = tuple(statement for part in parts for statement in part.body)
                cycles, scratch = sum(part.cycles for part in parts), max(part.scratch for part in parts)
                yield _Choice(f"{parts[0].title}, in strips of {width}", body, cycles, scratch)

    def _choices(self, kernel: Kernel, name: str) -> Iterator[_Choice]:
        (reduction,) = reductions(kernel.value)
        (access,) = live_reads(reduction)
        products = Products.of(reduction)
        # Of instructions that multiply the same types as fast, only the first that suits needs trying.
        tried: set[tuple[object, ...]] = set()
        dots = self.site.repertoire.dots.values() if products else ()
        for dot in None, *dots:
            storage = products.storage_for(dot, self.site) if products and dot else (access.attr.element, 0)
            if isinstance(storage, Refusal):
                self._refuse(dot, storage)
                continue
            likeness = (dot.lanes, dot.depth, dot.accumulates, dot.command.cycles) if dot else ()
            if (*likeness, 0) in tried or (*likeness, storage[1]) in tried:
                continue
            tried.add((*likeness, storage[1]))
            direct = [None] * (storage == (access.attr.element, 0))
            wanted = can_stage(access) and (guard_of(access) is not ONE or (dot is not None and dot.depth > 1))
            seen = set()
            for staging in *direct, *(stagings(kernel, access, reduction) if wanted else ()):
                slack = dot.depth - 1 if dot else 0
                staged = stage(kernel, access, reduction, staging, name, *storage, slack) if staging else None
                if staged not in seen:
                    seen.add(staged)
                    choice = self._choice(kernel, products, dot, staging, staged, storage[1])
                    yield from [choice] if choice else []

    def _choice(
        self,
        kernel: Kernel,
        products: Products | None,
        dot: Dot | None,
        staging: Staging | None,
        staged: tuple[Kernel, Expr] | None,
        lifted_by: int,
    ) -> _Choice | None:
        (reduction,) = reductions(kernel.value)
        (access,) = live_reads(reduction)
        copies, source = ((staged[0],), staged[1]) if staged else ((), access)
        if products:
            summed = products.with_input(source, lifted_by)
        else:
            terms = (substitute(term, {access: source}) for term in reduce_terms(reduction))
            summed = reduce(reduction.attr.kind, reduce_axes(reduction), *terms, ordered=reduction.attr.ordered)
        staging_or_none = staging or Staging((), False)
        main: Kernel | Refusal = without_tile(kernel, staging_or_none, reduction, summed)
        assert isinstance(main, Kernel)
        main = bind(main, dot, self.site, has_slack=bool(staged)) if dot else main
        if isinstance(main, Refusal):
            self._refuse(dot, main)
            return None
        body: tuple[Statement, ...] = (*copies, main)
        for index in reversed(staging_or_none.tile):
            body = (Steps(index, body),)
        title = f"{dot.command.name if dot else 'plain arithmetic'}, {staging or 'input read in place'}"
        return _Choice(title, body, plan(body, self.site)[1], sum(copy.output.nbytes for copy in copies))

    def _refuse(self, dot: Dot | None, refusal: Refusal) -> None:
        assert dot is not None
        self.refused.setdefault(dot.command.name, f"{dot.command.name} ({dot.command.origin}): {refusal.reason}")

"""How many products a command or a core does at once, along which loops, and for what energy."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from edgewright.analysis.contractions import Contraction
from edgewright.analysis.instructions import Repertoire
from edgewright.describe.chip import Chip
from edgewright.describe.engines import Mesh, Pool
from edgewright.ir.elements import Element
from edgewright.ir.scalar import Expr
from edgewright.ir.traverse import Linear, substitute
from edgewright.matching.roles import Role, fields_in

# The sides of an array. Lanes that a layer's loop leaves idle go to the other loops of their side, in this order.
SIDES = {"channels": ("K", "G"), "pixels": ("OX", "OY", "OZ", "B"), "terms": ("C", "FX", "FY", "FZ")}
_PROBED_BLOCKS = 64  # along each axis: enough that a command's set-up does not count
_WEIGHT_BITS = 8
_SLACK = 1.25  # an array may be this much faster than its command's cycles, which include overheads
_REGISTER_BLOCK = {"OX": 4, "K": 2}  # what a core is assumed to hold of a layer's results


@dataclass(frozen=True)
class Mode:
    """`lanes` work in one cycle, on a `block` that is held in registers. Both are by loop."""

    name: str
    lanes: Mapping[str, int]
    block: Mapping[str, int]
    pj: float  # for each product
    element: Element | None = None  # the widest input that it takes; by default any
    dense: bool = True  # whether it sums over channels
    fixed: Mapping[str, int] = field(default_factory=dict)  # the sides of its window, if no field sets them
    slowness: float = 1.0  # cycles for each beat of its lanes, with the waits for memory

    @property
    def multipliers(self) -> int:
        return math.prod(self.lanes.values())

    def takes(self, layer: Contraction) -> bool:
        given, bounds = layer.elements[0], layer.bounds
        typed = self.element is None or (given.real == self.element.real and given.bits <= self.element.bits)
        shaped = all(bounds[loop] <= most for loop, most in self.fixed.items())
        return typed and shaped and (self.dense or bounds["K"] == bounds["C"] == 1)

    def unrolling(self, layer: Contraction) -> dict[str, int]:
        left, found = layer.bounds, dict[str, int]()
        for own, lanes in self.lanes.items():
            side = next(loops for loops in SIDES.values() if own in loops)
            # Groups have inputs of their own, so they cannot use lanes that share one.
            for loop in (own, *(other for other in side if other != own and own in ("C", *SIDES["pixels"]))):
                used = min(lanes, left[loop])
                found[loop], left[loop], lanes = found.get(loop, 1) * used, left[loop] // used, lanes // used
        return {loop: count for loop, count in found.items() if count > 1}

    def beats(self, layer: Contraction) -> int:
        unrolled = self.unrolling(layer)
        return math.prod(-(-bound // unrolled.get(loop, 1)) for loop, bound in layer.bounds.items())


def modes_of_cores(chip: Chip) -> Iterator[Mode]:
    core, energy = chip.core, chip.core.energy
    block = _REGISTER_BLOCK | {"OY": len(chip.cores)}
    across = core.cycles.vector_bits // 32 if core.vectors else 1
    lanes = {"K": across, "OY": len(chip.cores)}
    yield Mode("multiply", lanes, block | {"K": block["K"] * across}, energy.base / across + energy.multiply)
    for dot in Repertoire(core).dots.values():
        width, pj = max(dot.width // dot.command.cycles, 1), energy.base + (dot.command.pj or energy.multiply)
        own = {"C": width, "OY": len(chip.cores)}
        yield Mode(dot.name, own, block | own, pj / dot.width, max(dot.elements, key=lambda element: element.bits))


def mode_of(role: Role, chip: Chip) -> Mode:
    assert role.source is not None
    job, loops, engines = role.job, _loops(role), chip.unit(role.job.unit).engines
    described = {index: job.lanes[index] for index in role.axes}
    if isinstance(engines, Pool) and job.sized:
        described |= _shared_out(
            engines.multipliers // math.prod(n for a, n in described.items() if a not in job.sized), role
        )
    probe = _Probe(role, chip, described)
    lanes, block = (_by_loop(sizes, loops) for sizes in (probe.sustained_lanes(), described))
    slowness = math.prod(lanes.values()) * probe.value(job.cycles, probe.large) / probe.products
    dense = "K" in loops.values()
    if isinstance(engines, Mesh):  # a layer is split over them by channels
        for sizes in lanes, block:
            sizes["K" if dense else "G"] = sizes.get("K" if dense else "G", 1) * engines.count
    taps = (index for index in role.axes if loops[index].startswith("F") and job.extents[index].op == "const")
    fixed = {loops[index]: job.extents[index].lo for index in taps}
    return Mode(job.name, lanes, block, probe.pj(), role.source.view.element, dense, fixed, slowness)


def taps_of(role: Role) -> list[Expr]:
    """The axes that slide a window: each shares an index of the input with an axis of the result."""
    assert role.source is not None and role.weights is not None
    pixels = role.result.read.free - role.weights.read.free
    sliding = {index for position in role.source.index if position.free & pixels for index in position.free}
    return [index for index in role.axes if index in sliding and index not in role.result.read.free]


def _loops(role: Role) -> dict[Expr, str]:
    assert role.source is not None and role.weights is not None
    result, source, weights = (access.read.free for access in (role.result, role.source, role.weights))
    found = {a: "C" if a not in result else "B" if a not in weights else "G" if a in source else "K" for a in role.axes}
    found |= zip(reversed([index for index, loop in found.items() if loop == "B"]), ("OX", "OY"))
    return found | dict(zip(reversed(taps_of(role)), ("FX", "FY", "FZ")))


def _by_loop(sizes: Mapping[Expr, int], loops: Mapping[Expr, str]) -> dict[str, int]:
    found = {loop: math.prod(n for index, n in sizes.items() if loops[index] == loop) for loop in loops.values()}
    return {loop: count for loop, count in found.items() if count > 1}


def _shared_out(multipliers: int, role: Role) -> dict[Expr, int]:
    """All of a pool as one engine, with sides as even as may be."""
    found: dict[Expr, int] = {}
    sized = [index for index in role.axes if index in role.job.sized]
    for number, index in enumerate(sized):
        even = max(multipliers, 1) ** (1 / (len(sized) - number))
        found[index] = max(n for n in range(1, round(even) + 1) if multipliers % n == 0)
        multipliers //= found[index]
    return found


class _Probe:
    """A command's own formulas for cycles and energy, at sizes of our choosing."""

    def __init__(self, role: Role, chip: Chip, lanes: Mapping[Expr, int]) -> None:
        self.job, self.chip, self.lanes = role.job, chip, lanes
        self.large = {index: count * _PROBED_BLOCKS for index, count in lanes.items()}
        self.products = math.prod(self.value(self.job.extents[index], self.large) for index in lanes)

    def value(self, formula: Expr, sizes: Mapping[Expr, int]) -> int:
        wanted = [(extent, sizes.get(index, _WEIGHT_BITS)) for index, extent in self.job.extents.items()]
        wanted += [(name, self.lanes.get(a, 1)) for a, given in self.job.sized.items() for name in fields_in(given)]
        fields = {name: min(max(0, name.lo), name.hi) for name in fields_in(formula)}
        for expr, size in wanted:
            for name, scale in Linear.of(expr).terms.items():
                if name.op == "var" and scale > 0:
                    fields[name] = min(-(-size // scale), name.hi)
        return max(substitute(formula, fields).lo, 0)

    def _traffic(self) -> Iterator[tuple[float, float]]:
        """The cycles and the energy of each memory's bytes."""
        for name, formula in self.job.traffic.items():
            memory, moved = self.chip.memory(name), self.value(formula, self.large)
            yield moved / memory.width, moved * round(memory.pj, 3)

    def pj(self) -> float:
        """Without its memories', which ZigZag counts itself."""
        spent = self.value(self.job.femtojoules, self.large) / 1000 - sum(pj for _, pj in self._traffic())
        return max(spent, 0) / self.products

    def sustained_lanes(self) -> dict[Expr, int]:
        """ZigZag's multipliers take a cycle. If these take more, lanes are cut: first those that cost time."""
        lanes, cycles = dict(self.lanes), max(self.value(self.job.cycles, self.large), 1)
        setup = self.value(self.job.cycles, dict.fromkeys(lanes, 0))
        if any(0 <= cycles - waited <= setup for waited, _ in self._traffic() if waited > setup):
            return lanes  # a memory is the limit, which ZigZag finds itself
        cycles = max(cycles - setup, 0) or cycles

        def halved(index: Expr) -> dict[Expr, int]:
            return lanes | {index: max(n for n in range(1, lanes[index] // 2 + 1) if lanes[index] % n == 0)}

        def preference(index: Expr) -> tuple[float, int]:
            saved = self.value(self.job.cycles, lanes) / max(self.value(self.job.cycles, halved(index)), 1)
            return round(saved, 1), lanes[index]

        while (excess := math.prod(lanes.values()) / max(self.products / cycles, 1)) > _SLACK:
            index = max((index for index in lanes if lanes[index] > 1), key=preference)
            lanes[index] = max(halved(index)[index], int(lanes[index] / excess))
        return lanes


def distinct(modes: list[Mode]) -> list[Mode]:
    """Variants that differ only in their results are one mode."""
    kept: dict[str, Mode] = {}
    for mode in sorted(modes, key=lambda mode: -mode.multipliers):
        kept.setdefault(repr(replace(mode, name="", lanes={}, pj=0, slowness=0)), mode)
    return list(kept.values())

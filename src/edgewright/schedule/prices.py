"""The `price` stage: what memory is worth, in cycles. One sum then ranks choices in time, flash and RAM."""

from dataclasses import dataclass
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from edgewright.analysis.instructions import Repertoire
from edgewright.analysis.ranges import points
from edgewright.describe.chip import Chip
from edgewright.goals import Goals
from edgewright.ir.control import StateOp
from edgewright.ir.graph import interface, module_fact, operations, record
from edgewright.ir.kernel import repeated_kernels
from edgewright.ir.layers import layers
from edgewright.ir.nn import operand_of
from edgewright.ir.scalar import reduce_axes
from edgewright.ir.traverse import reads, reductions
from edgewright.schedule.allocate import live_bytes, tensor_buffers

# On a small chip: the share of a model's cycles that doubling its code, its constants or its RAM has to save.
_CODE_SHARE, _FLASH_SHARE, _RAM_SHARE = 0.06, 0.24, 0.25
_OPERATION_BYTES, _LAYER_BYTES = 3.5, 1000
_EPILOGUE_CYCLES = 8
_SMALL_FLASH = 48 << 10  # a smaller model is priced as if it took this much, since the firmware around it does
_STACK_BYTES = 1024
DEAR = 1e6  # a price that outweighs any cycles


class Cost(NamedTuple):
    """Estimated."""

    cycles: float = 0
    code: float = 0  # operations
    flash: int = 0  # bytes of weights

    def plus(self, other: "Cost") -> "Cost":
        return Cost(self.cycles + other.cycles, self.code + other.code, self.flash + other.flash)


class Prices(NamedTuple):
    code: float = 3
    flash: float = 1
    scratch: float = 0  # of each byte that raises the model's peak
    ram_miss: float = 0  # the cycles in which a simulated cache fetches a line
    flash_miss: float = 0

    def of(self, cost: Cost) -> float:
        return cost.cycles + self.code * cost.code + self.flash * cost.flash


# Weights come from main memory at about 8 bytes a cycle, and scratch pushes other data out of the caches.
_NATIVE = Prices(code=3 / 8, flash=1 / 8, scratch=1 / 128)


def fixed_bytes(module: ModuleOp) -> int:
    """The inputs, the outputs and the state."""
    values = [value for side in interface(module) for _, value in side]
    values += [op.result for op in operations(module) if isinstance(op, StateOp)]
    return sum(operand_of(value).tensor.nbytes for value in values)


@dataclass(frozen=True)
class SetPrices(ModulePass):
    """Record what later stages weigh their choices by: the prices, the threads, and the arena's limit."""

    name = "price"
    chip: Chip
    repertoire: Repertoire
    goals: Goals

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        prices, cache = _prices(op, self.chip, self.repertoire, self.goals), self.chip.core.cache
        if cache and self.chip.core.simulated:
            ram, flash = map(cache.fill_cycles, (self.chip.data_memory, self.chip.code_memory))
            prices = prices._replace(ram_miss=ram, flash_miss=flash)
        record(op, prices=prices, threads=self.goals.threads)
        if self.chip.core.simulated and module_fact(op, "arena_limit", None) is None:
            record(op, arena_limit=max(self.chip.data_memory.size - fixed_bytes(op) - _STACK_BYTES, 0))


def _prices(module: ModuleOp, chip: Chip, repertoire: Repertoire, goals: Goals) -> Prices:
    if goals.objective == "size":
        return Prices(code=DEAR * _OPERATION_BYTES, flash=DEAR, scratch=DEAR / 64)
    if chip.core.isa == "native":
        return _NATIVE
    cycles, constants = _rough_cycles(module, repertoire), _constant_bytes(module)
    cycles += (
        constants / 2 / (chip.core.cycles.vector_bits / 8 if chip.core.vectors else 1)
    )  # each is loaded at least once
    flash = constants + _LAYER_BYTES * len(list(layers(module))) + 1
    crowded = chip.core.simulated and chip.code_memory.size < 2 * flash
    flash = flash if crowded else max(flash, min(_SMALL_FLASH, chip.code_memory.size // 8 if chip.memories else 0))
    ram = max(live_bytes(tensor_buffers(module)[1])) + fixed_bytes(module) + 1
    return Prices(
        code=max(cycles / flash * _CODE_SHARE * _OPERATION_BYTES * (20 if crowded else 1), 1),
        flash=DEAR if crowded else cycles / flash * _FLASH_SHARE,
        scratch=cycles / ram * (_RAM_SHARE if goals.ram is None else _RAM_SHARE / 100),
    )


def _rough_cycles(module: ModuleOp, repertoire: Repertoire) -> float:
    core = repertoire.core
    lanes = core.cycles.vector_bits / 32 if core.vectors else 1
    depth = max((dot.width for dot in repertoire.dots.values()), default=0)
    cycles = 0.0
    for kernel, times in (found for layer in layers(module) for found in repeated_kernels(layer.body)):
        terms = sum(points(reduce_axes(reduction)) for reduction in reductions(kernel.value))
        each = 1.6 / max(depth, 1) if depth or core.vectors else 2.6
        each = (100 if core.soft_float else 1.6 * lanes) if kernel.value.real else each
        cycles += times * kernel.points * (terms * each + _EPILOGUE_CYCLES) / lanes
    return cycles


def _constant_bytes(module: ModuleOp) -> int:
    values = (kernel.value for layer in layers(module) for kernel, _ in repeated_kernels(layer.body))
    return sum({access.attr.data: access.attr.nbytes for access in reads(*values) if access.constant}.values())

"""Predicted cycles and energy of a task, counted from its lowered loops and the chip's timings."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from edgewright.codegen.fused_loads import fused_loop
from edgewright.describe.chip import Chip
from edgewright.describe.core import FUSED_LOADS
from edgewright.describe.memory import Memory
from edgewright.ir.elements import i32
from edgewright.ir.evaluate import evaluate
from edgewright.ir.loops import Code, For, If, Let, Store, Task, Update, expressions, statements
from edgewright.ir.scalar import Expr
from edgewright.ir.tensors import Tensor, guard_of, place_of
from edgewright.ir.traverse import Linear, conjuncts, loads, substitute, walk
from edgewright.matching.equations import free_axes
from edgewright.system.stages import Stage

# Instructions for each thing that is counted. What the C compiler adds was read off its code for small networks.
_INSTRUCTIONS = {
    "operation": 1,
    "access": 1,
    "choice": 2,
    "result": 1,
    "unaligned_word": 1,
    "mask": 1,
    "masked_access": 1,
    "trip": 1,
    "short_trip": 1,
    "pointer": 1,
    "hardware_loop": 4,
    "spill": 1,
    "soft_float": 60,
    "saved_register": 2,
    "task": 10,
    "fork": 65,
}
_LOAD_USE_SHARE = 0.3  # of loads inside an expression, those whose value the very next instruction needs
_COLLISIONS = 0.5  # cycles lost by an access, for each other one that wants its bank in the same cycle
_REGISTERS, _UNSAVED_REGISTERS = 22, 10
_MAX_POINTS = 1 << 16


def task_stage(task: Task, chip: Chip, memories: Mapping[str, Memory]) -> Stage:
    """`memories` has the memory of each of the task's tensors."""
    tally, core, cores = _Tally(chip, memories), chip.core, task.core.extent
    tally.block(task.body, 1)
    saved = min(max(tally.most_live - _UNSAVED_REGISTERS, 0), _REGISTERS - _UNSAVED_REGISTERS)
    tally.add(1, task=1, fork=cores > 1, saved_register=saved)
    counts = tally.counts
    instructions = sum(counts[name] * each for name, each in _INSTRUCTIONS.items())
    stalls = counts["stall"] + counts["load_use"] * _LOAD_USE_SHARE * core.cycles.load_use
    stalls += counts["branch"] * (core.cycles.taken_branch - 1)
    stalls += 2 * chip.barrier.cycles if chip.barrier and cores > 1 else 0
    for memory, accesses in tally.accesses.items():
        rivals = (cores - 1) * accesses / (instructions + stalls) / (memory.banks or math.inf)
        stalls += accesses * rivals * _COLLISIONS
    traffic = sum(3 * accesses * memory.pj for memory, accesses in tally.accesses.items())
    picojoules = instructions * (core.energy.base + core.energy.multiply / 2) + stalls * core.energy.stall + traffic
    return Stage(None, instructions + stalls, femtojoules=1000 * picojoules * cores, code=(task,))


class _Tally:
    def __init__(self, chip: Chip, memories: Mapping[str, Memory]) -> None:
        self.core, self.memories = chip.core, memories
        self.commands = {command.name: command for command in chip.core.commands}
        self.counts: defaultdict[str, float] = defaultdict(float)
        self.accesses: defaultdict[Memory, float] = defaultdict(float)
        self.origins: dict[Expr, Expr] = {}
        self.most_live = 0

    def add(self, times: float, **counts: float) -> None:
        for name, count in counts.items():
            self.counts[name] += times * count

    def block(self, body: Sequence[Code], times: float, loop: For | None = None, depth: int = 0) -> None:
        seen: set[Expr] = set()  # the C compiler works a value out once in a block
        live = _live(body) + 2 * depth
        spills = 0 if loop and loop.hardware else max(live - _REGISTERS, 0)
        self.add(times, spill=spills)
        self.most_live = max(self.most_live, live)
        for statement in body:
            match statement:
                case For(index, inner, hardware):
                    moved = len({tensor for tensor, offset in _places(inner) if index in offset.free})
                    if hardware:
                        self.add(times, hardware_loop=1, pointer=2 * moved)
                        if FUSED_LOADS in self.core.features and fused_loop(statement, self.commands):
                            self.add(times * (index.extent - 1), access=1 - sum(isinstance(s, Let) for s in inner))
                    else:
                        trips = times * index.extent
                        self.add(trips, trip=1, short_trip=index.extent == 2, pointer=moved)
                        self.add(trips - times, branch=1)
                    self.block(inner, times * index.extent, statement, depth + 1)
                case If(condition, then, otherwise):
                    share = self._share(condition)
                    self.add(times, mask=len(condition.free), branch=0.5)
                    self.block(then, times * share, depth=depth)
                    self.block(otherwise, times * (1 - share), depth=depth)
                case Let(local, value) if local.op == "axis":
                    self.origins[local] = substitute(value, self.origins)
                    self.add(times, operation=len(walk(value)) / 2)
                case Let(_, value):
                    steady = (
                        loop and not loop.hardware and not spills and value.op != "var" and loop.axis not in value.free
                    )
                    self._value(value, times / loop.axis.extent if loop and steady else times, seen, used_at_once=False)
                    self.add(times, operation=not value.args)
                case Update(_, value):
                    self._value(value, times, set(), used_at_once=True)
                case Store(tensor, offset, value, packed):
                    self._value(value, times, seen, used_at_once=True)
                    self.add(times, result=value.op not in ("read", "word", "const", "var"))
                    self._access(tensor, offset, times, packed)

    def _share(self, condition: Expr) -> float:
        known = substitute(condition, self.origins)
        axes = free_axes(known)
        countable = known.constant and math.prod(index.extent for index in axes) <= _MAX_POINTS
        return float(evaluate(known, axes).mean()) if countable else 1

    def _access(self, tensor: Tensor, offset: Expr, times: float, whole_word: bool) -> None:
        place, per_word = Linear.of(offset), max(32 // tensor.element.bits, 1)
        step = math.gcd(per_word, *place.terms.values())
        crossing = whole_word * (1 - step / per_word * (place.offset % step == 0))
        self.add(times, access=1, unaligned_word=crossing > 0, stall=crossing * self.core.cycles.misaligned_access)
        self.accesses[self.memories[tensor.name]] += times

    def _value(self, root: Expr, times: float, seen: set[Expr], used_at_once: bool) -> None:
        offsets = {place_of(load)[1] for load in loads(root)}
        known = frozenset(seen)
        for expr in walk(root, enter=lambda part: part not in known and not part.plain):
            if expr in seen or expr.plain or expr.op in ("var", "within", "wrap"):
                continue
            seen.add(expr)
            if expr.op not in ("read", "word"):
                self._operation(expr, times * (expr not in offsets or not expr.args[-1].plain))
                continue
            tensor, offset = place_of(expr)
            self._access(tensor, offset, times, expr.op == "word")
            self.add(times, stall=self.memories[tensor.name].latency, load_use=used_at_once and expr is not root)
            self.add(times, operation=(not offset.plain) * (1 + (tensor.element.bits > 8)))
            masks = set(conjuncts(guard_of(expr))) if expr.op == "read" else set()
            self.add(times, masked_access=bool(masks), mask=len(masks - seen) / 2)
            seen |= masks

    def _operation(self, expr: Expr, times: float) -> None:
        timing, wide = self.core.cycles, not expr.real and not expr.fits(i32)
        if expr.op == "call":
            self.add(times, operation=1, stall=self.commands[expr.name].cycles - 1)
        elif any(part.real for part in (expr, *expr.args)) and self.core.soft_float:
            self.add(times, soft_float=expr.op not in ("bits", "from_bits", "where"))
        elif expr.real and expr.op not in ("min", "max", "where"):
            self.add(times, operation=1, stall=(timing.float_divide if expr.op == "div" else timing.float_op) - 1)
        elif expr.op == "mul":
            by_literal = wide and expr.args[1].op == "const"  # done without a sign, and then corrected
            self.add(times, operation=1 + 3 * by_literal, stall=(timing.mulh if wide else timing.mul) - 1)
        elif expr.op in ("divide", "mod"):
            self.add(times, operation=3, stall=timing.mulh - 1 if expr.args[1].op == "const" else timing.divide // 2)
        elif expr.op in ("min", "max", "where"):
            self.add(times, choice=1 + wide, branch=0.5)
        elif expr.op == "shift" and not expr.args[0].fits(i32):
            self.add(times, operation=0 if expr.args[1].lo == expr.args[1].hi == 32 else 4)
        else:
            self.add(times, operation=1 + 2 * wide)


def _places(body: Sequence[Code]) -> list[tuple[Tensor, Expr]]:
    everything = list(statements(body))
    stores = [(statement.tensor, statement.offset) for statement in everything if isinstance(statement, Store)]
    return stores + [place_of(load) for load in loads(*(e for statement in everything for e in expressions(statement)))]


def _live(body: Sequence[Code]) -> int:
    """The most registers that a block's own locals and pointers take at once."""
    declared = {statement.local: time for time, statement in enumerate(body) if isinstance(statement, Let)}
    last = dict(declared)
    for time, statement in enumerate(body) if declared else ():
        roots = (expr for inner in statements([statement]) for expr in expressions(inner))
        last |= {expr: time for expr in walk(*roots, enter=lambda part: not part.plain) if expr in last}
    changes = Counter(declared.values())
    changes.subtract(time + 1 for time in last.values())
    own = [statement for statement in body if not isinstance(statement, For | If)]
    return max(itertools.accumulate(changes[time] for time in range(len(body))), default=0) + len(dict(_places(own)))

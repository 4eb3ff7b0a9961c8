"""Predicted cycles and energy of a task, counted from its lowered loops and the chip's timings."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from edgewright.describe.chip import Chip
from edgewright.describe.memory import Memory
from edgewright.ir.elements import i32
from edgewright.ir.evaluate import evaluate
from edgewright.ir.loops import Code, For, If, Let, Store, Task, Update, expressions, statements
from edgewright.ir.scalar import Expr
from edgewright.ir.tensors import Tensor, guard_of, place_of
from edgewright.ir.traverse import Linear, loads, substitute, walk
from edgewright.matching.equations import free_axes
from edgewright.system.stages import Stage

# Instructions for each thing that is counted. What the C compiler adds was fitted to simulated runs.
_INSTRUCTIONS = {
    "operation": 1.0,
    "access": 1.0,
    "choice": 2.0,
    "pass": 1.0,
    "pointer": 1.0,
    "hardware loop": 4.0,
    "crowding": 1.0,
    "soft float": 60.0,
    "task": 40.0,
    "fork": 40.0,
}
_LOAD_USE_SHARE = 0.5  # of loads whose value the next instruction needs
_COLLISIONS = 0.5
_REGISTERS = 24
_MAX_POINTS = 1 << 16


def task_stage(task: Task, chip: Chip, memories: Mapping[str, Memory]) -> Stage:
    """`memories` has the memory of each of the task's tensors."""
    counter, core, cores = _Counter(chip, memories), chip.core, task.core.extent
    counter.block(task.body, 1)
    counts = counter.counts + Counter(task=1, fork=cores > 1)
    instructions = sum(counts[name] * each for name, each in _INSTRUCTIONS.items())
    stalls = counts["stall"] + counts["load in use"] * _LOAD_USE_SHARE * core.cycles.load_use
    stalls += (
        counts["branch"] * (core.cycles.taken_branch - 1) + 2 * chip.barrier.cycles * (cores > 1)
        if chip.barrier
        else counts["branch"] * (core.cycles.taken_branch - 1)
    )
    for memory in (memory for memory in chip.memories if memory.banks):
        accesses = counter.accesses[memory.name]
        stalls += accesses * _COLLISIONS * (cores - 1) * accesses / (instructions + stalls) / (memory.banks or 1)
    traffic = sum(3 * counter.accesses[memory.name] * memory.pj for memory in chip.memories)
    picojoules = instructions * (core.energy.base + core.energy.multiply / 2) + stalls * core.energy.stall + traffic
    import os

    if os.environ.get("FEAT"):
        FEAT[id(task.body)] = dict(
            counts,
            coll=sum(counter.accesses.values()) ** 2 * (cores - 1) / 16 / (instructions + stalls),
            body=task.body,
            pred=instructions + stalls,
        )
    return Stage(None, instructions + stalls, femtojoules=1000 * picojoules * cores, code=(task,))


FEAT = {}


class _Counter:
    def __init__(self, chip: Chip, memories: Mapping[str, Memory]) -> None:
        self.core, self.memories = chip.core, memories
        self.cycles = {command.name: command.cycles for command in chip.core.commands}
        self.counts: Counter[str] = Counter()
        self.accesses: Counter[str] = Counter()
        self.origins: dict[Expr, Expr] = {}

    def _add(self, times: float, **counts: float) -> None:
        self.counts.update({name.replace("_", " "): times * count for name, count in counts.items()})  # type: ignore[misc]

    def block(self, body: Sequence[Code], times: float, hardware: bool = False) -> None:
        seen: set[Expr] = set()  # the C compiler works a value out once in a block
        for statement in body:
            match statement:
                case For(index, inner):
                    moved = len({tensor for tensor, offset in _places(inner) if index in offset.free})
                    if statement.hardware:
                        self._add(times, hardware_loop=1, pointer=2 * moved)
                    else:
                        self._add(times * index.extent, branch=1 - 1 / index.extent, pointer=moved, **{"pass": 1})
                    self.block(inner, times * index.extent, statement.hardware)
                case If(condition, then, otherwise):
                    share = self._share(condition)
                    self._add(times, operation=len(condition.free), branch=0.5)
                    self.block(then, times * share)
                    self.block(otherwise, times * (1 - share))
                case Let(local, value) if local.op == "axis":
                    self.origins[local] = substitute(value, self.origins)
                    self._add(times, operation=2)
                case Let(_, value) | Update(_, value) | Store(_, _, value):
                    self._value(value, times, seen, hoisted=isinstance(statement, Let))
                    if isinstance(statement, Store):
                        self._access(statement.tensor, statement.offset, times, statement.packed, 0)
                    self._add(times, operation=isinstance(statement, Let) and not value.args)
        if not hardware:
            self._add(times, crowding=_crowding(body))

    def _share(self, condition: Expr) -> float:
        known = substitute(condition, self.origins)
        axes = free_axes(known)
        return (
            float(evaluate(known, axes).mean())
            if known.constant and math.prod(a.extent for a in axes) <= _MAX_POINTS
            else 1
        )

    def _access(self, tensor: Tensor, offset: Expr, times: float, word: bool, latency: int) -> None:
        place, per_word = Linear.of(offset), max(32 // tensor.element.bits, 1)
        step = math.gcd(per_word, *place.terms.values())
        crossing = word * (1 - step / per_word * (place.offset % step == 0))
        self._add(times, access=1, stall=latency + crossing * self.core.cycles.misaligned_access)
        self.accesses[self.memories[tensor.name].name] += times  # type: ignore[assignment]

    def _value(self, root: Expr, times: float, seen: set[Expr], hoisted: bool) -> None:
        timing, soft = self.core.cycles, not self.core.has_extension("f")
        for expr in walk(root, enter=lambda part: part not in seen and not part.plain):
            if expr in seen or expr.plain or expr.op in ("var", "within", "wrap"):
                continue
            seen.update([expr] * (not any(part.op == "var" and part.name.startswith("acc") for part in expr.args)))
            wide = not expr.real and not expr.fits(i32)
            if expr.op in ("read", "word"):
                tensor, offset = place_of(expr)
                self._access(tensor, offset, times, expr.op == "word", self.memories[tensor.name].latency)
                self._add(times, load_in_use=not hoisted, choice=expr.op == "read" and len(guard_of(expr).free))
            elif expr.op == "call":
                self._add(times, operation=1, stall=self.cycles[expr.name] - 1)
            elif any(part.real for part in (expr, *expr.args)):
                self._add(
                    times,
                    soft_float=soft,
                    operation=1,
                    stall=(timing.float_divide if expr.op == "div" else timing.float_op) - 1,
                )
            elif expr.op == "mul":
                self._add(times, operation=1, stall=(timing.mulh if wide else timing.mul) - 1)
            elif expr.op in ("divide", "mod"):
                self._add(
                    times, operation=3, stall=timing.mulh - 1 if expr.args[1].op == "const" else timing.divide // 2
                )
            elif expr.op in ("min", "max", "where"):
                self._add(times, choice=1 + wide, branch=0.5)
            elif expr.op == "shift" and not expr.args[0].fits(i32):
                self._add(times, operation=0 if expr.args[1].lo == expr.args[1].hi == 32 else 4)
            elif not (expr.op == "add" and expr.args[1].plain and any(expr in load.args for load in loads(root))):
                self._add(times, operation=1 + 2 * wide)


def _places(body: Sequence[Code]) -> list[tuple[Tensor, Expr]]:
    everything = list(statements(body))
    stores = [(statement.tensor, statement.offset) for statement in everything if isinstance(statement, Store)]
    return stores + [place_of(load) for load in loads(*(e for statement in everything for e in expressions(statement)))]


def _crowding(body: Sequence[Code]) -> int:
    """The locals of a block that find no register."""
    declared = {statement.local: time for time, statement in enumerate(body) if isinstance(statement, Let)}
    last = dict(declared)
    for time, statement in enumerate(body):
        for expr in walk(
            *(e for inner in statements([statement]) for e in expressions(inner)), enter=lambda part: not part.plain
        ):
            if expr in last:
                last[expr] = time
    changes = Counter(declared.values())
    changes.subtract(time + 1 for time in last.values())
    live = peak = 0
    for time in range(len(body)):
        live += changes[time]
        peak = max(peak, live)
    return max(peak + len({tensor for tensor, _ in _places(body)}) - _REGISTERS, 0) if declared else 0

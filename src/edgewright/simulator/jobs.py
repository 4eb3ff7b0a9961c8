"""The part of the C simulator that follows from a chip's units: each job's decoder, meaning and cost."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from edgewright.codegen.expressions import ExpressionPrinter, bare
from edgewright.codegen.prelude import Prelude, c_type
from edgewright.describe.chip import Chip
from edgewright.describe.jobs import Job
from edgewright.describe.transports import WINDOW, Poll, Transport, Write
from edgewright.describe.units import Unit
from edgewright.ir.elements import i32, u8
from edgewright.ir.expand import expand
from edgewright.ir.kernel import Kernel
from edgewright.ir.scalar import ONE, ZERO, Expr, Kind, apply, reduce_axes, reduce_terms, var, wrap
from edgewright.ir.tensors import Tensor, guard_of, index_of, outside_of
from edgewright.ir.traverse import reductions, rewrite, total

_MAX_CYCLES = 1 << 33


class _JobPrinter:
    def __init__(self, job: Job, chip: Chip, prelude: Prelude) -> None:
        self.job, self.prelude = job, prelude
        self.memories = [memory.name for memory in chip.memories]
        self.lines: list[str] = []
        self.numbers = itertools.count()
        self.tables: dict[Expr, tuple[str, list[Expr]]] = {}

    def text(self, expr: Expr) -> str:
        """Declares what the expression needs first: its loads and its reductions."""
        spelled = expand(rewrite(expr, self._named))
        return bare(ExpressionPrinter(self.prelude, (spelled,), self.lines.append, numbers=self.numbers).text(spelled))

    def _named(self, expr: Expr) -> Expr | None:
        if expr in self.tables:
            name, axes = self.tables[expr]
            return self._local(expr.kind, f"{name}[{self._cell(axes)}]")
        if expr.op == "var" and expr.name in self.job.fields:
            return var(f"field_{expr.name}".encode("ascii", "backslashreplace").decode().replace("\\", "_"), expr.kind)
        return self._load(expr) if expr.op == "read" else self._reduce(expr) if expr.op == "reduce" else None

    def _local(self, kind: Kind, value: str) -> Expr:
        local = var(f"v{next(self.numbers)}", kind)
        self.lines.append(f"{'int32_t' if local.fits(i32) else 'int64_t'} {local.name} = {value};")
        return local

    @contextmanager
    def _block(self, *heads: str) -> Iterator[None]:
        self.lines.append(f"{' '.join(heads)} {{")
        yield
        self.lines.append("}")

    def _loops(self, axes: Sequence[Expr]) -> list[str]:
        return [f"for (int32_t {a.name} = 0; {a.name} < {a.name}_extent; {a.name}++)" for a in axes]

    def _cell(self, axes: Sequence[Expr]) -> str:
        cell = "0"
        for index in axes:
            cell = f"({cell}) * {index.name}_extent + {index.name}"
        return cell

    def _place(self, tensor: Tensor, index: Sequence[Expr]) -> tuple[int, Expr]:
        """The memory, and the bit in it. An index outside the view stops the program."""
        view = self.job.views[tensor.name]
        memory = self.memories.index(view.memory)
        held = [self._local(position.kind, self.text(position)) for position in index]
        for position, size in zip(held, view.shape):
            self.lines.append(f"if ({self.text((position < 0) | (position >= size))}) FAIL(COMMAND_STRAYS, {memory});")
        return memory, total(position * stride for position, stride in zip(held, view.strides))

    def _load(self, access: Expr) -> Expr:
        view, element = self.job.views[access.attr.name], access.attr.element
        result = self._local(access.kind, self.text(outside_of(access)))
        with self._block(*[f"if ({self.text(guard_of(access))})"] * (guard_of(access) is not ONE)):
            memory, cell = self._place(access.attr, index_of(access))
            if element.bits >= 8:
                place = self.text(view.offset + cell * (element.bits // 8))
                self.lines.append(f"GET({result.name}, {c_type(element)}, {memory}, {place})")
            else:
                byte, bit = self._local(Kind(u8.lo, u8.hi), "0"), cell * element.bits
                self.lines.append(f"GET({byte.name}, uint8_t, {memory}, {self.text(view.offset + (bit >> 3))})")
                self.lines.append(f"{result.name} = {self.text(wrap(element, byte >> (bit & 7)))};")
        return result

    def _reduce(self, reduction: Expr) -> Expr:
        kind, (term,) = reduction.attr.kind, reduce_terms(reduction)
        span = Kind(min(reduction.lo, 0), max(reduction.hi, 0))
        held = self._local(span, self.text(ZERO if kind == "sum" else ZERO + reduction.lo))
        with self._block(*self._loops(reduce_axes(reduction))):
            combined = apply("add" if kind == "sum" else kind, held, term)
            self.lines.append(f"{held.name} = {self.text(apply('within', combined, attr=span[:2]))};")
        return held

    def _tabulate(self, kernel: Kernel) -> None:
        """A factor that many results share is worked out once, in the order in which the sum reads it."""
        self.tables = {}
        self.lines.append("used = 0;")
        for reduction in reductions(kernel.value):
            (term,) = reduce_terms(reduction)
            for factor in term.args if term.op == "mul" and reduction.free <= set(kernel.axes) else ():
                if factor.args and factor.fits(i32) and not factor.free >= set(kernel.axes):
                    axes = [index for index in (*kernel.axes, *reduce_axes(reduction)) if index in factor.free]
                    name, size = f"table{next(self.numbers)}", " * ".join(["1.0", *(f"{a.name}_extent" for a in axes)])
                    self.lines.append(f"int32_t *const {name} = run->system->tables + (int64_t)used;")
                    self.lines.append(f"if ((used += {size}) > run->system->table_room) FAIL(TOO_LARGE, 0);")
                    with self._block(*self._loops(axes)):
                        self.lines.append(f"{name}[{self._cell(axes)}] = {self.text(factor)};")
                    self.tables[factor] = name, axes

    def function(self, name: str) -> str:
        job, add = self.job, self.lines.append
        for title, operand in job.fields.items():
            local = self._named(var(title, Kind(operand.element.lo, operand.element.hi)))
            assert local is not None
            value = f"field(words, {operand.bit}, {operand.element.bits}, {int(operand.element.signed)})"
            add(f"const {'int32_t' if local.fits(i32) else 'int64_t'} {local.name} = {value};")
        for number, requirement in enumerate(job.requirements):
            add(f"if (!({self.text(requirement.holds)})) FAIL(BROKEN_RULE, {number});")
        for index, extent in job.extents.items():
            add(f"const int64_t {index.name}_extent = {self.text(extent)};")
            add(f"if ((uint64_t){index.name}_extent > {index.extent}) FAIL(TOO_LARGE, 0);")
        add(f"run->cycles = {self.text(job.cycles)};")
        add(f"if (run->cycles > {_MAX_CYCLES}) FAIL(TOO_LARGE, 0);")
        add(f"run->femtojoules = {self.text(job.femtojoules)};")
        for memory, moved in job.traffic.items():
            add(f"run->bytes[{self.memories.index(memory)}] = {self.text(moved)};")
        add("double used;")
        for kernel in job.actual or job.kernels:
            self._tabulate(kernel)
            view = job.views[kernel.output.name]
            with self._block(*self._loops(kernel.axes)):
                result = self._local(kernel.value.kind, self.text(kernel.value))
                region, cell = self._place(kernel.output, kernel.index)
                place = self.text(view.offset + cell * (view.element.bits // 8))
                add(f"PUT({result.name}, {c_type(view.element)}, {region}, {place})")
        return "\n".join([f"static Stop {name}(Run *run, const uint32_t *words) {{", *self.lines, "return HALTED;\n}"])


def lanes_of(chip: Chip) -> list[tuple[Unit, str]]:
    return [(unit, lane) for unit in chip.units for lane in unit.lanes]


def _steps(steps: Sequence[Poll | Write]) -> str:
    listed = (
        f"{{1, {s.offset}, {s.until}u}}" if isinstance(s, Poll) else f"{{0, {s.offset}, {s.value}u}}" for s in steps
    )
    return f"{{{', '.join(listed) or '{0}'}}}"


def _protocol(unit: Unit, bus: Transport, chip: Chip) -> tuple[str, str]:
    """A unit's decoder, and its row of `protocols`."""
    cases = []
    for number, job in enumerate(chip.jobs):
        parts = [[bits >> 32 * n & 0xFFFF_FFFF for bits in vars(job.encoding).values()] for n in job.words]
        tests = [f"(words[{n}] & {mask}u) == {bits}u" for n, (mask, bits) in zip(job.words, parts) if mask]
        cases += [f"  if ({' && '.join(tests)}) return {number};"] * (job.unit == unit.name)
    decoder = "\n".join([f"static int decode_unit_{unit.name}(const uint32_t *words) {{", *cases, "  return -1;\n}"])
    numbers = (
        bus.base, bus.start, (bus.bits or 0) // 32, bus.latched, bus.depth, bus.contexts,
        lanes_of(chip).index((unit, unit.lanes[0])), len(unit.lanes), bool(bus.tokens), bus.token_bit,
        any(job.finishes for job in unit.jobs), len(bus.before), len(bus.wait),
    )  # fmt: skip
    row = [*(f"{int(number)}u" for number in numbers), _steps(bus.before), _steps(bus.wait), f"decode_unit_{unit.name}"]
    return decoder, f"{{{', '.join(row)}}}"


def jobs_source(chip: Chip, prelude: Prelude) -> str:
    lanes = [(unit.name, lane) for unit, lane in lanes_of(chip)]
    functions = [_JobPrinter(job, chip, prelude).function(f"job_{n}") for n, job in enumerate(chip.jobs)]
    rows = [f"{{{lanes.index((job.unit, job.lane))}, {int(job.finishes)}, job_{n}}}" for n, job in enumerate(chip.jobs)]
    on_bus = [_protocol(u, u.transport, chip) for u in chip.units if isinstance(u.transport, Transport)]
    return "\n".join([
        f"enum {{ LANES = {len(lanes)}, MEMORIES = {len(chip.memories)}, UNITS = {len(on_bus)} }};",
        f"#define UNIT_WINDOW {WINDOW}u",
        *functions,
        *(decoder for decoder, _ in on_bus),
        f"static const Job jobs[] = {{{', '.join(rows) or '{0}'}}};",
        f"static const Protocol protocols[] = {{{', '.join(row for _, row in on_bus) or '{0}'}}};",
    ])  # fmt: skip

"""A job as a C function: its rules, its costs, and what it does to memory."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from edgewright.codegen.expressions import ExpressionPrinter, bare, held_as
from edgewright.codegen.prelude import Prelude, c_type
from edgewright.describe.chip import Chip
from edgewright.describe.costs import Costs
from edgewright.describe.jobs import Job
from edgewright.describe.tracing import LAUNCH
from edgewright.ir.elements import i32, u8
from edgewright.ir.expand import expand
from edgewright.ir.kernel import Statement, Steps
from edgewright.ir.scalar import ONE, ZERO, Expr, Kind, apply, const, reduce_axes, reduce_terms, var, wrap
from edgewright.ir.tensors import Tensor, guard_of, index_of, outside_of
from edgewright.ir.traverse import reductions, rewrite, total

_MAX_CYCLES = 1 << 33


class JobPrinter:
    def __init__(self, job: Job, chip: Chip, prelude: Prelude) -> None:
        self.job, self.chip, self.prelude = job, chip, prelude
        self.memories = [memory.name for memory in chip.memories]
        self.lines: list[str] = []
        self.numbers = itertools.count()
        self.tables: dict[Expr, tuple[str, list[Expr]]] = {}  # of values that many points share, with their axes
        self.constants: dict[Tensor, str] = {}

    def text(self, expr: Expr) -> str:
        """Declares what the expression needs first: its loads and its reductions."""
        spelled = expand(rewrite(expr, self._named))
        return bare(ExpressionPrinter(self.prelude, (spelled,), self.lines.append, numbers=self.numbers).text(spelled))

    def _named(self, expr: Expr) -> Expr | None:
        if expr in self.tables:
            name, axes = self.tables[expr]
            return self._local(expr.kind, f"{name}[{_cell(axes)}]")
        if expr is LAUNCH:
            return self._local(expr.kind, "run->system->launches")
        if expr.op == "var" and expr.name in self.job.fields:
            return var(f"field_{expr.name}".encode("ascii", "backslashreplace").decode().replace("\\", "_"), expr.kind)
        return self._load(expr) if expr.op == "read" else self._reduce(expr) if expr.op == "reduce" else None

    def _local(self, kind: Kind, value: str) -> Expr:
        local = var(f"v{next(self.numbers)}", kind)
        self.lines.append(f"{c_type(held_as(local))} {local.name} = {value};")
        return local

    @contextmanager
    def _block(self, *heads: str) -> Iterator[None]:
        self.lines.append(f"{' '.join(heads)} {{")
        yield
        self.lines.append("}")

    def _inside(self, position: Expr, size: Expr, memory: int) -> Expr:
        held = self._local(position.kind, self.text(position))
        self.lines.append(f"if ({self.text((held < 0) | (held >= size))}) FAIL(COMMAND_STRAYS, {memory});")
        return held

    def _place(self, tensor: Tensor, index: Sequence[Expr]) -> tuple[int, str, Expr]:
        """The memory, the byte, and the bit in that. An index outside the view stops the program."""
        view, own = self.job.views[tensor.name], self.chip.memory(self.job.views[tensor.name].memory)
        memory, bits = self.memories.index(view.memory), view.element.bits
        cell = total(self._inside(at, size, memory) * step for at, size, step in zip(index, view.shape, view.strides))
        byte, bit = view.byte_of(cell)
        if view.owner is not None:
            byte = self._inside(byte, const(own.size - (bits - 1) // 8), memory) + view.owner * own.size
        return memory, self.text(byte), bit

    def _load(self, access: Expr) -> Expr:
        tensor, element = access.attr, access.attr.element
        if tensor.data is not None:
            name = self.constants.setdefault(tensor, f"constants{len(self.constants)}")
            return self._local(access.kind, f"{name}[{self.text(tensor.offset(index_of(access)))}]")
        result = self._local(access.kind, self.text(outside_of(access)))
        getting = "PEEK" if self.chip.memory(self.job.views[tensor.name].memory).resident else "GET"
        with self._block(*[f"if ({self.text(guard_of(access))})"] * (guard_of(access) is not ONE)):
            memory, place, bit = self._place(tensor, index_of(access))
            if element.bits >= 8:
                self.lines.append(f"{getting}({result.name}, {c_type(element)}, {memory}, {place})")
            else:
                byte = self._local(Kind(u8.lo, u8.hi), "0")
                self.lines.append(f"{getting}({byte.name}, uint8_t, {memory}, {place})")
                self.lines.append(f"{result.name} = {self.text(wrap(element, byte >> bit))};")
        return result

    def _reduce(self, reduction: Expr) -> Expr:
        kind, (term,), axes = reduction.attr.kind, reduce_terms(reduction), list(reduce_axes(reduction))
        tabled = [self.tables[factor] for factor in term.args if factor in self.tables and term.op == "mul"]
        if kind == "sum" and len(tabled) == 2 and all(own[-len(axes) :] == axes for _, own in tabled):
            return self._dot(reduction, [(name, own[: -len(axes)]) for name, own in tabled], _count(axes))
        if reduction.real and kind == "sum":  # in double precision, so that the order hardly matters
            self.lines.append(f"double {(name := f'v{next(self.numbers)}')} = 0;")
            with self._block(*_loops(axes)):
                self.lines.append(f"{name} += {self.text(term)};")
            return self._local(reduction.kind, name)
        span = reduction.kind if reduction.real else Kind(min(reduction.lo, 0), max(reduction.hi, 0))
        held = self._local(span, self.text(ZERO if kind == "sum" else const(-math.inf if span.real else reduction.lo)))
        with self._block(*_loops(axes)):
            combined = apply("add" if kind == "sum" else kind, held, term)
            combined = combined if span.real else apply("within", combined, attr=span[:2])
            self.lines.append(f"{held.name} = {self.text(combined)};")
        return held

    def _dot(self, reduction: Expr, rows: Sequence[tuple[str, list[Expr]]], count: str) -> Expr:
        """One flat loop over two tables, which the C compiler vectorises."""
        a, b = (f"{name}[({_cell(outer)}) * {count} + term]" for name, outer in rows)
        product = "double" if reduction.real else c_type(held_as(reduce_terms(reduction)[0]))
        held = f"v{next(self.numbers)}"
        self.lines.append(f"{'double' if reduction.real else c_type(held_as(reduction))} {held} = 0;")
        self.lines.append(f"for (int64_t term = 0; term < {count}; term++) {held} += ({product}){a} * {b};")
        return self._local(reduction.kind, held)

    def _table(self, value: Expr, axes: list[Expr]) -> None:
        name, kind = f"table{next(self.numbers)}", c_type(held_as(value))
        self.lines.append(f"{kind} *const {name} = ({kind} *)(run->system->tables + (int64_t)used);")
        self.lines.append(f"if ((used += 1.0 * {_count(axes)}) > run->system->table_room) FAIL(TOO_LARGE, 0);")
        with self._block(*_loops(axes)):
            self.lines.append(f"{name}[{_cell(axes)}] = {self.text(value)};")
        self.tables[value] = name, axes

    def _tabulate(self, value: Expr, axes: Sequence[Expr], fixed: frozenset[Expr]) -> None:
        """A factor that many results share is worked out once, in the order in which the sum reads it. So is a
        reduction that many points share. The `fixed` axes do not move meanwhile."""
        self.tables, found = {}, reductions(value)
        self.lines.append("used = 0;")
        for reduction in found:
            around = [index for outer in found if reduction in reductions(outer)[:-1] for index in reduce_axes(outer)]
            outer = [index for index in dict.fromkeys([*axes, *around]) if index not in reduce_axes(reduction)]
            (term,) = reduce_terms(reduction)
            for factor in term.args if term.op == "mul" and reduction.free - fixed <= set(outer) else ():
                if factor.args and held_as(factor).bits == 32 and not factor.free >= set(outer):
                    self._table(factor, [index for index in (*outer, *reduce_axes(reduction)) if index in factor.free])
            if held_as(reduction).bits == 32 and not reduction.free >= {*axes, *around}:
                self._table(reduction, [index for index in outer if index in reduction.free])

    def _amount(self, amount: Expr) -> str:
        self._tabulate(amount, (), frozenset())
        return self.text(amount)

    def _costs(self) -> None:
        job, add = self.job, self.lines.append
        costs = job.on_data or Costs(job.cycles, job.femtojoules, job.traffic)
        for found in dict.fromkeys(r for amount in costs[:2] for r in reductions(amount) if not r.free):
            known = self._local(found.kind, self._amount(found))
            costs = _with(costs, found, known)
        self.tables = {}
        add(f"run->cycles = {self.text(costs.cycles)};")
        add(f"if (run->cycles > {_MAX_CYCLES}) FAIL(TOO_LARGE, 0);")
        add(f"run->femtojoules = {self.text(costs.femtojoules)};")
        for memory, moved in costs.traffic.items():
            add(f"run->bytes[{self.memories.index(memory)}] = {self.text(moved)};")
        for end, engine in zip(("source", "target"), job.route):
            add(f"run->{end} = {self.text(engine)};")
        for lanes in job.sized.values():
            add(f"run->shape = run->shape * 65599 + {self.text(lanes)};")
        if job.sized:
            fixed = math.prod(lanes for index, lanes in job.lanes.items() if index not in job.sized)
            add(f"run->multipliers = {self.text(math.prod(job.sized.values(), start=ONE) * fixed)};")

    def _statements(self, body: Sequence[Statement], fixed: frozenset[Expr] = frozenset()) -> None:
        for statement in body:
            if isinstance(statement, Steps):
                with self._block(*_loops([statement.axis])):
                    self._statements(statement.body, fixed | {statement.axis})
                continue
            self._tabulate(statement.value, statement.axes, fixed)
            with self._block(*_loops(statement.axes)):
                result = self._local(statement.value.kind, self.text(statement.value))
                memory, place, _ = self._place(statement.output, statement.index)
                self.lines.append(
                    f"PUT({result.name}, {c_type(self.job.views[statement.output.name].element)}, {memory}, {place})"
                )

    def fields(self) -> list[str]:
        """Declares each, and gives their names."""
        names = []
        for title, operand in self.job.fields.items():
            local = self._named(self.job.value_of(title))
            assert local is not None
            value = f"field(words, {operand.bit}, {operand.element.bits}, {int(operand.element.signed)})"
            self.lines.append(f"const {'int32_t' if local.fits(i32) else 'int64_t'} {local.name} = {value};")
            names.append(local.name)
        return names

    def function(self, name: str, ending: str = "HALTED") -> str:
        """`ending` may name the array `given`, of its fields."""
        job, add = self.job, self.lines.append
        add(f"const int64_t given[] = {{{', '.join(self.fields()) or 0}}};")
        for number, requirement in enumerate(job.requirements):
            add(f"if (!({self.text(requirement.holds)})) FAIL(BROKEN_RULE, {number});")
        for index, extent in job.extents.items():
            add(f"const int64_t {index.name}_extent = {self.text(extent)};")
            add(f"if ((uint64_t){index.name}_extent > {index.extent}) FAIL(TOO_LARGE, 0);")
        add("double used;")
        self._costs()
        self._statements(job.body(job.actual or job.kernels))
        head = f"static Stop {name}(Run *run, const uint32_t *words) {{"
        return "\n".join([head, *self.declarations(), *self.lines, f"return {ending};\n}}"])

    def declarations(self) -> list[str]:
        return [_declared(tensor, name) for tensor, name in self.constants.items()]

    def engine(self, name: str) -> str:
        self.fields()
        number = self.text(ZERO if self.job.engine is None else self.job.engine)
        return "\n".join([f"static int64_t {name}(const uint32_t *words) {{", *self.lines, f"return {number};\n}}"])


def _with(costs: Costs, old: Expr, new: Expr) -> Costs:
    def changed(amount: Expr) -> Expr:
        return rewrite(amount, {old: new}.get)

    return Costs(*map(changed, costs[:2]), {name: changed(moved) for name, moved in costs.traffic.items()})  # type: ignore[call-arg, arg-type]


def _loops(axes: Sequence[Expr]) -> list[str]:
    return [f"for (int32_t {a.name} = 0; {a.name} < {a.name}_extent; {a.name}++)" for a in axes]


def _count(axes: Sequence[Expr]) -> str:
    return " * ".join(f"{index.name}_extent" for index in axes) or "1"


def _cell(axes: Sequence[Expr]) -> str:
    cell = "0"
    for index in axes:
        cell = f"({cell}) * {index.name}_extent + {index.name}"
    return cell


def _declared(tensor: Tensor, name: str) -> str:
    values = tensor.values.ravel()
    listed = (f"{float(value).hex()}f" for value in values) if tensor.element.real else map(str, np.int64(values))  # type: ignore[call-overload]
    return f"static const {c_type(tensor.element)} {name}[] = {{{', '.join(listed)}}};"

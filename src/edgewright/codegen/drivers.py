"""A layer's driver as C: commands packed into words, waits, and tasks for the cores."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from edgewright.codegen.expressions import ExpressionPrinter, bare
from edgewright.codegen.functions import Function, FunctionPrinter, parameter_names, print_function
from edgewright.codegen.port import port_macro
from edgewright.codegen.prelude import Prelude
from edgewright.describe.chip import Chip
from edgewright.describe.jobs import Job
from edgewright.describe.transports import TOKEN_BITS, Transport
from edgewright.ir.expand import expand
from edgewright.ir.loops import Await, Code, For, If, Launch, Task, buffers, statements
from edgewright.ir.scalar import Expr
from edgewright.ir.tensors import Tensor


@dataclass(frozen=True)
class _Word:
    """`fixed` bits, and values that go in from a bit on, with their widths."""

    fixed: int
    parts: tuple[tuple[Expr, int, int], ...]

    @property
    def steady(self) -> bool:
        return not any(value.free for value, _, _ in self.parts)


def job_of(launch: Launch, chip: Chip) -> Job:
    return next(job for job in chip.unit(launch.unit).jobs if job.name == launch.job)


def _words(launch: Launch, job: Job, bus: Transport) -> dict[int, _Word]:
    """By number, in the order in which they are written."""
    values = [(value, f.bit, f.element.bits) for value, f in zip(launch.fields, job.fields.values(), strict=True)]
    values += [(launch.tokens, bus.token_bit, TOKEN_BITS)] * bool(bus.tokens)
    fixed = job.encoding.bits | sum((v.lo & (1 << bits) - 1) << bit for v, bit, bits in values if v.op == "const")
    numbers = range(bus.bits // 32) if bus.bits else [*(n for n in job.words if n != bus.start // 4), bus.start // 4]
    varying = [entry for entry in values if entry[0].op != "const"]
    return {
        n: _Word(
            fixed >> 32 * n & 0xFFFF_FFFF,
            tuple((value, bit - 32 * n, bits) for value, bit, bits in varying if -bits < bit - 32 * n < 32),
        )
        for n in numbers
    }


class Drivers:
    """Prints drivers, and keeps what they call: each distinct task once, and the experts' functions."""

    def __init__(self, name: str, chip: Chip, prelude: Prelude) -> None:
        self.name, self.chip, self.prelude = name, chip, prelude
        self._tasks: dict[Function, str] = {}
        self._forks: dict[str, str] = {}
        self.by_hand: dict[str, str] = {}  # prototypes, by function
        self.units: set[str] = set()

    def function(self, body: Sequence[Code]) -> tuple[Function, list[Tensor]]:
        names = parameter_names(sorted(buffers(body), key=lambda tensor: (tensor.data is not None, tensor.name)))
        printer = _DriverPrinter(self, names, body)
        printer.block(body, "  ")
        return Function(tuple(f"const void *{name}" for name in names.values()), "\n".join(printer.lines)), list(names)

    def task(self, task: Task) -> tuple[str, list[Tensor], list[Expr]]:
        """The task's function, and what it takes: pointers, and then counters."""
        counters = task.counters
        if any(isinstance(statement, Launch) for statement in statements(task.body)):
            function, tensors = self.function(task.body)
        else:
            function, tensors = print_function(task.body, self.prelude, set())
        function = replace(function, parameters=(*function.parameters, *(f"int32_t {c.name}" for c in counters)))
        return self._tasks.setdefault(function, f"ew_task_{len(self._tasks)}"), tensors, counters

    def fork(self, call: str) -> str:
        return self._forks.setdefault(call, f"ew_fork_{len(self._forks)}")

    def definitions(self) -> list[tuple[str, str]]:
        """Signatures and bodies."""
        tasks = [(f"EW_LAYER static void {name}({', '.join(f.parameters)})", f.body) for f, name in self._tasks.items()]
        forks = [(f"static void {n}(const uintptr_t *given, int32_t core)", f"  {c}") for c, n in self._forks.items()]
        return tasks + forks


class _DriverPrinter(FunctionPrinter):
    """A word is not written again while the unit is known to hold it."""

    def __init__(self, drivers: Drivers, names: dict[Tensor, str], body: Sequence[Code]) -> None:
        super().__init__(drivers.prelude, names)
        self.drivers, self.chip = drivers, drivers.chip
        self.held: dict[str, dict[int, _Word]] = {}  # after the last launch in this block
        self.steady: dict[str, set[int]] = {}  # the same in every launch of this layer
        looped = [s for loop in statements(body) if isinstance(loop, For) for s in statements(loop.body)]
        for unit in self.chip.units:
            bus, launches = (
                unit.transport,
                [s for s in statements(body) if isinstance(s, Launch) and s.unit == unit.name],
            )
            if isinstance(bus, Transport) and bus.contexts and not bus.bits and any(s in looped for s in launches):
                first, *others = (_words(launch, job_of(launch, self.chip), bus) for launch in launches)
                steady = {n for n, word in first.items() if word.steady and all(o.get(n) == word for o in others)}
                if len(steady := steady - {bus.start // 4}) > 1:
                    self.steady[unit.name] = steady
                    self.lines.append(f"  int32_t {unit.name}_blank = {bus.contexts}; /* sets of registers to fill */")

    def block(self, body: Sequence[Code], indent: str) -> None:
        self.held = {}
        super().block(body, indent)
        self.held = {}

    def statement(self, statement: Code, indent: str) -> None:
        match statement:
            case Await(unit):
                self.lines.append(f"{indent}{port_macro(self.drivers.name, unit, 'wait')}();")
            case Launch():
                self._launch(statement, indent)
            case Task():
                self._task(statement, indent)
            case If(condition):
                super().statement(replace(statement, condition=expand(condition)), indent)
            case _:
                super().statement(statement, indent)

    def _texts(self, values: Sequence[Expr], indent: str) -> list[str]:
        roots = tuple(map(expand, values))
        printer = ExpressionPrinter(
            self.prelude, roots, lambda text: self.lines.append(indent + text), self.names.__getitem__, self.numbers
        )
        return [printer.text(root) for root in roots]

    def _word(self, word: _Word, indent: str) -> str:
        parts = [f"0x{word.fixed:x}u"] * (word.fixed != 0 or not word.parts)
        for (value, bit, bits), text in zip(word.parts, self._texts([part[0] for part in word.parts], indent)):
            text = f"(uint32_t){text}"
            text = f"({text} & 0x{(1 << bits) - 1:x}u)" if value.lo < 0 and bits < 32 else text
            parts.append(text if bit == 0 else f"{text} << {bit}" if bit > 0 else f"{text} >> {-bit}")
        return " | ".join(parts)

    def _launch(self, launch: Launch, indent: str) -> None:
        job, bus = job_of(launch, self.chip), self.chip.unit(launch.unit).transport
        self.drivers.units.add(launch.unit)
        if not isinstance(bus, Transport):
            self._call(launch, job, indent)
            return
        macro, words = port_macro(self.drivers.name, launch.unit), _words(launch, job, bus)
        *settings, last = words
        steady, held = self.steady.get(launch.unit, set()), self.held.setdefault(launch.unit, {})

        def write(numbers: Sequence[int], indent: str) -> None:
            for number in numbers:
                offset = bus.start if bus.bits else number * 4
                self.lines.append(f"{indent}{macro}_SET(0x{offset:02x}, {self._word(words[number], indent)});")

        self.lines.append(f"{indent}{macro}_BEGIN(); /* {re.sub(r'[^ -)+-.0-~]', '_', job.name)} */")
        if steady:
            self.lines += [f"{indent}if ({launch.unit}_blank) {{", f"{indent}  {launch.unit}_blank--;"]
            write(sorted(steady), indent + "  ")
            self.lines.append(f"{indent}}}")
        write([n for n in settings if n not in steady and held.get(n) != words[n]], indent)
        self.lines.append(f"{indent}{macro}_START({self._word(words[last], indent)});")
        held |= words if bus.contexts == 1 and not bus.bits else {}

    def _call(self, launch: Launch, job: Job, indent: str) -> None:
        assert job.function is not None
        texts = dict(zip(job.fields, self._texts(launch.fields, indent)))
        types = ["void *" if isinstance(a, str) and job.fields[a].points else "int32_t" for a in job.arguments]
        self.drivers.by_hand[job.function] = f"void {job.function}({', '.join(types)});"
        values = [texts[argument] if isinstance(argument, str) else str(argument) for argument in job.arguments]
        cast = (f"(void *)(uintptr_t){text}" if "*" in type else bare(text) for type, text in zip(types, values))
        self.lines.append(f"{indent}{job.function}({', '.join(cast)});")

    def _task(self, task: Task, indent: str) -> None:
        name, tensors, counters = self.drivers.task(task)
        by_tensor = {pointer.tensor: pointer for pointer in task.pointers}
        pointers = [by_tensor[tensor] for tensor in tensors]
        offsets = self._texts([pointer.offset for pointer in pointers], indent)
        given = [f"(uintptr_t){self.names[p.buffer]}{f' + {at}' * (at != '0')}" for p, at in zip(pointers, offsets)]
        if task.core.extent == 1:
            arguments = [*(f"(void *)({text})" for text in given), *(counter.name for counter in counters)]
            self.lines.append(f"{indent}{name}({', '.join(arguments)});")
            return
        arguments = [
            f"(void *)(given[{n}]{f' + core * {p.spacing}' * bool(p.spacing)})" for n, p in enumerate(pointers)
        ]
        for counter in counters:
            arguments.append("core" if counter is task.core else f"(int32_t)given[{len(given)}]")
            given += [f"(uintptr_t){counter.name}"] * (counter is not task.core)
        only = f"if (core < {task.core.extent}) " * (task.core.extent < len(self.chip.cores))
        fork = self.drivers.fork(f"{only}{name}({', '.join(arguments)});")
        self.lines.append(
            f"{indent}{port_macro(self.drivers.name, 'fork')}({fork}, ((const uintptr_t[]){{{', '.join(given)}}}));"
        )

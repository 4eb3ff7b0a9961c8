"""A layer's emitted code on the symbolic engine: its lowered loops, and the commands that its units really got."""

from collections.abc import Iterator, Mapping, Sequence

from edgewright.analysis.places import places_in
from edgewright.codegen.drivers import job_of
from edgewright.describe.fabric import Fabric
from edgewright.describe.jobs import Job
from edgewright.ir.layers import LayerOp
from edgewright.ir.loops import Await, Code, For, If, Launch, Let, Task
from edgewright.ir.scalar import Expr
from edgewright.ir.tensors import Tensor
from edgewright.ir.traverse import substitute, walk
from edgewright.proofs.layout import Layout
from edgewright.proofs.probing import Command
from edgewright.proofs.subject import Subject
from edgewright.symbolic.engine import Beyond, Buffer, Engine, Outcome, Program, Region, Stopped
from edgewright.symbolic.fabrics import fabric_program
from edgewright.symbolic.kernels import command_program
from edgewright.symbolic.loops import Loops

Known = Mapping[Expr, int]


class Miscounted(Exception):
    """The units got more or fewer commands than the driver has."""


def _events(body: Sequence[Code], known: Known) -> Iterator[tuple[Launch | Task, Known]]:
    for statement in body:
        match statement:
            case For(index, inner):
                for turn in range(index.extent):
                    yield from _events(inner, {**known, index: turn})
            case If(condition, then, otherwise):
                yield from _events(then if _number(condition, known) else otherwise, known)
            case Let(local, value):
                known = {**known, local: _number(value, known)}
            case Launch() | Task():
                yield statement, known
            case _:
                assert isinstance(statement, Await)


def _number(expr: Expr, known: Known) -> int:
    if (found := substitute(expr, known)).op != "const":
        raise Beyond("a driver that data steers")
    return found.lo


def _only_copies(job: Job) -> bool:
    return bool(job.kernels) and all(kernel.value.op == "read" for kernel in job.kernels)


class Executor:
    def __init__(self, subject: Subject, layout: Layout) -> None:
        self._subject, self._layout, self._chip = subject, layout, subject.chip
        self._tasks: dict[int, tuple[Program, list[Expr]]] = {}
        self._commands: dict[Job, Program] = {}
        self._fabrics: dict[tuple[object, ...], Program] = {}

    def _buffer(self, tensor: Tensor) -> Buffer:
        if tensor.data is not None:
            return self._layout.constant(tensor, self._layer)
        return self._layout.buffer(self._places[tensor.name], tensor.nbytes)

    def run(self, engine: Engine, layer: LayerOp, heard: Sequence[Command] | None, copies: bool = False) -> None:
        """Without `heard`, commands are as the driver means them. With `copies`, nothing else is run."""
        self._layer, self._places, self._tasks = layer, places_in(layer, self._subject.callers), {}
        if self._chip.is_system:
            self._drive(engine, heard, copies)
        elif not copies:
            self._loops(engine, layer.body)

    def _drive(self, engine: Engine, heard: Sequence[Command] | None, copies: bool) -> None:
        commands = iter(heard or ())
        for event, known in _events(self._layer.body, {}):
            if isinstance(event, Launch):
                if (command := self._meant(event, known) if heard is None else next(commands, None)) is None:
                    raise Miscounted
                if not copies or _only_copies(command[0]):
                    self.command(engine, *command)
            elif not copies:
                self._task(engine, event, known)
        if next(commands, None):
            raise Miscounted

    def _loops(self, engine: Engine, body: Sequence[Code]) -> None:
        def locate(tensor: Tensor) -> tuple[Region, int]:
            region, start, _ = self._buffer(tensor)
            return region, assembler.literal(start)

        (assembler := Loops(self._chip.core, locate)).block(body)
        engine.run(assembler.program())

    def _task(self, engine: Engine, task: Task, known: Known) -> None:
        if id(task) not in self._tasks:
            counters, assembler = task.counters, Loops(self._chip.core, lambda tensor: starts[tensor])
            starts = {p.tensor: (self._buffer(p.buffer).region, assembler.argument()) for p in task.pointers}
            for counter in counters:
                assembler.argument(counter)
            assembler.block(task.body)
            self._tasks[id(task)] = assembler.program(), counters
        program, counters = self._tasks[id(task)]
        firsts = [self._buffer(pointer.buffer).start + _number(pointer.offset, known) for pointer in task.pointers]
        for core in range(task.core.extent):
            own = [first + core * pointer.spacing for first, pointer in zip(firsts, task.pointers)]
            engine.run(program, [*own, *(core if c is task.core else known[c] for c in counters)], together=core > 0)

    def _meant(self, launch: Launch, known: Known) -> Command:
        addresses = (part for part in walk(*launch.fields) if part.op == "address")
        known = {**known, **{part: self._layout.address(self._buffer(part.attr[0])) for part in addresses}}
        job = job_of(launch, self._chip)
        return job, job.decoded(job.encoded([_number(value, known) for value in launch.fields]))

    def command(self, engine: Engine, job: Job, fields: Sequence[int]) -> None:
        if isinstance(unit := self._chip.unit(job.unit), Fabric):
            return self._fabric(engine, unit, fields)
        if job not in self._commands:
            self._commands[job] = command_program(job, self._chip, self._layout.memories)
        return engine.run(self._commands[job], fields)

    def _fabric(self, engine: Engine, fabric: Fabric, fields: Sequence[int]) -> None:
        region, base = self._layout.memories[fabric.memory.name], self._chip.addresses[fabric.memory.name]
        program, iterations, period, words, length, interval, *pointers = fields
        if (configuration := region.numbers(program - base, 4 * words)) is None:
            raise Stopped(Outcome.STRAYS, "the configurations")
        if (key := (fabric.name, configuration.tobytes(), interval)) not in self._fabrics:
            self._fabrics[key] = fabric_program(fabric, region, configuration, interval)
        if iterations:
            engine.run(self._fabrics[key], [iterations, period, length, *(pointer - base for pointer in pointers)])

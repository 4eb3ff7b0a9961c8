"""Plain loops over flat buffers: what kernels are lowered to, and what the C printer takes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from edgewright.ir.scalar import ZERO, Expr
from edgewright.ir.tensors import Tensor, place_of
from edgewright.ir.traverse import loads, walk


@dataclass(frozen=True)
class For:
    """With `hardware`, the body holds only loads and a chip's instructions, and runs in a zero-overhead loop."""

    axis: Expr
    body: tuple[Code, ...]
    hardware: bool = False
    start: Expr | None = None  # as in `Steps`
    count: int = 0


@dataclass(frozen=True)
class Shared:
    """Threads share the points of `axes`. Each has its own copy of the `private` buffers."""

    axes: tuple[Expr, ...]
    body: tuple[Code, ...]
    threads: int
    private: tuple[str, ...] = ()

    @staticmethod
    def spacing(tensor: Tensor) -> int:
        """Between two threads' copies, which must share no line of a cache."""
        return -(-tensor.nbytes // 128) * 128


@dataclass(frozen=True)
class If:
    condition: Expr
    body: tuple[Code, ...]
    otherwise: tuple[Code, ...]


@dataclass(frozen=True)
class Let:
    local: Expr
    value: Expr


@dataclass(frozen=True)
class Update:
    """A `pinned` update stays where it is written, so that the C compiler keeps the planned register use."""

    local: Expr
    value: Expr
    pinned: bool = False


@dataclass(frozen=True)
class Store:
    """With `packed`, the value is 32 bits of consecutive elements."""

    tensor: Tensor
    offset: Expr
    value: Expr
    packed: bool = False


@dataclass(frozen=True)
class Launch:
    """Start a unit's job, with a value for each of its fields. `tokens` are the bits that a queue's protocol adds."""

    unit: str
    job: str
    fields: tuple[Expr, ...]
    tokens: Expr = ZERO


@dataclass(frozen=True)
class Await:
    unit: str


@dataclass(frozen=True)
class Pointer:
    """A task's `tensor` starts `offset` bytes into `buffer`, and `spacing` bytes further on for each next core."""

    tensor: Tensor
    buffer: Tensor
    offset: Expr = ZERO
    spacing: int = 0


@dataclass(frozen=True)
class Task:
    """Run `body` on as many cores at once as the axis `core` has values, and wait for them all."""

    core: Expr
    body: tuple[Code, ...]
    pointers: tuple[Pointer, ...]

    @property
    def counters(self) -> list[Expr]:
        """The axes that it is given: the driver's, and `core`."""
        inside = list(statements(self.body))
        bound = {s.axis if isinstance(s, For) else s.local for s in inside if isinstance(s, For | Let)}
        used = walk(*(expr for statement in inside for expr in expressions(statement)))
        return [expr for expr in used if expr.op == "axis" and expr not in bound]


Code = For | Shared | If | Let | Update | Store | Launch | Await | Task


def statements(body: Sequence[Code]) -> Iterator[Code]:
    """A task's body is a function of its own, and is left out."""
    for statement in body:
        yield statement
        if isinstance(statement, For | Shared | If):
            yield from statements(statement.body)
        if isinstance(statement, If):
            yield from statements(statement.otherwise)


def expressions(statement: Code) -> tuple[Expr, ...]:
    match statement:
        case For():
            return () if statement.start is None else (statement.start,)
        case Shared() | Await():
            return ()
        case Launch():
            return (*statement.fields, statement.tokens)
        case Task():
            return tuple(pointer.offset for pointer in statement.pointers)
        case If():
            return (statement.condition,)
        case Store():
            return statement.offset, statement.value
    return (statement.value,)


def buffers(body: Sequence[Code]) -> list[Tensor]:
    """The tensors that the code touches, in order of first use."""
    everything = list(statements(body))
    roots = [expr for statement in everything for expr in expressions(statement)]
    touched = [place_of(load)[0] for load in loads(*roots)] + [e.attr[0] for e in walk(*roots) if e.op == "address"]
    touched += [statement.tensor for statement in everything if isinstance(statement, Store)]
    touched += [pointer.buffer for task in everything if isinstance(task, Task) for pointer in task.pointers]
    return list(dict.fromkeys(touched))


def map_code(body: Sequence[Code], change: Callable[[Code], Code]) -> tuple[Code, ...]:
    """Apply `change` to each statement that holds no others. To it, a task is one statement."""

    def changed(statement: Code) -> Code:
        match statement:
            case For() | Shared():
                return replace(statement, body=map_code(statement.body, change))
            case If(condition, then, otherwise):
                return If(condition, map_code(then, change), map_code(otherwise, change))
        return change(statement)

    return tuple(map(changed, body))


def nested(axes: Sequence[Expr], body: Sequence[Code]) -> list[Code]:
    for index in reversed(axes):
        body = [For(index, tuple(body))] if index.extent > 1 else body
    return list(body)

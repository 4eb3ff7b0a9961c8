"""A model in real numbers, as plain data that is quick to change and can be sent to other processes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from edgewright.accuracy.nets.grids import Grid
from edgewright.ir.elements import Array, Element
from edgewright.ir.graph import Builder, evaluate_operator
from edgewright.ir.operators import Concat, Conv, ConvTranspose, Map, MatMul, Operand, Operator, Reshape, Slice
from edgewright.ir.operators.base import Shape
from edgewright.ir.tensors import Blob


@dataclass(frozen=True, eq=False)
class Moments:
    """Of what a layer multiplies by its weights, in their order. Only a small, ungrouped layer has `covariance`."""

    mean: Array
    covariance: Array | None

    def taken(self, kept: Array) -> Moments:
        return Moments(self.mean[kept], None if self.covariance is None else self.covariance[np.ix_(kept, kept)])


@dataclass(frozen=True)
class Same:
    """Its input, which may be on another grid, and has `noise` added, if that is not zero."""

    noise: float = 0


@dataclass(frozen=True)
class Nested:
    """An operator with steps of its own. Each block has arguments, steps and results, among the net's own names."""

    blocks: tuple[Block, ...]


@dataclass(frozen=True)
class Block:
    arguments: tuple[str, ...]
    steps: tuple[Step, ...]
    results: tuple[str, ...]


@dataclass(frozen=True)
class Scan(Nested):
    """Inputs and results are the `carried` values, and then sequences along their first axis."""

    carried: int
    backward: bool


class Branch(Nested):
    """Its one input chooses the first block, if it is true."""


class Loop(Nested):
    """Carries its inputs while the first of them is true."""


@dataclass(frozen=True, eq=False)
class Step:
    operator: Operator | Same | Nested
    inputs: tuple[str, ...]
    results: tuple[str, ...]
    node: str  # the layer that it is, or is a part of
    moments: Moments | None = None

    @property
    def result(self) -> str:
        return self.results[0]

    @property
    def blocks(self) -> tuple[Block, ...]:
        return self.operator.blocks if isinstance(self.operator, Nested) else ()

    def with_blocks(self, change: Callable[[Block], Block]) -> Step:
        if not isinstance(self.operator, Nested):
            return self
        return replace(self, operator=replace(self.operator, blocks=tuple(map(change, self.blocks))))


@dataclass(frozen=True)
class State:
    """It starts at zero."""

    name: str
    kept: str
    port: str  # the name of the output that holds `kept`


def walk(steps: Sequence[Step]) -> Iterator[Step]:
    """Each step, before those inside it."""
    for step in steps:
        yield step
        for block in step.blocks:
            yield from walk(block.steps)


@dataclass
class Net:
    """A tensor that has a grid is rounded to it. The ports in `stored` are given and taken as its steps."""

    inputs: list[str] = field(default_factory=list)
    outputs: dict[str, str] = field(default_factory=dict)  # each port's tensor
    states: list[State] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    types: dict[str, Operand] = field(default_factory=dict)
    constants: dict[str, Array] = field(default_factory=dict)
    grids: dict[str, Grid] = field(default_factory=dict)
    stored: set[str] = field(default_factory=set)
    node: str = ""  # of the steps that are added next

    def copy(self) -> Net:
        return replace(self, **{name: value.copy() for name, value in vars(self).items() if name != "node"})

    def shape(self, name: str) -> Shape:
        return self.types[name].shape

    def declare(self, stem: str, like: Operand) -> str:
        name, number = stem, len(self.types)
        while name in self.types:
            name, number = f"{stem}~{number}", number + 1
        self.types[name] = Operand(like.shape, like.element)
        return name

    def constant(self, values: Array | float, stem: str = "constant") -> str:
        array = np.asarray(values)
        array = array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array
        name = self.declare(f"{self.node}:{stem}", Operand(array.shape, Element.of(array.dtype)))
        self.constants[name] = array
        return name

    def add(
        self,
        operator: Operator | Same,
        *inputs: str,
        name: str | None = None,
        like: Operand | None = None,
        moments: Moments | None = None,
    ) -> str:
        """Appends a step, or folds it. A `name` that exists is given its new meaning."""
        operands = [self.types[x] for x in inputs]
        result = operands[0] if isinstance(operator, Same) else Builder.result_of(operator, operands, like)
        self.types[name := name or self.declare(f"{self.node}:{type(operator).__name__.lower()}", result)] = result
        if not all(x in self.constants for x in inputs):
            self.steps.append(Step(operator, inputs, (name,), self.node, moments))
        elif isinstance(operator, Same):
            self.constants[name] = self.constants[inputs[0]]
        else:
            held = [replace(x, data=Blob.of(x.element.to_stored(self.constants[n]))) for n, x in zip(inputs, operands)]
            self.constants[name] = evaluate_operator(operator, result, held)
        return name

    def again(self, step: Step, *inputs: str, operator: Operator | None = None, moments: Moments | None = None) -> str:
        """Adds a step in place of an old one, under its name."""
        assert not isinstance(step.operator, Nested)
        like = self.types[step.result]
        return self.add(operator or step.operator, *inputs, name=step.result, like=like, moments=moments)

    def map(self, function: str, *inputs: str) -> str:
        return self.add(Map(function), *inputs)

    def reshaped(self, x: str, shape: Sequence[int], name: str | None = None) -> str:
        return x if self.shape(x) == tuple(shape) and not name else self.add(Reshape(tuple(shape)), x, name=name)

    def sliced(self, x: str, axis: int, taken: range) -> str:
        ranges = [taken if d == axis else range(extent) for d, extent in enumerate(self.shape(x))]
        return self.add(Slice(*(tuple(map(part, ranges)) for part in (lambda r: r.start, lambda r: r.step, len))), x)

    def block(self, build: Callable[[], object]) -> tuple[Step, ...]:
        """The steps that `build` adds, kept apart."""
        outer, node, self.steps = self.steps, self.node, []
        build()
        inner, self.steps, self.node = self.steps, outer, node
        return tuple(inner)

    def rebuilt(self, change: Callable[[Net, Step], bool]) -> Net:
        """`change` may add steps to the new net in place of one, and says whether it has."""
        new = self.copy()

        def run(steps: Sequence[Step]) -> tuple[Step, ...]:
            return new.block(lambda: visit(steps))

        def visit(steps: Sequence[Step]) -> None:
            for old in steps:
                new.node, step = old.node, old.with_blocks(lambda block: replace(block, steps=run(block.steps)))
                if not change(new, step):
                    new.steps.append(step)

        new.steps = list(run(self.steps))
        return new

    @property
    def ends(self) -> list[str]:
        return [*self.outputs.values(), *(state.kept for state in self.states)]

    def readers(self) -> dict[str, list[Step | None]]:
        """None stands for the end of the net or of a block."""
        found: dict[str, list[Step | None]] = defaultdict(list)
        for step in walk(self.steps):
            for name in step.inputs:
                found[name].append(step)
        for name in [*self.ends, *(x for step in walk(self.steps) for block in step.blocks for x in block.results)]:
            found[name].append(None)
        return found

    def has_weights(self, step: Step) -> bool:
        if not isinstance(step.operator, Conv | ConvTranspose | MatMul) or not self.types[step.result].element.real:
            return False
        flat = not isinstance(step.operator, MatMul) or self.types[step.inputs[1]].rank == 2
        return flat and all(name in self.constants for name in step.inputs[1:])

    def layers(self) -> list[Step]:
        """The steps that have constant weights."""
        return [step for step in walk(self.steps) if self.has_weights(step)]

    def rows(self, step: Step) -> tuple[Array, Array]:
        """A layer's weights as [results, terms], and its bias."""
        weights, *bias = (self.constants[name] for name in step.inputs[1:])
        rows = weights.T if isinstance(step.operator, MatMul) else weights.reshape(len(weights), -1)
        return rows, bias[0] if bias else np.zeros(len(rows), np.float32)

    def weights(self, step: Step, rows: Array, bias: Array) -> tuple[str, str]:
        """The constants for a layer like this one."""
        window = self.shape(step.inputs[1])[1:-1]
        laid = rows.T if isinstance(step.operator, MatMul) else rows.reshape(len(rows), *window, -1)
        return self.constant(laid, "weights"), self.constant(bias, "bias")

    def tidied(self) -> Net:
        """Without steps that only pass a tensor on, or whose results nothing reads."""
        aliases: dict[str, str] = {}
        makers: dict[str, Step] = {}
        ports = set(self.outputs.values())

        def renamed(names: Sequence[str]) -> tuple[str, ...]:
            return tuple(aliases.get(name, name) for name in names)

        def simplify(new: Net, step: Step) -> bool:
            step = replace(step, inputs=renamed(step.inputs))
            step = step.with_blocks(lambda block: replace(block, results=renamed(block.results)))
            maker = makers.get(step.inputs[0])
            if isinstance(step.operator, Reshape) and maker and isinstance(maker.operator, Reshape):
                step = replace(step, inputs=maker.inputs)
            if (same := self._passed_on(step, makers)) and step.result not in ports:
                aliases[step.result] = same
            else:
                makers.update(dict.fromkeys(step.results, step))
                new.steps.append(step)
            return True

        new = self.rebuilt(simplify)
        new.states = [replace(state, kept=aliases.get(state.kept, state.kept)) for state in self.states]
        needed = set(new.ends)
        new.steps = list(_needed(new.steps, needed))
        new.constants = {name: values for name, values in new.constants.items() if name in needed}
        return new

    def _passed_on(self, step: Step, makers: dict[str, Step]) -> str | None:
        operator, x = step.operator, step.inputs[0]
        if isinstance(operator, Reshape | Concat) and self.shape(x) == self.shape(step.result):
            return x
        if not isinstance(operator, Slice) or set(operator.steps) != {1}:
            return None
        if isinstance(joined := getattr(makers.get(x), "operator", None), Concat):
            start = 0
            for part in makers[x].inputs:
                if operator.starts[joined.axis] == start and self.shape(part) == operator.sizes:
                    return part
                start += self.shape(part)[joined.axis]
        return x if self.shape(x) == operator.sizes else None


def _needed(steps: Sequence[Step], needed: set[str]) -> tuple[Step, ...]:
    def inner(block: Block) -> Block:
        needed.update(block.results)
        return replace(block, steps=_needed(block.steps, needed))

    kept = []
    for step in reversed(steps):
        if not needed.isdisjoint(step.results):
            kept.append(step.with_blocks(inner))
            needed.update(step.inputs)
    return tuple(reversed(kept))

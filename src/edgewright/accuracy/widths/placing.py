"""Which tensors get a grid, of how many bits, and which share one."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from edgewright.accuracy.nets.grids import FLOAT
from edgewright.accuracy.nets.net import Net, Same, Scan, Step
from edgewright.accuracy.nets.sets import Sets
from edgewright.accuracy.widths.observing import visible
from edgewright.ir import operators as ops

WIDE = 16
_ARITHMETIC = ("add", "sub", "mul")
_GATES = ("sigmoid", "tanh")
_CURVES = (
    *_GATES, "relu", "prelu", "leaky_relu", "elu", "hard_sigmoid", "hard_swish", "gelu", "gelu_tanh", "softplus",
    "softsign", "abs", "neg", "erf",
)  # fmt: skip


@dataclass(frozen=True)
class Bits:
    """Of a layer's weights, and of its input."""

    weights: float = 8
    activations: int = 8
    half: bool = False  # for a layer in floats: its weights and its result are rounded to float16


@dataclass(frozen=True)
class Precision:
    default: Bits = Bits()
    layers: Mapping[str, Bits] = field(default_factory=dict)

    def of(self, step: Step) -> Bits:
        return self.layers.get(step.node, self.default)


EXACT = Precision(Bits(FLOAT, FLOAT))


def function_of(step: Step | None) -> str | None:
    return step.operator.function if step and isinstance(step.operator, ops.Map) else None


def multiplies(step: Step) -> bool:
    return isinstance(step.operator, ops.Conv | ops.ConvTranspose | ops.MatMul)


def _moves(step: Step) -> bool:
    match step.operator:
        case ops.Reshape() | ops.Transpose() | ops.Slice() | ops.Gather() | ops.Concat() | ops.Pad(value=0):
            return True
        case ops.Pool(kind="max") | ops.Reduce(kind="max" | "min"):
            return True
    return False


def _has_integer_form(step: Step) -> bool:
    match step.operator:
        case ops.Map(function):
            return function in _CURVES or (function in _ARITHMETIC and len(set(step.inputs)) == 2)
        case (
            Same()
            | ops.Clamp()
            | ops.Pool(kind="average")
            | ops.Reduce(kind="sum" | "mean")
            | ops.Softmax(logarithm=False)
        ):
            return True
    return multiplies(step)


class Placement:
    """Tensors that only movement separates form a group, with one grid."""

    def __init__(self, net: Net, precision: Precision) -> None:
        self.net, self.precision, self.groups = net, precision, Sets[str]()
        self.usual = max(precision.default.activations, 8)
        self.tensors, self.readers = visible(net), net.readers()
        self.makers = {step.result: step for step in self._steps(net.steps)}
        self.carried: list[str] = []
        self.users: dict[str, list[Step]] = defaultdict(list)  # of each group
        computing = [step for step in self._steps(net.steps) if not self._joins(step)]
        for state in net.states:
            self.groups.join(state.name, state.kept)
        for step in computing:
            for name in (name for name in self._operands(step) if name not in net.constants):
                self.users[self.groups[name]].append(step)
        self.floating = self._floating(computing)
        self.named: dict[str, list[str]] = defaultdict(list)  # each group's tensors
        for name in (*self.tensors, *net.constants):
            self.named[self.groups[name]].append(name)
        self.wide = self._wide()
        self.bits = self._bits()

    @staticmethod
    def _steps(steps: Iterable[Step]) -> Iterator[Step]:
        for step in steps:
            yield step
            yield from step.blocks[0].steps if isinstance(step.operator, Scan) else ()

    def _operands(self, step: Step) -> list[str]:
        captured = (x for block in step.blocks for inner in self._steps(block.steps) for x in inner.inputs)
        return [name for name in (*step.inputs, *captured) if self.net.types[name].element.real]

    def _joins(self, step: Step) -> bool:
        if isinstance(step.operator, Scan):
            (block,), count = step.blocks, step.operator.carried
            self.carried += block.arguments[:count]
            pairs = [*zip(step.inputs, block.arguments), *zip(step.results, block.results)]
            pairs += zip(block.arguments[:count], block.results)
        elif _moves(step):
            pairs = [(name, step.result) for name in self._operands(step)]
        else:
            return False
        for pair in pairs:
            self.groups.join(*pair)
        return True

    def _floating(self, steps: list[Step]) -> set[Step]:
        """What has no integer form, and the arithmetic around it: a variance in 8 bits would be worthless."""
        found = {step for step in steps if not _has_integer_form(step) or not self.net.types[step.result].element.real}
        pending = [step for step in steps if step in found and function_of(step)]
        while pending:
            step = pending.pop()
            for other in (*map(self.makers.get, step.inputs), *self.readers[step.result]):
                arithmetic = other and (function_of(other) in _ARITHMETIC or isinstance(other.operator, ops.Reduce))
                if other and arithmetic and other not in found and not _moves(other):
                    found.add(other)
                    pending.append(other)
        return found

    def wanted(self, step: Step) -> int:
        """The bits in which a step takes its inputs."""
        return (
            FLOAT if step in self.floating else self.precision.of(step).activations if multiplies(step) else self.usual
        )

    def _gating(self) -> set[str]:
        """Groups that only lead to sigmoids and tanhs. Their large terms cancel, and small errors linger."""
        fixed = (*self.net.outputs.values(), *(x for x, step in self.makers.items() if function_of(step) in _GATES))
        found = {self.groups[name] for name in self.tensors} - {
            self.groups[name] for name in (*fixed, *self.net.inputs)
        }

        def leads(step: Step) -> bool:
            passes = function_of(step) in _ARITHMETIC or isinstance(step.operator, ops.Clamp)
            return (
                function_of(step) in _GATES
                or isinstance(step.operator, Same)
                or (passes and self.groups[step.result] in found)
            )

        while lost := {group for group in found if not all(map(leads, self.users[group]))}:
            found -= lost
        return {group for group in found if not all(isinstance(step.operator, Same) for step in self.users[group])}

    def _terms(self, group: str) -> set[str]:
        """The groups that arithmetic makes this one from, or that it is a copy of."""
        steps = (step for name in self.named[group] if (step := self.makers.get(name)))
        passing = (s for s in steps if function_of(s) in _ARITHMETIC or isinstance(s.operator, Same | ops.Clamp))
        return {self.groups[name] for step in passing for name in step.inputs if name not in self.net.constants}

    def _wide(self) -> set[str]:
        """What is remembered, what leads to gates, and the products that are added to those."""
        wide = self._gating() | {self.groups[state.name] for state in self.net.states}
        wide |= {self.groups[name] for name in self.carried if any(map(function_of, self.users[self.groups[name]]))}
        sums = [
            step for step in self.makers.values() if function_of(step) == "add" and self.groups[step.result] in wide
        ]
        return wide | {self.groups[x] for step in sums for x in step.inputs if function_of(self.makers.get(x)) == "mul"}

    def cells(self) -> set[str]:
        """Groups on the way from a state to a tanh and back. Some count without end, long after they saturate it."""
        memories = {self.groups[name] for name in (*self.carried, *(state.name for state in self.net.states))}
        found = set()
        for group in (group for group in self.wide if "tanh" in map(function_of, self.users[group])):
            reached, pending = {group}, [group]
            while pending:
                pending += (more := self._terms(pending.pop()) & self.wide - reached)
                reached |= more
            found |= reached if reached & memories else set()
        return found

    def _bits(self) -> dict[str, int]:
        groups, wide = self.groups, self.wide
        given = {groups[name] for name in self.net.outputs.values()}
        of_floats = {groups[step.result] for step in self.floating}
        bits = {}
        for group in dict.fromkeys(groups[name] for name in self.tensors):
            wanted = [*map(self.wanted, self.users[group]), *[self.usual] * (group in given or not self.users[group])]
            bits[group] = max(*wanted, WIDE * (group in wide), FLOAT * (group in of_floats and group in given))
        for step in self.makers.values():
            clamp, *others = self.readers[step.result] or [None]
            fuses = multiplies(step) or function_of(step) in _ARITHMETIC
            if fuses and not others and clamp and isinstance(clamp.operator, ops.Clamp):
                bits[groups[step.result]] = FLOAT
        return bits

    def of(self, name: str) -> int:
        return self.bits.get(self.groups[name], FLOAT)

    def members(self) -> dict[str, list[str]]:
        """Of each group that has a grid, with the constants that are moved into it."""
        return {group: self.named[group] for group, bits in self.bits.items() if bits < FLOAT}

    def narrowed(self, copied: Callable[[Net, str, str, int], None]) -> Net:
        """With a copy of each input that a step wants in fewer bits than its group has. `copied` hears of each.

        A float's copy for a sum or a product is wide: that costs next to nothing, and such tensors have long tails.
        """

        def narrow(new: Net, step: Step) -> bool:
            if self.makers.get(step.result) is not step or _moves(step) or (bits := self.wanted(step)) == FLOAT:
                return False
            inputs = list(step.inputs)
            for position, name in enumerate(inputs[:2]):
                maker = self.makers.get(name)
                fused = isinstance(step.operator, ops.Clamp) and maker and maker not in self.floating
                held = self.of(name)
                if name not in new.constants and not fused and (held == FLOAT or (multiplies(step) and held > bits)):
                    inputs[position] = new.add(Same(), name)
                    copied(new, inputs[position], name, WIDE if function_of(step) in _ARITHMETIC else bits)
            new.steps.append(replace(step, inputs=tuple(inputs)))
            return True

        return self.net.rebuilt(narrow)

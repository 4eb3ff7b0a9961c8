"""Importing a chain's stages into one graph."""

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from edgewright.errors import InputError, NeedsConstant, Unsupported
from edgewright.frontends.audio.stages import Stage
from edgewright.frontends.building import drop_unused
from edgewright.frontends.importing import bind_shapes
from edgewright.frontends.joining import doubtful_axes, joined
from edgewright.frontends.source import Declared, Given, Shapes, Source
from edgewright.ir import nn
from edgewright.ir.forms import require_operators
from edgewright.ir.graph import GraphBuilder, interface, lengths, main_function, module_fact, record
from edgewright.ir.operators.base import Shape


@dataclass(eq=False)
class _Output:
    name: str
    stage: int
    value: SSAValue
    length: tuple[int, SSAValue] | None  # the axis whose size depends on data, and that size
    taken: bool = False


def _distinct(name: str, stage: int, taken: Container[str]) -> str:
    while name in taken:
        name = f"{name}_{stage + 1}"
    return name


def chain_inputs(stages: Sequence[Source]) -> tuple[Declared, list[dict[str, str]]]:
    """Every stage's inputs, joined or not, and for each stage what the chain calls its own."""
    declared: Declared = {}
    names: list[dict[str, str]] = []
    for number, stage in enumerate(stages):
        names.append({})
        for name, shape in stage.inputs().items():
            names[-1][name] = _distinct(name, number, declared)
            declared[names[-1][name]] = shape
    return declared, names


def _suiting(declared: Sequence[int | None] | None, shape: Shape) -> Shape | None:
    """Free dimensions, bound to take a tensor of this shape."""
    if declared is None or (len(declared) == len(shape) and all(n in (None, m) for n, m in zip(declared, shape))):
        return shape
    free = [axis for axis, extent in enumerate(declared) if extent is None]
    rest, over = divmod(math.prod(shape), math.prod(filter(None, declared)))
    if over or not free or free[:-1] not in ([], [0]):
        return None
    return tuple(rest if axis == free[-1] else extent or 1 for axis, extent in enumerate(declared))


class _Linker:
    def __init__(
        self, stages: Sequence[Source], links: Mapping[str, str], orders: Shapes, shapes: Shapes, given: Given
    ) -> None:
        self.orders, self.joined_inputs = orders, list[str]()
        self.stages, self.links, self.shapes, self.given = stages, dict(links), shapes, given
        self.builder, self.outputs, self.notes = GraphBuilder(), list[_Output](), list[str]()
        self.declared, self.names = chain_inputs(stages)
        if not {*shapes, *given.constants} <= set(self.declared):
            bind_shapes(self.declared, shapes, given)  # names the one that is unknown
        for name in (name for name in links.values() if name not in self.declared or name in given.constants):
            free = ", ".join(repr(known) for known in self.declared if known not in given.constants)
            raise InputError(f"links joins an output to an input, and {name!r} is not among the inputs: {free}")

    def feeds(self, number: int) -> dict[str, _Output]:
        """What each joined input of a stage takes."""
        own = {called: name for name, called in self.names[number].items() if called not in self.given.constants}
        earlier, found = {output.name: output for output in self.outputs}, {}
        for source, target in (link for link in self.links.items() if link[1] in own):
            if source not in earlier:
                known = ", ".join(map(repr, earlier)) or "none"
                raise InputError(f"links joins {source!r} to {target!r}, but the outputs before that are {known}")
            found[own[target]] = earlier[source]
        first = next((output for output in self.outputs if output.stage == number - 1), None)
        if first is not None and not own:
            raise InputError(f"{self.stages[number].name} has no input left for {self.stages[number - 1].name} to feed")
        if first is not None and first not in found.values():
            found.setdefault(next(iter(own.values())), first)
        return found

    def offered(self, output: _Output, called: str) -> Shape:
        """The output's shape, in the order that the user states for this input."""
        shape = nn.operand_of(output.value).shape
        order = self.orders.get(called, range(len(shape)))
        if sorted(order) != list(range(len(shape))):
            raise InputError(f"the order for {called!r} must list each axis of {output.name!r}, {shape}, once: {order}")
        return tuple(shape[axis] for axis in order)

    def note_doubt(self, output: _Output, number: int, called: str, shape: Shape) -> None:
        found, declared = nn.operand_of(output.value).shape, self.declared[called]
        axes, audio = doubtful_axes(found, shape), [isinstance(self.stages[n], Stage) for n in (output.stage, number)]
        free = declared is None or all(declared[axis] is None for axis in axes)
        # Every layout of images has the height before the width.
        square_image = not any(audio) and len(shape) == 4 and found == shape and axes in ([1, 2], [2, 3])
        if called in self.orders or free or square_image or all(audio):
            return
        kept = list(range(len(found)))
        swapped, (a, b) = kept.copy(), [axis for axis in kept if found[axis] == shape[axes[0]]][:2]
        swapped[a], swapped[b] = b, a
        self.notes.append(
            f"{output.name!r} of {self.stages[output.stage].name} is {found}, and axes of equal size do not tell in "
            f"which order {called!r} of {self.stages[number].name} takes them. They are left as they are: give chain "
            f"orders={{{called!r}: {tuple(kept)}}} if that is right, or another, such as {tuple(swapped)}"
        )

    def imported(self, number: int, feeds: Mapping[str, _Output]) -> ModuleOp:
        names, shapes = self.names[number], dict[str, Shape]()
        for name, called in names.items():
            suited = _suiting(self.declared[called], self.offered(feeds[name], called)) if name in feeds else None
            if (shape := self.shapes.get(called, suited)) is not None and shape != self.declared[called]:
                shapes[name] = shape
        fixed = {name: self.given.constants[called] for name, called in names.items() if called in self.given.constants}
        try:
            return require_operators(self.stages[number].graph(shapes, replace(self.given, constants=fixed)), "a chain")
        except NeedsConstant as need:
            raise NeedsConstant(str(need), tuple(names[name] for name in need.inputs)) from None

    def join(self, output: _Output, number: int, name: str, argument: SSAValue) -> SSAValue:
        self.builder.sources, output.taken = (f"{output.name} to {name}",), True
        self.joined_inputs.append(called := self.names[number][name])
        self.note_doubt(output, number, called, nn.operand_of(argument).shape)
        try:
            if output.length:
                raise Unsupported("its size depends on data")
            return joined(self.builder, output.value, argument, self.orders.get(called))
        except Unsupported as problem:
            raise InputError(
                f"{output.name!r} of {self.stages[output.stage].name} ({nn.operand_of(output.value)}) cannot feed "
                f"{name!r} of {self.stages[number].name} ({nn.operand_of(argument)}): {problem}. "
                "Change a stage, put one between them, or join other tensors with links"
            ) from None

    def add(self, number: int) -> None:
        module = self.imported(number, feeds := self.feeds(number))
        for name in (name for name in feeds if name not in dict(interface(module)[0])):
            raise InputError(f"the input {name!r} of {self.stages[number].name} is fed already: link to another")
        for name, argument in interface(module)[0]:
            if name in feeds:
                value = self.join(feeds[name], number, name, argument)
            else:
                value = self.builder.input(self.names[number][name], nn.operand_of(argument))
            argument.replace_all_uses_with(value)
        results, axes = interface(module)[1], lengths(module)
        for n, (name, value) in enumerate(results):
            if n - 1 not in axes:
                self.outputs.append(_Output(name, number, value, (axes[n], results[n + 1][1]) if n in axes else None))
        self.notes += module_fact(module, "notes", ())
        *body, end = main_function(module).body.block.ops
        end.operands = []
        for op in body:
            op.detach()
            self.builder.sources = nn.sources_of(op)
            self.builder.add(op)

    def finish(self) -> ModuleOp:
        for name in (name for name in self.orders if name not in self.joined_inputs):
            known = ", ".join(map(repr, self.joined_inputs)) or "none"
            raise InputError(f"orders names {name!r}, but the inputs that are joined are {known}")
        left: dict[str, _Output] = {}
        for output in (output for output in self.outputs if not output.taken):
            left[_distinct(output.name, output.stage, left)] = output
        ports, varying = [], []
        for name, output in sorted(left.items(), key=lambda item: -item[1].stage):
            ports.append((name, output.value))
            if output.length:
                varying.append((name, output.length[0]))
                ports.append((_distinct(f"{name}_length", output.stage, left), output.length[1]))
        module = self.builder.finish(ports)
        record(module, varying=varying, notes=list(dict.fromkeys(self.notes)))
        drop_unused(module)
        return module


def linked(
    stages: Sequence[Source], links: Mapping[str, str], orders: Shapes, shapes: Shapes, given: Given
) -> ModuleOp:
    """The last stage's outputs come first. Of ports with one name, a later stage's gets that stage's number."""
    linker = _Linker(stages, links, orders, shapes, given)
    for number in range(len(stages)):
        linker.add(number)
    return linker.finish()

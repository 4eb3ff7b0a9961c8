"""The proof that one layer's emitted code equals its kernels, for every input."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.ir import SSAValue

from edgewright.ir import nn
from edgewright.ir.elements import Array
from edgewright.ir.layers import LayerOp, root_of
from edgewright.proofs.executing import Executor
from edgewright.proofs.layout import Layout
from edgewright.proofs.probing import Command
from edgewright.proofs.subject import Layer, behind_views
from edgewright.symbolic.engine import Buffer, Engine, Region
from edgewright.symbolic.kernels import layer_program
from edgewright.symbolic.questions import Inquiry


def buffer_for(value: SSAValue) -> Buffer:
    size = nn.operand_of(value).tensor.nbytes
    return Buffer(Region("a tensor", size), 0, size)


def example_of(value: SSAValue, nodes: range, example: Mapping[int, int], others: int = 0) -> Array:
    """A tensor's values in the solver's example."""
    operand, numbers = nn.operand_of(value), np.array([example.get(node, others) for node in nodes], np.int64)
    element = operand.element.stored
    return numbers.astype(f"i{element.bits // 8}").view(element.dtype).reshape(operand.shape)


def run_kernels(engine: Engine, parts: Sequence[LayerOp], known: dict[SSAValue, Buffer]) -> None:
    """Each result gets a buffer of its own in `known`, so nothing here depends on how memory is shared."""
    for part in parts:
        known[part.result] = result = buffer_for(part.result)
        if part.destination is not None:
            result.region.copy(known[behind_views(part.destination)].region)
        tensors = {nn.input_name(n): known[behind_views(value)].region for n, value in enumerate(part.inputs)}
        engine.run(layer_program(part.body, tensors | {nn.RESULT: result.region}))


@dataclass
class Equality:
    """What is left of it once the engine has done all that it can without the solver."""

    layer: Layer
    engine: Engine
    unknowns: Sequence[range]  # the nodes of each input
    wanted: Array
    found: Array
    unsettled: Array
    keeps_range: bool  # whether its results lie in the range on which later layers rely

    @staticmethod
    def of(
        layer: Layer, layout: Layout, executor: Executor, heard: Sequence[Command] | None, seconds: float
    ) -> "Equality":
        engine, known, by_buffer = Engine(seconds), dict[SSAValue, Buffer](), dict[SSAValue, range]()
        for port in layer.inputs:
            known[port.value], root = buffer_for(port.value), root_of(port.value)
            if root in by_buffer:
                engine.share(known[port.value], by_buffer[root])
            else:
                by_buffer[root] = engine.inputs(known[port.value], port.element, port.range)
                engine.share(layout.buffer(port.place, port.nbytes), by_buffer[root], port.offset)
        run_kernels(engine, layer.parts, known)
        result = layer.result
        wanted = engine.read(known[result.value], result.element)
        engine.end_reference()
        executor.run(engine, layer.code, heard)
        found = engine.read(layout.buffer(result.place, result.nbytes), result.kept_as)
        found["offset"] -= result.offset
        unsettled, (lo, hi) = engine.compare(wanted, found)
        unknowns = [by_buffer[root_of(port.value)] for port in layer.inputs]
        keeps_range = result.range[0] <= lo <= hi <= result.range[1]
        return Equality(layer, engine, unknowns, wanted, found, unsettled, keeps_range)

    def solved(self, seconds: float) -> tuple[str, list[Array], int]:
        """The solver's verdict on the rest; an input, if that fails; and how many questions it closed."""
        inquiry = Inquiry(self.engine, seconds)
        verdict, example = inquiry.settle(self.wanted, self.found, self.unsettled.tolist())
        ports = zip(self.layer.inputs, self.unknowns) if verdict == "fails" else ()
        given = [example_of(port.value, nodes, example, int(np.clip(0, *port.range))) for port, nodes in ports]
        return verdict, given, inquiry.solved

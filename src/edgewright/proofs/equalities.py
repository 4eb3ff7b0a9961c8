"""The proof that one layer's emitted code equals its kernels, for every input."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.ir import SSAValue

from edgewright.ir import nn
from edgewright.ir.elements import Array, i32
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
    def of(layer: Layer, layout: Layout, executor: Executor, heard: Sequence[Command] | None) -> "Equality":
        engine, known, by_buffer = Engine(), dict[SSAValue, Buffer](), dict[SSAValue, range]()
        for port in layer.inputs:
            known[port.value], root = buffer_for(port.value), root_of(port.value)
            if root in by_buffer:
                engine.share(known[port.value], by_buffer[root])
            else:
                by_buffer[root] = engine.inputs(known[port.value], port.element, port.range)
                engine.share(layout.buffer(port.place, port.nbytes), by_buffer[root], port.offset)
        run_kernels(engine, layer.parts, known)
        result = layer.result
        wanted = engine.read(known[result.value], i32 if result.element.real else result.element)
        engine.end_reference()
        executor.run(engine, layer.code, layer.code.body, heard)
        found = engine.read(layout.buffer(result.place, result.nbytes), result.kept_as)
        found["offset"] -= result.offset
        unsettled, (lo, hi) = engine.compare(wanted, found)
        unknowns = [by_buffer[root_of(port.value)] for port in layer.inputs]
        return Equality(
            layer, engine, unknowns, wanted, found, unsettled, result.range[0] <= lo <= hi <= result.range[1]
        )

    def solved(self, seconds: float) -> tuple[str, list[Array], int]:
        """The solver's verdict on the rest; an input, if that fails; and how many questions it closed."""
        inquiry = Inquiry(self.engine, seconds)
        verdict, example = inquiry.settle(self.wanted, self.found, self.unsettled.tolist())
        return verdict, self._inputs(example) if verdict == "fails" else [], inquiry.solved

    def _inputs(self, example: Mapping[int, int]) -> list[Array]:
        arrays = []
        for port, nodes in zip(self.layer.inputs, self.unknowns):
            numbers = np.array([example.get(node, np.clip(0, *port.range)) for node in nodes], np.int64)
            values = (
                numbers.astype(np.int32).view(np.float32) if port.element.real else numbers.astype(port.element.dtype)
            )
            arrays.append(values.reshape(nn.operand_of(port.value).shape))
        return arrays

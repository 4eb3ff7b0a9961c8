"""Which inputs a layer's result may be written over."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from edgewright.ir import nn
from edgewright.ir.kernel import Kernel, Statement, kernels, repeated_kernels, tensor_names
from edgewright.ir.layers import LayerOp, root_of
from edgewright.ir.tensors import place_of
from edgewright.ir.traverse import Linear, live_reads, reductions


def may_overwrite(body: Sequence[Statement], name: str) -> bool:
    """Whether each element of the input is read only to compute the one in its place."""
    writers = [(kernel, times) for kernel, times in repeated_kernels(body) if kernel.output.name == nn.RESULT]
    rewrites = writers and sum(kernel.points * times for kernel, times in writers) > writers[0][0].output.size
    if rewrites and name in tensor_names(body[isinstance(body[0], Kernel) and len(body) > 1 :]):
        return False  # an element is written again, so it may be gone before it is read
    for kernel in kernels(body):
        accesses = live_reads(kernel.value, *kernel.index)
        reduced = live_reads(*reductions(kernel.value))
        if any(access.attr.name == nn.RESULT for access in accesses):
            return False
        for access in (access for access in accesses if access.attr.name == name):
            alike = kernel.output.name == nn.RESULT and access.attr.element.bits == kernel.output.element.bits
            if access in reduced or not alike:
                return False
            if Linear.of(place_of(access)[1]) != Linear.of(kernel.output.offset(kernel.index)):
                return False
    return True


def overwritable_inputs(layer: LayerOp) -> Sequence[int]:
    """Their positions. A stage that knows better than the kernels show, or that replaces them, records these."""
    recorded: Sequence[int] | None = layer.fact("overwritable", None)
    if recorded is not None or not all(isinstance(part, Statement) for part in layer.body):
        return recorded or ()
    return [n for n in range(len(layer.inputs)) if may_overwrite(layer.body, nn.input_name(n))]


def overwritable(layer: LayerOp) -> list[SSAValue]:
    """The buffers that the layer may write over. One that is also another operand must allow it there too."""
    allowed = overwritable_inputs(layer)
    roots = [root_of(value) for value in layer.inputs]
    return [root for root in roots if all(n in allowed for n, other in enumerate(roots) if other is root)]

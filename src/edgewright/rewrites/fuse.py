"""The `fuse` stage: an elementwise layer becomes the epilogue of the layer that feeds it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from edgewright.ir import nn
from edgewright.ir.kernel import Kernel, grid
from edgewright.ir.layers import LayerOp, layers
from edgewright.ir.scalar import ONE, Expr, lift
from edgewright.ir.tensors import guard_of, index_of, outside_of, read
from edgewright.ir.traverse import live_reads, reductions, rewrite, substitute, walk

# An epilogue is copied into every kernel of its layer and every register of a block, so both are bounded.
_MAX_KERNELS = 9
_MAX_NODES = 400
_MAX_DEPTH = 100  # expressions are walked recursively


@dataclass(frozen=True)
class Fuse(ModulePass):
    """Fuse activations, residual sums and conversions into their producers."""

    name = "fuse"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        position = {layer: number for number, layer in enumerate(layers(op))}
        for layer in layers(op):
            producers = [value.owner for value in layer.inputs if isinstance(value.owner, LayerOp)]
            # The latest producer, so that no tensor has to live longer than it did.
            producer = max(producers, key=position.__getitem__, default=None)
            if producer is not None and producer.parent is layer.parent and _can_fuse(producer, layer):
                position[_fuse(producer, layer)] = position[layer]


def _names_of(value: SSAValue, layer: LayerOp) -> set[str]:
    return {nn.input_name(position) for position, operand in enumerate(layer.inputs) if operand is value}


def _can_fuse(producer: LayerOp, consumer: LayerOp) -> bool:
    epilogue, *others = consumer.body
    if others or not isinstance(epilogue, Kernel) or reductions(epilogue.value):
        return False
    if any(use.operation is not consumer for use in producer.result.uses):
        return False
    shape, names = epilogue.output.shape, _names_of(producer.result, consumer)
    in_place = tuple(map(lift, grid(shape)))
    taken = [access for access in live_reads(epilogue.value) if access.attr.name in names]
    elementwise = all((a.attr.shape, index_of(a), guard_of(a)) == (shape, in_place, ONE) for a in taken)
    if epilogue.index != in_place or not taken or not elementwise:
        return False
    body = producer.body
    if len(body) > _MAX_KERNELS or not all(isinstance(statement, Kernel) for statement in body):
        return False
    if any(kernel.output.name == nn.RESULT and kernel.output.shape != shape for kernel in body):
        return False
    values = [kernel.value for kernel in body]
    rereads = any(access.attr.name == nn.RESULT for access in live_reads(*values))
    shallow = max(value.depth for value in values) + epilogue.value.depth <= _MAX_DEPTH
    return not rereads and shallow and len(walk(values[-1], epilogue.value)) <= _MAX_NODES


def _renamed(expr: Expr, old: Sequence[SSAValue], new: Sequence[SSAValue], fused: Expr | None = None) -> Expr:
    """Reads of the operands `old` become reads of `new`; a read of one that is gone becomes `fused`."""
    operands = {nn.input_name(position): value for position, value in enumerate(old)}

    def rename(part: Expr) -> Expr:
        if part.op != "read" or part.attr.data is not None or part.attr.name not in operands:
            return part
        if operands[part.attr.name] not in new:
            assert fused is not None
            return fused
        tensor = replace(part.attr, name=nn.input_name(new.index(operands[part.attr.name])))
        return read(tensor, index_of(part), guard_of(part), outside_of(part))

    return rewrite(expr, after=rename)


def _fuse(producer: LayerOp, consumer: LayerOp) -> LayerOp:
    (epilogue,) = consumer.body
    inputs = [value for value in dict.fromkeys([*producer.inputs, *consumer.inputs]) if value is not producer.result]
    body = []
    for old in producer.body:
        kernel = old.mapped(lambda expr: _renamed(expr, producer.inputs, inputs))
        if kernel.output.name == nn.RESULT:
            placed = substitute(epilogue.value, dict(zip(grid(epilogue.output.shape), kernel.index)))
            kernel = replace(
                kernel, output=epilogue.output, value=_renamed(placed, consumer.inputs, inputs, kernel.value)
            )
        body.append(kernel)
    fused = LayerOp.of(inputs, consumer.result.type, body)
    fused.attributes.update(consumer.attributes)
    sources = dict.fromkeys([*nn.sources_of(producer), *nn.sources_of(consumer)])
    fused.record(operator=producer.fact("operator", ""))
    fused.record(sources=tuple(sources), macs=producer.fact("macs", 0) + consumer.fact("macs", 0))
    if told := producer.fact("chosen", ()) + consumer.fact("chosen", ()):
        fused.record(chosen=told)
    Rewriter.replace_op(consumer, fused)
    Rewriter.erase_op(producer)
    return fused

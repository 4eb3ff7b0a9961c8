"""The `fuse` stage: an elementwise layer becomes the epilogue of the layer that feeds it."""

import difflib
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
from edgewright.ir.naming import MOVEMENTS, first_source, names_matching
from edgewright.ir.pins import PinRefused, Pins, Schedule, pinned_on
from edgewright.ir.scalar import ONE, Expr, lift, var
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
    schedule: Schedule = ()

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        position = {layer: number for number, layer in enumerate(layers(op))}
        pinned = _pinned(list(position), self.schedule)
        forced = {name for name, fuses in pinned.items() if fuses}
        apart = pinned.keys() - forced
        for layer in layers(op):
            producers = [value.owner for value in layer.inputs if isinstance(value.owner, LayerOp)]
            # The latest producer, so that no tensor has to live longer than it did.
            producer = max(producers, key=position.__getitem__, default=None)
            own = set(nn.sources_of(layer))
            joining = own - set(nn.sources_of(producer) if producer else ())
            if not _is_elementwise(layer) or producer is None or producer.parent is not layer.parent:
                obstacle = "only an elementwise layer joins the layer that feeds it, in the same branch or loop"
            elif joining and apart & {*own, *nn.sources_of(producer)}:
                obstacle = "the schedule keeps them apart"
            elif (obstacle := _obstacle(producer, layer, bounded=not joining & forced)) == "":
                position[_fuse(producer, layer)] = position[layer]
                continue
            if producer and _is_elementwise(layer):
                nn.tell(layer, "refused", [f"fused into the layer before: {obstacle}"])
            if joining & forced:
                with pinned_on(min(joining & forced)):
                    raise PinRefused(f"it cannot be fused: {obstacle}")


def _pinned(ordered: Sequence[LayerOp], schedule: Schedule) -> dict[str, bool]:
    names, found = {source for layer in ordered for source in nn.sources_of(layer)}, dict[str, bool]()
    for selector, entries in schedule:
        if (fuses := Pins.of(entries).fuse) is not None:
            matching = names_matching(str(selector), names)
            with pinned_on(str(selector)):
                if not matching:
                    close = difflib.get_close_matches(str(selector), sorted(names), n=1)
                    hint = "".join(f"Did you mean {name!r}? " for name in close)
                    raise PinRefused(f"no layer is called that. {hint}`edgewright run` lists them")
                if not fuses and selector in names - set(map(first_source, ordered)):
                    raise PinRefused("it is one operator with its neighbour already, and has no result of its own")
            found |= dict.fromkeys(matching, fuses)
    return found


def _names_of(value: SSAValue, layer: LayerOp) -> set[str]:
    return {nn.input_name(position) for position, operand in enumerate(layer.inputs) if operand is value}


def _is_elementwise(layer: LayerOp) -> bool:
    epilogue, *others = layer.body
    return not others and isinstance(epilogue, Kernel) and not reductions(epilogue.value)


def _obstacle(producer: LayerOp, consumer: LayerOp, bounded: bool) -> str:
    """Empty, if there is none."""
    (epilogue,) = consumer.body
    if "command" in producer.attributes:
        return "a unit does all of that layer"
    if any(use.operation is not consumer for use in producer.result.uses):
        return "that layer's result is needed elsewhere too"
    shape, names = epilogue.output.shape, _names_of(producer.result, consumer)
    in_place = tuple(map(lift, grid(shape)))
    taken = [access for access in live_reads(epilogue.value) if access.attr.name in names]
    elementwise = all((a.attr.shape, index_of(a), guard_of(a)) == (shape, in_place, ONE) for a in taken)
    if epilogue.index != in_place or not taken or not elementwise:
        return "it moves the values to other places"
    body = producer.body
    if not all(isinstance(statement, Kernel) for statement in body):
        return "that layer works in steps"
    if any(kernel.output.name == nn.RESULT and kernel.output.shape != shape for kernel in body):
        return "that layer writes its result under another shape"
    values = [kernel.value for kernel in body]
    if any(access.attr.name == nn.RESULT for access in live_reads(*values)):
        return "that layer reads its own result again"
    if max(value.depth for value in values) + epilogue.value.depth > _MAX_DEPTH:
        return f"the epilogue would be more than {_MAX_DEPTH} operations deep"
    large = len(body) > _MAX_KERNELS or len(walk(values[-1], epilogue.value)) > _MAX_NODES
    return "the code would be too large" * (large and bounded)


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
    # Renamed before the producer's parts go in, since those have their new names already, also in a scatter's index.
    produced = var("produced", nn.operand_of(producer.result).tensor.flat[0].kind)
    renamed, body = _renamed(epilogue.value, consumer.inputs, inputs, produced), []
    for old in producer.body:
        kernel = old.mapped(lambda expr: _renamed(expr, producer.inputs, inputs))
        if kernel.output.name == nn.RESULT:
            here = {**dict(zip(grid(epilogue.output.shape), kernel.index)), produced: kernel.value}
            kernel = replace(kernel, output=epilogue.output, value=substitute(renamed, here))
        body.append(kernel)
    fused = LayerOp.of(inputs, consumer.result.type, body)
    fused.attributes.update(consumer.attributes)
    sources = dict.fromkeys([*nn.sources_of(producer), *nn.sources_of(consumer)])
    fused.record(operator=(consumer if producer.fact("operator", "") in MOVEMENTS else producer).fact("operator", ""))
    fused.record(sources=tuple(sources), macs=producer.fact("macs", 0) + consumer.fact("macs", 0))
    for kind in nn.DECISIONS:
        nn.tell(fused, kind, nn.told(producer, kind))
    Rewriter.replace_op(consumer, fused)
    Rewriter.erase_op(producer)
    return fused

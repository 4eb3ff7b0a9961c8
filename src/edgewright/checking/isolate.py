"""Cutting a graph at every tensor that the model's runtime also computes, so that each layer can be judged alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from edgewright.claims.elements import moves_only
from edgewright.ir import nn
from edgewright.ir.graph import interface, labelled, main_function, operations, returned, set_interface
from edgewright.ir.operators import Dequantize, Operand, Quantize


@dataclass(frozen=True)
class Cut:
    key: str
    layer: str
    operand: Operand


def _inside_quantised_operators(module: ModuleOp) -> set[SSAValue]:
    """Floats between a Dequantize and a Quantize. They only spell out an integer operator, and never exist."""
    results = (op.result for op in operations(module) if isinstance(op, nn.OperatorOp))
    ordered = [value for value in results if nn.operand_of(value).element.real]
    dequantised = {value for value in ordered if isinstance(nn.operator_of(value), Dequantize)}
    after = {value for value in dequantised if nn.operand_of(nn.inputs_of(value)[0]).data is None}
    for value in ordered:
        after.update([value] * any(operand in after for operand in nn.inputs_of(value)))
    before: set[SSAValue] = set()
    for value in reversed(ordered):
        readers = [result for use in value.uses for result in use.operation.results]
        before.update([value] * any(r in before or isinstance(nn.operator_of(r), Quantize) for r in readers))
    weights = dequantised - after
    for value in ordered:
        operands = nn.inputs_of(value)
        weights.update([value] * all(o in weights or nn.operand_of(o).data is not None for o in operands))
    return dequantised | weights | (after & before)


def _inside(module: ModuleOp, nodes: set[str]) -> set[SSAValue]:
    """What these nodes make for each other alone. A reshape or the like between them is passed."""

    def among(op: Operation) -> bool:
        moves = isinstance(op, nn.OperatorOp) and moves_only(op.result)
        return not nodes.isdisjoint(nn.sources_of(op)) if not moves else only_for_them(op.results[0])

    @cache
    def only_for_them(value: SSAValue) -> bool:
        return all(among(use.operation) for use in value.uses)

    found = set[SSAValue]()
    for op in (op for op in operations(module) if isinstance(op, nn.OperatorOp)):
        within = not nodes.isdisjoint(nn.sources_of(op)) or not found.isdisjoint(op.inputs)
        found.update([op.result] * (within and only_for_them(op.result)))
    return found


def isolate(module: ModuleOp, keep_outputs: bool = False, regions: Sequence[set[str]] = ()) -> list[Cut]:
    """Make each cut tensor an output, and give its readers a new input after the model's.

    The model's own outputs are dropped, or with `keep_outputs` come last. No cut lies inside one of the `regions`.
    """
    hidden, function = _inside_quantised_operators(module), main_function(module)
    hidden = hidden.union(*(_inside(module, nodes) for nodes in regions))
    block, names = function.body.block, [name for name, _ in interface(module)[0]]
    values = {key: value for key, value in labelled(module).items() if value not in hidden}
    cuts = []
    for key, value in values.items():
        assert isinstance(value.owner, Operation)
        cuts.append(Cut(key, next(iter(nn.sources_of(value.owner)), key), nn.operand_of(value)))
        value.replace_all_uses_with(block.insert_arg(value.type, len(block.args)))
    outputs = [*values.values(), *(returned(module).operands if keep_outputs else ())]
    returned(module).operands = outputs
    set_interface(
        function, [*names, *(f"given_{n}" for n in range(len(cuts)))], [f"found_{n}" for n in range(len(outputs))]
    )
    return cuts


def chained(module: ModuleOp, rewrite: Callable[[ModuleOp], None]) -> ModuleOp:
    """A copy whose layers are rewritten alone and then joined again, so that no rewrite reaches across a cut."""
    names = [[name for name, _ in side] for side in interface(module)]
    copy = module.clone()
    count = len(isolate(copy, keep_outputs=True))
    rewrite(copy)
    block, end = main_function(copy).body.block, returned(copy)
    for position, given in enumerate(block.args[len(names[0]) :]):
        given.replace_all_uses_with(end.operands[position])
        block.erase_arg(given)
    end.operands = end.operands[count:]
    set_interface(main_function(copy), *names)
    return copy

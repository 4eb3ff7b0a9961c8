"""Cutting a run of fused layers out of a model, as a model of its own."""

from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from edgewright.errors import InputError
from edgewright.goals import Goals
from edgewright.ir import nn
from edgewright.ir.attributes import Plain
from edgewright.ir.control import StateOp
from edgewright.ir.graph import has_control_flow, interface, main_function, operations, returned, set_interface
from edgewright.ir.interpret import values_on
from edgewright.ir.kernel import fresh_name
from edgewright.ir.layers import LayerOp, layers, root_of


def _numbers(start: int | None, stop: int | None, count: int) -> range:
    chosen = range(count)[start:stop]
    if not chosen:
        given = ":".join("" if end is None else str(end) for end in (start, stop))
        raise InputError(
            f"--layers {given} holds no layer: the model has {count}, numbered from 0, "
            f"and A:B takes A to B-1, as in --layers 0:{min(count, 2)}"
        )
    return chosen


def cut_out(module: ModuleOp, goals: Goals) -> Goals:
    """Keep only the layers that the goals name. The goals that come back have calibration for the new inputs."""
    if goals.layers is None:
        return goals
    if has_control_flow(module) or any(isinstance(op, StateOp) for op in operations(module)):
        raise InputError("--layers cannot cut a model that has branches, loops or state: leave it out")
    ordered, function = list(layers(module)), main_function(module)
    numbers = _numbers(*goals.layers, len(ordered))
    kept, later = ordered[numbers.start : numbers.stop], ordered[numbers.stop :]
    own_inputs, own_outputs = interface(module)
    taken = {name for name, _ in (*own_inputs, *own_outputs)}

    def named(some: list[LayerOp], wanted: set[SSAValue]) -> list[tuple[str, SSAValue]]:
        found = (layer for layer in some if layer.result in wanted)
        return [(fresh_name((nn.sources_of(layer) or ("tensor",))[-1], taken), layer.result) for layer in found]

    read = _read_by(kept)
    inputs = [(name, value) for name, value in own_inputs if value in read] + named(ordered[: numbers.start], read)
    outputs = [(name, value) for name, value in own_outputs if root_of(value).owner in kept]
    outputs += named(kept, _read_by(later) - {root_of(value) for _, value in outputs})
    calibration = values_on(module, goals.calibration, [value for _, value in inputs])

    block, old = function.body.block, function.body.block.args
    returned(module).operands = [value for _, value in outputs]
    for _, value in inputs:
        value.replace_all_uses_with(block.insert_arg(value.type, len(block.args)))
    for op in reversed(list(operations(module))):
        if op not in kept and not op.results[0].uses:
            Rewriter.erase_op(op)
    for argument in old:
        block.erase_arg(argument)
    set_interface(function, [name for name, _ in inputs], [name for name, _ in outputs])
    function.attributes["first_layer"] = Plain(numbers.start)
    return replace(goals, layers=None, calibration=calibration)


def _read_by(some: list[LayerOp]) -> set[SSAValue]:
    return {root_of(value) for layer in some for value in layer.inputs}

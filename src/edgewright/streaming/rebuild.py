"""Rebuilding a model of a whole window as one of its newest frames."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from edgewright.errors import InputError
from edgewright.ir import nn
from edgewright.ir.attributes import type_of
from edgewright.ir.control import KeepOp, StateOp
from edgewright.ir.elements import Array
from edgewright.ir.graph import Builder, has_control_flow, interface, main_function, module_fact, operations, record
from edgewright.ir.interpret import values_of
from edgewright.ir.operators import Operand
from edgewright.streaming.demands import Demand, demands
from edgewright.streaming.stores import Store, Stores
from edgewright.streaming.timelines import Timeline, hop_of, part_of, timelines, with_item

_MOST_NAMED = 3


def idle_window(window: Operand) -> Array:
    """What a stream is taken to have seen before its first call: real zeros."""
    return np.full(window.shape, window.zero_point, window.element.dtype)


def stream(module: ModuleOp, axis: int) -> None:
    """The module is changed, and gets a note of what came of it."""
    axis = _checked_axis(module, axis)
    function = main_function(module)
    block = function.body.block
    window, lines = nn.operand_of(block.args[0]), timelines(block, axis)
    length, hop = window.shape[axis], hop_of(list(lines.values()))
    if hop >= length:
        raise InputError(
            f"the model's strides along axis {axis} need {hop:,} new frames a call, and its window has only "
            f"{length:,}, so nothing could be reused: leave stream out"
        )
    wanted, macs = demands(block, lines, hop), _macs(module)
    reached = _how_far(block, lines, wanted)
    _rebuild(block, lines, wanted, values_of(module, idle_window(window)))
    function.update_function_type()
    now = _macs(module)
    gain = f"{now:,} MACs, not {macs:,}" if now < macs else f"{now:,} MACs, so streaming saves none"
    note = (
        f"streaming along axis {axis}: a call takes the newest {hop:,} of the window's {length:,} frames, and {gain}. "
        f"{reached} The window starts full of zeros, and holds only your frames from call {-(-length // hop):,} on"
    )
    record(module, notes=(*module_fact(module, "notes", ()), note))


def _checked_axis(module: ModuleOp, axis: int) -> int:
    inputs = interface(module)[0]
    if any(isinstance(op, StateOp) for op in operations(module)):
        raise InputError(
            "this model keeps state already, so it depends on more than a window: leave stream out. In a chain, "
            "stream one stage, as ew.opt(model, stream=AXIS, until='rewrite')"
        )
    if has_control_flow(module):
        raise InputError("a model with branches or loops cannot be streamed: fix their conditions, or leave stream out")
    if len(inputs) != 1:
        names = ", ".join(repr(name) for name, _ in inputs) or "none"
        raise InputError(f"streaming needs a model with one input, and this has {names}: fix the others as constants")
    name, x = inputs[0][0], nn.operand_of(inputs[0][1])
    if not -x.rank <= axis < x.rank:
        raise InputError(f"the input {name!r} ({x}) has no axis {axis} to stream: give the time axis, counted from 0")
    if x.shape[axis] < 2 or not x.size:
        raise InputError(f"the input {name!r} ({x}) has no window along axis {axis}: give its time axis, from 0")
    return axis % x.rank


def _macs(module: ModuleOp) -> int:
    found = (op for op in operations(module) if isinstance(op, nn.OperatorOp))
    return sum(op.operator.macs(nn.operand_of(op.result), *map(nn.operand_of, op.inputs)) for op in found)


def _how_far(block: Block, lines: Mapping[SSAValue, Timeline], wanted: Mapping[SSAValue, Demand]) -> str:
    sliding = {value for value, line in lines.items() if len(line.interior) > 1}
    stops, edges = [], 0
    for op in (op for op in block.ops if isinstance(op, nn.OperatorOp)):
        if op.result not in sliding and not sliding.isdisjoint(op.inputs):
            stops.append(next(iter(nn.sources_of(op)), op.operator.name))
        elif op.result in sliding and op.result in wanted:
            edges += any(at not in lines[op.result].interior for run in wanted[op.result].computed for at in run)
    names = list(dict.fromkeys(stops))
    listed = ", ".join(names[:_MOST_NAMED]) + f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
    text = f"It reaches up to {listed}, where a whole window is needed." if names else "It reaches the outputs."
    return text + f" Padding makes {edges:,} operator(s) compute the window's edges again." * bool(edges)


def _rebuild(
    block: Block, lines: Mapping[SSAValue, Timeline], wanted: Mapping[SSAValue, Demand], idle: Mapping[SSAValue, Array]
) -> None:
    old, (first,) = list(block.ops), block.args
    place: Operation = old[0]
    builder = Builder(lambda op: block.insert_op_before(op, place))
    stores, held = Stores(builder), dict[SSAValue, list[Store]]()

    def hold(value: SSAValue, computed: list[Store]) -> None:
        held[value], demand, axis = computed, wanted[value], lines[value].axis
        if demand.remembered:  # under a constant input, all frames of the interior are alike
            fresh, frame = stores.read(computed, axis, demand.fresh), idle[value].take([demand.fresh.start], axis)
            computed.append(stores.remember(fresh, axis, demand, frame.astype(nn.operand_of(value).element.dtype)))

    def compute(op: nn.OperatorOp, run: range) -> Store:
        inputs, operator = list(op.inputs), op.operator
        for position, value in enumerate(op.inputs):
            if value in lines:
                part = part_of(op.operator, lines[op.result], lines[value], run)
                inputs[position], operator = stores.read(held[value], lines[value].axis, part.frames), part.operator
        return Store(run, builder.apply(operator, *inputs, like=nn.operand_of(op.result)))

    window, (newest,) = nn.operand_of(first), wanted[first].computed
    frames = replace(window, shape=with_item(window.shape, lines[first].axis, len(newest)))
    builder.sources = ("input",)
    hold(first, [Store(newest, block.insert_arg(type_of(frames), 1))])
    for place in old:
        builder.sources = nn.sources_of(place) or ("output",)
        if not isinstance(place, nn.OperatorOp) or place.result not in lines:
            for position, value in enumerate(place.operands):
                if value in lines:
                    place.operands[position] = stores.read(held[value], lines[value].axis, range(lines[value].length))
        elif place.result in wanted:
            hold(place.result, [compute(place, run) for run in wanted[place.result].computed])
    builder.sources = ("rings",)
    stores.turn_rings()
    for pair in stores.kept:
        builder.add(KeepOp.create(operands=pair))
    for op in reversed(old):
        if any(result in lines for result in op.results):
            Rewriter.erase_op(op)
    block.erase_arg(first)

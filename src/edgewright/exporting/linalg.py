"""A model as one MLIR function on tensors, in the upstream dialects around `linalg`."""

from collections.abc import Sequence
from dataclasses import replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from edgewright.errors import ModelError, Unsupported
from edgewright.exporting.linalg_kernels import LayerWriter
from edgewright.exporting.mlir_text import (
    Value,
    Writer,
    declared,
    dense,
    dictionary,
    listed,
    names,
    quoted,
    signless,
    typed,
    types,
)  # fmt: skip
from edgewright.frontends.linalg import marks
from edgewright.frontends.source import Shapes, Source
from edgewright.ir import nn
from edgewright.ir.attributes import Plain
from edgewright.ir.control import BranchOp, FaultOp, KeepOp, LoopOp, StateOp, ending
from edgewright.ir.forms import form_of
from edgewright.ir.graph import has_control_flow, interface, lengths, main_function, module_fact, operations
from edgewright.ir.layers import LayerOp, ViewOp, layers
from edgewright.rewrites.define import Define
from edgewright.rewrites.fuse import Fuse
from edgewright.rewrites.graph import Rewrite


def export(source: Source, shapes: Shapes) -> bytes:
    """The function `main` takes the inputs and then the states, and gives the outputs and then the next states."""
    module = source.graph(shapes)
    if module_fact(module, "unit_knobs", ()) or any("levels" in op.attributes for op in operations(module)):
        raise ModelError(
            f"{source.name} has levels or uses knobs of a chip's units, which linalg cannot say: "
            "export one point that uses none"
        )
    in_place = any(layer.destination is not None for layer in layers(module)) or has_control_flow(module)
    if module_fact(module, "made_for", None) or (form_of(module) == "settled" and in_place):
        raise ModelError(
            f"{source.name} has its buffers laid out already: export IR from `opt --until fuse`, or the model"
        )
    for stage in (Rewrite(), Define(), Fuse()) if form_of(module) == "operators" else ():
        stage.apply(Context(), module)
    return "\n".join(_Function(source.name).lines(module)).encode()


def _port(value: SSAValue) -> dict[str, str]:
    operand = nn.operand_of(value)
    found = {marks.ELEMENT: quoted(operand.element.name)}
    if quant := operand.quant:
        found[marks.SCALES] = f"array<f64: {', '.join(f'{scale:.16e}' for scale in quant.scales)}>"
        found[marks.ZERO_POINTS] = f"array<i64: {', '.join(map(str, quant.zero_points))}>"
        if quant.axis is not None:
            found[marks.SCALE_AXIS] = str(quant.axis)
    return found


def _ports_of(state: StateOp) -> tuple[str, ...]:
    """The output and the input that the user tied to make it, if it is not the model's own."""
    ports = state.attributes.get("ports")
    return ports.data if isinstance(ports, Plain) else ()


def _tied(state: StateOp, side: int) -> dict[str, str]:
    return {marks.NAME: quoted(ports[side])} if (ports := _ports_of(state)) else {}


def _states(module: ModuleOp) -> list[StateOp]:
    """The model's own, and then the tied ones in the order in which they were given."""
    places = {pair: place for place, pair in enumerate(module_fact(module, "fed_back", ()))}
    states = (op for op in operations(module) if isinstance(op, StateOp))
    return sorted(states, key=lambda state: places.get(_ports_of(state), -1))


def _state_port(state: StateOp, result: int) -> dict[str, str]:
    operand, blob = nn.operand_of(state.result), state.initial.data
    initial = dense(blob.values[: 1 if blob.uniform else None], operand.shape, operand.element)
    return _tied(state, 1) | _port(state.result) | {marks.NEXT_STATE: str(result), marks.INITIAL: initial}


class _Function:
    def __init__(self, model: str) -> None:
        self._model, self._writer = model, Writer()
        self._values: dict[SSAValue, Value] = {}
        self._kept: dict[SSAValue, Value] = {}
        self._faults = False

    def lines(self, module: ModuleOp) -> list[str]:
        inputs, outputs = interface(module)
        states = _states(module)
        arguments = self._define([*(value for _, value in inputs), *(state.result for state in states)])
        results = self._block(main_function(module).body.block)
        results += [self._kept.get(state.result, self._values[state.result]) for state in states]
        self._writer.line(f"return {typed(results)}")

        taken, given = ([{marks.NAME: quoted(name)} | _port(x) for name, x in side] for side in (inputs, outputs))
        for position, axis in lengths(module).items():
            given[position][marks.VARYING_AXIS] = str(axis)
        taken += [_state_port(state, len(outputs) + number) for number, state in enumerate(states)]
        given += [_tied(state, 0) | _port(state.result) for state in states]
        takes = ",".join(f"\n    {declared([value])} {dictionary(port)}" for value, port in zip(arguments, taken))
        gives = ",".join(f"\n    {value.type} {dictionary(port)}" for value, port in zip(results, given))
        declarations = ["func.func private @abort()"] * self._faults
        return [*declarations, f"func.func @main({takes}\n) -> ({gives}\n) {{", *self._writer.lines, "}", ""]

    def _define(self, values: Sequence[SSAValue]) -> list[Value]:
        fresh = [self._writer.fresh(signless(x.element), x.shape) for x in map(nn.operand_of, values)]
        self._values.update(zip(values, fresh))
        return fresh

    def _block(self, block: Block) -> list[Value]:
        for op in block.ops:
            try:
                self._operation(op, [self._values[value] for value in op.operands])
            except Unsupported as problem:
                layer = ", ".join(map(repr, nn.sources_of(op))) or op.name
                raise ModelError(
                    f"{self._model} cannot be exported: in the layer {layer}, {problem}. "
                    "Replace that layer, or cut the model before it."
                ) from None
        return [self._values[value] for value in ending(block).operands]

    def _operation(self, op: Operation, operands: Sequence[Value]) -> None:
        match op:
            case LayerOp():
                self._values[op.result] = self._layer(op, operands)
            case ViewOp():
                self._values[op.result] = self._writer.reshaped(operands[0], nn.operand_of(op.result).shape)
            case KeepOp():
                self._kept[op.state] = operands[1]
            case BranchOp():
                self._branch(op, operands[0])
            case LoopOp():
                self._loop(op, operands)
            case FaultOp():
                self._faults = True
                self._writer.line(f"func.call @abort() {dictionary({marks.FAULT: quoted(op.message.data)})} : () -> ()")
            case _ if op.next_op is not None and not isinstance(op, StateOp):
                raise Unsupported(f"{op.name} has no form in MLIR's standard dialects")

    def _layer(self, layer: LayerOp, operands: Sequence[Value]) -> Value:
        attributes = {
            marks.OPERATOR: quoted(layer.fact("operator", "")),
            marks.SOURCES: listed(map(quoted, nn.sources_of(layer))),
        }
        writer = LayerWriter(self._writer, {nn.input_name(n): value for n, value in enumerate(operands)}, attributes)
        writer.write(layer.body)
        return writer.tensor(replace(nn.operand_of(layer.result), name=nn.RESULT).tensor)

    def _is_true(self, flag: Value) -> Value:
        writer, truth = self._writer, self._writer.fresh("i1")
        stored = writer.extracted(flag, [writer.literal(0, "index") for _ in flag.shape])
        writer.line(f"{truth.name} = arith.cmpi ne, {stored.name}, {typed([writer.literal(0, flag.element)])}")
        return truth

    def _branch(self, branch: BranchOp, flag: Value) -> None:
        writer, results = self._writer, self._define(branch.results)
        opening = f"{names(results)} = " * bool(results) + f"scf.if {self._is_true(flag).name} -> ({types(results)}) {{"
        for region, brackets in (branch.then, (opening, "")), (branch.otherwise, ("} else {", "}")):
            with writer.region(*brackets):
                # After a fault nothing runs, but the region must still end with values.
                given = self._block(region.block) or [writer.empty(value.shape, value.element) for value in results]
                writer.line(f"scf.yield {typed(given)}")

    def _loop(self, loop: LoopOp, initial: Sequence[Value]) -> None:
        writer, results = self._writer, self._define(loop.results)
        tested, signature = writer.like(initial), f"({types(initial)}) -> ({types(initial)})"
        pairs = ", ".join(f"{inner.name} = {outer.name}" for inner, outer in zip(tested, initial))
        with writer.region(f"{names(results)} = scf.while ({pairs}) : {signature} {{", ""):
            writer.line(f"scf.condition({self._is_true(tested[0]).name}) {typed(tested)}")
        with writer.region("} do {"):
            writer.line(f"^bb0({declared(self._define(loop.body.block.args))}):")
            writer.line(f"scf.yield {typed(self._block(loop.body.block))}")

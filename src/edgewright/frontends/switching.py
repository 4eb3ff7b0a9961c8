"""Several versions of a model as the branches of one, chosen by a level that is kept in its state."""

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, SSAValue

from edgewright.errors import ModelError
from edgewright.frontends.building import drop_unused
from edgewright.ir import nn
from edgewright.ir.attributes import Plain
from edgewright.ir.control import KeepOp, StateOp
from edgewright.ir.graph import GraphBuilder, interface, main_function, module_fact, operations, record
from edgewright.ir.operators import Map, Slice

_Key = tuple[Attribute | None, Attribute]  # a state's ports and type


def level_name(level: int, node: str) -> str:
    return f"level {level}: {node}"


def _key(state: StateOp) -> _Key:
    return state.attributes.get("ports"), state.result.type


class _Switch:
    """Levels share a state that they keep alike. One that a level lacks starts afresh."""

    def __init__(self, modules: Sequence[ModuleOp]) -> None:
        self.modules, self.builder = modules, GraphBuilder()
        self.inputs = [self.builder.input(name, nn.operand_of(value)) for name, value in interface(modules[0])[0]]
        self.control = self.builder.state(np.zeros(2, np.int32))  # the level, and the controller's pace
        self.states: dict[_Key, SSAValue] = {}
        for op in (op for module in modules for op in operations(module) if isinstance(op, StateOp)):
            if _key(op) not in self.states:
                self.states[_key(op)] = self.builder.state(self._idle(op.result), nn.operand_of(op.result).quant)

    @staticmethod
    def _idle(state: SSAValue) -> np.ndarray:
        operand = nn.operand_of(state)
        return np.full(operand.shape, operand.zero_point, operand.element.dtype)

    def _taken(self, level: int) -> list[SSAValue]:
        module, builder, kept = self.modules[level], self.builder, dict[SSAValue, SSAValue]()
        for (_, argument), value in zip(interface(module)[0], self.inputs):
            argument.replace_all_uses_with(value)
        *body, end = main_function(module).body.block.ops
        for op in body:
            if isinstance(op, StateOp):
                op.result.replace_all_uses_with(self.states[_key(op)])
            elif isinstance(op, KeepOp):
                kept[op.state], op.operands = op.value, []
            else:
                op.detach()
                for inner in op.walk():
                    inner.attributes["sources"] = Plain(tuple(level_name(level, name) for name in nn.sources_of(inner)))
                builder.sources = nn.sources_of(op)
                builder.add(op)
        results, end.operands = list(end.operands), []
        fresh = (
            kept.get(s) or builder.constant(self._idle(s), quant=nn.operand_of(s).quant) for s in self.states.values()
        )
        return [*results, *fresh]

    def results(self, level: int) -> list[SSAValue]:
        builder = self.builder
        if level == len(self.modules) - 1:
            return self._taken(level)
        builder.sources = (f"level {level}?",)
        current = builder.apply(Slice((0,), (1,), (1,)), self.control)
        condition = builder.apply(Map("equal"), current, builder.constant(np.array(level, np.int32)))
        with builder.inside(then := Block()):
            chosen = self._taken(level)
        with builder.inside(otherwise := Block()):
            others = self.results(level + 1)
        return builder.add_branch(builder.reshape(condition, ()), (then, chosen), (otherwise, others))


def switched(modules: Sequence[ModuleOp]) -> ModuleOp:
    """The modules are used up."""
    if len({tuple((name, value.type) for side in interface(m) for name, value in side) for m in modules}) > 1:
        raise ModelError("the points differ in their inputs or outputs, so they cannot be levels: tune again")
    names, switch = [name for name, _ in interface(modules[0])[1]], _Switch(modules)
    results = switch.results(0)
    for state, value in zip(switch.states.values(), results[len(names) :]):
        switch.builder.keep(state, value)
    assert isinstance(switch.control.owner, StateOp)
    switch.control.owner.attributes["levels"] = Plain(len(modules))
    module = switch.builder.finish(list(zip(names, results)))
    record(module, fed_back=module_fact(modules[0], "fed_back", ()))
    drop_unused(module)
    return module

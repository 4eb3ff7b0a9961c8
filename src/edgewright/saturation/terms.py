"""An expert's terms: matching one against the graph, and building one."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from xdsl.ir import Attribute, SSAValue

from edgewright.frontends.custom import custom_layers
from edgewright.ir import nn
from edgewright.ir.attributes import operand_from
from edgewright.ir.elements import Element
from edgewright.ir.graph import Builder
from edgewright.ir.layers import LayerOp
from edgewright.ir.operators import OPERATORS, Map, Operand
from edgewright.ir.operators.base import require
from edgewright.ir.patterns import Call, NewOperator, Number, Term, Variable
from edgewright.saturation.egraph import ClassNode

Sources = Mapping[object, tuple[str, ...]]  # the nodes that a new operator of each kind stands for; None is any other
_NONE: Sources = {}
KINDS = {kind.name: kind for kind in OPERATORS}
_COMMUTING = {Map(function) for function in ("add", "mul", "min", "max", "and", "or", "xor", "equal", "not_equal")}


@dataclass
class Match:
    bound: dict[str, Any] = field(default_factory=dict)  # by name: tensors, fields' values and types
    nodes: list[ClassNode] = field(default_factory=list)  # that the pattern's operators stand for, the root first

    @property
    def sources(self) -> Sources:
        """The node with the most work comes first. A convolution or a pool that is only moved keeps its own name."""
        found: dict[object, dict[str, None]] = {}
        for node in sorted(self.nodes, key=_macs)[::-1]:
            for kind in None, node.operator.name if node.operator and not isinstance(node.operator, Map) else None:
                found.setdefault(kind, {}).update(dict.fromkeys(node.sources))
        return {kind: tuple(names) for kind, names in found.items()}

    def _binds(self, wanted: object, value: object) -> bool:
        return _same(self.bound.setdefault(wanted.name, value) if isinstance(wanted, Variable) else wanted, value)

    def _typed(self, wanted: object, node: ClassNode) -> bool:
        if isinstance(wanted, Element):
            return node.operand.element == wanted
        return wanted is None or self._binds(wanted, node.value.type)

    def takes(self, term: Term, node: ClassNode) -> bool:
        if isinstance(term, Number):
            return node.operand.data is not None and not node.operand.quant and _is_everywhere(node.array, term.value)
        if not self._typed(term.type, node):
            return False
        if isinstance(term, Variable):
            return self._binds(term, node.value)
        if not self._is_operator(term, node) or len(node.values) != len(term.inputs):
            return False
        self.nodes.append(node)
        inputs = node.inputs[:: -1 if node.operator in _COMMUTING and node.choices.pick(2) else 1]
        return all(map(self.takes, term.inputs, inputs))

    def _is_operator(self, call: Call, node: ClassNode) -> bool:
        if isinstance(call.operator, NewOperator):
            owner = node.member.owner
            name = node.graph.origins[owner].attributes.get("operator") if isinstance(owner, LayerOp) else None
            return str(getattr(name, "data", "")).rpartition(".")[2] == call.operator.name.rpartition(".")[2]
        operator = node.operator
        if operator is None or operator.name != call.operator:
            return False
        return all(self._binds(value, getattr(operator, name)) for name, value in call.fields)


def _macs(node: ClassNode) -> int:
    return node.operator.macs(node.operand, *(x.operand for x in node.inputs)) if node.operator else 0


def _same(wanted: object, found: object) -> bool:
    """Numbers may have passed through float32."""
    if isinstance(wanted, tuple) and isinstance(found, tuple):
        return len(wanted) == len(found) and all(map(_same, wanted, found))
    if isinstance(wanted, int | float) and isinstance(found, float):
        return math.isclose(wanted, found, rel_tol=2**-22)
    return wanted == found


def _is_everywhere(values: np.ndarray[Any, Any], number: float) -> bool:
    return _same(number, values.min().item()) and _same(number, values.max().item())


def built(
    term: Term, bound: Mapping[str, Any], graph: Builder, like: Operand | None = None, sources: Sources = _NONE
) -> SSAValue:
    """A number has the type of `like`, and so has the result. Raises `Unsupported` if the parts do not go together."""
    if isinstance(term, Variable):
        value: SSAValue = bound[term.name]
        return value
    if isinstance(term, Number):
        assert like is not None
        with np.errstate(all="ignore"):
            number = np.full(like.shape, term.value).astype(like.element.dtype)
        require(not like.quant and _is_everywhere(number, term.value), f"{term.value} is no value of {like}")
        return graph.constant(number)
    made = [None if isinstance(part, Number) else built(part, bound, graph, None, sources) for part in term.inputs]
    typical = next((nn.operand_of(value) for value in reversed(made) if value is not None), like)
    require(typical is not None, "an operator needs a tensor among its operands")
    assert typical is not None
    scalar = Operand((), typical.element, typical.quant)
    inputs = [built(part, bound, graph, scalar) if value is None else value for part, value in zip(term.inputs, made)]
    fields = {name: bound[value.name] if isinstance(value, Variable) else value for name, value in term.fields}
    declared = bound.get(term.type.name) if isinstance(term.type, Variable) else term.type
    if isinstance(declared, Attribute):
        like = operand_from(declared)
    elif isinstance(declared, Element):
        like = Operand(like.shape if like else nn.operand_of(inputs[0]).shape, declared)
    graph.sources = sources.get(term.operator) or sources.get(None, ())
    if isinstance(term.operator, NewOperator):
        result = dataclasses.replace(like or nn.operand_of(inputs[0]), data=None)
        (layer,) = custom_layers(term.operator.kernel, term.operator.name, inputs, [result], fields, lambda _: None)
        return graph.add(layer).results[0]
    return graph.apply(KINDS[term.operator](**fields), *inputs, like=like)

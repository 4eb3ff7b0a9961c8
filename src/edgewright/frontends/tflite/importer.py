"""The walk over a model's nodes: convert each, check it against the file, and gather what must be refused."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from edgewright.errors import ModelError, Unsupported
from edgewright.frontends.importing import Refusals, bind_shapes
from edgewright.frontends.source import MAX_NODES, Shapes
from edgewright.frontends.tflite import (
    contractions,
    conversions,
    elementwise,
    logic,
    movement,
    reductions,
    resizing,
    slicing,
    tensors,
)
from edgewright.frontends.tflite.flatbuffer import Damaged
from edgewright.frontends.tflite.node import AfterRefusal, Node, Scope
from edgewright.frontends.tflite.schema import ABSENT, StoredModel, StoredNode, read_model
from edgewright.ir import nn
from edgewright.ir.kernel import fresh_name
from edgewright.ir.operators.base import require

CONVERTERS = {
    name: converter
    for family in (contractions, conversions, elementwise, logic, movement, reductions, resizing, slicing)
    for name, converter in family.CONVERTERS.items()
}


def import_model(name: str, content: bytes, shapes: Shapes) -> ModuleOp:
    try:
        model = read_model(content)
        if len(model.nodes) > MAX_NODES:
            raise ModelError(f"{name} has {len(model.nodes):,} nodes: cut it into parts of at most {MAX_NODES:,}")
        if model.compressed:
            raise ModelError(f"{name} has compressed weights, which are not supported: use the uncompressed model")
        # Extreme scales overflow float32 here as they do in the runtimes.
        with np.errstate(all="ignore"):
            return _Import(name, model).run(shapes)
    except Damaged as problem:
        raise ModelError(f"{name} is cut short or damaged ({problem}): export or download it again") from None


class _Import:
    def __init__(self, name: str, model: StoredModel) -> None:
        self.model, self.scope, self.refusals = model, Scope(model), Refusals(name)
        self.resized = False  # then the shapes that the file declares no longer hold

    def run(self, shapes: Shapes) -> ModuleOp:
        self._add_inputs(shapes)
        for position, node in enumerate(self.model.nodes):
            self._add_node(f"{node.operator.lower()}_{position}", node)
        outputs = []
        for name, index in zip(self._names(self.model.outputs, "output"), self.model.outputs):
            try:
                outputs.append((name, self._output(index)))
            except Unsupported as problem:
                self.refusals.add("output", name, str(problem))
            except AfterRefusal:
                continue
        self.refusals.raise_if_any()
        return self.scope.builder.finish(outputs)

    def _names(self, indices: Sequence[int], fallback: str) -> list[str]:
        """The tensors' own names, which the format lets be empty or alike."""
        taken: set[str] = set()
        return [fresh_name(self.model.tensors[index].name or fallback, taken) for index in indices]

    def _add_inputs(self, shapes: Shapes) -> None:
        inputs = dict(zip(self._names(self.model.inputs, "input"), self.model.inputs))
        bound = bind_shapes({name: self.model.tensors[index].signature for name, index in inputs.items()}, shapes)
        self.resized = any(bound[name] != self.model.tensors[index].shape for name, index in inputs.items())
        for name, index in inputs.items():
            self._require_unwritten(index)
            tensor = self.model.tensors[index]
            try:
                require(tensor.type != "float16", "float16 tensors are not supported")
                self.scope.values[index] = self.scope.builder.input(name, tensors.operand_of(tensor, bound[name]))
            except Unsupported as problem:
                self.refusals.add("input", name, str(problem))
                self.scope.downstream.add(index)

    def _require_unwritten(self, index: int) -> None:
        if index in self.scope.values:
            raise Damaged(f"tensor {index} is written twice")

    def _add_node(self, name: str, stored: StoredNode) -> None:
        self.scope.builder.sources = (name,)
        try:
            results = self._convert(Node(stored, self.scope))
            results = [self._as_declared(value, index) for value, index in zip(results, stored.outputs)]
        except (Unsupported, AfterRefusal) as problem:
            if isinstance(problem, Unsupported):
                self.refusals.add(stored.operator, name, str(problem))
            self._stand_in(stored)
            return
        for index, value in zip(stored.outputs, results):
            self._require_unwritten(index)
            self.scope.values[index] = value
            self.scope.builder.label(value, str(index))
        if not self.scope.downstream.isdisjoint(stored.inputs):
            self.scope.downstream.update(stored.outputs)

    def _convert(self, node: Node) -> list[SSAValue]:
        stored = node.stored
        require(stored.operator != "CUSTOM", f"the custom operator {stored.custom_name!r} is not supported")
        require(stored.operator in CONVERTERS, "this operator is not supported")
        converter = CONVERTERS[stored.operator]
        if not stored.outputs or ABSENT in stored.outputs:
            raise Damaged(f"a {stored.operator} node lacks a result")
        found = node.tensor(converter.data).type
        require(found in converter.types, f"it takes {_either(converter.types)}, not {found}")
        limit = converter.max_inputs or len(stored.inputs)
        require(len(stored.inputs) <= limit, f"it has {len(stored.inputs)} operands, and takes at most {limit}")
        converted = converter.convert(node)
        results = converted if isinstance(converted, list) else [converted]
        require(len(results) == len(stored.outputs), f"it gives {len(results)} result(s), not {len(stored.outputs)}")
        return results

    def _as_declared(self, value: SSAValue, index: int) -> SSAValue:
        """Operators that move stored values do not convert them, so the result takes whatever scale is declared."""
        found, tensor = nn.operand_of(value), self.model.tensors[index]
        declared = tensors.operand_of(tensor, found.shape)
        fits = len(tensor.shape) == found.rank and all(n in (None, m) for n, m in zip(tensor.signature, found.shape))
        # An empty shape may also stand for an unknown one.
        fits = fits or self.resized or not tensor.shape
        stated = f"{declared.element}[{','.join(map(str, tensor.shape))}]"
        require(fits and found.element == declared.element, f"it gives {found}, but the file declares {stated}")
        return self.scope.builder.with_quant(value, declared.quant)

    def _stand_in(self, stored: StoredNode) -> None:
        """Give a refused node's results their declared types, so that the nodes after it can still be judged."""
        for index in set(stored.outputs) - {ABSENT}:
            self.scope.downstream.add(index)
            tensor = self.model.tensors[index]
            if tensor.shape and None not in tensor.signature[1:] and not self.resized:
                with suppress(Unsupported):
                    self.scope.values[index] = self.scope.builder.input("", tensors.operand_of(tensor, tensor.shape))

    def _output(self, index: int) -> SSAValue:
        value = self.scope.value(index)
        stored = self.model.tensors[index].type
        require(stored not in ("int4", "float16"), f"{stored} outputs are not supported")
        return value


def _either(names: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))

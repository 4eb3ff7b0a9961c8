"""Turning an ONNX graph into the `nn` dialect, one node after another."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from onnx import ModelProto, ValueInfoProto
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from edgewright.errors import Unsupported
from edgewright.frontends.importing import Refusals, bind_shapes
from edgewright.frontends.onnx.node import Node, Tensor, as_tensor, as_value, type_of
from edgewright.frontends.onnx.operators import CONVERTERS
from edgewright.frontends.onnx.structure import NamedNode, needed_nodes, operator_name, standard_opset
from edgewright.frontends.onnx.tensors import decode, dtype_for, element_for
from edgewright.frontends.source import Shapes
from edgewright.ir import nn
from edgewright.ir.graph import GraphBuilder, interface, main_function, operations, set_interface
from edgewright.ir.operators import Dequantize, Operand, Reshape
from edgewright.ir.operators.base import require


def import_model(name: str, model: ModelProto, shapes: Shapes) -> ModuleOp:
    with np.errstate(all="ignore"):  # constants may overflow, as they would at run time
        module = _Importer(name, model).run(shapes)
    _drop_unused(module)
    _scale_inputs(module)
    return module


class _Importer:
    def __init__(self, name: str, model: ModelProto) -> None:
        self.graph, self.opset = model.graph, standard_opset(name, model)
        self.nodes = needed_nodes(name, self.graph)
        self.read = {tensor for node in self.nodes for tensor in node.proto.input if tensor}
        self.read |= {output.name for output in self.graph.output}
        self.builder, self.refusals = GraphBuilder(), Refusals(name)
        self.tensors: dict[str, Tensor] = {}  # lacks whatever was refused, and whatever depends on that

    def run(self, shapes: Shapes) -> ModuleOp:
        self._add_initializers()
        self._add_inputs(shapes)
        for node in self.nodes:
            with self._refusing(operator_name(node.proto), node.name):
                self._add_node(node)
        outputs = []
        for output in self.graph.output:
            if output.name in self.tensors:
                with self._refusing("output", output.name):
                    outputs.append((output.name, self._output(output)))
        self.refusals.raise_if_any()
        return self.builder.finish(outputs)

    @contextmanager
    def _refusing(self, kind: str, name: str) -> Iterator[None]:
        try:
            yield
        except Unsupported as problem:
            self.refusals.add(kind, name, str(problem))

    def _add_initializers(self) -> None:
        for tensor in self.graph.initializer:
            if tensor.name in self.read:
                with self._refusing("initializer", tensor.name):
                    self.tensors[tensor.name] = decode(tensor)
        for sparse in self.graph.sparse_initializer:
            if sparse.values.name in self.read:
                self.refusals.add("initializer", sparse.values.name, "sparse tensors are not supported")

    def _add_inputs(self, shapes: Shapes) -> None:
        stored = {tensor.name for tensor in self.graph.initializer}
        stored |= {sparse.values.name for sparse in self.graph.sparse_initializer}
        inputs = []
        for value in self.graph.input:
            if value.name not in stored:
                with self._refusing("input", value.name):
                    require(value.type.HasField("tensor_type"), "only tensors are supported")
                    inputs.append(value)
        bound = bind_shapes(_declared_shapes(inputs, shapes), shapes)
        for value in inputs:
            with self._refusing("input", value.name):
                element = element_for(dtype_for(value.type.tensor_type.elem_type))
                self.tensors[value.name] = self.builder.input(value.name, Operand(bound[value.name], element))

    def _add_node(self, named: NamedNode) -> None:
        proto, operator = named.proto, operator_name(named.proto)
        if operator not in CONVERTERS:
            self.refusals.add(operator, named.name)
            return
        if not all(tensor in self.tensors for tensor in proto.input if tensor):
            return
        self.builder.sources = (named.name,)
        node = Node(proto, self.opset, self.tensors, self.builder)
        converted = CONVERTERS[operator](node)
        results = converted if isinstance(converted, list) else [converted]
        node.require_all_read()
        for tensor in proto.output[len(results) :]:
            require(tensor not in self.read, f"its optional output {tensor!r} is not supported")
        for tensor, result in zip(proto.output, results):
            if tensor:
                self.tensors[tensor] = as_tensor(result)
                if isinstance(result, SSAValue):
                    self.builder.label(result, tensor)

    def _output(self, output: ValueInfoProto) -> SSAValue:
        tensor = self.tensors[output.name]
        if code := output.type.tensor_type.elem_type:
            declared, found = dtype_for(code).name, type_of(tensor).name
            require(declared == found, f"it is declared as {declared}, but computed as {found}")
        value = as_value(self.builder, tensor)
        operand = nn.operand_of(value)
        require(operand.element.bits >= 8, "only weights can have fewer than 8 bits")
        if operand.quant is None or operand.quant.axis is None:
            return value
        self.builder.sources = (output.name,)
        return self.builder.with_quant(value, None)  # a program's interface has one scale a tensor


def _declared_shapes(inputs: Sequence[ValueInfoProto], given: Shapes) -> dict[str, Sequence[int | None] | None]:
    """None marks what is free. A named dimension that one input's given shape binds is bound in the others too."""
    sizes: dict[str, set[int]] = {}
    for value in inputs:
        for dimension, size in zip(value.type.tensor_type.shape.dim, given.get(value.name, ())):
            if dimension.dim_param:
                sizes.setdefault(dimension.dim_param, set()).add(size)
    agreed = {name: min(found) for name, found in sizes.items() if len(found) == 1}

    def declared(value: ValueInfoProto) -> list[int | None] | None:
        if not value.type.tensor_type.HasField("shape"):
            return None
        known = {} if value.name in given else agreed
        return [
            # Some exporters write a free dimension as -1.
            dimension.dim_value
            if dimension.HasField("dim_value") and dimension.dim_value >= 0
            else known.get(dimension.dim_param)
            for dimension in value.type.tensor_type.shape.dim
        ]

    return {value.name: declared(value) for value in inputs}


def _drop_unused(module: ModuleOp) -> None:
    """Folding leaves its operands behind."""
    for op in reversed(list(operations(module))):
        if not op.results[0].uses:
            Rewriter.erase_op(op)


def _scale_inputs(module: ModuleOp) -> None:
    """Give an integer input the scale that all its readers dequantise it with, so that users can pass floats."""
    inputs, outputs = interface(module)
    for _, value in inputs:
        views = [use.operation for use in value.uses]
        if not all(isinstance(view, nn.OperatorOp) and isinstance(view.operator, Reshape) for view in views):
            continue
        scaled = [view.results[0] for view in views]
        readers = [use.operation for result in scaled for use in result.uses]
        dequantised = all(isinstance(op, nn.OperatorOp) and isinstance(op.operator, Dequantize) for op in readers)
        if not dequantised or len({result.type for result in scaled}) != 1:
            continue
        if (quant := nn.operand_of(scaled[0]).quant) is not None and quant.axis is None:
            retyped = Rewriter.replace_value_with_new_type(value, scaled[0].type)
            for view in views:
                Rewriter.replace_op(view, [], [retyped])
    set_interface(main_function(module), [name for name, _ in inputs], [name for name, _ in outputs])

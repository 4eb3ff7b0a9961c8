"""Turning an ONNX model into the `nn` dialect: its inputs, its nodes and its outputs."""

from collections import ChainMap
from collections.abc import Sequence

import numpy as np
from onnx import GraphProto, ModelProto, ValueInfoProto
from xdsl.dialects.builtin import ModuleOp
from xdsl.rewriter import Rewriter

from edgewright.frontends.algebra import Algebra
from edgewright.frontends.building import ModelBuilder
from edgewright.frontends.importing import Refusals, bind_shapes
from edgewright.frontends.onnx.node import Value, tensors_in
from edgewright.frontends.onnx.scope import Model, Scope
from edgewright.frontends.onnx.structure import needed_nodes, standard_opset
from edgewright.frontends.onnx.tensors import dtype_for
from edgewright.frontends.source import Declared, Given, Shapes
from edgewright.ir import nn
from edgewright.ir.graph import interface, main_function, set_interface
from edgewright.ir.operators import Dequantize, Reshape
from edgewright.ir.operators.base import require


def import_model(name: str, model: ModelProto, shapes: Shapes, given: Given) -> ModuleOp:
    graph, opset = model.graph, standard_opset(name, model)
    nodes, algebra, refusals = needed_nodes(name, graph), Algebra(ModelBuilder(given)), Refusals(name)
    functions = {(function.domain, function.name, function.overload): function for function in model.functions}
    outputs = []
    with np.errstate(all="ignore"):  # constants may overflow, as they would at run time
        values = ChainMap(_inputs(graph, shapes, algebra, refusals))
        Scope(Model(name, graph, functions, algebra.builder, refusals), opset, values).run_graph(graph, nodes)
        for output in (output for output in graph.output if output.name in values):
            with refusals.noting("output", output.name):
                (tensor,), code = tensors_in([values[output.name]]), output.type.tensor_type.elem_type
                algebra.builder.sources = (output.name,)
                outputs.append((output.name, algebra.as_output(tensor, dtype_for(code) if code else None)))
    refusals.raise_if_any()
    module = algebra.builder.finish(outputs)
    _scale_inputs(module)
    return module


def declared_inputs(graph: GraphProto) -> Declared:
    return _declared_shapes(_unstored(graph), {})


def _unstored(graph: GraphProto) -> list[ValueInfoProto]:
    stored = {tensor.name for tensor in graph.initializer} | {sparse.values.name for sparse in graph.sparse_initializer}
    return [value for value in graph.input if value.name not in stored]


def _inputs(graph: GraphProto, shapes: Shapes, algebra: Algebra, refusals: Refusals) -> dict[str, Value]:
    inputs, values = [], dict[str, Value]()
    for value in _unstored(graph):
        with refusals.noting("input", value.name):
            require(value.type.HasField("tensor_type"), "only tensors are supported")
            inputs.append(value)
    bound = bind_shapes(_declared_shapes(inputs, shapes), shapes, algebra.builder.given)
    refusals.shape_hints += _conflicts(inputs, bound)
    for value in inputs:
        with refusals.noting("input", value.name):
            algebra.builder.sources = (value.name,)
            values[value.name] = algebra.add_input(
                value.name, bound[value.name], dtype_for(value.type.tensor_type.elem_type)
            )
    return values


def _conflicts(inputs: Sequence[ValueInfoProto], bound: Shapes) -> list[str]:
    """These are no error in themselves, as exporters also give one name to sizes that are unrelated."""
    sizes: dict[str, dict[int, str]] = {}
    for value in inputs:
        for dimension, size in zip(value.type.tensor_type.shape.dim, bound[value.name]):
            if dimension.dim_param:
                sizes.setdefault(dimension.dim_param, {}).setdefault(size, f"{size} in {value.name!r}")
    clashing = {name: found for name, found in sizes.items() if len(found) > 1}
    return [f"The dimension {name!r} is {' but '.join(found.values())}." for name, found in clashing.items()]


def _declared_shapes(inputs: Sequence[ValueInfoProto], given: Shapes) -> Declared:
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

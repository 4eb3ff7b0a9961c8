"""Nodes whose operator the user has defined."""

from onnx import GraphProto, helper

from edgewright.frontends.algebra import Tensor, shape_of, type_of
from edgewright.frontends.algebra.core import element_for, working_type
from edgewright.frontends.custom import apply_custom
from edgewright.frontends.onnx.node import Node
from edgewright.frontends.onnx.tensors import dtype_for
from edgewright.ir.operators import Operand


def custom(node: Node, graph: GraphProto, key: str) -> list[Tensor]:
    """A result is like the first input, but for what the model declares of it."""
    inputs, results = node.inputs(), []
    declared = {value.name: value.type.tensor_type for value in (*graph.value_info, *graph.output)}
    for name in node.proto.output:
        dtype, shape = type_of(inputs[0]), shape_of(inputs[0])
        if name in declared and declared[name].elem_type:
            dtype = working_type(dtype_for(declared[name].elem_type))
        if name in declared and declared[name].HasField("shape"):
            sizes = [dimension.dim_value for dimension in declared[name].shape.dim]
            shape = tuple(size or like for size, like in zip(sizes, (*shape, *[1] * len(sizes))))
        results.append(Operand(shape, element_for(dtype)))
    options = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.proto.attribute}
    return list(apply_custom(node.builder, key, list(map(node.value, inputs)), results, options))

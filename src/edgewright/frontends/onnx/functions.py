"""Operators that ONNX, or the model, defines by other operators."""

from collections.abc import Iterable, Mapping

from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, TypeProto, ValueInfoProto, defs, helper

from edgewright.errors import Unsupported
from edgewright.frontends.algebra import shape_of, type_of
from edgewright.frontends.onnx.node import Node
from edgewright.frontends.onnx.structure import STANDARD_DOMAINS, subgraphs
from edgewright.ir.operators.base import require


def _versions(schema: defs.OpSchema) -> list[int]:
    return [*schema.function_opset_versions, *schema.context_dependent_function_opset_versions]  # type: ignore[attr-defined, unused-ignore]


def has_body(proto: NodeProto, opset: int) -> bool:
    if proto.domain not in STANDARD_DOMAINS or not defs.has(proto.op_type, opset):
        return False
    return bool(_versions(defs.get_schema(proto.op_type, opset)))


def body_of(node: Node, local: FunctionProto | None) -> tuple[GraphProto, int]:
    """The body as a graph from the inputs that the node has to the outputs that it names, and its opset."""
    proto = node.proto
    function, defaults = (local, local.attribute_proto) if local else _standard(node)
    attributes = {attribute.name: attribute for attribute in (*defaults, *proto.attribute)}
    fits = len(proto.input) <= len(function.input) and len(proto.output) <= len(function.output)
    require(fits, "it has more inputs or outputs than its definition")
    inputs = [formal for formal, actual in zip(function.input, proto.input) if actual]
    outputs = [formal for formal, actual in zip(function.output, proto.output) if actual]
    graph = GraphProto(
        node=function.node,
        input=[ValueInfoProto(name=name) for name in inputs],
        output=[ValueInfoProto(name=name) for name in outputs],
    )
    _specialise(graph, attributes, set(function.input) - set(inputs))
    opsets = (entry.version for entry in function.opset_import if entry.domain in STANDARD_DOMAINS)
    return graph, next(opsets, node.opset)


def _standard(node: Node) -> tuple[FunctionProto, Iterable[AttributeProto]]:
    proto, schema = node.proto, defs.get_schema(node.proto.op_type, node.opset)
    for attribute in proto.attribute:
        declared = schema.attributes.get(attribute.name)
        require(declared is not None, f"the attribute {attribute.name!r} is not supported")
        require(declared is not None and declared.type == attribute.type, f"{attribute.name!r} has the wrong type")
    version = max((version for version in _versions(schema) if version <= node.opset), default=min(_versions(schema)))
    types = [_type_of(node, position).SerializeToString() for position in range(len(proto.input))]
    try:
        if version in schema.function_opset_versions:  # type: ignore[attr-defined]
            body = schema.get_function_with_opset_version(version)  # type: ignore[attr-defined, unused-ignore]
        else:
            body = schema.get_context_dependent_function_with_opset_version(version, proto.SerializeToString(), types)  # type: ignore[attr-defined, unused-ignore]
    except Exception as problem:  # ONNX's errors have no other common base
        raise Unsupported(f"ONNX cannot expand it: {problem}") from None
    require(bool(body), "ONNX gives it no definition for these attributes and types")
    defaults = [declared.default_value for declared in schema.attributes.values() if declared.default_value.name]
    return FunctionProto.FromString(body), defaults


def _type_of(node: Node, position: int) -> TypeProto:
    if not node.has(position):
        return TypeProto()
    x = node.input(position)
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(type_of(x)), shape_of(x))


def _specialise(graph: GraphProto, attributes: Mapping[str, AttributeProto], absent: set[str]) -> None:
    for node in graph.node:
        node.input[:] = ["" if name in absent else name for name in node.input]
        for inner in subgraphs(node):
            _specialise(inner, attributes, absent)
        for position, attribute in reversed(list(enumerate(node.attribute))):
            name, reference = attribute.name, attribute.ref_attr_name
            if reference in attributes:
                attribute.CopyFrom(attributes[reference])
                attribute.name = name
            elif reference:
                del node.attribute[position]

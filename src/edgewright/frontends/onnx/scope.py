"""Running a list of ONNX nodes: the model's own, a subgraph's, or the body of a function."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from onnx import FunctionProto, GraphProto, NodeProto
from xdsl.ir import SSAValue

from edgewright.errors import Unsupported
from edgewright.frontends.algebra import Algebra
from edgewright.frontends.building import ModelBuilder
from edgewright.frontends.importing import NotConstant, Refusals
from edgewright.frontends.onnx import functions
from edgewright.frontends.onnx.node import Node, Value
from edgewright.frontends.onnx.operators import CONVERTERS
from edgewright.frontends.onnx.operators.custom import custom
from edgewright.frontends.onnx.structure import NamedNode, needed_nodes, operator_name, read_by
from edgewright.frontends.onnx.tensors import decode, densified
from edgewright.frontends.source import MAX_NODES
from edgewright.ir import nn
from edgewright.ir.graph import MAX_NESTING
from edgewright.ir.operators.base import require


class _AfterRefusal(Exception):
    """A node needs something that a refused node would have given."""


@dataclass
class Model:
    name: str
    graph: GraphProto
    functions: dict[tuple[str, str, str], FunctionProto]
    builder: ModelBuilder
    refusals: Refusals
    nodes_run: int = 0


@dataclass(frozen=True)
class Scope:
    model: Model
    opset: int
    values: ChainMap[str, Value]  # lacks whatever was refused, and whatever depends on that
    depth: int = 0
    in_branch: bool = False  # one that is taken at run time
    caller: str | None = None  # the node that a standard operator's body stands for

    def run_graph(self, graph: GraphProto, nodes: Sequence[NamedNode]) -> None:
        read = {name for node in nodes for name in read_by(node.proto)} | {output.name for output in graph.output}
        stored = [(tensor.name, partial(decode, tensor)) for tensor in graph.initializer]
        stored += [(sparse.values.name, partial(densified, sparse)) for sparse in graph.sparse_initializer]
        for name, values in stored:
            if name in read:
                with self.model.refusals.noting("initializer", name):
                    self.values[name] = values()
        for node in nodes:
            if self.caller is None:
                noting = self.model.refusals.noting(operator_name(node.proto), node.name, self.in_branch)
                with noting, suppress(_AfterRefusal):
                    self._run_node(node.name, node.proto, read)
            else:
                self._run_node(self.caller, node.proto, read)

    def run_subgraph(self, graph: GraphProto, arguments: Sequence[Value], in_branch: bool = False) -> list[Value]:
        require(self.depth < MAX_NESTING, f"graphs and functions are nested more than {MAX_NESTING} deep")
        require(len(arguments) == len(graph.input), f"its body takes {len(graph.input)} inputs, not {len(arguments)}")
        values = self.values.new_child({value.name: given for value, given in zip(graph.input, arguments)})
        inner = replace(self, values=values, depth=self.depth + 1, in_branch=self.in_branch or in_branch)
        sources = self.model.builder.sources
        inner.run_graph(graph, needed_nodes(self.model.name, graph, nested=True))
        self.model.builder.sources = sources
        if not all(output.name in values for output in graph.output):
            require(len(self.model.refusals) > 0, "its body lacks one of its outputs")
            raise _AfterRefusal
        return [values[output.name] for output in graph.output]

    def _run_node(self, name: str, proto: NodeProto, read: set[str]) -> None:
        model, operator = self.model, operator_name(proto)
        model.nodes_run += 1
        require(model.nodes_run <= 4 * MAX_NODES, f"functions and subgraphs make over {4 * MAX_NODES:,} nodes")
        local = model.functions.get((proto.domain, proto.op_type, proto.overload))
        defined = model.builder.given.key_for(operator, proto.op_type)
        known = defined or local or operator in CONVERTERS or functions.has_body(proto, self.opset)
        require(bool(known), "this operator is not supported" + "; define it in operators=" * ("." in operator))
        if missing := [tensor for tensor in proto.input if tensor and tensor not in self.values]:
            require(len(model.refusals) > 0, f"it reads {missing[0]!r}, which nothing defines")
            raise _AfterRefusal
        model.builder.sources = (name,)
        node = Node(proto, self.opset, self.values, model.builder, self.run_subgraph, read)
        if defined:
            results: Sequence[Value] = custom(node, model.graph, defined)
        elif local or operator not in CONVERTERS:
            results = self._call(node, name, local)
        else:
            converted = CONVERTERS[operator](node)
            results = converted if isinstance(converted, list) else [converted]
            node.require_all_read()
        for tensor in proto.output[len(results) :]:
            require(tensor not in read, f"its optional output {tensor!r} is not supported")
        for tensor, result in zip(proto.output, results):
            if tensor:
                self.values[tensor] = self._settled(result, tensor)

    def _settled(self, result: Value, name: str) -> Value:
        """ONNX's integers carry no scale, so a quantised constant is a plain array."""
        if not isinstance(result, SSAValue):
            return result
        if nn.operand_of(result).data is not None:
            return Algebra(self.model.builder).resolved(result)
        if not self.depth and result not in self.model.builder.counts:
            self.model.builder.label(result, name)
        return result

    def _call(self, node: Node, name: str, local: FunctionProto | None) -> list[Value]:
        graph, opset = functions.body_of(node, local)
        arguments = [node.anything(position) for position in range(len(node.proto.input)) if node.has(position)]
        inner = replace(self, opset=opset, values=ChainMap(), caller=self.caller if local else name)
        try:
            found = iter(inner.run_subgraph(graph, arguments))
        except NotConstant:
            raise
        except Unsupported as problem:
            raise type(problem)(f"in its definition, {problem}") from None
        return [next(found) if output else () for output in node.proto.output]

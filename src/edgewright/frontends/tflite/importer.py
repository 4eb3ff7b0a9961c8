"""Turning a .tflite file into the `nn` dialect: its inputs, its main subgraph and its outputs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from edgewright.errors import ModelError
from edgewright.frontends.building import ModelBuilder
from edgewright.frontends.importing import AfterRefusal, Refusals, bind_shapes
from edgewright.frontends.source import MAX_NODES, Declared, Given, Shapes
from edgewright.frontends.tflite import tensors
from edgewright.frontends.tflite.control import changed_by
from edgewright.frontends.tflite.flatbuffer import Damaged
from edgewright.frontends.tflite.schema import StoredGraph, read_model
from edgewright.frontends.tflite.scope import Model, Scope
from edgewright.frontends.tflite.variables import Variables
from edgewright.frontends.tflite.walk import require_unwritten, run_graph
from edgewright.ir.kernel import fresh_name
from edgewright.ir.operators.base import require

_NOT_PORTS = ("int4", "float16", tensors.COMPLEX)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except Damaged as problem:
        raise ModelError(f"{name} is cut short or damaged ({problem}): export or download it again") from None


def declared_inputs(name: str, content: bytes) -> Declared:
    with _reading(name):
        return _declared(read_model(content).graphs[0])


def _declared(graph: StoredGraph) -> Declared:
    return {name: graph.tensors[index].signature for name, index in _named(graph, graph.inputs, "input")}


def import_model(name: str, content: bytes, shapes: Shapes, given: Given) -> ModuleOp:
    with _reading(name):
        stored, builder = read_model(content), ModelBuilder(given)
        if (count := sum(len(graph.nodes) for graph in stored.graphs)) > MAX_NODES:
            raise ModelError(f"{name} has {count:,} nodes: cut it into parts of at most {MAX_NODES:,}")
        if stored.compressed:
            raise ModelError(f"{name} has compressed weights, which are not supported: use the uncompressed model")
        model = Model(name, stored.graphs, builder, Refusals(name), Variables(builder), run_graph)
        # Extreme scales overflow float32 here as they do in the runtimes.
        with np.errstate(all="ignore"):
            return _imported(Scope(model), shapes)


def _imported(scope: Scope, shapes: Shapes) -> ModuleOp:
    model, graph, outputs = scope.model, scope.graph, []
    _add_inputs(scope, shapes)
    with model.refusals.noting("subgraph", "main"):
        model.variables.changing = changed_by(scope, graph.nodes, {})
    run_graph(scope)
    for name, index in _named(graph, graph.outputs, "output"):
        with model.refusals.noting("output", name), suppress(AfterRefusal):
            outputs.append((name, scope.value(index)))
            require(
                graph.tensors[index].type not in _NOT_PORTS, f"{graph.tensors[index].type} outputs are not supported"
            )
    model.refusals.raise_if_any()
    model.variables.keep()
    return model.builder.finish(outputs)


def _named(graph: StoredGraph, indices: Sequence[int], fallback: str) -> list[tuple[str, int]]:
    """By the tensors' own names, which the format lets be empty or alike."""
    taken: set[str] = set()
    return [(fresh_name(graph.tensors[index].name or fallback, taken), index) for index in indices]


def _add_inputs(scope: Scope, shapes: Shapes) -> None:
    model, stored, inputs = scope.model, scope.graph.tensors, _named(scope.graph, scope.graph.inputs, "input")
    bound = bind_shapes(_declared(scope.graph), shapes, model.builder.given)
    model.resized = any(bound[name] != stored[index].shape for name, index in inputs)
    for name, index in inputs:
        require_unwritten(scope, index)
        with model.refusals.noting("input", name):
            require(stored[index].type not in _NOT_PORTS, f"{stored[index].type} tensors are not supported")
            scope.values[index] = model.builder.input(name, tensors.operand_of(stored[index], bound[name]))
        if index not in scope.values:
            scope.downstream.add(index)

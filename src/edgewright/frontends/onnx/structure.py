"""A model's wiring: which nodes its outputs need, and in what order."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

from onnx import GraphProto, ModelProto, NodeProto, defs

from edgewright.errors import ModelError
from edgewright.frontends.source import MAX_NODES

OLDEST_OPSET = 7
STANDARD_DOMAINS = "", "ai.onnx"


class NamedNode(NamedTuple):
    name: str
    proto: NodeProto


def damaged(model: str, problem: str) -> ModelError:
    return ModelError(f"{model} is damaged ({problem}): export or download it again")


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def operator_name(node: NodeProto) -> str:
    return node.op_type if node.domain in STANDARD_DOMAINS else f"{node.domain}.{node.op_type}"


def standard_opset(name: str, model: ModelProto) -> int:
    versions: list[int] = [entry.version for entry in model.opset_import if entry.domain in STANDARD_DOMAINS]
    if min(versions, default=0) < 1:
        raise damaged(name, "it names no version of the standard operators")
    version, newest = versions[-1], defs.onnx_opset_version()
    if not OLDEST_OPSET <= version <= newest:
        remedy = "convert it with onnx.version_converter" if version < OLDEST_OPSET else "upgrade the onnx package"
        raise ModelError(
            f"{name} uses opset {version}, and opsets {OLDEST_OPSET} to {newest} are supported: "
            f"export it with one of those, or {remedy}"
        )
    return version


def needed_nodes(name: str, graph: GraphProto, nested: bool = False) -> list[NamedNode]:
    """The nodes that the outputs depend on, each after those that it reads, and otherwise in the file's order.

    A `nested` graph may also read what the graphs around it define.
    """
    if len(graph.node) > MAX_NODES:
        raise ModelError(f"{name} has {len(graph.node):,} nodes, and the limit is {MAX_NODES:,}: split the model")
    if not graph.output:
        raise damaged(name, "it has no outputs")
    _require_text(name, graph)
    nodes = [NamedNode(node.name or f"{node.op_type.lower()}_{at}", node) for at, node in enumerate(graph.node)]
    producers = _producers(name, graph)

    def makers(tensors: list[str], reader: str) -> set[int]:
        for tensor in tensors:
            if tensor not in producers and not nested:
                raise damaged(name, f"{reader} {tensor!r}, which nothing defines")
        return {at for tensor in tensors if (at := producers.get(tensor)) is not None}

    reads: dict[int, set[int]] = {}
    pending = makers([output.name for output in graph.output], "one of its outputs is")
    while pending:
        at = pending.pop()
        node = nodes[at]
        captured = [tensor for tensor in _captured(node.proto) if tensor in producers]
        reads[at] = makers([*filter(None, node.proto.input), *captured], f"node {node.name!r} reads")
        pending |= {earlier for earlier in reads[at] if earlier not in reads}
    order = _sorted(reads)
    if stuck := reads.keys() - order:
        raise damaged(name, f"node {nodes[min(stuck)].name!r} depends on a cycle")
    return [nodes[at] for at in order]


def _require_text(name: str, graph: GraphProto) -> None:
    """Protocol Buffers give bytes in place of a string that is not UTF-8."""
    names: list[object] = [value.name for value in (*graph.input, *graph.output)]
    for node in graph.node:
        names += [node.name, node.op_type, node.domain, *node.output, *(entry.name for entry in node.attribute)]
    if not all(isinstance(text, str) for text in names):
        raise damaged(name, "a name is not valid text")


def _producers(name: str, graph: GraphProto) -> dict[str, int | None]:
    """The position of the node that writes each tensor; None for an input or an initializer."""
    stored = [tensor.name for tensor in graph.initializer] + [entry.values.name for entry in graph.sparse_initializer]
    constant = set(stored)
    given = stored + [value.name for value in graph.input if value.name not in constant]
    written = [(tensor, at) for at, node in enumerate(graph.node) for tensor in node.output if tensor]
    producers: dict[str, int | None] = {}
    for tensor, at in [*((tensor, None) for tensor in given), *written]:
        if tensor in producers:
            raise damaged(name, f"{tensor!r} is defined twice")
        producers[tensor] = at
    return producers


def read_by(node: NodeProto) -> Iterator[str]:
    yield from filter(None, node.input)
    yield from _captured(node)


def _captured(node: NodeProto) -> Iterator[str]:
    for graph in subgraphs(node):
        yield from (output.name for output in graph.output)
        for inner in graph.node:
            yield from inner.input
            yield from _captured(inner)


def _sorted(reads: dict[int, set[int]]) -> list[int]:
    """A topological order, without the nodes that are on a cycle or follow one."""
    readers: dict[int, list[int]] = {at: [] for at in reads}
    for at, earlier in reads.items():
        for maker in earlier:
            readers[maker].append(at)
    waiting = {at: len(earlier) for at, earlier in reads.items()}
    ready, order = sorted(at for at, count in waiting.items() if not count), []
    while ready:
        order.append(heapq.heappop(ready))
        for reader in readers[order[-1]]:
            waiting[reader] -= 1
            if not waiting[reader]:
                heapq.heappush(ready, reader)
    return order

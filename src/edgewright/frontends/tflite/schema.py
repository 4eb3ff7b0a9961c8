"""A .tflite file as plain records, with every reference between them checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import tflite

from edgewright.frontends.tflite.flatbuffer import Damaged, FlatBuffer, Table

Item = TypeVar("Item")
ABSENT = -1  # stands for an optional operand that is left out
_VERSION = 3
_MAX_STORED_RANK = 64


def _names(enumeration: type) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if not name.startswith("_")}


_OPERATORS, _OPTIONS, _TYPES = map(_names, (tflite.BuiltinOperator, tflite.BuiltinOptions, tflite.TensorType))
_LATER_OPTIONS = _names(tflite.BuiltinOptions2)


@dataclass(frozen=True)
class StoredTensor:
    name: str
    type: str  # in lower case, such as int8
    shape: tuple[int, ...]
    signature: tuple[int | None, ...]  # the shape, with None for a free dimension
    data: memoryview  # empty unless it is a constant
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    scale_axis: int
    variable: bool  # its value lasts from run to run
    sparsity: Table | None
    obstacle: str | None  # a way of storing it that the compiler cannot honour


@dataclass(frozen=True)
class StoredNode:
    operator: str
    custom_name: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    options_kind: str  # the schema's name of the table, such as Conv2DOptions
    options: Table | None
    custom_options: memoryview


@dataclass(frozen=True)
class StoredGraph:
    tensors: tuple[StoredTensor, ...]
    nodes: tuple[StoredNode, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


@dataclass(frozen=True)
class StoredModel:
    graphs: tuple[StoredGraph, ...]  # the runtimes run the first, and reach the others through control flow
    compressed: bool


def read_model(content: bytes) -> StoredModel:
    file = FlatBuffer(content)
    root = file.root()
    if (version := root.number(0, "I")) != _VERSION:
        raise Damaged(f"its schema version is {version}, not {_VERSION}")
    buffers = [_buffer(file, table) for table in root.tables(4)] or [memoryview(b"")]
    codes = [_operator_code(table) for table in root.tables(1)]
    graphs = tuple(_graph(file, table, buffers, codes) for table in root.tables(2))
    if not pick(graphs, 0, "subgraph").outputs:
        raise Damaged("it has no outputs")
    _read_descriptions(root)
    return StoredModel(graphs, "COMPRESSION_METADATA" in [table.text(0) for table in root.tables(6)])


def _graph(
    file: FlatBuffer, graph: Table, buffers: Sequence[memoryview], codes: Sequence[tuple[str, str]]
) -> StoredGraph:
    tensors = tuple(_tensor(table, buffers) for table in graph.tables(0))
    nodes = tuple(_node(file, table, codes) for table in graph.tables(3))
    inputs, outputs = graph.numbers(1, "i"), graph.numbers(2, "i")
    for index in (*inputs, *outputs, *(i for node in nodes for i in (*node.inputs, *node.outputs) if i != ABSENT)):
        pick(tensors, index, "tensor")
    graph.text(4)  # unused, like the descriptions
    return StoredGraph(tensors, nodes, inputs, outputs)


def _read_descriptions(root: Table) -> None:
    """Nothing here is used, but any of it may lie last in the file, where it alone shows a cut."""
    root.text(3)
    root.numbers(5, "i")
    for signature in root.tables(7):
        signature.text(2)
        for entry in (*signature.tables(0), *signature.tables(1)):
            entry.text(0)


def pick(items: Sequence[Item], index: int, what: str) -> Item:
    if not 0 <= index < len(items):
        raise Damaged(f"it refers to {what} {index}, but has {len(items)}")
    return items[index]


def _buffer(file: FlatBuffer, table: Table) -> memoryview:
    offset = table.number(1, "Q")
    # The converter writes 1 as a placeholder; a real offset is of data that follows the FlatBuffer.
    return file.view(offset, table.number(2, "Q")) if offset > 1 else table.data(0)


def _operator_code(table: Table) -> tuple[str, str]:
    # Old files have only the one-byte field, and it stops at 127 in new ones.
    code = max(table.number(0, "b"), table.number(3, "i"))
    return _OPERATORS.get(code, f"OPERATOR_{code}"), table.text(1)


def _node(file: FlatBuffer, table: Table, codes: Sequence[tuple[str, str]]) -> StoredNode:
    operator, custom_name = pick(codes, table.number(0, "I"), "operator code")
    # The first union of option tables is full, so newer operators use a second.
    slot, kinds = (11, _LATER_OPTIONS) if table.number(11, "B") else (3, _OPTIONS)
    kind, offset = table.number(slot, "B"), table.number(9, "Q")
    return StoredNode(
        operator=operator,
        custom_name=custom_name,
        inputs=table.numbers(1, "i"),
        outputs=table.numbers(2, "i"),
        options_kind=kinds.get(kind, f"options of kind {kind}"),
        options=table.table(slot + 1) if kind else None,
        custom_options=file.view(offset, table.number(10, "Q")) if offset > 1 else table.data(5),
    )


def _tensor(table: Table, buffers: Sequence[memoryview]) -> StoredTensor:
    name, code, shape = table.text(3), table.number(1, "b"), table.numbers(0, "i")
    signature = table.numbers(7, "i") or shape
    if len(shape) > _MAX_STORED_RANK or len(signature) != len(shape) or min(signature, default=0) < -1:
        raise Damaged(f"tensor {name[:80]!r} has an impossible shape")
    quantisation = table.table(4)
    obstacles = {
        "is stored in another file": table.number(10, "I"),
        "has a custom or blockwise quantisation": quantisation and quantisation.number(4, "B"),
    }
    return StoredTensor(
        name=name,
        type=_TYPES.get(code, f"type {code}").lower(),
        shape=shape,
        signature=tuple(None if free == -1 else extent for extent, free in zip(shape, signature)),
        data=pick(buffers, table.number(2, "I"), "buffer"),
        scales=quantisation.numbers(2, "f") if quantisation else (),
        zero_points=quantisation.numbers(3, "q") if quantisation else (),
        scale_axis=quantisation.number(6, "i") if quantisation else 0,
        variable=table.number(5, "?", False),
        sparsity=table.table(6),
        obstacle=next((obstacle for obstacle, found in obstacles.items() if found), None),
    )

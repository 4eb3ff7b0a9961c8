"""Reading an ONNX file, and the files that hold its weights."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from google.protobuf.message import DecodeError, EncodeError  # type: ignore[import-untyped, unused-ignore]
from onnx import GraphProto, ModelProto, NodeProto, TensorProto

from edgewright.errors import ModelError
from edgewright.frontends import MAX_MODEL_BYTES
from edgewright.frontends.bound import bound
from edgewright.frontends.foreign import not_a_model
from edgewright.frontends.onnx.marks import PART, Marks
from edgewright.frontends.onnx.structure import damaged, subgraphs
from edgewright.frontends.source import NOTHING, Declared, Given, Shapes, Source

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp


@dataclass(frozen=True)
class OnnxSource(Source):
    model: ModelProto = field(repr=False, compare=False)  # with its external data loaded

    def inputs(self) -> Declared:
        from edgewright.frontends.onnx.importer import declared_inputs

        return declared_inputs(self.model.graph)

    def graph(self, shapes: Shapes, given: Given = NOTHING) -> ModuleOp:
        from edgewright.frontends.onnx.importer import import_model
        from edgewright.ir.attributes import Plain
        from edgewright.ir.graph import operations, record
        from edgewright.ir.nn import sources_of

        module = import_model(self.name, self.model, shapes, given)
        if marks := Marks.read(self.name, self.model):
            record(module, error_budgets=list(marks.error_budgets.items()))
            for op in (op for op in operations(module) if "sources" in op.attributes):
                op.attributes["sources"] = Plain(tuple(name.rsplit(PART, 1)[0] for name in sources_of(op)))
        return module


def _with_its_state(source: OnnxSource) -> Source:
    """State that the file marks has a default of zeros, for other runtimes. Here it is fed back."""
    state, stored = (Marks.read(source.name, source.model) or Marks()).state, source.model.graph.initializer
    for position in reversed([n for n, tensor in enumerate(stored) if tensor.name in state.values()]):
        del stored[position]
    return bound(source, state=state)


def from_bytes(path: Path, content: bytes) -> Source:
    try:
        model = ModelProto.FromString(content)
    except (DecodeError, UnicodeDecodeError):
        raise not_a_model(path) from None
    if part := _missing_part(model):
        raise not_a_model(path, f" (no {part})")
    hasher, room = hashlib.sha256(content), MAX_MODEL_BYTES - len(content)
    files = []
    for tensor in _kept_outside(model):
        file, data = _external_data(path, tensor, room)
        files.append(file)
        room -= len(data)
        hasher.update(hashlib.sha256(data).digest())
        tensor.raw_data = data
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    return _with_its_state(OnnxSource(str(path), hasher.hexdigest(), model, weight_files=tuple(dict.fromkeys(files))))


def from_proto(model: ModelProto) -> Source:
    name = "the ONNX model"
    if part := _missing_part(model):
        raise ModelError(f"{name} is cut short, or is not an ONNX model (no {part}): export or download it again")
    for tensor in _kept_outside(model):
        raise ModelError(f"{name} keeps {tensor.name!r} in a file that was not loaded: pass the model's path instead")
    try:
        content = model.SerializeToString(deterministic=True)
        copy = ModelProto.FromString(content)
    except (DecodeError, EncodeError, ValueError):
        raise ModelError(f"{name} is larger than {MAX_MODEL_BYTES:,} bytes, or nested too deeply: shrink it") from None
    return _with_its_state(OnnxSource(name, hashlib.sha256(content).hexdigest(), copy))


def from_content(name: str, content: bytes) -> Source:
    """Of a model that is known to parse."""
    return _with_its_state(OnnxSource(name, hashlib.sha256(content).hexdigest(), ModelProto.FromString(content)))


def _missing_part(model: ModelProto) -> str | None:
    """Protocol Buffers accept some junk, and any cut between two fields. The operator sets follow the graph."""
    if not model.HasField("graph"):
        return "graph"
    return None if model.opset_import else "operator set"


def _kept_outside(model: ModelProto) -> Iterator[TensorProto]:
    yield from _external_tensors(model.graph)
    yield from _external_among([], (node for function in model.functions for node in function.node))


def _external_tensors(graph: GraphProto) -> Iterator[TensorProto]:
    sparse = graph.sparse_initializer
    yield from _external_among(
        [*graph.initializer, *(part for s in sparse for part in (s.values, s.indices))], graph.node
    )


def _external_among(tensors: list[TensorProto], nodes: Iterable[NodeProto]) -> Iterator[TensorProto]:
    for node in nodes:
        for attribute in node.attribute:
            tensors += [attribute.t, *attribute.tensors]
        for inner in subgraphs(node):
            yield from _external_tensors(inner)
    yield from (tensor for tensor in tensors if tensor.data_location == TensorProto.EXTERNAL)


def _external_data(model: Path, tensor: TensorProto, room: int) -> tuple[Path, bytes]:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location")
    try:
        offset = int(entries.get("offset", 0))
        length = int(entries["length"]) if "length" in entries else None
    except ValueError:
        raise damaged(str(model), f"the offset or length of {tensor.name!r} is not a number") from None
    if not location or not isinstance(location, str) or "\0" in location or min(offset, length or 0) < 0:
        raise damaged(str(model), f"it does not say where {tensor.name!r} is kept")
    path = model.parent / location
    kept = f"{model} keeps {tensor.name!r} in {path}"
    try:
        # Model caches link both the model and its weights into one other folder.
        folders = (model.parent.resolve(), model.resolve().parent)
        if not any(path.resolve().is_relative_to(folder) for folder in folders):
            raise ModelError(f"{kept}, which is outside the model's folder: save the weights beside the model")
        if not path.is_file():
            raise ModelError(f"{kept}, which is missing: copy that file along with the model")
        available = path.stat().st_size - offset
        length = available if length is None else length
        if not 0 <= length <= available:
            raise ModelError(f"{kept}, which is cut short: export or download it again")
        if length > room:
            raise ModelError(f"{model} and its weights are larger than the limit of {MAX_MODEL_BYTES:,} bytes")
        with path.open("rb") as file:
            file.seek(offset)
            return path, file.read(length)
    except (OSError, RuntimeError) as problem:  # a loop of links is a RuntimeError before Python 3.13
        reason = getattr(problem, "strerror", problem)
        raise ModelError(f"{kept}, which cannot be read ({reason}): check the path and its permissions") from None

"""A .tflite model as editable objects, and the edits that let the runtimes stand as its reference."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from edgewright.ir.elements import Array

_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL", "SVDF")
_RECURRENT = ("LSTM", "RNN")  # their names end in these


def unpack(schema: Any, content: bytes) -> Any:
    """The model with all of its data inside, and its float layers wholly in floats."""
    model = schema.ModelT.InitFromPackedBuf(content)
    for buffer in model.buffers:
        if buffer.offset > 1:
            buffer.data = np.frombuffer(content, np.uint8, buffer.size, buffer.offset)
        elif buffer.data is not None and not len(buffer.data):
            buffer.data = None
        buffer.offset = buffer.size = 0
    types = schema.TensorType
    weighted = {
        code for name, code in vars(schema.BuiltinOperator).items() if name in _WEIGHTED or name.endswith(_RECURRENT)
    }
    for graph, node in nodes_of(model):
        if code_of(model, node) in weighted and graph.tensors[node.outputs[0]].type == types.FLOAT32:
            node.inputs = list(node.inputs)
            for position, index in enumerate(node.inputs):
                weights = copy.copy(graph.tensors[index])
                if index >= 0 and weights.type in (types.INT8, types.UINT8) and is_stored(model, weights):
                    weights.buffer = _add_buffer(
                        schema, model, _dequantised(weights, model.buffers[weights.buffer].data)
                    )
                    weights.type, weights.quantization = types.FLOAT32, None
                    node.inputs[position] = len(graph.tensors)
                    graph.tensors.append(weights)
    return model


def is_stored(model: Any, tensor: Any) -> bool:
    return model.buffers[tensor.buffer].data is not None


def nodes_of(model: Any) -> list[tuple[Any, Any]]:
    return [(graph, node) for graph in model.subgraphs for node in graph.operators or ()]


def code_of(model: Any, node: Any) -> int:
    code = model.operatorCodes[node.opcodeIndex]
    return int(max(code.builtinCode, code.deprecatedBuiltinCode))


def _add_buffer(schema: Any, model: Any, values: Array) -> int:
    model.buffers.append(schema.BufferT())
    model.buffers[-1].data = values.ravel().view(np.uint8)
    return len(model.buffers) - 1


def _dequantised(tensor: Any, stored: Array) -> Array:
    quant, values = tensor.quantization, stored.view(np.int8)[: math.prod(tensor.shape)].reshape(tensor.shape)
    along = [-1 if axis == quant.quantizedDimension else 1 for axis in range(values.ndim)]
    zero_points = 0 if quant.zeroPoint is None else quant.zeroPoint.reshape(along)
    return np.asarray((values.astype(np.int64) - zero_points) * quant.scale.reshape(along), np.float32)


def pack(model: Any) -> bytes:
    import flatbuffers

    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def pad_before_batching(schema: Any, model: Any) -> None:
    """TFLite Micro fills the padding of a SPACE_TO_BATCH_ND from uninitialised memory, so a PAD does that part."""
    graph, operators = model.subgraphs[0], schema.BuiltinOperator

    def add_tensor(like: Any, shape: Sequence[int], values: Array | None = None) -> int:
        graph.tensors.append(copy.copy(like))
        graph.tensors[-1].shape = shape
        graph.tensors[-1].buffer = 0 if values is None else _add_buffer(schema, model, values)
        return len(graph.tensors) - 1

    for node in [node for node in graph.operators or () if code_of(model, node) == operators.SPACE_TO_BATCH_ND]:
        x, blocks, margins = node.inputs
        stored, shape = model.buffers[graph.tensors[margins].buffer].data, shape_of(graph.tensors[x])
        if stored is None:
            raise RuntimeError("it cannot pad a SPACE_TO_BATCH_ND by computed amounts")
        pads = np.pad(stored.view(np.int32).reshape(-1, 2), ((1, 1), (0, 0)))
        code, pad = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = code.deprecatedBuiltinCode = operators.PAD
        pad.opcodeIndex, pad.inputs = (
            len(model.operatorCodes),
            [x, add_tensor(graph.tensors[margins], pads.shape, pads)],
        )
        pad.outputs = [add_tensor(graph.tensors[x], (pads.sum(1) + shape).tolist())]
        node.inputs = [*pad.outputs, blocks, add_tensor(graph.tensors[margins], pads[1:-1].shape, pads[1:-1] * 0)]
        model.operatorCodes.append(code)
        graph.operators.insert(graph.operators.index(node), pad)


def shape_of(tensor: Any) -> tuple[int, ...]:
    return () if tensor.shape is None else tuple(map(int, tensor.shape))


def computed_from_shapes(schema: Any, model: Any) -> list[Any]:
    """The main subgraph's nodes that do arithmetic on shapes and constants alone."""
    graph, found = model.subgraphs[0], []
    known = {index for index, tensor in enumerate(graph.tensors) if is_stored(model, tensor) or 0 in shape_of(tensor)}
    known -= set(graph.inputs)
    for node in graph.operators or ():
        inputs, outputs = ([] if side is None else list(side) for side in (node.inputs, node.outputs))
        whole = all(graph.tensors[index].type == schema.TensorType.INT32 for index in outputs)
        follows = bool(inputs) and known.issuperset(inputs)
        if outputs and whole and (follows or code_of(model, node) == schema.BuiltinOperator.SHAPE):
            known.update(outputs)
            found.append(node)
    return found


def store(schema: Any, model: Any, index: int, values: Array) -> None:
    model.subgraphs[0].tensors[index].buffer = _add_buffer(schema, model, values)

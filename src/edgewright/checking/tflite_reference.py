"""A .tflite model's tensors as its own runtime computes them.

The runtimes abort on some models and print as they go, so each runs in a process of its own: this file, as a script.
"""

from __future__ import annotations

import copy
import importlib.util
import math
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from edgewright.errors import ToolchainError

if TYPE_CHECKING:
    from edgewright.frontends.tflite import TfliteSource
    from edgewright.ir.elements import Array

MICRO, LITERT = "TensorFlow Lite Micro", "LiteRT"
_PACKAGES = {MICRO: "tflite_micro", LITERT: "ai_edge_litert"}
_INSTALL = 'run `pip install ".[check]"` in a clone of the project'
_MODEL, _INPUTS, _RESULTS = "model.tflite", "inputs.npz", "results.npz"
_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL")


def trace(
    source: TfliteSource, inputs: Sequence[Array], keys: Sequence[str]
) -> tuple[str, list[Array], dict[str, Array]]:
    """The runtime's name, the model's outputs, and the tensors with these keys.

    A float layer with int8 weights runs on those weights dequantised, as it does when compiled.
    """
    installed = [name for name, package in _PACKAGES.items() if importlib.util.find_spec(package)]
    if not installed:
        raise ToolchainError(f"checking a .tflite model needs {MICRO} or {LITERT}: {_INSTALL}")
    failures = []
    with tempfile.TemporaryDirectory(prefix="edgewright-") as temporary:
        folder = Path(temporary)
        (folder / _MODEL).write_bytes(source.content)
        np.savez(folder / _INPUTS, *inputs)
        for name in installed:
            command = [sys.executable, "-P", __file__, name, temporary]
            child = subprocess.run(command, input=" ".join(keys), capture_output=True, text=True, errors="replace")
            if child.returncode == 0:
                with np.load(folder / _RESULTS) as results:
                    outputs = [results[f"arr_{position}"] for position in range(len(results) - len(set(keys)))]
                    return name, outputs, {key: results[key] for key in keys}
            last_words = child.stderr.strip().rpartition("\n")[2] if child.returncode == 1 else "it crashed"
            failures.append(f"{name}: {last_words}")
    remedy = "check a part of the model instead" if LITERT in installed else f"{_INSTALL}, to try {LITERT}"
    raise ToolchainError(f"no runtime can run {source.name} ({'; '.join(failures)}): {remedy}")


def _unpack(schema: Any, content: bytes) -> Any:
    """The model as editable objects, with all of its data inside and its float layers wholly in floats."""
    model = schema.ModelT.InitFromPackedBuf(content)
    for buffer in model.buffers:
        if buffer.offset > 1:
            buffer.data = np.frombuffer(content, np.uint8, buffer.size, buffer.offset)
        elif buffer.data is not None and not len(buffer.data):
            buffer.data = None
        buffer.offset = buffer.size = 0
    graph, types = model.subgraphs[0], schema.TensorType
    weighted = {getattr(schema.BuiltinOperator, name) for name in _WEIGHTED}
    for node in graph.operators or ():
        if _code(model, node) in weighted:
            weights, result = graph.tensors[node.inputs[1]], graph.tensors[node.outputs[0]]
            stored = model.buffers[weights.buffer].data
            if (result.type, weights.type) == (types.FLOAT32, types.INT8) and stored is not None:
                weights.buffer = _add_buffer(schema, model, _dequantised(weights, stored))
                weights.type, weights.quantization = types.FLOAT32, None
    return model


def _nodes(model: Any) -> list[tuple[Any, Any]]:
    return [(graph, node) for graph in model.subgraphs for node in graph.operators or ()]


def _code(model: Any, node: Any) -> int:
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


def _pack(model: Any) -> bytes:
    import flatbuffers

    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _invoke_litert(schema: Any, model: Any, inputs: Sequence[Array]) -> Any:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    # The reference kernel of this operator leaves the last channel out of each window; the usual one does not.
    faulty = any(_code(model, node) == schema.BuiltinOperator.LOCAL_RESPONSE_NORMALIZATION for _, node in _nodes(model))
    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES if faulty else OpResolverType.BUILTIN_REF
    interpreter = Interpreter(
        model_content=_pack(model),
        experimental_op_resolver_type=kernels,
        experimental_preserve_all_tensors=True,
    )
    indices = [details["index"] for details in interpreter.get_input_details()]
    for index, values in zip(indices, inputs, strict=True):
        interpreter.resize_tensor_input(index, values.shape)
    interpreter.allocate_tensors()
    for index, values in zip(indices, inputs):
        interpreter.set_tensor(index, values)
    interpreter.invoke()
    return interpreter


def run_litert(content: bytes, inputs: Sequence[Array], keys: Sequence[str]) -> tuple[list[Array], dict[str, Array]]:
    """Run LiteRT's reference kernels in this process."""
    from ai_edge_litert import schema_py_generated as schema

    interpreter = _invoke_litert(schema, _unpack(schema, content), inputs)
    outputs = [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]
    return outputs, {key: interpreter.get_tensor(int(key)) for key in keys}


def run_micro(content: bytes, inputs: Sequence[Array], keys: Sequence[str]) -> tuple[list[Array], dict[str, Array]]:
    """Run TensorFlow Lite Micro in this process, which it may abort."""
    from tflite_micro.python.tflite_micro import runtime
    from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

    model = _unpack(schema, content)
    graph = model.subgraphs[0]
    for options in (node.builtinOptions for node in graph.operators or ()):
        if isinstance(options, schema.StridedSliceOptionsT) and (options.ellipsisMask or options.newAxisMask):
            raise RuntimeError("it would ignore a slice's ellipsis and new axes")
    if any(_shape(graph.tensors[index]) != values.shape for index, values in zip(graph.inputs, inputs, strict=True)):
        # It takes every shape from the file, so LiteRT works out the new ones.
        for details in _invoke_litert(schema, model, inputs).get_tensor_details():
            if details["index"] < len(graph.tensors):
                graph.tensors[details["index"]].shape = details["shape"]
    _pad_before_batching(schema, model)
    # Room for every tensor at its widest, and as much again for scratch.
    arena = sum(16 * math.prod(_shape(t)) + 4096 for t in graph.tensors if model.buffers[t.buffer].data is None)
    config = runtime.InterpreterConfig.kPreserveAllTensors
    interpreter = runtime.Interpreter.from_bytes(_pack(model), [], arena + len(content) + (1 << 20), config)
    for position, values in enumerate(inputs):
        interpreter.set_input(values, position)
    interpreter.invoke()

    def tensor(index: int) -> Array:
        return np.array(interpreter.GetTensor(index, 0)["tensor_data"])

    return [tensor(index) for index in graph.outputs], {key: tensor(int(key)) for key in keys}


def _pad_before_batching(schema: Any, model: Any) -> None:
    """TFLite Micro fills the padding of a SPACE_TO_BATCH_ND from uninitialised memory, so a PAD does that part."""
    graph, operators = model.subgraphs[0], schema.BuiltinOperator

    def add_tensor(like: Any, shape: Sequence[int], values: Array | None = None) -> int:
        graph.tensors.append(copy.copy(like))
        graph.tensors[-1].shape = shape
        graph.tensors[-1].buffer = 0 if values is None else _add_buffer(schema, model, values)
        return len(graph.tensors) - 1

    for node in [node for node in graph.operators or () if _code(model, node) == operators.SPACE_TO_BATCH_ND]:
        x, blocks, margins = node.inputs
        stored, shape = model.buffers[graph.tensors[margins].buffer].data, _shape(graph.tensors[x])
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


def _shape(tensor: Any) -> tuple[int, ...]:
    return () if tensor.shape is None else tuple(map(int, tensor.shape))


def _serve(name: str, folder: Path) -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # an abort must leave no core file behind
    with np.load(folder / _INPUTS) as saved:
        inputs = [np.asarray(saved[f"arr_{position}"], order="C") for position in range(len(saved))]
    run = run_micro if name == MICRO else run_litert
    outputs, tensors = run((folder / _MODEL).read_bytes(), inputs, sys.stdin.read().split())
    np.savez(folder / _RESULTS, *outputs, **tensors)  # type: ignore[arg-type]


if __name__ == "__main__":
    _serve(sys.argv[1], Path(sys.argv[2]))

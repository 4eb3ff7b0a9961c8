"""TensorFlow Lite Micro and LiteRT, in this process, which they may abort. As a script, it serves calls to one."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from edgewright.checking import tflite_editing as editing
from edgewright.checking.tflite_editing import code_of, is_stored, nodes_of, shape_of

if TYPE_CHECKING:
    from edgewright.ir.elements import Array

    Results = tuple[list[Array], dict[str, Array]]

MODEL, INPUTS, RESULTS = "model.tflite", "inputs.npz", "results.npz"
_DETECTION = b"TFLite_Detection_PostProcess"


class LiteRt:
    """LiteRT's reference kernels, for inputs of these shapes. State carries over from call to call."""

    def __init__(self, content: bytes, inputs: Sequence[Array]) -> None:
        from ai_edge_litert import schema_py_generated as schema
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        model = editing.unpack(schema, content)
        # The reference kernel of this operator leaves the last channel out of each window; the usual one does not.
        faulty = schema.BuiltinOperator.LOCAL_RESPONSE_NORMALIZATION in (code_of(model, n) for _, n in nodes_of(model))
        kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES if faulty else OpResolverType.BUILTIN_REF
        self.interpreter = Interpreter(
            model_content=editing.pack(model),
            experimental_op_resolver_type=kernels,
            experimental_preserve_all_tensors=True,
        )
        self._inputs, self._outputs = model.subgraphs[0].inputs, model.subgraphs[0].outputs
        for index, values in zip(self._inputs, inputs, strict=True):
            self.interpreter.resize_tensor_input(index, values.shape)
        self.interpreter.allocate_tensors()
        self._partly_written = [index for node in _custom(model, _DETECTION) for index in node.outputs]

    def __call__(self, inputs: Sequence[Array], keys: Sequence[str] = ()) -> Results:
        for index, values in zip(self._inputs, inputs, strict=True):
            self.interpreter.set_tensor(index, values)
        for index in self._partly_written:
            self.interpreter.tensor(index)().fill(0)
        self.interpreter.invoke()
        return list(map(self.tensor, self._outputs)), {key: self.tensor(int(key)) for key in keys}

    def tensor(self, index: int) -> Array:
        return np.asarray(self.interpreter.get_tensor(index))


class Micro:
    """TensorFlow Lite Micro, for inputs of these shapes. State carries over from call to call."""

    def __init__(self, content: bytes, inputs: Sequence[Array]) -> None:
        from tflite_micro.python.tflite_micro import runtime
        from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

        model = editing.unpack(schema, content)
        graph = model.subgraphs[0]
        _work_out_shapes(schema, model, content, inputs)
        _refuse_misread(schema, model)
        editing.pad_before_batching(schema, model)
        buffers, energies = (_custom(model, name) for name in (b"CIRCULAR_BUFFER", b"SignalEnergy"))
        # A variable tensor is cleared, so what a run does not write in it is defined.
        for index in [node.outputs[0] for node in buffers + energies] + list(graph.outputs) * bool(buffers):
            graph.tensors[index].isVariable = True
        self._valid = dict(node.outputs for node in _custom(model, b"SignalFramer", b"SignalStacker"))
        # Room for every tensor at its widest, and as much again for scratch.
        tensors = [tensor for part in model.subgraphs for tensor in part.tensors or ()]
        arena = sum(512 if is_stored(model, t) else 16 * math.prod(shape_of(t)) + 4096 for t in tensors)
        config = runtime.InterpreterConfig.kPreserveAllTensors
        self._interpreter = runtime.Interpreter.from_bytes(
            editing.pack(model), [], arena + len(content) + (1 << 20), config
        )
        self._outputs, self._ends_early = graph.outputs, bool(buffers)

    def __call__(self, inputs: Sequence[Array], keys: Sequence[str] = ()) -> Results:
        for position, values in enumerate(inputs):
            self._interpreter.set_input(values, position)
        try:
            self._interpreter.invoke()
        except RuntimeError:
            if not self._ends_early:  # which it reports as it does a failure
                raise
        return list(map(self.tensor, self._outputs)), {key: self.tensor(int(key)) for key in keys}

    def tensor(self, index: int) -> Array:
        values = np.array(self._interpreter.GetTensor(index, 0)["tensor_data"])
        return values * self.tensor(self._valid[index]) if index in self._valid else values


def _custom(model: Any, *names: bytes) -> list[Any]:
    """The main subgraph's nodes of these custom operators."""
    return [n for n in model.subgraphs[0].operators or () if model.operatorCodes[n.opcodeIndex].customCode in names]


def _work_out_shapes(schema: Any, model: Any, content: bytes, inputs: Sequence[Array]) -> None:
    """TFLite Micro takes every shape from the file, and has few integer kernels. So LiteRT does that part first."""
    graph, arithmetic = model.subgraphs[0], editing.computed_from_shapes(schema, model)
    resized = any(shape_of(graph.tensors[index]) != x.shape for index, x in zip(graph.inputs, inputs, strict=True))
    if not resized and len(arithmetic) < 2:
        return
    (other := LiteRt(content, inputs))(inputs)
    for details in other.interpreter.get_tensor_details():
        if details["index"] < len(graph.tensors):
            graph.tensors[details["index"]].shape = details["shape"]
    for node in (node for node in arithmetic if set(node.outputs).isdisjoint(graph.outputs)):
        graph.operators.remove(node)
        for index in (index for index in node.outputs if 0 not in shape_of(graph.tensors[index])):
            editing.store(schema, model, index, other.tensor(index))


def _refuse_misread(schema: Any, model: Any) -> None:
    operators = schema.BuiltinOperator
    for graph, node in nodes_of(model):
        options, code = node.builtinOptions, code_of(model, node)
        if isinstance(options, schema.StridedSliceOptionsT) and (options.ellipsisMask or options.newAxisMask):
            raise RuntimeError("it would ignore a slice's ellipsis and new axes")
        if code in (operators.SLICE, operators.STRIDED_SLICE) and not is_stored(model, graph.tensors[node.inputs[2]]):
            raise RuntimeError("it cannot follow a slice whose size is computed")
        if isinstance(options, schema.UnidirectionalSequenceLSTMOptionsT) and (
            options.fusedActivationFunction != schema.ActivationFunctionType.TANH
        ):
            raise RuntimeError("its LSTM has only tanh")
    if _custom(model, _DETECTION):
        raise RuntimeError("it needs the shapes of detections, which files leave out")


def _serve(runtime: type[Micro | LiteRt], folder: Path) -> None:
    """Each line of input holds the keys for one call, and is answered by an empty line."""
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # an abort must leave no core file behind
    answers, run = os.dup(1), None
    os.dup2(2, 1)
    for line in sys.stdin:
        with np.load(folder / INPUTS) as saved:
            inputs = [np.asarray(saved[f"arr_{position}"], order="C") for position in range(len(saved))]
        run = run or runtime((folder / MODEL).read_bytes(), inputs)
        outputs, tensors = run(inputs, line.split())
        np.savez(folder / RESULTS, *outputs, **tensors)  # type: ignore[arg-type]
        os.write(answers, b"\n")


if __name__ == "__main__":
    _serve(Micro if sys.argv[1] == "tflite_micro" else LiteRt, Path(sys.argv[2]))

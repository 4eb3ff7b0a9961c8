"""What ONNX Runtime computes for a model, tensor by tensor."""

from collections.abc import Sequence

import numpy as np
from onnx import ModelProto

from edgewright.errors import EdgewrightError, ToolchainError
from edgewright.frontends.onnx import OnnxSource
from edgewright.ir.elements import Array

_ONLY_FATAL_MESSAGES = 4  # errors arrive as exceptions


def trace(
    source: OnnxSource, inputs: Sequence[Array], keys: Sequence[str]
) -> tuple[str, list[Array], dict[str, Array]]:
    """The runtime's name, the model's outputs, and the tensors named by `keys`."""
    try:
        import onnxruntime
    except ImportError:
        raise ToolchainError(
            'checking an ONNX model needs ONNX Runtime: run `pip install ".[check]"` in a clone of the project'
        ) from None
    runtime = f"ONNX Runtime {onnxruntime.__version__}"
    model = ModelProto()
    model.CopyFrom(source.model)
    outputs = [output.name for output in model.graph.output]
    wanted = list(dict.fromkeys([*outputs, *keys]))
    for key in wanted[len(set(outputs)) :]:
        model.graph.output.add(name=key)
    stored = {tensor.name for tensor in model.graph.initializer}
    names = [value.name for value in model.graph.input if value.name not in stored]
    feed = dict(zip(names, map(np.asarray, inputs), strict=True))

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Otherwise sums of 8-bit products saturate at 16 bits on x86 processors without VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.log_severity_level = _ONLY_FATAL_MESSAGES
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        found = dict(zip(wanted, session.run(wanted, feed)))
    except Exception as problem:  # its errors have no other common base
        reason = " ".join(str(problem).split())
        raise EdgewrightError(
            f"{runtime} cannot run {source.name}, so there is nothing to compare with ({reason}): "
            "upgrade onnxruntime, or export the model in a form that it runs"
        ) from None
    return runtime, [found[name] for name in outputs], {key: found[key] for key in keys}

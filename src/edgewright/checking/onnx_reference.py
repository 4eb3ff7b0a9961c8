"""What ONNX Runtime computes for a model, tensor by tensor."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from edgewright.errors import EdgewrightError, ToolchainError
from edgewright.frontends.onnx import OnnxSource
from edgewright.frontends.onnx.structure import operator_name
from edgewright.ir.elements import Array
from edgewright.ir.kernel import fresh_name

_ONLY_FATAL_MESSAGES = 4  # errors arrive as exceptions
# Which input of an integer product is its weights. A factor's zero point comes two places later.
_WEIGHTS_AT = {"QLinearConv": 3, "QLinearMatMul": 3, "com.microsoft.QGemm": 3, "ConvInteger": 1, "MatMulInteger": 1}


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
    runtime, graph = f"ONNX Runtime {onnxruntime.__version__}", source.model.graph
    outputs = [output.name for output in graph.output]
    wanted = list(dict.fromkeys([*outputs, *keys]))
    stored = {tensor.name for tensor in graph.initializer}
    names = [value.name for value in graph.input if value.name not in stored]
    feed = dict(zip(names, map(np.asarray, inputs), strict=True))
    try:
        found = dict(zip(wanted, _exact_session(source, tuple(keys)).run(wanted, feed)))
    except Exception as problem:  # its errors have no other common base
        reason = " ".join(str(problem).split())
        raise EdgewrightError(
            f"{runtime} cannot run {source.name}, so there is nothing to compare with ({reason}): "
            "upgrade onnxruntime, or export the model in a form that it runs"
        ) from None
    return runtime, [found[name] for name in outputs], {key: found[key] for key in keys}


def _session(model: ModelProto, more_outputs: Iterable[str]) -> Any:
    import onnxruntime

    copy = ModelProto()
    copy.CopyFrom(model)
    for name in sorted(set(more_outputs) - {output.name for output in model.graph.output}):
        copy.graph.output.add(name=name)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = _ONLY_FATAL_MESSAGES
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(copy.SerializeToString(), options, providers=["CPUExecutionProvider"])


@functools.lru_cache(maxsize=1)  # one serves every sample
def _exact_session(source: OnnxSource, keys: tuple[str, ...]) -> Any:
    """On x86 without VNNI, pairs of uint8 × int8 products saturate at 16 bits. Those of uint8 × uint8 never do.

    The runtime's own switch for this, `session.x64quantprecision`, does nothing while its optimisations are off.
    """
    factors = {name for node in source.model.graph.node for name in _factors(node)}
    if not factors:
        return _session(source.model, keys)
    # ONNX's own type inference stops at the runtime's private operators.
    types = {output.name: output.type for output in _session(source.model, factors).get_outputs()}
    model = ModelProto()
    model.CopyFrom(source.model)
    graph = model.graph
    taken = {value.name for value in (*graph.input, *graph.initializer)} | {n for op in graph.node for n in op.output}
    nodes = []
    for node in graph.node:
        match [types[name] for name in _factors(node)]:
            case ["tensor(uint8)", "tensor(int8)"]:
                nodes += _make_unsigned(node, _WEIGHTS_AT[operator_name(node)], taken)
            case ["tensor(int8)", "tensor(uint8)"] if node.op_type == "ConvInteger":  # it swaps its factors
                nodes += _make_unsigned(node, 0, taken)
        nodes.append(node)
    graph.ClearField("node")
    graph.node.extend(nodes)
    return _session(model, keys)


def _factors(node: NodeProto) -> list[str]:
    position = _WEIGHTS_AT.get(operator_name(node))
    return [] if position is None else [*node.input[:1], *node.input[position : position + 1]]


def _make_unsigned(product: NodeProto, factor: int, taken: set[str]) -> list[NodeProto]:
    """Add 128 to a factor and its zero point. The nodes returned do it, since the factor need not be constant."""
    nodes = []

    def add(operator: str, *inputs: str, **attributes: Any) -> str:
        name = fresh_name(f"unsigned_{len(taken)}", taken)
        nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    product.input.extend([""] * (factor + 3 - len(product.input)))
    offset = add("Constant", value=numpy_helper.from_array(np.array(128, np.int32)))
    for position in factor, factor + 2:
        signed = product.input[position]
        moved = add("Add", add("Cast", signed, to=TensorProto.INT32), offset) if signed else offset
        product.input[position] = add("Cast", moved, to=TensorProto.UINT8)
    return nodes

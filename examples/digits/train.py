"""Make digits_int8.onnx: train a small convolutional classifier in NumPy, then quantise it with ONNX Runtime.

The images are scikit-learn's copy of "Optical Recognition of Handwritten Digits" (E. Alpaydin and C. Kaynak,
UCI Machine Learning Repository, CC BY 4.0). The held-out quarter serves only for the accuracy printed at the end.
The seed is fixed, but the weights still vary a little with the BLAS library and its number of threads.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from demo import MODEL, split_digits
from numpy.lib.stride_tricks import sliding_window_view
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization

SIDE, CLASSES = 8, 10
NARROW, WIDE = 16, 32  # channels before and after the pointwise convolution
FEATURES = WIDE * (SIDE // 2) ** 2
EPOCHS, BATCH, PEAK_RATE = 30, 32, 0.01

Tensors = dict[str, np.ndarray]


def initial_parameters(generator: np.random.Generator) -> Tensors:
    """Each layer is a matrix with one row for each output channel, and a bias."""
    layers = {"conv": (NARROW, 9), "depthwise": (NARROW, 9), "pointwise": (WIDE, NARROW), "dense": (CLASSES, FEATURES)}
    parameters = {}
    for name, (outputs, fan_in) in layers.items():
        parameters[f"{name}_weight"] = generator.normal(0, np.sqrt(2 / fan_in), (outputs, fan_in)).astype(np.float32)
        parameters[f"{name}_bias"] = np.zeros(outputs, np.float32)
    return parameters


def windows(planes: np.ndarray) -> np.ndarray:
    """The zero-padded 3x3 neighbourhoods of (image, row, column, channel), along a new last axis."""
    padded = np.pad(planes, ((0, 0), (1, 1), (1, 1), (0, 0)))
    return sliding_window_view(padded, (3, 3), axis=(1, 2)).reshape(*planes.shape, 9)


def forward(parameters: Tensors, images: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], Tensors]]:
    """The scores, and a function from their gradient to the parameters' gradients."""
    image_windows = windows(images.transpose(0, 2, 3, 1))[:, :, :, 0]
    conv = np.maximum(image_windows @ parameters["conv_weight"].T + parameters["conv_bias"], 0)
    conv_windows = windows(conv)
    filtered = np.einsum("nhwck,ck->nhwc", conv_windows, parameters["depthwise_weight"])
    depthwise = np.maximum(filtered + parameters["depthwise_bias"], 0)
    pointwise = np.maximum(depthwise @ parameters["pointwise_weight"].T + parameters["pointwise_bias"], 0)
    blocks = pointwise.reshape(-1, SIDE // 2, 2, SIDE // 2, 2, WIDE)
    pooled = blocks.max(axis=(2, 4), keepdims=True)
    features = pooled.reshape(-1, FEATURES)
    scores = features @ parameters["dense_weight"].T + parameters["dense_bias"]

    def backward(d_scores: np.ndarray) -> Tensors:
        d_pooled = (d_scores @ parameters["dense_weight"]).reshape(pooled.shape)
        d_pointwise = (d_pooled * (blocks == pooled)).reshape(pointwise.shape) * (pointwise > 0)
        d_depthwise = (d_pointwise @ parameters["pointwise_weight"]) * (depthwise > 0)
        mirrored = parameters["depthwise_weight"][:, ::-1]
        d_conv = np.einsum("nhwck,ck->nhwc", windows(d_depthwise), mirrored) * (conv > 0)
        places = (0, 1, 2)
        return {
            "conv_weight": np.tensordot(d_conv, image_windows, (places, places)),
            "conv_bias": d_conv.sum(places),
            "depthwise_weight": np.einsum("nhwc,nhwck->ck", d_depthwise, conv_windows),
            "depthwise_bias": d_depthwise.sum(places),
            "pointwise_weight": np.tensordot(d_pointwise, depthwise, (places, places)),
            "pointwise_bias": d_pointwise.sum(places),
            "dense_weight": d_scores.T @ features,
            "dense_bias": d_scores.sum(0),
        }

    return scores, backward


def train(images: np.ndarray, labels: np.ndarray) -> Tensors:
    """Minimise the cross-entropy with Adam, at a rate that falls linearly to zero."""
    generator = np.random.default_rng(0)
    parameters = initial_parameters(generator)
    means, squares = ({name: np.zeros_like(value) for name, value in parameters.items()} for _ in range(2))
    order = np.concatenate([generator.permutation(len(images)) for _ in range(EPOCHS)])
    batches = np.array_split(order, len(order) // BATCH)
    for step, batch in enumerate(batches, 1):
        scores, backward = forward(parameters, images[batch])
        odds = np.exp(scores - scores.max(1, keepdims=True))
        errors = odds / odds.sum(1, keepdims=True) - np.eye(CLASSES, dtype=np.float32)[labels[batch]]
        rate = PEAK_RATE * (1 - step / len(batches))
        for name, gradient in backward(errors / len(batch)).items():
            means[name] += 0.1 * (gradient - means[name])
            squares[name] += 0.001 * (gradient**2 - squares[name])
            mean, square = means[name] / (1 - 0.9**step), squares[name] / (1 - 0.999**step)
            parameters[name] -= rate * mean / (np.sqrt(square) + 1e-8)
    return parameters


def float_model(parameters: Tensors) -> onnx.ModelProto:
    # Training keeps channels last, and ONNX keeps them first.
    dense = parameters["dense_weight"].reshape(CLASSES, -1, WIDE).transpose(0, 2, 1)
    stored = parameters | {
        "conv_weight": parameters["conv_weight"].reshape(NARROW, 1, 3, 3),
        "depthwise_weight": parameters["depthwise_weight"].reshape(NARROW, 1, 3, 3),
        "pointwise_weight": parameters["pointwise_weight"].reshape(WIDE, NARROW, 1, 1),
        "dense_weight": dense.reshape(CLASSES, FEATURES),
    }
    layers = [
        ("conv", "Conv", {"pads": [1, 1, 1, 1]}),
        ("conv_relu", "Relu", {}),
        ("depthwise", "Conv", {"pads": [1, 1, 1, 1], "group": NARROW}),
        ("depthwise_relu", "Relu", {}),
        ("pointwise", "Conv", {}),
        ("pointwise_relu", "Relu", {}),
        ("pool", "MaxPool", {"kernel_shape": [2, 2], "strides": [2, 2]}),
        ("flatten", "Flatten", {}),
        ("dense", "Gemm", {"transB": 1}),
    ]
    nodes, tensor = [], "image"
    for name, operator, attributes in layers:
        operands = [tensor, *(key for key in (f"{name}_weight", f"{name}_bias") if key in stored)]
        tensor = f"{name}_out"
        nodes.append(helper.make_node(operator, operands, [tensor], name, **attributes))
    graph = helper.make_graph(
        nodes,
        "digits",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, (1, 1, SIDE, SIDE))],
        [helper.make_tensor_value_info(tensor, TensorProto.FLOAT, (1, CLASSES))],
        [numpy_helper.from_array(value, name) for name, value in stored.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, images: np.ndarray) -> None:
        self._feeds = ({"image": image[np.newaxis]} for image in images)

    def get_next(self) -> Tensors | None:
        return next(self._feeds, None)


def quantised(model: onnx.ModelProto, images: np.ndarray) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        quantization.quant_pre_process(model, source, skip_optimization=True, skip_symbolic_shape=True)
        quantization.quantize_static(
            source,
            result,
            Calibration(images),
            quant_format=quantization.QuantFormat.QDQ,
            per_channel=True,
            activation_type=quantization.QuantType.QInt8,
            weight_type=quantization.QuantType.QInt8,
            op_types_to_quantize=sorted({node.op_type for node in model.graph.node}),
        )
        return onnx.load(result)


def make_edges_int8(graph: onnx.GraphProto) -> None:
    """Drop the first QuantizeLinear and the last DequantizeLinear, so that a core without floats needs none."""
    [first] = [node for node in graph.node if graph.input[0].name in node.input]
    [last] = [node for node in graph.node if graph.output[0].name in node.output]
    renamed = {first.output[0]: "pixels", last.input[0]: "scores"}
    graph.node.remove(first)
    graph.node.remove(last)
    for node in graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        node.output[:] = [renamed.get(name, name) for name in node.output]
    for edge, name in zip((*graph.input, *graph.output), renamed.values()):
        edge.name, edge.type.tensor_type.elem_type = name, TensorProto.INT8
    del graph.value_info[:]


def name_quantisers(graph: onnx.GraphProto) -> None:
    """A profile lists each layer with the QuantizeLinear that ends it, so those get short names too."""
    producers = {node.output[0]: node.name for node in graph.node}
    for node in graph.node:
        if node.op_type == "QuantizeLinear":
            node.name = f"{producers[node.input[0]]}_to_int8"


def main() -> None:
    images, held_out_images, labels, held_out_labels = split_digits()
    parameters = train(images, labels)
    model = quantised(float_model(parameters), images)
    make_edges_int8(model.graph)
    name_quantisers(model.graph)
    model.doc_string = "Trained on Optical Recognition of Handwritten Digits (E. Alpaydin, C. Kaynak; UCI; CC BY 4.0)."
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, MODEL)
    scores, _ = forward(parameters, held_out_images)
    print(f"Held-out accuracy before quantising: {np.mean(scores.argmax(1) == held_out_labels):.2%}")
    print(f"Wrote {MODEL.name}, {MODEL.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()

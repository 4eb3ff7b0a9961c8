"""Small networks with random weights, as an export of quantisation-aware training leaves them.

Only activations pass through a quantiser, and only after a non-linearity. Weights are floats that lie on a grid.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper


class _Network:
    def __init__(self, *shape: int) -> None:
        self.rng, self.graph = np.random.default_rng(0), onnx.GraphProto(name="family")
        self.graph.input.append(helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape))

    def __call__(self, operator: str, *inputs: object, **attributes: object) -> str:
        names = [x if isinstance(x, str) else self._constant(np.asarray(x)) for x in inputs]
        name = f"{operator.lower()}{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(operator, names, [name], name=name, **attributes))
        return name

    def _constant(self, values: np.ndarray) -> str:
        self.graph.initializer.append(numpy_helper.from_array(values, name := f"c{len(self.graph.initializer)}"))
        return name

    def quantised(self, x: str) -> str:
        grid = np.float32(self.rng.uniform(0.03, 0.05)), np.int8(0)
        return self("DequantizeLinear", self("QuantizeLinear", x, *grid), *grid)

    def weights(self, *shape: int, outputs: int = -1) -> np.ndarray:
        terms = np.prod(shape) / shape[outputs]
        return self.rng.integers(-127, 128, shape).astype("f") * np.float32(1 / 64 / terms**0.5)

    def model(self, output: str) -> onnx.ModelProto:
        self.graph.output.append(onnx.ValueInfoProto(name=output))
        return helper.make_model(self.graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def res_mlp(patches: int = 64, width: int = 96, blocks: int = 2) -> onnx.ModelProto:
    """It mixes patches with the weights on the left."""
    net = _Network(patches, width)
    x = net.quantised("x")
    for _ in range(blocks):
        x = net.quantised(net("Add", x, net.quantised(net("MatMul", net.weights(patches, patches, outputs=0), x))))
        hidden = net.quantised(net("Relu", net("MatMul", x, net.weights(width, 2 * width))))
        x = net.quantised(net("Add", x, net.quantised(net("MatMul", hidden, net.weights(2 * width, width)))))
    return net.model(x)


def transformer(tokens: int = 32, width: int = 96) -> onnx.ModelProto:
    """One encoder block. Its queries are scaled before their projection."""
    net = _Network(tokens, width)
    x = net.quantised(net("LayerNormalization", "x", np.ones(width, "f")))
    inputs = net("Mul", x, np.float32(width**-0.5)), x, x
    query, key, value = (net.quantised(net("MatMul", side, net.weights(width, width))) for side in inputs)
    attention = net.quantised(net("Softmax", net.quantised(net("MatMul", query, net("Transpose", key)))))
    mixed = net.quantised(net("MatMul", net.quantised(net("MatMul", attention, value)), net.weights(width, width)))
    x = net.quantised(net("LayerNormalization", net("Add", x, mixed), np.ones(width, "f")))
    hidden = net.quantised(net("Relu", net("MatMul", x, net.weights(width, 4 * width))))
    return net.model(net.quantised(net("MatMul", hidden, net.weights(4 * width, width))))


def dense_net(side: int = 16, growth: int = 32, layers: int = 3) -> onnx.ModelProto:
    """Each convolution takes all the earlier results joined, each on its own grid."""
    net = _Network(1, growth, side, side)
    features = [net.quantised("x")]
    for _ in range(layers):
        joined = net("Concat", *features, axis=1) if len(features) > 1 else features[0]
        filters = net.weights(growth, growth * len(features), 3, 3, outputs=0)
        features.append(net.quantised(net("Relu", net("Conv", joined, filters, pads=[1] * 4))))
    return net.model(features[-1])

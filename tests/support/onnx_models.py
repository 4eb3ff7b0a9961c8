"""Writing ONNX models for tests: by hand, and as seeded random networks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from edgewright.checking.onnx_reference import trace
from edgewright.frontends.onnx import from_proto
from edgewright.ir.elements import Array

KINDS = ("float", "qdq", "qlinear")
Input = str | Array | np.generic | list[int] | None


class Writer:
    """A node's input is a tensor's name, a constant (an array, or a list of int64), or None if it is left out."""

    def __init__(self, opset: int = 21) -> None:
        self.opset = opset
        self.graph = onnx.GraphProto(name="test")

    def input(self, name: str, shape: Sequence[int | str | None] | None, dtype: Any = np.float32) -> str:
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.graph.input.append(helper.make_tensor_value_info(name, code, shape))
        return name

    def constant(self, values: Array | np.generic | list[int]) -> str:
        name = f"c{len(self.graph.initializer)}"
        array = np.array(values, np.int64) if isinstance(values, list) else np.asarray(values)
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def nodes(self, count: int, operator: str, *inputs: Input, **attributes: Any) -> list[str]:
        """One node with `count` outputs. A domain goes before the operator: com.microsoft.QGemm."""
        domain, _, operator = operator.rpartition(".")
        names = ["" if x is None else x if isinstance(x, str) else self.constant(x) for x in inputs]
        outputs = [f"t{len(self.graph.node)}" + f"_{position}" * (position > 0) for position in range(count)]
        self.graph.node.append(helper.make_node(operator, names, outputs, domain=domain, **attributes))
        return outputs

    def node(self, operator: str, *inputs: Input, **attributes: Any) -> str:
        return self.nodes(1, operator, *inputs, **attributes)[0]

    def model(self, *outputs: str) -> onnx.ModelProto:
        others = sorted({node.domain for node in self.graph.node} - {""})
        opsets = [helper.make_opsetid("", self.opset), *(helper.make_opsetid(domain, 1) for domain in others)]
        model = helper.make_model(self.graph, opset_imports=opsets, ir_version=10)
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
        return model


@dataclass(frozen=True)
class Live:
    """An input of `single_node` that arrives at run time."""

    shape: tuple[int, ...]
    dtype: Any = np.float32


def single_node(
    operator: str, *inputs: Input | Live, opset: int = 21, outputs: int = 1, **attributes: Any
) -> onnx.ModelProto:
    writer = Writer(opset)
    names = [writer.input(f"x{at}", x.shape, x.dtype) if isinstance(x, Live) else x for at, x in enumerate(inputs)]
    return writer.model(*writer.nodes(outputs, operator, *names, **attributes))


def random_array(rng: np.random.Generator, shape: Sequence[int], dtype: Any = np.float32) -> Array:
    """Standard normal floats, or integers from the type's range up to 16 bits."""
    if np.dtype(dtype).kind == "f":
        return np.asarray(rng.standard_normal(shape), dtype)
    limits = np.iinfo(dtype)
    return np.asarray(rng.integers(max(limits.min, -(2**15)), min(limits.max, 2**15), shape, endpoint=True), dtype)


def random_inputs(model: onnx.ModelProto, seed: int) -> list[Array]:
    """One array for each input, in order. A free dimension has size 1."""
    rng, stored = np.random.default_rng(seed), {tensor.name for tensor in model.graph.initializer}
    types = [value.type.tensor_type for value in model.graph.input if value.name not in stored]
    return [
        random_array(rng, [d.dim_value or 1 for d in found.shape.dim], helper.tensor_dtype_to_np_dtype(found.elem_type))
        for found in types
    ]


def random_graph(seed: int, kind: str) -> onnx.ModelProto:
    """A small network of a kind in `KINDS`. ONNX Runtime calibrates it, so the calling test is skipped without that."""
    assert kind in KINDS
    pytest.importorskip("onnxruntime")
    return _RandomNetwork(np.random.default_rng([seed, KINDS.index(kind)]), kind).build()


Scale = tuple[Any, ...]  # a scale and a zero point; empty for floats


@dataclass(frozen=True)
class _Activation:
    name: str
    sample: Array  # its real values, for one typical input
    scale: Scale

    @property
    def shape(self) -> tuple[int, ...]:
        return self.sample.shape

    @property
    def stored(self) -> tuple[Input, ...]:
        return (self.name, *self.scale)


_MOVES = {"MaxPool", "Pad", "Reshape", "Flatten", "Slice", "Transpose", "ReduceMax"}
_QLINEAR = {"Add", "Mul", "AveragePool", "GlobalAveragePool", "Sigmoid", "LeakyRelu", "Softmax"}
_MOST_ELEMENTS = 12_000


class _RandomNetwork:
    """Each layer is first run alone in floats. That sets its scale, and drops it if its result would be flat."""

    def __init__(self, rng: np.random.Generator, kind: str) -> None:
        self.rng, self.kind, self.writer = rng, kind, Writer(opset=19)
        self.dtype = self.pick(np.int8, np.uint8)

    def build(self) -> onnx.ModelProto:
        blocks = [self.conv, self.conv, self.conv, self.pool, self.pool, self.padded_conv, self.residual, self.branches]
        blocks += [self.normalise, self.activate, self.rearrange, self.crop, self.gate, self.upsample]
        history = [self.conv(self.first())]
        for _ in range(self.between(2, 5)):
            history.append(self.pick(*blocks)(history[-1]))
        outputs = [self.head(history[-1]) if self.chance(0.6) else history[-1]]
        if self.chance(0.3):
            outputs.append(self.pick(*history))
        ends = {x.name: x for x in outputs}.values()
        return self.writer.model(*(self.real(x) if self.chance(0.5) else x.name for x in ends))

    def pick(self, *options: Any) -> Any:
        return options[self.rng.integers(len(options))]

    def between(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high, endpoint=True))

    def chance(self, share: float) -> bool:
        return bool(self.rng.random() < share)

    def channels(self) -> int:
        return int(self.pick(self.between(1, 8), self.between(1, 24), self.between(17, 70), 8, 16, 32))

    # Writing a layer in the network's own form.

    def first(self) -> _Activation:
        space = [self.between(5, 13), self.between(5, 13)] if self.chance(0.85) else [self.between(9, 40)]
        shape = (self.pick(1, 1, 1, 2), self.pick(1, 3, self.channels()), *space)
        if self.kind == "float" or self.chance(0.5):
            sample = random_array(self.rng, shape)
            return self.quantise(self.writer.input("x", shape), sample, self.calibrate(sample))
        scale, zero = np.float32(self.rng.uniform(0.01, 0.02)), self.dtype(self.between(80, 175) + self.lowest)
        sample = (random_array(self.rng, shape, self.dtype).astype(np.float32) - zero) * scale
        return _Activation(self.writer.input("x", shape, self.dtype), sample, (scale, zero))

    @property
    def lowest(self) -> int:
        return int(np.iinfo(self.dtype).min)

    def calibrate(self, sample: Array) -> Scale:
        if self.kind == "float":
            return ()
        low, high = (float(end) * self.rng.uniform(1, 1.3) for end in (min(sample.min(), 0), max(sample.max(), 0)))
        scale = float(f"{(high - low) / 255:.3g}")  # rounded, so that every processor writes the same model
        return np.float32(scale), self.dtype(min(round(-low / scale), 255) + self.lowest)

    def quantise(self, name: str, sample: Array, scale: Scale) -> _Activation:
        return _Activation(self.writer.node("QuantizeLinear", name, *scale) if scale else name, sample, scale)

    def real(self, x: _Activation | Input) -> Any:
        if not isinstance(x, _Activation):
            return x
        return self.writer.node("DequantizeLinear", *x.stored) if x.scale else x.name

    def sample(self, operator: str, inputs: Sequence[_Activation | Input], attributes: dict[str, Any]) -> Array | None:
        specified = [Live(x.shape) if isinstance(x, _Activation) else x for x in inputs]
        model = single_node(operator, *specified, opset=self.writer.opset, **attributes)
        _, (result,), _ = trace(from_proto(model), [x.sample for x in inputs if isinstance(x, _Activation)], [])
        lively = len(np.unique(result)) > result.size / 20 and 0.02 < result.std() < 50
        return result if lively and result.size <= _MOST_ELEMENTS else None

    def layer(self, operator: str, x: _Activation, *others: _Activation | Input, **attributes: Any) -> _Activation:
        """Gives `x` itself if the layer is dropped."""
        inputs = (x, *others)
        sample = self.sample(operator, inputs, attributes)
        if sample is None:
            return x
        scale = x.scale if operator in _MOVES else self.calibrate(sample)
        if scale and operator == "Softmax":
            scale = np.float32(1 / 256), self.dtype(self.lowest)
        if self.kind != "qlinear" or operator not in {*_MOVES, *_QLINEAR, "Concat"}:
            return self.quantise(self.writer.node(operator, *map(self.real, inputs), **attributes), sample, scale)
        stored = [part for y in inputs if isinstance(y, _Activation) for part in y.stored]
        if operator in _MOVES:
            name = self.writer.node(operator, x.name, *others, *scale[1:] * (operator == "Pad"), **attributes)
        elif operator == "Concat":
            name = self.writer.node("com.microsoft.QLinearConcat", *scale, *stored, **attributes)
        else:
            attributes |= {"opset": self.writer.opset} if operator == "Softmax" else {}
            name = self.writer.node(f"com.microsoft.QLinear{operator}", *stored, *scale, **attributes)
        return _Activation(name, sample, scale)

    def weighted(
        self, operator: str, x: _Activation, shape: Sequence[int], axis: int, **attributes: Any
    ) -> _Activation:
        """A layer with weights of `shape`, whose output channels lie along `axis`."""
        count, by_channel = shape[axis], [-1 if d == axis else 1 for d in range(len(shape))]
        size = float(f"{np.sqrt(np.mean(x.sample**2) * math.prod(shape) / count):.2g}")
        w = (random_array(self.rng, shape) * self.rng.uniform(0.5, 1.5, count).reshape(by_channel) / size).astype("f")
        bias = [random_array(self.rng, [count]) * 0.3] if operator != "MatMul" and self.chance(0.8) else []
        if self.kind == "float":
            return self.layer(operator, x, w, *bias, **attributes)
        sample = self.sample(operator, (x, w, *bias), attributes)
        if sample is None:
            return x
        scale, weights = self.calibrate(sample), self.quantised_weights(w, axis)
        products = x.scale[0] * weights[1]
        bias = [np.rint(values / products).astype(np.int32) for values in bias]
        if self.kind == "qlinear" and operator == "Gemm":
            name = self.writer.node("com.microsoft.QGemm", *x.stored, *weights, *(bias or [None]), *scale, **attributes)
        elif self.kind == "qlinear" and operator != "ConvTranspose":
            name = self.writer.node(f"QLinear{operator}", *x.stored, *weights, *scale, *bias, **attributes)
        else:
            operands = [self.writer.node("DequantizeLinear", *weights, axis=axis)]
            operands += [self.writer.node("DequantizeLinear", values, products, axis=0) for values in bias]
            return self.quantise(self.writer.node(operator, self.real(x), *operands, **attributes), sample, scale)
        return _Activation(name, sample, scale)

    def quantised_weights(self, w: Array, axis: int) -> tuple[Array, Array, Array]:
        dtype = np.uint8 if self.dtype == np.uint8 and self.chance(0.5) else np.int8
        offset = self.between(-20, 20) if self.chance(0.3) else 0
        zero = offset + (128 if dtype == np.uint8 else 0)
        # On x86 without VNNI, ONNX Runtime's integer kernels saturate unless signed weights have 7 bits.
        reach = (63 if self.kind == "qlinear" and dtype == np.int8 else 127) - abs(offset)
        others = tuple(d for d in range(w.ndim) if d != axis) if self.chance(0.6) else None
        scales = (np.abs(w).max(others, keepdims=True) / reach).astype(np.float32)
        stored, scales = (np.rint(w / scales) + zero).astype(dtype), scales.squeeze()
        return stored, scales, np.full(scales.shape, zero, dtype)

    # Blocks.

    def window(self, x: _Activation, dilated: bool) -> dict[str, list[int]]:
        axes = []
        for size in x.shape[2:]:
            taps, dilation = self.pick(1, 2, 3, 3, 3, 5), self.pick(1, 1, 1, 2) if dilated else 1
            before, after = (self.pick(0, taps // 2, self.between(0, taps - 1)) for _ in range(2))
            if (taps - 1) * dilation >= size:
                taps, before, after = 1, 0, 0
            axes.append((taps, dilation, self.pick(1, 1, 2, 3) if size > 4 else 1, before, after))
        taps, dilations, strides, befores, afters = map(list, zip(*axes))
        geometry = {"kernel_shape": taps, "strides": strides, "pads": befores + afters}
        return geometry | ({"dilations": dilations} if dilated else {})

    def conv(self, x: _Activation) -> _Activation:
        depth, window = x.shape[1], self.window(x, dilated=True)
        groups = self.pick(1, 1, depth, self.pick(*(n for n in range(1, depth + 1) if depth % n == 0)))
        members = self.pick(1, 1, 2) if 1 < groups == depth <= 35 else max(self.channels() // groups, 1)
        shape = (groups * members, depth // groups, *window["kernel_shape"])
        y = self.weighted("Conv", x, shape, 0, group=groups, **window)
        if y is x:  # too large, so fall back on a small layer
            y = self.pointwise(x, self.between(2, 8))
        y = self.normalise(y) if self.kind == "float" and self.chance(0.3) else y
        return self.activate(y) if self.chance(0.5) else y

    def pointwise(self, x: _Activation, channels: int) -> _Activation:
        return self.weighted("Conv", x, (channels, x.shape[1], *[1] * len(x.shape[2:])), 0)

    def same_size_conv(self, x: _Activation, channels: int) -> _Activation:
        window = [self.pick(1, 2, 3) for _ in x.shape[2:]]
        return self.weighted(
            "Conv", x, (channels, x.shape[1], *window), 0, auto_pad=self.pick("SAME_UPPER", "SAME_LOWER")
        )

    def upsample(self, x: _Activation) -> _Activation:
        rank = len(x.shape) - 2
        shape = (x.shape[1], self.between(1, 12), *(self.between(2, 4) for _ in range(rank)))
        pads = [self.between(0, 1) for _ in range(rank)] + [0] * rank
        return self.weighted("ConvTranspose", x, shape, 1, strides=[2] * rank, pads=pads)

    def pool(self, x: _Activation) -> _Activation:
        if self.chance(0.5):
            return self.layer("MaxPool", x, ceil_mode=self.between(0, 1), **self.window(x, dilated=False))
        # ONNX Runtime's quantised average counts the overhang of ceil_mode as padding, against the specification.
        options = self.pick({}, {"ceil_mode": 1}, {"count_include_pad": 1})
        return self.layer("AveragePool", x, **options, **self.window(x, dilated=False))

    def padded_conv(self, x: _Activation) -> _Activation:
        mode = self.pick("constant", "constant", "edge", "reflect")
        befores, afters = ([0, 0, *(self.between(0, min(2, size - 1)) for size in x.shape[2:])] for _ in range(2))
        return self.conv(self.layer("Pad", x, befores + afters, mode=mode))

    def residual(self, x: _Activation) -> _Activation:
        y = self.layer(self.pick("Add", "Add", "Add", "Sub"), x, self.same_size_conv(x, x.shape[1]))
        return self.activate(y) if self.chance(0.5) else y

    def branches(self, x: _Activation) -> _Activation:
        if self.chance(0.25):
            return self.layer("Concat", x, self.activate(x), axis=self.between(2, len(x.shape) - 1))
        return self.layer("Concat", x, *(self.same_size_conv(x, self.between(1, 17)) for _ in range(2)), axis=1)

    def gate(self, x: _Activation) -> _Activation:
        squeezed = self.pointwise(self.layer("GlobalAveragePool", x), x.shape[1])
        return self.layer("Mul", x, self.layer("Sigmoid", squeezed))

    def normalise(self, x: _Activation) -> _Activation:
        gain, variance = self.rng.uniform(0.5, 1.5, (2, x.shape[1])).astype(np.float32)
        gain[self.rng.random(len(gain)) < 0.2] *= -1
        offset, mean = random_array(self.rng, (2, x.shape[1])) * 0.3
        return self.layer("BatchNormalization", x, gain, offset, mean, variance)

    def activate(self, x: _Activation) -> _Activation:
        match self.pick("Relu", "Relu", "Relu", "Clip", "LeakyRelu", "PRelu", "Sigmoid", "Tanh", "HardSwish", "Elu"):
            case "Clip":
                return self.layer("Clip", x, *map(np.float32, self.pick((0, 6), (-1, 1))))
            case "LeakyRelu":
                return self.layer("LeakyRelu", x, alpha=self.rng.uniform(0.05, 0.4))
            case "PRelu":
                slopes = self.rng.uniform(-0.2, 0.5, (x.shape[1], *[1] * len(x.shape[2:])))
                return self.layer("PRelu", x, slopes.astype(np.float32))
            case operator:
                return self.layer(operator, x)

    def rearrange(self, x: _Activation) -> _Activation:
        batch, depth, *space = x.shape
        if depth % 2 or self.chance(0.4):
            return self.layer("Transpose", x, perm=[0, *(1 + self.rng.permutation(len(x.shape) - 1)).tolist()])
        halves = self.layer("Reshape", x, [batch, 2, depth // 2, *space])
        if halves is x:
            return x
        shuffled = self.layer("Transpose", halves, perm=[0, 2, 1, *range(3, len(halves.shape))])
        return self.layer("Reshape", shuffled, list(x.shape))

    def crop(self, x: _Activation) -> _Activation:
        axis = self.between(1, len(x.shape) - 1)
        size, step = x.shape[axis], self.pick(1, 1, 2, -1)
        start, end = self.between(0, size // 3), size - self.between(0, size // 3)
        limits = ([start], [end]) if step > 0 else ([end - 1], [start - size - 1])
        return self.layer("Slice", x, *limits, [axis], [step])

    def head(self, x: _Activation) -> _Activation:
        match self.pick("GlobalAveragePool", "ReduceMean", "ReduceMax", None):
            case "GlobalAveragePool":
                x = self.layer("GlobalAveragePool", x)
            case str(operator):
                x = self.layer(operator, x, list(range(2, len(x.shape))), keepdims=self.between(0, 1))
        x = self.layer("Flatten", x)
        if len(x.shape) > 2:
            return x
        for last in self.pick([True], [False, True]):
            depth, units = x.shape[1], self.between(2, 12) if last or x.shape[1] > 500 else self.channels()
            if self.chance(0.6):
                x = self.weighted("Gemm", x, (units, depth), 0, transB=1)
            else:
                x = self.weighted(self.pick("Gemm", "MatMul"), x, (depth, units), 1)
            x = x if last else self.activate(x)
        return self.layer("Softmax", x, axis=-1) if self.chance(0.5) else x


def from_text(graph: str, opset: int = 21, **constants: Any) -> onnx.ModelProto:
    """A graph in ONNX's own text form, from its signature on."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> test {graph}')
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(x), name) for name, x in constants.items())
    return model

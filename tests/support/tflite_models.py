"""Writing small .tflite files, by hand or at random."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import flatbuffers
import numpy as np
import tflite
from flatbuffers import flexbuffers

from edgewright.ir.elements import Array

SAME, VALID = tflite.Padding.SAME, tflite.Padding.VALID
NONE, RELU, RELU_N1_TO_1, RELU6 = range(4)

# An operator that is not listed has a table named after it, or none.
_OPTION_TABLES = {
    "CONV_2D": "Conv2D", "DEPTHWISE_CONV_2D": "DepthwiseConv2D", "AVERAGE_POOL_2D": "Pool2D", "MAX_POOL_2D": "Pool2D",
    "BATCH_MATMUL": "BatchMatMul", "MEAN": "Reducer", "SUM": "Reducer",
    "REDUCE_MAX": "Reducer", "REDUCE_MIN": "Reducer", "REDUCE_PROD": "Reducer", "REDUCE_ALL": "Reducer",
    "REDUCE_ANY": "Reducer", "L2_POOL_2D": "Pool2D", "CONV_3D": "Conv3D", "CONV_3D_TRANSPOSE": "Conv3D", "SVDF": "SVDF",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "UnidirectionalSequenceLSTM", "LSTM": "LSTM", "RNN": "RNN",
    "BIDIRECTIONAL_SEQUENCE_LSTM": "BidirectionalSequenceLSTM", "UNIDIRECTIONAL_SEQUENCE_RNN": "SequenceRNN",
    "BIDIRECTIONAL_SEQUENCE_RNN": "BidirectionalSequenceRNN", "STABLEHLO_COMPOSITE": "StableHLOComposite",
}  # fmt: skip


@dataclass(eq=False)
class Tensor:
    shape: Sequence[int]
    type: str = "float32"
    scale: Any = None
    zero_point: Any = 0
    axis: int = 0
    data: bytes = b""
    name: str | None = None
    signature: Sequence[int] | None = None
    variable: bool = False
    sparse: dict[str, Any] | None = None  # the fields of SparsityParameters; a level is a size, or segments and indices


def constant(values: Any, type: str | None = None, scale: Any = None, zero_point: Any = 0, axis: int = 0) -> Tensor:
    """Lists of Python integers become int32."""
    type = type or (values.dtype.name if isinstance(values, np.ndarray | np.generic) else "int32")
    stored = np.asarray(values, "int8" if type == "int4" else type)
    data = stored.tobytes()
    if type == "int4":
        nibbles = np.append(stored, [0] * (stored.size % 2)).astype(np.int64) & 15
        data = (nibbles[::2] | nibbles[1::2] << 4).astype(np.uint8).tobytes()
    return Tensor(stored.shape, type, scale, zero_point, axis, data)


class Node(NamedTuple):
    operator: str  # any name that TFLite lacks is a custom operator
    inputs: Sequence[Tensor | None]
    outputs: Sequence[Tensor]
    options: dict[str, Any]


@dataclass(eq=False)
class Model:
    """Unless given, the inputs are the tensors that no node writes and that hold no data, in order of first use."""

    nodes: list[Node] = field(default_factory=list)
    inputs: Sequence[Tensor] | None = None
    outputs: Sequence[Tensor] | None = None  # by default, the last node's

    def add(self, operator: str, inputs: Sequence[Tensor | None], *outputs: Tensor, **options: Any) -> Any:
        """Options are spelled as in the schema, such as stride_w; a subgraph is a Model. Gives the first result."""
        self.nodes.append(Node(operator, inputs, outputs, options))
        return next(iter(outputs), None)

    @property
    def tensors(self) -> list[Tensor]:
        used = (t for node in self.nodes for t in (*node.inputs, *node.outputs) if t is not None)
        return list(dict.fromkeys([*(self.inputs or ()), *used, *(self.outputs or ())]))

    @property
    def ends(self) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        written = {tensor for node in self.nodes for tensor in node.outputs}
        free = [t for t in self.tensors if t not in written and not t.data and not t.variable and 0 not in t.shape]
        return free if self.inputs is None else self.inputs, self.outputs or self.nodes[-1].outputs

    def to_bytes(self, outputs: Sequence[Tensor] | None = None, data_outside: bool = False) -> bytes:
        """With `data_outside`, constants follow the FlatBuffer."""
        graphs = [replace(self, outputs=outputs) if outputs else self]
        for graph in graphs:
            called = (value for node in graph.nodes for value in node.options.values() if isinstance(value, Model))
            graphs += [inner for inner in dict.fromkeys(called) if inner not in graphs]
        if not data_outside:
            return _Writer().write(graphs, None)
        start = len(_Writer().write(graphs, 2))
        return _Writer().write(graphs, start) + b"".join(tensor.data for graph in graphs for tensor in graph.tensors)


def _camel(name: str) -> str:
    return name.title().replace("_", "")


class _Writer(flatbuffers.Builder):
    def table(self, kind: str, /, **fields: Any) -> int:
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                fields[name] = self.CreateNumpyVector(value)
            elif isinstance(value, str):
                fields[name] = self.CreateString(value)
        getattr(tflite, f"{kind}Start")(self)
        for name, value in fields.items():
            if value is not None:
                getattr(tflite, f"{kind}Add{_camel(name)}")(self, value)
        return self.EndObject()

    def tables(self, offsets: Sequence[int]) -> int:
        self.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self.PrependUOffsetTRelative(offset)
        return self.EndVector()

    def level(self, level: Any) -> int:
        if isinstance(level, int):
            return self.table("DimensionMetadata", dense_size=level)
        segments, indices = (self.table("Int32Vector", values=np.array(part, np.int32)) for part in level)
        kinds = {"format": 1, "array_segments_type": 1, "array_indices_type": 1}
        return self.table("DimensionMetadata", array_segments=segments, array_indices=indices, **kinds)

    def sparsity(self, dim_metadata: Sequence[Any], **lists: Sequence[int]) -> int:
        arrays = {name: np.array(values, np.int32) for name, values in lists.items()}
        return self.table("SparsityParameters", dim_metadata=self.tables(list(map(self.level, dim_metadata))), **arrays)

    def tensor(self, index: int, tensor: Tensor, buffer: int) -> int:
        quantisation = None
        if tensor.scale is not None:
            scales = np.array(tensor.scale, np.float32).ravel()
            zeros = np.zeros(len(scales), np.int64) + tensor.zero_point
            kind = "QuantizationParameters"
            quantisation = self.table(kind, scale=scales, zero_point=zeros, quantized_dimension=tensor.axis)
        return self.table(
            "Tensor",
            shape=np.array(tensor.shape, np.int32),
            type=getattr(tflite.TensorType, tensor.type.upper()),
            buffer=buffer if tensor.data else 0,
            name=f"t{index}" if tensor.name is None else tensor.name,
            quantization=quantisation,
            is_variable=tensor.variable,
            sparsity=tensor.sparse and self.sparsity(**tensor.sparse),
            shape_signature=tensor.signature and np.array(tensor.signature, np.int32),
        )

    def code(self, operator: str) -> int:
        code = getattr(tflite.BuiltinOperator, operator, tflite.BuiltinOperator.CUSTOM)
        custom = operator if code == tflite.BuiltinOperator.CUSTOM else None
        return self.table("OperatorCode", deprecated_builtin_code=min(code, 127), builtin_code=code, custom_code=custom)

    def options(self, node: Node, graphs: Sequence[Model]) -> dict[str, Any]:
        if not node.options:
            return {}
        if not hasattr(tflite.BuiltinOperator, node.operator):
            return {"custom_options": np.frombuffer(flexbuffers.Dumps(node.options), np.uint8)}
        kind = f"{_OPTION_TABLES.get(node.operator, _camel(node.operator))}Options"
        table = self.table(kind, **{k: graphs.index(v) if isinstance(v, Model) else v for k, v in node.options.items()})
        if hasattr(tflite.BuiltinOptions2, kind):
            return {"builtin_options2_type": getattr(tflite.BuiltinOptions2, kind), "builtin_options2": table}
        return {"builtin_options_type": getattr(tflite.BuiltinOptions, kind), "builtin_options": table}

    def graph(self, graph: Model, graphs: Sequence[Model], operators: Sequence[str], first_buffer: int) -> int:
        tensors, written = graph.tensors, []

        def ends(*sides: Sequence[Tensor | None]) -> dict[str, Array]:
            indices = ([-1 if tensor is None else tensors.index(tensor) for tensor in side] for side in sides)
            return {name: np.array(side, np.int32) for name, side in zip(("inputs", "outputs"), indices)}

        for node in graph.nodes:
            fields = ends(node.inputs, node.outputs) | self.options(node, graphs)
            written.append(self.table("Operator", opcode_index=operators.index(node.operator), **fields))
        stored = self.tables([self.tensor(index, tensor, first_buffer + index) for index, tensor in enumerate(tensors)])
        return self.table("SubGraph", tensors=stored, operators=self.tables(written), **ends(*graph.ends))

    def write(self, graphs: Sequence[Model], data_start: int | None) -> bytes:
        operators = list(dict.fromkeys(node.operator for graph in graphs for node in graph.nodes))
        buffers, written = [self.table("Buffer")], []
        for graph in graphs:
            written.append(self.graph(graph, graphs, operators, len(buffers)))
            for tensor in graph.tensors:
                if data_start is None or not tensor.data:
                    self.Prep(16, len(tensor.data))
                    buffers.append(self.table("Buffer", data=np.frombuffer(tensor.data, np.uint8)))
                else:
                    buffers.append(self.table("Buffer", offset=data_start, size=len(tensor.data)))
                    data_start += len(tensor.data)
        codes = self.tables([self.code(operator) for operator in operators])
        parts = {"operator_codes": codes, "subgraphs": self.tables(written), "buffers": self.tables(buffers)}
        self.Finish(self.table("Model", version=3, **parts), b"TFL3")
        return bytes(self.Output())


def _noise(rng: np.random.Generator, shape: Sequence[int]) -> Array:
    """Values in [-1, 1] that reach both ends, with channel means that differ so that averages still vary."""
    return np.clip(rng.uniform(-0.9, 0.9, shape) + rng.uniform(-0.4, 0.4, shape[-1:]), -1, 1)


def random_inputs(content: bytes, seed: int) -> list[Array]:
    """Seeded inputs for any model: 8-bit and 16-bit ones span their range, and floats span -2 to 2."""
    rng, graph, arrays = np.random.default_rng(seed), tflite.Model.GetRootAs(content).Subgraphs(0), []
    names = {code: name.lower() for name, code in vars(tflite.TensorType).items() if name.isupper()}
    for tensor in map(graph.Tensors, map(graph.Inputs, range(graph.InputsLength()))):
        dtype, noise = np.dtype(names[tensor.Type()]), _noise(rng, list(map(tensor.Shape, range(tensor.ShapeLength()))))
        stored = noise * 2 if dtype.kind == "f" else np.rint((noise + 1) * 127.5) - 128 * (dtype.kind == "i")
        arrays.append(np.asarray({"bool": noise > 0, "int16": noise * 32767}.get(dtype.name, stored), dtype))
    return arrays


def window_result(size: int, taps: int, stride: int, dilation: int, padding: int) -> int:
    return -(-(size if padding == SAME else size - (taps - 1) * dilation) // stride)


_SAMPLES = 6
_MAX_SIZE = 6000
_ACTIVATION_LIMITS = {NONE: (-np.inf, np.inf), RELU: (0, np.inf), RELU_N1_TO_1: (-1, 1), RELU6: (0, 6)}


class _Flow(NamedTuple):
    """A tensor, and roughly its real values for a few inputs, which set the scales of the layers after it."""

    tensor: Tensor
    samples: Array


class _RandomGraph:
    def __init__(self, seed: int, quantised: bool) -> None:
        self.rng, self.quantised, self.model = np.random.default_rng(seed), quantised, Model()

    def pick(self, *choices: Any) -> Any:
        return choices[self.rng.integers(len(choices))]

    def between(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high + 1))

    def channels(self, pixels: int) -> int:
        count = self.pick(self.between(1, 8), self.between(1, 70), self.between(9, 40), 8 * self.between(1, 8))
        return max(min(count, _MAX_SIZE // pixels), 1)

    def tensor(self, samples: Array, scale: float | None = None, zero_point: int | None = None) -> _Flow:
        """Unless given, the scale spans the samples with a random margin, which also moves the zero point."""
        if not self.quantised:
            return _Flow(Tensor(samples.shape[1:]), samples)
        low, high = min(samples.min(), 0), max(samples.max(), 1e-3)
        low -= (high - low) * self.pick(0, self.rng.uniform(0, 0.3))
        scale = float(np.float32(scale or (high - low) / 255 * self.rng.uniform(0.9, 1.2)))
        zero_point = round(-128 + 255 * low / (low - high)) if zero_point is None else zero_point
        stored = np.clip(np.rint(samples / scale), -128 - zero_point, 127 - zero_point)
        return _Flow(Tensor(samples.shape[1:], "int8", scale, zero_point), stored * scale)

    def like(self, x: _Flow, samples: Array) -> _Flow:
        return self.tensor(samples, x.tensor.scale, x.tensor.zero_point)

    def add(self, operator: str, inputs: Sequence[Tensor | None], result: _Flow, **options: Any) -> _Flow:
        self.model.add(operator, inputs, result.tensor, **options)
        return result

    def activated(self, samples: Array) -> tuple[Array, dict[str, int]]:
        """A fused activation, unless it would flatten most of the values."""
        activation = self.pick(NONE, NONE, RELU, RELU, RELU6, RELU_N1_TO_1)
        clipped = np.clip(samples, *_ACTIVATION_LIMITS[activation])
        lively = np.mean(clipped == samples) > 0.3
        return (clipped if lively else samples), {"fused_activation_function": activation if lively else NONE}

    def input(self) -> _Flow:
        shape = [self.pick(1, 1, 1, 1, 2), self.between(1, 14), self.between(2, 14)]
        shape.append(self.channels(math.prod(shape)))
        noise = np.stack([_noise(self.rng, shape) for _ in range(_SAMPLES)])
        if not self.quantised:
            return self.tensor(noise * 2)
        scale, zero_point = self.rng.uniform(0.005, 0.03), self.pick(-128, 0, *[self.between(-128, 127)] * 3)
        return self.tensor((noise * 127.5 - 0.5 - zero_point) * scale, scale, zero_point)

    def windows(self, x: _Flow, dilated: bool, outside: float = 0) -> tuple[Array, dict[str, int]]:
        """Random window options, and the samples as [sample, batch, y, x, channel, window y, window x]."""
        padding, pointwise = self.pick(SAME, VALID), dilated and self.rng.random() < 0.25
        options, view = {"padding": padding}, x.samples
        for axis, letter, extent in (2, "h", "height"), (3, "w", "width"):
            size, stride = view.shape[axis], self.pick(1, 1, 1, 1, 2, 2, 3)
            taps = 1 if pointwise else self.pick(1, 2, 3, 3, 3, 4, 5)
            dilation = self.pick(1, 1, 1, 2, 3) if dilated else 1
            if padding == VALID:
                taps = min(taps, (size - 1) // dilation + 1)
            span = (taps - 1) * dilation + 1
            total = max((window_result(size, taps, stride, dilation, padding) - 1) * stride + span - size, 0)
            pads = [(total // 2, total - total // 2) if d == axis else (0, 0) for d in range(view.ndim)]
            view = np.lib.stride_tricks.sliding_window_view(np.pad(view, pads, constant_values=outside), span, axis)
            view = view[(slice(None),) * axis + (slice(None, None, stride), ..., slice(None, None, dilation))]
            options[f"stride_{letter}"] = stride
            options |= {f"dilation_{letter}_factor": dilation} if dilated else {f"filter_{extent}": taps}
        return view, options

    def weighted(
        self, operator: str, x: _Flow, shape: Sequence[int], products: Callable[[Array], Array], **options: Any
    ) -> _Flow:
        """`products` gives the sums for some weights, channels last. The bias roughly centres them."""
        axis = 3 if operator == "DEPTHWISE_CONV_2D" else 0
        channels, faint = shape[axis], self.rng.random() < 0.15
        weights = self.rng.integers(-127, 128, shape)
        if faint:  # so few and so small that the multiplier passes 1
            weights = np.sign(weights) * (self.rng.random(shape) < 1.5 * channels / weights.size)
            np.moveaxis(weights, axis, 0)[(slice(None), *(extent // 2 for extent in np.delete(shape, axis)))] = 1
        sums = products(weights)
        centre = sums.reshape(-1, channels).mean(0)
        spread = max((sums - centre).std(), 0.1 * np.abs(sums).max(), 1e-3)
        per_channel = self.rng.random() < (0.4 if operator == "FULLY_CONNECTED" else 0.8)
        scales = self.rng.uniform(0.7, 2.0, channels if per_channel else 1) / spread
        biased = operator != "FULLY_CONNECTED" or self.rng.random() < 0.8
        bias = (self.rng.normal(0, 0.5 * spread, channels) - centre) * biased
        samples, activation = self.activated((sums + bias) * scales)
        if self.quantised:
            w = constant(weights, "int8", scales, axis=axis)
            b = constant(np.rint(bias / x.tensor.scale), "int32", scales * x.tensor.scale)
        else:
            w = constant(np.moveaxis(np.moveaxis(weights, axis, -1) * scales, -1, axis), "float32")
            b = constant(bias * scales, "float32")
        result = self.tensor(samples)
        if faint and self.quantised:
            step = x.tensor.scale * scales.max() / self.rng.uniform(1, 1.5)
            result = self.tensor(samples, np.clip(step, result.tensor.scale / 2, result.tensor.scale))
        return self.add(operator, [x.tensor, w, b if biased else None], result, **options, **activation)

    def conv(self, x: _Flow) -> _Flow:
        view, options = self.windows(x, dilated=True)
        shape = (self.channels(math.prod(view.shape[1:4])), *view.shape[5:], view.shape[4])
        return self.weighted("CONV_2D", x, shape, lambda w: np.tensordot(view, w, ((5, 6, 4), (1, 2, 3))), **options)

    def depthwise(self, x: _Flow) -> _Flow:
        view, options = self.windows(x, dilated=True)
        multiplier = self.pick(1, 1, 2, 3) if view.shape[4] <= 20 else 1

        def products(w: Array) -> Array:
            return np.einsum("snyxcij,ijc->snyxc", view.repeat(multiplier, 4), w[0])

        shape = (1, *view.shape[5:], view.shape[4] * multiplier)
        return self.weighted("DEPTHWISE_CONV_2D", x, shape, products, depth_multiplier=multiplier, **options)

    def dense(self, x: _Flow) -> _Flow:
        rows = x.samples.reshape(_SAMPLES, x.tensor.shape[0], -1)
        if x.samples.ndim > 3 and self.rng.random() < 0.7:
            x = self.add("RESHAPE", [x.tensor, constant([len(rows[0]), -1])], self.like(x, rows))
        shape = (self.channels(rows.shape[-1] // 20 + 1), rows.shape[-1])
        return self.weighted("FULLY_CONNECTED", x, shape, lambda w: rows @ w.T)

    def pool(self, x: _Flow) -> _Flow:
        view, options = self.windows(x, dilated=False, outside=np.nan)
        operator, fold = self.pick(("MAX_POOL_2D", np.nanmax), ("AVERAGE_POOL_2D", np.nanmean))
        samples, activation = self.activated(fold(view, (5, 6)))
        return self.add(operator, [x.tensor], self.like(x, samples), **options, **activation)

    def padded(self, x: _Flow) -> _Flow:
        pads = [(0, 0), *((self.between(0, 2), self.between(0, 2)) for _ in "yx"), (0, self.pick(0, 0, 0, 3))]
        x = self.add("PAD", [x.tensor, constant(pads)], self.like(x, np.pad(x.samples, [(0, 0), *pads])))
        return self.pick(self.conv, self.depthwise, self.pool)(x)

    def mean(self, x: _Flow, keep_dims: bool = True) -> _Flow:
        result = self.tensor(x.samples.mean((2, 3), keepdims=keep_dims))
        return self.add("MEAN", [x.tensor, constant([1, 2])], result, keep_dims=keep_dims)

    def activation(self, x: _Flow) -> _Flow:
        real, alpha = x.samples, self.rng.uniform(0.05, 0.5)
        match self.pick("RELU", "RELU6", "LEAKY_RELU", "PRELU", "LOGISTIC", "TANH", "HARD_SWISH", "ELU"):
            case "RELU" if np.mean(real > 0) > 0.3:
                return self.add("RELU", [x.tensor], self.tensor(np.maximum(real, 0)))
            case "RELU6" if np.mean(real > 0) > 0.3:
                return self.add("RELU6", [x.tensor], self.like(x, np.clip(real, 0, 6)))
            case "PRELU":
                slopes = self.rng.integers(-40, 128, (1, 1, real.shape[-1]))
                slope = constant(slopes, "int8", 1 / 256) if self.quantised else constant(slopes / 256, "float32")
                return self.add("PRELU", [x.tensor, slope], self.tensor(np.where(real < 0, real * slopes / 256, real)))
            case "LOGISTIC":
                return self.add("LOGISTIC", [x.tensor], self.tensor(0.5 + np.tanh(real / 2) / 2, 1 / 256, -128))
            case "TANH":
                return self.add("TANH", [x.tensor], self.tensor(np.tanh(real), 1 / 128, 0))
            case "HARD_SWISH" if real.max() > 0.5:
                return self.add("HARD_SWISH", [x.tensor], self.tensor(real * np.clip(real + 3, 0, 6) / 6))
            case "ELU":
                return self.add("ELU", [x.tensor], self.tensor(np.where(real < 0, np.expm1(np.minimum(real, 0)), real)))
        return self.add("LEAKY_RELU", [x.tensor], self.tensor(np.maximum(real, real * alpha)), alpha=alpha)

    def branch(self, x: _Flow, channels: int) -> _Flow:
        """Another tensor of the same height and width."""
        taps = self.pick(1, 3)
        border = [(0, 0), (0, 0), (taps // 2,) * 2, (taps // 2,) * 2, (0, 0)]
        view = np.lib.stride_tricks.sliding_window_view(np.pad(x.samples, border), (taps, taps), (2, 3))
        shape, options = (channels, taps, taps, view.shape[4]), {"padding": SAME, "stride_h": 1, "stride_w": 1}
        return self.weighted("CONV_2D", x, shape, lambda w: np.tensordot(view, w, ((5, 6, 4), (1, 2, 3))), **options)

    def residual(self, x: _Flow) -> _Flow:
        other = self.branch(self.mean(x) if self.rng.random() < 0.25 else x, x.tensor.shape[-1])
        operator, function = self.pick(("ADD", np.add), ("ADD", np.add), ("SUB", np.subtract), ("MUL", np.multiply))
        a, b = self.pick((x, other), (other, x))
        samples, activation = self.activated(function(a.samples, b.samples))
        return self.add(operator, [a.tensor, b.tensor], self.tensor(samples), **activation)

    def concat(self, x: _Flow) -> _Flow:
        axis = self.pick(3, 3, 3, 1, 2)
        other = self.branch(x, self.between(1, 20) if axis == 3 else x.tensor.shape[-1])
        joined = self.tensor(np.concatenate([x.samples, other.samples], axis + 1))
        parts = [x, other]
        if self.quantised:
            parts = [self.add("QUANTIZE", [part.tensor], self.like(joined, part.samples)) for part in parts]
        return self.add("CONCATENATION", [part.tensor for part in parts], joined, axis=axis)

    def layer(self, x: _Flow) -> _Flow:
        """One more layer or block. One that leaves few distinct values is drawn again."""
        layers = [self.conv, self.conv, self.depthwise, self.depthwise, self.pool, self.activation]
        if x.samples[0].size <= _MAX_SIZE and x.tensor.shape[-1] <= 70:
            layers += [self.padded, self.residual, self.residual, self.concat]
        count = len(self.model.nodes)
        for _ in range(10):
            del self.model.nodes[count:]
            result = self.pick(*layers)(x)
            if len(np.unique(result.samples)) >= min(result.samples.size / 3, 30):
                break
        return result

    def build(self) -> bytes:
        x, outputs = self.input(), []
        for _ in range(self.between(2, 6)):
            x = self.layer(x)
            if self.rng.random() < 0.1:
                outputs.append(x.tensor)
        if self.rng.random() < 0.5:
            x = self.dense(self.mean(x, self.pick(True, False)) if self.rng.random() < 0.5 else x)
            if x.tensor.shape[-1] > 1 and self.rng.random() < 0.6:
                result = self.tensor(np.zeros_like(x.samples), 1 / 256, -128)
                x = self.add("SOFTMAX", [x.tensor], result, beta=self.pick(1.0, 1.0, 0.7))
        return self.model.to_bytes(list(dict.fromkeys([x.tensor, *outputs])))


def random_graph(seed: int, quantised: bool = True) -> bytes:
    """A small network with one input and one or more outputs, in int8 or float32, that TFLite Micro can run."""
    return _RandomGraph(seed, quantised).build()

"""The input of FiBHA's generator: a list of nodes under TFLite's names, and each layer's weights as text."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.context import Context
from xdsl.ir import SSAValue

from edgewright.errors import ModelError, Unsupported
from edgewright.frontends.source import Shapes, Source
from edgewright.ir import nn
from edgewright.ir.control import StateOp
from edgewright.ir.elements import Array, u8
from edgewright.ir.forms import form_of
from edgewright.ir.graph import interface, lengths, operations
from edgewright.ir.operators import Operand
from edgewright.ir.operators.base import require
from edgewright.ir.operators.contractions import Conv, MatMul
from edgewright.ir.operators.elementwise import Clamp, Map
from edgewright.ir.operators.movement import Concat, Pad, Reshape, Transpose
from edgewright.ir.operators.reductions import Reduce
from edgewright.ir.operators.softmax import Softmax
from edgewright.ir.operators.windows import Pads, Pool, same_padding
from edgewright.rewrites.graph import Rewrite
from edgewright.text import printable

Node = dict[str, Any]
_CONVERSIONS = {"quantize": "quantize", "requantize": "quantize", "dequantize": "dequantize"}


def export(source: Source, shapes: Shapes, tell: Callable[[str], object]) -> dict[str, bytes]:
    module = source.graph(shapes)
    if form_of(module) != "operators":
        raise ModelError(
            f"{source.name} has kernels for its operators: export IR from `opt --until rewrite`, or the model"
        )
    Rewrite().apply(Context(), module)
    beyond = {
        "state": any(isinstance(op, StateOp) for op in operations(module)),
        "branches, loops or levels": any(op.regions for op in operations(module)),
        "sizes that depend on data": bool(lengths(module)),
    }
    for what in filter(beyond.__getitem__, beyond):
        raise ModelError(f"{source.name} has {what}, and FiBHA's format holds only a plain graph of layers")
    inputs, outputs = ([value for _, value in side] for side in interface(module))
    dag = _Dag(inputs, outputs)
    for op in (op for op in operations(module) if isinstance(op, nn.OperatorOp)):
        try:
            dag.add(op)
        except Unsupported as problem:
            node = printable(next(iter(nn.sources_of(op)), op.operator.name))
            raise ModelError(f"FiBHA's format cannot hold the node {node!r} of {source.name}: {problem}") from None
    if not dag.files:
        raise ModelError(f"{source.name} has no convolution or dense layer for FiBHA to make an engine of")
    for note in dag.notes:
        tell(note)
    return {"model_dag.json": (json.dumps(dag.nodes, indent=1) + "\n").encode(), **dag.files}


def _lowered(operand: Operand) -> int:
    """What takes its stored values to int8."""
    return 128 * (operand.element == u8)


def _grid(side: str, operand: Operand, shape: Sequence[int] | None = None) -> Node:
    scale, zero = (operand.scale, operand.zero_point - _lowered(operand)) if operand.quant else (1.0, 0)
    return {f"{side}_shape": list(shape or operand.shape), f"{side}_scales": scale, f"{side}_zero_points": zero}


def _require_bytes(*operands: Operand) -> None:
    for operand in operands:
        fits = operand.quant is not None and not operand.element.real and operand.element.bits <= 8
        require(fits, f"it works on {operand}, and the format on int8: `edgewright quantize` makes such a model")


def _sides(pads: Pads) -> Node:
    (top, bottom), (left, right) = pads
    return {"padding_top": top, "padding_bottom": bottom, "padding_left": left, "padding_right": right}


def _activation(clamp: Clamp, x: Operand) -> str:
    _require_bytes(x)
    least, most = x.element.lo, x.element.hi
    low = least if clamp.low is None else max(clamp.low, least)
    high = most if clamp.high is None else min(clamp.high, most)
    if low == x.zero_point and clamp.high is not None and abs(high - min(6 / x.scale + x.zero_point, most)) <= 0.501:
        return "RELU6"
    if low == x.zero_point and high == most:
        return "RELU"
    real = (f"{(limit - x.zero_point) * x.scale:.3g}" for limit in (low, high))
    require((low, high) == (least, most), f"it clamps to {' and '.join(real)}, and the format has only ReLU and ReLU6")
    return "0"


def _lines(values: Array) -> bytes:
    return "".join(f"{value!r}\n" for value in values.ravel().tolist()).encode()


class _Dag:
    def __init__(self, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue]) -> None:
        self.nodes: list[Node] = []
        self.files: dict[str, bytes] = {}
        self.notes: dict[str, None] = {}
        self._inputs, self._outputs = inputs, outputs
        self._makers: dict[SSAValue, Node | None] = dict.fromkeys(inputs)

    def _node(self, name: str, parents: Sequence[Node | None], facts: Node) -> Node:
        numbers = [parent["id"] for parent in parents if parent]
        node = {"name": name, "id": len(self.nodes), "activation": "0", "parents": numbers, "children": [], **facts}
        for number in numbers:
            self.nodes[number]["children"].append(node["id"])
        self.nodes.append(node)
        return node

    def _plain(self, name: str, op: nn.OperatorOp, **facts: Any) -> Node:
        """Only its last input is described. The others' scales are their makers', so each needs one."""
        require(all(value in self._makers for value in op.inputs), "one of its operands is a constant")
        for value in (value for value in op.inputs if len(op.inputs) > 1 and self._makers[value] is None):
            x = nn.operand_of(value)
            self._makers[value] = self._node("quantize", [], _grid("ifms", x) | _grid("ofms", x))
        values = list(op.inputs)
        if name in ("add", "mul"):  # the generator takes the first parent for the skip connection
            values.sort(key=lambda value: (self._makers[value] or {})["id"])
        grids = _grid("ifms", nn.operand_of(values[-1])) | _grid("ofms", nn.operand_of(op.result))
        return self._node(name, [self._makers[value] for value in values], grids | facts)

    def add(self, op: nn.OperatorOp) -> None:
        if any(_lowered(nn.operand_of(value)) for value in (*op.inputs, op.result)):
            self.notes["uint8 tensors are written as int8: their values and zero points are 128 lower"] = None
        self._makers[op.result] = self._translated(op)

    def _translated(self, op: nn.OperatorOp) -> Node | None:
        x, out = nn.operand_of(op.inputs[0]), nn.operand_of(op.result)
        match op.operator:
            case Conv() as conv:
                return self._convolution(op, conv)
            case MatMul():
                return self._dense(op)
            case Clamp() as clamp:
                activation, maker = _activation(clamp, x), self._makers[op.inputs[0]]
                if activation == "0":
                    return maker
                fusable = isinstance(nn.operator_of(op.inputs[0]), Conv | MatMul | Map | Pool)
                if maker is None or not fusable or not op.inputs[0].has_one_use():
                    maker = self._plain(activation.lower(), op)
                maker["activation"] = activation
                return maker
            case Transpose():
                return self._turned(op)
            case Map(function="add" | "mul" as name):
                _require_bytes(*map(nn.operand_of, op.inputs), out)
                return self._plain(name, op)
            case Pool(kind="average" | "max" as kind, dilations=(1, 1)) as pool:
                _require_bytes(x, out)
                require(not any(map(any, pool.counted)), "its mean counts the padding")
                facts = {"filter_shape": list(pool.window), "strides": _stride(pool.strides, out), **_sides(pool.pads)}
                return self._plain(f"{kind}_pool_2d", op, **facts, **{"type": "avgpool"} if kind == "average" else {})
            case Reduce(kind="mean", axes=(1, 2)) if x.rank == 4:
                _require_bytes(x, out)
                return self._plain("mean", op, type="avgpool")
            case Pad(pads=((0, 0), rows, columns, (0, 0)), mode="constant") as pad if pad.value == x.zero_point:
                require(min(*rows, *columns) >= 0, "it crops")
                return self._plain("pad", op, **_sides((rows, columns)))
            case Concat(axis=axis) if axis == out.rank - 1:
                return self._plain("concatenation", op)
            case Softmax(axis=axis, beta=1.0, logarithm=False) if axis == out.rank - 1:
                return self._plain("softmax", op)
            case Reshape():
                return self._plain("reshape", op)
            case operator if operator.name in _CONVERSIONS:
                return self._plain(_CONVERSIONS[operator.name], op)
        title = op.operator.function if isinstance(op.operator, Map) else op.operator.name
        raise Unsupported(f"it has no node for this {title}. docs/export.md lists what it has")

    def _turned(self, op: nn.OperatorOp) -> Node | None:
        """The format keeps channels last, so a model that takes or gives them first does without the change."""
        (x,), maker = op.inputs, self._makers[op.inputs[0]]
        converted = maker is not None and maker["name"] == "quantize" and nn.inputs_of(x)[0] in self._inputs
        if (x in self._inputs or converted) and x.has_one_use():
            if maker:
                maker["ifms_shape"] = maker["ofms_shape"] = list(nn.operand_of(op.result).shape)
            self.notes[f"the input is taken as {nn.operand_of(op.result)}, with its channels last"] = None
            return maker
        last = op.result in self._outputs and op.result.has_one_use()
        require(last, "it reorders a tensor between layers, which the format cannot say")
        self.notes[f"an output is given as {nn.operand_of(x)}, with its channels last"] = None
        return maker

    def _convolution(self, op: nn.OperatorOp, conv: Conv) -> Node:
        x, w, out = map(nn.operand_of, (*op.inputs[:2], op.result))
        _require_bytes(x, w, out)
        require(x.rank == 4 and x.shape[0] == 1, f"its input is {x}, and the format takes one image of two dimensions")
        window, stride = w.shape[1:3], _stride(conv.strides, out)
        require(all(d == 1 or k == 1 for d, k in zip(conv.dilations, window)), "it is dilated")
        depthwise = conv.groups > 1
        alone = not depthwise or conv.groups == x.shape[3] == out.shape[3]
        require(alone, f"it has {conv.groups} groups, and the format has one, or one for each channel of both sides")
        require(min(map(min, conv.pads)) >= 0 or _implied(x, window, stride, conv.pads, out), "it crops its input")
        require(op.inputs[0] in self._makers, "its input is a constant")
        parent, (rows, columns) = self._makers[op.inputs[0]], x.shape[1:3]
        if not _implied(x, window, stride, conv.pads, out):
            # No more is padded than the windows reach, so that the shapes then imply none.
            spans = ((n - 1) * stride + k for n, k in zip(out.shape[1:3], window))
            pads = tuple((a, max(span - size - a, 0)) for (a, _), span, size in zip(conv.pads, spans, (rows, columns)))
            rows, columns = rows + sum(pads[0]), columns + sum(pads[1])
            grids = _grid("ifms", x) | _grid("ofms", x, (1, rows, columns, x.shape[3]))
            parent = self._node("pad", [parent], _sides(pads) | grids)
        kind = "dw" if depthwise else "pw" if window == (1, 1) else "s"
        shape = {"dw": (w.shape[0], *window), "pw": (w.shape[0], w.shape[3]), "s": (w.shape[0], w.shape[3], *window)}
        facts = {"type": kind, "weights_shape": list(shape[kind]), "strides": stride}
        facts |= _grid("ifms", x, (x.shape[3], rows, columns)) | _grid("ofms", out, (out.shape[3], *out.shape[1:3]))
        node = self._node("depthwise_conv_2d" if depthwise else "conv_2d", [parent], facts)
        self._weights(node, op, (0, 3, 1, 2))
        return node

    def _dense(self, op: nn.OperatorOp) -> Node:
        x, w, out = map(nn.operand_of, (*op.inputs[:2], op.result))
        _require_bytes(x, w, out)
        require(w.rank == 2 and op.inputs[0] in self._makers, "it is no product of an input and one matrix of weights")
        facts = {"type": "fc", "weights_shape": list(w.shape[::-1]), **_grid("ifms", x), **_grid("ofms", out)}
        node = self._node("fully_connected", [self._makers[op.inputs[0]]], facts)
        self._weights(node, op, (1, 0))
        return node

    def _weights(self, node: Node, op: nn.OperatorOp, order: tuple[int, ...]) -> None:
        """The generator reads a scale and a bias for each channel, also where the model has one or none."""
        w, *bias = map(nn.operand_of, op.inputs[1:])
        require(all(operand.data for operand in (w, *bias)), "its weights or biases are computed at run time")
        assert w.quant is not None
        channels, stem = node["weights_shape"][0], f"weights/weights_{node['id']}"
        zeros = np.broadcast_to(w.quant.zero_points, channels) - _lowered(w)
        if zeros.any():
            self.notes["some weights have zero points, which the files hold but FiBHA's generator takes for 0"] = None
        self.files |= {
            f"{stem}.txt": _lines(w.values.astype(int).transpose(order) - _lowered(w)),
            f"{stem}_scales.txt": _lines(np.broadcast_to(w.quant.scales, channels)),
            f"{stem}_zps.txt": _lines(zeros),
            f"biases/biases_{node['id']}.txt": _lines(bias[0].values if bias else np.zeros(channels, int)),
        }


def _stride(strides: Sequence[int], out: Operand) -> int:
    moving = {stride for stride, size in zip(strides, out.shape[1:3]) if size > 1} or {max(strides)}
    require(len(moving) == 1, f"its strides are {' and '.join(map(str, strides))}, and the format has one for both")
    return moving.pop()


def _implied(x: Operand, window: Sequence[int], stride: int, pads: Pads, out: Operand) -> bool:
    """A convolution's node has no padding. Its shapes say whether that is none or TensorFlow's SAME."""
    sides = list(zip(x.shape[1:3], window, (before for before, _ in pads), out.shape[1:3]))
    valid = all(before == 0 and n == (size - k) // stride + 1 for size, k, before, n in sides)
    same = (
        before == max(same_padding(size, k, stride), 0) // 2 and n == -(-size // stride) for size, k, before, n in sides
    )
    return valid or all(same)

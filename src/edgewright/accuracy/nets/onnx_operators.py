"""Each operator of a net as ONNX nodes. A tensor keeps its order of axes until a reader needs another."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
from onnx import helper

from edgewright.accuracy.nets import onnx_functions
from edgewright.accuracy.nets.net import Net, Same, Step
from edgewright.ir import operators as ops
from edgewright.ir.elements import Array
from edgewright.ir.operators.windows import Pads

Order = tuple[int, ...]  # the net's axes, as the ONNX tensor has them
Item = TypeVar("Item")


class Graph(Protocol):
    net: Net

    def emit(self, kind: str, *inputs: str | float | Array, **attributes: Any) -> str: ...

    def read(self, name: str, order: Order | None = None) -> str:
        """Real values, in this order, or else the net's own. One longer than the tensor's rank adds leading axes."""

    def order(self, name: str) -> Order: ...

    def bias(self, step: Step, rank: int = 1) -> list[str]: ...


Writer = Callable[[Graph, Step, Any], tuple[str, Order | None]]
_WRITERS: dict[type, Writer] = {}


def _writes(*kinds: type) -> Callable[[Writer], Writer]:
    def register(writer: Writer) -> Writer:
        _WRITERS.update(dict.fromkeys(kinds, writer))
        return writer

    return register


def is_written(operator: ops.Operator) -> bool:
    match operator:
        case ops.Map(function):
            return function in onnx_functions.FUNCTIONS
        case ops.Cumulative(function):
            return function == "add"
    return type(operator) in _WRITERS


def written(graph: Graph, step: Step) -> tuple[str, Order | None]:
    return _WRITERS[type(step.operator)](graph, step, step.operator)


def _in(order: Order, items: Sequence[Item]) -> list[Item]:
    return [items[axis] for axis in order]


def _longs(values: Any) -> Array:
    return np.array(values, np.int64)


def _channels_first(rank: int) -> Order:
    return 0, rank - 1, *range(1, rank - 1)


def _pad_list(pads: Sequence[tuple[int, int]]) -> list[int]:
    return [pad[side] for side in (0, 1) for pad in pads]


def _cropped(graph: Graph, x: str, shape: Sequence[int], pads: Sequence[tuple[int, int]]) -> str:
    """Without what negative pads cut."""
    if min(map(min, pads)) >= 0:
        return x
    starts, ends = [max(-a, 0) for a, _ in pads], [n + min(b, 0) for n, (_, b) in zip(shape, pads)]
    return graph.emit("Slice", x, _longs(starts), _longs(ends), _longs(range(2, 2 + len(pads))))


def _window(operator: ops.Conv | ops.Pool | ops.ConvTranspose, window: Sequence[int], pads: Pads) -> dict[str, Any]:
    kept = [max(pad, 0) for pad in _pad_list(pads)]
    # ONNX Runtime's integer pools refuse the attribute, even at its default.
    dilated = {"dilations": operator.dilations} if max(operator.dilations) > 1 else {}
    return {"kernel_shape": window, "strides": operator.strides, "pads": kept, **dilated}


@_writes(ops.Conv)
def _conv(graph: Graph, step: Step, operator: ops.Conv) -> tuple[str, Order]:
    (x, w, *_), shape = step.inputs, graph.net.shape
    order, attributes = _channels_first(len(shape(x))), _window(operator, shape(w)[1:-1], operator.pads)
    source = _cropped(graph, graph.read(x, order), shape(x)[1:-1], operator.pads)
    return graph.emit(
        "Conv", source, graph.read(w, order), *graph.bias(step), group=operator.groups, **attributes
    ), order


@_writes(ops.ConvTranspose)
def _conv_transpose(graph: Graph, step: Step, operator: ops.ConvTranspose) -> tuple[str, Order]:
    (x, w, *_), groups = step.inputs, operator.groups
    results, *window, depth = graph.net.shape(w)
    order, attributes = _channels_first(len(window) + 2), _window(operator, window, operator.pads)
    if groups == 1:
        weights = graph.read(w, (order[1], 0, *order[2:]))
    elif results == groups and depth == 1:
        weights = graph.read(w, order)
    else:
        weights = graph.emit("Reshape", graph.read(w, order), _longs([groups, results // groups, depth, -1]))
        weights = graph.emit("Transpose", weights, perm=(0, 2, 1, 3))
        weights = graph.emit("Reshape", weights, _longs([groups * depth, results // groups, *window]))
    more = [(max(-a, 0), max(-b, 0)) for a, b in operator.pads]
    if all(not a and b < stride for (a, b), stride in zip(more, operator.strides)):
        attributes |= {"group": groups, "output_padding": [b for _, b in more]}
        return graph.emit("ConvTranspose", graph.read(x, order), weights, *graph.bias(step), **attributes), order
    result = graph.emit("ConvTranspose", graph.read(x, order), weights, group=groups, **attributes)
    result = graph.emit("Pad", result, _longs(_pad_list([(0, 0), (0, 0), *more])))
    for bias in step.inputs[2:]:
        result = graph.emit("Add", result, graph.read(bias, order))
    return result, order


@_writes(ops.MatMul)
def _matmul(graph: Graph, step: Step, _: ops.MatMul) -> tuple[str, None]:
    factors, rank = [graph.read(name) for name in step.inputs[:2]], graph.net.types[step.result].rank
    flat = all(graph.net.types[name].rank == 2 for name in step.inputs[:2])
    # With a flat bias, ONNX Runtime would make a Gemm of it, and then reject its own reshapes.
    if (bias := graph.bias(step, 1 if flat else rank)) and flat:
        return graph.emit("Gemm", *factors, *bias), None
    product = graph.emit("MatMul", *factors)
    return graph.emit("Add", product, *bias) if bias else product, None


@_writes(ops.Pool)
def _pool(graph: Graph, step: Step, operator: ops.Pool) -> tuple[str, Order]:
    (x,), pads, shape = step.inputs, operator.pads, graph.net.shape(step.inputs[0])
    order, none = _channels_first(len(shape)), ((0, 0),) * len(pads)
    source = _cropped(graph, graph.read(x, order), shape[1:-1], pads)
    pads = tuple((max(a, 0), max(b, 0)) for a, b in pads)
    if operator.kind == "max":
        return graph.emit("MaxPool", source, **_window(operator, operator.window, pads)), order
    counted = pads if operator.kind == "sum" else operator.counted or none
    if counted not in (none, pads):
        source = graph.emit("Pad", source, _longs(_pad_list([(0, 0), (0, 0), *counted])))
        pads, counted = tuple((a - c, b - d) for (a, b), (c, d) in zip(pads, counted)), none
    mean = graph.emit(
        "AveragePool", source, count_include_pad=counted != none, **_window(operator, operator.window, pads)
    )
    return graph.emit("Mul", mean, float(np.prod(operator.window))) if operator.kind == "sum" else mean, order


def _leading_order(graph: Graph, step: Step) -> Order:
    """That of its largest input that is no constant."""
    net, rank = graph.net, graph.net.types[step.result].rank
    live = [name for name in step.inputs if name not in net.constants and net.types[name].rank == rank]
    return graph.order(max(live, key=lambda name: net.types[name].size)) if live else tuple(range(rank))


@_writes(ops.Map)
def _map(graph: Graph, step: Step, operator: ops.Map) -> tuple[str, Order]:
    order, element = _leading_order(graph, step), graph.net.types[step.inputs[-1]].element
    inputs = [graph.read(name, order) for name in step.inputs]
    return onnx_functions.mapped(graph.emit, operator.function, inputs, operator.parameters, not element.truth), order


@_writes(Same, ops.Clamp, ops.Cast, ops.Softmax, ops.Reduce, ops.ArgExtreme, ops.Cumulative, ops.Pad, ops.Slice)
def _in_its_own_order(graph: Graph, step: Step, operator: Any) -> tuple[str, Order]:
    order, emit, out = graph.order(step.inputs[0]), graph.emit, graph.net.types[step.result]
    x, dtype = graph.read(step.inputs[0], order), out.element.dtype
    code = helper.np_dtype_to_tensor_dtype(dtype)
    match operator:
        case Same(noise):
            x = emit("Add", x, emit("RandomNormalLike", x, scale=noise, seed=1.0)) if noise else x
        case ops.Clamp(0, None) if out.element.real:
            x = emit("Relu", x)
        case ops.Clamp(low, high):
            x = emit("Clip", x, *("" if limit is None else np.array(limit, dtype) for limit in (low, high)))
        case ops.Cast():
            x = emit("Cast", x, to=code)
        case ops.Softmax(axis, beta, logarithm):
            x = emit(
                "Log" * logarithm + "Softmax", x if beta == 1 else emit("Mul", x, float(beta)), axis=order.index(axis)
            )
        case ops.Reduce(kind, axes) if axes:
            x = emit(f"Reduce{kind[:4].capitalize()}", x, _longs([order.index(axis) for axis in axes]))
        case ops.ArgExtreme(kind, axis, last):
            x = emit(
                "Cast", emit(f"Arg{kind[3:].capitalize()}", x, axis=order.index(axis), select_last_index=last), to=code
            )
        case ops.Cumulative(_, axis, backward):
            x = emit("CumSum", x, _longs(order.index(axis)), reverse=backward)
        case ops.Pad(pads, value, mode):
            x = emit("Pad", x, _longs(_pad_list(_in(order, pads))), np.array(value, dtype), mode=mode)
        case ops.Slice():
            x = _sliced(
                graph, x, *(_longs(_in(order, part)) for part in (operator.starts, operator.steps, operator.sizes))
            )
    return x, order


def _sliced(graph: Graph, x: str, starts: Array, steps: Array, sizes: Array) -> str:
    moves = np.where(steps, steps, 1)
    ends = starts + (sizes - 1) * steps + np.sign(moves)
    x = graph.emit("Slice", x, starts, np.where(ends < 0, -(1 << 31), ends), _longs(range(len(steps))), moves)
    return x if steps.all() else graph.emit("Expand", x, sizes)


@_writes(ops.Concat)
def _concat(graph: Graph, step: Step, operator: ops.Concat) -> tuple[str, Order]:
    order = _leading_order(graph, step)
    return graph.emit(
        "Concat", *(graph.read(name, order) for name in step.inputs), axis=order.index(operator.axis)
    ), order


@_writes(ops.Transpose)
def _transpose(graph: Graph, step: Step, operator: ops.Transpose) -> tuple[str, Order]:
    order = graph.order(step.inputs[0])
    return graph.read(step.inputs[0], order), tuple(map(operator.order.index, order))


@_writes(ops.Reshape)
def _reshape(graph: Graph, step: Step, operator: ops.Reshape) -> tuple[str, None]:
    order, shape = graph.order(step.inputs[0]), graph.net.shape(step.inputs[0])
    long = [axis for axis in order if shape[axis] > 1]
    return graph.emit(
        "Reshape", graph.read(step.inputs[0], order if long == sorted(long) else None), _longs(operator.to)
    ), None


@_writes(ops.Gather)
def _gather(graph: Graph, step: Step, operator: ops.Gather) -> tuple[str, Order | None]:
    (x, places), net = step.inputs, graph.net
    order = graph.order(x) if net.types[places].rank == 1 else None
    positions: str | Array = _longs(net.constants[places]) if places in net.constants else graph.read(places)
    if isinstance(positions, str) and net.types[places].element.bits < 32:
        positions = graph.emit("Cast", positions, to=helper.np_dtype_to_tensor_dtype(np.dtype(np.int32)))
    axis = order.index(operator.axis) if order else operator.axis
    return graph.emit("Gather", graph.read(x, order), positions, axis=axis), order

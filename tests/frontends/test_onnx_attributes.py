"""Operators with seeded random shapes and attributes, against ONNX Runtime. ONNX's own tests have few of each."""

import itertools

import numpy as np
import pytest

import edgewright as ew
from edgewright.frontends.onnx import from_proto
from edgewright.ir.interpret import interpret
from support.compiled import assert_same, chip, onnx_runtime
from support.onnx_models import Writer


class Draw:
    def __init__(self, seed):
        self.rng, self.writer, self.inputs = np.random.default_rng(seed), Writer(), []

    def one(self, *options):
        return options[self.rng.integers(len(options))]

    def whole(self, low, high, count=None):
        return self.rng.integers(low, high, count, endpoint=True).tolist()

    def floats(self, *shape):
        return self.rng.standard_normal(shape).astype(np.float32)

    def live(self, array):
        self.inputs.append(np.asarray(array))
        return self.writer.input(f"x{len(self.inputs)}", np.shape(array), self.inputs[-1].dtype)

    def either(self, array):
        return self.live(array) if self.whole(0, 1) else np.asarray(array)

    def maybe(self, array):
        return self.either(array) if self.whole(0, 1) else None

    def some(self, **attributes):
        return {name: value for name, value in attributes.items() if self.whole(0, 1)}

    def node(self, operator, *inputs, outputs=1, **attributes):
        return self.writer.model(*self.writer.nodes(outputs, operator, *inputs, **attributes))


def recurrence(d):
    operator, gates, functions = d.one(("LSTM", 4, 3), ("GRU", 3, 2), ("RNN", 1, 1))
    direction, (steps, batch, width, size) = d.one("forward", "reverse", "bidirectional"), d.whole(1, 5, 4)
    ways = 1 + (direction == "bidirectional")
    inputs = [
        d.live(d.floats(steps, batch, width)),
        *(d.either(d.floats(ways, gates * size, n) / 2) for n in (width, size)),
    ]
    inputs += [d.maybe(d.floats(ways, 2 * gates * size)), d.maybe(np.int32(d.whole(1, steps, batch)))]
    inputs += [d.maybe(d.floats(ways, batch, size)) for _ in range(1 + (operator == "LSTM"))]
    inputs += [d.maybe(d.floats(ways, 3 * size))] * (operator == "LSTM")
    names = [d.one("Tanh", "Sigmoid", "Softsign") for _ in range(functions * ways)]
    attributes = d.some(activations=names, clip=1.5) | (d.some(linear_before_reset=1) if operator == "GRU" else {})
    outputs = 2 + (operator == "LSTM")
    return d.node(operator, *inputs, outputs=outputs, hidden_size=size, direction=direction, **attributes)


def resize(d):
    shape, mode = [1, d.whole(1, 20), *d.whole(2, 9, 2)], d.one("nearest", "linear", "cubic")
    mapping = d.one("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "half_pixel_symmetric")
    scales, sizes = np.float32([1, 1, d.one(0.5, 2, 3), d.one(1, 1.5, 2)]), [*shape[:2], *d.whole(2, 12, 2)]
    attributes = d.some(nearest_mode=d.one("floor", "ceil")) if mode == "nearest" and mapping == "asymmetric" else {}
    attributes |= d.some(cubic_coeff_a=-0.5, exclude_outside=1) if mode == "cubic" else {}
    # Where a position lies halfway, the runtime's float32 decides which pixel is nearest.
    target = (scales,) if mode == "nearest" or d.whole(0, 1) else (None, sizes)
    mapping = "asymmetric" if mode == "nearest" and mapping == "align_corners" else mapping
    x = d.live(d.floats(*shape))
    return d.node("Resize", x, None, *target, mode=mode, coordinate_transformation_mode=mapping, **attributes)


def pool(d):
    rank, operator = d.whole(1, 3), d.one("MaxPool", "LpPool")
    x, window = d.live(d.floats(2, 3, *d.whole(5, 7, rank))), d.whole(2, 3, rank)
    attributes = d.some(strides=d.whole(1, 2, rank), pads=d.whole(0, 1, 2 * rank), dilations=d.whole(1, 2, rank))
    attributes |= d.some(p=3) if operator == "LpPool" else d.some(storage_order=1, ceil_mode=1)
    return d.node(operator, x, outputs=1 + (operator == "MaxPool"), kernel_shape=window, **attributes)


def convolution(d):
    rank, groups, operator = d.whole(1, 3), d.whole(1, 2), d.one("Conv", "ConvTranspose")
    x, w = d.live(d.floats(2, 2 * groups, *d.whole(5, 6, rank))), d.floats(2 * groups, 2, *d.whole(1, 3, rank))
    attributes = d.some(strides=d.whole(1, 2, rank), pads=d.whole(0, 1, 2 * rank), dilations=d.whole(1, 2, rank))
    return d.node(operator, x, d.either(w), d.maybe(d.floats(2 * groups)), group=groups, **attributes)


def top(d):
    shape = d.whole(1, 40, d.whole(1, 2))
    x, axis = d.rng.integers(0, 30, shape).astype(d.one("f4", "i4", "i8")), d.whole(-len(shape), len(shape) - 1)
    return d.node("TopK", d.live(x), [d.whole(1, shape[axis])], outputs=2, axis=axis, largest=d.whole(0, 1))


def gather_or_scatter(d):
    shape, operator = d.whole(2, 18, 3), d.one("Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND")
    x, axis, reduction = d.floats(*shape), d.whole(-3, 2), d.one("add", "mul", "max", "min")
    if operator.endswith("ND"):
        depth = d.whole(1, 3)
        at, updates = d.rng.integers(-2, shape[:depth], (4, depth)), d.floats(4, *shape[depth:])
    else:
        sizes = [d.whole(1, n) for n in shape[: d.whole(0, 2) if operator == "Gather" else 3]]
        at, updates = d.rng.integers(-shape[axis], shape[axis], sizes), d.floats(*sizes)
    attributes = {} if operator.endswith("ND") else {"axis": axis}
    if operator.startswith("Gather"):
        return d.node(operator, d.either(x), d.either(at), **attributes)
    return d.node(operator, d.either(x), d.either(at), d.live(updates), reduction=reduction, **attributes)


def einsum(d):
    sizes = dict(zip("abcde", d.whole(1, 5, 5)))
    terms = ["".join(d.rng.permutation(list(sizes))[: d.whole(1, 3)]) for _ in range(d.whole(1, 3))]
    result = "".join(d.rng.permutation(sorted(set("".join(terms))))[: d.whole(1, 3)])
    inputs = [d.either(d.floats(*map(sizes.get, term))) for term in terms]
    return d.node("Einsum", *inputs, equation=f"{','.join(terms)}->{result}")


def sampling(d):
    x = d.live(d.floats(2, 3, *d.whole(2, 8, 2)))
    if d.whole(0, 1):
        modes = {"mode": d.one("linear", "nearest", "cubic"), "padding_mode": d.one("zeros", "border", "reflection")}
        modes["padding_mode"] = "zeros" if modes["mode"] == "cubic" else modes["padding_mode"]
        return d.node("GridSample", x, d.either(d.floats(2, 3, 4, 2)), align_corners=d.whole(0, 1), **modes)
    boxes = np.sort(d.rng.uniform(-0.1, 1.1, (3, 2, 2)) * d.inputs[0].shape[:1:-1], 1).reshape(3, 4).astype(np.float32)
    if d.whole(0, 1):
        return d.node("MaxRoiPool", x, d.live(np.insert(boxes, 0, d.whole(0, 1, 3), 1)), pooled_shape=[2, 3])
    attributes = d.some(sampling_ratio=2, spatial_scale=0.5, coordinate_transformation_mode="output_half_pixel")
    return d.node(
        "RoiAlign", x, d.live(boxes), d.either(d.whole(0, 1, 3)), output_height=2, output_width=3, **attributes
    )


def normalisation(d):
    shape, axis = [2, 4, *d.whole(2, 5, 2)], d.whole(-4, 3)
    x, by_channel = d.live(d.floats(*shape) + 3), [d.either(d.floats(4)) for _ in range(2)]
    return d.one(
        lambda: d.node("LayerNormalization", x, d.either(d.floats(*shape[axis:])), axis=axis, outputs=3),
        lambda: d.node("InstanceNormalization", x, *by_channel, epsilon=0.1),
        lambda: d.node("GroupNormalization", x, *by_channel, num_groups=2),
        lambda: d.node("LRN", x, size=3, alpha=0.3),
        lambda: d.node("LpNormalization", x, axis=axis, p=d.whole(1, 2)),
        lambda: d.node("CumSum", x, np.int64(axis), **d.some(exclusive=1, reverse=1)),
        lambda: d.node("Hardmax", x, axis=axis),
        lambda: d.node(d.one("ReduceL2", "ReduceProd", "ReduceLogSumExp"), x, [axis], **d.some(keepdims=0)),
    )()


def integers(d):
    dtype = d.one("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8")
    a, b = (np.frombuffer(d.rng.bytes(37 * int(dtype[1])), dtype) >> d.whole(0, 6) for _ in range(2))
    operator = d.one("Add", "Sub", "Mul", "Div", "Mod", "Less", "Equal", "BitwiseXor", "Cast")
    if operator == "Cast":
        return d.node(operator, d.live(a), to=d.one(1, 2, 3, 5, 6, 7, 9, 12, 13))
    return d.node(operator, d.live(a), d.either(np.where(b + 1 > 1, b, 3)))


KINDS = recurrence, resize, pool, convolution, top, gather_or_scatter, einsum, sampling, normalisation, integers


def assert_agrees(kind, seed, run):
    draw = Draw([seed, KINDS.index(kind)])
    model = kind(draw)
    for found, wanted in zip(run(model, draw.inputs), onnx_runtime(model, *draw.inputs), strict=True):
        assert_same(np.asarray(found), wanted, f"{seed}: {model.graph.node[0]}")


@pytest.mark.parametrize("start", [pytest.param(n, marks=[pytest.mark.slow] * (n > 0)) for n in range(0, 200, 20)])
@pytest.mark.parametrize("kind", KINDS)
def test_in_the_evaluator(kind, start):
    for seed in range(start, start + 20):
        assert_agrees(kind, seed, lambda model, inputs: interpret(from_proto(model).graph({}), *inputs))


@pytest.mark.parametrize("seed", [pytest.param(n, marks=[pytest.mark.slow] * (n > 0)) for n in range(20)])
@pytest.mark.parametrize("kind", KINDS)
def test_in_compiled_code(kind, seed):
    targets = itertools.cycle(["host", "rv32imfc", "host", "pulp-ne16", "cv32e40p"])
    target = chip(next(itertools.islice(targets, seed, None)))
    assert_agrees(kind, seed, lambda model, inputs: ew.compile(model, target).run(*inputs))


def test_a_long_search_for_the_greatest_float_compiles():
    draw = Draw(0)
    model = draw.node("ReduceMax", draw.live(draw.floats(32, 384)))
    assert_same(*ew.compile(model).run(*draw.inputs), *onnx_runtime(model, *draw.inputs))

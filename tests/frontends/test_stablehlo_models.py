"""Whole networks from JAX, through the front door and in compiled C."""

import json

import numpy as np
import pytest

import edgewright as ew
from edgewright.ir import nn
from edgewright.ir.control import LoopOp
from edgewright.ir.graph import operations
from support.compiled import chip, cli, program_of
from support.stablehlo_checks import assert_all_close, floats, graph_of, integers, jax, jax_results, text_of

jnp, lax = jax.numpy, jax.lax


def weights(*shape, seed=0):
    return floats(*shape, seed=seed) / np.float32(np.sqrt(np.prod(shape[:-1])))


def conv(x, size, depth, stride=1, groups=1):
    w = weights(size, size, x.shape[-1] // groups, depth)
    numbers = ("NHWC", "HWIO", "NHWC")
    y = lax.conv_general_dilated(x, w, (stride, stride), "SAME", dimension_numbers=numbers, feature_group_count=groups)
    return y + floats(depth, seed=size)


def dense(x, width, seed=0):
    return x @ weights(x.shape[-1], width, seed=seed) + floats(width, seed=seed) / 4


def max_pool(x):
    return lax.reduce_window(x, -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")


def classifier(image):
    x = (conv(image, 3, 8) - floats(8, seed=5)) * lax.rsqrt(abs(floats(8, seed=6)) + 1e-3) + floats(8, seed=7)
    x = jax.nn.relu6(conv(max_pool(jax.nn.relu(x)), 3, 8, groups=8))
    x = lax.reduce_window(conv(x, 1, 12), 0.0, lax.add, (1, 2, 2, 1), (1, 2, 2, 1), "VALID") / 4
    return {"scores": jax.nn.softmax(dense(x.reshape(len(x), -1), 5))}


def recurrent(frames):
    def lstm(state, x):
        i, f, g, o = jnp.split(dense(x, 32) + state[0] @ weights(8, 32), 4, -1)
        cell = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        hidden = jax.nn.sigmoid(o) * jnp.tanh(cell)
        return (hidden, cell), hidden

    def gru(hidden, x):
        reset, update = jnp.split(jax.nn.sigmoid(dense(jnp.concatenate([x, hidden], -1), 12)), 2, -1)
        new = jnp.tanh(dense(x, 6) + reset * dense(hidden, 6))
        return update * hidden + (1 - update) * new, None

    _, sequence = lax.scan(lstm, (jnp.zeros((1, 8)),) * 2, frames)
    return sequence, dense(lax.scan(gru, jnp.zeros((1, 6)), sequence, reverse=True)[0], 3)


def transformer(tokens):
    def layer(x, own):
        q, k, v = (jnp.einsum("btd,dhe->bthe", jax.nn.standardize(x), w) for w in own["qkv"])
        x += dense(jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape), 16)
        return x + dense(jax.nn.gelu(jax.nn.standardize(x) @ own["up"], approximate=False), 16), None

    x = jnp.asarray(floats(50, 16))[tokens] + jnp.sin(jnp.arange(6)[:, None] * 0.1 ** jnp.linspace(0, 2, 16))
    x, _ = lax.scan(layer, x, {"qkv": floats(2, 3, 16, 2, 8) / 4, "up": floats(2, 16, 24) / 4})
    return (logits := dense(x, 50)), logits.argmax(-1)


def u_net(image):
    first = jax.nn.leaky_relu(conv(image, 3, 4))
    second = jax.nn.silu(conv(max_pool(first), 3, 8))
    x = lax.conv_transpose(jax.nn.relu(conv(second, 3, 12, 2)), weights(4, 4, 12, 8), (2, 2), "SAME")
    x = jax.image.resize(conv(jnp.concatenate([x, second], -1), 3, 4), first.shape, "bilinear")
    return jax.nn.sigmoid(conv(jnp.concatenate([x, first], -1), 1, 1))


def early_exit(x):
    quick = dense(x, 4)
    return lax.cond(x[0, 0] > 0, lambda: quick, lambda: dense(jnp.tanh(dense(x, 64)), 4))


IMAGE, FRAMES = floats(1, 12, 12, 3), floats(7, 1, 5)
slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("function", "x", "target"),
    [
        (classifier, IMAGE, "host"),
        (recurrent, FRAMES, "host"),
        (classifier, IMAGE, "rv32imfc"),
        (recurrent, FRAMES, "rv32imfc"),
        pytest.param(transformer, integers(0, 50, 2, 6), "host", marks=slow),
        pytest.param(transformer, integers(0, 50, 2, 6), "rv32imfc", marks=slow),
        pytest.param(u_net, IMAGE, "host", marks=slow),
    ],
)
def test_networks_agree_with_jax(function, x, target):
    program = ew.compile(jax.jit(function).lower(x), chip(target))
    assert_all_close(program.run(x), jax_results(function, x))


def test_a_layer_with_its_bias_norm_and_activation_is_one_kernel():
    layers = program_of(graph_of(text_of(classifier, IMAGE)), "rv32imfc").profile().to_dict()["layers"]
    assert [bool(layer["macs"]) for layer in layers] == [True, False, True, True, False, True, False]


def test_a_scan_stays_a_loop_whose_weights_are_constants():
    short, long = (list(operations(graph_of(text_of(recurrent, floats(n, 1, 5))))) for n in (7, 700))
    assert len(short) == len(long)
    assert sum(isinstance(op, LoopOp) for op in long) == 2
    products = [op for op in long if isinstance(op, nn.OperatorOp) and op.operator.name == "matmul"]
    assert len(products) == 6
    assert all(nn.operand_of(op.inputs[1]).data is not None for op in products)


@slow
def test_a_branch_that_is_not_taken_costs_nothing():
    x = abs(floats(1, 32))
    program = ew.compile(jax.jit(early_exit).lower(x), "rv32imfc")
    for sample in x, -x:
        assert_all_close(program.run(sample), jax_results(early_exit, sample))
    assert program.profile(x).to_dict()["cycles"] * 5 < program.profile(-x).to_dict()["cycles"]


@pytest.mark.parametrize("free", [pytest.param(False, marks=slow), True])
def test_check_compares_with_xla(tmp_path, free):
    batch = jax.export.symbolic_shape("b")[0] if free else 2
    shape = jax.ShapeDtypeStruct((batch, 7), np.float32)
    exported = jax.export.export(
        jax.jit(lambda x: jnp.tanh(dense(x, 4)).cumsum(0)), platforms=["tpu", "cpu"][not free :]
    )
    (path := tmp_path / "model.jax").write_bytes(exported(shape).serialize())
    report = json.loads(cli("check", path, "--shape", "x=2x7", "--json").stdout)
    assert report["agrees"]
    assert report["runtime"].startswith("XLA")
    assert len(report["layers"]) >= (1 if free else 4)

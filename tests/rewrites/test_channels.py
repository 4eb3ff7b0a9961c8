"""Dead channels are left out, and nothing else is."""

import numpy as np
import pytest

from edgewright.frontends import onnx
from edgewright.ir import nn
from edgewright.ir.graph import operations
from edgewright.ir.interpret import interpret
from support.compiled import assert_same, chip, onnx_runtime, run_stages
from support.images import Network
from support.networks import exact_profile, module_of, reference
from support.onnx_models import Writer, random_array, random_inputs


def silent(weights):
    weights[4:] = 0


def deaf(weights):
    weights[..., 8:] = 0


def widths(net):
    """The channels that each convolution gives, once the results have been compared."""
    module, (inputs, wanted) = module_of(net.to_bytes()), reference(net.to_bytes())
    list(run_stages(module, "c", "thin"))
    assert_same(*interpret(module, *inputs), *wanted)
    return [nn.operand_of(op.result).shape[-1] for op in operations(module) if op.name == "nn.conv"]


@pytest.fixture(params=[True, False], ids=["int8", "float"])
def net(request):
    return Network((1, 6, 6, 3), quantised=request.param)


def test_constant_channels_join_the_next_bias(net):
    assert widths(net.conv(16, change=silent, relu=False).pool("MAX", 2, 2).conv(5, (1, 1))) == [4, 5]


def test_a_constant_that_padding_interrupts_stays(net):
    assert widths(net.conv(16, change=silent, relu=False).conv(5)) == [16, 5]
    assert widths(net.conv(16, (1, 1), change=silent, relu=False).conv(None, relu=False).conv(5, (1, 1)))[-3:] == [
        16,
        16,
        5,
    ]


def test_unread_channels_go_from_every_layer_that_keeps_them_apart(net):
    before = net.conv(16).x
    assert widths(net.conv(None).add(before).conv(5, change=deaf)) == [8, 8, 5]


def test_a_channel_that_any_reader_needs_stays(net):
    shared = net.conv(16).x
    first = net.conv(5, change=deaf).x
    net.x = shared
    assert widths(net.conv(5).add(first)) == [16, 5, 5]


def test_outputs_keep_their_channels(net):
    assert widths(net.conv(16, change=silent)) == [16]


def test_a_profile_counts_the_models_own_products():
    net = Network((1, 12, 12, 8)).conv(32, (1, 1), change=silent).conv(8, (1, 1))
    profile = exact_profile(net.to_bytes(), chip("rv32imc"))
    assert profile.macs == 2 * np.prod((12, 12, 8, 32)) > profile.instructions


def test_one_huge_weight_makes_no_other_negligible():
    w, rng = Writer(), np.random.default_rng(0)
    mask = random_array(rng, (16, 4))
    mask[0, 0] = -1e30
    model = w.model(w.node("MatMul", w.node("MatMul", w.input("x", (1, 5)), random_array(rng, (5, 16))), mask))
    (x,), module = random_inputs(model, 0), onnx.from_proto(model).graph({})
    list(run_stages(module, "c", "thin"))
    assert_same(interpret(module, x)[0][:, 1:], onnx_runtime(model, x)[0][:, 1:])

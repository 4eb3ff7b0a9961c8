"""Every tiling against ONNX Runtime, whichever the cost would choose."""

import itertools

import numpy as np
import pytest

from edgewright.analysis.instructions import Repertoire
from edgewright.frontends import onnx
from edgewright.ir.elements import f32
from edgewright.ir.interpret import interpret
from edgewright.ir.kernel import compute
from edgewright.ir.layers import layers
from edgewright.ir.scalar import axis, reduce
from edgewright.ir.tensors import Tensor
from edgewright.mapping.convolutions import Convolution
from edgewright.mapping.winograd import Form, Tiling, TilingWriter
from edgewright.schedule.site import Site
from support.compiled import assert_same, chip, onnx_runtime, run_stages
from support.images import Network
from support.networks import choices, exact_profile
from support.onnx_models import Live, random_array, random_inputs, single_node


def convolution(shape, weights, real, **attributes):
    rng = np.random.default_rng(0)
    if real:
        return single_node("Conv", Live(shape), random_array(rng, weights), **attributes)
    stored = rng.choice(np.uint8([0, 255, 128, 77]), weights)
    return single_node("ConvInteger", Live(shape, np.uint8), stored, np.uint8(7), np.uint8(128), **attributes)


def kernel_of(model):
    module = onnx.from_proto(model).graph({})
    list(run_stages(module, "c", "fuse"))
    return module, next(layer for layer in layers(module) if layer.fact("macs", 0))


@pytest.mark.parametrize(("real", "late"), list(itertools.product([False, True], repeat=2)))
@pytest.mark.parametrize(
    ("shape", "window", "pads", "sizes", "tiles"),
    [
        ((1, 8, 8, 8), (3, 3), (1, 1, 1, 1), (2, 2), (1, 4)),
        ((2, 8, 7, 11), (3, 3), (1, 0, 2, 1), (2, 4), (2, 2)),
        ((1, 8, 9, 10), (3, 3), (0, 0, 0, 0), (4, 2), (2, 3)),
        ((1, 8, 6, 9), (5, 2), (2, 0, 2, 1), (2, 4), (3, 1)),
        ((1, 8, 9, 5), (3, 1), (1, 0, 1, 0), (4, 1), (1, 5)),
        ((3, 8, 21), (3,), (1, 1), (4,), (4,)),
    ],
)
def test_a_tiling_gives_the_convolution(shape, window, pads, sizes, tiles, real, late):
    model = convolution(shape, (8, 8, *window), real, pads=pads)
    module, layer = kernel_of(model)
    tiling = Tiling(Form(Convolution.of(*layer.body), sizes), tiles, 4, late)
    layer.body = TilingWriter(tiling, "abcd", cached=real).candidate(Site(Repertoire(chip("c").core)), 1).body
    (x,) = random_inputs(model, 0)
    for image in (x,) if real else (x, np.full_like(x, 255), np.where(x > 127, 255, 0).astype(x.dtype)):
        assert_same(interpret(module, image)[0], onnx_runtime(model, image)[0], relative=1e-5)


def test_sums_that_could_outgrow_32_bits_are_left_alone():
    _, layer = kernel_of(convolution((1, 512, 4, 4), (8, 512, 3, 3), False, pads=(1, 1, 1, 1)))
    tiling = Tiling(Form(Convolution.of(*layer.body), (4, 4)), (1, 1), 4, False)
    assert TilingWriter(tiling, "abcd", cached=False).candidate(Site(Repertoire(chip("c").core)), 1) is None


@pytest.mark.parametrize("attributes", [{"strides": (2, 2)}, {"dilations": (1, 2)}, {"group": 2}])
def test_other_windows_are_no_convolution(attributes):
    weights = (8, 8 // attributes.get("group", 1), 3, 3)
    assert Convolution.of(*kernel_of(convolution((1, 8, 9, 9), weights, True, **attributes))[1].body) is None


@pytest.mark.parametrize(("target", "quantised"), [("rv32imc", True), ("rv32imfc", False), ("host", False)])
def test_it_is_chosen_where_products_are_dear(target, quantised):
    profile = exact_profile(Network((1, 24, 24, 16), quantised=quantised).conv(16).conv(16).to_bytes(), chip(target))
    assert "Winograd" in choices(profile)
    assert target != "rv32imc" or profile.instructions < 2 * profile.macs  # a multiply and an add for each


def test_it_is_passed_over_for_dot_products_of_bytes_and_for_size():
    content = Network((1, 16, 16, 16)).conv(16).to_bytes()
    assert "Winograd" not in choices(exact_profile(content, chip("cv32e40p")))
    assert "Winograd" not in choices(exact_profile(content, chip("rv32imc"), objective="size"))


def test_a_pixel_that_moves_two_dimensions_is_no_convolution():
    x, out = Tensor("in0", (8, 10, 8), f32), Tensor("out", (8, 8), f32)
    w, tap, c = Tensor.holding("w", random_array(np.random.default_rng(0), (8, 3, 8))), axis("t", 3), axis("c", 8)
    banded, plain = (
        compute(out, lambda p, k, rows=rows: reduce("sum", [tap, c], x[p * rows, p + tap, c] * w[k, tap, c]))
        for rows in (1, 0)
    )
    assert Convolution.of(banded) is None and Convolution.of(plain) is not None

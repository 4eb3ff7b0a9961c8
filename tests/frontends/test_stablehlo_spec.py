"""What JAX does not emit, written out and compared with StableHLO's reference interpreter."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgewright.ir import nn
from edgewright.ir.graph import operations
from edgewright.ir.interpret import interpret
from support.compiled import cli, run_stages
from support.stablehlo_checks import (
    assert_agrees_with_spec,
    assert_all_close,
    floats,
    graph_of,
    integers,
    jax,
    main,
    spec_results,
    tensor,
    xla_results,
)

X, INDEX = floats(3, 4), np.array(1, np.int32)
ODD = np.array([0.0, -0.0, 1.5, -np.inf, np.nan, -np.nan, -2.5, np.inf], np.float32)
F, B, I, M = "tensor<f32>", "tensor<i1>", "tensor<i32>", "tensor<3x4xf32>"  # noqa: E741


def body(*lines, result="%r", kind=F):
    return f"({{ ^bb0(%a: {F}, %b: {F}): {' '.join(lines)} stablehlo.return {result} : {kind} }})"


def sort(*lines):
    comparator, row = body(*lines, kind=B), "tensor<8xf32>"
    return f'%y = "stablehlo.sort"(%x0) {comparator} {{dimension = 0, is_stable = true}} : ({row}) -> {row}'


def compare(direction, a="%a", b="%b", kind=""):
    return f"%r = stablehlo.compare {direction}, {a}, {b}{kind} : ({F}, {F}) -> {B}"


def sides(*functions):
    return ", ".join(f"{{ %r = stablehlo.{name} %x0 : {M} stablehlo.return %r : {M} }}" for name in functions)


CASES = {
    "if": main([X, np.array(False)], M, f'%y = "stablehlo.if"(%x1) ({sides("sine", "cosine")}) : ({B}) -> {M}'),
    **{
        f"case {n}": main(
            [X, np.array(n, np.int32)],
            M,
            f'%y = "stablehlo.case"(%x1) ({sides("sine", "cosine", "abs")}) : ({I}) -> {M}',
        )
        for n in (-1, 0, 1, 7)
    },
    "map": main(
        [X, X[::-1]],
        M,
        f'%y = "stablehlo.map"(%x0, %x1) {body(f"%r = stablehlo.atan2 %a, %b : {F}")}',
        f"{{dimensions = array<i64: 0, 1>}} : ({M}, {M}) -> {M}",
    ),
    "tuples": main(
        [X, INDEX],
        M,
        f"%t = stablehlo.tuple %x1, %x0 : tuple<{I}, {M}>",
        f"%y = stablehlo.get_tuple_element %t[1] : (tuple<{I}, {M}>) -> {M}",
    ),
    "a broadcast that transposes": main(
        [X], "tensor<4x2x3xf32>", f"%y = stablehlo.broadcast_in_dim %x0, dims = [2, 0] : ({M}) -> tensor<4x2x3xf32>"
    ),
    "limits that cross": main([X, X[::-1], X[:, ::-1]], M, f"%y = stablehlo.clamp %x0, %x1, %x2 : {M}"),
    "a sort by size": main(
        [floats(8).round()],
        "tensor<8xf32>",
        sort(f"%p = stablehlo.abs %a : {F}", f"%q = stablehlo.abs %b : {F}", compare("GT", "%p", "%q")),
    ),
    "a descending sort": main([floats(8)], "tensor<8xf32>", sort(compare("LT", "%b", "%a"))),
    "a sort with an outer constant": main(
        [floats(8) * 9],
        "tensor<8xf32>",
        f"%c = stablehlo.constant dense<3.0> : {F}",
        sort(*(f"%{n}{n} = stablehlo.minimum %{n}, %c : {F}" for n in "ab"), compare("LT", "%aa", "%bb")),
    ),
    "a sort that holds NaN least": main(
        [ODD],
        "tensor<8xf32>",
        sort(
            f"%n = stablehlo.compare NE, %a, %a : ({F}, {F}) -> {B}",
            f"%m = stablehlo.compare EQ, %b, %b : ({F}, {F}) -> {B}",
            f"%l = stablehlo.compare LT, %a, %b : ({F}, {F}) -> {B}",
            f"%k = stablehlo.and %n, %m : {B} %r = stablehlo.or %k, %l : {B}",
        ),
    ),
    "indices along the first axis": main(
        [X, integers(-2, 6, 2, 5)],
        "tensor<2x5xf32>",
        '%y = "stablehlo.gather"(%x0, %x1) {slice_sizes = array<i64: 1, 2>, dimension_numbers = #stablehlo.gather<',
        "offset_dims = [0], collapsed_slice_dims = [0], start_index_map = [1, 0], index_vector_dim = 0>}",
        f": ({M}, tensor<2x5xi32>) -> tensor<2x5xf32>",
    ),
    "dynamic shapes that fold": main(
        [X],
        "tensor<4x3xf32>",
        "%s = stablehlo.constant dense<[4, 3]> : tensor<2xi64>",
        f"%r = stablehlo.dynamic_reshape %x0, %s : ({M}, tensor<2xi64>) -> tensor<4x3xf32>",
        "%i = stablehlo.dynamic_iota %s, dim = 1 : (tensor<2xi64>) -> tensor<4x3xf32>",
        "%y = stablehlo.add %r, %i : tensor<4x3xf32>",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_the_interpreter(name):
    assert_agrees_with_spec(*CASES[name])


@pytest.mark.parametrize("lower", [False, True])
def test_linear_algebra_agrees_with_lapack(lower):
    def solved(a, b):
        solve, factor = jax.lax.linalg.triangular_solve, jax.lax.linalg.cholesky(a @ a.mT + np.eye(4, dtype="f"))
        flags = [(left, flip, left == flip) for left in (False, True) for flip in (False, True)]
        return factor, *(solve(a, b, left_side=p, lower=lower, transpose_a=q, unit_diagonal=r) for p, q, r in flags)

    inputs = floats(2, 4, 4) + 4 * np.eye(4, dtype="f"), floats(2, 4, 4, seed=1)
    module = graph_of(jax.export.export(jax.jit(solved), platforms=["tpu"])(*inputs).mlir_module())
    assert_all_close(interpret(module, *inputs), solved(*inputs))


def test_batch_norm_agrees_with_its_definition_in_jax():
    def normalised(x, scale, offset):
        return (x - x.mean(0)) / jax.numpy.sqrt(x.var(0) + 0.25) * scale + offset

    row, options = "tensor<4xf32>", "{epsilon = 0.25 : f32, feature_index = 1}"
    text, *inputs = main(
        [X, floats(4), floats(4, seed=1), floats(3, 4, seed=2)],
        f"{M}, {M}, {M}, {row}, {row}",
        f'%t:3 = "stablehlo.batch_norm_training"(%x0, %x1, %x2) {options} : ({M}, {row}, {row}) -> ({M}, {row}, {row})',
        f'%i = "stablehlo.batch_norm_inference"(%x0, %x1, %x2, %t#1, %t#2) {options}',
        f": ({M}, {row}, {row}, {row}, {row}) -> {M}",
        f'%g:3 = "stablehlo.batch_norm_grad"(%x0, %x1, %t#1, %t#2, %x3) {options}',
        f": ({M}, {row}, {row}, {row}, {M}) -> ({M}, {row}, {row})",
        returned="%t#0, %i, %g#0, %g#1, %g#2",
    )
    y, backward = jax.vjp(normalised, *inputs[:3])
    assert_all_close(interpret(graph_of(text), *inputs), [y, y, *backward(inputs[3])])


def numbers(low, high, count):
    return st.lists(st.integers(low, high), min_size=count, max_size=count)


def places(sizes, gaps, pads, window, dilations, strides):
    geometry = zip(sizes, gaps, pads[::2], pads[1::2], window, dilations, strides)
    return [max(((n - 1) * g + a + b - (k - 1) * d) // s + 1, 0) for n, g, a, b, k, d, s in geometry]


def listed(**lists):
    return ", ".join(f"{name} = array<i64: {str(values)[1:-1]}>" for name, values in lists.items())


def padding(pads):
    return f"padding = dense<{np.reshape(pads, (-1, 2)).tolist()}> : tensor<{len(pads) // 2}x2xi64>"


@settings(max_examples=20)
@given(st.data(), st.integers(1, 2), st.sampled_from([(1, 1), (2, 1), (1, 2)]))
def test_any_convolution_agrees_with_xla(data, rank, groups):
    """The interpreter aborts on some of these."""
    sizes, pads = data.draw(numbers(4, 5, rank)), data.draw(numbers(-1, 3, 2 * rank))
    window, gaps, dilations, strides = (data.draw(numbers(1, 2 + (rank == 1), rank)) for _ in range(4))
    flips, space = data.draw(numbers(0, 1, rank)), list(map(str, range(rank)))
    out = [max(n, 1) for n in places(sizes, gaps, pads, window, dilations, strides)]
    if out != places(sizes, gaps, pads, window, dilations, strides):
        pads = [4] * 2 * rank
        out = places(sizes, gaps, pads, window, dilations, strides)
    extents = [2, 2, *sizes], [4, 2 // groups[0], *window], [2 // groups[1], 4, *out]
    orders = [data.draw(st.permutations(range(rank + 2))) for _ in range(3)]
    x, w, y = (floats(*(own[n] for n in order)) for own, order in zip(extents, orders))
    layouts = [", ".join([*names, *space][n] for n in order) for names, order in zip(("bf", "oi", "bf"), orders)]
    text, *inputs = main(
        [x, w],
        tensor(y),
        '%y = "stablehlo.convolution"(%x0, %x1) {{dimension_numbers = #stablehlo.conv<[{}]x[{}]->[{}]>,'.format(
            *layouts
        ),
        f"{listed(window_strides=strides, lhs_dilation=gaps, rhs_dilation=dilations)}, {padding(pads)},",
        f"window_reversal = array<i1: {', '.join(str(bool(flip)).lower() for flip in flips)}>,",
        f"feature_group_count = {groups[0]}, batch_group_count = {groups[1]}}}",
        f": ({tensor(x)}, {tensor(w)}) -> {tensor(y)}",
    )
    assert_all_close(interpret(graph_of(text), *inputs), xla_results(text, *inputs))


@settings(max_examples=40)
@given(st.data(), st.integers(1, 4), st.sampled_from([("add", 0.0), ("maximum", -9.0), ("minimum", 0.5), ("add", 1.0)]))
def test_any_window_agrees_with_the_interpreter(data, rank, fold):
    sizes, pads = data.draw(numbers(3, 4, rank)), data.draw(numbers(0, 2, 2 * rank))
    window, gaps, dilations, strides = (data.draw(numbers(1, 2, rank)) for _ in range(4))
    for axis in data.draw(st.sets(st.integers(0, rank - 1), min_size=rank // 2)):
        window[axis], gaps[axis], strides[axis], pads[2 * axis : 2 * axis + 2] = 1, 1, 1, (0, 0)
    x, y = floats(*sizes), floats(*places(sizes, gaps, pads, window, dilations, strides))
    case = main(
        [x],
        tensor(y),
        f"%start = stablehlo.constant dense<{fold[1]}> : {F}",
        f'%y = "stablehlo.reduce_window"(%x0, %start) {body(f"%r = stablehlo.{fold[0]} %a, %b : {F}")}',
        f"{{{listed(window_dimensions=window, window_strides=strides, base_dilations=gaps)},",
        f"{listed(window_dilations=dilations)}, {padding(pads)}}} : ({tensor(x)}, {F}) -> {tensor(y)}",
    )
    assert_agrees_with_spec(*case)


def quantised_layer():
    w, bias, x = integers(-127, 128, 3, 3, 2, 4), integers(-900, 900, 4), floats(1, 5, 5, 2)
    scales = 0.002 * np.arange(1, 5)
    image, filters = "tensor<1x5x5x2x!quant.uniform<i8:f32, 0.03125:-3>>", ",".join(map(str, scales))
    filters = f"tensor<3x3x2x4x!quant.uniform<i8<-127:127>:f32:3, {{{filters}}}>>"
    sums = f"!quant.uniform<i32:f32:{{}}, {{{{{','.join(map(str, scales / 32))}}}}}>"
    offsets, sums = f"tensor<4x{sums.format(0)}>", f"tensor<1x3x3x4x{sums.format(3)}>"
    text, _ = main(
        [x],
        result := "tensor<1x3x3x4x!quant.uniform<i8:f32, 0.05:5>>",
        f"%q = stablehlo.uniform_quantize %x0 : ({tensor(x)}) -> {image}",
        f'%w = "stablehlo.constant"() {{value = dense<{w.tolist()}> : tensor<3x3x2x4xi8>}} : () -> {filters}',
        f'%b = "stablehlo.constant"() {{value = dense<{bias.tolist()}> : tensor<4xi32>}} : () -> {offsets}',
        "%c = stablehlo.convolution(%q, %w) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {}",
        f"{{feature_group_count = 1, batch_group_count = 1}} : ({image}, {filters}) -> {sums}",
        f"%s = stablehlo.broadcast_in_dim %b, dims = [3] : ({offsets}) -> {sums}",
        f"%t = stablehlo.add %c, %s : {sums}",
        f"%y = stablehlo.uniform_quantize %t : ({sums}) -> {result}",
    )
    return text, x, w, bias, scales


def test_quantised_layers_become_integer_kernels_within_a_step_of_the_specification():
    text, x, w, bias, scales = quantised_layer()
    steps = np.clip(np.rint(x * 32) - 3, -128, 127) + 3
    exact = jax.lax.conv_general_dilated(
        steps, w.astype("f"), (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
    wanted = np.clip(np.rint((exact + bias) * scales / 32 / 0.05) + 5, -128, 127)
    list(run_stages(module := graph_of(text), "host", "rewrite"))
    (found,) = interpret(module, x)
    assert found.dtype == np.int8
    assert np.abs(found - wanted).max() <= 1
    layers = [op for op in operations(module) if isinstance(op, nn.OperatorOp)]
    assert [(op.operator.name, nn.operand_of(op.result).element.bits) for op in layers] == [
        ("quantize", 8),
        ("conv", 8),
    ]


@pytest.mark.slow
def test_check_takes_quantised_layers(tmp_path):
    (path := tmp_path / "model.mlir").write_text(quantised_layer()[0])
    assert "uniform_quantize" in cli("check", path).stdout


def test_quantised_elementwise_operators_agree_with_the_interpreter():
    first, second = (f"tensor<3x4x!quant.uniform<{grid}>>" for grid in ("i8:f32, 0.02:-7", "i8:f32, 0.03:100"))
    text, *inputs = main(
        [X, X[::-1]],
        M,
        *(f"%q{n} = stablehlo.uniform_quantize %x{n} : ({M}) -> {first}" for n in range(2)),
        f"%m = stablehlo.maximum %q0, %q1 : {first}",
        f"%t = stablehlo.tanh %m : {first}",
        f"%u = stablehlo.uniform_quantize %t : ({first}) -> {second}",
        f"%y = stablehlo.uniform_dequantize %u : ({second}) -> {M}",
    )
    assert_all_close(interpret(graph_of(text), *inputs), spec_results(text, *inputs))

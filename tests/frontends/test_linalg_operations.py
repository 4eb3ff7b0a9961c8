"""`linalg` as others write it. What mlir-cpu-runner computes for the same file is the expected value."""

import itertools
import re

import numpy as np
import pytest

import edgewright as ew
from edgewright.frontends.linalg import named
from edgewright.ir import nn
from edgewright.ir.graph import interface
from edgewright.ir.interpret import interpret
from edgewright.ir.kernel import kernels
from edgewright.ir.layers import layers
from edgewright.ir.traverse import reductions
from edgewright.mapping.products import Products
from support.compiled import assert_same
from support.mlir import REPRINTS, execute, mlir_opt, source_of
from support.onnx_models import random_array


def assert_agrees(text, inputs=None, target=None, forms=("generic", "canonical"), runnable=None):
    """`runnable` is the same file, spelled without what MLIR cannot lower."""
    text = text.encode() if isinstance(text, str) else text
    module, rng = source_of(text).graph({}), np.random.default_rng(0)
    if inputs is None:
        operands = (nn.operand_of(value) for _, value in interface(module)[0])
        inputs = [
            rng.random(x.shape) < 0.5 if x.element.truth else random_array(rng, x.shape, x.element.dtype)
            for x in operands
        ]
    wanted = execute(runnable or text, *inputs)
    reprinted = (source_of(mlir_opt(text, *REPRINTS[form])).graph({}) for form in forms)
    runs = [interpret(graph, *inputs) for graph in (module, *reprinted)]
    runs += [ew.compile(source_of(text), target).run(*inputs)] if target else []
    for outputs in runs:
        for n, (found, want) in enumerate(zip(outputs, wanted, strict=True)):
            assert_same(found, want, f"result {n}")
    return module


def function(operations):
    """Each operation is its text and its operands' types. Those are arguments, and stand at `$` or else at the end."""
    arguments, lines = [], []
    for n, (text, kinds) in enumerate(operations):
        kinds = [f"tensor<{kind}>" for kind in kinds]
        arguments += [f"%x{n}_{k}: {kind}" for k, kind in enumerate(kinds)]
        ins = ", ".join(f"%x{n}_{k}" for k in range(len(kinds) - 1)), ", ".join(kinds[:-1])
        zeros = (", %three, %minus", ", i32, i32") if re.search(r"quantized|_q\b", text) else ("", "")
        operands = f"ins({ins[0]}{zeros[0]} : {ins[1]}{zeros[1]}) outs(%x{n}_{len(kinds) - 1} : {kinds[-1]})"
        lines.append(
            f"%y{n} = linalg." + (text.replace("$", operands) if "$" in text else f"{text} {operands} -> {kinds[-1]}")
        )
    results = ", ".join(f"tensor<{kinds[-1]}>" for _, kinds in operations)
    return f"""func.func @main({", ".join(arguments)}) -> ({results}) {{
        %three = arith.constant 3 : i32
        %minus = arith.constant -7 : i32
        {chr(10).join(lines)}
        return {", ".join(f"%y{n}" for n in range(len(operations)))} : {results}
    }}"""


def windows(rank):
    strides, dilations = ([2, 1, 1][:rank], [1, 2, 1][-rank:])
    return f"{{strides = dense<{strides}> : tensor<{rank}xi64>, dilations = dense<{dilations}> : tensor<{rank}xi64>}}"


# Written apart from the importer's table, with all sizes different, so that MLIR's verifier checks each layout.
PRODUCTS = {
    "matmul": "2x3 3x4 2x4",
    "matmul {cast = #linalg.type_fn<cast_unsigned>}": "2x3 3x4 2x4",
    "matmul_transpose_a": "3x2 3x4 2x4",
    "matmul_transpose_b": "2x3 4x3 2x4",
    "quantized_matmul": "2x3 3x4 2x4",
    "batch_matmul": "5x2x3 5x3x4 5x2x4",
    "batch_matmul_transpose_a": "5x3x2 5x3x4 5x2x4",
    "batch_matmul_transpose_b": "5x2x3 5x4x3 5x2x4",
    "quantized_batch_matmul": "5x2x3 5x3x4 5x2x4",
    "matvec": "2x3 3 2",
    "vecmat": "3 3x4 4",
    "batch_matvec": "5x2x3 5x3 5x2",
    "batch_vecmat": "5x3 5x3x4 5x4",
    "dot": "3 3 ",
    "conv_1d": "6 3 4",
    "conv_2d": "6x5 3x2 4x4",
    "conv_3d": "6x5x3 3x2x1 4x4x3",
    f"conv_1d_nwc_wcf {windows(1)}": "1x7x2 3x2x4 1x3x4",
    f"conv_1d_ncw_fcw {windows(1)}": "1x2x7 4x2x3 1x4x3",
    **{f"conv_2d_nhwc_hwcf{q} {windows(2)}": "1x7x6x5 3x2x5x4 1x2x5x4" for q in ("", "_q")},
    **{f"conv_2d_nhwc_fhwc{q} {windows(2)}": "1x7x6x5 4x3x2x5 1x2x5x4" for q in ("", "_q")},
    f"conv_2d_nchw_fchw {windows(2)}": "1x5x7x6 4x5x3x2 1x4x2x5",
    f"conv_2d_ngchw_fgchw {windows(2)}": "1x2x5x7x6 4x2x5x3x2 1x2x4x2x5",
    **{f"conv_2d_ngchw_gfchw{q} {windows(2)}": "1x2x5x7x6 2x4x5x3x2 1x2x4x2x5" for q in ("", "_q")},
    **{f"conv_3d_ndhwc_dhwcf{q} {windows(3)}": "1x5x6x3x2 3x2x1x2x4 1x2x4x3x4" for q in ("", "_q")},
    f"conv_3d_ncdhw_fcdhw {windows(3)}": "1x2x5x6x3 4x2x3x2x1 1x4x2x4x3",
    f"depthwise_conv_1d_nwc_wc {windows(1)}": "1x7x2 3x2 1x3x2",
    f"depthwise_conv_1d_ncw_cw {windows(1)}": "1x2x7 2x3 1x2x3",
    f"depthwise_conv_1d_nwc_wcm {windows(1)}": "1x7x2 3x2x4 1x3x2x4",
    **{f"depthwise_conv_2d_nhwc_hwc{q} {windows(2)}": "1x7x6x4 3x2x4 1x2x5x4" for q in ("", "_q")},
    **{f"depthwise_conv_2d_nhwc_hwcm{q} {windows(2)}": "1x7x6x4 3x2x4x3 1x2x5x4x3" for q in ("", "_q")},
    f"depthwise_conv_2d_nchw_chw {windows(2)}": "1x4x7x6 4x3x2 1x4x2x5",
    f"depthwise_conv_3d_ndhwc_dhwc {windows(3)}": "1x5x6x3x2 3x2x1x2 1x2x4x3x2",
    f"depthwise_conv_3d_ncdhw_cdhw {windows(3)}": "1x2x5x6x3 2x3x2x1 1x2x2x4x3",
    f"depthwise_conv_3d_ndhwc_dhwcm {windows(3)}": "1x5x6x3x2 3x2x1x2x4 1x2x4x3x2x4",
}
EXTREMES = ["sum", "max", "min", "max_unsigned", "min_unsigned"]
POOLS = {
    **{f"pooling_nwc_{kind} {windows(1)}": "1x7x2 3 1x3x2" for kind in EXTREMES},
    **{f"pooling_ncw_{kind} {windows(1)}": "1x2x7 3 1x2x3" for kind in EXTREMES[:2]},
    **{f"pooling_nhwc_{kind} {windows(2)}": "1x7x6x4 3x2 1x2x5x4" for kind in EXTREMES},
    **{f"pooling_nchw_{kind} {windows(2)}": "1x4x7x6 3x2 1x4x2x5" for kind in EXTREMES[:2]},
    **{f"pooling_ndhwc_{kind} {windows(3)}": "1x5x6x3x2 3x2x1 1x2x4x3x2" for kind in EXTREMES[:3]},
}


def typed(shapes, *elements):
    return [f"{shape}x{element}" if shape else element for shape, element in zip(shapes.split(" "), elements)]


def test_named_products_and_pools_on_integers():
    operations = [(text, typed(shapes, "i8", "i8", "i32")) for text, shapes in PRODUCTS.items()]
    operations += [("batch_reduce_matmul", typed("5x2x3 5x3x4 2x4", *["i32"] * 3))]  # MLIR 19 cannot widen in it
    operations += [(text, typed(shapes, "i8", "i8", "i8")) for text, shapes in POOLS.items()]
    assert_agrees(function(operations), forms=["generic"])
    sliding = {name for name in named.NAMES if re.search("conv|pool|mat|dot", name)}
    assert sliding == {f"linalg.{text.split()[0]}" for text, _ in operations}


def test_named_operations_on_floats():
    chosen = [
        text for text in (*PRODUCTS, *POOLS) if re.match(r"(matmul|\w+_nchw_[a-z]+|pooling_nhwc_m..)($| \{s)", text)
    ]
    operations = [(text, typed((PRODUCTS | POOLS)[text], *["f32"] * 3)) for text in chosen]
    unary = "exp log abs ceil floor negf reciprocal round sqrt rsqrt square tanh erf copy"
    operations += [(name, ["2x5xf32"] * 2) for name in (*unary.split(), "elemwise_unary {fun = #linalg.unary_fn<abs>}")]
    operations += [(name, ["2x5xf32"] * 3) for name in ("add", "sub", "mul", "div", "max", "min", "powf")]
    operations += [
        ("elemwise_binary {fun = #linalg.binary_fn<min_unsigned>}", ["5xi8", "5xi16", "5xi16"]),
        ("select", ["8xi1", "8xf32", "8xf32", "8xf32"]),
        ("copy", ["5xi8", "5xf32"]),
        ("transpose $ permutation = [2, 0, 1]", ["2x3x4xf32", "4x2x3xf32"]),
        ("broadcast $ dimensions = [0, 2]", ["3xf32", "2x3x4xf32"]),
        ("map { arith.subf } $", ["4xf32"] * 3),
        ("map $ (%a: f32) { %b = arith.fptosi %a : f32 to i32\n linalg.yield %b : i32 }", ["4xf32", "4xi32"]),
        ("reduce { arith.addf } $ dimensions = [0, 2]", ["2x3x4xf32", "3xf32"]),
        ("reduce { arith.subf } $ dimensions = [1]", ["2x3xf32", "2xf32"]),
        ("reduce { arith.mulf } $ dimensions = [0, 1]", ["2x3xf32", "f32"]),
    ]
    assert_agrees(function(operations), forms=["generic"])


def pointwise(element, bodies):
    """Each body computes %r, of the type that ends it, from %a and %b."""
    kinds = [re.findall(r"\w+", body)[-1] if "cmp" not in body.splitlines()[-1] else "i1" for body in bodies]
    lines = [
        f"""%e{n} = tensor.empty() : tensor<64x{kind}>
        %y{n} = linalg.map ins(%x, %y : tensor<64x{element}>, tensor<64x{element}>) outs(%e{n} : tensor<64x{kind}>)
          (%a: {element}, %b: {element}) {{ {body}\n linalg.yield %r : {kind} }}"""
        for n, (body, kind) in enumerate(zip(bodies, kinds))
    ]
    results = ", ".join(f"tensor<64x{kind}>" for kind in kinds)
    return f"""func.func @main(%x: tensor<64x{element}>, %y: tensor<64x{element}>) -> ({results}) {{
        {chr(10).join(lines)}
        return {", ".join(f"%y{n}" for n in range(len(bodies)))} : {results}
    }}"""


def pairs(values, dtype):
    return list(np.array(list(itertools.product(values, repeat=2)), dtype).T.copy())


@pytest.mark.parametrize("bits", [8, 32, 64])
def test_integer_arithmetic_at_the_ends_of_its_range(bits):
    t, limits = f"i{bits}", np.iinfo(f"i{bits // 8}")
    bodies = [
        f"%r = arith.{name} %a, %b : {t}"
        for name in ["addi", "subi", "muli", "andi", "ori", "xori", "maxsi", "minsi", "maxui", "minui"]
    ]
    bodies += [
        f"%r = arith.cmpi {how}, %a, %b : {t}"
        for how in ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]
    ]
    bodies += [
        f"%r = arith.{name} %a, %b : {t}" for name in ["divsi", "divui", "remsi", "remui", "floordivsi", "ceildivui"]
    ]
    count = f"%m = arith.constant {bits - 1} : {t}\n %n = arith.andi %b, %m : {t}\n"
    bodies += [f"{count} %r = arith.{name} %a, %n : {t}" for name in ("shli", "shrsi", "shrui")]
    bodies += [f"%r = math.{name} %a : {t}" for name in ("absi", "ctlz")]
    bodies += [f"%r = arith.{name} %a : {t} to f32" for name in ("sitofp", "uitofp")]
    bodies += [
        f"%n = arith.trunci %a : {t} to i{n}\n %r = arith.ext{s}i %n : i{n} to i32" for n in (1, 5) for s in "su"
    ]
    values = [limits.min, limits.min + 1, -7, -2, 1, 3, limits.max // 3, limits.max]
    assert_agrees(pointwise(t, bodies), pairs(values, limits.dtype), "c", forms=["generic"])


def test_float_comparisons_and_extremes_with_nan():
    predicates = "oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno"
    bodies = [f"%r = arith.cmpf {how}, %a, %b : f32" for how in predicates.split()]
    bodies += [f"%r = arith.{name} %a, %b : f32" for name in ("maximumf", "minimumf", "maxnumf", "minnumf", "remf")]
    bodies += [f"%r = math.{name} %a : f32" for name in ("round", "roundeven", "trunc", "log2", "log10", "exp2")]
    bodies += [
        f"%c = arith.cmpf {how}, %a, %b : f32\n %r = arith.select %c, %a, %b : f32" for how in ("ugt", "olt", "ogt")
    ]
    bodies += ["%r = math.copysign %a, %b : f32", "%r = math.fma %a, %b, %a fastmath<contract> : f32"]
    assert_agrees(
        pointwise("f32", bodies), pairs([np.nan, -np.inf, np.inf, -2.5, 0, 0.5, 1.5, 7], "f"), forms=["generic"]
    )


def test_tensor_operations():
    text = """func.func @main(%x: tensor<4x6xi16>, %at: tensor<3xi8>) ->
            (tensor<6x7xi16>, tensor<4x6xi16>, tensor<4x9xi16>, tensor<2x2x6xi16>, tensor<3xi16>, tensor<2xi16>) {
          %c0 = arith.constant 0 : index
          %c3 = arith.constant 3 : index
          %padded = tensor.pad %x low[2, %c0] high[0, 1] {
          ^bb0(%i: index, %j: index):
            %sum = affine.apply affine_map<(d0)[s0] -> (d0 * 7 - s0 floordiv 2 + d0 mod 2 + s0 ceildiv 4)>(%i)[%j]
            %fill = arith.index_cast %sum : index to i16
            tensor.yield %fill : i16
          } : tensor<4x6xi16> to tensor<6x7xi16>
          %first = tensor.extract %at[%c0] : tensor<3xi8>
          %wide = arith.index_castui %first : i8 to index
          %start = arith.remui %wide, %c3 : index
          %row = tensor.extract_slice %x[%start, 1] [1, 3] [1, 2] : tensor<4x6xi16> to tensor<3xi16>
          %patched = tensor.insert_slice %row into %x[1, %start] [3, 1] [1, 1] : tensor<3xi16> into tensor<4x6xi16>
          %table = arith.constant dense<[[1, -2, 3], [4, 5, 0x7FFF], [7, 8, 9], [65535, 0, 1]]> : tensor<4x3xi16>
          %joined = tensor.concat dim(1) %patched, %table : (tensor<4x6xi16>, tensor<4x3xi16>) -> tensor<4x9xi16>
          %doubled = arith.addi %x, %patched overflow<none> : tensor<4x6xi16>
          %split = tensor.expand_shape %doubled [[0, 1], [2]] output_shape [2, 2, 6]
            : tensor<4x6xi16> into tensor<2x2x6xi16>
          %flat = tensor.collapse_shape %joined [[0, 1]] : tensor<4x9xi16> into tensor<36xi16>
          %gathered = tensor.generate {
          ^bb0(%i: index):
            %byte = tensor.extract %at[%i] : tensor<3xi8>
            %place = arith.index_castui %byte : i8 to index
            %size = tensor.dim %flat, %c0 : tensor<36xi16>
            %inside = arith.remui %place, %size : index
            %value = tensor.extract %flat[%inside] : tensor<36xi16>
            tensor.yield %value : i16
          } : tensor<3xi16>
          %one = tensor.extract %x[%start, %c3] : tensor<4x6xi16>
          %other = arith.constant -5 : i16
          %both = tensor.from_elements %one, %other : tensor<2xi16>
          return %padded, %patched, %joined, %split, %gathered, %both
            : tensor<6x7xi16>, tensor<4x6xi16>, tensor<4x9xi16>, tensor<2x2x6xi16>, tensor<3xi16>, tensor<2xi16>
        }"""
    by_slices = """%room = tensor.empty() : tensor<4x9xi16>
      %left = tensor.insert_slice %patched into %room[0, 0] [4, 6] [1, 1] : tensor<4x6xi16> into tensor<4x9xi16>
      %joined = tensor.insert_slice %table into %left[0, 6] [4, 3] [1, 1] : tensor<4x3xi16> into tensor<4x9xi16>"""
    assert_agrees(text, target="c", runnable=re.sub("%joined = .*", by_slices, text))


def test_calls_branches_and_loops():
    text = """
    func.func private @twice(%x: tensor<4xi32>) -> tensor<4xi32> {
      %y = arith.addi %x, %x : tensor<4xi32>
      return %y : tensor<4xi32>
    }
    func.func @main(%x: tensor<4xi32>, %n: tensor<i32>)
        -> (tensor<4xi32>, tensor<4xi32>, tensor<4xi32>, tensor<4xf32>) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c4 = arith.constant 4 : index
      %half = arith.constant 0.5 : f32
      %zeros = arith.constant dense<0.0> : tensor<4xf32>
      %swapped:4 = scf.for %i = %c1 to %c4 step %c1 iter_args(%a = %x, %b = %x, %s = %half, %r = %zeros)
          -> (tensor<4xi32>, tensor<4xi32>, f32, tensor<4xf32>) {
        %summed = scf.for %j = %c0 to %c4 step %c1 iter_args(%t = %a) -> tensor<4xi32> {
          %here = tensor.extract %t[%j] : tensor<4xi32>
          %there = tensor.extract %t[%i] : tensor<4xi32>
          %sum = arith.addi %here, %there : i32
          %u = tensor.insert %sum into %t[%j] : tensor<4xi32>
          scf.yield %u : tensor<4xi32>
        }
        %grown = arith.addf %s, %s : f32
        %noted = tensor.insert %s into %r[%i] : tensor<4xf32>
        scf.yield %b, %summed, %grown, %noted : tensor<4xi32>, tensor<4xi32>, f32, tensor<4xf32>
      }
      %count = tensor.extract %n[] : tensor<i32>
      %stop = arith.index_cast %count : i32 to index
      %last = scf.for %i = %c0 to %stop step %c1 iter_args(%a = %swapped#0) -> tensor<4xi32> {
        %odd = arith.index_cast %i : index to i1
        %b = scf.if %odd -> tensor<4xi32> {
          %c = func.call @twice(%a) : (tensor<4xi32>) -> tensor<4xi32>
          scf.yield %c : tensor<4xi32>
        } else {
          %c = arith.subi %a, %x : tensor<4xi32>
          scf.yield %c : tensor<4xi32>
        }
        scf.yield %b : tensor<4xi32>
      }
      %end:2 = scf.while (%k = %c0, %a = %x) : (index, tensor<4xi32>) -> (tensor<4xi32>, index) {
        %more = arith.cmpi ult, %k, %stop : index
        %b = arith.xori %a, %last : tensor<4xi32>
        scf.condition(%more) %b, %k : tensor<4xi32>, index
      } do {
      ^bb0(%b: tensor<4xi32>, %k: index):
        %next = arith.addi %k, %c1 : index
        %a = func.call @twice(%b) : (tensor<4xi32>) -> tensor<4xi32>
        scf.yield %next, %a : index, tensor<4xi32>
      }
      return %swapped#1, %last, %end#0, %swapped#3 : tensor<4xi32>, tensor<4xi32>, tensor<4xi32>, tensor<4xf32>
    }"""
    for count in 0, 5:
        assert_agrees(text, [np.int32([1, -20, 300, 7]), np.array(count, np.int32)], "c")


def products_of(module):
    found = (reduction for layer in layers(module) for k in kernels(layer.body) for reduction in reductions(k.value))
    return [reduction for reduction in found if Products.of(reduction)]


def test_an_int8_network_that_mlir_lowers_from_tosa():
    rng = np.random.default_rng(0)

    def constant(name, shape, dtype):
        kind = f"tensor<{'x'.join(map(str, shape))}xi{np.dtype(dtype).itemsize * 8}>"
        values = rng.integers(-127, 128, shape).astype(dtype).tolist()
        return f'%{name} = "tosa.const"() {{value = dense<{values}> : {kind}}} : () -> {kind}'

    def rescale(source, shape, shift):
        return f"""%{source}8 = tosa.rescale %{source} {{input_zp = 0 : i32, output_zp = -3 : i32, scale32 = true,
            multiplier = array<i32: 1518500250>, shift = array<i8: {shift}>, double_round = true, per_channel = false}}
            : (tensor<{shape}xi32>) -> tensor<{shape}xi8>"""

    window = "dilation = array<i64: 1, 1>, stride = array<i64: 1, 1>, pad = array<i64: 1, 1, 1, 1>"
    zeros = "quantization_info = #tosa.conv_quant<input_zp = -3, weight_zp = 0>"
    tosa = f"""func.func @main(%x: tensor<1x6x6x3xi8>) -> (tensor<1x5xi8>, tensor<1xi32>, tensor<1x2x2x4xi8>) {{
      {constant("w", (4, 3, 3, 3), "i1")}\n{constant("b", (4,), "i4")}\n{constant("dw", (3, 3, 4, 1), "i1")}
      {constant("fw", (5, 36), "i1")}\n{constant("fb", (5,), "i4")}
      %c = tosa.conv2d %x, %w, %b {{{window}, {zeros}}}
        : (tensor<1x6x6x3xi8>, tensor<4x3x3x3xi8>, tensor<4xi32>) -> tensor<1x6x6x4xi32>
      {rescale("c", "1x6x6x4", 40)}
      %r = tosa.clamp %c8 {{min_int = -3, max_int = 127, min_fp = 0.0 : f32, max_fp = 0.0 : f32}}
        : (tensor<1x6x6x4xi8>) -> tensor<1x6x6x4xi8>
      %d = tosa.depthwise_conv2d %r, %dw, %b {{{window}, {zeros}}}
        : (tensor<1x6x6x4xi8>, tensor<3x3x4x1xi8>, tensor<4xi32>) -> tensor<1x6x6x4xi32>
      {rescale("d", "1x6x6x4", 38)}
      %p = tosa.max_pool2d %d8 {{kernel = array<i64: 2, 2>, stride = array<i64: 2, 2>, pad = array<i64: 0, 0, 0, 0>}}
        : (tensor<1x6x6x4xi8>) -> tensor<1x3x3x4xi8>
      %a = tosa.avg_pool2d %p {{kernel = array<i64: 2, 2>, stride = array<i64: 2, 2>, pad = array<i64: 0, 1, 0, 1>,
        acc_type = i32}} : (tensor<1x3x3x4xi8>) -> tensor<1x2x2x4xi8>
      %flat = tosa.reshape %p {{new_shape = array<i64: 1, 36>}} : (tensor<1x3x3x4xi8>) -> tensor<1x36xi8>
      %f = tosa.fully_connected %flat, %fw, %fb {{{zeros}}}
        : (tensor<1x36xi8>, tensor<5x36xi8>, tensor<5xi32>) -> tensor<1x5xi32>
      {rescale("f", "1x5", 39)}
      %best = tosa.argmax %f8 {{axis = 1 : i32}} : (tensor<1x5xi8>) -> tensor<1xi32>
      return %f8, %best, %a : tensor<1x5xi8>, tensor<1xi32>, tensor<1x2x2x4xi8>
    }}"""
    passes = "tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith{include-apply-rescale},tosa-to-tensor"
    lowered = mlir_opt(tosa.encode(), f"--pass-pipeline=builtin.module(func.func({passes}))")
    module = assert_agrees(lowered, target="c")
    assert len(products_of(module)) == 3
    assert [macs for layer in layers(module) if (macs := layer.fact("macs", 0))] == [144 * 27, 144 * 9, 180]


def test_a_float_network_in_the_manner_of_torch_mlir():
    weights = np.random.default_rng(0).standard_normal(54 + 3, "f")
    text = f"""#each = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#first = affine_map<(d0, d1, d2, d3) -> (0, d1, d2, d3)>
#conv = loc("features.0")
module attributes {{torch.debug_module_name = "Net"}} {{
  func.func @main(%arg0: tensor<1x2x4x4xf32>) -> tensor<1x3x4x4xf32> {{
    %w = arith.constant dense_resource<torch_tensor_3_2_3_3_torch.float32> : tensor<3x2x3x3xf32>
    %b = arith.constant dense_resource<torch_tensor_3_torch.float32> : tensor<3xf32>
    %zero = arith.constant 0.000000e+00 : f32
    %epsilon = arith.constant 1.000000e-05 : f64
    %padded = tensor.pad %arg0 low[0, 0, 1, 1] high[0, 0, 1, 1] {{
    ^bb0(%n: index, %c: index, %h: index, %x: index):
      tensor.yield %zero : f32
    }} : tensor<1x2x4x4xf32> to tensor<1x2x6x6xf32>
    %0 = tensor.empty() : tensor<1x3x4x4xf32>
    %1 = linalg.broadcast ins(%b : tensor<3xf32>) outs(%0 : tensor<1x3x4x4xf32>) dimensions = [0, 2, 3]
    %2 = linalg.conv_2d_nchw_fchw {{dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>}}
      ins(%padded, %w : tensor<1x2x6x6xf32>, tensor<3x2x3x3xf32>) outs(%1 : tensor<1x3x4x4xf32>)
      -> tensor<1x3x4x4xf32> loc(#conv)
    %3 = linalg.generic {{indexing_maps = [#first, #each],
      iterator_types = ["parallel", "parallel", "parallel", "parallel"]}}
      ins(%2 : tensor<1x3x4x4xf32>) outs(%0 : tensor<1x3x4x4xf32>) {{
    ^bb0(%in: f32, %out: f32):
      %4 = arith.cmpf ugt, %in, %zero : f32
      %5 = arith.select %4, %in, %zero : f32
      %6 = arith.truncf %epsilon : f64 to f32
      %7 = arith.addf %5, %6 : f32
      %8 = math.sqrt %7 : f32
      linalg.yield %8 : f32
    }} -> tensor<1x3x4x4xf32> loc("features.1"("net.py":3:4))
    return %3 : tensor<1x3x4x4xf32>
  }}
}}
{{-#
  dialect_resources: {{
    builtin: {{
      torch_tensor_3_2_3_3_torch.float32: "0x04000000{weights[:54].tobytes().hex().upper()}",
      torch_tensor_3_torch.float32: "0x04000000{weights[54:].tobytes().hex().upper()}"
    }}
  }}
#-}}
"""
    module = assert_agrees(text, target="host")
    assert [nn.sources_of(layer) for layer in layers(module)] == [("features.0", "features.1")]
    assert len(products_of(module)) == 1

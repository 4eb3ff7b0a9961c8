"""Telling `linalg` files, their interface, and what is said of those that cannot be taken. No MLIR tool is needed."""

import random
import re

import numpy as np
import pytest

import edgewright as ew
from edgewright.errors import EdgewrightError, InputError, ModelError
from edgewright.exporting.linalg import export
from edgewright.frontends.bound import bound
from edgewright.frontends.linalg import is_linalg
from edgewright.frontends.onnx import from_proto
from edgewright.ir.interpret import interpret
from support.compiled import DIGITS
from support.mlir import source_of
from support.onnx_flow import random_flow

DENSE = """func.func @main(%x: tensor<2x3xf32>) -> tensor<2x2xf32> {
  %w = arith.constant dense<[[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]> : tensor<3x2xf32>
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<2x2xf32>
  %start = linalg.fill ins(%zero : f32) outs(%empty : tensor<2x2xf32>) -> tensor<2x2xf32>
  %y = linalg.matmul ins(%x, %w : tensor<2x3xf32>, tensor<3x2xf32>) outs(%start : tensor<2x2xf32>) -> tensor<2x2xf32>
  %z = linalg.generic {indexing_maps = [affine_map<(i, j) -> (j, i)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]} ins(%y : tensor<2x2xf32>) outs(%empty : tensor<2x2xf32>) {
  ^bb0(%a: f32, %b: f32):
    %c = arith.negf %a : f32
    linalg.yield %c : f32
  } -> tensor<2x2xf32>
  return %z : tensor<2x2xf32>
}
"""
WEIGHTS = np.arange(1, 7, dtype="f").reshape(3, 2)
LITERAL = "dense<[[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]>"


def test_linalg_is_told_from_other_files():
    assert is_linalg(DENSE.encode())
    assert is_linalg(b"\xef\xbb\xbf// a comment\n" + DENSE.encode())
    assert not is_linalg(DENSE.replace("arith.negf", "stablehlo.negate").encode())
    assert not is_linalg(b'module {\n  %0 = "stablehlo.add"(%a, %a) loc("jax.numpy.linalg.solve")\n}')
    assert not is_linalg(b"ML\xefR\x01linalg.generic")
    assert not is_linalg(DIGITS.read_bytes() + b"linalg.generic")
    assert not is_linalg(b"")


def test_ports_without_names_are_numbered_and_may_be_fixed():
    x, source = np.float32([[1, 0, -1], [2, 2, 2]]), source_of(DENSE)
    program = ew.compile(source, "c")
    assert [port.name for port in (*program.inputs, *program.outputs)] == ["arg0", "result"]
    np.testing.assert_array_equal(*program.run(x), -(x @ WEIGHTS).T)
    np.testing.assert_array_equal(*interpret(bound(source, {"arg0": x}).graph({})), -(x @ WEIGHTS).T)


def test_free_sizes_are_bound_by_shapes():
    source = source_of(
        """ml_program.global private mutable @global_seed(dense<0> : tensor<i64>) : tensor<i64>
        func.func @forward(%x: tensor<2x?xui8>) -> tensor<?xi1> {
          %one = arith.constant 1 : index
          %true = arith.constant true
          %bytes = builtin.unrealized_conversion_cast %x : tensor<2x?xui8> to tensor<2x?xi8>
          %n = tensor.dim %bytes, %one : tensor<2x?xi8>
          %enough = arith.cmpi sgt, %n, %one : index
          cf.assert %enough, "too short"
          %a = tensor.extract_slice %bytes[0, 0] [1, %n] [1, 1] : tensor<2x?xi8> to tensor<?xi8>
          %b = tensor.extract_slice %bytes[1, 0] [1, %n] [1, 1] : tensor<2x?xi8> to tensor<?xi8>
          %less = arith.cmpi ult, %a, %b : tensor<?xi8>
          return %less : tensor<?xi1>
        }"""
    )
    assert source.inputs() == {"arg0": (2, None)}
    x = np.uint8([[1, 200, 3], [200, 1, 3]])
    np.testing.assert_array_equal(*ew.compile(source, "c", shapes={"arg0": x.shape}).run(x), x[0] < x[1])
    with pytest.raises(InputError, match="free dimensions"):
        source.graph({})
    with pytest.raises(ModelError, match=r"line 8, cf.assert: 'too short' fails"):
        source.graph({"arg0": (2, 1)})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("arith.negf %a :", "complex.abs %a :", "line 10: the operation complex.abs is not supported"),
        ("arith.negf %a : f32", '"my.op"(%a) : (f32) -> f32', "line 10, my.op: this operation is not supported"),
        ("linalg.matmul", "linalg.mmt4d", "line 6, linalg.mmt4d: this operation is not supported"),
        ("%x: tensor<2x3xf32>", "%x: memref<2x3xf32>", "line 1: the type memref is not supported"),
        ("%x: tensor<2x3xf32>", "%x: tensor<*xf32>", r"line 1: the type tensor<\*xf32> is not supported"),
        ("%x: tensor<2x3xf32>", "%x: tensor<2x3xf16>", "'arg0' is f16, and a port must be f32"),
        ("%x: tensor<2x3xf32>", "%x: tensor<2x4xf32>", "line 6, linalg.matmul: an operand is tensor<2x4xf32>"),
        ("2x3xf32", "2x4xf32", "line 6, linalg.matmul: its operands disagree on the extent of loop 2"),
        ("2x3xf32", "99999x99999xf32", "more than 268,435,456 elements"),
        ("-> (j, i)", "-> (j + 1, i)", "line 7, linalg.generic: an index spans 1 to 2"),
        ("-> (j, i)", "-> (k, i)", "line 7: 'k' stands where one of the map's dimensions should be"),
        ("-> (i, j)", "-> (i + j, 0)", "line 7, linalg.generic: its results must share one map"),
        ("arith.negf %a", "arith.negf %nothing", "line 10, arith.negf: %nothing is not defined"),
        ("arith.negf %a", "arith.addi %a, %a", "line 10, arith.addi: it cannot take f32"),
        ("arith.negf %a", "arith.addf %a", "line 10, arith.addf: its operands or attributes are malformed"),
        ("%zero =", "%w =", "line 3, arith.constant: %w is defined twice"),
        (LITERAL, "dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]>", "line 2, arith.constant: its list does not have"),
        (LITERAL, 'dense<"0x0000803F0000803F">', "line 2, arith.constant: it holds 2 values for tensor<3x2xf32>"),
        (LITERAL, "dense_resource<__elided__>", "lacks the resource __elided__: its weights were left out"),
        ("0.0 : f32", "0.0 : f32 loc(", "line 3: .* where a bracket that is closed should be"),
        ("  return %z : tensor<2x2xf32>\n}\n", "", "line 13: the file ends where an operation should be"),
        ("  return %z : tensor<2x2xf32>", "", "line 1, func.func: it must return 1 values"),
        ("func.func @main", "func.func private @other", "needs a function `main`"),
        ("%c = arith.negf %a : f32", "%c = func.call @main(%x) : (tensor<2x3xf32>) -> f32", "make no tensors"),
        ("linalg.yield %c", "linalg.yield {a = " + "[" * 500 + "} %c", "line 11: brackets are nested more than 64"),
        (
            "%x: tensor<2x3xf32>",
            '%x: tensor<2x3xf32> {edgewright.element = "u8"}',
            "the edgewright.element of 'arg0' does not suit f32",
        ),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_file_is_refused_with_its_line_and_a_remedy(old, new, message):
    assert old in DENSE
    with pytest.raises(ModelError, match=f"^model.mlir.*{message}") as caught:
        source_of(DENSE.replace(old, new)).graph({})
    assert re.search("export it again|docs/linalg.md|export one", str(caught.value))


def test_endless_calls_and_expressions_are_refused():
    with pytest.raises(ModelError, match="nested too deeply"):
        source_of("func.func @main(%x: f32) -> f32 { %y = call @main(%x) : (f32) -> f32\n return %y : f32 }").graph({})
    chain = "\n".join(f"%v{n + 1} = math.sqrt %v{n} : f32" for n in range(250))
    with pytest.raises(ModelError, match="more than 200 operations deep"):
        source_of(f"func.func @main(%v0: f32) -> f32 {{ {chain}\n return %v250 : f32 }}").graph({})


def test_an_index_from_data_stays_inside_its_tensor():
    source = source_of(
        """func.func @main(%x: tensor<3xi32>, %at: index) -> i32 {
          %y = tensor.extract %x[%at] : tensor<3xi32>
          return %y : i32
        }"""
    )
    program = ew.compile(source, "c")
    assert [program.run(np.int32([5, 6, 7]), np.int64(at))[0] for at in (-(1 << 40), 1, 1 << 40)] == [5, 6, 7]


def test_a_row_written_at_a_place_from_data_can_be_added_to():
    source = source_of(
        """func.func @main(%x: tensor<3x2xi32>, %at: index, %y: tensor<3x2xi32>)
            -> tensor<3x2xi32> {
          %row = arith.constant dense<[7, 8]> : tensor<2xi32>
          %patched = tensor.insert_slice %row into %x[%at, 0] [1, 2] [1, 1] : tensor<2xi32> into tensor<3x2xi32>
          %sum = arith.addi %y, %patched : tensor<3x2xi32>
          return %sum : tensor<3x2xi32>
        }"""
    )
    x, y = np.zeros((3, 2), np.int32), np.int32([[0, 10], [20, 30], [40, 50]])
    np.testing.assert_array_equal(*ew.compile(source, "c").run(x, np.int64(1), y), [[0, 10], [27, 38], [40, 50]])


@pytest.mark.parametrize("count", [120, pytest.param(3000, marks=pytest.mark.slow)])
def test_damage_gives_a_message_or_a_valid_graph(count):
    flow = export(bound(from_proto(random_flow(1)), state={"next_a": "a"}), {}).decode()
    rng, refused = random.Random(count), 0
    for text in (DENSE, DENSE, flow) * (count // 3):
        words = re.findall(r"\s+|[%\w.]+|.", text)
        place = rng.choice([n for n, word in enumerate(words) if not word.isspace()])
        words[place] = rng.choice(["", "0", "-1", "9" * 30, rng.choice(words), words[place] * 2])
        try:
            source_of("".join(words)).graph({}).verify()
        except EdgewrightError as problem:
            assert "model.mlir" in str(problem)
            refused += 1
    assert refused > count // 2

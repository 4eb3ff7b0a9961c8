"""Exports are run by MLIR's own tools and imported again, beside TensorFlow Lite Micro and ONNX Runtime."""

import re
from dataclasses import dataclass

import numpy as np
import pytest
from onnx import TensorProto, helper

import edgewright as ew
from edgewright.checking.tflite_reference import trace
from edgewright.errors import ModelError, RunFault
from edgewright.exporting.linalg import export
from edgewright.frontends import load, tflite
from edgewright.frontends.bound import bound
from edgewright.frontends.linalg import is_linalg
from edgewright.frontends.onnx import from_proto
from edgewright.frontends.source import NOTHING, Source
from edgewright.frontends.switching import switched
from edgewright.ir import nn, scalar
from edgewright.ir.elements import Element, f32, i8, i32, i64
from edgewright.ir.graph import interface
from edgewright.ir.interpret import interpret
from edgewright.ir.kernel import Steps, assign, compute
from edgewright.ir.layers import layers
from edgewright.ir.tensors import Tensor
from edgewright.ir.traverse import reads
from support import onnx_models, tflite_models
from support.compiled import DIGITS, assert_same, module_of, onnx_runtime, shared
from support.mlir import REPRINTS, execute, mlir_opt, source_of
from support.onnx_flow import COLUMNS, ROWS, random_flow
from support.onnx_models import from_text

ROUNDINGS = ["floor", "zero", "half_up", "half_away", "half_even"]


@dataclass(frozen=True)
class Built(Source):
    build: object

    def inputs(self):
        return {}

    def graph(self, shapes, given=NOTHING):
        return self.build()


def ports(module):
    return [[(name, nn.operand_of(value)) for name, value in side] for side in interface(module)]


def assert_round_trip(source, inputs, wanted, form="canonical"):
    """MLIR runs the export, and Edgewright imports it, as it was written and as MLIR prints it."""
    content = export(source, {})
    for found, want in zip(execute(content, *inputs), wanted, strict=True):
        assert_same(found.view(want.dtype), want, "by MLIR")
    for text in content, mlir_opt(content, *REPRINTS[form]):
        assert is_linalg(text)
        module = source_of(text).graph({})
        assert ports(module) == ports(source.graph({}))
        for found, want in zip(interpret(module, *inputs), wanted, strict=True):
            assert_same(found, want, "imported again")
    return content


def seeds(quick, slow):
    return [
        pytest.param(n, list(REPRINTS)[n % 3], marks=[pytest.mark.slow] * (n >= quick)) for n in range(quick + slow)
    ]


@pytest.mark.parametrize("quantised", [True, False])
@pytest.mark.parametrize(("seed", "form"), seeds(2, 38))
def test_random_tflite_graphs(seed, form, quantised):
    pytest.importorskip("ai_edge_litert")
    content = tflite_models.random_graph(seed, quantised)
    source, inputs = tflite.from_bytes("model.tflite", content), tflite_models.random_inputs(content, seed)
    assert_round_trip(source, inputs, trace(source, inputs, [])[1], form)


@pytest.mark.parametrize(("seed", "form"), seeds(2, 28))
def test_random_float_onnx_graphs(seed, form):
    model = onnx_models.random_graph(seed, "float")
    inputs = onnx_models.random_inputs(model, seed)
    assert_round_trip(from_proto(model), inputs, onnx_runtime(model, *inputs), form)


@pytest.mark.parametrize(("seed", "form"), seeds(2, 28))
def test_random_branches_and_loops_keep_their_state(seed, form):
    model = random_flow(seed)
    content = export(bound(from_proto(model), state={"next_a": "a", "next_b": "b"}), {})
    program = ew.compile(source_of(mlir_opt(content, *REPRINTS[form])), "c")
    state = [np.zeros((ROWS, COLUMNS), np.int32)] * 2
    for call, x in enumerate(np.random.default_rng(seed).integers(0, 100, (3, ROWS, COLUMNS), np.int32)):
        wanted = onnx_runtime(model, x, *state)
        if call == 2:
            np.testing.assert_array_equal(execute(content, x, *state), wanted)
        np.testing.assert_array_equal(*program.run(x), wanted[0])
        state = wanted[1:]


WEIGHTS = np.random.default_rng(0).standard_normal(600).astype("f")
OPERATORS = {
    "recurrence": """(float[3,1,4] x) => (y, h, c) { y, h, c = LSTM<hidden_size=2>(x, w, r) }""",
    "groups and phases": """(float[1,4,3,3] x) => (y) {
        grouped = Conv<group=2, pads=[1,0,0,1]>(x, filters)
        y = ConvTranspose<strides=[2,2]>(grouped, filters) }""",
    "positions": """(int32[4,5] x, int64[3] at) => (picked, put, best, sorted, order) {
        inside = Mod(at, four)
        picked = Gather(x, inside)
        rows = Unsqueeze(inside, last)
        put = ScatterND<reduction="add">(x, rows, picked)
        best = ArgMax<axis=1, select_last_index=1>(x)
        sorted, order = TopK(x, two) }""",
    "other elements": """(uint8[6] x, float[6] f) => (wrapped, flags, float16[6] half, mirrored) {
        wrapped = Mul(x, x)
        flags = Greater(wrapped, x)
        half = Cast<to=10>(f)
        mirrored = Pad<mode="reflect">(f, pads) }""",
}


@pytest.mark.parametrize("name", OPERATORS)
def test_kernels_that_are_no_plain_windows(name):
    constants = {
        "w": WEIGHTS[:32].reshape(1, 8, 4), "r": WEIGHTS[32:48].reshape(1, 8, 2),
        "filters": WEIGHTS[:32].reshape(4, 2, 2, 2), "four": np.int64(4), "last": [-1], "two": [2], "pads": [2, 3],
    }  # fmt: skip
    model = from_text(
        OPERATORS[name], **{k: v for k, v in constants.items() if re.search(rf"\b{k}\b", OPERATORS[name])}
    )
    inputs = onnx_models.random_inputs(model, 1)
    wanted = onnx_runtime(model, *inputs)
    content = assert_round_trip(from_proto(model), inputs, wanted)
    for found, want in zip(ew.compile(source_of(content), "c").run(*inputs), wanted, strict=True):
        assert_same(found, want)


def test_every_rounding_rule_is_exact():
    """No runtime has all of these, so the evaluator, which defines them, gives the answers."""
    x, f = Tensor("in0", (64,), i32), Tensor("in1", (64,), f32)
    rng = np.random.default_rng(0)
    whole = np.concatenate([np.arange(-24, 24), [i32.lo, i32.hi], rng.integers(i32.lo, i32.hi, 14)]).astype(np.int32)
    real = np.float32([*np.arange(-28, 28) / 4, np.nan, np.inf, -np.inf, 2**31, -(2**31), 2**63, 1e30, 2**24 + 2])
    rules = [
        *(lambda i, how=how: scalar.shift(x[i], 2, how) for how in ROUNDINGS),
        *(lambda i, how=how: scalar.shift(x[i], i % 40, how) for how in ROUNDINGS),
        *(lambda i, how=how: scalar.divide(x[i], 6, how) for how in ROUNDINGS),
        *(lambda i, how=how, e=e: scalar.to_integer(f[i], how, e.lo, e.hi) for how in ROUNDINGS for e in (i8, i32)),
        *(lambda i, e=e: scalar.wrap(Element.named(e), x[i] * x[i] + i) for e in ("i1", "u1", "u4", "i16", "u32")),
        lambda i: x[i] % 7,
        lambda i: scalar.apply("clz", scalar.wrap(Element.named("u32"), x[i])),
        lambda i: scalar.to_integer(f[i], "zero", i64.lo, 1 << 62),
    ]
    out, i = Tensor("out", (len(rules), 64), i64), scalar.axis("i", 64)
    body = [assign([i], out, [n, i], rule(i)) for n, rule in enumerate(rules)]
    source = Built("rules", "", lambda: module_of(body, out, x, f))
    assert_round_trip(source, [whole, real], interpret(source.graph({}), whole, real))


def test_a_convolution_is_structured_and_can_be_tiled():
    program, content = ew.compile(DIGITS, "c"), export(load(DIGITS), {})
    x = onnx_models.random_array(np.random.default_rng(0), program.inputs[0].shape, program.inputs[0].dtype)
    assert {name.decode() for name in re.findall(rb"(?<== )([a-z]+)\.[a-z]", content)} <= {
        "linalg", "tensor", "arith", "math", "scf",
    }  # fmt: skip
    assert b'"reduction"' in content
    assert b"tensor.pad" in content
    assert b"tensor.extract " not in content
    schedule = b"""module attributes {transform.with_named_sequence} {
      transform.named_sequence @__transform_main(%root: !transform.any_op) {
        %all = transform.structured.match ops{["linalg.generic"]} in %root : (!transform.any_op) -> !transform.any_op
        %tiled, %loop = transform.structured.tile_using_for %all tile_sizes [3]
          : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
        transform.yield
      }
    }"""
    tiled = mlir_opt(content + schedule, "--transform-interpreter", "--mlir-print-local-scope")
    assert b"scf.for" in tiled
    np.testing.assert_array_equal(
        execute(tiled[len("module {") : tiled.rindex(b"  module attributes")], x), program.run(x)
    )


def test_names_are_kept_whatever_they_spell():
    name, node = 'x"\\41 \n %0 = stablehlo.add <é> {-# //', 'a "layer"\t)}'
    x, y = (helper.make_tensor_value_info(port, TensorProto.FLOAT, [3]) for port in (name, "名"))
    graph = helper.make_graph([helper.make_node("Relu", [name], ["名"], name=node)], "g", [x], [y])
    content = export(from_proto(helper.make_model(graph)), {})
    for text in content, *(mlir_opt(content, *options) for options in REPRINTS.values()):
        assert is_linalg(text)
        module = source_of(text).graph({})
        assert [port for side in interface(module) for port, _ in side] == [name, "名"]
        assert [nn.sources_of(layer) for layer in layers(module)] == [(node,)]


def test_an_output_keeps_its_varying_length():
    model, x = from_text("(int32[8] x) => (y) { y = NonZero(x) }"), np.int32([0, 3, 0, 0, 1, 0, 9, 0])
    program = ew.compile(source_of(export(from_proto(model), {})), "c")
    assert program.outputs == ew.compile(model, "c").outputs
    assert_same(*program.run(x), *onnx_runtime(model, x))


def test_a_fault_keeps_its_message():
    model = from_text(
        """(bool flag, float[2] x, float[3] other) => (y) { y = If(flag) <
            then_branch = a () => (float[2] z) { z = Neg(x) },
            else_branch = b () => (float[2] z) { z = Add(x, other) }> }"""
    )
    x, other, content = np.float32([1, 2]), np.zeros(3, "f"), export(from_proto(model), {})
    assert_same(*execute(content, np.array(True), x, other), -x)
    module = source_of(mlir_opt(content, *REPRINTS["canonical"])).graph({})
    assert_same(*interpret(module, np.array(True), x, other), -x)
    with pytest.raises(RunFault, match="do not broadcast"):
        interpret(module, np.array(False), x, other)


def test_four_bit_weights_stay_so():
    x, out = Tensor("in0", (16,), i8), Tensor("out", (16,), i32)
    signed, unsigned = (Tensor.holding("w", np.arange(16) + e.lo, e) for e in map(Element.named, ("i4", "u4")))
    source = Built("m", "", lambda: module_of([compute(out, lambda i: x[i] * signed[i] + unsigned[i])], out, x))
    given = np.arange(-100, 124, 14, dtype=np.int8)
    content = assert_round_trip(source, [given], [np.int32(given * np.arange(-8, 8) + np.arange(16))])
    (layer,) = layers(source_of(content).graph({}))
    assert {access.attr.element.name for access in reads(layer.body[0].value)} == {"i8", "i4", "u4"}


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (DIGITS, "cv32e40p"),
        (DIGITS, "pulp-ne16"),
        *(
            pytest.param(f"models/{name}_int8.tflite", target, marks=pytest.mark.slow)
            for name in ("kws", "ic")
            for target in ("cv32e40p", "pulp-ne16")
        ),
    ],
    ids=lambda value: str(value).rpartition("/")[2],
)
def test_an_int8_model_keeps_its_speed(model, target):
    model = model if model == DIGITS else shared(model)
    content = mlir_opt(export(load(model), {}), *REPRINTS["canonical"])
    original, again = ew.compile(model, target), ew.compile(source_of(content), target)
    x = onnx_models.random_array(np.random.default_rng(0), original.inputs[0].shape, original.inputs[0].dtype)
    np.testing.assert_array_equal(again.run(x), original.run(x))
    before, after = original.profile(x), again.profile(x)
    assert after.cycles <= 1.01 * before.cycles
    summing = [[(layer.sources, layer.macs, layer.unit) for layer in p.layers if layer.macs] for p in (before, after)]
    assert summing[0] == summing[1] != []


def test_what_has_no_form_is_refused_by_its_layer():
    x, out, step = Tensor("in0", (4,), i8), Tensor("out", (4,), i8), scalar.axis("t", 4)

    def build():
        module = module_of([Steps(step, (compute(out, lambda i: x[i]),), start=scalar.const(1), count=2)], out, x)
        next(layers(module)).record(sources=("walker",))
        return module

    with pytest.raises(ModelError, match="m cannot be exported: in the layer 'walker', its steps are a window"):
        export(Built("m", "", build), {})


def test_levels_are_refused():
    with pytest.raises(ModelError, match="has levels"):
        export(Built("m", "", lambda: switched([load(DIGITS).graph({}) for _ in range(2)])), {})

"""Pins take effect and leave the results alone, or are refused with the reason."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import edgewright as ew
from edgewright.cli.jobs import job_of
from edgewright.frontends import tflite
from edgewright.ir.interpret import interpret
from edgewright.steering.schedules import as_schedule
from support.compiled import DIGITS, assert_same, cli, onnx_runtime
from support.networks import choices, convolutions, reference
from support.onnx_models import from_text, random_inputs

NETWORK = convolutions((1, 9, 7, 16), (20, 3, 1), (16, 1, 1))
SOURCE = tflite.from_bytes("model.tflite", NETWORK)


def exact(target, schedule, **options):
    (inputs, wanted), program = reference(NETWORK), ew.compile(SOURCE, target, schedule=schedule, **options)
    assert_same(program.run(*inputs)[0], wanted[0])
    return program


def code(program, folder):
    program.save(folder)
    return (folder / "model.c").read_text("utf-8")


@pytest.mark.parametrize(
    ("target", "pins", "told"),
    [
        ("pulp-ne16", {"unit": "cores"}, "the cores, in l1"),
        ("pulp-ne16", {"unit": "ne16", "tiles": {"y": 3, "x": 7, "k": 20}}, "ne16 .* 3 tiles of .*3 y"),
        ("pulp-ne16", {"unit": "ne16", "layout": "gathered"}, "ne16 .*gathered by the cores"),
        ("pulp", {"tiles": {"y": 4, "k": 8}, "order": ["k", "x", "y"]}, "tiles of 8 k by \\d x by 4 y"),
        ("pulp", {"method": "plain", "layout": "direct"}, "plain arithmetic, input read in place"),
        ("vta", {"unit": "cores"}, "the cores"),
        ("cv32e40p", {"method": "cv.sdotsp.h"}, "cv.sdotsp.h"),
        ("cv32e40p", {"method": "winograd"}, "Winograd"),
        ("rv32imc", {"layout": "direct"}, "input read in place"),
        ("host", {"layout": "gathered", "tiles": {"y": 2}}, "windows gathered"),
    ],
)
def test_a_pin_takes_effect(target, pins, told):
    lines = exact(target, {0: pins}).profile().layers[0].chosen
    assert any(re.search(told, line) for line in lines if not line.startswith("pinned"))


def test_loops_are_tiled_and_ordered_as_pinned_on_a_core(tmp_path):
    pins = {"tiles": {"y": 3, "k": 8}, "order": ["k", "x", "y"], "block": (1, 2), "layout": "direct"}
    first = re.search(r"void layer_0.*?\n\}", code(exact("rv32imc", {0: pins}), tmp_path), re.DOTALL)[0]
    loops = re.findall(r"for \(int32_t (\w+) = 0; \w+ < (\d+)", first)
    assert loops[:5] == [("tile_k", "2"), ("tile_y", "3"), ("k", "4"), ("x", "7"), ("y", "3")]


def test_a_result_is_kept_in_the_pinned_memory(tmp_path):
    near, far = (code(exact("pulp", {0: {"memory": memory}}), tmp_path) for memory in ("l1", "l2"))
    assert "AFTER_LAYER(0, ((char *)model_memory_l1" in near and "AFTER_LAYER(0, ((char *)arena" in far


LOOPS = st.sampled_from(["y", "x", "k"])


@settings(max_examples=12)
@given(st.dictionaries(LOOPS, st.integers(1, 7)), st.lists(LOOPS, unique=True), st.sampled_from(["c", "cv32e40p"]))
def test_any_tiles_in_any_order_evaluate_as_the_runtime_runs_them(tiles, order, target):
    inputs, wanted = reference(NETWORK)
    module = ew.opt(SOURCE, target, until="map", schedule={"*": {"tiles": tiles, "order": order}}).module
    assert_same(interpret(module, *inputs)[0], wanted[0])


CHAIN = from_text(
    "(float[8,8] x) => (float[] y, float[] z) { h = MatMul(x, w) r = Relu(h) y = Tanh(r) z = Neg(r) }",
    w=np.eye(8, dtype="f"),
)
for node in CHAIN.graph.node:
    node.name = node.op_type.lower()


def test_fusion_can_be_forbidden_and_demanded():
    def names(**fusing):
        program = ew.compile(CHAIN, "c", schedule={name: {"fuse": fuses} for name, fuses in fusing.items()})
        inputs = random_inputs(CHAIN, 0)
        assert_same(program.run(*inputs)[0], onnx_runtime(CHAIN, *inputs)[0])
        return sorted(layer.sources for layer in program.profile().layers)

    assert names(relu=True) == [["matmul", "relu"], ["neg"], ["tanh"]]
    assert names(relu=False) == [["matmul"], ["neg"], ["relu"], ["tanh"]]
    with pytest.raises(ew.EdgewrightError, match=r"schedule of 'tanh' is refused: .* needed elsewhere too"):
        names(tanh=True)


SUMMING = from_text("(float[8,8] x) => (float[] y) { y = CumSum(x, along) }", along=np.array(0))
FLOATS = from_text("(float[64,64] x) => (float[] y) { y = MatMul(x, w) }", w=np.eye(64, dtype="f"))
LARGE = tflite.from_bytes("model.tflite", convolutions((1, 64, 64, 32), (32, 3, 1), (8, 1, 1)))


@pytest.mark.parametrize(
    ("model", "target", "schedule", "message"),
    [
        (SOURCE, "pulp", {0: {"tiles": {"c": 4}}}, "c is folded into each result.* would change them"),
        (SOURCE, "c", {0: {"order": ["ky", "y"]}}, "ky is folded into each result"),
        (SUMMING, "c", {0: {"order": ["i1", "t"]}}, "each step of t needs the one before"),
        (LARGE, "pulp", {0: {"tiles": {"y": 64, "x": 64, "k": 32}}}, r"is refused: on cores?, .*\bl1\b"),
        (LARGE, "pulp", {0: {"memory": "l1"}}, "would reach byte 131,072 of l1"),
        (SOURCE, "pulp", {1: {"memory": "l1"}}, "its result is the caller's"),
        (FLOATS, "vta", {0: {"unit": "vta"}}, "vta cannot run it: .*floating point"),
        (SOURCE, "pulp", {0: {"unit": "dma"}}, "no command that sums products"),
        (SOURCE, "examples/approximate_chip.py", {0: {"unit": "nobody"}}, "has no unit 'nobody': it has core"),
        (FLOATS, "cv32e40p", {0: {"method": "cv.sdotsp.b"}}, "it multiplies i8, not f32; its methods are .*plain"),
        (SOURCE, "cv32e40p", {0: {"method": "cv.sdotsp.b", "layout": "direct"}}, "its input cannot be direct"),
        (SOURCE, "rv32imc", {0: {"block": (9, 9)}}, "needs more registers"),
        (SOURCE, "c", {0: {"tiles": {"y": 10}}}, "y has 9 points"),
        (SOURCE, "c", {0: {"tiles": {"h": 1}}}, "no loop 'h'; its loops are y=9 x=7 k=20; ky=3 kx=3 c=16 folded"),
        (SOURCE, "c", {0: {"order": ["y", 0]}}, "names one loop twice"),
        (SOURCE, "c", {5: {"order": ["y"]}}, "the layers are 0 to 1"),
        (CHAIN, "c", {"rellu": {"fuse": False}}, "no layer is called that. Did you mean 'relu'"),
        (SOURCE, "c", {0: {"tile": {"y": 1}}}, "Did you mean tiles"),
        (SOURCE, "c", {0: {"tiles": {"y": 0}}}, "tiles is positive sizes by loop"),
        (SOURCE, "c", {0: {"fuse": False}}, "name layer 0 to pin its fusion"),
        (SOURCE, "c", [1], "a schedule is a transform script's path"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_an_illegal_schedule_is_refused_with_the_reason(model, target, schedule, message):
    with pytest.raises(ew.EdgewrightError, match=message):
        ew.opt(model, target, until="allocate", schedule=schedule)


SCRIPT = """\
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%model: !transform.any_op {transform.readonly}) {
    %first = transform.structured.match attributes {layer = 0} in %model : (!transform.any_op) -> !transform.any_op
    %tiled, %loops:2 = transform.structured.tile_using_for %first tile_sizes [4, 0, 8]
      : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op)
    %turned = transform.structured.interchange %tiled iterator_interchange = [2, 0, 1]
      : (!transform.any_op) -> !transform.any_op
    %cores = transform.param.constant "cores" -> !transform.any_param
    transform.annotate %turned "unit" = %cores : !transform.any_op, !transform.any_param
    transform.yield
  }
}
"""


@pytest.mark.slow
def test_a_script_is_the_same_schedule(tmp_path):
    (script := tmp_path / "schedule.mlir").write_text(SCRIPT)
    pins = {"tiles": {"y": 4, "k": 8}, "order": ["k", "y", "x"], "unit": "cores"}
    assert choices(exact("pulp-ne16", script).profile()) == choices(exact("pulp-ne16", {0: pins}).profile())
    assert "pinned: unit=" in cli("run", DIGITS, "-t", "c", "--schedule", script, "--why").stdout


def test_pins_on_the_command_line_are_the_same_schedule():
    pins = ["a:0:tiles=y=4,1=8", "2:order=k, y", "*:block=4x2", "b:fuse=false", "b:unit=core"]
    wanted = {"a:0": {"tiles": {"y": 4, 1: 8}}, 2: {"order": ["k", "y"]}, "*": {"block": (4, 2)}, "b": {"fuse": False}}
    assert job_of(DIGITS, "c", pins=pins).goals.schedule == (
        *as_schedule(wanted),
        *as_schedule({"b": {"unit": "core"}}),
    )
    for wrong, message in ("conv", "a layer, a pin and a value"), ("conv:tile=4", "Did you mean tiles"):
        with pytest.raises(ew.EdgewrightError, match=message):
            job_of(DIGITS, "c", pins=[wrong])


@pytest.mark.parametrize("flags", [[], ["--mlir-print-op-generic"]])
def test_mlir_accepts_the_script_and_we_read_what_it_prints(tmp_path, flags):
    if not (tool := shutil.which("mlir-opt-19")):
        pytest.skip("needs mlir-opt-19")
    (ours := tmp_path / "ours.mlir").write_text(SCRIPT)
    subprocess.run([tool, ours, *flags, "-o", tmp_path / "theirs.mlir"], check=True)
    assert as_schedule(tmp_path / "theirs.mlir") == as_schedule(ours)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("structured.interchange", "structured.vectorize", r"schedule.mlir:6: .*transform.structured.vectorize"),
        ("layer = 0", "name = 0", "a match takes one attribute"),
        ("interchange %tiled", "interchange %loops#0", "not a loop"),
        ('"unit"', '"colour"', "has no pin 'colour'"),
        (SCRIPT, "", "it pins nothing"),
    ],
    ids=range(5),
)
def test_a_mistake_in_a_script_is_named(tmp_path, old, new, message):
    (script := tmp_path / "schedule.mlir").write_text(SCRIPT.replace(old, new))
    with pytest.raises(ew.EdgewrightError, match=message):
        as_schedule(script)

"""Branches, loops, faults and state, in compiled code."""

import shutil
import subprocess

import numpy as np
import onnx
import pytest

import edgewright as ew
from support.compiled import assert_same, onnx_runtime
from support.onnx_models import from_text

RNG = np.random.default_rng(0)


def weights(*shape):
    return (RNG.standard_normal(shape) / np.sqrt(shape[0])).astype(np.float32)


def early_exit():
    return from_text(
        """(float[1,32] x) => (float[1,4] y) {
            first = MatMul(x, small)
            best = ReduceMax<keepdims=0>(first)
            sure = Greater(best, one)
            y = If(sure)<
                then_branch = done () => (float[1,4] a) { a = Identity(first) },
                else_branch = more () => (float[1,4] b) { wide = MatMul(x, up)  on = Relu(wide)  b = MatMul(on, down) }>
        }""",
        small=np.eye(32, 4, dtype=np.float32),
        one=np.float32(1),
        up=weights(32, 256),
        down=weights(256, 4),
    )


@pytest.mark.parametrize("target", ["host", "rv32imfc", "cortex-m4"])
def test_an_early_exit_skips_the_work(target):
    model = early_exit()
    program, easy, hard = ew.compile(model, target), np.full((1, 32), 2, "f"), np.full((1, 32), 0.5, "f")
    for x in easy, hard:
        assert_same(*program.run(x), *onnx_runtime(model, x))
    quick, slow = (program.profile(x).to_dict() for x in (easy, hard))
    assert (quick["macs"], slow["macs"]) == (32 * 4, 32 * 4 + 32 * 256 + 256 * 4)
    if target != "host":
        assert quick["cycles"] * 20 < slow["cycles"] == sum(layer["cycles"] for layer in slow["layers"])


def test_the_sides_of_a_branch_share_memory():
    side = "{0} () => (float[1,4] {0}_y) {{ {0}_wide = MatMul(x, {0}_up)  {0}_y = MatMul({0}_wide, down) }}"
    text = f"(bool c, float[1,4] x) => (float[1,4] y) {{ y = If(c)<then_branch={side.format('a')}, "
    text += f"else_branch={side.format('b')}> }}"
    model = from_text(text, a_up=weights(4, 4096), b_up=weights(4, 4096), down=weights(4096, 4))
    assert 4 * 4096 <= ew.compile(model, "c")._artifact.arena_bytes < 4 * 4096 * 1.1


ILL_SHAPED = """(bool c, float[2,3] x, float[2,3] old) => (float[2,3] y, float[2,3] new) {
    new = Add(old, x)
    y = If(c)<then_branch = a () => (float[2,3] p) { p = Neg(new) },
              else_branch = b () => (float[2,3] q) { q = MatMul(x, x) }>
}"""


@pytest.mark.parametrize("target", ["host", "rv32imfc", "cortex-m4"])
def test_an_ill_shaped_side_is_a_warning_and_a_fault_that_leaves_the_state(target):
    with pytest.warns(UserWarning, match=r"false side of 'if_1'.*MatMul"):
        program = ew.compile(from_text(ILL_SHAPED), target, state={"new": "old"})
    x = np.ones((2, 3), "f")
    assert (program.run(True, x)[0] == -1).all()
    with pytest.raises(ew.EdgewrightError, match=r"fault 1.*MatMul"):
        program.run(False, x)
    assert (program.run(True, x)[0] == -2).all()


def test_an_ill_shaped_side_that_is_always_taken_is_refused():
    with pytest.raises(ew.EdgewrightError, match="MatMul"):
        ew.compile(from_text(ILL_SHAPED), constants={"c": False})


@pytest.mark.skipif(shutil.which("gcc") is None, reason="needs gcc")
def test_c_callers_get_named_faults_and_state_of_their_own(tmp_path):
    with pytest.warns(UserWarning):
        ew.compile(from_text(ILL_SHAPED), "c", state={"new": "old"}).save(tmp_path)
    (tmp_path / "main.c").write_text("""#include "model.h"
        static unsigned char one[MODEL_STATE_BYTES] __attribute__((aligned(64)));
        static unsigned char two[MODEL_STATE_BYTES] __attribute__((aligned(64)));
        static unsigned char arena[MODEL_ARENA_BYTES] __attribute__((aligned(64)));
        int main(void) {
          const uint8_t yes = 1, no = 0;
          float x[6] = {1}, y[6];
          model_init(one), model_init(two);
          if (model_run(one, arena, &yes, x, y) || model_run(one, arena, &yes, x, y) || y[0] != -2) return 1;
          if (model_run(two, arena, &yes, x, y) || y[0] != -1) return 2;
          if (model_run(one, arena, &no, x, y) != MODEL_FAULT_IF_1) return 3;
          model_reset(one);
          return model_run(one, arena, &yes, x, y) || y[0] != -1;
        }
    """)
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsanitize=address,undefined"]
    subprocess.run(["gcc", *flags, "main.c", "model.c", "model_weights.c"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "a.out"], check=True)


def recurrence(operator, gates, steps):
    text = f"(float[{steps},1,8] x) => (float[{steps},1,1,8] y) {{ y = {operator}<hidden_size=8>(x, w, r) }}"
    return from_text(text, w=weights(8, gates * 8).T[None], r=weights(8, gates * 8).T[None])


@pytest.mark.parametrize(("operator", "gates"), [("LSTM", 4), ("GRU", 3), ("RNN", 1)])
def test_a_recurrence_is_a_loop(operator, gates):
    model, x = recurrence(operator, gates, 1000), weights(8, 1, 1000).T * 3
    program = ew.compile(model, "rv32imfc")
    assert_same(*program.run(x), *onnx_runtime(model, x))
    assert (
        program._artifact.flash_bytes
        < 1.2 * ew.compile(recurrence(operator, gates, 50), "rv32imfc")._artifact.flash_bytes
    )


def test_a_scan_writes_each_row_in_place():
    def cycles(steps):
        text = f"""(float[4] first, float[{steps},4] x) => (float[4] last, float[{steps},4] all) {{
            last, all = Scan(first, x)<num_scan_inputs=1, body = step (float[4] a, float[4] b) => (c, d) {{
                c = Add(a, b)  d = Neg(c) }}> }}"""
        return ew.compile(from_text(text), "rv32imfc").profile().cycles

    assert cycles(1000) < 10.5 * cycles(100)


def test_work_before_a_loop_stays_outside_it():
    text = """(float[1,64] x, int64 rounds) => (float[1,64] y) {
        once = MatMul(x, w)
        y = Loop(rounds, , x)<body = step (int64 n, bool go, float[1,64] a) => (bool on, float[1,64] b) {
            on = Identity(go)  scaled = Mul(once, two)  b = Add(a, scaled) }>
    }"""
    program = ew.compile(from_text(text, w=weights(64, 64), two=np.float32(2)))
    assert program.profile(weights(1, 64), 10).macs == 64 * 64


def test_branches_nested_too_deeply_are_refused():
    graph = onnx.helper.make_graph([], "leaf", [], [onnx.ValueInfoProto(name="x")])
    model = from_text("(bool c, float[1] x) => (float[1] y) { y = Identity(x) }")
    leaf = onnx.GraphProto.FromString(graph.SerializeToString())
    place = model.graph.node[0]
    for _ in range(31):
        place.op_type, place.input[:] = "If", ["c"]
        place.attribute.append(onnx.helper.make_attribute("else_branch", leaf))
        inner = place.attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
        inner.output.add(name=f"{place.output[0]}_")
        place = inner.node.add(op_type="Neg", input=["x"], output=[inner.output[0].name])
    assert ew.compile(model).run(True, [2.0]) == [-2.0]
    place.op_type, place.domain = "Deeper", "local"
    body = [onnx.helper.make_node("Deeper", ["a"], ["b"], domain="local")]
    model.functions.append(onnx.helper.make_function("local", "Deeper", ["a"], ["b"], body, model.opset_import))
    with pytest.raises(ew.EdgewrightError, match="nested more than 32 deep"):
        ew.compile(model)


COUNTER = "(float[2] x, float[2] old) => (float[2] y, float[2] new) { new = Add(old, x)  y = Mul(new, new) }"


@pytest.mark.parametrize("target", ["host", "rv32imc", "pulp", "cortex-m4"])
def test_state_carries_over_until_a_reset_and_a_profile_leaves_it(target):
    program = ew.compile(from_text(COUNTER), target, state={"new": "old"})
    assert [[info.name for info in side] for side in (program.inputs, program.outputs)] == [["x"], ["y"]]
    assert [program.run([1, 2])[0].tolist() for _ in range(2)] == [[1, 4], [4, 16]]
    program.profile()
    assert program.run([1, 2])[0].tolist() == [9, 36]
    program.reset()
    assert program.run([1, 2])[0].tolist() == [1, 4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"state": {"old": "new"}}, "'old' is not an output"),
        ({"state": {"new": "older"}}, "'older' is not an input"),
        ({"state": {"new": "old", "y": "old"}}, "two outputs"),
        ({"state": {"new": "old", "y": "x"}}, "every output"),
        ({"state": ["new"]}, "state maps"),
        ({"constants": {"z": 1}}, "'z'.*'x', 'old'"),
        ({"constants": {"x": [1, 2, 3]}}, r"shape \(3,\)"),
        ({"constants": {"x": "one"}}, "must be a number"),
        ({"example_inputs": (1,)}, "for a PyTorch module"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(ew.EdgewrightError, match=message):
        ew.compile(from_text(COUNTER), **options)


def test_an_input_that_decides_a_shape_is_asked_for():
    model = from_text("(float[6] x, int64[2] to) => (float[?,?] y) { y = Reshape(x, to) }")
    with pytest.raises(ew.NeedsConstant, match="--constant to=") as need:
        ew.compile(model)
    assert need.value.inputs == ("to",)
    program = ew.compile(model, constants={"to": [3, 2]})
    assert [info.name for info in program.inputs] == ["x"] and program.outputs[0].shape == (3, 2)


def test_a_shape_that_data_decides_is_not_asked_for():
    model = from_text("(float[60] x) => (float[?] y) { n = ArgMax(x)  y = Expand(one, n) }", one=np.ones(1, "f"))
    with pytest.raises(ew.EdgewrightError, match="Expand") as refusal:
        ew.compile(model)
    assert not isinstance(refusal.value, ew.NeedsConstant)

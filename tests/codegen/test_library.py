"""The generated C, as a firmware engineer gets it: built by other compilers, under their strictest settings."""

import os
import re
import subprocess

import numpy as np
import onnx
import pytest

import edgewright as ew
from support import onnx_models, tflite_models
from support.compiled import DIGITS, assert_same, cli
from support.gcc import STRICT, run_with_gcc, tool
from support.onnx_models import Writer, random_array


@pytest.mark.parametrize(("target", "standard"), [("c", ["-std=c99", "-pedantic"]), ("host", [])])
@pytest.mark.parametrize("seed", [pytest.param(n, marks=[pytest.mark.slow] * (n >= 2)) for n in range(24)])
def test_random_graphs_are_clean_under_the_sanitizers(tmp_path, seed, target, standard):
    path = tmp_path / "model"
    if seed % 3:
        path.write_bytes(tflite_models.random_graph(seed, quantised=seed % 3 == 1))
        inputs = tflite_models.random_inputs(path.read_bytes(), seed)
    else:
        onnx.save(model := onnx_models.random_graph(seed, "qdq"), path)
        inputs = onnx_models.random_inputs(model, seed)
    program = ew.compile(path, target)
    for found, wanted in zip(
        run_with_gcc(program, tmp_path, inputs, STRICT + standard), program.run(*inputs), strict=True
    ):
        assert_same(found, wanted)


AWKWARD = [
    "int", "state", "arena", "a.b", "a/b", "A_B", "*/ #error", "x\\", "??/", "9", "größe", "名", "layer_0", "model_run",
    "int8_t", "class", "EW_MIN", "NULL", "a\nb", "_", "float1", "float", "x" * 300, "model_weights_0_0", "memcpy",
]  # fmt: skip


def test_any_name_is_safe_in_c_and_cpp(tmp_path):
    w = Writer()
    inputs = [w.input(name, (3,)) for name in AWKWARD]
    model = w.model(w.node("Sum", *inputs))
    model.graph.node[0].name = model.graph.node[0].output[0] = model.graph.output[0].name = "/* int */ out\\"
    program, values = (
        ew.compile(model, "c"),
        [np.full(3, 1 << n, "f4") for n in range(len(AWKWARD) - 1)] + [np.zeros(3, "f4")],
    )
    assert [info.name for info in program.inputs] == AWKWARD
    (found,) = run_with_gcc(program, tmp_path, values, [*STRICT, "-std=c99", "-pedantic"])
    assert found.tolist() == program.run(**dict(zip(AWKWARD, values)))[0].tolist() == [(1 << len(AWKWARD) - 1) - 1] * 3
    subprocess.run([tool("g++"), "-fsyntax-only", "-Wall", "-Werror", "-x", "c++", tmp_path / "model.h"], check=True)


def test_infinite_and_missing_weights_survive(tmp_path):
    w = Writer()
    weights = np.array([np.inf, -np.inf, np.nan, 1e-45, -0.0, 3.4e38], "f4")
    program = ew.compile(w.model(w.node("Mul", w.input("x", (6,)), weights)), "c")
    assert_same(
        run_with_gcc(program, tmp_path, [np.ones(6, "f4")], [*STRICT, "-std=c99", "-pedantic"])[0], weights, relative=0
    )


def test_large_weights_are_printed_as_strings_with_every_byte_intact(tmp_path):
    weights = np.tile(np.frombuffer(bytes(range(256)) + b'??/\\"\x0017', np.int8), 300)
    w = Writer()
    program = ew.compile(w.model(w.node("Sub", w.input("x", weights.shape, np.int8), weights)))
    (found,) = run_with_gcc(program, tmp_path, [np.zeros_like(weights)], [*STRICT, "-trigraphs"])
    assert_same(found, -weights)
    assert "char bytes[" in (tmp_path / "model_weights.c").read_text()


def test_the_last_row_of_an_embedding_is_read_without_straying(tmp_path):
    w, table = Writer(), random_array(np.random.default_rng(0), (6, 19))
    program = ew.compile(w.model(w.node("Gather", table, w.input("x", (2,), np.int64))))
    assert_same(run_with_gcc(program, tmp_path, [np.array([5, 0])], STRICT)[0], table[[5, 0]], relative=0)


def test_two_libraries_link_into_one_program_with_hooks_and_a_section(tmp_path):
    for name in "first", "second":
        ew.compile(DIGITS, "c", name=name).save(tmp_path)
    (tmp_path / "user.c").write_text("""
        static int seen;
        #define FIRST_BEFORE_LAYER(layer) (seen += (layer) == seen)
        #include "first.c"
        #include "second.h"
        static char arena[FIRST_ARENA_BYTES] __attribute__((aligned(64)));
        int main(void) {
          int8_t x[64] = {0}, a[10], b[10];
          return first_run(0, arena, x, a) || second_run(0, arena, x, b) || a[3] != b[3] || seen != FIRST_LAYERS;
        }""")
    section = '-DSECOND_WEIGHTS_SECTION=__attribute__((section(".external")))'
    subprocess.run(
        [tool("gcc"), section, "user.c", "first_weights.c", "second.c", "second_weights.c"], cwd=tmp_path, check=True
    )
    subprocess.run([tmp_path / "a.out"], check=True)
    assert b".external" in (tmp_path / "a.out").read_bytes()


@pytest.mark.parametrize("target", [pytest.param("host", marks=pytest.mark.slow), "cv32e40p"])
def test_the_same_input_gives_the_same_bytes(tmp_path, target):
    built = []
    for run in "12":
        folder = tmp_path / run
        cli(
            "compile",
            DIGITS,
            "-t",
            target,
            "-o",
            folder / "out",
            env={**os.environ, "EDGEWRIGHT_CACHE": str(folder), "PYTHONHASHSEED": run},
        )
        built.append({path.name: path.read_bytes() for path in (folder / "out").rglob("*.*")})
    assert built[0] == built[1]
    assert {"model.h", "model.c"} <= set(built[0])


def test_layers_of_one_shape_share_a_function(tmp_path):
    w, rng = Writer(), np.random.default_rng(0)
    y = w.input("x", (4, 24))
    for _ in range(5):
        y = w.node("Relu", w.node("MatMul", y, random_array(rng, (24, 24))))
    ew.compile(w.model(y), "rv32imfc").save(tmp_path)
    code = (tmp_path / "model.c").read_text()
    assert (code.count("EW_LAYER static"), code.count("  layer_0(")) == (1, 5)
    assert "matmul_8 + relu_9: f32[4,24] -> f32[4,24]" in code


def test_the_header_states_scales_and_enough_stack(tmp_path):
    program = ew.compile(DIGITS, "cv32e40p")
    program.save(tmp_path)
    macros = dict(re.findall(r"#define MODEL_(\w+) \(?([-\w.]+)", (tmp_path / "model.h").read_text()))
    (x,), prefix = program.inputs, program.inputs[0].name.upper()
    assert np.float32(macros[f"{prefix}_SCALE"][:-1]) == x.scale and int(macros[f"{prefix}_ZERO_POINT"]) == x.zero_point
    measured = program.profile().ram_bytes - program._artifact.static_bytes
    assert 64 < measured <= int(macros["STACK_BYTES"]) < measured + 256


def test_a_long_elementwise_chain_stays_within_every_nesting_limit():
    w = Writer()
    y = w.input("x", (5,))
    for _ in range(700):
        y = w.node("Add", y, np.float32(1))
    assert ew.compile(w.model(y), "c").run(np.zeros(5, "f4"))[0].tolist() == [700] * 5

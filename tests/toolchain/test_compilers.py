"""Building with the user's own C compiler."""

import functools
import shutil
import sys

import numpy as np
import pytest

import edgewright as ew
from edgewright.inputs import random_inputs
from support.compiled import DIGITS, shared
from support.onnx_models import Live, single_node

RISCV_GCC, ARM_GCC = "riscv64-unknown-elf-gcc", "arm-none-eabi-gcc"


def installed(command):
    if shutil.which(command) is None:
        pytest.skip(f"needs {command}")
    return command


def script(path, text):
    if sys.platform == "win32":
        pytest.skip("needs a shell script")
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return f"'{path}'"


@functools.cache
def digits():
    program = ew.compile(DIGITS, "c")
    inputs = random_inputs(program.inputs)
    return inputs, program.run(*inputs)[0]


@pytest.mark.parametrize(
    ("target", "cc"),
    [
        ("host", "gcc"),
        ("c", "clang"),
        ("cv32e40p", RISCV_GCC),
        ("pulp", RISCV_GCC),
        ("rv32imc", "clang"),
        ("cortex-m4", ARM_GCC),
        *(pytest.param(target, RISCV_GCC, marks=pytest.mark.slow) for target in ("rv32imfc", "pulp-ne16", "vta")),
        *(pytest.param(target, "clang", marks=pytest.mark.slow) for target in ("host", "pulp-ne16", "cortex-m4")),
    ],
)
def test_results_are_the_same_and_the_stack_is_bounded(target, cc):
    program, (inputs, wanted) = ew.compile(DIGITS, target, cc=installed(cc)), digits()
    np.testing.assert_array_equal(program.run(*inputs)[0], wanted)
    assert program.profile().ram_bytes - program._artifact.static_bytes <= program._artifact.stack_bytes > 0


@pytest.mark.slow
@pytest.mark.parametrize("target", ["rv32imc", "cv32e40p"])
@pytest.mark.parametrize("name", ["kws", "ic", "vww", "ad"])
def test_gcc_is_exact_and_near_our_own_compiler_on_mlperf_tiny(name, target):
    path = shared(f"models/{name}_int8.tflite")
    theirs, recorded = ew.compile(path, target, cc=installed(RISCV_GCC)), np.load(path.with_suffix(".expected.npz"))
    for x, y in zip(recorded["in0"], recorded["out0"]):
        np.testing.assert_array_equal(theirs.run(x)[0], y)
    assert theirs.profile().instructions <= 1.2 * ew.compile(path, target).profile().instructions


def test_soft_square_roots_need_no_c_library():
    rng = np.random.default_rng(0)
    bits = np.concatenate([rng.integers(0, 1 << 32, 4000), rng.integers(0, 1 << 23, 500), np.arange(512) << 23])
    x = np.concatenate([bits, np.arange(1, 512) * (1 << 23) - 1]).astype("u4").view("f4")
    program = ew.compile(single_node("Sqrt", Live(x.shape)), "rv32imc", cc=installed(RISCV_GCC))
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(program.run(x)[0], np.sqrt(x))


def test_the_users_options_win_and_a_changed_compiler_is_run_again(tmp_path):
    model, log, instructions = single_node("Relu", Live((50,))), tmp_path / "log", []
    for level in "-O0", "-O2":
        cc = script(tmp_path / "my cc", f'echo "$@" >> "{log}"; exec {installed(RISCV_GCC)} "$@" {level}')
        instructions.append(ew.compile(model, "rv32imfc", cc=cc, objective="size").profile().instructions)
    assert "-Os" in log.read_text().split()
    assert (
        instructions[1]
        < instructions[0]
        == ew.compile(model, "rv32imfc", cc=f"{RISCV_GCC} -O0", objective="size").profile().instructions
    )


@pytest.mark.parametrize(
    ("cc", "problem"),
    [
        ("no-such-cc -O2", "cannot find .*no-such-cc"),
        ("", "cannot find"),
        ("gcc '", "cannot split"),
        (["gcc"], "cc is a"),
    ],
)
def test_a_wrong_command_is_refused(cc, problem):
    with pytest.raises(ew.EdgewrightError, match=problem):
        ew.compile(DIGITS, "c", cc=cc)


@pytest.mark.parametrize(
    ("text", "target", "problem"),
    [
        ("echo hello", "c", "neither GCC nor Clang"),
        ("echo broken >&2; exit 3", "c", "(?s)does not run as GCC or Clang would.*broken"),
        ("echo '#define __GNUC__ 12'", "rv32imc", "does not build for 32-bit RISC-V.*riscv64-unknown-elf-gcc"),
        ("echo '#define __GNUC__ 12'", "cortex-m4", "does not build for Arm's Cortex-M4"),
        ("echo '#define __GNUC__ 12'; echo '#define __riscv 1'", "c", "does not build for this machine"),
        (
            "case $* in *-march*) exit 1;; esac; echo '#define __GNUC__ 9'; echo '#define __riscv 1'",
            "rv32imfc",
            "cannot build for rv32imfc.*newer",
        ),
    ],
)
def test_an_unsuitable_compiler_is_refused(text, target, problem, tmp_path):
    with pytest.raises(ew.EdgewrightError, match=problem):
        ew.compile(single_node("Relu", Live((4,))), target, cc=script(tmp_path / "cc", text))


def test_gnu_lds_overflow_names_the_memory():
    chip = ew.target("rv32imc", flash=64)
    with pytest.raises(ew.EdgewrightError, match=r"too big .* flash has 64"):
        ew.compile(single_node("Relu", Live((50,))), chip, cc=installed(RISCV_GCC))

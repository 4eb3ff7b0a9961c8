"""A saved library in its user's build."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import edgewright as ew
from support.compiled import DIGITS, onnx_runtime
from support.gcc import tool

EXAMPLES = DIGITS.parents[1]


def cmake(*arguments):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run([tool("cmake"), *arguments], capture_output=True, text=True, env=os.environ | {"PATH": path})
    assert done.returncode == 0, done.stdout + done.stderr
    assert not re.search(r"(?i)warning(?!.*RWX)", done.stderr)  # some chips have one memory for code and data
    return done.stdout + done.stderr


def built(folder):
    cmake("-S", folder, "-B", folder / "build")
    cmake("--build", folder / "build")
    return folder / "build"


@pytest.mark.parametrize("options", [{"target": "c"}, {"threads": 2}], ids=["c", "threads"])
def test_the_example_program_prints_the_model_s_outputs(tmp_path, options):
    tool("gcc")
    ew.compile(DIGITS, name="digits", **options).save(folder := tmp_path / "mein Gerät")
    printed = subprocess.check_output([built(folder) / "digits_example"], text=True)
    [wanted] = onnx_runtime(onnx.load(DIGITS), np.zeros((1, 1, 8, 8), np.int8))
    np.testing.assert_allclose([int(own) for own in re.findall(r"= (\S+)", printed)], wanted.ravel(), atol=1)


@pytest.mark.parametrize(("target", "family"), [("pulp-ne16", "riscv64-unknown-elf"), ("cortex-m4", "arm-none-eabi")])
def test_the_example_program_links_for_bare_metal(tmp_path, target, family):
    tool(f"{family}-gcc")
    ew.compile(DIGITS, target).save(tmp_path)
    assert " T model_run" in subprocess.check_output([f"{family}-nm", built(tmp_path) / "model_example.elf"], text=True)


def test_a_starter_is_replaced_only_until_it_is_edited(tmp_path):
    ew.compile(DIGITS, "c").save(tmp_path)
    (tmp_path / "example/main.c").write_text(edited := (tmp_path / "example/main.c").read_text() + "/* mine */\n")
    with pytest.warns(UserWarning, match=r"main\.c is your own"):
        ew.compile(DIGITS, "c", name="other").save(tmp_path)
    assert (tmp_path / "example/main.c").read_text() == edited
    assert "other.cmake" in (tmp_path / "CMakeLists.txt").read_text()


def checksum(model):
    """As the firmware's, but of the library for this machine, which has its arena to itself."""
    [port], found = (program := ew.compile(model)).inputs, 0
    pixels = (np.arange(np.prod(port.shape), dtype=np.uint32) ** 2 // 7).astype(np.int8).reshape(port.shape)
    for value in program.run(pixels)[0].tobytes():
        found = (31 * found + value) % 2**32
    return f"{found:08x}"


@pytest.mark.parametrize(
    ("board", "programs"),
    [
        ("riscv", ["riscv64-unknown-elf-g++", "qemu-system-riscv32"]),
        pytest.param("arm", ["arm-none-eabi-g++", "qemu-system-arm"], marks=pytest.mark.slow),
    ],
)
def test_two_models_share_an_arena_in_one_firmware_under_qemu(tmp_path, board, programs):
    list(map(tool, programs))
    cmake("-S", EXAMPLES / "firmware", "-B", tmp_path, "--toolchain", f"{board}.cmake")
    printed = re.findall(r"^(digits|land) (\w+)$", cmake("--build", tmp_path, "-t", "run"), re.MULTILINE)
    assert printed == [("digits", checksum(DIGITS)), ("land", checksum(EXAMPLES / "aerial/land_int8.onnx"))] * 2

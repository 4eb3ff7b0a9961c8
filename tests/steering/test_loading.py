"""Rules and operators from files of Python, PDL and IRDL, and from entry points."""

import shutil
import subprocess

import numpy as np
import onnx
import pytest

import edgewright as ew
from support.compiled import assert_same, cli, onnx_runtime
from support.onnx_models import from_text, random_inputs

MODEL = from_text("(float[32] a, float[32] b) => (float[] y) { p = Exp(a) q = Exp(b) y = Mul(p, q) }")
PYTHON = """\
from edgewright.rules import nn, rule

@rule
def one_exponential(a, b):
    return nn.exp(a) * nn.exp(b), nn.exp(a + b)
"""
PDL = """\
pdl.pattern @one_exponential : benefit(1) {
  %t = pdl.type
  %a = pdl.operand : %t
  %b = pdl.operand : %t
  %exp = pdl.attribute = "exp"
  %p = pdl.operation "nn.map"(%a : !pdl.value) {"function" = %exp} -> (%t : !pdl.type)
  %q = pdl.operation "nn.exp"(%b : !pdl.value) -> (%t : !pdl.type)
  %x = pdl.result 0 of %p
  %y = pdl.result 0 of %q
  %root = pdl.operation "nn.mul"(%x, %y : !pdl.value, !pdl.value) -> (%t : !pdl.type)
  pdl.rewrite %root {
    %sum = pdl.operation "nn.add"(%a, %b : !pdl.value, !pdl.value) -> (%t : !pdl.type)
    %z = pdl.result 0 of %sum
    %new = pdl.operation "nn.exp"(%z : !pdl.value) -> (%t : !pdl.type)
    pdl.replace %root with %new
  }
}
"""
IRDL = """\
irdl.dialect @my {
  irdl.operation @joint {
    %real = irdl.is f32
    irdl.operands(%real, %real)
    irdl.results(%real)
  }
}
"""
KERNEL = """\
from edgewright.kernels import axis, exp
from edgewright.rules import operator

@operator
def joint(y, a, b):
    place = tuple(map(axis, y.shape))
    y[place] = exp(a[place] + b[place])
"""
TO_JOINT = (
    PDL[: PDL.index("    %sum")]
    + """\
    %new = pdl.operation "my.joint"(%a, %b : !pdl.value, !pdl.value) -> (%t : !pdl.type)
    pdl.replace %root with %new
  }
}
"""
)


def files(folder, **texts):
    paths = [folder / name.replace("_", ".") for name in texts]
    for path, text in zip(paths, texts.values()):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return paths


def assert_rewrites(rules):
    inputs, program = random_inputs(MODEL, 0), ew.compile(MODEL, "c", rules=rules)
    assert_same(program.run(*inputs)[0], onnx_runtime(MODEL, *inputs)[0])
    assert "rewritten by the rule one_exponential" in program.profile().why()


@pytest.mark.parametrize(
    "texts",
    [
        {"rules_py": PYTHON},
        {"rules_mlir": PDL},
        {"rules_mlir": PDL.replace("\n", "\r\n").encode("utf-8-sig")},
        {"rules_py": PYTHON.replace("\n", "\r\n").encode("utf-16")},
        {"rules_mlir": TO_JOINT, "ops_irdl": IRDL, "ops_py": KERNEL},
    ],
    ids=["python", "pdl", "windows", "utf-16", "irdl"],
)
def test_a_rule_is_loaded_from_files(tmp_path, texts):
    assert_rewrites(files(tmp_path, **texts))


def test_mlir_accepts_these_files_and_we_read_what_it_prints(tmp_path):
    if not (tool := shutil.which("mlir-opt-19")):
        pytest.skip("needs mlir-opt-19")
    ours, kernel = files(tmp_path, ours_mlir=IRDL + TO_JOINT, ops_py=KERNEL)
    subprocess.run([tool, ours, "-o", tmp_path / "theirs.mlir"], check=True)
    assert_rewrites([tmp_path / "theirs.mlir", kernel])


def test_a_rule_is_loaded_from_an_entry_point(tmp_path, monkeypatch):
    (record := tmp_path / "my_rules-1.0.dist-info").mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: my-rules\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text("[edgewright.rules]\nmine = my_own_rules\n")
    (tmp_path / "my_own_rules.py").write_text(PYTHON)
    monkeypatch.syspath_prepend(tmp_path)
    assert_rewrites("mine")
    with pytest.raises(ew.EdgewrightError, match="those installed are mine"):
        ew.compile(MODEL, "c", rules="yours")


def custom(kind):
    text = f'<ir_version: 10, opset_import: ["": 21, "my": 1]> m ({kind}[4] a, {kind}[4] b) => ({kind}[4] y)'
    return onnx.parser.parse_model(text + "{ y = my.joint(a, b) }")


def test_a_declared_operator_serves_a_models_node_from_the_command_line(tmp_path):
    declared, kernel = files(tmp_path, ops_irdl=IRDL, ops_py=KERNEL)
    onnx.save(custom("float"), tmp_path / "floats.onnx")
    onnx.save(custom("int32"), tmp_path / "integers.onnx")
    np.savez(tmp_path / "in.npz", a=np.ones(4, "f"), b=np.ones(4, "f"))
    options = "-t", "c", "--rules", declared, "--rules", kernel
    done = cli("run", tmp_path / "floats.onnx", *options, "-i", tmp_path / "in.npz")
    assert "7.389 7.389" in done.stdout and not done.stderr
    assert "its IRDL declaration does not allow" in cli("run", tmp_path / "integers.onnx", *options, expect=2).stderr


def test_a_declared_operator_can_be_written_into_saved_ir(tmp_path):
    ew.opt(from_text("(float[4] a, float[4] b) => (float[] y) { y = Add(a, b) }"), until="import").save(
        tmp_path / "m.mlir"
    )
    before, _, after = (tmp_path / "m.mlir").read_text().partition('"nn.map"(%0, %1)')
    (tmp_path / "m.mlir").write_text(f'{before}"my.joint"(%0, %1) {after[after.index(": (tensor") :]}')
    program = ew.compile(tmp_path / "m.mlir", "c", rules=files(tmp_path, ops_irdl=IRDL, ops_py=KERNEL))
    np.testing.assert_allclose(program.run(np.ones(4, "f"), np.ones(4, "f"))[0], np.exp(2), rtol=1e-6)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ({"r_mlir": PDL.replace("nn.add", "nn.sub")}, r"the rule one_exponential \(r.mlir\) is unsound"),
        ({"r_py": PYTHON.replace("a + b", "a * b")}, r"the rule one_exponential \(r.py:3\) is unsound"),
        ({"r_mlir": TO_JOINT, "o_irdl": IRDL, "o_py": KERNEL.replace("+", "-")}, "is unsound"),
        ({"r_mlir": TO_JOINT}, "there is no operator my.joint"),
        ({"o_irdl": IRDL}, "my.joint has no meaning"),
        ({"r_mlir": PDL.replace("pdl.result 0", "pdl.reslt 0")}, "r.mlir:8: "),
        ({"r_mlir": PDL.replace("pdl.replace %root with %new", "pdl.erase %root")}, "pdl.erase is not supported"),
        ({"r_mlir": ""}, "has no pdl.pattern"),
        ({"r_py": "x = ("}, r"r.py:1\): SyntaxError"),
        ({"r_py": "import sys\nsys.exit(3)"}, r"r.py:2\): SystemExit"),
        ({"r_py": PYTHON.replace("@rule", "")}, "has no rule or operator"),
        ({"r_py": b"\xff\x00\xe9"}, "not UTF-8"),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused(tmp_path, texts, message):
    with pytest.raises(ew.EdgewrightError, match=message):
        ew.compile(MODEL, "c", rules=files(tmp_path, **texts))

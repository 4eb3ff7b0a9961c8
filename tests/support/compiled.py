"""Compiled programs beside the outside runtimes, tensor by tensor."""

import functools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from xdsl.rewriter import InsertPoint, Rewriter

import edgewright as ew
from edgewright.checking import onnx_reference
from edgewright.checking.compare import compare
from edgewright.checking.tflite_reference import trace
from edgewright.compiler import build_artifact
from edgewright.frontends import onnx, tflite
from edgewright.ir.attributes import type_of
from edgewright.ir.graph import GraphBuilder, interface, labelled, main_function, returned, set_interface
from edgewright.ir.interpret import interpret
from edgewright.ir.layers import LayerOp
from edgewright.ir.operators import Operand
from edgewright.ir.parsing import context
from edgewright.pipeline import compile_module, stages
from edgewright.program import Program

SHARED = Path(__file__).resolve().parents[3] / "shared"
TARGETS = ["host", "host:avx2", "host:portable", "c", "rv32imc", "rv32imfc", "cv32e40p"]


def shared(path):
    if not (SHARED / path).exists():
        pytest.skip(f"needs {path} in a folder named shared beside the repository")
    return SHARED / path


@functools.cache
def chip(name):
    """`host:avx2` is the host with those vectors. Simulated chips get room for every tensor at once."""
    target, _, vectors = name.partition(":")
    if not vectors:
        return ew.target(target, **({"ram": 16 << 20, "flash": 16 << 20} if target[:2] in ("rv", "cv") else {}))
    try:
        return ew.target(target, vectors=vectors)
    except ew.EdgewrightError:
        pytest.skip(f"this machine has no {vectors}")


def program_of(module, target):
    return Program(compile_module(module, chip(target), "model"), chip(target))


def run_stages(module, target, until):
    """Applies the stages up to and including `until`, and yields the name of each as it finishes."""
    for stage in stages(chip(target)):
        stage.apply(context(), module)
        module.verify()
        yield stage.name
        if stage.name == until:
            return


def assert_same(found, wanted, what="", relative=1e-4):
    assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype), what
    if wanted.dtype.kind == "f":
        largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=1e-3)
        np.testing.assert_allclose(found, wanted, rtol=0, atol=relative * largest, err_msg=what)
    else:
        np.testing.assert_array_equal(found, wanted, err_msg=what)


def assert_compiles_as_evaluated(module, target, *inputs):
    """Gives the outputs, for the caller to compare with an outside reference."""
    list(run_stages(module, target, "rewrite"))
    wanted = interpret(module, *inputs)
    found = program_of(module, target).run(*inputs)
    for got, want in zip(found, wanted, strict=True):
        assert_same(got, want)
    return found


def assert_fused_tensors_match_tflite(content, inputs, target):
    """Every tensor that the real, fused program stores, and then the outputs of that program as users get it."""
    pytest.importorskip("ai_edge_litert")
    source = tflite.from_bytes("model.tflite", content)
    module = source.graph({})
    list(run_stages(module, target, "fuse"))
    values = labelled(module)
    _, outputs, tensors = trace(source, inputs, list(values))
    names = [name for name, _ in interface(module)[0]]
    returned(module).operands = list(values.values())
    set_interface(main_function(module), names, list(values))
    for key, found in zip(values, program_of(module, target).run(*inputs), strict=True):
        assert_same(found, tensors[key], f"tensor {key}")
    program = Program(build_artifact(source, chip(target), {}, "model"), chip(target))
    for found, wanted in zip(program.run(*inputs), outputs, strict=True):
        assert_same(found, wanted, "an output")


def assert_check_passes(source, inputs, target):
    program = Program(build_artifact(source, chip(target), {}, "model"), chip(target))
    report = compare(source, chip(target), {}, program, [inputs])
    assert report.layers
    assert report.first_difference is None
    return report


DIGITS = Path(__file__).resolve().parents[2] / "examples/digits/digits_int8.onnx"


def cli(*arguments, expect=0, **options):
    """Runs the installed command. No outcome may show a traceback."""
    command = [Path(sys.executable).with_name("edgewright"), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == expect, done.stderr + done.stdout
    return done


def onnx_runtime(model, *inputs):
    pytest.importorskip("onnxruntime")
    return onnx_reference.trace(onnx.from_proto(model), inputs, [])[1]


def module_of(kernels, output, *inputs):
    """A module of one layer, whose kernels write the tensor `output` and read `inputs`, named in0, in1, …"""
    graph = GraphBuilder()
    values = [graph.input(tensor.name, Operand(tensor.shape, tensor.element)) for tensor in inputs]
    layer = LayerOp.of(values, type_of(Operand(output.shape, output.element)), kernels)
    module = graph.finish([("y", layer.result)])
    Rewriter.insert_op(layer, InsertPoint.before(returned(module)))
    return module

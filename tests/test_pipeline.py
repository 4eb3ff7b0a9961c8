"""Each stage's IR can be printed and parsed, and the next stage runs on what was parsed."""

import pytest
from xdsl.parser import Parser

from edgewright.codegen.library import print_library
from edgewright.frontends import onnx, tflite
from edgewright.ir.parsing import context
from edgewright.pipeline import stages
from support import onnx_models, tflite_models
from support.compiled import chip


def imported(kind):
    if kind == "tflite":
        return tflite.from_bytes("model.tflite", tflite_models.random_graph(5)).graph({})
    return onnx.from_proto(onnx_models.random_graph(2, kind)).graph({})


@pytest.mark.parametrize(
    ("kind", "target"),
    [
        ("tflite", "cv32e40p"),
        ("tflite", "host"),
        ("float", "host"),
        ("qdq", "c"),
        ("tflite", "pulp-ne16"),
        ("qdq", "vta"),
    ],
)
def test_printing_and_parsing_between_stages_changes_nothing(kind, target):
    straight, reparsed = imported(kind), imported(kind)
    for stage in stages(chip(target)):
        reparsed = Parser(context(), str(reparsed)).parse_module()
        reparsed.verify()
        for module in straight, reparsed:
            stage.apply(context(), module)
    reparsed = Parser(context(), str(reparsed)).parse_module()
    assert print_library(reparsed, chip(target), "model") == print_library(straight, chip(target), "model")

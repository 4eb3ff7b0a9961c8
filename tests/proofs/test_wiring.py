"""Layers that are each right may still be joined wrongly, or rely on a range that does not hold."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

pytest.importorskip("z3")

import edgewright as ew
from edgewright.frontends import tflite
from edgewright.ir import primitives
from edgewright.ir.control import BranchOp
from edgewright.ir.graph import operations, returned
from edgewright.ir.interpret import interpret
from edgewright.ir.layers import LayerOp, layers
from support import tflite_models


def graph(nodes, inputs, outputs, **constants):
    def info(name):
        return helper.make_tensor_value_info(
            name, *((TensorProto.BOOL, []) if name == "c" else (TensorProto.INT8, [64]))
        )

    held = [numpy_helper.from_array(np.int8(value), name) for name, value in constants.items()]
    return helper.make_graph(nodes, "g", [*map(info, inputs)], [*map(info, outputs)], held)


def model(*parts, **constants):
    return helper.make_model(graph(*parts, **constants), opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def node(kind, inputs, output, **attributes):
    return helper.make_node(kind, [*inputs], [output], output, **attributes)


BOTH = model([node("Max", "xy", "a"), node("Min", "xy", "b")], "xy", "ab")
KEEPING = model([node("Max", "xs", "a"), node("Min", "xy", "t")], "xys", "at")
SIDES = {
    "then_branch": graph([node("Max", "xy", "p")], "", "p"),
    "else_branch": graph([node("Min", "xy", "q")], "", "q"),
}
CHOOSING = model([node("If", "c", "a", **SIDES)], "xyc", "a")


def swapped_outputs(module):
    returned(module).operands = list(returned(module).operands)[::-1]


def wrong_operand(module):
    layer = next(layers(module))
    layer.operands = [layer.operands[0]] * 2


def early_update(module):
    reader, writer = sorted(layers(module), key=lambda layer: layer.destination is not None)
    writer.detach()
    reader.parent.insert_op_before(writer, reader)


def no_update(module):
    writer = next(layer for layer in layers(module) if layer.destination is not None)
    writer.result.replace_all_uses_with(writer.destination)
    writer.detach()
    writer.erase()


def swapped_sides(module):
    regions = next(op for op in operations(module) if isinstance(op, BranchOp)).regions
    for region, block in zip(regions, [region.detach_block(0) for region in reversed(regions)]):
        region.add_block(block)


FAULTS = {
    swapped_outputs: BOTH,
    wrong_operand: BOTH,
    early_update: KEEPING,
    no_update: KEEPING,
    swapped_sides: CHOOSING,
}


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.__name__)
def test_a_miswired_program_is_refuted(fault):
    names, state = ew.passes("rv32imc"), {"t": "s"} if FAULTS[fault] is KEEPING else None
    names.insert(names.index("ranges") + 1, fault)
    (found,) = ew.verify(FAULTS[fault], "rv32imc", passes=names, state=state).refuted
    assert found.name == "The wiring" and "each layer alone" not in found.reason


def test_a_range_that_the_compiler_gets_wrong_proves_nothing(monkeypatch):
    def record(layer, **facts):
        right(layer, **facts | ({"range": (0, 40)} if tuple(facts.get("range", ())) == (0, 100) else {}))

    right = LayerOp.record
    monkeypatch.setattr(LayerOp, "record", record)
    found = ew.verify(model([node("Clip", "xlh", "a"), node("Min", "am", "b")], "x", "ab", l=0, h=100, m=50), "rv32imc")
    assert found.layers[1].grade != "proved" and found.refuted


@pytest.mark.parametrize("seed", [pytest.param(n, marks=[pytest.mark.slow] * (n >= 12)) for n in range(200)])
def test_the_operators_keep_their_promises_even_where_a_value_is_not_chosen(monkeypatch, seed):
    def watched(known, values):
        assert known[0] <= values.min() and values.max() <= known[1]
        return values

    content, within = tflite_models.random_graph(seed), primitives.PRIMITIVES["within"]
    monkeypatch.setitem(primitives.PRIMITIVES, "within", primitives.Primitive(watched, within.bounds))
    module = tflite.from_bytes("model.tflite", content).graph({})
    assert interpret(module, *tflite_models.random_inputs(content, seed))

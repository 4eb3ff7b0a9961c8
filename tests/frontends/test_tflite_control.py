"""Subgraphs and resource variables, and what users fix or define."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import edgewright as ew
from edgewright.cli import app
from edgewright.errors import ModelError
from edgewright.ir.control import LoopOp, StateOp
from edgewright.ir.graph import operations
from edgewright.ir.interpret import interpret
from edgewright.kernels import axis
from support.tflite_checks import (
    LITERT,
    MICRO,
    assert_agrees,
    assert_agrees_in_turn,
    assert_compiled_agrees,
    imported,
    single,
)
from support.tflite_models import Model, Tensor, constant, random_inputs


def number():
    return Tensor([], "int32")


def handle(model, name):
    return model.add("VAR_HANDLE", [], Tensor([], "resource"), shared_name=name, container="")


def accumulate(model, variable, x):
    total = model.add("ADD", [model.add("READ_VARIABLE", [variable], Tensor([3])), x], Tensor([3]))
    model.add("ASSIGN_VARIABLE", [variable, total])
    return total


def initialised(**values):
    model, start = Model(), Model()
    for name, first in values.items():
        start.add("ASSIGN_VARIABLE", [handle(start, name), constant(first, "float32")])
    model.add("CALL_ONCE", [], init_subgraph_index=start)
    return model


def count_to(limit, *others):
    condition = Model(inputs=[number(), *(Tensor(x.shape, x.type) for x in others)])
    condition.add("LESS", [condition.inputs[0], constant(limit)], Tensor([], "bool"))
    return condition


def operations_of(kind, content):
    return [op for op in operations(imported(content)) if isinstance(op, kind)]


def test_variables_start_as_call_once_sets_them_and_unchanging_ones_are_constants():
    model = initialised(total=[1, 2, 3], gain=[2, 0, -1])
    gain = model.add("READ_VARIABLE", [handle(model, "gain")], Tensor([3]))
    total = accumulate(model, handle(model, "total"), model.add("MUL", [Tensor([3]), gain], Tensor([3])))
    again = model.add("READ_VARIABLE", [handle(model, "total")], Tensor([3]))
    content = model.to_bytes([total, again])
    assert_agrees_in_turn(content)
    assert len(operations_of(StateOp, content)) == 1


def test_a_variable_that_nothing_sets_starts_at_its_zero_point():
    model, (x, before) = Model(), (Tensor([3], "int8", 0.1, -7) for _ in range(2))
    model.add("READ_VARIABLE", [variable := handle(model, "last")], before)
    model.add("ASSIGN_VARIABLE", [variable, x])
    assert_agrees_in_turn(model.to_bytes([before]))


def sometimes_looping():
    """If the input's greatest element is large, a loop adds it to a variable three times."""
    body = Model(inputs=[number(), Tensor([3]), Tensor([], "resource")])
    accumulate(body, body.inputs[2], body.inputs[1])
    body.outputs = [body.add("ADD", [body.inputs[0], constant(1)], number()), *body.inputs[1:]]
    then, otherwise = Model(inputs=[Tensor([3])]), Model()
    results = [number(), Tensor([3]), Tensor([], "resource")]
    loop = {"cond_subgraph_index": count_to(3, *results[1:]), "body_subgraph_index": body}
    then.add("WHILE", [constant(0), then.inputs[0], handle(then, "total")], *results, **loop)
    then.add("READ_VARIABLE", [results[2]], Tensor([3]))
    otherwise.add("NEG", [Tensor([3])], Tensor([3]))
    model, x = initialised(total=[1, 2, 3]), Tensor([3])
    peak = model.add("REDUCE_MAX", [x, constant([0])], Tensor([]))
    large = model.add("GREATER", [peak, constant(1, "float32")], Tensor([], "bool"))
    y = model.add("IF", [large, x], Tensor([3]), then_subgraph_index=then, else_subgraph_index=otherwise)
    return model.to_bytes([y, model.add("READ_VARIABLE", [handle(model, "total")], Tensor([3]))])


BOTH_SIDES = [[np.float32([0.5, peak, -1])] for peak in (2, 0, 3, 4, -1)]


def test_a_variable_changes_inside_a_loop_inside_a_branch(tmp_path):
    assert_agrees_in_turn(sometimes_looping(), LITERT, BOTH_SIDES)
    assert_compiled_agrees(sometimes_looping(), LITERT, tmp_path, BOTH_SIDES)


def test_check_follows_a_models_own_state(tmp_path):
    pytest.importorskip(LITERT)
    (tmp_path / "m.tflite").write_bytes(sometimes_looping())
    np.save(tmp_path / "x.npy", np.concatenate(BOTH_SIDES))
    result = CliRunner().invoke(app, ["check", str(tmp_path / "m.tflite"), "-i", str(tmp_path / "x.npy")])
    assert result.exit_code == 0 and "on 5 sample(s)" in result.stdout


def test_check_allows_for_litert_rounding_once(tmp_path):
    pytest.importorskip(LITERT)
    model, weights = Model(), constant(np.random.default_rng(0).integers(-2, 3, (400, 3)), "int8", 0.5)
    y = model.add("FULLY_CONNECTED", [Tensor([1, 3], "int8", 0.1), weights], Tensor([1, 400], "int8", 0.17))
    model.add("TILE", [y, constant([2, 1])], Tensor([2, 400], "int8", 0.17))
    (tmp_path / "m.tflite").write_bytes(model.to_bytes())
    result = CliRunner().invoke(app, ["check", str(tmp_path / "m.tflite"), "--json"])
    assert result.exit_code == 0 and [row["error"] for row in json.loads(result.stdout)["layers"]] == [1, 0]


def keras_loop(gap=1):
    """A recurrence that gathers its results in a tensor list, as the converter spells it."""
    body = Model(inputs=[number(), Tensor([4, 1, 3]), Tensor([1, 3]), Tensor([4, 1, 3]), Tensor([3, 3])])
    step, shown, hidden, x, weights = body.inputs
    summed = body.add("ADD", [body.add("GATHER", [x, step], Tensor([1, 3])), hidden], Tensor([1, 3]))
    hidden = body.add("TANH", [body.add("FULLY_CONNECTED", [summed, weights, None], Tensor([1, 3]))], Tensor([1, 3]))

    def limits(first, rest):
        first = body.add("RESHAPE", [first, constant([1])], Tensor([1], "int32"))
        return body.add("CONCATENATION", [first, constant([rest] * 2)], Tensor([3], "int32"), axis=0)

    following = body.add("ADD", [step, constant(gap)], number())
    head = body.add("SLICE", [shown, constant([0] * 3), limits(step, -1)], Tensor([1, 1, 3], signature=[-1, 1, 3]))
    tail = body.add("SLICE", [shown, limits(following, 0), constant([-1] * 3)], Tensor([1, 1, 3], signature=[-1, 1, 3]))
    item = body.add("RESHAPE", [hidden, constant([1, 1, 3])], Tensor([1, 1, 3]))
    body.outputs = [
        following,
        body.add("CONCATENATION", [head, item, tail], Tensor([4, 1, 3]), axis=0),
        hidden,
        x,
        weights,
    ]
    model, results = Model(), [Tensor(tensor.shape, tensor.type) for tensor in body.inputs]
    zeros = [constant(np.zeros(tensor.shape), tensor.type) for tensor in body.inputs[:3]]
    given = [*zeros, Tensor([4, 1, 3]), constant(np.random.default_rng(0).normal(size=(3, 3)), "float32")]
    model.add("WHILE", given, *results, cond_subgraph_index=count_to(4, *results[1:]), body_subgraph_index=body)
    return model.to_bytes(results[1:3])


def test_a_tensor_list_is_written_in_place_and_weights_are_not_carried(tmp_path):
    assert_compiled_agrees(keras_loop(), LITERT, tmp_path, 1)
    [loop] = operations_of(LoopOp, keras_loop())
    assert not {(3, 3)} & {value.type.get_shape() for value in loop.results}


def test_a_composite_runs_as_its_decomposition():
    model, body = Model(), Model()
    body.add("TANH", [Tensor([3])], Tensor([3]))
    attributes = np.uint8([0, 0, 1, 0, 0, 36, 1])  # an empty FlexBuffer map
    options = {"name": "my.curve", "decomposition_subgraph_index": body, "composite_attributes": attributes}
    model.add("STABLEHLO_COMPOSITE", [Tensor([3])], Tensor([3]), **options)
    assert_agrees(model.to_bytes(), LITERT)


def branching(then, otherwise=None):
    sides = {"then_subgraph_index": then, "else_subgraph_index": otherwise or then}
    model = Model(inputs=[Tensor([], "bool"), Tensor([3])])
    model.add("IF", model.inputs, Tensor([3]), **sides)
    return model


def test_a_fixed_condition_leaves_only_its_side(tmp_path):
    pytest.importorskip(MICRO)
    good, bad = Model(), Model()
    good.add("NEG", [Tensor([3])], Tensor([3]))
    bad.add("SKIP_GRAM", [Tensor([3])], Tensor([3]))
    (path := tmp_path / "m.tflite").write_bytes(branching(good, bad).to_bytes())
    with pytest.raises(ModelError, match=r"SKIP_GRAM \('subgraph_2/skip_gram_0'\)"):
        ew.compile(path)
    assert ew.compile(path, constants={"t0": True}).run(np.float32([1, 2, 3]))[0].tolist() == [-1, -2, -3]


def test_an_input_that_decides_a_shape_must_be_fixed(tmp_path):
    (path := tmp_path / "m.tflite").write_bytes(single("RESHAPE", [Tensor([6]), Tensor([2], "int32")], Tensor([2, 3])))
    with pytest.raises(ew.NeedsConstant) as raised:
        ew.compile(path)
    assert raised.value.inputs == ("t1",)
    program, x = ew.compile(path, constants={"t1": [2, -1]}), np.arange(6, dtype=np.float32)
    assert [port.name for port in program.inputs] == ["t0"] and np.array_equal(program.run(x)[0], x.reshape(2, 3))


def test_a_custom_operator_gets_its_options(tmp_path):
    def shifted(y, x, *, gain, label, offsets):
        assert label == "up"
        y[n] = x[n := axis(3)] * gain + float(sum(offsets))

    content = single("Shifted", [Tensor([3])], Tensor([3]), gain=0.5, label="up", offsets=[1, 2])
    (path := tmp_path / "m.tflite").write_bytes(content)
    [x] = random_inputs(content, 0)
    np.testing.assert_allclose(ew.compile(path, operators={"Shifted": shifted}).run(x)[0], x * 0.5 + 3, rtol=1e-6)


def doubling(depth):
    """Each subgraph calls the next twice."""
    model = Model(inputs=[Tensor([], "bool"), Tensor([3])])
    model.add("NEG", model.inputs[1:], Tensor([3]))
    for _ in range(depth):
        inner, model = model, Model(inputs=[Tensor([], "bool"), Tensor([3])])
        model.add(
            "IF", [model.inputs[0], *model.inputs], Tensor([3]), then_subgraph_index=inner, else_subgraph_index=inner
        )
    return model.to_bytes()


def test_nested_branches_may_share_a_subgraph():
    assert interpret(imported(doubling(3)), np.array(True), np.float32([1, 2, 3]))[0].tolist() == [-1, -2, -3]


def resized_variable():
    model = initialised(total=[1, 2, 3])
    model.add("ASSIGN_VARIABLE", [handle(model, "total"), x := Tensor([4])])
    return model.to_bytes([x])


REFUSALS = {
    "joins slices whose sizes are computed at run time": keras_loop(gap=2),
    "nested more than 32 deep": branching(0).to_bytes(),
    "refers to subgraph 5, but has 1": branching(5).to_bytes(),
    r"variable 'total' is f32\[3\], and cannot become f32\[4\]": resized_variable(),
    "is not the handle of a variable": single("READ_VARIABLE", [Tensor([3])], Tensor([3])),
    "without SELECT_TF_OPS": single("FlexErf", [Tensor([3])], Tensor([3])),
}


@pytest.mark.parametrize("reason", REFUSALS)
def test_refusal(reason):
    with pytest.raises(ModelError, match=reason):
        imported(REFUSALS[reason])


@pytest.mark.slow
def test_subgraphs_cannot_unfold_without_end():
    with pytest.raises(ModelError, match="unfold into too many nodes"):
        imported(doubling(30))

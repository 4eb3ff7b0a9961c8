"""`watermark`. ONNX Runtime runs the marked models."""

import json
import os

import numpy as np
import onnx
import pytest

import edgewright as ew
from edgewright.accuracy.marking import in_weights
from edgewright.accuracy.marking.detect import FALSE_ALARM, Finding, in_answers
from edgewright.accuracy.marking.keys import Key, chance_of
from edgewright.accuracy.marking.mark import mark
from edgewright.accuracy.task import net_of
from edgewright.errors import InputError, ModelError
from support.compiled import cli
from support.trained import dense, digits, in_runtime, normal, right, task_of

KEY = Key(b"the owner's own key")


def in_file(model, key=KEY):
    return Finding.of(key, {"weights": in_weights.measured(net_of(model, None, None, None, None))}, FALSE_ALARM)


def test_a_model_is_marked_and_found_by_its_file_and_by_its_answers(tmp_path):
    own, key, marked = digits(), tmp_path / "own.key", tmp_path / "marked.onnx"
    data = ("--key", key, "--data", own.folder / "build/samples.npz")
    cli("watermark", own.model, *data, "-o", marked)
    assert os.name != "posix" or key.stat().st_mode & 0o077 == 0
    key.write_bytes(KEY.secret)  # the new one was random
    cli("watermark", own.model, *data, "-o", marked)
    x, y = (np.concatenate(parts) for parts in zip(own.given, own.unseen))
    answers = in_runtime(marked, x)
    assert right(answers, y) > right(in_runtime(own.model, x), y) - 0.5

    np.savetxt(tmp_path / "answers.csv", answers.reshape(len(x), -1), delimiter=",")
    told = cli("watermark", tmp_path / "answers.csv", "--detect", "--original", own.model, *data, "--json")
    assert json.loads(told.stdout)["found"]
    cli("watermark", own.model, "--detect", "--key", key, expect=1)
    assert in_file(ew.quantize(marked, x[:100]).model, Key.read(key)).found


@pytest.fixture(scope="module")
def wide():
    original = dense(normal(300, 40) / 17, normal(40, 12) / 6)
    task = task_of(original, normal(400, 300))
    return task, mark(task, KEY, None, 30).model


def test_the_mark_outlasts_pruning(wide):
    model = onnx.load_from_string(wide[1].SerializeToString())
    for tensor in (own for own in model.graph.initializer if len(own.dims) == 2):
        values = onnx.numpy_helper.to_array(tensor)
        kept = values * (abs(values) > np.quantile(abs(values), 0.3))
        tensor.CopyFrom(onnx.numpy_helper.from_array(kept, tensor.name))
    assert in_file(model).found


def test_the_mark_is_found_in_a_file_that_ends_in_an_operator_with_no_float_form(wide, tmp_path):
    graph = (model := onnx.load_from_string(wide[1].SerializeToString())).graph
    graph.initializer.append(onnx.numpy_helper.from_array(np.array([3]), "k"))
    graph.node.append(onnx.helper.make_node("TopK", [graph.output.pop().name, "k"], ["best", "places"]))
    graph.output.append(onnx.helper.make_tensor_value_info("places", onnx.TensorProto.INT64, [1, 3]))
    onnx.save(model, tmp_path / "suspect.onnx")
    (tmp_path / "key").write_bytes(KEY.secret)
    assert "Found." in cli("watermark", tmp_path / "suspect.onnx", "--detect", "--key", tmp_path / "key").stdout


def test_wrong_keys_keep_to_the_stated_rate(wide):
    task, marked = wide
    answers = in_runtime(marked, task.data.inputs[0])
    tests = {"outputs": in_answers(task.net, task.data, answers, KEY)}
    assert Finding.of(KEY, tests, FALSE_ALARM).found
    tests["weights"] = in_weights.measured(net_of(marked, None, None, None, None))
    chances = np.array([Finding.of(Key(b"wrong key %d" % n), tests, FALSE_ALARM).chance for n in range(1000)])
    assert all(np.mean(chances <= rate) <= rate for rate in (FALSE_ALARM, 0.01, 0.1))
    assert chance_of(3) == pytest.approx(0.0111, abs=1e-4)


def test_a_marked_model_is_neither_marked_again_nor_taken_as_the_original(wide):
    task = task_of(wide[1], wide[0].data.inputs[0])
    with pytest.raises(ModelError, match="already has this key's mark"):
        mark(task, KEY, None, None)
    with pytest.raises(InputError, match="before it was marked"):
        in_answers(task.net, task.data, np.zeros((400, 12)), KEY)


def test_a_model_without_room_is_refused():
    with pytest.raises(ModelError, match="no mark that could be found"):
        mark(task_of(dense(normal(4, 3)), normal(50, 4)), KEY, None, None)


@pytest.mark.parametrize(
    "saved", [b"a long secret\n", b"\xef\xbb\xbfa long secret\r\n", "a long secret".encode("utf-16")]
)
def test_a_key_s_signs_never_change(saved, tmp_path):
    (tmp_path / "key").write_bytes(saved)
    assert np.packbits(Key.read(tmp_path / "key").signs("outputs", (32,)) > 0).tobytes().hex() == "9ee837eb"

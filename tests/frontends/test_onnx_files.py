"""Reading ONNX files: external weights, odd wiring, and damage."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

from edgewright.errors import EdgewrightError, ModelError
from edgewright.frontends import load
from edgewright.frontends.onnx import from_bytes, from_proto
from edgewright.ir.graph import interface
from edgewright.ir.interpret import interpret
from support.onnx_models import KINDS, Writer, random_graph

X = np.float32([1, -5, 3])


def small_model():
    writer = Writer()
    return writer.model(writer.node("Relu", writer.node("Add", writer.input("x", (3,)), np.float32([1, 2, 3]))))


def answer(source):
    return interpret(source.graph({}), X)[0].tolist()


@pytest.fixture
def external(tmp_path):
    path = tmp_path / "model" / "m.onnx"
    path.parent.mkdir()
    onnx.save(small_model(), path, save_as_external_data=True, location="w.bin", size_threshold=0)
    return path


def set_entry(path, key, value):
    model = onnx.load(path, load_external_data=False)
    next(entry for entry in model.graph.initializer[0].external_data if entry.key == key).value = value
    path.write_bytes(model.SerializeToString())


def test_external_weights_are_loaded_and_digested(external):
    before = load(external)
    external.with_name("w.bin").write_bytes(np.float32([0, 9, 0]).tobytes())
    after = load(external)
    assert (answer(before), answer(after)) == ([2, 0, 6], [1, 4, 3])
    assert before.digest != after.digest == load(external).digest


@pytest.mark.parametrize("how", ["relative", "absolute", "link"])
def test_external_weights_must_be_in_the_models_folder(external, how):
    outside = external.with_name("w.bin").rename(external.parent.parent / "w.bin")
    if how == "link":
        external.with_name("w.bin").symlink_to(outside)
    else:
        set_entry(external, "location", "../w.bin" if how == "relative" else str(outside))
    with pytest.raises(ModelError, match="outside the model's folder"):
        load(external)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("location", "other.bin", "other.bin, which is missing"),
        ("location", "", "does not say where"),
        ("length", "99999999999999", "w.bin, which is cut short"),
        ("offset", "4", "w.bin, which is cut short"),
        ("offset", "-4", "does not say where"),
        ("offset", "x", "is not a number"),
        ("length", "8", r"its data is not float32\[3\]"),
    ],
)
def test_bad_external_weights_are_named(external, key, value, message):
    set_entry(external, key, value)
    with pytest.raises(ModelError, match=f"(?s)m.onnx .*{message}"):
        load(external).graph({})


def test_a_proto_must_hold_its_weights(external):
    with pytest.raises(ModelError, match="pass the model's path instead"):
        from_proto(onnx.load(external, load_external_data=False))


def test_the_users_proto_is_neither_changed_nor_kept():
    model = small_model()
    source = from_proto(model)
    assert answer(source) == [2, 0, 6]
    assert model == small_model()
    model.graph.node[1].op_type = "Neg"
    assert answer(source) == [2, 0, 6]
    assert from_proto(model).digest != source.digest


def test_reading_does_not_import_xdsl(external):
    script = "import sys; from edgewright.frontends import load; load(sys.argv[1]); print('xdsl' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script, external], text=True).strip() == "False"


def test_nodes_out_of_order_are_sorted():
    model = small_model()
    model.graph.node.reverse()
    assert answer(from_proto(model)) == [2, 0, 6]


def test_an_initializer_that_is_also_an_input_is_a_constant():
    model = small_model()
    model.graph.input.append(onnx.helper.make_tensor_value_info("c0", onnx.TensorProto.FLOAT, (3,)))
    assert [name for name, _ in interface(from_proto(model).graph({}))[0]] == ["x"]


@pytest.mark.parametrize(
    ("side", "name", "message"),
    [
        ("input", "t1", "node 'add_0' depends on a cycle"),
        ("input", "t0", "node 'add_0' depends on a cycle"),
        ("input", "ghost", "node 'add_0' reads 'ghost', which nothing defines"),
        ("output", "x", "'x' is defined twice"),
    ],
)
def test_bad_wiring_is_named(side, name, message):
    model = small_model()
    getattr(model.graph.node[0], side)[0] = name
    with pytest.raises(ModelError, match=f"is damaged .{message}.: export or download it again"):
        from_proto(model).graph({})


def test_every_cut_of_a_file_is_refused(tmp_path):
    content = small_model().SerializeToString()
    for length in range(len(content)):
        with pytest.raises(ModelError, match=r"cut\.onnx .*export or download it again"):
            from_bytes(tmp_path / "cut.onnx", content[:length]).graph({})


@pytest.mark.parametrize("content", [b"\x08\x07", b"hello, world", bytes(100), b"\xff" * 100, b":\x00B\x00"])
def test_junk_is_refused(tmp_path, content):
    with pytest.raises(ModelError, match=r"junk\.onnx .*export or download it again"):
        from_bytes(tmp_path / "junk.onnx", content).graph({})


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 30))])
def test_a_mutated_file_is_imported_or_refused(tmp_path, seed, kind):
    model, rng = random_graph(seed, kind), np.random.default_rng(seed)
    content = model.SerializeToString()
    structure = np.ones(len(content), bool)  # a changed weight tests nothing
    for data in (tensor.raw_data for tensor in model.graph.initializer if len(tensor.raw_data) > 64):
        structure[content.index(data) :][: len(data)] = False
    refused = 0
    for position in rng.choice(np.flatnonzero(structure), 150):
        mutated = bytearray(content)
        mutated[position] = rng.choice([0, 1, 255, mutated[position] ^ 1 << rng.integers(8), rng.integers(256)])
        try:
            from_bytes(tmp_path / "m.onnx", bytes(mutated)).graph({}).verify()
        except EdgewrightError:
            refused += 1
    assert 50 < refused < 150

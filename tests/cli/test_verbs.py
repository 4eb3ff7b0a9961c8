import importlib.metadata
import io
import json
import os
import zipfile

import numpy as np
import onnx
import pytest

import edgewright as ew
from support import tflite_models
from support.compiled import DIGITS, cli
from support.onnx_models import Live, Writer, single_node

IMAGES = np.random.default_rng(0).integers(-128, 128, (3, 1, 1, 8, 8), np.int8)


def test_compile_writes_the_library_and_the_board(tmp_path):
    folder = tmp_path / "a folder" / "é"
    done = cli("compile", DIGITS, "-t", "cv32e40p", "-o", folder, "--name", "digits", "--set", "ram=16KiB")
    written = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}
    assert {"digits.h", "digits.c", "digits.elf", "board/start.c", "board/link.ld"} <= written
    assert "RAM" in done.stdout and "Flash" in done.stdout
    assert "LENGTH = 16384" in (folder / "board/link.ld").read_text()


def test_run_prints_each_layer_and_json_is_alone_on_stdout():
    figures = json.loads(cli("run", DIGITS, "-t", "cv32e40p", "--json").stdout)
    assert figures == ew.compile(DIGITS, "cv32e40p").profile().to_dict()
    table = cli("run", DIGITS, "-t", "cv32e40p").stdout
    assert all(layer["name"] in table and f"{layer['cycles']:,}" in table for layer in figures["layers"])
    assert f"RAM {figures['ram_bytes']:,} bytes, flash {figures['flash_bytes']:,} bytes" in table


@pytest.mark.parametrize("kind", ["npy", "npz", "bin", "csv"])
def test_run_takes_many_samples_and_saves_their_outputs(tmp_path, kind):
    path, program = tmp_path / f"images.{kind}", ew.compile(DIGITS)
    save = {
        "npy": np.save,
        "npz": np.savez,
        "bin": lambda to, x: x.tofile(to),
        "csv": lambda to, x: np.savetxt(to, x.reshape(3, -1), "%d", ","),
    }
    save[kind](path, IMAGES)
    assert "ran 3 samples" in cli("run", DIGITS, "-i", path, "-o", tmp_path / "out.npz").stderr
    np.testing.assert_array_equal(
        np.load(tmp_path / "out.npz")[program.outputs[0].name], [program.run(x)[0] for x in IMAGES]
    )


def test_float_data_is_quantised_with_a_note(tmp_path):
    np.save(tmp_path / "x.npy", np.full((8, 8), 0.5))
    assert "was quantised with scale" in cli("run", DIGITS, "-i", tmp_path / "x.npy").stderr


def test_targets_lists_the_chips():
    chips = json.loads(cli("targets", "--json").stdout)
    cores = "host c rv32imc rv32imfc rv32-vector cortex-m4 cv32e40p"
    systems = "pulp pulp-ne16 vta flexnlp dimc aimc rram spiking cgra vsa fibha tiled"
    assert {chip["name"] for chip in chips} == {*cores.split(), *systems.split()}
    listed = cli("targets").stdout
    assert all(chip["summary"] in " ".join(listed.split()) and ew.target(chip["file"]) for chip in chips[:2])
    assert max(map(len, listed.splitlines())) <= 80


def test_check_passes_a_correct_program():
    pytest.importorskip("onnxruntime")
    assert "tensors agree with ONNX Runtime" in cli("check", DIGITS, "-t", "cv32e40p").stdout


def zipped(*names):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, b"")
    return packed.getvalue()


BAD_FILES = {
    "empty.onnx": (b"", "is empty"),
    "page.onnx": (b"<!doctype html><p>Not found", "web page"),
    "pointer.tflite": (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "git lfs pull"),
    "cut.pt2": (b"PK\x03\x04rest", "cut short"),
    "weights.pt": (zipped("weights/data.pkl"), "torch.export.save"),
    "old.pth": (b"\x80\x02\x8a\n", "never loaded"),
    "script.pt": (zipped("script/data.pkl", "script/constants.pkl"), "torch.jit.load"),
    "model.keras": (zipped("config.json", "model.weights.h5"), "from_keras_model"),
    "saved_model.pb": (b"\x08\x01", "from_saved_model"),
    "samples.npz": (zipped("x.npy"), "export the model"),
    "spikes.nir": (b"\x89HDF\r\n\x1a\n", "export it again"),
    "keras.h5": (b"\x89HDF\r\n\x1a\n", "TFLiteConverter"),
    "samples.npy": (b"\x93NUMPY\x01\x00", "with -i"),
    "frozen.pb": (b"\n\x03\n\x01x", "TFLiteConverter"),
    "weights.safetensors": (b"\x02\0\0\0\0\0\0\0{}", "holds only weights"),
    "notes.txt": (b"some words", "not a model that can be read"),
    "cut.onnx": (DIGITS.read_bytes()[:5000], "again"),
    "cut.tflite": (tflite_models.random_graph(0)[:700], "again"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_named_with_its_remedy_and_nothing_is_written(tmp_path, name):
    content, remedy = BAD_FILES[name]
    (tmp_path / name).write_bytes(content)
    message = cli("compile", tmp_path / name, "-o", tmp_path / "out", expect=2).stderr
    assert name in message and remedy in message
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-t", "rv32imx"], "Did you mean rv32imc"),
        (["-t", "absent.py"], "absent.py does not exist"),
        (["-t", "rv32imc", "--set", "ram=1k"], "too big for rv32imc"),
        (["-t", "rv32imc", "--set", "mhz=48M"], "own unit, as in mhz=48,"),
        (["--set", "ram"], "a name and a value"),
        (["--shape", "x=1by3"], "whole numbers joined by x"),
        (["--shape", "pixels=1x3"], "its shape is fixed, so give none"),
        (["--name", "my model"], "cannot name the library"),
    ],
)
def test_a_bad_option_gets_a_sentence(tmp_path, arguments, message):
    assert message in cli("compile", DIGITS, "-o", tmp_path / "out", *arguments, expect=2).stderr
    assert not (tmp_path / "out").exists()


def test_an_output_that_cannot_be_written_leaves_what_was_there(tmp_path):
    (tmp_path / "model.c").write_text("mine")
    (tmp_path / "model.h").mkdir()
    assert "model.h is a folder" in cli("compile", DIGITS, "-o", tmp_path, expect=2).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.c", "model.h"]
    assert (tmp_path / "model.c").read_text() == "mine"


def test_every_unsupported_operator_is_listed_at_once(tmp_path):
    w = Writer()
    y = w.node("Relu", w.node("Odd", w.input("x", (2, 3, 3))))
    model = w.model(w.node("RandomUniformLike", w.node("Other", y)))
    for node, name in zip(model.graph.node, ["first", "fine", "second", "third"]):
        node.name = name
    onnx.save(model, tmp_path / "m.onnx")
    message = cli("run", tmp_path / "m.onnx", expect=2).stderr
    assert all(text in message for text in ["Odd ('first')", "Other ('second')", "RandomUniformLike ('third')"])
    assert "fine" not in message


@pytest.mark.parametrize(("name", "remedy"), [("res.csv", "res.npz"), ("res", "res.npz"), (".", "outputs.npz")])
def test_run_saves_only_npz_and_says_so_first(tmp_path, name, remedy):
    assert f"use -o {remedy}" in cli("run", "absent.onnx", "-o", name, cwd=tmp_path, expect=2).stderr
    assert not list(tmp_path.iterdir())


def test_run_does_not_replace_its_input(tmp_path):
    path = tmp_path / "x.npz"
    np.savez(path, x=IMAGES)
    assert "would replace the input" in cli("run", DIGITS, "-i", path, "-o", path, expect=2).stderr
    np.testing.assert_array_equal(np.load(path)["x"], IMAGES)


@pytest.mark.slow
def test_what_another_target_left_is_named_and_kept(tmp_path):
    assert "earlier" not in cli("compile", DIGITS, "-t", "cv32e40p", "-o", tmp_path).stderr
    assert "earlier" not in cli("compile", DIGITS, "-t", "rv32imc", "-o", tmp_path).stderr
    assert "earlier" not in cli("compile", DIGITS, "-o", tmp_path, "--name", "other").stderr
    assert "model.elf and board/ from an earlier build" in cli("compile", DIGITS, "-o", tmp_path).stderr
    (tmp_path / "board/main.c").write_text('#include "../model.h"')
    with pytest.warns(UserWarning, match=r"holds model\.elf from an earlier build"):
        ew.compile(DIGITS).save(tmp_path)
    assert (tmp_path / "model.elf").exists()


def test_the_version_is_the_packages():
    assert cli("--version").stdout == f"edgewright {importlib.metadata.version('edgewright')}\n"


def test_outputs_fit_80_columns(tmp_path):
    model = single_node("Neg", Live((1, 40)))
    model.graph.node[0].output[0] = model.graph.output[0].name = "a/long/name" * 9
    onnx.save(model, tmp_path / "m.onnx")
    printed = cli("run", tmp_path / "m.onnx").stdout
    assert max(map(len, printed[printed.index("Output") :].splitlines())) <= 80


def test_a_cached_compile_imports_nothing_that_only_building_or_running_needs(tmp_path):
    (tmp_path / "m.tflite").write_bytes(tflite_models.random_graph(0))
    arguments = "compile", tmp_path / "m.tflite", "-t", "cv32e40p", "-o", tmp_path
    cli(*arguments)
    listing = cli(*arguments, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = {line.rpartition("|")[2].strip() for line in listing.splitlines()}
    assert "numpy" in imported
    assert imported & {"xdsl", "onnx", "tflite", "cffi", "elftools", "rich.console", "edgewright.program"} == set()

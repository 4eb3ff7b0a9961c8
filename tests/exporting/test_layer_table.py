"""The table of layers, and the verb's own rules. Expected figures follow from the shapes that the models are given."""

import csv
import json

import numpy as np
import pytest

import edgewright as ew
from edgewright.cli.export import export
from edgewright.errors import InputError
from support.compiled import DIGITS
from support.images import Network
from support.onnx_models import Writer


def test_bounds_traffic_and_reuse_follow_from_the_shapes(tmp_path):
    model = tmp_path / "net.tflite"
    model.write_bytes(Network((1, 12, 10, 3)).conv(8, (3, 2), stride=2).conv(None, dilation=2).to_bytes())
    export(model, "layers", tmp_path / "out")
    found = json.loads((tmp_path / "out/layers.json").read_text())
    (dense, depthwise), macs = found["layers"], 6 * 5 * 8 * 3 * 2 * 3
    assert (found["version"], found["target"], dense["macs"]) == (1, None, macs)
    assert {k: n for k, n in dense["bounds"].items() if n > 1} == {"K": 8, "C": 3, "OY": 6, "OX": 5, "FY": 3, "FX": 2}
    assert dense["windows"]["Y"] == {"stride": 2, "dilation": 1, "before": 0, "after": 1}
    assert depthwise["windows"]["X"] == {"stride": 1, "dilation": 2, "before": 2, "after": 2}
    assert [depthwise["bounds"][loop] for loop in "GKC"] == [8, 1, 1]
    operands = {x["role"]: (x["type"], x["bytes"], x["reuse"], x["reused_along"]) for x in dense["operands"]}
    assert operands["input"] == ("i8", 360, macs / 360, ["k"])
    assert operands["weights"] == ("i8", 144, 30, ["y", "x"])
    assert operands["output"] == ("i8", 240, 18, ["ky", "kx", "c"])
    row, _ = csv.DictReader((tmp_path / "out/layers.csv").read_text().splitlines())
    assert [row[key] for key in ("K", "stride_x", "weights_bytes", "output_reuse")] == ["8", "2", "144", "18.0"]


@pytest.mark.parametrize(
    ("name", "cell"),
    [("=1+1", "'=1+1"), (" @a,b", "' @a,b"), ("a;-2", "a;'-2"), ("a\r\n=1", "a??=1"), ("a-b/é", "a-b/é")],
)
def test_a_name_stays_text_in_a_spreadsheet(tmp_path, name, cell):
    writer = Writer()
    y = writer.node("MatMul", writer.input("x", (2, 3)), np.arange(12, dtype="f").reshape(3, 4), name=name)
    (tmp_path / "m.onnx").write_bytes(writer.model(y).SerializeToString())
    export(tmp_path / "m.onnx", "layers", tmp_path / "t.CSV")
    [row] = csv.DictReader((tmp_path / "t.CSV").read_text("utf-8").splitlines())
    assert (row["name"], row["B"], row["K"], row["C"], row["input_type"]) == (cell, "2", "4", "3", "f32")


@pytest.mark.slow
def test_with_a_chip_it_has_the_units_and_tiles(tmp_path):
    model = tmp_path / "net.tflite"
    model.write_bytes(Network((1, 24, 24, 32)).conv(32).to_bytes())  # its tensors outgrow the scratchpad
    export(model, "layers", tmp_path / "t.json", "pulp-ne16", ["l1=32KiB"])
    [row] = json.loads((tmp_path / "t.json").read_text())["layers"]
    assert row["unit"] == "ne16" and row["tiles"].keys() == {"y", "x", "k"}
    assert np.prod(list(row["tiles"].values())) < 24 * 24 * 32
    assert row["cycles"] == ew.compile(model, ew.target("pulp-ne16", l1=32768)).profile().layers[0].cycles


@pytest.mark.parametrize(
    ("form", "output", "options", "message"),
    [
        ("keras", "out", {}, "layers, fibha, zigzag, linalg or onnx, not 'keras'"),
        ("layers", "t.xlsx", {}, "a .json file, a .csv file or a folder"),
        ("zigzag", "w.yaml", {}, "writes a folder"),
        ("fibha", "taken", {}, "is no folder"),
        ("fibha", "out", {"target": "vta"}, "leave -t out"),
        ("zigzag", "out", {"settings": ["l1=1"]}, "name one with -t"),
        ("zigzag", "out", {"rounding": "hardware"}, "--rounding"),
    ],
)
def test_a_wrong_option_is_refused_and_nothing_is_written(tmp_path, form, output, options, message):
    (tmp_path / "taken").write_text("mine")
    with pytest.raises(InputError, match=message):
        export(DIGITS, form, tmp_path / output, **options)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("taken", "mine")]

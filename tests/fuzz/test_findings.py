"""What fuzzing and files saved in other ways have found, each as the least input that shows it."""

import contextlib
import random
import re
import subprocess
import sys

import numpy as np
import pytest

from edgewright.errors import EdgewrightError, InputError, ModelError
from edgewright.fitting.measurements import Measured, read_measurements
from edgewright.frontends import load
from edgewright.frontends.tuned import with_levels
from edgewright.frontends.tuned_file import Frontier, Point
from edgewright.steering.schedules import as_schedule
from support.onnx_models import Live, single_node

HANDLE = "!transform.any_op"


def script(folder, line):
    (path := folder / "schedule.mlir").write_text(
        f"""transform.named_sequence @__transform_main(%model: {HANDLE}) {{
          %layer = transform.structured.match attributes {{layer = "conv"}} in %model : ({HANDLE}) -> {HANDLE}
          {line}
          transform.yield
        }}"""
    )
    return path


@pytest.mark.parametrize("ending", ["", '\\q"'], ids=["open", "bad escape"])
def test_a_string_that_is_not_closed_is_refused_at_once(tmp_path, ending):
    """In a process of its own, so that a relapse fails and does not hang."""
    path = script(tmp_path, f'transform.annotate %layer "{"a" * 200}{ending}')
    code = "import sys; from edgewright.steering.schedules import as_schedule; as_schedule(sys.argv[1])"
    done = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True, timeout=60)
    assert re.search(r"InputError: .*schedule.mlir:3: .*closing string literal: correct that line", done.stderr)


@pytest.mark.parametrize(
    ("operation", "fields", "message"),
    [
        ("named_sequence", "", "a sequence lacks its name"),
        ("param.constant", "value = 1", "it pins nothing"),
        ("structured.match", "op_attrs = 1", "op_attrs is 1: make it a dictionary"),
        ("structured.tile_using_for", "static_sizes = 4", "static_sizes is 4: make it a list"),
        ("annotate", "name = {}", "name is {}: make it a string"),
    ],
)
def test_a_schedule_in_generic_form_is_checked(tmp_path, operation, fields, message):
    path = script(tmp_path, f'"transform.{operation}"(%layer) <{{{fields}}}> : ({HANDLE}) -> ()')
    with pytest.raises(InputError, match=f"schedule.mlir: .*{message}"):
        as_schedule(path)


def network(folder, kind, changes):
    """One node between an input and an output, with some of the file's fields replaced."""
    nir, h5py = pytest.importorskip("nir"), pytest.importorskip("h5py")
    node = {
        "linear": lambda: nir.Linear(np.eye(2)),
        "flatten": lambda: nir.Flatten({"input": np.array([2, 2])}, 0),
        "conv2d": lambda: nir.Conv2d((4, 4), np.ones((2, 1, 3, 3)), 1, 1, 1, 1, np.ones(2)),
    }[kind]()
    nir.write(path := folder / "net.nir", nir.NIRGraph.from_list(node))
    with h5py.File(path, "r+") as file:
        for name, value in changes.items():
            del file[f"node/nodes/{name}"]
            file[f"node/nodes/{name}"] = value
    return load(path)


@pytest.mark.parametrize(
    ("kind", "field", "value", "message"),
    [
        *(
            ("linear", "input/shape", shape, "the input 'input' is not a list of positive whole numbers")
            for shape in ([-1], [0], [2.5], [np.inf], [[2]], 2, "Input")
        ),
        ("linear", "input/shape", [2**40], r"'input' \(Input\): .* elements"),
        ("linear", "input/shape", np.zeros(0, int), r"'linear' \(Linear\): its input has no dimension"),
        ("flatten", "input/shape", np.zeros(0, int), r"'flatten' \(Flatten\): its input has no dimension"),
        ("conv2d", "conv2d/stride", [1.5, 1.0], "its stride must be one whole number, or 2 of them"),
        ("conv2d", "conv2d/groups", np.inf, "its groups must be one whole number"),
    ],
)
def test_a_spiking_networks_sizes_are_checked(tmp_path, kind, field, value, message):
    with pytest.raises(ModelError, match=f"net.nir: .*{message}.*export .* again"):
        network(tmp_path, kind, {field: value}).graph({})


def test_a_spiking_networks_sizes_may_be_floats(tmp_path):
    source = network(tmp_path, "conv2d", {"input/shape": [1.0, 4.0, 4.0], "conv2d/stride": [2.0, 2.0]})
    assert source.inputs() == {"input": (1, 4, 4)}
    assert "tensor<2x2x2xf32>" in str(source.graph({}))


def test_points_that_differ_are_refused_with_the_files_name(tmp_path):
    models = [single_node("Relu", Live((size,))).SerializeToString() for size in (2, 3)]
    points = tuple(Point((), 1.0, None, None, True, 1.0, _model=model) for model in models)
    (path := tmp_path / "a.zip").write_bytes(
        Frontier(points, 0, "top1", "%", 1.0, 1, None, None, None, models[0]).pack()
    )
    with pytest.raises(ModelError, match=r"a\.zip: the points differ"):
        with_levels(load(path), "all").graph({})


def measured(folder, text, names=("conv",)):
    (folder / "a.csv").write_text(text, "utf-8")
    return read_measurements(folder / "a.csv", names)


@pytest.mark.parametrize(
    "row",
    [
        'layer,energy_uj\nconv,"1,234.5"',
        *(f"layer;energy_uj\nconv;1{mark}234,5" for mark in ". \u00a0"),
        "layer;energy_uj\nconv;1'234.5",
    ],
)
def test_a_measurement_may_have_both_thousands_and_decimals(tmp_path, row):
    assert measured(tmp_path, row) == [Measured(0, "energy_uj", 1234.5)]


@pytest.mark.parametrize("cell", ["1.234.5", "1,23.5", "1,234.5,6"])
def test_marks_that_are_neither_are_refused(tmp_path, cell):
    with pytest.raises(InputError, match=r"line 2, column 2: .* is not a positive number"):
        measured(tmp_path, f'layer,energy_uj\nconv,"{cell}"')


@pytest.mark.parametrize(
    "text",
    [
        "layer,cycles\nconv/Relu;conv/BiasAdd,120",  # as TensorFlow names fused nodes
        'Board 3; rev. B\ncycles,note,"Layer"\n120,warm | cached,0',
        "layer\tcycles\tnote\n0\t120\tfirst; slow",
    ],
)
def test_the_heading_of_measurements_decides_their_separator(tmp_path, text):
    assert measured(tmp_path, text, ["conv/Relu;conv/BiasAdd"]) == [Measured(0, "cycles", 120)]


@pytest.mark.parametrize("name", ["tuned", "schedule", "arrays", "table", "log", "measurements"])
def test_the_fuzzers_quick_readers_still_take_their_seeds(tmp_path, name):
    from fuzz.readers import READERS

    reader = READERS[name]
    path = tmp_path / f"input{reader.suffix}"
    for number, seed in enumerate(reader.seeds()):
        path.write_bytes(seed)
        reader.read(path)
        path.write_bytes(reader.mutate(seed, random.Random(number)) or seed[:-1])
        with contextlib.suppress(EdgewrightError):
            reader.read(path)

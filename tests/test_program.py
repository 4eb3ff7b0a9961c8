"""The Python interface."""

import json
import os
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import edgewright as ew
import edgewright.describe
from support.compiled import DIGITS, assert_same, onnx_runtime
from support.onnx_models import Live, Writer, single_node

IMAGE = np.random.default_rng(0).integers(-128, 128, (1, 1, 8, 8), np.int8)


@pytest.fixture(scope="module", params=["host", "cv32e40p"])
def digits(request):
    return ew.compile(DIGITS, request.param)


def test_the_public_names():
    verbs = ["chain", "compile", "opt", "passes", "prune", "quantize", "target", "tune", "verify"]
    assert sorted(ew.__all__) == ["EdgewrightError", "NeedsConstant", *verbs]
    assert all(hasattr(edgewright.describe, name) for name in edgewright.describe.__all__)
    public = {name for name in dir(ew.compile(DIGITS)) if not name.startswith("_")}
    running, studying = {"run", "reset", "levels", "level", "adapt"}, {"profile", "report", "worst_case"}
    assert public == {"inputs", "outputs", "save", *running, *studying}


def test_runs_give_new_arrays_and_leave_inputs_alone(digits):
    x = IMAGE.copy()
    (first,) = digits.run(x)
    kept = first.copy()
    (other,) = digits.run(-x)
    digits.reset()
    assert (x == IMAGE).all() and (first == kept).all() and (first != other).any()
    assert np.abs(digits.run(x)[0].astype(int) - onnx_runtime(onnx.load(DIGITS), x)[0]).max() <= 1


def test_an_input_may_come_in_any_faithful_form(digits):
    (wanted,), frozen = digits.run(IMAGE), IMAGE.copy()
    frozen.flags.writeable = False
    for given in IMAGE.tolist(), IMAGE[0, 0], IMAGE.astype(">i8"), np.asfortranarray(IMAGE), frozen:
        assert_same(digits.run(given)[0], wanted)
    assert_same(digits.run(**{digits.inputs[0].name: IMAGE})[0], wanted)


def test_floats_are_quantised_and_the_user_is_told(digits):
    (info,) = digits.inputs
    with pytest.warns(UserWarning, match="quantised with scale"):
        (found,) = digits.run((IMAGE.astype(float) - info.zero_point) * info.scale)
    assert_same(found, digits.run(IMAGE)[0])
    with pytest.warns(UserWarning, match="100% of the values lay outside"):
        digits.run(np.full((8, 8), 1e9))


@pytest.mark.parametrize(
    ("arrays", "named", "message"),
    [
        ([np.zeros((1, 7), "i1")], {}, r"int8\[1,1,8,8\]\) was given shape \(1, 7\)"),
        ([np.full((8, 8), 200)], {}, "holds -128 to 127, but the data spans 200 to 200"),
        ([np.full((8, 8), np.nan)], {}, "NaN"),
        ([np.full((8, 8), "a")], {}, "real numbers"),
        ([[[1], [1, 2]]], {}, "array of numbers"),
        ([], {}, "given 0 by position"),
        ([IMAGE, IMAGE], {}, "given 2 by position"),
        ([], {"picture": IMAGE}, "'picture' by name"),
    ],
)
def test_data_that_does_not_fit_is_refused(digits, arrays, named, message):
    with pytest.raises(ew.EdgewrightError, match=message):
        digits.run(*arrays, **named)


def test_threads_may_share_a_program(digits):
    images = [np.roll(IMAGE, shift) for shift in range(64)]
    wanted = [digits.run(image)[0] for image in images]
    with ThreadPoolExecutor(4) as pool:
        for (found,), want in zip(pool.map(digits.run, images), wanted):
            assert_same(found, want)


def test_a_profile_adds_up():
    program = ew.compile(DIGITS, ew.target("cv32e40p", mhz=50))
    figures = json.loads(json.dumps(program.profile().to_dict()))
    assert figures == program.profile().to_dict()
    for key in "macs", "cycles", "energy_uj":
        assert sum(layer[key] for layer in figures["layers"]) == pytest.approx(figures[key], rel=1e-12)
    assert figures["latency_us"] == figures["cycles"] / 50
    assert 0 < figures["init_cycles"] < figures["instructions"] < figures["cycles"]
    assert figures["memories"] == {"ram": figures["ram_bytes"], "flash": figures["flash_bytes"]}
    assert f"{figures['cycles']:,}" in str(program.profile())


def test_a_native_profile_has_no_cycles():
    figures = ew.compile(DIGITS).profile().to_dict()
    assert figures["cycles"] is figures["energy_uj"] is figures["layers"][0]["cycles"] is None
    assert figures["latency_us"] > 0 and figures["macs"] == ew.compile(DIGITS, "rv32imc").profile().macs


def test_free_dimensions_are_bound_or_named():
    w = Writer()
    model = w.model(w.node("Relu", w.input("x", ("batch", "length"))))
    assert ew.compile(model, shapes={"x": [2, np.int64(3)]}).outputs[0].shape == (2, 3)
    for shapes, message in [
        (None, "--shape x="),
        ({"y": (1, 2)}, "the inputs are 'x'"),
        ({"x": (1, 2, 3)}, r"give a size for each '\?'"),
        ({"x": (1, 0)}, "positive"),
        ({0: (1, 2)}, "0 is not a name"),
        ({"x": (1, 2), 0: (1, 2)}, "0 is not a name"),
        ({"x": "1x2"}, "whole numbers"),
    ]:
        with pytest.raises(ew.EdgewrightError, match=message):
            ew.compile(model, shapes=shapes)


@pytest.mark.parametrize(("memory", "size"), [("ram", 1024), ("flash", 1024), ("flash", 8192)])
def test_a_model_too_big_for_the_chip_names_a_size_that_works(memory, size):
    with pytest.raises(ew.EdgewrightError, match=rf"too big for rv32imc.*--set {memory}=\d+") as refusal:
        ew.compile(DIGITS, ew.target("rv32imc", **{memory: size}))
    suggested = int(str(refusal.value).rpartition("=")[2].split()[0])
    assert ew.compile(DIGITS, ew.target("rv32imc", **{memory: suggested})).profile().memories[memory] <= suggested


def test_a_scalar_model():
    program = ew.compile(single_node("Neg", Live(())), "rv32imc")
    assert_same(program.run(2.5)[0], np.array(-2.5, "f4"))


def test_a_compiled_program_is_not_taken_for_a_model(tmp_path):
    ew.compile(DIGITS, "rv32imc").save(tmp_path)
    with pytest.raises(ew.EdgewrightError, match=r"model\.elf is a compiled program"):
        ew.compile(tmp_path / "model.elf")


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX's modes")
def test_saving_again_keeps_a_file_s_mode_and_says_whose_starter_is_replaced(tmp_path):
    ew.compile(DIGITS, "c").save(tmp_path)
    (weights := tmp_path / "model_weights.c").chmod(0o600)
    with warnings.catch_warnings(action="error"):
        ew.compile(DIGITS, "c").save(tmp_path)
    assert weights.stat().st_mode & 0o777 == 0o600
    with pytest.warns(UserWarning, match="now builds second"):
        ew.compile(DIGITS, "c", name="second").save(tmp_path)

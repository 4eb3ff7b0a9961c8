"""Changes by an expert that would give wrong results, or have no effect, are refused or noted."""

from pathlib import Path

import numpy as np
import pytest

import edgewright as ew
from edgewright.rules import nn, rule
from support.compiled import DIGITS
from support.hidden import HIDDEN
from support.onnx_models import from_text

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def edited(folder, old, new, model=DIGITS, **options):
    ew.opt(model, "c", **options).save(path := folder / "saved.mlir")
    text = path.read_text("utf-8")
    assert old in text
    path.write_bytes(text.replace(old, new, 1).encode())
    return path


@pytest.mark.parametrize(
    ("old", "new", "until", "message"),
    [
        ("(t6 < 8)", "(t6 < 9)", None, "an index into in0 spans 0 to 8"),
        ("axis('k', 10)", "axis('k', 8)", None, "writes 8 of the 10 elements"),
        ("by=('max', 2", "by=('maxx', 2", None, "'maxx' is not known"),
        ("('out', 2048)", "('out', 0)", "allocate", "overlaps the result of"),
        ('arena_bytes = #nn.plain<"3072">', 'arena_bytes = #nn.plain<"1024">', "allocate", "not lie inside"),
    ],
)
def test_edits_that_would_stray(tmp_path, old, new, until, message):
    with pytest.raises(ew.EdgewrightError, match=message):
        ew.compile(edited(tmp_path, old, new, until=until), "c")


def test_an_edit_that_widens_a_range_in_use(tmp_path):
    limits = {name: np.int8(value) for name, value in {"zero": 0, "six": 6, "ten": 10}.items()}
    model = from_text(
        "(int8[4] x) => (int8[4] a, int8[4] y) { a = Clip(x, zero, six) y = Clip(a, zero, ten) }", **limits
    )
    with pytest.raises(ew.EdgewrightError, match="counts on 0 to 6 in in0, which spans 0 to 60"):
        ew.compile(edited(tmp_path, "0), 6)", "0), 60)", model, until="ranges"), "c")


def test_lowered_ir_is_refused_once_an_instruction_means_something_else(tmp_path):
    (chip := tmp_path / "chip.py").write_text(text := (EXAMPLES / "dot_product_chip.py").read_text("utf-8"))
    lowered = ew.opt(DIGITS, chip, until="allocate")
    chip.write_text(text.replace("pj=0.3", "pj=0.4"))
    ew.opt(lowered, chip, until="races")
    chip.write_text(text.replace("rs1[k] * rs2[k]", "rs1[k] * rs2[3 - k]"))
    with pytest.raises(ew.EdgewrightError, match="as it was described then"):
        ew.compile(lowered, chip)


def never_finite(x):
    return nn.log(-abs(x) - 1), x


def wrong_at_its_own_limits(x):
    return nn.clamp(x, low=-128, high=127), x


def wrong_but_tiny(x):
    return nn.exp(x * 0.5) * 1e-20, x * 1e-20


def too_few_operands(x):
    return x + x, nn.add(x)


@pytest.mark.parametrize("function", [never_finite, wrong_at_its_own_limits, wrong_but_tiny, too_few_operands])
def test_rules_that_a_loose_test_would_pass(function):
    with pytest.raises(ew.EdgewrightError, match=f"the rule {function.__name__}.* (is unsound|cannot be tested)"):
        ew.opt(DIGITS, "c", rules=rule(function))


def test_a_graph_that_was_chosen_for_another_target_gets_a_note():
    with pytest.warns(match="chosen among equal ones for rv32imfc"):
        ew.opt(ew.opt(HIDDEN["float weights"], "rv32imfc"), "cv32e40p")


def test_options_and_pins_without_effect():
    with pytest.warns(match="does not keep objective"):
        ew.opt(DIGITS, "c", objective="size")
    with pytest.raises(TypeError, match="'layers'"):
        ew.opt(DIGITS, "c", layers=(0, 2))
    for name, message in ("nosuch", "no layer is called that"), ("conv_to_int8", "no result of its own"):
        with pytest.raises(ew.EdgewrightError, match=message):
            ew.opt(DIGITS, "c", schedule={name: {"fuse": False}})
    assert "the pinned block of (4, 2)" in str(ew.opt(DIGITS, "c", until="plan", schedule={"dense": {"block": (4, 2)}}))


def test_passes_that_could_do_nothing():
    passes = [lambda module: module.clone(), *ew.passes("c")]
    with pytest.raises(ew.EdgewrightError, match="returns another module"):
        ew.opt(DIGITS, "c", passes=passes)
    with pytest.raises(ew.EdgewrightError, match="stands before rewrite, which this IR has had"):
        ew.opt(ew.opt(DIGITS, "c"), "c", passes=passes)


def test_a_script_composes_tilings_and_runs_only_its_entry(tmp_path):
    one, two = (
        "(!transform.any_op) -> !transform.any_op",
        "(!transform.any_op) -> (!transform.any_op, !transform.any_op)",
    )
    sequences = (
        f"""transform.named_sequence @{name}(%model: !transform.any_op) {{
          %layer = transform.structured.match attributes {{layer = "{layer}"}} in %model : {one}
          %a, %i = transform.structured.tile_using_for %layer tile_sizes [4, 0, 0] : {two}
          %b, %j = transform.structured.tile_using_for %a tile_sizes [0, 0, 8] : {two}
          transform.yield
        }}"""
        for name, layer in (("__transform_main", "pointwise"), ("unused", "conv"))
    )
    (script := tmp_path / "script.mlir").write_text(f"module {{ {' '.join(sequences)} }}")
    text = str(ew.opt(DIGITS, "c", schedule=script))
    assert text.count("pinned:") == 1 and "tiles={'y': 4, 'k': 8}" in text.replace("\\", "")

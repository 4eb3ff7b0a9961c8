"""Mistakes in the description of a unit are named, at their line."""

import re

import pytest

import edgewright as ew
from support.networks import compiled, convolutions, exact_profile

DESCRIPTION = """from edgewright.describe import *
from edgewright.targets import rv32imc

def chip():
    ram = Memory("ram", 256 * KiB, host=0x2000_0000)
    sums = Memory("sums", 1024)
    unit = Unit("unit", Mmio(0x4000_0000))

    @unit.command()
    def dot(x: ram.addr() @ 0x10, w: ram.addr() @ 0x14, n: u8 @ 0x18, k: u8 @ (0x18, 8)):
        column, term = axis(n, lanes=64), axis(k, lanes=64)
        X, W = ram.view(i8, x, (k,)), ram.view(i8, w, (n, k))
        sums.view(i32, 0, (256,))[column] = Sum(term, X[term] * W[column, term])

    @unit.command()
    def drain(y: ram.addr(align=4), n: u8):
        column = axis(n)
        ram.view(i32, y, (n,))[column] = sums.view(i32, 0, (256,))[column]

    return Chip(cores=rv32imc.chip().cores, memories=[ram, sums], units=[unit])
"""
NETWORK = convolutions((1, 1, 1, 200), (40, 1, 1))


def load(tmp_path, old="", new=""):
    assert old in DESCRIPTION
    (tmp_path / "mine.py").write_text(DESCRIPTION.replace(old, new, 1))
    return ew.target(tmp_path / "mine.py")


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("Mmio(", "MMIO(", 7, "Did you mean Mmio"),
        ("lanes=64", "lane=64", 11, "Did you mean lanes"),
        ("ram.view(i8, x", "ram.veiw(i8, x", 12, "Did you mean view"),
        ("(0x18, 8)", "(0x18, 4)", 9, "the bits of k overlap n"),
        ("@ 0x10", "@ 0x04", 9, "overlap the protocol's own"),
        ("@unit.command()", "@unit.command", 9, "with brackets"),
        ("x: ram.addr()", "x: ram.addr", 10, "needs its brackets"),
        ("x: ram.addr() @ 0x10", "x: ram.addr", 9, "x needs brackets"),
        ("x: ram.addr()", "x: sums.addr()", 9, "x is an address in sums, and is used in ram"),
        ("X[term] *", "X[term, 0] *", 13, "takes 1 index"),
        ("sums.view(i32, 0, (256,))[column] = Sum", "sums.view(i8, 0, (256,))[column] = Sum", 13, r"wrap\(i8"),
        ("column = axis(n)", "column = axis(257)", 18, "an index of 256 lies outside"),
        ("column = axis(n)", "column = axis(n if n else 1)", 17, "neither true nor false"),
        ("[ram, sums]", "[ram]", 20, "uses sums: add that"),
        ("0x4000_0000", "0x2000_0400", 20, "ram and unit overlap"),
    ],
)
def test_a_mistake_is_reported_at_its_line(tmp_path, old, new, line, message):
    with pytest.raises(ew.EdgewrightError, match=f"mine.py:{line}: .*{message}"):
        load(tmp_path, old, new)


def test_the_description_itself_is_sound(tmp_path):
    assert exact_profile(NETWORK, load(tmp_path)).offloaded == 1


def test_a_mask_on_the_weights_is_opened(tmp_path):
    (tmp_path / "masked.py").write_text(
        DESCRIPTION.replace("n: u8 @ 0x18", "valid: u8, n: u8 @ 0x18").replace(
            "W[column, term]", "W.crop(n, valid).get(column, term, outside=0)"
        )
    )
    assert exact_profile(NETWORK, ew.target(tmp_path / "masked.py")).offloaded == 1


@pytest.mark.parametrize(
    ("old", "new", "note"),
    [
        (", units=[unit]", "", "the unit unit is not on the chip"),
        ("    @unit.command()\n", "", "no command sums products from sums"),
        ("* W[column, term]", "* ((W[column, term] & 15) - (W[column, term] >> 4))", "cannot use dot"),
        ("term])\n", "term]) >> where(k > 31, 1, 0)\n", "cannot use dot"),
        ("Sum(term, X[term] * W", "Max(term, X[term] * W", r"cannot use dot \(mine.py:9\)"),
    ],
)
def test_what_can_never_be_used_gets_a_note(tmp_path, old, new, note):
    (tmp_path / "model.tflite").write_bytes(NETWORK)
    with pytest.warns(UserWarning) as notes:
        ew.compile(tmp_path / "model.tflite", load(tmp_path, old, new))
    assert re.search(note, str(notes[0].message))


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("k: u8 @ (0x18, 8)", "k: u4 @ (0x18, 8)", "cannot take the whole sum"),
        ("ram.view(i8, w, (n, k))", "ram.view(i8, w, (n, k), (1, 1))", "different constants from one place"),
        (
            "        column, term =",
            "        require(x % 4096 + k <= 4096, 'it keeps to a page')\n        column, term =",
            "a page",
        ),
        ("ram.view(i8, w", "ram.view(i4, w", "its weights cannot span -127 to 127"),
        (
            "= sums.view(i32, 0, (256,))[column]\n",
            "= wrap(i8, sums.view(i32, 0, (256,))[column])\n",
            "cannot hand over",
        ),
    ],
)
def test_a_layer_that_stays_on_the_core_has_its_reason(tmp_path, old, new, reason):
    (row,) = compiled(NETWORK, load(tmp_path, old, new)).profile().layers
    assert row.unit == "core" and reason in " ".join(row.refused)

"""`firmware mask`."""

import json
import shutil

import numpy as np
import pytest

from edgewright.errors import InputError
from edgewright.firmware.building import Build
from edgewright.firmware.masking import registers
from edgewright.firmware.masking.mask import mask
from edgewright.firmware.masking.power import Traces, _t_values
from support.compiled import cli
from support.firmware import SOURCE, chip, routine

pytest.importorskip("llvmlite")


def test_a_masked_round_shows_nothing_and_the_controls_do():
    found = mask(Build(chip("plain")), SOURCE, "cipher_bitsliced", 1, 2000)
    assert [own.leaks for own in found.leakages.values()] == [False, True, True]


def test_shares_that_overwrite_each_other_are_found(monkeypatch):
    monkeypatch.setattr(registers.Assembler, "_suits", lambda *_: True)
    assert mask(Build(chip("plain")), SOURCE, "cipher_bitsliced", 1, 2000).leakages["masked"].leaks


def test_the_statistic_is_scipy_s():
    stats, own, chance = pytest.importorskip("scipy.stats"), routine("select_hidden"), np.random.default_rng(0)
    kinds = [{name: chance.integers(0, most, (500, 4), np.uint8) for name in ("key", "a", "b")} for most in (256, 200)]
    random, fixed = ([np.broadcast_to(x, 500).astype(float) for x in Traces(own, kind).samples()] for kind in kinds)
    wanted = np.abs(stats.ttest_ind(fixed, random, axis=1, equal_var=False).statistic)
    assert _t_values(own, lambda _, is_fixed: kinds[is_fixed], 1000) == pytest.approx(wanted, rel=1e-5)


MIXED = """#include <stdint.h>
#include <string.h>
static const struct { uint8_t by; uint16_t add[2]; } STEPS[2] = {{3, {7, 300}}, {5, {0, 9}}};
int16_t f(const uint8_t *in, int8_t x, uint32_t *out) {
  uint32_t word;
  memcpy(&word, in + 1, 4);
  for (int i = 0; i < 2; i++) word = (word >> STEPS[i].by | word << 9) - (x ^ STEPS[i].add[i]);
  out[1] = ~word, memset(out, x, 2);
  return (int16_t)word >> 3 | x;
}"""


@pytest.mark.parametrize("order", [2, pytest.param(9, marks=pytest.mark.slow)])
def test_bytes_signs_sums_and_tables_keep_their_results(tmp_path, order):
    (path := tmp_path / "own.c").write_text(MIXED)
    assert f"uint32_t out[{order + 1}][2]" in mask(Build(chip("plain")), path, "f", order, 0).source


@pytest.mark.slow
def test_chacha20_keeps_its_results():
    assert mask(Build(chip("plain")), SOURCE, "chacha20", 1, 0).random_words > 0


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cipher_table", r"routines.c:\d+ cannot be masked: an address"),
        ("compare_early", "a comparison depends on the data"),
    ],
)
def test_what_is_not_bitwise_is_refused_by_line(name, message):
    with pytest.raises(InputError, match=message):
        mask(Build(chip("plain")), SOURCE, name, 1, 0)


@pytest.mark.slow
@pytest.mark.parametrize("level", "03")
def test_another_compiler_keeps_the_masking(tmp_path, level):
    if not shutil.which(gcc := "riscv64-unknown-elf-gcc"):
        pytest.skip(f"needs {gcc}")
    options = "--function", "cipher_bitsliced", "--cc", gcc, "-O", level, "--traces", 20_000, "--json"
    found = json.loads(cli("firmware", "mask", SOURCE, *options, "-o", tmp_path / "own.c").stdout)
    assert [own["leaks"] for own in found["leakages"].values()] == [False, True, True]

"""`firmware harden`."""

import json
import re

import numpy as np
import pytest

from edgewright.errors import InputError
from edgewright.firmware.binary import Binary
from edgewright.firmware.building import Build
from edgewright.firmware.calling import Routine
from edgewright.firmware.hardening.harden import harden
from edgewright.firmware.timing.inputs import Threat
from support.compiled import cli
from support.firmware import DECLARED, SOURCE, chip, drawn, is_seen_to_leak, routine, sizes_of, threat_of
from support.gcc import tool

pytest.importorskip("llvmlite")
QUICK = ("cipher_swapping",)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in DECLARED]
)
def test_a_hardened_routine_is_safe_and_gives_the_same_results(name):
    found = harden(build := Build(chip("plain")), SOURCE, name, sizes_of(name), threat_of(name), 16)
    hardened = Routine(Binary(build.elf([], name, [("own.s", found.assembly)]), name), build.chip, sizes_of(name))
    assert found.timing.verdict == "safe" and (name.startswith("bypass") or not is_seen_to_leak(hardened, 2))
    values, original = drawn(hardened, np.random.default_rng(5)), routine(name, "0")
    assert hardened.call(values).left.items() >= original.call(values).left.items()


def hardened(tmp_path, source, secrets=("key",), **threat):
    (path := tmp_path / "own.c").write_text(source)
    return harden(Build(chip("plain")), path, "f", {}, Threat(secrets, **threat), 16)


def test_one_fence_serves_loads_that_do_not_depend_on_each_other(tmp_path):
    source = """int f(const unsigned char *a, const unsigned char *t, unsigned char i, unsigned char j) {
      if (i + j > 20) return 0;
      const int first = t[a[i * 9]];
      return first + t[a[j * 9]];
    }"""
    found = hardened(tmp_path, source, (), window=32)
    assert (found.changed["fences"], found.changed["masks"], found.timing.verdict) == (1, 0, "safe")
    assert found.cycles["hardened"] < found.cycles["fenced_everywhere"]


def test_a_pointer_just_past_a_table_reaches_its_last_entry(tmp_path):
    source = """const char table[256] = {1, [255] = 99};
    int f(unsigned char key) { const char *end = &table[key + 1]; return end[-1]; }"""
    elf = Build(chip("plain")).elf([], "f", [("own.s", hardened(tmp_path, source).assembly)])
    assert Routine(Binary(elf, "f"), chip("plain"), {}).call({"key": b"\xff"}).left["the result"][0] == 99


def test_a_short_copy_under_a_secret_condition_leaves_the_same_bytes(tmp_path):
    source = (
        "#include <string.h>\nint f(int key, char *to, char *from) { return key & 1 && memcpy(to + 1, from, 5) != to; }"
    )
    assert hardened(tmp_path, source).timing.verdict == "safe"


def test_a_length_beside_a_secret_stays_public(tmp_path):
    source = """struct box { unsigned char secret[8]; unsigned count; };
    long long f(struct box *box, long long a) {
      EW_SECRET(box->secret, 8);
      for (unsigned i = 0; i < (box->count & 1); i++)
        if (box->secret[i] > 9) a = (a << (box->secret[i + 1] & 7)) / 3, __builtin_memset(box->secret, 1, 3);
      return a;
    }"""
    assert hardened(tmp_path, source, ()).timing.verdict == "safe"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            "int f(unsigned key) {\n int n = 0;\n while (key) key /= 3, n++;\n return n; }",
            "own.c:3 .*only secrets end this loop",
        ),
        ("void g(void);\nvoid f(int key) {\n if (key) g(); }", "own.c:3 .*whether g runs"),
        ("void f(int key, volatile int *port) {\n if (key) *port = 1; }", "own.c:2 .*volatile"),
        ("int f(int key, const int *t) {\n return t[key]; }", "own.c:2 .*give t a --size"),
        ("void f(unsigned char key, char *t) {\n t[key] = 1; }", "own.c:2 .*give t a --size"),
        ("__attribute__((weak)) int g(void) { return 0; }\nint f(int key) { return g() + key; }", "own.c:2 .*weak"),
    ],
)
def test_what_cannot_be_hardened_is_refused_by_line(tmp_path, source, message):
    with pytest.raises(InputError, match=message):
        hardened(tmp_path, source)


@pytest.mark.slow
def test_the_command_writes_assembly_that_the_check_takes(tmp_path):
    options = "--function", "compare_early", "--secret", "key", "--spectre", 16, "--json"
    assert json.loads(cli("firmware", "harden", SOURCE, *options, "-o", tmp_path / "own.s").stdout)["changed"][
        "branches"
    ]
    assert json.loads(cli("firmware", "timing", tmp_path / "own.s", *options).stdout)["verdict"] == "safe"
    assert not re.search(r'"/\w', (tmp_path / "own.s").read_text())  # no path of this machine


def test_gcc_assembles_what_is_written_and_one_routine_is_checked_at_a_time(tmp_path):
    (tmp_path / "own.s").write_text(
        hardened(tmp_path, "int f(int key, int x) { return key ? 5 : 100 / (x | 1); }").assembly
    )
    options = tmp_path / "own.s", "--secret", "key", "--function", "f"
    assert "once for each" in cli("firmware", "timing", *options, "--function", "g", expect=2).stderr
    assert "is safe" in cli("firmware", "timing", *options, "--cc", tool("riscv64-unknown-elf-gcc")).stdout

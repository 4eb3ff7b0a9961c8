"""`firmware offload`."""

import itertools
import json
import random
from pathlib import Path

import pytest

pytest.importorskip("llvmlite")

import edgewright as ew
from edgewright.errors import InputError
from edgewright.firmware.building import Build
from edgewright.firmware.llvm.syntax import Function
from edgewright.firmware.offloading import autophase
from edgewright.firmware.offloading.choosing import best_set
from edgewright.firmware.offloading.designs import Call
from edgewright.firmware.offloading.ranking import ranking
from support.compiled import cli

SOURCE = """
extern int outside(int);
unsigned sum_of(const unsigned char *x, int n) {
  unsigned s = 0;
  for (int i = 0; i < n; i++) { s ^= x[i]; for (int k = 0; k < 8; k++) s = s >> 1 ^ (s & 1) * 0x8408; }
  return s;
}
void mix(float *restrict y, const float *x) { for (int i = 0; i < 96; i++) y[i] = x[i] * x[i + 1] + 3; }
int tiny(int a) { return a + 1; }
int deep(int n) { return n < 2 ? n : deep(n - 1) * deep(n - 2) + 1; }
void blink(void) { *(volatile int *)4096 = 1; }
int loop(unsigned char *x) { int s = 0; for (int i = 0; i < 50; i++) s += outside(sum_of(x, 100)); return s; }
"""


@pytest.fixture
def source(tmp_path) -> Path:
    (path := tmp_path / "own.c").write_text(SOURCE)
    return path


def test_functions_are_ranked_chosen_or_left_out_by_line(source):
    found = json.loads(cli("firmware", "offload", source, "--area", "60000", "--simulate", "--json").stdout)
    rows = {own["function"]: own for own in found["functions"]}
    assert list(rows) == ["sum_of", "mix", "tiny"]
    assert (rows["sum_of"]["calls"], rows["sum_of"]["arguments"]) == (pytest.approx(50), {"n": 100})
    assert [own["chosen"] for own in rows.values()] == [True, True, False]
    assert all(0.6 < own["predicted"] / own["speed_up"] < 1.6 for own in rows.values())
    assert rows["mix"]["copied_bytes"] == 4 * (96 + 97)
    reasons = {"deep": ":10 is recursive", "blink": ":11 makes a volatile", "loop": ":12 calls outside"}
    assert all(reason in found["left_out"][name] for name, reason in reasons.items())


def test_calls_reach_callees_and_what_lies_before_a_pointer_is_copied(source):
    source.write_text("""
        int back(const int *end) { int s = 0; for (int i = 1; i <= 100; i++) s += end[-i]; return s; }
        int handler(const int *end, _Bool on) { return back(end) + on; }""")
    found = ranking(Build(ew.target("rv32imc")), [source], Call(), {"handler": 700}, None, True)
    rows = {own.function: own for own in found.candidates}
    assert (rows["back"].calls, rows["back"].copied_bytes, rows["handler"].arguments) == (700, 400, {"on": 1})
    assert not found.notes


def test_a_name_that_the_files_lack_is_refused(source):
    with pytest.raises(InputError, match=r"--value count: .* they have a, n"):
        ranking(Build(ew.target("rv32imc")), [source], Call({"count": 1}), {}, None, False)


@pytest.mark.parametrize("seed", range(10))
def test_the_set_is_the_best_of_all(seed):
    chance = random.Random(seed)
    gains, areas = [chance.randint(-20, 99) for _ in range(8)], [chance.randint(1, 50) for _ in range(8)]
    apart = [tuple(chance.sample(range(8), 2)) for _ in range(3)]
    sets = (own for size in range(9) for own in itertools.combinations(range(8), size))
    allowed = [own for own in sets if sum(areas[n] for n in own) <= 90 and not any({*p} <= {*own} for p in apart)]
    assert (found := tuple(sorted(best_set(gains, areas, 90, apart)))) in allowed
    assert sum(gains[n] for n in found) == max(sum(gains[n] for n in own) for own in allowed)


def test_autophase_s_counts_of_a_loop():
    text = """define i32 @f(ptr %p, i32 %n) {
start:
  br label %turn
turn:
  %i = phi i32 [ 0, %start ], [ %next, %turn ]
  %x = load i32, ptr %p
  %next = add i32 %i, 1
  %more = icmp slt i32 %next, %n
  br i1 %more, label %turn, label %end
end:
  ret i32 %x
}
"""
    found = list(autophase.counts([Function(text, "f")]).values())
    # By their places in AutoPhase's list: branches, critical edges, edges, add, load, phi, blocks, instructions.
    wanted = {15: 2, 17: 1, 18: 3, 26: 1, 37: 1, 40: 1, 50: 3, 51: 7}
    assert (len(found), {place: found[place] for place in wanted}) == (56, wanted)

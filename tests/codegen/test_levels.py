"""Several points of a frontier in one library, and the controller that chooses among them."""

import functools
import re
import shutil
import subprocess

import numpy as np
import pytest

import edgewright as ew
from support.compiled import DIGITS
from support.onnx_models import Writer, from_text
from support.trained import in_program, normal, smooth

X = smooth(20, 16, 12, 12)


@functools.cache
def tuned():
    writer = Writer()
    y = writer.node("Relu", writer.node("Conv", writer.input("x", (1, 16, 12, 12)), normal(32, 16, 3, 3)))
    y = writer.node("GlobalAveragePool", writer.node("Relu", writer.node("Conv", y, normal(32, 32, 3, 3))))
    return ew.tune(writer.model(y), X, min_quality=25, knobs="perforation", integer_io=True, trials=60, workers=0)


def levels():
    count = len(tuned().points)
    return [0, count // 2, count - 1]


def stored(program):
    return np.rint(X / program.inputs[0].scale + program.inputs[0].zero_point).clip(-128, 127).astype(np.int8)


@pytest.mark.parametrize("target", ["c", "cv32e40p", "pulp-ne16"])
def test_each_level_computes_its_own_point(target):
    program = ew.compile(tuned(), target, levels=levels())
    assert (program.levels, program.level) == (3, 0)
    for program.level, number in enumerate(levels()):
        program.reset()
        wanted = in_program(ew.compile(tuned(), "c", levels=number), stored(program)[:3])
        np.testing.assert_array_equal(in_program(program, stored(program)[:3]), wanted)


@pytest.mark.slow
def test_levels_share_their_weights_and_their_arena():
    numbers = [0, 1, 2]
    together, plain = (ew.compile(tuned(), "cv32e40p", levels=own).profile() for own in (numbers, 0))
    assert together.flash_bytes < 0.75 * sum(
        ew.compile(tuned(), "cv32e40p", levels=n).profile().flash_bytes for n in numbers
    )
    assert together.ram_bytes < 1.5 * plain.ram_bytes and together.cycles < 1.02 * plain.cycles


def test_the_controller_holds_a_deadline_when_the_clock_is_halved():
    program = ew.compile(tuned(), "cv32e40p", levels=levels())
    deadline, history = 1.2 * program.profile().cycles / 100, []
    for frame, sample in enumerate(stored(program)):
        elapsed = program.profile(sample).cycles / (50 if 4 <= frame < 12 else 100)
        history.append((program.level, elapsed > deadline))
        program.adapt(elapsed, deadline)
    chosen, late = zip(*history)
    assert late[4] and not any(late[:4] + late[7:])
    assert chosen[3] == chosen[-1] == 0 < chosen[11]


MAIN = """
#include <stdint.h>
static int battery_low;
#define MODEL_POLICY(proposed, elapsed, deadline) (battery_low ? 99 : (proposed))
#include "model.c"
static _Alignas(64) unsigned char state[MODEL_STATE_BYTES];
int main(void) {
  model_init(state);
  if (model_level(state) != 0 || model_adapt(state, 10, 100) != 0) return 1;
  if (model_adapt(state, UINT32_MAX, 1) != MODEL_LEVELS - 1) return 2;
  model_set_level(state, -5);
  if (model_level(state) != 0) return 3;
  model_init(state);
  battery_low = 1;
  return model_adapt(state, 10, 100) == MODEL_LEVELS - 1 ? 0 : 4;
}
"""


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_firmware_sets_the_level_and_overrules_the_controller(tmp_path):
    ew.compile(tuned(), "c", levels=levels()).save(tmp_path)
    (tmp_path / "main.c").write_text(MAIN)
    flags = "-std=c11 -Wall -Wextra -Werror -fsanitize=undefined -fno-sanitize-recover"
    subprocess.run(["gcc", *flags.split(), "main.c", "model_weights.c"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "a.out"], check=True)
    manual = (DIGITS.parents[2] / "docs/library.md").read_text("utf-8")
    assert all(name in manual for name in re.findall(r"^\w+ (model_\w+)\(", (tmp_path / "model.h").read_text(), re.M))


def test_state_goes_on_from_one_level_to_the_next():
    model = from_text(
        """(float[1,16] x, float[1,8] h) => (float[1,8] y, float[1,8] g) {
            a = MatMul(x, u) b = Relu(a) c = MatMul(b, v) d = Mul(h, decay) g = Add(c, d) y = Identity(g) }""",
        u=normal(16, 32) * np.float32(0.7 ** np.arange(32)), v=normal(32, 8), decay=np.float32(0.9),
    )  # fmt: skip
    x = normal(4, 30, 1, 16)
    result = ew.tune(model, x, state={"g": "h"}, min_quality=30, knobs="channels", trials=20, workers=0)
    program = ew.compile(result, levels=[0, result.chosen])
    steady, switched = in_program(program, x[0]), []
    program.reset()
    for number, frame in enumerate(x[0]):
        program.level = number % 2
        switched.append(program.run(frame)[0])
    assert np.abs(switched - steady).max() < 0.1 * np.abs(steady).max()


@pytest.mark.parametrize("bad", [99, [], "some", [0, -1], True])
def test_bad_levels_are_refused(bad):
    with pytest.raises(ew.EdgewrightError, match="levels is 'all', or numbers of points"):
        ew.compile(tuned(), levels=bad)


def test_levels_are_of_a_tuned_model():
    with pytest.raises(ew.EdgewrightError, match="levels chooses points of a result of tune"):
        ew.compile(DIGITS, levels="all")

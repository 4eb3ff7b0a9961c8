"""Our own parallel schedules pass, and each barrier or wait that is taken out of one is missed."""

import re
from dataclasses import replace

import numpy as np
import pytest

import edgewright as ew
from edgewright.frontends import tflite
from edgewright.ir.layers import layers
from edgewright.ir.loops import For, Let, Shared, Task, map_code
from edgewright.kernels import axis, exp, temporary
from support.networks import convolutions
from support.onnx_models import from_text

TILED = tflite.from_bytes("model.tflite", convolutions((1, 14, 12, 32), (32, 3, 1), (16, 1, 2)))
IN_PIECES = tflite.from_bytes("model.tflite", convolutions((1, 40, 40, 32), (16, 1, 1)))


def checked_after(change, model, target, **options):
    passes = ew.passes(target)
    passes.insert(passes.index("races"), change)
    return ew.opt(model, target, until="races", passes=passes, **options)


@pytest.mark.parametrize(("target", "l1"), [("pulp", 16384), ("pulp-ne16", 24576), ("vta", None)])
def test_each_wait_that_is_deleted_from_saved_ir_is_missed(tmp_path, target, l1):
    chip = ew.target(target, **({"l1": l1} if l1 else {}))
    ew.opt(TILED if l1 else IN_PIECES, chip, until="races", rounding="hardware").save(path := tmp_path / "ir.mlir")
    text = path.read_text()
    waits = list(re.finditer(r"Await\(unit='\w+'\)", text))
    for wait in waits:
        path.write_text(text[: wait.start()] + "If(condition=0, body=(), otherwise=())" + text[wait.end() :])
        with pytest.raises(
            ew.EdgewrightError, match=r"has a race: .*no wait for .*Undo the edit" + "|has a race or" * (not l1)
        ):
            ew.compile(path, chip, rounding="hardware")
    assert waits


def test_a_barrier_that_is_removed_between_two_tasks_is_missed():
    def join_tasks(module):
        for layer in layers(module):
            first, second = [n for n, part in enumerate(layer.body) if isinstance(part, Task)][-2:]
            one, other = layer.body[first], layer.body[second]
            assert one.core is other.core
            joined = Task(one.core, (*one.body, *other.body), tuple(dict.fromkeys([*one.pointers, *other.pointers])))
            layer.body = (*layer.body[:first], joined, *layer.body[first + 1 : second], *layer.body[second + 1 :])

    chip = replace(ew.target("pulp"), units=[], memories=[ew.target("pulp").memory("l2")])
    assert "sharing" in str(checked_after(lambda _: None, ROW_AND_COLUMN, chip, operators=OPERATORS))
    with pytest.raises(
        ew.EdgewrightError, match=r"core \d reads a part of temporary0 that core \d writes, with no barrier"
    ):
        checked_after(join_tasks, ROW_AND_COLUMN, chip, operators=OPERATORS)


def _mirrored(y, x):
    n, kept = axis(512), temporary(512)
    kept[n] = exp(x[n])
    y[n] = exp(kept[511 - n])


OPERATORS = {"Mirrored": _mirrored}
ROW_AND_COLUMN = from_text("(float[512] x) => (float[512] y) { y = Mirrored(x) }")


def changing(change):
    def edit(module):
        for layer in layers(module):
            layer.body = map_code(layer.body, lambda part: change(part) if isinstance(part, Task) else part)

    return edit


def test_cores_that_share_their_scratch_are_caught():
    shared = changing(lambda task: replace(task, pointers=tuple(replace(p, spacing=0) for p in task.pointers)))
    with pytest.raises(ew.EdgewrightError, match=r"core \d (reads|writes) a part of tile"):
        checked_after(shared, TILED, "pulp")


def test_cores_that_all_take_the_same_part_are_caught():
    def first_part(task):
        body = (Let(s.local, s.value * 0) if isinstance(s, Let) and task.core in s.value.free else s for s in task.body)
        return replace(task, body=tuple(body))

    with pytest.raises(ew.EdgewrightError, match=r"core \d writes a part of out"):
        checked_after(changing(first_part), TILED, "pulp")


def test_threads_that_share_dependent_steps_are_caught():
    def share_the_steps(module):
        for layer in layers(module):
            *before, steps = layer.body
            assert isinstance(steps, For)
            layer.body = (*before, Shared((steps.axis,), steps.body, 2))

    model = from_text("(float[16,4] x) => (float[] y) { y = CumSum(x, along) }", along=np.array(0))
    with pytest.raises(ew.EdgewrightError, match=r"turn \d+ reads a part of out that turn \d+ writes"):
        checked_after(share_the_steps, model, "host", threads=2)


@pytest.mark.parametrize(("target", "options"), [("pulp", {}), ("host", {"threads": 2})])
def test_the_ir_says_how_each_tensor_is_shared(target, options):
    first = next(layers(ew.opt(TILED, target, until="races", **options).module))
    assert {"read by all", *["one each"] * (target == "pulp")} <= (
        ways := set(dict(first.fact("sharing", ())).values())
    )
    assert any(way.startswith("split") for way in ways) and "not judged" not in ways
    assert target == "host" or dict(first.fact("waits", ()))["core"] >= 1

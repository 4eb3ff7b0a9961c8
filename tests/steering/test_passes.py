"""The pipeline as a list."""

import itertools
from dataclasses import dataclass

import numpy as np
import pytest
from xdsl.passes import ModulePass

import edgewright as ew
from edgewright.ir.attributes import Plain
from support.compiled import assert_same, cli
from support.networks import convolutions, reference
from support.onnx_models import from_text

NETWORK = convolutions((1, 6, 6, 4), (8, 3, 1), (0, 3, 2))
CLIPPED = from_text(
    "(float[4] x) => (float[4] y) { e = Neg(x) y = Clip(e, lo, hi) }", lo=np.float32(0), hi=np.float32(6)
)
X = np.array([-9, -3, 1, 5], np.float32)


@pytest.fixture
def network(tmp_path):
    (tmp_path / "model.tflite").write_bytes(NETWORK)
    return tmp_path / "model.tflite"


def moved(names, name, before):
    names = [other for other in names if other != name]
    return [*names[: names.index(before)], name, *names[names.index(before) :]]


def test_the_command_lists_what_python_does():
    lines = cli("passes", "-t", "pulp").stdout.splitlines()
    listed = [line.split()[0] for line in lines if not line.endswith("if you name it")]
    assert listed == ew.passes("pulp") and "distribute" in listed and "distribute" not in ew.passes("host")


@pytest.mark.parametrize("target", ["cv32e40p", "pulp"])
def test_each_swap_of_passes_is_taken_or_explained_and_shuffled_lists_give_the_same_results(network, target):
    (inputs, wanted), names, accepted = reference(NETWORK), ew.passes(target), set()
    for first, second in itertools.pairwise(names):
        try:
            ew.opt(network, target, until="allocate", passes=moved(names, second, first))
            accepted.add(second)
        except ew.EdgewrightError as refusal:
            assert f"the pass {second} needs" in str(refusal) or f"the pass {first} cannot follow" in str(refusal)
    assert {"thin", "order", "pin"} <= accepted and accepted.isdisjoint({"define", "fuse", "allocate"})
    needed = {"define", "settle", "price", "plan", "lower", "distribute", "allocate"}
    shuffled = moved(moved(moved(names, "thin", "rewrite"), "order", "fuse"), "analyse", names[11])
    for passes in [name for name in names if name in needed], shuffled:
        assert_same(ew.compile(network, target, passes=passes).run(*inputs)[0], wanted[0])


def lower_the_ceiling(module):
    for op in module.walk():
        if op.name == "nn.clamp":
            op.properties["high"] = Plain(2.0)


def test_a_function_is_a_pass():
    passes = ew.passes("c")
    passes.insert(passes.index("define"), lower_the_ceiling)
    assert ew.compile(CLIPPED, "c", passes=passes).run(X)[0].tolist() == [2, 2, 0, 0]
    assert ew.compile(CLIPPED, "c").run(X)[0].tolist() == [6, 3, 0, 0]


def test_an_xdsl_pass_replaces_one_of_ours_and_can_be_stopped_at():
    seen = []

    @dataclass(frozen=True)
    class Count(ModulePass):
        name = "count"

        def apply(self, ctx, op):
            seen.append(sum(node.name == "kernel.layer" for node in op.walk()))

    passes = ew.passes("c")
    passes[passes.index("fuse")] = Count()
    stopped = ew.opt(CLIPPED, "c", until="count", passes=passes)
    assert seen == [2] and len(ew.compile(stopped, "c").profile().layers) == 1


def test_a_change_to_the_module_counts():
    lower_the_ceiling((stopped := ew.opt(CLIPPED, until="import")).module)
    assert ew.compile(stopped, "c").run(X)[0].tolist() == [2, 2, 0, 0]


def erase_a_needed_operation(module):
    next(op for op in module.walk() if op.name == "nn.map").detach()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p: moved(p, "fuse", "define"), "fuse needs define before it"),
        (lambda p: moved(p, "fuse", "pin"), "fuse cannot follow settle"),
        (lambda p: p[:-3], "stop short of C: add .*allocate"),
        (lambda p: [*p, "fues"], "no pass 'fues'. Did you mean fuse"),
        (lambda p: p[:11] + p[10:], "transform can run only once"),
        (lambda p: [3, *p], "a pass is a name"),
        (lambda p: "fuse", "passes is a list"),
        (lambda p: [lambda module: 1 / 0, *p], r"the pass <lambda> \(test_passes.py:\d+\): ZeroDivisionError"),
        (lambda p: [erase_a_needed_operation, *p], "erase_a_needed_operation left, the function is not valid"),
    ],
)
def test_a_list_that_cannot_work_is_refused(change, message):
    with pytest.raises(ew.EdgewrightError, match=message):
        ew.compile(CLIPPED, "c", passes=change(ew.passes("c")))

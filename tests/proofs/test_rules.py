"""Proofs of rewrite rules in integers: experts', and our own."""

import numpy as np
import pytest

pytest.importorskip("z3")

import edgewright as ew
from edgewright.ir.elements import i8, i32
from edgewright.ir.graph import GraphBuilder
from edgewright.ir.operators import Clamp, Conv, Map, MatMul, Operand, Pad, Reshape, Slice, Transpose
from edgewright.ir.parsing import context
from edgewright.proofs.graphs import graph_finding
from edgewright.rewrites import layout
from edgewright.rewrites.define import Define
from edgewright.rewrites.graph import Rewrite
from edgewright.rewrites.rules import apply_rules
from edgewright.rules import nn, rule
from support.compiled import cli

RULES = """
import numpy as np
from edgewright.rules import nn, rule

@rule
def {name}(a=np.int32, b=np.int32):
    return {sides}
"""


SOUND, WRONG_ONCE = "nn.max(a, b) + nn.min(a, b), a + b", "b + nn.min(nn.max(a * 3 - 77777, 77777 - a * 3), 1), b + 1"


@pytest.mark.parametrize(("sides", "grade"), [(SOUND, "bounded"), (WRONG_ONCE, None)])
def test_a_file_of_rules_is_checked_on_its_examples(tmp_path, sides, grade):
    (tmp_path / "rules.py").write_text(RULES.format(name="mine", sides=sides))
    printed = cli("verify", tmp_path / "rules.py", "-o", tmp_path, expect=int(grade is None)).stdout
    assert printed.startswith(f"{grade or 'refuted'}: The rule mine")
    if grade is None:
        assert (
            np.load(tmp_path / "check0_rule_input.npz")["expected"]
            != np.load(tmp_path / "check0_rule_input.npz")["found"]
        ).any()


@pytest.mark.slow
def test_a_rule_is_proved_where_a_model_uses_it():
    torch = pytest.importorskip("torch")
    from support.torch_checks import as_module

    @rule
    def both(a, b):
        return nn.max(a, b) + nn.min(a, b), a + b

    x = torch.zeros(3, 5, dtype=torch.int16)
    model = as_module(lambda a, b: torch.maximum(a, b) + torch.minimum(a, b))
    graph, _, found = ew.verify(model, "c", example_inputs=(x, x.clone()), rules=both).checks
    assert (graph.grade, found.grade) == ("proved", "proved") and "i16" in found.reason.replace("int16", "i16")


def weights(graph, *shape):
    return graph.constant(np.random.default_rng(0).integers(-99, 99, shape).astype(np.int8))


def window(graph, x, pads=((0, 0), (0, 0))):
    return graph.apply(Conv((1, 1), (1, 1), pads), x, weights(graph, 2, 2, 2, 3), like=Operand((), i32))


def turned(graph, x):
    return graph.apply(Transpose((0, 2, 1, 3)), x)


OURS = {
    layout.merge_transposes: lambda g, x: g.apply(Transpose((3, 1, 0, 2)), turned(g, x)),
    layout.merge_reshapes: lambda g, x: g.apply(Reshape((6, 10)), g.apply(Reshape((60,)), g.apply(Clamp(0, 9), x))),
    layout.transpose_as_reshape: lambda g, x: g.apply(Transpose((1, 0, 2, 3)), x),
    layout.sink_transpose: lambda g, x: g.apply(Map("max"), turned(g, x), weights(g, 5, 4, 3)),
    layout.transpose_into_weights: lambda g, x: g.apply(
        MatMul(), g.apply(Reshape((1, 60)), turned(g, x)), weights(g, 60, 2), like=Operand((), i32)
    ),
    layout.pad_into_window: lambda g, x: window(g, g.apply(Pad(((0, 0), (1, 0), (0, 2), (0, 0))), x)),
    layout.crop_into_window: lambda g, x: window(g, g.apply(Slice((0, 1, 0, 0), (1, 1, 1, 1), (1, 3, 4, 3)), x)),
}


def instance(make):
    graph = GraphBuilder()
    return graph.finish([("y", make(graph, graph.input("x", Operand((1, 4, 5, 3), i8))))])


def defined(module):
    Define().apply(context(), module)
    return module


@pytest.mark.parametrize("ours", OURS, ids=lambda ours: ours.__name__)
def test_our_rules_in_integers_are_proved(ours):
    apply_rules(module := instance(OURS[ours]), [ours])
    assert not module.is_structurally_equivalent(instance(OURS[ours]))
    assert graph_finding(instance(OURS[ours]), defined(module), 20).grade == "proved"


def test_a_wrong_rewrite_is_refuted():
    def padded(pads):
        return instance(lambda g, x: window(g, g.apply(Pad(((0, 0), pads, (0, 0), (0, 0))), x)))

    Rewrite().apply(context(), wrong := padded((0, 1)))
    assert graph_finding(padded((1, 0)), defined(wrong), 20).grade == "refuted"

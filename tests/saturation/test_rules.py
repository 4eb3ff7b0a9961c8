"""Experts' rules: found in any order, chosen by cost, and never wrong."""

import itertools
import warnings

import numpy as np
import pytest

import edgewright as ew
from edgewright.kernels import axis, maximum
from edgewright.rules import nn, operator, rule
from support.compiled import assert_same, onnx_runtime
from support.onnx_models import from_text, random_inputs

RNG = np.random.default_rng(0)


@rule
def merge_products(x, a, b):
    return (x @ a) @ b, x @ (a @ b)


@rule
def multiply_exponentials(a, b):
    return nn.exp(a) * nn.exp(b), nn.exp(a + b)


@rule
def log_of_exp(x):
    return nn.log(nn.exp(x)), x


@rule
def split_exponential(a, b):
    return nn.exp(a + b), nn.exp(a) * nn.exp(b)


def two_products(middle):
    a, b = (RNG.normal(size=shape).astype("f") for shape in ((16, middle), (middle, 16)))
    return from_text("(float[4,16] x) => (float[] y) { h = MatMul(x, a) y = MatMul(h, b) }", a=a, b=b)


def agreeing(model, target="rv32imfc", **options):
    inputs, program = random_inputs(model, 0), ew.compile(model, target, **options)
    for found, wanted in zip(program.run(*inputs), onnx_runtime(model, *inputs), strict=True):
        assert_same(found, wanted)
    return program


def operators(model, *rules, target="rv32imfc"):
    module = ew.opt(model, target, until="saturate", rules=rules).module
    found = (op for op in module.walk() if op.name.startswith("nn.") and op.name != "nn.constant")
    return [op.properties["function"].data if op.name == "nn.map" else op.name[3:] for op in found]


def test_a_rule_is_used_only_where_it_is_cheaper():
    wide, narrow = (agreeing(two_products(middle), rules=[merge_products]).profile() for middle in (64, 2))
    assert (len(wide.layers), len(narrow.layers)) == (1, 2)
    assert "rewritten by the rule merge_products" in wide.why() and "not the rule merge_products: about" in narrow.why()


LOG_OF_PRODUCT = from_text(
    "(float[32] a, float[32] b) => (float[] y) { p = Exp(a) q = Exp(b) m = Mul(q, p) y = Log(m) }"
)


@pytest.mark.slow
def test_the_order_of_rules_does_not_matter_even_if_they_undo_each_other():
    for rules in itertools.permutations([multiply_exponentials, log_of_exp, split_exponential]):
        assert operators(LOG_OF_PRODUCT, *rules) == ["add"]
    agreeing(LOG_OF_PRODUCT, rules=rules)


def test_a_step_that_loses_is_taken_on_the_way_to_a_gain():
    @rule
    def distribute(a, b, c):
        return (a + b) * c, a * c + b * c

    @rule
    def cancel(a, b):
        return a / b * b, a

    model = from_text(
        "(float[32] a, float[32] b, float[32] c) => (float[] y)"
        "{ p = Div(a, c) q = Div(b, c) s = Add(p, q) y = Mul(s, c) }"
    )
    assert operators(model, distribute) == ["div", "div", "add", "mul"]
    assert operators(model, distribute, cancel) == ["add"]


def test_a_tensor_that_is_needed_anyway_is_not_counted_as_saved():
    a, b = (RNG.normal(size=shape).astype("f") for shape in ((16, 12), (12, 16)))
    text = "(float[4,16] x) => (float[] y{}) {{ h = MatMul(x, a) y = MatMul(h, b) }}"
    assert operators(from_text(text.format(""), a=a, b=b), merge_products) == ["matmul"]
    assert "x12xf32>, tensor<12x16" in str(
        ew.opt(from_text(text.format(", float[] h"), a=a, b=b), "rv32imfc", until="saturate", rules=merge_products)
    )


def test_a_constant_may_replace_a_tensor_and_an_idle_rule_is_reported():
    @rule
    def by_sigmoid(x):
        return 1 / (1 + nn.exp(-x)), nn.sigmoid(x)

    @rule
    def to_zero(x):
        return x - x, 0

    model = from_text("(float[32] x) => (float[] y) { d = Sub(x, x) y = Add(d, x) }")
    with pytest.warns(UserWarning, match=r"the rule by_sigmoid \(test_rules.py:\d+\) matches nothing"):
        assert "sub" not in operators(model, by_sigmoid, to_zero)
    agreeing(model, rules=to_zero)


@pytest.mark.parametrize(
    "sides",
    [
        lambda x, y: (nn.sqrt(x * x), x),
        lambda x, y: (nn.relu(x + y), nn.relu(x) + nn.relu(y)),
        lambda x, y: (x @ y, y @ x),
        lambda x, y: (nn.tanh(x), nn.clamp(x, low=-1, high=1)),
        lambda x, y: (nn.gelu(x), nn.gelu_tanh(x) * 1.01),
        lambda x, y: (nn.shift_left(x, 1), x * 3),
        lambda x=np.int8, y=np.int8: ((x + y) / 2, x / 2 + y / 2),
        lambda x, y, *, strides: (
            nn.conv(nn.relu(x), y, strides=strides, dilations=(1, 1), pads=((0, 0), (0, 0))),
            nn.relu(nn.conv(x, y, strides=strides, dilations=(1, 1), pads=((0, 0), (0, 0)))),
        ),
    ],
)
def test_an_unsound_rule_is_refused_when_it_is_loaded(sides):
    with pytest.raises(ew.EdgewrightError, match=r"test_rules.py:\d+\) is unsound: for .* the pattern gives"):
        ew.compile(LOG_OF_PRODUCT, "c", rules=[rule(sides)])


def test_a_rule_that_holds_in_floats_is_not_used_on_integers():
    @rule
    def halve_once(a, b):
        return a / 2 + b / 2, (a + b) / 2

    text = "({0}[64] a, {0}[64] b) => ({0}[] y) {{ p = Div(a, two) q = Div(b, two) y = Add(p, q) }}"
    assert operators(from_text(text.format("float"), two=np.float32(2)), halve_once, target="rv32imc") == ["add", "div"]
    with pytest.warns(UserWarning, match="halve_once .* changes the result there"):
        agreeing(from_text(text.format("int32"), two=np.int32(2)), rules=[halve_once])


def test_a_rule_fuses_operators_into_a_new_one():
    @operator
    def distance(y, a, b):
        n = axis(y.shape[-1])
        place = (*map(axis, y.shape[:-1]), n)
        y[place] = maximum(a[place] - b[place], b[place] - a[place])

    @rule
    def as_distance(a, b):
        return nn.sqrt((a - b) * (a - b)), distance(a, b)

    model = from_text("(float[32] a, float[32] b) => (float[] y) { d = Sub(a, b) s = Mul(d, d) y = Sqrt(s) }")
    assert agreeing(model, rules=[as_distance]).profile().cycles * 2 < agreeing(model).profile().cycles


def test_rules_reach_into_branches():
    body = "then_branch = t () => (float[32] u) { e = Exp(x) u = Log(e) }, "
    body += "else_branch = f () => (float[32] v) { v = Neg(x) }"
    model = from_text(f"(bool c, float[32] x) => (float[] y) {{ y = If<{body}>(c) }}")
    assert operators(model, log_of_exp) == ["neg"]
    x = RNG.normal(size=32).astype("f")
    assert_same(ew.compile(model, "c", rules=[log_of_exp]).run(np.array(True), x)[0], x)


def test_rules_that_never_end_are_stopped():
    @rule
    def grow(x):
        return nn.exp(x), nn.exp(x / 2) * nn.exp(x / 2)

    with pytest.warns(UserWarning, match="the search was stopped"):
        assert operators(LOG_OF_PRODUCT, grow) == ["exp", "exp", "mul", "log"]


@pytest.mark.parametrize(
    ("sides", "message"),
    [
        (lambda x: nn.exp(x), "must return a pattern and its replacement"),
        (lambda x: (x, x + 0), "pattern must be an operator"),
        (lambda x, y: (-x, y), "uses y, which its pattern does not bind"),
        (lambda x: (nn.expp(x), x), r"test_rules.py:\d+\): there is no operator nn.expp. Did you mean exp"),
        (lambda x: (nn.clamp(x, lo=0), x), "no field lo: it has low, high"),
        (lambda x: (-x, nn.transpose(x)), "nn.transpose needs order"),
        (lambda x: (-x, x if x else -x), "no values to test"),
        (lambda x="big": (-x, x), "an example to test with"),
        (lambda x: (nn.exp(x, x, x), x), "cannot be tested"),
        (lambda x=(3, 5): (-x, nn.transpose(x, order=(1, 0))), r"replacement cannot be built: it gives .*\[5,3\]"),
    ],
)
def test_a_mistake_in_a_rule_is_named(sides, message):
    with warnings.catch_warnings(), pytest.raises(ew.EdgewrightError, match=message):
        ew.compile(LOG_OF_PRODUCT, "c", rules=[rule(sides)])

"""The bound on compiled models, against profiles on ordinary and on hostile inputs."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import edgewright as ew
from edgewright.describe import Cache
from edgewright.inputs import random_inputs
from edgewright.worst_case import bound
from support import onnx_models, tflite_models
from support.accelerators import ACCELERATORS
from support.compiled import DIGITS, shared
from support.networks import compiled, convolutions
from support.onnx_models import from_text

TARGETS = ["rv32imc", "cv32e40p", "pulp-ne16", "rv32-vector"]
RNG = np.random.default_rng(0)
FLOATS = [0, 1e-45, -3e-39, 1.0000001, -1, 3e38, np.inf, np.nan]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def hostile(info, rng):
    """Each extreme throughout, mixtures of them, and random bits."""
    if info.dtype.kind == "f":
        extremes = FLOATS
    else:
        extremes = [0, 1] if info.dtype.kind == "b" else [0, 1, np.iinfo(info.dtype).min, np.iinfo(info.dtype).max]
    values = np.array(extremes, info.dtype)
    yield from (np.full(info.shape, values[n % len(values)]) for n in range(len(FLOATS)))
    yield from (rng.choice(values, info.shape) for _ in range(2))
    noise = rng.integers(0, 2 if info.dtype.kind == "b" else 256, (*info.shape, info.dtype.itemsize), np.uint8)
    yield noise.view(info.dtype).reshape(info.shape)


def slack(program, *chosen):
    """The bound over the longest run. It must hold for every run, and for every layer of each."""
    found, rng = bound(program._artifact, program._chip), np.random.default_rng(0)
    samples = [*chosen, random_inputs(program.inputs), *zip(*(hostile(info, rng) for info in program.inputs))]
    profiles = [program.profile(*sample) for sample in samples]
    for profile in profiles:
        assert profile.cycles <= found.cycles
        assert [n for n, (a, b) in enumerate(zip(profile.layers, found.layers, strict=True)) if a.cycles > b] == []
    assert found.cycles <= sum(found.layers)
    return found.cycles / max(profile.cycles for profile in profiles)


def sweep(quick, count):
    return [(slow if n >= quick else pytest.param)(n, TARGETS[n % len(TARGETS)]) for n in range(count)]


@pytest.mark.parametrize(("seed", "target"), sweep(3, 100))
def test_random_int8_graphs_keep_within_it(seed, target):
    assert slack(compiled(tflite_models.random_graph(seed), ew.target(target))) < (5 if "pulp" in target else 1.6)


@pytest.mark.parametrize(("seed", "target"), sweep(1, 100))
def test_random_onnx_graphs_keep_within_it(seed, target):
    slack(ew.compile(onnx_models.random_graph(seed, onnx_models.KINDS[seed % 3]), target))


SMALL = (1, 8, 8, 16), (32, 3, 1), (None, 3, 1), (16, 1, 1)


@pytest.mark.parametrize(
    ("target", "most"), [("rv32imc", 1.1), ("cv32e40p", 1.001), slow("rv32-vector", 1.001), slow("pulp", 4)]
)
def test_it_is_tight_on_int8_convolutions(target, most):
    assert slack(compiled(convolutions(*SMALL), ew.target(target))) < most


@pytest.mark.parametrize(("target", "most"), [("pulp-ne16", 2), slow("vta", 1.01)])
def test_it_covers_an_accelerator(target, most):
    program = compiled(convolutions(*SMALL), ew.target(target), rounding="hardware")
    assert program.profile().offloaded > 0.5
    assert slack(program) < most


@pytest.mark.slow
@pytest.mark.parametrize("accelerator", ACCELERATORS)
def test_it_covers_described_accelerators(accelerator):
    slack(compiled(convolutions(*SMALL), accelerator(), rounding="hardware"))


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS[:2] + TARGETS[3:])
def test_it_credits_a_cache_with_its_certain_hits(target):
    plain = ew.target(target)
    memories = [replace(memory, latency=20) for memory in plain.memories]
    chip = replace(plain, cores=[replace(plain.core, cache=Cache(2048))], memories=memories)
    assert slack(compiled(convolutions(*SMALL), chip)) < 1.5


@pytest.mark.slow
def test_it_covers_fused_loads():
    assert slack(ew.compile(DIGITS, ew.target("cv32e40p", xpulpnn=True))) < 1.3


@pytest.mark.parametrize("target", ["rv32imc", slow("cv32e40p"), slow("rv32imfc")])
def test_library_routines_keep_within_it(target):
    """One element a layer, so that slack on other elements cannot hide a dear one."""
    text = """(float[1] x, float[1] z, int64[1] a, int64[1] b) => (p, q, r, s, c, d) {
        p = Add(x, z)  q = Mul(x, z)  r = Div(x, z)  s = Sqrt(x)  c = Div(a, b)  d = Cast<to=1>(a) }"""
    # A divisor whose low digit is full, under a top one that is barely normal, needs the most corrections.
    divisors = [1, -3, 0x8000FFFF, 0x4000FFFF, 0x8000FFFF_FFFF, 0x1_0001_FFFF, 2**63 - 1, -(2**63)]
    dividends = [0, -1, 2**63 - 1, -(2**63), 0x7FFF8000_00000000, 0x8000FFFE_FFFFFFFF - 2**64, 0x7FFFFFFF << 32, 77]
    pairs = zip(itertools.product(FLOATS, repeat=2), itertools.product(dividends, divisors))
    chosen = [[*np.array(floats, "f")[:, None], *np.array(integers)[:, None]] for floats, integers in pairs]
    assert slack(ew.compile(from_text(text), target), *chosen) < 2.5


def weights(*shape):
    return RNG.integers(-9, 9, shape, np.int8)


@pytest.mark.parametrize("target", ["cv32e40p", "pulp-ne16"])
def test_a_rare_and_dear_branch_decides_it(target):
    text = """(int8[8,64] x, int32 key) => (int32[8,64] y) {
        is_rare = Equal(key, secret)
        y = If(is_rare)<then_branch = rare () => (int32[8,64] a) { a = MatMulInteger(x, w) },
                        else_branch = usual () => (int32[8,64] b) { b = Cast<to=6>(x) }> }"""
    program, x = ew.compile(from_text(text, secret=np.int32(123456789), w=weights(64, 64)), target), weights(8, 64)
    usual, found = program.profile(x, np.int32(0)), bound(program._artifact, program._chip)
    assert found.cycles > 4 * usual.cycles
    assert all(found.layers) and not all(layer.cycles for layer in usual.layers)
    assert found.cycles < sum(found.layers)
    assert slack(program, (x, np.int32(123456789))) < (5 if "pulp" in target else 1.01)


def counting_down(count):
    """Counts down to zero, and meanwhile writes where data says."""
    text = f"""(int32 x, int32[4] t, int64[1,1] at, int32 n) => (int32 y, int32[4] u) {{
        held = Clip(n, zero, thirty)  clipped = Cast<to=7>(held)  unclipped = Cast<to=7>(n)
        y, u = Loop({count}, yes, x, t)<body = step (int64 i, bool go, int32 a, int32[4] s) => (bool on, b, next) {{
            b = Sub(a, two)  on = Greater(b, zero)  next = ScatterND(s, at, one) }}> }}"""
    numbers = {"zero": np.int32(0), "two": np.int32(2), "thirty": np.int32(30), "one": np.ones(1, np.int32)}
    return from_text(text, fixed=np.int64(30), yes=np.array(True), **numbers)


@pytest.mark.parametrize(("target", "count"), [("rv32imc", "clipped"), ("pulp-ne16", "fixed"), slow("vta", "fixed")])
def test_a_loop_that_may_end_early_is_bounded_by_all_its_rounds(target, count):
    longest = np.int32(2**31 - 1), np.zeros(4, np.int32), np.array([[-1]]), np.int32(30)
    assert slack(ew.compile(counting_down(count), target), longest) < 1.5


def test_a_loop_that_only_data_limits_is_refused():
    program = ew.compile(counting_down("unclipped"), "rv32imc")
    with pytest.raises(ew.EdgewrightError, match=r"layer '.*loop.*trip count only data limits"):
        bound(program._artifact, program._chip)


def test_it_holds_for_a_state_that_no_run_has_reached_yet():
    text = """(int32[64] x, int32 calls) => (int32[64] y, int32 next) {
        next = Add(calls, one)  is_due = Greater(calls, one)
        y = If(is_due)<then_branch = due () => (int32[64] a) { a = Div(x, x) },
                       else_branch = idle () => (int32[64] b) { b = Identity(x) }> }"""
    program, x = (
        ew.compile(from_text(text, one=np.int32(1)), "rv32imc", state={"next": "calls"}),
        np.ones(64, np.int32),
    )
    found, first = bound(program._artifact, program._chip), program.profile(x).cycles
    program.run(x), program.run(x)
    assert 4 * first < program.profile(x).cycles <= found.cycles


@pytest.mark.slow
def test_it_covers_every_tuned_level():
    writer = onnx_models.Writer()
    y = writer.node("Conv", writer.input("x", (1, 16, 12, 12)), RNG.standard_normal((32, 16, 3, 3), np.float32))
    samples = np.cumsum(RNG.standard_normal((20, 16, 12, 12), np.float32), -1)
    model = writer.model(writer.node("GlobalAveragePool", writer.node("Relu", y)))
    tuned = ew.tune(model, samples, min_quality=15, knobs="perforation", integer_io=True, trials=20, workers=0)
    program, slacks = ew.compile(tuned, "cv32e40p", levels=[0, len(tuned.points) - 1]), []
    for program.level in range(2):
        slacks.append(slack(program))
    assert slacks[0] < 1.05 < slacks[1]


@pytest.mark.slow
def test_it_is_tight_on_a_published_model_with_branches():
    shapes = {"input": (1, 576), "state": (2, 1, 128)}
    with pytest.warns(UserWarning, match="cannot run at these shapes"):
        program = ew.compile(shared("models/silero_vad.onnx"), "rv32imfc", shapes=shapes, state={"stateN": "state"})
    cycles = program.profile(RNG.standard_normal((1, 576), np.float32), np.array(16000)).cycles
    assert cycles <= bound(program._artifact, program._chip).cycles < 1.05 * cycles


@pytest.mark.parametrize(("target", "reason"), [("c", "natively"), ("cortex-m4", "estimated")])
def test_a_target_that_is_not_simulated_is_refused(target, reason):
    program = ew.compile(from_text("(int32[1] x) => (int32[1] y) { y = Neg(x) }"), target)
    with pytest.raises(ew.EdgewrightError, match=reason):
        bound(program._artifact, program._chip)

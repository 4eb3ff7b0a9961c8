"""The order of layers: against brute force, and by the memory and the results of compiled programs."""

import itertools

import numpy as np
import pytest
from xdsl.ir import Block

from edgewright import pipeline
from edgewright.frontends import onnx
from edgewright.frontends.bound import bound
from edgewright.ir.control import FaultOp
from edgewright.ir.elements import boolean, f32
from edgewright.ir.graph import GraphBuilder, main_function
from edgewright.ir.layers import layers
from edgewright.ir.operators import Operand, Reduce, Slice
from edgewright.schedule import sequencing
from edgewright.schedule.order import Order
from edgewright.schedule.sequencing import Held, Step, leanest_order
from support.compiled import assert_same, chip, onnx_runtime, program_of, run_stages
from support.onnx_models import from_text, random_inputs


def steps_of(inputs, sizes, in_place=()):
    held = [Held(size, tuple(n for n, read in enumerate(inputs) if at in read)) for at, size in enumerate(sizes)]
    reads = [tuple(held[at] for at in read) for read in inputs]
    return [Step(tuple(read), reads[n], (held[n],), reads[n] * (n in in_place)) for n, read in enumerate(inputs)]


def peak_of(order, inputs, sizes, in_place=()):
    """From each tensor's first and last moments, as the allocator sees it."""
    time = {step: moment for moment, step in enumerate(order)}
    last = [max(time[n] for n in order if at in inputs[n] or n == at) for at in range(len(sizes))]
    loads = []
    for moment, step in enumerate(order):
        ending = max((sizes[at] for at in inputs[step] if last[at] == moment and step in in_place), default=0)
        live = sum(size for at, size in enumerate(sizes) if time[at] <= moment <= last[at])
        loads.append(live - min(ending, sizes[step]))
    return max(loads)


def is_valid(order, inputs):
    return all(order.index(at) < order.index(n) for n, read in enumerate(inputs) for at in read)


@pytest.mark.parametrize("seed", range(60))
def test_the_peak_is_the_least_of_all_orders(seed):
    rng = np.random.default_rng(seed)
    inputs = [sorted(set(rng.integers(n, size=rng.integers(3)).tolist())) if n else [] for n in range(7)]
    graph = inputs, rng.integers(1, 100, 7).tolist(), set(rng.integers(7, size=2).tolist())
    least = min(peak_of(order, *graph) for order in itertools.permutations(range(7)) if is_valid(order, inputs))
    order, peak = leanest_order(steps_of(*graph))
    assert is_valid(order, inputs) and peak_of(order, *graph) == peak == least
    assert (order == list(range(7))) == (peak_of(range(7), *graph) == least)


def counted(monkeypatch):
    calls, run = [], sequencing._run
    monkeypatch.setattr(sequencing, "_run", lambda *given: calls.append(None) or run(*given))
    return calls


def test_a_chain_takes_work_in_proportion_to_its_length(monkeypatch):
    calls, held = counted(monkeypatch), [Held(8, (n + 1,) * (n < 4999)) for n in range(5000)]
    steps = [Step((n - 1,) * (n > 0), tuple(held[n - 1 : n]), (held[n],)) for n in range(5000)]
    assert leanest_order(steps) == (list(range(5000)), 16) and len(calls) == 2 * 5000


def test_a_wide_graph_takes_bounded_work_and_still_gains(monkeypatch):
    calls, width = counted(monkeypatch), 60
    inputs = [*([] for _ in range(width)), *([n] for n in range(width)), list(range(width, 2 * width))]
    sizes = [*[1000] * width, *[1] * width, 1]
    order, peak = leanest_order(steps_of(inputs, sizes))
    assert is_valid(order, inputs) and peak == peak_of(order, inputs, sizes) == 1000 + width
    assert len(calls) < 200_000


def test_only_the_stretch_with_the_peak_changes():
    diamond = [[0], [0], [1], [2], [3, 4]]
    inputs = [[], *diamond, *([at + 5 for at in read] for read in diamond)]
    order, _ = leanest_order(steps_of(inputs, [1, 10, 10, 1, 1, 1, 100, 100, 1, 1, 1]))
    assert order[:6] == list(range(6)) and order[6:] != list(range(6, 11))


WIDEN = "a = MatMul(x, up) b = MatMul(x, up2) c = MatMul(x, up3) v = Reshape(b, flat)"
NARROW = "d = MatMul(a, down) e = MatMul(v, down) f = MatMul(c, down) g = Add(d, e)"


def weights():
    rng = np.random.default_rng(0)
    shapes = {"up": (8, 256), "up2": (8, 256), "up3": (8, 256), "down": (256, 8)}
    return {name: rng.standard_normal(shape, np.float32) / 8 for name, shape in shapes.items()} | {"flat": [1, 4, 256]}


@pytest.mark.parametrize(
    "body",
    [
        f"{WIDEN} {NARROW} y = Add(g, f)",
        f"""y = If(go) <then_branch = t () => (float[1,4,8] r) {{ {WIDEN} {NARROW} r = Add(g, f) }},
            else_branch = e () => (float[1,4,8] s) {{ s = Unsqueeze(x, first) }}>""",
    ],
    ids=["plain", "branch"],
)
def test_wide_tensors_take_turns_in_the_arena(body, monkeypatch):
    model = from_text(f"(float[4,8] x, bool go) => (float[1,4,8] y) {{ {body} }}", **weights(), first=[0])
    inputs = random_inputs(from_text("(float[4,8] x) => (float[4,8] y) { y = Neg(x) }"), 0)[0], np.array(True)
    assert_same(*program_of(onnx.from_proto(model).graph({}), "c").run(*inputs), *onnx_runtime(model, *inputs))

    def arena():
        return pipeline.compile_module(onnx.from_proto(model).graph({}), chip("c"), "model").arena_bytes

    ordered = arena()
    monkeypatch.setattr(Order, "apply", lambda *_: None)
    assert ordered < 2 * 4096 and arena() >= 3 * 4096


def test_a_state_is_read_before_it_is_replaced():
    """Computing `next` early would free `a` sooner, but then it could not be written into the state."""
    body = "a = MatMul(x, up) b = MatMul(x, up2) p = MatMul(b, down) y = Mul(p, h) next = MatMul(a, down)"
    model = from_text(f"(float[4,8] x, float[4,8] h) => (float[4,8] y, float[4,8] next) {{ {body} }}", **weights())
    source = bound(onnx.from_proto(model), state={"next": "h"})
    list(run_stages(module := source.graph({}), "c", "settle"))
    assert "copy" not in [layer.fact("operator", "") for layer in layers(module)]
    program, state = program_of(source.graph({}), "c"), np.zeros((4, 8), np.float32)
    for seed in range(3):
        x = random_inputs(model, seed)[0]
        wanted, state = onnx_runtime(model, x, state)
        assert_same(*program.run(x), wanted)


def test_faults_keep_their_order():
    """The second branch alone reads `wide`, so taking it first would lower the peak."""
    graph = GraphBuilder()
    go, x = graph.input("go", Operand((), boolean)), graph.input("x", Operand((1,), f32))
    wide, results = graph.apply(Slice((0,), (0,), (1000,)), x), []
    for message in "first", "second":
        with graph.inside(block := Block()):
            read = wide if message == "second" else graph.apply(Slice((0,), (0,), (1000,)), x)
            summed = graph.apply(Reduce("sum", (0,)), read)
        results += graph.add_branch(go, (block, [summed]), (Block(), message))
    list(run_stages(module := graph.finish(list(zip("yz", results))), "c", "order"))
    assert [op.message.data for op in module.walk() if isinstance(op, FaultOp)] == ["first", "second"]
    assert main_function(module).body.block.first_op.regions  # `wide` waits instead

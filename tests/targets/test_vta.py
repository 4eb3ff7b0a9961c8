"""VTA's encodings.

The literal words were made by filling the structs of `include/vta/hw_spec.h` in apache/tvm-vta d4a15f6, in its default
configuration. Every field has a value of its own, with the top bit set, so a field that moves or shrinks is noticed.
"""

from collections import Counter

import numpy as np
import pytest

import edgewright as ew
from edgewright.simulator.machine import Listener
from support.tflite_models import SAME, Model, Tensor, constant, random_inputs

DRAM = 0x2000_0000
LOAD, STORE, GEMM, FINISH, ALU = range(5)
UOP, WGT, INP, ACC, OUT = range(5)
MIN, MAX, ADD, SHR, MUL = range(5)
LANES = "load", "compute", "store"

RECTANGLE = {"at": 0x89ABCDEF, "h": 0x9345, "w": 0xA567, "pitch": 0xB789}
LOADS = {"to": 0x8123, **RECTANGLE, "top": 9, "bottom": 11, "left": 13, "right": 15}
LOOPS = {"first": 0x1123, "end": 0x2345, "n0": 0x2567, "n1": 0x2789, "a0": 0x413, "a1": 0x535}
GEMMS = {**LOOPS, "x0": 0x657, "x1": 0x779, "w0": 0x29B, "w1": 0x3BD}
ALUS = {**LOOPS, "b0": 0x657, "b1": 0x779, "value": -12345}
WORDS = {
    "load_uop": ("compute", LOADS, 0xFDB9B789A5679345_0226AF37BE048C00),
    "load_wgt": ("load", LOADS, 0xFDB9B789A5679345_0226AF37BE048C80),
    "load_inp": ("load", LOADS, 0xFDB9B789A5679345_0226AF37BE048D00),
    "load_acc": ("compute", LOADS, 0xFDB9B789A5679345_0226AF37BE048D80),
    "store": ("store", {"source": 0x8123, **RECTANGLE}, 0x0000B789A5679345_0226AF37BE048E01),
    "gemm(reset=False)": ("compute", GEMMS, 0xEF69BEF395E9AC13_4F132B3C68B12302),
    "gemm(reset=True)": ("compute", GEMMS, 0xEF69BEF395E9AC13_4F132B3C68B12382),
    "finish": ("compute", {}, 0x0000000000000000_0000000000000003),
    "alu(does=minimum, immediate=False)": ("compute", ALUS, 0xCFC70EF395E9AC13_4F132B3C68B12304),
    "alu(does=minimum, immediate=True)": ("compute", ALUS, 0xCFC78EF395E9AC13_4F132B3C68B12304),
    "alu(does=maximum, immediate=False)": ("compute", ALUS, 0xCFC71EF395E9AC13_4F132B3C68B12304),
    "alu(does=maximum, immediate=True)": ("compute", ALUS, 0xCFC79EF395E9AC13_4F132B3C68B12304),
    "alu(does=add, immediate=False)": ("compute", ALUS, 0xCFC72EF395E9AC13_4F132B3C68B12304),
    "alu(does=add, immediate=True)": ("compute", ALUS, 0xCFC7AEF395E9AC13_4F132B3C68B12304),
    "alu(does=shr, immediate=False)": ("compute", ALUS, 0xCFC73EF395E9AC13_4F132B3C68B12304),
    "alu(does=shr, immediate=True)": ("compute", ALUS, 0xCFC7BEF395E9AC13_4F132B3C68B12304),
    "alu(does=mul, immediate=False)": ("compute", ALUS, 0xCFC74EF395E9AC13_4F132B3C68B12304),
    "alu(does=mul, immediate=True)": ("compute", ALUS, 0xCFC7CEF395E9AC13_4F132B3C68B12304),
}
DST, SRC, WEIGHTS = 0x413, 0x535, 0x29B
GEMM_UOP, ALU_UOP = 0xA6E9AC13, 0x0029AC13

CHIP = ew.target("vta")
JOBS = {job.name: job for job in CHIP.jobs}


def encode(name, **values):
    word = JOBS[name].encoding.bits
    for key, value in values.items():
        field = JOBS[name].fields[key]
        assert field.element.lo <= value <= field.element.hi, key
        word |= value << field.bit & field.mask
    return word


def test_every_command_is_pinned():
    assert set(JOBS) == set(WORDS)


@pytest.mark.parametrize("name", WORDS)
def test_instruction_word_and_queue(name):
    lane, values, word = WORDS[name]
    assert set(values) == set(JOBS[name].fields)
    assert encode(name, **values) == word
    assert JOBS[name].lane == lane


@pytest.fixture(scope="module")
def layer(tmp_path_factory):
    """A 3×3 convolution from 8×8×16 to 8×8×32 that has run once, and its input."""
    rng, model = np.random.default_rng(0), Model()
    weights = constant(rng.integers(-127, 128, (32, 3, 3, 16)), "int8", 0.004)
    bias = constant(rng.integers(-3000, 3000, 32), "int32", 0.02 * 0.004)
    x, y = Tensor((1, 8, 8, 16), "int8", 0.02, 3), Tensor((1, 8, 8, 32), "int8", 0.15, -5)
    model.add("CONV_2D", [x, weights, bias], y, padding=SAME, stride_h=1, stride_w=1)
    path = tmp_path_factory.mktemp("vta") / "conv.tflite"
    path.write_bytes(model.to_bytes())
    program, inputs = ew.compile(path, "vta", rounding="hardware"), random_inputs(model.to_bytes(), 1)
    program.run(*inputs)
    return program, inputs


@pytest.mark.parametrize(
    ("name", "uop"), [("gemm(reset=False)", GEMM_UOP), ("alu(does=add, immediate=False)", ALU_UOP)]
)
def test_micro_op_word_picks_its_entries(layer, name, uop):
    machine, spare, rng = layer[0]._runner._machine, DRAM + (8 << 20), np.random.default_rng(1)

    def apply(name, **values):
        word = encode(name, **values)
        machine.apply(list(JOBS).index(name), [word >> bit for bit in range(0, 128, 32)], name)

    def load(buffer, entry, values):
        machine.memory(spare, values.nbytes)[:] = values.ravel().view(np.uint8)
        apply(f"load_{buffer}", to=entry, at=spare // values.nbytes, h=1, w=1, pitch=1)

    x, w = rng.integers(-128, 128, 16, np.int8), rng.integers(-128, 128, (16, 16), np.int8)
    a, b = rng.integers(-1000, 1000, (2, 16), np.int32)
    load("uop", 5, np.array([uop], np.uint32))
    load("inp", SRC, x)
    load("wgt", WEIGHTS, w)
    load("acc", DST, a)
    load("acc", SRC, b)
    apply(name, first=5, end=6, n0=1, n1=1)
    apply("store", source=DST, at=spare // 16, h=1, w=1, pitch=1)
    wanted = a + (w.astype(np.int32) @ x if uop == GEMM_UOP else b)
    np.testing.assert_array_equal(machine.memory(spare, 16), wanted.astype(np.uint8))


def bits(word, lowest, count):
    return word >> lowest & (1 << count) - 1


@pytest.fixture(scope="module")
def stream(layer):
    """The words of one inference, the job that the simulator took each for, DRAM afterwards, and the output."""
    program, inputs = layer
    machine = program._runner._machine
    listener, launches = Listener(), []
    listener.before_launch = lambda job, word: launches.append((word, job))
    machine.listen(listener)
    (output,) = program.run(*inputs)
    return *zip(*launches), machine.memory(DRAM, 1 << 20).copy(), output


def test_tokens_of_a_layer_are_legal_and_cover_every_queue(stream):
    """FINISH runs in the compute queue, so it ends a batch only if tokens order it after the last load and store."""
    tokens, uncovered = Counter(), set()
    for word, job in zip(*stream[:2]):
        opcode = bits(word, 0, 3)
        lane = 2 if opcode == STORE else 0 if opcode == LOAD and bits(word, 7, 3) in (WGT, INP) else 1
        assert job.lane == LANES[lane]
        uncovered |= {lane} - {1}
        for other, pop, push in (lane - 1, 3, 5), (lane + 1, 4, 6):
            if bits(word, pop, 1):
                assert tokens[other, lane] > 0
                tokens[other, lane] -= 1
            if bits(word, push, 1):
                assert other in range(3)
                tokens[lane, other] += 1
                uncovered.discard(lane)
        if opcode == FINISH:
            assert not uncovered
            assert not any(tokens.values())
    assert opcode == FINISH
    assert {(0, 1), (2, 1)} <= set(tokens)


def test_stream_of_a_layer_decodes_to_its_output(stream):
    """Runs the words by bit positions of its own, which owe nothing to the description."""
    words, _, dram, output = stream
    buffers = {
        UOP: np.zeros((8192, 1), np.uint32),
        WGT: np.zeros((1024, 256), np.int8),
        INP: np.zeros((2048, 16), np.int8),
        ACC: np.zeros((2048, 16), np.int32),
    }
    operations = {MIN: np.minimum, MAX: np.maximum, ADD: np.add, SHR: np.right_shift, MUL: np.multiply}
    acc, stored = buffers[ACC], {}
    for word in words:
        opcode = bits(word, 0, 3)
        if opcode in (LOAD, STORE):
            kind, sram, at = bits(word, 7, 3), bits(word, 10, 16), bits(word, 26, 32)
            h, w, pitch = bits(word, 64, 16), bits(word, 80, 16), bits(word, 96, 16)
            assert not bits(word, 112, 16), "the core pads, since the zero point is not 0"
            assert (kind == OUT) == (opcode == STORE)
            for y, x in np.ndindex(h, w):
                entry, place = sram + y * w + x, at + y * pitch + x
                if opcode == STORE:
                    stored[place] = acc[entry].astype(np.int8)
                else:
                    size = buffers[kind][0].nbytes
                    buffers[kind][entry] = dram[place * size - DRAM :][:size].view(buffers[kind].dtype)
        elif opcode in (GEMM, ALU):
            uops = buffers[UOP][bits(word, 8, 13) : bits(word, 21, 14), 0].tolist()
            for p, q, m in np.ndindex(bits(word, 35, 14), bits(word, 49, 14), len(uops)):
                dst = bits(uops[m], 0, 11) + p * bits(word, 64, 11) + q * bits(word, 75, 11)
                src = bits(uops[m], 11, 11) + p * bits(word, 86, 11) + q * bits(word, 97, 11)
                if opcode == ALU:
                    immediate = (bits(word, 112, 16) ^ 0x8000) - 0x8000
                    acc[dst] = operations[bits(word, 108, 3)](acc[dst], immediate if bits(word, 111, 1) else acc[src])
                elif bits(word, 7, 1):
                    acc[dst] = 0
                else:
                    wgt = bits(uops[m], 22, 10) + p * bits(word, 108, 10) + q * bits(word, 118, 10)
                    acc[dst] += buffers[WGT][wgt].reshape(16, 16).astype(np.int32) @ buffers[INP][src]
    assert {bits(word, 0, 3) for word in words} == {LOAD, STORE, GEMM, FINISH, ALU}
    assert len(np.unique(output)) > 100
    np.testing.assert_array_equal(np.concatenate([stored[place] for place in sorted(stored)]), output.ravel())

"""A user's description: what the compiler and the simulator make of it, and how its mistakes are reported."""

import shutil
import textwrap

import numpy as np
import pytest

import edgewright as ew
from edgewright.catalogue import shipped
from support.compiled import DIGITS, assert_same, onnx_runtime
from support.onnx_models import Live, random_inputs, single_node

HEAD = """\
from edgewright.describe import *
from edgewright.targets import rv32imc
unit = Unit("mine", Insn(opcode=0x5B))
def chip(): return rv32imc.chip().with_units(unit)
"""


@pytest.fixture
def describe(tmp_path):
    def write(text, head=HEAD):
        (tmp_path / "my_chip.py").write_text(head + textwrap.dedent(text).lstrip("\n"))
        return tmp_path / "my_chip.py"

    return write


def gain(model, target):
    """How many times fewer instructions than on the plain core, for the same results."""
    plain, extended = ew.compile(model, "rv32imc"), ew.compile(model, target)
    x = np.random.default_rng(0).integers(-128, 128, plain.inputs[0].shape, np.int8)
    assert_same(extended.run(x)[0], plain.run(x)[0])
    return plain.profile(x).instructions / extended.profile(x).instructions


USEFUL = {
    "a dot product, with its operands swapped": (1.5, """
        @unit.command(funct3=5, funct7=9)
        def zap(rs2: Reg(i8, 4), rd: Reg(i32), rs1: Reg(u8, 4)):
            k = axis(4, lanes=4)
            rd[0] += Sum(k, rs2[k] * rs1[k])
        """),
    "a dot product that does not accumulate": (1.3, """
        @unit.command()
        def dot(rd: Reg(i32), rs1: Reg(i8, 4), rs2: Reg(i8, 4)):
            k = axis(4)
            rd[0] = Sum(k, rs1[k] * rs2[k])
        """),
    "a dot product spelled out by a Python loop": (1.5, """
        @unit.command()
        def dot(rd: Reg(i32), rs1: Reg(i8, 4), rs2: Reg(i8, 4)):
            rd[0] += sum(rs1[k] * rs2[k] for k in range(4))
        """),
    "a multiply-accumulate": (1.25, """
        @unit.command()
        def mac(rd: Reg(i32), rs1: Reg(i32), rs2: Reg(i32)):
            rd[0] = wrap(i32, rs2[0] * rs1[0] + rd[0])
        """),
    "a saturation": (1.02, """
        @unit.command()
        def saturate(rd: Reg(i32), rs1: Reg(i32)):
            rd[0] = sat(i8, rs1[0])
        """),
    "a shift with an addition": (1.0, """
        @unit.command()
        def add_shift(rd: Reg(i32), rs1: Reg(i32), rs2: Reg(i32)):
            rd[0] = wrap(i32, rs1[0] + rd[0]) >> (rs2[0] & 31)
        """),
}  # fmt: skip


@pytest.mark.parametrize("name", USEFUL)
def test_a_new_instruction_is_used_and_simulated(describe, name):
    least, text = USEFUL[name]
    target = describe(text)
    assert gain(DIGITS, target) > least
    ew.compile(DIGITS, target).save(target.parent)
    assert ".insn r 0x5b" in (target.parent / "model.c").read_text()


def test_a_lane_by_lane_instruction_speeds_up_pooling(describe):
    target = describe("""
        @unit.command(funct3=3)
        def max4(rd: Reg(i8, 4), rs1: Reg(i8, 4), rs2: Reg(i8, 4)):
            k = axis(4, lanes=4)
            rd[k] = maximum(rs1[k], rs2[k])
        """)
    model = single_node("MaxPool", Live((1, 16, 12, 12), np.int8), kernel_shape=(5, 5))
    assert gain(model, target) > 1.5
    (x,) = random_inputs(model, 0)
    assert_same(ew.compile(model, target).run(x)[0], onnx_runtime(model, x)[0])


@pytest.mark.slow
def test_a_slow_instruction_is_passed_over_and_costs_are_charged(describe):
    def profile(costs):
        return ew.compile(
            DIGITS, describe(textwrap.dedent(USEFUL["a multiply-accumulate"][1]) + f"    cost({costs})\n")
        ).profile()

    cheap, dear, slow = profile("pj=1"), profile("pj=101"), profile("cycles=9")
    assert dear.cycles == cheap.cycles
    assert dear.energy_uj - cheap.energy_uj == pytest.approx(cheap.macs * 100e-6, rel=0.15)
    assert slow.cycles <= 1.02 * ew.compile(DIGITS, "rv32imc").profile().cycles


def test_an_instruction_that_nothing_used_is_named(describe):
    target = describe("""
        @unit.command()
        def swap(rd: Reg(u8, 4), rs1: Reg(u8, 4)):
            k = axis(4)
            rd[k] = rs1[3 - k]
        """)
    with pytest.warns(UserWarning, match=r"cannot use swap \(my_chip.py:5\)"):
        ew.compile(DIGITS, target)


@pytest.mark.slow
def test_hardware_loops_work_without_post_increment(describe):
    target = describe("""
        from edgewright.targets.cv32e40p import simd
        def chip():
            core = Core("rv32im", units=[simd], features=[HARDWARE_LOOPS])
            return Chip(cores=[core], memories=[Memory("ram", 64 * KiB, host=0x2000_0000)])
        """)
    assert gain(DIGITS, target) > 1.7


def test_a_copied_description_behaves_the_same(tmp_path):
    original = next(chip.file for chip in shipped() if chip.name == "cv32e40p")
    copy = ew.compile(DIGITS, shutil.copy(original, tmp_path / "other.py")).profile()
    assert (copy.target, copy.cycles) == ("other", ew.compile(DIGITS, "cv32e40p").profile().cycles)


def command(operands, *body, options=""):
    return "\n".join([f"@unit.command({options})", f"def op({operands}):", *(f"    {line}" for line in body)])


WORDS = "rd: Reg(i32), rs1: Reg(i32)"
MISTAKES = [
    (command(WORDS, "rd[0] = rs1[0] * 2"), 7, r"more than rd holds: use wrap\(i32, …\) or sat"),
    (command(WORDS, "if rs1[0] > 0: rd[0] = 1"), 7, r"write where\(condition, a, b\)"),
    (command(WORDS, "rd[0] = max(rs1[0], 0)"), 7, r"maximum"),
    (command(WORDS, "rd[0] = 1 if rs1[0] == 0 else 2"), 7, "neither true nor false"),
    (command(WORDS, "rs1[0] = rd[0]"), 7, "writes only rd"),
    (command(WORDS, "rd[0] = rs1"), 7, r"element by element, as in rs1\[0\]"),
    (command(WORDS, "rd[0] = rs1[1]"), 7, "outside 0 to 0"),
    (command(WORDS, "rd[0] = rd[0] >> rs1[0]"), 7, "mask the amount"),
    (command(WORDS, "rd[0] = shift(rs1[0], 2, 'nearest')"), 7, "half_up"),
    (command(WORDS, "pass"), 5, "writes nothing"),
    (command(WORDS, "rd[0] = rs1[0]", options="funct3=8"), 5, "funct3 runs from 0 to 7"),
    (command("rd: Reg(i32), rs1: Reg(i8, 4)", "rd[0] = rs1[axis(4)]"), 7, "fold other axes with Sum"),
    (command("rd: Reg(i32), rs1: Reg(i8, 2)", "rd[0] = rs1[0]"), 5, "32 bits of integers"),
    (command("rd: Reg(i32), a: Reg(i32)", "rd[0] = a[0]"), 5, "named rd, rs1, rs2, not a"),
    (command("rd: Reg(i32), rs1", "rd[0] = 0"), 5, "say what rs1 is"),
    (command("rd: Reg(i32), rs2: Reg(i32), n: u(5) @ 22", "rd[0] = n"), 5, "overlaps"),
    (command(WORDS, "rd[0] = rs1[0]") + "\n" + command(WORDS, "rd[0] = 0", options="name='b'"), 4, "one encoding"),
    ("x = = 1", 5, "SyntaxError"),
    ("Timing(mull=2)", 5, "mull"),
    ("Core('rv64gc')", 5, "rv32imc"),
    ("import sys; sys.exit(0)", 5, "SystemExit"),
]


@pytest.mark.parametrize(("text", "line", "message"), MISTAKES)
def test_a_mistake_is_reported_at_its_line(describe, text, line, message):
    with pytest.raises(ew.EdgewrightError, match=rf"my_chip.py:{line}: .*{message}"):
        ew.target(describe(text))


def test_an_encoding_that_the_core_already_has_is_refused(describe):
    head = HEAD.replace("rv32imc", "cv32e40p").replace("0x5B", "0x0B")
    with pytest.raises(ew.EdgewrightError, match=r"op \(my_chip.py:5\) has the encoding of cv.lb"):
        ew.compile(DIGITS, describe(command(WORDS, "rd[0] = rs1[0] >> 1"), head))


def test_unknown_targets_and_parameters_list_the_known():
    with pytest.raises(ew.EdgewrightError, match="Did you mean rv32imc"):
        ew.target("rv32imx")
    with pytest.raises(ew.EdgewrightError, match="no parameter 'l1'; it has ram, flash, mhz"):
        ew.target("rv32imc", l1=4)
    with pytest.raises(ew.EdgewrightError, match="ram is a number"):
        ew.target("rv32imc", ram="lots")
    with pytest.raises(ew.EdgewrightError, match="ram must have 1 to"):
        ew.target("rv32imc", ram=0)

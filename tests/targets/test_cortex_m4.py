import numpy as np
import pytest

import edgewright as ew
from edgewright.analysis.meaning import inputs_of, lanes_of, register
from edgewright.codegen.prelude import assembly
from edgewright.describe import Assembly, Reg, Unit, i32, u
from edgewright.describe.tracing import field_value
from edgewright.errors import TargetError
from edgewright.ir.scalar import const
from edgewright.ir.traverse import substitute
from support.arm import CHIP, RAM, machine_for
from support.compiled import DIGITS, cli, onnx_runtime
from support.onnx_models import Live, single_node

pytest.importorskip("unicorn")


@pytest.mark.parametrize("command", CHIP.core.commands, ids=lambda command: command.name)
def test_an_instruction_means_what_unicorn_does(command):
    rng, places = np.random.default_rng(0), {name: f"r{n}" for n, name in enumerate(command.registers)}
    chosen = [[n] * len(command.immediates) for n in range(32)]
    machine = machine_for(
        "".join(
            f"mov.w r4, #{RAM}; ldm r4, {{r0-r3}}; {assembly(command, places, n)}; str r0, [r4]; bkpt\n" for n in chosen
        )
    )
    for immediates in chosen:
        words = rng.integers(-(1 << 31), 1 << 31, 4, np.int32) >> rng.choice([0, 0, 12, 24], 4).astype(np.int32)
        machine.memory(RAM, 16)[:] = words.view(np.uint8)
        machine.run(100, "a test")
        values = {field_value(*operand): const(n) for operand, n in zip(command.immediates.items(), immediates)}
        for name in inputs_of(command):
            tensor = register(command, name)
            lanes = words[[list(places).index(name)]].view(tensor.element.dtype)
            values |= {tensor[lane]: const(int(value)) for lane, value in enumerate(lanes)}
        found = machine.memory(RAM, 4).view(command.registers["rd"].element.dtype)
        assert [substitute(lane, values).lo for lane in lanes_of(command)] == found.tolist()


@pytest.mark.filterwarnings("error")
def test_a_model_is_exact_and_its_profile_says_that_cycles_are_estimated():
    program, plain = ew.compile(DIGITS, "cortex-m4"), ew.compile(DIGITS, "c")
    (info,) = program.inputs
    x = np.random.default_rng(0).integers(-128, 128, info.shape).astype(info.dtype)
    np.testing.assert_array_equal(program.run(x)[0], plain.run(x)[0])
    profile = program.profile(x)
    assert "smlad" in program._artifact.instructions
    assert profile == program.profile(x)
    assert profile.cycles_estimated and "Cycles are estimated" in str(profile)
    assert all(layer.cycles > 0 and layer.energy_uj > 0 for layer in profile.layers)
    assert 0 < profile.ram_bytes - program._artifact.static_bytes <= program._artifact.stack_bytes


@pytest.mark.slow
def test_floats_agree_with_and_without_the_fpu():
    model, x = single_node("Softmax", Live((4, 9))), np.random.default_rng(0).normal(size=(4, 9)).astype("f4")
    hard, soft = (ew.compile(model, ew.target("cortex-m4", fpu=fpu)) for fpu in (True, False))
    for program in hard, soft:
        np.testing.assert_allclose(program.run(x)[0], onnx_runtime(model, x)[0], rtol=1e-5)
    assert soft.profile(x).cycles > 3 * hard.profile(x).cycles


def test_the_self_test_passes_and_counts_cycles(tmp_path):
    cli("compile", DIGITS, "-t", "cortex-m4", "--selftest", "-o", tmp_path)
    _, *layers, end = (tmp_path / "selftest.expected").read_text().splitlines()
    assert end == "selftest end PASS"
    counted = sum(int(line.split()[6]) for line in layers)
    assert counted == pytest.approx(ew.compile(DIGITS, "cortex-m4").profile().cycles, rel=0.05)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (None, "spells one instruction"),
        ("usat {rd}, #8, {rs1}", "each of rd, rs1, n"),
        ('a"; b {rd}', "one instruction"),
    ],
)
def test_a_wrong_spelling_is_refused(text, problem):
    def body(rd: Reg(i32), rs1: Reg(i32), n: u(5)):
        rd[0] = rs1[0] >> n

    with pytest.raises(TargetError, match=problem):
        Unit("extra", Assembly()).command(assembly=text)(body)


def test_arm_instructions_need_an_arm_core():
    with pytest.raises(TargetError, match="needs an Arm core"):
        ew.target("rv32imc").with_units(*CHIP.core.units)

"""Running Arm programs. Expected cycles are those of the Cortex-M4 Technical Reference Manual."""

import signal
import sys

import numpy as np
import pytest

import edgewright as ew
from edgewright.errors import SimulationError, ToolchainError
from edgewright.simulator import arm_machine
from edgewright.simulator.faults import Stop
from support.arm import FLASH, RAM, machine_for

pytest.importorskip("unicorn")
POINTERS = "mov.w r1, #0x20000000; add r3, r1, #64; mov sp, r3; movs r2, #8; movs r0, #0; bkpt"


CYCLES = {
    # The examples of section 3.3.2.
    "ldr r0, [r1]; ldr r4, [r3]": 3,
    "ldr r0, [r1, r2]; str r0, [r3, #20]": 3,
    "ldr r0, [r1, r2]; str r1, [r3, r2]": 3,
    "ldr r0, [r1, r2]; ldr.w r8, [r3]; ldrsb r4, [r3, #4]": 4,
    "str r0, [r1, #4]; strb r8, [r1, #1000]": 2,
    "str.w r0, [r1, r2, lsl #2]; ldrh r0, [r1]": 4,
    "str r3, [r1]; ldr r4, [r1]; ldr r0, [r4]": 1 + 2 + 2,
    "adds r4, r1, #4; ldr r0, [r4]": 1 + 1 + 2,
    "add.w r9, r1, r2; ldr r0, [r9]": 1 + 1 + 2,
    "cmp r1, #4; ldr r0, [r1]": 1 + 2,
    "ldrd r4, r5, [r1]; ldr r0, [r1]": 3 + 2,
    "stm r1, {r4-r11}": 9,
    # Tables 3-1 and 3-2, with a refill of 2 and a division half way from 2 to 12.
    "push {r4, r5, lr}; pop {r4-r6}": 8,
    "muls r0, r2; mla r0, r2, r2, r0; smull r4, r5, r2, r2; smlad r0, r2, r2, r0; ssat r0, #8, r0; sxtb16 r0, r0": 6,
    "sdiv r0, r1, r2; udiv r0, r1, r2": 14,
    "cmp r2, #8; bne 1f; nop; 1:": 3,
    "cmp r2, #8; beq.w 1f; nop; 1:": 4,
    "cbnz r2, 1f; nop; nop; 1:": 3,
    "tbb [pc, r0]; .byte 1, 0": 4,
    "cmp r2, #8; ite eq; moveq r0, #1; movne r0, #2": 3,
    "cmp.w r2, #800; it eq; moveq r0, #1": 3,
    # Table 7-1 and its notes.
    "vadd.f32 s0, s1, s2; vmul.f32 s3, s1, s2; vneg.f32 s4, s1; vcmp.f32 s1, #0; vmrs APSR_nzcv, fpscr": 5,
    "vadd.f32 s17, s1, s2; vmul.f32 s3, s17, s2; vsub.f32 s4, s1, s3; vstr s4, [r1]": 1 + 2 + 2 + 3,
    "vfma.f32 s0, s1, s2; vmla.f32 s0, s1, s2": 6,
    "vdiv.f32 s0, s1, s2; vsqrt.f32 s3, s1": 28,
    "vldr s0, [r1]; vpush {d8-d9}; vldr d1, [r1]; vmov r4, r5, d2": 2 + 5 + 3 + 2,
}


def test_cycles_are_the_manuals():
    machine = machine_for("\n".join(f"{POINTERS}; {line}; bkpt" for line in CYCLES))
    for line, cycles in CYCLES.items():
        machine.run(100, "set-up")
        before = machine.counters
        assert machine.run(100, "a test") == Stop.HALTED
        assert (machine.counters - before).cycles - 1 == cycles, line


LOOP = """
movw r0, #1000; movs r2, #0
1: lsls r3, r0, #31; ite eq; addeq r2, r2, r0; subne r2, #1; subs r0, #1; bne 1b
mov.w r1, #0x20000000; str r2, [r1]
"""


@pytest.mark.parametrize("pause", ["never", "slices", "breakpoints"])
def test_pauses_change_neither_results_nor_counts(pause, monkeypatch):
    machine, stops = machine_for(LOOP), 0
    if pause == "slices":
        monkeypatch.setattr(arm_machine, "_SLICE_BYTES", 30)
    if pause == "breakpoints":
        machine.break_at(FLASH + 6), machine.break_at(FLASH + 14)
    while machine.run(100_000, "a test") != Stop.HALTED:
        stops += 1
    assert stops == 2000 * (pause == "breakpoints")
    assert machine.memory(RAM, 4).view(np.int32)[0] == sum(range(2, 1001, 2)) - 500
    assert (machine.counters.instructions, machine.counters.cycles) == (2 + 6000 + 3, 2 + 5000 + 2 * 999 + 4)


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("mov.w r1, #0x30000000; ldr r0, [r1]", "0x08000004, in a test, the program read 0x30000000, outside"),
        ("mov.w r1, #0x08000000; str r0, [r1]", "wrote to 0x08000000, outside writable memory"),
        ("mov.w r1, #0x20000000; adds r1, #1; bx r1", "jumped to 0x20000000, outside the code"),
        ("b.w . + 2048", "jumped to 0x08000800, outside the code"),
        ("udf #0", "an instruction that this core does not have"),
        ("nop; vadd.f32 s0, s1, s2", "0x08000002, .* an instruction that this core does not have"),
        ("1: b 1b", "still running after 10,000 cycles"),
    ],
)
def test_a_stray_program_is_stopped(source, problem):
    with pytest.raises(SimulationError, match=problem):
        machine_for(source, ew.target("cortex-m4", fpu=False)).run(10_000, "a test")


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer's signal")
def test_an_interrupt_is_noticed():
    machine, handler = machine_for("1: b 1b"), signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            machine.run(1 << 34, "a test")
    finally:
        signal.signal(signal.SIGALRM, handler)


def test_a_missing_unicorn_gets_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "unicorn", None)
    with pytest.raises(ToolchainError, match=r"pip install 'edgewright\[arm\]'"):
        machine_for("nop")

"""What QEMU cannot tell of the vector unit: costs, by hand from docs/chips.md, and what stops a program."""

from dataclasses import replace

import numpy as np
import pytest

from edgewright.describe import Chip, KiB
from edgewright.errors import SimulationError
from edgewright.simulator.machine import Counters, Machine
from edgewright.targets import rv32_vector, rv32imc
from support.riscv import FLASH, RAM, simulate, words

CHIP = rv32_vector.chip()
START = f"li t0, 0x200; csrs mstatus, t0; li a0, {RAM}; li a1, 8"
RAM_END = RAM + 512 * KiB

# The arguments of vsetivli, the instructions, and their cycles.
CYCLES = [
    ("16, e8, m1", "vadd.vv v8, v16, v24", 1),
    ("0, e32, m8", "vadd.vv v8, v16, v24", 1),
    ("5, e32, m8", "vmul.vx v8, v16, a1", 2),
    ("16, e16, m2", "vwmacc.vx v8, a1, v16", 4),
    ("16, e8, m1", "vnclip.wi v8, v16, 3", 2),
    ("16, e32, m4", "vmslt.vv v0, v8, v16; vmand.mm v1, v2, v3; vmv.x.s t0, v8", 4 + 1 + 1),
    ("1, e8, m1", "vmv4r.v v8, v16; vl2re32.v v2, (a0)", 4 + 2),
    ("16, e32, m4", "vredsum.vs v1, v8, v2", 4 + 2),
    ("16, e8, m1", "vwredsum.vs v1, v8, v2", 2 + 3),
    ("10, e8, m1", "vlse8.v v8, (a0), a1; vluxei8.v v9, (a0), v1; vlseg3e8.v v10, (a0)", 10 + 10 + 30),
    ("10, e8, m1", "vrgather.vv v8, v9, v10; vcompress.vm v8, v9, v10", 10 + 10),
    ("4, e32, m1", "vdiv.vx v8, v9, a1", 4 * 35),
    ("16, e32, m4", "vle32.v v8, (a0); vse32.v v12, (a0), v0.t", 4 + 4),
    ("16, e32, m4", "vle32.v v8, (a0); vse32.v v8, (a0)", 4 + 1 + 4),
    ("4, e32, m1", "vl4re32.v v8, (a0); vmacc.vv v11, v1, v2", 4 + 1 + 1),
    ("4, e32, m1", "vle32.v v8, (a0); nop; vadd.vv v1, v8, v8", 3),
    ("4, e32, m1", "lw t0, (a0); vadd.vx v1, v2, t0", 1 + 1 + 1),
    ("4, e32, m1", "lw t0, (a0); vadd.vv v1, v5, v5", 2),
]


def run(source: str, chip: Chip = CHIP, data: bytes = b"") -> Machine:
    return simulate(chip, f"{START}; {source}", data)


def cost(setting: str, source: str, chip: Chip = CHIP) -> Counters:
    configure = f"vsetivli x0, {setting}, ta, ma"
    return run(f"{configure}; {source}", chip).counters - run(configure, chip).counters


@pytest.mark.parametrize(("setting", "source", "cycles"), CYCLES)
def test_cycles(setting: str, source: str, cycles: int) -> None:
    assert cost(setting, source).cycles == cycles


@pytest.mark.parametrize(("access", "cycles"), [("vle8.v v8, (a0)", 12 + 3), ("vse8.v v8, (a0), v0.t", 12)])
def test_a_narrow_or_slow_memory_holds_the_datapath_up(access: str, cycles: int) -> None:
    flash, ram = CHIP.memories
    chip = replace(CHIP, memories=[flash, replace(ram, width=2, latency=3)])
    assert cost("24, e8, m2", f"vmv.v.i v0, -1; {access}", chip).cycles == 2 + cycles


def test_energy_follows_the_datapath_and_the_bytes() -> None:
    assert cost("16, e16, m2", "vwmacc.vx v8, a1, v16").femtojoules == 2000 + 4 * 4 * 1000
    assert cost("24, e8, m2", "vle8.v v8, (a0)").femtojoules == 2000 + 2 * 4 * 300 + 24 * 900
    assert cost("3, e16, m1", "vsse16.v v8, (a0), a1").femtojoules == 2000 + 3 * 300 + 6 * 900


def test_one_instruction_follows_a_changing_length() -> None:
    loop = "1: vsetvli t0, a1, e32, m1, ta, ma; vle32.v v1, (a0); vadd.vv v1, v1, v1; vse32.v v1, (a0)"
    machine = run(f"li a1, 10; {loop}; addi a0, a0, 16; sub a1, a1, t0; bnez a1, 1b", data=words(range(12)))
    np.testing.assert_array_equal(machine.memory(RAM, 48).view("<u4"), [*range(0, 20, 2), 10, 11])


def test_a_fault_after_the_first_element_only_shortens_the_load() -> None:
    load = f"li a0, {RAM_END - 12}; vsetivli x0, 8, e32, m2, ta, ma; vle32ff.v v8, (a0); csrr a1, vl"
    assert run(load).state.x[11] == 3


def test_the_length_is_kept_only_while_its_limit_is() -> None:
    change = "vsetivli x0, 3, e8, mf2, ta, ma; vsetvli x0, x0, e32, {}, ta, ma; csrr a0, vl; csrr a1, vtype"
    assert list(run(change.format("m2")).state.x[10:12]) == [3, 0xD1]
    assert list(run(change.format("m1")).state.x[10:12]) == [0, -(1 << 31)]


def test_vcsr_holds_the_rounding_mode_and_the_flag() -> None:
    source = "csrwi vxrm, 6; csrs vxsat, a0; csrsi vxsat, 1; csrrci a0, vcsr, 4; csrr a1, vxrm; csrr a2, vxsat"
    assert list(run(source).state.x[10:13]) == [5, 0, 1]


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        (f"li a0, {RAM_END - 12}; vle32.v v8, (a0)", f"read 0x{RAM_END:08x}, outside"),
        (f"li a0, {RAM_END}; vle32ff.v v8, (a0)", f"read 0x{RAM_END:08x}, outside"),
        (f"li a0, {FLASH}; vse32.v v8, (a0)", "outside writable memory"),
        ("addi a0, a0, 2; vle32.v v8, (a0)", "misaligned"),
        ("addi a0, a0, 2; vl1re32.v v8, (a0)", "misaligned"),
        ("csrc mstatus, t0; vadd.vv v1, v2, v3", "vector unit does not allow"),
        ("csrc mstatus, t0; csrr a0, vlenb", "vector unit does not allow"),
        ("csrwi vstart, 1", "vector unit does not allow"),
        ("csrw vl, a1", "met an instruction"),
        (".word 0x02057407", "met an instruction"),  # vle64.v
        (".word 0x02001457", "met an instruction"),  # vfadd.vv
    ],
)
def test_what_stops_a_program(source: str, problem: str) -> None:
    with pytest.raises(SimulationError, match=problem):
        run(f"vsetivli x0, 4, e32, m1, ta, ma; {source}")


def test_elements_that_are_masked_off_touch_no_memory() -> None:
    access = f"vsetivli x0, 4, e32, m1, ta, mu; vmv.v.i v0, 7; li a0, {RAM_END - 12}; vid.v v8; vse32.v v8, (a0), v0.t"
    np.testing.assert_array_equal(run(access).memory(RAM_END - 12, 12).view("<u4"), [0, 1, 2])


def test_a_plain_core_has_no_vectors() -> None:
    with pytest.raises(SimulationError, match=r"does not have$"):
        run("vsetivli x0, 4, e32, m1, ta, ma", rv32imc.chip())


@pytest.mark.slow
def test_a_narrower_datapath_takes_longer() -> None:
    assert cost("16, e16, m2", "vle16.v v4, (a0); vwmacc.vx v8, a1, v16", rv32_vector.chip(datapath=64)).cycles == 4 + 8

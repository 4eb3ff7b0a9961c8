"""Cores and units together, driven by hand-written assembly."""

import pytest

import edgewright as ew
from edgewright.describe import Barrier, Chip, Core, KiB, Memory, Mmio, Unit, axis, cost, require, u8, u16
from edgewright.simulator.machine import Machine
from support.riscv import FLASH, RAM, assemble, image_of

UNIT, BARRIER = 0x4000_0000, 0x5000_0000
ram = Memory("ram", 64 * KiB, host=RAM, banks=4, width=16)
mover = Unit("mover", Mmio(UNIT))


@mover.command()
def move(a: ram.addr() @ 0x10, b: ram.addr() @ 0x14, n: u16 @ 0x18):
    require(n % 2 == 0, "it moves pairs")
    byte = axis(n, lanes=1)
    ram.view(u8, b, (n,))[byte] = ram.view(u8, a, (n,))[byte]
    cost(setup=100)


def run(source, cores=1):
    memories = [Memory("flash", 64 * KiB, host=FLASH, readonly=True), ram]
    chip = Chip(cores=[Core("rv32imc")] * cores, memories=memories, units=[mover], barrier=Barrier(BARRIER, 6))
    machine = Machine(chip, image_of(assemble(f"li x5, {RAM}; li x6, {UNIT}\n{source}\nebreak"), bytes(range(200))))
    machine.run(100_000, "the test")
    return machine


def launch(count=200, to=1024):
    return f"sw x5, 0x10(x6); li x7, {RAM + to}; sw x7, 0x14(x6); li x7, {count}; sw x7, 0x18(x6); sw x0, 0(x6)\n"


POLL = "lw x7, 4(x6)\n"


def test_a_command_does_what_it_means_and_the_core_works_meanwhile():
    idle, busy = (run(POLL + launch() + f".rept {count}; nop; .endr\n" + POLL) for count in (0, 250))
    assert idle.memory(RAM + 1024, 200).tolist() == list(range(200))
    assert 300 < idle.counters.cycles == busy.counters.cycles < 320


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        (launch(), "protocol does not allow"),
        (POLL + launch() + "lw x7, 1024(x5)", "touched 0x20000400 without waiting for mover"),
        (POLL + launch() + "sb x7, 199(x5)", "without waiting for mover"),
        (POLL + launch(count=3), r"rule that it moves pairs \(test_system.py:\d+\)"),
        (POLL + launch(to=65500), "strayed outside ram"),
        (POLL + "li x7, 9; sw x7, 0(x6)", "that the unit does not have"),
    ],
)
def test_a_driver_that_breaks_a_rule_is_stopped(source, problem):
    with pytest.raises(ew.EdgewrightError, match=problem):
        run(source)


def test_reading_what_a_command_only_reads_needs_no_wait():
    assert run(POLL + launch() + "lbu x8, 7(x5)").state.x[8] == 7


@pytest.mark.parametrize(("apart", "cycles"), [(4, 400), (16, 1600)])
def test_cores_take_turns_for_a_bank(apart, cycles):
    """Four cores each load 400 times: from four banks at once, or all from one."""
    own_word = f"csrr x7, mhartid; li x8, {apart}; mul x8, x8, x7; add x5, x5, x8"
    meet = f"li x9, {BARRIER}; lw x9, 0(x9); 1: bnez x7, 1b"
    machine = run(f"{own_word}\n.rept 400; lw x8, 0(x5); .endr\n{meet}", cores=4)
    assert cycles < machine.counters.cycles < cycles + 30

"""`verify` of a description alone."""

import pytest

pytest.importorskip("z3")

import edgewright as ew
from edgewright import catalogue
from edgewright.describe import Insn, Mmio, Reg, Unit, axis, i32, require, u8, u16
from edgewright.simulator.meanings import JobPrinter
from edgewright.targets import cv32e40p, rv32imc


@pytest.mark.parametrize(
    "name", [pytest.param(chip.name, marks=[pytest.mark.slow] * (chip.name != "dimc")) for chip in catalogue.shipped()]
)
def test_a_shipped_description_is_sound(name):
    assert {check.grade for check in ew.verify(name).checks} <= {"proved", "tested", "trusted"}


def copier(name, rule=lambda n: n > 0):
    chip, unit = rv32imc.chip(), Unit(name, Mmio(0x4000_0000))
    ram = chip.memory("ram")

    @unit.command()
    def copy(a: ram.addr(), b: ram.addr(), n: u16):
        require(n % 4 == 0, "it moves words")
        require(n < 900, "its counter is short")
        require(rule(n), "it has a rule of its own")
        byte = axis(n)
        ram.view(u8, b, (n,))[byte] = ram.view(u8, a, (n,))[byte]

    return chip.with_units(unit)


def test_requirements_that_exclude_each_other_are_named():
    (found,) = ew.verify(copier("mover", lambda n: n % 8 == 2)).refuted
    assert "it moves words" in found.reason and "a rule of its own" in found.reason and "short" not in found.reason


def test_an_instruction_with_a_standard_encoding_is_refuted():
    unit = Unit("mine", Insn(opcode=0x0B))

    @unit.command(funct3=2)
    def same(rd: Reg(i32), rs1: Reg(i32)):
        rd[0] = rs1[0]

    (found,) = ew.verify(cv32e40p.chip().with_units(unit)).refuted
    assert "cv.lw" in found.reason


def test_a_simulator_that_departs_from_the_evaluator_is_caught(monkeypatch):
    printed = JobPrinter.function
    monkeypatch.setattr(JobPrinter, "function", lambda *given: printed(*given).replace("PUT(", "PUT(1 | "))
    (found,) = ew.verify(copier("miswired")).refuted
    assert "the simulator leaves" in found.reason

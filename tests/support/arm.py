"""Arm programs, assembled by LLVM."""

import io

from elftools.elf.elffile import ELFFile

import edgewright as ew
from edgewright.simulator.arm_machine import ArmMachine
from edgewright.toolchain.elf import Image, Section
from edgewright.toolchain.flags import machine_flags
from edgewright.toolchain.workshop import workshop

CHIP = ew.target("cortex-m4", ram=4096, flash=4096)
FLASH, RAM = CHIP.addresses["flash"], CHIP.addresses["ram"]


def machine_for(source, chip=CHIP):
    with workshop({"p.s": f".syntax unified\n.thumb\n{source}\nbkpt\n"}) as shop:
        shop.cc(*machine_flags(CHIP.core, shop.compiler), "-g0", "-c", "p.s", "-o", "p.o")
        code = ELFFile(io.BytesIO((shop.folder / "p.o").read_bytes())).get_section_by_name(".text").data()
    return ArmMachine(chip, Image(FLASH, (Section(FLASH, len(code), code, False, True),), {}))

"""A plain 32-bit RISC-V microcontroller, without floating point. All timings and energies are assumed."""

from edgewright.describe import Chip, Core, KiB, Memory, MiB, Timing


def memories(ram: int, flash: int) -> list[Memory]:
    return [
        Memory("flash", flash, pj=1.5, host=0x1000_0000, readonly=True),
        Memory("ram", ram, pj=0.9, host=0x2000_0000),
    ]


def chip(ram: int = 512 * KiB, flash: int = 4 * MiB, mhz: float = 100) -> Chip:
    core = Core("rv32imc", cycles=Timing(mulh=2))
    return Chip(cores=[core], memories=memories(ram, flash), mhz=mhz, leakage_uw=50)

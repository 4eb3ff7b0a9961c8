"""A 32-bit RISC-V microcontroller with single-precision floating point. All timings and energies are assumed."""

from edgewright.describe import Chip, Core, KiB, MiB, Timing
from edgewright.targets.rv32imc import memories


def chip(ram: int = 512 * KiB, flash: int = 4 * MiB, mhz: float = 100) -> Chip:
    core = Core("rv32imfc", cycles=Timing(mulh=2))
    return Chip(cores=[core], memories=memories(ram, flash), mhz=mhz, leakage_uw=60)

"""A RISC-V microcontroller with the integer vector extension Zve32x. All timings and energies are assumed."""

from dataclasses import replace

from edgewright.describe import Chip, Core, KiB, MiB, Timing, Vectors
from edgewright.targets.rv32imc import memories


def chip(ram: int = 512 * KiB, flash: int = 4 * MiB, mhz: float = 100, vlen: int = 128, datapath: int = 128) -> Chip:
    """`vlen` is the bits of a register, and `datapath` those that are computed, loaded or stored in a cycle."""
    core = Core("rv32imc_zve32x", vectors=Vectors(vlen, 32), cycles=Timing(mulh=2, vector_bits=datapath))
    wide = [replace(memory, width=datapath // 8) for memory in memories(ram, flash)]
    return Chip(cores=[core], memories=wide, mhz=mhz, leakage_uw=80)

"""The machine that runs a chip's programs."""

from edgewright.describe.chip import Chip
from edgewright.simulator.arm_machine import ArmMachine
from edgewright.simulator.machine import Machine
from edgewright.toolchain.elf import Image

AnyMachine = Machine | ArmMachine


def load(chip: Chip, image: Image, observed: bool = False) -> AnyMachine:
    """Only RISC-V machines can be observed."""
    return Machine(chip, image, observed) if chip.core.is_riscv else ArmMachine(chip, image)

"""The machine that runs a chip's programs."""

from edgewright.describe.chip import Chip
from edgewright.simulator.arm_machine import ArmMachine
from edgewright.simulator.machine import Machine
from edgewright.toolchain.elf import Image

AnyMachine = Machine | ArmMachine


def load(chip: Chip, image: Image) -> AnyMachine:
    return Machine(chip, image) if chip.core.is_riscv else ArmMachine(chip, image)

"""The cores' stacks: where they lie, and how deep they can grow."""

import io
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from edgewright.describe.chip import Chip
from edgewright.describe.memory import Memory
from edgewright.errors import ToolchainError

_RUNTIME_STACK = 128  # for the soft-float and division routines, which report no frame size
MAIN_STACK = 64  # the frame of the board's own main
_DRIVER_STACK = 384
SHARED_BYTES = 16  # by which core 0 hands a task to the others


@dataclass(frozen=True)
class Stacks:
    """Core 0 has `first` bytes, and each other core has `each`."""

    memory: Memory
    first: int
    each: int

    def size(self, chip: Chip) -> int:
        return SHARED_BYTES + self.first + self.each * (len(chip.cores) - 1)

    def holds(self, needed: "Stacks") -> bool:
        return needed.first <= self.first and needed.each <= self.each


def near_stacks(chip: Chip) -> Stacks | None:
    """A share of the scratchpad. Their sizes are no multiple of its banks, so that equal frames do not collide."""
    near = chip.near_memory
    each = min(max(near.size // 5 // len(chip.cores), 256), 1024) // 32 * 32 + 16
    stacks = Stacks(near, each + _DRIVER_STACK, each)
    return stacks if near is not chip.data_memory and stacks.size(chip) <= near.size // 3 else None


def reserved_bytes(chip: Chip, memory: Memory) -> int:
    stacks = near_stacks(chip)
    return stacks.size(chip) + 16 if stacks and stacks.memory is memory else 0


def frames_in(elf: bytes) -> dict[str, int]:
    """From the section that -fstack-size-section makes."""
    from elftools.dwarf.structs import DWARFStructs
    from elftools.elf.elffile import ELFFile

    from edgewright.toolchain.elf import symbols_in

    file = ELFFile(io.BytesIO(elf))
    names = {symbol.address: symbol.name for symbol in symbols_in(elf) if symbol.is_function}
    structs = DWARFStructs(little_endian=True, dwarf_format=32, address_size=4)
    frames = {}
    for section in (section for section in file.iter_sections() if section.name == ".stack_sizes"):
        stream = io.BytesIO(section.data())
        while address := stream.read(4):
            size = int(structs.Dwarf_uleb128("").parse_stream(stream))
            frames[names.get(int.from_bytes(address, "little") & ~1, "")] = size
    return frames


def frames_reported(reports: Iterable[str], elf: bytes) -> dict[str, int]:
    """From the files that -fstack-usage makes. GCC's copies of a function, such as layer_1.isra.0, are that one."""
    from edgewright.toolchain.elf import Image

    linked, frames = {symbol.partition(".")[0] for symbol in Image.of(elf).symbols}, dict[str, int]()
    for report in reports:
        for function, size in re.findall(r":(\w+)[\w.]*\t(\d+)\t", report):
            if function in linked:
                frames[function] = max(frames.get(function, 0), int(size))
    if "main" not in frames:
        raise ToolchainError(
            "the C compiler reported no stack sizes: --cc must work with -fstack-usage, and without LTO"
        )
    return frames


def stack_bytes(reported: Mapping[str, int], name: str, has_runtime: bool) -> tuple[int, int]:
    """The most that the run function takes, and that a task does, from the frames that the compiler reports."""
    frames = {function: size for function, size in reported.items() if function != "main"}

    def deepest(pattern: str) -> int:
        return max((frames.pop(function) for function in list(frames) if re.fullmatch(pattern, function)), default=0)

    driver = deepest(f"{name}_run") + deepest(r"layer_\d+")
    task = deepest(r"board_(fork|work)") + deepest(r"ew_fork_\d+") + deepest(r"ew_task_\d+")
    task += sum(frames.values()) + _RUNTIME_STACK * has_runtime
    return driver + task, task


def needed_stacks(chip: Chip, run: int, task: int) -> Stacks:
    return Stacks(chip.data_memory, -(-(run + MAIN_STACK) // 16) * 16, -(-task // 16) * 16)

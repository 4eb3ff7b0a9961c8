"""Why a simulated program stops, in words."""

import enum
from typing import Any

from edgewright.describe.chip import Chip


class Stop(enum.IntEnum):
    """As in machine.h."""

    HALTED = 0
    AT_BREAKPOINT = 1
    OUT_OF_CYCLES = 2
    AT_BARRIER = 3
    BAD_INSTRUCTION = 4
    BAD_JUMP = 5
    BAD_LOAD = 6
    BAD_STORE = 7
    MISALIGNED = 8
    BAD_LOOP = 9
    OWNED = 10
    BAD_PROTOCOL = 11
    BAD_COMMAND = 12
    BROKEN_RULE = 13
    COMMAND_STRAYS = 14
    COMMAND_RACES = 15
    NO_TOKEN = 16
    TOO_LARGE = 17
    WORN_OUT = 18
    BAD_ENGINE = 19
    BAD_CONFIGURATION = 20
    FAILED_OUTSIDE = 21


OF_A_CORE = {
    Stop.BAD_INSTRUCTION: "met an instruction that this core does not have",
    Stop.BAD_JUMP: "jumped to 0x{:08x}, outside the code",
    Stop.BAD_LOAD: "read 0x{:08x}, outside every memory",
    Stop.BAD_STORE: "wrote to 0x{:08x}, outside writable memory",
    Stop.MISALIGNED: "made a misaligned access to 0x{:08x}, which this core cannot do",
    Stop.BAD_LOOP: (
        "broke a rule of hardware loops: a body is aligned, holds three or more instructions, and no jump, fence, "
        "ebreak or compressed one; it is entered at the top and not changed while it runs; and loop 0 ends two or "
        "more instructions before a loop 1 around it"
    ),
    Stop.BAD_PROTOCOL: "made an access to 0x{:08x} that the unit's protocol does not allow at that point",
    Stop.BAD_COMMAND: "started a command at 0x{:08x} that the unit does not have",
    Stop.FAILED_OUTSIDE: "found that the model which stands in for a unit had failed",
}


def lane_names(chip: Chip) -> list[str]:
    return [f"{u.name} ({lane})" if len(u.lanes) > 1 else u.name for u in chip.units for lane in u.lanes]


def explain(stop: Stop, chip: Chip, system: Any) -> str:
    """What the program did."""
    address, detail = system.cores[system.fault_core].fault_address, system.fault_detail
    if stop == Stop.BAD_INSTRUCTION and chip.core.vectors:
        return f"{OF_A_CORE[stop]}, or one that the state of its vector unit does not allow"
    if stop in OF_A_CORE:
        return OF_A_CORE[stop].format(address)
    if stop == Stop.OWNED:
        return f"touched 0x{address:08x} without waiting for {lane_names(chip)[detail]}, which may still be using it"
    job = chip.jobs[system.fault_job]
    match stop:
        case Stop.BROKEN_RULE:
            rule = job.requirements[detail]
            problem = f"against its rule that {rule.reason} ({rule.origin})"
        case Stop.COMMAND_STRAYS:
            problem = f"which strayed outside {chip.memories[detail].name}, or outside its view of it"
        case Stop.COMMAND_RACES:
            problem = f"on memory that {lane_names(chip)[detail]} may still be using: a wait or a token is missing"
        case Stop.NO_TOKEN:
            problem = "with a token that no earlier command gives, or that no lane takes"
        case Stop.WORN_OUT:
            memory = chip.memories[detail]
            problem = f"which wrote a cell of {memory.name} more than the {memory.endurance:,} times that it lasts"
        case Stop.BAD_ENGINE:
            problem = (
                "on an engine that its unit lacks, or with lanes that differ from before or exceed its multipliers"
            )
        case Stop.BAD_CONFIGURATION:
            problem = "with a configuration that names what the fabric lacks, or uses a column's port twice in a cycle"
        case _:
            problem = "with extents that are negative, or too large to simulate"
    return f"started {job.name} ({job.origin}) {problem}"

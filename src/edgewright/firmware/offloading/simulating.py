"""One call of a function on the simulator: the core's cycles, and how often each block runs."""

import re
from typing import NamedTuple

import numpy as np

from edgewright.firmware.building import DATA, RETURN, ROOM, Build
from edgewright.firmware.calling import RA, SP, STACK_POINTER, alone
from edgewright.firmware.llvm.passes import object_code
from edgewright.firmware.llvm.syntax import Function, Instruction
from edgewright.firmware.offloading.designs import USUAL_BYTES, Design, Runs
from edgewright.simulator.machine import Machine
from edgewright.toolchain.elf import Image

MOST_CYCLES = 50_000_000
_BUFFERS = DATA + ROOM // 2
_FLOATS = {"float": "<f4", "double": "<f8"}


class Run(NamedTuple):
    cycles: int
    blocks: Runs


def simulated(build: Build, design: Design) -> Run:
    """Variables have their first values, and buffers seeded random bytes, or floats near 1 where it loads floats.

    The cycles are those of the plain code. A second copy of it counts the blocks.
    """
    blocks = [(name, block) for name, schedule in design.schedules.items() for block in schedule.blocks]
    buffers, arguments, end = {}, [], _BUFFERS
    for (kind, name), span in zip(
        (function := design.module.function(design.name)).parameters, design.call.arguments(function)
    ):
        if kind == "ptr":
            buffers[end] = content = _content(design, name, design.extents.get(name, USUAL_BYTES) + USUAL_BYTES)
            arguments.append(f"ptr inttoptr (i32 {end + design.behind(name)} to ptr)")
            end += len(content) + -len(content) % 16
        else:
            arguments.append(
                f"{kind} {int(span.low) if kind[0] == 'i' else '1.5' if kind in _FLOATS else 'zeroinitializer'}"
            )
    code = object_code(_with_counting(design, blocks, ", ".join(arguments)))
    image = Image.of(build.linked([code], (), "ew_run"))
    found = []
    for counting in 0, 1:
        machine = Machine(alone(build.chip), image)
        for section in (own for own in image.sections if not own.content):
            machine.memory(section.address, section.size)[:] = 0
        for address, content in buffers.items():
            machine.memory(address, len(content))[:] = np.frombuffer(content, np.uint8)
        machine.state.x[RA], machine.state.x[SP], machine.state.x[10] = image.symbols[RETURN], STACK_POINTER, counting
        machine.run(MOST_CYCLES * (1 + 3 * counting), design.name[1:])
        found.append(machine.counters.cycles)
    counts = machine.memory(image.symbols["ew_counts"], 4 * len(blocks)).view("<u4").tolist()
    return Run(found[0], dict(zip(blocks, counts)))


def _content(design: Design, root: str, size: int) -> bytes:
    chance = np.random.default_rng(list(root.encode()))
    for name, spans in design.members.items():
        for own in design.module.function(name):
            if own.op == "load" and own.type in _FLOATS and spans.of(own.operands[0].value).root == root:
                return chance.uniform(0.5, 1.5, size // 4).astype(_FLOATS[own.type]).tobytes()[:size]
    return chance.bytes(size)


def _with_counting(design: Design, blocks: list[tuple[str, str]], arguments: str) -> str:
    module, numbers = design.module, {block: number for number, block in enumerate(blocks)}
    copies = re.compile("|".join(rf"{re.escape(name)}(?=\()" for name in design.members))
    parts = [re.sub(r"^module asm.*", "", module.rest, flags=re.MULTILINE)]
    for name, text in module.definitions.items():
        parts.append(text)
        if name not in design.members:
            continue
        counted = Function(re.sub(r",? !dbg !\d+", "", text), name[1:])
        for block, body in counted.blocks.items():
            place = f"getelementptr (i32, ptr @ew_counts, i32 {numbers.get((name, block), len(blocks))})"
            old, new = counted.fresh("count"), counted.fresh("count")
            steps = (old, f"load i32, ptr {place}"), (new, f"add i32 {old}, 1"), (None, f"store i32 {new}, ptr {place}")
            body[-1:-1] = [Instruction(*step) for step in steps]
        parts.append(copies.sub(r"\g<0>.counted", str(counted)))
    call = f"call {module.function(design.name).result}"
    parts.append(
        f"@ew_counts = global [{len(blocks) + 1} x i32] zeroinitializer\n"
        "define void @ew_run(i1 %counting) {\n  br i1 %counting, label %counted, label %plain\n"
        f"counted:\n  {call} {design.name}.counted({arguments})\n  ret void\n"
        f"plain:\n  tail {call} {design.name}({arguments})\n  ret void\n}}\n"
    )
    return "\n".join(parts)

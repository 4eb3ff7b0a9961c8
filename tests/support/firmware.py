"""The routines of tests/firmware/routines.c, and what Unicorn sees of their runs."""

import functools
import itertools
import random
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import edgewright as ew
from edgewright.describe import Core, Timing
from edgewright.firmware.binary import Binary
from edgewright.firmware.building import CODE, DATA, RETURN, ROOM, Build
from edgewright.firmware.calling import Routine
from edgewright.firmware.timing.inputs import Threat

SOURCE = Path(__file__).parents[1] / "firmware/routines.c"
DECLARED = dict(re.findall(r"^(?!static)\w+ (\w+)\((.*?)\) \{", SOURCE.read_text("utf-8"), re.MULTILINE))
BYPASSES = {
    "plain": True,
    "branch": True,
    "fenced": False,
    "masked": False,
    "unused": False,
    "pair": True,
    "loop": True,
}


@functools.cache
def chip(name):
    """`plain` is RV32IMC, which Unicorn runs, with a divider whose time varies."""
    if name != "plain":
        return ew.target(name)
    return replace(ew.target("rv32imc"), cores=[Core("rv32imc", cycles=Timing(divide_least=3))])


def sizes_of(name):
    arrays = re.findall(r"u(8|32) (\w+)\[(\d+)\]", DECLARED[name])
    return {own: int(bits) // 8 * int(count) for bits, own, count in arrays}


def threat_of(name):
    return Threat([], window=32) if name.startswith("bypass") else Threat(["key"])


def routine(name, level="2", target="plain"):
    pytest.importorskip("z3")
    return Routine(Binary(Build(chip(target), level).elf([SOURCE], name), name), chip(target), sizes_of(name))


def drawn(routine, chance, like=None):
    """Random arguments. A key may be all alike, or copy another argument."""
    values = like or {own.name: chance.bytes(own.size) for own in routine.arguments}
    if "key" not in values:
        return {
            name: bytes([chance.integers(20)]).ljust(len(own), b"\0") if len(own) <= 4 else own
            for name, own in values.items()
        }
    size = len(values["key"])
    keys = [
        chance.bytes(size),
        chance.bytes(size),
        bytes(size),
        *(own[:size].ljust(size, b"\0") for own in values.values()),
    ]
    return values | {"key": keys[chance.integers(len(keys))]}


def observed(routine, values):
    """Each instruction's address, each address of data, and the length of each divisor."""
    unicorn, machine, seen = pytest.importorskip("unicorn"), routine.machine(values), []
    core, first = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32), unicorn.riscv_const.UC_RISCV_REG_X0
    for base in CODE, DATA:
        core.mem_map_ptr(base, ROOM, unicorn.UC_PROT_ALL, machine.memory(base, ROOM).ctypes.data)
    for number in range(1, 32):
        core.reg_write(first + number, machine.state.x[number] & 0xFFFF_FFFF)

    def ran(_, address, size, __):
        word = int.from_bytes(core.mem_read(address, size), "little")
        divides = size == 4 and word & 0xFE00_407F == 0x0200_4033
        seen.append((address, divides and core.reg_read(first + (word >> 20 & 31)).bit_length()))

    core.hook_add(unicorn.UC_HOOK_CODE, ran)
    core.hook_add(
        unicorn.UC_HOOK_MEM_READ | unicorn.UC_HOOK_MEM_WRITE, lambda _, __, address, *___: seen.append(address)
    )
    core.emu_start(routine.binary.entry, routine.binary.image.symbols[RETURN], count=1_000_000)
    return seen


def is_seen_to_leak(routine, trials=8):
    chance = np.random.default_rng(0)
    groups = (
        [drawn(routine, chance, public) for _ in range(4)] for public in (drawn(routine, chance) for _ in range(trials))
    )
    return any(len({tuple(observed(routine, values)) for values in group}) > 1 for group in groups)


def random_routine(seed):
    """C with secret and public branches, loops that are left early, tables and divisions, all well defined."""
    chance, names = random.Random(seed), itertools.count()

    def value(counters, depth=0):
        index = chance.choice([*counters, str(chance.randrange(4))])
        leaves = [f"key[{index} & 3]", f"data[{index} & 3]", "a", "b", "n", f"{chance.randrange(200)}u", *counters]
        if depth > 1 or chance.random() < 0.35:
            return chance.choice(leaves)
        x, y, z = (value(counters, depth + 1) for _ in range(3))
        forms = [f"({x} {op} {y})" for op in "+-^&|*<"]
        rare = [f"TABLE[({x}) & 7]", f"({x} > 99 ? {y} : {z})", f"({x} / ({y} | 1u))", f"({x} > 9 && {y} < 99)"]
        return f"(uint32_t){chance.choice([*forms, *rare])}"

    def statement(counters, depth):
        kind = chance.randrange(9 if depth < 3 else 3)
        if kind < 3:
            return f"{chance.choice(['a', 'b', f'data[({value(counters, 1)}) & 3]'])} += {value(counters)};"
        test = f"({value(counters)} & 3) {chance.choice(['== 0', '< 2', '!= 1'])}"
        if kind < 6:
            return f"if ({test}) {block(counters, depth)}" + f" else {block(counters, depth)}" * (kind == 3)
        if kind == 6:
            return f"if ({test}) {chance.choice(['return a;', *['break;', 'continue;'] * bool(counters)])}"
        counter = f"i{next(names)}"
        return f"for (uint32_t {counter} = 0; {counter} < 3; {counter}++) {block([*counters, counter], depth)}"

    def block(counters, depth):
        return "{\n" + "\n".join(statement(counters, depth + 1) for _ in range(chance.randint(1, 3))) + "\n}"

    return (
        "#include <stdint.h>\nstatic const uint8_t TABLE[8] = {3, 200, 7, 1, 90, 4, 0, 55};\n"
        "uint32_t drawn(const uint8_t key[4], uint32_t data[4], uint8_t n) {\nuint32_t a = 1, b = 2;\n"
        f"{block([], -1)}\nreturn a * 3 + b;\n}}\n"
    )


def is_meant_to_leak(routine, found):
    """Unicorn also runs the check's own pairs of secrets, since random ones may miss a leak."""
    if (name := routine.binary.function).startswith("bypass_"):
        return BYPASSES[name.removeprefix("bypass_")]
    pairs = ([observed(routine, run.inputs) for run in leak.runs] for leak in found.leaks)
    return any(first != second for first, second in pairs) or is_seen_to_leak(routine)

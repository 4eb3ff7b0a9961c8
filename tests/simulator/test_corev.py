"""CORE-V: encodings from LLVM's assembler, and results from the definitions in the CV32E40P's user manual."""

import itertools
import random
from collections.abc import Callable

import numpy as np
import pytest

from edgewright.codegen.prelude import assembly
from edgewright.errors import SimulationError
from edgewright.simulator import corev
from edgewright.targets import cv32e40p, rv32imc
from support.riscv import FLASH, RAM, WORD, assemble, registers, simulate, words
from support.riscv_programs import AWKWARD_INTEGERS

CHIP = cv32e40p.chip()
Definition = Callable[[int, int, int], int]  # of rd, rs1, and rs2 or the immediate


def lanes(word: int, kind: str) -> list[int]:
    return np.frombuffer(words([word]), kind).tolist()


def signed(word: int) -> int:
    return lanes(word, "i4")[0]


def dot(first: str, second: str) -> Definition:
    return lambda rd, a, b: rd + sum(x * y for x, y in zip(lanes(a, first), lanes(b, second)))


def by_lane(choose: Callable[[int, int], int], kind: str) -> Definition:
    return lambda _, a, b: int(np.array(list(map(choose, lanes(a, kind), lanes(b, kind))), kind).view("u4")[0])


ON_REGISTERS: dict[str, Definition] = {
    "cv.sdotsp.b": dot("i1", "i1"),
    "cv.sdotusp.b": dot("u1", "i1"),
    "cv.sdotup.b": dot("u1", "u1"),
    "cv.sdotsp.h": dot("i2", "i2"),
    "cv.sdotusp.h": dot("u2", "i2"),
    "cv.sdotup.h": dot("u2", "u2"),
    "cv.min": by_lane(min, "i4"),
    "cv.max": by_lane(max, "i4"),
    "cv.min.b": by_lane(min, "i1"),
    "cv.max.b": by_lane(max, "i1"),
    "cv.minu.b": by_lane(min, "u1"),
    "cv.maxu.b": by_lane(max, "u1"),
    "cv.mac": lambda rd, a, b: rd + a * b,
    "cv.addnr": lambda rd, a, b: signed(rd + a) >> (b & 31),
}
WITH_IMMEDIATE: dict[str, Definition] = {
    "cv.clip": lambda _, a, n: min(max(signed(a), -(2 ** (n - 1))), 2 ** (n - 1) - 1) if n else -(signed(a) < 0),
    "cv.clipu": lambda _, a, n: min(max(signed(a), 0), 2 ** (n - 1) - 1) if n else 0,
}
LOADS = {"lb": "i1", "lbu": "u1", "lh": "i2", "lhu": "u2", "lw": "i4"}
STORES = {"sb": 1, "sh": 2, "sw": 4}
# With the base in x11 and the step in x12: the spelling, whether the step is in the address, and the operation's name.
ADDRESSING = [("(x11), {}", False, ""), ("(x11), x12", False, "_step"), ("x12(x11)", True, "_indexed")]
DATA = random.Random(0).randbytes(8192)


def test_every_described_instruction_has_a_definition_here() -> None:
    assert {command.name for command in CHIP.core.commands} == {*ON_REGISTERS, *WITH_IMMEDIATE}


def test_described_instructions_are_encoded_as_llvm_does() -> None:
    ours, theirs = [], []
    for command, (rd, rs1, last) in itertools.product(CHIP.core.commands, [(10, 21, 5), (31, 0, 31), (0, 31, 0)]):
        names = {"rd": f"x{rd}", "rs1": f"x{rs1}"} | ({} if command.immediates else {"rs2": f"x{last}"})
        ours.append(assembly(command, names, [last] * len(command.immediates)))
        theirs.append(f"{command.name} x{rd}, x{rs1}, {names.get('rs2', last)}")
    found, wanted = (np.frombuffer(assemble("\n".join(lines)), "<u4").tolist() for lines in (ours, theirs))
    assert dict(zip(theirs, found, strict=True)) == dict(zip(theirs, wanted, strict=True))


def test_accesses_are_encoded_as_llvm_does() -> None:
    spelled = {
        f"cv_{name}{suffix}": f"cv.{name} x10, {address.format(-4)}"
        for name, (address, _, suffix) in itertools.product([*LOADS, *STORES], ADDRESSING)
    }
    rows = list(corev.post_increment())
    assert len(rows) == len(spelled)
    for name, word in zip(spelled, np.frombuffer(assemble("\n".join(spelled.values())), "<u4").tolist(), strict=True):
        assert [row.operation.name for row in rows if word & row.encoding.mask == row.encoding.bits] == [name]


@pytest.mark.parametrize("name", ON_REGISTERS)
def test_instructions_on_registers_follow_the_manual(name: str) -> None:
    rng = random.Random(name)
    cases = [(rng.choice(AWKWARD_INTEGERS), a, b) for a, b in itertools.product(AWKWARD_INTEGERS, repeat=2)]
    cases += [(rng.getrandbits(32), rng.getrandbits(32), rng.getrandbits(32)) for _ in range(500)]
    source = f"""
        li x5, {RAM}; li x6, {RAM + 12 * len(cases)}
        1: lw x10, 0(x5); lw x11, 4(x5); lw x12, 8(x5)
        {name} x10, x11, x12; sw x10, 0(x5)
        {name} x11, x11, x11; sw x11, 4(x5)
        {name} x0, x12, x12; sw x0, 8(x5)
        addi x5, x5, 12; bne x5, x6, 1b"""
    found = simulate(CHIP, source, words(itertools.chain(*cases))).memory(RAM, 12 * len(cases)).view("<u4")
    define = ON_REGISTERS[name]
    assert found.reshape(-1, 3).tolist() == [[define(rd, a, b) & WORD, define(a, a, a) & WORD, 0] for rd, a, b in cases]


@pytest.mark.parametrize("name", WITH_IMMEDIATE)
def test_clipping_follows_the_manual_at_every_width(name: str) -> None:
    values = [sign * 2**bit + nudge for sign in (1, -1) for bit in range(32) for nudge in (-1, 0, 1)]
    results = RAM + 4 * len(values)
    widths = "\n".join(f"{name} x10, x11, {n}; sw x10, {4 * n}(x7)" for n in range(32))
    source = f"""
        li x5, {RAM}; li x6, {results}; mv x7, x6
        1: lw x11, 0(x5); {widths}
        addi x5, x5, 4; addi x7, x7, 128; bne x5, x6, 1b"""
    found = simulate(CHIP, source, words(values)).memory(results, 128 * len(values)).view("<i4")
    assert found.tolist() == [WITH_IMMEDIATE[name](0, value, n) for value in values for n in range(32)]


@pytest.mark.parametrize(("address", "indexed"), [form[:2] for form in ADDRESSING])
def test_loads_follow_the_manual(address: str, indexed: bool) -> None:
    lines, wanted, log = [], [], RAM + len(DATA)
    for (name, kind), base, step in itertools.product(LOADS.items(), range(4096, 4104), (-2048, -1, 0, 4, 1365, 2047)):
        value = int(np.frombuffer(DATA, kind, 1, base + step * indexed)[0]) & WORD
        load = f"li x11, {RAM + base}; li x12, {step}; cv.{name} {{}}, {address.format(step)}"
        lines += [load.format("x10"), "sw x10, 0(x5); sw x11, 4(x5)", load.format("x11"), "sw x11, 8(x5)"]
        lines.append("addi x5, x5, 12")
        wanted += [value, RAM + base + step * (not indexed), value]  # a load into its own base keeps the data
    machine = simulate(CHIP, "\n".join([f"li x5, {log}", *lines]), DATA)
    assert machine.memory(log, 4 * len(wanted)).view("<u4").tolist() == wanted


@pytest.mark.parametrize(("address", "indexed"), [form[:2] for form in ADDRESSING])
def test_stores_follow_the_manual(address: str, indexed: bool) -> None:
    rng, lines, memory, bases = random.Random(1), [], bytearray(DATA), []
    for (name, size), step, _ in itertools.product(STORES.items(), (-2048, -1, 0, 4, 1365, 2047), range(8)):
        base, value = rng.randrange(2048, 6000), rng.randbytes(4)
        lines += [f"li x10, {int.from_bytes(value, 'little')}; li x11, {RAM + base}; li x12, {step}"]
        lines += [f"cv.{name} x10, {address.format(step)}", "sw x11, 0(x5); addi x5, x5, 4"]
        at = base + step * indexed
        memory[at : at + size] = value[:size]
        bases.append(RAM + base + step * (not indexed))
    machine = simulate(CHIP, "\n".join([f"li x5, {RAM + len(DATA)}", *lines]), DATA)
    assert machine.memory(RAM, len(DATA) + 4 * len(bases)).tobytes() == memory + words(bases)


BODY = "addi x10, x10, 1; addi x11, x11, 2; addi x12, x12, 3"
SETUPS = {
    "setup": "li x5, {count}; cv.setup {level}, 5, end",
    "setupi": "cv.setupi {level}, {count}, end",
    "immediates": "cv.starti {level}, top; cv.endi {level}, end; cv.counti {level}, {count}",
    "registers": "lla x5, top; lla x6, end; li x7, {count}; "
    "cv.start {level}, 5; cv.end {level}, 6; cv.count {level}, 7",
}


@pytest.mark.parametrize("setup", SETUPS)
@pytest.mark.parametrize(("level", "count"), [(0, 0), (0, 1), (0, 2), (0, 4095), (1, 0), (1, 1), (1, 7)])
def test_a_hardware_loop_runs_its_count_and_at_least_once(setup: str, level: int, count: int) -> None:
    machine = simulate(CHIP, f"{SETUPS[setup].format(level=level, count=count)}; top: {BODY}; end: addi x13, x13, 1")
    times = max(count, 1)
    assert registers(machine)[10:14] == [times, 2 * times, 3 * times, 1]
    assert machine.state.loops[level].count == 0


@pytest.mark.parametrize(("outer", "inner"), [(1, 1), (1, 4), (5, 1), (5, 0), (5, 4)])
def test_hardware_loops_nest(outer: int, inner: int) -> None:
    source = f"cv.setupi 1, {outer}, far; cv.setupi 0, {inner}, near; {BODY}; near: addi x13, x13, 1; nop; far:"
    total = outer * max(inner, 1)
    assert registers(simulate(CHIP, source))[10:14] == [total, 2 * total, 3 * total, outer]


def test_an_inner_loop_needs_only_its_count_set_again() -> None:
    source = f"""
        cv.starti 1, outer; cv.endi 1, far; cv.counti 1, 3; cv.starti 0, inner; cv.endi 0, near; j outer
        outer: cv.counti 0, 4; inner: {BODY}; near: addi x13, x13, 1; nop; far:"""
    assert registers(simulate(CHIP, source))[10:14] == [12, 24, 36, 3]


def test_a_finished_loop_is_ordinary_code() -> None:
    source = f"li x5, 2; cv.setupi 0, 3, end; top: {BODY}; end: addi x5, x5, -1; bnez x5, top"
    assert registers(simulate(CHIP, source))[10] == 3 + 1


ILLEGAL_BODIES = {
    "two instructions": "nop; nop",
    "compressed": "nop; nop; c.nop; c.nop; nop",
    "branch": "nop; bnez x0, end; nop",
    "jump": "nop; j 1f; 1: nop",
    "fence": "nop; fence; nop",
    "ebreak": "nop; nop; ebreak",
}
# Each with the offset of the instruction to blame.
ILLEGAL_LOOPS = {
    **{f"{name}, short setup": (f"cv.setupi 0, 2, end; {body}; end:", 0) for name, body in ILLEGAL_BODIES.items()},
    **{
        f"{name}, long setup": (f"cv.starti 1, top; cv.endi 1, end; cv.counti 1, 2; top: {body}; end:", 8)
        for name, body in ILLEGAL_BODIES.items()
    },
    "misaligned": (f"c.nop; cv.setupi 0, 2, end; {BODY}; end:", 2),
    "end beyond the code": (f"cv.setupi 0, 2, end+64; {BODY}; end:", 0),
    "end before start": (f"cv.starti 0, end; cv.endi 0, top; cv.counti 0, 2; top: {BODY}; end:", 8),
    "no bounds": ("cv.counti 0, 2", 0),
    "shared end": (f"cv.setupi 1, 2, end; cv.setupi 0, 2, end; {BODY}; end:", 4),
    "ends too close": (f"cv.setupi 1, 2, far; cv.setupi 0, 2, near; {BODY}; near: nop; far:", 4),
    "loop 1 inside loop 0": (f"cv.setupi 0, 2, far; cv.setupi 1, 2, near; {BODY}; near: nop; nop; far:", 4),
    "loop 0 inside itself": (f"cv.setupi 0, 2, far; cv.setupi 0, 2, near; {BODY}; near: nop; nop; far:", 4),
    "count changed inside": (f"cv.setupi 0, 2, end; cv.counti 0, 2; {BODY}; end:", 4),
    "entered midway": (f"cv.starti 0, top; cv.endi 0, end; cv.counti 0, 2; j top+4; top: {BODY}; end:", 12),
}


@pytest.mark.parametrize("case", ILLEGAL_LOOPS)
def test_illegal_hardware_loops_are_refused(case: str) -> None:
    source, offset = ILLEGAL_LOOPS[case]
    with pytest.raises(SimulationError, match=f"at address 0x{FLASH + offset:08x}, .* a rule of hardware loops"):
        simulate(CHIP, source)


@pytest.mark.parametrize("source", ["cv.lw x10, (x11), 4", "cv.sdotsp.b x10, x11, x12", "cv.counti 0, 2"])
def test_a_plain_core_has_none_of_them(source: str) -> None:
    with pytest.raises(SimulationError, match="an instruction that this core does not have"):
        simulate(rv32imc.chip(), source)

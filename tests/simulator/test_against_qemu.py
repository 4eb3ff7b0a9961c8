"""Zve32x against QEMU: random words, each on fresh registers. Both must refuse it, or leave the same state."""

import itertools
import random
import shutil
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from edgewright.describe import MiB
from edgewright.errors import SimulationError
from edgewright.simulator.machine import Machine
from edgewright.simulator.rvv import vector_rows
from edgewright.targets import rv32_vector
from support.riscv import FLASH, RAM, assemble, image_of

QEMU = shutil.which("qemu-riscv32")
pytestmark = pytest.mark.skipif(QEMU is None, reason="needs qemu-riscv32, from the package qemu-user")

LOAD, STORE, ARITHMETIC = 0x07, 0x27, 0x57
RAM_BYTES, POOL_BYTES = 32 * MiB, 1 << 16
# LMUL from 1/4 to 8, with each SEW that 32-bit elements allow.
TYPES = [sew << 3 | lmul & 7 for sew in range(3) for lmul in range(sew - 2, 4)]
EDGES = [0, 1, 2, 0x7F, 0x80, 0xFF, 0x7FFF, 0x8000, 0xFFFF, 0x7FFF_FFFF, 0x8000_0000, 0xFFFF_FFFF, 0x8080_8080]
EDGES += [0x8000_8000, 0x7F7F_7F7F, 0x7FFF_7FFF, 0x0101_0101, 0x4000_4000, 0x0003_0002]
RECORDED = "whether it ran", "rd", "vl", "vtype", "vcsr", "vlenb", "vstart", "vsetvl's result"

# Linux starts here. After an illegal instruction, the handler goes on at s11. At the end, all of RAM is printed.
ON_LINUX = f"""
mv s10, sp; lla t0, 1f; addi sp, sp, -32; sw t0, 0(sp); li t0, 0x40000000; sw t0, 4(sp)
sw x0, 8(sp); sw x0, 12(sp); sw x0, 16(sp); li a0, 4; mv a1, sp; li a2, 0; li a3, 8; li a7, 134; ecall
li t0, {FLASH + 8}; jr t0
1: mv sp, s10; jr s11
"""
PRINT = f"li a0, 1; li a1, {RAM}; sub a2, s1, a1; li a7, 64; ecall; li a0, 0; li a7, 93; ecall"


@dataclass(frozen=True)
class Case:
    word: int
    vtype: int

    def field(self, top: int, bottom: int) -> int:
        return self.word >> bottom & (1 << top - bottom + 1) - 1

    @property
    def opcode(self) -> int:
        return self.field(6, 0)

    def __str__(self) -> str:
        return f"0x{self.word:08x} (funct6 {self.field(31, 26):06b}) with vtype 0x{self.vtype:x}"


def random_case(rng: random.Random, pattern: str, vtype: int) -> Case:
    """Fills a pattern's dots. Registers are mostly aligned and apart, and scalars are x0, or x10 to x12."""
    groups = rng.sample([0, 8, 16, 24], 3) if rng.random() < 0.3 else rng.sample([8, 16, 24], 3)
    if rng.random() < 0.3:
        step, near = rng.choice([1, 1, 2, 4]), rng.choice([0, 8, 24])
        groups = [near + rng.randrange(0, 8, step) if rng.random() < 0.8 else group for group in groups]
    filler = rng.getrandbits(32) & ~0x01FF_8F80 | groups[0] << 7 | groups[1] << 15 | groups[2] << 20
    spelled = pattern.replace(" ", "")
    free, word = int(spelled.replace("1", "0").replace(".", "1"), 2), int(spelled.replace(".", "0"), 2)
    if word & 127 != ARITHMETIC and rng.random() < 0.7:
        filler = filler & 0x1FFF_FFFF | rng.choice([0, 0, 0, 1, 1, 3]) << 29
    case = Case(word | filler & free, vtype)
    funct3, scalars = case.field(14, 12), {}
    if case.opcode != ARITHMETIC:
        scalars = {15: 11, **({20: rng.choice([0, 12, 12, 12])} if case.field(27, 26) == 2 else {})}
    elif funct3 == 7:
        scalars = {7: rng.choice([0, 10]), 15: rng.choice([0, 11])}
        scalars[7] = scalars[7] if scalars[15] else 10
        scalars |= {20: 12} if case.field(31, 30) == 2 else {}
    elif funct3 in (4, 6):
        scalars = {15: rng.choice([0, *[11] * 9])}
    elif funct3 == 2 and case.field(31, 26) == 0b010000:
        scalars = {7: rng.choice([0, *[10] * 9])}
    word = case.word
    for bit, number in scalars.items():
        word = word & ~(31 << bit) | number << bit
    return Case(word, vtype)


def random_cases(rng: random.Random) -> list[Case]:
    """Each row under each type; then words and types that owe nothing to our table."""
    cases = [random_case(rng, row.pattern, vtype) for row, vtype in itertools.product(vector_rows(), TYPES)]
    patterns = [f"{funct6:06b} . ..... ..... {f:03b} ..... 1010111" for funct6 in range(64) for f in (0, 2, 3, 4, 6)]
    patterns += [f"010{n:02b}0 . ..... {vs1:05b} 010 ..... 1010111" for n in range(3) for vs1 in range(32)]
    patterns += [
        f"... {mew} .. . {rng.choice(['00000', '01000', '01011', '10000', '.....'])} ..... {width} ..... 0{store}00111"
        for mew, width, store in itertools.product("0000000001", ["000", "101", "110"], "01")
    ]
    settings = "0 000 .. 0..... ", "11 00 .. 0..... ", "1000000 ..... ", "0 ........... ", "1 ........... "
    patterns += [f"{top} ..... 111 ..... 1010111" for top in settings * 12]
    return cases + [random_case(rng, p, rng.choice([*TYPES, *TYPES, rng.getrandbits(6)])) for p in patterns]


def source_of(rng: random.Random, case: Case, vlenb: int) -> tuple[str, int]:
    """It leaves a record at s1: scalars, the vector registers, and for a store the memory around its address."""
    sew, size = case.vtype >> 3 & 3, 32 + 32 * vlenb
    vlmax = vlenb << (case.vtype + 4 & 7) >> 4 >> sew
    lines = [f"li t0, {RAM + rng.randrange(0, POOL_BYTES // 2, 4)}"]
    lines += [f"vl8re8.v v{n}, (t0); addi t0, t0, {8 * vlenb}" for n in range(0, 32, 8)]
    first = rng.choice([rng.choice(EDGES), rng.getrandbits(32), rng.randrange(vlmax + 2), rng.randrange(-40, 40)])
    lines.append(f"li a1, {first}; li a2, {rng.choice([*TYPES, rng.getrandbits(8), rng.getrandbits(32)])}")
    if case.opcode != ARITHMETIC:
        indexed, width = case.field(26, 26), case.field(13, 12)
        step = 1 << (sew if indexed else width)
        if indexed:
            lines.append(f"vsetvli t0, x0, e{8 << width}, m1, tu, mu; li t0, {0x1FF & -step}")
            lines += [f"vand.vx v{n}, v{n}, t0" for n in range(case.field(24, 20), 32)[:8]]
        middle = size + 64 * vlenb + rng.randrange(0, 32, step)
        base = f"li a1, {middle}; add a1, a1, s1"
        lines.append(base if case.opcode == STORE else f"li a1, {RAM + POOL_BYTES // 2 + middle}")
        lines.append(f"li a2, {rng.randint(-8, 8) * step}")
        size += (128 * vlenb + 64) * (case.opcode == STORE)
    length = rng.choice([vlmax, vlmax, vlmax, rng.randint(0, vlmax), rng.randint(0, vlmax), rng.getrandbits(12)])
    lines += [
        f"li t0, {length}; li t1, {case.vtype | rng.getrandbits(2) << 6}; vsetvl t0, t0, t1; sw t0, 28(s1)",
        f"csrwi vcsr, {rng.randrange(4) << 1 | (rng.random() < 0.1)}; li s2, 0; li a0, 7; lla s11, 1f",
        f".word {case.word}; li s2, 1; sw a0, 4(s1); 1: sw s2, 0(s1)",
        *(f"csrr t0, {name}; sw t0, {4 * n}(s1)" for n, name in enumerate(RECORDED[2:7], 2)),
        "addi t0, s1, 32",
        *(f"vs8r.v v{n}, (t0); addi t0, t0, {8 * vlenb}" for n in range(0, 32, 8)),
        f"li t0, {size}; add s1, s1, t0",
    ]
    return "\n".join(lines), size


def on_qemu(folder: Path, vlen: int, code: bytes, data: bytes) -> bytes:
    """`code` ends with an ebreak, which gives way to the printing."""
    body = code[:-4] + assemble(PRINT)
    text = body + assemble(ON_LINUX)
    text += bytes(-len(text) % 4096)
    header = (
        b"\x7fELF\1\1\1" + bytes(9) + struct.pack("<2H5I6H", 2, 243, 1, FLASH + len(body), 52, 0, 0, 52, 32, 2, 0, 0, 0)
    )
    header += struct.pack("<8I", 1, 4096, FLASH, FLASH, len(text), len(text), 5, 4096)
    header += struct.pack("<8I", 1, 4096 + len(text), RAM, RAM, len(data), RAM_BYTES, 6, 4096)
    program = folder / "program"
    program.write_bytes(header.ljust(4096, b"\0") + text + data)
    program.chmod(0o700)
    command = [str(QEMU), "-cpu", f"rv32,v=true,vlen={vlen},elen=32,vext_spec=v1.0", str(program)]
    return subprocess.run(command, capture_output=True, check=True, timeout=120).stdout


def on_simulator(vlen: int, code: bytes, data: bytes) -> bytes:
    machine = Machine(rv32_vector.chip(ram=RAM_BYTES, vlen=vlen), image_of(code, data.ljust(RAM_BYTES, b"\0")))
    while True:
        try:
            machine.run(100_000_000, "the test")
            return bytes(machine.memory(RAM, machine.state.x[9] - RAM))
        except SimulationError as error:
            if "met an instruction" not in str(error) or not 0 < machine.state.x[27] - machine.state.pc <= 12:
                raise
            machine.state.pc = machine.state.x[27]


def is_reserved(case: Case) -> bool:
    """By the specification, though QEMU 7.2 runs it: masked forms of vcompress and of the logic on masks."""
    masked = case.opcode == ARITHMETIC and case.field(14, 12) == 2 and not case.field(25, 25)
    return masked and 0b010111 <= case.field(31, 26) <= 0b011111


def compare(folder: Path, seed: int, vlen: int) -> list[Case]:
    """Gives the cases that both ran."""
    rng = random.Random(seed)
    cases = random_cases(rng)
    pool = [rng.choice(EDGES) if rng.random() < 0.4 else rng.getrandbits(32) for _ in range(POOL_BYTES // 4)]
    # Runs of small numbers and of zeros serve as indices, and as sparse masks.
    pool = [value & (0, 0x0307_000F, 7, *[~0] * 5)[n // 37 % 8] for n, value in enumerate(pool)]
    data = np.array(pool, "<u4").tobytes()
    sources, sizes = zip(*(source_of(rng, case, vlen // 8) for case in cases))
    start = f"li t0, 0x200; csrs mstatus, t0; li s1, {RAM + POOL_BYTES}"
    code = assemble("\n".join([start, *sources, "ebreak"]))
    found, wanted = on_simulator(vlen, code, data), on_qemu(folder, vlen, code, data)
    assert len(found) == len(wanted) == POOL_BYTES + sum(sizes)
    ran, wrong = [], []
    for case, at, size in zip(cases, itertools.accumulate(sizes, initial=POOL_BYTES), sizes):
        ours, theirs = (np.frombuffer(memory, "<u4", size // 4, at) for memory in (found, wanted))
        if is_reserved(case):
            assert not ours[0], f"{case} is reserved"
        elif (ours == theirs).all():
            ran += [case] * int(ours[0])
        else:
            n = int(np.argmax(ours != theirs))
            place = RECORDED[n] if n < 8 else f"byte {4 * n - 32} of the registers and memory"
            wrong.append(f"{case} and vl {ours[7]}: {place} is 0x{ours[n]:x}, not 0x{theirs[n]:x}")
    assert not wrong, "\n".join(wrong)
    return ran


def test_a_sample_of_every_instruction(tmp_path: Path) -> None:
    words = np.array([case.word for case in compare(tmp_path, 0, 128)])
    for row in vector_rows():
        spelled = row.pattern.replace(" ", "")
        mask, bits = int(spelled.replace("0", "1").replace(".", "0"), 2), int(spelled.replace(".", "0"), 2)
        assert (words & mask == bits).any(), f"no case runs {row.operation.name} as {row.pattern}"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 41))
def test_many_more_at_each_register_length(tmp_path: Path, seed: int) -> None:
    assert len(compare(tmp_path, seed, (128, 128, 256, 512)[seed % 4])) > 1500

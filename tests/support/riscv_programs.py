"""Seeded random RV32IMFC and CORE-V programs, as assembly, written from the specification's list of instructions."""

import random
from collections.abc import Callable, Sequence

from support.riscv import RAM, words

DATA_BYTES = 4096  # loads and stores land here; the log of results follows
ROUNDING_MODES = ("rne", "rtz", "rdn", "rup", "rmm")

REGISTER_OPERATIONS = "add sub sll slt sltu xor srl sra or and mul mulh mulhsu mulhu div divu rem remu".split()  # noqa: SIM905
# The register banks of each instruction's result and sources.
ROUNDED_FLOATS = {
    "fmadd.s": "ffff", "fmsub.s": "ffff", "fnmsub.s": "ffff", "fnmadd.s": "ffff",
    "fadd.s": "fff", "fsub.s": "fff", "fmul.s": "fff", "fdiv.s": "fff", "fsqrt.s": "ff",
    "fcvt.w.s": "xf", "fcvt.wu.s": "xf", "fcvt.s.w": "fx", "fcvt.s.wu": "fx",
}  # fmt: skip
EXACT_FLOATS = {
    "fsgnj.s": "fff", "fsgnjn.s": "fff", "fsgnjx.s": "fff", "fmin.s": "fff", "fmax.s": "fff",
    "feq.s": "xff", "flt.s": "xff", "fle.s": "xff", "fclass.s": "xf", "fmv.x.w": "xf", "fmv.w.x": "fx",
}  # fmt: skip
AWKWARD_INTEGERS = (
    0, 1, 2, 3, 31, 32, 33, 0x7F, 0x80, 0xFF, 0x7FFF, 0x8000, 0xFFFF, 0x0100_0001, 0x0100_0003, 0x7FFF_FFC0,
    0x7FFF_FFFF, 0x8000_0000, 0x8000_0001, 0x8080_8080, 0x7F7F_7F7F, 0xFFFF_FF80, 0xFFFF_FFFE, 0xFFFF_FFFF,
)  # fmt: skip
_FLOAT_MAGNITUDES = (
    0, 1, 3, 0x0040_0000, 0x007F_FFFF,  # zero and subnormals
    0x0080_0000, 0x0080_0001, 0x00FF_FFFF,  # the least normal numbers
    0x3380_0000, 0x3F00_0000, 0x3F7F_FFFF, 0x3F80_0000, 0x3F80_0001, 0x3FC0_0000, 0x4020_0000,  # near 1, and ties
    0x4EFF_FFFF, 0x4F00_0000, 0x4F7F_FFFF, 0x4F80_0000,  # the ends of the integers
    0x7300_0000, 0x7F7F_FFFF, 0x7F80_0000,  # half a step of the largest number, that number, and infinity
    0x7F80_0001, 0x7FC0_0000, 0x7FFF_FFFF,  # a signalling NaN and quiet ones
)  # fmt: skip
AWKWARD_FLOATS = tuple(sign | magnitude for magnitude in _FLOAT_MAGNITUDES for sign in (0, 1 << 31))

_ACCESSES = {"lb": 1, "lbu": 1, "lh": 2, "lhu": 2, "lw": 4, "flw": 4, "sb": 1, "sh": 2, "sw": 4, "fsw": 4}
_CORE_V = (
    *(f"cv.sdot{signs}.{size}" for signs in ("sp", "usp", "up") for size in "bh"),
    "cv.min", "cv.max", "cv.min.b", "cv.max.b", "cv.minu.b", "cv.maxu.b", "cv.mac", "cv.addnr",
)  # fmt: skip
_SHORT = range(8, 16)  # the registers that a 3-bit field names
_COUNTERS = range(16, 32)


def random_integer(rng: random.Random) -> int:
    return rng.choice([rng.choice(AWKWARD_INTEGERS), rng.getrandbits(32), rng.getrandbits(rng.randint(1, 32))])


def random_float(rng: random.Random) -> int:
    """Sparse or full fractions and related exponents make ties, cancellation and underflow common."""
    if rng.random() < 0.2:
        return rng.choice(AWKWARD_FLOATS)
    exponent = rng.choice([rng.randrange(256), rng.randint(0, 2), rng.randint(102, 160), rng.randint(125, 129)])
    sparse = 1 << rng.randrange(23) | 1 << rng.randrange(23)
    return rng.getrandbits(1) << 31 | exponent << 23 | rng.choice([rng.getrandbits(23), sparse, sparse ^ 0x7F_FFFF, 0])


def is_nan(bits: int) -> bool:
    return bits & 0x7FFF_FFFF > 0x7F80_0000


def is_signalling(bits: int) -> bool:
    return is_nan(bits) and not bits & 0x40_0000


class _Writer:
    """Every result is also stored in a log, so that a wrong one shows even after its register is reused."""

    def __init__(self, seed: int) -> None:
        self.rng, self.lines = random.Random(seed), list[str]()
        self.log_end, self.labels = RAM + DATA_BYTES, 0
        self.counters: list[str] = []

    def emit(self, *lines: str) -> None:
        self.lines += lines

    def label(self) -> str:
        self.labels += 1
        return f".L{self.labels}"

    def register(self, bank: str = "x", among: Sequence[int] = range(32), but: Sequence[str] = ()) -> str:
        names = [f"{bank}{number}" for number in among]
        return self.rng.choice([name for name in names if name not in self.counters and name not in but])

    def scratch(self, *but: str) -> str:
        return self.register(but=["x0", *but])

    def source(self, bank: str = "x", among: Sequence[int] = range(32), but: Sequence[str] = ()) -> str:
        """A register with a fresh value, or with whatever it held."""
        name = self.register(bank, among, but)
        if self.rng.random() < 0.25:
            return name
        if bank == "f":
            return self.fresh_float(name)
        self.emit(f"li {name}, {random_integer(self.rng)}")
        return name

    def fresh_float(self, name: str, unwanted: Callable[[int], bool] = lambda _: False) -> str:
        while unwanted(value := random_float(self.rng)):
            pass
        carrier = self.scratch()
        self.emit(f"li {carrier}, {value}", f"fmv.w.x {name}, {carrier}")
        return name

    def signed(self, bits: int) -> int:
        half = 1 << bits - 1
        return self.rng.choice([-half, -1, 0, half - 1, *(self.rng.randrange(-half, half) for _ in range(6))])

    def log(self, name: str) -> None:
        base = self.scratch(name)
        self.emit(f"li {base}, {self.log_end}", f"{'fsw' if name[0] == 'f' else 'sw'} {name}, 0({base})")
        self.log_end += 4

    def logged(self, mnemonic: str, result: str, *operands: object) -> None:
        self.emit(f"{mnemonic} {', '.join(map(str, [result, *operands]))}")
        self.log(result)

    def arithmetic(self) -> None:
        self.logged(self.rng.choice(REGISTER_OPERATIONS), self.register(), self.source(), self.source())

    def with_immediate(self) -> None:
        name = self.rng.choice(["addi", "slti", "sltiu", "xori", "ori", "andi", "slli", "srli", "srai", "lui", "auipc"])
        if name in ("lui", "auipc"):
            self.logged(name, self.register(), self.signed(20) & 0xF_FFFF)
        else:
            value = self.rng.randrange(32) if name in ("slli", "srli", "srai") else self.signed(12)
            self.logged(name, self.register(), self.source(), value)

    def compressed(self) -> None:
        rng, nonzero, short = self.rng, self.source(but=["x0"]), self.source(among=_SHORT)
        name, *operands = rng.choice([
            ("c.addi4spn", short, "x2", 4 * rng.randint(1, 255)),
            ("c.addi16sp", "x2", 16 * (self.signed(6) or 1)),
            ("c.addi", nonzero, self.signed(6) or 1),
            ("c.li", nonzero, self.signed(6)),
            ("c.lui", self.scratch("x2"), (self.signed(6) or 1) & 0xF_FFFF),
            ("c.slli", nonzero, rng.randint(1, 31)),
            ("c.andi", short, self.signed(6)),
            *((name, short, rng.randint(1, 31)) for name in ("c.srli", "c.srai")),
            *((name, short, self.register(among=_SHORT)) for name in ("c.sub", "c.xor", "c.or", "c.and")),
            *((name, nonzero, self.scratch()) for name in ("c.mv", "c.add")),
        ])  # fmt: skip
        self.logged(name, *operands)

    def transfer(self, name: str, value: str, base: str, offset: int, size: int) -> None:
        self.emit(f"li {base}, {RAM + self.rng.randrange(0, DATA_BYTES, size) - offset}")
        self.logged(name, value, f"{offset}({base})")

    def access(self) -> None:
        name, size = self.rng.choice(list(_ACCESSES.items()))
        self.transfer(name, self.source("f" if name[0] == "f" else "x"), self.scratch(), self.signed(12), size)

    def compressed_access(self) -> None:
        name = self.rng.choice(["lw", "sw", "flw", "fsw"])
        bank = "f" if name[0] == "f" else "x"
        if self.rng.random() < 0.5:
            self.transfer(f"c.{name}sp", self.source(bank, but=["x0"]), "x2", 4 * self.rng.randrange(64), 4)
        else:
            base = self.register(among=_SHORT)
            self.transfer(f"c.{name}", self.source(bank, _SHORT), base, 4 * self.rng.randrange(32), 4)

    def floating(self) -> None:
        name, (result, *sources) = self.rng.choice([*ROUNDED_FLOATS.items(), *EXACT_FLOATS.items()])
        operands = [self.source(bank) for bank in sources]
        # Unicorn departs from the specification for these operands. The tests of single instructions cover them.
        if name in ("fmin.s", "fmax.s"):
            operands = [self.fresh_float(operand, is_signalling) for operand in operands]
        if len(operands) == 3:
            self.fresh_float(operands[2], lambda bits: is_nan(bits) and not is_signalling(bits))
        if name in ROUNDED_FLOATS:
            self.emit(f"csrwi frm, {self.rng.randrange(5)}")
            operands.append(self.rng.choice([*ROUNDING_MODES, "dyn", "dyn"]))
        self.logged(name, self.register(result), *operands)
        if self.rng.random() < 0.7:  # otherwise the flags accrue
            self.logged("csrrw", self.register(), "fflags", "x0")

    def control_register(self) -> None:
        name, register = self.rng.choice(["csrrw", "csrrs", "csrrc"]), self.rng.choice(["fflags", "frm", "fcsr"])
        if self.rng.random() < 0.5:
            self.logged(name, self.register(), register, self.source())
        else:
            self.logged(f"{name}i", self.register(), register, self.rng.randrange(32))
        self.logged("csrr", self.register(), "fcsr")

    def fence(self) -> None:
        self.emit(self.rng.choice(["fence", "fence r, w", "c.nop"]))

    def leap(self, instruction: str, target: str, reach: int) -> None:
        """Forwards or backwards over zeros, which are illegal. Either way, the path taken leaves a mark."""
        start, done, mark = self.label(), self.label(), self.scratch("x1")
        gap = f".skip {2 * self.rng.randrange(1 << self.rng.randint(1, reach.bit_length() - 2)) % (reach - 16)}"
        departure = [instruction, f"addi {mark}, {mark}, 1", f"j {done}"]
        arrival = [f"{target}: addi {mark}, {mark}, 2", f"j {done}"]
        if self.rng.random() < 0.5:
            self.emit(*departure, gap, *arrival, f"{done}:")
        else:
            self.emit(f"j {start}", *arrival, gap, f"{start}:", *departure, f"{done}:")
        self.log(mark)

    def branch(self) -> None:
        name = self.rng.choice(["beq", "bne", "blt", "bge", "bltu", "bgeu", "c.beqz", "c.bnez"])
        target = self.label()
        if name.startswith("c."):
            tested = self.source(among=_SHORT)
            self.emit(*[f"li {tested}, 0"] * (self.rng.random() < 0.4))
            self.leap(f"{name} {tested}, {target}", target, 256)
        else:
            first = self.source()
            self.leap(
                f"{name} {first}, {self.rng.choice([first, self.source(), self.source()])}, {target}", target, 4096
            )

    def jump(self) -> None:
        name, target = self.rng.choice(["jal", "jalr", "c.j", "c.jal", "c.jr", "c.jalr"]), self.label()
        link, base = self.register() if name in ("jal", "jalr") else "x1", self.scratch()
        if name in ("jalr", "c.jr", "c.jalr"):
            offset, ignored_bit = self.rng.randint(-2046, 2047) * (name == "jalr"), self.rng.getrandbits(1)
            self.emit(f"lla {base}, {target}", f"addi {base}, {base}, {ignored_bit - offset}")
            self.leap(f"jalr {link}, {offset}({base})" if name == "jalr" else f"{name} {base}", target, 64)
        elif name == "jal":
            self.leap(f"jal {link}, {target}", target, 1 << 16)
        else:
            self.leap(f"{name} {target}", target, 2048)
        self.log(link)

    def loop(self) -> None:
        if len(self.counters) == 2:
            return
        counter, top, done = self.register(among=_COUNTERS), self.label(), self.label()
        self.emit(f"li {counter}, {self.rng.randint(1, 5)}", f"{top}:")
        self.counters.append(counter)
        self.steps(self.rng.randint(1, 6))
        self.counters.pop()
        self.emit(f"addi {counter}, {counter}, -1", f"beqz {counter}, {done}", f"j {top}", f"{done}:")

    def steps(self, count: int) -> None:
        weights = {
            self.arithmetic: 18, self.with_immediate: 11, self.compressed: 15, self.access: 10,
            self.compressed_access: 8, self.floating: 30, self.control_register: 6, self.fence: 1,
            self.branch: 8, self.jump: 6, self.loop: 2,
        }  # fmt: skip
        for step in self.rng.choices(list(weights), list(weights.values()), k=count):
            step()


class _CoreVWriter(_Writer):
    """Integers only, with CORE-V's instructions. Its runs of dependent instructions meet each stall of the pipeline."""

    def plain(self, among: Sequence[str]) -> str:
        """One instruction that may stand in a hardware loop. x30 points into the data, and x29 holds a step."""
        rng, (rd, a, b) = self.rng, (self.rng.choice(among) for _ in range(3))
        load, store = rng.choice(["lb", "lbu", "lh", "lhu", "lw"]), rng.choice(["sb", "sh", "sw"])
        place = rng.choice([f"(x30), {rng.randint(-5, 5)}", "(x30), x29", "x29(x30)"])
        return rng.choice([
            f"{rng.choice(REGISTER_OPERATIONS)} {rd}, {a}, {b}",
            f"{rng.choice(['add', 'xor', 'sub', 'mul'])} {rd}, {a}, {b}",
            f"{rng.choice(_CORE_V)} {rd}, {a}, {b}",
            f"{rng.choice(_CORE_V)} {rd}, {a}, {b}",
            f"{rng.choice(['cv.clip', 'cv.clipu'])} {rd}, {a}, {rng.randrange(32)}",
            f"{load} {rd}, {rng.randint(-64, 64)}(x30)",
            f"cv.{load} {rd}, {place}",
            f"cv.{load} {rd}, {place}",
            f"{store} {a}, {rng.randint(-64, 64)}(x30)",
            f"cv.{store} {a}, {place}",
        ])  # fmt: skip

    def run(self) -> None:
        if {"x28", "x29", "x30"} & set(self.counters):
            return
        rng, among = self.rng, [self.source(among=range(1, 28)) for _ in range(4)]
        self.emit(f"li x30, {RAM + DATA_BYTES // 2 + rng.randrange(4)}", f"li x29, {rng.randint(-4, 4)}")
        ends, levels = [], rng.choice([[], [], [0], [1], [1, 0]])
        for level in levels:
            ends.append(self.label())
            self.emit(f"li x28, {rng.randint(1, 4)}", ".balignw 4, 1", f"cv.setup {level}, 28, {ends[-1]}")
        for end in reversed(ends or [self.label()]):
            self.emit(*(self.plain(among) for _ in range(rng.randint(3, 8))), f"{end}:")
        for name in among:
            self.log(name)

    def access(self) -> None:
        name = self.rng.choice([name for name in _ACCESSES if name[0] != "f"])
        self.transfer(name, self.source(), self.scratch(), self.signed(12), 1)

    def steps(self, count: int) -> None:
        weights = {
            self.arithmetic: 8, self.with_immediate: 8, self.compressed: 12, self.access: 8, self.branch: 8,
            self.jump: 6, self.loop: 2, self.run: 16,
        }  # fmt: skip
        for step in self.rng.choices(list(weights), list(weights.values()), k=count):
            step()


def random_core_v_program(seed: int, steps: int = 300) -> tuple[str, bytes]:
    """It lies between two short ebreaks."""
    writer = _CoreVWriter(seed)
    writer.emit("c.ebreak")
    writer.steps(steps)
    writer.emit("c.ebreak")
    return "\n".join(writer.lines), writer.rng.randbytes(DATA_BYTES)


def random_program(seed: int, steps: int = 1000) -> tuple[str, bytes]:
    """Assembly whose last instruction is an ebreak, short for an odd seed; and the first bytes of RAM."""
    writer = _Writer(seed)
    writer.emit(*(f"fmv.w.x f{number}, x0" for number in range(32)))
    writer.steps(steps)
    writer.emit("c.ebreak" if seed % 2 else "ebreak")
    return "\n".join(writer.lines), words(random_float(writer.rng) for _ in range(DATA_BYTES // 4))

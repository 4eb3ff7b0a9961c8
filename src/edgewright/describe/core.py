"""A core: its instruction set, features, timings and energies."""

import enum
import itertools
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, astuple, dataclass, field

from edgewright.describe.checks import insist, is_amount, is_count
from edgewright.describe.instructions import Assembly, Command, Insn, Intrinsic
from edgewright.describe.memory import Memory
from edgewright.describe.units import Unit

_RISCV = ("rv32im", "rv32imc", "rv32imf", "rv32imfc", "rv32imc_zve32x")
_ARM = ("armv7em", "armv7em+fp")


class Feature(enum.Enum):
    """What a core offers that is not an array assignment."""

    POST_INCREMENT = "CORE-V loads and stores that advance their pointer, or take a register offset"
    HARDWARE_LOOPS = "CORE-V's two levels of loops without overhead"
    MISALIGNED_ACCESS = "words may be loaded and stored at any address"
    FUSED_LOADS = "each dot product has a twin that takes six registers of its own, and refills one as it goes"


POST_INCREMENT, HARDWARE_LOOPS, MISALIGNED_ACCESS, FUSED_LOADS = Feature

# A twin has its dot product's funct3 and funct7 in this opcode. Its rs1 is a pointer, and its rs2 field the control.
FUSED_OPCODE = 0x5B
FUSED_BANKS = 2, 4  # registers for the first factor, and for the second


def fused_control(first: int, second: int, refilled: int | None) -> int:
    """From the register of each factor, and the factor whose register then takes the word at the pointer."""
    return first | second << 1 | (0 if refilled is None else 8 << refilled)


@dataclass(frozen=True, kw_only=True)
class Timing:
    """Cycles of an in-order pipeline. Whatever is not listed takes one."""

    mul: int = 1
    mulh: int = 1
    divide: int = 35  # the most that a division takes
    divide_least: int = 35  # with a full-width divisor; each leading zero of it adds a cycle
    jump: int = 2
    taken_branch: int = 3
    float_op: int = 1
    float_divide: int = 19
    vector_bits: int = 128  # that the datapath takes in a cycle
    # Stalls, added to the above:
    load_use: int = 1  # the next instruction uses the loaded value
    jump_register: int = 0  # a jump uses the result of the instruction before
    load_overwrite: int = 0  # the next instruction is no load, and writes the loaded register
    misaligned_access: int = 1  # an access crosses a word boundary
    misaligned_target: int = 0  # a jump or branch lands on a 32-bit instruction that crosses one
    hidden_jump: int = 0  # the cycles of a jump that pass while an instruction of several is still at work

    def __post_init__(self) -> None:
        insist(all(is_count(n, 0, 1000) for n in astuple(self)), "timings are whole cycles, from 0 to 1,000")
        insist(self.hidden_jump < max(self.jump, 1), "hidden_jump must leave a jump one cycle")
        insist(self.vector_bits in (32, 64, 128, 256, 512), "vector_bits is a power of two from 32 to 512")


@dataclass(frozen=True, kw_only=True)
class Energy:
    """Picojoules. Every instruction costs `base` (fetch, decode, registers), its class, and `stall` per extra cycle."""

    base: float = 2.0
    alu: float = 0.1
    multiply: float = 1.0
    divide: float = 6.0
    memory: float = 0.3
    branch: float = 0.2
    float_op: float = 1.5
    stall: float = 0.8

    def __post_init__(self) -> None:
        insist(all(is_amount(pj) and pj <= 10_000 for pj in astuple(self)), "energies run from 0 to 10,000 pJ")


@dataclass(frozen=True)
class Vectors:
    """A core's vector registers. `extensions` are the C compiler's names for what a native one's need."""

    bits: int
    registers: int
    extensions: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        insist(self.bits in (128, 256, 512), f"vectors have 128, 256 or 512 bits, not {self.bits!r}")
        insist(is_count(self.registers, 8, 32), "there are 8 to 32 vector registers")
        insist(
            all(re.fullmatch(r"[a-z0-9.]+", name) for name in self.extensions), "an extension is a name such as avx2"
        )


@dataclass(frozen=True)
class Cache:
    """A data cache that evicts a set's least recently used line. Stores fetch their lines too. `pj` is for a byte."""

    size: int
    _: KW_ONLY
    line: int = 32
    ways: int = 4
    pj: float = 0.3

    def __post_init__(self) -> None:
        insist(is_count(self.line, 16, 256) and self.line.bit_count() == 1, "a line has 16, 32, 64, 128 or 256 bytes")
        insist(is_count(self.ways, 1, 64), f"a cache has 1 to 64 ways, not {self.ways!r}")
        whole = is_count(self.size, 1, 1 << 26) and self.size % (self.line * self.ways) == 0
        insist(whole, f"a cache's size is a multiple of line * ways, {self.line * self.ways}, up to 64 MiB")
        insist(is_amount(self.pj) and self.pj <= 10_000, "energies run from 0 to 10,000 pJ")

    @property
    def sets(self) -> int:
        return self.size // self.line // self.ways

    def fill_cycles(self, memory: Memory) -> int:
        return memory.latency + -(-self.line // memory.width)


@dataclass(frozen=True)
class Core:
    """`isa` is RISC-V or Arm, which is simulated; `native`, this machine; or `c99`, any machine with a C compiler."""

    isa: str
    _: KW_ONLY
    units: Sequence[Unit] = ()
    features: Sequence[Feature] = ()
    cycles: Timing = Timing()
    energy: Energy = Energy()
    vectors: Vectors | None = None
    cache: Cache | None = None
    commands: tuple[Command, ...] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        known = (*_RISCV, *_ARM, "native", "c99")
        insist(self.isa in known, f"{self.isa!r} is not an instruction set: use one of {', '.join(known)}")
        insist(all(isinstance(unit, Unit) for unit in self.units), "units is a list of Unit objects")
        insist(all(isinstance(f, Feature) for f in self.features), f"the features are {', '.join(Feature.__members__)}")
        insist(
            self.isa == "native" or (self.vectors is not None) == self.isa.endswith("zve32x"),
            "vectors=Vectors(…) goes with the instruction sets native and rv32imc_zve32x, and the latter needs it",
        )
        insist(isinstance(self.cache, Cache | None), "cache is a Cache(size, line=32, ways=4)")
        insist(not (self.cache and self.is_arm), "a cache is simulated only for RISC-V cores")
        insist(self.is_riscv or set(self.features) <= {MISALIGNED_ACCESS}, "CORE-V features need a RISC-V core")
        insist(FUSED_LOADS not in self.features or HARDWARE_LOOPS in self.features, "FUSED_LOADS needs HARDWARE_LOOPS")
        for unit in self.units:
            insist(unit.in_core, f"{unit.name} is not instructions, so it goes in Chip(units=…), or in with_units")
            suits, needed = {
                Insn: (self.is_riscv, "a RISC-V core"),
                Assembly: (self.is_arm, "an Arm core"),
                Intrinsic: (self.isa == "native" and self.vectors is not None, "a native core with vectors"),
            }[type(unit.transport)]
            insist(suits, f"unit {unit.name} needs {needed}, not {self.isa}")
        object.__setattr__(self, "units", tuple(self.units))
        object.__setattr__(self, "features", tuple(f for f in Feature if f in self.features))
        object.__setattr__(self, "commands", tuple(command for unit in self.units for command in unit.commands))
        for a, b in itertools.combinations(self.commands, 2):
            both = f"{a.name} ({a.origin}) and {b.name} ({b.origin})"
            insist(a.name.replace(".", "_") != b.name.replace(".", "_"), f"{both} have one name: rename one")
            collide = a.encoding is not None and b.encoding is not None and a.encoding.collides_with(b.encoding)
            insist(not collide, f"{both} have one encoding: change funct3 or funct7")

    @property
    def simulated(self) -> bool:
        return self.isa in (*_RISCV, *_ARM)

    @property
    def is_riscv(self) -> bool:
        return self.isa in _RISCV

    @property
    def is_arm(self) -> bool:
        return self.isa in _ARM

    @property
    def lanes(self) -> int:
        """The 32-bit values in its widest register."""
        return self.vectors.bits // 32 if self.vectors else 1

    @property
    def soft_float(self) -> bool:
        """Whether each operation on floats is a call."""
        return self.simulated and not self.has_extension("f") and not self.isa.endswith("+fp")

    def has_extension(self, letter: str) -> bool:
        return self.is_riscv and letter in self.isa.removeprefix("rv32").partition("_")[0]

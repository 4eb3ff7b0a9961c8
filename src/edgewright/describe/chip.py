"""Cores, memories and the chip that holds them."""

import enum
import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, astuple, dataclass, field, replace

from edgewright.describe.units import Command, Insn, Intrinsic, Unit
from edgewright.errors import TargetError

KiB, MiB = 1 << 10, 1 << 20
_MAX_MEMORY = 256 * MiB
_RISCV = ("rv32im", "rv32imc", "rv32imf", "rv32imfc")


class Feature(enum.Enum):
    """What a core offers that is not an array assignment."""

    POST_INCREMENT = "CORE-V loads and stores that advance their pointer, or take a register offset"
    HARDWARE_LOOPS = "CORE-V's two levels of loops without overhead"
    MISALIGNED_ACCESS = "words may be loaded and stored at any address"


POST_INCREMENT, HARDWARE_LOOPS, MISALIGNED_ACCESS = Feature


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise TargetError(problem)


def _is_count(value: object, least: int, most: int) -> bool:
    return isinstance(value, int) and least <= value <= most


def _is_amount(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value) and value >= 0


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
    # Stalls, added to the above:
    load_use: int = 1  # the next instruction uses the loaded value
    jump_register: int = 0  # a jump uses the result of the instruction before
    misaligned_access: int = 1  # an access crosses a word boundary
    misaligned_target: int = 0  # a jump or branch lands on a 32-bit instruction that crosses one

    def __post_init__(self) -> None:
        _require(all(_is_count(n, 0, 1000) for n in astuple(self)), "timings are whole cycles, from 0 to 1,000")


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
        _require(all(_is_amount(pj) and pj <= 10_000 for pj in astuple(self)), "energies run from 0 to 10,000 pJ")


@dataclass(frozen=True)
class Vectors:
    """A native core's vector registers. `extensions` are the C compiler's names for what they need."""

    bits: int
    registers: int
    extensions: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _require(self.bits in (128, 256, 512), f"vectors have 128, 256 or 512 bits, not {self.bits!r}")
        _require(_is_count(self.registers, 8, 32), "there are 8 to 32 vector registers")
        _require(
            all(re.fullmatch(r"[a-z0-9.]+", name) for name in self.extensions), "an extension is a name such as avx2"
        )


@dataclass(frozen=True)
class Core:
    """`isa` is a RISC-V base, which is simulated; `native`, this machine; or `c99`, any machine with a C compiler."""

    isa: str
    _: KW_ONLY
    units: Sequence[Unit] = ()
    features: Sequence[Feature] = ()
    cycles: Timing = Timing()
    energy: Energy = Energy()
    vectors: Vectors | None = None
    commands: tuple[Command, ...] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        known = (*_RISCV, "native", "c99")
        _require(self.isa in known, f"{self.isa!r} is not an instruction set: use one of {', '.join(known)}")
        _require(all(isinstance(unit, Unit) for unit in self.units), "units is a list of Unit objects")
        _require(
            all(isinstance(f, Feature) for f in self.features), f"the features are {', '.join(Feature.__members__)}"
        )
        _require(self.vectors is None or self.isa == "native", "only a native core has vectors")
        _require(self.simulated or set(self.features) <= {MISALIGNED_ACCESS}, "CORE-V features need a RISC-V core")
        for unit in self.units:
            suits = self.simulated if isinstance(unit.transport, Insn) else self.vectors is not None
            needed = "a native core with vectors" if isinstance(unit.transport, Intrinsic) else "a RISC-V core"
            _require(suits, f"unit {unit.name} needs {needed}, not {self.isa}")
        object.__setattr__(self, "units", tuple(self.units))
        object.__setattr__(self, "features", tuple(f for f in Feature if f in self.features))
        object.__setattr__(self, "commands", tuple(command for unit in self.units for command in unit.commands))
        for a, b in itertools.combinations(self.commands, 2):
            both = f"{a.name} ({a.origin}) and {b.name} ({b.origin})"
            _require(a.name.replace(".", "_") != b.name.replace(".", "_"), f"{both} have one name: rename one")
            collide = a.encoding is not None and b.encoding is not None and a.encoding.collides_with(b.encoding)
            _require(not collide, f"{both} have one encoding: change funct3 or funct7")

    @property
    def simulated(self) -> bool:
        return self.isa in _RISCV

    def has_extension(self, letter: str) -> bool:
        return self.simulated and letter in self.isa.removeprefix("rv32")


@dataclass(frozen=True)
class Memory:
    """`host` is its address, `width` its bytes a cycle, and `pj` the energy of a byte loaded or stored."""

    name: str
    size: int
    _: KW_ONLY
    width: int = 4
    pj: float = 1.0
    host: int | None = None
    readonly: bool = False

    def __post_init__(self) -> None:
        _require(
            bool(re.fullmatch(r"[a-z]\w*", self.name, re.ASCII)), f"{self.name!r} cannot name a memory: use a-z, 0-9"
        )
        sized = _is_count(self.size, 256, _MAX_MEMORY)
        _require(sized, f"{self.name} must have 256 to {_MAX_MEMORY:,} bytes, not {self.size!r}")
        _require(
            _is_count(self.width, 1, 1024) and _is_amount(self.pj), f"{self.name} needs a positive width and energy"
        )
        placed = self.host is None or (_is_count(self.host, 0, (1 << 32) - self.size - 1) and self.host % 64 == 0)
        _require(placed, f"{self.name} must lie in 32 bits of address space, at a multiple of 64")

    @property
    def address(self) -> int:
        assert self.host is not None
        return self.host


@dataclass(frozen=True, kw_only=True)
class Chip:
    """One core with a writable memory, and optionally a read-only one for code and constants."""

    cores: Sequence[Core]
    memories: Sequence[Memory] = ()
    mhz: float = 100
    leakage_uw: float = 0.0
    name: str = "chip"

    def __post_init__(self) -> None:
        _require([type(core) for core in self.cores] == [Core], "a chip has exactly one core: cores=[Core(…)]")
        _require(_is_amount(self.mhz) and self.mhz > 0, f"the clock must be a positive number of MHz, not {self.mhz!r}")
        _require(_is_amount(self.leakage_uw), "leakage_uw must not be negative")
        _require(all(isinstance(memory, Memory) for memory in self.memories), "memories is a list of Memory objects")
        kinds = sorted(memory.readonly for memory in self.memories)
        if self.core.simulated:
            _require(
                kinds in ([False], [False, True]),
                "a simulated chip has one writable memory, and may have one read-only",
            )
        placed = tuple(
            replace(memory, host=(position + 1) * _MAX_MEMORY) if memory.host is None else memory
            for position, memory in enumerate(self.memories)
        )
        for a, b in itertools.combinations(placed, 2):
            apart = a.address + a.size <= b.address or b.address + b.size <= a.address
            _require(apart and a.name != b.name, f"{a.name} and {b.name} overlap, or have one name")
        object.__setattr__(self, "cores", tuple(self.cores))
        object.__setattr__(self, "memories", placed)

    @property
    def core(self) -> Core:
        return self.cores[0]

    @property
    def data_memory(self) -> Memory:
        return next(memory for memory in self.memories if not memory.readonly)

    @property
    def code_memory(self) -> Memory:
        return next((memory for memory in self.memories if memory.readonly), self.data_memory)

    def with_units(self, *units: Unit) -> "Chip":
        """This chip, with more instructions on its core."""
        return replace(self, cores=[replace(self.core, units=[*self.core.units, *units])])

"""Units: groups of commands, and the transport by which a program reaches them."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from edgewright.describe.fields import Immediate, Reg
from edgewright.describe.tracing import DESTINATION, trace
from edgewright.errors import TargetError
from edgewright.ir.kernel import Kernel
from edgewright.ir.text import to_lines

Body = TypeVar("Body", bound=Callable[..., object])
Operands = tuple[tuple[str, Reg | Immediate], ...]
Provenance = Literal["estimate", "published", "fitted", "measured"]

REGISTER_POSITIONS = {DESTINATION: 7, "rs1": 15, "rs2": 20}
_CUSTOM_OPCODES = (0x0B, 0x2B, 0x5B, 0x7B)
_IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)


@dataclass(frozen=True)
class Encoding:
    """A word is this instruction when `word & mask == bits`."""

    mask: int
    bits: int

    def collides_with(self, other: "Encoding") -> bool:
        return not (self.bits ^ other.bits) & self.mask & other.mask


@dataclass(frozen=True)
class Insn:
    """RISC-V instructions of R type, in one of the four custom opcodes."""

    opcode: int

    def __post_init__(self) -> None:
        if self.opcode not in _CUSTOM_OPCODES:
            raise TargetError(
                f"the opcode must be a custom one: {', '.join(f'0x{code:02X}' for code in _CUSTOM_OPCODES)}"
            )

    def encode(self, operands: Operands, funct3: int, funct7: int) -> Encoding:
        if funct3 not in range(8) or funct7 not in range(128):
            raise TargetError("funct3 runs from 0 to 7, and funct7 from 0 to 127")
        fixed, taken = self.opcode | funct3 << 12 | funct7 << 25, 0
        for name, operand in operands:
            if isinstance(operand, Reg):
                if name not in REGISTER_POSITIONS:
                    raise TargetError(f"a register operand is named {', '.join(REGISTER_POSITIONS)}, not {name}")
                if operand.bits != 32 or operand.element.real:
                    raise TargetError(f"{name} must be 32 bits of integers, such as Reg(i32) or Reg(i8, 4)")
                mask = 31 << REGISTER_POSITIONS[name]
            elif name in REGISTER_POSITIONS or not 20 <= operand.position <= 32 - operand.element.bits:
                raise TargetError(f"{name} is an immediate, so it needs a name of its own and a place in bits 20 to 31")
            else:
                mask = operand.mask
            if mask & (taken | fixed):
                raise TargetError(f"{name} overlaps another operand, or a set bit of funct7")
            taken |= mask
        return Encoding(~taken & 0xFFFF_FFFF, fixed)


@dataclass(frozen=True)
class Intrinsic:
    """Vector instructions of the host, reached through the functions that `header` declares."""

    header: str
    types: tuple[str, str]  # the C types of a register of integers, and of floats

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w./]+", self.header, re.ASCII) or not all(map(_IDENTIFIER.fullmatch, self.types)):
            raise TargetError(
                'Intrinsic takes a header and two type names: Intrinsic("immintrin.h", ("__m256i", "__m256"))'
            )


@dataclass(frozen=True, repr=False)
class Command:
    """One instruction. `pj` is on top of any instruction's energy; `origin` is its place in the description."""

    name: str
    transport: Insn | Intrinsic
    operands: Operands
    meaning: tuple[Kernel, ...]
    encoding: Encoding | None
    function: str | None
    cycles: int
    pj: float | None
    origin: str = field(compare=False)

    @property
    def registers(self) -> dict[str, Reg]:
        return {name: operand for name, operand in self.operands if isinstance(operand, Reg)}

    @property
    def immediates(self) -> dict[str, Immediate]:
        return {name: operand for name, operand in self.operands if isinstance(operand, Immediate)}

    def __repr__(self) -> str:
        parts = self.name, self.transport, self.operands, self.encoding, self.function, self.cycles, self.pj
        return f"Command{(*parts, to_lines(self.meaning))}"


@dataclass(eq=False)
class Unit:
    """Commands that share a transport. `costs` says where their cycles and energies come from."""

    name: str
    transport: Insn | Intrinsic
    costs: Provenance = "estimate"
    commands: list[Command] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        if not isinstance(self.transport, Insn | Intrinsic):
            raise TargetError('a unit needs a transport, as in Unit("xdot", Insn(opcode=0x0B))')
        if self.costs not in ("estimate", "published", "fitted", "measured"):
            raise TargetError(f"costs is 'estimate', 'published', 'fitted' or 'measured', not {self.costs!r}")

    def command(
        self, *, name: str | None = None, funct3: int = 0, funct7: int = 0, function: str | None = None
    ) -> Callable[[Body], Body]:
        """Describe an instruction by a function whose parameters are its operands.

        `funct3` and `funct7` place an `Insn`. `function` names an `Intrinsic`; it takes the operands in order.
        """

        def define(body: Body) -> Body:
            title, operands = name or body.__name__, _operands(body)
            if not re.fullmatch(r"[A-Za-z][\w.]*", title, re.ASCII):
                raise TargetError(
                    f"{title!r} cannot name a command: pass name=, with letters, digits, dots and underscores"
                )
            encoding = self.transport.encode(operands, funct3, funct7) if isinstance(self.transport, Insn) else None
            if encoding is None and not _IDENTIFIER.fullmatch(function or ""):
                raise TargetError(f"{title} is an intrinsic, so it needs function=, the name of its C function")
            traced = trace(body, dict(operands))
            pj = None if traced.pj is None else traced.pj * traced.points
            origin = f"{body.__code__.co_filename.rpartition('/')[2]}:{body.__code__.co_firstlineno}"
            meaning = tuple(traced.kernels)
            self.commands.append(
                Command(title, self.transport, operands, meaning, encoding, function, traced.cycles, pj, origin)
            )
            return body

        return define


def _operands(body: Callable[..., object]) -> Operands:
    operands = []
    for name, parameter in inspect.signature(body).parameters.items():
        if isinstance(parameter.annotation, str):
            raise TargetError("annotations must be values: remove `from __future__ import annotations`")
        if isinstance(parameter.annotation, Reg | Immediate):
            operands.append((name, parameter.annotation))
        elif parameter.default is parameter.empty:
            raise TargetError(f"say what {name} is: a register such as Reg(i32), or an immediate such as u(5) @ 20")
    if not isinstance(dict(operands).get(DESTINATION), Reg):
        raise TargetError(f"a command needs a register named {DESTINATION} for its result")
    return tuple(operands)

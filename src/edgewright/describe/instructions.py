"""Commands that are instructions of a core: they work on registers."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

from edgewright.describe.checks import insist
from edgewright.describe.fields import Encoding, Field, Operands, Reg
from edgewright.describe.symbols import Symbol, Value, unwrap
from edgewright.describe.tracing import current, field_value, stored, tracing
from edgewright.ir.kernel import Kernel, assign
from edgewright.ir.scalar import ONE, ZERO, Expr, lift
from edgewright.ir.tensors import Tensor
from edgewright.ir.text import to_lines
from edgewright.ir.traverse import walk

DESTINATION = "rd"
IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_REGISTER_POSITIONS = {DESTINATION: 7, "rs1": 15, "rs2": 20}
_CUSTOM_OPCODES = (0x0B, 0x2B, 0x5B, 0x7B)
_IMMEDIATE_BITS = 12  # each of their values is tried as a pattern


@dataclass(frozen=True)
class Insn:
    """RISC-V instructions of R type, in one of the four custom opcodes."""

    opcode: int

    def __post_init__(self) -> None:
        listed = ", ".join(f"0x{code:02X}" for code in _CUSTOM_OPCODES)
        insist(self.opcode in _CUSTOM_OPCODES, f"the opcode must be a custom one: {listed}")


def encode(insn: Insn, operands: Operands, funct3: int, funct7: int) -> Encoding:
    insist(funct3 in range(8) and funct7 in range(128), "funct3 runs from 0 to 7, and funct7 from 0 to 127")
    fixed, taken = insn.opcode | funct3 << 12 | funct7 << 25, 0
    for name, operand in operands:
        if isinstance(operand, Reg):
            named = name in _REGISTER_POSITIONS
            insist(named, f"a register operand is named {', '.join(_REGISTER_POSITIONS)}, not {name}")
            _require_word(name, operand)
            mask = 31 << _REGISTER_POSITIONS[name]
        else:
            placed = name not in _REGISTER_POSITIONS and operand.position in range(20, 33 - operand.element.bits)
            insist(placed, f"{name} is an immediate, so it needs a name of its own and a place in bits 20 to 31")
            insist(not operand.choices, f"{name} cannot be a OneOf: describe one instruction for each value")
            mask = operand.mask
        insist(not mask & (taken | fixed), f"{name} overlaps another operand, or a set bit of funct7")
        taken |= mask
    return Encoding(~taken & 0xFFFF_FFFF, fixed)


@dataclass(frozen=True)
class Assembly:
    """Arm's own instructions, which the assembler knows by name."""


def check_spelling(text: str, operands: Operands) -> None:
    """`text` is one instruction, with each operand's name in braces."""
    single = isinstance(text, str) and re.fullmatch(r"[a-z][\w.]* ([\w ,#+\-*()]|\{\w+\})+", text, re.ASCII)
    insist(single, f'assembly= spells one instruction, as in "usat {{rd}}, #{{n}}, {{rs1}}"; not {text!r}')
    names = [name for name, _ in operands]
    complete = set(re.findall(r"\{(\w+)\}", text)) == set(names)
    insist(complete, f"assembly= must have in braces each of {', '.join(names)}, and nothing else")
    for name, operand in operands:
        if isinstance(operand, Reg):
            insist(name in (*_REGISTER_POSITIONS, "rs3"), f"a register is named rd, rs1, rs2 or rs3, not {name}")
            _require_word(name, operand)
        else:
            bare = operand.position is None and not operand.choices
            insist(bare, f"{name} is an immediate that the assembler places: give it only a type, such as u(5)")
    bits = sum(operand.element.bits for _, operand in operands if isinstance(operand, Field))
    insist(bits <= _IMMEDIATE_BITS, f"an instruction's immediates have at most {_IMMEDIATE_BITS} bits in all")


def _require_word(name: str, operand: Reg) -> None:
    whole = operand.bits == 32 and not operand.element.real
    insist(whole, f"{name} must be 32 bits of integers, such as Reg(i32) or Reg(i8, 4)")


@dataclass(frozen=True)
class Intrinsic:
    """Vector instructions of the host, reached through the functions that `header` declares."""

    header: str
    types: tuple[str, str]  # the C types of a register of integers, and of floats

    def __post_init__(self) -> None:
        insist(
            re.fullmatch(r"[\w./]+", self.header, re.ASCII) and all(map(IDENTIFIER.fullmatch, self.types)),
            'Intrinsic takes a header and two type names: Intrinsic("immintrin.h", ("__m256i", "__m256"))',
        )


@dataclass(frozen=True, repr=False)
class Command:
    """One instruction. `pj` is on top of any instruction's energy; `origin` is its place in the description."""

    name: str
    transport: Insn | Assembly | Intrinsic
    operands: Operands
    meaning: tuple[Kernel, ...]
    encoding: Encoding | None
    function: str | None
    cycles: int
    pj: float | None
    origin: str
    assembly: str | None = None

    @property
    def registers(self) -> dict[str, Reg]:
        return {name: operand for name, operand in self.operands if isinstance(operand, Reg)}

    @property
    def immediates(self) -> dict[str, Field]:
        return {name: operand for name, operand in self.operands if isinstance(operand, Field)}

    def __repr__(self) -> str:
        parts = self.name, self.transport, self.operands, self.encoding, self.function, self.cycles, self.pj
        return f"Command{(*parts, self.assembly, to_lines(self.meaning))}"


class _Register:
    def __init__(self, name: str, reg: Reg) -> None:
        self._tensor = Tensor(name, reg.shape, reg.element)

    def _index(self, index: Value | tuple[Value, ...]) -> tuple[Expr, ...]:
        name, shape = self._tensor.name, self._tensor.shape
        parts = index if isinstance(index, tuple) else (index,)
        takes = len(parts) == len(shape) and all(isinstance(part, Symbol | int) for part in parts)
        insist(takes, f"{name} has shape {shape}, so it takes {len(shape)} integer index(es)")
        positions = tuple(map(lift, unwrap(*parts)))
        for at, extent in zip(positions, shape):
            inside = at.lo >= 0 and at.hi < extent
            insist(inside, f"an index of {name} runs from {at.lo} to {at.hi}, outside 0 to {extent - 1}")
        return positions

    def __getitem__(self, index: Value | tuple[Value, ...]) -> Symbol:
        return Symbol(self._tensor[self._index(index)])

    def __setitem__(self, index: Value | tuple[Value, ...], value: Value) -> None:
        trace, tensor, positions = current("an assignment"), self._tensor, self._index(index)
        insist(tensor.name == DESTINATION, f"an instruction writes only {DESTINATION}, not {tensor.name}")
        result, _ = stored(value, tensor[positions], tensor.element, tensor.name)
        axes = [index for index in trace.extents if any(index in position.free for position in positions)]
        single = result.free.issubset(axes) and all(position.constant for position in positions)
        insist(single, f"each element of {tensor.name} needs one value: fold other axes with Sum or Max")
        trace.kernels.append(assign(axes, tensor, positions, result))


def meaning_of(body: Callable[..., object], operands: Operands) -> tuple[tuple[Kernel, ...], int, float | None]:
    """An instruction's kernels, its cycles, and its energy if it states one."""
    result = isinstance(dict(operands).get(DESTINATION), Reg)
    insist(result, f"a command needs a register named {DESTINATION} for its result")
    with tracing() as trace:
        body(**{n: _Register(n, o) if isinstance(o, Reg) else Symbol(field_value(n, o)) for n, o in operands})
    insist(trace.kernels, f"the command writes nothing: assign to an element of {DESTINATION}, as in rd[0] = …")
    insist(not trace.views and not trace.requirements, "an instruction works on registers: it has no view or require")
    insist(not trace.approximates and trace.percent is None, "approx and percent= are for units on the bus")
    tabled = any(part.op == "read" and part.attr.data for part in walk(*(kernel.value for kernel in trace.kernels)))
    engines = trace.sized or trace.route or trace.engine is not None
    plain = not (tabled or trace.loop or engines or trace.drains) and trace.active is None
    insist(plain, "lookup, steps, engines, drain= and active= are for units on the bus")
    for index, size in trace.extents.items():
        insist(size.op == "const" and size.hi <= 64, "an axis of an instruction has a fixed extent from 1 to 64")
        whole = trace.lanes[index] in (1, size.hi)
        insist(whole, f"an instruction has all {size.hi} lanes; if it takes longer, say so with cost(cycles=…)")
    cycles = ONE if trace.cycles is None else trace.cycles
    plain = cycles.op == "const" and cycles.hi <= 10_000 and trace.setup is ZERO
    insist(plain, "an instruction takes a fixed number of whole cycles, from 1 to 10,000")
    used = set(walk(*(part for kernel in trace.kernels for part in (kernel.value, *kernel.index))))
    points = math.prod(index.extent for index in trace.extents if index in used)
    stated = trace.pj is not None or trace.extra_pj
    return tuple(trace.kernels), cycles.hi, (trace.pj or 0) * points + trace.extra_pj if stated else None

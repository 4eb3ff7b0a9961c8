"""RISC-V code as text, from the instruction table, so that a described instruction shows by its own name.

A compressed instruction is shown as the one that it stands for.
"""

import numpy as np

from edgewright.describe.core import Core
from edgewright.ir.elements import Array, u32
from edgewright.ir.evaluate import evaluate
from edgewright.ir.scalar import ZERO, Expr, axis
from edgewright.ir.tensors import Tensor
from edgewright.ir.traverse import substitute, walk
from edgewright.simulator import rows
from edgewright.simulator.rvv import Shape, vector_rows
from edgewright.simulator.table import instruction_table

_INTEGERS = ["zero", "ra", "sp", "gp", "tp", "t0", "t1", "t2", "s0", "s1", *(f"a{n}" for n in range(8))]
_INTEGERS += [*(f"s{n}" for n in range(2, 12)), *(f"t{n}" for n in range(3, 7))]
_REGISTERS = [*_INTEGERS, *(f"f{n}" for n in range(32)), "zero", *(f"n{n}" for n in range(6))]
_SPELLINGS = {"sltui": "sltiu", "fsgnj0": "fsgnj", "fsgnj1": "fsgnjn", "fsgnj2": "fsgnjx"}
_FIELDS = ("rd", "rs1", "rs2", "rs3", "imm")


def _vector(word: int, number: int) -> str:
    operation, operands = vector_rows()[number].operation, []
    for shape, field in (
        (operation.vd, word >> 7 & 31),
        (operation.vs2, word >> 20 & 31),
        (operation.vs1, word >> 15 & 31),
    ):
        plain = {Shape.SCALAR: _REGISTERS[field], Shape.UIMM: str(field), Shape.SIMM: str((field ^ 16) - 16)}
        operands += [plain.get(shape, f"v{field}")] * (shape is not Shape.NONE)
    name = operation.name.replace("_", ".")
    if operation.category == "memory":
        name += str({0: 8, 5: 16, 6: 32}[word >> 12 & 7])
        operands = [operands[0], f"({operands[-1]})", *operands[1:-1]]
    elif operation.accumulates:
        operands[1:] = operands[:0:-1]
    return f"{name} {', '.join(operands + ['v0.t'] * (not word >> 25 & 1))}"


def _memory(operation: rows.Operation, named: dict[str, str]) -> list[str]:
    moving = operation.address if operation.new_base is None else operation.new_base
    assert moving is not None
    step = next((named[part.name] for part in walk(moving) if part.op == "var" and part.name != "rs1"), "4")
    place = [f"{step}({named['rs1']})"] if operation.new_base is None else [f"({named['rs1']})", step]
    return [named["rd" if operation.load else "rs2"], *place]


def _text(row: rows.Row, fields: dict[str, int], word: int, address: int, core: Core) -> str:
    operation, name = row.operation, row.operation.name
    if name.startswith("vector_"):
        return _vector(word, fields["imm"] >> 22)
    named = {key: str(value) if key == "imm" else _REGISTERS[value] for key, value in fields.items()}
    meaning = (operation.result, operation.condition, operation.target)
    read = {part.name for part in walk(*(expr for expr in meaning if expr is not None)) if part.op == "var"}
    if operation.effect:
        read = {key for key in _FIELDS if getattr(row, key) is not ZERO} - (
            {"imm"} if "ROUNDED" in operation.effect else set()
        )
    elif name.startswith("described_"):
        read -= {"rs3"}  # the old value of rd
    operands = [named[key] for key in _FIELDS if key in read or (key == "rd" and operation.result is not None)]
    if operation.added is not None:
        refill = [named["rd"], f"({named['rs1']})"] * (operation.load is not None)
        operands = [_REGISTERS[fields["imm"]], named["rs2"], named["rs3"], *refill]
    elif operation.address is not None:
        operands = _memory(operation, named)
    elif "pc" in read and operation.target is not None:
        operands[-1] = f"0x{address + fields['imm']:x}"
    elif name in ("lui", "auipc"):
        operands[-1] = f"0x{fields['imm'] >> 12 & 0xFFFFF:x}"
    elif name in ("slli", "srli", "srai"):
        operands[-1] = str(fields["imm"] & 31)
    described = {f"described_{command.name.replace('.', '_')}": command.name for command in core.commands}
    stem, twin, _ = name.partition("_fused")
    name = described[stem] + ".fused" * bool(twin) if stem in described else _SPELLINGS.get(name, name)
    name = name.removesuffix("_step").removesuffix("_indexed").replace("_", ".") if stem not in described else name
    if name in ("lw", "sw", "addi") and max(fields["rd"], fields["rs1"], fields["rs2"]) >= rows.FLOAT_REGISTERS:
        name, operands = ("fmv", operands[:2]) if name == "addi" else (f"f{name}", operands)
    return f"{name} {', '.join(operands)}".rstrip()


def disassemble(core: Core, code: bytes, start: int) -> dict[int, str]:
    """By address."""
    addresses, found, offset = [], [], 0
    while offset < len(code):
        size = 4 if code[offset] & 3 == 3 else 2
        addresses.append(start + offset)
        found.append(int.from_bytes(code[offset : offset + size], "little"))
        offset += size
    words, lines = np.array(found, np.int64), {at: f".word 0x{word:x}" for at, word in zip(addresses, found)}
    left = np.ones(words.size, np.bool_)

    def values(field: Expr, among: Array) -> Array:
        index = axis("n", among.size)
        taken = Tensor("words", (among.size,), u32)[index]
        return evaluate(substitute(field, {rows.word: taken}), [index], {"words": words[among]})

    for row in instruction_table(core):
        if (taken := np.flatnonzero(left & (words & row.encoding.mask == row.encoding.bits))).size:
            left[taken] = False
            columns = [values(getattr(row, key), taken).tolist() for key in (*_FIELDS, "reserved")]
            for number, *fields, reserved in zip(taken, *columns):
                if not reserved:
                    at = addresses[number]
                    lines[at] = _text(row, dict(zip(_FIELDS, fields)), found[number], at, core)
    return lines

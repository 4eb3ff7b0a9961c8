"""A core's instruction table: the standard rows, and one for each command of its description."""

import itertools
from collections.abc import Collection, Iterator
from dataclasses import replace

from edgewright.analysis.dots import has_twin
from edgewright.analysis.meaning import inputs_of, lanes_of
from edgewright.describe.core import (
    FUSED_BANKS,
    FUSED_LOADS,
    FUSED_OPCODE,
    HARDWARE_LOOPS,
    POST_INCREMENT,
    Core,
    fused_control,
)
from edgewright.describe.fields import Encoding
from edgewright.describe.instructions import DESTINATION, Command
from edgewright.describe.tracing import field_value
from edgewright.errors import TargetError
from edgewright.ir.elements import i32
from edgewright.ir.scalar import ZERO, Expr, wrap
from edgewright.ir.tensors import place_of
from edgewright.ir.traverse import rewrite, substitute, total, walk
from edgewright.simulator import corev, riscv, rvv
from edgewright.simulator.rows import (
    FUSED_REGISTERS,
    RD,
    RS1,
    RS2,
    Operation,
    Row,
    bits,
    imm,
    loaded,
    old_total,
    rs1,
    rs2,
    rs3,
    word,
)

OPERANDS = "rs1", "rs2", DESTINATION


def result_of(command: Command) -> Expr:
    """The old value of rd arrives as rs3, and the immediates as the top 12 bits of the word."""
    words = dict(zip(OPERANDS, (rs1, rs2, rs3)))
    fields = {field_value(n, at): wrap(at.element, imm >> (at.bit - 20)) for n, at in command.immediates.items()}

    def from_word(expr: Expr) -> Expr:
        if expr.op != "read":
            return expr
        tensor, position = place_of(expr)
        return wrap(tensor.element, words[tensor.name] >> position * tensor.element.bits)

    width = command.registers[DESTINATION].element.bits
    lanes = [rewrite(lane, fields.get, from_word) & (1 << width) - 1 for lane in lanes_of(command)]
    return total(lane << number * width for number, lane in enumerate(lanes))


def _described(command: Command, outside: bool = False) -> Row:
    """One that is computed `outside` hands over its whole word, and is told its result and its cycles."""
    assert command.encoding is not None
    result = result_of(command)
    multiplies = any(e.op == "mul" and not any(a.op == "const" for a in e.args) for e in walk(result))
    name = f"described_{command.name.replace('.', '_')}"
    operation = Operation(name, "multiply" if multiplies else "alu", command.cycles, command.pj, result=result)
    first, second, third = (at if name in inputs_of(command) else ZERO for name, at in zip(OPERANDS, (RS1, RS2, RD)))
    if outside:
        operation = replace(operation, cycles=1, result=None, effect="EXECUTE_OUTSIDE()")
    return Row(command.encoding, operation, RD, first, second, third, imm=wrap(i32, word) if outside else bits(31, 20))


def _twins(command: Command, core: Core) -> Iterator[Row]:
    """With no refill, and with one of either factor."""
    plain = _described(command)
    assert plain.operation.result is not None
    encoding = plain.encoding.bits & ~127 | FUSED_OPCODE
    registers = FUSED_REGISTERS + bits(20, 20), FUSED_REGISTERS + FUSED_BANKS[0] + bits(22, 21)
    added = substitute(plain.operation.result, {rs1: rs2, rs2: rs3, rs3: old_total})
    for refilled in None, 0, 1:
        operation = replace(plain.operation, name=f"{plain.operation.name}_fused{refilled}", result=None, added=added)
        if refilled is not None:
            pj = (core.energy.multiply if command.pj is None else command.pj) + core.energy.memory
            operation = replace(operation, pj=pj, address=rs1, load=i32, new_base=rs1 + 4, result=loaded)
        control = Encoding(plain.encoding.mask | 3 << 23, encoding | fused_control(0, 0, refilled) << 20)
        written, pointer = (ZERO, ZERO) if refilled is None else (registers[refilled], RS1)
        yield Row(control, operation, written, pointer, *registers, imm=RD)


def instruction_table(core: Core, outside: Collection[str] = ()) -> list[Row]:
    """The instructions of the units that are named `outside` are computed there."""
    rows = [*riscv.base(core.cycles), *riscv.multiplication(core.cycles)]
    known = {row.operation.name: row.operation for row in rows}
    rows += riscv.floats(core.cycles, known) if core.has_extension("f") else []
    rows += riscv.compressed(known, core.has_extension("f")) if core.has_extension("c") else []
    rows += corev.post_increment() if POST_INCREMENT in core.features else []
    rows += corev.hardware_loops() if HARDWARE_LOOPS in core.features else []
    rows = [*rvv.vectors(), *rows] if core.vectors else rows
    for command in filter(has_twin, core.commands if FUSED_LOADS in core.features else ()):
        twins = list(_twins(command, core))
        if any(twins[0].encoding.collides_with(row.encoding) for row in rows):
            raise TargetError(
                f"{command.name} ({command.origin}) has another's funct3 and funct7, which its twin needs"
            )
        rows += twins
    for command, taken in itertools.product(core.commands, rows):
        if command.encoding is not None and command.encoding.collides_with(taken.encoding):
            other = taken.operation.name.replace("_", ".", 1)
            raise TargetError(
                f"{command.name} ({command.origin}) has the encoding of {other}: change its opcode, funct3 or funct7"
            )
    return [*rows, *(_described(command, unit.name in outside) for unit in core.units for command in unit.commands)]

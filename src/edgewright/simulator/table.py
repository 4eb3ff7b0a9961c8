"""A core's instruction table: the standard rows, and one for each command of its description."""

import itertools
from collections.abc import Iterator
from functools import reduce as fold

from edgewright.analysis.instructions import inputs_of
from edgewright.describe.chip import HARDWARE_LOOPS, POST_INCREMENT, Core
from edgewright.describe.tracing import DESTINATION, immediate
from edgewright.describe.units import Command
from edgewright.errors import TargetError
from edgewright.ir.elements import i32
from edgewright.ir.scalar import ZERO, Expr, apply, reduce_axes, reduce_terms, wrap
from edgewright.ir.tensors import index_of
from edgewright.ir.traverse import rewrite, substitute, walk
from edgewright.simulator import corev, riscv
from edgewright.simulator.rows import RD, RS1, RS2, Operation, Row, bits, imm, rs1, rs2, rs3


def _points(axes: tuple[Expr, ...]) -> Iterator[dict[Expr, int]]:
    return (dict(zip(axes, point)) for point in itertools.product(*(range(index.extent) for index in axes)))


def _on_words(expr: Expr, registers: dict[str, Expr]) -> Expr:
    """Unroll reductions, and take each element out of its register."""

    def visit(part: Expr) -> Expr | None:
        if part.op == "reduce":
            (term,) = reduce_terms(part)
            terms = [rewrite(substitute(term, point), visit) for point in _points(reduce_axes(part))]
            return fold(lambda a, b: apply("add" if part.attr.kind == "sum" else part.attr.kind, a, b), terms)
        if part.op == "read":
            position = rewrite(part.attr.offset(index_of(part)), visit) * part.attr.element.bits
            return wrap(part.attr.element, registers[part.attr.name] >> position)
        return None

    return rewrite(expr, visit)


def _described(command: Command) -> Row:
    """The old value of rd arrives as rs3, and the immediates as the top 12 bits of the word."""
    assert command.encoding is not None
    values = {
        immediate(n, field): wrap(field.element, imm >> (field.position - 20))
        for n, field in command.immediates.items()
    }
    width = command.registers[DESTINATION].element.bits
    lanes = [(rs3 >> at) & ((1 << width) - 1) for at in range(0, 32, width)]
    result = rs3
    for kernel in command.meaning:
        registers = {"rs1": rs1, "rs2": rs2, DESTINATION: result}
        for point in _points(kernel.axes):
            value = _on_words(substitute(kernel.value, {**point, **values}), registers)
            lanes[substitute(kernel.output.offset(kernel.index), point).lo] = value & ((1 << width) - 1)
        result = wrap(i32, sum((lane << (number * width) for number, lane in enumerate(lanes)), ZERO))
    multiplies = any(e.op == "mul" and not any(a.op == "const" for a in e.args) for e in walk(result))
    name = f"described_{command.name.replace('.', '_')}"
    operation = Operation(name, "multiply" if multiplies else "alu", command.cycles, command.pj, result=result)
    used = inputs_of(command)
    sources = (
        field if register in used else ZERO for register, field in (("rs1", RS1), ("rs2", RS2), (DESTINATION, RD))
    )
    return Row(command.encoding, operation, RD, *sources, imm=bits(31, 20))  # type: ignore[misc]


def instruction_table(core: Core) -> list[Row]:
    rows = [*riscv.base(core.cycles), *riscv.multiplication(core.cycles)]
    known = {row.operation.name: row.operation for row in rows}
    rows += riscv.floats(core.cycles, known) if core.has_extension("f") else []
    rows += riscv.compressed(known, core.has_extension("f")) if core.has_extension("c") else []
    rows += corev.post_increment() if POST_INCREMENT in core.features else []
    rows += corev.hardware_loops() if HARDWARE_LOOPS in core.features else []
    for command, taken in itertools.product(core.commands, rows):
        if command.encoding is not None and command.encoding.collides_with(taken.encoding):
            other = taken.operation.name.replace("_", ".", 1)
            raise TargetError(
                f"{command.name} ({command.origin}) has the encoding of {other}: change its opcode, funct3 or funct7"
            )
    return [*rows, *map(_described, core.commands)]

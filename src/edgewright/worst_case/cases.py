"""The explorer's case for each row of the instruction table: exact on known operands, and on intervals otherwise."""

from edgewright.codegen.prelude import Prelude
from edgewright.describe.core import Core
from edgewright.ir.elements import i64
from edgewright.ir.scalar import Expr, equal
from edgewright.ir.traverse import walk
from edgewright.simulator.generate import kinds_of
from edgewright.simulator.printing import Lines
from edgewright.simulator.rows import Operation, imm, next_pc, pc, rs1, rs2, unsigned
from edgewright.simulator.table import instruction_table

_ALWAYS_KNOWN = imm, pc, next_pc
_RELATIONS = {
    equal(rs1, rs2): "EQUAL", 1 - equal(rs1, rs2): "UNEQUAL", rs1 < rs2: "LESS", rs1 >= rs2: "NOT_LESS",
    unsigned(rs1) < unsigned(rs2): "BELOW", unsigned(rs1) >= unsigned(rs2): "NOT_BELOW",
}  # fmt: skip
# The primitives that ranges.h has, with the attribute that it assumes.
_PLAIN = "add", "sub", "mul", "min", "max", "shl", "and", "or", "xor", "lt", "le", "eq", "where", "clz"
_PRIMITIVES = {("shift", "floor"), ("divide", "zero"), *((name, None) for name in _PLAIN)}
_SETTINGS, _REDEFINED = ("LOOP_", "VECTOR_SET"), ("VECTOR", "CSR", "HALT")


def _fits(expr: Expr) -> bool:
    return not expr.real and i64.lo < expr.lo and expr.hi < i64.hi


def _is_followed(expr: Expr) -> bool:
    """Any other node is given the bounds that hold for all operands."""
    if not all(map(_fits, (expr, *expr.args))) or (expr.op in ("shl", "shift") and expr.args[1].hi > 62):
        return False
    return expr.attr.bits < 64 if expr.op == "wrap" else (expr.op, expr.attr) in _PRIMITIVES


def _on_intervals(root: Expr, into: str) -> list[str]:
    if not _fits(root):
        return [f"{into} = ANYTHING;"]
    names, lines = dict[Expr, str](), []
    for expr in walk(root, enter=_is_followed):
        if expr.op == "var":
            text = f"range_of({f'exactly({expr.name})' if expr in _ALWAYS_KNOWN else f'any_{expr.name}'})"
        elif not _is_followed(expr):
            text = f"{{{expr.lo}ll, {expr.hi}ll}}"
        elif expr.op == "wrap":
            text = f"wrapped({names[expr.args[0]]}, {expr.attr.lo}ll, {expr.attr.hi}ll)"
        else:
            operands = ", ".join(names[arg] for arg in expr.args)
            text = f"within(range_{expr.op}({operands}), {expr.lo}ll, {expr.hi}ll)"
        names[expr] = f"range{len(names)}"
        lines.append(f"const Range {names[expr]} = {text};")
    return [*lines, f"{into} = value_of({names[root]});"]


def _assignment(into: str, expr: Expr, prelude: Prelude) -> str:
    operands = [e.name for e in walk(expr) if e.op == "var" and e not in _ALWAYS_KNOWN]
    known, exact = " && ".join(f"is_exact(any_{name})" for name in operands) or "1", Lines(prelude)
    exact.append(f"{into} = exactly({exact.value(expr)});")
    return f"if ({known}) {{ {' '.join(exact)} }} else {{ {' '.join(_on_intervals(expr, into))} }}"


def _effect(text: str) -> str:
    if text.startswith(_SETTINGS):
        return f"MUST_KNOW({text});"
    return f"{text};" if text.startswith(_REDEFINED) else f"IF_KNOWN({text});"


def _case(operation: Operation, prelude: Prelude) -> str:
    """In the order of the simulator's handlers."""
    lines = ["Value found;"]

    def assign(into: str, expr: Expr) -> None:
        lines.append(_assignment(into, expr, prelude))

    if operation.extra_cycles is not None:
        assign("found", operation.extra_cycles)
        lines.append("p->cycles += found.hi;")
    if operation.address is not None:
        element = operation.load or operation.store
        assert element is not None
        assign("found", operation.address)
        access = f"{element.bits // 8}, {int(element.signed)}, {int(operation.store is not None)}"
        lines.append(f"Value any_loaded = any_rs2; TRY(access(e, p, found, {access}, &any_loaded));")
        lines.append("const int32_t loaded = any_loaded.lo;")
    if operation.new_base is not None:
        assign("found", operation.new_base)
        lines.append("if (op->rs1) p->x[op->rs1] = found;")
    if operation.result is not None:
        assign("p->x[op->rd]", operation.result)
    if operation.added is not None:
        lines.append("const Value any_total = p->x[imm]; const int32_t total = any_total.lo;")
        assign("found", operation.added)
        lines.append("if (imm) p->x[imm] = found;")
    lines += [_effect(operation.effect)] if operation.effect else []
    if operation.target is None:
        return " ".join([*lines, "break;"])
    assign("found", operation.target)
    if operation.condition is None:
        return " ".join([*lines, "return jump(e, p, found);"])
    return " ".join([*lines, f"return branch(e, p, {_RELATIONS[operation.condition]}, found);"])


def cases_source(core: Core, prelude: Prelude) -> str:
    labels: dict[Operation, list[str]] = {}
    for number, operation in enumerate(kinds_of(instruction_table(core)).values()):
        labels.setdefault(operation, []).append(f"case FIRST_KIND + {number}:")
    return "\n".join(f"{' '.join(own)} {{ {_case(operation, prelude)} }}" for operation, own in labels.items())

"""CORE-V hardware loops. No C compiler forms them, so the whole loop is one block of assembly."""

from collections.abc import Sequence

from edgewright.analysis.meaning import inputs_of
from edgewright.codegen.expressions import ExpressionPrinter
from edgewright.codegen.fused_loads import Line, LoopText, fused_loop
from edgewright.codegen.prelude import Prelude, assembly, c_type
from edgewright.describe.core import FUSED_LOADS, POST_INCREMENT
from edgewright.describe.instructions import DESTINATION
from edgewright.ir.loops import Code, For, Let, Update
from edgewright.ir.scalar import Expr
from edgewright.ir.tensors import Tensor, place_of
from edgewright.ir.traverse import Linear

_GCC_OPERANDS = 30  # of one asm statement; one that is read and written counts twice
_LOADS = {"i8": ("lb", 0), "i16": ("lh", 1), "i32": ("lw", 2), "u8": ("lbu", 4), "u16": ("lhu", 5)}


def _registers(body: Sequence[Code]) -> dict[Expr, str]:
    """A temporary for each loaded value, reused as soon as its last reader has run."""
    last_use = {arg: time for time, s in enumerate(body) if isinstance(s, Update) for arg in s.value.args}
    held: dict[Expr, str] = {}
    busy_until: list[int] = []
    for time, statement in enumerate(body):
        if isinstance(statement, Let):
            number = next((n for n, until in enumerate(busy_until) if until < time), len(busy_until))
            busy_until[number : number + 1] = [last_use[statement.local]]
            held[statement.local] = f"r{number}"
    return held


def _with_plain_loads(loop: For, prelude: Prelude) -> tuple[LoopText, list[str]]:
    """Each buffer has one pointer. With post-increment, every load leaves it at the next load's address."""
    held = _registers(loop.body)
    places: dict[Tensor, list[Linear]] = {}
    for load in (statement for statement in loop.body if isinstance(statement, Let)):
        tensor, offset = place_of(load.value)
        places.setdefault(tensor, []).append(Linear.of(offset))
    pointers = {tensor: f"p{number}" for number, tensor in enumerate(places)}
    ahead = {t: [*(p.offset for p in own), own[0].offset + own[0].terms.get(loop.axis, 0)] for t, own in places.items()}
    advancing = POST_INCREMENT in prelude.core.features
    body: list[tuple[str, str]] = []
    for statement in loop.body:
        if isinstance(statement, Let):
            tensor = place_of(statement.value)[0]
            size, here = tensor.element.bits // 8, ahead[tensor].pop(0)
            name, funct3 = _LOADS["i32" if statement.value.op == "word" else tensor.element.name]
            target, pointer = f"%[{held[statement.local]}]", f"%[{pointers[tensor]}]"
            if advancing:
                body.append(
                    (f".insn i 0x0b, {funct3}, {target}, {pointer}, {(ahead[tensor][0] - here) * size}", f"cv.{name}")
                )
            else:
                body.append((f"{name} {target}, {(here - places[tensor][0].offset) * size}({pointer})", name))
        else:
            assert isinstance(statement, Update)
            command = prelude.commands[statement.value.name]
            operands = {
                name: f"%[{held.get(arg, arg.name)}]" for name, arg in zip(inputs_of(command), statement.value.args)
            }
            body.append((assembly(command, {**operands, DESTINATION: f"%[{statement.local.name}]"}, ()), command.name))
    for tensor, pointer in pointers.items() if not advancing else ():
        step = (ahead[tensor][0] - places[tensor][0].offset) * tensor.element.bits // 8
        body.append((f"addi %[{pointer}], %[{pointer}], {step}", "addi"))
    starts = {
        pointers[t]: (t, own[0].part(lambda term: term is not loop.axis, own[0].offset)) for t, own in places.items()
    }
    return LoopText([], body, [], starts), sorted(set(held.values()))


def hardware_loop(loop: For, printer: ExpressionPrinter) -> list[str]:
    prelude = printer.prelude
    fused = fused_loop(loop, prelude.commands) if FUSED_LOADS in prelude.core.features else None
    text, temporaries = (fused, ["r0"]) if fused else _with_plain_loads(loop, prelude)
    pointers, turns = text.pointers, loop.axis.extent - bool(text.after)
    prelude.used.update(statement.value.name for statement in loop.body if isinstance(statement, Update))

    def quoted(lines: Sequence[Line]) -> list[str]:
        return [f'    "{spelled}\\n" /* {name} */' for spelled, name in lines]

    totals = dict.fromkeys(statement.local.name for statement in loop.body if isinstance(statement, Update))
    apart = list(totals)[: max(2 * (len(totals) + len(pointers)) + len(temporaries) - _GCC_OPERANDS, 0)]
    kinds = {n: prelude.macro("EW_APART_SUM") if n in apart else '"+r"' for n in (*totals, *pointers)}
    outputs = [f"[{n}] {kind}({n})" for n, kind in kinds.items()] + [f'[{n}] "=&r"({n})' for n in temporaries]
    return [
        "{",
        *(f"  const {c_type(t.element)} *{name} = &{printer.element(t, at)};" for name, (t, at) in pointers.items()),
        f"  int32_t {', '.join(temporaries)};",
        *(f"  EW_SET_APART({n});" for n in apart),
        "  __asm__ volatile(",
        *(f"    EW_START_APART({n})" for n in apart),
        *quoted(text.before),
        f'    "li %[r0], {turns}\\n.balign 4\\n.option push\\n.option norvc\\n"',
        f'    ".insn i 0x2b, 4, x14, %[r0], {len(text.body) + 1}\\n" /* cv.setup */',
        *quoted([*text.body, *text.after]),
        '    ".option pop"',
        *(
            f"    {':' if n == 0 else ' '} {', '.join(outputs[n : n + 4])}{',' * (n + 4 < len(outputs))}"
            for n in range(0, len(outputs), 4)
        ),
        '    : : "memory");',
        *(f"  EW_REJOIN({n});" for n in apart),
        "}",
    ]

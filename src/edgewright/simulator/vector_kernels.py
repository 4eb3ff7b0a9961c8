"""The C that follows from the vector rows: a function for each meaning and element width, and a table of the rows."""

from edgewright.codegen.prelude import Prelude, c_type
from edgewright.describe.core import Core
from edgewright.ir.elements import Element, u8
from edgewright.ir.scalar import Kind, clamp, equal, var
from edgewright.simulator.printing import Lines
from edgewright.simulator.rvv import Lane, Pace, Shape, VectorOperation, vector_rows

_WIDTHS = 8, 16, 32
_EIGHTHS = {Shape.WIDE: 16, Shape.WIDE_FIRST: 16, Shape.HALF: 4, Shape.QUARTER: 2}
_FLAGS = "saturates", "accumulates", "carries", "apart", "stores"


def _elements(operation: VectorOperation, sew: int) -> list[Element] | None:
    """Of the result, a and b, if all exist. A mask's bits come a byte each, or eight to a byte for logic."""
    shapes = operation.vd, operation.vs2, operation.vs1
    widths = [8 if shape is Shape.MASK else sew * _EIGHTHS.get(shape, 8) // 8 for shape in shapes]
    if operation.meaning is None or not set(widths) <= set(_WIDTHS):
        return None
    return [Element(bits, signed=sign == "s") for bits, sign in zip(widths, operation.signs[0] + operation.signs)]


def _kernel(operation: VectorOperation, d: Element, a: Element, b: Element, prelude: Prelude) -> str:
    assert operation.meaning is not None
    c, lines = u8 if operation.carries else d, Lines(prelude)
    third = Kind(0, 1) if operation.carries else Kind(d.lo, d.hi)
    result = operation.meaning(Lane(var("a", Kind(a.lo, a.hi)), var("b", Kind(b.lo, b.hi)), var("c", third), a.bits))
    if operation.saturates:
        exact, result = result, clamp(result, d.lo, d.hi)
        lines.append(f"saturated[i + n] = {lines.value(1 - equal(exact, result))};")
    lines.append(f"result = {lines.value(result)};")
    form = "FOLD" if operation.runner == "fold" else "LANES"
    return f"{form}({', '.join(map(c_type, (d, a, b, c)))}, {' '.join(lines)})"


def vector_sources(core: Core) -> dict[str, str]:
    prelude, rows = Prelude(core), []
    kernels: dict[str, str] = {}
    for operation in (entry.operation for entry in vector_rows()):
        names = []
        for sew in _WIDTHS:
            elements = _elements(operation, sew)
            names.append(name := f"{operation.name}_{elements[2].bits}_{elements[1].bits}" if elements else "0")
            if elements and name not in kernels:
                kernels[name] = _kernel(operation, elements[0], elements[1], elements[2], prelude)
        energy = round(getattr(core.energy, operation.category) * 1000)
        fields = [operation.vd.name, operation.vs2.name, operation.vs1.name, operation.pace.name]
        flags = [flag.upper() for flag in _FLAGS if getattr(operation, flag)]
        flags += ["ACCESSES"] * (operation.category == "memory")
        rows.append(f"{{{{{', '.join(names)}}}, {', '.join(fields)}, {' | '.join(flags) or 0}, {energy}}},")
    enumerations = [f"enum {{ {', '.join(members.__members__)} }};" for members in (Shape, Pace)]
    definitions = (f"KERNEL({name}) {{ {body} }}" for name, body in kernels.items())
    return {
        "vector_names.h": "\n".join([*enumerations, *(f"KERNEL({name});" for name in kernels)]),
        "vector_rows.h": "\n".join(rows),
        "vector_kernels.c": "\n".join([prelude.text(), '#include "vector_kernel.h"', *definitions]),
    }

"""A coarse-grained reconfigurable array beside a plain RV32IMC core: a torus of 32-bit cells.

The torus, the four registers, the output that neighbours read and the port for each column are OpenEdgeCGRA's. The
operations, each in one cycle, the streams of addresses, the configuration words and all energies are our own.
"""

import operator
from typing import Any

from edgewright.describe import Chip, Fabric, Memory, MiB, Mmio, i8, maximum, minimum, where, wrap
from edgewright.targets.rv32imc import chip as single_core


def array(ram: Memory, rows: int, columns: int, contexts: int) -> Fabric:
    bus = Mmio(0x4000_0000, latched=True, depth=2)
    fabric = Fabric("array", bus, memory=ram, rows=rows, columns=columns, registers=4, contexts=contexts, pj=0.3)

    for name in "add", "sub", "and_", "or_", "xor", "lt", "eq":
        fabric.operation(name=name.rstrip("_"), pj=0.1)(getattr(operator, name))
    for function in minimum, maximum, where:
        fabric.operation(pj=0.1)(function)
    fabric.operation(name="shift_left", pj=0.1)(lambda a, n: a << (n & 31))
    fabric.operation(name="shift_right", pj=0.1)(lambda a, n: a >> (n & 31))
    fabric.operation(name="multiply", pj=1.0)(operator.mul)
    fabric.operation(name="multiply_high", pj=1.0)(lambda a, b: a * b >> 32)
    fabric.operation(name="multiply_add", pj=1.1)(lambda a, b, total: total + a * b)

    @fabric.operation(pj=1.2)
    def dot(a: Any, b: Any, total: Any) -> Any:
        return total + sum(wrap(i8, a >> bit) * wrap(i8, b >> bit) for bit in (0, 8, 16, 24))

    return fabric


def chip(rows: int = 4, columns: int = 4, contexts: int = 32, ram: int = 2 * MiB, mhz: float = 200) -> Chip:
    main = Memory("ram", ram, width=4 * columns, pj=0.7, host=0x2000_0000)
    unit = array(main, rows, columns, contexts)
    return Chip(cores=single_core().cores, memories=[main], units=[unit], mhz=mhz, leakage_uw=300)

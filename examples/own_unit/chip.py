"""An engine for dense layers. engine.v is its RTL, engine.c a model in C, and bench.py a cocotb test bench."""

from edgewright.describe import Chip, Mmio, Sum, Unit, axis, cost, i8, i32, u16, wrap
from edgewright.targets import rv32imc


def chip() -> Chip:
    core = rv32imc.chip()
    ram, engine = core.memory("ram"), Unit("engine", Mmio(0x4000_0000, start=0x00, busy=0x04))

    @engine.command()
    def dense(
        x: ram.addr() @ 0x10, w: ram.addr() @ 0x14, y: ram.addr(align=4) @ 0x18,
        rows: u16 @ 0x1C, outputs: u16 @ 0x20, inputs: u16 @ (0x20, 16),
    ):  # fmt: skip
        r, k, d = axis(rows), axis(outputs), axis(inputs, lanes=4)
        X, W = ram.view(i8, x, (rows, inputs)), ram.view(i8, w, (outputs, inputs))
        ram.view(i32, y, (rows, outputs))[r, k] = wrap(i32, Sum(d, X[r, d] * W[k, d]))
        cost(setup=10, pj=0.3)

    return core.with_units(engine)

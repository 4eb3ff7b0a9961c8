"""Custom instructions behind CV-X-IF 1.0. Operands come with the issue, and the third is the old value of rd."""

from collections.abc import Mapping

from amaranth.hdl import Cat, Module, Mux, Signal, Value

from edgewright.analysis.meaning import inputs_of
from edgewright.analysis.widths import widths
from edgewright.describe.instructions import Command
from edgewright.hardware.circuits.logic import Logic, Sharing, any_of, chosen, plain_name, wire
from edgewright.hardware.plans.nests import is_product
from edgewright.ir.scalar import Expr
from edgewright.simulator import rows
from edgewright.simulator.table import OPERANDS

ID_BITS = 4
SIGNALS = {
    "x_issue_valid_i": 1, "x_issue_ready_o": 1, "x_issue_instr_i": 32, "x_issue_id_i": ID_BITS, "x_issue_accept_o": 1,
    "x_issue_writeback_o": 1, "x_issue_register_read_o": 3, "x_register_valid_i": 1, "x_register_ready_o": 1,
    "x_register_rs_i": 96, "x_register_rs_valid_i": 3, "x_commit_valid_i": 1, "x_commit_id_i": ID_BITS,
    "x_commit_kill_i": 1, "x_result_valid_o": 1, "x_result_ready_i": 1, "x_result_id_o": ID_BITS, "x_result_data_o": 32,
    "x_result_rd_o": 5, "x_result_we_o": 1,
}  # fmt: skip


class _Instruction(Logic):
    def __init__(
        self, m: Module, result: Expr, operands: Mapping[Expr, Value], sharing: Sharing, active: Value
    ) -> None:
        super().__init__(m, widths([(result, 32)]), operands)
        self._sharing, self._active = sharing, active

    def _operation(self, expr: Expr) -> Value:
        if not is_product(expr):
            return super()._operation(expr)
        return self._sharing.product(self._active, *map(self, expr.args))


def coprocessor(instructions: Mapping[Command, Expr], pins: Mapping[str, Signal]) -> Module:
    """One instruction is under way at a time, and the next may enter as its result leaves."""
    m, x = Module(), {name[2:-2]: pins[name] for name in SIGNALS}
    word, sharing = x["issue_instr"], Sharing(m)
    operands = {
        own: x["register_rs"].word_select(n, 32).as_signed() for n, own in enumerate((rows.rs1, rows.rs2, rows.rs3))
    }
    operands[rows.imm] = word[20:]
    options = []
    for command, result in instructions.items():
        assert command.encoding is not None
        active = wire(m, plain_name(f"is_{command.name}"), word & command.encoding.mask == command.encoding.bits)
        reading = sum(1 << n for n, name in enumerate(OPERANDS) if name in inputs_of(command))
        options.append(
            (active, reading, command.cycles - 1, _Instruction(m, result, operands, sharing, active)(result))
        )
    sharing.close()
    reads, delay, value = (chosen([(option[0], option[column]) for option in options]) for column in (1, 2, 3))

    held, committed, left = Signal(name="held"), Signal(name="committed"), Signal(delay.shape(), name="left")
    leaves = wire(m, "leaves", x["result_valid"] & x["result_ready"])
    given = x["register_valid"] & (x["register_rs_valid"] & reads == reads)
    m.d.comb += [x[f"issue_{name}"].eq(any_of(option[0] for option in options)) for name in ("accept", "writeback")]
    m.d.comb += x["issue_register_read"].eq(Mux(x["issue_accept"], reads, 0))
    m.d.comb += [x[f"{name}_ready"].eq(~x["issue_accept"] | given & (~held | leaves)) for name in ("issue", "register")]
    issued = wire(m, "issued", x["issue_valid"] & x["issue_ready"])
    enters = wire(m, "enters", issued & x["issue_accept"])

    # A commit covers all older instructions, and a kill all newer ones, whether or not they were accepted here.
    newer, commits, kills = (
        Signal(1 << ID_BITS, name="newer"),
        x["commit_valid"] & ~x["commit_kill"],
        x["commit_valid"] & x["commit_kill"],
    )
    names_issued, names_own = issued & (x["commit_id"] == x["issue_id"]), x["commit_id"] == x["result_id"]
    names_newer = wire(m, "names_newer", ~names_own & (newer.bit_select(x["commit_id"], 1) | names_issued))
    killed = kills & ~names_newer & ~committed
    m.d.sync += [
        newer.eq(Mux(enters, 0, newer | issued << x["issue_id"])),
        held.eq(Mux(enters, ~kills, held & ~leaves & ~killed)),
        committed.eq(Mux(enters, commits & names_issued, committed | commits & (names_own | names_newer))),
        left.eq(Mux(enters, delay, left - (left != 0))),
    ]
    result = Cat(x["result_id"], x["result_rd"], x["result_data"])
    m.d.sync += result.eq(Mux(enters, Cat(x["issue_id"], word[7:12], wire(m, "value", value, 32)), result))
    m.d.comb += [x["result_valid"].eq(held & committed & (left == 0)), x["result_we"].eq(1)]
    return m

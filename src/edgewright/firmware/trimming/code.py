"""A function made ready to follow: its operands looked up, and its blocks sorted into loops."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from edgewright.errors import InputError
from edgewright.firmware.llvm.flow import Flow
from edgewright.firmware.llvm.modules import names_in
from edgewright.firmware.llvm.syntax import Function, Instruction, Typed
from edgewright.firmware.trimming.arithmetic import rule_for
from edgewright.firmware.trimming.constants import Constants
from edgewright.firmware.trimming.values import Value, made_from

RETURN = "the caller"
Operand = str | Value  # a local value's name, or a constant
_UNDERSTOOD = ("load", "store", "call", "alloca", "br", "switch", "ret", "unreachable")


class Op:
    """A call's last operand is what it calls."""

    def __init__(self, own: Instruction, function: Function, constants: Constants, known: set[str]) -> None:
        if own.op in ("indirectbr", "callbr", "invoke") or "blockaddress(" in own.text:
            raise InputError(
                f"{function.line_of(own)} jumps to a computed label, which cannot be followed: use a switch"
            )
        self.own, self.name, self.function = own, own.name, function
        self.kind = own.op if own.op in _UNDERSTOOD and not own.text.startswith(f"{own.op} atomic") else "other"
        self.rule = rule_for(own, constants)
        if (self.kind == "other" and not self.rule) or (self.rule and own.op.endswith(("element", "vector"))):
            operands = [
                Typed("ptr", name) for name in (*(name for name in own.uses if name in known), *names_in(own.text))
            ]
        else:
            operands = [*own.operands, *[Typed("ptr", own.callee or "")] * (own.op == "call")]
        self.operands = [operand_of(part, constants) for part in operands]
        if own.op == "icmp" and own.predicate in ("eq", "ne") and own.operands[1].value == "null":
            self.kind, self.compare, self.rule = "null test", self.rule or made_from, None
        stored = own.type if self.kind == "load" else operands[0].type if self.kind == "store" else None
        self.size = constants.stored_size(stored) if stored else 0
        self.bits = constants.width(stored) if stored else None
        cases = (
            re.findall(r'(i\d+) (\S+), label (%(?:"[^"]*"|[-\w.$]+))', own.text.partition("[")[2])
            if own.op == "switch"
            else ()
        )
        self.cases = {constants.of(Typed(kind, number)): target for kind, number, target in cases}

    @property
    def line(self) -> str:
        return self.function.line_of(self.own)


def operand_of(part: Typed, constants: Constants) -> Operand:
    return part.value if part.value[0] == "%" else constants.of(part)


@dataclass(eq=False)
class Region:
    """A loop, or the whole function. Its `members` are the blocks in no inner loop, and the headers of those."""

    header: str
    blocks: list[str]
    members: list[str] = field(default_factory=list)
    inner: dict[str, Region] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.holds = set(self.blocks).__contains__


class Code:
    def __init__(self, name: str, function: Function, constants: Constants) -> None:
        self.name, self.function, flow = name, function, Flow(function)
        known = {own.name for own in function if own.name} | {own.value for own in function.parameters}
        self.phis = {block: [own for own in function.blocks[block] if own.op == "phi"] for block in flow.order}
        self.ops = {
            block: [Op(own, function, constants, known) for own in function.blocks[block] if own.op != "phi"]
            for block in flow.order
        }
        self.passed: dict[tuple[str, str], list[Operand]] = {}  # to a block's phis, on each edge
        for block, phis in self.phis.items():
            for phi in phis:
                for source, value in {source: value for value, source in phi.incoming}.items():
                    self.passed.setdefault((source, block), []).append(operand_of(Typed(phi.type, value), constants))
        self.is_reducible, self.whole = flow.is_reducible, Region(flow.entry, flow.order)
        self.can_be_inlined = "...)" not in function.header and "byval(" not in function.header
        self.types = {own.name: own.result for own in function if own.name}
        homes = dict.fromkeys(flow.order, self.whole)
        for loop in reversed(flow.loops) if flow.is_reducible else ():
            region = Region(loop.header, [block for block in flow.order if block in loop.blocks])
            homes[loop.header].inner[loop.header] = region
            homes |= dict.fromkeys(loop.blocks, region)
        waiting = [self.whole]
        while waiting:
            region = waiting.pop()
            region.members = [block for block in region.blocks if homes[block] is region or block in region.inner]
            waiting += region.inner.values()

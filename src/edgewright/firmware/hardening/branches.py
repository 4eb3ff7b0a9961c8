"""Removing a secret branch: both of its sides run, and what the wrong one stores is what was there."""

from collections.abc import Callable, Sequence

from edgewright.firmware.hardening.secrets import COPIES, FILLS, Secrets, calls, is_pure
from edgewright.firmware.hardening.writing import Refusal, Writer, replace_each
from edgewright.firmware.llvm.flow import Flow, Loop, prune
from edgewright.firmware.llvm.syntax import Function, Instruction, number_in

_MOST_INSTRUCTIONS = 20_000
_DIVISIONS = ("udiv", "sdiv", "urem", "srem")


class NeedsHelper(Exception):
    """This call must be spelled out first."""


def _guard(function: Function, blocks: Sequence[str], is_on: Callable[[Writer], str]) -> None:
    """Make it harmless to run these blocks when they should not run."""

    def guarded(own: Instruction) -> list[Instruction]:
        write = Writer(function, own)
        if calls(own, (*COPIES[::2], *FILLS, "@memcmp")):
            raise NeedsHelper(own)
        if own.op == "call" and not is_pure(own):
            raise Refusal(
                function,
                own,
                f"a secret decides whether {(own.callee or '').lstrip('@')} runs, and its effects are unknown",
            )
        if own.is_volatile or own.op in ("atomicrmw", "cmpxchg", "unreachable"):
            raise Refusal(
                function, own, "a secret decides whether this volatile access happens, or whether it ends here"
            )
        if own.op == "store":
            value, pointer = own.operands
            old = write(f"load {value.type}, {pointer}, align {own.alignment}")
            kept = write(f"select i1 {is_on(write)}, {value}, {value.type} {old}")
            return write.as_result(f"store {value.type} {kept}, {pointer}, align {own.alignment}")
        if own.op in _DIVISIONS and number_in((divisor := own.operands[1]).value) is None:
            one = write(f"zext i1 {write(f'icmp eq {divisor}, 0')} to {own.type}")
            return write.as_result(f"{own.op} {own.operands[0]}, {write(f'or {divisor}, {one}')}")
        return [own.without_promises()]

    replace_each(function, guarded, blocks)


def _phis(function: Function, block: str) -> list[Instruction]:
    return [own for own in function.blocks[block] if own.op == "phi"]


def _retarget(function: Function, block: str, old: str, new: str) -> None:
    function.blocks[block][-1] = function.blocks[block][-1].renamed({old: new})


def _side(
    function: Function, origin: str, region: Sequence[str], start: str, meeting: str, before: str
) -> tuple[str, str, list[str], list[str]]:
    """A copy of one side, entered from `before`: its first block, its last, all, and its value for each phi."""
    names = {
        old: function.fresh("c")
        for block in region
        for old in (block, *(own.name for own in function.blocks[block]))
        if old
    }
    end = function.fresh("end")

    def from_inside(phi: Instruction, block: str) -> Instruction:
        pairs = [(value, own) for value, own in phi.incoming if own in region or (own == origin and block == start)]
        return phi.with_incoming(pairs).renamed(names | {origin: before})

    for block in region:
        own = function.blocks[block]
        function.blocks[names[block]] = [
            from_inside(line, block) if line.op == "phi" else line.renamed(names | {meeting: end}) for line in own
        ]
    phis = [
        Instruction(function.fresh("side"), from_inside(phi, meeting).text, phi.place)
        for phi in _phis(function, meeting)
    ]
    function.blocks[end] = phis
    return names.get(start, end), end, [names[block] for block in region], [phi.name or "" for phi in phis]


def _flatten(function: Function, block: str, meeting: str, regions: Sequence[Sequence[str]]) -> None:
    branch, before, values = function.blocks[block][-1], block, []
    condition = branch.operands[0].value
    function.blocks[block].pop()
    for holds, start, region in zip((True, False), branch.targets, regions):
        first, end, copied, own = _side(function, block, region, start, meeting, before)
        function.blocks[before].append(Instruction(None, f"br label {first}", branch.place))
        _guard(function, copied, lambda write, holds=holds: condition if holds else write(f"xor i1 {condition}, true"))  # type: ignore[misc]
        before = end
        values.append(own)
    write, changed = Writer(function, branch), {}
    for phi, a, b in zip(_phis(function, meeting), *values):
        value = write(f"select i1 {condition}, {phi.type} {a}, {phi.type} {b}")
        changed[phi] = phi.with_incoming([*(pair for pair in phi.incoming if pair[1] != block), (value, before)])
    write.do(f"br label {meeting}")
    function.blocks[before] += write.lines
    function.blocks[meeting] = [changed.get(own, own) for own in function.blocks[meeting]]


def _defer_exit(function: Function, flow: Flow, loop: Loop, block: str, outside: str) -> None:
    """The loop goes on, without effect, until it comes to another way out. There it takes this one."""
    branch, others = function.blocks[block][-1], [edge for edge in flow.exits(loop) if edge[0] != block]
    if not others:
        raise Refusal(
            function,
            branch,
            "only secrets end this loop, or decide if it runs; give it a public bound, or leave it to the caller",
        )
    entry, left, taken = Writer(function, branch), function.fresh("left"), function.fresh("taken")
    entry("alloca i1", left)
    inside = [own for own in flow.order if own in loop.blocks]
    _guard(function, inside, lambda write: write(f"xor i1 {write(f'load i1, ptr {left}')}, true"))

    write, landing, changed = Writer(function, branch), Writer(function, branch), {}
    gone, leaves = write(f"load i1, ptr {left}"), branch.operands[0].value
    leaves = leaves if branch.targets[0] == outside else write(f"xor i1 {leaves}, true")
    for phi in _phis(function, outside):
        slot, value = entry(f"alloca {phi.type}"), next(value for value, own in phi.incoming if own == block)
        entry.do(f"store {phi.type} zeroinitializer, ptr {slot}")
        old = write(f"load {phi.type}, ptr {slot}")
        write.do(f"store {phi.type} {write(f'select i1 {gone}, {phi.type} {old}, {phi.type} {value}')}, ptr {slot}")
        pairs = [pair for pair in phi.incoming if pair[1] != block]
        changed[phi] = phi.with_incoming([*pairs, (landing(f"load {phi.type}, ptr {slot}"), taken)])
    write.do(f"store i1 {write(f'or i1 {gone}, {leaves}')}, ptr {left}")
    write.do(f"br label {next(own for own in branch.targets if own != outside)}")
    landing.do(f"br label {outside}")
    function.blocks[outside] = [changed.get(own, own) for own in function.blocks[outside]]
    function.blocks[block][-1:], function.blocks[taken] = write.lines, landing.lines

    for source, target in others:
        write, between = Writer(function, branch), function.fresh("after")
        write.do(f"br i1 {write(f'load i1, ptr {left}')}, label {taken}, label {target}")
        function.blocks[between] = write.lines
        _retarget(function, source, target, between)
        function.blocks[target] = [
            own.renamed({source: between}) if own.op == "phi" else own for own in function.blocks[target]
        ]
    for source in (own for own in flow.graph.predecessors(loop.header) if own not in loop.blocks):
        function.blocks[source].insert(-1, Instruction(None, f"store i1 false, ptr {left}", branch.place))
    function.blocks[flow.entry][:0] = entry.lines


def _drop_idle_branches(function: Function) -> None:
    for block in function.blocks.values():
        if len(targets := block[-1].targets) == 2 and targets[0] == targets[1]:
            block[-1], there = Instruction(None, f"br label {targets[0]}", block[-1].place), function.blocks[targets[0]]
            there[:] = [own.with_incoming([*dict.fromkeys(own.incoming)]) if own.op == "phi" else own for own in there]


def remove_a_branch(function: Function, secrets: Secrets) -> bool:
    """Gives whether there was one. Ways out of loops go first, from the inside out; then the last branch."""
    _drop_idle_branches(function)
    flow = Flow(function)
    found = [
        own for own in reversed(flow.order) if (last := function.blocks[own][-1]).op == "br" and secrets.feeds(last)
    ]
    if not found:
        return False
    branch = function.blocks[found[0]][-1]
    if not flow.is_reducible or sum(map(len, function.blocks.values())) > _MOST_INSTRUCTIONS:
        raise Refusal(function, branch, "a goto enters a loop around it, or its sides are too tangled to run both")
    exits = [(loop, a, b) for loop in flow.loops for a, b in flow.exits(loop) if a in found and flow.loop_of(a) == loop]
    if exits:
        _defer_exit(function, flow, *exits[0])
    else:
        loop, meeting = flow.loop_of(block := found[0]), flow.meeting(found[0])
        if meeting is None:
            raise Refusal(function, branch, "the sides of this branch never meet again")
        regions = [flow.between(start, meeting, loop.blocks if loop else flow.order) for start in branch.targets]
        leaving = [(a, b) for a, b in (flow.exits(loop) if loop else ()) if any(a in region for region in regions)]
        if loop and leaving:
            _defer_exit(function, flow, flow.loop_of(leaving[0][0]) or loop, *leaving[0])
        else:
            _flatten(function, block, meeting, regions)
    prune(function)
    return True

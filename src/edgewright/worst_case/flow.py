"""A program's basic blocks, in an order in which every loop's body comes before whatever follows the loop."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from edgewright.describe.core import Core
from edgewright.simulator.generate import kinds_of
from edgewright.simulator.table import instruction_table

_FIRST_KIND, _SINK = 2, 64  # as in machine.c


@dataclass(frozen=True)
class Instruction:
    address: int
    name: str
    rd: int
    sources: tuple[int, int]
    immediate: int
    writes_only_rd: bool
    following: tuple[int, ...]  # the addresses that can come next in the same function, as far as the code shows


@dataclass(frozen=True)
class Loop:
    """The body starts with the head, the only block to which the loop goes back."""

    head: int
    body: tuple["int | Loop", ...]


Blocks = Mapping[int, Sequence[Instruction]]


def _instructions(core: Core, state: Any) -> Iterator[Instruction]:
    operations, at = list(kinds_of(instruction_table(core)).values()), 0
    while at < state.code_size // 2:
        op = state.code[at]
        operation = operations[op.kind - _FIRST_KIND] if op.kind >= _FIRST_KIND else None
        following = [op.pc + 2 * op.size] if operation else []
        if operation and operation.target is not None and op.rd == _SINK:
            following = following if operation.condition is not None else []
            following += [op.pc + op.imm] * (operation.name != "jalr")
        plain = operation is not None and all(
            x is None for x in (operation.new_base, operation.added, operation.effect)
        )
        name = operation.name if operation else ""
        yield Instruction(op.pc, name, op.rd, (op.rs1, op.rs2), op.imm, plain, tuple(following))
        at += op.size


def basic_blocks(core: Core, state: Any) -> Blocks:
    """By address, from the code that a simulated core has decoded."""
    code = list(_instructions(core, state))
    leaders = {code[0].address}
    for instruction, after in itertools.pairwise([*code, code[-1]]):
        if instruction.following != (after.address,):
            leaders |= {after.address, *instruction.following}
    blocks: dict[int, list[Instruction]] = {}
    for instruction in code:
        if instruction.address in leaders:
            block = blocks[instruction.address] = []
        block.append(instruction)
    return blocks


def _components(blocks: Blocks, among: Sequence[int]) -> list[list[int]]:
    """Strongly connected components in topological order, each led by the block at which the search entered it."""
    unseen, found, trail = set(among), [], list[int]()
    lowest: dict[int, int] = {}  # for a block on the trail, the earliest place on it that the block reaches
    for root in among:
        search: list[tuple[int, int, Iterator[int]]] = [(root, -1, iter(()))] * (root in unseen)
        while search:
            block, place, targets = search.pop()
            if place < 0:
                unseen.remove(block)
                place = lowest[block] = len(trail)
                # What is searched last comes first. Early returns should, so that they do not pile up.
                ahead = (to for to in blocks[block][-1].following if to in unseen)
                targets = iter(sorted(ahead, key=lambda to: not blocks[to][-1].following))
                trail.append(block)
            if (target := next((to for to in targets if to in unseen), None)) is not None:
                search += [(block, place, targets), (target, -1, iter(()))]
                continue
            lowest[block] = min([place, *(lowest[to] for to in blocks[block][-1].following if to in lowest)])
            if lowest[block] == place:
                found.append(trail[place:])
                for member in trail[place:]:
                    del lowest[member]
                del trail[place:]
    return found[::-1]


def nested_order(blocks: Blocks, among: Sequence[int]) -> Iterator[int | Loop]:
    """Bourdoncle's weak topological order."""
    for head, *rest in _components(blocks, among):
        if rest or head in blocks[head][-1].following:
            yield Loop(head, (head, *nested_order(blocks, rest)))
        else:
            yield head

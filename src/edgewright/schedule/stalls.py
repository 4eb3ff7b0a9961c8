"""Ordering the statements of a block for an in-order core, so that none waits for a load."""

from collections.abc import Sequence

from edgewright.ir.loops import Code, Let, Update
from edgewright.ir.traverse import walk


def without_stalls(code: Sequence[Code], load_use: int) -> list[Code]:
    """Loads keep their order and so do updates. A load moves up only as far as it must, as it takes a register."""
    loads = [statement for statement in code if isinstance(statement, Let)]
    number = {load.local: position for position, load in enumerate(loads)}
    updates = [statement for statement in code if isinstance(statement, Update)]
    needs = [max((number.get(part, -1) for part in walk(update.value)), default=-1) for update in updates]
    ordered: list[Code] = []
    issued_at: list[int] = []

    def issue_up_to(position: int) -> None:
        for load in loads[len(issued_at) : position + 1]:
            issued_at.append(len(ordered))
            ordered.append(load)

    for position, update in enumerate(updates):
        issue_up_to(max(needs[position : position + load_use + 1]))
        while needs[position] >= 0 and len(ordered) - issued_at[needs[position]] <= load_use:
            if len(issued_at) == len(loads):
                break
            issue_up_to(len(issued_at))
        ordered.append(update)
    return ordered

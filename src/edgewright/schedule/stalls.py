"""Ordering the statements of a block for an in-order core: so that none waits for a load, and few values are live."""

from collections.abc import Sequence

from edgewright.ir.loops import Code, Let, Store, Update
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


def in_short_lives(code: Sequence[Code]) -> list[Code]:
    """In straight code, each sum is begun just before its first update, and stored just after its last."""
    last = {statement.local.name: time for time, statement in enumerate(code) if isinstance(statement, Update)}
    end = max(last.values(), default=0)
    begins = min((time for time, statement in enumerate(code) if isinstance(statement, Update)), default=0)
    later = {s.local.name: s for t, s in enumerate(code) if isinstance(s, Let) and (t > end or s.local.name in last)}

    def locals_of(statement: Let | Update | Store) -> list[str]:
        return [part.name for part in walk(statement.value) if part.op == "var"]

    stores: dict[int, list[Store]] = {}
    for store in (statement for statement in code if isinstance(statement, Store)):
        stores.setdefault(max((last.get(name, begins) for name in locals_of(store)), default=end), []).append(store)
    ordered: list[Code] = []

    def emit(statement: Let | Update | Store) -> None:
        for name in locals_of(statement):
            if name in later:
                emit(later.pop(name))
        ordered.append(statement)

    for time, statement in enumerate(code[: end + 1]):
        assert isinstance(statement, Let | Update)
        if isinstance(statement, Update) or statement.local.name not in last:
            emit(statement)
        for store in stores.get(time, ()):
            emit(store)
    return ordered

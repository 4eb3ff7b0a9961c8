"""Branches, loops and faults."""

from collections.abc import Callable, Sequence

import numpy as np
from xdsl.ir import Block, SSAValue

from edgewright.errors import IllShaped
from edgewright.frontends.algebra.core import Algebra, Tensor, require_same_type, require_size, shape_of, type_of
from edgewright.frontends.algebra.indexing import patched
from edgewright.frontends.algebra.movement import padded, unsqueezed
from edgewright.ir import nn
from edgewright.ir.operators.base import require, require_shape

Side = Callable[[], Sequence[Tensor]]


def _truth(g: Algebra, condition: Tensor) -> Tensor:
    require(type_of(condition) == np.bool_, f"its condition is {type_of(condition).name}, and must be bool")
    return g.reshape(condition, ())


def branch(g: Algebra, condition: Tensor, then: Side, otherwise: Side) -> list[Tensor]:
    """Only the side that is taken runs. One that is ill-shaped becomes a warning, and a fault if it is ever taken.

    Results whose sizes differ along one axis get the larger as their bound.
    """
    condition, name = g.resolved(_truth(g, condition)), next(iter(g.builder.sources), "")
    if not isinstance(condition, SSAValue):
        return list((then if condition else otherwise)())
    blocks, sound, faults = [Block(), Block()], {}, {}
    for block, side, label in zip(blocks, (then, otherwise), ("true", "false")):
        try:
            with g.builder.inside(block):
                sound[block] = list(side())
        except IllShaped as problem:
            faults[block] = f"the {label} side of {name!r} cannot run at these shapes ({problem})"
    if not sound:
        raise IllShaped(" and ".join(faults.values()))
    g.builder.notes += [f"{fault}: a call that takes it returns a fault" for fault in faults.values()]
    require(len({len(results) for results in sound.values()}) == 1, "its sides give different numbers of results")
    ends: dict[Block, list[SSAValue]] = {block: [] for block in sound}
    merges = [_merge(g, dict(zip(sound, column)), ends) for column in zip(*sound.values())]
    sides = [(Block(), faults[block]) if block in faults else (block, ends[block]) for block in blocks]
    for block in faults:
        block.erase(safe_erase=False)
    results = g.builder.add_branch(condition, *sides)
    return [merge(results) for merge in merges]


def _merge(
    g: Algebra, given: dict[Block, Tensor], ends: dict[Block, list[SSAValue]]
) -> Callable[[Sequence[SSAValue]], Tensor]:
    """Adds one result to each side's end. What comes back makes it from the branch's results."""
    first, *others = given.values()
    require_same_type(first, *others)
    if not any(isinstance(x, SSAValue) for x in given.values()) and all(np.array_equal(first, x) for x in others):  # type: ignore[arg-type]
        return lambda _: first
    shapes = [shape_of(x) for x in given.values()]
    varying = {count.axis for x in given.values() if (count := g.count_of(x))}
    varying |= {axis for axis, sizes in enumerate(zip(*shapes)) if len(set(sizes)) > 1}
    alike = len(set(map(len, shapes))) == 1 and len(varying) <= 1
    require(alike, f"its sides give {' and '.join(map(str, shapes))}, and may differ along one axis only")
    room, position = tuple(map(max, zip(*shapes))), len(next(iter(ends.values())))
    scales = {nn.operand_of(x).quant if isinstance(x, SSAValue) else None for x in given.values()}
    for block, x in given.items():
        with g.builder.inside(block):
            whole = g.value(padded(g, g.room_of(x), tuple((0, most - own) for most, own in zip(room, shape_of(x)))))
            ends[block].append(whole if len(scales) == 1 else g.builder.with_quant(whole, None))
            for axis in varying:
                count = g.count_of(x)
                ends[block].append(count.value if count else g.value(np.array(shape_of(x)[axis], np.int32)))
    if not varying:
        return lambda results: results[position]
    return lambda results: g.counted(results[position], min(varying), results[position + 1])


def insist(g: Algebra, condition: Tensor, message: str) -> None:
    """The call ends in a fault unless the condition holds."""
    condition = g.resolved(_truth(g, condition))
    if isinstance(condition, SSAValue):
        g.builder.add_branch(condition, (Block(), ()), (Block(), message))
    else:
        require_shape(bool(condition), message)


def loop(
    g: Algebra,
    going: Tensor,
    initial: Sequence[Tensor],
    body: Callable[[list[Tensor]], tuple[Tensor, Sequence[Tensor]]],
) -> list[Tensor]:
    """While `going`, `body` takes the carried values, and gives whether to go on, and their next values."""
    return _loop(g, going, initial, lambda carried, _: (*body(carried), ()), 0)[0]


def scan(
    g: Algebra,
    steps: int,
    initial: Sequence[Tensor],
    body: Callable[[list[Tensor], Tensor], tuple[Tensor, Sequence[Tensor], Sequence[Tensor]]],
    going: Tensor | None = None,
) -> tuple[list[Tensor], list[Tensor], Tensor]:
    """At most `steps` rounds of `loop`. `body` also takes the round's number, and also gives values to stack.

    The results are the last carried values, the stacks with room for all the steps, and the number of rounds.
    """
    require(0 <= steps < 1 << 31, f"it cannot take {steps:,} steps")

    def counting(carried: list[Tensor], number: Tensor) -> tuple[Tensor, Sequence[Tensor], Sequence[Tensor]]:
        more, following, rows = body(carried, number)
        return g.map("and", _truth(g, more), g.map("less", number, steps - 1)), following, rows

    start = np.array(steps > 0) if going is None else g.map("and", _truth(g, going), steps > 0)
    return _loop(g, start, initial, counting, steps)


def _loop(
    g: Algebra,
    going: Tensor,
    initial: Sequence[Tensor],
    body: Callable[[list[Tensor], Tensor], tuple[Tensor, Sequence[Tensor], Sequence[Tensor]]],
    steps: int,
) -> tuple[list[Tensor], list[Tensor], Tensor]:
    block, entering = Block(), list[SSAValue]()

    def carry(tensor: Tensor) -> Tensor:
        if 0 in shape_of(tensor):
            return tensor
        require(not g.count_of(tensor), "it carries a tensor whose size depends on data")
        entering.append(g.value(tensor))
        return block.insert_arg(entering[-1].type, len(block.args))

    before = [carry(x) for x in (_truth(g, going), np.zeros((), np.int32), *initial)]
    with g.builder.inside(block):
        more, following, rows = body(before[2:], before[1])
        require(len(following) == len(initial), f"it carries {len(initial)} values, and gives {len(following)}")
        after = [_truth(g, more), g.map("add", before[1], 1) if steps else before[1], *following]
        for row in rows:
            require_size(shape := (steps, *shape_of(row)))
            before.append(carry(np.broadcast_to(np.zeros((), type_of(row)), shape)))
            after.append(patched(g, before[-1], unsqueezed(g, row, 0), {0: before[1]}) if steps else before[-1])
        leaving = []
        for old, new in zip(before, after):
            require_same_type(old, new)
            fixed = shape_of(old) == shape_of(new) and not g.count_of(new)
            require(fixed, f"a carried tensor changes from {shape_of(old)} to {shape_of(new)}, and must keep its shape")
            if isinstance(old, SSAValue):
                leaving.append(g.builder.with_quant(g.value(new), nn.operand_of(old).quant))
    finals = iter(g.builder.add_loop(entering, block, leaving))
    _, rounds, *results = (next(finals) if isinstance(old, SSAValue) else old for old in before)
    return results[: len(initial)], results[len(initial) :], rounds

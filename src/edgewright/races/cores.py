"""Between two barriers, no core may touch a byte that another writes.

Tiles are all alike, so the last is moved back over its neighbour. Both then write the same values there, which is let
pass. Addresses that depend on data cannot be judged.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edgewright.analysis.places import Place
from edgewright.ir.elements import Array
from edgewright.ir.evaluate import evaluate
from edgewright.ir.kernel import flat_index
from edgewright.ir.loops import Code, Pointer, Shared, Store, Task, buffers, expressions, statements
from edgewright.ir.scalar import ONE, Expr, axis, lanes_used
from edgewright.ir.tensors import Tensor, guard_of, place_of
from edgewright.ir.traverse import Linear, loads, substitute, walk
from edgewright.races.walking import Race, Scope, located

_MOST_PATTERNS, _MOST_POINTS = 16, 1 << 25
PRIVATE, READ, SPLIT, OVERLAPPING, UNKNOWN = "one each", "read by all", "split", "split, with edges twice", "not judged"


@dataclass(frozen=True)
class _Run:
    """Accesses that move together: `address` plus each of `offsets` is a byte."""

    name: str
    writes: bool
    address: Expr
    condition: Expr
    offsets: tuple[int, ...]


def _accesses(body: Sequence[Code], scope: Scope) -> Iterator[tuple[Tensor, Expr, bool, int, Expr, Scope]]:
    for statement, inner in located(body, scope):
        if isinstance(statement, Store):
            size = 4 if statement.packed else statement.tensor.element.bytes_for(1)
            yield statement.tensor, statement.offset, True, size, ONE, inner
        for load in loads(*expressions(statement)):
            tensor, offset = place_of(load)
            size, guard = (4, ONE) if load.op == "word" else (tensor.element.bytes_for(1), guard_of(load))
            yield tensor, offset, False, size, guard, inner


def _plainly(expr: Expr, scope: Scope) -> Expr:
    lanes = {part: axis("lane", lanes_used(part)) for part in expr.free if part.op == "lane"}
    return scope.spelled(substitute(expr, lanes) if lanes else expr)


def _runs(body: Sequence[Code], scope: Scope, starts: Mapping[Tensor, Expr]) -> list[_Run] | None:
    """Of these tensors. None if data decides any of their addresses."""
    found: dict[tuple[str, bool, Expr, Expr], set[int]] = {}
    for tensor, offset, writes, size, guard, inner in _accesses(body, scope):
        if tensor not in starts:
            continue
        if not offset.plain:
            return None
        place, width = Linear.of(offset), tensor.element.bytes_for(1)
        moving = _plainly(place.part(lambda _: True).expr, inner) * width + starts[tensor]
        condition = inner.condition & (_plainly(guard, inner) if guard.plain else ONE)
        first = place.offset * width
        found.setdefault((tensor.name, writes, moving, condition), set()).update(range(first, first + size))
    return [_Run(*key, tuple(offsets)) for key, offsets in found.items()]


def _turns_to_try(runs: Sequence[_Run], scope: Scope, who: Sequence[Expr]) -> list[dict[Expr, int]] | None:
    """One turn of the outer loops for each way in which the accesses can lie to each other."""
    outer = [
        index for index in scope.loops if any(index in part.free for r in runs for part in (r.address, r.condition))
    ]
    if not outer:
        return [{}]
    known, shape = {*outer, *who}, [index.extent for index in outer]
    parts = [
        Linear.of(run.address).part(lambda term: term.free <= known and bool(term.free & {*outer})) for run in runs
    ]
    moving = [index for index in who if any(index in term.free for part in parts for term in part.terms)]
    rows = np.hstack([evaluate(p.expr, [*outer, *moving]).reshape(math.prod(shape), -1) for p in parts])
    active = np.flatnonzero(evaluate(scope.condition, outer) if scope.condition.free <= {*outer} else np.ones(shape))
    firsts = np.unique(rows[active] - rows[active, :1], axis=0, return_index=True)[1]
    turns = [dict(zip(outer, map(int, np.unravel_index(active[first], shape)))) for first in firsts]
    return turns if len(turns) <= _MOST_PATTERNS else None


def _bytes(run: _Run, turn: Mapping[Expr, int], who: Sequence[Expr], scope: Scope) -> tuple[Array, Array]:
    """Each byte that is touched, and by whom."""
    condition = substitute(run.condition, {scope.condition: 1}) if scope.condition is not ONE else run.condition
    own = (run.address.free | condition.free) - turn.keys() - set(who)
    axes = [*who, *sorted(own, key=lambda index: index.attr)]
    address, number, live = (evaluate(part, axes, bound=turn) for part in (run.address, flat_index(who), condition))
    address, number = address[live != 0], number[live != 0]
    return np.add.outer(address, run.offsets).ravel(), np.repeat(number, len(run.offsets))


def _judge(runs: Sequence[_Run], scope: Scope, who: Sequence[Expr], party: str) -> str:
    outer = set(scope.loops)
    points = sum(math.prod(a.extent for a in {*r.address.free, *who} - outer) * len(r.offsets) for r in runs)
    if points > _MOST_POINTS or (turns := _turns_to_try(runs, scope, who)) is None:
        return UNKNOWN
    verdict = SPLIT
    for turn in turns:
        touched = [(run, *_bytes(run, turn, who, scope)) for run in runs]
        touched = [entry for entry in touched if entry[1].size]
        first = min((int(places.min()) for _, places, _ in touched), default=0)
        size = max((int(places.max()) for _, places, _ in touched), default=0) - first + 1
        least, most = np.full(size, 1 << 30, np.int32), np.full(size, -1, np.int32)
        for _, places, numbers in (entry for entry in touched if entry[0].writes):
            np.minimum.at(least, places - first, numbers.astype(np.int32))
            np.maximum.at(most, places - first, numbers.astype(np.int32))
        for run, places, numbers in touched:
            lowest, highest = least[places - first], most[places - first]
            others = np.where(lowest != numbers, lowest, highest)
            clashes = np.flatnonzero((highest >= 0) & (others != numbers))
            if clashes.size and run.writes and _moved_back(run, who):
                verdict = OVERLAPPING
            elif clashes.size:
                one, other = numbers[clashes[0]], others[clashes[0]]
                verb = "writes" if run.writes else "reads"
                raise Race(
                    f"{party} {one} {verb} a part of {run.name} that {party} {other} writes, with no barrier between"
                )
    return verdict


def _moved_back(run: _Run, who: Sequence[Expr]) -> bool:
    limits = (part for part in walk(run.address) if part.op == "min" and not part.free.isdisjoint(who))
    return run.address.free >= set(who) and any(True for _ in limits)


def sharing_in(part: Task | Shared, scope: Scope, places: Mapping[str, Place]) -> dict[str, str]:
    """How each tensor is shared. Raises `Race`."""
    who: Sequence[Expr]
    if isinstance(part, Task):
        who, party, pointers = [part.core], "core", part.pointers
    else:
        who, party = part.axes, "turn"
        pointers = tuple(Pointer(t, t, spacing=t.nbytes * (t.name in part.private)) for t in buffers(part.body))
    written = {statement.tensor for statement in statements(part.body) if isinstance(statement, Store)}
    found = {p.tensor.name: PRIVATE if p.spacing >= p.tensor.nbytes else READ for p in pointers}
    shared = [p for p in pointers if found[p.tensor.name] == READ and p.buffer.data is None]

    def span(pointer: Pointer) -> tuple[object, int, int]:
        block, offset = places[pointer.buffer.name]
        return block, offset, offset + pointer.buffer.nbytes

    def overlap(one: Pointer, other: Pointer) -> bool:
        (block, start, end), (other_block, other_start, other_end) = span(one), span(other)
        return block == other_block and start < other_end and other_start < end

    groups = dict.fromkeys(tuple(p for p in shared if overlap(p, own)) for own in shared if own.tensor in written)
    for group in groups:
        starts = {p.tensor: span(p)[1] + scope.spelled(p.offset) + flat_index(who) * p.spacing for p in group}
        runs = _runs(part.body, scope, starts)
        verdict = UNKNOWN if runs is None else _judge(runs, scope, who, party)
        found |= dict(zip((p.tensor.name for p in group), itertools.repeat(verdict)))
    return found

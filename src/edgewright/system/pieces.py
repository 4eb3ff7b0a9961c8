"""Cutting a tile into pieces that fit a unit's private memories."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

from edgewright.analysis.ranges import points
from edgewright.ir.scalar import Expr
from edgewright.ir.tensors import index_of, read
from edgewright.ir.traverse import substitute
from edgewright.matching.assignments import divisors
from edgewright.matching.binding import Piece
from edgewright.matching.places import Places
from edgewright.matching.refusal import Refused
from edgewright.matching.roles import Role
from edgewright.system.engines import EngineWork, by_hand, in_one_piece, in_pieces
from edgewright.system.hardware import Hardware
from edgewright.system.paths import Path
from edgewright.system.sketches import Footprint, NoRoom, Sketch
from edgewright.system.tiling import Sizes

GOOD_ENOUGH = 1.5  # times the beats of a unit whose lanes are all busy
_MAX_SHRINKS, _LEAST_SUMS = 4, 32
_PIECE_CYCLES = 100  # about what the driver takes for each


def least_beats(role: Role, terms: int) -> float:
    return terms / math.prod(role.job.lanes[index] for index in role.axes)


def engine_work(path: Path, piece: Piece, grains: Sizes, hardware: Hardware, places: Places) -> EngineWork:
    """The piece's operands are at the doors of the unit's memories. `grains` are its axes' least extents."""
    if path.main.job.function:
        return by_hand(path, piece, grains, hardware, places)
    if _needs_no_pieces(path, piece, hardware):
        return in_one_piece(path, piece, hardware, places)
    sketch = _sketch(path, piece, hardware)
    found: list[tuple[EngineWork, Places]] = []
    refusals: list[Refused] = []
    for options, serial in itertools.product(_families(path.main, piece, grains), (False, True)):
        try:
            found.append(_fitted(path, piece, sketch, options, serial, places))
        except Refused as refusal:
            refusals.append(refusal)
        if found and found[-1][0].beats < GOOD_ENOUGH * least_beats(path.main, points(piece.axes)):
            break
    if not found:
        raise refusals[-1]
    best, own = min(found, key=lambda entry: entry[0].stage.issue + entry[0].stage.cycles)
    places.homes |= own.homes
    return best


def _needs_no_pieces(path: Path, piece: Piece, hardware: Hardware) -> bool:
    """Whether only its constants lie in private memories, and those of a few sums have room there."""
    live = [access.memory for role in path.roles for access in (role.result, role.source) if access]
    private = [hardware.chip.memory(m) for role in path.roles for m in role.job.memories if hardware.is_private(m)]
    terms = points([index for index in piece.axes if index not in piece.result.free])
    roomy = all(m.resident or m.size >= _LEAST_SUMS * terms for m in private)
    return roomy and not any(map(hardware.is_private, live)) and not (private and path.main.table_axis is not None)


def _fitted(
    path: Path, piece: Piece, sketch: Sketch, options: Mapping[Expr, Sequence[int]], serial: bool, places: Places
) -> tuple[EngineWork, Places]:
    """The sketch knows nothing of tables and factors, so pieces may have to shrink to leave them room."""
    room = {memory.name: float(memory.size) for memory in places.chip.memories}
    refusal = sketch.shortage(options, serial, room)
    for _ in range(_MAX_SHRINKS):
        if not (choices := sketch.ranked(options, _orders(piece), room, serial)):
            break
        sizes, used = choices[0].sizes, choices[0].used
        try:
            return in_pieces(path, piece, sizes, serial, sketch.hardware, own := places.copy()), own
        except NoRoom as shortage:
            refusal, memory = shortage, shortage.memory
        if memory in used:
            room[memory] = used[memory] * 0.95 / refusal.excess
        else:
            sketch.hold(
                Footprint.over(piece.axes, refusal.excess * room[memory] / math.prod(sizes.values())), memory, 0
            )
    raise refusal


def _families(role: Role, piece: Piece, grains: Sizes) -> Iterator[dict[Expr, list[int]]]:
    """A memory with rows of fixed length suits only pieces of that width, so such axes are also tried held to it."""
    options = {a: [n for n in divisors(a.extent) if n % grains.get(a, 1) == 0] or [a.extent] for a in piece.axes}
    options |= {a: [a.extent] for a in piece.axes if a not in piece.result.free and not role.accumulates}
    holdable = [index for index in grains if len(options[index]) > 1]
    for count in range(len(holdable) + 1 if role.table_axis is None else 1):
        for held in itertools.combinations(holdable, count):
            yield options | {index: options[index][-1:] for index in held}


def _orders(piece: Piece) -> list[list[Expr]]:
    """The sum goes innermost, so that a piece of results is finished before the next is begun."""
    assert piece.weight is not None
    weight, kept = piece.weight, [index for index in piece.axes if index in piece.result.free]
    summed = [index for index in piece.axes if index not in kept]
    by_weights = sorted(kept, key=lambda index: index not in weight.free)
    return [[*kept, *summed]] + [[*by_weights, *summed]] * (by_weights != kept)


def _in_first_tile(access: Expr, axes: Sequence[Expr]) -> Expr:
    origin = dict.fromkeys(access.free.difference(axes), 0)
    return read(access.attr, [substitute(position, origin) for position in index_of(access)])


def _sketch(path: Path, piece: Piece, hardware: Hardware) -> Sketch:
    main, sketch = path.main, Sketch(hardware)
    assert main.source and main.weights and piece.source is not None and piece.weight is not None
    weighted = [index for index in piece.axes if index in piece.weight.free]
    weights = Footprint.over(weighted, max(main.weights.view.element.bits / 8, 1))
    source, result = (_in_first_tile(side, piece.axes) for side in (piece.source, piece.result))
    for access, footprint in (main.source, Footprint.of_read(source, piece.axes)), (main.weights, weights):
        door = hardware.door(access.memory, constants=access is main.weights)
        sketch.bring(footprint, hardware.route(door, access.memory) or [], 0)
    if hardware.is_private(main.result.memory):
        sums = Footprint.of_read(result, piece.axes, main.result.view.element.bits / 8)
        sketch.hold(sums, main.result.memory, int(path.roles[-1].lane != main.lane or not path.store))
    sketch.work(0, main.lane, lambda sizes: _PIECE_CYCLES + least_beats(main, math.prod(sizes.values())))
    return sketch

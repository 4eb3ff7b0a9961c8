"""The layers that a unit's engines can take, and the parts and blocks of rows into which each can be cut."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from edgewright.goals import Goals
from edgewright.ir.evaluate import evaluate
from edgewright.ir.kernel import Kernel, flat_index
from edgewright.ir.layers import LayerOp
from edgewright.ir.pins import Pins
from edgewright.ir.scalar import ONE, ZERO, Expr, axis, const, lift
from edgewright.ir.tensors import Tensor, guard_of, index_of, outside_of, read
from edgewright.ir.traverse import Linear, substitute
from edgewright.matching.assignments import divisors
from edgewright.matching.binding import Bound, Piece, bind
from edgewright.matching.equations import free_axes
from edgewright.matching.places import Places
from edgewright.matching.refusal import Refused
from edgewright.matching.roles import Access, Role
from edgewright.rewrites.transform import cheaper
from edgewright.system.hardware import Hardware
from edgewright.system.offers import Offer, Offers
from edgewright.system.reasons import Reasons
from edgewright.system.tiling import is_padded

Settings = Sequence[tuple[Expr, Expr]]


@dataclass(frozen=True)
class Slab:
    """Some channels of a tensor, under a name of their own. Its rows are along its outermost dimension."""

    whole: Tensor
    channels: range
    name: str = ""

    @property
    def tensor(self) -> Tensor:
        return replace(self.whole, name=self.name, shape=(*self.whole.shape[:-1], len(self.channels)))

    @property
    def dimension(self) -> int | None:
        return next((number for number, extent in enumerate(self.whole.shape[:-1]) if extent > 1), None)

    @property
    def rows(self) -> int:
        return 1 if self.dimension is None else self.whole.shape[self.dimension]

    @property
    def row_bytes(self) -> int:
        return self.tensor.nbytes // self.rows

    def at(self, access: Expr) -> Expr:
        """The same read, from the slab."""
        *outer, channel = index_of(access)
        index = [*outer, channel - self.channels.start]
        return self.tensor.get(*index, outside=outside_of(access)) if is_padded(access) else read(self.tensor, index)

    def cell(self, row: Expr, pixel: Expr, channel: Expr) -> Expr:
        flat = replace(self.tensor, shape=(self.rows, pixel.extent, len(self.channels)))
        return flat[row, pixel, channel - self.channels.start]


@dataclass(frozen=True)
class Part:
    """The work of one engine in a layer: all rows of some channels."""

    task: "Task"
    number: int
    count: int

    def apply(self, expr: Expr) -> Expr:
        whole = self.task.channel
        return expr if whole is None else substitute(expr, {whole: self.inner + self.number * self.inner.extent})

    @property
    def inner(self) -> Expr:
        whole = self.task.channel
        assert whole is not None
        return axis(whole.name, whole.extent // self.count)

    def _slab(self, access: Expr) -> Slab:
        last, extent = index_of(self.apply(access))[-1], access.attr.shape[-1]
        return Slab(access.attr, range(extent) if self.count == 1 else range(max(last.lo, 0), min(last.hi + 1, extent)))

    @cached_property
    def source(self) -> Slab:
        return self._slab(self.task.offer.products.access)

    @cached_property
    def result(self) -> Slab:
        return self._slab(self.task.written)

    def bound(
        self, blocks: int, counter: Expr, source: Slab, result: Slab, settings: Settings, places: Places
    ) -> Bound:
        """The launch for block number `counter`."""
        task, (offer, row) = self.task, (self.task.offer, self.task.row)
        rows = {} if row is None else {row: axis(row.name, row.extent // blocks)}
        moved = {whole: counter * inner.extent + inner for whole, inner in rows.items()}

        def here(expr: Expr) -> Expr:
            return substitute(self.apply(expr), moved)

        own = rows | ({} if task.channel is None else {task.channel: self.inner})
        axes = tuple(index for index in (own.get(a, a) for a in (*offer.kernel.axes, *offer.products.axes)) if index.hi)
        slots = {slot: here(value) for slot, value in offer.path.slots.get(task.role, {}).items()}
        sides = result.at(here(task.written)), source.at(here(offer.products.access))
        role = replace(task.role, settings=(*task.role.settings, *settings))
        bound = bind(role, Piece(axes, *sides, here(offer.products.weight), slots), places)
        if bound.summed:
            raise Refused("one command cannot take the whole sum")
        return bound


@dataclass(eq=False)
class Task:
    layer: LayerOp
    offer: Offer
    hardware: Hardware
    _trials: dict[int, Bound | None] = field(default_factory=dict)

    @property
    def role(self) -> Role:
        return self.offer.path.main

    @cached_property
    def written(self) -> Expr:
        """If the cores finish the layer, the engine leaves them a tensor of its own."""
        kernel, offer = self.offer.kernel, self.offer
        given = Tensor("given", kernel.output.shape, offer.path.element, limits=(offer.given.lo, offer.given.hi))
        return read(kernel.output if offer.whole else given, kernel.index)

    @cached_property
    def row(self) -> Expr | None:
        first = self.offer.kernel.axes[:1]
        dimension = Slab(self.written.attr, range(0)).dimension
        along = dimension is not None and first == (index_of(self.written)[dimension],)
        return first[0] if along and first[0] not in self._varying else None

    @cached_property
    def _varying(self) -> frozenset[Expr]:
        slots = self.offer.path.slots.get(self.role, {}).values()
        return self.offer.products.weight.free.union(*(value.free for value in slots))

    @cached_property
    def channel(self) -> Expr | None:
        last = index_of(self.written)[-1].free
        return next((index for index in self.offer.kernel.axes if index in last and index in self._varying), None)

    def blocks(self, most: int) -> int:
        if self.row is None:
            return 1
        # A block of one row has no axis along which a command could pad it.
        counts = (n for n in divisors(self.row.extent) if n <= most)
        return next(n for n in counts if n < self.row.extent or self._takes_single_rows)

    @cached_property
    def _takes_single_rows(self) -> bool:
        assert self.row is not None
        try:
            return not is_padded(self.offer.products.access) or bool(self.attempt(1, self.row.extent))
        except Refused:
            return False

    def parts(self, count: int) -> list[Part]:
        return [Part(self, number, count) for number in range(count)]

    def splits(self, most: int) -> list[int]:
        return [n for n in divisors(1 if self.channel is None else self.channel.extent)[::-1] if n <= most]

    @cached_property
    def _reach(self) -> list[tuple[int, int]]:
        """For each row of its result: the first row of its input that it reads, and the one after the last."""
        slab, count = Part(self, 0, 1).source, 1 if self.row is None else self.row.extent
        position = ZERO if slab.dimension is None else index_of(self.offer.products.access)[slab.dimension]
        axes = [*[self.row] * (self.row is not None), *(a for a in free_axes(position) if a is not self.row)]
        rows = evaluate(position, axes).reshape(count, -1).clip(0, slab.rows - 1)  # type: ignore[arg-type]
        return list(zip(rows.min(axis=1).tolist(), (rows.max(axis=1) + 1).tolist()))

    def reach(self, blocks: int) -> list[tuple[int, int]]:
        """The same, for each block."""
        size = len(self._reach) // blocks
        runs = (self._reach[block * size : (block + 1) * size] for block in range(blocks))
        return [(min(first for first, _ in run), max(end for _, end in run)) for run in runs]

    def attempt(self, parts: int, blocks: int = 1) -> Bound:
        """The first part."""
        part, places, role = Part(self, 0, parts), self.hardware.places(), self.role
        assert role.source is not None
        source = replace(part.source, name=places.new("source", role.source.memory))
        result = replace(part.result, name=places.new("result", role.result.memory))
        return part.bound(blocks, lift(axis("block", blocks)), source, result, (), places)

    def trial(self, parts: int) -> Bound | None:
        if parts not in self._trials:
            try:
                self._trials[parts] = self.attempt(parts)
            except Refused:
                self._trials[parts] = None
        return self._trials[parts]

    @property
    def launches(self) -> int:
        return bound.launches if (bound := self.trial(1)) else 1

    def constant_bytes(self, parts: int) -> int:
        bound, alignment = self.trial(parts), max(self.hardware.alignments.values())
        assert bound is not None
        return sum(math.ceil(constant.size / alignment) * alignment for constant in bound.constants)


def placed(access: Access, engine: int, ring: tuple[Expr, int] | None) -> Iterator[tuple[Expr, Expr]]:
    """The settings that put an operand in an engine's memory, and in a ring from that offset and of that size."""
    if access.view.owner is not None:
        yield access.view.owner, const(engine)
    if ring and not access.view.ring:
        raise Refused(f"its view of {access.memory} has no ring=, by which rows could be passed on")
    yield from zip(access.view.ring, (ring[0], const(ring[1])) if ring else ())


def task_of(layer: LayerOp, unit: str, hardware: Hardware, goals: Goals, reasons: Reasons) -> Task | None:
    (kernel, *others), roles = layer.body, [role for role in hardware.spread if role.job.unit == unit]
    if others or not isinstance(kernel, Kernel):
        reasons.general = "the layer has several steps"
        return None
    if (pins := Pins.of(kernel.pins)) != Pins(unit=pins.unit, memory=pins.memory) or pins.unit not in (None, unit):
        return None
    own, found = hardware.with_roles(roles), list[tuple[int, bool, float, int, Task]]()
    try:
        offers = Offers(kernel, cheaper(kernel, own.repertoire).value, own, goals.rounding == "exact", None, reasons)
        dense = Linear.of(kernel.output.offset(kernel.index)) == Linear.of(flat_index(kernel.axes))
        access = offers.products.access
        if not dense or kernel.points != kernel.output.size or not (guard_of(access) is ONE or is_padded(access)):
            raise Refused("the layer does not read and write its tensors row by row")
        for task in (Task(layer, offer, own) for offer in offers.each_of(roles)):
            try:
                if task.offer.lift or task.role.source.view.element != access.attr.element:  # type: ignore[union-attr]
                    raise Refused(f"it does not take {access.attr.element}")
                bound = task.attempt(1)
                found.append((bound.launches, not task.offer.whole, bound.beats, len(found), task))
                reasons.able(task.role)
            except Refused as refusal:
                reasons.unbound(task.role, refusal)
    except Refused as refusal:
        reasons.general = str(refusal)
    return min(found)[-1] if found else None

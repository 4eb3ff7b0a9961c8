"""A kernel as up to three stages: the cores arrange a unit's input, the unit sums, and the cores finish."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, get_args

from edgewright.analysis.ranges import points
from edgewright.ir.kernel import Kernel, assign, flat_index, unflattened
from edgewright.ir.pins import LAYOUTS, Pins
from edgewright.ir.scalar import ONE, ZERO, Expr, axis, minimum, where
from edgewright.ir.tensors import Tensor, guard_of, index_of, outside_of, read
from edgewright.ir.traverse import Linear, substitute, total
from edgewright.matching.assignments import grain_of
from edgewright.matching.binding import Piece
from edgewright.matching.copies import transposes
from edgewright.matching.refusal import Refused
from edgewright.matching.roles import Role
from edgewright.system.engines import EngineWork, pixels_last
from edgewright.system.nests import Nest
from edgewright.system.offers import Offer
from edgewright.system.pieces import GOOD_ENOUGH, engine_work, least_beats
from edgewright.system.reasons import Reasons
from edgewright.system.sketches import Footprint, Sketch
from edgewright.system.tiling import Sizes, Tiling
from edgewright.system.ways import Surroundings

Form = Literal["as it is", "padded by the cores", "gathered by the cores"]
_ARRANGE, _SUM = 0, 1
_LEAST_BEATS = 50


@dataclass(frozen=True)
class OnUnit:
    """With `finished`, the unit writes to a buffer of its own, from which the cores make the result."""

    offer: Offer
    form: Form
    finished: bool
    around: Surroundings

    @property
    def kernel(self) -> Kernel:
        return self.offer.kernel

    @property
    def unit(self) -> str:
        return self.offer.path.main.job.unit

    @property
    def scales(self) -> bool:
        return self.offer.scaled

    @property
    def title(self) -> str:
        return f"{self.offer.title}; input {self.form}"

    @cached_property
    def _summed(self) -> tuple[Expr, ...]:
        axes = self.offer.products.axes
        return (axis("term", points(axes)),) if self.form == "gathered by the cores" else axes

    @cached_property
    def _weight(self) -> Expr:
        products = self.offer.products
        if self._summed == products.axes:
            return products.weight
        return substitute(products.weight, unflattened(self._summed[0], products.axes))

    @cached_property
    def _kept(self) -> tuple[Expr, ...]:
        """A kernel with no pixels, or no channels, is given one, for a unit that takes several at a time."""
        access, axes = self.offer.products.access, self.kernel.axes
        pixels, channels = (any(a not in part.free for a in axes) for part in (self._weight, access))
        return (*[_PIXEL] * (not pixels), *axes, *[_CHANNEL] * (not channels))

    def _signature(self, index: Expr) -> tuple[bool, bool, bool]:
        """Whether it moves the result, the input and the weights."""
        if index in self._summed:
            return False, True, True
        return (
            True,
            index in self.offer.products.access.free or index is _PIXEL,
            index in self._weight.free or index is _CHANNEL,
        )

    @cached_property
    def grains(self) -> dict[Expr, int]:
        """For each axis that the unit takes only in multiples, that number. Neighbours in memory stay so."""
        role, hardware, found = self.offer.path.main, self.around.hardware, {}
        assert role.source is not None and role.weights is not None
        live = role.result, role.source
        for index in sorted(role.axes, key=lambda a: all(access.strides.get(a) is not ONE for access in live)):
            rows = [
                a.view.shape[-1]
                for a in live
                if a.strides.get(index) is ONE and len(a.index) > 1 and hardware.is_private(a.memory)
            ]
            grain = max([grain_of(role.job, index), *(size.lo for size in rows if size.op == "const")])
            signature = tuple(index in access.read.free for access in (*live, role.weights))
            suited = [a for a in (*self._kept, *self._summed) if self._signature(a) == signature and a not in found]
            if suited and any(access.strides.get(index) is ONE for access in live):
                found[suited[-1]] = grain
            elif suited and grain > 1:
                found[min(reversed(suited), key=lambda a, grain=grain: -a.extent % grain / a.extent)] = grain  # type: ignore[misc]
        return {index: grain for index, grain in found.items() if grain > 1}

    def _pixels_last(self, inwards: bool) -> bool:
        """The order in which the cores arrange the unit's input, or take its result. Copies may turn it."""
        path = self.offer.path
        access = path.main.source if inwards else path.main.result
        assert access is not None
        ends = (self._doors()[0], access.memory) if inwards else (path.roles[-1].result.memory, self._doors()[1])
        copies = [*(hop.role for hop in self.around.hardware.require_route(*ends)), None if inwards else path.store]
        return pixels_last(path.main, access) != sum(transposes(copy) for copy in copies if copy) % 2

    def _doors(self) -> tuple[str, str]:
        return self.offer.path.doors(self.around.hardware)

    def _on_unit(self, nest: Nest, with_cores: bool) -> tuple[EngineWork, dict[Expr, Expr]]:
        """Adds the stages. Gives the unit's work, and the axes that it runs over."""
        offer, tiling, (inwards, outwards) = self.offer, nest.tiling, self._doors()
        true = {a: tiling.inner.get(a, a) for a in (*self._kept, *self._summed)}
        padded = {
            a: axis(a.name, -(-n.extent // self.grains.get(a, 1)) * self.grains.get(a, 1)) for a, n in true.items()
        }
        grown = [index for index in true if padded[index] is not true[index]]
        if any(self._signature(a)[1] for a in grown) and self.form == "as it is":
            raise Refused(f"it takes {' and '.join(f'{a.name} in multiples of {self.grains[a]}' for a in grown)}")
        if any(self._signature(a)[0] for a in grown) and not self.finished:
            raise Refused("it would write past the layer's results")
        held = {true[a]: minimum(padded[a], true[a].hi) for a in grown}
        weight = substitute(tiling.apply(self._weight), held)
        for index in (index for index in grown if self._signature(index)[2]):
            weight = where(padded[index] < true[index].extent, weight, 0)
        slots = {
            role: {slot: substitute(tiling.apply(value), held) for slot, value in own.items()}
            for role, own in offer.path.slots.items()
        }
        inner = [*true.values(), *offer.products.axes]
        if self.form == "as it is":
            source = nest.bring(tiling.apply(offer.products.access), inner, inwards, _SUM)
        else:
            source = self._arranged(nest, true, padded, with_cores)
        if self.finished:
            order = sorted(self._kept, key=lambda a: self._pixels_last(inwards=False) and not self._signature(a)[2])
            like = Tensor(
                "", tuple(padded[a].extent for a in order), offer.path.element, limits=(offer.given.lo, offer.given.hi)
            )
            given = nest.buffer("given", like, outwards, tiling.counters, 1)
            result, taken = (read(given, [axes[index] for index in order]) for axes in (padded, true))
            if with_cores:
                self.around.run(nest, replace(self.kernel, value=offer.rest, pins=()), _SUM + 1, {offer.given: taken})
        else:
            written = tiling.apply(read(self.kernel.output, self.kernel.index))
            result = nest.send(written, [true[index] for index in self.kernel.axes], outwards, _SUM)
        piece = Piece(tuple(a for a in padded.values() if a.extent > 1), result, source, weight)
        grains = {padded[index]: grain for index, grain in self.grains.items()}
        work = engine_work(replace(offer.path, slots=slots), piece, grains, nest.hardware, nest.places)
        nest.want(work.constants, _SUM)
        nest.add(work.stage, _SUM)
        nest.private |= work.private
        nest.notes += [f"each tile in {work.pieces}, to fit {', '.join(work.private)}"] * bool(work.pieces)
        return work, padded

    def _arranged(self, nest: Nest, true: dict[Expr, Expr], padded: dict[Expr, Expr], with_cores: bool) -> Expr:
        """The unit's read of a copy that has its type, its padding and, if gathered, each sum's terms in a row."""
        offer, role = self.offer, self.offer.path.main
        assert role.source is not None
        access = nest.tiling.apply(offer.products.access)
        inner = [*true.values(), *offer.products.axes]
        local = self.around.fetch(nest, access, inner, _ARRANGE) if with_cores else access
        if self.form == "gathered by the cores":
            moving = [index for index in self._kept if self._signature(index)[1]]
            sides = [_Side(true[a], padded[a], padded[a].extent, not self._signature(a)[2]) for a in moving]
            term = padded[self._summed[0]]
            sides.append(_Side(flat_index(offer.products.axes), term, term.extent, False))
            axes, value = [*(true[index] for index in moving), *offer.products.axes], local
        else:
            sides, axes, positions = self._padded_sides(local, true, padded)
            value = (
                read(local.attr, positions)
                if guard_of(local) is ONE
                else local.attr.get(*positions, outside=outside_of(local))
            )
        sides.sort(key=lambda side: side.of_pixels and self._pixels_last(inwards=True))
        like = Tensor("", tuple(side.extent for side in sides), role.source.view.element)
        copy = nest.buffer("arranged", like, self._doors()[0], access.free, 1)
        if with_cores:
            kernel = assign(axes, copy, [side.written for side in sides], value + offer.lift)
            nest.add(nest.on_cores(kernel, self.around.near, _ARRANGE), _ARRANGE, access.free)
        return read(copy, [side.taken for side in sides])

    def _padded_sides(
        self, local: Expr, true: dict[Expr, Expr], padded: dict[Expr, Expr]
    ) -> "tuple[list[_Side], list[Expr], list[Expr]]":
        pixel = padded.get(_PIXEL)
        sides = [] if pixel is None else [_Side(ZERO, pixel, pixel.extent, True)]
        axes, positions = list[Expr](), list[Expr]()
        for whole, here in zip(index_of(self.offer.products.access), index_of(local)):
            moving = {index: scale for index, scale in Linear.of(whole).terms.items() if index in true}
            step = math.gcd(*moving.values()) or 1
            reach, taken = (total(of[a] * (scale // step) for a, scale in moving.items()) for of in (true, padded))
            axes.append(axis(f"u{len(axes)}", reach.hi - reach.lo + 1))
            positions.append(substitute(here, {true[index]: 0 for index in moving}) + (axes[-1] + reach.lo) * step)
            of_pixels = any(not self._signature(index)[2] for index in moving)
            sides.append(_Side(axes[-1] + (reach.lo - taken.lo), taken - taken.lo, taken.hi - taken.lo + 1, of_pixels))
        return sides, axes, positions

    def build(self, nest: Nest) -> None:
        self._on_unit(nest, with_cores=True)

    @cached_property
    def _trial(self) -> tuple[EngineWork, dict[Expr, Expr]]:
        """The unit's work on the whole kernel, as if its memories had room for that."""
        around, (inwards, outwards) = self.around, self._doors()
        places = around.places.copy()
        for tensor, door in (self.offer.products.access.attr, inwards), (self.kernel.output, outwards):
            if places.memory(tensor) != door:
                places.homes[tensor.name] = door, around.hardware.buffer_alignment(door)
        whole = Tiling({index: index.extent for index in self.kernel.axes}, "tile")
        return self._on_unit(Nest(around.hardware, places, whole, True), with_cores=False)

    @property
    def beats(self) -> float:
        return self._trial[0].beats

    @cached_property
    def steps(self) -> dict[Expr, int]:
        """Tiles are whole multiples of these."""
        lanes = self._trial[0].lanes
        return {a: math.lcm(self.grains.get(a, 1), lanes.get(a.name, 1)) for a in self.kernel.axes}

    @property
    def least_steps(self) -> dict[Expr, int]:
        return self.grains

    def sketch(self, sketch: Sketch) -> None:
        around, offer, (work, padded), (inwards, outwards) = self.around, self.offer, self._trial, self._doors()
        access, axes = offer.products.access, self.kernel.axes

        def beats(sizes: Sizes) -> int:
            return math.prod(-(-sizes.get(index, index.extent) // self.steps[index]) for index in axes)

        stage = work.stage
        fixed = 60 if stage.lane else 200
        rate = (stage.cycles if stage.lane else stage.issue) / beats({})
        sketch.work(_SUM, stage.lane, lambda sizes: fixed + rate * beats(sizes))
        weighted = [index for index in axes if index in self._weight.free]
        fetched = (c.memory for c in work.constants if not around.hardware.chip.memory(c.memory).resident)
        for memory in dict.fromkeys(fetched):
            size = sum(constant.size for constant in work.constants if constant.memory == memory)
            sketch.bring(
                Footprint.over(weighted, size / points(weighted)),
                around.hardware.require_route(around.store, memory),
                _SUM,
                True,
            )
        if self.form == "as it is":
            sketch.bring(
                Footprint.of_read(access, axes),
                around.hardware.require_route(around.places.memory(access.attr), inwards),
                _SUM,
            )
        else:
            around.sketch_fetch(sketch, access, axes, _ARRANGE)
            growth = math.prod(padded[a].extent / a.extent for a in padded if self._signature(a)[1])
            moving = [index for index in axes if index in access.free]
            gathered = Footprint.over(moving, points(offer.products.axes))
            copied = gathered if self.form == "gathered by the cores" else Footprint.of_read(access, axes, 1)
            width = growth * offer.path.main.source.view.element.bits / 8  # type: ignore[union-attr]
            sketch.hold(replace(copied, element_bytes=copied.element_bytes * width), inwards, 1)
            run = access.attr.shape[-1]
            each = ((0.8 if run >= 4 and not offer.lift else 3) + 6 / run) / len(around.hardware.chip.cores)
            sketch.work(_ARRANGE, None, lambda sizes: 150 + each * copied.bytes(sizes))
        if self.finished:
            growth = math.prod(padded[a].extent / a.extent for a in self._kept)
            sketch.hold(Footprint.over(axes, growth * offer.path.element.bits / 8), outwards, 1)
            around.sketch_run(sketch, replace(self.kernel, value=offer.rest), _SUM + 1)
        else:
            written = read(self.kernel.output, self.kernel.index)
            sketch.send(
                Footprint.of_read(written, axes),
                around.hardware.require_route(outwards, around.places.memory(written.attr)),
                _SUM,
            )


_PIXEL, _CHANNEL = axis("pixel", 1), axis("channel", 1)


@dataclass(frozen=True)
class _Side:
    """A dimension of an arranged copy: where the cores write along it, and where the unit reads."""

    written: Expr
    taken: Expr
    extent: int
    of_pixels: bool


def ways_for(offers: Sequence[Offer], around: Surroundings, reasons: Reasons) -> Iterator[OnUnit]:
    """Those that the units can do, the least work for the cores first, until one keeps its command's lanes busy."""
    waste: dict[tuple[str, str], float] = {}
    refusals: dict[Role, Refused] = {}
    for form, offer in itertools.product(get_args(Form), offers):
        role = offer.path.main
        assert role.source is not None
        if Pins.of(offer.kernel.pins).layout not in (None, LAYOUTS[get_args(Form).index(form)]):
            continue
        as_stored = offer.lift == 0 and role.source.view.element == offer.products.access.attr.element
        if waste.get(role.job.command, math.inf) <= GOOD_ENOUGH or (form == "as it is" and not as_stored):
            continue
        least = least_beats(role, offer.kernel.points * points(offer.products.axes)) + _LEAST_BEATS
        for finished in (False, True) if offer.whole else (True,):
            way = OnUnit(offer, form, finished, around)
            try:
                waste[role.job.command] = min(waste.get(role.job.command, math.inf), way.beats / least)
            except Refused as refusal:
                refusals[role] = refusal
            else:
                reasons.able(role)
                yield way
                break
    for role in (offer.path.main for offer in offers if offer.path.main in refusals):
        reasons.unbound(role, refusals[role])

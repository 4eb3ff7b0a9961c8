"""What each unit could do of a kernel: its sums, and as much of its epilogue as the unit's arithmetic matches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from edgewright.analysis.ranges import bounds, points
from edgewright.ir.elements import Array, Element
from edgewright.ir.kernel import Kernel
from edgewright.ir.scalar import ZERO, Expr, Kind, reduce, var
from edgewright.ir.tensors import constant_at
from edgewright.ir.traverse import reductions, substitute
from edgewright.mapping.products import Products
from edgewright.mapping.staging import can_stage
from edgewright.matching.chains import Step, steps_from
from edgewright.matching.epilogues import Epilogue, fit, is_uniform
from edgewright.matching.refusal import Refused
from edgewright.matching.roles import Role
from edgewright.rewrites.transform import cheaper
from edgewright.system.engines import Path
from edgewright.system.hardware import Hardware
from edgewright.system.reasons import Reasons

_MAX_CHANNELS = 1 << 16
_MAP_ORDER = ("mul", "add", "shift", "max", "min")
Sums = Callable[[Expr], Array]  # a value at every point of the kernel, for each calibration sample


@dataclass(frozen=True)
class Offer:
    """The unit takes the input plus `lift`. The cores then compute `rest`, in which `given` is the unit's result."""

    kernel: Kernel
    products: Products
    path: Path
    lift: int
    given: Expr
    rest: Expr
    scaled: bool

    @property
    def element(self) -> Element:
        return self.path.roles[-1].result.view.element

    @property
    def whole(self) -> bool:
        return self.rest is self.given and self.element == self.kernel.output.element

    @property
    def title(self) -> str:
        finish = "" if self.rest is self.given else ", the cores finishing" + " from its sums" * (not self.scaled)
        return f"{self.path.main.job.unit} {self.path.main.job.name}{finish}"


def products_of(kernel: Kernel) -> Products:
    found = reductions(kernel.value)
    products = Products.of(found[0]) if len(found) == 1 else None
    if products is None:
        raise Refused("the layer is no sum of an input times constant weights")
    if products.access.real:
        raise Refused("the layer computes in floating point, and the units in integers: quantise the model")
    if not can_stage(products.access) or products.access.attr.name == kernel.output.name:
        raise Refused("the layer's input is not read in even steps")
    return products


class Offers:
    def __init__(self, kernel: Kernel, hardware: Hardware, exact: bool, sums: Sums | None, reasons: Reasons) -> None:
        self.kernel, self.hardware, self.exact, self.sums, self.reasons = kernel, hardware, exact, sums, reasons
        self.products, (self.reduction,) = products_of(kernel), reductions(kernel.value)
        self.steps = steps_from(self.reduction, kernel.value, lambda operand: operand.constant and not operand.real)
        varying = [self.products.weight, *(step.operand for step in self.steps if step.operand is not None)]
        self.channels = [index for index in kernel.axes if any(index in part.free for part in varying)]
        if points(self.channels) > _MAX_CHANNELS or not all(
            p.free <= {*kernel.axes, *self.products.axes} for p in varying
        ):
            raise Refused("the layer's constants differ for too many results")
        self._bounds = cache(self._bounds_with)
        self._fits: dict[tuple[object, ...], dict[int, Array] | Refused] = {}

    def __iter__(self) -> Iterator[Offer]:
        """Of the variants of a command that differ only in their tails, the one that leaves the cores least."""
        best: dict[tuple[object, ...], Offer] = {}
        for role in self.hardware.of_kind("contraction"):
            assert role.source is not None
            for offer in self._of(role):
                key = role.job.origin, role.source.read, role.source.view, role.weight, role.accumulates
                if key not in best or (offer.whole, offer.scaled) > (best[key].whole, best[key].scaled):
                    best[key] = offer
        return iter(best.values())

    def _of(self, role: Role) -> Iterator[Offer]:
        assert role.source is not None
        access, taken = self.products.access, role.source.view.element
        try:
            if access.hi - access.lo > taken.hi - taken.lo or taken.bits < 8:
                raise Refused(f"it takes {taken}, and the input is {access.attr.element}")
            paths = list(self._paths(role))
        except Refused as refusal:
            self.reasons.unable(role, refusal)
            return
        lift = 0 if taken.holds(access.lo, access.hi) else taken.lo - access.lo
        failed = []
        for roles in paths:
            for scaled in True, False:
                try:
                    yield self._offer(roles, lift, scaled)
                    if scaled:
                        self.reasons.scales(role)
                    break
                except Refused as refusal:
                    failed.append(refusal)
                    if scaled and any(step.op in ("mul", "shift") for each in roles for step in each.tail):
                        self.reasons.unscaled(role, refusal)
        if len(failed) == 2 * len(paths):
            self.reasons.unable(role, failed[-1])

    def _paths(self, role: Role) -> Iterator[tuple[Role, ...]]:
        memory, hardware = role.result.memory, self.hardware
        copies = (
            copy
            for copy in hardware.of_kind("copy")
            if copy.source and copy.source.view.element == role.result.view.element
        )
        stores: list[tuple[Role, ...]] = [
            (copy,)
            for copy in copies
            if copy.source
            and copy.source.memory == memory
            and not copy.moves_bytes
            and not hardware.is_private(copy.result.memory)
        ] * hardware.is_private(memory)
        try:
            hardware.door(memory, outwards=True)
            stores.append(())
        except Refused:
            if not stores:
                raise
        for store in stores:
            yield role, *store
            has = {step.op for each in (role, *store) for step in each.tail if step.slot is not None}
            if maps := [found for op in _MAP_ORDER if op not in has and (found := self._map(op, role))]:
                yield role, *maps, *store

    def _map(self, op: str, main: Role) -> Role | None:
        """Scales and biases differ by channel; clamps do not."""
        maps = [
            (role, [s for s in role.tail if s.operand is not None])
            for role in self.hardware.of_kind("map", main.result.memory)
        ]
        able = [
            (role, steps[0])
            for role, steps in maps
            if len(steps) == 1 and steps[0].op == op and steps[0].slot is not None
        ]
        able = [
            entry
            for entry in able
            if entry[0].result.view.element == main.result.view.element and not entry[0].job.function
        ]
        return min(able, key=lambda entry: is_uniform(entry[1]) != (op in ("min", "max")), default=(None,))[0]

    def _sum(self, lift: int) -> Expr:
        return reduce("sum", self.products.axes, (self.products.access + lift) * self.products.weight)

    def _bounds_with(self, lift: int) -> tuple[Array, Array]:
        return bounds(self._sum(lift), self.channels)

    @cached_property
    def _cheaper(self) -> Expr:
        return cheaper(self.kernel, self.hardware.repertoire).value

    def _offer(self, roles: tuple[Role, ...], lift: int, scaled: bool) -> Offer:
        element, (least, most) = roles[-1].result.view.element, self._bounds(lift)
        correction = reduce("sum", self.products.axes, self.products.weight) * (self.products.offset - lift)
        if scaled:
            steps = self._scaling(element)
            cut = steps[-1].result
            after = 0 if cut.fits(element) else element.lo - cut.lo
            wanted = replace(Epilogue.of(steps, self.channels, least, most, correction), after=after)
            given = var("given", Kind(cut.lo + after, cut.hi + after))
        else:
            if not element.holds(int(least.min()), int(most.max())):
                raise Refused(f"its results are {element}, too narrow for the layer's sums")
            wanted, given = (
                Epilogue.of((), self.channels, least, most, ZERO),
                var("given", Kind(int(least.min()), int(most.max()))),
            )
        slots = self._slots(roles, wanted, lift)
        if scaled:
            rest = cheaper(
                replace(self.kernel, value=substitute(self.kernel.value, {cut: given - after})),
                self.hardware.repertoire,
            ).value
        else:
            rest = substitute(self._cheaper, {self.reduction: given + correction})
        return Offer(self.kernel, self.products, Path(roles, slots), lift, given, rest, scaled)

    def _scaling(self, element: Element) -> Sequence[Step]:
        """The longest run of the epilogue whose result the unit can hand over."""
        span = min(element.hi - element.lo, 0xFFFF)
        length = max((n + 1 for n, step in enumerate(self.steps) if step.result.hi - step.result.lo <= span), default=0)
        clamped = next((n for n, step in enumerate(self.steps) if step.result.hi - step.result.lo <= span), 0)
        again = next((n for n in range(clamped + 1, length) if self.steps[n].op in ("mul", "shift")), length)
        if not again:
            raise Refused(f"its results are {element}, and the layer does not scale its sums to that")
        return self.steps[:again]

    def _slots(self, roles: Sequence[Role], wanted: Epilogue, lift: int) -> tuple[dict[Expr, Expr], ...]:
        tail = [(number, step) for number, role in enumerate(roles) for step in role.tail]
        key = (
            tuple((s.op, s.attr, None if s.operand is None else (s.operand.kind, is_uniform(s))) for _, s in tail),
            len(wanted.steps),
            wanted.after,
            lift,
        )
        if key not in self._fits:
            centre = None if self.sums is None or self.exact else lambda epilogue: self._centre(epilogue, lift)
            try:
                self._fits[key] = fit([step for _, step in tail], wanted, self.exact or not wanted.steps, centre)
            except Refused as refusal:
                self._fits[key] = refusal
        if isinstance(values := self._fits[key], Refused):
            raise values
        slots: tuple[dict[Expr, Expr], ...] = tuple({} for _ in roles)
        for position, column in values.items():
            number, step = tail[position]
            assert step.slot is not None
            value = constant_at("factor", column.reshape([index.extent for index in self.channels]), *self.channels)
            if slots[number].setdefault(step.slot, value) is not value:
                raise Refused("it uses one operand for two steps of its scaling")
        return slots

    def _centre(self, epilogue: Epilogue, lift: int) -> Array:
        """Each channel's mean sum over the calibration samples, leaving out sums that are clamped."""
        assert self.sums is not None
        positions = [1 + self.kernel.axes.index(index) for index in self.channels]
        sums = np.moveaxis(self.sums(self._sum(lift)), positions, range(len(positions))).reshape(
            len(epilogue.least), -1
        )
        results, ends = epilogue(sums), epilogue(np.hstack([epilogue.least, epilogue.most]))
        weights = ((results > ends[:, :1]) & (results < ends[:, 1:])) + 1e-9
        return np.asarray(np.average(sums, axis=1, weights=weights, keepdims=True))

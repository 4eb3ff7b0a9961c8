"""What each unit could do of a kernel: its sums, and as much of its epilogue as the unit's arithmetic matches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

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
from edgewright.system.hardware import Hardware
from edgewright.system.paths import Path, paths_of
from edgewright.system.reasons import Reasons

_MAX_CHANNELS = 1 << 16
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
    def whole(self) -> bool:
        return self.rest is self.given and self.path.element == self.kernel.output.element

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
    """`cheap` is the kernel's value as the cores would compute it."""

    def __init__(
        self, kernel: Kernel, cheap: Expr, hardware: Hardware, exact: bool, sums: Sums | None, reasons: Reasons
    ) -> None:
        self.kernel, self.hardware, self.exact, self.sums, self.reasons = kernel, hardware, exact, sums, reasons
        self.products, (self.reduction,) = products_of(kernel), reductions(kernel.value)
        self.steps = steps_from(self.reduction, kernel.value, lambda operand: operand.constant and not operand.real)
        varying = [self.products.weight, *(step.operand for step in self.steps if step.operand is not None)]
        self.channels = [index for index in kernel.axes if any(index in part.free for part in varying)]
        if points(self.channels) > _MAX_CHANNELS or not all(
            p.free <= {*kernel.axes, *self.products.axes} for p in varying
        ):
            raise Refused("the layer's constants differ for too many results")
        self._cheaper = cheap
        self._bounds = cache(self._bounds_with)
        self._fits: dict[tuple[object, ...], dict[int, Array] | Refused] = {}

    def __iter__(self) -> Iterator[Offer]:
        return self.each_of(self.hardware.roles)

    def each_of(self, roles: Sequence[Role]) -> Iterator[Offer]:
        """Of the variants of a command that differ only in their tails, the one that leaves the cores least."""
        best: dict[tuple[object, ...], Offer] = {}
        for role in (role for role in roles if role.kind == "contraction"):
            assert role.source is not None
            for offer in self._of(role):
                key = role.job.command, role.source.read, role.source.view, role.weight, role.accumulates
                if key not in best or (offer.whole, offer.scaled) > (best[key].whole, best[key].scaled):
                    best[key] = offer
        return iter(best.values())

    def _of(self, role: Role) -> Iterator[Offer]:
        assert role.source is not None
        access, taken = self.products.access, role.source.view.element
        try:
            if access.hi - access.lo > taken.hi - taken.lo or taken.bits < 8:
                raise Refused(f"it takes {taken}, and the input is {access.attr.element}")
            paths = list(paths_of(role, self.hardware))
        except Refused as refusal:
            self.reasons.unable(role, refusal)
            return
        lift = 0 if taken.holds(access.lo, access.hi) else taken.lo - access.lo
        for path in (path for path in paths if path.scales):
            try:
                yield self._scaled(path, lift)
                self.reasons.scales(role)
                return
            except Refused as refusal:
                self.reasons.unscaled(role, refusal)
        for path in (path for path in paths if not path.maps and not path.preset):
            try:
                yield self._unscaled(path, lift)
                return
            except Refused as refusal:
                self.reasons.unable(role, refusal)

    def _sum(self, lift: int) -> Expr:
        return reduce("sum", self.products.axes, (self.products.access + lift) * self.products.weight)

    def _bounds_with(self, lift: int) -> tuple[Array, Array]:
        return bounds(self._sum(lift), self.channels)

    def _correction(self, lift: int) -> Expr:
        """What the layer's sum has more than the unit's."""
        return reduce("sum", self.products.axes, self.products.weight) * (self.products.offset - lift)

    def _scaled(self, path: Path, lift: int) -> Offer:
        steps = self._scaling(path.element)
        cut = steps[-1].result
        after = 0 if cut.fits(path.element) else path.element.lo - cut.lo
        wanted = replace(Epilogue.of(steps, self.channels, *self._bounds(lift), self._correction(lift)), after=after)
        path, given = self._set(path, wanted, lift), var("given", Kind(cut.lo + after, cut.hi + after))
        rest = replace(self.kernel, value=substitute(self.kernel.value, {cut: given - after}))
        return Offer(self.kernel, self.products, path, lift, given, cheaper(rest, self.hardware.repertoire).value, True)

    def _unscaled(self, path: Path, lift: int) -> Offer:
        least, most = self._bounds(lift)
        given = var("given", Kind(int(least.min()), int(most.max())))
        try:
            path = self._set(path, Epilogue.of((), self.channels, least, most, ZERO), lift)
        except Refused:
            raise Refused(f"it cannot hand over the layer's sums, which span {given.lo:,} to {given.hi:,}") from None
        rest = substitute(self._cheaper, {self.reduction: given + self._correction(lift)})
        return Offer(self.kernel, self.products, path, lift, given, rest, False)

    def _scaling(self, element: Element) -> Sequence[Step]:
        """The longest run of the epilogue whose result the unit can hand over."""
        span = min(element.hi - element.lo, 0xFFFF)
        length = max((n + 1 for n, step in enumerate(self.steps) if step.result.hi - step.result.lo <= span), default=0)
        clamped = next((n for n, step in enumerate(self.steps) if step.result.hi - step.result.lo <= span), 0)
        again = next((n for n in range(clamped + 1, length) if self.steps[n].op in ("mul", "shift")), length)
        if not again:
            raise Refused(f"its results are {element}, and the layer does not scale its sums to that")
        return self.steps[:again]

    def _set(self, path: Path, wanted: Epilogue, lift: int) -> Path:
        tail = path.tail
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
        slots: dict[Role, dict[Expr, Expr]] = {role: {} for role in path.roles}
        for position, column in values.items():
            role, step = tail[position]
            assert step.slot is not None
            value = constant_at("factor", column.reshape([index.extent for index in self.channels]), *self.channels)
            if slots[role].setdefault(step.slot, value) is not value:
                raise Refused("it uses one operand for two steps of its scaling")
        self._require_idle_clamps(path := replace(path, slots=slots), wanted)
        return path

    def _require_idle_clamps(self, path: Path, wanted: Epilogue) -> None:
        """A command that adds clamps each partial sum, in whichever order the terms come."""
        starts = [ZERO, *path.slots[path.preset].values()] if path.preset else [ZERO]
        least, most = (
            int(wanted.least.min()) + min(s.lo for s in starts),
            int(wanted.most.max()) + max(s.hi for s in starts),
        )
        one_sided = self.products.access.attr.limits is not None  # then a part may exceed the whole
        for step in path.main.tail if path.main.accumulates else ():
            if step.operand is not None and (
                one_sided or (most > step.operand.lo if step.op == "min" else least < step.operand.lo)
            ):
                raise Refused(f"it clamps at {step.operand.lo:,}, and partial sums span {least:,} to {most:,}", 0)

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

"""The chains of jobs that a sum can go through, from its first value to a memory that the cores see."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from edgewright.ir.elements import Element
from edgewright.ir.scalar import Expr
from edgewright.matching.chains import Step
from edgewright.matching.epilogues import is_uniform
from edgewright.matching.refusal import Refused
from edgewright.matching.roles import Role
from edgewright.system.hardware import Hardware

_MAP_ORDER = ("mul", "add", "shift", "max", "min")


@dataclass(frozen=True)
class Path:
    """A copy that may `preset` the sums, the contraction, maps on its result, and a `store` that converts that."""

    main: Role
    preset: Role | None = None
    maps: tuple[Role, ...] = ()
    store: Role | None = None
    slots: Mapping[Role, Mapping[Expr, Expr]] = field(default_factory=dict)

    @property
    def roles(self) -> list[Role]:
        return [role for role in (self.preset, self.main, *self.maps, self.store) if role]

    @property
    def tail(self) -> list[tuple[Role, Step]]:
        return [(role, step) for role in self.roles for step in role.tail]

    @property
    def element(self) -> Element:
        return self.roles[-1].result.view.element

    @property
    def scales(self) -> bool:
        return any(step.op in ("mul", "shift") for _, step in self.tail)

    def doors(self, hardware: Hardware) -> tuple[str, str]:
        """The memories in which it takes its input, and leaves its result."""
        assert self.main.source is not None
        return hardware.door(self.main.source.memory), hardware.door(self.roles[-1].result.memory, outwards=True)


def paths_of(main: Role, hardware: Hardware) -> Iterator[Path]:
    preset = _of_sums("preset", main, hardware)[:1] if main.accumulates else []
    for store in _stores(main, hardware):
        bare = Path(main, store=store)
        has = {step.op for _, step in bare.tail if step.slot is not None}
        maps = tuple(found for op in _MAP_ORDER if op not in has and (found := _map(op, main, hardware)))
        for chosen in dict.fromkeys([(), maps]):
            yield from (Path(main, first, chosen, store) for first in (None, *preset))


def _of_sums(kind: str, main: Role, hardware: Hardware) -> list[Role]:
    found = hardware.of_kind(kind, main.result.memory)
    return [role for role in found if role.result.view.element == main.result.view.element and not role.job.function]


def _stores(main: Role, hardware: Hardware) -> list[Role | None]:
    """None stands for the copies that change nothing, or for no copy at all."""
    sums = main.result.memory, main.result.view.element
    stores: list[Role | None] = [
        copy
        for copy in hardware.of_kind("copy")
        if copy.source and (copy.source.memory, copy.source.view.element) == sums and hardware.is_private(sums[0])
        if not copy.moves_bytes and not hardware.is_private(copy.result.memory)
    ]
    try:
        hardware.door(main.result.memory, outwards=True)
    except Refused:
        if not stores:
            raise
        return stores
    return [*stores, None]


def _map(op: str, main: Role, hardware: Hardware) -> Role | None:
    """Scales and biases differ by channel; clamps do not."""
    able = {}
    for role in _of_sums("map", main, hardware):
        step, *others = [step for step in role.tail if step.operand is not None] or [None]  # type: ignore[list-item]
        if step and not others and step.op == op and step.slot is not None:
            able[role] = is_uniform(step) != (op in ("min", "max"))
    return min(able, key=able.__getitem__, default=None)


def clearing(main: Role, hardware: Hardware) -> Role | None:
    """The job that can set the sums to zero."""
    return next(iter(_of_sums("fill", main, hardware) + _of_sums("preset", main, hardware)), None)


def overwriting(main: Role, hardware: Hardware) -> Role | None:
    """The variant of an adding command that starts from zero."""

    def meaning(role: Role) -> tuple[object, ...]:
        reads = [(access.read, access.view) for access in role.accesses]
        return role.lane, role.weight, reads, dict(role.job.extents), dict(role.job.fields)

    # Only the adding variant's tail is checked against the layer's sums, so this one's must lose no more.
    steps = {(step.op, step.attr, step.operand) for step in main.tail}
    others = (role for role in hardware.of_kind("contraction") if not role.accumulates)
    plain = (role for role in others if steps.issuperset((step.op, step.attr, step.operand) for step in role.tail))
    return next((other for other in plain if main.accumulates and meaning(other) == meaning(main)), None)

"""Decisions that an expert has made for a layer. They travel on its kernels, to the stage that would have chosen."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from edgewright.errors import InputError

LAYOUTS = ("direct", "copied", "gathered")
Entries = tuple[tuple[str, Any], ...]  # fields of `Pins`, with their values: the form in which the IR holds them
Schedule = tuple[tuple[str | int, Entries], ...]  # by a layer's name, a pattern of names, or its number


class Pins(NamedTuple):
    unit: str | None = None
    method: str | None = None
    layout: str | None = None
    memory: str | None = None
    tiles: tuple[tuple[str | int, int], ...] = ()  # a loop's name or position, and the size of a tile along it
    order: tuple[str | int, ...] = ()
    block: tuple[int, int] | None = None
    fuse: bool | None = None

    @staticmethod
    def of(entries: Entries) -> "Pins":
        return Pins(**dict(entries))

    @property
    def entries(self) -> Entries:
        return tuple((name, value) for name, value in zip(self._fields, self) if value not in (None, ()))


class Suggestion(NamedTuple):
    """An outside mapper's pins for a layer, with what else it has to say."""

    pins: Pins
    remark: str


class PinRefused(InputError):
    """It says why. Whoever knows the layer adds its name."""


class ScheduleRefused(InputError):
    """A `PinRefused`, with its layer's name."""

    def __init__(self, message: str, layer: str = "", reason: str = "") -> None:
        super().__init__(message)
        self.layer, self.reason = layer, reason


@contextmanager
def pinned_on(name: str) -> Iterator[None]:
    try:
        yield
    except PinRefused as refusal:
        raise ScheduleRefused(f"the schedule of {name!r} is refused: {refusal}", name, str(refusal)) from None

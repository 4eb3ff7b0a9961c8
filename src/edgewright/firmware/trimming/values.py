"""What is known of a value: a number's bits, a place in one thing, or only which things it may point into."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

_FAR = 1 << 70


class Thing:
    """A variable, a function or an allocation. Once it has `escaped`, unseen code may use it at any time."""

    def __init__(self, name: str = "", constant: bool = False, first: Callable[[], Content] = tuple) -> None:
        self.name, self.constant, self._first = name, constant, first  # only a global has a name
        self.escaped = self.leaks = False  # all that it holds escapes
        self.held: frozenset[Thing] = frozenset()  # all to which it has ever held a pointer
        self.version = 0  # of those three
        self.may_be_longer = False  # than its type says
        self.existence: Thing | None = None  # if its address may be NULL: a byte that is 1 where it is known not to be
        self.is_text = False  # it holds fixed input, so code that reads its bytes is parsing
        self.file: str | None = None  # it is a handle on this fixed file

    @cached_property
    def first(self) -> Content:
        return self._first()


class Pointer(NamedTuple):
    """From `offset` to `spread` bytes further. An integer may be one too."""

    thing: Thing
    offset: int = 0
    spread: int = 0

    def moved(self, by: int) -> Pointer:
        return self if not by else anywhere_in(self.thing) if self.spread else Pointer(self.thing, self.offset + by)


class Unknown(NamedTuple):
    """It may also point into anything that has escaped. It is not the number `unlike`."""

    things: frozenset[Thing] = frozenset()
    unlike: int | None = None


class Part(NamedTuple):
    """One byte of a stored pointer."""

    pointer: Pointer
    number: int
    size: int


Value = int | Pointer | Unknown
Cell = int | Part | Unknown | None
Content = tuple[tuple[Cell, ...], ...]  # in pages. Nothing is known past its end
UNKNOWN = Unknown()


def anywhere_in(thing: Thing) -> Pointer:
    return Pointer(thing, -_FAR, 2 * _FAR)


def things_of(value: Value) -> frozenset[Thing]:
    return (
        UNKNOWN.things
        if isinstance(value, int)
        else value.things
        if isinstance(value, Unknown)
        else frozenset([value.thing])
    )


def made_from(values: Iterable[Value]) -> Unknown:
    found = UNKNOWN.things
    for value in values:
        if not isinstance(value, int) and (own := things_of(value)):
            found = found | own if found else own
    return Unknown(found)


def joined(a: Value, b: Value) -> Value:
    if a == b:
        return a
    if isinstance(a, Pointer) and isinstance(b, Pointer) and a.thing is b.thing:
        return anywhere_in(a.thing)
    return made_from((a, b))

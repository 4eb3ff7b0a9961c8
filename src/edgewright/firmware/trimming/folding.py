"""The C library's functions of strings and numbers, worked out where their arguments are known."""

import string
from collections.abc import Callable, Sequence

from edgewright.firmware.trimming import texts
from edgewright.firmware.trimming.memory import MOST_KNOWN, Memory
from edgewright.firmware.trimming.values import Pointer, Unknown, Value
from edgewright.firmware.trimming.visits import At, Folded
from edgewright.ir.elements import signed


class _NotKnown(Exception):
    pass


class _Call:
    def __init__(self, memory: Memory, values: Sequence[Value], long: int) -> None:
        self.memory, self.values, self.long = memory, values, long

    def number(self, argument: int) -> int:
        if not isinstance(found := self.values[argument], int):
            raise _NotKnown
        return found

    def text(self, argument: int, most: int | None = None) -> bytes:
        found, end = self.memory.text(self.values[argument])
        if end != 0 and (most is None or len(found) < most):
            raise _NotKnown
        return found[:most]

    def block(self, argument: int, size: int) -> bytes:
        cells = [
            cell for cell in self.memory.cells(self.values[argument], min(size, MOST_KNOWN)) if isinstance(cell, int)
        ]
        if len(cells) < size:
            raise _NotKnown
        return bytes(cells)

    def compared(self, most: int | None = None, change: Callable[[bytes], bytes] = bytes) -> Folded:
        """One byte that differs is enough. The difference is that of the bytes, as in musl, glibc and newlib."""
        (a, a_end), (b, b_end) = (self.memory.text(value) for value in self.values[:2])
        if change is not bytes and not (a + b).isascii():
            raise _NotKnown
        for x, y in list(zip([*change(a), a_end], [*change(b), b_end]))[:most]:
            if isinstance(x, int) and isinstance(y, int):
                if x != y:
                    return Folded(x - y)
            elif any(isinstance(p, Unknown) and p.unlike == q for p, q in ((x, y), (y, x))):
                return Folded(Unknown(unlike=0))
            else:
                raise _NotKnown
        return Folded(0)

    def copied(self, content: bytes, at: int = 0, result: int = 0) -> Folded:
        return Folded(At(0, result), ((At(0, at), content),))

    def converted(self, found: tuple[int, int] | None, low: int = 0, high: int = 1 << 64, ends: bool = True) -> Folded:
        """Not where it would set errno."""
        if (
            found is None
            or not low <= found[0] < high
            or (ends and not isinstance(self.values[1], Pointer) and self.values[1] != 0)
        ):
            raise _NotKnown
        return Folded(found[0], ((At(1), At(0, found[1])),) * (ends and self.values[1] != 0))

    def integer(self, size: int, is_signed: bool, based: bool = True) -> Folded:
        found = texts.integer(self.text(0), self.number(2) if based else 10)
        half = 1 << 8 * size - 1
        return self.converted(found, *((-half, half) if is_signed else (0, 2 * half)), ends=based)

    def scanned(self) -> Folded:
        if (found := texts.scanned(self.text(0), self.text(1), self.long)) is None or len(found[1]) > len(
            self.values
        ) - 2:
            raise _NotKnown
        return Folded(found[0], tuple((At(number), content) for number, content in enumerate(found[1], 2)))

    def printed(self, form: int, room: int) -> Folded:
        def text_of(value: Value) -> bytes | None:
            found, end = self.memory.text(value)
            return found if end == 0 else None

        if (found := texts.printed(self.text(form), self.values[form + 1 :], text_of, self.long)) is None:
            raise _NotKnown
        return Folded(len(found), ((At(0), found[: room - 1] + b"\0"),) * (room > 0))

    def letter(self) -> str:
        """Outside ASCII, the answer is the locale's."""
        if self.number(0) >= 128:
            raise _NotKnown
        return chr(self.number(0))

    def span(self, inside: bool) -> int:
        text, listed = self.text(0), self.text(1)
        return next((number for number, byte in enumerate(text) if (byte in listed) != inside), len(text))


def _place(found: int) -> Folded:
    return Folded(At(0, found) if found >= 0 else 0)


def _blocks_compared(call: _Call) -> Folded:
    a, b = (call.block(number, call.number(2)) for number in (0, 1))
    return Folded(next((x - y for x, y in zip(a, b) if x != y), 0))


_CLASSES = {
    "alpha": string.ascii_letters, "digit": string.digits, "alnum": string.ascii_letters + string.digits,
    "space": string.whitespace, "blank": " \t", "upper": string.ascii_uppercase, "lower": string.ascii_lowercase,
    "xdigit": string.hexdigits, "punct": string.punctuation, "print": string.printable[:95],
    "graph": string.printable[:94],
}  # fmt: skip


def _classed(members: str) -> Callable[[_Call], Folded]:
    return lambda call: Folded(int(call.letter() in members))


_RULES: dict[str, Callable[[_Call], Folded]] = {
    "strlen": lambda c: Folded(len(c.text(0))),
    "strnlen": lambda c: Folded(len(c.text(0, c.number(1)))),
    "strcmp": lambda c: c.compared(),
    "strncmp": lambda c: c.compared(c.number(2)),
    "strcasecmp": lambda c: c.compared(None, bytes.lower),
    "strncasecmp": lambda c: c.compared(c.number(2), bytes.lower),
    "memcmp": _blocks_compared,
    "memchr": lambda c: _place(c.block(0, c.number(2)).find(c.number(1) % 256)),
    "strchr": lambda c: _place((c.text(0) + b"\0").find(c.number(1) % 256)),
    "strrchr": lambda c: _place((c.text(0) + b"\0").rfind(c.number(1) % 256)),
    "strstr": lambda c: _place(c.text(0).find(c.text(1))),
    "strspn": lambda c: Folded(c.span(True)),
    "strcspn": lambda c: Folded(c.span(False)),
    "strpbrk": lambda c: _place(at if (at := c.span(False)) < len(c.text(0)) else -1),
    "strcpy": lambda c: c.copied(c.text(1) + b"\0"),
    "stpcpy": lambda c: c.copied(c.text(1) + b"\0", result=len(c.text(1))),
    "strncpy": lambda c: c.copied(c.text(1, c.number(2)).ljust(_small(c.number(2)), b"\0")),
    "strcat": lambda c: c.copied(c.text(1) + b"\0", len(c.text(0))),
    "strncat": lambda c: c.copied(c.text(1, c.number(2)) + b"\0", len(c.text(0))),
    "atoi": lambda c: c.integer(4, True, False),
    "atol": lambda c: c.integer(c.long, True, False),
    "atoll": lambda c: c.integer(8, True, False),
    "strtol": lambda c: c.integer(c.long, True),
    "strtoul": lambda c: c.integer(c.long, False),
    "strtoll": lambda c: c.integer(8, True),
    "strtoull": lambda c: c.integer(8, False),
    "atof": lambda c: c.converted(texts.real(c.text(0), "double"), ends=False),
    "strtod": lambda c: c.converted(texts.real(c.text(0), "double")),
    "strtof": lambda c: c.converted(texts.real(c.text(0), "float")),
    "sscanf": _Call.scanned,
    "sprintf": lambda c: c.printed(1, MOST_KNOWN << 8),
    "snprintf": lambda c: c.printed(2, c.number(1)),
    "abs": lambda c: Folded(abs(signed(c.number(0), 32))),
    "tolower": lambda c: Folded(ord(c.letter().lower())),
    "toupper": lambda c: Folded(ord(c.letter().upper())),
    **{f"is{name}": _classed(members) for name, members in _CLASSES.items()},
}


def _small(size: int) -> int:
    if size > MOST_KNOWN:
        raise _NotKnown
    return size


def folded(name: str, values: Sequence[Value], memory: Memory, long: int) -> Folded | None:
    """Its result may be negative."""
    try:
        return _RULES[name](_Call(memory, values, long)) if name in _RULES else None
    except (_NotKnown, IndexError):  # a call with no prototype may lack arguments
        return None

"""Numbers read from text and written to it, as the C library does. Each gives None where it is not sure."""

import re
from collections.abc import Callable, Iterator, Sequence

from edgewright.firmware.trimming.constants import float_bits
from edgewright.firmware.trimming.values import Value
from edgewright.ir.elements import signed

_DIGITS = b"0123456789abcdefghijklmnopqrstuvwxyz"
_REAL = re.compile(rb"\s*[-+]?(\d{1,30}\.?\d{0,30}|\.\d{1,30})([eE][-+]?\d)?(?![\w.])")
_SCANNED = re.compile(rb"\s+|%(\*?)(\d*)(hh|h|ll|l|z)?([diuxscnfg]|\[\^?\]?[^\]]*\])|[^%]|%")
_PRINTED = re.compile(rb"[^%]+|%%|%([-0]?\d{0,3})(ll|l|z)?([diuxXsc])|%")


def integer(text: bytes, base: int) -> tuple[int, int] | None:
    """And where it ends."""
    start = re.match(rb"\s*([-+]?)(0[xX])?", text)
    if start is None or not (base == 0 or 2 <= base <= 36) or (start[2] and base not in (0, 16)):
        return None
    base = 16 if start[2] else base or (8 if text[start.end() :].startswith(b"0") else 10)
    digits = re.match(b"[%s]{1,64}" % _DIGITS[:base], text[start.end() :], re.IGNORECASE)
    return (digits and len(digits[0]) < 64 and (int(start[1] + digits[0], base), start.end() + digits.end())) or None


def real(text: bytes, kind: str) -> tuple[int, int] | None:
    """Its bits, and where it ends."""
    found = _REAL.match(text)
    if not found or not (float(found[0]) == 0 or 1e-30 < abs(float(found[0])) < 1e30):
        return None
    # Rounding to a double and then to a float differs only where the double is halfway between two floats.
    halfway = float_bits("double", float(found[0])) % (1 << 29) == 1 << 28
    return None if kind == "float" and halfway else (float_bits(kind, float(found[0])), found.end())


def scanned(text: bytes, form: bytes, long: int) -> tuple[int, list[bytes]] | None:
    """What sscanf returns, and what it stores through each pointer."""
    at, count, stored, converted = 0, 0, list[bytes](), False
    for part in _SCANNED.finditer(form):
        skip, width, length, sort = part.groups()
        if part[0] == b"%":
            return None
        if part[0].isspace() or (sort and sort[:1] not in b"cn["):
            at += len(text[at:]) - len(text[at:].lstrip())
        if part[0].isspace():
            continue
        if sort != b"n" and at == len(text):
            return (count, stored) if count else None if converted else (-1, stored)
        if sort is None:
            if text[at : at + 1] != part[0]:
                break
            at += 1
            continue
        size = {b"hh": 1, b"h": 2, None: 4, b"ll": 8}.get(length, long)
        found = _field(text[at : at + int(width or (1 if sort == b"c" else len(text)))], sort, length, size, at, width)
        if found is None:
            return None
        if found[0] is None:
            break
        at, converted = at + found[1], converted or sort != b"n"
        if not skip:
            stored.append(found[0])
            count += sort != b"n"
    return count, stored


def _field(
    text: bytes, sort: bytes, length: bytes | None, size: int, at: int, width: bytes
) -> tuple[bytes | None, int] | None:
    """Its bytes, or None if it does not match; and the characters that it takes."""
    if sort == b"n":
        return at.to_bytes(size, "little"), 0
    if sort in b"fg":
        found = real(text, "double" if length == b"l" else "float") if length in (b"l", None) else None
        return found and (found[0].to_bytes(8 if length else 4, "little"), found[1])
    if sort in b"diux":
        found = integer(text, {b"i": 0, b"x": 16}.get(sort, 10))
        if found is None:
            return None if text[:1] in b"+-0" else (None, 0)
        return (
            ((found[0] % (1 << 8 * size)).to_bytes(size, "little"), found[1])
            if abs(found[0]) < 1 << 8 * size - 1
            else None
        )
    if length or (sort == b"c" and len(text) < int(width or 1)):
        return None
    if sort == b"c":
        return text, len(text)
    inside = b"^ \t\n\r\f\v" if sort == b"s" else sort[1:-1]
    listed, others = _listed(inside.removeprefix(b"^")), inside.startswith(b"^")
    taken = next((number for number, byte in enumerate(text) if (byte in listed) == others), len(text))
    return (text[:taken] + b"\0", taken) if taken else (None, 0)


def _listed(listed: bytes) -> set[int]:
    ranges = re.findall(rb"(.)(?:-(.))?", listed, re.DOTALL)
    return {byte for first, last in ranges for byte in range(first[0], (last or first)[0] + 1)}


def printed(form: bytes, values: Sequence[Value], text_of: Callable[[Value], bytes | None], long: int) -> bytes | None:
    given: Iterator[Value] = iter(values)
    found = b""
    for part in _PRINTED.finditer(form):
        width, length, sort = part.groups()
        value = next(given, None) if sort else 0
        if part[0] == b"%" or value is None or (sort in (b"s", b"c") and (length or width.startswith(b"0"))):
            return None
        if sort is None:
            found += part[0].replace(b"%%", b"%")
        elif sort == b"s" and (text := text_of(value)) is not None:
            found += (b"%" + width + b"s") % text
        elif sort != b"s" and isinstance(value, int):
            bits = 8 * {None: 4, b"ll": 8}.get(length, long)
            number = (
                value % 256
                if sort == b"c"
                else signed(value % (1 << bits), bits)
                if sort in b"di"
                else value % (1 << bits)
            )
            found += (b"%" + width + sort) % number
        else:
            return None
    return found

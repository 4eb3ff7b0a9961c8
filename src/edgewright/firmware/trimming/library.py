"""Calls of functions that the program does not define. What one that we do not know is given, escapes."""

import re
from collections.abc import Sequence

from edgewright.firmware.trimming.code import Op
from edgewright.firmware.trimming.constants import Constants
from edgewright.firmware.trimming.folding import folded
from edgewright.firmware.trimming.memory import MOST_KNOWN, Memory, paged
from edgewright.firmware.trimming.values import (
    UNKNOWN,
    Pointer,
    Thing,
    Unknown,
    Value,
    made_from,
    things_of,
)
from edgewright.firmware.trimming.visits import At, Folded

# These keep no pointer that they are given, though they may return one, and write through none.
_READERS_WORDS = """
strlen strnlen strcmp strncmp strcasecmp strncasecmp strcoll memcmp memchr strchr strrchr strstr strspn strcspn
strpbrk atoi atol atoll atof printf fprintf dprintf vprintf vfprintf puts fputs fwrite write perror syslog
vsyslog warn warnx err errx __assert_fail fopen fdopen open access opendir unlink remove rename mkdir chdir
chmod chown utime system popen getenv setlocale free
"""
_READERS = frozenset(_READERS_WORDS.split())
# Nor do these, but for one argument that they write through. Another may bound the bytes.
_WRITERS: dict[str, tuple[int, int | None]] = {
    **dict.fromkeys(["strcpy", "stpcpy", "strcat", "strncat", "sprintf", "vsprintf", "fread", "time"], (0, None)),
    **dict.fromkeys(["snprintf", "vsnprintf", "fgets", "strftime"], (0, 1)),
    **dict.fromkeys(["stat", "lstat", "fstat"], (1, None)),
    "strncpy": (0, 2),
    "read": (1, 2),
}
_IDLE = ("llvm.lifetime", "llvm.va_end", "llvm.assume", "llvm.stack", "llvm.prefetch")
_COMPUTING = re.compile(r"llvm\.(f|[su](add|sub|mul|min|max)|abs|ct|bswap|bitreverse|is\.|objectsize|copysign|sqrt)")
_COPIES = ("memcpy", "memmove", "llvm.memcpy", "llvm.memmove")
_MOST_FOLDED = 1024  # bytes of a copy
OPERAND = "ew_operand"


class Library:
    def __init__(self, memory: Memory, constants: Constants, sure: bool) -> None:
        self._memory, self._constants, self._sure = memory, constants, sure
        self._errno, self.free_environment = Thing(), set[bytes]()

    def call(self, op: Op, name: str, values: Sequence[Value], once: bool, extra: Thing) -> tuple[Value, Folded | None]:
        """Its result, and all that it does if that is known. `extra` stands for the caller's variadic arguments."""
        memory = self._memory
        if name.startswith("llvm.expect"):
            return values[0], None
        if name.startswith(_IDLE) or _COMPUTING.match(name):
            return made_from(values) if op.name else UNKNOWN, None
        if name.startswith(("llvm.va_start", "llvm.va_copy")):
            memory.forget(values[0], None, memory.held(values[1]) if values[1:] else frozenset([extra]))
            return UNKNOWN, None
        if name == "__errno_location":
            return Pointer(self._errno), None
        if name == OPERAND:
            return Pointer(self._allocated([Unknown(unlike=ord("-"))], False)), Folded(At(0))
        if name in _COPIES or name.rsplit(".", 3)[0] in _COPIES:
            return self._copied(values)
        if name == "memset" or name.startswith("llvm.memset"):
            return self._filled(values)
        if name == "getenv" and values and (asked := memory.text(values[0]))[1] == 0:
            self.free_environment.add(asked[0])
        if known := folded(name, values, memory, self._constants.layouts.pointer):
            return self._applied(op, known, values)
        memory.forget(Pointer(self._errno), None)
        return self._other(op, name, values, once), None

    def _applied(self, op: Op, known: Folded, values: Sequence[Value]) -> tuple[Value, Folded | None]:
        def place(at: At) -> Value:
            return given.moved(at.offset) if isinstance(given := values[at.argument], Pointer) else made_from([given])

        parses = any(isinstance(own, Pointer) and own.thing.is_text for own in values)
        self._memory.parsed += parses
        for at, content in known.writes:
            if isinstance(content, At):
                self._memory.store(place(at), place(content), self._constants.layouts.pointer)
            else:
                self._memory.write(place(at), content)
            for thing in things_of(place(at)) if parses and isinstance(content, bytes) and not at.argument else ():
                thing.is_text = True
        result = known.result
        if isinstance(result, int) and op.name:
            known = known._replace(result=(result := result % (1 << (self._constants.width(op.own.type) or 32))))
        return place(result) if isinstance(result, At) else result, None if isinstance(result, Unknown) else known

    def _copied(self, values: Sequence[Value]) -> tuple[Value, Folded | None]:
        memory, (target, source, size) = self._memory, values[:3]
        if not isinstance(size, int) or size > MOST_KNOWN:
            memory.forget(target, size if isinstance(size, int) else None, memory.held(source))
            return target, None
        cells = memory.cells(source, size) if size else ()
        plain = bytes(cell for cell in cells if isinstance(cell, int))
        memory.write(target, cells, memory.held(source) if len(plain) < size else UNKNOWN.things)
        if len(plain) < size or size > _MOST_FOLDED or not (isinstance(source, Pointer) and source.thing.is_text):
            return target, None
        memory.parsed += 1
        for thing in things_of(target):
            thing.is_text = True
        return target, Folded(At(0), ((At(0), plain),))

    def _filled(self, values: Sequence[Value]) -> tuple[Value, None]:
        target, byte, size = values[:3]
        if isinstance(byte, int) and isinstance(size, int) and size <= MOST_KNOWN:
            self._memory.write(target, [byte % 256] * size)
        else:
            self._memory.forget(target, size if isinstance(size, int) else None)
        return target, None

    def _allocated(self, cells: Sequence[int | Unknown], may_be_null: bool) -> Thing:
        thing = Thing(first=lambda: paged(cells))
        thing.existence, thing.may_be_longer = Thing() if may_be_null else None, True
        return thing

    def _other(self, op: Op, name: str, values: Sequence[Value], once: bool) -> Value:
        memory, pointers = self._memory, [v for v, own in zip(values, op.own.operands) if own.type == "ptr"]
        if name in ("malloc", "calloc") and once:  # elsewhere one call stands for many allocations
            size = (
                values[0] * values[1]
                if name == "calloc" and isinstance(values[0], int) and isinstance(values[1], int)
                else 0
            )
            return Pointer(self._allocated([0] * min(size, MOST_KNOWN), not self._sure))
        if name in ("malloc", "calloc"):
            return UNKNOWN
        if name in ("sscanf", "fscanf", "scanf"):
            for value in pointers[1 + (name != "scanf") :]:
                memory.forget(value, None)
            return UNKNOWN
        counts = (
            any(re.search(rb"%[^a-zA-Z%]*[hlzjt]*n", memory.text(own)[0]) for own in pointers[:2])
            if "printf" in name
            else False
        )
        if (
            counts
            or (name not in _READERS and name not in _WRITERS)
            or len(values) <= max(filter(None, (0, *_WRITERS.get(name, ()))), default=0)
        ):
            narrow = [
                (self._constants.width(own.type) or 64) < 8 * self._constants.layouts.pointer for own in op.own.operands
            ]
            memory.escape(
                made_from(v for v, small in zip(values, narrow) if not small or isinstance(v, Pointer)).things
            )
            return UNKNOWN
        for thing in things_of(pointers[0]) if name in ("write", "fwrite") and pointers else ():
            memory.leak(thing)  # a pointer that is written out may be read back
        if name in _WRITERS:
            target, bound = _WRITERS[name]
            most = None if bound is None else values[bound]
            first = memory.cells(values[1], 1) if name == "strcpy" else ()
            memory.forget(values[target], most if isinstance(most, int) else None)
            if first and isinstance(first[0], Unknown):
                memory.write(values[target], first)
        return made_from(pointers) if op.name and op.own.type == "ptr" and "open" not in name else UNKNOWN

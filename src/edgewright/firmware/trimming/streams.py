"""Calls on a fixed file. Each becomes a call of runtime.c, which reads the file from the program's own constants."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from edgewright.errors import InputError
from edgewright.firmware.llvm.syntax import Instruction
from edgewright.firmware.trimming.code import Op
from edgewright.firmware.trimming.constants import Constants
from edgewright.firmware.trimming.memory import Memory
from edgewright.firmware.trimming.values import Pointer, Thing, Value, things_of

# Which argument is the handle.
HANDLES = {
    **dict.fromkeys(["fgetc", "getc", "feof", "ferror", "clearerr", "fclose", "rewind", "fseek", "ftell"], 0),
    **dict.fromkeys(["read", "lseek", "close"], 0),
    "ungetc": 1, "fgets": 2, "getline": 2, "fread": 3, "getdelim": 3,
}  # fmt: skip
OPENING = ("fopen", "open")
_BY_PATH = (
    "stat", "lstat", "fstatat", "statx", "faccessat", "openat", "freopen", "creat", "truncate", "realpath", "unlink",
    "remove", "rename", "fopen64", "open64",
)  # fmt: skip
_BUFFERS = {"fgets": 0, "fread": 0, "read": 1}
_WRITING = 0o3  # of open's flags


class Redirected(NamedTuple):
    call: Instruction
    values: Sequence[Value]
    handle: Pointer | None  # that it gives


class Streams:
    """`files` gives the variable for each path. A handle is a thing of its own, so that its every use is seen."""

    def __init__(self, memory: Memory, constants: Constants, files: Mapping[bytes, str]) -> None:
        self._memory, self._constants, self._files = memory, constants, files
        self._handles: dict[tuple[Op, str], Thing] = {}

    @property
    def unopened(self) -> list[bytes]:
        return [path for path, name in self._files.items() if all(name != own for _, own in self._handles)]

    def redirected(self, op: Op, name: str, values: Sequence[Value]) -> Redirected | None:
        if name in OPENING and len(values) > 1:
            return self._opened(op, name, values)
        if name == "access" and values and (file := self._named(op, values[0])):
            return self._instead(op, name, values, 0, file, 2, None)
        if name in _BY_PATH and any(self._named(op, value) for value in values[:2]):
            raise InputError(f"{op.line} calls {name} on a fixed file: use fopen, open or access, or leave --file out")
        place = HANDLES.get(name)
        for number, value in enumerate(values):
            if isinstance(value, Pointer) and value.thing.file and number == place:
                for thing in things_of(values[_BUFFERS[name]]) if name in _BUFFERS else ():
                    thing.is_text = True
                return self._instead(op, name, values, place, value.thing.file, len(values), None)
            if any(thing.file for thing in things_of(value)) and (
                isinstance(value, Pointer) or number == place or name == "fscanf"
            ):
                usable = f"use {', '.join(HANDLES)}" if place is None else "keep its handle apart from other files'"
                raise InputError(f"{op.line} calls {name} on what may be a fixed file: {usable}, or leave --file out")
        return None

    def _named(self, op: Op, path: Value) -> str | None:
        """The fixed file at a path."""
        text, end = self._memory.text(path)
        if end == 0:
            return self._files.get(text)
        choices = (self._memory.text(Pointer(own)) for own in things_of(path) if own.constant or own.is_text)
        if self._files and any(end == 0 and text in self._files for text, end in choices):
            raise InputError(f"{op.line} has a path that is only sometimes a fixed file's: use a call for each file")
        return None

    def _opened(self, op: Op, name: str, values: Sequence[Value]) -> Redirected | None:
        if (file := self._named(op, values[0])) is None:
            return None
        mode = values[1]
        if not (
            isinstance(mode, int) and not mode & _WRITING
            if name == "open"
            else self._memory.text(mode) in ((b"r", 0), (b"rb", 0), (b"re", 0), (b"rt", 0))
        ):
            raise InputError(f"{op.line} may open a fixed file to write it: leave its --file out")
        handle = self._handles.setdefault((op, file), Thing())
        handle.file = file
        if handle.escaped or self._may_be_open(file):
            raise InputError(
                f"{op.line} opens a fixed file that may be open already: close it first, or leave --file out"
            )
        return self._instead(op, name, values, 0, file, 1, Pointer(handle))

    def _may_be_open(self, file: str) -> bool:
        return self._memory.load(Pointer(self._constants.things[file]), 1) != 0

    def _instead(
        self, op: Op, name: str, values: Sequence[Value], place: int, file: str, count: int, handle: Pointer | None
    ) -> Redirected:
        self._memory.parsed += 1
        texts = [f"ptr {file}" if number == place else str(own) for number, own in enumerate(op.own.operands[:count])]
        given = [Pointer(self._constants.things[file]) if n == place else own for n, own in enumerate(values[:count])]
        return Redirected(
            Instruction(op.name, f"call {op.own.type} @ew_{name}({', '.join(texts)})", op.own.place), given, handle
        )

    def require_closed(self, op: Op, handle: Thing) -> None:
        if handle.file and self._may_be_open(handle.file):
            raise InputError(
                f"{op.line} puts a fixed file's handle where its uses cannot be followed: keep it in a local variable, "
                "or leave --file out"
            )

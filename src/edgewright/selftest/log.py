"""Reading what a self-test printed, as a serial terminal or a debugger saved it."""

import re
import struct
from dataclasses import dataclass, field

EXPECTED = "selftest.expected"  # the file that holds our own run's log
TOLERANCE = 1e-3  # for the signed sum of a float result, as a share of the result's norm

_ESCAPE = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_RECORD = re.compile(
    r"selftest (?:begin build (?P<build>[0-9a-f]{12}) target (?P<target>[!-~]{1,100})"
    r"|layer (?P<number>\d{1,6}) checksum (?P<checksum>[0-9a-f]{8}|none)"
    r"(?: sum (?P<sum>[0-9a-f]{8}) squares (?P<squares>[0-9a-f]{8}))?"
    r" cycles (?P<cycles>\d{1,10}|none) (?P<word>ok|close|unseen|UNSURE|DIFFERS)"
    r"|end (?P<verdict>PASS|FAIL|UNSURE))"
)


@dataclass(frozen=True)
class Line:
    """One layer. `sum` and `squares` are the bits of floats, and only a float result has them."""

    number: int
    checksum: int | None
    sum: int | None
    squares: int | None
    cycles: int | None
    word: str

    def is_close_to(self, wanted: "Line") -> bool:
        if self.sum is None or wanted.sum is None or wanted.squares is None:
            return False
        ours, theirs, squares = struct.unpack("3f", struct.pack("3I", self.sum, wanted.sum, wanted.squares))
        return bool((ours - theirs) ** 2 <= TOLERANCE**2 * squares)


@dataclass
class Run:
    """What is missing from the log is None."""

    build: str | None = None
    target: str | None = None
    lines: list[Line] = field(default_factory=list)
    verdict: str | None = None


def _number(text: str | None, base: int) -> int | None:
    return None if text is None or text == "none" else int(text, base)


def read_runs(content: bytes) -> list[Run]:
    # The records are ASCII, so dropping NULs also decodes UTF-16, even where only a part of the file is that.
    text = _ESCAPE.sub("", content.replace(b"\0", b"").decode("latin-1"))
    runs: list[Run] = []
    for found in _RECORD.finditer(text):
        if found["build"] or not runs or runs[-1].verdict:
            runs.append(Run(found["build"], found["target"]))
        if found["number"]:
            checksum, total, squares = (_number(found[key], 16) for key in ("checksum", "sum", "squares"))
            cycles = _number(found["cycles"], 10)
            runs[-1].lines.append(Line(int(found["number"]), checksum, total, squares, cycles, found["word"]))
        runs[-1].verdict = found["verdict"]
    return runs

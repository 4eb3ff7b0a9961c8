"""Plays a trace to a built model. It is a process of its own, since a designer's model may crash or hang.

Before each command it prints that command's number, at the first difference what that is, and else null at the end.
"""

import itertools
import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from edgewright.errors import ToolchainError
from edgewright.toolchain.native import load_library

_MOST_READS = 50_000_000


class _Bench:
    def __init__(self, library: bytes, head: dict[str, Any]) -> None:
        try:
            ffi, self.model = load_library(library, Path(__file__).with_name("bench.h").read_text("utf-8"))
            _ = self.model.unit_reset, self.model.unit_write
        except (ToolchainError, AttributeError) as problem:
            named = re.search(r"undefined symbol: (\w+)", str(problem))
            sys.exit(f"it does not define {named[1]}" if named else str(problem))
        self.memories = head["memories"]
        self.actual = {name: np.full(m["size"], head["blank"], np.uint8) for name, m in self.memories.items()}
        self.meant = {name: content.copy() for name, content in self.actual.items()}
        self.windows = dict(zip(self.memories, self.model.bench_memories))
        for name, window in self.windows.items():
            window.bytes, window.address = ffi.from_buffer(self.actual[name]), self.memories[name]["address"]
            window.size = window.first = self.memories[name]["size"]
        self.model.unit_reset()

    def _differences(self) -> Iterator[str]:
        if self.model.bench_strayed:
            yield f"the model reaches 0x{self.model.bench_strayed - 1:08x}, outside the unit's memories"
        if self.model.bench_broke_handshake:
            yield "the model takes back or changes a request before it is granted, which OBI forbids"
        for name, window in self.windows.items():
            span, window.first, window.end = slice(window.first, window.end), window.size, 0
            wrong = np.flatnonzero(self.actual[name][span] != self.meant[name][span]) + span.start
            if wrong.size and not self.memories[name]["inner"]:
                values = f"the model leaves 0x{self.actual[name][wrong[0]]:02x}"
                values += f" and the description 0x{self.meant[name][wrong[0]]:02x}"
                yield f"{wrong.size:,} byte(s) of {name} differ; at 0x{window.address + wrong[0]:08x} {values}"

    def _bytes(self, event: dict[str, Any]) -> None:
        name, content = event["memory"], np.frombuffer(bytes.fromhex(event["bytes"]), np.uint8)
        window = self.windows[name]
        span = slice(first := event["address"] - window.address, first + content.size)
        self.meant[name][span] = content
        if event["do"] == "set":
            self.actual[name][span] = content
        else:
            window.first, window.end = min(window.first, span.start), max(window.end, span.stop)

    def play(self, event: dict[str, Any]) -> str:
        match event["do"]:
            case "reset":
                self.model.unit_reset()
            case "set" | "expect":
                self._bytes(event)
            case "write":
                self.model.unit_write(event["offset"], event["value"])
            case "poll" if not self.model.bench_poll(event["offset"], event["mask"], event["until"], _MOST_READS):
                return f"the model's register at 0x{event['offset']:02x} still says busy after {_MOST_READS:,} reads"
            case "compare":
                return next(self._differences(), "")
        return ""


def main(library: Path, trace: Path, report: Path) -> None:
    with trace.open(encoding="utf-8") as lines, report.open("w", buffering=1, encoding="utf-8") as told:
        bench, numbers = _Bench(library.read_bytes(), json.loads(next(lines))), itertools.count()
        for event in map(json.loads, lines):
            if event["do"] == "command":
                print(next(numbers), file=told)
            if difference := bench.play(event):
                print(json.dumps(difference), file=told)
                return
        print(json.dumps(None), file=told)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
    os._exit(0)  # a model's own destructors need not be sound

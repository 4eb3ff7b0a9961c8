"""A designer's own model of a unit, in C or in RTL, beside the description."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from edgewright.benches import traces
from edgewright.describe.chip import Chip
from edgewright.errors import InputError, ToolchainError
from edgewright.files import read_bytes
from edgewright.toolchain.native import build_library
from edgewright.toolchain.verilator import verilated

_MOST_BYTES, _SECONDS_A_COMMAND = 64 << 20, 120
_RTL, _C = {".v", ".sv"}, {".c", ".h"}


def _own(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")


def declarations() -> str:
    return _own("bench.h")


def harness_around(body: str, exported: str = "") -> dict[str, str]:
    """C++ with the bench's memories, which may include its clock and its bus."""
    own = f'extern "C" {{\n{declarations()}{exported}{_own("bench.c")}}}\n'
    return {"harness.cpp": f"#include <stdint.h>\n{own}{body}"} | {name: _own(name) for name in ("clocked.h", "obi.h")}


def _built(files: Sequence[Path]) -> bytes:
    kinds, head = {file.suffix.lower() for file in files}, "#include <stdint.h>\n"
    texts = {file.name: read_bytes(file, _MOST_BYTES, InputError).decode("utf-8-sig", "replace") for file in files}
    if kinds <= _RTL:
        return verilated(files, harness_around(_own("obi.cpp")))
    if not kinds <= _C or len(texts) < len(files):
        raise InputError("a unit's model is C (.c, .h) or RTL (.v, .sv), in files with names of their own")
    declared = f"{head}{_own('bench.h')}"
    sources = {
        name: f'{declared}#line 1 "{name}"\n{text}' if name.endswith(".c") else text for name, text in texts.items()
    }
    return build_library(sources | {"edgewright_bench.c": declared + _own("bench.c")})


@dataclass(frozen=True)
class Backing:
    chip: Chip
    unit: str
    title: str
    library: bytes

    @staticmethod
    def of(chip: Chip, unit: str, files: Sequence[Path]) -> "Backing":
        if unit not in (names := [own.name for own in traces.on_bus(chip)]):
            raise InputError(f"{chip.name} has no unit {unit!r} on the bus; it has {', '.join(names) or 'none'}")
        return Backing(chip, unit, ", ".join(file.name for file in files), _built(files))

    def _played(self, folder: Path) -> tuple[list[int | str | None], str]:
        """The player's report, and how it ended if that was not by itself."""
        (report := folder / "report").touch()
        command = [
            sys.executable,
            "-m",
            "edgewright.benches.player",
            *(str(folder / n) for n in ("model", "trace", "report")),
        ]
        with (folder / "said").open("wb") as said, subprocess.Popen(command, stdout=said, stderr=said) as player:
            size, moved = 0, time.monotonic()
            try:
                while player.poll() is None and time.monotonic() - moved < _SECONDS_A_COMMAND:
                    time.sleep(0.02)
                    size, moved = (size, moved) if size == (now := report.stat().st_size) else (now, time.monotonic())
            finally:
                code = player.poll()
                player.kill()
        last = "".join(f": {line}" for line in (folder / "said").read_text("utf-8", "replace").splitlines()[-1:])
        ending = (
            f"the model hangs for {_SECONDS_A_COMMAND} s" if code is None else f"the model crashes{last}" * bool(code)
        )
        return [json.loads(line) for line in report.read_text("utf-8").splitlines()], ending

    def first_difference(self, events: Sequence[traces.Event]) -> str:
        """Empty, if they agree on every command."""
        with tempfile.TemporaryDirectory(prefix="edgewright-") as name:
            (Path(name) / "model").write_bytes(self.library)
            (Path(name) / "trace").write_bytes(traces.trace_file(self.chip, self.chip.unit(self.unit), events))
            report, ending = self._played(Path(name))
        numbers = [line for line in report if isinstance(line, int)]
        if report[-1:] == [None]:
            return ""
        problem = next((line for line in report if isinstance(line, str)), ending or "the model ends the simulation")
        if not numbers:
            why = problem.removeprefix("the model crashes: ")
            raise ToolchainError(f"{self.title} cannot be started: {why}. docs/benches.md has what it must define")
        command = [event for event in events if event["do"] == "command"][numbers[-1]]
        fields = ", ".join(f"{name}={value}" for name, value in command["fields"].items())
        place = f", in {command['place']}" if "place" in command else ""
        return f"They first differ on command {numbers[-1]:,}{place}, {command['name']} with {fields}: {problem}."

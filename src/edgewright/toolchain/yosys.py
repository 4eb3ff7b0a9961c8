"""RTL as NAND, NOR and NOT gates and flip-flops, by Yosys."""

import re
import shutil
import subprocess
from dataclasses import dataclass

from edgewright.errors import ToolchainError
from edgewright.toolchain.cache import cached
from edgewright.toolchain.scratch import blame_full_disk, scratch

TRANSISTORS_A_GATE = 4  # of a NAND with two inputs, the unit of area
_SCRIPT = (
    "synth -flatten -noabc -top {top}; check -assert; stat; "
    "async2sync; dffunmap; abc -fast -g cmos2; opt_clean; stat -tech cmos"
)
_MOST_SECONDS, _SHOWN_LINES = 7200, 8


@dataclass(frozen=True)
class Synthesis:
    kge: float
    flip_flops: int
    latches: int
    tool: str


def require_yosys() -> str:
    """Its version."""
    if not shutil.which("yosys"):
        raise ToolchainError("synthesis needs Yosys: run `apt-get install yosys`")
    return subprocess.run(["yosys", "-V"], capture_output=True, text=True).stdout.partition(" (")[0].strip()


def _log(verilog: str, script: str) -> dict[str, bytes]:
    with scratch() as folder:
        (folder / "top.v").write_text(verilog, "utf-8")
        try:
            command = ["yosys", "-q", "-p", re.sub(r"\bstat\b", "tee -a counts stat", script), "top.v"]
            done = subprocess.run(command, cwd=folder, capture_output=True, errors="replace", timeout=_MOST_SECONDS)
        except subprocess.TimeoutExpired:
            raise ToolchainError(f"Yosys took more than {_MOST_SECONDS} s: give it a smaller design") from None
        if done.returncode:
            blame_full_disk(folder, done.returncode, done.stderr)
            said = (done.stdout + done.stderr).splitlines()[-_SHOWN_LINES:] or ["it was killed, perhaps for memory"]
            raise ToolchainError("\n".join(["Yosys cannot synthesise the RTL:", *said]))
        return {"counts": (folder / "counts").read_bytes()}


def _cells(report: str, kinds: str) -> int:
    """Later versions print the count before the name."""
    rows = re.findall(rf"^ *(\d*) *\$_(?:{kinds})\w* *(\d*)$", report, re.MULTILINE)
    return sum(int(before or after) for before, after in rows)


def synthesised(verilog: str, top: str) -> Synthesis:
    tool, script = require_yosys(), _SCRIPT.format(top=top)
    *_, generic, mapped = (
        cached((tool, script, verilog), lambda: _log(verilog, script))["counts"].decode().split("Printing statistics")
    )
    if not (transistors := re.search(r"transistors: +(\d+)", mapped)):
        raise ToolchainError(f"{tool} gives no count of transistors: install Yosys 0.23 or later")
    kge = int(transistors[1]) / TRANSISTORS_A_GATE / 1000
    return Synthesis(kge, _cells(mapped, "DFF"), _cells(generic, "DLATCH|SR_"), tool)

"""Generated RTL beside the simulator, and the speed of a search of designs."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from tables import Table, recorded_inputs

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import numpy as np

from edgewright.compiler import job_for
from edgewright.hardware.choosing import DESIGNS, Budget, choose
from edgewright.hardware.circuits.top import verilog_of
from edgewright.hardware.cosimulation import checked
from edgewright.hardware.launches import launches_of
from edgewright.hardware.plans.units import plan_of
from edgewright.hardware.sheets.summary import title_of
from support import circuits

SEARCH = "pixels=1,2,3,4,8", "outputs=4..32", "inputs=2,8", "memory=8KiB..128KiB"


def _chips(path: Path):
    for style in None, "hybrid", "instructions":
        design = choose(job_for(path, "c")[0], Budget(64, 128 << 10), style, None, lambda _: None).design
        yield title_of(design), design.chip()
        if style is None:
            yield "the same with 32 banks", design.changed(banks=32).chip()
    for step in 1, 2, 3:
        yield f"the tutorial's, step {step}", circuits.tutorial(step)


def _span(ratios: list[float]) -> str:
    return f"{min(ratios):.2f} to {max(ratios):.2f}" if ratios else "-"


def cosimulation(folder: Path) -> Iterator[Table]:
    columns = (
        "layers on it",
        "results",
        "cycles, simulated",
        "with the RTL",
        "ratio, by layer",
        "of the units' busy cycles",
    )
    for model in "kws", "ic":
        path, table = folder / f"{model}_int8.tflite", Table(f"`{model}_int8`", columns, mean=False)
        inputs, wanted = recorded_inputs(path), np.load(path.with_suffix(".expected.npz"))["out0"][0]
        for title, chip in _chips(path):
            artifact = (job := job_for(path, chip)[0]).build()
            plan = plan_of(chip, (), launches_of(job, artifact))
            found = checked(plan, verilog_of(plan), artifact, inputs)
            used = [layer for layer in found.layers if layer.uses_rtl]
            busy = [layer.rtl_busy / layer.simulated_busy for layer in used if layer.simulated_busy]
            exact = "exact" if found.exact and np.array_equal(found.outputs[0], wanted) else "**wrong**"
            cycles = (f"{count:,}" for count in found.cycles)
            table.row(title, [str(len(used)), exact, *cycles, _span([layer.ratio for layer in used]), _span(busy)])
            print(table.rows[-1], file=sys.stderr, flush=True)
        yield table


def exploring(folder: Path) -> Iterator[Table]:
    table = Table(
        "`vww_int8`", ("points", "simulated", "on the frontier", "the screen's worst error", "seconds"), mean=False
    )
    with tempfile.TemporaryDirectory() as scratch:
        command = [Path(sys.executable).with_name("edgewright"), "explore", folder / "vww_int8.tflite", "--json"]
        command += ["-t", DESIGNS["engine"], "-o", f"{scratch}/x.json", "--workers", "2"]
        command += ["--plot", Path(__file__).parents[1] / "docs/exploring.png", *(f"--vary={text}" for text in SEARCH)]
        start = time.perf_counter()
        done = subprocess.run(
            command, stdout=subprocess.PIPE, check=True, env=os.environ | {"EDGEWRIGHT_CACHE": scratch}
        )
    seconds, found = time.perf_counter() - start, json.loads(done.stdout)
    pairs = [(own["estimated"]["cycles"], own["simulated"]["cycles"]) for own in found["points"] if own["simulated"]]
    counts = map(str, (len(found["points"]), len(pairs), len(found["frontier"])))
    table.row(
        "the engine, from an empty cache", [*counts, f"{max(abs(a / b - 1) for a, b in pairs):.1%}", f"{seconds:.0f}"]
    )
    yield table

"""Prints the tables of docs/benchmarks.md: python benchmarks/run.py FOLDER_OF_MODELS"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from baselines import BASELINES, VEGA_PJ_A_MAC

import edgewright as ew
from edgewright.profile import Profile
from edgewright.program import Program

TURNS, CALLS_A_TURN = 100, 20


def row(title: str, cells: Sequence[str], mean: str = "") -> None:
    print(f"| {title} | {' | '.join(cells)} | {mean} |", flush=True)


def heading(title: str) -> None:
    print(f"\n| {title} | {' | '.join(BASELINES)} | geometric mean |\n|---|{'---:|' * (len(BASELINES) + 1)}")


def counts(title: str, values: Sequence[float | None], form: str = ",") -> None:
    row(title, [format(value, form) for value in values])


def ratios(title: str, above: Sequence[float | None], below: Sequence[float | None]) -> None:
    values = [(a or 0) / (b or 0) for a, b in zip(above, below)]
    row(f"**{title}**", [f"**{value:.2f}**" for value in values], f"**{geometric_mean(values):.2f}**")


def sample(path: Path, program: Program) -> np.ndarray:
    """A recorded input if there is one beside the model; branches make instruction counts depend a little on it."""
    recorded, (info,) = path.with_suffix(".expected.npz"), program.inputs
    if recorded.exists():
        return np.load(recorded)["in0"][0]
    return np.random.default_rng(0).integers(-128, 128, info.shape).astype(info.dtype)


def quickest(*calls: Callable[[], object], turns: int = TURNS, repeats: int = CALLS_A_TURN) -> list[float]:
    """Seconds for each call. They take turns, so that all meet the same machine."""
    best = [np.inf] * len(calls)
    for _ in range(turns):
        for number, call in enumerate(calls):
            start = time.perf_counter()
            for _ in range(repeats):
                call()
            best[number] = min(best[number], (time.perf_counter() - start) / repeats)
    return best


def simulated(paths: Sequence[Path], target: str) -> None:
    programs = [ew.compile(path, target) for path in paths]
    inputs = [sample(path, program) for path, program in zip(paths, programs)]
    profiles: list[Profile] = [program.profile(x) for program, x in zip(programs, inputs)]
    instructions, flash, arena, _ = zip(*BASELINES.values())
    heading(f"`{target}`, simulated")
    counts("Instructions", [p.instructions for p in profiles])
    counts("The library's, on RV32IMC", instructions)
    ratios("Times fewer", instructions, [p.instructions for p in profiles])
    counts("Cycles", [p.cycles for p in profiles])
    counts("Energy, µJ (estimated)", [p.energy_uj for p in profiles], ".1f")
    counts("RAM, bytes", [p.ram_bytes for p in profiles])
    ratios("Of TensorFlow Lite Micro's arena", [p.ram_bytes for p in profiles], arena)
    counts("Flash, bytes", [p.flash_bytes for p in profiles])
    ratios("Of the library's flash", [p.flash_bytes for p in profiles], flash)
    simulator_speed(programs, inputs, profiles)


def simulator_speed(programs: Sequence[Program], inputs: Sequence[np.ndarray], profiles: Sequence[Profile]) -> None:
    seconds = [quickest(lambda p=p, x=x: p.run(x), turns=20, repeats=1)[0] for p, x in zip(programs, inputs)]
    counts(
        "Simulator, million instructions a second (measured)",
        [p.instructions / s / 1e6 for p, s in zip(profiles, seconds)],
        ".0f",
    )


def system(paths: Sequence[Path], target: str, rounding: str = "exact") -> None:
    programs = [ew.compile(path, target, rounding=rounding) for path in paths]
    inputs = [sample(path, program) for path, program in zip(paths, programs)]
    profiles = [program.profile(x) for program, x in zip(programs, inputs)]
    cycles, energies = [p.cycles for p in profiles], [p.energy_uj * 1e6 / p.macs for p in profiles]
    heading(f"`{target}`, {rounding} rounding, simulated")
    counts("Cycles", cycles)
    ratios(
        "Times as fast as `cv32e40p`",
        [ew.compile(p, "cv32e40p").profile(x).cycles for p, x in zip(paths, inputs)],
        cycles,
    )
    if target == "pulp-ne16":
        ratios("Of GAP9's published cycles", cycles, [baseline.gap9_cycles for baseline in BASELINES.values()])
    if target != "pulp":
        counts("MACs offloaded", [p.offloaded for p in profiles], ".0%")
    counts("Energy, pJ a MAC (estimated)", energies, ".2f")
    close = [sum(abs(layer.predicted_cycles / layer.cycles - 1) <= 0.1 for layer in p.layers) for p in profiles]
    row("Layers predicted within 10%", [f"{n} of {len(p.layers)}" for n, p in zip(close, profiles)])
    if target == "pulp":
        ratios("Of Vega's published energy a MAC", energies, [VEGA_PJ_A_MAC] * len(paths))
        simulator_speed(programs, inputs, profiles)


def beside_xnnpack(path: Path) -> list[float]:
    from ai_edge_litert.interpreter import Interpreter

    program, peer = ew.compile(path), Interpreter(str(path), num_threads=1)
    peer.allocate_tensors()
    x, source, result = sample(path, program), peer.get_input_details()[0], peer.get_output_details()[0]
    into, out_of = source["index"], result["index"]
    calls = lambda: program.run(x), lambda: (peer.set_tensor(into, x), peer.invoke(), peer.get_tensor(out_of))
    return [seconds * 1e6 for seconds in quickest(*calls)]


def host(paths: Sequence[Path], kind: str) -> None:
    ours, theirs = zip(*map(beside_xnnpack, paths))
    heading(f"`host`, {kind}, measured")
    counts("Microseconds a call", ours, ".1f")
    counts("LiteRT with XNNPACK", theirs, ".1f")
    ratios("Times as fast", theirs, ours)


def compile_seconds(path: Path, target: str) -> list[float]:
    """The whole command, with an empty cache and then again."""
    with tempfile.TemporaryDirectory() as folder:
        command = [Path(sys.executable).with_name("edgewright"), "compile", path, "-t", target, "-o", f"{folder}/out"]
        environment = {**os.environ, "EDGEWRIGHT_CACHE": f"{folder}/cache"}

        def build() -> None:
            subprocess.run(command, env=environment, check=True, capture_output=True)

        return quickest(build, build, turns=1, repeats=1)


def compiling(paths: Sequence[Path]) -> None:
    heading("`edgewright compile`, seconds, measured")
    for target in "host", "c", "rv32imc", "cv32e40p", "pulp", "pulp-ne16", "vta":
        row(f"`{target}`: first / cached", ["{:.1f} / {:.2f}".format(*compile_seconds(path, target)) for path in paths])


def main(folder: Path) -> None:
    models = {kind: [folder / f"{name}_{kind}.tflite" for name in BASELINES] for kind in ("int8", "f32")}
    if missing := [path.name for paths in models.values() for path in paths if not path.exists()]:
        sys.exit(f"{folder} lacks {', '.join(missing)}: docs/benchmarks.md says where they come from")
    for target in "rv32imc", "cv32e40p":
        simulated(models["int8"], target)
    for target, rounding in ("pulp", "exact"), ("pulp-ne16", "exact"), ("pulp-ne16", "hardware"), ("vta", "hardware"):
        system(models["int8"], target, rounding)
    for kind, paths in models.items():
        host(paths, kind)
    compiling(models["int8"])


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)

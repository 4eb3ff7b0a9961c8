"""The tables for simulated chips."""

import re
import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from baselines import BASELINES, VEGA_PJ_A_MAC
from tables import Table, quickest, recorded_inputs, tiny_models

import edgewright as ew
from edgewright.inputs import random_inputs
from edgewright.profile import Profile

LIBRARY_INSTRUCTIONS, LIBRARY_FLASH, MICRO_ARENA, GAP9_CYCLES = zip(*BASELINES.values())
GCC, EFFORT = "riscv64-unknown-elf-gcc", 6


def profile(path: Path, target: Any, **options: Any) -> Profile:
    return ew.compile(path, target, **options).profile(*recorded_inputs(path) or ())


def profiles(folder: Path, target: Any, **options: Any) -> list[Profile]:
    return [profile(path, target, **options) for path in tiny_models(folder)]


def simulator_speed(table: Table, folder: Path, target: Any) -> None:
    speeds = []
    for program in (ew.compile(path, target) for path in tiny_models(folder)):
        inputs = random_inputs(program.inputs)
        (seconds,) = quickest(lambda: program.run(*inputs), turns=10)  # noqa: B023
        speeds.append(program.profile().instructions / seconds / 1e6)
    table.counts("Simulator, million instructions a second (measured)", speeds, ".0f")


def cores(folder: Path) -> Iterator[Table]:
    plain = profiles(folder, "rv32imc")
    targets = {f"`{name}`": name for name in ("rv32imc", "cv32e40p", "rv32-vector", "cortex-m4")}
    for title, target in (targets | {"`cv32e40p` with `xpulpnn`": ew.target("cv32e40p", xpulpnn=True)}).items():
        found = profiles(folder, target)
        table = Table(f"{title}, {'cycles estimated' if found[0].cycles_estimated else 'simulated'}")
        table.counts("Instructions", [p.instructions for p in found])
        if target not in ("rv32-vector", "cortex-m4"):
            table.ratios("Times fewer than the library", LIBRARY_INSTRUCTIONS, [p.instructions for p in found])
        table.counts("Cycles", [p.cycles for p in found])
        table.counts("MACs a cycle", [p.macs / p.cycles for p in found], ".2f")
        if target != "rv32imc":
            table.ratios("Times as fast as `rv32imc`", [p.cycles for p in plain], [p.cycles for p in found])
        table.counts("Energy, µJ (estimated)", [p.energy_uj for p in found], ".1f")
        table.counts("RAM, bytes", [p.ram_bytes for p in found])
        table.ratios("Of TensorFlow Lite Micro's arena", [p.ram_bytes for p in found], MICRO_ARENA)
        table.counts("Flash, bytes", [p.flash_bytes for p in found])
        table.ratios("Of the library's flash", [p.flash_bytes for p in found], LIBRARY_FLASH)
        simulator_speed(table, folder, target)
        yield table


def smallest_budget(path: Path) -> int:
    try:
        ew.compile(path, "rv32imc", ram=1)
    except ew.EdgewrightError as refusal:
        return int(re.findall(r"smallest budget that works is (\d+)", str(refusal))[0])
    raise AssertionError("no model fits one byte")


def memory(folder: Path) -> Iterator[Table]:
    paths, plain, table = tiny_models(folder), profiles(folder, "rv32imc"), Table("`rv32imc` with options, simulated")
    for title, budgets in (
        ("half of that arena", [n // 2 for n in MICRO_ARENA]),
        ("the least", map(smallest_budget, paths)),
    ):
        found = [profile(path, "rv32imc", ram=budget) for path, budget in zip(paths, budgets)]
        table.counts(f"`--ram` {title}: bytes of RAM", [p.ram_bytes for p in found])
        table.ratios("Of TensorFlow Lite Micro's arena", [p.ram_bytes for p in found], MICRO_ARENA)
        table.ratios("Instructions, of the library's", [p.instructions for p in found], LIBRARY_INSTRUCTIONS)
    small = profiles(folder, "rv32imc", objective="size")
    table.counts("`--objective size`: bytes of flash", [p.flash_bytes for p in small])
    table.ratios("Of the library's flash", [p.flash_bytes for p in small], LIBRARY_FLASH)
    table.ratios("Cycles, of the default's", [p.cycles for p in small], [p.cycles for p in plain])
    yield table


def options(folder: Path) -> Iterator[Table]:
    table = Table("Against the default, simulated")
    for target in "rv32imc", "cv32e40p":
        plain, searched = profiles(folder, target), profiles(folder, target, effort=EFFORT)
        table.ratios(
            f"`{target}`, `--effort {EFFORT}`: cycles", [p.cycles for p in searched], [p.cycles for p in plain]
        )
        if shutil.which(GCC):
            theirs = [p.instructions for p in profiles(folder, target, cc=GCC)]
            table.ratios(f"`{target}`, `--cc {GCC}`: instructions", theirs, [p.instructions for p in plain])
    yield table
    targets, path = ("rv32imc", "cv32e40p", "rv32-vector"), folder / "sww_int8.tflite"
    with warnings.catch_warnings(action="ignore"):
        whole, streamed = ([ew.compile(path, t, stream=axis).profile() for t in targets] for axis in (None, 1))
    table = Table("`sww_int8` with `--stream 1`, simulated", [f"`{target}`" for target in targets])
    table.ratios("Times fewer MACs a frame", [p.macs for p in whole], [p.macs for p in streamed])
    table.ratios("Times fewer cycles", [p.cycles for p in whole], [p.cycles for p in streamed])
    yield table


def systems(folder: Path) -> Iterator[Table]:
    single = profiles(folder, "cv32e40p")
    for target, rounding in ("pulp", "exact"), ("pulp-ne16", "exact"), ("pulp-ne16", "hardware"), ("vta", "hardware"):
        found, table = profiles(folder, target, rounding=rounding), Table(f"`{target}`, {rounding} rounding, simulated")
        cycles, energies = [p.cycles for p in found], [p.energy_uj * 1e6 / p.macs for p in found]
        table.counts("Cycles", cycles)
        table.counts("MACs a cycle", [p.macs / p.cycles for p in found], ".1f")
        table.ratios("Times as fast as `cv32e40p`", [p.cycles for p in single], cycles)
        if target == "pulp-ne16":
            table.ratios("Of GAP9's published cycles", cycles, GAP9_CYCLES)
        if target != "pulp":
            table.counts("MACs offloaded", [p.offloaded for p in found], ".0%")
        table.counts("Energy, pJ a MAC (estimated)", energies, ".2f")
        close = [sum(abs(layer.predicted_cycles / layer.cycles - 1) <= 0.1 for layer in p.layers) for p in found]
        table.row("Layers predicted within 10%", [f"{n} of {len(p.layers)}" for n, p in zip(close, found)])
        if target == "pulp":
            table.ratios("Of Vega's published energy a MAC", energies, [VEGA_PJ_A_MAC] * len(found))
            simulator_speed(table, folder, target)
        yield table

"""ZigZag on the exported files: its estimates beside the simulator's figures, and what its schedules gain."""

import logging
import re
import tempfile
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import edgewright as ew
from edgewright import frontends
from edgewright.describe.chip import Chip
from edgewright.describe.units import CORES
from edgewright.exporting import zigzag_files
from edgewright.files import write_files

MODELS = ("kws", "ic")
CHIPS = ("pulp-ne16", "vta", "dimc", "vsa")
MAPPED = (
    ("pulp-ne16", {}, "exact"),
    ("pulp-ne16", {"l1": 16384}, "exact"),
    ("pulp", {"l1": 16384}, "exact"),
    ("vta", {}, "hardware"),  # otherwise its layers stay on the core
    ("dimc", {}, "exact"),
)
_FIGURES = re.compile(r"([\d,]+) cycles simulated, against ([\d,]+)")


def _table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    lines = [titles, ["---", "---", *["---:"] * (len(titles) - 2)], *rows]
    return ["\n".join(f"| {' | '.join(line)} |" for line in lines)]


def _estimated(model: Path, chip: Chip) -> dict[str, tuple[int, float, float]]:
    """Each layer's products, cycles and uJ, by ZigZag's own front door."""
    from zigzag.api import get_hardware_performance_zigzag

    logging.getLogger("zigzag").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        write_files(folder, zigzag_files.export(frontends.load(model), {}, chip, print))
        paths = (f"{folder}/{name}.yaml" for name in ("workload", "hardware", "mapping"))
        *_, [(_, layers)] = get_hardware_performance_zigzag(*paths, dump_folder=folder, loma_show_progress_bar=False)
    return {
        cost.layer.name.partition("_")[2]: (cost.layer.total_mac_count, cost.latency_total2, cost.energy_total / 1e6)
        for cost, _ in layers
    }


def _beside(model: Path, chip: Chip) -> list[str]:
    theirs = _estimated(model, chip)
    ours = [row for row in ew.compile(model, chip, rounding="hardware").profile().layers if row.unit != CORES]
    assert all(theirs[row.name][0] == row.macs for row in ours), "the two did not do the same work"
    cycles, energy = (sum(theirs[row.name][n] for row in ours) for n in (1, 2))
    simulated, spent = sum(row.cycles for row in ours), sum(row.energy_uj for row in ours)
    figures = f"{cycles:,.0f}", f"{simulated:,}", f"**{simulated / cycles:.1f}**"
    return [f"{len(ours)} of {len(theirs)}", *figures, f"{energy:.2f}", f"{spent:.2f}", f"**{spent / energy:.1f}**"]


def zigzag_estimates(folder: Path) -> list[str]:
    titles = ["Chip", "Model", "layers", "cycles, ZigZag", "simulated", "ratio", "uJ, ZigZag", "simulated", "ratio"]
    cases = ((name, model) for name in CHIPS for model in MODELS)
    return _table(titles, ([f"`{n}`", f"`{m}`", *_beside(folder / f"{m}_int8.tflite", ew.target(n))] for n, m in cases))


def _mapped(model: Path, chip: Chip, rounding: str) -> list[str]:
    with warnings.catch_warnings(action="ignore"):
        before, after = (ew.compile(model, chip, rounding=rounding, mapper=m).profile() for m in (None, "zigzag"))
    lines = [line for row in after.layers for line in (*row.chosen, *row.refused) if line.startswith("ZigZag")]
    pairs = [[int(n.replace(",", "")) for n in found.groups()] for line in lines if (found := _FIGURES.search(line))]
    kept = sum(line.startswith("ZigZag") for row in after.layers for line in row.chosen)
    theirs, ours = map(sum, zip(*pairs))
    counts = f"{len(pairs)} of {len(lines)}", f"{theirs / ours:.2f}", str(kept)
    return [*counts, f"{before.cycles:,}", f"{after.cycles:,}", f"**{1 - after.cycles / before.cycles:.1%}**"]


def zigzag_schedules(folder: Path) -> list[str]:
    titles = ["Chip", "Model", "built", "their cycles, over ours", "kept", "cycles before", "after", "saved"]
    rows = []
    for name, parameters, rounding in MAPPED:
        title = ", ".join([f"`{name}`", *(f"{key} {size // 1024} KiB" for key, size in parameters.items())])
        chip = ew.target(name, **parameters)
        rows += [[title, f"`{model}`", *_mapped(folder / f"{model}_int8.tflite", chip, rounding)] for model in MODELS]
    return _table(titles, rows)

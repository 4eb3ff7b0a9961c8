"""The tables of docs/proofs.md: what is proved and how soon, seeded faults, and the core against its RTL."""

import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from tables import Table, tiny_models

import edgewright as ew
from edgewright.inputs import random_inputs

sys.path.append(str(Path(__file__).parents[1] / "tests"))

EXACT = "host c rv32imc rv32imfc cv32e40p rv32-vector cortex-m4 pulp pulp-ne16 vta dimc vsa cgra fibha tiled"
_PROGRAMS = 100


def _verified(path: Path, target: str) -> str:
    start, found = time.monotonic(), ew.verify(path, target)
    others = Counter(row.grade for row in (*found.layers, *found.checks) if row.grade != "proved")
    proved = sum(layer.grade == "proved" for layer in found.layers)
    left = "".join(f", {count} {grade}" for grade, count in others.items())
    return f"{proved} of {len(found.layers)}{left}; {time.monotonic() - start:.0f} s"


def proofs(folder: Path) -> Iterator[Table]:
    models = tiny_models(folder)
    table = Table("Layers proved; time", [path.stem.removesuffix("_int8") for path in models], mean=False)
    for target in EXACT.split():
        table.row(f"`{target}`", [_verified(path, target) for path in models])
    yield table


def faults(_: Path) -> Iterator[Table]:
    from support.faults import CAMPAIGN, KINDS, NETWORK, seeded

    columns = (
        "seeded",
        "show on random input",
        "of those, refuted",
        "refuted, though they do not show",
        "proved harmless",
    )
    counts = {kind: [0] * len(columns) for kind in (*KINDS, "all")}
    with tempfile.TemporaryDirectory() as name:
        (path := Path(name) / "model.tflite").write_bytes(NETWORK)
        for target, kind, seed in CAMPAIGN:
            outcome = seeded(path, target, kind, seed)
            refuted, proved = bool(outcome.refuted), all(finding.grade == "proved" for finding in outcome.findings)
            own = True, outcome.changes, outcome.changes and refuted, refuted and not outcome.changes, proved
            for row in counts[kind], counts["all"]:
                row[:] = map(sum, zip(row, own))
    table = Table("Faults", columns, mean=False)
    for kind, row in counts.items():
        table.row(kind, list(map(str, row)))
    yield table


def rtl(folder: Path) -> Iterator[Table]:
    from support.core_rtl import both, inference
    from support.riscv import RAM, assemble, image_of
    from support.riscv_programs import random_core_v_program

    table = Table("`cv32e40p`", ("results", "cycles on the RTL", "in our simulator", "apart by, at most"), mean=False)

    def row(name: str, runs: list[tuple[bool, int, int]]) -> None:
        alike, theirs, ours = zip(*runs)
        apart = max(abs(b / a - 1) for a, b in zip(theirs, ours))
        table.row(name, ["equal" if all(alike) else "DIFFER", f"{sum(theirs):,}", f"{sum(ours):,}", f"{apart:.3%}"])

    for path in tiny_models(folder):
        program = ew.compile(path, "cv32e40p")
        (wanted, theirs), (found, ours) = inference(program, random_inputs(program.inputs))
        row(path.stem, [(wanted == found, theirs, ours)])
    programs = (random_core_v_program(seed) for seed in range(_PROGRAMS))
    runs = (both(image_of(assemble(source), data)) for source, data in programs)
    same = [((a.memory(RAM, 1 << 16) == b.memory(RAM, 1 << 16)).all(), theirs, ours) for (a, theirs), (b, ours) in runs]
    row(f"{_PROGRAMS} random programs", same)
    yield table

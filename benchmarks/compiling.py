"""The table of compile times."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tables import Table, quickest, tiny_models

TARGETS = "host", "c", "rv32imc", "cv32e40p", "rv32-vector", "cortex-m4", "pulp", "pulp-ne16", "vta"


def seconds(path: Path, target: str) -> list[float]:
    """The whole command, with an empty cache and then again."""
    with tempfile.TemporaryDirectory() as folder:
        command = [Path(sys.executable).with_name("edgewright"), "compile", path, "-t", target, "-o", f"{folder}/out"]
        environment = {**os.environ, "EDGEWRIGHT_CACHE": f"{folder}/cache"}

        def build() -> None:
            subprocess.run(command, env=environment, check=True, capture_output=True)

        return quickest(build, build, turns=1)


def compiling(folder: Path) -> Iterator[Table]:
    table = Table("`edgewright compile`, seconds, measured")
    for target in TARGETS:
        times = (seconds(path, target) for path in tiny_models(folder))
        table.row(f"`{target}`: first / cached", [f"{first:.1f} / {again:.2f}" for first, again in times])
    yield table

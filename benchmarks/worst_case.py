"""The table of worst-case bounds. Run alone, it takes the folder of models and prints the table."""

import sys
from pathlib import Path

from tables import Table, recorded_inputs, tiny_models

import edgewright as ew
from edgewright.program import Program
from edgewright.worst_case import bound

TARGETS = "rv32imc", "cv32e40p", "pulp", "pulp-ne16"
VOICE_SHAPES = {"input": (1, 576), "state": (2, 1, 128)}


def cell(program: Program, path: Path | None = None) -> str:
    simulated = program.profile(*(path and recorded_inputs(path)) or ()).cycles
    cycles = bound(program._artifact, program._chip).cycles
    return f"{cycles:,} / {simulated:,} = **{cycles / simulated:.2f}**"


def table(folder: Path) -> str:
    found = Table("Bound / simulated cycles", [f"`{target}`" for target in TARGETS], mean=False)
    for path in *tiny_models(folder), folder / "ad_f32.tflite":
        found.row(f"`{path.stem}`", [cell(ew.compile(path, target), path) for target in TARGETS])
    # It takes each rate on a branch of its own, so `sr` stays an input. The simulated run is at 16 kHz.
    voice = folder / "silero_vad.onnx"
    options = {"shapes": VOICE_SHAPES, "constants": {"sr": 16000}, "state": {"stateN": "state"}}
    found.row("`silero_vad`", [cell(ew.compile(voice, target, **options)) for target in TARGETS])
    return str(found)


if __name__ == "__main__":
    print(table(Path(sys.argv[1])))

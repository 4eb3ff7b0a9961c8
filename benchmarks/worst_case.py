"""The table of worst-case bounds."""

import warnings
from pathlib import Path

import numpy as np
from tables import Table, recorded_inputs, tiny_models

import edgewright as ew
from edgewright.inputs import random_inputs
from edgewright.program import Program

TARGETS = "rv32imc", "cv32e40p", "pulp", "pulp-ne16"
VOICE_SHAPES = {"input": (1, 576), "state": (2, 1, 128)}


def cell(program: Program, inputs: list[np.ndarray] | None) -> str:
    simulated = program.profile(*inputs or ()).cycles
    cycles = program.worst_case()
    return f"{cycles:,} / {simulated:,} = **{cycles / simulated:.2f}**"


def bounds(folder: Path) -> list[Table]:
    found = Table("Bound / simulated cycles", [f"`{target}`" for target in TARGETS], mean=False)
    for path in *tiny_models(folder), folder / "ad_f32.tflite":
        found.row(f"`{path.stem}`", [cell(ew.compile(path, target), recorded_inputs(path)) for target in TARGETS])
    # Its rate stays an input, on which it branches. At these shapes the side for 8 kHz is a fault, and warns.
    with warnings.catch_warnings(action="ignore"):
        path, state = folder / "silero_vad.onnx", {"stateN": "state"}
        voices = [ew.compile(path, target, shapes=VOICE_SHAPES, state=state) for target in TARGETS]
    found.row("`silero_vad`", [cell(voice, [random_inputs(voice.inputs)[0], np.array(16000)]) for voice in voices])
    return [found]

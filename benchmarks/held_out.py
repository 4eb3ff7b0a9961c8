"""Published classifiers and their data, in two halves: one for the tools, and one that they never see."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

import edgewright as ew
from edgewright.accuracy.judging.metrics import paired_interval

PUBLISHED = {"kws": ("kws", 1), "ic": ("ic", 1), "mnist_lstm": ("mnist", 255)}  # the data, and what divides it
CHIP = "cv32e40p"


@dataclass
class Classifier:
    model: object
    given: tuple[np.ndarray, np.ndarray]
    unseen: tuple[np.ndarray, np.ndarray]
    right: np.ndarray  # on each unseen sample, for the float model in its own runtime

    @staticmethod
    def published(folder: Path, name: str) -> "Classifier":
        data, path = np.load(folder.parent / f"data/{PUBLISHED[name][0]}.npz"), folder / f"{name}_f32.tflite"
        x, y, half = data["x"].astype(np.float32) / PUBLISHED[name][1], data["y"], len(data["y"]) // 2
        runtime, found = Interpreter(str(path)), []
        runtime.allocate_tensors()
        for sample in x[half:]:
            runtime.reset_all_variables()
            runtime.set_tensor(runtime.get_input_details()[0]["index"], sample[None])
            runtime.invoke()
            found.append(runtime.get_tensor(runtime.get_output_details()[0]["index"]).argmax())
        return Classifier(path, (x[:half], y[:half]), (x[half:], y[half:]), np.array(found) == y[half:])

    def loss(self, model: object) -> tuple[float, str]:
        """In points, by the generated code; and that with its paired 95% interval."""
        right = outputs(ew.compile(model), self.unseen[0]).reshape(len(self.right), -1).argmax(1) == self.unseen[1]
        low, high = paired_interval(100.0 * self.right, 100.0 * right, percents=True)
        loss = 100 * (self.right.mean() - right.mean())
        return loss, f"{loss:.1f} ({low:.1f} to {high:.1f})"


def stored(program, x: np.ndarray) -> np.ndarray:
    (info,) = program.inputs
    return x if info.scale is None else np.clip(np.rint(x / info.scale) + info.zero_point, -128, 127).astype(np.int8)


def outputs(program, x: np.ndarray) -> np.ndarray:
    """Real values."""
    info, found = program.outputs[0], []
    for sample in stored(program, x):
        program.reset()
        found.append(program.run(sample)[0].astype(np.float32))
    return np.stack(found) if info.scale is None else (np.stack(found) - info.zero_point) * info.scale


def cost(model: object, sample: np.ndarray, **options: object) -> np.ndarray:
    """Cycles and energy."""
    program = ew.compile(model, ew.target(CHIP, ram=1 << 20), **options)
    profile = program.profile(stored(program, sample))
    return np.array([profile.cycles, profile.energy_uj])

"""The demo, run as a user runs it."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

DEMO = Path(__file__).parents[1] / "examples" / "digits" / "demo.py"


def reference_accuracy(model: Path, images: np.ndarray, labels: np.ndarray) -> float:
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(model).graph.initializer}
    steps = np.rint(images / constants["image_scale"]) + constants["image_zero_point"]
    pixels = np.clip(steps, -128, 127).astype(np.int8)
    options = onnxruntime.SessionOptions()
    # Its fused int8 kernels saturate on some x86 processors.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    predictions = [session.run(None, {"pixels": image[np.newaxis]})[0].argmax() for image in pixels]
    return 100 * np.mean(predictions == labels)


def test_the_demo_is_as_accurate_as_onnx_runtime(tmp_path):
    finished = subprocess.run([sys.executable, DEMO], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert (finished.returncode, finished.stderr) == (0, "")

    demo = runpy.run_path(str(DEMO))
    _, images, _, labels = demo["split_digits"]()
    accuracy, count = re.search(r"Accuracy: ([\d.]+)% \(\d+ of (\d+) ", finished.stdout).groups()
    assert int(count) == len(labels)
    assert float(accuracy) == pytest.approx(reference_accuracy(demo["MODEL"], images, labels), abs=0.5)
    assert float(accuracy) >= 97

    for chip in "rv32imc", "cv32e40p", "pulp", "pulp-ne16":
        assert re.search(rf"^{chip} .* [\d,]+ +[\d.]+x +[\d.]+ +{accuracy}%", finished.stdout, re.MULTILINE)
    assert "simulated" in finished.stdout
    assert (tmp_path / "build" / "digits" / "model.h").is_file()

"""Float models and samples for the tools that trade accuracy, and ways to judge their results from outside."""

import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime

from edgewright.accuracy.task import Task, net_of
from support.onnx_models import Writer

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


class Digits(NamedTuple):
    folder: Path  # with the example's build/float.onnx and build/samples.npz
    model: Path
    given: tuple
    unseen: tuple


@functools.cache
def digits():
    """Trained once for all of a run's workers."""
    cache = Path(os.environ["EDGEWRIGHT_CACHE"])
    folder = cache.with_name("digits")
    if not folder.exists():
        draft = Path(tempfile.mkdtemp(dir=cache.parent))
        threads = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
        subprocess.run([sys.executable, EXAMPLES / "digits/prepare.py"], cwd=draft, check=True, env=threads)
        if not folder.exists():
            draft.rename(folder)
    data = np.load(folder / "build/samples.npz")
    x, y = data["x"], data["y"]
    return Digits(folder, folder / "build/float.onnx", (x[:200], y[:200]), (x[200:], y[200:]))


def in_runtime(model, *samples, optimised=False):
    """ONNX Runtime's first output for each sample."""
    options = onnxruntime.SessionOptions()
    if optimised:
        options.add_session_config_entry("session.x64quantprecision", "1")  # or its kernels saturate on AVX2
    else:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model if isinstance(model, Path) else model.SerializeToString(), options)
    ports = session.get_inputs()
    feeds = ({port.name: x.reshape(port.shape) for port, x in zip(ports, row)} for row in zip(*samples))
    return np.stack([session.run(None, feed)[0] for feed in feeds])


def in_program(program, *samples):
    return np.stack([program.run(*row)[0] for row in zip(*samples)])


def right(outputs, labels):
    return 100 * np.mean(outputs.reshape(len(labels), -1).argmax(1) == labels)


def noise(found, wanted):
    """Its RMS, as a share of the signal's."""
    return np.sqrt(np.mean((found - wanted.astype(float)) ** 2) / np.mean(wanted.astype(float) ** 2))


def normal(*shape, seed=0, scale=1.0):
    return (scale * np.random.default_rng([seed, *shape]).standard_normal(shape)).astype(np.float32)


def smooth(*shape, seed=0):
    """Images whose neighbouring pixels are alike."""
    return (normal(*shape, seed=seed).cumsum(-1).cumsum(-2) / np.sqrt(shape[-1] * shape[-2])).astype(np.float32)


def dense(*matrices, activation="Relu"):
    writer = Writer()
    x = writer.input("x", (1, len(matrices[0])))
    for number, matrix in enumerate(matrices):
        x = writer.node("MatMul", writer.node(activation, x) if number else x, matrix, name=f"layer{number}")
    return writer.model(x)


def weights_of(model, least=64):
    """The constants that are large enough to be weights."""
    arrays = (onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer)
    return [array for array in arrays if array.ndim > 1 and array.size >= least]


def task_of(model, samples, **options):
    return Task.of(net_of(model, None, None, None, options.pop("state", None)), samples, None, None, None, **options)

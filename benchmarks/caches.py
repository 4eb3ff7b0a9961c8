"""The tables for the cache model: predicted against simulated misses, choices, and the prediction's time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper
from tables import Table, quickest, recorded_inputs

import edgewright as ew
from edgewright import frontends
from edgewright.artifact import Artifact
from edgewright.describe import Cache, Chip, KiB
from edgewright.inputs import random_inputs
from edgewright.ir.layers import layers
from edgewright.locality import predict
from edgewright.pipeline import compile_module
from edgewright.runners.simulated import SimulatedRunner

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/cached_chip.py"
SHAPES = (4, 32, 2), (8, 32, 4), (32, 64, 8)  # KiB, line, ways
CACHES = [Cache(size * KiB, line=line, ways=ways) for size, line, ways in SHAPES]
COLUMNS = [f"{size} KiB, {line} B, {ways} ways" for size, line, ways in SHAPES]
TINY = [f"{name}_int8" for name in ("kws", "ic", "vww", "ad")]
OTHERS = [f"{name}_int8" for name in ("person_detect", "sww", "mnist_lstm", "dtln_lstm", "micro_speech")]
MODELS = {"cv32e40p": [*TINY, *OTHERS], "rv32-vector": TINY, "rv32imfc": ["kws_f32", "ic_f32", "mnist_lstm_f32"]}
SIDES = 32, 128, 512, 2048


@dataclass(frozen=True)
class Run:
    cycles: int
    simulated: np.ndarray  # misses of each layer
    predicted: np.ndarray


def chip_with(target: str, cache: Cache | None) -> Chip:
    return replace(ew.target(EXAMPLE), cores=[replace(ew.target(target).core, cache=cache)])


@cache
def built(path: Path, target: str, planned_for: Cache | None) -> tuple[Artifact, np.ndarray]:
    module = frontends.load(path, None).graph({})
    artifact = compile_module(module, chip_with(target, planned_for), "model")
    return artifact, np.array([sum(count for _, count in layer.fact("misses", ())) for layer in layers(module)])


def run(path: Path, target: str, present: Cache, planned_for: Cache | None) -> Run:
    artifact, predicted = built(path, target, planned_for)
    runner = SimulatedRunner(artifact, chip_with(target, present), observed=True)
    stretches = runner.measure(recorded_inputs(path) or random_inputs(artifact.inputs)).stretches
    simulated = np.zeros(len(artifact.layers), int)
    for stretch in stretches:
        assert stretch.observed.whole
        simulated[stretch.layer or 0] += len(stretch.observed.misses)
    return Run(sum(stretch.cost.cycles for stretch in stretches), simulated, predicted)


def _cell(found: Run) -> str:
    """Layers' errors are summed without their signs, so that none hides another."""
    total, by_layer = found.simulated.sum(), abs(found.predicted - found.simulated).sum()
    return f"{total:,}: {found.predicted.sum() / total - 1:+.1%} ({by_layer / total:.1%})"


def accuracy(folder: Path) -> Table:
    table = Table("Simulated misses: the prediction's error (and its layers')", COLUMNS, mean=False)
    for target, names in MODELS.items():
        for name in names:
            runs = (run(folder / f"{name}.tflite", target, cache, cache) for cache in CACHES)
            table.row(f"`{name}`, `{target}`", map(_cell, runs))
    return table


def choices(folder: Path, names: Sequence[str]) -> Table:
    table = Table("Cycles of a build for the cache, of those of a build for none", COLUMNS, mean=False)
    for path in (folder / f"{name}.tflite" for name in names):
        pairs = ([run(path, "cv32e40p", cache, planned).cycles for planned in (cache, None)] for cache in CACHES)
        table.counts(f"`{path.stem}`, `cv32e40p`", [aware / blind for aware, blind in pairs], ".2f")
    return table


def _convolutions(side: int) -> ModelProto:
    random, shape = np.random.default_rng(0), (1, 16, side, side)
    layers = (16, 16, 3), (16, 1, 3), (16, 16, 1)  # outputs, inputs of each, window
    nodes, weights = [], []
    for n, (outputs, inputs, window) in enumerate(layers):
        weights.append(numpy_helper.from_array(random.random((outputs, inputs, window, window), np.float32), f"w{n}"))
        options = {"group": outputs // inputs, "pads": [window // 2] * 4}
        nodes.append(helper.make_node("Conv", [f"x{n}", f"w{n}"], [f"x{n + 1}"], **options))
    ends = [[helper.make_tensor_value_info(f"x{n}", TensorProto.FLOAT, shape)] for n in (0, len(layers))]
    graph = helper.make_graph(nodes, "convolutions", *ends, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def growth() -> Table:
    table = Table("Three convolutions of 16 channels, 8 KiB of cache", [f"{n} × {n}" for n in SIDES], mean=False)
    chip = ew.target("rv32imfc", ram=1 << 28)
    modules = [ew.opt(_convolutions(side), chip, until="allocate").module for side in SIDES]
    cache = Cache(8 * KiB)
    table.counts("Bytes of a tensor", [64 * side * side for side in SIDES])
    table.counts("Misses, predicted", [sum(sum(layer.values()) for layer in predict(m, cache)) for m in modules])
    seconds = quickest(*(lambda m=module: predict(m, cache) for module in modules), turns=5)
    table.counts("Time to predict, ms (measured)", [1000 * taken for taken in seconds], ".0f")
    return table


def caches(folder: Path) -> Iterator[Table]:
    yield from (accuracy(folder), choices(folder, TINY), growth())

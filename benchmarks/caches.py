"""The tables for the cache model: predicted against simulated misses, choices, and the prediction's time."""

import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper
from tables import Table, quickest, recorded_inputs
from xdsl.dialects.builtin import ModuleOp

import edgewright as ew
from edgewright import frontends
from edgewright.artifact import Artifact
from edgewright.describe import Cache, Chip, KiB
from edgewright.inputs import random_inputs
from edgewright.locality import predict
from edgewright.pipeline import compile_module, context, stages
from edgewright.runners.simulated import SimulatedRunner

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/cached_chip.py"
SHAPES = (4, 32, 2), (4, 64, 4), (8, 32, 4), (16, 64, 4), (32, 32, 2), (32, 64, 8)  # KiB, line, ways
CACHES = [Cache(size * KiB, line=line, ways=ways) for size, line, ways in SHAPES]
COLUMNS = [f"{size} KiB, {line} B, {ways} ways" for size, line, ways in SHAPES]
TINY = [f"{name}_int8" for name in ("kws", "ic", "vww", "ad")]
OTHERS = [f"{name}_int8" for name in ("person_detect", "sww", "mnist_lstm", "dtln_lstm", "micro_speech")]
DEVELOPED_ON = {"cv32e40p": TINY, "rv32-vector": TINY[:3], "rv32imfc": ["kws_f32", "ic_f32"]}
HELD_OUT = {
    "cv32e40p": [*OTHERS, "mobilenet_v2_int8"],
    "rv32-vector": [*OTHERS, "ad_int8"],
    "rv32imfc": ["vww_f32", "ad_f32", "mnist_lstm_f32"],
}
SIDES = 32, 128, 512, 2048


@dataclass(frozen=True)
class Run:
    cycles: int
    simulated: np.ndarray  # misses of each layer
    predicted: np.ndarray
    share_of_time: float  # the prediction's, of the compile's


def chip_with(target: str, cache: Cache | None) -> Chip:
    return replace(ew.target(EXAMPLE), cores=[replace(ew.target(target).core, cache=cache)])


def built(path: Path, chip: Chip) -> tuple[ModuleOp, Artifact, float]:
    module, start = frontends.load(path, None).graph({}), time.perf_counter()
    return module, compile_module(module, chip, "model"), time.perf_counter() - start


def run(path: Path, chip: Chip, module: ModuleOp, artifact: Artifact, seconds: float) -> Run:
    inputs = recorded_inputs(path) or random_inputs(artifact.inputs)
    stretches = SimulatedRunner(artifact, chip, observed=True).measure(inputs).stretches
    simulated, start = np.zeros(len(artifact.layers), int), time.perf_counter()
    predicted = np.array([sum(layer.values()) for layer in predict(module, chip.core.cache, chip.core.vectors)])
    taken = time.perf_counter() - start
    for stretch in stretches:
        assert stretch.observed.whole
        simulated[stretch.layer or 0] += len(stretch.observed.misses)
    return Run(sum(stretch.cost.cycles for stretch in stretches), simulated, predicted, taken / seconds)


def _cell(found: Run) -> str:
    """Layers' errors are summed without their signs, so that none hides another."""
    total, by_layer = found.simulated.sum(), abs(found.predicted - found.simulated).sum()
    return f"{total:,}: {found.predicted.sum() / total - 1:+.1%} ({by_layer / total:.1%})"


def accuracy(folder: Path, title: str, models: dict[str, Sequence[str]]) -> Table:
    """One build, made for no cache, runs under them all."""
    heading = f"{title}. Simulated misses: the prediction's error (and its layers')"
    table = Table(heading, [*COLUMNS, "Of the compile's time"], mean=False)
    for target, names in models.items():
        for path in (folder / f"{name}.tflite" for name in names):
            build = built(path, chip_with(target, None))
            runs = [run(path, chip_with(target, cache), *build) for cache in CACHES]
            share = np.median([found.share_of_time for found in runs])
            table.row(f"`{path.stem}`, `{target}`", [*map(_cell, runs), f"{share:.1%}"])
    return table


def choices(folder: Path) -> Iterator[Table]:
    cycles = Table("Cycles of a build for the cache, of those of a build for none; simulated", COLUMNS[::2], mean=False)
    errors = Table("Builds for the cache. Simulated misses: the error (and its layers')", COLUMNS[::2], mean=False)
    for path in (folder / f"{name}.tflite" for name in (*TINY, *OTHERS)):
        blind, chips = built(path, chip_with("cv32e40p", None)), [chip_with("cv32e40p", cache) for cache in CACHES[::2]]
        aware = [run(path, chip, *built(path, chip)) for chip in chips]
        cycles.counts(
            f"`{path.stem}`", [a.cycles / run(path, chip, *blind).cycles for a, chip in zip(aware, chips)], ".3f"
        )
        errors.row(f"`{path.stem}`", map(_cell, aware))
    yield from (cycles, errors)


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


def scaling() -> Table:
    table = Table("Three convolutions of 16 channels, 8 KiB of cache", [f"{n} × {n}" for n in SIDES], mean=False)
    modules = [frontends.load(_convolutions(side), None).graph({}) for side in SIDES]
    for module in modules:
        for stage in stages(ew.target("rv32imfc", ram=1 << 28)):
            stage.apply(context(), module)
    cache = Cache(8 * KiB)
    table.counts("Bytes of a tensor", [64 * side * side for side in SIDES])
    table.counts("Misses, predicted", [sum(sum(layer.values()) for layer in predict(m, cache)) for m in modules])
    seconds = quickest(*(lambda m=module: predict(m, cache) for module in modules), turns=5)
    table.counts("Time to predict, ms (measured)", [1000 * taken for taken in seconds], ".0f")
    return table


def table(folder: Path) -> str:
    developed = accuracy(folder, "Models that the method was developed on", DEVELOPED_ON)
    return "\n\n".join(map(str, [developed, accuracy(folder, "Other models", HELD_OUT), *choices(folder), scaling()]))


if __name__ == "__main__":
    print(table(Path(sys.argv[1])))

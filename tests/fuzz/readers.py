"""Each reader of users' files: how it is called, the files to start from, and how they are changed."""

import contextlib
import functools
import io
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from fuzz import mutations

from edgewright import catalogue, frontends
from edgewright.artifact import TensorInfo
from edgewright.checking import board_log
from edgewright.errors import InputError, ModelError
from edgewright.fitting.measurements import read_measurements
from edgewright.frontends.source import NOTHING
from edgewright.goals import DEFAULT
from edgewright.pipeline import stop_early
from edgewright.samples import read_samples
from edgewright.selftest.log import EXPECTED
from edgewright.steering.schedules import as_schedule
from edgewright.steering.sequence import PORTABLE

ROOT = Path(__file__).resolve().parents[2]
CHIP = catalogue.target("c")  # with no instructions, whose patterns would take half of the time
INPUTS = [
    TensorInfo("x", (1, 2, 2), np.dtype("float32"), None, None),
    TensorInfo("x", (4,), np.dtype("int8"), 0.5, -3),
    TensorInfo("x", (2,), np.dtype("uint64"), None, None),
    TensorInfo("x", (), np.dtype("bool"), None, None),
]
LOG = b"""selftest begin build 0123456789ab target cv32e40p
selftest layer 0 checksum 0a1b2c3d cycles 1200 ok
selftest layer 1 checksum 00000001 sum 3f800000 squares 7f7fffff cycles none close
selftest layer 2 checksum none cycles 7 unseen
selftest end PASS
"""
TABLES = [
    b"1,2,3,4\n5,6,7,8\n",
    b'\xef\xbb\xbfsep=;\r\na;b\r\n"1,5";-2e3\r\n0;1\r\n',
    b"# x\n0.5\t1\n2\t3\n",
    b"1\n0\n",
]
MEASUREMENTS = [b'layer,cycles,energy_uj\nconv,"12,345",0.5\n1,,1e-3\ntotal,20000,\n', b"Layer;Energy (nJ)\ndense;1,5"]


class Reader(NamedTuple):
    suffix: str
    read: Callable[[Path], object]
    seeds: Callable[[], Iterable[bytes]]
    mutate: Callable[..., bytes | None] = mutations.text


def _early_passes(module):
    stop_early(module, CHIP, DEFAULT, PORTABLE, None)


def _model(path):
    source = frontends.load(path)
    if type(source).__name__ == "StablehloSource":  # which would start a process for each input
        raise ModelError(f"{path} is left to the reader of StableHLO")
    source.inputs()
    _early_passes(source.graph({}))


@functools.cache
def _mlir_process():
    return ProcessPoolExecutor(1)


@functools.cache
def _mlir_context():
    from edgewright.frontends.stablehlo import normalise

    return normalise.new_context()


def _generic_form(content):
    from edgewright.frontends.stablehlo import normalise

    with contextlib.suppress(Exception):  # MLIR's parser is not ours to fuzz
        return normalise.generic_form(content, _mlir_context())


def _stablehlo(path):
    """As `StablehloSource` does it, but MLIR's process lasts until it aborts."""
    from edgewright.frontends.stablehlo import importer, syntax

    try:
        generic = _mlir_process().submit(_generic_form, path.read_bytes()).result()
    except BrokenProcessPool:
        generic = _mlir_process.cache_clear()
    if generic is None:
        raise ModelError(f"{path} is not valid StableHLO")
    module = syntax.parse(path.name, generic.decode(errors="replace"))
    _early_passes(importer.import_model(path.name, module, 0, {}, NOTHING))


def _samples(path):
    refusals = []
    for info in INPUTS:
        try:
            (found,) = read_samples([path], [info], lambda _: None)
            assert (found.shape[1:], found.dtype) == (info.shape, info.dtype)
        except InputError as problem:
            refusals.append(problem)
    if len(refusals) == len(INPUTS):
        raise refusals[0]


def _log(path):
    built = SimpleNamespace(files={EXPECTED: LOG}, layers=[SimpleNamespace(name=name) for name in "abc"])
    board_log.compare_log(path, board_log.read_log(path), built)


def _tflite_seeds():
    from support.networks import convolutions
    from support.tflite_models import random_graph

    yield convolutions((1, 4, 4, 2), (3, 3, 1), (0, 3, 2))
    yield from (content for seed in range(60) if len(content := random_graph(seed, seed % 3 > 0)) < 8000)


def _onnx_seeds():
    """ONNX's own node tests cover each operator. Their integer operands are fixed, as most decide a shape."""
    from onnx import numpy_helper
    from onnx.backend.test.loader import load_model_tests

    from support.onnx_flow import random_flow
    from support.onnx_models import KINDS, random_graph

    yield from (random_flow(seed).SerializeToString() for seed in range(4))
    yield from (random_graph(seed, kind).SerializeToString() for seed in range(3) for kind in KINDS)
    for case in (case for case in load_model_tests(kind="node") if "expanded" not in case.name):
        graph = case.model.graph
        for value, given in list(zip(graph.input, case.data_sets[0][0]))[1:]:
            if isinstance(given, np.ndarray | np.generic) and given.size <= 8:
                graph.initializer.append(numpy_helper.from_array(np.asarray(given), value.name))
        if case.model.ByteSize() < 4000:
            yield case.model.SerializeToString()


def _small_sources():
    from edgewright.frontends import onnx, tflite
    from support.networks import convolutions
    from support.onnx_flow import random_flow
    from support.onnx_models import Live, single_node

    yield tflite.from_bytes("model", convolutions((1, 4, 4, 2), (3, 3, 1), (0, 3, 2)))
    yield onnx.from_proto(random_flow(0))
    yield onnx.from_proto(single_node("Softmax", Live((2, 3))))
    yield onnx.from_proto(single_node("MaxPool", Live((1, 2, 4, 4)), kernel_shape=[2, 2], pads=[1, 0, 1, 0]))
    yield onnx.from_proto(single_node("Gather", Live((4, 3)), Live((2,), np.int32)))
    yield onnx.from_proto(single_node("Gemm", Live((2, 3)), np.ones((3, 2), "f")))


def _saved_seeds():
    from edgewright.frontends.saved.layout import to_bytes

    for source in _small_sources():
        yield to_bytes(module := source.graph({}))
        _early_passes(module)
        yield to_bytes(module)


def _linalg_seeds():
    from edgewright.exporting.linalg import export

    return [export(source, {}) for source in _small_sources()]


def _stablehlo_seeds():
    from jax import lax, nn
    from jax import numpy as jnp

    from support.stablehlo_checks import floats, text_of

    functions = [
        lambda x: nn.softmax(x @ x.T),
        lambda x: lax.conv(x[None, None], jnp.ones((2, 1, 2, 2)), (1, 2), "SAME"),
        lambda x: lax.reduce_window(x, -jnp.inf, lax.max, (2, 2), (1, 2), "SAME"),
        lambda x: jnp.pad(x[1:, ::2], 1).at[1].add(2),
        lambda x: x[x.argmax(0)].cumsum(1),
        lambda x: lax.scan(lambda kept, row: (kept + row, kept), x[0], x),
        lambda x: lax.cond(x[0, 0] > 0, jnp.sort, jnp.tanh, x),
        lambda x: (x.astype(jnp.int8) >> 2, lax.top_k(x, 2), abs(jnp.fft.rfft(x))),
    ]
    return [text_of(function, floats(3, 4)).encode() for function in functions]


def _nir_seeds():
    import nir

    ones, image = np.ones(2), np.ones((2, 2, 2))
    dense = nir.Affine(np.eye(2), ones), nir.CubaLIF(*[ones] * 5), nir.Delay(ones / 5000), nir.Scale(2 * ones)
    windows = nir.Conv2d((4, 4), np.ones((2, 1, 3, 3)), 1, 1, 1, 1, ones), nir.SumPool2d(*np.array([2, 2, 0]))
    for nodes in dense, (*windows, nir.IF(image, image), nir.Flatten({"input": np.array(image.shape)}, 0)):
        nir.write(file := io.BytesIO(), nir.NIRGraph.from_list(*nodes))
        yield file.getvalue()


def _tuned_seeds():
    from edgewright.frontends.tuned_file import Frontier, Point
    from support.onnx_models import Live, single_node

    model = single_node("MatMul", Live((1, 8)), np.ones((8, 8), "f")).SerializeToString()
    point = Point(("plain",), 0.9, 0.0, (0.0, 0.1), True, 1.0, 100, 1.0, _model=model)
    return [Frontier((point, point), 1, "top1", "%", 0.9, 10, 0.1, None, None, model).pack()]


def _tuned(path):
    from edgewright.frontends.tuned import TunedSource, with_levels

    source = frontends.load(path)
    _early_passes(with_levels(source, "all" if isinstance(source, TunedSource) else None).graph({}))


def _schedule_seeds():
    (script,) = re.findall(rb"```mlir schedule.mlir\n(.*?)```", (ROOT / "docs/schedules.md").read_bytes(), re.DOTALL)
    generic = b'"transform.structured.tile_using_for"(%layer) <{static_sizes = array<i64: 4, 0>, interchange = [1, 0]}>'
    tiled = b"transform.structured.tile_using_for %layer tile_sizes [4, 0, 0]"
    return [script, script.replace(tiled, generic), script.replace(tiled, tiled + b" interchange = [1, 0, 2]")]


def _array_seeds():
    for save in np.save, np.savez, np.savez_compressed:
        for values in np.ones((2, 4), "f"), np.arange(4).reshape(2, 2).T:
            save(file := io.BytesIO(), values)
            yield file.getvalue()


READERS = {
    "tflite": Reader(".tflite", _model, _tflite_seeds, mutations.tflite_model),
    "onnx": Reader(".onnx", _model, _onnx_seeds, mutations.onnx_model),
    "saved": Reader(".mlir", _model, _saved_seeds),
    "linalg": Reader(".mlir", _model, _linalg_seeds),
    "stablehlo": Reader(".mlir", _stablehlo, _stablehlo_seeds),
    "nir": Reader(".nir", _model, _nir_seeds, mutations.hdf5),
    "tuned": Reader(".zip", _tuned, _tuned_seeds, mutations.archive),
    "schedule": Reader(".mlir", as_schedule, _schedule_seeds),
    "arrays": Reader(".npy", _samples, _array_seeds, mutations.numpy_file),
    "table": Reader(".csv", _samples, lambda: TABLES, lambda *_: None),
    "log": Reader(".log", _log, lambda: [LOG, LOG * 2]),
    "measurements": Reader(
        ".csv", lambda path: read_measurements(path, ["conv", "pool", "dense"]), lambda: MEASUREMENTS, lambda *_: None
    ),
}

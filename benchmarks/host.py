"""The tables for this machine, beside each model's own runtime."""

import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from tables import Table, quickest, recorded_inputs, tiny_models

import edgewright as ew
from edgewright.inputs import random_inputs

LARGER = ["mobilenet_v2_int8.tflite", "fastestdet.onnx", "gtcrn_stream.onnx", "dtln_2.onnx", "dnsmos_p808.onnx"]
TOKENS, SECONDS = 128, 3

Call = Callable[[], object]


def peer(path: Path, inputs: Sequence[np.ndarray]) -> Call:
    """On one thread. It gives the first output."""
    if path.suffix == ".onnx":
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        session = onnxruntime.InferenceSession(path, options)
        feed = {info.name: x for info, x in zip(session.get_inputs(), inputs)}
        return lambda: session.run(None, feed)[0]
    from ai_edge_litert.interpreter import Interpreter

    (x,), runtime = inputs, Interpreter(str(path), num_threads=1)
    runtime.allocate_tensors()
    source, result = runtime.get_input_details()[0]["index"], runtime.get_output_details()[0]["index"]
    return lambda: (runtime.set_tensor(source, x), runtime.invoke(), runtime.get_tensor(result))[2]


def microseconds(*calls: Call) -> list[float]:
    once = sum(quickest(*calls, turns=2))
    repeats = int(np.clip(2e-3 / once, 1, 50))
    return [
        1e6 * seconds for seconds in quickest(*calls, turns=max(int(SECONDS / once / repeats), 20), repeats=repeats)
    ]


def beside_peer(path: Path, inputs: Sequence[np.ndarray] | None) -> list[float]:
    shapes = {}
    if path.suffix == ".onnx" and inputs:
        import onnx

        graph = onnx.load(path).graph
        names = [value.name for value in graph.input if value.name not in {tensor.name for tensor in graph.initializer}]
        shapes = {name: x.shape for name, x in zip(names, inputs)}
    program = ew.compile(path, shapes=shapes)
    given = inputs or random_inputs(program.inputs)
    return microseconds(lambda: program.run(*given), peer(path, given))


def compared(table: Table, times: Sequence[Sequence[float]], peer_name: str) -> Table:
    ours, theirs = zip(*times)
    table.counts("Microseconds a call", ours, ",.1f")
    table.counts(peer_name, theirs, ",.1f")
    table.ratios("Times as fast", theirs, ours)
    return table


def resnet(folder: Path) -> Path:
    import torch
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from support.resnet import ResNet18

    network, path = ResNet18().eval(), folder / "resnet18.onnx"
    network.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network, (torch.zeros(1, 3, 224, 224),), path, dynamo=False)
    return path


def host(folder: Path) -> Iterator[Table]:
    from huggingface_hub import hf_hub_download

    for kind in "int8", "f32":
        times = [beside_peer(path, recorded_inputs(path)) for path in tiny_models(folder, kind)]
        yield compared(Table(f"`host`, {kind}, measured"), times, "LiteRT with XNNPACK")
    words = np.random.default_rng(0).integers(1000, 20_000, (1, TOKENS))
    minilm = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    with tempfile.TemporaryDirectory() as scratch:
        large = resnet(Path(scratch))
        times = [beside_peer(large, None), *(beside_peer(folder / n, recorded_inputs(folder / n)) for n in LARGER)]
        times.append(beside_peer(minilm, [words, np.ones_like(words), np.zeros_like(words)]))
        names = ["ResNet-18", *(Path(name).stem for name in LARGER), "MiniLM"]
        yield compared(Table("`host`, larger models, measured", names), times, "Its own runtime")
        programs = [ew.compile(large, threads=count) for count in (1, 2)]
    (x,), table = random_inputs(programs[0].inputs), Table("`--threads 2`, measured", ["ResNet-18"])
    one, two = microseconds(*(lambda program=program: program.run(x) for program in programs))
    table.ratios("Times as fast as one", [one], [two])
    yield table

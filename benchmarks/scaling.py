"""The table of how compile time and memory grow with the number of layers."""

import json
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

import edgewright as ew

LAYERS = 30
CASES = [("floats", "host"), ("bytes", "cv32e40p"), ("bytes", "pulp-ne16"), ("branches", "c")]


def network(kind: str, layers: int) -> ModelProto:
    """Convolutions whose widths keep changing, so that few layers can share their code."""
    rng, nodes, constants = np.random.default_rng(0), [], []
    constants += [numpy_helper.from_array(np.float32(0.05), "scale"), numpy_helper.from_array(np.int8(0), "zero")]
    x, width = "x", 8
    for n in range(layers):
        wider, y = int(rng.integers(4, 48)), f"t{n}"
        weights = rng.integers(-9, 10, (wider, width, 1 + n % 2 * 2, 1)).astype("i1" if kind == "bytes" else "f")
        constants.append(numpy_helper.from_array(weights, f"w{n}"))
        pads = [n % 2, 0] * 2
        if kind == "bytes":
            operands = [x, "scale", "zero", f"w{n}", "scale", "zero", "scale", "zero"]
            nodes.append(helper.make_node("QLinearConv", operands, [y], pads=pads))
        else:
            nodes.append(helper.make_node("Conv", [x, f"w{n}"], [f"c{n}"], pads=pads))
            sides = {
                side: helper.make_graph(
                    [helper.make_node(op, [f"c{n}"], [op])], side, [], [helper.make_empty_tensor_value_info(op)]
                )
                for side, op in (("then_branch", "Relu"), ("else_branch", "Abs"))
            }
            chosen = helper.make_node("If", ["on"], [y], **sides)
            nodes.append(chosen if kind == "branches" else helper.make_node("Relu", [f"c{n}"], [y]))
        x, width = y, wider
    element = TensorProto.INT8 if kind == "bytes" else TensorProto.FLOAT
    inputs = [helper.make_tensor_value_info("x", element, (1, 8, 8, 8))]
    inputs += [helper.make_tensor_value_info("on", TensorProto.BOOL, ())] * (kind == "branches")
    graph = helper.make_graph(nodes, kind, inputs, [helper.make_empty_tensor_value_info(x)], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])


def compile_once(kind: str, target: str, layers: int) -> None:
    """Start-up is left out, which would flatter the ratio: a tiny network is compiled first."""
    chip = ew.target(target, **({"flash": 64 << 20} if target == "cv32e40p" else {}))
    ew.compile(network(kind, 1), chip)
    model, start = network(kind, layers), os.times()
    ew.compile(model, chip)
    seconds = sum(os.times()[:4]) - sum(start[:4])
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    print(json.dumps([seconds, peak / 1024]))


def measured(kind: str, target: str, layers: int) -> list[float]:
    with tempfile.TemporaryDirectory() as cache:
        command, environment = [sys.executable, __file__, kind, target, str(layers)], {"EDGEWRIGHT_CACHE": cache}
        return json.loads(subprocess.run(command, env=os.environ | environment, check=True, stdout=-1).stdout)


def scaling(_: Path) -> Iterator[str]:
    lines = [f"| Network | Target | CPU seconds, {LAYERS} and {10 * LAYERS} layers | Ratio | Peak MiB | Ratio |"]
    lines.append("|---|---|---:|---:|---:|---:|")
    for kind, target in CASES:
        (t1, m1), (t2, m2) = (measured(kind, target, count) for count in (LAYERS, 10 * LAYERS))
        lines.append(
            f"| {kind} | `{target}` | {t1:.1f}, {t2:.1f} | **{t2 / t1:.1f}** | {m1:.0f}, {m2:.0f} | **{m2 / m1:.1f}** |"
        )
    yield "\n".join(lines)


if __name__ == "__main__":  # one compile, in a process of its own
    compile_once(sys.argv[1], sys.argv[2], int(sys.argv[3]))

"""Running a net on ONNX Runtime, which starts in milliseconds where a build takes seconds."""

from collections.abc import Iterator, Sequence

import numpy as np

from edgewright.accuracy.judging.dataset import Dataset
from edgewright.accuracy.nets.net import Net
from edgewright.accuracy.nets.onnx_writer import to_onnx
from edgewright.errors import ModelError
from edgewright.extras import imported
from edgewright.ir.elements import Array

_ONLY_FATAL_MESSAGES = 4


class Runner:
    """Takes and gives real values, and keeps the net's state between calls."""

    def __init__(self, net: Net) -> None:
        runtime = imported("onnxruntime", "measuring a model's quality")
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, _ONLY_FATAL_MESSAGES
        # Its integer kernels saturate on some processors, and its rounding of floats does not.
        options.add_session_config_entry("session.disable_quant_qdq", "1")
        content = to_onnx(net, real_ports=True).SerializeToString()
        try:
            self._session = runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        except Exception as problem:  # its errors have no other common base
            raise _refusal(problem) from None
        self._inputs, self._states, self._count = net.inputs, [state.name for state in net.states], len(net.outputs)
        self._kept: dict[str, Array] = {}

    def reset(self) -> None:
        self._kept = {}

    def run(self, *inputs: Array) -> list[Array]:
        try:
            found: list[Array] = self._session.run(None, dict(zip(self._inputs, inputs)) | self._kept)
        except Exception as problem:
            raise _refusal(problem) from None
        self._kept = dict(zip(self._states, found[self._count :]))
        return found[: self._count]

    def calls(self, data: Dataset) -> Iterator[list[Array]]:
        for sample in data.samples:
            self.reset()
            for call in sample:
                yield self.run(*(rows[call, ...] for rows in data.inputs))


def _refusal(problem: Exception) -> ModelError:
    reason = " ".join(str(problem).split())[:400]
    return ModelError(
        f"ONNX Runtime cannot run the model on these samples: {reason}. Check the data, or change that node"
    )


def stacked(calls: Iterator[Sequence[Array]]) -> list[Array]:
    return [np.stack(column) for column in zip(*calls)]


def outputs_of(net: Net, data: Dataset) -> list[Array]:
    """Each output, with a row for each call."""
    return stacked(Runner(net).calls(data))

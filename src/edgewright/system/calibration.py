"""The model's tensors on calibration samples, for the planner."""

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from edgewright.ir import nn
from edgewright.ir.elements import Array, random_values
from edgewright.ir.evaluate import evaluate, run
from edgewright.ir.graph import interface
from edgewright.ir.interpret import State, values_of
from edgewright.ir.kernel import Kernel
from edgewright.ir.layers import LayerOp
from edgewright.ir.scalar import Expr
from edgewright.ir.tensors import Blob

_RANDOM_SAMPLES = 4


def sample_values(module: ModuleOp, samples: Sequence[Blob]) -> list[dict[SSAValue, Array]]:
    shapes, state = [nn.operand_of(value).shape for _, value in interface(module)[0]], State()
    rows = zip(*(blob.values.reshape(-1, *shape) for blob, shape in zip(samples, shapes)))
    return [values_of(module, *map(np.asarray, row), state=state) for row in rows]


class Calibration:
    """The samples are consecutive calls. A layer is visited before its kernels are lowered."""

    def __init__(self, module: ModuleOp, samples: tuple[Blob, ...]) -> None:
        self._runs = sample_values(module, samples)
        self._memories: list[dict[str, Array]] = []

    def visit(self, layer: LayerOp) -> bool:
        """Whether any sample reaches it."""
        self._memories = [
            {nn.input_name(n): nn.operand_of(x).element.to_stored(values[x]) for n, x in enumerate(layer.inputs)}
            for values in self._runs
            if layer.result in values
        ]
        for memory in self._memories * (len(layer.body) > 1):  # later kernels read what earlier ones wrote
            run(layer.body, memory)
        return bool(self._memories)

    @property
    def count(self) -> int:
        return len(self._memories)

    def sampled(self, value: Expr, axes: Sequence[Expr]) -> Array:
        """A value in the current layer, for each sample."""
        return np.stack([evaluate(value, axes, memory) for memory in self._memories])

    def over(self, kernel: Kernel, value: Expr) -> Array:
        return self.sampled(value, kernel.axes)


def random_samples(module: ModuleOp) -> tuple[Blob, ...]:
    """In place of the user's."""
    operands, random = [nn.operand_of(value) for _, value in interface(module)[0]], np.random.default_rng(0)
    drawn = (random_values((_RANDOM_SAMPLES, *x.shape), x.element.dtype, bool(x.quant), random) for x in operands)
    return tuple(map(Blob.of, drawn))

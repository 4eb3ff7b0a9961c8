"""The model's tensors on calibration samples, worked out layer by layer as the planner asks for them."""

from collections import Counter

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from edgewright.ir import nn
from edgewright.ir.elements import Array
from edgewright.ir.evaluate import evaluate, run
from edgewright.ir.graph import interface
from edgewright.ir.kernel import Kernel
from edgewright.ir.layers import LayerOp, layers, root_of
from edgewright.ir.scalar import Expr
from edgewright.ir.tensors import Blob


class Calibration:
    """Layers must be visited in order, before their kernels are lowered."""

    def __init__(self, module: ModuleOp, samples: tuple[Blob, ...]) -> None:
        inputs = [value for _, value in interface(module)[0]]
        self._values: dict[SSAValue, list[Array]] = {
            value: list(blob.values.reshape(-1, nn.operand_of(value).size)) for value, blob in zip(inputs, samples)
        }
        self._count = len(next(iter(self._values.values())))
        self._uses = Counter(root_of(value) for layer in layers(module) for value in layer.inputs)
        self._memories: list[dict[str, Array]] = []

    def visit(self, layer: LayerOp) -> None:
        roots = {nn.input_name(position): root_of(value) for position, value in enumerate(layer.inputs)}
        self._memories = [{name: self._values[root][n] for name, root in roots.items()} for n in range(self._count)]
        for memory in self._memories:
            run(layer.body, memory)
        self._values[layer.result] = [memory[nn.RESULT] for memory in self._memories]
        self._uses.subtract(roots.values())
        self._values = {value: arrays for value, arrays in self._values.items() if self._uses[value]}

    def over(self, kernel: Kernel, value: Expr) -> Array:
        """A value in the current layer, for each sample at each point of the kernel."""
        return np.stack([evaluate(value, kernel.axes, memory) for memory in self._memories])

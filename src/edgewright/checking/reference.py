"""The model's own runtime, given what the user fixed or fed back as the program has it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from edgewright.checking import onnx_reference, stablehlo_reference, tflite_reference
from edgewright.errors import InputError
from edgewright.frontends.bound import BoundSource, bound
from edgewright.frontends.linalg import LinalgSource
from edgewright.frontends.onnx import OnnxSource
from edgewright.frontends.pytorch import TorchSource
from edgewright.frontends.saved import SavedSource
from edgewright.frontends.source import NOTHING, Shapes, Source
from edgewright.frontends.spiking import NirSource
from edgewright.frontends.stablehlo import StablehloSource
from edgewright.frontends.tflite import TfliteSource
from edgewright.frontends.tuned import TunedSource
from edgewright.ir import nn
from edgewright.ir.elements import Array
from edgewright.ir.graph import interface, module_fact, shown_outputs

Trace = tuple[str, list[Array], dict[str, Array]]


def has_runtime(source: Source) -> bool:
    """IR and NIR have none but our own evaluator."""
    model = source.model if isinstance(source, BoundSource) else source
    return not isinstance(model, SavedSource | LinalgSource | NirSource)


def _tracer(source: Source) -> Callable[[Sequence[Array], Sequence[str]], Trace]:
    if isinstance(source, TfliteSource):
        return tflite_reference.Runtime(source).trace
    if isinstance(source, OnnxSource):
        return partial(onnx_reference.trace, source)
    if isinstance(source, StablehloSource):
        return partial(stablehlo_reference.trace, source)
    if isinstance(source, TorchSource):
        from edgewright.checking import torch_reference  # torch is an extra

        return torch_reference.Runtime(source).trace
    raise InputError(f"{source.name} has no runtime here to compare with: compare `run`'s outputs with its framework's")


class Call(NamedTuple):
    runtime: str
    inputs: list[Array]  # of the untied model
    outputs: list[Array]  # of the program
    tensors: dict[str, Array]


class Reference:
    """Calls are consecutive."""

    def __init__(self, source: Source, shapes: Shapes) -> None:
        tied = source if isinstance(source, BoundSource) else BoundSource(source.name, "", source, NOTHING, {})
        if isinstance(tied.model, TunedSource):  # it is the chosen point that is checked
            source = bound(tied.model.point(tied.model.numbers[0]), tied.given.constants, tied.feedback)
            tied = source if isinstance(source, BoundSource) else replace(tied, model=source)
        self.model, self._feedback = tied.model, tied.feedback
        self.untied = replace(tied, feedback={}).graph(shapes)  # it takes its fed-back state as inputs
        self._outputs = [name for name, _ in shown_outputs(self.untied)]
        operands = {name: nn.operand_of(value) for name, value in interface(self.untied)[0]}
        self._inputs = list(operands)
        self._held = {
            name: np.full(operands[name].shape, operands[name].zero_point, operands[name].element.dtype)
            for name in self._feedback.values()
        }
        self._fixed = module_fact(self.untied, "fixed", ())
        self._trace = _tracer(self.model)
        self._constants = tied.given.constants

    def call(self, sample: Sequence[Array], keys: Sequence[str]) -> Call:
        live = iter(sample)
        inputs = [self._held[name] if name in self._held else next(live) for name in self._inputs]
        everything = list(inputs)
        for position, name, dtype, shape in self._fixed:
            everything.insert(position, self._constants[name].astype(dtype).reshape(shape))
        runtime, found, tensors = self._trace(everything, keys)
        named = list(zip(self._outputs, found, strict=True))
        for name, array in named:
            if target := self._feedback.get(name):
                self._held[target] = array.reshape(self._held[target].shape)
        return Call(runtime, inputs, [array for name, array in named if name not in self._feedback], tensors)

"""Turning an exported program into the `nn` dialect: its inputs, its state and its outputs."""

import logging
from collections.abc import Iterator, Set
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from edgewright.errors import ModelError, Unsupported
from edgewright.frontends.algebra import Algebra, Tensor, type_of
from edgewright.frontends.algebra.movement import selected, stacked
from edgewright.frontends.building import ModelBuilder
from edgewright.frontends.importing import AfterRefusal, Refusals
from edgewright.frontends.pytorch.call import Complex, Value
from edgewright.frontends.pytorch.dispatch import Lowering
from edgewright.frontends.pytorch.graphs import CHANGED, Exported, Input, Opaque, Ref, Stored, leaves, numpy_type
from edgewright.frontends.pytorch.numbers import as_number
from edgewright.frontends.pytorch.scope import Scope
from edgewright.frontends.pytorch.sizes import bound_shapes
from edgewright.frontends.pytorch.strided import Layout
from edgewright.frontends.pytorch.tensors import name_of
from edgewright.frontends.source import MAX_NODES, Given, Shapes
from edgewright.ir.operators.base import Shape, require


def import_program(name: str, program: Exported, shapes: Shapes, given: Given) -> ModuleOp:
    """Only an import tells which buffers change, as it may happen through any view. Those are state in the next."""
    if (count := sum(1 for _ in program.graph.all_nodes())) > MAX_NODES:
        raise ModelError(f"{name} has {count:,} nodes, and the limit is {MAX_NODES:,}")
    state: set[str] = set()
    with _on_fake_tensors(), np.errstate(all="ignore"):  # constants may overflow, as they would at run time
        while True:
            attempt = _Import(name, program, given)
            attempt.run(shapes, state)
            changed = {key for key in attempt.changed() if isinstance(program.inputs[key], Stored)}
            if changed <= state or program.returns_changes:
                return attempt.finish()
            state |= changed


@contextmanager
def _on_fake_tensors() -> Iterator[None]:
    log = logging.getLogger("torch._subclasses.fake_tensor")  # it prints a traceback for each call that it refuses
    disabled, log.disabled = log.disabled, True
    try:
        with torch.inference_mode(), FakeTensorMode(allow_non_fake_inputs=True, allow_fallback_kernels=False):
            yield
    finally:
        log.disabled = disabled


class _Import:
    def __init__(self, name: str, program: Exported, given: Given) -> None:
        self.program, self.g, self.refusals = program, Algebra(ModelBuilder(given)), Refusals(name)
        self.lowering = Lowering(self.g)
        self.scope = Scope(self.lowering, self.refusals)
        self.states: dict[str, SSAValue] = {}
        self.outputs: list[tuple[str, SSAValue]] = []

    def run(self, shapes: Shapes, state: Set[str]) -> None:
        program, builder, scope = self.program, self.g.builder, self.scope
        builder.notes += program.notes
        bound = bound_shapes(program, shapes, builder.given, builder.notes)
        arguments = leaves([[[node.args, dict(node.kwargs)] for node in program.graph.nodes], program.graph.outputs])
        read = {argument.name for argument in arguments if isinstance(argument, Ref)} | dict(program.updates).keys()
        for key, spec in program.inputs.items():
            if isinstance(spec, Opaque):
                scope.values[key] = spec
                continue
            builder.sources = (spec.name,)
            with self.refusals.noting("input" if isinstance(spec, Input) else "weights", spec.name):
                if isinstance(spec, Input):
                    scope.values[key] = self._input(spec, bound[spec.name])
                elif key in read:
                    scope.values[key] = self._stored(key, spec, key in state)
        scope.run(program.graph)
        for name, place in program.outputs:
            with self.refusals.noting("output", name), suppress(AfterRefusal):
                if (result := scope.resolved(program.graph.outputs[place])) is not None:
                    self._output(name, result)
        updates = []
        for key, place in program.updates:
            with self.refusals.noting("update", key), suppress(AfterRefusal):
                target, new = scope.resolved([Ref(key), program.graph.outputs[place]])
                updates.append((key, target, scope.tensor_for(new)))
        for key, target, value in updates:  # only now, as one's new value may be another's old one
            with self.refusals.noting("update", key):
                self.lowering.assign(target, value)

    def changed(self) -> list[str]:
        values = self.scope.values
        tensors = ((key, x) for key in self.program.inputs if isinstance(x := values.get(key), torch.Tensor))
        return [key for key, x in tensors if x.numel() and self.lowering.memory.storage_of(x).writes]

    def finish(self) -> ModuleOp:
        for key in self.changed():
            spec, tensor = self.program.inputs[key], self.scope.values[key]
            assert not isinstance(spec, Opaque)
            with self.refusals.noting("update", spec.name):
                self.g.builder.sources = (spec.name,)
                if self.program.returns_changes:
                    self._output(spec.name + CHANGED, tensor)
                elif isinstance(spec, Stored):
                    value = self._packed(self.lowering.memory.storage_of(tensor).value)
                    require(not self.g.count_of(value), "the size of its new value depends on data")
                    self.g.builder.keep(self.states[key], self.g.value(value))
                else:
                    self.g.builder.notes.append(
                        f"the model changes its input {spec.name!r} in place, and the program does not: "
                        "to keep the new value, return it, and feed it back with state="
                    )
        if not self.outputs and not self.refusals:
            self.refusals.add("output", "", "the model must return a tensor")
        self.refusals.raise_if_any()
        return self.g.builder.finish(self.outputs)

    def _packed(self, value: Value) -> Tensor:
        """Outside the graph, a complex tensor is floats, with a last axis of two."""
        return stacked(self.g, [value.real, value.imaginary], -1) if isinstance(value, Complex) else value

    def _unpacked(self, x: Tensor, dtype: np.dtype[Any]) -> Value:
        return Complex(selected(self.g, x, -1, 0), selected(self.g, x, -1, 1)) if dtype.kind == "c" else x

    def _input(self, spec: Input, shape: Shape) -> Any:
        dtype = numpy_type(spec.dtype)
        x = self.g.add_input(spec.name, *(((*shape, 2), np.dtype(np.float32)) if dtype.kind == "c" else (shape, dtype)))
        if spec.is_number:
            return as_number(self.g, x)
        order = Layout(shape, spec.strides).order if len(spec.strides) == len(shape) else None
        return self.lowering.tensor(self._unpacked(x, dtype), getattr(torch, spec.dtype), order)

    def _stored(self, key: str, spec: Stored, is_state: bool) -> torch.Tensor:
        if isinstance(spec.values, Opaque):
            raise Unsupported(spec.values.what)
        value, dtype = self.lowering.constant(spec.values), spec.values.dtype
        if is_state:
            others = (x for x in self.program.inputs.values() if isinstance(x, Stored) and x is not spec)
            shared = (
                x.name
                for x in others
                if not isinstance(x.values, Opaque) and np.may_share_memory(x.values, spec.values)
            )
            require(not (other := next(shared, None)), f"it changes, and shares memory with {other!r}: clone it")
            self.states[key] = self.g.builder.state(self.g.known(self._packed(value), "a state's first value"))
            value = self._unpacked(self.states[key], dtype)
        return self.lowering.tensor(
            value, getattr(torch, dtype.name), Layout(spec.values.shape, spec.values.strides).order
        )

    def _output(self, name: str, result: Any) -> None:
        self.g.builder.sources = (name,)
        x = self._packed(self.scope.tensor_for(result))
        if isinstance(result, torch.Tensor):
            dtype = numpy_type(name_of(result.dtype))
            dtype = type_of(x) if dtype.kind == "c" or dtype.name == "bfloat16" else dtype
        else:
            dtype = np.dtype({"f": np.float32, "b": np.bool_}.get(type_of(x).kind, np.int64))
            x = self.g.cast(x, dtype)
        self.outputs.append((name, self.g.as_output(x, dtype)))

"""ONNX's standard `Backend` interface. The module itself serves as one, as `onnxruntime.backend` does."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, ValueInfoProto, defs, helper, shape_inference
from onnx.backend import base

from edgewright.compiler import compile as _compile
from edgewright.errors import InputError, NeedsConstant
from edgewright.program import Program

__all__ = ["Backend", "prepare", "run_model", "run_node", "supports_device"]

_PROGRAMS_KEPT = 16
_Key = tuple[tuple[str, tuple[int, ...], str, bytes | None], ...]  # name, shape, type, and a fixed input's values


class _Prepared(base.BackendRep):
    """Compiles on first use, and again for each new shape, or new value of an input that decides one."""

    def __init__(self, model: ModelProto, options: Mapping[str, Any]) -> None:
        graph, self._model, self._options = model.graph, model, dict(options)
        stored = {tensor.name for tensor in graph.initializer} | {s.values.name for s in graph.sparse_initializer}
        self._constants, feedback = self._options.pop("constants", None) or {}, options.get("state") or {}
        hidden = {*stored, *self._constants, *feedback.values()}
        self._inputs = [value.name for value in graph.input if value.name not in hidden]
        self._outputs = base.namedtupledict("Outputs", [v.name for v in graph.output if v.name not in feedback])
        self._fixed: set[str] = set()
        self._program = lru_cache(_PROGRAMS_KEPT)(self._compiled)

    def _compiled(self, key: _Key) -> Program:
        fixed = {name: np.frombuffer(data, kind).reshape(shape) for name, shape, kind, data in key if data is not None}
        shapes = {name: shape for name, shape, _, _ in key if 0 not in shape}
        options: dict[str, Any] = self._options | {"shapes": {**(self._options.get("shapes") or {}), **shapes}}
        return _compile(self._model, constants={**self._constants, **fixed}, **options)

    def _by_name(self, inputs: Any) -> dict[str, Any]:
        given = inputs if isinstance(inputs, Mapping | list | tuple) else [inputs]
        named = dict(given) if isinstance(given, Mapping) else dict(zip(self._inputs, given))
        if len(given) != len(self._inputs) or set(named) != set(self._inputs):
            raise InputError(f"the model takes {', '.join(map(repr, self._inputs)) or 'no input'}: give each once")
        return {name: np.asarray(named[name]) for name in self._inputs}

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        for name in kwargs:
            raise InputError(f"run takes no option, and is given {name!r}: give options to prepare")
        arrays = self._by_name(inputs)
        while True:
            key = tuple((n, a.shape, a.dtype.str, a.tobytes() if n in self._fixed else None) for n, a in arrays.items())
            try:
                program = self._program(key)
            except NeedsConstant as need:
                if not set(need.inputs) & (arrays.keys() - self._fixed):
                    raise
                self._fixed.update(need.inputs)
            else:
                return self._outputs(*program.run(*(a for name, a in arrays.items() if name not in self._fixed)))


class Backend(base.Backend):
    """Keyword arguments, such as `target`, are those of `edgewright.compile`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> base.BackendRep:
        if not cls.supports_device(device):
            raise InputError(f"the device must be 'CPU', not {device!r}: choose a chip with target=")
        # ONNX's test runner passes its tolerances along.
        return _Prepared(model, {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")})

    @classmethod
    def run_node(
        cls, node: NodeProto, inputs: Any, device: str = "CPU", outputs_info: Sequence[Any] | None = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        names = list(filter(None, node.input))
        arrays = {
            name: np.asarray(x) for name, x in (inputs.items() if isinstance(inputs, Mapping) else zip(names, inputs))
        }
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in arrays.items()
        ]
        results = [ValueInfoProto(name=name) for name in node.output if name]
        opsets = [helper.make_opsetid("", kwargs.pop("opset_version", defs.onnx_opset_version()))]
        model = helper.make_model(helper.make_graph([node], "node", declared, results), opset_imports=opsets)
        return cls.run_model(shape_inference.infer_shapes(model), arrays, device, **kwargs)


prepare, run_model, run_node = Backend.prepare, Backend.run_model, Backend.run_node
supports_device = Backend.supports_device

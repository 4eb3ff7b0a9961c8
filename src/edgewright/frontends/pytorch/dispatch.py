"""Turning one call of a torch operator into operations of the graph: by its converter, or its decomposition.

Torch runs the operator on fake tensors, which checks the arguments and gives the results' shapes, types and sharing.
"""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import FakeTensor
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from xdsl.ir import SSAValue

from edgewright.errors import IllShaped, Unsupported
from edgewright.frontends.algebra import Algebra, shape_of, type_of
from edgewright.frontends.algebra.core import require_size
from edgewright.frontends.algebra.movement import expanded
from edgewright.frontends.pytorch.call import Call, Complex, Converter, Value, first_part, on_parts, real_type
from edgewright.frontends.pytorch.graphs import each, leaves, numpy_type
from edgewright.frontends.pytorch.memory import Memory
from edgewright.frontends.pytorch.numbers import limits_of
from edgewright.frontends.pytorch.operators import COMPLEX_CONVERTERS, CONVERTERS
from edgewright.frontends.pytorch.schemas import Arguments, by_torch, decomposition_of, pure_form, require_typed
from edgewright.frontends.pytorch.tensors import array_of, name_of
from edgewright.ir.elements import Array
from edgewright.ir.operators.base import require

_MAX_DEPTH = 32  # of decompositions inside one another
# These change where or how a result is kept, or how it is trained, and not its values. Torch has applied `dtype`.
_HARMLESS = {
    "dtype", "device", "layout", "pin_memory", "memory_format", "non_blocking", "requires_grad", "cudnn_enable",
    "cudnn_enabled", "sparse_grad", "implicit",
}  # fmt: skip
_TORCH_OWN = ("aten", "prims")
_STAND_INS = {"start": 0, "index": 0, "end": sys.maxsize}  # for torch's check, in place of numbers that data gives


class Lowering(TorchDispatchMode):
    """While it is the current mode, the calls that a decomposition makes come back to `call`."""

    def __init__(self, g: Algebra) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.g, self.memory, self._depth = g, Memory(g), 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.ops.prim.device.default:
            return torch.device("cpu")
        try:
            return self.call(func, args, kwargs or {})
        except Unsupported as problem:
            if type(problem) is Unsupported and not str(problem).startswith("it needs"):
                raise Unsupported(f"it needs {func.overloadpacket}: {problem}") from None
            raise

    def tensor(
        self, value: Value, dtype: torch.dtype | None = None, order: Sequence[int] | None = None
    ) -> torch.Tensor:
        """A new tensor with this value. `order` lists its axes from the one that moves slowest through memory."""
        part = first_part(value)
        dtype = dtype or (torch.complex64 if isinstance(value, Complex) else getattr(torch, type_of(part).name))
        shape = shape_of(part)
        return self.memory.bind(torch.empty_permuted(shape, list(order or range(len(shape))), dtype=dtype), value)

    def constant(self, values: Array) -> Value:
        if values.dtype.kind == "c":
            return Complex(values.real.astype(np.float32), values.imag.astype(np.float32))
        return values.astype(real_type(values.dtype), copy=False)

    def value(self, argument: Any) -> Any:
        """An argument as converters take it."""
        if isinstance(argument, torch.dtype):
            return numpy_type(name_of(argument))
        if isinstance(argument, torch.Tensor) and not isinstance(argument, FakeTensor):  # a decomposition's own
            with _disable_current_modes():
                return self.constant(array_of(argument))
        return self.memory.read(argument) if isinstance(argument, torch.Tensor) else argument

    def call(self, op: OpOverload, args: Sequence[Any], kwargs: Arguments) -> Any:
        name, schema = str(op.overloadpacket), op._schema.arguments
        require(len(args) <= len(schema), f"it takes {len(schema)} arguments, and is given {len(args)}")
        named = {argument.name: value for argument, value in zip(schema, args)} | dict(kwargs)
        written = [argument.name for argument in schema if argument.alias_info and argument.alias_info.is_write]
        if name in ("aten.as_strided", "prims.as_strided"):
            view = by_torch(op, args, kwargs)
            return self.memory.bind(view, self.memory.as_strided(view), args[0])
        if name == "prims.copy_to":
            return self.call(torch.ops.aten.copy_.default, args, kwargs)
        if written and (name.endswith("_") or written == ["out"]):
            return self._in_place(op, args, kwargs, written[0])
        complex_call = any(_is_complex(x) for x in leaves(named))
        converter = COMPLEX_CONVERTERS.get(name) if complex_call or name not in CONVERTERS else None
        if not converter and name in CONVERTERS and (not complex_call or CONVERTERS[name].moves):
            converter = CONVERTERS[name]
        defaults = {argument.name: argument.default_value for argument in schema if argument.has_default_value()}
        taken = _HARMLESS | {argument.name for argument in schema[:1]} | (converter.parameters if converter else set())
        unknown = [key for key, value in named.items() if key not in taken and not _is_default(value, key, defaults)]
        if converter and not unknown and not written and converter.required <= {argument.name for argument in schema}:
            return self._converted(converter, op, args, kwargs, defaults | named)
        reason = "this operator is not supported" + "; define it in operators=" * (op.namespace not in _TORCH_OWN)
        if converter and unknown:
            reason = f"its argument {unknown[0]!r} is not supported"
        elif complex_call and name in CONVERTERS:
            reason = "it is not supported on complex tensors"
        return self._decomposed(op, args, kwargs, reason)

    def by_name(self, name: str, args: Sequence[Any], kwargs: Arguments) -> Any:
        require(not any(_is_complex(x) for x in leaves(args)), "it is not supported on complex tensors")
        values, options = each(self.value, args), each(self.value, dict(kwargs))
        try:
            results = CONVERTERS[name].function(Call(self.g.builder, name), *values, **options)
        except (TypeError, AttributeError, ValueError) as problem:  # there is no schema to check them by
            raise Unsupported(f"its arguments are not those that it takes ({problem})") from None
        return each(self.tensor, results)

    def assign(self, target: torch.Tensor, value: Value) -> None:
        require(target.is_complex() == isinstance(value, Complex), "it mixes real and complex tensors")
        self.memory.write(target, self._fitted(value, target))

    def _fitted(self, value: Value, like: torch.Tensor) -> Value:
        dtype, shape = real_type(numpy_type(name_of(like.dtype))), tuple(like.shape)
        if like.is_complex() and not isinstance(value, Complex):
            value = Complex(value, np.zeros((), dtype))
        found = on_parts(lambda part: expanded(self.g, self.g.cast(part, dtype), shape), value)
        require(shape_of(first_part(found)) == shape, f"it gives {shape_of(first_part(found))}, and torch {shape}")
        return found

    def _in_place(self, op: OpOverload, args: Sequence[Any], kwargs: Arguments, written: str) -> Any:
        pure, target = pure_form(op), kwargs[written] if written in kwargs else next(iter(args), None)
        require(isinstance(target, torch.Tensor), "only a single tensor can be changed in place")
        assert isinstance(target, torch.Tensor)
        result = self.call(pure, args, {key: value for key, value in kwargs.items() if key != written})
        value = self.memory.read(result)
        if torch.Tag.inplace_view in op.tags:
            return self.memory.bind(target if "detach" in str(op) else by_torch(op, args, kwargs), value, target)
        require(result.shape == target.shape, f"it would resize a tensor of {tuple(target.shape)}")
        self.assign(target, value)
        return target

    def _converted(
        self, converter: Converter, op: OpOverload, args: Sequence[Any], kwargs: Arguments, named: Arguments
    ) -> Any:
        g, first = Call(self.g.builder, str(op.overloadpacket)), op._schema.arguments[0].name
        for argument in op._schema.arguments:
            present = argument.name in named and (named[argument.name] is not None or "Optional" in str(argument.type))
            require(present, f"its argument {argument.name!r} is missing")
        given = {key: value if key in converter.live else self._fixed(key, value) for key, value in named.items()}
        live = [key for key, value in given.items() if any(isinstance(x, SSAValue) for x in leaves(value))]
        source = next((x for x in leaves(named[first]) if isinstance(x, torch.Tensor)), None)
        checked = {key: self._stand_in(key, value) if key in live else value for key, value in given.items()}
        positional = [checked[argument.name] for argument in op._schema.arguments[: len(args)]]
        by_name, fakes = {key: checked[key] for key in kwargs}, None
        adrift = op.is_view and self._lies_where_data_says(source, given)
        if converter.unchecked:
            require_typed(op, positional, by_name)
        else:
            try:
                fakes = by_torch(op, positional, by_name)
            except IllShaped:
                if op is not torch.ops.aten.view.default:
                    raise
                # The strides that allowed it were those of one of torch's kernels, such as attention's.
                fakes, adrift = by_torch(torch.reshape, positional, {}), True
            self._describe(g, op, leaves(fakes), positional)
        options = {
            key: each(self.value, value) for key, value in given.items() if key in converter.parameters and key != first
        }
        results = self._results(converter, g, each(self.value, given[first]), options)
        if fakes is None or adrift:
            return each(lambda value: self._unchecked(value, source, op.is_view), results)
        for fake, value in zip(leaves(fakes), leaves(results), strict=True):
            self.memory.bind(fake, self._fitted(value, fake), source)
        return fakes

    def _lies_where_data_says(self, source: torch.Tensor | None, given: Arguments) -> bool:
        """Whether a slice's ends are numbers that data gives, or count from the end of a size that it gives."""
        ends = [given[key] for key in _STAND_INS if isinstance(given.get(key), int | SSAValue)]
        count = self.g.count_of(first_part(self.value(source))) if ends and source is not None else None
        varies = count is not None and source is not None and count.axis == given["dim"] % source.ndim
        return any(isinstance(end, SSAValue) or (varies and end < 0) for end in ends)

    @staticmethod
    def _describe(g: Call, op: OpOverload, fakes: Sequence[torch.Tensor], args: Sequence[Any]) -> None:
        g.shapes = [tuple(fake.shape) for fake in fakes]
        for shape in g.shapes:
            require_size(shape)
        if fakes:
            g.shape, g.declared = g.shapes[0], numpy_type(name_of(fakes[0].dtype))
            g.dtype = g.common = real_type(g.declared)
        if g.dtype == np.bool_ and torch.Tag.pointwise in op.tags and len(args) == 2:
            g.common = real_type(numpy_type(name_of(torch.result_type(*args))))

    @staticmethod
    def _results(converter: Converter, g: Call, first: Any, options: Arguments) -> Any:
        if not converter.moves or not any(isinstance(x, Complex) for x in leaves([first, options])):
            return converter.function(g, first, **options)
        require(all(isinstance(x, Complex) for x in leaves(first)), "it mixes real and complex tensors")
        real, imaginary = (
            converter.function(g, each(lambda x, part=part: getattr(x, part), first), **options)  # type: ignore[misc]
            for part in ("real", "imaginary")
        )
        return list(map(Complex, real, imaginary)) if isinstance(real, list) else Complex(real, imaginary)

    def _unchecked(self, value: Any, source: torch.Tensor | None, is_view: bool) -> Any:
        """Floats keep the width that they have in `source`, though all are computed as float32."""
        if not isinstance(value, SSAValue | np.ndarray | Complex):
            return value
        real = not isinstance(value, Complex) and type_of(value).kind == "f"
        tensor = self.tensor(
            value, source.dtype if real and source is not None and source.is_floating_point() else None
        )
        if is_view and source is not None and source in self.memory:
            self.memory.tie(tensor, source)
        return tensor

    def _fixed(self, key: str, argument: Any) -> Any:
        return each(lambda x: self.g.known(x, f"its {key}").item() if isinstance(x, SSAValue) else x, argument)

    def _stand_in(self, key: str, argument: Any) -> Any:
        """A size stands at its bound."""

        def number(x: Any) -> Any:
            if not isinstance(x, SSAValue):
                return x
            if key in ("size", "shape", "k") or (key == "end" and limits_of(self.g, x)):
                return self.g.sizes(x, f"its {key}")[0][0]
            return _STAND_INS.get(key, np.ones((), type_of(x)).item())

        return each(number, argument)

    def _decomposed(self, op: OpOverload, args: Sequence[Any], kwargs: Arguments, otherwise: str) -> Any:
        decomposition = decomposition_of(op)
        if decomposition is None or self._depth == _MAX_DEPTH:
            raise Unsupported(otherwise)
        args, kwargs = self._fixed("argument", args), self._fixed("argument", dict(kwargs))
        varies = self._vary(leaves([args, kwargs]))
        self._depth += 1
        try:
            with self:
                results = by_torch(decomposition, args, kwargs)
        finally:
            self._depth -= 1
        require(results is not NotImplemented, otherwise)
        # A decomposition sees only the bound of such a size, and may have divided by it, or counted from its end.
        followed = not any(varies) or all(self._vary(leaves(results)))
        require(followed, "the size of an operand depends on data, and it cannot work along such an axis")
        if op.is_view or decomposition == op.decompose:
            return results
        given = [x for x in leaves([args, kwargs]) if isinstance(x, torch.Tensor) and x in self.memory]
        shared = list(map(self.memory.storage_of, given))

        def apart(x: Any) -> Any:
            """A decomposition may take a view where the operator makes a copy."""
            aliases = x in self.memory and self.memory.storage_of(x) in shared
            return self.tensor(self.memory.read(x), x.dtype) if aliases else x

        return each(apart, results)

    def _vary(self, found: Sequence[Any]) -> list[bool]:
        return [bool(self.g.count_of(first_part(self.value(x)))) for x in found if isinstance(x, torch.Tensor)]


def _is_complex(x: object) -> bool:
    dtype = x.dtype if isinstance(x, torch.Tensor) else x
    return dtype.is_complex if isinstance(dtype, torch.dtype) else isinstance(x, complex)


def _is_default(value: Any, key: str, defaults: Arguments) -> bool:
    plain = not any(isinstance(x, torch.Tensor | SSAValue) for x in leaves(value))
    return key in defaults and plain and bool(value == defaults[key])

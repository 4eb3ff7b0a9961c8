"""Running a list of nodes: the program's own, or those of a branch or a loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from operator import getitem
from typing import Any

import numpy as np
import torch
from xdsl.ir import SSAValue

from edgewright.errors import Unsupported
from edgewright.frontends.algebra import Tensor, axis_in, rank_of, shape_of, type_of
from edgewright.frontends.algebra.control import insist
from edgewright.frontends.algebra.core import element_for
from edgewright.frontends.custom import apply_custom
from edgewright.frontends.importing import AfterRefusal, Refusals
from edgewright.frontends.pytorch import control
from edgewright.frontends.pytorch.call import Complex, first_part, real_type
from edgewright.frontends.pytorch.dispatch import Lowering
from edgewright.frontends.pytorch.graphs import Graph, Named, Node, Opaque, Ref, each, leaves, numpy_type
from edgewright.frontends.pytorch.numbers import Scalar, as_array, as_number, calculated, within
from edgewright.frontends.pytorch.operators import CONVERTERS
from edgewright.frontends.pytorch.schemas import by_torch, registered, require_typed
from edgewright.frontends.pytorch.tensors import constant_for, name_of
from edgewright.ir.graph import MAX_NESTING
from edgewright.ir.operators import Operand
from edgewright.ir.operators.base import require

_READS_A_NUMBER = ("aten.item", "aten._local_scalar_dense", "aten.is_nonzero")
_ASSERTIONS = ("aten._assert_scalar", "aten._assert_async")
# These restate what the graph's assertions and types already hold.
_WITHOUT_EFFECT = ("aten._assert_tensor_metadata", "aten.sym_constrain_range", "aten.sym_constrain_range_for_size")


def operator_of(node: Node) -> str:
    """Without its overload."""
    return ".".join(node.target.split(".")[:2])


@dataclass
class Scope:
    lowering: Lowering
    refusals: Refusals
    values: dict[str, Any] = field(default_factory=dict)  # lacks whatever was refused, and what depends on that
    depth: int = 0
    in_branch: bool = False  # one that is taken at run time

    def run(self, graph: Graph) -> None:
        for node in graph.nodes:
            noting = self.refusals.noting(operator_of(node).removeprefix("python."), node.name, self.in_branch)
            with noting, suppress(AfterRefusal):
                self.lowering.g.builder.sources = (node.name,)
                result = self._result(node)
                parts = [(node.results, result)] if isinstance(node.results, str) else zip(node.results, leaves(result))
                for name, part in parts:
                    self.values[name] = part
                    self._label(name, part)

    def run_inner(self, graph: Graph, arguments: Sequence[Any], in_branch: bool = False) -> list[Any]:
        require(self.depth < MAX_NESTING, f"graphs are nested more than {MAX_NESTING} deep")
        require(len(arguments) == len(graph.inputs), f"its body takes {len(graph.inputs)} inputs, not {len(arguments)}")
        given, builder = dict(zip(graph.inputs, arguments)), self.lowering.g.builder
        inner, sources = (
            Scope(self.lowering, self.refusals, given, self.depth + 1, self.in_branch or in_branch),
            builder.sources,
        )
        inner.run(graph)
        builder.sources = sources
        return list(inner.resolved(graph.outputs))

    def resolved(self, argument: Any) -> Any:
        return each(self._resolved, argument)

    def _resolved(self, argument: Any) -> Any:
        if isinstance(argument, Ref):
            if argument.name not in self.values:
                require(len(self.refusals) > 0, f"it reads {argument.name!r}, which nothing defines")
                raise AfterRefusal
            argument = self.values[argument.name]
        if isinstance(argument, Opaque):
            raise Unsupported(f"it reads {argument.what}")
        return constant_for(argument) if isinstance(argument, Named) else argument

    def _label(self, name: str, result: Any) -> None:
        """For `check`, which can compare only what has torch's own shape and type."""
        g = self.lowering.g
        value = self.lowering.memory.read(result) if isinstance(result, torch.Tensor) and not self.depth else None
        if isinstance(value, SSAValue) and not g.count_of(value) and type_of(value).name == name_of(result.dtype):
            g.builder.label(value, name)

    def _result(self, node: Node) -> Any:
        operator, g = operator_of(node), self.lowering.g
        space, _, name = operator.partition(".")
        spellings = node.target, operator, f"{space}::{name}", name
        defined = g.builder.given.key_for(*spellings) if space != "python" else None
        op = None if space in ("python", "higher_order") else registered(node.target)
        known = op or defined or space == "python" or operator in CONVERTERS or operator in control.CONVERTERS
        require(bool(known), "this operator is not supported" + "; define it in operators=" * (space != "higher_order"))
        if operator in _WITHOUT_EFFECT:
            return None
        args, kwargs = self.resolved(node.args), self.resolved(dict(node.kwargs))
        if defined:
            return self._custom(defined, op, args, kwargs)
        if operator in control.CONVERTERS:
            return control.convert(operator, self, args, kwargs)
        if operator == "python.getitem":
            require(bool(args) and isinstance(args[0], list | tuple), "it is supported on lists of results only")
            return by_torch(getitem, args, {})
        if space == "python":
            return calculated(g, name, *args)
        if operator in _NUMBERS:
            require(op is not None and bool(args), "this form of it is not supported")
            assert op is not None
            require_typed(op, [True if isinstance(x, SSAValue) else x for x in args], kwargs)
            return _NUMBERS[operator](self, node, first_part(self.tensor_for(args[0])), *args[1:], **kwargs)
        if operator in CONVERTERS and CONVERTERS[operator].by_name:
            return self.lowering.by_name(operator, args, kwargs)
        require(op is not None, "this version of torch does not know it")
        assert op is not None
        return self.lowering.call(op, args, kwargs)

    def tensor_for(self, argument: Any) -> Tensor | Complex:
        """Of a tensor or a number."""
        is_tensor = isinstance(argument, torch.Tensor)
        require(is_tensor or isinstance(argument, int | float | SSAValue), f"it is given a {type(argument).__name__}")
        return self.lowering.memory.read(argument) if is_tensor else as_array(argument)

    def _custom(self, name: str, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """The results are as the operator's fake implementation gives them; without one, like the first input."""
        g, names = self.lowering.g, [argument.name for argument in op._schema.arguments] if op else []
        tensors = [x for x in args if isinstance(x, torch.Tensor)]
        require(bool(tensors) and not any(x.is_complex() for x in tensors), "its inputs must be real tensors")
        require(bool(op) or len(tensors) == len(args), "its options have no names: import the package that defines it")
        require(not (op and op._schema.is_mutable), "it must not change its inputs")
        options = {key: x for key, x in (*zip(names, args), *kwargs.items()) if not isinstance(x, torch.Tensor)}
        try:
            fakes = op(*args, **kwargs) if op else torch.empty_like(tensors[0])
        except RuntimeError:
            raise Unsupported("torch cannot tell its results' shapes: give it a register_fake") from None
        types = [real_type(numpy_type(name_of(fake.dtype))) for fake in leaves(fakes)]
        wanted = [Operand(tuple(fake.shape), element_for(dtype)) for fake, dtype in zip(leaves(fakes), types)]
        inputs = [g.value(first_part(self.tensor_for(x))) for x in tensors]
        for fake, value in zip(leaves(fakes), apply_custom(g.builder, name, inputs, wanted, options)):
            self.lowering.memory.bind(fake, value)
        return fakes


def _number(scope: Scope, node: Node, x: Tensor) -> Scalar:
    g = scope.lowering.g
    number = as_number(g, g.cast(x, np.bool_) if "is_nonzero" in node.target else x)
    if (held := within(g, number, node.range)) is not number:
        message = f"{node.name!r} is outside the range that the model states, {node.range[0]} to {node.range[1]}"
        insist(g, as_array(calculated(g, "eq", held, number)), message)
    return held


def _size(scope: Scope, _: Node, x: Tensor, dim: int) -> Scalar:
    count, axis = scope.lowering.g.count_of(x), axis_in(dim, rank_of(x))
    return as_number(scope.lowering.g, count.value) if count and count.axis == axis else shape_of(x)[axis]


def _elements(scope: Scope, node: Node, x: Tensor) -> Scalar:
    total: Scalar = 1
    for axis in range(rank_of(x)):
        total = calculated(scope.lowering.g, "mul", total, _size(scope, node, x, axis))
    return total


def _assertion(scope: Scope, _: Node, x: Tensor, assert_msg: str = "an assertion of the model's fails") -> None:
    insist(scope.lowering.g, scope.lowering.g.cast(x, np.bool_), assert_msg)


_NUMBERS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(_READS_A_NUMBER, _number),
    **dict.fromkeys(_ASSERTIONS, _assertion),
    "aten.sym_size": _size,
    "aten.sym_numel": _elements,
}

"""Telling what a body on scalars computes, so that a reduction, a scatter or a sort can use a kernel made for it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from xdsl.ir import Block, SSAValue

from edgewright.frontends.algebra.core import element_for, working_type
from edgewright.frontends.stablehlo.node import Node
from edgewright.frontends.stablehlo.program import Region
from edgewright.frontends.stablehlo.values import Value, core
from edgewright.ir import nn
from edgewright.ir.attributes import type_of
from edgewright.ir.elements import Array
from edgewright.ir.operators import Map, Operand

_ON_BOOLEANS = {"or": "max", "and": "min"}
_ONLY_ORDER = ("compare", "select", "and", "or", "not", "maximum", "minimum", "reshape", "constant", "call")
_MAX_PROBES = 1 << 20


def argument_types(body: Region) -> list[np.dtype[Any]]:
    return [working_type(argument.type.dtype) for argument in body.arguments]


@contextmanager
def _traced(node: Node, body: Region) -> Iterator[tuple[Sequence[SSAValue], list[Value]]]:
    """The body's arguments and results, in a block that is then dropped."""
    block = Block(arg_types=[type_of(Operand((), element_for(dtype))) for dtype in argument_types(body)])
    with node.builder.inside(block):
        results = node.run_on_elements(body, block.args)
    yield block.args, results
    block.erase(safe_erase=False)


def function_of(node: Node, body: Region) -> str | None:
    """The function of `nn.map` that is the whole body, or `replace` if it gives its second argument."""
    if len(body.arguments) != 2:
        return None
    if body.arguments[0].type.dtype.kind == "c":  # only these treat the two parts alike
        names = [argument.name for argument in body.arguments]
        plain = [(op.name, sorted(op.operands), op.results) for op in body.ops]
        if plain == [("stablehlo.add", sorted(names), body.returned)]:
            return "add"
        return "replace" if body.returned == names[1:] else None
    with _traced(node, body) as ((first, second), (result,)):
        if not isinstance(result, SSAValue) or not isinstance(operator := nn.operator_of(result), Map):
            return "replace" if result is second else None
        inputs, name = nn.inputs_of(result), operator.function
        if inputs != (first, second) and (inputs != (second, first) or name not in ("add", "mul", "max", "min")):
            return None
        return _ON_BOOLEANS.get(name, name) if argument_types(body)[0] == np.bool_ else name


def arguments_read(node: Node, body: Region) -> list[bool]:
    with _traced(node, body) as (arguments, results):
        return [argument.first_use is not None or any(x is argument for x in results) for argument in arguments]


def _thresholds(node: Node, body: Region) -> list[Array] | None:
    """The body's constants, if it only compares and chooses."""
    pending, seen, constants = [body], {body}, []
    own = {argument.name for argument in body.arguments} | {name for op in body.ops for name in op.results}
    for name in {name for op in body.ops for name in op.operands}.union(body.returned) - own:
        if not isinstance(outer := node.scope.values.get(name), np.ndarray) or outer.shape:
            return None
        constants.append(outer)  # an export moves constants out of regions
    while pending:
        for op in pending.pop().ops:
            kind = op.name.rpartition(".")[2]
            if kind not in _ONLY_ORDER and not (kind == "convert" and op.operand_types == op.result_types):
                return None
            if kind in ("and", "or", "not") and op.result_types[0].element != "i1":
                return None
            if kind == "constant":
                constants.append(op.attributes["value"].decoded())
            if kind == "call" and (callee := node.function(op.attributes["callee"])) not in seen:
                seen.add(callee)
                pending.append(callee)
    return constants


def _probes(dtype: np.dtype[Any], thresholds: Sequence[Array]) -> Array:
    """Each threshold, and two values on either side of it."""
    if dtype == np.bool_:
        return np.array([False, True])
    own = [0, *(value.item() for value in thresholds if working_type(value.dtype) == dtype)]
    if dtype.kind != "f":
        limits = np.iinfo(dtype)
        return np.array(sorted({n + d for n in own for d in range(-2, 3) if limits.min <= n + d <= limits.max}), dtype)
    near = np.array(own, dtype)
    for _ in range(2):
        near = np.concatenate([near, np.nextafter(near, dtype.type(np.inf)), np.nextafter(near, dtype.type(-np.inf))])
    return np.array(
        [*np.unique(near[np.isfinite(near) & (near != 0)]), 0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan], dtype
    )


def truth_table(node: Node, body: Region, read: Sequence[bool]) -> tuple[list[Array], list[Array]] | None:
    """Arguments and results for every way in which the arguments that are `read` can be ordered.

    A body that only compares and chooses is fixed by that, however it is spelled. For any other there is no table.
    """
    if (thresholds := _thresholds(node, body)) is None:
        return None
    axes = [_probes(dtype, thresholds)[: None if used else 1] for dtype, used in zip(argument_types(body), read)]
    if len(axes) > 32 or np.prod([float(axis.size) for axis in axes]) > _MAX_PROBES:
        return None
    arguments = [grid.ravel() for grid in np.meshgrid(*axes, indexing="ij")]
    results = [node.known(core(result), "its body") for result in node.run_on_elements(body, arguments)]
    return arguments, [np.broadcast_to(result, arguments[0].shape) for result in results]

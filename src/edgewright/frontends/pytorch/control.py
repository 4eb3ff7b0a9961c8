"""Operators that take graphs: torch.cond, while_loop, scan and map, and blocks such as `with torch.no_grad()`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from xdsl.ir import SSAValue

from edgewright.errors import Unsupported
from edgewright.frontends.algebra import Tensor, shape_of, type_of
from edgewright.frontends.algebra.control import branch, loop, scan
from edgewright.frontends.algebra.indexing import gathered
from edgewright.frontends.pytorch.call import Complex
from edgewright.frontends.pytorch.graphs import Graph
from edgewright.frontends.pytorch.numbers import as_number
from edgewright.ir.operators.base import require, require_shape

if TYPE_CHECKING:
    from edgewright.frontends.pytorch.scope import Scope

Kind = torch.dtype | None  # None for a Python number
Step = tuple[Tensor, Sequence[Tensor], Sequence[Tensor]]


def _kinds(arguments: Sequence[Any]) -> list[Kind]:
    return [x.dtype if isinstance(x, torch.Tensor) else None for x in arguments]


def _tensors(scope: Scope, arguments: Sequence[Any]) -> list[Tensor]:
    require(isinstance(arguments, list | tuple), "its operands must be a list")
    values = [scope.tensor_for(x) for x in arguments]
    tensors = [x for x in values if not isinstance(x, Complex)]
    require(len(tensors) == len(values), "complex tensors cannot pass through it: use view_as_real")
    return [x if kind else _widened(scope, x) for x, kind in zip(tensors, _kinds(arguments))]


def _widened(scope: Scope, number: Tensor) -> Tensor:
    """Numbers of one kind get one type, wherever they came from."""
    wide = {"f": np.float32, "b": np.bool_}.get(type_of(number).kind, np.int64)
    return scope.lowering.g.cast(number, wide)


def _arguments(scope: Scope, values: Sequence[Tensor], kinds: Sequence[Kind]) -> list[Any]:
    lowering = scope.lowering
    return [lowering.tensor(x, kind) if kind else as_number(lowering.g, x) for x, kind in zip(values, kinds)]


def _body(
    scope: Scope, graph: Graph, kinds: list[Kind], in_branch: bool = False
) -> Callable[..., tuple[list[Tensor], list[Kind]]]:
    """It runs on tensors of its own, so that no value made inside it is remembered for one outside."""
    require(isinstance(graph, Graph), "its body is not a graph")

    def run(*values: Tensor) -> tuple[list[Tensor], list[Kind]]:
        arguments = _arguments(scope, values, kinds)
        results = scope.run_inner(graph, arguments, in_branch)
        changed = any(scope.lowering.memory.storage_of(x).writes for x in arguments if isinstance(x, torch.Tensor))
        require(not changed, "its body changes one of its inputs in place: return the new value instead")
        return _tensors(scope, results), _kinds(results)

    return run


def _truth(scope: Scope, condition: Tensor) -> Tensor:
    return scope.lowering.g.reshape(scope.lowering.g.cast(condition, np.bool_), ())


def _cond(scope: Scope, condition: Any, then: Graph, otherwise: Graph, operands: Sequence[Any]) -> list[Any]:
    g, values, kinds = scope.lowering.g, _tensors(scope, operands), list[Kind]()
    truth = g.resolved(_truth(scope, *_tensors(scope, [condition])))

    def side(graph: Graph) -> list[Tensor]:
        results, kinds[:] = _body(scope, graph, _kinds(operands), isinstance(truth, SSAValue))(*values)
        return results

    return _arguments(scope, branch(g, truth, lambda: side(then), lambda: side(otherwise)), kinds)


def _while_loop(scope: Scope, test: Graph, body: Graph, carried: Sequence[Any], others: Sequence[Any]) -> list[Any]:
    initial, fixed, kinds = _tensors(scope, carried), _tensors(scope, others), _kinds([*carried, *others])

    def goes_on(values: Sequence[Tensor]) -> Tensor:
        results, _ = _body(scope, test, kinds)(*values, *fixed)
        require(len(results) == 1, "its condition must be one value")
        return _truth(scope, results[0])

    def step(values: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        following, _ = _body(scope, body, kinds)(*values, *fixed)
        return goes_on(following), following

    return _arguments(scope, loop(scope.lowering.g, goes_on(initial), initial, step), kinds)


def _scan(
    scope: Scope, body: Graph, carried: Sequence[Any], sequences: Sequence[Any], others: Sequence[Any]
) -> list[Any]:
    g, kinds = scope.lowering.g, list[Kind]()
    initial, stacks, fixed = (_tensors(scope, part) for part in (carried, sequences, others))
    lengths = {shape_of(x)[:1] for x in stacks}
    fits = len(lengths) == 1 and lengths.isdisjoint([(), (0,)]) and not any(map(g.count_of, stacks))
    require_shape(fits, "its sequences must have one fixed length, which is not zero")
    run = _body(scope, body, _kinds([*carried, *sequences, *others]))

    def step(values: list[Tensor], number: Tensor) -> Step:
        results, kinds[:] = run(*values, *(gathered(g, x, number, 0) for x in stacks), *fixed)
        return np.array(True), results[: len(initial)], results[len(initial) :]

    finals, rows, _ = scan(g, lengths.pop()[0], initial, step)
    return _arguments(scope, [*finals, *rows], kinds)


def _map(scope: Scope, body: Graph, sequences: Sequence[Any], others: Sequence[Any]) -> list[Any]:
    return _scan(scope, body, (), sequences, others)


def _with_grad(scope: Scope, _: bool, body: Graph, *operands: Any) -> list[Any]:
    require(isinstance(body, Graph), "its body is not a graph")
    return scope.run_inner(body, operands)


def _with_autocast(
    scope: Scope, device: str, dtype: Any, enabled: bool, cached: Any, body: Graph, *operands: Any
) -> list[Any]:
    require(not enabled, "autocast is not supported: export the module without it")
    return _with_grad(scope, False, body, *operands)


CONVERTERS: dict[str, Callable[..., list[Any]]] = {
    "higher_order.cond": _cond,
    "higher_order.while_loop": _while_loop,
    "higher_order.scan": _scan,
    "higher_order.map_impl": _map,
    "higher_order.wrap_with_set_grad_enabled": _with_grad,
    "higher_order.wrap_with_autocast": _with_autocast,
}


def convert(operator: str, scope: Scope, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    try:
        inspect.signature(CONVERTERS[operator]).bind(scope, *args, **kwargs)
    except TypeError as problem:
        raise Unsupported(f"this form of it is not supported ({problem})") from None
    return CONVERTERS[operator](scope, *args, **kwargs)

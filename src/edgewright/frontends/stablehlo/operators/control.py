"""Loops, branches, calls and tuples."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.algebra import Tensor
from edgewright.frontends.algebra.control import branch, loop
from edgewright.frontends.stablehlo.node import CONVERTERS, Node, converts
from edgewright.frontends.stablehlo.program import Region
from edgewright.frontends.stablehlo.values import Complex, Value, core, flattened, rebuilt, whole
from edgewright.ir.graph import MAX_NESTING
from edgewright.ir.operators.base import require

_IDENTITIES = ("stablehlo.optimization_barrier", "sdy.sharding_constraint", "mhlo.copy")


def _forwarded(node: Node, region: Region, depth: int = 0) -> list[int | None]:
    """For each result, the argument that it merely passes on."""
    known = node.scope.model.forwarded
    if region not in known:
        known[region] = [None] * len(region.returned)  # which a recursive call sees
        origins: dict[str, int | None] = {argument.name: n for n, argument in enumerate(region.arguments)}
        for op in region.ops:
            passed: Sequence[int | None] = ()
            if op.name == "func.call" and depth < MAX_NESTING:
                passed = _forwarded(node, node.function(op.attributes["callee"]), depth + 1)
            elif op.name == "stablehlo.while":
                passed = [n if m == n else None for n, m in enumerate(_forwarded(node, op.regions[1], depth + 1))]
            elif op.name in (*_IDENTITIES, "stablehlo.reshape", "stablehlo.convert"):
                passed = range(len(op.results) * (op.operand_types == op.result_types))
            origins.update((name, origins.get(op.operands[n])) for name, n in zip(op.results, passed) if n is not None)
        known[region] = [origins.get(name) for name in region.returned]
    return known[region]


@converts("while")
def while_loop(node: Node) -> list[Value]:
    """Frameworks pass weights and inputs round a loop. Only what changes is carried, so weights stay constants."""
    test, body = node.op.regions
    changing = [n for n, origin in enumerate(_forwarded(node, body)) if origin != n]

    def carried(values: Sequence[Value]) -> list[Tensor]:
        return flattened(node, tuple(values[n] for n in changing))

    def complete(tensors: Sequence[Tensor]) -> list[Value]:
        parts = iter(tensors)
        changed = {n: rebuilt(node.operands[n], parts) for n in changing}
        return [changed.get(n, value) for n, value in enumerate(node.operands)]

    def going(values: Sequence[Value]) -> Tensor:
        return whole(node, node.run(test, values)[0])

    def step(tensors: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        following = node.run(body, complete(tensors))
        return going(following), carried(following)

    start = going(node.operands)
    if not isinstance(start, SSAValue) and not start:
        return node.operands
    return complete(loop(node, start, carried(node.operands), step))


def _chosen(node: Node, regions: Sequence[Region], goes_left: Callable[[int], Tensor]) -> list[Value]:
    """A search by halves. `goes_left(n)` says whether the region to run is one of the first n."""
    forms: list[Value] = []

    def between(first: int, end: int, at_run_time: bool) -> list[Tensor]:
        if end - first == 1:
            forms.append(tuple(node.run(regions[first], (), at_run_time)))
            return flattened(node, forms[-1])
        left = goes_left(middle := (first + end) // 2)
        side = partial(between, at_run_time=at_run_time or isinstance(left, SSAValue))
        return branch(node, left, partial(side, first, middle), partial(side, middle, end))

    tensors = iter(between(0, len(regions), False))
    assert isinstance(forms[0], tuple)
    return [rebuilt(form, tensors) for form in forms[0]]


@converts("if")
def if_else(node: Node) -> list[Value]:
    return _chosen(node, node.op.regions, lambda _: node.input(0))


@converts("case")
def case(node: Node) -> list[Value]:
    """An index that is out of range, a negative one too, takes the last region."""
    index = node.cast(node.input(0), np.uint32)
    return _chosen(node, node.op.regions, lambda count: node.map("less", index, count))


@converts("func.call", elementwise=True)
def call(node: Node) -> list[Value]:
    node.ignore("arg_attrs", "res_attrs", "no_inline")
    return node.run(node.function(node.attribute("callee")), node.operands)


@converts("composite", elementwise=True)
def composite(node: Node) -> Value | list[Value]:
    """Its definition is run, unless it is one of CHLO's operators that has a converter."""
    name, options = node.attribute("name"), node.attribute("composite_attributes", {})
    node.ignore("version")
    definition = node.attribute("decomposition")
    if name.startswith("chlo.") and name in CONVERTERS and not any(isinstance(x, Complex) for x in node.operands):
        inner = Node(replace(node.op, name=name, attributes=options), node.operands, node.scope)
        results = CONVERTERS[name](inner)
        inner.require_all_read()
        return results
    scope = node.scope.inner(unnamed=name.startswith("chlo."))
    results = scope.run(node.function(definition), node.operands)
    if name == "chlo.erfc" and isinstance(results[0], SSAValue):
        node.scope.model.complements[results[0]] = core(node.operands[0])
    return results


@converts(*_IDENTITIES, elementwise=True)
def identity(node: Node) -> list[Value]:
    node.ignore("sharding")
    return node.operands


@converts("tuple", elementwise=True)
def packed(node: Node) -> Value:
    return tuple(node.operands)


@converts("get_tuple_element", elementwise=True)
def member(node: Node) -> Value:
    (members,) = node.operands
    require(isinstance(members, tuple), "its operand is not a tuple")
    assert isinstance(members, tuple)
    found: Value = members[node.attribute("index")]
    return found


@converts("after_all", "create_token")
def token(node: Node) -> Value:
    return ()


@converts("replica_id", "partition_id")
def device_number(node: Node) -> Tensor:
    return np.zeros((), np.uint32)

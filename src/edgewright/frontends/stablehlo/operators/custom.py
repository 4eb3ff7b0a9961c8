"""Custom calls: those that JAX and TensorFlow emit for their own operators, and those that the user defines."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from edgewright.errors import InputError
from edgewright.frontends.algebra.control import insist
from edgewright.frontends.algebra.core import element_for, working_type
from edgewright.frontends.custom import apply_custom
from edgewright.frontends.stablehlo.node import CONVERTERS, Node, converts
from edgewright.frontends.stablehlo.operators.sorting import greatest, ordered
from edgewright.frontends.stablehlo.operators.windows import Windows, reduced_by_windows
from edgewright.frontends.stablehlo.program import Region
from edgewright.frontends.stablehlo.values import Value
from edgewright.ir.operators import Operand
from edgewright.ir.operators.base import require

_CONVENTIONS = ("api_version", "has_side_effect", "operand_layouts", "result_layouts", "output_operand_aliases")
_ON_CPU_ONLY = "it calls a library of one platform. With `jax.export.export(…, platforms=['tpu'])`, JAX spells most out"


def _options(node: Node) -> dict[str, object]:
    found = (node.attribute(name, {}) for name in ("backend_config", "mhlo.backend_config", "mhlo.attributes"))
    return {key: value for options in found if isinstance(options, dict) for key, value in options.items()}


def _called(node: Node) -> Region:
    names = node.attribute("called_computations", [])
    require(len(names) == 1, "it must name one function")
    return node.function(names[0])


def _require_operands(node: Node, least: int) -> None:
    """MLIR checks nothing of a custom call."""
    require(len(node.operands) >= least, f"it takes at least {least} operand(s)")


def _shape_assertion(node: Node) -> list[Value]:
    """An export with free sizes checks the relations between them."""
    message, (holds, *sizes) = str(node.attribute("error_message")), node.inputs()
    numbers = {str(n): x.item() for n, x in enumerate(sizes) if isinstance(x, np.ndarray) and x.size == 1}
    message = re.sub(r"\{(\d+)\}", lambda found: str(numbers.get(found[1], "?")), message).partition(" Please see")[0]
    if isinstance(holds, np.ndarray) and not holds.all() and not node.scope.in_branch:
        raise InputError(f"the model refuses these shapes, so give others with --shape or shapes=. {message}")
    insist(node, holds, message)
    return []


def _dynamic_reduce_window(node: Node) -> list[Value]:
    _require_operands(node, 7)
    first = len(node.operands) - 5
    sizes, strides, gaps, dilations, pads = (node.setting(first + n, "its window") for n in range(5))
    at = Windows.of(sizes, strides, dilations, pads)
    return reduced_by_windows(node, _called(node), node.operands[:first], at, gaps)


def _dynamic_top_k(node: Node) -> list[Value]:
    _require_operands(node, 2)
    return greatest(node, sum(node.setting(1, "k")))


def _approximate_top_k(node: Node) -> list[Value]:
    """It is exact here."""
    _require_operands(node, 4)
    options, count = _options(node), len(node.operands) // 2
    axis = options.get("reduction_dim")
    require(options.get("aggregate_to_topk") is True and isinstance(axis, int), "it must aggregate to the top k")
    assert isinstance(axis, int)
    k = sum(node.setting(2 * count, "k")) if len(node.operands) % 2 else options.get("top_k")
    require(isinstance(k, int), "it lacks `top_k`")
    return ordered(node, _called(node), node.inputs()[:count], axis, k)  # type: ignore[arg-type]


def _as_operator(name: str) -> Callable[[Node], Value | list[Value]]:
    def convert(node: Node) -> Value | list[Value]:
        require(len(node.operands) == 1, "it takes one operand")
        inner = Node(replace(node.op, name=name, attributes=_options(node)), node.operands, node.scope)
        results = CONVERTERS[name](inner)
        inner.require_all_read()
        return results

    return convert


_PLACEMENTS = ("Sharding", "LayoutConstraint", "annotate_device_placement", "xla.sdy.FuncResultSharding")
TARGETS: dict[str, Callable[[Node], Value | list[Value]]] = {
    **{name: lambda node: node.operands for name in _PLACEMENTS},
    "ApproxTopK": _approximate_top_k,
    "mhlo.erf": _as_operator("chlo.erf"),
    "mhlo.tan": _as_operator("chlo.tan"),
    "mhlo.topk": _as_operator("chlo.top_k"),
    "shape_assertion": _shape_assertion,
    "stablehlo.dynamic_approx_top_k": _approximate_top_k,
    "stablehlo.dynamic_reduce_window": _dynamic_reduce_window,
    "stablehlo.dynamic_top_k": _dynamic_top_k,
}


@converts("custom_call", elementwise=True)
def custom_call(node: Node) -> Value | list[Value]:
    target = node.attribute("call_target_name")
    node.ignore(*_CONVENTIONS, "backend_config", "called_computations", "indices_of_shape_operands")
    if target in TARGETS and target not in node.builder.given.operators:
        _require_operands(node, 1)
        return TARGETS[target](node)
    if target not in node.builder.given.operators:
        require(not re.match(r"lapack_|cu(solver|dnn)|__cu", target), f"{target!r} is not supported: {_ON_CPU_ONLY}")
        require("callback" not in target, f"{target!r} calls back into Python: remove the print or the callback")
    require(not node.scope.on_elements, f"a body cannot hold the custom call {target!r}")
    known = target in node.builder.given.operators
    results = [Operand(kind.shape, element_for(working_type(kind.dtype))) for kind in node.op.result_types * known]
    inputs = [node.value(x) for x in node.inputs()] if known else []
    opaque = node.attribute("backend_config", "")
    options = _options(node) | ({"backend_config": opaque} if opaque and isinstance(opaque, str) else {})
    return list(apply_custom(node.builder, target, inputs, results, options))

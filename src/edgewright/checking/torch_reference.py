"""PyTorch as a reference. The graph that was read is run node by node, so a .pt2 file is still not unpickled."""

import contextlib
import importlib
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from edgewright.errors import EdgewrightError
from edgewright.frontends.pytorch import TorchSource
from edgewright.frontends.pytorch.graphs import Graph, Input, Named, Node, Opaque, Ref, Stored, each, leaves
from edgewright.frontends.pytorch.numbers import FUNCTIONS
from edgewright.frontends.pytorch.schemas import registered
from edgewright.frontends.pytorch.tensors import array_of, constant_for, tensor_of
from edgewright.ir.elements import Array

# Importing each registers the operators of a namespace.
_PACKAGES = {"quantized_decomposed": "torch.ao.quantization.fx._decomposed", "torchvision": "torchvision"}


class Runtime:
    """Calls are consecutive. The program must have been imported, which refuses any operator that is not arithmetic."""

    def __init__(self, source: TorchSource) -> None:
        self._source, self._name = source, f"PyTorch {torch.__version__}"
        self._stored = {
            key: tensor_of(spec.values)
            for key, spec in source.program.inputs.items()
            if isinstance(spec, Stored) and not isinstance(spec.values, Opaque)
        }
        for space in {node.target.partition(".")[0] for node in source.program.graph.all_nodes()} & _PACKAGES.keys():
            with contextlib.suppress(ImportError):
                importlib.import_module(_PACKAGES[space])

    def trace(self, inputs: Sequence[Array], keys: Sequence[str]) -> tuple[str, list[Array], dict[str, Array]]:
        """The runtime's name, the model's outputs, and the tensors named by `keys`."""
        program, wanted, tensors = self._source.program, set(keys), dict[str, Array]()
        specs = [(key, spec) for key, spec in program.inputs.items() if isinstance(spec, Input)]
        given = self._stored | {key: _argument(spec, x) for (key, spec), x in zip(specs, inputs, strict=True)}

        def record(key: str, value: Any) -> None:
            if key in wanted:
                tensors[key] = _array(value)

        try:
            with torch.no_grad():
                results = _run(program.graph, [given.get(key) for key in program.graph.inputs], record)
                outputs = [_array(results[place]) for _, place in program.outputs if results[place] is not None]
                for key, new in [(key, results[place].clone()) for key, place in program.updates]:
                    given[key].copy_(new)
        except (RuntimeError, LookupError, ValueError, AssertionError) as problem:
            raise EdgewrightError(
                f"{self._name} cannot run {self._source.name}, so there is nothing to compare with "
                f"({str(problem).strip().partition(chr(10))[0]}): give samples that it takes with -i, "
                "and install any package that defines its operators"
            ) from None
        return self._name, outputs, tensors


def _argument(spec: Input, values: Array) -> Any:
    if spec.is_number:
        return values.item()
    tensor = torch.view_as_complex(tensor_of(values)) if spec.dtype.startswith("complex") else tensor_of(values)
    order = sorted(range(len(spec.strides)), key=lambda axis: -spec.strides[axis])  # on which a `view` may depend
    return torch.empty_permuted(tensor.shape, order, dtype=getattr(torch, spec.dtype)).copy_(tensor)


def _array(value: Any) -> Array:
    """A copy, in the form that a program gives."""
    tensor = torch.as_tensor(value)
    tensor = torch.view_as_real(tensor.resolve_conj()).float() if tensor.is_complex() else tensor
    return array_of(tensor.float() if tensor.dtype == torch.bfloat16 else tensor).copy()


def _run(graph: Graph, arguments: Sequence[Any], record: Callable[[str, Any], None] = lambda *_: None) -> list[Any]:
    values = dict(zip(graph.inputs, arguments, strict=True))

    def resolved(x: Any) -> Any:
        return values[x.name] if isinstance(x, Ref) else constant_for(x) if isinstance(x, Named) else x

    for node in graph.nodes:
        result = _function(node)(*each(resolved, node.args), **each(resolved, dict(node.kwargs)))
        for key, part in (
            [(node.results, result)] if isinstance(node.results, str) else zip(node.results, leaves(result))
        ):
            values[key] = part
            record(key, part)
    return list(each(resolved, graph.outputs))


def _function(node: Node) -> Any:
    space, _, name = node.target.partition(".")
    if space == "python":
        return operator.getitem if name == "getitem" else FUNCTIONS[name][0]
    if (found := _ON_GRAPHS[name] if space == "higher_order" else registered(node.target)) is None:
        raise LookupError(f"it does not know {node.target}")
    return found


def _while_loop(test: Graph, body: Graph, carried: list[Any], others: list[Any]) -> list[Any]:
    while _run(test, [*carried, *others])[0]:
        carried = _run(body, [*carried, *others])
    return carried


def _scan(body: Graph, carried: list[Any], sequences: list[Any], others: list[Any]) -> list[Any]:
    rows = []
    for step in zip(*sequences):
        results = _run(body, [*carried, *step, *others])
        carried = results[: len(carried)]
        rows.append(results[len(carried) :])
    return [*carried, *map(torch.stack, zip(*rows))]


_ON_GRAPHS: dict[str, Callable[..., list[Any]]] = {
    "cond": lambda truth, then, otherwise, operands: _run(then if truth else otherwise, operands),
    "while_loop": _while_loop,
    "scan": _scan,
    "map_impl": lambda body, sequences, others: _scan(body, [], sequences, others),
    "wrap_with_set_grad_enabled": lambda _, body, *operands: _run(body, operands),
    "wrap_with_autocast": lambda *given: _run(given[4], given[5:]),
}

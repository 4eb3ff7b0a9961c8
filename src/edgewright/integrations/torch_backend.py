"""`torch.compile(module, backend="edgewright")`. Each call runs the generated code, and a graph that cannot, raises."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.utils import _pytree as pytree

from edgewright import compiler
from edgewright.errors import InputError, ModelError
from edgewright.frontends.pytorch import TorchSource
from edgewright.frontends.pytorch.exporting import exported
from edgewright.frontends.pytorch.graphs import CHANGED, Input, Stored
from edgewright.frontends.pytorch.tensors import array_of

__all__ = ["backend"]

_OPTIONS = ("target", "rounding", "objective")
_KEPT = 8  # builds of one graph, for different shapes or weights

# Without this, Dynamo leaves every recurrent module to eager mode.
torch._dynamo.config.allow_rnn = True


def backend(
    graph: torch.fx.GraphModule,
    example_inputs: Sequence[object],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """`options` may hold the `target`, `rounding` and `objective` of `edgewright.compile`.

    All is done at the first call, since Dynamo would wrap an error here, or even swallow it and run the graph itself.
    """
    builds: list[_Build] = []

    def run(*arguments: Any) -> Any:
        if unknown := [*(key for key in options or {} if key not in _OPTIONS), *["mode"] * bool(mode)]:
            raise InputError(f"this back end has no {unknown[0]!r}: its options are {', '.join(_OPTIONS)}")
        build = next((build for build in builds if build.suits(arguments)), None)
        if build is None:
            _require_whole(graph)
            builds[:] = [build := _Build(graph, arguments, options or {}), *builds][:_KEPT]
        return build.run(arguments)

    return run


def _require_whole(graph: torch.fx.GraphModule) -> None:
    if (cause := getattr(graph, "compile_subgraph_reason", None)) and cause.graph_break:
        place = f" at {cause.user_stack[-1].filename}:{cause.user_stack[-1].lineno}" if cause.user_stack else ""
        raise ModelError(
            f"torch.compile broke the graph{place} ({cause.reason.strip().splitlines()[0]}), and would run that part "
            "in Python: remove it, or write it with torch.cond. With fullgraph=True, torch explains more"
        )


def _signature(arguments: Sequence[Any]) -> list[object]:
    return [(x.shape, x.dtype) if isinstance(x, torch.Tensor) else x for x in arguments]


def _is_weight(argument: object) -> bool:
    """Dynamo passes a module's parameters and buffers as arguments, and marks the buffers."""
    return isinstance(argument, torch.nn.Parameter) or hasattr(argument, "_dynamo_static_input_type")


def _bits(tensor: torch.Tensor) -> torch.Tensor:
    """To be compared, where NaN must equal itself."""
    return tensor.detach().view(torch.int32) if tensor.dtype == torch.float32 else tensor


class _Numbered(torch.nn.Module):
    """The graph, with argument n as the input `argument_n`."""

    def __init__(self, graph: torch.fx.GraphModule) -> None:
        super().__init__()
        self.graph, self.training = graph, False

    def forward(self, argument: list[Any]) -> Any:
        return self.graph(*argument)


class _Build:
    """A graph for some shapes and weights. The weights are compared at each call, as anything may change them."""

    def __init__(self, graph: torch.fx.GraphModule, arguments: Sequence[Any], options: Mapping[str, Any]) -> None:
        self._signature = _signature(arguments)
        self._results, self._structure = pytree.tree_flatten(graph.graph.output_node().args[0])
        self._weights = {n: x.detach().clone() for n, x in enumerate(arguments) if _is_weight(x)}
        places = {f"argument_{n}": n for n in range(len(arguments))}
        _, program = exported(_Numbered(graph), (list(arguments),))
        while True:
            inputs = {
                key: Stored(spec.name, array_of(self._weights[places[spec.name]]))
                if isinstance(spec, Input) and places[spec.name] in self._weights
                else spec
                for key, spec in program.inputs.items()
            }
            source = TorchSource.of("the graph", replace(program, inputs=inputs, returns_changes=True))
            self._program = compiler.compile(source, **options)
            names = [output.name.removesuffix(CHANGED) for output in self._program.outputs]
            self._changed = [places[name] for name in names if name in places]
            if self._weights.keys().isdisjoint(self._changed):
                break
            self._weights = {n: x for n, x in self._weights.items() if n not in self._changed}  # those are state
        self._inputs = [places[spec.name] for spec in self._program.inputs]

    def suits(self, arguments: Sequence[Any]) -> bool:
        same = (torch.equal(_bits(arguments[n]), _bits(weights)) for n, weights in self._weights.items())
        return _signature(arguments) == self._signature and all(same)

    def run(self, arguments: Sequence[Any]) -> Any:
        for n in self._changed:
            others = (x for m, x in enumerate(arguments) if m != n and isinstance(x, torch.Tensor))
            if any(x.untyped_storage().data_ptr() == arguments[n].untyped_storage().data_ptr() for x in others):
                raise InputError("the graph changes a tensor that shares its memory with another: clone one of them")
        given = (
            torch.view_as_real(x.resolve_conj()) if x.is_complex() else x
            for x in map(arguments.__getitem__, self._inputs)
        )
        found = iter(self._program.run(*map(array_of, given)))
        results = [node and _like(node.meta["example_value"], torch.from_numpy(next(found))) for node in self._results]
        with torch.no_grad():
            for n, values in zip(self._changed, found, strict=True):
                arguments[n].copy_(_like(arguments[n], torch.from_numpy(values)))
        return pytree.tree_unflatten(results, self._structure)


def _like(example: object, found: torch.Tensor) -> Any:
    if not isinstance(example, torch.Tensor):
        return found.item()
    return (torch.view_as_complex(found.contiguous()) if example.is_complex() else found).to(
        example.device, example.dtype
    )

"""Spiking networks in NIR. A call is one step of forward Euler, and the neurons' potentials are the model's state."""

from __future__ import annotations

import hashlib
import io
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from edgewright.errors import InputError, ModelError
from edgewright.extras import imported
from edgewright.frontends.source import MAX_NODES, NOTHING, Declared, Given, Shapes, Source

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

Edges = list[tuple[str, str]]


@dataclass(frozen=True)
class NirSource(Source):
    content: bytes = field(repr=False, compare=False)
    dt: float | None = None

    @staticmethod
    def of(path: Path, content: bytes) -> NirSource:
        return NirSource(str(path), hashlib.sha256(content).hexdigest(), content)

    def read(self) -> tuple[dict[str, Any], Edges, Any]:
        """Its nodes and edges, with graphs inside it spelled out; and the time step that it states, if any."""
        nir = imported("nir", "a spiking network", "spiking")
        try:
            graph = nir.read(io.BytesIO(self.content), type_check=False)
            nodes, edges = dict(_nodes(graph, "")), list(_edges(graph, ""))
            stated = graph.metadata.get("dt")
        except Exception as problem:  # h5py and nir raise many kinds
            raise ModelError(f"{self.name} is cut short, or is not NIR ({problem}): export it again") from None
        if len(nodes) > MAX_NODES or not {name for edge in edges for name in edge} <= nodes.keys():
            raise ModelError(
                f"{self.name} has over {MAX_NODES:,} nodes, or an edge to one that it lacks: export it again"
            )
        return nodes, edges, stated

    def inputs(self) -> Declared:
        ports = ((name, node) for name, node in self.read()[0].items() if type(node).__name__ == "Input")
        return {name: self._shape(name, node) for name, node in ports if "/" not in name}

    def _shape(self, name: str, node: Any) -> tuple[int, ...]:
        sizes = np.asarray(node.input_type["input"])
        if sizes.ndim != 1 or not is_whole(sizes) or sizes.min(initial=1) < 1:
            raise ModelError(
                f"{self.name}: the shape of the input {name!r} is not a list of positive whole numbers: export it again"
            )
        return tuple(map(int, sizes))

    def graph(self, shapes: Shapes, given: Given = NOTHING) -> ModuleOp:
        from edgewright.frontends.neurons import import_network

        return import_network(self, shapes, given)


def is_whole(values: Any) -> bool:
    """Some exporters write sizes as floats."""
    array = np.asarray(values)
    return array.dtype.kind in "iuf" and bool(np.all(np.isfinite(array) & (array == np.rint(array))))


def _nodes(graph: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, node in graph.nodes.items():
        yield from _nodes(node, f"{prefix}{name}/") if hasattr(node, "nodes") else [(prefix + name, node)]


def _edges(graph: Any, prefix: str) -> Iterator[tuple[str, str]]:
    def port(name: str, kind: str) -> str:
        inner = getattr(graph.nodes.get(name), "nodes", None)
        if inner is None:
            outer, _, own = name.partition(".")
            return f"{prefix}{outer}/{own}" if name not in graph.nodes and outer in graph.nodes else prefix + name
        (only,) = (own for own, node in inner.items() if type(node).__name__ == kind)
        return f"{prefix}{name}/{only}"

    yield from ((port(source, "Output"), port(target, "Input")) for source, target in graph.edges)
    for name, node in graph.nodes.items():
        yield from _edges(node, f"{prefix}{name}/") if hasattr(node, "nodes") else ()


def with_time_step(source: Source, dt: object) -> Source:
    if dt is None:
        return source
    if not isinstance(source, NirSource):
        raise InputError(f"dt is the time step of a spiking network in NIR, and {source.name} is none: leave it out")
    if not isinstance(dt, Real) or isinstance(dt, bool) or not 1e-12 <= float(dt) <= 1e6:
        raise InputError(f"dt is a positive number of seconds, as in 1e-4; not {dt!r}")
    return replace(source, digest=f"{source.digest} {float(dt)!r}", dt=float(dt))

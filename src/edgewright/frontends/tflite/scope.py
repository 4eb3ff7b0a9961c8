"""A subgraph's tensors, as far as the import has come."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import SSAValue

from edgewright.errors import ModelError
from edgewright.frontends.building import ModelBuilder
from edgewright.frontends.importing import AfterRefusal, Refusals
from edgewright.frontends.source import MAX_NODES
from edgewright.frontends.tflite import tensors
from edgewright.frontends.tflite.flatbuffer import Damaged
from edgewright.frontends.tflite.schema import StoredGraph, pick
from edgewright.frontends.tflite.variables import Key, Variables
from edgewright.ir.graph import MAX_NESTING
from edgewright.ir.operators.base import require

_MAX_VISITS = 8 * MAX_NODES


class Complex(NamedTuple):
    real: SSAValue
    imaginary: SSAValue


@dataclass
class Model:
    """What all the subgraphs share."""

    name: str
    graphs: tuple[StoredGraph, ...]
    builder: ModelBuilder
    refusals: Refusals
    variables: Variables
    run: Callable[[Scope], None]  # converts a subgraph's nodes
    resized: bool = False  # then the shapes that the file declares no longer hold
    visits: int = 0

    def visit(self) -> None:
        """Subgraphs may call each other many times over, so a small file could otherwise take for ever."""
        self.visits += 1
        if self.visits > _MAX_VISITS:
            raise ModelError(f"{self.name} has subgraphs that unfold into too many nodes: cut it into parts")


@dataclass
class Scope:
    """Everything is known by the index of its tensor."""

    model: Model
    number: int = 0  # of the subgraph
    depth: int = 0
    in_branch: bool = False  # one that is taken at run time
    values: dict[int, SSAValue] = field(default_factory=dict)
    imaginary: dict[int, SSAValue] = field(default_factory=dict)  # of the complex ones
    handles: dict[int, Key] = field(default_factory=dict)
    empty: set[int] = field(default_factory=set)  # computed, and only of use to a join or as a list of no numbers
    downstream: set[int] = field(default_factory=set)  # of a refused node; those without a value have no known shape
    gate: SSAValue | None = None  # set by a node that lets the rest of the graph run only at times

    @property
    def graph(self) -> StoredGraph:
        return pick(self.model.graphs, self.number, "subgraph")

    def inner(self, number: int, in_branch: bool = False) -> Scope:
        require(self.depth < MAX_NESTING, f"subgraphs are nested more than {MAX_NESTING} deep")
        return Scope(self.model, number, self.depth + 1, self.in_branch or in_branch)

    def key(self, index: int, what: str = "tensor") -> Key:
        return f"{what} {index}" + f" of subgraph {self.number}" * bool(self.number)

    def is_stored(self, index: int) -> bool:
        """Whether the file holds its values. An input's buffer does not count."""
        tensor = self.graph.tensors[index]
        return index not in self.values and tensors.is_constant(tensor) and not tensor.variable

    def value(self, index: int) -> SSAValue:
        if index in self.values:
            return self.values[index]
        if index in self.downstream:
            raise AfterRefusal
        tensor = self.graph.tensors[index]
        require(index not in self.empty, f"tensor {tensor.name!r} is empty, and empty tensors are not supported")
        tensors.require_plain(tensor)
        operand = tensors.operand_of(tensor, tensor.shape)
        if tensor.variable:
            require(not any(tensor.data), f"the variable tensor {tensor.name!r} has a first value")
            return self.model.variables.read(self.key(index), operand)
        if not tensors.is_constant(tensor):
            raise Damaged(f"tensor {tensor.name!r} is read before anything writes it")
        self.values[index] = self.model.builder.constant(tensors.values_of(tensor), operand.element, operand.quant)
        return self.values[index]

    def handle(self, index: int) -> Key:
        if index in self.downstream and index not in self.handles:
            raise AfterRefusal
        require(index in self.handles, f"tensor {self.graph.tensors[index].name!r} is not the handle of a variable")
        return self.handles[index]

    def passed(self, index: int) -> SSAValue | Key:
        """What goes into or out of a subgraph."""
        require(index not in self.imaginary, "complex tensors cannot pass between subgraphs")
        return self.handle(index) if self.graph.tensors[index].type == "resource" else self.value(index)

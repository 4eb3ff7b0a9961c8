"""Running the operations of a region: a function's, a loop's, a branch's, or a body on scalars."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.algebra import Tensor, type_of
from edgewright.frontends.algebra.core import working_type
from edgewright.frontends.building import ModelBuilder
from edgewright.frontends.importing import Refusals
from edgewright.frontends.stablehlo.node import ELEMENTWISE, Node
from edgewright.frontends.stablehlo.operators import CONVERTERS
from edgewright.frontends.stablehlo.operators.complex_numbers import on_complex
from edgewright.frontends.stablehlo.operators.quantised import Grid, on_grid
from edgewright.frontends.stablehlo.program import MAX_OPS, Module, Op, Region, Type
from edgewright.frontends.stablehlo.values import Complex, Value, core, extent
from edgewright.ir import nn
from edgewright.ir.graph import MAX_NESTING
from edgewright.ir.operators import Dequantize
from edgewright.ir.operators.base import require, require_shape

MAX_DEPTH = 2 * MAX_NESTING
_SAME_ON_SCALARS = ("stablehlo.reshape", "stablehlo.broadcast_in_dim", "stablehlo.transpose")


@dataclass
class Model:
    module: Module
    builder: ModelBuilder
    refusals: Refusals
    ops_run: int = 0
    names: Counter[str] = field(default_factory=Counter)
    last: tuple[str, str] | None = None
    forwarded: dict[Region, list[int | None]] = field(default_factory=dict)  # see operators/control.py
    complements: dict[SSAValue, Tensor] = field(default_factory=dict)  # see idioms.py

    def name_of(self, op: Op) -> str:
        name, line = self.module.place(op.location)
        name = re.sub(r"^(jit\([^/]*\)(/|$)|(Stateful)?PartitionedCall/)+", "", name.rpartition(";")[2])
        return name or op.name.rpartition(".")[2] + f":{line}" * bool(line)

    def fresh_name_of(self, op: Op) -> str:
        """Names repeat, so they are numbered. Operations in a row from one place are parts of one layer."""
        name = self.name_of(op)
        number = self.names[name] + (self.last != (name, op.location))
        return name if number == 1 else f"{name}#{number}"

    def note_computed(self, op: Op) -> None:
        """What is folded away takes no number."""
        place = self.name_of(op), op.location
        self.names[place[0]] += self.last != place
        self.last = place


@dataclass(frozen=True)
class Scope:
    model: Model
    values: dict[str, Value] = field(default_factory=dict)  # a function's, which its regions share
    depth: int = 0
    in_branch: bool = False  # one that is taken at run time
    on_elements: bool = False
    unnamed: bool = False  # its operations are part of the one that runs it

    def inner(self, in_branch: bool = False, on_elements: bool = False, unnamed: bool = False) -> Scope:
        require(self.depth < MAX_DEPTH, f"calls and regions are nested more than {MAX_DEPTH} deep, or recursive")
        on_elements |= self.on_elements
        flags = self.in_branch or in_branch, on_elements, self.unnamed or unnamed or on_elements
        return Scope(self.model, self.values, self.depth + 1, *flags)

    def run(self, region: Region, arguments: Sequence[Value]) -> list[Value]:
        count, builder = len(region.arguments), self.model.builder
        require(len(arguments) == count, f"its body takes {count} arguments, not {len(arguments)}")
        scope, sources = self, builder.sources
        if region.isolated:  # a function's names must not meet its caller's
            scope = replace(self, values={})
        scope.values.update(zip((argument.name for argument in region.arguments), arguments))
        for position, op in enumerate(region.ops):
            results = scope._run_op(op)
            scope.values.update(zip(op.results, results))
            for number, (result, declared) in enumerate(zip(results, op.result_types)):
                if not self.depth and isinstance(result, SSAValue) and result not in builder.counts:
                    self._label(result, declared, f"{position}.{number}")
        builder.sources = sources
        return [scope.values[name] for name in region.returned]

    def _label(self, value: SSAValue, declared: Type, key: str) -> None:
        """For `check`, where XLA holds the same tensor in the same type."""
        if declared.quantised and isinstance(nn.operator_of(value), Dequantize):
            (stored,) = nn.inputs_of(value)
            if nn.operand_of(stored).quant == Grid.of(declared).quant:
                self.model.builder.label(stored, key)
        elif not declared.quantised and type_of(value) == declared.dtype:
            self.model.builder.label(value, key)

    def _run_op(self, op: Op) -> list[Value]:
        if self.unnamed:
            return self._converted(op)
        name = self.model.fresh_name_of(op)
        self.model.builder.sources = (name,)
        with self.model.refusals.noting(op.name, name, self.in_branch):
            results = self._converted(op)
            given = [self.values[operand] for operand in op.operands]
            if any(isinstance(x, SSAValue) and not any(x is old for old in given) for x in results):
                self.model.note_computed(op)
            return results
        self.model.refusals.raise_if_any()
        raise AssertionError

    def _converted(self, op: Op) -> list[Value]:
        self.model.ops_run += 1
        require(self.model.ops_run <= 2 * MAX_OPS, f"its regions make more than {2 * MAX_OPS:,} operations")
        require(op.name in CONVERTERS, f"{op.name} is not supported")
        require(all(name in self.values for name in op.operands), "it reads a value that is defined after it")
        node = Node(op, [self.values[name] for name in op.operands], self)
        if self.on_elements:
            scalars = all(not declared.sizes for declared in op.result_types)
            if scalars and op.name in _SAME_ON_SCALARS:
                return node.operands
            require(scalars and op.name in ELEMENTWISE, f"its body holds {op.name}, which is not elementwise")
        converter = CONVERTERS[op.name]
        complex_operands = any(isinstance(operand, Complex) for operand in node.operands)
        converted = on_complex(node, converter) if complex_operands else converter(node)
        node.require_all_read()
        results = converted if isinstance(converted, list) else [converted]
        require(len(results) == len(op.results), f"it declares {len(op.results)} results, and gives {len(results)}")
        for result, declared in zip(results, op.result_types):
            self._require_declared(result, declared)
        return [on_grid(node, x, kind) if kind.quantised else x for x, kind in zip(results, op.result_types)]

    def _require_declared(self, value: Value, declared: Type) -> None:
        """MLIR has checked the types only as far as their sizes were fixed."""
        if isinstance(value, tuple) or declared.members is not None:
            fits = isinstance(value, tuple) and declared.members is not None and len(value) == len(declared.members)
            require(fits, "its result is not of the declared type")
            return
        found = np.dtype(np.complex64) if isinstance(value, Complex) else type_of(core(value))
        wanted = np.dtype(np.complex64) if declared.dtype.kind == "c" else working_type(declared.dtype)
        require(found == wanted, f"its result is declared as {declared.element}, but computed as {found.name}")
        if declared.sizes is not None and not self.on_elements:
            shape = extent(value)
            fits = len(shape) == len(declared.sizes) and all(n in (None, m) for n, m in zip(declared.sizes, shape))
            require_shape(fits, f"its result is declared as {declared.sizes}, but comes to {shape}")

"""Uniform quantised types. The specification defines an operator on them as: dequantise, compute, quantise.

So such a tensor is held as the real numbers that it stands for, and the rewrites make the operators integer again.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from edgewright.errors import Unsupported
from edgewright.frontends.algebra import Algebra, Tensor
from edgewright.frontends.algebra.arithmetic import clipped
from edgewright.frontends.algebra.core import element_for
from edgewright.frontends.stablehlo.node import Node, converts
from edgewright.frontends.stablehlo.program import Type, dtype_named
from edgewright.frontends.stablehlo.values import Value, core, extent, spread, whole
from edgewright.ir import nn
from edgewright.ir.operators import Dequantize, Operand, Quant, Quantize
from edgewright.ir.operators.base import Shape, require

_TYPE = re.compile(r"!quant\.uniform<([iu])(\d+)(?:<(-?\d+):(-?\d+)>)?:\w+(?::(\d+))?, \{?([^{}]*)\}?>")
# With the same type before and after, these give only values that were on the grid already.
_MOVEMENT = ("reshape", "transpose", "broadcast_in_dim", "slice", "reverse", "concatenate", "gather", "dynamic_slice")
_PASSING = ("call", "while", "case", "if", "composite", "get_tuple_element", "optimization_barrier")
_SETTLED = frozenset(["constant", "bitcast_convert", *_PASSING])
_SUMS = ("dot", "dot_general", "convolution")


@dataclass(frozen=True)
class Grid:
    dtype: np.dtype[Any]
    quant: Quant
    limits: tuple[int, int]

    @staticmethod
    def of(declared: Type) -> Grid:
        found = _TYPE.fullmatch(declared.element)
        if found is None:
            raise Unsupported(f"only uniform quantisation by tensor or by axis is supported: {declared.element[:80]}")
        sign, bits, low, high, axis, pairs = found.groups()
        dtype = dtype_named(f"{'u' * (sign == 'u')}i{bits}")
        element = element_for(dtype)
        scales, _, zeros = zip(*(pair.strip().partition(":") for pair in pairs.split(",")))
        numbers = [np.array(int(s, 16), np.uint64).view(np.float64) if "x" in s else float(s) for s in scales]
        quant = Quant.of(np.array(numbers), np.array([int(zero or 0) for zero in zeros]), int(axis) if axis else None)
        return Grid(dtype, quant, (int(low or element.lo), int(high or element.hi)))

    def real(self, g: Algebra, stored: Tensor) -> Tensor:
        return g.scaled(Dequantize(), g.builder.with_quant(g.value(stored), self.quant))

    def stored(self, g: Algebra, x: Tensor) -> Tensor:
        if isinstance(x, SSAValue) and isinstance(nn.operator_of(x), Dequantize):
            (source,) = nn.inputs_of(x)
            if (nn.operand_of(source).quant, nn.operand_of(source).element) == (self.quant, element_for(self.dtype)):
                return source
        element = element_for(self.dtype)
        require(min(self.quant.scales) > 0, "a quantisation scale is not positive")
        stored = g.apply(Quantize("half_even"), g.resolved(x), like=Operand((), element, self.quant))
        return stored if self.limits == (element.lo, element.hi) else clipped(g, stored, *self.limits)


def _keeps_steps(node: Node, grid: Grid) -> bool:
    """Whether every exact result is a whole number of steps, so that rounding would change nothing."""
    kind, given = node.op.name.rpartition(".")[2], [x for x in node.op.operand_types if x.quantised]
    alike = bool(given) and all(Grid.of(x).quant.scales == grid.quant.scales for x in given)
    if kind in _SETTLED or (kind in _MOVEMENT and alike and grid.limits == Grid.of(given[0]).limits):
        return True
    if grid.dtype.itemsize < 4:
        return False
    if kind in _SUMS and len(given) == 2:
        first, second = (np.array(Grid.of(x).quant.scales) for x in given)
        sizes = {first.size, second.size, len(grid.quant.scales)} - {1}
        return len(sizes) <= 1 and np.allclose(first * second, grid.quant.scales, 1e-6, 0)
    return kind in ("add", "subtract") and alike


def on_grid(node: Node, value: Value, declared: Type) -> Value:
    """An operator's exact result, as its quantised type holds it."""
    grid = Grid.of(declared)
    if _keeps_steps(node, grid):
        return value
    x = core(value) if grid.quant.axis is None else whole(node, value)
    return spread(node, grid.real(node, grid.stored(node, x)), extent(value))


@converts("uniform_quantize", "uniform_dequantize", elementwise=True)
def requantise(node: Node) -> Value:
    return node.operands[0]


def quantised_input(g: Algebra, name: str, shape: Shape, declared: Type) -> Tensor:
    grid = Grid.of(declared)
    by_tensor = grid.quant if grid.quant.axis is None else None
    return grid.real(g, g.builder.input(name, Operand(shape, element_for(grid.dtype), by_tensor)))


def quantised_output(g: Algebra, x: Tensor, declared: Type) -> SSAValue:
    return g.as_output(Grid.of(declared).stored(g, x))

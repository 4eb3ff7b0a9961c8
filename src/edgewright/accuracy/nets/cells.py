"""Recurrences spelled out, so that every tensor inside them can have a grid and every unit can be pruned."""

from collections.abc import Sequence

from edgewright.accuracy.nets.net import Block, Net, Same, Scan, Step
from edgewright.ir.operators import Clamp, Concat, Map, MatMul, Operand, Recurrent, Transpose
from edgewright.ir.operators.base import require


class _Cell:
    def __init__(self, net: Net, operator: Recurrent, inputs: Sequence[str]) -> None:
        self.net, self.operator, self.node = net, operator, net.node
        self.x, self.w, self.r, bias, self.first, *self.peepholes = inputs
        self.units = net.shape(self.r)[1]
        self.biases = [net.reshaped(net.sliced(bias, 0, range(n, n + 1)), net.shape(bias)[1:]) for n in range(2)]
        self.apart = operator.cell == "gru" and operator.reset_after

    def product(self, part: str, x: str, rows: str, *bias: str) -> str:
        self.net.node = f"{self.node} ({part})"
        found = self.net.add(MatMul(), x, self.net.add(Transpose((1, 0)), rows), *bias)
        self.net.node = self.node
        return found

    def from_input(self) -> str:
        return self.product(
            "input", self.x, self.w, self.biases[0] if self.apart else self.net.map("add", *self.biases)
        )

    def _gates(self, x: str, first: int, count: int = 1, axis: int = -1) -> str:
        return self.net.sliced(
            x, axis % len(self.net.shape(x)), range(first * self.units, (first + count) * self.units)
        )

    def _activated(self, number: int, x: str, clipped: bool = True) -> str:
        clip = self.operator.clip if clipped else None
        x = x if clip is None else self.net.add(Clamp(-clip, clip), x)
        return self.net.add(Map(*self.operator.activations[number]), x)

    def step(self, given: str, hidden: str, *cell: str) -> list[str]:
        net = self.net
        if self.operator.cell == "gru":
            return [self._gru(given, hidden)]
        sums = net.map("add", given, self.product("state", hidden, self.r))
        return self._lstm(sums, *cell) if cell else [self._activated(0, sums)]

    def _lstm(self, sums: str, cell: str) -> list[str]:
        net, limit = self.net, self.operator.cell_clip

        def gate(number: int, held: str) -> str:
            found = self._gates(sums, number)
            for peepholes in self.peepholes:
                found = net.map("add", found, net.map("mul", held, self._gates(peepholes, number)))
            return self._activated(0, found)

        taking = gate(0, cell)
        keeping = net.map("sub", net.constant(1.0), taking) if self.operator.coupled else gate(2, cell)
        fresh = net.map("mul", taking, self._activated(1, self._gates(sums, 3)))
        cell = net.map("add", fresh, net.map("mul", keeping, cell))
        cell = net.add(Clamp(-limit, limit), cell) if limit else cell
        return [net.map("mul", gate(1, cell), self._activated(2, cell, clipped=False)), cell]

    def _gru(self, given: str, hidden: str) -> str:
        net = self.net
        if self.apart:
            state = self.product("state", hidden, self.r, self.biases[1])
        else:
            state = self.product("state", hidden, self._gates(self.r, 0, 2, axis=0))
        update, reset = (
            self._activated(0, net.map("add", *(self._gates(x, n) for x in (given, state)))) for n in (0, 1)
        )
        if self.apart:
            recalled = net.map("mul", reset, self._gates(state, 2))
        else:
            recalled = self.product("reset state", net.map("mul", reset, hidden), self._gates(self.r, 2, axis=0))
        fresh = self._activated(1, net.map("add", self._gates(given, 2), recalled))
        return net.map("add", fresh, net.map("mul", update, net.map("sub", hidden, fresh)))


def spelled_out(net: Net, operator: Recurrent, inputs: Sequence[str]) -> str:
    """Adds the steps, and gives the result that the operator has."""
    require(not operator.lengths and not operator.projected, "it has a projection, or sequences of several lengths")
    cell = _Cell(net, operator, inputs)
    (count, batch, units), given = net.shape(cell.first), cell.from_input()
    length, _, rows = net.shape(given)
    first = [
        net.add(Same(), net.reshaped(net.sliced(cell.first, 0, range(n, n + 1)), (batch, units))) for n in range(count)
    ]
    if length == 1:
        last = cell.step(net.reshaped(given, (batch, rows)), *first)
        every = net.reshaped(last[0], (1, batch, units))
    else:
        like, ends = net.types[first[0]], list[str]()
        *carried, row = (
            net.declare(f"{net.node}:in", x) for x in (*[like] * count, Operand((batch, rows), like.element))
        )
        steps = net.block(lambda: ends.extend(cell.step(row, *carried)))
        results = [*[like] * count, Operand((length, batch, units), like.element)]
        *last, every = (net.declare(f"{net.node}:out", x) for x in results)
        scan = Scan((Block((*carried, row), steps, (*ends, ends[0])),), count, operator.backward)
        net.steps.append(Step(scan, (*first, given), (*last, every), net.node))
    return net.add(Concat(0), every, *(net.reshaped(net.add(Same(), x), (1, batch, units)) for x in last))

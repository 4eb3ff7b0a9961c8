"""Where a call finds a tensor's frames: in what it has computed, in a queue, or in a ring."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.ir import SSAValue

from edgewright.ir import nn
from edgewright.ir.elements import Array
from edgewright.ir.graph import Builder, state_op
from edgewright.ir.operators import Concat, Gather, Map, Operand, Scatter, Slice
from edgewright.ir.operators.shift import Shift
from edgewright.streaming.demands import Demand
from edgewright.streaming.timelines import with_item

_LEAST_RING = 256  # elements: moving fewer costs less than working out positions


@dataclass(frozen=True)
class Store:
    """`value` holds `frames`. In a ring, the first fresh one is at a position that changes from call to call."""

    frames: range
    value: SSAValue
    turn: tuple[int, SSAValue] | None = None  # that frame, and its position


class Stores:
    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self.kept: list[tuple[SSAValue, SSAValue]] = []  # each state, and its next value
        self.positions: dict[tuple[int, int], SSAValue] = {}  # by slots and step: rings that are alike turn together

    def read(self, stores: Sequence[Store], axis: int, frames: Sequence[int]) -> SSAValue:
        for store in stores:
            if all(at in store.frames for at in frames):
                return self._from(store, axis, frames)
        runs = itertools.groupby(frames, lambda at: next(store for store in stores if at in store.frames))
        return self._builder.apply(Concat(axis), *(self._from(store, axis, list(run)) for store, run in runs))

    def remember(self, fresh: SSAValue, axis: int, demand: Demand, idle: Array) -> Store:
        """`idle` is the frame that the past is filled with."""
        step, length, build = len(demand.fresh), len(demand.remembered), self._builder
        if not demand.sparse or (length - step) * idle.size < _LEAST_RING:
            queue = self._state(nn.operand_of(fresh), np.repeat(idle, length, axis))
            self.kept.append((queue, shifted := build.apply(Shift(axis), queue, fresh)))
            return Store(demand.remembered, shifted)
        slots = -(-length // step) * step  # so that fresh frames never straddle the end
        ring = self._state(nn.operand_of(fresh), np.repeat(idle, slots, axis))
        if (slots, step) not in self.positions:
            zero = np.zeros(1, np.int32)
            self.positions[slots, step] = self._state(nn.operand_of(self._numbers([0])), zero)
        position, write = self.positions[slots, step], Scatter(tuple(range(idle.ndim)), (axis,), False, clamped=True)
        self.kept.append((ring, written := build.apply(write, ring, fresh, position)))
        return Store(demand.remembered, written, (demand.fresh.start, position))

    def turn_rings(self) -> None:
        """After all reads, so that each position can change in place."""
        for (slots, step), position in self.positions.items():
            ahead = self._builder.apply(Map("add"), position, self._numbers([step]))
            self.kept.append((position, self._builder.apply(Map("mod"), ahead, self._numbers([slots]))))

    def _numbers(self, values: Sequence[int]) -> SSAValue:
        return self._builder.constant(np.array(values, np.int32))

    def _state(self, like: Operand, initial: Array) -> SSAValue:
        return self._builder.add(state_op(Operand(initial.shape, like.element, like.quant), initial)).results[0]

    def _from(self, store: Store, axis: int, frames: Sequence[int]) -> SSAValue:
        build, shape = self._builder, nn.operand_of(store.value).shape
        if store.turn:  # a gather counts negative positions from the end
            first, position = store.turn
            slots = build.apply(Map("add"), position, self._numbers([at - first for at in frames]))
            return build.apply(Gather(axis), store.value, slots)
        places = [at - store.frames.start for at in frames]
        if places == list(range(shape[axis])):
            return store.value
        steps = {after - before for before, after in itertools.pairwise(places)} or {1}
        if len(steps) > 1:
            return build.apply(Gather(axis), store.value, self._numbers(places))
        starts, strides = with_item((0,) * len(shape), axis, places[0]), with_item((1,) * len(shape), axis, *steps)
        return build.apply(Slice(starts, strides, with_item(shape, axis, len(places))), store.value)

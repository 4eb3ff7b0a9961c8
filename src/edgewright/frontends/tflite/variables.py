"""What a model keeps between runs: resource variables and variable tensors, which both become state."""

from collections.abc import Collection

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.building import ModelBuilder
from edgewright.ir import nn
from edgewright.ir.elements import i8
from edgewright.ir.graph import require_valid
from edgewright.ir.operators import Operand
from edgewright.ir.operators.base import require

Key = str  # names a variable, as messages do


class Variables:
    """Each variable's value at the point that the import has reached."""

    def __init__(self, builder: ModelBuilder) -> None:
        self._builder = builder
        self._initial: dict[Key, SSAValue] = {}
        self._states: dict[Key, SSAValue] = {}
        self.current: dict[Key, SSAValue] = {}
        self.changing: Collection[Key] = ()  # any other that has an initial value is a constant
        self.initialising = False

    def read(self, key: Key, like: Operand) -> SSAValue:
        """One that nothing has set is `like` this, and holds zeros: in int8, its zero point."""
        if key in self.current:
            return self.current[key]
        if key in self._initial and (self.initialising or key not in self.changing):
            return self._initial[key]
        require(not self.initialising, f"it reads {key} before anything sets it")
        if key in self._initial:
            like = nn.operand_of(self._initial[key])
            first = like.values
        else:
            require_valid(like)
            first = np.full(like.shape, like.zero_point * (like.element == i8), like.element.dtype)
        self.current[key] = self._states[key] = self._builder.state(first, like.quant)
        return self.current[key]

    def write(self, key: Key, value: SSAValue) -> None:
        new = nn.operand_of(value)
        require(value not in self._builder.counts, f"the size of {key} would depend on data")
        if self.initialising:
            require(new.data is not None and key not in self.current, f"{key} must first be set to a constant")
            self._initial[key] = value
            return
        old = nn.operand_of(self.read(key, new))
        require((old.element, old.shape) == (new.element, new.shape), f"{key} is {old}, and cannot become {new}")
        self.current[key] = self._builder.with_quant(value, old.quant)

    def keep(self) -> None:
        for key, state in self._states.items():
            self._builder.sources = (key,)
            self._builder.keep(state, self.current[key])

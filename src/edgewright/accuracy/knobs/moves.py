"""One knob at one setting, on one layer."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import partial

from edgewright.accuracy.nets.net import Net, Step


class Stage(IntEnum):
    """The order in which moves are made. A layer takes one move of each."""

    CHANNELS, WEIGHTS, FIRST_AXIS, SECOND_AXIS, THIRD_AXIS, WEIGHT_BITS, ACTIVATION_BITS = range(7)


@dataclass(frozen=True)
class Move:
    """It changes the net, or else the `Bits` of its layer. With no layer, it changes the default ones."""

    node: str
    setting: str
    knob: str
    stage: Stage
    change: Callable[[Net], Net] | None = field(default=None, repr=False)
    bits: tuple[tuple[str, float], ...] = ()
    version: str = ""  # of a user's knob

    @property
    def title(self) -> str:
        return f"{self.node or 'between layers'}: {self.setting}"


def _changed(result: str, change: Callable[[Net, Step], None], net: Net) -> Net:
    def visit(new: Net, step: Step) -> bool:
        if found := step.result == result and new.has_weights(step):
            change(new, step)
        return found

    return net.rebuilt(visit)


def on_layer(step: Step, change: Callable[[Net, Step], None]) -> Callable[[Net], Net]:
    """`change` adds steps in place of the layer, as it is after the earlier moves."""
    return partial(_changed, step.result, change)

"""What the user asks of a compilation, beside the model and the chip."""

from dataclasses import dataclass
from typing import Literal, get_args

from edgewright.errors import InputError
from edgewright.ir.tensors import Blob

Rounding = Literal["exact", "hardware"]
Objective = Literal["cycles", "energy"]


@dataclass(frozen=True)
class Goals:
    rounding: Rounding = "exact"
    objective: Objective = "cycles"
    calibration: tuple[Blob, ...] = ()  # for each input, its samples one after another
    layers: tuple[int | None, int | None] | None = None  # the ends of a slice of the fused layers, to cut out
    selftest: bool = False

    def __post_init__(self) -> None:
        for name, kind in ("rounding", Rounding), ("objective", Objective):
            if not isinstance(given := getattr(self, name), str) or given not in get_args(kind):
                raise InputError(f"{name} is {' or '.join(map(repr, get_args(kind)))}, not {given!r}")


DEFAULT = Goals()

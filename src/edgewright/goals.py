"""What the user asks of a compilation, beside the model and the chip."""

from dataclasses import dataclass
from numbers import Integral
from typing import Literal, get_args

from edgewright.errors import InputError
from edgewright.ir.patterns import Rule
from edgewright.ir.pins import Schedule
from edgewright.ir.tensors import Blob

Rounding = Literal["exact", "hardware"]
Objective = Literal["cycles", "energy", "size"]
Mapper = Literal["zigzag"]

MAX_THREADS, MAX_EFFORT, MAX_STEPS = 64, 32, 1024


@dataclass(frozen=True)
class Goals:
    rounding: Rounding = "exact"
    objective: Objective = "cycles"
    calibration: tuple[Blob, ...] = ()  # for each input, its samples one after another
    layers: tuple[int | None, int | None] | None = None  # the ends of a slice of the fused layers, to cut out
    selftest: bool = False
    ram: int | None = None  # a budget in bytes
    steps: int | None = None  # over which a ReLU becomes a rate of spikes
    threads: int = 1
    effort: int = 0  # how many more schedules are tried for each layer
    cc: str | None = None  # the command of the user's own C compiler
    passes: tuple[object, ...] | None = None  # names, and experts' own; by default, the target's
    rules: tuple[Rule, ...] = ()
    schedule: Schedule = ()
    mapper: Mapper | None = None  # an outside one, whose schedules are tried beside ours

    @property
    def searches(self) -> bool:
        """Whether the model is built more than once."""
        return self.ram is not None or bool(self.effort) or self.mapper is not None

    def __post_init__(self) -> None:
        for name, kind in ("rounding", Rounding), ("objective", Objective):
            if not isinstance(given := getattr(self, name), str) or given not in get_args(kind):
                raise InputError(f"{name} is {' or '.join(map(repr, get_args(kind)))}, not {given!r}")
        if self.mapper is not None and (not isinstance(self.mapper, str) or self.mapper not in get_args(Mapper)):
            raise InputError(f"mapper is {' or '.join(map(repr, get_args(Mapper)))}, or left out; not {self.mapper!r}")
        limits = {"ram": (1, 1 << 40), "threads": (1, MAX_THREADS), "effort": (0, MAX_EFFORT), "steps": (1, MAX_STEPS)}
        for name, (least, most) in limits.items():
            if (given := getattr(self, name)) is None and getattr(Goals, name) is None:
                continue
            if not isinstance(given, Integral) or isinstance(given, bool) or not least <= int(given) <= most:
                raise InputError(f"{name} is a whole number from {least} to {most:,}, not {given!r}")
            object.__setattr__(self, name, int(given))
        if self.cc is not None and (not isinstance(self.cc, str) or "\0" in self.cc):
            raise InputError(f"cc is a C compiler's command, such as 'gcc -O3'; not {self.cc!r}")


DEFAULT = Goals()

"""What is secret, and the bounds within which a routine is examined."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from edgewright.errors import InputError
from edgewright.firmware.binary import Variable
from edgewright.firmware.building import TAKEN
from edgewright.firmware.calling import Routine

MOST_WINDOW = 256


@dataclass(frozen=True)
class Threat:
    secrets: Sequence[str]  # parameters, and global variables; of a pointer, what it points to
    ranges: Mapping[str, tuple[int, int]] = field(default_factory=dict)  # of integer parameters
    loops: int | None = None  # the turns of any loop, where the inputs decide those
    window: int = 0  # the instructions that run after a mispredicted branch
    seconds: float = 60
    devices: Sequence[range] = ()  # the addresses of each one's registers

    def device_at(self, address: object) -> int | None:
        return next((n for n, own in enumerate(self.devices) if isinstance(address, int) and address in own), None)

    def secret_variables(self, routine: Routine) -> list[Variable]:
        """It also refuses names that mean nothing."""
        binary, found = routine.binary, []
        for name in self.secrets:
            own = [v for v in binary.variables if name in (v.name, *v.name.split("."))]
            if name not in binary.parameters and not own and re.search(r"->|[.[]", name):
                raise InputError(
                    f"--secret takes a whole variable: for a part, write EW_SECRET({name}, BYTES) in the C"
                )
            if name not in binary.parameters and not own:
                raise InputError(
                    f"--secret {name} is neither a parameter of {binary.function} nor a variable that it uses; "
                    f"{routine.listed}. A constant that the compiler folded into the code cannot be one"
                )
            found += (
                [a.buffer for a in routine.arguments if a.name == name and a.buffer]
                if name in binary.parameters
                else own
            )
        for name, (low, high) in self.ranges.items():
            kind = binary.parameters.get(name)
            if kind is None or kind.kind not in ("signed", "unsigned"):
                raise InputError(f"--range {name}: {binary.function} has no integer of that name; {routine.listed}")
            least = -(1 << 8 * kind.size - 1) * (kind.kind == "signed")
            if not least <= low <= high < least + (1 << 8 * kind.size):
                raise InputError(f"--range {name}={low}..{high} must rise, within what its type holds")
        for start in (span.start for span in self.devices if span.start < TAKEN.stop and TAKEN.start < span.stop):
            raise InputError(
                f"--device 0x{start:x}: the check keeps 0x{TAKEN.start:x} to 0x{TAKEN.stop:x} for the routine "
                "itself, so give the device another address with -D"
            )
        if not (self.secrets or self.window or binary.marks("secret")):
            raise InputError(
                f"nothing is secret: name it with --secret, or use EW_SECRET in the source; {routine.listed}"
            )
        return found

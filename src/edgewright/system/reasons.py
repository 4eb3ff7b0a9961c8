"""Why a kernel does not run in some other way, kept short enough to read."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from edgewright.matching.refusal import Refused
from edgewright.matching.roles import Role


def _command(role: Role) -> str:
    return f"{role.job.command[1]} ({role.job.origin})"


@dataclass
class Reasons:
    """One for each command, however many variants it has, and one for each unit that could but lost."""

    general: str | None = None
    _unable: dict[str, Refused] = field(default_factory=dict)
    _unbound: dict[str, Refused] = field(default_factory=dict)
    _unscaled: dict[str, Refused] = field(default_factory=dict)
    _able: set[str] = field(default_factory=set)
    _scaling: set[str] = field(default_factory=set)
    lost: dict[str, str] = field(default_factory=dict)

    def unable(self, role: Role, refusal: Refused) -> None:
        self._unable.setdefault(_command(role), refusal)

    def unbound(self, role: Role, refusal: Refused) -> None:
        """A variant that came as far as being fitted to the layer's loops has the more telling reason."""
        self._unbound.setdefault(_command(role), refusal)

    def unscaled(self, role: Role, refusal: Refused) -> None:
        """Of a command's tails, the one that comes nearest is worth telling of."""
        known = self._unscaled.get(_command(role), refusal)
        self._unscaled[_command(role)] = min(known, refusal, key=lambda reason: reason.distance)

    def able(self, role: Role) -> None:
        self._able.add(_command(role))

    def scales(self, role: Role) -> None:
        self._scaling.add(_command(role))

    def __iter__(self) -> Iterator[str]:
        yield from [f"any unit: {self.general}"] if self.general else []
        unable = self._unable | self._unbound
        for command in dict.fromkeys([*unable, *self._unscaled]):
            parts = [unable.get(command)] * (command not in self._able)
            parts += [self._unscaled.get(command)] * (command not in self._scaling)
            if told := [str(part) for part in parts if part]:
                yield f"{command}: {'; and '.join(told)}"
        yield from (f"{unit}: {reason}" for unit, reason in self.lost.items())

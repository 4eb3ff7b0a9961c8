"""Where tensors and constants are, before they have addresses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from edgewright.describe.chip import Chip
from edgewright.ir.elements import Array, u8
from edgewright.ir.kernel import fresh_name
from edgewright.ir.scalar import Expr
from edgewright.ir.tensors import Tensor, address_of
from edgewright.matching.residents import Residents

Resolve = Callable[[Expr], Expr]


@dataclass(frozen=True)
class Constant:
    """Bytes that a stage needs in `memory`: `size` of them for each point of the driver's loops over `axes`.

    `make` gives them over those axes or more, and takes the function that puts numbers for private addresses.
    """

    name: str
    memory: str
    size: int
    axes: tuple[Expr, ...]
    make: Callable[[Sequence[Expr], Resolve], Array]
    holds_addresses: bool = False
    width: int = 0  # in a resident memory: the bytes that it uses of each row

    @property
    def tensor(self) -> Tensor:
        return Tensor(self.name, (self.size,), u8)


@dataclass
class Places:
    """The memory of each tensor of one plan, by name, and what its address is a multiple of."""

    chip: Chip
    alignments: dict[str, int]  # that each memory's buffers get
    homes: dict[str, tuple[str, int]] = field(default_factory=dict)
    pinned: dict[str, int] = field(default_factory=dict)  # offsets in private memories that a job takes for granted
    residents: Residents = field(default_factory=Residents)

    def copy(self) -> "Places":
        return Places(self.chip, self.alignments, dict(self.homes), residents=self.residents)

    def new(self, stem: str, memory: str, alignment: int | None = None) -> str:
        name = fresh_name(stem, set(self.homes))
        self.homes[name] = memory, alignment or self.alignments[memory]
        return name

    def memory(self, tensor: Tensor) -> str:
        return self.homes[tensor.name][0]

    def address(self, tensor: Tensor) -> Expr:
        base = self.chip.addresses[self.memory(tensor)]
        return address_of(tensor.flat, base, base + self.chip.memory(self.memory(tensor)).size - 1)

    def offset(self, tensor: Tensor) -> Expr:
        """In its memory."""
        return self.address(tensor) - self.chip.addresses[self.memory(tensor)]

    def probes(self, address: Expr) -> tuple[int, int, int]:
        """Awkward addresses that a tensor may get: the least aligned, the highest, and one across a boundary."""
        tensor, base, last = address.attr
        memory, alignment = self.homes[tensor.name]
        if self.chip.memory(memory).resident or self.chip.memory(memory).copies > 1:
            return base, base, base  # it is given a place that suits it
        room = max(last + 1 - base - tensor.nbytes, 0) // alignment * alignment
        return base + min(alignment, room), base + room, base + max((1 << room.bit_length() >> 1) - alignment, 0)

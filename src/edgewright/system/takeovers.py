"""Layers whose way was settled before the planner came to them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from edgewright.ir.kernel import Kernel
from edgewright.system.nests import Nest


@dataclass(frozen=True)
class Takeover:
    """`build` does all up to the result of `kernel`. The planner then does the kernels `before` and `after`."""

    kernel: Kernel
    unit: str
    title: str
    scales: bool  # with arithmetic of its own
    build: Callable[[Nest], None]
    after: Sequence[Kernel] = ()
    held: tuple[str, int] = ("", 0)  # the bytes of a memory that it keeps from boot on
    before: Sequence[Kernel] = ()

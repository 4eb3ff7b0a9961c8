"""Units of many engines, which run one layer each, or a part of one, and pass rows on to the next."""

from dataclasses import KW_ONLY, dataclass

from edgewright.describe.checks import insist, is_amount, is_count
from edgewright.describe.symbols import Value
from edgewright.describe.tracing import current, of_fields
from edgewright.ir.scalar import Expr

MAX_ENGINES = 48


@dataclass(frozen=True)
class Pool:
    """Engines that are built to suit the model, from so many `multipliers`.

    The first `dedicated` layers get an engine each, and the rest share. By default the compiler chooses how many.
    """

    count: int
    _: KW_ONLY
    multipliers: int
    dedicated: int | None = None

    def __post_init__(self) -> None:
        insist(is_count(self.count, 2, MAX_ENGINES), f"a pool has 2 to {MAX_ENGINES} engines, not {self.count!r}")
        insist(is_count(self.multipliers, 2, 1 << 20), "a pool has 2 to 1,048,576 multipliers")
        insist(self.dedicated is None or is_count(self.dedicated, 0, 1 << 20), "dedicated is a number of layers")


@dataclass(frozen=True)
class Mesh:
    """Engines in a grid, numbered row by row. A link takes `link` bytes a cycle each way, and `pj` for a byte."""

    columns: int
    rows: int
    _: KW_ONLY
    link: int = 4
    hop: int = 2  # cycles through each router
    pj: float = 0.3

    def __post_init__(self) -> None:
        sides = all(is_count(side, 1, MAX_ENGINES) for side in (self.columns, self.rows))
        insist(sides and self.count <= MAX_ENGINES, f"a mesh has 1 to {MAX_ENGINES} engines in all")
        insist(is_count(self.link, 1, 1024), f"a link takes 1 to 1,024 bytes a cycle, not {self.link!r}")
        insist(is_count(self.hop, 0, 1000) and is_amount(self.pj), "a hop takes 0 to 1,000 cycles, and some energy")

    @property
    def count(self) -> int:
        return self.columns * self.rows

    def hops(self, source: Expr, target: Expr) -> Expr:
        across, down = (part(source, self.columns) - part(target, self.columns) for part in (_column, _row))
        return abs(across) + abs(down)


def _column(engine: Expr, columns: int) -> Expr:
    return engine % columns


def _row(engine: Expr, columns: int) -> Expr:
    return engine // columns


def runs_on(engine: Value) -> None:
    """The engine whose lane runs this command."""
    current("runs_on()").engine = of_fields(engine, "an engine's number")


def travels(source: Value, target: Value, size: Value) -> None:
    """This command sends `size` bytes from one engine of a mesh to another: along the row, and then the column."""
    trace = current("travels()")
    trace.route = of_fields(source, "an engine's number"), of_fields(target, "an engine's number")
    trace.payload = of_fields(size, "the bytes that travel")

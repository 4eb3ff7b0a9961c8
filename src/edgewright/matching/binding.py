"""One piece of work as launches of one job: axes assigned, fields solved, and constants and tables laid out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from edgewright.analysis.ranges import points
from edgewright.errors import TargetError
from edgewright.ir.elements import Array
from edgewright.ir.evaluate import evaluate
from edgewright.ir.kernel import flat_index, unflattened
from edgewright.ir.loops import Launch
from edgewright.ir.scalar import ONE, ZERO, Expr, axis, const, equal, lift, maximum, minimum
from edgewright.ir.tensors import Tensor, guard_of, index_of, outside_of
from edgewright.ir.traverse import Linear, substitute, total
from edgewright.matching.assignments import Assignment, Loop, assignments, merged
from edgewright.matching.contents import Cells, collide, scatter, weight_cells
from edgewright.matching.equations import Equations, free_axes, quotient, tightened
from edgewright.matching.places import Constant, Places, Resolve
from edgewright.matching.refusal import Refused
from edgewright.matching.residents import pitch_of
from edgewright.matching.roles import Access, Role, fields_in

_MAX_ATTEMPTS = 8


@dataclass(frozen=True)
class Piece:
    """For all of `axes`. `result` and `source` are reads; `slots` sets the job's tail, by constants in those axes."""

    axes: tuple[Expr, ...]
    result: Expr
    source: Expr | None = None
    weight: Expr | None = None
    slots: Mapping[Expr, Expr] = field(default_factory=dict)


@dataclass(frozen=True)
class Bound:
    """`launch` runs for each point of `loops`, of which `summed` return to the same results. Costs are for all."""

    role: Role
    launch: Launch
    loops: tuple[Expr, ...]
    summed: tuple[Expr, ...]
    constants: tuple[Constant, ...]
    lanes: dict[Expr, int]  # of the piece's axes
    beats: float
    cycles: float
    femtojoules: float

    @property
    def launches(self) -> int:
        return points(self.loops)


def bind(role: Role, piece: Piece, places: Places) -> Bound:
    cells = {role.access(slot): Cells(value, {}) for slot, value in piece.slots.items() if slot.op == "read"}
    if role.weights and piece.weight is not None:
        cells[role.weights] = weight_cells(role, piece.weight)
    masked = _masked(piece)
    if masked and role.source and guard_of(role.source.read) is ONE:
        raise Refused("it cannot pad its input")
    lines = [Linear.of(read.attr.offset(index_of(read))) for read in (piece.result, piece.source) if read is not None]
    lines += [Linear.of(position) for position, _ in masked]
    if any(line.stride(index) is None for line in lines for index in piece.axes):
        raise Refused("the layer's addresses do not advance in even steps")
    followed = [wanted.values.free for wanted in cells.values()]
    loops = [
        Loop((a,), a.extent, tuple(line.terms.get(a, 0) for line in lines), tuple(a in free for free in followed))
        for a in piece.axes
        if a.extent > 1
    ]
    variants = [joined, loops] if (joined := merged(loops)) != loops else [loops]
    found = [assignment for variant in variants for assignment in assignments(role, variant, list(cells))]
    if found and not role.accumulates:
        found = [assignment for assignment in found if all(loop.strides[0] for loop in assignment.driven)]
        if not found:
            raise Refused("one command cannot take the whole sum, and it cannot add to an earlier result")
    refusals = []
    padded = range(len(lines) - len(masked), len(lines))

    def rank(assignment: Assignment) -> tuple[bool, float]:
        dimensions = (_dimension_of(role.source, assignment.bound, line) for line in padded if role.source)
        return None in dimensions, assignment.rough_cycles(role.job)

    for assignment in sorted(found, key=rank)[:_MAX_ATTEMPTS]:
        try:
            return _Binder(role, piece, places, assignment, cells, lines).bound()
        except Refused as refusal:
            refusals.append(refusal)
    raise refusals[0] if refusals else Refused("its axes cannot follow the layer's, with their extents and strides")


def _dimension_of(access: Access, bound: Mapping[Expr, Loop], line: int) -> int | None:
    """The one that just the same loops move as move this line."""
    moving = {index for index, loop in bound.items() if loop.strides[line]}
    return next((d for d, at in enumerate(access.index) if moving and at.free & set(bound) == moving), None)


def _masked(piece: Piece) -> list[tuple[Expr, int]]:
    """The source's positions that may leave its tensor, with their dimensions' extents."""
    if piece.source is None or guard_of(piece.source) is ONE:
        return []
    pairs = zip(index_of(piece.source), piece.source.attr.shape)
    return [(position, extent) for position, extent in pairs if position.lo < 0 or position.hi >= extent]


class _Binder:
    def __init__(
        self, role: Role, piece: Piece, places: Places, assignment: Assignment, cells: dict[Access, Cells],
        lines: Sequence[Linear],
    ) -> None:  # fmt: skip
        self.role, self.piece, self.places, self.cells = role, piece, places, cells
        self.equations = Equations(role.job, places.probes)
        # Where each line starts: the part of it that only the loops around the piece move.
        self.origins = [line.part(lambda term: term not in piece.axes, line.offset).expr for line in lines]
        self.bound_loops, self.beats = assignment.bound, assignment.rough_cycles(role.job)
        self.tabled = {axis(f"entry{n}", loop.extent): loop for n, loop in enumerate(assignment.tabled)}
        self.driven = {axis(f"launch{n}", loop.extent): loop for n, loop in enumerate(assignment.driven)}
        self.real = {a: lift(axis(f"job_{a.name}", self._extent(a))) for a in role.axes}
        if role.table_axis is not None:
            self.real[role.table_axis] = flat_index(list(self.tabled))
        self.real |= {index: lift(plane) for wanted in cells.values() for index, plane in wanted.planes.items()}
        self.entries: dict[Expr, list[tuple[Access, Expr]]] = {}  # for each table, the values that its rows hold
        self.checks: list[tuple[Expr, str]] = []
        self.constants: list[Constant] = []

    def _extent(self, index: Expr) -> int:
        if index is self.role.table_axis:
            return points(list(self.tabled))
        return self.bound_loops[index].extent if index in self.bound_loops else 1

    def bound(self) -> Bound:
        role, piece, equations = self.role, self.piece, self.equations
        summed = tuple(index for index, loop in self.driven.items() if not loop.strides[0])
        live = [
            (a, read)
            for a, read in ((role.result, piece.result), (role.source, piece.source))
            if a and read is not None
        ]
        for index in role.axes:
            equations.state(role.job.extents[index], const(self._extent(index)), "take the layer's extents")
        given = [(slot, value) for slot, value in piece.slots.items() if slot.op == "var"]
        for left, right in (*role.settings, *given, *(pair for c in self.cells.values() for pair in c.settings)):
            equations.state(left, right, "take the layer's constants")
        for line, (access, _) in enumerate(live):
            what = (
                f"take the strides of the layer, or of a tile of it, in {access.memory}: has its view fields for them?"
            )
            for index, loop in self.bound_loops.items():
                equations.state(access.strides.get(index, ZERO), const(loop.strides[line]), what)
        equations.propagate()
        equations.settle_products()
        self._mask(len(live))
        for access, _ in live:
            self._fit_view(access)
        for line, (access, read) in enumerate(live):
            self._place_live(access, read.attr, line)
        for columns in self._sharing_an_address(list(self.cells)):
            self._place_constants(columns)
        for columns in self._sharing_an_address([role.access(entry) for entry in self.entries]):
            self._place_table(columns)
        fields = equations.finish()
        for condition, reason in self.checks:
            equations.insist(condition, reason)
        for access, _ in live:
            if not all(
                Linear.of(equations.value(position)).part(lambda t: bool(t.free & set(role.axes))).affine
                for position in access.index
            ):
                raise Refused("its own addresses do not advance in even steps")
        count = points(list(self.driven))
        lanes = {
            loop.axes[0]: role.job.lanes[a] for a, loop in self.bound_loops.items() if len(loop.axes) == loop.unit == 1
        }
        cycles, energy = (count * equations.amount(cost) for cost in (role.job.cycles, role.job.femtojoules))
        launch = Launch(role.job.unit, role.job.name, fields)
        return Bound(role, launch, tuple(self.driven), summed, tuple(self.constants), lanes, self.beats, cycles, energy)

    def _driven_origin(self, line: int) -> Expr:
        return self.origins[line] + total(index * loop.strides[line] for index, loop in self.driven.items())

    def _mask(self, first_line: int) -> None:
        """Each dimension that the layer pads must be one that the job pads, and over the same positions."""
        access, source, equations = self.role.source, self.piece.source, self.equations
        if access is None or source is None or guard_of(access.read) is ONE:
            return
        wanted: dict[int, Expr] = {}
        for line, (_, extent) in enumerate(_masked(self.piece), first_line):
            moving = {index: loop.strides[line] for index, loop in self.bound_loops.items() if loop.strides[line]}
            if (dimension := _dimension_of(access, self.bound_loops, line)) is None:
                raise Refused("it cannot pad the dimensions that the layer pads")
            start, reach = self._driven_origin(line), total(self.real[a] * n for a, n in moving.items())
            wanted[dimension] = (start + reach >= 0) & (start + reach < extent)
            equations.prefer(access.first[dimension], tightened(minimum(start, 0)))
            inside = tightened(minimum(start + reach.hi + 1, extent) - maximum(start, 0))
            equations.prefer(access.view.bounds[dimension], maximum(inside, 0))  # a tile may lie wholly in the padding
            equations.state(outside_of(access.read), outside_of(source), "pad with the layer's zero point")
        for dimension, (position, bound) in enumerate(zip(access.index, access.view.bounds)):
            equations.prefer(access.first[dimension], ZERO)
            placed = substitute(position, self.real)
            if dimension in wanted:
                self.checks.append(
                    (equal((placed >= 0) & (placed < bound), wanted[dimension]), "it cannot pad as the layer does")
                )
            else:
                equations.prefer(bound, self._last(position) + 1)
                self.checks.append(
                    (
                        (access.first[dimension] >= 0) & (self._last(position) < bound),
                        "it would pad where the layer does not",
                    )
                )

    def _last(self, position: Expr) -> Expr:
        return substitute(position, {index: real.hi for index, real in self.real.items()})

    def _fit_view(self, access: Access) -> None:
        masked = guard_of(access.read) is not ONE
        for position, size, bound in zip(access.index, access.view.shape, access.view.bounds):
            self._fit_side(access, size, bound if masked else self._last(position) + 1)

    def _fit_side(self, access: Access, size: Expr, needed: Expr, checked: bool = True) -> None:
        """A view must be as large as what is used of it."""
        self.equations.prefer(size, needed)
        doubts = "are its indices in the order of its shape, and does a read past its edges use get(…)?"
        self.checks += [(needed <= size, f"its view of {access.memory} is too small: {doubts}")] * checked

    def _place_live(self, access: Access, tensor: Tensor, line: int) -> None:
        rows = total(entry * loop.strides[line] for entry, loop in self.tabled.items())
        self._point(access, tensor, self._driven_origin(line) * (tensor.element.bits // 8), rows)

    def _point(self, access: Access, tensor: Tensor, offset: Expr, rows: Expr) -> None:
        """Make the access start `offset` bytes into the tensor, and move by `rows` elements along the table."""
        equations, start = self.equations, self.places.offset(tensor) + offset
        private = self.places.chip.memory(access.memory).host is None
        if equations.is_open(access.start):
            equations.state(access.start, start, f"start at that address in {access.memory}")
            equations.propagate()
        elif access.lookup and private and not offset.free & set(self.driven):
            rows += quotient(start - equations.value(access.start), access.view.element.bits // 8)
        elif (fixed := Linear.of(equations.value(access.start) - offset).expr).op == "const":
            if self.places.pinned.setdefault(tensor.name, fixed.lo) != fixed.lo or not private:
                raise Refused(f"it has no field for an address in {access.memory}, which the cores share")
        else:
            raise Refused(f"it has no field with which to move through {access.memory}")
        if access.lookup:
            self.checks.append(
                (equal(rows % access.lookup.scale, 0), f"its table cannot point there in {access.memory}")
            )
            self.entries.setdefault(access.lookup.entry, []).append((access, quotient(rows, access.lookup.scale)))

    def _relative(self, access: Access, still: Sequence[Expr] = ()) -> Expr:
        """The cell that the access reads, counted from its first, while the axes `still` are 0."""
        real, value = {**self.real, **dict.fromkeys(still, ZERO)}, self.equations.value
        moved = (Linear.of(value(substitute(at, real) - first)).expr for at, first in zip(access.index, access.first))
        return total(part * value(stride) for part, stride in zip(moved, access.view.strides))

    def _follows(self, loop: Loop, columns: Sequence[Access]) -> bool:
        return any(following for access, following in zip(self.cells, loop.follows) if access in columns)

    def _unmasked(self, access: Access) -> None:
        """A constant is all there, so a read of it that can pad must not."""
        if guard_of(access.read) is not ONE:
            for first, position, bound in zip(access.first, access.index, access.view.bounds):
                self.equations.prefer(first, ZERO)
                self.equations.prefer(bound, self._last(position) + 1)
            self.checks.append((substitute(guard_of(access.read), self.real), "it would pad the layer's constants"))

    def _dense(self, access: Access, unit: int) -> Expr:
        """Where each point reads a constant, once the strides that are still free have been made tight."""
        equations = self.equations
        for position, extent in zip(access.index, access.view.shape):
            self._fit_side(access, extent, self._last(position) + 1, checked=guard_of(access.read) is ONE)
        self._unmasked(access)
        free = [a for a in reversed(self.role.axes) if a in access.strides and equations.is_open(access.strides[a])]
        for done, index in enumerate(free):
            span = -(-(self._relative(access, free[done:]).hi + 1) // unit) * unit
            follows = index in self.bound_loops and self._follows(self.bound_loops[index], [access])
            equations.prefer(access.strides[index], const(span * follows))
        place = self._relative(access)
        if fields_in(place) or place.lo < 0:
            raise Refused(f"the compiler cannot tell how it lays constants out in {access.memory}")
        return place

    def _place_constants(self, columns: Sequence[Access]) -> None:
        first = columns[0]
        element, unit = first.view.element, first.lookup.scale if first.lookup else 1
        cells = [self._dense(column, unit) + self._cells_between(first, column) for column in columns]
        if collide(cells):
            raise Refused(f"it would read different constants from one place in {first.memory}")
        span, rows, launches = -(-(max(cell.hi for cell in cells) + 1) // unit) * unit, ZERO, ZERO
        for entry in (entry for entry, loop in reversed(self.tabled.items()) if self._follows(loop, columns)):
            rows, span = rows + entry * span, span * entry.extent
        alignment = self.places.alignments[first.memory] * 8 // element.bits
        memory = self.places.chip.memory(first.memory)
        moving = [index for index, loop in reversed(self.driven.items()) if self._follows(loop, columns)]
        for index in () if memory.resident else moving:  # there each launch's block gets a place of its own
            span = -(-span // alignment) * alignment
            launches, span = launches + index * span, span * index.extent
        wanted = [self.cells[column] for column in columns]
        parts = [(at + rows + launches, substitute(w.values, self._kernel_axes())) for at, w in zip(cells, wanted)]
        inner = {*self.piece.axes, *(plane for w in wanted for plane in w.planes.values())}
        outer = tuple(index for index in free_axes(*(w.values for w in wanted)) if index not in inner)
        outer += tuple(moving) * memory.resident
        name = self.places.new("weights" if first is self.role.weights else "factors", first.memory)
        size = element.bytes_for(span)
        used = (evaluate(at, free_axes(at)) * element.bits // 8 % pitch_of(memory) for at in cells if memory.tiles)
        width = max((int(columns.max()) + element.bytes_for(1) for columns in used), default=size)
        self.constants.append(
            Constant(name, first.memory, size, outer, lambda axes, _: scatter(parts, element, size, axes), width=width)
        )
        self._point(first, self.constants[-1].tensor, quotient(launches * element.bits, 8), rows)

    def _kernel_axes(self) -> dict[Expr, Expr]:
        """Each axis of the piece, in terms of the job's axes, the table's rows and the driver's loops."""
        counts: dict[tuple[Expr, ...], Expr] = {}
        runs = [
            *((self.real[a], loop) for a, loop in self.bound_loops.items()),
            *self.tabled.items(),
            *self.driven.items(),
        ]
        for index, loop in runs:
            counts[loop.axes] = counts.get(loop.axes, ZERO) + index * loop.unit
        return {index: at for axes, count in counts.items() for index, at in unflattened(count, axes).items()}

    def _place_table(self, columns: Sequence[Access]) -> None:
        first = columns[0]
        element, parts = first.view.element, []
        for column in columns:
            self._unmasked(column)
            place = self._relative(column) + self._cells_between(first, column)
            parts += [(place, access, value) for access, value in self.entries[column.read]]
        size = element.bytes_for(max(place.hi for place, _, _ in parts) + 1)
        outer = tuple(a for a in free_axes(*(value for _, _, value in parts)) if a not in self.tabled)
        name = self.places.new("table", first.memory)

        def make(axes: Sequence[Expr], resolve: Resolve) -> Array:
            fields = []
            for place, access, value in parts:
                assert access.lookup is not None
                known = resolve(value)
                if evaluate(known, free_axes(known)).max() > access.lookup.limit:
                    raise TargetError(
                        f"a table of {self.role.title} cannot reach all of {access.memory}: widen its entries"
                    )
                fields.append((place, known << access.lookup.bit))
            return scatter(fields, element, size, axes)

        self.constants.append(Constant(name, first.memory, size, outer, make, holds_addresses=True))
        self._point(first, self.constants[-1].tensor, ZERO, ZERO)

    def _cells_between(self, first: Access, other: Access) -> Expr:
        return quotient(Linear.of(self.equations.value(other.start - first.start)).expr * 8, first.view.element.bits)

    def _sharing_an_address(self, accesses: Sequence[Access]) -> list[list[Access]]:
        """Uses of one view that lie a fixed distance apart, such as the columns of a table; the lowest first."""
        groups: list[list[Access]] = []
        for access in accesses:
            alike = (g for g in groups if g[0].view == access.view and not g[0].lookup and not access.lookup)
            if group := next((g for g in alike if self._cells_between(g[0], access).op == "const"), None):
                group.append(access)
            else:
                groups.append([access])
        return [sorted(group, key=lambda access: self._cells_between(group[0], access).lo) for group in groups]

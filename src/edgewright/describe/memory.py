"""Memories, and the shaped views through which commands use them."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace

from edgewright.describe.checks import insist, is_amount, is_count, is_name
from edgewright.describe.fields import Field, plain, u32
from edgewright.describe.formats import Scaled, as_real
from edgewright.describe.symbols import Symbol, Value, unwrap
from edgewright.describe.tracing import Layout, current, of_fields, stored
from edgewright.ir.elements import Element, f32
from edgewright.ir.kernel import Kernel
from edgewright.ir.scalar import ONE, Expr, lift, where
from edgewright.ir.tensors import Tensor, read

KiB, MiB = 1 << 10, 1 << 20
MAX_MEMORY = 256 * MiB
Index = Value | tuple[Value, ...]


@dataclass(frozen=True)
class Memory:
    """`host` is the address at which the cores see it; without one, only units reach it.

    `width` is its bytes a cycle and `pj` the energy of a byte. A core waits `latency` more cycles for a load,
    and takes turns for each of its `banks`, which hold consecutive words. A `resident` memory is filled once, at boot;
    it may consist of `tiles` of so many rows and bytes, and outlast `endurance` writes. Engines have `copies` of one.
    One that is `off_chip` takes no area.
    """

    name: str
    size: int
    _: KW_ONLY
    width: int = 4
    pj: float = 1.0
    host: int | None = None
    readonly: bool = False
    latency: int = 0
    banks: int | None = None
    resident: bool = False
    tiles: tuple[int, int] | None = None
    endurance: int | None = None
    copies: int = 1
    off_chip: bool = False

    def __post_init__(self) -> None:
        name = self.name
        insist(is_name(name), f"{name!r} cannot name a memory: use a-z, 0-9")
        insist(name not in ("arena", "state", "stack"), f"the library has its own use for {name!r}: rename the memory")
        insist(is_count(self.size, 1, MAX_MEMORY), f"{name} must have 1 to {MAX_MEMORY:,} bytes, not {self.size!r}")
        insist(is_count(self.width, 1, 1 << 16) and is_amount(self.pj), f"{name} needs a positive width and energy")
        placed = self.host is None or (is_count(self.host, 0, (1 << 32) - self.size - 1) and self.host % 64 == 0)
        insist(placed, f"{name} must lie in 32 bits of address space, at a multiple of 64")
        insist(is_count(self.latency, 0, 1000), f"the latency of {name} is 0 to 1,000 whole cycles")
        insist(self.banks in (None, 1, 2, 4, 8, 16, 32), f"{name} may have 1, 2, 4, 8, 16 or 32 banks")
        private = self.resident or self.tiles or self.endurance is not None or self.copies != 1
        insist(self.host is None or not private, "resident, tiles, endurance and copies are for a memory without host=")
        insist(self.endurance is None or is_count(self.endurance, 1, 1 << 60), "endurance is a number of writes")
        insist(is_count(self.copies, 1, MAX_MEMORY // self.size), f"{name}'s copies take 1 to {MAX_MEMORY:,} bytes")
        if self.tiles is not None:
            pair = isinstance(self.tiles, tuple) and len(self.tiles) == 2
            whole = (
                pair and all(is_count(n, 1, self.size) for n in self.tiles) and not self.size % math.prod(self.tiles)
            )
            insist(whole and self.resident, f"tiles=(rows, bytes) is for a resident memory, and divides {name} evenly")

    def addr(self, align: int = 1) -> Field:
        """A field that points into this memory, at a multiple of `align` bytes."""
        insist(align in [1 << bits for bits in range(11)], "align is a power of two, up to 1,024")
        return Field(plain(u32), origin=self.host or 0, align=align, points=self.name)

    def view(
        self, dtype: Element | Scaled, at: Value, shape: Sequence[Value], strides: Sequence[Value] | None = None, *,
        ring: tuple[Value, Value] | None = None, of: Value | None = None,
    ) -> "View":  # fmt: skip
        """An array that starts `at` a byte of this memory. `strides` count elements; by default it is dense.

        Its addresses wrap in a `ring` of (first byte, size), unless the size is 0. It lies in the copy `of` an engine.
        """
        example = f"as in {self.name}.view(i8, at, (rows, columns))"
        format, dtype = (dtype, dtype.coding.element) if isinstance(dtype, Scaled) else (None, dtype)
        insist(isinstance(dtype, Element) and not dtype.real, f"a view's integer type or format comes first, {example}")
        insist(
            dtype.bits in (1, 2, 4, 8, 16, 32), f"a view's elements have 1, 2, 4, 8, 16 or 32 bits, not {dtype.bits}"
        )
        insist(ring is None or (isinstance(ring, tuple) and len(ring) == 2), "a ring is (first byte, size)")
        insist(of is not None or self.copies == 1, f"{self.name} has a copy for each engine: say which, with of=")
        insist(isinstance(shape, tuple | list) and shape, f"a view's shape is a tuple, {example}")
        sizes = tuple(of_fields(size, "a view's shape") for size in shape)
        steps = [ONE]
        for size in sizes[:0:-1]:
            steps.insert(0, steps[0] * size)
        if strides is not None:
            insist(isinstance(strides, tuple | list) and len(strides) == len(sizes), "give a stride for each dimension")
            steps = [of_fields(stride, "a stride") for stride in strides]
        layout = Layout(self.name, plain(dtype), of_fields(at, "a view's address"), sizes, tuple(steps), sizes)
        layout = replace(layout, ring=tuple(of_fields(part, "a ring") for part in ring or ()))
        layout = layout if of is None else replace(layout, owner=of_fields(of, "an engine's number"))
        layout = replace(layout, coding=format.coding, exponent=format.exponent) if format else layout
        return View(self, dtype, tuple(shape), layout)


@dataclass(frozen=True, eq=False)
class View:
    """Indexed by axes and fields. A read used as an index is a table, which the compiler fills."""

    memory: Memory
    dtype: Element
    shape: tuple[Value, ...]
    _layout: Layout

    def crop(self, *bounds: Value) -> "View":
        """The same array, but `get` treats what lies past `bounds`, in the first dimensions, as outside."""
        insist(len(bounds) <= len(self.shape), f"this view has only {len(self.shape)} dimension(s) to crop")
        cropped = (*(of_fields(bound, "a crop") for bound in bounds), *self._layout.bounds[len(bounds) :])
        return replace(self, _layout=replace(self._layout, bounds=cropped))

    def _place(self, index: Index) -> tuple[Tensor, tuple[Expr, ...]]:
        trace, parts, rank = current("using a view"), index if isinstance(index, tuple) else (index,), len(self.shape)
        takes = len(parts) == rank and all(isinstance(part, Symbol | int) for part in parts)
        insist(takes, f"this view of {self.memory.name} takes {rank} index(es), each made of axes and numbers")
        name = trace.views.setdefault(self._layout, f"v{len(trace.views)}")
        trace.widths[self.memory.name], trace.memory_pj[self.memory.name] = self.memory.width, self.memory.pj
        trace.approximates |= self._layout.coding is not None
        element = f32 if self._layout.coding and not trace.actual else self._layout.element
        return Tensor(name, (1 << 32,) * rank, element), tuple(map(lift, unwrap(*parts)))

    def _value(self, held: Expr) -> Expr:
        coding = self._layout.coding
        return coding.decode(held, self._layout.exponent) if coding and not held.real else held

    def _inside(self, index: Index) -> tuple[Tensor, tuple[Expr, ...]]:
        tensor, positions = self._place(index)
        for position, size in zip(positions, self._layout.shape):
            fixed = position.plain and all(current("a view").extents[index].op == "const" for index in position.free)
            stray = position.lo if position.lo < 0 else position.hi
            insist(
                not fixed or 0 <= stray < size.hi, f"an index of {stray} lies outside this view of {self.memory.name}"
            )
        return tensor, positions

    def __getitem__(self, index: Index) -> Symbol:
        return Symbol(self._value(read(*self._inside(index))))

    def get(self, *index: Value, outside: Value) -> Symbol:
        """A read that gives `outside` beyond the edges, without touching memory."""
        (tensor, positions), guard = self._place(index), ONE
        for position, bound in zip(positions, self._layout.bounds):
            guard = guard & (position >= 0) & (position < bound)
        if self._layout.coding:
            return Symbol(where(guard, self._value(read(tensor, positions, guard)), as_real(outside)))
        return Symbol(read(tensor, positions, guard, of_fields(outside, "the value outside")))

    def __setitem__(self, index: Index, value: Value) -> None:
        trace, (tensor, positions) = current("an assignment"), self._inside(index)
        insist(not self.memory.readonly, f"{self.memory.name} is read-only")
        insist(tensor.element.bits >= 8, "a command writes whole bytes")
        if (coding := self._layout.coding) is not None:
            value = Symbol(coding.encode(as_real(value), self._layout.exponent) if trace.actual else as_real(value))
        result, adds = stored(value, read(tensor, positions), tensor.element, f"this view of {self.memory.name}")
        placing = frozenset().union(*(position.free for position in positions))
        turning = {trace.loop.axis} if trace.loop and len(trace.kernels) in trace.loop.kernels else set()
        insist(
            adds or result.free <= placing | turning, "each element needs one value: fold other axes with Sum or Max"
        )
        axes = tuple(index for index in trace.extents if index in (placing | result.free) - turning)
        trace.kernels.append(Kernel(axes, tensor, positions, result))

"""What every way of running a kernel shares: where its operands are, and how the cores get at them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from edgewright.describe.units import CORES
from edgewright.ir.kernel import Kernel
from edgewright.ir.scalar import Expr, reduce_axes
from edgewright.ir.tensors import index_of, read
from edgewright.ir.traverse import Linear, live_reads, reads, reductions, rewrite, stored_constants
from edgewright.matching.places import Places
from edgewright.matching.refusal import Refused
from edgewright.system.cores import CoreModel, rereads
from edgewright.system.hardware import Hardware
from edgewright.system.nests import Nest
from edgewright.system.sketches import Footprint, Sketch

_MAX_COPIED_READS = 8
_SLOW_SHARE = 0.4  # of a core's cycles, about this many are loads


@dataclass(frozen=True)
class Surroundings:
    """The cores work in `near`, constants lie in `store`, and each core may have `scratch` bytes to itself."""

    hardware: Hardware
    places: Places
    near: str
    store: str
    scratch: int

    def _seat(self, home: str, outwards: bool = False) -> str:
        """Where the cores use something: near them, if a unit will carry it or they cannot see its home."""
        carried = self.hardware.route(*((self.near, home) if outwards else (home, self.near)), by_cores=False)
        return self.near if carried is not None or self.hardware.is_private(home) else home

    def _read_seat(self, kernel: Kernel, access: Expr) -> str:
        home = self.places.memory(access.attr)
        reread = access.attr.name == kernel.output.name
        stays = reread or len(live_reads(kernel.value, *kernel.index)) > _MAX_COPIED_READS
        return self._visible(home) if stays else self._seat(home)

    def _result_seat(self, kernel: Kernel) -> str:
        home, place = self.places.memory(kernel.output), Linear.of(kernel.output.offset(kernel.index))
        steps = [place.stride(index) for index in kernel.axes]
        regular = place.expr.plain and all(steps) and (1 in steps or not steps or self.hardware.is_private(home))
        return self._seat(home, outwards=True) if regular and not rereads(kernel) else self._visible(home)

    def _visible(self, memory: str) -> str:
        if self.hardware.is_private(memory):
            raise Refused(f"it cannot be cut into tiles, and the cores cannot see {memory}")
        return memory

    def fetch(self, nest: Nest, access: Expr, inner: Collection[Expr], at: int) -> Expr:
        return nest.bring(access, inner, self._seat(self.places.memory(access.attr)), at)

    def sketch_fetch(self, sketch: Sketch, access: Expr, axes: Sequence[Expr], at: int) -> None:
        home = self.places.memory(access.attr)
        sketch.bring(Footprint.of_read(access, axes), self.hardware.require_route(home, self._seat(home)), at)

    def run(self, nest: Nest, kernel: Kernel, at: int, given: Mapping[Expr, Expr] = {}) -> None:
        """Add the stages by which the cores do a kernel. `given` has tiles that earlier stages left for it."""
        tiling = nest.tiling
        axes = tuple(tiling.inner[index] for index in kernel.axes if tiling.inner[index].extent > 1)
        inner = {*axes, *(index for found in reductions(kernel.value) for index in reduce_axes(found))}

        def local(expr: Expr) -> Expr:
            live = expr.op == "read" and expr.attr.data is None
            return nest.bring(expr, inner, self._read_seat(kernel, expr), at) if live else expr

        tile = kernel.mapped(lambda e: rewrite(tiling.apply(e), lambda p: p if p.constant else given.get(p), local))
        result = nest.send(read(kernel.output, tile.index), axes, self._result_seat(kernel), at)
        own = tuple(pin for pin in kernel.pins if pin[0] in ("method", "layout", "block"))
        task = Kernel(axes, result.attr, index_of(result), tile.value, pins=own)
        nest.add(nest.on_cores(task, self._seat(self.store), at, (self.near, self.scratch)), at)

    def sketch_run(self, sketch: Sketch, kernel: Kernel, at: int) -> None:
        seats = [self._seat(self.store)]
        for access in live_reads(kernel.value, *kernel.index):
            seats.append(self._read_seat(kernel, access))
            sketch.bring(
                Footprint.of_read(access, kernel.axes),
                self.hardware.require_route(self.places.memory(access.attr), seats[-1]),
                at,
            )
        tables = [Footprint((), a.attr.nbytes) for a in reads(kernel.value) if a.attr.data and not a.constant]
        bundles: dict[object, Footprint] = {}
        for part in (*map(Footprint.of_constant, stored_constants(kernel.value)), *tables):
            tiled = tuple(index for index in kernel.axes if index in part.axes)
            each = part.bytes(dict.fromkeys(tiled, 1)) + (bundles[tiled].element_bytes if tiled in bundles else 0)
            bundles[tiled] = Footprint.over(tiled, each)
        for footprint in bundles.values():
            sketch.bring(footprint, self.hardware.require_route(self.store, seats[0]), at, constant=True)
        written = Footprint.of_read(read(kernel.output, kernel.index), kernel.axes)
        sketch.send(
            written, self.hardware.require_route(self._result_seat(kernel), self.places.memory(kernel.output)), at
        )
        model, chip = CoreModel(kernel, self.hardware), self.hardware.chip
        if model.stages_input:
            sketch.hold(Footprint((), self.scratch * len(chip.cores)), self.near, 0)
        slowing = 1 + _SLOW_SHARE * max(chip.memory(seat).latency for seat in seats)
        sketch.work(at, None, lambda sizes: model.cycles(sizes) * slowing)


@dataclass(frozen=True)
class OnCores:
    kernel: Kernel
    around: Surroundings
    unit, scales = CORES, False

    @property
    def title(self) -> str:
        return f"the cores, in {self.around.near}"

    @cached_property
    def least_steps(self) -> dict[Expr, int]:
        """A kernel that reads its own result is one tile, as tiles may overlap."""
        return {index: index.extent for index in self.kernel.axes} if rereads(self.kernel) else {}

    @property
    def steps(self) -> dict[Expr, int]:
        return dict.fromkeys(self.kernel.axes[-1:], 4) | self.least_steps

    def sketch(self, sketch: Sketch) -> None:
        self.around.sketch_run(sketch, self.kernel, 0)

    def build(self, nest: Nest) -> None:
        self.around.run(nest, self.kernel, 0)

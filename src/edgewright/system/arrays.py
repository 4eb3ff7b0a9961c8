"""A kernel on a reconfigurable array: the cores pad its input, and the array folds it and does the rest."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from edgewright.analysis.ranges import points
from edgewright.describe.fabric import POINTERS, Fabric
from edgewright.fabrics.configurations import Configuration, configured
from edgewright.ir.elements import i32
from edgewright.ir.evaluate import evaluate
from edgewright.ir.kernel import Kernel, assign, grid
from edgewright.ir.loops import Launch
from edgewright.ir.pins import Pins
from edgewright.ir.scalar import ONE, ZERO, Expr, lift, reduce_axes, var
from edgewright.ir.tensors import Tensor, guard_of, index_of, outside_of, read
from edgewright.ir.traverse import Linear, live_reads, reductions, rewrite, stored_constants, substitute
from edgewright.mapping.products import Products
from edgewright.matching.places import Constant
from edgewright.matching.refusal import Refused
from edgewright.system.cores import rereads
from edgewright.system.nests import Nest
from edgewright.system.reasons import Reasons
from edgewright.system.sketches import Footprint, Sketch
from edgewright.system.stages import Stage
from edgewright.system.tiling import is_padded
from edgewright.system.ways import Surroundings

_PAD, _RUN = 0, 1
_LEAST_POINTS = 32  # fewer cannot pay for a configuration
_LAUNCH_CYCLES, _PADDING_CYCLES = 150, 3  # about; the second for each byte


def _unmasked(access: Expr, inner: set[Expr], name: str) -> tuple[Kernel, Expr]:
    """A copy of what a tile reads, with its padding; and the same read from that."""
    lines = [Linear.of(position) for position in index_of(access)]
    reaches = [line.part(lambda term: not term.free.isdisjoint(inner)) for line in lines]
    if not is_padded(access) or not all(reach.affine for reach in reaches):
        raise Refused("its loads cannot be masked")
    copy = Tensor(name, tuple(reach.expr.hi - reach.expr.lo + 1 for reach in reaches), access.attr.element)
    starts = (
        line.part((line.terms.keys() - r.terms.keys()).__contains__, line.offset).expr + r.expr.lo
        for line, r in zip(lines, reaches)
    )
    axes = grid(copy.shape, "u")
    value = access.attr.get(*(start + index for start, index in zip(starts, axes)), outside=outside_of(access))
    return assign(axes, copy, axes, value), read(copy, [reach.expr - reach.expr.lo for reach in reaches])


@dataclass(frozen=True)
class OnFabric:
    """Without `finishes`, it leaves its sums to the cores."""

    kernel: Kernel
    fabric: Fabric
    around: Surroundings
    finishes: bool
    scales = False

    @property
    def unit(self) -> str:
        return self.fabric.name

    @cached_property
    def _split(self) -> tuple[Expr | None, Expr, Expr]:
        """The reduction, and the kernel's value in terms of a stand-in for that."""
        if not (found := reductions(self.kernel.value)):
            return None, ZERO, self.kernel.value
        products = Products.of(found[0])
        whole = found[0] if products is None else products.with_input(products.access, 0)
        (folded,) = reductions(whole)
        given = var("given", folded.kind)
        return folded, given, substitute(self.kernel.value, {found[0]: substitute(whole, {folded: given})})

    def _inner(self, axes: tuple[Expr, ...]) -> set[Expr]:
        return {*axes, *(() if self._split[0] is None else reduce_axes(self._split[0]))}

    @cached_property
    def trials(self) -> list[Configuration]:
        """Of the whole kernel, as if its operands were in place."""
        (folded, given, rest), kernel, found = self._split, self.kernel, []
        sums = read(Tensor("sums", tuple(a.extent for a in kernel.axes), i32, limits=(given.lo, given.hi)), kernel.axes)
        if folded is not None:
            masked = [access for access in live_reads(folded) if guard_of(access) is not ONE]
            copies = {a: _unmasked(a, self._inner(kernel.axes), f"padded{n}")[1] for n, a in enumerate(masked)}
            found.append(
                configured(self.fabric, Kernel(kernel.axes, sums.attr, index_of(sums), substitute(folded, copies)))
            )
        if self.finishes:
            found.append(
                configured(
                    self.fabric, replace(kernel, value=rest if folded is None else substitute(rest, {given: sums}))
                )
            )
        return found

    @property
    def title(self) -> str:
        parts = [trial.summary for trial in self.trials] + ["the cores"] * (not self.finishes)
        return f"{self.unit}: {'; then '.join(parts)}"

    @cached_property
    def steps(self) -> dict[Expr, int]:
        return {a: math.lcm(*(trial.body.factors.get(a, 1) for trial in self.trials)) for a in self.kernel.axes}

    @property
    def least_steps(self) -> dict[Expr, int]:
        return {}

    def sketch(self, sketch: Sketch) -> None:
        around, kernel, (folded, _, rest), memory = self.around, self.kernel, self._split, self.fabric.memory.name
        hardware, own = around.hardware, [*[folded] * (folded is not None), *[rest] * self.finishes]
        rate = sum(trial.body.cycles(trial.schedule.interval) for trial in self.trials) / kernel.points
        fixed = _LAUNCH_CYCLES * len(self.trials)
        sketch.work(
            _RUN,
            (self.unit, "main"),
            lambda sizes: fixed + rate * math.prod(sizes.get(a, a.extent) for a in kernel.axes),
        )
        for access in live_reads(*own):  # type: ignore[arg-type]
            footprint = Footprint.of_read(access, kernel.axes)
            if guard_of(access) is ONE:
                sketch.bring(footprint, hardware.require_route(around.places.memory(access.attr), memory), _RUN)
                continue
            around.sketch_fetch(sketch, access, kernel.axes, _PAD)
            sketch.hold(replace(footprint, element_bytes=footprint.element_bytes * 1.5), memory, 1)
            sketch.work(_PAD, None, lambda sizes, copied=footprint: _PADDING_CYCLES * copied.bytes(sizes))  # type: ignore[misc]
        for constant in stored_constants(*own):  # type: ignore[arg-type]
            sketch.bring(Footprint.of_constant(constant), hardware.require_route(around.store, memory), _RUN, True)
        if folded is not None:
            sketch.hold(Footprint.over(kernel.axes, 4), memory, int(not self.finishes))
        if self.finishes:
            written = Footprint.of_read(read(kernel.output, kernel.index), kernel.axes)
            sketch.send(written, hardware.require_route(memory, around.places.memory(kernel.output)), _RUN)
        else:
            around.sketch_run(sketch, replace(kernel, value=rest), _RUN + 1)

    def _local(self, nest: Nest, value: Expr, inner: set[Expr], given: dict[Expr, Expr]) -> Expr:
        memory = self.fabric.memory.name

        def brought(expr: Expr) -> Expr:
            if expr.op != "read" or expr.attr.data is not None:
                return expr
            if guard_of(expr) is ONE:
                return nest.bring(expr, inner, memory, _RUN)
            padding, taken = _unmasked(self.around.fetch(nest, expr, inner, _PAD), inner, "")
            copy = nest.buffer("padded", padding.output, memory, expr.free, 1)
            nest.add(nest.on_cores(replace(padding, output=copy), self.around.near, _PAD), _PAD, expr.free)
            return read(copy, index_of(taken))

        return rewrite(nest.tiling.apply(value), lambda part: part if part.constant else given.get(part), brought)

    def _launch(self, nest: Nest, kernel: Kernel, like: Configuration) -> None:
        found = configured(self.fabric, kernel, {index.name: n for index, n in like.body.factors.items()})
        memory, (job,), words = self.fabric.memory.name, self.fabric.jobs, found.words.view(np.uint8)
        program = Constant(nest.places.new("program", memory), memory, words.size, (), lambda *_: words)
        tables = Constant(
            nest.places.new("tables", memory),
            memory,
            found.table_bytes,
            found.outer_axes,
            lambda axes, _: found.tables(axes),
        )
        nest.want([program, *[tables] * bool(tables.size)], _RUN)
        pointers = [nest.places.address((tables if tables.size else program).tensor)]
        pointers += [nest.places.address(tensor) + origin for tensor, origin in found.origins]
        counts = (
            points(found.body.loops),
            found.body.period,
            found.words.size,
            found.schedule.length,
            found.schedule.interval,
        )
        fields = (
            nest.places.address(program.tensor),
            *map(lift, counts),
            *pointers,
            *[ZERO] * (POINTERS - len(pointers)),
        )
        cycles = float(evaluate(substitute(job.cycles, dict(zip(map(job.value_of, job.fields), fields))), []))
        launch = Launch(self.unit, job.name, fields)
        nest.add(
            Stage((self.unit, job.lane), nest.hardware.issue_cycles(job), cycles, found.femtojoules, (launch,)), _RUN
        )

    def build(self, nest: Nest) -> None:
        (folded, given, rest), kernel, tiling, memory = self._split, self.kernel, nest.tiling, self.fabric.memory.name
        axes = tuple(tiling.inner[index] for index in kernel.axes if tiling.inner[index].extent > 1)
        sums: dict[Expr, Expr] = {}
        if folded is not None:
            like = Tensor("", tuple(index.extent for index in axes) or (1,), i32, limits=(given.lo, given.hi))
            sums[given] = read(nest.buffer("sums", like, memory, tiling.counters, int(not self.finishes)), axes or [0])
            value = self._local(nest, folded, self._inner(axes), {})
            self._launch(nest, Kernel(axes, sums[given].attr, index_of(sums[given]), value), self.trials[0])
        if not self.finishes:
            self.around.run(nest, replace(kernel, value=rest, pins=()), _RUN + 1, sums)
            return
        value = self._local(nest, rest, set(axes), sums)
        result = nest.send(tiling.apply(read(kernel.output, kernel.index)), axes, memory, _RUN)
        self._launch(nest, Kernel(axes, result.attr, index_of(result), value), self.trials[-1])


def on_fabrics(kernel: Kernel, around: Surroundings, reasons: Reasons) -> Iterator[OnFabric]:
    """Of a reduction, both with the rest of the kernel and without."""
    found = reductions(kernel.value)
    work = kernel.points * points([index for reduction in found for index in reduce_axes(reduction)])
    for fabric in (unit for unit in around.hardware.chip.units if isinstance(unit, Fabric)):
        for finishes in (True, False)[: 1 + bool(found)]:
            try:
                if work < _LEAST_POINTS and Pins.of(kernel.pins).unit != fabric.name:
                    raise Refused("the layer is too small to pay for a configuration")
                if rereads(kernel) or len(found) > 1 or any(reduction.real for reduction in found):
                    raise Refused("its loops fold one integer, and never read their own results")
                if (way := OnFabric(kernel, fabric, around, finishes)).trials:
                    yield way
            except Refused as refusal:
                reasons.lost[fabric.name] = str(refusal)

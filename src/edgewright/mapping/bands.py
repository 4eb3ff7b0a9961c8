"""A run of layers computed depth first, a band of rows at a time, with only line buffers between them.

A line buffer holds the rows that later layers still need, with their padding in place, and moves up before each turn.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from edgewright.ir import nn
from edgewright.ir.kernel import Kernel, Statement, Steps, assign, compute, grid
from edgewright.ir.layers import LayerOp, root_of
from edgewright.ir.scalar import Expr, axis, equal, where
from edgewright.ir.tensors import Tensor, guard_of, index_of, outside_of, read
from edgewright.ir.traverse import rewrite
from edgewright.mapping.rows import Rows, Window, row_dimension
from edgewright.schedule.flatten import restrict

_MOST_DELAY = 8  # bands by which a result may wait for the input that it replaces


@dataclass(eq=False)
class Stage:
    """A layer that has `pace` turns to each of the last layer's. In turn t it computes `rate` rows, up to
    t * rate + end, and its buffer begins at row t * rate + kept.
    """

    rows: Rows
    rate: int
    pace: int
    end: int
    kept: int
    readers: list[Window]

    @property
    def height(self) -> int:
        return self.rows.row.extent

    @property
    def granule(self) -> int:
        """The rows that one kernel computes."""
        return math.gcd(self.rate, self.height)

    @property
    def margins(self) -> list[tuple[int, int]]:
        """The padding before and after each dimension of a row."""
        output = self.rows.kernel.output
        sizes = enumerate(output.shape[row_dimension(output) + 1 :])
        spans = [window.spans for window in self.readers]
        return [(max(0, *(-s[n][0] for s in spans)), max(0, *(s[n][1] + 1 - size for s in spans))) for n, size in sizes]

    @property
    def fill(self) -> Expr | None:
        return next((window.fill for window in self.readers if window.fill is not None), None)

    def buffer(self, number: int) -> Tensor:
        output = self.rows.kernel.output
        sizes = (size + sum(margin) for size, margin in zip(output.shape[row_dimension(output) + 1 :], self.margins))
        return Tensor(f"lines{number}", (self.end - self.kept, *sizes), output.element)


@dataclass(frozen=True)
class Band:
    """With `replaced`, the result waits `delay` rows in a buffer too, and then takes that input's place."""

    stages: tuple[Stage, ...]
    replaced: SSAValue | None = None
    delay: int = 0

    @property
    def buffered(self) -> Sequence[Stage]:
        return self.stages if self.replaced is not None else self.stages[:-1]

    @property
    def buffer_bytes(self) -> int:
        return sum(-(-stage.buffer(0).nbytes // 8) * 8 for stage in self.buffered)

    @property
    def moved_bytes(self) -> int:
        """In all: up the buffers, and out of the last."""
        kept = sum(s.buffer(0).nbytes * (1 - s.rate / (s.end - s.kept)) * s.pace for s in self.buffered)
        return round(kept * len(self.times)) + self.stages[-1].rows.kernel.output.nbytes * (self.replaced is not None)

    @property
    def times(self) -> range:
        """The last layer's turns. In those before zero, the earlier layers get ahead."""
        first = min((-stage.end // stage.rate + 1) // stage.pace for stage in self.stages)
        return range(first, -(-self.stages[-1].height // self.stages[-1].rate))

    @property
    def inputs(self) -> list[SSAValue]:
        own = {stage.rows.layer.result for stage in self.stages}
        return list(dict.fromkeys(v for stage in self.stages for v in stage.rows.layer.inputs if v not in own))


def band_of(run: Sequence[Rows], rate: int, replaced: SSAValue | None = None) -> Band | None:
    """Each layer computes `rate` rows a turn. None if the layers do not form such a run."""
    for delay in range(0, (_MOST_DELAY if replaced is not None else 0) * rate + 1, rate):
        if (stages := _stages(run, rate, delay)) is None:
            return None
        band = Band(stages, replaced, delay)
        if replaced is None or _spares_input(band):
            return band
    return None


def _stages(run: Sequence[Rows], rate: int, delay: int) -> tuple[Stage, ...] | None:
    output = run[-1].kernel.output
    whole = Window(1, 0, delay, tuple((0, size - 1) for size in output.shape[row_dimension(output) + 1 :]), None)
    stages: dict[Operation, Stage] = {run[-1].layer: Stage(run[-1], rate, 1, rate + delay, 0, [whole])}
    for rows in reversed(run[:-1]):
        uses = [(stages[use.operation], use.index) for use in rows.layer.result.uses if use.operation in stages]
        inside = uses and len(uses) == len(list(rows.layer.result.uses))
        if not inside or any(stage.rows.windows[index] is None for stage, index in uses):
            return None
        readers = [(stage, window) for stage, index in uses for window in stage.rows.windows[index] or ()]
        paces = {stage.pace * window.stride for stage, window in readers}
        if len(paces) > 1 or len({window.fill for _, window in readers} - {None}) > 1:
            return None
        # A reader's turn comes with the last of several of this layer's, each of which has moved it on.
        ahead = [(stage, window, (window.stride - 1) * rate) for stage, window in readers]
        end = max((stage.end - 1) * window.stride + window.last + 1 - lead for stage, window, lead in ahead)
        end += -end % math.gcd(rate, rows.row.extent)
        kept = min(end - rate, *((stage.end - rate) * w.stride + w.first - lead for stage, w, lead in ahead))
        stages[rows.layer] = Stage(rows, rate, paces.pop(), end, kept, [window for _, window in readers])
    return tuple(reversed(stages.values()))


def _spares_input(band: Band) -> bool:
    """Whether no row of the result is stored over bytes of the input that a later band reads."""
    last = band.stages[-1]
    for stage in band.stages:
        for value, windows in zip(stage.rows.layer.inputs, stage.rows.windows):
            if root_of(value) is not band.replaced:
                continue
            tensor = nn.operand_of(value).tensor
            if windows is None:
                return False
            row_bytes = tensor.nbytes // tensor.shape[row_dimension(tensor)]
            for time in range(band.times.stop):
                row = max(((time + 1) * stage.pace - 1) * stage.rate + stage.end, 0)
                needed = min(row * window.stride + window.first for window in windows) * row_bytes
                if row < stage.height and (time + 1) * last.rate * last.rows.row_bytes > needed:
                    return False
    return True


def stage_kernel(band: Band, stage: Stage, time: Expr) -> tuple[Expr, Kernel]:
    """The axis of its granules, and the kernel that computes one of them in its turn `time`."""
    rows, inputs = stage.rows, band.inputs
    sources: dict[SSAValue, tuple[int, Stage]] = {s.rows.layer.result: (n, s) for n, s in enumerate(band.stages)}
    operands = {nn.input_name(position): value for position, value in enumerate(rows.layer.inputs)}

    def in_buffer(number: int, owner: Stage, index: Sequence[Expr]) -> tuple[Tensor, tuple[Expr, ...]]:
        row, *later = index[row_dimension(owner.rows.kernel.output) :]
        places = (at + before for at, (before, _) in zip(later, owner.margins))
        turn = (time + 1) * (owner.pace // stage.pace) - 1
        return owner.buffer(number), (row - (turn * owner.rate + owner.kept), *places)

    def moved(expr: Expr) -> Expr:
        if expr.op != "read" or expr.attr.data is not None:
            return expr
        if (value := operands[expr.attr.name]) in sources:
            return read(*in_buffer(*sources[value], index_of(expr)))
        tensor = replace(expr.attr, name=nn.input_name(inputs.index(value)))
        return read(tensor, index_of(expr), guard_of(expr), outside_of(expr))

    kernel = rows.kernel.mapped(lambda expr: rewrite(expr, after=moved))
    if stage in band.buffered:
        output, index = in_buffer(*sources[rows.layer.result], kernel.index)
        kernel = replace(kernel, output=output, index=index)
    granules, inner = axis("granule", stage.height // stage.granule), axis(rows.row.name, stage.granule)
    return granules, restrict(kernel, {rows.row: ((inner,), granules * stage.granule + inner)})


def _turn(band: Band, number: int, time: Expr) -> Iterator[Statement]:
    stage = band.stages[number]
    lines, rate, length = stage.buffer(number), stage.rate, stage.end - stage.kept
    width = lines.size // length
    for top in range(0, length - rate if stage in band.buffered else 0, rate):
        place = axis("place", min(rate, length - rate - top) * width)
        yield assign([place], lines.flat, [place + top * width], lines.flat[place + (top + rate) * width])
    granules, kernel = stage_kernel(band, stage, time)
    count, first = rate // stage.granule, time * rate + (stage.end - rate)
    yield Steps(granules, (kernel,), start=time * count + (stage.end - rate) // stage.granule, count=count)
    if stage.fill is not None and first.hi + rate > stage.height:
        past, rest = axis("past", first.hi + rate - stage.height), grid(lines.shape[1:])
        filling = assign(rest, lines, (past + stage.height - (time * rate + stage.kept), *rest), stage.fill)
        yield Steps(past, (filling,), start=first - stage.height, count=rate)
    if stage is band.stages[-1] and band.replaced is not None:
        place = axis("place", stage.granule * width)
        copy = assign(
            [place],
            stage.rows.kernel.output.flat,
            [granules * place.extent + place],
            lines.flat[(granules - time * count) * place.extent + place],
        )
        yield Steps(granules, (copy,), start=time * count, count=count)


def _turns(band: Band) -> Steps:
    """Each layer's turns are spread evenly over the ticks, and all coincide in the tick of the last layer's."""
    ticks = math.lcm(*(stage.pace for stage in band.stages))
    tick, body = axis("tick", len(band.times) * ticks), list[Statement]()
    for number, stage in enumerate(band.stages):
        period = ticks // stage.pace
        turn = tick if period == 1 else axis("turn", len(band.times) * stage.pace)
        own = tuple(_turn(band, number, turn + band.times.start * stage.pace))
        due = where(equal(tick % period, period - 1), tick // period, -1)
        body += own if period == 1 else [Steps(turn, own, start=due, count=1)]
    return Steps(tick, tuple(body))


def fuse(band: Band) -> None:
    """Replace its layers by one."""
    parts = [stage.rows.layer for stage in band.stages]
    padded = [(stage.buffer(n).flat, stage.fill) for n, stage in enumerate(band.buffered) if stage.fill is not None]
    body = [compute(lines, lambda _, fill=fill: fill) for lines, fill in padded]
    fused = LayerOp.of(band.inputs, parts[-1].result.type, [*body, _turns(band)])
    rate = band.stages[-1].rate
    told = f"{len(parts)} layer(s) depth first, {rate} row(s) at a time, in {band.buffer_bytes:,} bytes of line buffers"
    fused.record(
        operator=parts[0].fact("operator", ""),
        sources=tuple(dict.fromkeys(source for part in parts for source in nn.sources_of(part))),
        macs=sum(part.fact("macs", 0) for part in parts),
        overwritable=[n for n, value in enumerate(band.inputs) if root_of(value) is band.replaced],
        line_bytes=band.buffer_bytes,
        chosen=[told + ", over its input" * (band.replaced is not None)],
    )
    for kind in nn.DECISIONS:
        nn.tell(fused, kind, [line for part in parts for line in nn.told(part, kind)])
    Rewriter.replace_op(parts[-1], fused)
    for part in reversed(parts[:-1]):
        Rewriter.erase_op(part)

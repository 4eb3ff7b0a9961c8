"""A kernel as a configuration: unrolled as far as pays, scheduled, and encoded with the tables that it reads."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edgewright.analysis.ranges import points
from edgewright.describe.fabric import FIRST_OPERATION, LOOPS, MOST_STREAMS, POINTERS, Fabric
from edgewright.fabrics.dataflow import CARRIED, CONSTANT, Code, Dataflow, Stream
from edgewright.fabrics.operations import uses_of
from edgewright.fabrics.scheduling import OUTPUT, Schedule, Spot, Step, least_interval, schedule
from edgewright.ir.elements import Array, i8, i32
from edgewright.ir.evaluate import evaluate
from edgewright.ir.expand import expand
from edgewright.ir.kernel import Kernel, flat_index
from edgewright.ir.scalar import Expr, axis, reduce_axes, reduce_terms, var, wrap
from edgewright.ir.tensors import Tensor, read
from edgewright.ir.traverse import Linear, holds_data, rewrite, substitute, total
from edgewright.mapping.products import Products
from edgewright.matching.equations import free_axes
from edgewright.matching.refusal import Refused

_FACTORS, _MOST_COPIES, _MOST_TRIED = (1, 2, 3, 4), 8, 3
_OWN_OUTPUT, _FIRST_LINK, _FIRST_REGISTER, _NOTHING = 1, 2, 16, 31  # as in simulator/fabric.h


def _spelled(root: Expr) -> Expr:
    """Constants stay whole, to be worked out now."""
    parts: dict[Expr, Expr] = {}

    def hidden(expr: Expr) -> Expr | None:
        if holds_data(expr):
            parts[stand_in := var(f"constant {len(parts)}", expr.kind)] = expr
            return stand_in
        return None

    return substitute(expand(rewrite(root, hidden)), parts)


@dataclass(frozen=True)
class Body:
    """The kernel's value is free of reductions, or is one. Each iteration does `factors` points along each axis."""

    fabric: Fabric
    kernel: Kernel
    factors: Mapping[Expr, int]

    @cached_property
    def _dot(self) -> tuple[str, Expr] | None:
        """The operation that takes four products at once, and the axis along which those lie side by side."""
        products = Products.of(self.kernel.value) if self.kernel.value.op == "reduce" else None
        if products is None or products.offset or not products.weight.fits(i8) or products.access.real:
            return None
        name, offset = (
            f"dot {products.access.attr.element}",
            Linear.of(products.access.attr.offset(products.access.args[2:])),
        )
        along = next((index for index in products.axes if offset.stride(index) == 1 and index.extent % 4 == 0), None)
        return (name, along) if along is not None and name in uses_of(self.fabric) else None

    @cached_property
    def _inner(self) -> dict[Expr, Expr]:
        summed = reduce_axes(self.kernel.value) if self.kernel.value.op == "reduce" else ()
        factors = {**self.factors, **({self._dot[1]: 4} if self._dot else {})}
        return {
            index: axis(index.name, index.extent // factors.get(index, 1)) for index in (*self.kernel.axes, *summed)
        }

    @property
    def loops(self) -> list[Expr]:
        return [index for index in self._inner.values() if index.extent > 1]

    @property
    def period(self) -> int:
        return points([inner for index, inner in self._inner.items() if index not in self.kernel.axes])

    @cached_property
    def flow(self) -> Dataflow:
        flow, kernel = Dataflow(self.fabric, self.loops), self.kernel
        value = kernel.value if kernel.value.op != "reduce" else reduce_terms(kernel.value)[0]
        for corner in itertools.product(*map(range, self.factors.values())):
            moved = {a: self._inner[a] * n + at for (a, n), at in zip(self.factors.items(), corner)}
            if self._dot:
                result = self._dotted(flow, moved, *self._dot)
            else:
                own = _spelled(substitute(value, moved))
                result = flow.folded(kernel.value, own) if kernel.value.op == "reduce" else flow.value(own)  # type: ignore[assignment]
            flow.store(substitute(read(kernel.output, kernel.index), moved), result)
        tensors = {stream.over for stream in flow.streams if isinstance(stream.over, Tensor) and not stream.over.data}
        if len(flow.streams) > MOST_STREAMS or len(tensors) >= POINTERS:
            raise Refused(f"it has {MOST_STREAMS} streams, over {POINTERS - 1} tensors")
        return flow

    def _dotted(self, flow: Dataflow, moved: Mapping[Expr, Expr], name: str, along: Expr) -> int:
        products = Products.of(self.kernel.value)
        assert products is not None
        fours = [{**moved, along: self._inner[along] * 4 + byte} for byte in range(4)]
        inputs, further = flow.stream_of(substitute(products.access, fours[0]), i32)
        if further.op != "const":
            raise Refused("the layer's input is not read in even steps")
        word = total((substitute(products.weight, four) & 255) << 8 * byte for byte, four in enumerate(fours))
        return flow.dotted(name, inputs, Stream(wrap(i32, word), i32))

    def cycles(self, interval: int) -> int:
        return points(self.loops) * interval


class Configuration:
    def __init__(self, body: Body, found: Schedule) -> None:
        self.body, self.schedule, self.flow, self.fabric = body, found, body.flow, body.fabric
        live = (stream.over for stream in self.flow.streams if isinstance(stream.over, Tensor) and not stream.over.data)
        self.tensors = list(dict.fromkeys(live))  # their pointers come after that of the tables
        self._starts: dict[Tensor | Expr, int] = {}
        self.table_bytes = 0
        for stream in (stream for stream in self.flow.streams if stream.over not in self.tensors):
            if self._starts.setdefault(stream.over, self.table_bytes) == self.table_bytes:
                self.table_bytes += -(-points(self._table(stream)[1]) * stream.element.bits // 32) * 4
        self.origins, self._offsets = self._walks()
        self.counts, self._strides = self._merged()

    def _table(self, stream: Stream) -> tuple[Expr, list[Expr]]:
        """Its values, over the axes that it is laid out by."""
        if isinstance(stream.over, Tensor):
            return stream.over[entry := axis("entry", stream.over.size)], [entry]
        return stream.over, [index for index in self.body.loops if index in stream.over.free]

    @property
    def outer_axes(self) -> tuple[Expr, ...]:
        """Those of the driver's loops with which the tables change."""
        return tuple(
            a for a in free_axes(*(t for t in self._starts if isinstance(t, Expr))) if a not in self.body.loops
        )

    def tables(self, outer: Sequence[Expr]) -> Array:
        block = np.zeros((*(index.extent for index in outer), self.table_bytes), np.uint8)
        for stream in (stream for stream in self.flow.streams if stream.over in self._starts):
            value, axes = self._table(stream)
            stored = evaluate(value, [*outer, *axes]).astype(stream.element.dtype.newbyteorder("<"))
            row = np.ascontiguousarray(stored.reshape(*block.shape[:-1], -1)).view(np.uint8)
            block[..., self._starts[stream.over] :][..., : row.shape[-1]] = row
        return block

    def _walks(self) -> tuple[list[tuple[Tensor, Expr]], list[tuple[int, Linear]]]:
        """Where each pointer but the first points, and each stream's pointer and offset from that."""
        origins, offsets = list[tuple[Tensor, Expr]](), []
        for stream in self.flow.streams:
            linear = Linear.of(stream.offset)
            outer = linear.part(lambda term: term not in self.body.loops)
            if isinstance(stream.over, Expr):
                offsets.append(
                    (
                        0,
                        Linear.of(
                            flat_index(self._table(stream)[1]) * (stream.element.bits // 8) + self._starts[stream.over]
                        ),
                    )
                )
            elif stream.over.data and outer.terms:
                raise Refused("a table's place moves with the tile")
            elif stream.over.data:
                offsets.append((0, Linear(linear.terms, linear.offset + self._starts[stream.over])))
            else:
                origins += [(stream.over, outer.expr)] * ((stream.over, outer.expr) not in origins)
                own = linear.part(lambda term: term in self.body.loops, linear.offset)
                offsets.append((1 + origins.index((stream.over, outer.expr)), own))
        if len(origins) >= POINTERS:
            raise Refused(f"it has {POINTERS - 1} pointers to tensors")
        return origins, offsets

    def _merged(self) -> tuple[list[int], list[list[int]]]:
        """The loops' counts, and each one's stride in each stream."""
        counts, strides = list[int](), list[list[int]]()
        for index in self.body.loops:
            own = [offset.terms.get(index, 0) for _, offset in self._offsets]
            if strides and strides[-1] == [stride * index.extent for stride in own]:
                counts[-1], strides[-1] = counts[-1] * index.extent, own
            else:
                counts, strides = [*counts, index.extent], [*strides, own]
        if (spare := LOOPS - len(counts)) < 0:
            raise Refused(f"its streams follow {LOOPS} loops, and the layer has {len(counts)}")
        return [1] * spare + counts, [[0] * len(self._offsets)] * spare + strides

    def _source(self, source: Spot | int, cell: int) -> int:
        if isinstance(source, int):
            return 0 if source == CONSTANT else _NOTHING
        other, place = source
        if other == cell:
            return _OWN_OUTPUT if place == OUTPUT else _FIRST_REGISTER + place - 1
        links = range(len(self.fabric.links))
        return _FIRST_LINK + next(link for link in links if self.fabric.source_of(cell, link) == other)

    def _word(self, step: Step, cycle: int, cell: int) -> tuple[int, int]:
        node, sources = self.flow.nodes[step.node], [self._source(source, cell) for source in step.sources]
        operands = sum(source << 6 + 5 * n for n, source in enumerate([*sources, _NOTHING, _NOTHING][:3]))
        word = (Code.MOVE if step.moves else node.code) | operands | step.register << 21 | step.output << 25
        restarts = CARRIED in node.operands and not step.moves
        return word | cycle // self.schedule.interval << 26 | restarts << 31, self.flow.constants[step.node] * (
            not step.moves
        )

    @cached_property
    def words(self) -> Array:
        contexts = np.zeros((self.schedule.interval, self.fabric.rows * self.fabric.columns, 2), np.int64)
        for (cycle, cell), step in self.schedule.steps.items():
            contexts[cycle % self.schedule.interval, cell] = self._word(step, cycle, cell)
        streams = [
            [pointer, own.offset, *(row[n] for row in self._strides)] for n, (pointer, own) in enumerate(self._offsets)
        ]
        return np.concatenate([self.counts, contexts.ravel(), np.ravel(streams)]).astype("<u4")

    @property
    def femtojoules(self) -> float:
        fabric, nodes = self.fabric, self.flow.nodes
        own = sum(fabric.operations[node.code - FIRST_OPERATION].pj for node in nodes if node.code >= FIRST_OPERATION)
        loaded = sum(
            self.flow.streams[n].element.bits / 8 for n, node in zip(self.flow.constants, nodes) if node.uses_memory
        )
        return 1000 * points(self.body.loops) * (own + fabric.pj * len(self.schedule.steps) + loaded * fabric.memory.pj)

    @property
    def summary(self) -> str:
        least, moves = least_interval(self.fabric, self.flow.nodes), len(self.schedule.steps) - len(self.flow.nodes)
        unrolled = " by ".join(f"{n} {index.name}" for index, n in self.body.factors.items())
        work = f"{len(self.flow.nodes)} operations and {moves} moves" + f", for {unrolled}" * bool(unrolled)
        return f"initiation interval {self.schedule.interval} (at least {least}), with {work}"


def _bodies(fabric: Fabric, kernel: Kernel) -> Iterator[Body]:
    """A reduction is unrolled along two axes, so that its copies share loads."""
    for axes in itertools.combinations(kernel.axes, min(1 + (kernel.value.op == "reduce"), len(kernel.axes))):
        for factors in itertools.product(*([n for n in _FACTORS if index.extent % n == 0] for index in axes)):
            if math.prod(factors) <= _MOST_COPIES:
                yield Body(fabric, kernel, {index: n for index, n in zip(axes, factors) if n > 1})


def configured(fabric: Fabric, kernel: Kernel, like: Mapping[str, int] | None = None) -> Configuration:
    """`like` has the factors, by axis, that suited a larger tile of it."""
    plain = Body(fabric, kernel, {})
    if like is not None:
        factors = {a: math.gcd(like.get(a.name, 1), a.extent) for a in kernel.axes}
        bodies = [Body(fabric, kernel, {index: n for index, n in factors.items() if n > 1})]
    else:
        room = max(2 * fabric.rows * fabric.columns // len(plain.flow.nodes), 1)
        distinct = {tuple(body.factors.items()): body for body in _bodies(fabric, kernel)}.values()
        bodies = [body for body in distinct if math.prod(body.factors.values()) <= room]
    bodies.sort(key=lambda body: (body.cycles(least_interval(fabric, body.flow.nodes)), len(body.flow.nodes)))
    best: Configuration | None = None
    for body in [*bodies[:_MOST_TRIED], plain]:
        most = fabric.contexts if best is None else (best.body.cycles(best.schedule.interval) - 1) // body.cycles(1)
        if found := schedule(fabric, tuple(body.flow.nodes), most):
            best = Configuration(body, found)
    if best is None:
        raise Refused(f"no schedule of its {len(plain.flow.nodes)} operations was found in {fabric.contexts} contexts")
    return best

"""The code of one register block: accumulators, the unrolled steps of the reduction, and the epilogue."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edgewright.describe.core import FUSED_LOADS, HARDWARE_LOOPS
from edgewright.ir.elements import Element, i32, to_bytes, u8
from edgewright.ir.expand import expand
from edgewright.ir.kernel import Kernel, axis_names, fresh_name
from edgewright.ir.loops import Code, For, Let, Store, Update
from edgewright.ir.scalar import (
    ONE,
    ZERO,
    Expr,
    Kind,
    apply,
    axis,
    const,
    lane,
    lift,
    reduce_axes,
    reduce_terms,
    var,
    where,
)  # fmt: skip
from edgewright.ir.tensors import Tensor, constant_at, guard_of, place_of, word
from edgewright.ir.traverse import Linear, loads, reads, reductions, rewrite, substitute, total, walk, with_args
from edgewright.schedule.flatten import address
from edgewright.schedule.packing import Packer, from_bytes, map_constants, sub_byte_type
from edgewright.schedule.prices import DEAR
from edgewright.schedule.site import Site
from edgewright.schedule.stalls import in_short_lives, without_stalls
from edgewright.schedule.words import WORD, in_words

_MAX_IMMEDIATE = 2047

_Step = tuple[dict[Expr, Expr], list[Expr]]  # a place in the block, and the terms there


@dataclass(frozen=True)
class Block:
    """A kernel whose row and column have been split into `loops`, and into axes that are spelled out."""

    kernel: Kernel
    loops: tuple[Expr, ...]  # those around the kernel included
    row: Expr
    column: Expr
    lane: Expr
    used: int  # of its lanes
    packed: bool

    @property
    def lanes(self) -> int:
        return self.lane.extent


def _instances(*axes: Expr) -> Iterator[dict[Expr, Expr]]:
    for values in itertools.product(*(range(index.extent) for index in axes)):
        yield dict(zip(axes, map(const, values)))


def _canonical(expr: Expr) -> Expr:
    """One spelling for each address, so that equal loads are seen to be equal."""
    if not _is_load(expr):
        return expr
    offset = address(expr)
    ordered = Linear(dict(sorted(offset.terms.items(), key=lambda term: -abs(term[1]))), offset.offset)
    return with_args(expr, (*expr.args[:-1], ordered.expr))


def _word_of(table: Tensor, offset: Expr, element: Element) -> Expr:
    """Addresses count bytes, so a table of narrower elements is stored as bytes."""
    if element.bits >= 8:
        return word(table, offset, element)
    place, per_byte = Linear.of(offset), 8 // element.bits
    in_bytes = Linear({term: scale // per_byte for term, scale in place.terms.items()}, place.offset // per_byte)
    return word(Tensor.holding(table.name, to_bytes(table.values, element), u8), in_bytes.expr, u8)


def _is_load(expr: Expr) -> bool:
    return expr.op in ("read", "word")


class BlockWriter:
    def __init__(self, block: Block, site: Site, numbers: Iterator[int]) -> None:
        self.block, self.site, self.kernel = block, site, block.kernel
        self.dot = site.repertoire.dots[self.kernel.instruction] if self.kernel.instruction else None
        self.vector = block.lanes > 1 and not block.packed
        self.lane = lane(block.used, block.lanes) if self.vector else ZERO
        # The longer side goes outside, so that only the shorter side's operands stay in registers.
        self.sides = sorted([block.column, block.row], key=lambda side: -side.extent)
        self.part = axis(fresh_name("part", axis_names(self.kernel)), len(self.dot.parts) if self.dot else 1)
        if self.part.extent > 1 or (self.dot and self.dot.depth > 1 and FUSED_LOADS in site.core.features):
            self.sides = [block.row, block.column]  # the weights stay in registers anyway
        elif self.vector and site.core.simulated:
            self.sides = [block.column, block.row]  # a row's operand takes only a scalar register
        self._placed: dict[tuple[object, ...], Expr] = {}
        self._narrow: dict[Expr, bool] = {}
        self.numbers = numbers  # for locals, across the whole layer

    def code(self) -> list[Code]:
        found = reductions(self.kernel.value)
        return self._reducing(found[0]) if found else self._finish(self._parameters(self.kernel.value)[0], None, {})

    def _packer(self, loops: Sequence[Expr] = (), steps: Sequence[Expr] = (), depth: Sequence[Expr] = ()) -> Packer:
        block = self.block
        spelled = [*steps, block.column, block.row, block.lane, *depth]
        return Packer([*block.loops, *loops], spelled, block.lane, block.used)

    def _parameters(self, *values: Expr) -> list[Expr]:
        select = self.site.repertoire.select
        prepared = [expand(select(value)) if self.block.lanes == 1 else expand(value) for value in values]
        return self._packer().pack_all("parameters", prepared, narrow=self.site.prices.flash >= DEAR)

    def _at(self, expr: Expr, instance: Mapping[Expr, Expr]) -> Expr:
        """The expression at one place in the block. Places share most of their parts, so those are remembered."""
        values = {self.block.lane: self.lane, **instance}

        def placed(part: Expr) -> Expr:
            if part in values or not part.args:
                return values.get(part, part)
            own = _is_load(part) and part.args[-1].constant  # it cannot hold a finished sum
            key = (
                part,
                *(pair for pair in values.items() if pair[0] in part.free or (pair[0].op == "var" and not own)),
            )
            if key not in self._placed:
                if part.op == "where" and (case := placed(part.args[0])).op == "const":
                    self._placed[key] = placed(part.args[1 if case.attr else 2])
                else:
                    self._placed[key] = _canonical(with_args(part, tuple(map(placed, part.args))))
            return self._placed[key]

        if expr not in self._narrow:
            self._narrow[expr] = any(access.attr.element.bits < 8 for access in reads(expr))
        return expand(from_bytes(placed(expr))) if self._narrow[expr] else placed(expr)

    def _offset(self, expr: Expr, instance: Mapping[Expr, Expr]) -> Expr:
        return Linear.of(self._at(expr, instance)).expr

    def _selected(self, expr: Expr) -> Expr:
        repertoire = self.site.repertoire
        return in_words(expr, self.kernel.output.element, repertoire) if self.block.packed else repertoire.select(expr)

    def _local(self, stem: str, kind: Kind) -> Expr:
        return var(f"{stem}{next(self.numbers)}", kind)

    def _hoister(self, code: list[Code], wanted: Callable[[Expr], bool]) -> Callable[[Expr], Expr]:
        """A function that moves the loads of an expression into locals, each declared in `code` on first use."""
        held: dict[Expr, Expr] = {}

        def hoist(expr: Expr) -> Expr | None:
            if not _is_load(expr) or not wanted(expr):
                return None
            if expr not in held:
                held[expr] = self._local("v", expr.kind)
                code.append(Let(held[expr], expr))
            return held[expr]

        return lambda expr: rewrite(expr, hoist)

    def _finish(self, value: Expr, result: Expr | None, totals: Mapping[tuple[Expr, ...], Expr]) -> list[Code]:
        """Store every result of the block. `result` stands in `value` for each one's finished reduction."""
        block = self.block
        stores = []
        place = Linear.of(*self.kernel.index)  # term by term, so that a table in it leaves the lanes side by side
        terms = zip(self._parameters(*place.terms), place.terms.values())
        offset = total(term * scale for term, scale in terms) + place.offset
        for instance in _instances(block.column, block.row):
            known = {} if result is None else {result: totals[instance[block.column], instance[block.row]]}
            stores.append((self._offset(offset, instance), self._selected(self._at(value, instance | known))))
        uses = Counter(load for _, stored in stores for load in walk(stored) if _is_load(load))
        code: list[Code] = []
        hoist = self._hoister(code, lambda load: uses[load] > 1)
        for offset, stored in stores:
            code.append(Store(self.kernel.output, offset, hoist(stored), block.packed))
        return code

    def _reducing(self, reduction: Expr) -> list[Code]:
        block, kind = self.block, reduction.attr.kind
        whole, start = _with_start(self.kernel.value, reduction)
        if self.dot and not reduction.real and not i32.holds(*_running(reduction, start)[:2]):
            whole, start = reduction, ZERO  # the instruction's 32 bits have no room for this bias
        result = var("result", whole.kind)
        start, value = self._parameters(start, substitute(self.kernel.value, {whole: result}))
        loops, steps, terms = self._steps(reduction)
        lanes = block.lanes if self.vector else 1
        code: list[Code] = []
        hoist = self._hoister(code, lambda _: True)
        state: dict[tuple[Expr, ...], list[Expr]] = {}
        for instance in _instances(block.column, block.row):
            first = hoist(self._at(start, instance))
            kinds = [_running(reduction, start)] if kind == "sum" else [term.kind for term in terms]
            held = [self._local("acc", known._replace(lanes=lanes)) for known in kinds]
            state[instance[block.column], instance[block.row]] = held
            if len(held) == 2:  # the first term starts a search for a position, so that no value is special
                origin = dict.fromkeys([*loops, *steps], ZERO)
                code += [Let(local, self._at(term, instance | origin)) for local, term in zip(held, terms)]
            else:
                code.append(Let(self._stored(held[0]), self._selected(first)))
        # As a depthwise layer's: with no loop, each row's sum can be stored before the next rows' are begun.
        sliding = block.column.extent == block.lanes == 1 and all(index.extent == 1 for index in loops)
        sliding = sliding and not reduction.attr.ordered and self.site.core.isa != "native"
        body = self._accumulate(kind, steps, terms, state, sliding)
        for index in reversed([index for index in loops if index.extent > 1]):
            body = [For(index, tuple(body), self._suits_hardware_loop(index, body))]
        totals = {place: held[-1] for place, held in state.items()}
        code = [*code, *body, *self._finish(value, result, totals)]
        return in_short_lives(code) if sliding else code

    def _stored(self, local: Expr) -> Expr:
        return var(local.name, WORD) if self.block.packed else local

    def _steps(self, reduction: Expr) -> tuple[list[Expr], list[Expr], list[Expr]]:
        """Split the reduction's axes into loops and unrolled steps. Gives those, and the terms with packed weights."""
        assert self.kernel.blocking is not None
        axes, names = reduce_axes(reduction), axis_names(self.kernel)
        depth = axis(fresh_name("depth", names), self.dot.depth if self.dot else 1)
        loops, steps, split = [], [], {}
        for index, factor in zip(axes, self.kernel.blocking.unroll, strict=True):
            inner = depth if index is axes[-1] else axis(depth.name, 1)
            loops.append(axis(index.name, index.extent // inner.extent // factor))
            steps.append(axis(fresh_name(f"{index.name}_step", names), factor))
            split[index] = (loops[-1] * factor + steps[-1]) * inner.extent + inner
        terms = [substitute(term, split) for term in reduce_terms(reduction)]
        packer = self._packer(loops, steps, [depth])
        if self.dot is None:
            keeps_bits = self.site.core.vectors is None

            def packed(constant: Expr) -> Expr:
                return packer.pack("weights", [constant], sub_byte_type(constant) if keeps_bits else None)[0]

            return loops, steps, [map_constants(expand(term), packed) for term in terms]
        x, weight = sorted(terms[0].args, key=lambda factor: factor.constant)
        order = self.dot.order_for(x.attr.element, weight)
        assert order is not None
        elements = self.dot.elements[::order]
        if self.dot.depth == 1:
            return loops, steps, [x, *packer.pack("weights", [weight])][::order]
        # With few rows the weights' bandwidth is the limit, so they stay narrow and are widened as they are loaded.
        narrow = self.vector and self.block.row.extent <= 2 and elements[1].bits > 8
        if len(self.dot.parts) > 1:
            taken = np.argsort([position for part in self.dot.parts for position in part.positions])
            weight = substitute(weight, {depth: constant_at("order", taken, depth)})
        table, (offset,), _ = packer.table("weights", [weight], None if narrow else elements[1])
        stored = _word_of(table, substitute(offset, {depth: 0}), elements[1])
        source, at = place_of(x)
        words = [word(source, substitute(at, {depth: self.part * self.dot.width}), elements[0]), stored]
        return loops, steps, words[::order]

    def _accumulate(
        self,
        kind: str,
        steps: Sequence[Expr],
        terms: Sequence[Expr],
        state: Mapping[tuple[Expr, ...], Sequence[Expr]],
        sliding: bool,
    ) -> list[Code]:
        code: list[Code] = []
        hoist = self._hoister(code, lambda _: True)
        pinned = self.site.core.simulated and not terms[0].real and not self.vector
        placed = [(at, [self._at(term, at) for term in terms]) for at in _instances(*steps, self.part, *self.sides)]
        for instance, values in self._by_input(placed, terms) if sliding else placed:
            held = state[instance[self.block.column], instance[self.block.row]]
            if self.dot:
                updates = [(held[0], self.dot.step(instance[self.part].lo, held[0], *values))]
            elif len(held) == 2:
                better = held[0] < values[0] if kind == "argmax" else values[0] < held[0]
                updates = [(held[n], where(better, values[n], held[n])) for n in (1, 0)]
            else:
                combined = apply("add" if kind == "sum" else kind, held[0], values[0])
                combined = combined if combined.real else apply("within", combined, attr=(held[0].lo, held[0].hi))
                updates = [(held[0], self._selected(combined))]
            for local, update in updates:
                update = hoist(update)
                code.append(Update(self._stored(local), update, pinned and local.fits(i32)))
        return without_stalls(code, self.site.core.cycles.load_use) if self.site.core.simulated else code

    def _by_input(self, placed: list[_Step], terms: Sequence[Expr]) -> list[_Step]:
        """Each input is used for all its rows as soon as the first of them needs it, and so is soon done with."""
        moving = [n for n, term in enumerate(terms) if self.block.row in term.free]

        def inputs(step: _Step) -> tuple[Expr, ...]:
            return tuple(part for n in moving for part in loads(step[1][n]) if part.op == "word" or not part.constant)

        first: dict[tuple[Expr, ...], int] = {}
        for step in sorted(placed, key=lambda step: step[0][self.block.row].lo):
            first.setdefault(inputs(step), len(first))
        return sorted(placed, key=lambda step: first[inputs(step)])

    def _suits_hardware_loop(self, index: Expr, body: Sequence[Code]) -> bool:
        """Whether the body is only loads at short fixed distances, and instructions on locals."""
        if HARDWARE_LOOPS not in self.site.core.features or len(body) < 3:
            return False
        offsets: dict[Tensor, list[Linear]] = {}
        for statement in body:
            match statement:
                case Let(_, load) if load.op == "word" or guard_of(load) is ONE:
                    offsets.setdefault(place_of(load)[0], []).append(address(load))
                case Update(_, Expr("call", args)) if all(arg.op == "var" for arg in args):
                    pass
                case _:
                    return False
        for tensor, places in offsets.items():
            if not all(place.affine and place.terms == places[0].terms for place in places):
                return False
            span = max(p.offset for p in places) - min(p.offset for p in places) + abs(places[0].terms.get(index, 0))
            if tensor.element.bytes_for(span) > _MAX_IMMEDIATE:
                return False
        return True


def _with_start(value: Expr, reduction: Expr) -> tuple[Expr, Expr]:
    """The expression that the accumulator will hold, and its first value: a sum starts at its bias."""
    kind = reduction.attr.kind
    if kind == "sum":
        users = [expr for expr in walk(value) if reduction in expr.args]
        if len(users) == 1 and users[0].op == "add" and users[0].args[1].constant:
            return users[0], users[0].args[1]
        return reduction, lift(0, reduction.real)
    if reduction.real:
        return reduction, const(-math.inf if kind == "max" else math.inf)
    return reduction, const(reduction.lo if kind == "max" else reduction.hi)


def _running(reduction: Expr, start: Expr) -> Kind:
    """The range of every partial sum."""
    if reduction.real:
        return reduction.kind
    return Kind(start.lo + min(reduction.lo, 0), start.hi + max(reduction.hi, 0))

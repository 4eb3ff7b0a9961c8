"""Structured operations as kernels: a value for each point of the result, which may fold some loops."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from edgewright.analysis.ranges import points
from edgewright.frontends.linalg import marks, named
from edgewright.frontends.linalg.arithmetic import computed
from edgewright.frontends.linalg.program import AffineMap, Block, Op, check
from edgewright.frontends.linalg.scope import Converter, Scope
from edgewright.frontends.linalg.values import Patched, Scalar, Value, View, Work, as_scalar, width
from edgewright.ir.elements import Element
from edgewright.ir.kernel import grid, unflattened
from edgewright.ir.operators.base import comparable, require
from edgewright.ir.scalar import Expr, ReductionKind, axis, lift, reduce
from edgewright.ir.traverse import walk

# The elements of the inputs and of the results, and the loops' values, give what is yielded.
Body = Callable[[Sequence[Scalar], Sequence[Expr]], Sequence[Scalar]]

_FOLDS: dict[str, ReductionKind] = {
    "arith.addi": "sum",
    "arith.addf": "sum",
    "arith.ori": "max",  # on flags
    "arith.andi": "min",
    **dict.fromkeys(["arith.maxsi", "arith.maxui", "arith.maximumf", "arith.maxnumf"], "max"),
    **dict.fromkeys(["arith.minsi", "arith.minui", "arith.minimumf", "arith.minnumf"], "min"),
}
_MAX_EPILOGUE = 200  # nodes that may be joined by more
_MAX_STEPS = 1 << 28


@dataclass(frozen=True)
class _Structured:
    scope: Scope
    op: Op
    operands: Sequence[Value]
    maps: Sequence[AffineMap]
    body: Body  # with a combiner, it gives the term alone
    combiner: str | None

    @property
    def first_result(self) -> int:
        return len(self.operands) - len(self.op.results)

    @cached_property
    def extents(self) -> list[int]:
        check(len(self.maps) == len(self.operands), f"it has {len(self.maps)} maps for {len(self.operands)} operands")
        found: dict[int, int] = {}
        for own, value in zip(self.maps, self.operands):
            sizes = value.type.sizes or ()
            check(len(own.results) == len(sizes), f"a map has {len(own.results)} results for {value.type}")
            for loop, size in zip(own.plain, sizes):
                if loop is not None and size is not None:
                    check(found.setdefault(loop, size) == size, f"its operands disagree on the extent of loop {loop}")
        check(len(found) == self.maps[-1].operands, "no operand gives the extent of one of its loops")
        return [found[loop] for loop in range(len(found))]

    def results(self) -> list[View]:
        outputs, extents = self.maps[self.first_result :], self.extents
        written = outputs[0].plain
        kept = [loop for loop in written if loop is not None]
        shape = self.scope.tensor(self.operands[-1]).type.sizes or ()
        fixed = [(part, size) for part, size, loop in zip(outputs[0].results, shape, written) if loop is None]
        plain = len(set(kept)) == len(kept) and set(fixed) <= {(0, 1)} and len(set(outputs)) == 1
        require(plain, "its results must share one map, which gives each dimension a loop of its own")
        axes = grid([1 if loop is None else extents[loop] for loop in written])
        loops = [axes[written.index(n)] if n in kept else axis(f"r{n}", size) for n, size in enumerate(extents)]
        folded = [loop for n, loop in enumerate(loops) if n not in kept and loop.extent > 1]
        operands, work = self._taken(axes, loops, bool(folded))

        def elements(at: Sequence[Expr]) -> list[Scalar]:
            return [_element(value, own(at)) for value, own in zip(operands, self.maps)]

        if folded and self.combiner is None:
            return self._in_turn(axes, loops, folded, operands, work)
        given = elements(at := list(map(lift, loops)))
        values = self.body(given, at)
        if self.combiner is not None:
            values = [self._folded(self.combiner, given[-1], values[0], folded)]
        check([x.element for x in values] == [x.element for x in given[self.first_result :]], "it yields other types")
        views = [View.over(axes, value, work) for value in values]
        return [replace(view, work=None) if _repeats(view) else view for view in views]

    def _taken(self, axes: Sequence[Expr], loops: Sequence[Expr], folds: bool) -> tuple[list[Scalar | View], Work]:
        """The operands. One that is still to be summed stays so, if this operation can be its epilogue."""
        work, at = self.scope.model.work_of(self.op), list(map(lift, loops))
        may_join = not folds and len(self.op.results) == 1
        taken: list[Scalar | View] = []
        for value, own in zip(self.operands, self.maps):
            if may_join and isinstance(value, View) and value.work is not None:
                in_order = [x for x in own(at) if x.op != "const"] == [x for x in axes if x.extent > 1]
                apart = marks.SOURCES in self.op.attributes and value.work != work  # an export has fused what pays
                small = len(walk(value.whole.value.expr)) <= _MAX_EPILOGUE
                if in_order and value.size == points(axes) and small and not apart:
                    taken.append(value)
                    work, may_join = value.work.then(work), False
                    continue
            taken.append(value if isinstance(value, Scalar) else self.scope.view(value))
        return taken, work

    def _folded(self, combiner: str, initial: Scalar, term: Scalar, folded: Sequence[Expr]) -> Scalar:
        kind, element, ordered = _FOLDS[combiner], initial.element, bool(self.op.attributes.get(marks.ORDERED))
        check(term.element == element, "its operands have different types")
        if kind == "sum" or term.expr.real or combiner in ("arith.ori", "arith.andi"):
            total = reduce(kind, folded, term.expr, ordered=ordered)
        else:
            stored = Element(width(element), signed=combiner.endswith("si"))
            total = comparable(stored, reduce(kind, folded, comparable(stored, term.read_as(stored.signed))))
        if total.real and initial.expr.op == "const" and initial.expr.attr == _NEUTRAL[kind]:
            return Scalar.of(total, element)
        # A sum wraps once, with what it started from.
        whole = Scalar(total, element) if kind == "sum" else Scalar.of(total, element)
        return computed(combiner, [whole, initial], element)[0]

    def _in_turn(
        self,
        axes: Sequence[Expr],
        loops: Sequence[Expr],
        folded: Sequence[Expr],
        operands: Sequence[Scalar | View],
        work: Work,
    ) -> list[View]:
        """Any other fold, such as a product or an argmax: one step for each term."""
        require(points(folded) <= _MAX_STEPS, f"it folds more than {_MAX_STEPS:,} terms")
        initial = [self.scope.view(value) for value in operands[self.first_result :]]

        def step(counter: Expr, carried: Sequence[View]) -> Sequence[View | Patched]:
            places = unflattened(counter, folded)
            at = [places.get(loop, lift(loop)) for loop in loops]
            given = [_element(x, own(at)) for x, own in zip([*operands[: self.first_result], *carried], self.maps)]
            values = self.body(given, at)
            check([x.element for x in values] == [x.element for x in carried], "it yields other types")
            return [View.over(axes, value, work) for value in values]

        wanted = list(map(self.scope.is_used, self.op.results))
        return self.scope.storage.repeated(points(folded), initial, step, wanted, work)


_NEUTRAL = {"sum": 0.0, "max": -float("inf"), "min": float("inf")}


def _element(value: Scalar | View, index: Sequence[Expr]) -> Scalar:
    if isinstance(value, Scalar):
        return value
    for position, extent in zip(index, value.shape):
        inside = position.lo >= 0 and position.hi < extent
        check(inside, f"an index spans {position.lo} to {position.hi} in {value.type}")
    return value[index]


def _repeats(view: View) -> bool:
    """Whether it only repeats a smaller tensor, as a broadcast does. Its users then read that one."""
    part = view.whole
    value = part.value.expr
    return value.op == "read" and any(index.extent > 1 and index not in value.free for index in part.axes)


def _combiner(block: Block) -> tuple[Op, str] | None:
    """The operation that folds a term into the one result, and that term, if the result has no other use."""
    result, element = block.arguments[-1]
    users, end = block.users.get(result, []), block.ops[-1]
    if len(users) != 1 or (op := users[0]).name not in _FOLDS or op not in block.own or len(op.operands) != 2:
        return None
    if op.results != end.operands or block.users[op.results[0]] != [end] or op.result_types != [element]:
        return None
    if op.name in ("arith.ori", "arith.andi") and element.element != "i1":
        return None
    return op, next(name for name in op.operands if name != result)


def _with_region(scope: Scope, op: Op, operands: Sequence[Value], maps: Sequence[AffineMap]) -> list[View]:
    (block,), combiner = op.regions, None
    if op.name == "linalg.map":  # its region may leave the result out
        count = min(len(block.arguments), len(operands))
        check(count >= len(operands) - 1, "its region must have an argument for each input")
    else:
        count = len(operands)
        if len(op.results) == 1 and len(maps[-1].results) < maps[-1].operands and (found := _combiner(block)):
            end = replace(block.ops[-1], operands=[found[1]])
            block = Block(block.arguments, [*(inner for inner in block.ops[:-1] if inner is not found[0]), end])
            combiner = found[0].name

    def body(elements: Sequence[Scalar], loops: Sequence[Expr]) -> list[Scalar]:
        return list(map(as_scalar, scope.body(block, elements[:count], loops)))

    return _Structured(scope, op, operands, maps, body, combiner).results()


def _rank(value: Value) -> int:
    return len(value.type.sizes or ())


def _generic(scope: Scope, op: Op, operands: Sequence[Value]) -> list[View]:
    maps, kinds = op.attributes["indexing_maps"], op.attributes["iterator_types"]
    check(len(kinds) == maps[-1].operands and set(kinds) <= {"parallel", "reduction"}, "its iterators suit no map")
    return _with_region(scope, op, operands, maps)


def _map(scope: Scope, op: Op, operands: Sequence[Value]) -> list[View]:
    rank = _rank(operands[-1])
    return _with_region(scope, op, operands, [AffineMap.taking(rank, range(rank))] * len(operands))


def _reduce(scope: Scope, op: Op, operands: Sequence[Value]) -> list[View]:
    rank = _rank(operands[0])
    kept = [d for d in range(rank) if d not in op.attributes["dimensions"]]
    maps = [own for taken in (range(rank), kept) for own in [AffineMap.taking(rank, taken)] * len(op.results)]
    return _with_region(scope, op, operands, maps)


def _named(scope: Scope, op: Op, operands: Sequence[Value]) -> list[View]:
    check(len(op.results) == 1, "it must have one result")
    element = operands[-1].type.element
    form = named.named(op, list(map(_rank, operands)), element)

    def body(elements: Sequence[Scalar], _: Sequence[Expr]) -> list[Scalar]:
        return [form.term(elements[:-1], element)]

    return _Structured(scope, op, operands, form.maps, body, form.combiner).results()


def _index(scope: Scope, op: Op, _: Sequence[Value]) -> list[Scalar]:
    check(0 <= op.attributes["dim"] < len(scope.loops or ()), "there is no such loop around it")
    return [Scalar((scope.loops or ())[op.attributes["dim"]], "index")]


CONVERTERS: dict[str, Converter] = {
    "linalg.generic": _generic,
    "linalg.map": _map,
    "linalg.reduce": _reduce,
    "linalg.index": _index,
    **dict.fromkeys(named.NAMES, _named),
}

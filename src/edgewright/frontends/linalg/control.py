"""Calls, branches and loops. A counted loop over plain tensor operations stays inside one layer."""

from collections.abc import Callable, Sequence

from xdsl.ir import Block as GraphBlock
from xdsl.ir import SSAValue

from edgewright.frontends.linalg import marks
from edgewright.frontends.linalg.arithmetic import computed
from edgewright.frontends.linalg.program import Op, Type, check
from edgewright.frontends.linalg.scope import Converter, Scope, require_types
from edgewright.frontends.linalg.values import Patched, Scalar, Value, View, as_scalar, container
from edgewright.ir.elements import boolean
from edgewright.ir.operators.base import Operand, require
from edgewright.ir.scalar import ONE, Expr

_GRAPH_LEVEL = frozenset(["scf.if", "scf.while", "func.call"])
_MAX_STEPS = 1 << 28


def _as_tensor(value: Value) -> View | Patched:
    return View.uniform((), value) if isinstance(value, Scalar) else value


def _as_declared(view: View, declared: Type) -> Value:
    return view[()] if declared.sizes is None else view


def _into_graph(scope: Scope, values: Sequence[Value]) -> list[SSAValue]:
    """In types that follow from MLIR's alone, so that both sides of a branch and both ends of a loop agree."""

    def operand(kind: Type) -> Operand:
        shape = tuple(size or 0 for size in kind.sizes or ())
        return Operand(shape, boolean if kind.element == "i1" else container(kind.element))

    return [scope.storage.in_graph(_as_tensor(value), operand(value.type)) for value in values]


def _from_graph(scope: Scope, values: Sequence[SSAValue], kinds: Sequence[Type]) -> list[Value]:
    return [_as_declared(scope.storage.adopted(x, kind.element), kind) for x, kind in zip(values, kinds, strict=True)]


def _flag(value: Value) -> Scalar:
    check(value.type == Type("i1"), f"its condition is {value.type}")
    return as_scalar(value)


def _settled(scope: Scope, values: Sequence[Value]) -> list[Value]:
    return [value if isinstance(value, Scalar) else scope.view(value) for value in values]


def _call(scope: Scope, op: Op, operands: Sequence[Value]) -> Sequence[Value]:
    name = op.attributes["callee"]
    callee = scope.model.module.functions.get(name)
    require(callee is not None and bool(callee.regions[0].ops), f"the function {name!r} has no body in this file")
    assert callee is not None
    return _settled(scope, Scope(scope.model, loops=scope.loops).run(callee.regions[0], _settled(scope, operands)))


def _assert(_: Scope, op: Op, operands: Sequence[Value]) -> list[Value]:
    (condition,) = operands
    require(_flag(condition).expr is ONE, f"{op.attributes['msg']!r} fails, or is known only at run time")
    return []


def _if(scope: Scope, op: Op, operands: Sequence[Value]) -> Sequence[Value]:
    (condition,), builder = map(_flag, operands), scope.storage.builder
    faults = [
        next((str(x.attributes[marks.FAULT]) for x in region.ops if marks.FAULT in x.attributes), None)
        for region in op.regions
    ]
    if condition.expr.op == "const" and faults[1 - condition.expr.lo] is None:
        return _settled(scope, scope.run(op.regions[1 - condition.expr.lo], []))
    require(None in faults, "both of its sides abort")
    (flag,), kinds = _into_graph(scope, [condition]), set[tuple[Type, ...]]()
    sides: list[tuple[GraphBlock, Sequence[SSAValue] | str]] = []
    for region, fault in zip(op.regions, faults):
        with builder.inside(block := GraphBlock()):
            if fault is None:
                given = scope.run(region, [])
                kinds.add(tuple(value.type for value in given))
            sides.append((block, _into_graph(scope, given) if fault is None else fault))
    check(len(sides) == 2 and len(kinds) == 1, "its two sides give different types or shapes")
    return _from_graph(scope, builder.add_branch(flag, *sides), kinds.pop())


def _looped(scope: Scope, initial: Sequence[Value], step: Callable[[list[Value]], Sequence[Value]]) -> list[Value]:
    """A loop of the graph. The first value says whether to go on, and is left out of what `step` and this give."""
    kinds, builder = [value.type for value in initial], scope.storage.builder
    first = _into_graph(scope, initial)
    with builder.inside(block := GraphBlock(arg_types=[value.type for value in first])):
        following = step(_from_graph(scope, block.args, kinds)[1:])
        require([value.type for value in following] == kinds, "what it carries must keep its type and its shape")
        last = _into_graph(scope, following)
    return _from_graph(scope, builder.add_loop(first, block, last), kinds)[1:]


def _while(scope: Scope, op: Op, operands: Sequence[Value]) -> Sequence[Value]:
    before, after = op.regions

    def tested(values: Sequence[Value]) -> list[Value]:
        condition, *passed = scope.run(before, values)
        return [_flag(condition), *passed]

    return _looped(scope, tested(operands), lambda values: tested(_settled(scope, scope.run(after, values))))


def _needs_graph(scope: Scope, loop: Op) -> bool:
    """Whether it holds a branch, a call, or a loop whose bounds might not be constants."""
    inside = list(loop.walk())[1:]
    literals = {name for op in inside if op.name == "arith.constant" for name in op.results}
    varying = {name for op in inside if op.name != "arith.constant" for name in op.results}
    varying |= {name for op in loop.walk() for region in op.regions for name, _ in region.arguments}

    def is_constant(name: str) -> bool:
        value = scope.values.get(name)
        return value.expr.op == "const" if isinstance(value, Scalar) else name in literals and name not in varying

    bounds = (name for op in inside if op.name == "scf.for" for name in op.operands[:3])
    return any(op.name in _GRAPH_LEVEL for op in inside) or not all(map(is_constant, bounds))


def _for(scope: Scope, op: Op, operands: Sequence[Value]) -> Sequence[Value]:
    (start, stop, stride), initial, (body,) = map(as_scalar, operands[:3]), operands[3:], op.regions
    check(start.element == stop.element == stride.element and stride.signed.hi > 0, "its bounds are ill-formed")
    require("unsignedCmp" not in op.attributes, "its bounds must be signed")
    kinds = [value.type for value in initial]

    def stepped(counter: Scalar, carried: Sequence[Value]) -> list[Value]:
        following = scope.run(body, [counter, *carried])
        check(len(following) == len(kinds), f"it must yield {len(kinds)} values")
        require_types(kinds, following, "what it yields")
        return following

    counted = all(bound.expr.op == "const" for bound in (start, stop, stride))
    if counted and not _needs_graph(scope, op):
        count = len(range(start.signed.lo, stop.signed.lo, stride.signed.lo))
        require(count <= _MAX_STEPS, f"it has more than {_MAX_STEPS:,} steps")
        wanted = list(map(scope.is_used, op.results))
        live = [is_wanted or name in body.users for is_wanted, (name, _) in zip(wanted, body.arguments[1:])]

        def step(number: Expr, carried: Sequence[View]) -> list[View | Patched | None]:
            counter = Scalar.of(number * stride.signed + start.signed, start.element)
            following = stepped(counter, list(map(_as_declared, carried, kinds)))
            return [_as_tensor(value) if is_live else None for value, is_live in zip(following, live, strict=True)]

        if not count:
            return initial
        final = scope.storage.repeated(count, list(map(_as_tensor, initial)), step, wanted, scope.model.work_of(op))
        return list(map(_as_declared, final, kinds))

    def tested(counter: Scalar) -> list[Value]:
        return [*computed("arith.cmpi", [counter, stop], "i1", "slt"), counter]

    def turn(values: list[Value]) -> list[Value]:
        counter = as_scalar(values[0])
        return [*tested(*computed("arith.addi", [counter, stride], start.element)), *stepped(counter, values[1:])]

    return _looped(scope, [*tested(start), *initial], turn)[1:]


CONVERTERS: dict[str, Converter] = {
    "func.call": _call,
    "cf.assert": _assert,
    "scf.if": _if,
    "scf.while": _while,
    "scf.for": _for,
}

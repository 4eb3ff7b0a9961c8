"""Converters for subgraphs and resource variables."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from xdsl.ir import SSAValue

from edgewright.errors import Unsupported
from edgewright.frontends.algebra import Algebra, Tensor
from edgewright.frontends.algebra.control import branch, loop
from edgewright.frontends.tflite import tensors
from edgewright.frontends.tflite.node import ANY, BOOLEAN, Converter, Node, Result
from edgewright.frontends.tflite.options import read_options
from edgewright.frontends.tflite.own_state import own_state
from edgewright.frontends.tflite.schema import ABSENT, StoredNode
from edgewright.frontends.tflite.scope import Scope
from edgewright.frontends.tflite.variables import Key
from edgewright.ir import nn
from edgewright.ir.operators import Operand
from edgewright.ir.operators.base import require

Passed = SSAValue | Key
Changed = dict[Key, Operand]

# For each operator that runs subgraphs: its options, those of them that name one, and the first operand passed.
_CALLS = {
    "IF": ("If", ("then", "otherwise"), 1),
    "WHILE": ("While", ("condition", "body"), 0),
    "STABLEHLO_COMPOSITE": ("StableHLOComposite", ("body",), 0),
}


def _key(stored: StoredNode) -> Key:
    options = read_options(stored, "VarHandle")
    return f"variable {options['name']!r}" + f" in {options['container']!r}" * bool(options["container"])


def changed_by(scope: Scope, nodes: Sequence[StoredNode], handles: Mapping[int, Key]) -> Changed:
    """The variables that these nodes may set, which a branch or a loop must know before it starts."""
    found: Changed = {}
    known, stored = dict(handles), scope.graph.tensors

    def note(key: Key, index: int) -> None:
        found.setdefault(key, tensors.operand_of(stored[index], stored[index].shape))

    for node in nodes:
        scope.model.visit()
        for index in (i for i in node.inputs if i != ABSENT and stored[i].variable):
            note(scope.key(index), index)
        if node.operator == "VAR_HANDLE":
            known |= dict.fromkeys(node.outputs, _key(node))
        elif node.operator == "ASSIGN_VARIABLE" and len(node.inputs) == 2 and node.inputs[0] in known:
            note(known[node.inputs[0]], node.inputs[1])
        elif node.operator == "CUSTOM":
            with suppress(Unsupported):  # left for the node itself to say
                found |= own_state(scope, node)
        elif node.operator in _CALLS:
            kind, fields, first = _CALLS[node.operator]
            for inner in (scope.inner(read_options(node, kind)[field]) for field in fields):
                given = {own: known[i] for own, i in zip(inner.graph.inputs, node.inputs[first:]) if i in known}
                found |= changed_by(inner, inner.graph.nodes, given)
            if node.operator == "WHILE":
                known |= {result: known[i] for result, i in zip(node.outputs, node.inputs) if i in known}
    return found


def _call(node: Node, number: int, arguments: Sequence[Passed], in_branch: bool = False) -> list[Passed]:
    inner, sources = node.scope.inner(number, in_branch), node.builder.sources
    graph = inner.graph
    require(len(arguments) == len(graph.inputs), f"subgraph {number} takes {len(graph.inputs)}, not {len(arguments)}")
    if not node.scope.downstream.isdisjoint(node.stored.inputs):
        inner.downstream.update(graph.inputs)
    for index, given in zip(graph.inputs, arguments):
        if isinstance(given, Key):
            require(graph.tensors[index].type == "resource", f"subgraph {number} is given a variable for a tensor")
            inner.handles[index] = given
        else:
            found = nn.operand_of(given)
            wanted = tensors.operand_of(graph.tensors[index], found.shape, constant=found.data is not None)
            require(found.element.dtype == wanted.element.dtype, f"subgraph {number} takes {wanted}, not {found}")
            inner.values[index] = node.builder.with_quant(given, wanted.quant)
    node.scope.model.run(inner)
    node.builder.sources = sources
    return [inner.passed(index) for index in graph.outputs]


def _arguments(node: Node, first: int = 0) -> list[Passed]:
    require(ABSENT not in node.stored.inputs, "an operand is missing")
    return [node.scope.passed(index) for index in node.stored.inputs[first:]]


def _tensors(results: Sequence[Passed]) -> list[SSAValue]:
    require(not any(isinstance(result, Key) for result in results), "which variable it gives would depend on data")
    return [result for result in results if isinstance(result, SSAValue)]


def either(
    scope: Scope, condition: Tensor, changed: Changed, *sides: Callable[[], Sequence[Tensor]]
) -> Sequence[Tensor]:
    """A branch whose sides may also set variables."""
    variables, g = scope.model.variables, Algebra(scope.model.builder)
    before = {key: variables.read(key, like) for key, like in changed.items()}

    def threaded(side: Callable[[], Sequence[Tensor]]) -> list[Tensor]:
        variables.current |= before
        results = side()
        return [*(variables.current[key] for key in changed), *results]

    results = branch(g, condition, lambda: threaded(sides[0]), lambda: threaded(sides[1]))
    variables.current |= dict(zip(changed, map(g.value, results)))
    return results[len(changed) :]


def _if(node: Node) -> Sequence[Result]:
    options, arguments, known = node.options("If"), _arguments(node, 1), node.known(0)
    if known is not None and known.size == 1:
        return _call(node, options["then" if known.item() else "otherwise"], arguments)
    sides = (lambda n=options[side]: _tensors(_call(node, n, arguments, True)) for side in ("then", "otherwise"))
    return either(node.scope, node.value(0), changed_by(node.scope, [node.stored], node.scope.handles), *sides)


def _while(node: Node) -> Sequence[Result]:
    """What the body passes on unchanged is not carried, so weights stay constants."""
    options, arguments, g, variables = node.options("While"), _arguments(node), node.algebra, node.scope.model.variables
    body, changed = node.scope.inner(options["body"]).graph, changed_by(node.scope, [node.stored], node.scope.handles)
    require(len(body.outputs) == len(body.inputs) == len(arguments), f"its body must carry {len(arguments)} values")
    moving = [n for n, (before, after) in enumerate(zip(body.inputs, body.outputs)) if before != after]

    def going(values: Sequence[Passed]) -> SSAValue:
        results = _tensors(_call(node, options["condition"], values))
        require(len(results) == 1, "its condition must give one value")
        return results[0]

    def packed(values: Sequence[Passed]) -> list[Tensor]:
        return [*_tensors([values[n] for n in moving]), *(variables.read(*entry) for entry in changed.items())]

    def unpacked(carried: Sequence[Tensor]) -> list[Passed]:
        variables.current |= dict(zip(changed, map(g.value, carried[len(moving) :])))
        fresh = dict(zip(moving, map(g.value, carried)))
        return [fresh.get(n, value) for n, value in enumerate(arguments)]

    def step(carried: list[Tensor]) -> tuple[Tensor, Sequence[Tensor]]:
        following = _call(node, options["body"], unpacked(carried))
        return going(following), packed(following)

    return unpacked(loop(g, going(arguments), packed(arguments), step))


def _call_once(node: Node) -> Sequence[Result]:
    """It runs here, and what it assigns becomes the state after a reset."""
    variables = node.scope.model.variables
    require(not node.scope.depth, "it must be in the main subgraph")
    variables.initialising = True
    try:
        return _call(node, node.options("CallOnce")["body"], [])
    finally:
        variables.initialising = False


def _handle_of(node: Node) -> Key:
    require(node.has(0), "operand 0 is missing")
    return node.scope.handle(node.stored.inputs[0])


def _read(node: Node) -> SSAValue:
    return node.scope.model.variables.read(
        _handle_of(node), tensors.operand_of(node.declared(0), node.declared(0).shape)
    )


def _assign(node: Node) -> Sequence[Result]:
    node.scope.model.variables.write(_handle_of(node), node.value(1))
    return []


def _composite(node: Node) -> Sequence[Result]:
    return _call(node, node.options("StableHLOComposite")["body"], _arguments(node))


CONVERTERS = {
    "ASSIGN_VARIABLE": Converter(_assign, ANY, 2, data=1),
    "CALL_ONCE": Converter(_call_once, (), 0, data=None),
    "IF": Converter(_if, BOOLEAN, None),
    "READ_VARIABLE": Converter(_read, ANY, data=None),
    "STABLEHLO_COMPOSITE": Converter(_composite, ANY, None, data=None),
    "VAR_HANDLE": Converter(lambda node: [_key(node.stored)], (), 0, data=None),
    "WHILE": Converter(_while, ANY, None, data=None),
}

"""The program's layers are joined as the reference's are. Values are known by the name hints that both share."""

from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from edgewright.ir.control import BranchOp, LoopOp, StateOp
from edgewright.ir.graph import main_function, operations
from edgewright.ir.layers import LayerOp, ViewOp, layers, root_of
from edgewright.ir.naming import first_source
from edgewright.proofs.subject import Subject, behind_views

Name = str | None
Writers = dict[Name, frozenset[Name]]  # for each buffer: the layers that may have been the last to write it
_FIRST: frozenset[Name] = frozenset([None])  # what a buffer held when the call began


def _name(value: SSAValue) -> Name:
    return behind_views(value).name_hint


class _Flow:
    """What each operation may find in its buffers, over all paths."""

    def __init__(self, module: ModuleOp) -> None:
        block = main_function(module).body.block
        self.others = [op for op in block.walk() if not isinstance(op, LayerOp | ViewOp)]
        sides = ((n, side, region) for n, op in enumerate(self.others) for side, region in enumerate(op.regions))
        self._places: dict[Block | None, tuple[int, int]] = {region.block: (n, side) for n, side, region in sides}
        self.found: dict[Operation, Writers] = {}
        last = self._block(block, {})
        states = (_name(op.result) for op in operations(module) if isinstance(op, StateOp))
        self.kept = {name: last.get(name) for name in states}

    def _block(self, block: Block, writers: Writers) -> Writers:
        for op in block.ops:
            names = [_name(root_of(value)) for value in op.operands]
            self.found[op] = {name: writers.get(name, _FIRST) for name in names}
            if isinstance(op, LayerOp):
                writers = writers | {_name(root_of(op.result)): frozenset([_name(op.result)])}
            elif isinstance(op, BranchOp):
                writers = _either(*(self._block(region.block, writers) for region in op.regions))
            elif isinstance(op, LoopOp):
                writers = self._loop(op, writers)
        return writers

    def _loop(self, op: LoopOp, writers: Writers) -> Writers:
        entering = _either(writers, self._block(op.body.block, writers))
        return _either(writers, self._block(op.body.block, entering))

    def place(self, op: Operation) -> tuple[int, int] | None:
        """The branch or loop that it lies in, and the side of that."""
        return self._places.get(op.parent)

    def outline(self, op: Operation) -> tuple[object, ...]:
        return op.name, op.properties, self.place(op), [*map(_name, (*op.operands, *op.results))], self.found[op]


def _either(a: Writers, b: Writers) -> Writers:
    return {name: a.get(name, _FIRST) | b.get(name, _FIRST) for name in a | b}


def miswirings(subject: Subject) -> Iterator[str]:
    meant, built = _Flow(subject.reference), _Flow(subject.module)
    for layer, code in zip(subject.layers, layers(subject.module)):
        if layer is None:
            yield f"{first_source(code)!r} has other operands than the model gives it, or is none of its layers"
            continue
        wanted = {name: own for part in reversed(layer.parts) for name, own in meant.found[part].items()}
        if built.place(code) != meant.place(layer.parts[-1]):
            yield f"{layer.name!r} lies in another branch or loop"
        if _name(root_of(code.result)) != _name(root_of(layer.result.value)):
            yield f"{layer.name!r} writes another buffer"
        if any(wanted.get(name) != own for name, own in built.found[code].items()):
            yield f"{layer.name!r} runs before or after another layer that writes its operands"
    covered = {part for layer in subject.layers if layer for part in layer.parts}
    yield from (f"{first_source(part)!r} is left out" for part in layers(subject.reference) if part not in covered)
    if [*map(meant.outline, meant.others)] != [*map(built.outline, built.others)] or meant.kept != built.kept:
        yield "an output, a state, a branch or a loop is given other values"

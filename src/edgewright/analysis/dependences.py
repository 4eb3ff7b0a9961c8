"""Which layers must wait for which: through memory, and through the branches and loops that govern them."""

from dataclasses import dataclass, field

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue

from edgewright.ir.control import BranchOp, LoopOp
from edgewright.ir.graph import main_function
from edgewright.ir.layers import LayerOp, layers, root_of

# flow: it reads what the other wrote. anti: it overwrites what the other read. output: it overwrites what the other
# wrote. control: the other gave the condition on which it runs.
Dependence = tuple[int, str]


@dataclass
class _Uses:
    """For each buffer, the layers that may have written it last, and those that have read it since."""

    writers: dict[SSAValue, frozenset[int]] = field(default_factory=dict)
    readers: dict[SSAValue, frozenset[int]] = field(default_factory=dict)

    def copy(self) -> "_Uses":
        return _Uses(dict(self.writers), dict(self.readers))

    def join(self, other: "_Uses") -> None:
        for own, theirs in (self.writers, other.writers), (self.readers, other.readers):
            own.update({root: numbers | own.get(root, frozenset()) for root, numbers in theirs.items()})


class _Walk:
    def __init__(self, module: ModuleOp) -> None:
        self.numbers = {layer: number for number, layer in enumerate(layers(module))}
        self.found: dict[LayerOp, set[Dependence]] = {layer: set() for layer in self.numbers}

    def block(self, block: Block, uses: _Uses, deciders: frozenset[int], repeating: bool) -> None:
        for op in block.ops:
            if isinstance(op, LayerOp):
                self._layer(op, uses, deciders)
            elif isinstance(op, BranchOp):
                inner, other = uses.writers.get(root_of(op.condition), deciders), uses.copy()
                self.block(op.then.block, uses, inner, repeating)
                self.block(op.otherwise.block, other, inner, repeating)
                uses.join(other)
            elif isinstance(op, LoopOp):
                # A second round finds what one turn hands to the next; in a loop, the outer one's second round does.
                for again in (False, True)[: 1 if repeating else 2]:
                    inside, inner = uses.copy(), uses.writers.get(root_of(op.initial[0]), deciders)
                    self.block(op.body.block, inside, inner, repeating or again)
                    uses.join(inside)

    def _layer(self, layer: LayerOp, uses: _Uses, deciders: frozenset[int]) -> None:
        found, own, result = self.found[layer], frozenset([self.numbers[layer]]), root_of(layer.result)
        found.update((other, "control") for other in deciders)
        for root in map(root_of, layer.inputs):
            found.update((other, "flow") for other in uses.writers.get(root, ()))
        found.update((other, "anti") for other in uses.readers.get(result, own) - own)
        found.update((other, "output") for other in uses.writers.get(result, own) - own)
        for root in map(root_of, layer.inputs):
            uses.readers[root] = uses.readers.get(root, own) | own
        uses.writers[result], uses.readers[result] = own, frozenset()


def dependences(module: ModuleOp) -> dict[LayerOp, list[Dependence]]:
    """Within one call. One on a later layer, or on itself, is carried round a loop."""
    walk = _Walk(module)
    walk.block(main_function(module).body.block, _Uses(), frozenset(), repeating=False)
    return {layer: sorted(found) for layer, found in walk.found.items()}

"""The `races` stage."""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from edgewright.analysis.places import ARENA, STATE, places_in
from edgewright.describe.chip import Chip
from edgewright.errors import ModelError
from edgewright.ir import nn
from edgewright.ir.graph import module_fact
from edgewright.ir.layers import LayerOp, callers_of, layers
from edgewright.ir.loops import Shared, Task
from edgewright.ir.naming import layer_names
from edgewright.races.cores import READ, sharing_in
from edgewright.races.units import waits_in
from edgewright.races.walking import Race, Scope, is_parallel, located


@dataclass(frozen=True)
class CheckRaces(ModulePass):
    """Each parallel layer records how its tensors are shared, and how often it waits."""

    name = "races"
    chip: Chip

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for layer, race in races_in(op, self.chip):
            changer = module_fact(op, "changed_by", "")
            remedy = f"Undo {changer}" if changer else "This is a fault in the compiler: please report it"
            raise ModelError(f"the layer {layer_names(op)[layer]!r} has a race: {race}. {remedy}")


def races_in(module: ModuleOp, chip: Chip) -> Iterator[tuple[LayerOp, Race]]:
    if not chip.is_system and module_fact(module, "threads", 1) == 1:
        return
    callers = callers_of(module)
    sizes: dict[object, int] = {value: nn.operand_of(value).tensor.nbytes for value in callers}
    sizes |= {ARENA: module_fact(module, "arena_bytes", 0), STATE: module_fact(module, "state_bytes", 0)}
    for layer in layers(module):
        places, sharing = places_in(layer, callers), dict[str, str]()
        try:
            for part, scope in located(layer.body, Scope()):
                if isinstance(part, Task | Shared) and is_parallel(part):
                    found = sharing_in(part, scope, places).items()
                    sharing |= {tensor: how for tensor, how in found if sharing.get(tensor, READ) == READ}
            waits = waits_in(layer.body, chip, places, sizes) if chip.is_system else {}
            layer.record(sharing=list(sharing.items()), waits=list(waits.items()))
        except Race as race:
            yield layer, race

"""What one operator would cost on a chip, by the estimates that the later stages choose with."""

import math
from collections.abc import Sequence

from xdsl.ir import SSAValue

from edgewright.analysis.work import operations
from edgewright.errors import EdgewrightError
from edgewright.goals import Goals
from edgewright.ir import nn
from edgewright.ir.expand import expand
from edgewright.ir.kernel import Kernel, Statement, repeated_kernels, tensor_names
from edgewright.ir.layers import LayerOp
from edgewright.ir.operators import Reshape
from edgewright.ir.traverse import reductions
from edgewright.mapping.choose import Mapper, Room
from edgewright.matching.refusal import Refused
from edgewright.rewrites.transform import cheaper
from edgewright.schedule.plan import plan
from edgewright.schedule.site import Site
from edgewright.system.hardware import Hardware
from edgewright.system.plans import Planner
from edgewright.system.ways import Surroundings

_SCRATCH = 4096
_A_MOVE, _A_FUSED_STEP = 3, 0.5  # cycles an element: for a layer of its own, and for one that will join its producer
_BYTE_OF_FLASH = 1000  # cycles, where size is the objective
_UNFIT = 1e15


class Costs:
    """In cycles. Operators of one kind and shape are estimated once."""

    def __init__(self, hardware: Hardware, goals: Goals) -> None:
        self._hardware, self._goals = hardware, goals
        self._known: dict[object, float] = {}

    def __call__(self, member: SSAValue) -> float:
        op = member.owner
        if not isinstance(op, nn.OperatorOp | LayerOp) or isinstance(nn.operator_of(member), Reshape):
            return 0
        operands = [nn.operand_of(value) for value in op.operands]
        forms = ((x.shape, x.element, x.quant is None, x.data if x.size == 1 else x.data is None) for x in operands)
        key = op.body if isinstance(op, LayerOp) else op.operator, nn.operand_of(member).element, *forms
        if key not in self._known:
            body = op.body if isinstance(op, LayerOp) else nn.definition(op.operator, nn.operand_of(member), operands)
            flash = sum(operand.tensor.nbytes for operand in operands if operand.data is not None)
            self._known[key] = self._cycles(body) + flash * _BYTE_OF_FLASH * (self._goals.objective == "size")
        return self._known[key]

    def _cycles(self, body: Sequence[Statement]) -> float:
        names, total = tensor_names(body), 0.0
        for kernel, repeats in repeated_kernels(body):
            if not reductions(kernel.value):
                total += repeats * self._elementwise(kernel)
            elif self._hardware.chip.is_system:
                total += repeats * self._on_system(kernel, names)
            else:
                total += self._on_core(kernel, repeats, names)
        return total

    def _elementwise(self, kernel: Kernel) -> float:
        chip, repertoire = self._hardware.chip, self._hardware.repertoire
        value = repertoire.select(expand(repertoire.select(cheaper(kernel, repertoire).value)))
        each = operations(value, soft_float=chip.core.soft_float, vector=chip.core.lanes > 1)
        return kernel.points * (each + _A_FUSED_STEP if each else _A_MOVE) / chip.core.lanes / len(chip.cores)

    def _on_core(self, kernel: Kernel, repeats: int, names: set[str]) -> float:
        site, kernel = Site(self._hardware.repertoire), cheaper(kernel, self._hardware.repertoire)
        choice = Mapper(site, Room(1 << 30, 1 << 30), set(names)).choice(kernel, repeats)
        return (choice.candidates[0].cost if choice else plan([kernel], site, repeats)[1]).cycles

    def _on_system(self, kernel: Kernel, names: set[str]) -> float:
        hardware, chip = self._hardware, self._hardware.chip
        places, main = hardware.places(), chip.data_memory.name
        places.homes = dict.fromkeys(names, (main, hardware.buffer_alignment(main)))
        scratch = min(_SCRATCH, chip.near_memory.size // 4 // len(chip.cores))
        around = Surroundings(hardware, places, chip.near_memory.name, chip.code_memory.name, scratch)
        room = {memory.name: math.floor(memory.size * 0.75) for memory in chip.memories}
        try:
            return Planner(around, self._goals, room).plan(kernel, None).cycles
        except (Refused, EdgewrightError):
            return _UNFIT

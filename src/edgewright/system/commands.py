"""A layer that `claim` gave to a command, as one launch with its operands in the command's memories."""

from functools import partial

import numpy as np

from edgewright.describe.chip import Chip
from edgewright.describe.jobs import Job
from edgewright.ir import nn
from edgewright.ir.elements import Array, u8
from edgewright.ir.kernel import Kernel, assign
from edgewright.ir.layers import Body, LayerOp
from edgewright.ir.loops import Launch
from edgewright.ir.scalar import Expr, axis, const
from edgewright.ir.tensors import Tensor
from edgewright.ir.traverse import substitute
from edgewright.matching.places import Constant
from edgewright.matching.refusal import Refused
from edgewright.matching.roles import fields_in
from edgewright.system.nests import Nest
from edgewright.system.stages import Stage
from edgewright.system.takeovers import Takeover


def _launch(layer: LayerOp, job: Job, packed: tuple[Tensor, ...], nest: Nest) -> None:
    *_, numbers, places = layer.fact("command", ())
    fields, addresses = dict(zip(map(job.value_of, job.fields), map(const, numbers))), dict[str, Expr]()
    values = {nn.RESULT: layer.result, **{nn.input_name(n): value for n, value in enumerate(layer.inputs)}}
    local: dict[tuple[str, str], Tensor] = {}
    for view, (name, start) in places:
        memory, whole = job.views[view].memory, Tensor(name, (nn.operand_of(values[name]).size,), u8)
        if (name, memory) not in local:
            byte = axis("byte", whole.size)
            local[name, memory] = nest.bring(whole[byte], [byte], memory, 0).attr if byte.hi else whole
            route = nest.hardware.require_route(memory, nest.places.memory(whole)) if name == nn.RESULT else []
            if len(route) > 1 or (route and sum(other == name for other, _ in local) > 1):
                raise Refused(f"its results need one memory, one copy from {nest.places.memory(whole)}")
            for hop in route:
                nest.add(nest.copy(hop, whole[byte], local[name, memory][byte], [byte], 1), 1)
        addresses[view] = nest.places.offset(local[name, memory]) + start
    for tensor in packed:
        memory, content = job.views[tensor.name].memory, tensor.values.astype(tensor.values.dtype.newbyteorder("<"))
        constant = Constant(nest.places.new("weights", memory), memory, tensor.nbytes, (), partial(_content, content))
        nest.want([constant], 0)
        addresses[tensor.name] = nest.places.offset(constant.tensor)
    cycles, femtojoules = (substitute(cost, fields).lo for cost in (job.cycles, job.femtojoules))
    for view, address in addresses.items():
        (field,) = fields_in(job.views[view].offset)
        fields[field] = address - substitute(job.views[view].offset, {field: 0})
    launch = Launch(job.unit, job.name, tuple(fields.values()))
    nest.add(Stage((job.unit, job.lane), nest.hardware.issue_cycles(job), cycles, femtojoules, (launch,)), 0)


def _content(values: Array, *_: object) -> Array:
    return values.view(np.uint8)


def commanded(layer: LayerOp, chip: Chip) -> Takeover | None:
    """On another chip, the cores compute what the command would have."""
    if (command := layer.fact("command", None)) is None:
        return None
    unit, name, title, meaning, *_ = command
    packed = layer.attributes.pop("packed")
    if (job := next((job for job in chip.jobs if (job.unit, job.name) == (unit, name)), None)) is None:
        return None
    assert isinstance(packed, Body)
    before: tuple[Kernel, ...] = layer.body[:-meaning]
    result = assign([], Tensor(nn.RESULT, (nn.operand_of(layer.result).size,), u8), [0], 0)
    knobs = ", ".join(f"{knob}={value}" for knob, value in layer.fact("knobs", ()))
    told = f"{unit} {name}, for {title}" + f"; calibrated: {knobs}" * bool(knobs)
    return Takeover(result, unit, told, True, partial(_launch, layer, job, packed.data), before=before)

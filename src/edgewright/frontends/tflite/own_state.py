"""The state that some custom operators keep for themselves, which no tensor in the file shows."""

from dataclasses import replace

from edgewright.frontends.tflite import tensors
from edgewright.frontends.tflite.options import whole_option
from edgewright.frontends.tflite.schema import ABSENT, StoredNode
from edgewright.frontends.tflite.scope import Scope
from edgewright.frontends.tflite.variables import Key
from edgewright.ir.elements import boolean, i32
from edgewright.ir.operators import Operand

_COUNTER = Operand((), i32)


def own_state(scope: Scope, node: StoredNode) -> dict[Key, Operand]:
    ends = (*node.inputs[:1], *node.outputs[:1])
    if node.operator != "CUSTOM" or node.custom_name in scope.model.builder.given.operators:
        return {}
    if len(ends) < 2 or ABSENT in ends:
        return {}

    def like(end: int, *last: int, dropped: int = 0) -> Operand:
        """The first operand or the first result, with other last dimensions."""
        tensor = scope.graph.tensors[ends[end]]
        return tensors.operand_of(tensor, (*tensor.shape[: max(len(tensor.shape) - len(last) - dropped, 0)], *last))

    match node.custom_name:
        case "CIRCULAR_BUFFER":
            parts = [like(1), _COUNTER]
        case "SignalFilterBankSpectralSubtraction":
            parts = [like(0)]
        case "SignalDelay":
            parts = [like(0, max(whole_option(node, "delay_length"), 1))]
        case "SignalFramer":
            parts = [like(0, max(framer_history(node), 1)), _COUNTER]
        case "SignalStacker":
            parts = [like(1), _COUNTER, replace(_COUNTER, element=boolean)]
        case "SignalOverlapAdd":
            parts = [like(0, *like(0).shape[-1:], dropped=1)]
        case _:
            return {}
    return {scope.key(ends[1], f"state {number} of tensor"): part for number, part in enumerate(parts)}


def framer_history(node: StoredNode) -> int:
    """Unless it is filled with zeros beforehand, the first frame starts at the first sample, and so they all lag."""
    step = whole_option(node, "frame_step", 1)
    size = whole_option(node, "frame_size", step)
    return size - step if whole_option(node, "prefill") else (size - 1) // step * step

"""The knob that narrows a layer's weights or its input."""

from collections.abc import Iterator, Sequence

from edgewright.accuracy.knobs.moves import Move, Stage
from edgewright.accuracy.nets.grids import BINARY, TERNARY
from edgewright.accuracy.nets.net import Net
from edgewright.accuracy.widths.placing import Bits


def width_name(bits: float) -> str:
    return {TERNARY: "ternary", BINARY: "binary"}.get(bits, f"{bits:g}-bit")


def width_moves(net: Net, base: Bits, weights: Sequence[float], activations: Sequence[float]) -> Iterator[Move]:
    for node in dict.fromkeys(step.node for step in net.layers()):
        for bits in (bits for bits in weights if bits != base.weights):
            yield Move(node, f"{width_name(bits)} weights", "bits", Stage.WEIGHT_BITS, bits=(("weights", bits),))
        for bits in (bits for bits in activations if bits != base.activations):
            yield Move(
                node, f"{width_name(bits)} input", "bits", Stage.ACTIVATION_BITS, bits=(("activations", int(bits)),)
            )

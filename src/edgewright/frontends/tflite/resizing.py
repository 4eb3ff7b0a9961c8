"""Converters for the operators that resize images."""

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.tflite.node import ANY, NUMERIC, Converter, Node
from edgewright.frontends.tflite.options import Options
from edgewright.ir.graph import require_valid
from edgewright.ir.operators import Gather, Operand, Resample
from edgewright.ir.operators.base import require
from edgewright.ir.operators.bilinear import Alignment, Bilinear, neighbours, spans
from edgewright.ir.operators.curves import nearest


def _size(node: Node) -> tuple[int, int]:
    batch, _, _, channels = node.ranked(0, 4, "input")
    height, width = node.integers(1, "size", 2)
    require_valid(Operand((batch, height, width, channels), node.result.element))
    return height, width


def _alignment(options: Options) -> Alignment:
    return "corners" if options["align_corners"] else "centres" if options["half_pixel"] else "start"


def _bilinear(node: Node) -> SSAValue:
    options, size, x = node.options("ResizeBilinear"), _size(node), node.value(0)
    require(not (options["align_corners"] and options["half_pixel"]), "it cannot align both corners and centres")
    if not node.result.element.real:
        return node.apply(Bilinear(size, _alignment(options)), x)
    for axis, new in enumerate(size, 1):
        before, after, fraction = neighbours(node.shape(0)[axis], new, _alignment(options))
        taps = (node.builder.constant(np.stack(pair, 1)) for pair in ((before, after), (1 - fraction, fraction)))
        x = x if new == node.shape(0)[axis] else node.apply(Resample(axis), x, *taps)
    return x


def _nearest(node: Node) -> SSAValue:
    options, x = node.options("ResizeNearestNeighbor"), node.value(0)
    for axis, new in enumerate(_size(node), 1):
        old = node.shape(0)[axis]
        length, steps = map(np.float32, spans(old, new, _alignment(options)))
        places = (np.arange(new, dtype=np.float32) + 0.5 * options["half_pixel"]) * (length / steps)
        positions = np.minimum(nearest(places) if options["align_corners"] else places, old - 1).astype(np.int32)
        x = node.apply(Gather(axis), x, node.builder.constant(positions))
    return x


CONVERTERS = {
    "RESIZE_BILINEAR": Converter(_bilinear, NUMERIC, 2),
    "RESIZE_NEAREST_NEIGHBOR": Converter(_nearest, ANY, 2),
}

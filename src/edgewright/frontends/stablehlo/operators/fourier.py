"""Fourier transforms."""

from edgewright.frontends.algebra import Tensor, fourier
from edgewright.frontends.algebra.movement import selected, stacked
from edgewright.frontends.stablehlo.node import Node, converts
from edgewright.frontends.stablehlo.values import Complex, Value, extent, whole


@converts("fft")
def fft(node: Node) -> Value:
    """Over the last axes. A real transform is real along the very last."""
    (x,), kind, lengths = node.operands, node.choice("fft_type"), node.integers("fft_length")
    last = len(extent(x)) - 1
    z: Tensor
    if isinstance(x, Complex):
        z = stacked(node, [whole(node, x.real), whole(node, x.imag)], -1)
    else:
        z = fourier.rfft(node, whole(node, x), last, lengths[-1])
    for axis in range(last + 1 - len(lengths), last + (kind in ("FFT", "IFFT"))):
        z = fourier.fft(node, z, axis, inverse=kind.startswith("I"))
    if kind == "IRFFT":
        return fourier.irfft(node, z, last, lengths[-1])
    return Complex(selected(node, z, -1, 0), selected(node, z, -1, 1))

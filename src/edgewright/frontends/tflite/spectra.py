"""Converters for the Fourier transform, and for the parts of its complex result."""

from dataclasses import replace

from edgewright.frontends.algebra import Tensor, rank_of
from edgewright.frontends.algebra.fourier import fft, rfft
from edgewright.frontends.algebra.movement import selected
from edgewright.frontends.tflite.node import FLOAT, Converter, Node
from edgewright.frontends.tflite.scope import Complex
from edgewright.frontends.tflite.tensors import COMPLEX
from edgewright.ir.operators.base import require


def _transform(node: Node) -> list[Complex]:
    g, x, (rows, columns) = node.algebra, node.value(0), node.integers(1, "lengths", 2)
    require(rank_of(x) >= 2, "its input must have at least 2 dimensions")
    bins = rfft(g, x, -1, columns)
    bins = bins if rows == node.shape(0)[-2] == 1 else fft(g, bins, -2, rows)
    return [Complex(*(g.value(selected(g, bins, -1, part)) for part in range(2)))]


def _imaginary(node: Node) -> Tensor:
    return replace(node, imaginary=True).value(0)


def _magnitude(node: Node) -> Tensor:
    g = node.algebra
    return g.map("sqrt", g.map("add", *(g.map("mul", part, part) for part in (node.value(0), _imaginary(node)))))


CONVERTERS = {
    "COMPLEX_ABS": Converter(_magnitude, (COMPLEX,)),
    "IMAG": Converter(_imaginary, (COMPLEX,)),
    "REAL": Converter(lambda node: node.value(0), (COMPLEX,)),
    "RFFT2D": Converter(_transform, FLOAT, 2),
}

"""Converters for the operators of TensorFlow Lite Micro's signal library that turn a frame into features."""

from functools import partial

import numpy as np

from edgewright.frontends.algebra import Tensor, shape_of
from edgewright.frontends.algebra.core import require_size
from edgewright.frontends.algebra.fourier import irfft, rfft
from edgewright.frontends.algebra.movement import padded, selected, sliced
from edgewright.frontends.algebra.reductions import reduced
from edgewright.frontends.tflite.node import FLOAT, SHORT, Converter, Node
from edgewright.frontends.tflite.options import whole_option
from edgewright.frontends.tflite.signal_streams import saturated
from edgewright.frontends.tflite.streaming import recall, remember
from edgewright.ir.elements import i16, u32, u64
from edgewright.ir.operators import Operand
from edgewright.ir.operators.base import require
from edgewright.ir.operators.micro_features import Bands, GainControl, NearestRoot, ScaledLog
from edgewright.ir.operators.micro_fft import MicroFourier

_LEVELS = ("uint32",)
_SAMPLES = (*FLOAT, *SHORT, "int32")
_MAX_FACTOR = (1 << 30) - 1  # so that two products with a uint32 sum within 63 bits


def _list(node: Node, position: int, kind: str) -> Tensor:
    node.ranked(position, 1, f"operand {position}")
    require(node.tensor(position).type == kind, f"operand {position} must be {kind}, not {node.tensor(position).type}")
    return node.plain(position)


def _window(node: Node) -> Tensor:
    g, weights = node.algebra, _list(node, 1, "int16")
    rows = g.reshape(node.plain(0), (-1, *shape_of(weights)))
    products = g.map("mul", g.cast(rows, np.int32), g.cast(weights, np.int32))
    return g.reshape(
        saturated(g, g.map("shift_right", products, whole_option(node.stored, "shift", 0, 31))), node.shape(0)
    )


def _auto_scale(node: Node) -> list[Tensor]:
    """The samples with as many more bits as fit, and that number."""
    g = node.algebra
    x = g.cast(_list(node, 0, "int16"), np.int32)
    peak = reduced(g, "max", g.map("abs", x), [0])
    room = g.map("and", g.map("less", peak, 2 << np.arange(14, dtype=np.int32)), g.map("greater", peak, 0))
    bits = reduced(g, "sum", g.cast(room, np.int32), [0], keep=False)
    return [g.cast(g.map("shift_left", x, bits), np.int16), bits]


def _transform(inverse: bool, node: Node) -> Tensor:
    """A spectrum's last axis holds each bin's real and then its imaginary part."""
    g, length, shape = node.algebra, whole_option(node.stored, "fft_length", 2), node.shape(0)
    fits = length % 2 == 0 and len(shape) > 0 and (shape[-1] == length + 2 if inverse else shape[-1] <= length)
    require(fits, f"an input of {list(shape)} does not suit a length of {length}")
    rows = g.reshape(node.plain(0), (-1, shape[-1]))
    if node.tensor(0).type != "float32":
        rows = g.apply(MicroFourier(inverse), rows if inverse else padded(g, rows, ((0, 0), (0, length - shape[-1]))))
    else:
        rows = irfft(g, g.reshape(rows, (-1, length // 2 + 1, 2))) if inverse else rfft(g, rows, -1, length)
    return g.reshape(rows, (*shape[:-1], -1))


def _energy(node: Node) -> Tensor:
    """The bins outside its range are zeros."""
    g, (room,) = node.algebra, node.declared(0).shape[-1:] or (0,)
    pairs = g.reshape(_list(node, 0, "int16"), (-1, 2))
    end = whole_option(node.stored, "end_index", 1, min(room, shape_of(pairs)[0]))
    start = whole_option(node.stored, "start_index", 0, end - 1)
    parts = (g.cast(selected(g, sliced(g, pairs, {0: range(start, end)}), 1, n), np.uint32) for n in range(2))
    return padded(g, g.map("add", *(g.map("mul", part, part) for part in parts)), ((start, room - end),))


def _filter_bank(node: Node) -> Tensor:
    """Band n rises over stretch n by the second list of weights, and falls over the next by the first."""
    x, count = _list(node, 0, "uint32"), whole_option(node.stored, "num_channels", 1)
    falling, rising, *stretches = (np.array(node.integers(position, "tables"), np.int64) for position in range(1, 6))
    require(all(node.tensor(position).type == "int16" for position in range(1, 6)), "its tables must be int16")
    require(all(len(table) > count for table in stretches), f"its tables do not describe {count} channel(s)")
    bins, firsts, widths = (table[: count + 1] for table in stretches)
    inside = max(bins + widths) <= shape_of(x)[0] and max(firsts + widths) <= min(len(falling), len(rising))
    require(
        min(map(min, (bins, firsts, widths))) >= 0 and bool(inside), "a channel lies outside its input or its weights"
    )
    require_size(shape := (count, max(*(widths[:-1] + widths[1:]), 1)))
    positions, weights = np.zeros(shape, np.int32), np.zeros(shape, np.int16)
    for band in range(count):
        up, down = np.arange(widths[band]), np.arange(widths[band + 1])
        positions[band, : len(up) + len(down)] = np.append(bins[band] + up, bins[band + 1] + down)
        weights[band, : len(up) + len(down)] = np.append(rising[firsts[band] + up], falling[firsts[band + 1] + down])
    return node.algebra.apply(Bands(), x, positions.astype(np.uint16), weights, like=Operand((), u64))


def _square_root(node: Node) -> Tensor:
    g = node.algebra
    roots = g.apply(NearestRoot(), _list(node, 0, "uint64"), like=Operand((), u32))
    return g.map("shift_right", roots, g.cast(g.reshape(node.plain(1), ()), np.uint32))


def _spectral_subtraction(node: Node) -> list[Tensor]:
    """The levels less a running estimate of the noise, and that estimate. Odd channels have their own smoothing."""
    g, x, option = node.algebra, _list(node, 0, "uint32"), partial(whole_option, node.stored)
    channels = option("num_channels", *shape_of(x) * 2)
    extra, bits = option("smoothing_bits", 0, 31), option("spectral_subtraction_bits", 0, 31)

    def weighted(levels: Tensor, *names: str) -> Tensor:
        factors = np.resize([option(name, 0, _MAX_FACTOR) for name in names], channels)
        return g.map("mul", g.cast(levels, np.int64), factors)

    def scaled(products: Tensor) -> Tensor:
        return g.cast(g.map("shift_right", products, bits), np.uint32)

    raised = g.map("shift_left", x, extra)
    kept = weighted(recall(node, 0), "one_minus_smoothing", "alternate_one_minus_smoothing")
    noise = scaled(g.map("add", weighted(raised, "smoothing", "alternate_smoothing"), kept))
    limited = g.map("min", noise, raised)
    remember(node, 0, noise := limited if option("clamping") else noise)
    rest = g.map("shift_right", g.map("sub", raised, limited), extra)
    return [g.map("max", rest, scaled(weighted(x, "min_signal_remaining"))), noise]


def _gain_control(node: Node) -> Tensor:
    operands = (_list(node, position, kind) for position, kind in enumerate(("uint32", "uint32", "int16")))
    return node.algebra.apply(GainControl(whole_option(node.stored, "snr_shift", 0, 32)), *operands)


def _logarithm(node: Node) -> Tensor:
    gain, bits = whole_option(node.stored, "output_scale"), whole_option(node.stored, "input_correction_bits", 0, 31)
    return node.algebra.apply(ScaledLog(gain, bits), node.plain(0), like=Operand((), i16))


CONVERTERS = {
    "SignalEnergy": Converter(_energy, SHORT),
    "SignalFftAutoScale": Converter(_auto_scale, SHORT),
    "SignalFilterBank": Converter(_filter_bank, _LEVELS, 6),
    "SignalFilterBankLog": Converter(_logarithm, _LEVELS),
    "SignalFilterBankSpectralSubtraction": Converter(_spectral_subtraction, _LEVELS),
    "SignalFilterBankSquareRoot": Converter(_square_root, ("uint64",), 2),
    "SignalIrfft": Converter(partial(_transform, True), _SAMPLES),
    "SignalPCAN": Converter(_gain_control, _LEVELS, 3),
    "SignalRfft": Converter(partial(_transform, False), _SAMPLES),
    "SignalWindow": Converter(_window, SHORT, 2),
}

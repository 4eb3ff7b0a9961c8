"""Quantised networks whose products are spelled in floats, in the ways that exporters leave them."""

import numpy as np

from support.onnx_models import from_text

_RNG = np.random.default_rng(0)


def gridded(*shape, axis=-1, zero=0):
    """Weights that were quantised by channel, and stored as floats."""
    along = [n if d == axis % len(shape) else 1 for d, n in enumerate(shape)]
    scales = _RNG.uniform(0.002, 0.004, along).astype(np.float32)
    return (_RNG.integers(-128, 128, shape) - zero).astype(np.float32) * scales


def _model(ports, body, **constants):
    return from_text(
        f"({ports}) => (float[] y) {{ {body} }}",
        s=np.float32(0.05),
        t=np.float32(0.02),
        z=np.int8(3),
        half=np.float32(0.5),
        last=np.array([-1]),
        **constants,
    )


_X, _TWO = "int8[32,64] q", "int8[32,64] q, int8[32,64] r"
_FIRST, _BOTH = "x = DequantizeLinear(q, s, z)", "x = DequantizeLinear(q, s, z) v = DequantizeLinear(r, t, z)"
HIDDEN = {
    "float weights": _model(_X, f"{_FIRST} y = MatMul(x, w)", w=gridded(64, 32)),
    "float weights with a zero point": _model(_X, f"{_FIRST} y = MatMul(x, w)", w=gridded(64, 32, zero=-20)),
    "a convolution": _model(
        "int8[1,16,12,12] q", f"{_FIRST} y = Conv<pads=[1,1,1,1]>(x, w)", w=gridded(32, 16, 3, 3, axis=0)
    ),
    "weights first": _model(_X, f"{_FIRST} y = MatMul(w, x)", w=gridded(48, 32, axis=0)),
    "multiply and sum": _model(
        "int8[32,1,64] q", f"{_FIRST} p = Mul(x, w) y = ReduceSum<keepdims=0>(p, last)", w=gridded(32, 64, axis=0)
    ),
    "a scaled input": _model(_X, f"{_FIRST} h = Mul(x, half) y = MatMul(h, w)", w=gridded(64, 32)),
    "a shifted input": _model(_X, f"{_FIRST} h = Sub(x, half) y = MatMul(h, w)", w=gridded(64, 32)),
    "a rectified input": _model(_X, f"{_FIRST} h = Relu(x) y = MatMul(h, w)", w=gridded(64, 32)),
    "a sum of two": _model(_TWO, f"{_BOTH} h = Add(x, v) y = MatMul(h, w)", w=gridded(64, 32)),
    "images joined": _model(
        "int8[1,8,8,8] q, int8[1,8,8,8] r",
        f"{_BOTH} h = Concat<axis=1>(x, v) y = Conv<pads=[1,1,1,1]>(h, w)",
        w=gridded(16, 16, 3, 3, axis=0),
    ),
    "two joined": _model(_TWO, f"{_BOTH} h = Concat<axis=1>(x, v) y = MatMul(h, w)", w=gridded(128, 32)),
}

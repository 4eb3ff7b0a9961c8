"""The functions of `nn.map`, as ONNX nodes."""

from collections.abc import Callable
from typing import Any, Protocol


class Emit(Protocol):
    def __call__(self, kind: str, *inputs: str | float, **attributes: Any) -> str:
        """Adds a node. A number becomes a float constant."""


_ALIKE = """
abs acos acosh add and asin asinh atan atanh ceil cos cosh div equal erf exp floor gelu greater less log max min mul neg
not or pow relu round sigmoid sign sin sinh softplus softsign sqrt sub tan tanh where xor
"""
# The operator, and the attributes that the function's parameters become.
_DIRECT: dict[str, tuple[str, ...]] = {
    **{name: (name.capitalize(),) for name in _ALIKE.split()},
    "less_equal": ("LessOrEqual",),
    "greater_equal": ("GreaterOrEqual",),
    "is_nan": ("IsNaN",),
    "is_inf": ("IsInf",),
    "prelu": ("PRelu",),
    "hard_swish": ("HardSwish",),
    "leaky_relu": ("LeakyRelu", "alpha"),
    "elu": ("Elu", "alpha"),
    "thresholded_relu": ("ThresholdedRelu", "alpha"),
    "hard_sigmoid": ("HardSigmoid", "alpha", "beta"),
}


def _modulo(emit: Emit, a: str, b: str) -> str:
    left = emit("Mod", a, b, fmod=1)
    return emit("Where", emit("Equal", emit("Sign", left), emit("Neg", emit("Sign", b))), emit("Add", left, b), left)


_COMPOSED: dict[str, Callable[..., str]] = {
    "not_equal": lambda emit, a, b: emit("Not", emit("Equal", a, b)),
    "rem": lambda emit, a, b: emit("Mod", a, b, fmod=1),
    "mod": _modulo,
    "rsqrt": lambda emit, x: emit("Reciprocal", emit("Sqrt", x)),
    "expm1": lambda emit, x: emit("Sub", emit("Exp", x), 1.0),
    "log1p": lambda emit, x: emit("Log", emit("Add", x, 1.0)),
    "trunc": lambda emit, x: emit("Mul", emit("Sign", x), emit("Floor", emit("Abs", x))),
    "round_away": lambda emit, x: emit("Mul", emit("Sign", x), emit("Floor", emit("Add", emit("Abs", x), 0.5))),
    "affine": lambda emit, x, slope, offset: emit("Add", emit("Mul", x, slope), offset),
    "scaled_tanh": lambda emit, x, gain, slope: emit("Mul", emit("Tanh", emit("Mul", x, slope)), gain),
    "gelu_tanh": lambda emit, x: emit("Gelu", x, approximate="tanh"),
    "log_add_exp": lambda emit, a, b: emit(
        "Add", emit("Max", a, b), emit("Softplus", emit("Neg", emit("Abs", emit("Sub", a, b))))
    ),
}
FUNCTIONS = frozenset([*_DIRECT, *_COMPOSED])


def mapped(emit: Emit, function: str, inputs: list[str], parameters: tuple[float, ...], bitwise: bool) -> str:
    if function in _COMPOSED:
        return _COMPOSED[function](emit, *inputs, *map(float, parameters))
    kind, *attributes = _DIRECT[function]
    kind = f"Bitwise{kind}" if bitwise and kind in ("And", "Or", "Xor", "Not") else kind
    return emit(kind, *inputs, **dict(zip(attributes, map(float, parameters))))

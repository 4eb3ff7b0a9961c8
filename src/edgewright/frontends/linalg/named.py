"""The named operations of `linalg`, each as the maps and the body of a generic one."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from edgewright.frontends.linalg.arithmetic import computed, converted
from edgewright.frontends.linalg.literals import decoded
from edgewright.frontends.linalg.program import Affine, AffineMap, Op, check
from edgewright.frontends.linalg.values import Scalar, is_float
from edgewright.ir.operators.base import require
from edgewright.ir.scalar import const

Term = Callable[[Sequence[Scalar], str], Scalar]  # of the inputs' elements, and the result's type


@dataclass(frozen=True)
class Named:
    maps: Sequence[AffineMap]
    term: Term
    combiner: str | None = None  # the operation that folds terms into the result


# A letter is a loop. In a window's input, d, h and w each stand for a position plus the tap with the capital letter.
_PRODUCTS = {
    "matmul": "mk,kn->mn",
    "matmul_transpose_a": "km,kn->mn",
    "matmul_transpose_b": "mk,nk->mn",
    "quantized_matmul": "mk,kn,,->mn",
    "batch_matmul": "bmk,bkn->bmn",
    "batch_matmul_transpose_a": "bkm,bkn->bmn",
    "batch_matmul_transpose_b": "bmk,bnk->bmn",
    "quantized_batch_matmul": "bmk,bkn,,->bmn",
    "batch_reduce_matmul": "bmk,bkn->mn",
    "matvec": "mk,k->m",
    "vecmat": "k,kn->n",
    "batch_matvec": "bmk,bk->bm",
    "batch_vecmat": "bk,bkn->bn",
    "dot": "k,k->",
    "conv_1d": "w,W->w",
    "conv_2d": "hw,HW->hw",
    "conv_3d": "dhw,DHW->dhw",
    "conv_1d_nwc_wcf": "nwc,Wcf->nwf",
    "conv_1d_ncw_fcw": "ncw,fcW->nfw",
    "conv_2d_nhwc_hwcf": "nhwc,HWcf->nhwf",
    "conv_2d_nhwc_hwcf_q": "nhwc,HWcf,,->nhwf",
    "conv_2d_nhwc_fhwc": "nhwc,fHWc->nhwf",
    "conv_2d_nhwc_fhwc_q": "nhwc,fHWc,,->nhwf",
    "conv_2d_nchw_fchw": "nchw,fcHW->nfhw",
    "conv_2d_ngchw_fgchw": "ngchw,fgcHW->ngfhw",
    "conv_2d_ngchw_gfchw": "ngchw,gfcHW->ngfhw",
    "conv_2d_ngchw_gfchw_q": "ngchw,gfcHW,,->ngfhw",
    "conv_3d_ndhwc_dhwcf": "ndhwc,DHWcf->ndhwf",
    "conv_3d_ndhwc_dhwcf_q": "ndhwc,DHWcf,,->ndhwf",
    "conv_3d_ncdhw_fcdhw": "ncdhw,fcDHW->nfdhw",
    "depthwise_conv_1d_nwc_wc": "nwc,Wc->nwc",
    "depthwise_conv_1d_ncw_cw": "ncw,cW->ncw",
    "depthwise_conv_1d_nwc_wcm": "nwc,Wcm->nwcm",
    "depthwise_conv_2d_nhwc_hwc": "nhwc,HWc->nhwc",
    "depthwise_conv_2d_nhwc_hwc_q": "nhwc,HWc,,->nhwc",
    "depthwise_conv_2d_nhwc_hwcm": "nhwc,HWcm->nhwcm",
    "depthwise_conv_2d_nhwc_hwcm_q": "nhwc,HWcm,,->nhwcm",
    "depthwise_conv_2d_nchw_chw": "nchw,cHW->nchw",
    "depthwise_conv_3d_ndhwc_dhwc": "ndhwc,DHWc->ndhwc",
    "depthwise_conv_3d_ncdhw_cdhw": "ncdhw,cDHW->ncdhw",
    "depthwise_conv_3d_ndhwc_dhwcm": "ndhwc,DHWcm->ndhwcm",
}
_EXTREMES = ("sum", "max", "min", "max_unsigned", "min_unsigned")
_POOLS = {
    f"pooling_{layout}_{kind}": f"{layout},{re.sub('[nc]', '', layout).upper()}->{layout}"
    for layout, count in {"nwc": 5, "nhwc": 5, "ndhwc": 3, "ncw": 2, "nchw": 2}.items()
    for kind in _EXTREMES[:count]
}
_ON_FLOATS = {
    **{name: f"arith.{name}f" for name in ("add", "sub", "mul", "div")},
    **{
        name: f"math.{name}"
        for name in ("exp", "log", "ceil", "floor", "round", "sqrt", "rsqrt", "tanh", "erf", "powf")
    },
    **{"max": "arith.maximumf", "min": "arith.minimumf", "abs": "math.absf", "negf": "arith.negf"},
}
_ON_INTEGERS = {
    **{name: f"arith.{name}i" for name in ("add", "sub", "mul")},
    **{name: f"arith.{name}si" for name in ("div", "max", "min")},
    **{f"{name}_unsigned": f"arith.{name}ui" for name in ("div", "max", "min")},
}
_ON_FLAGS = _ON_INTEGERS | {"add": "arith.ori", "mul": "arith.andi"}
_POINTWISE = [*_ON_FLOATS, "div_unsigned", "square", "reciprocal", "select", "copy", "fill"]
_CHOSEN = {"elemwise_unary": "exp", "elemwise_binary": "add"}  # by an attribute, with these as defaults
NAMES = [f"linalg.{name}" for name in (*_PRODUCTS, *_POOLS, *_POINTWISE, *_CHOSEN, "transpose", "broadcast")]


def _operation(function: str, element: str) -> str:
    if is_float(element):
        return _ON_FLOATS[function.removesuffix("_unsigned")]
    table = _ON_FLAGS if element == "i1" else _ON_INTEGERS
    check(function in table, f"{function} cannot take {element}")
    return table[function]


def _applied(function: str, *operands: Scalar) -> Scalar:
    first, element = operands[0], operands[-1].element
    match function:
        case "copy" | "fill":
            (only,) = operands
            return only
        case "square":
            return _applied("mul", *operands, first)
        case "reciprocal":
            return _applied("div", Scalar.of(const(1.0), element), *operands)
    return computed("arith.select" if function == "select" else _operation(function, element), operands, element)[0]


def _sliding_maps(op: Op, formula: str) -> list[AffineMap]:
    inputs, result = formula.split("->")
    source, *others = inputs.split(",")
    sliding = [letter for letter in source if letter.upper() in others[0]]
    # The input's own order, so that the innermost sum walks along its memory.
    loops = list(dict.fromkeys([*result, *(c.upper() if c in sliding else c for c in source)]))
    strides, dilations = (_per_dimension(op, key, len(sliding)) for key in ("strides", "dilations"))

    def position(letter: str) -> Affine:
        own: Affine = "operand", loops.index(letter)
        if letter not in sliding:
            return own
        n = sliding.index(letter)
        return "add", ("mul", own, strides[n]), ("mul", ("operand", loops.index(letter.upper())), dilations[n])

    rest = (AffineMap.taking(len(loops), list(map(loops.index, letters))) for letters in (*others, result))
    return [AffineMap(len(loops), tuple(map(position, source))), *rest]


def _per_dimension(op: Op, key: str, count: int) -> list[int]:
    if key not in op.attributes:
        return [1] * count
    values = decoded(op.attributes[key], {})[0]
    check(values.shape in ((), (count,)) and values.min() >= 1, f"it needs {count} positive {key}")
    return [int(n) for n in np.broadcast_to(values, count)]


def named(op: Op, ranks: Sequence[int], element: str) -> Named:
    """`ranks` are those of all its operands, and `element` is the type of its result."""
    name, attributes, rank = op.name.removeprefix("linalg."), op.attributes, ranks[-1]
    is_signed = not name.endswith("_unsigned") and attributes.get("cast") != "cast_unsigned"
    identity = AffineMap.taking(rank, range(rank))

    def cast(values: Sequence[Scalar], element: str) -> list[Scalar]:
        return [converted(value, element, is_signed) for value in values]

    def product(values: Sequence[Scalar], element: str) -> Scalar:
        a, b, *zero_points = cast(values, element)
        return _applied("mul", *(map(partial(_applied, "sub"), (a, b), zero_points) if zero_points else (a, b)))

    if name in _PRODUCTS:
        maps = attributes.get("indexing_maps") or _sliding_maps(op, _PRODUCTS[name])
        return Named(maps, product, _operation("add", element))
    require("indexing_maps" not in attributes, "only products can have maps of their own")
    if name in _POOLS:
        kind = name.split("_", 2)[2].replace("sum", "add")
        return Named(_sliding_maps(op, _POOLS[name]), lambda xs, to: cast(xs[:1], to)[0], _operation(kind, element))
    if name == "transpose":
        order = attributes["permutation"]
        check(sorted(order) == list(range(rank)), f"{order} is not an order of {rank} dimensions")
        return Named([AffineMap.taking(rank, [order.index(d) for d in range(rank)]), identity], lambda xs, _: xs[0])
    if name == "broadcast":
        kept = [d for d in range(rank) if d not in attributes["dimensions"]]
        return Named([AffineMap.taking(rank, kept), identity], lambda xs, _: xs[0])
    function = str(attributes.get("fun", _CHOSEN[name])).removesuffix("_signed") if name in _CHOSEN else name
    casts = name in (*_CHOSEN, "copy", "fill")
    is_signed = attributes.get("cast") != "cast_unsigned"
    maps = [identity if own else AffineMap(rank, ()) for own in ranks]
    return Named(maps, lambda xs, to: _applied(function, *(cast(xs, to) if casts else xs)))

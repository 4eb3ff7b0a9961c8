"""Resizing and sampling images."""

import math
from collections.abc import Callable

import numpy as np

from edgewright.frontends.algebra import Tensor, axes_in, rank_of, shape_of, type_of
from edgewright.frontends.algebra.core import require_size
from edgewright.frontends.algebra.indexing import gathered
from edgewright.frontends.algebra.resizing import Border, Curve, grid_sampled, interpolated
from edgewright.frontends.onnx.node import Node, converts
from edgewright.ir.elements import Array
from edgewright.ir.operators.base import require, require_shape

_NEAREST: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_MAPPINGS = (
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)  # fmt: skip
_CURVES: dict[str, Curve] = {
    "linear": "linear", "bilinear": "linear", "nearest": "nearest", "cubic": "cubic", "bicubic": "cubic",
}  # fmt: skip
_BORDERS: dict[str, Border] = {"zeros": "zeros", "border": "border", "reflection": "reflection"}


def _centres(mapping: str, old: int, new: int, scale: float, region: tuple[float, float]) -> Array:
    """Where each result lies in the input."""
    at, exact = np.arange(new, dtype=np.float64), scale * old
    match mapping:
        case "asymmetric":
            return at / scale
        case "tf_half_pixel_for_nn":
            return (at + 0.5) / scale
        case "align_corners":
            return at * (old - 1) / max(new - 1, 1)
        case "tf_crop_and_resize":
            share = at / (exact - 1) if new > 1 else at + 0.5
            return (region[0] + share * (region[1] - region[0])) * (old - 1)
        case "pytorch_half_pixel" if new == 1:
            return at
    return (at + 0.5) / scale - 0.5 + (old / 2 * (1 - new / exact) if mapping == "half_pixel_symmetric" else 0)


def _given(node: Node, position: int) -> bool:
    """Exporters write an empty tensor for an input that they leave out."""
    return node.has(position) and 0 not in shape_of(node.input(position))


def _targets(node: Node, old: list[int]) -> tuple[list[int], list[float]]:
    """The new sizes, and the scales."""
    policy, at = node.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller"), 1 + (node.opset > 10)
    require(not (_given(node, 3) and _given(node, 2)), "it has both scales and sizes")
    if not _given(node, 3):
        scales = list(node.reals("scales")) if node.opset < 9 else node.constant(at).ravel().tolist()
        require_shape(
            len(scales) == len(old) and all(0 < scale < math.inf for scale in scales), f"{scales} are not its scales"
        )
        return [int(np.float32(scale) * np.float32(size)) for scale, size in zip(scales, old)], scales
    sizes = list(node.indices(3))
    require_shape(len(sizes) == len(old) and min(sizes + old) > 0, f"{old} cannot be resized to {sizes}")
    scales = [new / size for new, size in zip(sizes, old)]
    if policy == "stretch":
        return sizes, scales
    scale = (min if policy == "not_larger" else max)(scales)
    return [int(scale * size + 0.5) for size in old], [scale] * len(old)


@converts("Resize", "Upsample")
def resize(node: Node) -> Tensor:
    x, modern = node.input(0), node.opset > 10
    axes = axes_in(node.integers("axes", range(rank_of(x))), rank_of(x))
    curve = _CURVES[node.choice("mode", "nearest", "linear", "cubic")]
    mapping = node.choice("coordinate_transformation_mode", *_MAPPINGS) if modern else "asymmetric"
    nearest, antialias, crops = node.choice("nearest_mode", *_NEAREST), node.flag("antialias"), "crop" in mapping
    sharpness, only_inside = node.real("cubic_coeff_a", -0.75), node.flag("exclude_outside")
    fill, dtype = node.real("extrapolation_value", 0.0), type_of(x)
    regions = (
        node.constant(1).ravel().tolist()
        if modern and _given(node, 1) and crops
        else [0.0] * len(axes) + [1.0] * len(axes)
    )
    require_shape(len(regions) == 2 * len(axes), f"its region must hold {2 * len(axes)} numbers")
    sizes, scales = _targets(node, [shape_of(x)[axis] for axis in axes])
    require_size([dict(zip(axes, sizes)).get(axis, size) for axis, size in enumerate(shape_of(x))])
    x, inside = x if curve == "nearest" else node.cast(x, np.float32), np.ones((), bool)
    for number in sorted(range(len(axes)), key=scales.__getitem__):  # what shrinks the tensor goes first
        axis, scale, old = axes[number], scales[number], shape_of(x)[axes[number]]
        if scale != 1:
            node.require_fixed(x, axis)
        centres = _centres(mapping, old, sizes[number], scale, (regions[number], regions[number + len(axes)]))
        if crops:
            inside = inside & ((centres >= 0) & (centres <= old - 1)).reshape(-1, *[1] * (rank_of(x) - 1 - axis))
        if curve == "nearest":
            rounding = _NEAREST[nearest if modern else "ceil" if scale < 1 else "floor"]
            x = gathered(node, x, np.clip(rounding(centres.round(9)), 0, old - 1).astype(np.int64), axis)
        else:
            x = interpolated(node, x, axis, centres, curve, max(antialias / scale, 1), sharpness, only_inside)
    return node.cast(x if inside.all() else node.map("where", inside, x, fill), dtype)


@converts("GridSample")
def grid_sample(node: Node) -> Tensor:
    curve, border = _CURVES[node.choice("mode", *_CURVES)], _BORDERS[node.choice("padding_mode", *_BORDERS)]
    return grid_sampled(node, node.floats(0), node.floats(1), curve, border, node.flag("align_corners"))

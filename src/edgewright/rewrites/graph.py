"""The `rewrite` stage."""

from collections.abc import Collection
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from edgewright.rewrites import constants, layout, quantised
from edgewright.rewrites.rules import Rule, apply_rules

_TIDY = (layout.merge_transposes, layout.merge_reshapes)
# The rounds are apart because they pull in opposite directions: the first moves a dequantize below a
# transpose, and the third moves the transpose below it.
_ROUNDS: tuple[tuple[Rule, ...], ...] = (
    (*_TIDY, quantised.dequantize_later, constants.fold_offset, quantised.quantize_earlier, quantised.integer_operator),
    (quantised.mixed_widths, quantised.integer_products),
    (
        *_TIDY,
        constants.fold_constant,
        layout.sink_transpose,
        layout.transpose_into_weights,
        layout.pad_into_window,
        layout.crop_into_window,
        constants.fold_scale,
        constants.fold_offset,
    ),
    (*_TIDY, layout.transpose_as_reshape),
)


@dataclass(frozen=True)
class Rewrite(ModulePass):
    """Fold constants, batch norm, pads and transposes, and bring quantised patterns to one form."""

    name = "rewrite"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite_graph(op)


def rewrite_graph(module: ModuleOp, without: Collection[Rule] = ()) -> None:
    for rules in _ROUNDS:
        apply_rules(module, tuple(rule for rule in rules if rule not in without))

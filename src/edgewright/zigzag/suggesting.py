"""ZigZag's mapping of a layer, as the pins that come nearest to it."""

import math

from edgewright.analysis.contractions import Contraction, contractions_of
from edgewright.describe.chip import Chip
from edgewright.ir.layers import LayerOp
from edgewright.ir.naming import main_kernel
from edgewright.ir.pins import Pins, Suggestion
from edgewright.matching.refusal import Refused
from edgewright.zigzag.arrays import Array, arrays_of
from edgewright.zigzag.modes import SIDES
from edgewright.zigzag.running import Answer, best_mapping


class ZigZag:
    name = "ZigZag"

    def __init__(self, chip: Chip, frugal: bool) -> None:
        self._chip, self._frugal, self._arrays = chip, frugal, arrays_of(chip)

    def suggest(self, layer: LayerOp, unit: str) -> Suggestion:
        """For the unit that the compiler chose."""
        kernel, array = main_kernel(layer.body), self._arrays.get(unit)
        found = next((one for one in contractions_of(layer) if one.kernel is kernel), None)
        if found is None or not kernel.axes:
            raise Refused("the layer has no loops over sums of products")
        if array is None:
            raise Refused(f"{unit} is no array of integer multipliers")
        answer = best_mapping(array, found, self._frugal)
        pins, left_out = pins_for(answer, array, found)
        remark = f"its own model expects {answer.cycles:,.0f} cycles and {answer.picojoules / 1e6:,.3f} uJ"
        remark += f"; it also cuts {' and '.join(left_out)}, which a pin cannot" * bool(left_out)
        return Suggestion(pins._replace(unit=unit) if self._chip.is_system else pins._replace(tiles=()), remark)


def pins_for(answer: Answer, array: Array, layer: Contraction) -> tuple[Pins, list[str]]:
    """With the summed loops that ZigZag cuts too. A tile is what all operands hold below their outermost memories."""
    loops = [loop for level in answer.levels["O"] for loop in level]
    # An operand's first level is its register, so one with two levels is read where it lies.
    inside = min((sum(map(len, own[:-1])) for own in answer.levels.values() if len(own) > 2), default=len(loops))
    lanes, tiles = array.unrolling(layer), {}
    for loop, axes in layer.axes.items():
        size = lanes.get(loop, 1) * math.prod(count for name, count in loops[:inside] if name == loop)
        for index in reversed(axes):
            tiles[index], size = min(size, index.extent), max(size // index.extent, 1)
    outwards = (index for name, _ in reversed(loops) for index in layer.axes[name])
    order = dict.fromkeys(index.name for index in outwards if index in layer.kernel.axes)
    summed = [index.name for loop in SIDES["terms"] for index in layer.axes[loop] if tiles[index] < index.extent]
    return Pins(tiles=tuple((index.name, tiles[index]) for index in layer.kernel.axes), order=tuple(order)), summed

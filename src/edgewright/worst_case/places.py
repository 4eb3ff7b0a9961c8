"""What the explorer is told of each instruction: its turn, the layer that starts there, and what idioms show."""

import itertools
import re
from collections.abc import Iterable

import numpy as np

from edgewright.ir.elements import Array
from edgewright.toolchain.elf import Image
from edgewright.worst_case.flow import Blocks, Loop, nested_order
from edgewright.worst_case.idioms import most_returns, positive_parts

_FIELDS = "rank", "rank_again", "most_returns", "layer", "is_never_negative"  # of a Place in explorer.h


def places_of(blocks: Blocks, image: Image) -> Array:
    (code,) = (section for section in image.sections if section.executable)
    places, ranks = np.zeros(code.size // 2 + 2, [(name, np.uint32) for name in _FIELDS]), itertools.count()
    # Halfwords inside instructions get ranks too, so that no two places share one.
    places["rank"] = places["rank_again"] = np.arange(len(places)) + 2 * len(places)

    def place_at(address: int) -> np.void:
        place: np.void = places[(address - code.address) // 2]
        return place

    def number(parts: Iterable[int | Loop]) -> None:
        for part in parts:
            if isinstance(part, Loop):
                number(part.body)
                place_at(part.head)["rank_again"] = next(ranks)
                place_at(part.head)["most_returns"] = most_returns(part, blocks, image.symbols)
                continue
            for place in (place_at(instruction.address) for instruction in blocks[part]):
                place["rank"] = place["rank_again"] = next(ranks)

    number(nested_order(blocks, list(blocks)))
    for address in itertools.chain.from_iterable(map(positive_parts, blocks.values())):
        place_at(address)["is_never_negative"] = 1
    for name, address in image.symbols.items():
        if label := re.fullmatch(r"board_layer_(\d+)_\d+", name):
            place_at(address)["layer"] = int(label[1]) + 1
    return places

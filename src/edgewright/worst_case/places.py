"""What the explorer is told of each instruction: its turn, the layer that starts there, and any limit on its loop."""

import bisect
import itertools
import re
from collections.abc import Iterable, Mapping

import numpy as np

from edgewright.ir.elements import Array
from edgewright.toolchain.elf import Image
from edgewright.worst_case.flow import Blocks, Loop, nested_order

_PLACE = np.dtype([(name, np.uint32) for name in ("rank", "rank_again", "most_returns", "layer")])  # as in explorer.h
_LONG_DIVISION = re.compile(r"compiler_rt\..*(div|mod).*")
_DIGIT_BITS, _CORRECTIONS = 16, 2


def _corrects_a_digit(loop: Loop, blocks: Blocks, functions: Mapping[int, str]) -> bool:
    """Whether this is the loop in which the run-time library's 64-bit division corrects a digit of its quotient.

    Each round adds the top digit of a normalised divisor, at least 2**15, to a remainder, and the loop ends when that
    reaches 2**16. So there are two rounds at most, which intervals cannot see.
    """
    members = [part for part in loop.body if isinstance(part, int)]
    starts = sorted(functions)
    if len(members) < len(loop.body) or loop.head in functions:
        return False
    if not _LONG_DIVISION.fullmatch(functions[starts[bisect.bisect(starts, loop.head) - 1]]):
        return False
    entries = {to for at, block in blocks.items() if at not in members for to in block[-1].following if to in members}
    shifts = {i.immediate for at in members for i in blocks[at] if i.name.startswith(("sll", "srl", "sra"))}
    return entries == {loop.head} and shifts == {_DIGIT_BITS}


def places_of(blocks: Blocks, image: Image) -> Array:
    (code,) = (section for section in image.sections if section.executable)
    places, ranks = np.zeros(code.size // 2 + 2, _PLACE), itertools.count()
    # Halfwords inside instructions get ranks too, so that no two places share one.
    places["rank"] = places["rank_again"] = np.arange(len(places)) + 2 * len(places)
    named = sorted(image.symbols.items(), key=lambda symbol: bool(_LONG_DIVISION.fullmatch(symbol[0])))
    functions = {at: name for name, at in named if not name.startswith((".", "$"))}

    def place_at(address: int) -> np.void:
        place: np.void = places[(address - code.address) // 2]
        return place

    def number(parts: Iterable[int | Loop]) -> None:
        for part in parts:
            if isinstance(part, Loop):
                number(part.body)
                place_at(part.head)["rank_again"] = next(ranks)
                place_at(part.head)["most_returns"] = _CORRECTIONS * _corrects_a_digit(part, blocks, functions)
                continue
            for place in (place_at(instruction.address) for instruction in blocks[part]):
                place["rank"] = place["rank_again"] = next(ranks)

    number(nested_order(blocks, list(blocks)))
    for name, address in image.symbols.items():
        if label := re.fullmatch(r"board_layer_(\d+)_\d+", name):
            place_at(address)["layer"] = int(label[1]) + 1
    return places

"""The knobs, by the names that users give them."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from edgewright.accuracy.knobs.factoring import factoring_moves
from edgewright.accuracy.knobs.moves import Move
from edgewright.accuracy.knobs.own import Knob, own_moves
from edgewright.accuracy.knobs.perforation import perforation_moves
from edgewright.accuracy.knobs.pruning import channel_moves, weight_moves
from edgewright.accuracy.knobs.sampling import filter_moves, reduction_moves
from edgewright.accuracy.nets.net import Net
from edgewright.errors import InputError

_OF_STRUCTURE: dict[str, Callable[[Net], Iterable[Move]]] = {
    "channels": channel_moves,
    "rank": factoring_moves,
    "magnitude": partial(weight_moves, by_activation=False),
    "activation": partial(weight_moves, by_activation=True),
    "perforation": perforation_moves,
    "filter-sampling": filter_moves,
    "reduction-sampling": reduction_moves,
}
PRUNING = ("channels", "rank", "magnitude", "activation")
TUNING = ("perforation", "filter-sampling", "reduction-sampling", "channels", "rank", "half", "bits")


def chosen(option: str, given: object, known: Sequence[str], own: bool = False) -> list[str | Knob]:
    """In tuning, "all" stands for every built-in one."""
    listed: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    listed = [name for knob in listed for name in (known if own and knob == "all" else [knob])]
    if not listed or not all((own and callable(knob)) or (isinstance(knob, str) and knob in known) for knob in listed):
        more = ", 'all', functions of a layer" * own
        raise InputError(f"{option} takes {', '.join(map(repr, known))}{more}, or a list of those; not {given!r}")
    return list(dict.fromkeys(listed))


def structure_moves(net: Net, knobs: Iterable[str | Knob]) -> list[Move]:
    """Those that change the net itself, and not its widths."""
    finders = (partial(own_moves, knob=knob) if callable(knob) else _OF_STRUCTURE.get(knob) for knob in knobs)
    return [move for find in finders if find for move in find(net)]

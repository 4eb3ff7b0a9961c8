"""Reading a schedule: a mapping from layers to pins, or a transform script."""

import difflib
import os
from collections.abc import Callable, Mapping
from numbers import Integral
from pathlib import Path

from edgewright.describe.units import CORES
from edgewright.errors import InputError
from edgewright.ir.pins import LAYOUTS, Entries, Pins, Schedule

_EXAMPLE = "{'conv1': {'unit': 'core', 'tiles': {'y': 8}}}"
_MOST_IN_A_BLOCK = 16


def _is_count(value: object, least: int, most: int = 1 << 31) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most


def _is_loop(value: object) -> bool:
    return isinstance(value, str) or _is_count(value, 0)


def _plain(value: object) -> str | int:
    return value if isinstance(value, str) else int(value)  # type: ignore[call-overload]


def _name(value: object) -> object:
    return value if isinstance(value, str) and value else None


def _tiles(value: object) -> object:
    if isinstance(value, Mapping) and all(_is_loop(loop) and _is_count(size, 1) for loop, size in value.items()):
        return tuple((_plain(loop), int(size)) for loop, size in value.items())
    return None


def _order(value: object) -> object:
    return tuple(map(_plain, value)) if isinstance(value, list | tuple) and all(map(_is_loop, value)) else None


def _block(value: object) -> object:
    sides = value if isinstance(value, list | tuple) and len(value) == 2 else [None]
    return tuple(map(_plain, sides)) if all(_is_count(side, 1, _MOST_IN_A_BLOCK) for side in sides) else None


# For each pin: what makes its value plain, or gives None; and what it should have been.
_READERS: dict[str, tuple[Callable[[object], object], str]] = {
    "unit": (lambda value: CORES if _name(value) == "cores" else _name(value), f"a unit's name, or {CORES!r}"),
    "method": (_name, "an instruction's name, 'plain', 'winograd' or 'sparse'"),
    "layout": (lambda value: value if _name(value) in LAYOUTS else None, " or ".join(map(repr, LAYOUTS))),
    "memory": (_name, "a memory's name"),
    "tiles": (_tiles, "positive sizes by loop, as in {'y': 8}"),
    "order": (_order, "a list of loops, as in ['k', 'y']"),
    "block": (_block, f"rows and columns of registers, from 1 to {_MOST_IN_A_BLOCK}, as in (4, 2)"),
    "fuse": (lambda value: value if isinstance(value, bool) else None, "True or False"),
}


def entries_for(layer: str | int, given: object) -> Entries:
    if not isinstance(given, Mapping):
        raise InputError(f"the schedule of {layer!r} must map pins to values, as in {_EXAMPLE}")
    entries = []
    for key, value in given.items():
        if key not in _READERS:
            hint = "".join(f"Did you mean {close}? " for close in difflib.get_close_matches(str(key), _READERS, n=1))
            raise InputError(f"the schedule of {layer!r} has no pin {key!r}. {hint}They are {', '.join(Pins._fields)}")
        read, wanted = _READERS[key]
        if (plain := read(value)) is None:
            raise InputError(f"in the schedule of {layer!r}, {key} is {wanted}; not {value!r}")
        if key == "fuse" and not isinstance(layer, str):
            raise InputError(f"fusion changes the layers' numbers, so name layer {layer} to pin its fusion")
        entries.append((key, plain))
    return tuple(entries)


def as_schedule(given: object) -> Schedule:
    if isinstance(given, str | os.PathLike):
        from edgewright.steering.transform_script import read_script

        return read_script(Path(given))
    if not isinstance(given, Mapping) or not all(map(_is_loop, given)):
        raise InputError(f"a schedule is a transform script's path, or pins by layer, as in {_EXAMPLE}")
    return tuple((_plain(layer), entries_for(layer, pins)) for layer, pins in given.items())

"""The `pin` stage: an expert's schedule is checked against each layer's loops, and put on its kernels."""

import difflib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from edgewright.describe.chip import Chip
from edgewright.describe.units import CORES
from edgewright.errors import InputError
from edgewright.ir import nn
from edgewright.ir.kernel import Kernel, Statement, Steps, map_kernels
from edgewright.ir.layers import LayerOp
from edgewright.ir.naming import layer_names, loops_of, main_kernel, names_matching, step_axes, summed_axes
from edgewright.ir.pins import PinRefused, Pins, Schedule, pinned_on
from edgewright.ir.scalar import Expr, axis
from edgewright.ir.traverse import reductions
from edgewright.schedule.flatten import restrict


@dataclass(frozen=True)
class Pin(ModulePass):
    """Each layer also records its loops, by the names that a schedule uses. Later entries of a schedule win."""

    name = "pin"
    chip: Chip
    schedule: Schedule

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        names = layer_names(op)
        wanted: dict[LayerOp, dict[str, object]] = {layer: {} for layer in names}
        for selector, entries in self.schedule:
            for layer in _selected(selector, names):
                wanted[layer] |= entries
        for layer, name in names.items():
            layer.record(loops=loops_of(layer.body))
            if entries := tuple(entry for entry in wanted[layer].items() if entry[0] != "fuse"):
                with pinned_on(name):
                    _pin(layer, Pins.of(entries), self.chip)


def _selected(selector: str | int, names: dict[LayerOp, str]) -> list[LayerOp]:
    if isinstance(selector, int):
        if selector not in range(len(names)):
            raise InputError(f"the schedule names layer {selector}, and the layers are 0 to {len(names) - 1}")
        return [list(names)[selector]]
    found = names_matching(selector, names.values())
    chosen = [layer for layer, name in names.items() if name in found]
    sources = [source for layer in names for source in nn.sources_of(layer)]
    if not chosen:  # a node that was fused into another
        found = names_matching(selector, sources)
        chosen = [layer for layer in names if found.intersection(nn.sources_of(layer))]
    if not chosen:
        hint = "".join(f"Did you mean {close!r}? " for close in difflib.get_close_matches(selector, sources, n=1))
        raise InputError(
            f"the schedule names {selector!r}, and no layer is called that. {hint}`edgewright run` lists the layers; "
            "a number, or a pattern with *, names one too"
        )
    return chosen


def _loop(given: str | int, body: Sequence[Statement], verb: str) -> Expr:
    """By name, or by position among the kernel's own loops and then the folded ones."""
    kernel = main_kernel(body)
    known = [*kernel.axes, *summed_axes(kernel), *step_axes(body)]
    found = next((index for position, index in enumerate(known) if given in (position, index.name)), None)
    if found is None:
        raise PinRefused(f"it has no loop {given!r}; its loops are {loops_of(body) or 'none'}")
    if found in kernel.axes:
        return found
    if found in step_axes(body):
        raise PinRefused(f"each step of {found.name} needs the one before, so to {verb} it would change the results")
    raise PinRefused(
        f"{found.name} is folded into each result. To {verb} it would store partial results in the layer's own type, "
        f"which would change them: keep to {', '.join(index.name for index in kernel.axes) or 'other pins'}"
    )


def _checked(pins: Pins, body: Sequence[Statement], chip: Chip) -> Pins:
    """With every loop given by its name."""
    units = [CORES, *(unit.name for unit in chip.units)]
    homes = dict.fromkeys([chip.near_memory.name, chip.data_memory.name] if chip.core.simulated else ["the arena"])
    if pins.unit not in units and pins.unit in [unit.name for unit in chip.core.units]:
        raise PinRefused(f"{pins.unit} is instructions of the core: pin one of them as the method")
    if pins.unit not in (None, *units):
        raise PinRefused(f"{chip.name} has no unit {pins.unit!r}: it has {', '.join(units)}")
    if pins.unit not in (None, CORES) and (pins.method or pins.block):
        raise PinRefused(f"method and block are for the cores, and the unit is {pins.unit}: leave them out")
    if (pins.method or pins.layout) and not reductions(main_kernel(body).value):
        raise PinRefused("it folds nothing, so it has only one method and layout: leave them out")
    if pins.memory not in (None, *homes):
        raise PinRefused(f"its result can be kept in {' or '.join(homes)}, not in {pins.memory!r}")
    order = [_loop(given, body, "move") for given in pins.order]
    tiles = [(_loop(given, body, "cut"), size) for given, size in pins.tiles]
    for index, size in tiles:
        if size > index.extent:
            raise PinRefused(f"{index.name} has {index.extent} points, so a tile cannot have {size}")
    if len(set(order)) < len(order) or len(dict(tiles)) < len(tiles):
        raise PinRefused("it names one loop twice")
    return pins._replace(
        order=tuple(index.name for index in order), tiles=tuple((index.name, size) for index, size in tiles)
    )


def in_order(kernel: Kernel) -> tuple[Expr, ...]:
    """Its axes: those that its pins name, and then the rest."""
    order = Pins.of(kernel.pins).order
    return tuple(sorted(kernel.axes, key=lambda index: (*order, index.name).index(index.name)))


def _tiled(kernel: Kernel) -> list[Statement]:
    """For a single core: loops over the whole tiles, and again for each ragged edge."""
    kernel, sizes = replace(kernel, axes=in_order(kernel)), dict(Pins.of(kernel.pins).tiles)
    cut = [(index, sizes[index.name]) for index in kernel.axes if sizes.get(index.name, index.extent) < index.extent]
    runs = [[(0, a.extent // n, n), *[(a.extent - a.extent % n, 1, a.extent % n)] * (a.extent % n > 0)] for a, n in cut]
    nests: list[Statement] = []
    for corner in itertools.product(*runs):
        counters, pieces = [], {}
        for (index, _), (start, count, size) in zip(cut, corner):
            counters.append(axis(f"tile_{index.name}", count))
            pieces[index] = (inside := axis(index.name, size),), counters[-1] * size + inside + start
        nest: Statement = restrict(kernel, pieces)
        for counter in reversed(counters):
            nest = Steps(counter, (nest,)) if counter.extent > 1 else nest
        nests.append(nest)
    return nests


def _pin(layer: LayerOp, pins: Pins, chip: Chip) -> None:
    """A layer's other kernels share the pins if they have the same loops, as the phases of a stride do."""
    pins = _checked(pins, layer.body, chip)

    def loops(kernel: Kernel) -> tuple[list[str], bool]:
        return [index.name for index in kernel.axes], bool(reductions(kernel.value))

    def pinned(kernel: Kernel) -> list[Statement]:
        if loops(kernel) != governed:
            return [kernel]
        kernel = replace(kernel, pins=pins.entries)
        return [kernel] if chip.is_system else _tiled(kernel)

    governed = loops(main_kernel(layer.body))
    layer.body = map_kernels(layer.body, pinned)
    told = ", ".join(f"{name}={dict(value) if name == 'tiles' else value}" for name, value in pins.entries)
    layer.record(pins=pins.entries)
    nn.tell(layer, "chosen", [f"pinned: {told}"])

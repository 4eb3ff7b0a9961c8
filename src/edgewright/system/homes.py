"""Which memory holds each tensor between layers: the scratchpad if it leaves room, external memory if it must."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from edgewright.analysis.lifetimes import lifetimes
from edgewright.ir import nn
from edgewright.ir.control import StateOp
from edgewright.ir.graph import operations
from edgewright.ir.layers import callers_of, layers, only_for_layers
from edgewright.ir.naming import first_source
from edgewright.ir.pins import PinRefused, Pins, pinned_on
from edgewright.schedule.allocate import Buffer, live_bytes, place
from edgewright.system.hardware import Hardware

_CODE_FOR_A_LAYER, _CODE_BESIDES = 5 << 10, 16 << 10  # bytes of main memory that are set aside
_TILE_SHARE, _LEAST_FOR_TILES = 0.4, 24 << 10


@dataclass(frozen=True)
class Homes:
    placed: dict[SSAValue, tuple[str, Buffer]]  # all others are in the data memory
    for_tiles: int  # bytes of the data memory that a layer may use for its tiles
    for_constants: float  # and that are left for constants
    held: Mapping[str, int] = field(default_factory=dict)  # the bytes at the start of a memory that stay from boot on

    def floor(self, memory: str, time: int) -> int:
        """The first byte above the tensors that are live in a layer."""
        live = (b for home, b in self.placed.values() if home == memory and b.first <= time <= b.last)
        return max((buffer.offset + buffer.size for buffer in live), default=self.held.get(memory, 0))


def choose_homes(module: ModuleOp, hardware: Hardware, near_room: int, held: int) -> Homes:
    homes = _homes(module, hardware, near_room - held)
    for memory, buffer in homes.placed.values():
        buffer.offset += held * (memory == hardware.chip.near_memory.name)
    return replace(homes, held={hardware.chip.near_memory.name: held})


def _homes(module: ModuleOp, hardware: Hardware, near_room: int) -> Homes:
    chip, ordered = hardware.chip, list(layers(module))
    data, near = chip.data_memory, chip.near_memory
    callers = callers_of(module)
    spans = lifetimes(module)
    alignment = max(map(hardware.buffer_alignment, (near.name, data.name, hardware.external or data.name)))
    buffers = {
        value: Buffer(-(-nn.operand_of(value).tensor.nbytes // alignment) * alignment, span.first, span.last)
        for value, span in spans.items()
        if only_for_layers(value)
    }
    pinned: dict[SSAValue, str] = {
        layer.result: home for layer in ordered if (home := Pins.of(layer.fact("pins", ())).memory)
    }
    placed: dict[SSAValue, tuple[str, Buffer]] = {}
    if near is not data:
        limit = max(near_room - max(near_room * _TILE_SHARE, _LEAST_FOR_TILES), near_room / 16)
        load = [0] * len(ordered)
        for value, buffer in sorted(
            buffers.items(), key=lambda e: (e[0] not in pinned, e[1].size * (e[1].last - e[1].first + 1))
        ):
            fits = max(load[buffer.first : buffer.last + 1]) + buffer.size <= limit
            if pinned[value] == near.name if value in pinned else fits:
                placed[value] = near.name, buffer
                load[buffer.first : buffer.last + 1] = (n + buffer.size for n in load[buffer.first : buffer.last + 1])
        while place([buffer for _, buffer in placed.values()], alignment) > limit and placed.keys() - pinned:
            free = (value for value in placed if value not in pinned)
            del placed[max(free, key=lambda value: placed[value][1].offset + placed[value][1].size)]
    for layer in (layer for layer in ordered if pinned.get(layer.result, data.name) != data.name):
        with pinned_on(first_source(layer)):
            if layer.result not in placed:
                raise PinRefused(f"its result is the caller's, a state or a branch's, and those stay in {data.name}")
            if (top := placed[layer.result][1].offset + placed[layer.result][1].size) > near_room:
                raise PinRefused(f"its result would reach byte {top:,} of {near.name}, which has {near_room:,} free")
    if hardware.external is None:
        return Homes(placed, data.size // 4, float("inf"))
    for_tiles = min(data.size // 8, near.size * 2)
    states = [op.result for op in operations(module) if isinstance(op, StateOp)]
    ports = sum(nn.operand_of(value).tensor.nbytes for value in (*callers, *states, *spans.keys() - buffers))
    room = data.size - ports - for_tiles - min(_CODE_BESIDES + _CODE_FOR_A_LAYER * len(ordered), data.size * 3 // 4)
    inside = {value: buffer for value, buffer in buffers.items() if value not in placed}
    outside: dict[SSAValue, Buffer] = {}
    while inside and (arena := place(list(inside.values()), alignment)) > room:
        _, time = max((size, time) for time, size in enumerate(live_bytes(list(inside.values()))))
        live = (value for value, buffer in inside.items() if buffer.first <= time <= buffer.last)
        largest = max(live, key=lambda value: (value not in pinned, inside[value].size))
        outside[largest] = inside.pop(largest)
    place(list(outside.values()), alignment)
    placed |= {value: (hardware.external, buffer) for value, buffer in outside.items()}
    return Homes(placed, for_tiles, room - (arena if inside else 0))

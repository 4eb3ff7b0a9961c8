"""The content of ZigZag's three input files."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from edgewright.analysis.contractions import LOOPS, Contraction
from edgewright.describe.memory import Memory
from edgewright.zigzag.arrays import Array
from edgewright.zigzag.modes import SIDES, Mode

Document = dict[str, Any]
LINKS = {"O": "O", "I": "I1", "W": "I2"}  # from a layer's operands to a memory's
_SUM_BITS = 32
_MOVED_BY = {
    "I": tuple(loop for loop in LOOPS if loop != "K"),
    "W": ("G", "K", *SIDES["terms"]),
    "O": (*SIDES["channels"], *SIDES["pixels"]),
}


def workload_entry(
    layer: Contraction, number: int, name: str, sources: Mapping[str, int], array: Array | None
) -> Document:
    """`sources` are the entries that compute I and W. An operand that none computes names this one."""
    bounds = layer.bounds
    space = "ZYX" if bounds["OZ"] * bounds["FZ"] > 1 else "YX"
    loops = [loop for loop in LOOPS if len(loop) == 1 or loop[1] in space]
    windows = {d: layer.window(d) for d in space}
    at = {side: "".join(f"[{side}{d.lower()}]" for d in space) for side in "oif"}
    spans = [(bounds[f"O{d}"] - 1) * w.stride + (bounds[f"F{d}"] - 1) * w.dilation + 1 for d, w in windows.items()]
    source, weights, result = layer.elements
    sums = result.bits if array and _outgrows_its_result(array, layer) else _SUM_BITS
    return {
        "id": number,
        "name": name,
        "operator_type": "Conv" if any(bounds[loop] > 1 for loop in loops if len(loop) > 1) else "Gemm",
        "equation": f"O[b][g][k]{at['o']}+=I[b][g][c]{at['i']}*W[g][k][c]{at['f']}",
        "dimension_relations": [
            f"i{d}={w.stride}*o{d}+{w.dilation}*f{d}" for d, w in zip(space.lower(), windows.values())
        ],
        "loop_dims": loops,
        "loop_sizes": [bounds[loop] for loop in loops],
        "operand_precision": {"I": source.bits, "W": weights.bits, "O": sums, "O_final": result.bits},
        "operand_source": {operand: sources.get(operand, number) for operand in "IW"},
        "pr_loop_dims": [f"I{d}" for d in space],
        "pr_loop_sizes": [max(span - w.before - w.after, 1) for span, w in zip(spans, windows.values())],
        "padding": [[w.before, w.after] for w in windows.values()],
    }


def _outgrows_its_result(array: Array, layer: Contraction) -> bool:
    """ZigZag 3.10 stops at an assertion if one register's sums can have more bits than all of a layer's results."""
    results, lanes = (_along(sizes, _MOVED_BY["O"]) for sizes in (layer.bounds, array.unrolling(layer)))
    return min(_depth("O", array.modes), -(-results // lanes)) * _SUM_BITS > results * layer.elements[2].bits


def _depth(operand: str, modes: Sequence[Mode]) -> int:
    """A multiplier's share of a block."""
    return max(_along(mode.block, _MOVED_BY[operand]) // _along(mode.lanes, _MOVED_BY[operand]) for mode in modes)


def _along(sizes: Mapping[str, int], loops: Sequence[str]) -> int:
    return math.prod(sizes.get(loop, 1) for loop in loops)


def dimensions(array: Array) -> dict[str, tuple[str, int]]:
    """The side and the size of each. The array is large enough for every mode."""
    sizes = {side: max(_along(mode.lanes, loops) for mode in array.modes) for side, loops in SIDES.items()}
    used = [(side, size) for side, size in sizes.items() if size > 1] or [("channels", 1)]
    return {f"D{number}": entry for number, entry in enumerate(used, 1)}


def chains_for(array: Array, layers: Sequence[Contraction]) -> dict[str, tuple[str, ...]]:
    """ZigZag starts every operand in its outermost memory, so an external one is there only if a layer needs it."""
    tensors = ((layer.source.attr, layer.weights.attr, layer.kernel.output) for layer in layers)
    data, needed = array.chip.data_memory, max(sum(tensor.nbytes for tensor in own) for own in tensors)
    beyond = (array.external,) if array.external and needed > data.size else ()
    return {operand: chain + beyond * (chain[-1] == data.name) for operand, chain in array.chains.items()}


def hardware(array: Array, layers: Sequence[Contraction]) -> Document:
    """`layers` give the sizes of the registers, and weigh the modes' energies, of which ZigZag takes one."""
    chains, sides = chains_for(array, layers), dimensions(array)
    bits = {operand: max(layer.elements[n].bits for layer in layers) for n, operand in enumerate("IW")}
    bits["O"] = max(_SUM_BITS, *(layer.elements[2].bits for layer in layers))
    modes = [array.mode_for(layer) or array.modes[0] for layer in layers]
    memories: Document = {}
    for operand in LINKS:
        # ZigZag fills the registers first, and finds no mapping if the next memory cannot hold what they do.
        above, spread = array.chip.memory(chains[operand][0]), max(_along(m.lanes, _MOVED_BY[operand]) for m in modes)
        room = 8 * above.size * above.copies // sum(above.name in chain for chain in chains.values())
        depth = max(min(_depth(operand, modes), room // spread // bits[operand]), 1)
        memories[f"{operand}_register"] = _register(operand, bits[operand], depth)
    height = {
        name: max(len(c) - c.index(name) for c in chains.values() if name in c) for name in sum(chains.values(), ())
    }
    for name in sorted(height, key=lambda name: -height[name]):
        memories[name] = _memory(array.chip.memory(name), chains, list(sides))
    spent = [(mode.pj, layer.macs) for mode, layer in zip(modes, layers)]
    return {
        "name": f"{array.chip.name} {array.unit}",
        "memories": memories,
        "operational_array": {
            "dimensions": list(sides),
            "sizes": [size for _, size in sides.values()],
            "unit_energy": round(sum(pj * macs for pj, macs in spent) / sum(macs for _, macs in spent), 6),
            "unit_area": 0.0,
        },
    }


def _port(name: str, kind: str, least: int, most: int, uses: Sequence[str]) -> Document:
    return {"name": name, "type": kind, "bandwidth_min": least, "bandwidth_max": most, "allocation": list(uses)}


def _register(operand: str, bits: int, depth: int) -> Document:
    """One for each multiplier. It costs nothing, as descriptions count its energy in the product's."""
    link = LINKS[operand]
    ways = [("r", "read", "tl"), ("w", "write", "fh"), *[("r", "read", "th"), ("w", "write", "fl")] * (operand == "O")]
    ports = [
        _port(f"{s}_port_{n // 2 + 1}", kind, bits, bits, [f"{link}, {way}"]) for n, (s, kind, way) in enumerate(ways)
    ]
    costs = {"r_cost": 0.0, "w_cost": 0.0, "area": 0.0, "latency": 1}
    return {"size": bits * depth, **costs, "operands": [link], "ports": ports, "served_dimensions": []}


def _memory(memory: Memory, chains: Mapping[str, tuple[str, ...]], served: list[str]) -> Document:
    """Reads and writes share its width. A cost is for an access of all of that."""
    held = [operand for operand, chain in chains.items() if memory.name in chain]
    ways = (f"{LINKS[x]}, {way}" for x in held for way in ("fh", "tl", *("fl", "th") * (x == "O")))
    width = memory.width * memory.copies
    return {
        "size": 8 * memory.size * memory.copies,
        **dict.fromkeys(("r_cost", "w_cost"), round(float(memory.pj * width), 6)),
        "area": 0.0,
        "latency": 1 + memory.latency,
        "operands": [LINKS[operand] for operand in held],
        "ports": [_port("rw_port_1", "read_write", 8, 8 * width, list(ways))],
        "served_dimensions": served,
    }


def mapping(array: Array, layers: Mapping[str, Contraction]) -> list[Document]:
    """Each layer's lanes are fixed, and its loops in time are left to ZigZag."""
    entries: list[Document] = [{"name": "default", "memory_operand_links": LINKS}]
    for name, layer in layers.items():
        unrolled = array.unrolling(layer)
        # ZigZag would fill a dimension that is left out, so an idle one is given a single lane.
        spatial = {
            dimension: [f"{loop}, {unrolled[loop]}" for loop in SIDES[side] if loop in unrolled]
            or [f"{SIDES[side][0]}, 1"]
            for dimension, (side, _) in dimensions(array).items()
        }
        entries.append({"name": name, "spatial_mapping": spatial, "memory_operand_links": LINKS})
    return entries

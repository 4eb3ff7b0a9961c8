"""Against bounds-check bypass: the cheapest cut between the loads that can stray and whatever would show their values.

A load is mended by a mask on its offset, if its variable's size is known. Any value is mended by a fence after it.
"""

from collections.abc import Collection, Mapping, Sequence

from edgewright.firmware.hardening.secrets import is_pure
from edgewright.firmware.hardening.writing import Writer, replace_each
from edgewright.firmware.llvm.flow import Flow, networkx
from edgewright.firmware.llvm.places import ANYWHERE, Places
from edgewright.firmware.llvm.syntax import Function, Instruction

FENCE = 'call void asm sideeffect "fence", "~{memory}"()'
_MASK_CYCLES, _TURNS = 5, 8  # that a mask takes; that a loop is taken to make


def _shown(own: Instruction) -> list[str]:
    """The operands that decide an address or a time. The back end makes a branch of a choice."""
    if own.op in ("load", "store", "udiv", "sdiv", "urem", "srem"):
        return [own.operands[-1].value]
    if own.op == "select":
        return [own.operands[0].value]
    branching = own.op == "call" and not (own.callee == "asm" and is_pure(own))
    return own.uses if own.op in ("br", "switch") or branching else []


def _extent(places: Places, load: Instruction) -> tuple[bool, tuple[str, int] | None]:
    """Whether it can stray; and its variable with its last offset, if there is one and that is known."""
    found, size = places.of(load.operands[0].value), places.bytes_of(load.type)
    lasts = {root: None if root == ANYWHERE or not (own := places.size(root)) else own - size for root, _, _ in found}
    fixed = all(low == high and root != ANYWHERE for root, low, high in found)
    strays = not fixed and any((last := lasts[root]) is None or low < 0 or high > last for root, low, high in found)
    (root, last), *others = lasts.items()
    return strays, None if others or last is None else (root, last)


def _masked(function: Function, load: Instruction, root: str, last: int) -> list[Instruction]:
    write = Writer(function, load)
    ends = (write(f"ptrtoint ptr {pointer} to i32") for pointer in (load.operands[0].value, root))
    offset = write.hidden(write(f"sub i32 {', '.join(ends)}"))
    mask = write.hidden(write(f"sext i1 {write(f'icmp ule i32 {offset}, {last}')} to i32"))
    pointer = write(f"getelementptr i8, ptr {root}, i32 {write(f'and i32 {offset}, {mask}')}")
    return write.as_result(f"load {'volatile ' * load.is_volatile}{load.type}, ptr {pointer}, align {load.alignment}")


def _fenced(block: Sequence[Instruction], cut: Collection[str]) -> list[Instruction]:
    """What needs no value that waits for a fence goes ahead of it, so that one fence serves many."""
    done, left = list[Instruction](), list(block)
    while left:
        waiting, later = set[str | None](), list[Instruction]()
        for number, own in enumerate(left):
            needs = own.op != "phi" and not waiting.isdisjoint(own.uses)
            fixed = own is block[-1] or own.op == "store" or own.is_volatile or (own.op == "call" and not is_pure(own))
            if fixed and (needs or later or (own is block[-1] and waiting)):
                later += left[number:]
                break
            (later if needs else done).append(own)
            waiting.update([own.name] * (needs or own.name in cut))
        done += [Instruction(None, FENCE, later[0].place)] if later else []
        left = later
    return done


def protect(function: Function, sizes: Mapping[str, int], fence_cycles: int) -> tuple[int, int]:
    """Gives the number of fences, and of masks."""
    flow, places, graph = Flow(function), Places(function, sizes, trusting=False), networkx().DiGraph()
    graph.add_nodes_from(["loads", "shown"])
    maskable, speculated = dict[str | None, tuple[str, int]](), False
    for block in flow.order:
        turns = _TURNS ** flow.depth(block)
        for own in function.blocks[block]:
            graph.add_edge((own.name, "made"), own.name, capacity=fence_cycles * turns) if own.name else None
            graph.add_edges_from((value, "shown") for value in _shown(own) if value in places.made)
            pointers = (
                [place.root for place in places.of(own.operands[-1].value)] if own.op in ("load", "store") else []
            )
            if own.op == "store":
                graph.add_edges_from((own.operands[0].value, (root, "held")) for root in pointers)
            elif own.op == "load":
                graph.add_edges_from(((root, "held"), (own.name, "made")) for root in (*pointers, ANYWHERE))
                strays, extent = _extent(places, own)
                if strays and (speculated or flow.depth(block)):
                    graph.add_edge(
                        "loads", (own.name, "made"), **({"capacity": _MASK_CYCLES * turns} if extent else {})
                    )
                    maskable |= {own.name: extent} if extent else {}
            elif own.name:
                graph.add_edges_from((value, (own.name, "made")) for value in own.uses if value in places.made)
            speculated |= len(own.targets) > 1 or own.op == "select"
    _, (reached, _) = networkx().minimum_cut(graph, "loads", "shown")
    masks = {name: extent for name, extent in maskable.items() if (name, "made") not in reached}
    cut = {name for name in places.made if (name, "made") in reached and name not in reached}
    function.blocks = {name: _fenced(block, cut) for name, block in function.blocks.items()}
    replace_each(function, lambda own: _masked(function, own, *masks[own.name]) if own.name in masks else None)
    return sum(own.text == FENCE for own in function), len(masks)


def fence_every_branch(function: Function) -> int:
    """On each of its sides. Gives the number of fences."""
    sides = {side for block in function.blocks.values() if len(block[-1].targets) > 1 for side in block[-1].targets}
    for block in map(function.blocks.__getitem__, sides):
        first = sum(own.op == "phi" for own in block)
        block.insert(first, Instruction(None, FENCE, block[first].place))
    return len(sides)

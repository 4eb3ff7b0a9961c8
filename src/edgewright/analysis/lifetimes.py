"""When each buffer is in use. Time counts layers in the order of the program's text."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue

from edgewright.ir.attributes import Plain
from edgewright.ir.control import BranchOp, BufferOp, LoopOp
from edgewright.ir.graph import main_function, module_fact, operations
from edgewright.ir.layers import LayerOp, callers_of, root_of


@dataclass
class Lifetime:
    first: int
    last: int
    plain: bool  # one layer writes it, only layers read it, and the last of them does so once


def lifetimes(module: ModuleOp) -> dict[SSAValue, Lifetime]:
    """As `analyse` recorded them, if it has run."""
    if not module_fact(module, "analysed", False):
        return find_lifetimes(module)
    recorded = ((op, op.attributes.get("live")) for op in operations(module))
    return {op.results[0]: Lifetime(*live.data) for op, live in recorded if isinstance(live, Plain)}


def find_lifetimes(module: ModuleOp) -> dict[SSAValue, Lifetime]:
    """Of the buffers that are neither the caller's nor state. The sides of a branch never overlap, so they share."""
    found: dict[SSAValue, Lifetime] = {}
    callers, time = callers_of(module), 0

    def visit(block: Block) -> set[SSAValue]:
        nonlocal time
        used: set[SSAValue] = set()
        for op in block.ops:
            if not isinstance(op, LayerOp | BranchOp | LoopOp):
                continue
            start, is_layer = time, isinstance(op, LayerOp)
            for root in map(root_of, (*op.operands, *op.results) if is_layer else op.operands[:1]):
                if root not in callers and isinstance(root.owner, LayerOp | BufferOp):
                    span = found.setdefault(root, Lifetime(time, time, isinstance(root.owner, LayerOp)))
                    span.last, span.plain = time, span.plain and is_layer
                    used.add(root)
            time += is_layer
            inner = {root for region in op.regions for root in visit(region.block)}
            if isinstance(op, LoopOp):  # what it reads from outside is needed again in the next round
                for span in (found[root] for root in inner | {root_of(op.initial[0])} & found.keys()):
                    if span.first < start:
                        span.last, span.plain = max(span.last, time - 1), False
            used |= inner
        return used

    visit(main_function(module).body.block)
    return found

"""A function's blocks as a graph: their order, their loops, and where branches meet again."""

from collections.abc import Collection
from typing import Any, NamedTuple

from edgewright.extras import imported
from edgewright.firmware.llvm.syntax import Function

_END = "the end"


def networkx() -> Any:
    return imported("networkx", "working on LLVM IR", "firmware")


class Loop(NamedTuple):
    header: str
    blocks: frozenset[str]


class Flow:
    def __init__(self, function: Function) -> None:
        nx, self.entry = networkx(), next(iter(function.blocks))
        self.graph = nx.DiGraph({name: block[-1].targets for name, block in function.blocks.items()})
        self.order: list[str] = list(nx.dfs_postorder_nodes(self.graph, self.entry))[::-1]
        above, bodies = nx.immediate_dominators(self.graph, self.entry), dict[str, set[str]]()
        self.is_reducible, self.forward = True, self.graph.subgraph(self.order).copy()
        rank = {name: number for number, name in enumerate(self.order)}
        for source, header in [(a, b) for a, b in self.forward.edges if rank[b] <= rank[a]]:
            block = source
            while block not in (header, self.entry):
                block = above[block]
            self.is_reducible &= block == header
            inside = nx.restricted_view(self.graph, [header] * (source != header), [])
            bodies.setdefault(header, {header}).update(
                {source, *nx.ancestors(inside, source)} if source != header else ()
            )
            self.forward.remove_edge(source, header)
        self.loops = sorted(
            (Loop(header, frozenset(own)) for header, own in bodies.items()), key=lambda own: len(own.blocks)
        )

    @property
    def always(self) -> list[str]:
        """The blocks that every call runs, if it ends."""
        graph = networkx().DiGraph([*self.graph.edges, *((own, _END) for own in self.order if not self.graph[own])])
        above, found = networkx().immediate_dominators(graph, self.entry), [_END]
        while found[-1] != self.entry:
            found.append(above.get(found[-1], self.entry))
        return found[1:]

    def loop_of(self, block: str) -> Loop | None:
        """The innermost."""
        return next((loop for loop in self.loops if block in loop.blocks), None)

    def depth(self, block: str) -> int:
        return sum(block in loop.blocks for loop in self.loops)

    def exits(self, loop: Loop) -> list[tuple[str, str]]:
        return [(a, b) for a in self.order if a in loop.blocks for b in self.graph[a] if b not in loop.blocks]

    def meeting(self, block: str) -> str | None:
        """The first block through which all ways from this one go, of those that stay in its loop."""
        loop, nx = self.loop_of(block), networkx()
        inside = self.forward.subgraph(loop.blocks if loop else self.order).copy()
        latches = [own for own in inside if not inside[own] and self.loop_of(own) == loop]
        inside.add_edges_from((own, _END) for own in latches)
        for inner in (own for own in self.loops if own != loop and own.blocks <= set(inside)):
            inside.add_edges_from(
                (a, b)
                for a in inner.blocks
                if inner.header in self.graph[a]
                for _, b in self.exits(inner)
                if b in inside
            )
        found = nx.immediate_dominators(inside.reverse(), _END).get(block) if latches else None
        return None if found == _END else found

    def between(self, start: str, end: str, within: Collection[str]) -> list[str]:
        """The blocks that `start` leads to before `end`."""
        if start == end:
            return []
        found = {start, *networkx().descendants(self.graph.subgraph(set(within) - {end}), start)}
        return [block for block in self.order if block in found]


def prune(function: Function) -> Function:
    """Drop the blocks that nothing leads to, in which LLVM allows a value to be made from itself."""
    flow = Flow(function)
    function.blocks = {name: function.blocks[name] for name in flow.order}
    for name, block in function.blocks.items():
        sources = set(flow.graph.predecessors(name)) & set(flow.order)
        block[:] = [
            own.with_incoming([p for p in own.incoming if p[1] in sources]) if own.op == "phi" else own for own in block
        ]
    return function

"""Running rules on the `nn` graph until none applies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import GreedyRewritePatternApplier, PatternRewriter, PatternRewriteWalker, RewritePattern

from edgewright.errors import Unsupported
from edgewright.ir import nn
from edgewright.ir.control import LoopOp
from edgewright.ir.elements import Array
from edgewright.ir.graph import Builder, evaluate_operator
from edgewright.ir.operators import Dequantize, Operand, Operator


@dataclass(frozen=True)
class Node:
    """A value, with what computes it."""

    value: SSAValue

    @property
    def operator(self) -> Operator | None:
        return nn.operator_of(self.value)

    @property
    def operand(self) -> Operand:
        return nn.operand_of(self.value)

    @property
    def inputs(self) -> tuple["Node", ...]:
        return tuple(map(Node, nn.inputs_of(self.value)))

    @property
    def values(self) -> tuple[SSAValue, ...]:
        """Its inputs' values."""
        return nn.inputs_of(self.value)

    @property
    def sources(self) -> tuple[str, ...]:
        return nn.sources_of(self.value.owner) if isinstance(self.value.owner, Operation) else ()

    @property
    def used_once(self) -> bool:
        """And as often as it is computed: a reader in a loop must not draw it in."""
        owner = self.value.owner
        return self.value.has_one_use() and _loop_around(next(iter(self.value.uses)).operation) is _loop_around(owner)

    @property
    def is_constant(self) -> bool:
        dequantised = isinstance(self.operator, Dequantize) and self.inputs[0].operand.data is not None
        return dequantised or self.operand.data is not None

    @property
    def array(self) -> Array:
        """The values of a constant, or of a dequantised one."""
        if self.operand.data is not None:
            return self.operand.values
        return evaluate_operator(Dequantize(), self.operand, [self.inputs[0].operand])


def _loop_around(place: Operation | Block) -> LoopOp | None:
    op = place.parent_op()
    return op if op is None or isinstance(op, LoopOp) else _loop_around(op)


def absorb(graph: Builder, *nodes: Node) -> None:
    """Name the next operations after `nodes`, the first of which does the real work."""
    graph.sources = tuple(dict.fromkeys(source for node in nodes for source in node.sources))


# A rule builds a value that equals the node's, or gives None. What it built in vain is dropped.
Rule = Callable[[Builder, Node], SSAValue | None]


@dataclass(frozen=True)
class _Pattern(RewritePattern):
    rule: Rule

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not isinstance(op, nn.OperatorOp):
            return
        built: list[Operation] = []
        graph = Builder(built.append)
        graph.sources = nn.sources_of(op)
        try:
            value = self.rule(graph, Node(op.result))
        except Unsupported:
            value = None
        if value is None:
            for unused in reversed(built):
                unused.erase()
            return
        assert value.type == op.result.type, f"{self.rule} changes the type of {op.name}"
        if "tensor" in op.attributes and isinstance(value.owner, nn.OperatorOp) and value.owner in built:
            value.owner.attributes["tensor"] = op.attributes["tensor"]
        kin = (new for new in built if isinstance(new, nn.OperatorOp) and new.name == op.name)
        for kind in nn.DECISIONS if isinstance(heir := next(kin, value.owner), Operation) else ():
            nn.tell(heir, kind, nn.told(op, kind))  # type: ignore[arg-type]
        rewriter.replace(op, built, [value])


def apply_rules(module: ModuleOp, rules: Sequence[Rule]) -> None:
    PatternRewriteWalker(GreedyRewritePatternApplier([_Pattern(rule) for rule in rules])).rewrite_module(module)

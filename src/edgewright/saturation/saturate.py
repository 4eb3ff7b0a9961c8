"""The `saturate` stage."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from edgewright.frontends.building import drop_unused
from edgewright.goals import Goals
from edgewright.ir import nn
from edgewright.ir.graph import add_notes, main_function, operations, record
from edgewright.ir.layers import macs_of
from edgewright.rewrites.graph import Rewrite
from edgewright.rewrites.rules import Node, Rule
from edgewright.saturation import hidden
from edgewright.saturation.costs import Costs
from edgewright.saturation.egraph import EGraph, Member, members_of
from edgewright.saturation.extraction import Extraction
from edgewright.saturation.testing import Tested
from edgewright.system.hardware import Hardware


@dataclass(frozen=True)
class Saturate(ModulePass):
    """Apply experts' rules and our own together, and keep the graph that costs least on this chip."""

    name = "saturate"
    hardware: Hardware
    goals: Goals

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        experts = [Tested(rule) for rule in sorted(self.goals.rules, key=repr)]
        costs, changed, notes = Costs(self.hardware, self.goals), False, []
        for block in [main_function(op).body.block, *(r.block for node in operations(op) for r in node.regions)]:
            rules: list[tuple[str, Rule]] = [(f"the rule {tested.rule.name}", tested) for tested in experts]
            if any(hidden.hides_products(Node(node.result)) for node in block.ops if isinstance(node, nn.OperatorOp)):
                rules += [(rule.__name__.replace("_", " "), rule) for rule in hidden.RULES]
            if rules:
                graph = EGraph(block)
                if not graph.saturate(rules) and experts:
                    notes.append("the rules kept making new graphs, so the search was stopped: a better one may exist")
                rebuilt = _Rebuilt(block, graph, costs, experts)
                if rebuilt.choice.taken or any(rebuilt.choice.declined.values()):
                    record(op, searched_for=self.hardware.chip.name)
                changed |= rebuilt.install()
        if changed:
            drop_unused(op)
            Rewrite().apply(ctx, op)
        notes += filter(None, map(_unused, experts))
        add_notes(op, *notes)


def _unused(tested: Tested) -> str:
    if not tested.matches:
        return f"{tested.rule} matches nothing: `opt --until rewrite` shows the operators that rules see"
    for sources, problem in tested.failures.items():
        return f"{tested.rule} is not used at {(*sources, 'a node')[0]!r}, as it changes the result there: {problem}"
    return ""


class _Rebuilt:
    """Puts the chosen members in the block, each where the first operation that needs it stood."""

    def __init__(self, block: Block, graph: EGraph, costs: Costs, experts: Sequence[Tested]) -> None:
        self.block, self.graph, self.experts = block, graph, experts
        self.own = [op for op in block.ops if isinstance(op, Member)]
        inside = set(self.own)
        roots = [graph.find(op.result) for op in self.own if any(u.operation not in inside for u in op.result.uses)]
        self.needless: set[Operation] = set()  # those that the rules show to equal an earlier value
        self.choice = Extraction(self._first_picks(), roots, costs)
        self.choice.improve([graph.find(op.result) for op in self.own])
        self.made: dict[SSAValue, SSAValue] = {}

    def _first_picks(self) -> dict[SSAValue, SSAValue]:
        """The model as it stands. Where rules have shown two of its values to be equal, the earlier one."""
        picks = {self.graph.find(value): leaf for leaf, value in self.graph.leaves.items()}
        for op in self.own:
            inputs, own = tuple(map(self.graph.find, op.operands)), self.graph.find(op.result)
            alike = (
                m for m in members_of(own) if isinstance(m.owner, type(op)) and m.owner.properties == op.properties
            )
            member = next(member for member in alike if nn.inputs_of(member) == inputs)
            if picks.setdefault(own, member) is not member:
                self.needless.add(op)
        return picks

    def install(self) -> bool:
        """Gives whether anything has changed."""
        changes = bool(self.choice.taken or self.needless)
        for op in self.own:
            own = self.graph.find(op.result)
            if changes and self.choice.readers[own]:
                new = self._value(own, op)
                if isinstance(new.owner, Member) and "tensor" in op.attributes:
                    new.owner.attributes.setdefault("tensor", op.attributes["tensor"])
                op.result.replace_all_uses_with(new)
                self._explain(op, self._worker(own) or op, own)
            elif self.choice.readers[own]:
                self._explain(op, op, own)
        return changes

    def _value(self, own: SSAValue, before: Operation) -> SSAValue:
        if own not in self.made:
            member = self.choice.picks.get(own, own)
            if member in self.graph.leaves:
                return self.graph.leaves[member]
            assert isinstance(member.owner, Operation)
            copy = member.owner.clone(value_mapper={x: self._value(x, before) for x in member.owner.operands})
            copy.attributes = dict(self.graph.origins[member.owner].attributes)
            self.block.insert_op_before(copy, before)
            self.made[own] = copy.results[0]
        return self.made[own]

    def _rule_of(self, member: SSAValue) -> str | None:
        origin = self.graph.origins.get(member.owner) if isinstance(member.owner, Operation) else None
        return origin.rule if origin else None

    def _made_by_rules(self, own: SSAValue, found: dict[SSAValue, str]) -> dict[SSAValue, str]:
        """This class and the new ones behind it, each with the rule that made its member."""
        if own in self.choice.picks and own not in found and (rule := self._rule_of(self.choice.picks[own])):
            for inner in (value for value in nn.inputs_of(self.choice.picks[own]) if value not in self.choice.taken):
                self._made_by_rules(inner, found)
            found[own] = rule
        return found

    def _worker(self, own: SSAValue) -> Operation | None:
        """The operation that is told of a choice: of the new ones, that with the most work."""
        made = (self.made[value].owner for value in (own, *self._made_by_rules(own, {})) if value in self.made)
        return max((op for op in made if isinstance(op, Member)), key=macs_of, default=None)

    def _explain(self, old: Operation, new: Operation, own: SSAValue) -> None:
        chosen, refused, names = [], [], {f"the rule {tested.rule.name}" for tested in self.experts}
        if move := self.choice.taken.get(own):
            by = ", ".join(dict.fromkeys(self._made_by_rules(own, {}).values())) or "rules"
            chosen.append(f"rewritten by {by}: about {move.cost:,.0f} cycles, from {move.instead_of:,.0f}")
        for move in self.choice.declined.get(own, ()):
            if (rule := self._rule_of(move.member)) in names:
                refused.append(f"{rule}: about {move.cost:,.0f} cycles, against {move.instead_of:,.0f}")
        for tested in self.experts:
            problem = tested.failures.get(nn.sources_of(old)) or tested.unbuilt.get(nn.sources_of(old))
            refused += [f"the rule {tested.rule.name}: {problem}"] * bool(problem)
        nn.tell(new, "chosen", chosen)
        nn.tell(new, "refused", refused)

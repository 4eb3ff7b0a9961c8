"""One block's operators as an e-graph, in xDSL's `equivalence` dialect.

Rules are plain functions of a node, as in the `rewrite` stage. Where a class has several members, a rule is run again
for each that it could have looked at.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.equivalence import ClassOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.transforms.common_subexpression_elimination import KnownOps

from edgewright.errors import Unsupported
from edgewright.ir import nn
from edgewright.ir.graph import Builder
from edgewright.ir.layers import LayerOp
from edgewright.ir.operators import Operator
from edgewright.rewrites.rules import Node, Rule

Member = nn.OperatorOp | LayerOp
_MAX_ROUNDS, _MAX_WAYS, _GROWTH, _LEAST_ROOM = 12, 256, 12, 4000


class Choices:
    """Goes through every sequence of answers to `pick`, one sequence a run."""

    def __init__(self) -> None:
        self._answers: list[list[int]] = []  # each one's number, and how many there are
        self._asked = 0
        self.members: dict[SSAValue, SSAValue] = {}

    def pick(self, count: int) -> int:
        if self._asked == len(self._answers):
            self._answers.append([0, count])
        self._asked += 1
        return self._answers[self._asked - 1][0]

    def advance(self) -> bool:
        while self._answers and self._answers[-1][0] + 1 == self._answers[-1][1]:
            self._answers.pop()
        if self._answers:
            self._answers[-1][0] += 1
        self._asked, self.members = 0, {}
        return bool(self._answers)


@dataclass(frozen=True)
class ClassNode(Node):
    """A class, seen as whichever of its members this run has picked."""

    choices: Choices = field(compare=False)
    graph: EGraph = field(compare=False)

    @property
    def member(self) -> SSAValue:
        if not isinstance(self.value.owner, ClassOp):
            return self.value
        if self.value not in self.choices.members:
            members = self.value.owner.operands
            self.choices.members[self.value] = members[self.choices.pick(len(members))]
        return self.choices.members[self.value]

    @property
    def operator(self) -> Operator | None:
        return nn.operator_of(self.member)

    @property
    def values(self) -> tuple[SSAValue, ...]:
        return nn.inputs_of(self.member)

    @property
    def inputs(self) -> tuple[ClassNode, ...]:
        return tuple(ClassNode(value, self.choices, self.graph) for value in self.values)

    @property
    def sources(self) -> tuple[str, ...]:
        owner = self.member.owner
        return self.graph.origins[owner].sources if isinstance(owner, Member) else ()

    @property
    def used_once(self) -> bool:
        """Nothing is replaced here, and extraction counts what is shared."""
        return True


@dataclass(frozen=True)
class Origin:
    """Of a member: an operation of the model, or else the rule that made it. Attributes would keep equals apart."""

    attributes: dict[str, Attribute]
    sources: tuple[str, ...]
    rule: str | None = None


class EGraph:
    """Constants stay outside the classes, so that their values can be seen. What comes from elsewhere is a leaf."""

    def __init__(self, block: Block) -> None:
        # These are slow to import, and most models need no e-graph.
        from xdsl.interpreter import Interpreter
        from xdsl.interpreters.ematch import EmatchFunctions
        from xdsl.interpreters.pdl_interp import PDLInterpFunctions

        self._block = Block()
        self._interpreter, self._xdsl = Interpreter(ModuleOp(Region(self._block))), EmatchFunctions()
        self._block.add_op(anchor := ModuleOp([]))
        PDLInterpFunctions.set_rewriter(self._interpreter, PatternRewriter(anchor))
        self.origins: dict[Operation, Origin] = {}
        self.leaves: dict[SSAValue, SSAValue] = {}  # the model's value that each stands for
        self._values: dict[SSAValue, ClassOp | SSAValue] = {}  # for each of the model's: a class, or a constant
        for op in block.ops:
            if isinstance(op, Member):
                inputs = [self.find(value) for value in op.operands]
                copy = op.clone(value_mapper=dict(zip(op.operands, inputs)))
                self._values[op.result] = self._handle(self._insert(copy, None))
        self._room = max(_GROWTH * len(self.origins), _LEAST_ROOM)

    @staticmethod
    def _handle(value: SSAValue) -> ClassOp | SSAValue:
        return value.owner if isinstance(value.owner, ClassOp) else value

    def find(self, value: SSAValue) -> SSAValue:
        """The class of one of the model's values, or the constant."""
        if value not in self._values:
            if isinstance(value.owner, nn.ConstantOp):
                self._values[value] = self._insert(value.owner.clone(), None)
            else:
                self.leaves[leaf := self._block.insert_arg(value.type, len(self._block.args))] = value
                self._values[value] = self._xdsl.get_or_create_class(self._interpreter, leaf)  # type: ignore[assignment]
        found = self._values[value]
        return self._xdsl.eclass_union_find.find(found).result if isinstance(found, ClassOp) else found

    def _insert(self, op: Operation, rule: str | None) -> SSAValue:
        origin = Origin(dict(op.attributes), nn.sources_of(op), rule)
        op.attributes = {}
        if (known := self._xdsl.known_ops.get(op)) is not None:
            op.drop_all_references()
            op = known
        else:
            self._block.add_op(op)
            self._xdsl.known_ops[op], self.origins[op] = op, origin
        if isinstance(op, nn.ConstantOp):
            return op.result
        return self._xdsl.get_or_create_class(self._interpreter, op.results[0]).result

    @property
    def members(self) -> list[Member]:
        return [op for op in self._block.ops if isinstance(op, Member)]

    def offers(self, member: Member, rule: Rule) -> Iterator[tuple[list[Operation], SSAValue]]:
        """What a rule builds for each way of matching, and the value that equals the member's."""
        choices, own = Choices(), class_of(member)
        for _ in range(_MAX_WAYS):
            choices.members[own] = member.result
            built: list[Operation] = []
            builder = Builder(built.append)
            builder.sources = self.origins[member].sources
            try:
                value = rule(builder, ClassNode(own, choices, self))
            except Unsupported:
                value = None
            if value is not None and value.type == own.type:
                yield built, value
            else:
                for op in built:
                    op.drop_all_references()
            if not choices.advance():
                return

    def saturate(self, rules: Sequence[tuple[str, Rule]]) -> bool:
        """Each round first matches everything, and then adds it all. Gives whether it came to an end by itself."""
        for _ in range(_MAX_ROUNDS):
            before = self._size()
            found = [(m, name, *offer) for m in self.members for name, rule in rules for offer in self.offers(m, rule)]
            equal = [(class_of(member).owner, self._add(built, value, name)) for member, name, built, value in found]
            for pair in equal:
                one, other = (self._xdsl.eclass_union_find.find(side).result for side in pair)  # type: ignore[arg-type]
                self._xdsl.union_val(self._interpreter, one, other)
            self._xdsl.rebuild(self._interpreter)
            self._xdsl.known_ops = KnownOps()
            for op in self._block.ops:
                if op in self.origins and not _is_constant_member(op):
                    self._xdsl.known_ops[op] = op
            if self._size() == before or len(self.members) > self._room:
                return self._size() == before
        return False

    def _size(self) -> tuple[int, int]:
        return len(self.members), sum(isinstance(op, ClassOp) for op in self._block.ops)

    def _add(self, built: Sequence[Operation], value: SSAValue, rule: str) -> ClassOp:
        placed: dict[SSAValue, SSAValue] = {}
        needed = {value}
        for op in reversed(built):
            needed.update(op.operands if op.results[0] in needed else ())
        for op in built:
            if op.results[0] in needed:
                op.operands = [placed.get(operand, operand) for operand in op.operands]
                placed[op.results[0]] = self._insert(op, rule)
            else:
                op.drop_all_references()
        value = placed.get(value, value)
        if isinstance(value.owner, nn.ConstantOp):  # a copy of it joins the class
            if value not in self._values:
                self._block.add_op(copy := value.owner.clone())
                self.origins[copy] = Origin({}, (), rule)
                self._values[value] = self._xdsl.get_or_create_class(self._interpreter, copy.result)  # type: ignore[assignment]
            return self._values[value]  # type: ignore[return-value]
        return value.owner  # type: ignore[return-value]


def _is_constant_member(op: Operation) -> bool:
    return isinstance(op, nn.ConstantOp) and isinstance(op.result.get_user_of_unique_use(), ClassOp)


def class_of(member: Member) -> SSAValue:
    user = next(iter(member.result.uses)).operation
    assert isinstance(user, ClassOp)
    return user.result


def members_of(value: SSAValue) -> Sequence[SSAValue]:
    """A constant has none."""
    return value.owner.operands if isinstance(value.owner, ClassOp) else ()

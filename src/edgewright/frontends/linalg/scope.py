"""Running the blocks of a file symbolically, one operation after another."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from edgewright.frontends.linalg import marks
from edgewright.frontends.linalg.program import MAX_OPS, Block, Module, Op, Type, check
from edgewright.frontends.linalg.storing import Storage, folded
from edgewright.frontends.linalg.tokens import STRING, unquoted
from edgewright.frontends.linalg.values import Patched, Scalar, Value, View, Work
from edgewright.ir.operators.base import require
from edgewright.ir.scalar import Expr
from edgewright.ir.traverse import reductions

Converter = Callable[["Scope", Op, Sequence[Value]], Sequence[Value]]

_ENDINGS = frozenset(["func.return", "linalg.yield", "tensor.yield", "scf.yield", "scf.condition"])
_WRITERS = frozenset(["tensor.insert_slice", "tensor.insert", "scf.yield", "func.return"])
_RESHAPES = ("tensor.expand_shape", "tensor.collapse_shape")
_NAMED_LOCATION = re.compile(rf"(?:fused(?:<.*>)?\[)?({STRING})(?!:)")


@dataclass
class Model:
    module: Module
    storage: Storage
    converters: Mapping[str, Converter]
    visited: int = 0

    def work_of(self, op: Op) -> Work:
        """An operation is known by the names that an export kept, or by its location's, or else by its line."""
        location = self.module.locations.get(op.location, op.location)
        named = _NAMED_LOCATION.match(location)
        sources = op.attributes.get(marks.SOURCES, [unquoted(named[1]) if named else f"line {op.line}"])
        check(isinstance(sources, list), f"{marks.SOURCES} must be a list")
        return Work(str(op.attributes.get(marks.OPERATOR, op.name.partition(".")[2])), tuple(map(str, sources)))


@dataclass(frozen=True)
class Scope:
    model: Model
    values: ChainMap[str, Value] = field(default_factory=ChainMap)
    block: Block = field(default_factory=Block)
    loops: Sequence[Expr] | None = None  # inside a scalar body: the loops of its operation

    @property
    def storage(self) -> Storage:
        return self.model.storage

    def view(self, value: Value) -> View:
        """A tensor that may be read freely."""
        return self.storage.readable(self.tensor(value))

    @staticmethod
    def tensor(value: Value) -> View | Patched:
        check(not isinstance(value, Scalar), f"it takes a tensor, not {value.type}")
        assert not isinstance(value, Scalar)
        return value

    def is_used(self, name: str) -> bool:
        return name in self.block.users

    def body(self, block: Block, arguments: Sequence[Value], loops: Sequence[Expr]) -> list[Value]:
        return replace(self, loops=loops).run(block, arguments)

    def run(self, block: Block, arguments: Sequence[Value]) -> list[Value]:
        """The operands of the operation that ends the block."""
        inner = self.entered(block, arguments)
        for op in block.ops:
            with self.model.module.blaming(op):
                operands = inner.operands(op)
                if op.name in _ENDINGS:
                    check(op is block.ops[-1], "it must end its block")
                    return operands
                inner.perform(op, operands)
        return []

    def entered(self, block: Block, arguments: Sequence[Value]) -> Scope:
        check(len(block.arguments) == len(arguments), f"its region must have {len(arguments)} arguments")
        require_types([declared for _, declared in block.arguments], arguments, "an argument of its region")
        named = {name: value for (name, _), value in zip(block.arguments, arguments)}
        return replace(self, values=self.values.new_child(named), block=block)

    def operands(self, op: Op) -> list[Value]:
        for name in op.operands:
            check(name in self.values, f"{name} is not defined, or is an empty tensor")
        found = [self.values[name] for name in op.operands]
        require_types(op.operand_types, found, "an operand")
        return found

    def perform(self, op: Op, operands: Sequence[Value]) -> None:
        model = self.model
        model.visited += 1
        require(model.visited <= MAX_OPS, f"with its calls, the model has more than {MAX_OPS:,} operations")
        require(op.name in model.converters, "this operation is not supported")
        if self.loops is None:
            self.storage.builder.sources = model.work_of(op).sources
        else:
            on_scalars = not op.regions and all(declared.sizes is None for declared in op.result_types)
            require(on_scalars or op.name == "arith.constant", "a scalar body can hold no regions, and make no tensors")
        results = model.converters[op.name](self, op, operands)
        check(len(results) == len(op.results) == len(op.result_types), f"it gives {len(results)} result(s)")
        require_types(op.result_types, results, "a result")
        for name, value in zip(op.results, results):
            check(name not in self.values, f"{name} is defined twice")
            self.values[name] = self._kept(name, value)

    def _kept(self, name: str, value: Value) -> Value:
        """A computed tensor is stored at once, unless its only user can take it into its own kernel."""
        if isinstance(value, Scalar) or value.work is None:
            return value
        if isinstance(value, View) and (known := folded(value)) is not None:
            return known
        users = self.block.users.get(name, [])
        if len(users) == 1 and users[0] in self.block.own:
            finishes = users[0].name.startswith(("linalg.", *_RESHAPES))
            if users[0].name in _WRITERS or (
                finishes and isinstance(value, View) and reductions(value.whole.value.expr)
            ):
                return value
        return self.storage.stored(value)


def require_types(declared: Sequence[Type], values: Sequence[Value], what: str) -> None:
    for wanted, value in zip(declared, values):
        if not wanted.admits(value.type):
            check(False, f"{what} is {value.type}, and is declared as {wanted}")

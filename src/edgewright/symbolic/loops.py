"""Lowered loops as the engine's programs. A vector is its lanes, and an instruction is what its description says."""

from collections.abc import Callable, Sequence

from edgewright.analysis.meaning import inputs_of, lanes_of
from edgewright.describe.core import Core
from edgewright.describe.instructions import DESTINATION, Command
from edgewright.describe.tracing import field_value
from edgewright.ir.elements import Element, i32
from edgewright.ir.expand import expand
from edgewright.ir.loops import Code, For, If, Let, Shared, Store, Update
from edgewright.ir.scalar import Expr, Kind, lanes_used, maximum, minimum, var
from edgewright.ir.tensors import Tensor, index_of
from edgewright.ir.traverse import reads, substitute
from edgewright.symbolic.assembler import Assembler, Held
from edgewright.symbolic.engine import Beyond, Region

Locate = Callable[[Tensor], tuple[Region, int]]  # a tensor's region, and the register that holds its start


class Loops(Assembler):
    like_c = True

    def __init__(self, core: Core, locate: Locate) -> None:
        super().__init__()
        self._commands, self._locate = {command.name: command for command in core.commands}, locate
        self._locals: dict[str, list[int]] = {}
        self._word = Region("a register", 4)

    def _access(self, op: str, tensor: Tensor, offset: int, element: Element, **more: int) -> int:
        """`offset` is a register, which counts the tensor's elements."""
        if tensor.element.bits % 8:
            raise Beyond("a tensor of less than a byte an element")
        (region, start), size = self._locate(tensor), tensor.element.bits // 8
        place = self.emit("MUL", offset, self.literal(size)) if size > 1 else offset, start, self.literal(tensor.nbytes)
        return self.access(op, region, place, element, subject=tensor.name, **more)

    def element(self, tensor: Tensor, index: Sequence[Expr], lane: int) -> int:
        return self._access("LOAD", tensor, self.value(tensor.offset(index), lane), tensor.element)

    def _packed(self, parts: Sequence[int], element: Element) -> int:
        """A word of these values, the first in the lowest bits."""
        if element.bits == 32:
            return parts[0]
        if element.bits % 8:
            raise Beyond("an instruction that gives less than a byte a lane")
        for number, part in enumerate(parts):
            place = self.literal(number * element.bits // 8), 0, self.literal(4)
            self.access("STORE", self._word, place, element, to=part)
        return self.access("LOAD", self._word, (0, 0, self.literal(4)), i32)

    def special(self, expr: Expr, lane: int) -> int:
        if expr.op == "var":
            held = self._locals[expr.name]
            return held[lane * (len(held) > 1)]
        if expr.op == "call":
            return self._called(self._commands[expr.name], expr.args, lane)
        if expr.op != "word":
            return super().special(expr, lane)
        (tensor, element), (place,) = expr.attr, expr.args
        if expr.lanes == 1:
            return self._access("LOAD", tensor, self.value(place), i32)
        count, first = 32 // element.bits, self.value(place)
        offsets = (self.emit("ADD", first, self.literal(lane * count + n)) for n in range(count))
        return self._packed([self._access("LOAD", tensor, offset, tensor.element) for offset in offsets], element)

    def _called(self, command: Command, arguments: Sequence[Expr], lane: int) -> int:
        result, words = command.registers[DESTINATION].element, dict(zip(inputs_of(command), arguments))
        count = 32 // result.bits
        meanings = lanes_of(command)[lane * count :][:count]
        known = dict(zip((field_value(*pair) for pair in command.immediates.items()), arguments[len(words) :]))
        meanings = tuple(substitute(meaning, known) for meaning in meanings)
        parts = {}
        for access in reads(*meanings):
            (position,), element = index_of(access), access.attr.element
            if position.op != "const":
                raise Beyond("an instruction that picks lanes by data")
            word, bit = divmod(position.lo * element.bits, 32)
            held = self.value(words[access.attr.name], word)
            held = self.emit("SHIFT", held, self.literal(bit)) if bit else held
            held = held if element.real else self.wrapped(held, element)
            parts[access] = var(f"register{held}", Kind(*access.kind[:3]))
            self.bound[parts[access]] = Held(held)
        found = [self.value(expand(substitute(meaning, parts))) for meaning in meanings]
        return self._packed(found, result) if result.bits < 32 or result.signed else self.wrapped(found[0], i32)

    def _assigned(self, local: Expr, value: Expr) -> list[int]:
        found = [self.value(value, lane) for lane in range(local.lanes)]
        return [self.wrapped(held, i32) if local.fits(i32) else self.emit("COPY", held) for held in found]

    def block(self, body: Sequence[Code]) -> None:
        for statement in body:
            self.running = isinstance(statement, Update)
            self._statement(statement)
            self.end_statement()

    def _statement(self, statement: Code) -> None:
        match statement:
            case For(index, body, start=Expr() as start):
                first, end = maximum(start, 0), minimum(start + statement.count, index.extent)
                with self.loop(index, self.value(end), self.value(first)):
                    self.block(body)
            case For() | Shared():
                with self.loops([statement.axis] if isinstance(statement, For) else statement.axes):
                    self.block(statement.body)
            case If(condition, then, otherwise):
                failed = self.emit("EQ", self.value(condition), 0)
                for test, body in (self.value(condition), then), (failed, otherwise):
                    with self.only_if(test):
                        self.block(body)
            case Let(local, value) if local.op == "axis":
                self.bind(local, self.held(value))
            case Let(local, value):
                self._locals[local.name] = self._assigned(local, value)
            case Update(local, value):
                for old, new in zip(self._locals[local.name], self._assigned(local, value)):
                    self.emit("COPY", new, to=old)
            case Store(tensor, offset, value, packed):
                lanes = max((lanes_used(part) for part in offset.free if part.op == "lane"), default=1)
                stores = [(self.value(offset, lane), self.value(value, lane)) for lane in range(lanes)]
                for place, held in stores:
                    self._access("STORE", tensor, place, i32 if packed else tensor.element, to=held)
            case _:
                raise Beyond("hand-written C")

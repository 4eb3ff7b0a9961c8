"""One layer's loops as a C function."""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from edgewright.codegen.expressions import ExpressionPrinter, bare, held_as, lane_in
from edgewright.codegen.hardware_loops import hardware_loop
from edgewright.codegen.prelude import Prelude, c_type
from edgewright.ir import nn
from edgewright.ir.kernel import fresh_name
from edgewright.ir.loops import Code, For, If, Let, Shared, Store, Update, buffers, expressions, statements
from edgewright.ir.scalar import Expr, lanes_used, maximum, minimum
from edgewright.ir.tensors import Tensor
from edgewright.ir.traverse import Linear

_LOCAL = re.compile(r"(v|t|acc)\d*")  # names that a function gives its own values


@dataclass(frozen=True)
class Function:
    """Constants arrive as arguments, so that layers of one shape come out as the same text, and can share it."""

    parameters: tuple[str, ...]
    body: str


Share = Callable[[Shared, dict[Tensor, str]], str]  # gives the statement that runs a loop on the threads


def _assignment(local: Expr, value: Expr, printer: ExpressionPrinter) -> str:
    return f"{local.name} = {bare(printer.given(value, held_as(local), local.lanes))};"


class FunctionPrinter:
    def __init__(self, prelude: Prelude, names: dict[Tensor, str], share: Share | None = None) -> None:
        self.prelude, self.names, self.share = prelude, names, share
        self.lines: list[str] = []
        self.numbers = itertools.count()

    def block(self, body: Sequence[Code], indent: str) -> None:
        for statement in body:
            self.statement(statement, indent)

    def statement(self, statement: Code, indent: str) -> None:
        def line(text: str) -> None:
            self.lines.append(indent + text)

        printer = ExpressionPrinter(self.prelude, expressions(statement), line, self.names.__getitem__, self.numbers)
        match statement:
            case For(hardware=True):
                for text in hardware_loop(statement, printer):
                    line(text)
            case For(index, body, start=Expr() as start):
                first, end = maximum(start, 0), minimum(start + statement.count, index.extent)
                limits = ExpressionPrinter(self.prelude, (first, end), line, numbers=self.numbers)
                begin, stop = limits.text(first), limits.text(end)
                line(f"for (int32_t {index.name} = {bare(begin)}; {index.name} < {stop}; {index.name}++) {{")
                self.block(body, indent + "  ")
                line("}")
            case Shared():
                assert self.share is not None
                line(self.share(statement, self.names))
            case For(index, body):
                line(f"for (int32_t {index.name} = 0; {index.name} < {index.extent}; {index.name}++) {{")
                self.block(body, indent + "  ")
                line("}")
            case If(condition, body, otherwise):
                line(f"if ({bare(printer.text(condition))}) {{")
                self.block(body, indent + "  ")
                if otherwise:
                    line("} else {")
                    self.block(otherwise, indent + "  ")
                line("}")
            case Let(local, value):
                line(f"{printer.type_of(local)} {_assignment(local, value, printer)}")
            case Update(local, value, pinned):
                pin = f" {self.prelude.macro('EW_PIN')}({local.name});" if pinned else ""
                line(_assignment(local, value, printer) + pin)
            case Store():
                line(self._store(statement, printer))

    def _store(self, store: Store, printer: ExpressionPrinter) -> str:
        place, element = Linear.of(store.offset), store.tensor.element
        lane, target = lane_in(place), printer.element(store.tensor, place)
        if store.packed:
            return f"*({self.prelude.word_type()} *)&{target} = {bare(printer.text(store.value))};"
        if lane is None:
            return f"{target} = {bare(printer.given(store.value, element, 1))};"
        type, value = self.prelude.type(element, lane.lanes), printer.given(store.value, element, lane.lanes)
        if lanes_used(lane) == lane.lanes:
            return f"*({type} *)&{target} = {bare(value)};"
        return f"{self.prelude.macro('EW_STORE_SOME')}({type}, &{target}, {lanes_used(lane)}, {value});"


def parameter_names(tensors: Sequence[Tensor]) -> dict[Tensor, str]:
    taken: set[str] = set()
    return {tensor: fresh_name(tensor.name + "_" * bool(_LOCAL.fullmatch(tensor.name)), taken) for tensor in tensors}


def print_function(
    body: Sequence[Code], prelude: Prelude, overlapping: set[str], share: Share | None = None
) -> tuple[Function, list[Tensor]]:
    """The function, and the tensor that each of its parameters stands for. `overlapping` buffers may share memory."""
    written = {statement.tensor.name for statement in statements(body) if isinstance(statement, Store)}
    tensors = sorted(buffers(body), key=lambda t: (t.data is not None, t.name in written, t.name != nn.RESULT, t.name))
    names = parameter_names(tensors)
    parameters = tuple(
        f"{'const ' * (t.name not in written)}{c_type(t.element)} *{'restrict ' * (t.name not in overlapping)}{name}"
        for t, name in names.items()
    )
    printer = FunctionPrinter(prelude, names, share)
    printer.block(body, "  ")
    return Function(parameters, "\n".join(printer.lines)), tensors

"""New operators that MLIR's IRDL declares. IRDL gives their operands' types, and a kernel in Python their meaning."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from xdsl.dialects.builtin import IntegerType, ModuleOp
from xdsl.dialects.irdl import irdl
from xdsl.interpreter import Interpreter, PythonValues, impl, register_impls
from xdsl.interpreters.irdl import IRDLFunctions
from xdsl.ir import Attribute, Block, Operation
from xdsl.irdl import AllOf, AnyAttr
from xdsl.utils.exceptions import DiagnosticException

from edgewright.errors import InputError, Unsupported
from edgewright.frontends.custom import View
from edgewright.ir.attributes import type_of
from edgewright.ir.elements import Element
from edgewright.ir.operators import Operand


@register_impls
class _Constraints(IRDLFunctions):
    """Those that xDSL lacks."""

    @impl(irdl.BaseOp)
    def run_base(self, interpreter: Interpreter, op: irdl.BaseOp, args: PythonValues) -> PythonValues:
        if op.base_name is None or op.base_name.data != "!builtin.tensor":
            raise InputError('irdl.base can only be "!builtin.tensor", as every operand is one')
        return (self.variable_wrap(interpreter, AnyAttr()),)

    @impl(irdl.AllOfOp)
    def run_all_of(self, interpreter: Interpreter, op: irdl.AllOfOp, args: PythonValues) -> PythonValues:
        return (self.variable_wrap(interpreter, AllOf(tuple(args))),)

    @impl(irdl.AttributesOp)
    def run_attributes(self, interpreter: Interpreter, op: irdl.AttributesOp, args: PythonValues) -> PythonValues:
        """They reach the kernel by name, which refuses those that it lacks."""
        return ()


def declared_in(module: ModuleOp) -> Iterator[type[Operation]]:
    for dialect in (op for op in module.walk() if isinstance(op, irdl.DialectOp)):
        interpreter = Interpreter(module)
        interpreter.register_implementations(IRDLFunctions())
        interpreter.register_implementations(_Constraints(), override=True)
        interpreter.run_op(dialect, ())
        yield from IRDLFunctions.get_dialect(interpreter, dialect.sym_name.data).operations


def _spellings(view: View) -> list[Attribute]:
    """A constraint may be on the tensor or on its elements; and MLIR's own integers have no sign."""
    tensor = type_of(Operand(view.shape, element := Element.of(view.dtype)))
    return [tensor, tensor.element_type, tensor.element_type if element.real else IntegerType(element.bits)]


def _require_declared(kind: type[Operation], views: Sequence[View]) -> None:
    count, problems = len(kind.get_irdl_definition().results), []  # type: ignore[attr-defined]
    for types in zip(*map(_spellings, views)):
        op = kind.create(operands=Block(arg_types=types[count:]).args, result_types=types[:count])
        try:
            op.verify_()
            kind.get_irdl_definition().verify(op)  # type: ignore[attr-defined]
            return
        except DiagnosticException as problem:
            problems.append(str(problem).strip().splitlines()[-1].strip("|^- "))
    given = ", ".join(str(_spellings(view)[0]) for view in views[count:])
    raise Unsupported(f"its IRDL declaration does not allow ({given}) -> {_spellings(views[0])[0]}: {problems[-1]}")


def constrained(kind: type[Operation], kernel: Callable[..., object]) -> Callable[..., object]:
    @functools.wraps(kernel)
    def checked(*views: View, **options: Any) -> object:
        _require_declared(kind, views)
        return kernel(*views, **options)

    return checked

"""What must hold of IR that a person or an expert's pass has changed, before our own stages rely on it."""

import functools
import math
import operator
import re
from collections.abc import Iterator, Sequence
from typing import Any, get_args

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from edgewright.errors import ModelError
from edgewright.ir import loops, nn
from edgewright.ir.attributes import Plain
from edgewright.ir.control import FLOW, StateOp
from edgewright.ir.evaluate import evaluate
from edgewright.ir.forms import FORMS, form_of, has_loops
from edgewright.ir.graph import main_function, operations, require_valid, returned
from edgewright.ir.kernel import Kernel, Statement, Steps, kernels
from edgewright.ir.layers import KERNEL, LayerOp, ViewOp
from edgewright.ir.operators.base import require
from edgewright.ir.scalar import ONE, Expr
from edgewright.ir.tensors import Tensor, guard_of, index_of, read
from edgewright.ir.traverse import Linear, conjuncts, walk

_MOST_POINTS = 1 << 24
_KNOWN = tuple(kind for dialect in (nn.NN, KERNEL, FLOW) for kind in dialect.operations)


def require_main(module: ModuleOp, what: str) -> None:
    functions = list(module.body.block.ops)
    function = functions[0] if len(functions) == 1 else None
    if not isinstance(function, FuncOp) or len(function.body.blocks) != 1 or function.body.block.last_op is None:
        raise ModelError(f"{what} must hold one function, with one block")
    for side, values in ("inputs", function.body.block.args), ("outputs", returned(module).operands):
        names = function.attributes.get(side)
        listed = names.data if isinstance(names, Plain) and isinstance(names.data, tuple) else None
        if listed is None or len(listed) != len(values) or not all(isinstance(name, str) for name in listed):
            raise ModelError(f"in {what}, the function's attribute `{side}` must name each of its {len(values)} {side}")


def require_sound(module: ModuleOp, what: str) -> None:
    require_main(module, what)
    place = "the function"
    try:
        require(form_of(module) in FORMS, f"its form is one of {', '.join(FORMS)}")
        for argument in main_function(module).body.block.args:
            nn.operand_of(argument)
        for op in operations(module):
            place = f"{op.name} {next(iter(nn.sources_of(op)), '')!r}".removesuffix(" ''")
            op.verify(verify_nested_ops=False)
            _check(op, module)
        place = "the function"
        _require_definitions_first(main_function(module).body.block, set())
        module.verify()
    except MemoryError:
        raise
    except Exception as problem:  # a field of the wrong kind can raise nearly anything
        lines = [line.strip("|^- ") for line in str(problem).splitlines()] or [type(problem).__name__]
        raise ModelError(f"in {what}, {place} is not valid: {lines[0][:400]}. Correct it, or undo the change") from None


def _require_definitions_first(block: Block, outer: set[SSAValue]) -> None:
    known = outer | set(block.args)
    for op in block.ops:
        require(known.issuperset(op.operands), f"{op.name} uses a value that is defined after it")
        for region in op.regions:
            _require_definitions_first(region.block, known)
        known.update(op.results)


def _check(op: Operation, module: ModuleOp) -> None:
    require(isinstance(op, _KNOWN), "it is in none of the dialects nn, kernel and flow")
    require(all(isinstance(name, str) for name in nn.sources_of(op)), "its sources must be a tuple of names")
    results, operands = ([nn.operand_of(value) for value in values] for values in (op.results, op.operands))
    for result in results:
        require_valid(result)
    match op:
        case nn.OperatorOp():
            require(form_of(module) == "operators", "operators end with the pass define")
            shape = tuple(op.operator.shape(*operands))
            require(shape == results[0].shape, f"its result has the shape {shape}, and is declared {results[0]}")
            nn.definition(op.operator, results[0], operands)
        case nn.ConstantOp() | StateOp():
            blob = (op.value if isinstance(op, nn.ConstantOp) else op.initial).data
            _require_filled(Tensor("weights", results[0].shape, results[0].element.stored, blob))
        case ViewOp():
            alike = (results[0].size, results[0].element) == (operands[0].size, operands[0].element)
            require(alike, f"{results[0]} is no view of {operands[0]}")
        case LayerOp():
            _check_layer(op, has_loops(module))


def _require_filled(tensor: Tensor) -> None:
    assert tensor.data is not None
    values = tensor.data.values
    fits = values.size == tensor.size and values.dtype == tensor.element.dtype
    require(fits, f"its weights are {values.size:,} of {values.dtype}, not {tensor.size:,} of {tensor.element}")


def _code(body: Sequence[loops.Code]) -> Iterator[loops.Code]:
    for statement in loops.statements(body):
        yield statement
        yield from _code(statement.body) if isinstance(statement, loops.Task) else ()


def _written(kernel: Kernel) -> Expr:
    fits = kernel.value.fits(kernel.output.element) and kernel.value.real == kernel.output.element.real
    require(fits, f"a value for {kernel.output.name} may not fit {kernel.output.element}: clamp or wrap it")
    return read(kernel.output, kernel.index)


def _require_bound(body: Sequence[Statement], outer: frozenset[Expr]) -> None:
    for statement in body:
        if isinstance(statement, Steps):
            _require_bound(statement.body, outer | {statement.axis})
            continue
        loose = statement.value.free.union(*(at.free for at in statement.index)) - outer - set(statement.axes)
        require(not loose, f"no loop runs over {', '.join(sorted(index.name for index in loose))}")


def _check_layer(layer: LayerOp, lowered: bool) -> None:
    kinds: Any = get_args(loops.Code if lowered else Statement)
    require(all(isinstance(part, kinds) for part in layer.body), f"it must hold {'loops' if lowered else 'kernels'}")
    if lowered:
        roots = [expr for statement in _code(layer.body) for expr in loops.expressions(statement)]
        roots += [read(s.tensor, [s.offset]) for s in _code(layer.body) if isinstance(s, loops.Store)]
    else:
        _require_bound(layer.body, frozenset())
        roots = [expr for kernel in kernels(layer.body) for expr in (kernel.value, _written(kernel))]
        written = {kernel.output.name for kernel in kernels(layer.body)}
        require(nn.RESULT in written, f"it never writes {nn.RESULT}")
    values = {nn.RESULT: layer.result, **{nn.input_name(n): value for n, value in enumerate(layer.inputs)}}
    parts = walk(*roots)
    for tensor in dict.fromkeys(part.attr for part in parts if part.op == "read"):
        if tensor.data is not None:
            _require_filled(tensor)
        elif tensor.name in values:
            whole = nn.operand_of(values[tensor.name]).tensor
            alike = lowered or tensor.element == whole.element
            require(tensor.nbytes <= whole.nbytes and alike, f"{tensor.name} is {whole.element}{list(whole.shape)}")
        else:
            require(
                lowered or tensor.name in written, f"it reads {tensor.name}, which is no operand and is not written"
            )
    for part in parts:
        name = part.attr.name if part.op == "read" else part.name if part.op in ("axis", "var") else "x"
        require(bool(re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)), f"{name!r} cannot be a name in C")
        if part.op == "read" and not lowered:
            _require_inside(part)
    if not lowered and layer.destination is None:
        _require_covered(layer)


def _small(*roots: Expr) -> list[Expr] | None:
    """Their axes, if they can be worked out at every point."""
    axes = sorted(frozenset[Expr]().union(*(root.free for root in roots)), key=lambda index: index.attr)
    known = all(root.constant for root in roots) and math.prod(index.extent for index in axes) <= _MOST_POINTS
    return axes if known else None


def _require_inside(access: Expr) -> None:
    for position, extent in zip(index_of(access), access.attr.shape):
        if 0 <= position.lo <= position.hi < extent:
            continue
        tests = [test for test in conjuncts(guard_of(access)) if test.free & position.free or not position.free]
        lo, hi = (position.lo, position.hi) if not tests and Linear.of(position).affine else (0, 0)
        if (axes := _small(position, *tests)) is not None:
            reached = evaluate(position, axes)[evaluate(functools.reduce(operator.and_, tests, ONE), axes) != 0]
            lo, hi = (reached.min(), reached.max()) if reached.size else (0, 0)
        name = access.attr.name
        require(lo >= 0 and hi < extent, f"an index into {name} spans {lo} to {hi}, and it has {extent} places")


def _require_covered(layer: LayerOp) -> None:
    written = np.zeros(nn.operand_of(layer.result).size, bool)
    for kernel in (kernel for kernel in kernels(layer.body) if kernel.output.name == nn.RESULT):
        if (axes := _small(offset := kernel.output.offset(kernel.index))) is None:
            return
        written[evaluate(offset, axes)] = True
    require(bool(written.all()), f"it writes {written.sum():,} of the {written.size:,} elements of {nn.RESULT}")

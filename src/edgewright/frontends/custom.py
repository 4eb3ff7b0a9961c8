"""Operators that users define in Python, as kernels. See `edgewright.kernels`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace

import numpy as np
from xdsl.ir import SSAValue

from edgewright.describe.symbols import Symbol, Value, unwrap
from edgewright.describe.tracing import tracing
from edgewright.frontends.building import ModelBuilder
from edgewright.frontends.importing import KernelMistake
from edgewright.ir import nn
from edgewright.ir.attributes import type_of
from edgewright.ir.elements import Element, f32
from edgewright.ir.evaluate import evaluate
from edgewright.ir.kernel import Kernel, assign, compute, tensor_names
from edgewright.ir.layers import LayerOp
from edgewright.ir.operators import Operand
from edgewright.ir.operators.base import require
from edgewright.ir.scalar import Expr, clamp, lift
from edgewright.ir.tensors import index_of
from edgewright.ir.traverse import live_reads, reductions, walk

_KERNELS: ContextVar[list[Kernel]] = ContextVar("kernels")
_FOREIGN_CALL = ("ufunc", "not known yet")  # in what NumPy's functions raise, and those of math
_OWN_FUNCTIONS = "; in place of NumPy's or math's functions, use those of edgewright.kernels, such as kernels.exp"


class View:
    """A tensor inside a custom operator. Its elements are stored values: `scale` and `zero_point` give real ones."""

    def __init__(self, operand: Operand, writable: bool) -> None:
        self._tensor, self._writable = operand.tensor, writable
        self.shape, self.dtype = operand.shape, operand.element.dtype
        self.scale = operand.scale if operand.quant else None
        self.zero_point = operand.zero_point if operand.quant else None
        self._assigned = np.zeros(operand.size * writable, np.bool_)

    def _place(self, index: Value | tuple[Value, ...]) -> list[Expr]:
        place = unwrap(*index) if isinstance(index, tuple) else unwrap(index)
        require(len(place) == len(self.shape), f"a tensor of shape {self.shape} is given {len(place)} indices")
        for position, extent in zip(place, self.shape):
            require(not position.real, "an index must be an integer")
            strays = position.constant and not 0 <= position.lo <= position.hi < extent
            require(not strays, f"an index spans {position.lo} to {position.hi} in a tensor of shape {self.shape}")
        return [clamp(position, 0, extent - 1) for position, extent in zip(place, self.shape)]

    def __getitem__(self, index: Value | tuple[Value, ...]) -> Symbol:
        return Symbol(self._tensor[tuple(self._place(index))])

    def __setitem__(self, index: Value | tuple[Value, ...], value: Value) -> None:
        require(self._writable, "it assigns to an input")
        tensor, place, kernels = self._tensor, list(map(lift, self._place(index))), _KERNELS.get()
        result = lift(unwrap(value)[0], tensor.element.real)
        require(result.real == tensor.element.real, f"a value for {self.dtype} needs to_float(…) or to_integer(…)")
        require(result.fits(tensor.element), f"a value spans {result.lo} to {result.hi}: narrow it with sat or wrap")
        require(len(reductions(result)) <= 1, "an assignment takes one Sum or Max: keep others in a temporary")
        axes = [expr for expr in walk(*place) if expr.op == "axis"]
        require(result.free <= set(axes), "a value depends on an axis that its place does not: fold it with Sum or Max")
        require(all(position.constant for position in place), "the place of an assignment cannot depend on data")
        offsets = evaluate(tensor.offset(place), axes)
        require(np.unique(offsets).size == offsets.size, "an assignment writes one element several times")
        written = {kernel.output.name for kernel in kernels}
        for access in live_reads(result):
            require(access.attr.name.startswith("in") or access.attr.name in written, "it reads before it assigns")
            own = access.attr.name == tensor.name and list(index_of(access)) != place
            require(not own, "an assignment reads other elements of its own tensor: use a temporary")
        if tensor.name not in written and offsets.size < tensor.size:
            kernels.append(compute(tensor, lambda *_: 0))
        kernels.append(assign(axes, tensor, place, result))
        self._assigned[offsets] = True


def temporary(*shape: int, type: Element = f32) -> View:
    """A tensor for results on the way. It starts as zeros."""
    kernels = _KERNELS.get()
    operand = Operand(shape, Element(type.bits, type.signed, type.real), name=f"temporary{len(kernels)}")
    kernels.append(compute(operand.tensor, lambda *_: 0))
    return View(operand, writable=True)


def apply_custom(
    builder: ModelBuilder,
    name: str,
    inputs: Sequence[SSAValue],
    results: Sequence[Operand],
    options: Mapping[str, object],
) -> list[SSAValue]:
    """The user's function takes the results, then the inputs, then the options by name."""
    remedy = "define it as a kernel, and pass that in operators="
    require(builder.given.key_for(name) is not None, f"the custom operator {name!r} is not supported: {remedy}")
    require(not any(value in builder.counts for value in inputs), "the size of an input depends on data")
    made = custom_layers(builder.given.operators[name], name, inputs, results, options, builder.notes.append)
    return [builder.add(layer).results[0] for layer in made]


def custom_layers(
    function: Callable[..., object],
    name: str,
    inputs: Sequence[SSAValue],
    results: Sequence[Operand],
    options: Mapping[str, object],
    note: Callable[[str], object],
) -> list[LayerOp]:
    operands = nn.named([nn.operand_of(value) for value in inputs])
    live = [value for value, operand in zip(inputs, operands) if operand.data is None]
    made = []
    for wanted in results:  # a layer has one result, so the others are its scratch
        named = [replace(out, name=nn.RESULT if out is wanted else f"other{n}") for n, out in enumerate(results)]
        views = {out.name: View(out, writable=True) for out in named}
        body = _traced(function, list(views.values()), operands, options)
        if nn.RESULT not in tensor_names(body):
            raise KernelMistake("its function assigns nothing to a result: write y[…] = …, and return nothing")
        if not (assigned := views[nn.RESULT]._assigned).all():
            note(
                f"the kernel for {name!r} assigns {assigned.sum():,} of the {assigned.size:,} elements of a result of "
                f"shape {wanted.shape}, and the rest are stored as 0: check its axes, or assign the rest too"
            )
        layer = LayerOp.of(live, type_of(wanted), body)
        layer.record(operator=name)
        made.append(layer)
    return made


def _traced(
    function: Callable[..., object],
    results: Sequence[View],
    inputs: Sequence[Operand],
    options: Mapping[str, object],
) -> list[Kernel]:
    token = _KERNELS.set(kernels := list[Kernel]())
    try:
        with tracing():
            function(*results, *(View(x, False) for x in inputs), **options)
    except Exception as problem:  # the user's own code
        trace = problem.__traceback__
        while trace and trace.tb_frame.f_code is not getattr(inspect.unwrap(function), "__code__", None):
            trace = trace.tb_next
        line = f", line {trace.tb_lineno}" if trace else ""
        hint = _OWN_FUNCTIONS * any(words in str(problem) for words in _FOREIGN_CALL)
        raise KernelMistake(f"in {getattr(function, '__name__', 'its function')}{line}: {problem}{hint}") from None
    finally:
        _KERNELS.reset(token)
    return kernels

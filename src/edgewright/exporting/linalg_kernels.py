"""A layer's kernels as structured operations on tensors, and its steps as `scf.for`."""

import math
from collections.abc import Callable, Mapping, Sequence

from edgewright.exporting.linalg_scalars import Scalars, holder
from edgewright.exporting.linalg_windows import Span, read_window, written_window
from edgewright.exporting.mlir_text import (
    Value,
    Writer,
    declared,
    dictionary,
    listed,
    names,
    quoted,
    signless,
    typed,
    types,
)  # fmt: skip
from edgewright.frontends.linalg import marks
from edgewright.ir.elements import Element
from edgewright.ir.kernel import Kernel, Statement, Steps, kernels
from edgewright.ir.operators.base import require
from edgewright.ir.scalar import ONE, ZERO, Expr, axis, reduce_axes, reduce_terms
from edgewright.ir.tensors import Tensor, guard_of, outside_of
from edgewright.ir.traverse import reads, substitute, walk

Strides = Sequence[Mapping[Expr, int]]  # an indexing map: for each dimension, the multiples of loops that move it
Body = Callable[[Scalars, Sequence[Value]], Sequence[Value]]  # what is yielded, given what the results held

_COMBINERS = {"sum": ("addi", "addf"), "max": ("maxsi", "maxnumf"), "min": ("minsi", "minnumf")}


def _each(loops: Sequence[Expr]) -> Strides:
    return [{loop: 1} for loop in loops]


def _extents(loops: Sequence[Expr]) -> tuple[int, ...]:
    return tuple(loop.extent for loop in loops)


def _affine_map(loops: Sequence[Expr], strides: Strides) -> str:
    labels = {loop: f"d{number}" for number, loop in enumerate(loops)}
    terms = ([labels[loop] + f" * {n}" * (n != 1) for loop, n in dimension.items()] for dimension in strides)
    return f"affine_map<({', '.join(labels.values())}) -> ({', '.join(' + '.join(part) or '0' for part in terms)})>"


def _neutral(kind: str, element: str) -> float:
    if kind == "sum":
        return 0
    least, most = (-math.inf, math.inf) if element == "f32" else (Element.named(element).lo, Element.named(element).hi)
    return least if kind.endswith("max") else most


class LayerWriter:
    """Writing to a tensor gives a new value, which `memory` then holds under the tensor's name."""

    def __init__(self, writer: Writer, memory: Mapping[str, Value], attributes: Mapping[str, str]) -> None:
        self._writer, self._memory, self._attributes = writer, dict(memory), attributes
        self._steps: dict[Expr, Value] = {}

    def write(self, body: Sequence[Statement]) -> None:
        for statement in body:
            if isinstance(statement, Steps):
                self._write_steps(statement)
            elif (spans := written_window(statement)) is not None:
                self._write_window(statement, spans)
            else:
                self._write_scattered(statement)

    def tensor(self, tensor: Tensor) -> Value:
        if tensor.data is not None:
            return self._writer.weights(tensor)
        if tensor.name not in self._memory:
            self._memory[tensor.name] = self._writer.empty(tensor.shape, signless(tensor.element))
        held = self._memory[tensor.name]
        alike = (held.element, math.prod(held.shape)) == (signless(tensor.element), tensor.size)
        require(alike, f"it uses its buffer {tensor.name!r} with two types or sizes")
        return self._writer.reshaped(held, tensor.shape)

    def _write_steps(self, steps: Steps) -> None:
        require(steps.start is None, "its steps are a window of a longer walk")
        written = {kernel.output.name: kernel.output for kernel in kernels(steps.body)}
        around = self._steps
        with self._writer.counting(steps.axis.extent, list(map(self.tensor, written.values()))) as loop:
            counter, carried, results = loop
            self._steps = around | {steps.axis: counter}
            self._memory.update(zip(written, carried))
            self.write(steps.body)
            self._writer.line(f"scf.yield {typed(list(map(self.tensor, written.values())))}")
        self._steps = around
        self._memory.update(zip(written, results))

    def _write_window(self, kernel: Kernel, spans: Sequence[Span]) -> None:
        output, sizes = kernel.output, tuple(math.prod(_extents(list(span.strides))) for span in spans)
        loops = [loop for d, span in enumerate(spans) for loop in span.strides or [axis(f"unit {d}", 1)]]
        value = self._writer.reshaped(self._computed(loops, kernel.value, signless(output.element)), sizes)
        if sizes != output.shape:
            offsets = [self._offset(span.start) for span in spans]
            value = self._writer.inserted(value, self.tensor(output), offsets, [span.step for span in spans])
        self._memory[output.name] = value

    def _write_scattered(self, kernel: Kernel) -> None:
        """`linalg` writes only through maps. So values and places are computed apart, and a loop stores them."""
        writer, output, place = self._writer, kernel.output, kernel.output.offset(kernel.index)
        values, places = (
            writer.reshaped(self._computed(kernel.axes, expr, element), (kernel.points,))
            for expr, element in ((kernel.value, signless(output.element)), (place, "i32"))
        )
        with writer.counting(kernel.points, [self.tensor(output.flat)]) as (counter, (old,), (result,)):
            value, at = (writer.extracted(source, [counter]) for source in (values, places))
            at = writer.op(f"arith.index_cast {typed([at])} to", "index")
            new = writer.op(f"tensor.insert {value.name} into {old.name}[{at.name}] :", old.element, old.shape)
            writer.line(f"scf.yield {typed([new])}")
        self._memory[output.name] = result

    def _offset(self, start: Expr) -> int | str:
        if start.op == "const":
            return start.lo
        tensors = {access.attr: self.tensor(access.attr) for access in reads(start)}
        return Scalars(self._writer, tensors, self._steps).value(start, "index").name

    def _computed(self, loops: Sequence[Expr], value: Expr, element: str) -> Value:
        result = self._writer.empty(_extents(loops), element)
        return self._generic(loops, (), [value], [result], lambda scalars, _: [scalars.value(value, element)])[0]

    def _reduced(self, reduction: Expr, loops: Sequence[Expr]) -> Value:
        """Its value at each point of `loops`."""
        kind, folded, terms = reduction.attr.kind, reduce_axes(reduction), reduce_terms(reduction)
        key, witness = terms[0], terms[-1]
        element = holder(key, reduction) if kind == "sum" else holder(key)
        results = [self._writer.filled(_extents(loops), element, _neutral(kind, element))]

        def combined(scalars: Scalars, old: Sequence[Value]) -> Sequence[Value]:
            new = scalars.value(key, element)
            if kind in _COMBINERS:
                return [scalars.binary(_COMBINERS[kind][key.real], old[0], new)]
            wins = scalars.compare("gt" if kind == "argmax" else "lt", new, old[0])
            return [scalars.select(wins, *pair) for pair in zip((new, scalars.value(witness, holder(witness))), old)]

        if kind not in _COMBINERS:  # if no key beats the neutral one, the first wins
            results.append(self._computed(loops, substitute(witness, dict.fromkeys(folded, 0)), holder(witness)))
        ordered = {marks.ORDERED: "true"} if reduction.attr.ordered else {}
        return self._generic(loops, folded, terms, results, combined, ordered)[-1]

    def _window(self, access: Expr, spans: Sequence[Span]) -> Value:
        """The tensor, padded and then cut so that the map needs no offset, which tiling would not honour."""
        value, starts = self.tensor(access.attr), [span.start for span in spans]
        if guard_of(access) is not ONE:
            before = [max(-start.lo, 0) for start in starts]
            after = [max(span.start.hi + span.size - extent, 0) for span, extent in zip(spans, value.shape)]
            value = self._writer.padded(value, before, after, outside_of(access).attr)
            starts = [start + added for start, added in zip(starts, before)]
        unequal = any(span.is_one_loop and span.size != extent for span, extent in zip(spans, value.shape))
        if unequal or any(start is not ZERO for start in starts):
            value = self._writer.sliced(value, list(map(self._offset, starts)), tuple(span.size for span in spans))
        return value

    def _operands(
        self, loops: Sequence[Expr], roots: Sequence[Expr]
    ) -> tuple[dict[Expr, tuple[Value, Strides]], dict[Tensor, Value]]:
        """What the body gets through maps, and the tensors that it reads by itself."""
        windows = {access: read_window(access, loops) for access in reads(*roots)}
        mapped: dict[Expr, tuple[Value, Strides]] = {}
        tensors: dict[Tensor, Value] = {}
        for part in walk(*roots, enter=lambda expr: expr.op != "reduce" and windows.get(expr) is None):
            if part.op == "reduce":
                own = [loop for loop in loops if loop in part.free]
                mapped[part] = self._reduced(part, own), _each(own)
            elif (spans := windows.get(part)) is not None:
                mapped[part] = self._window(part, spans), [span.strides for span in spans]
            elif part.op == "read" and part.attr not in tensors:
                tensors[part.attr] = self.tensor(part.attr)
        return mapped, tensors

    def _generic(
        self,
        parallel: Sequence[Expr],
        folded: Sequence[Expr],
        roots: Sequence[Expr],
        initial: Sequence[Value],
        body: Body,
        attributes: Mapping[str, str] = {},
    ) -> list[Value]:
        writer, loops = self._writer, [*parallel, *folded]
        mapped, tensors = self._operands(loops, roots)
        inputs = list(mapped.values())
        # A loop takes its extent from an operand that it indexes alone. A pool's window has none, so is given one.
        if unsized := [loop for loop in folded if not any({loop: 1} in strides for _, strides in inputs)]:
            inputs.append((writer.empty(_extents(unsized), "i8"), _each(unsized)))
        maps = [*(strides for _, strides in inputs), *[_each(parallel)] * len(initial)]
        traits = {
            "indexing_maps": listed(_affine_map(loops, strides) for strides in maps),
            "iterator_types": listed(map(quoted, ["parallel"] * len(parallel) + ["reduction"] * len(folded))),
        }
        ins, results = [value for value, _ in inputs], writer.like(initial)
        operands = f"ins({typed(ins)}) " * bool(ins) + f"outs({typed(initial)})"
        own = dictionary({**self._attributes, **attributes})
        opening = f"{names(results)} = linalg.generic {dictionary(traits)} {operands} attrs = {own} {{"
        with writer.region(opening, f"}} -> ({types(results)})"):
            arguments = [writer.fresh(value.element) for value in (*ins, *initial)]
            writer.line(f"^bb0({declared(arguments)}):")
            scalars = Scalars(writer, tensors, {**self._steps, **{loop: n for n, loop in enumerate(loops)}})
            scalars.loaded.update(zip(mapped, arguments))
            writer.line(f"linalg.yield {typed(body(scalars, arguments[len(ins) :]))}")
        return results

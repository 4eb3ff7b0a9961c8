"""What is to be proved: a built program, and beside each of its layers the kernels that it must equal."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from edgewright.analysis.places import Place, places_in
from edgewright.analysis.ranges import points
from edgewright.analysis.value_ranges import recorded_range
from edgewright.artifact import Artifact
from edgewright.building import build
from edgewright.codegen.library import Library, print_library
from edgewright.compiler import Job
from edgewright.describe.chip import Chip
from edgewright.goals import Goals
from edgewright.ir import nn
from edgewright.ir.elements import Array, Element
from edgewright.ir.graph import evaluate_layer, main_function
from edgewright.ir.kernel import kernels, repeated_kernels
from edgewright.ir.layers import LayerOp, ViewOp, callers_of, layers
from edgewright.ir.naming import layer_names, summed_axes
from edgewright.ir.primitives import Range
from edgewright.ir.traverse import reductions
from edgewright.pipeline import lower_unchecked
from edgewright.steering.sequence import doubting

MOST_TERMS = 64_000_000  # of one layer, or of one graph


def behind_views(value: SSAValue) -> SSAValue:
    while isinstance(value.owner, ViewOp):
        value = value.owner.source
    return value


@dataclass(frozen=True)
class Port:
    """A tensor of the reference, and where the program keeps it: perhaps in the other signedness."""

    value: SSAValue
    place: Place
    kept_as: Element

    @property
    def element(self) -> Element:
        return nn.operand_of(self.value).element.stored

    @property
    def nbytes(self) -> int:
        return nn.operand_of(self.value).tensor.nbytes

    @property
    def offset(self) -> int:
        return self.kept_as.lo - self.element.lo

    @property
    def range(self) -> Range:
        """A float is its bits."""
        return recorded_range(self.value) or (self.element.lo, self.element.hi)

    @property
    def is_narrowed(self) -> bool:
        return self.range != (self.element.lo, self.element.hi)

    def from_bytes(self, content: Array) -> Array:
        values = content.view(self.kept_as.dtype)
        moved = (values.astype(np.int64) - self.offset).astype(self.element.dtype) if self.offset else values.copy()
        return moved.reshape(nn.operand_of(self.value).shape)

    def to_bytes(self, values: Array) -> Array:
        moved = values.astype(np.int64) + self.offset if self.offset else values
        return np.ravel(moved.astype(self.kept_as.dtype)).view(np.uint8)


@dataclass(frozen=True, eq=False)
class Layer:
    """`parts` are the reference's layers that it stands for, in order. The last of `inputs` may be its destination."""

    number: int
    name: str
    code: LayerOp
    parts: Sequence[LayerOp]
    inputs: Sequence[Port]
    result: Port

    @property
    def sums_floats(self) -> bool:
        folds = (fold for part in self.parts for kernel in kernels(part.body) for fold in reductions(kernel.value))
        return any(fold.real and fold.attr.kind == "sum" for fold in folds)

    @property
    def has_range_by_types(self) -> bool:
        """Whether its kernels' own bounds, which follow from types and clamps, lie in its result's range."""
        (lo, hi), last = self.result.range, self.parts[-1]
        return all(lo <= k.value.lo <= k.value.hi <= hi for k in kernels(last.body) if k.output.name == nn.RESULT)

    @property
    def terms(self) -> int:
        return sum(terms_in(part) for part in self.parts)

    def expected(self, inputs: Sequence[Array]) -> Array:
        """By the evaluator. Arrays are in their stored types."""
        known = {port.value: values for port, values in zip(self.inputs, inputs)}
        for part in self.parts:
            operands, result = [nn.operand_of(value) for value in part.operands], nn.operand_of(part.result)
            given = [x.element.from_stored(known[behind_views(v)]) for v, x in zip(part.operands, operands)]
            old = None if part.destination is None else given[-1]
            found = evaluate_layer(part.body, result, operands[: len(part.inputs)], given, old)
            known[part.result] = result.element.to_stored(found)
        return known[self.result.value]


def terms_in(layer: LayerOp) -> int:
    """How many operands its kernels fold or give."""
    counted = repeated_kernels(layer.body)
    return sum(repeats * kernel.points * points(summed_axes(kernel)) for kernel, repeats in counted)


@dataclass(frozen=True)
class Subject:
    chip: Chip
    goals: Goals
    reference: ModuleOp  # settled, and the same for every target
    module: ModuleOp
    library: Library
    artifact: Artifact
    _originals: Mapping[str | None, SSAValue]

    @staticmethod
    def of(job: Job, progress: Callable[[str], object]) -> "Subject":
        """Builds it again, the same as `compile` does. A value's name hint follows it through the stages."""
        like, module, copies = job.build(progress) if job.goals.searches else None, job.source.graph(job.shapes), []

        def settled() -> None:
            copies.append(module.clone())
            for own in module, copies[0]:
                for number, value in enumerate(_values_in(own)):
                    value.name_hint = f"settled{number}"

        progress("compiling")
        goals = lower_unchecked(module, job.chip, job.goals, like, settled)
        with doubting(module, "the C printer"):
            library = print_library(module, job.chip, job.name)
            artifact = build(module, library, job.chip, goals)
        originals = {value.name_hint: value for value in _values_in(copies[0])}
        return Subject(job.chip, goals, copies[0], module, library, artifact, originals)

    @cached_property
    def callers(self) -> set[SSAValue]:
        return callers_of(self.module)

    def _layer(self, number: int, name: str, code: LayerOp) -> Layer | None:
        places, given = places_in(code, self.callers), [*map(nn.input_name, range(len(code.inputs))), nn.RESULT]

        def port(value: SSAValue, name: str) -> Port | None:
            original = self._originals.get(behind_views(value).name_hint)
            return None if original is None else Port(original, places[name], nn.operand_of(value).element.stored)

        result, *inputs = port(code.result, nn.RESULT), *map(port, code.operands, given)
        known = {own.value: own for own in inputs if own}
        if result is None or None in inputs:
            return None
        parts, pending = set(), [result.value]
        while pending:
            if not isinstance(part := pending.pop().owner, LayerOp):
                return None
            pending += [x for x in map(behind_views, part.operands) if x not in known and part not in parts]
            parts.add(part)
        return Layer(number, name, code, [p for p in layers(self.reference) if p in parts], [*known.values()], result)

    @cached_property
    def layers(self) -> list[Layer | None]:
        """None where a layer stands for none of the reference's."""
        return [self._layer(n, name, code) for n, (code, name) in enumerate(layer_names(self.module).items())]


def _values_in(module: ModuleOp) -> list[SSAValue]:
    ops = list(main_function(module).walk())
    blocks = (block for op in ops for region in op.regions for block in region.blocks)
    return [*(value for block in blocks for value in block.args), *(value for op in ops for value in op.results)]

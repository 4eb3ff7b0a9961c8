"""A command with numbers for its sizes, and a claim: all that it needs in order to stand for a region."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from xdsl.ir import Block, SSAValue

from edgewright.describe.jobs import Job
from edgewright.ir.elements import Array, Element, f32
from edgewright.ir.evaluate import evaluate
from edgewright.ir.kernel import Kernel, Statement, Steps
from edgewright.ir.scalar import ZERO, Expr, axis, const
from edgewright.ir.tensors import Tensor, guard_of, index_of, outside_of, read
from edgewright.ir.traverse import Linear, rewrite, substitute, total
from edgewright.matching.equations import Equations
from edgewright.matching.refusal import Refused

Cells = tuple[str, Array]  # of a view


@dataclass(frozen=True)
class Sized:
    """Addresses and the formats' exponents are still 0."""

    job: Job
    fields: Mapping[Expr, Expr]

    @staticmethod
    def of(job: Job, sizes: Sequence[tuple[Expr, int]]) -> "Sized":
        equations = Equations(job)
        for expr, size in sizes:
            equations.state(expr, const(size), f"take a size of {size:,}")
        equations.propagate()
        sized = Sized(job, dict(zip(map(job.value_of, job.fields), equations.finish())))
        if min(map(sized.number, job.extents.values()), default=1) < 1:
            raise Refused("nothing in the layer gives one of its sizes")
        return sized

    def number(self, expr: Expr) -> int:
        return substitute(expr, self.fields).lo

    @cached_property
    def axes(self) -> dict[Expr, Expr]:
        return {index: axis(index.name, self.number(extent)) for index, extent in self.job.extents.items()}

    def shape(self, view: str) -> tuple[int, ...]:
        return tuple(map(self.number, self.job.views[view].shape))

    def size(self, view: str) -> int:
        """In cells."""
        strides = map(self.number, self.job.views[view].strides)
        return 1 + sum((extent - 1) * stride for extent, stride in zip(self.shape(view), strides))

    def nbytes(self, view: str) -> int:
        return self.job.views[view].element.bytes_for(self.size(view))

    def _cell(self, access: Expr) -> Expr:
        strides = self.job.views[access.attr.name].strides
        return total(at * self.number(stride) for at, stride in zip(index_of(access), strides))

    def cells(self, access: Expr, over: Sequence[Expr | None], given: Mapping[Expr, Expr] = {}) -> Array:
        """Those that it reads, over some of the job's axes or the ones that are `given` for its parts."""
        cell = substitute(substitute(self._cell(access), given), {**self.fields, **self.axes})
        return evaluate(cell, [axis(f"none{n}", 1) if a is None else self.axes.get(a, a) for n, a in enumerate(over)])

    def all_cells(self, view: str) -> Array:
        places = np.indices(self.shape(view))
        return np.tensordot(list(map(self.number, self.job.views[view].strides)), places, 1)

    def tensors(self, actual: bool) -> dict[str, Tensor]:
        def element(name: str) -> Element:
            return f32 if self.job.views[name].coding and not actual else self.job.views[name].element

        return {name: Tensor(name, (self.size(name),), element(name)) for name in self.job.views}

    def body(self, tensors: Mapping[str, Tensor], actual: bool = False) -> list[Statement]:
        """Its kernels, over these flat tensors."""
        known = {**self.fields, **self.axes}

        def flat(expr: Expr) -> Expr:
            if expr.op != "read" or expr.attr.data is not None:
                return expr
            return read(tensors[expr.attr.name], [Linear.of(self._cell(expr)).expr], guard_of(expr), outside_of(expr))

        def sized(expr: Expr) -> Expr:
            return rewrite(rewrite(expr, lambda e: known.get(e, ZERO) if e.op in ("var", "axis") else None), after=flat)

        def kernel(old: Kernel) -> Kernel:
            axes = tuple(self.axes[index] for index in old.axes if self.axes[index].extent > 1)
            cell = Linear.of(sized(self._cell(read(old.output, old.index)))).expr
            return Kernel(axes, tensors[old.output.name], (cell,), sized(old.value))

        body: list[Statement] = []
        for part in self.job.body([kernel(old) for old in (self.job.actual if actual else self.job.kernels)]):
            if isinstance(part, Steps) and self.axes[part.axis].extent == 1:
                body += part.body
            else:
                body.append(replace(part, axis=self.axes[part.axis]) if isinstance(part, Steps) else part)
        return body


@dataclass(eq=False)
class Claim:
    """Arrays are by a view's cells. A live operand is given by its elements' numbers."""

    sized: Sized
    block: Block
    sources: tuple[str, ...]
    macs: int
    title: str
    constants: dict[str, Array] = field(default_factory=dict)
    inputs: dict[str, Array] = field(default_factory=dict)
    states: dict[str, tuple[Array, Array, Array]] = field(default_factory=dict)  # numbers; its cells at first, and last
    results: dict[SSAValue, list[Cells]] = field(default_factory=dict)  # runs of views' cells, in order
    products: list[tuple[Cells, Cells]] = field(default_factory=list)  # weights by unit, and their inputs by row

    @property
    def job(self) -> Job:
        return self.sized.job

    @property
    def numbers(self) -> Array:
        """Of all that it reads."""
        return np.concatenate([*self.inputs.values(), *(numbers for numbers, _, _ in self.states.values())])

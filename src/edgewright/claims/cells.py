"""A layer's gates laid out for a command: its sizes, weights and tables, and what it reads and gives."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from xdsl.ir import Block, SSAValue

from edgewright.analysis.ranges import points
from edgewright.claims.comparing import Choice, choices
from edgewright.claims.cones import PADDED, Cone, is_summing_pool, kernel_of
from edgewright.claims.elements import NOTHING, Elements
from edgewright.claims.gates import Gate, Gates
from edgewright.claims.sizing import Claim, Sized
from edgewright.claims.templates import Cell, Synapses
from edgewright.ir import nn
from edgewright.ir.elements import Array
from edgewright.ir.evaluate import evaluate
from edgewright.ir.scalar import Expr, axis, reduce_axes, reduce_terms
from edgewright.ir.tensors import guard_of, index_of, place_of
from edgewright.ir.traverse import live_reads, reductions, substitute, walk
from edgewright.matching.refusal import Refused

_MOST_SYNAPSES, _MOST_GATHERED = 1 << 24, 1 << 22


@dataclass(frozen=True)
class Sum:
    """For each row, the numbers of its inputs. For each unit, its terms' weights; and their places, if units differ."""

    inputs: Array
    weights: Array
    places: Array | None = None


@dataclass(frozen=True)
class State:
    """What a layer carries from step to step. Without a `leaf`, only sums read it."""

    leaf: Expr | None
    numbers: Array  # of its first value
    following: Expr | None = None  # its next, if the layer has several steps


@dataclass(eq=False)
class Layer:
    """A region of the model, as gates and what is made of them. Its rows are steps, if it has `carried` states."""

    cone: Cone
    elements: Elements
    row: Expr
    unit: Expr
    split: Gates
    values: Sequence[Expr]  # the root's first
    sources: tuple[str, ...]
    carried: Sequence[State] = ()
    members: Sequence[SSAValue] = ()  # the tensors that lead to its root
    sums: dict[Expr, list[Sum]] = field(default_factory=dict)  # by gate; filled on use

    def _whole(self, access: Expr) -> Array:
        name = access.attr.name
        return self.cone.numbers[name] if name in self.cone.numbers else self.elements.of(self.cone.leaves[name])

    def numbers(self, access: Expr, axes: Sequence[Expr]) -> Array:
        own = self._whole(access)
        inside = evaluate(guard_of(access), axes) != 0
        return np.where(inside, own[evaluate(place_of(access)[1], axes).clip(0, own.size - 1)], NOTHING)

    @cached_property
    def states(self) -> Sequence[State]:
        if self.carried:
            return self.carried
        leaves = [part for part in walk(*self.values[:1]) if part.op == "read" and part.attr.data is None]
        if leaves and (self.row.extent > 1 or not all(leaf.real for leaf in leaves)):
            raise Refused("it joins other tensors to its sums, in several rows")
        return [State(leaf, self.numbers(leaf, [self.unit])) for leaf in leaves]

    @cached_property
    def macs(self) -> int:
        folds = (fold for gate in self.split.gates.values() for _, fold in gate.sums)
        terms = sum(points([a for a in reduce_axes(fold) if a is not PADDED]) for fold in folds)
        return self.row.extent * self.unit.extent * terms

    def sums_of(self, gate: Expr) -> list[Sum]:
        if gate not in self.sums:
            self.sums[gate] = [own for term in self.split.gates[gate].sums for own in self._sums(*term)]
        return self.sums[gate]

    def _sums(self, factor: Expr, fold: Expr) -> Iterator[Sum]:
        (product,), axes, (access, *others) = reduce_terms(fold), reduce_axes(fold), live_reads(fold)
        weight, count = substitute(product, {access: 1.0}) * factor, points(axes)
        if others or not weight.constant or self.row in weight.free:
            raise Refused("its weights differ from row to row")
        if max(self.unit.extent * count / _MOST_SYNAPSES, self.row.extent * count / _MOST_GATHERED) > 1:
            raise Refused(f"its {self.unit.extent * count:,} synapses are too many to list")
        weights = evaluate(weight, [self.unit, *axes]).reshape(-1, count)
        pooled = any(map(is_summing_pool, self.elements.origins(self._whole(access))))
        if self.unit not in access.free and not (pooled and self.carried):
            inputs = self.numbers(access, [self.row, *axes]).reshape(-1, count)
            joined = len(parts := list(self.elements.parts(inputs[0]))) > 1 and len(inputs) == 1
            for mask in [mask for _, mask, _ in parts] if joined else [slice(None)]:
                yield Sum(inputs[:, mask], weights[:, mask])
            return
        ends = [self.numbers(substitute(access, {self.row: row}), [self.unit, *axes]) for row in (0, self.row.hi)]
        (first, weights), (last, _) = (self._through_pools(end.reshape(-1, count), weights) for end in ends)
        used, places = np.unique(first, return_inverse=True)
        steps = np.unique((last - first)[first != NOTHING]) // max(self.row.hi, 1)
        if len(steps) != 1:
            raise Refused("its rows do not all read their inputs alike")
        inputs = (used + steps * np.arange(self.row.extent)[:, None])[:, used != NOTHING]
        padded = int(used[0] == NOTHING)
        yield Sum(inputs, weights * (first != NOTHING), (places.reshape(first.shape) - padded).clip(0))

    def _through_pools(self, numbers: Array, weights: Array) -> tuple[Array, Array]:
        """Each term that reads a sum or a mean over a window becomes a term for each element of that."""
        parts = list(self.elements.parts(numbers))
        if len(parts) != 1 or not is_summing_pool(pool := parts[0][0]):
            return numbers, weights
        kernel, (_, inside, at) = kernel_of(pool), parts[0]
        (access,), folds = live_reads(kernel.value), reductions(kernel.value)
        axes, own = (
            [*kernel.axes, *(a for fold in folds for a in reduce_axes(fold))],
            self.elements.of(nn.inputs_of(pool)[0]),
        )
        window = np.where(
            evaluate(guard_of(access), axes), own[evaluate(place_of(access)[1], axes).clip(0, own.size - 1)], NOTHING
        )
        window, shares = (
            window.reshape(kernel.points, -1),
            evaluate(substitute(kernel.value, {(*folds, access)[0]: 1.0}), kernel.axes),
        )
        wide, scaled = np.full((*numbers.shape, window.shape[1]), NOTHING), weights.copy()
        wide[inside], scaled[inside] = window[at], weights[inside] * shares.ravel()[at]
        return wide.reshape(len(numbers), -1), np.repeat(scaled, window.shape[1], axis=1)

    def choices_for(self, cell: Cell) -> list[Choice]:
        leaves = [state.leaf for state in self.states if state.leaf is not None]
        if len(self.split.gates) != len(cell.synapses) or len(leaves) > len(cell.states):
            return []
        return choices(cell, self.values, list(self.split.gates), leaves, self.unit)


@dataclass
class Fitting:
    """A layer on a command, with `fed_back` the numbers of what the command's own last results stand for."""

    layer: Layer
    cell: Cell
    choice: Choice
    fed_back: Mapping[str, Array]

    @cached_property
    def _terms(self) -> tuple[Array, dict[Synapses, list[tuple[Sum, int]]]]:
        """The inputs side by side; and for each of the command's sums, the layer's, with their first places."""
        inputs, terms = (
            list[Array](),
            {own: list[tuple[Sum, int]]() for gate in self.cell.synapses.values() for own in gate},
        )
        for gate, synapses in self.cell.synapses.items():
            for own in self.layer.sums_of(self.choice.given[gate]):
                view = next(
                    (name for name, numbers in self.fed_back.items() if np.array_equal(numbers, own.inputs[0])), None
                )
                taker = next(
                    (s for s in synapses if s.source.attr.name == (view or next(iter(self.cell.inputs)))), None
                )
                if taker is None or (own.places is not None and taker.table is None):
                    raise Refused(
                        "its gates take other inputs than the layer's" if taker is None else "its sums are dense"
                    )
                if view is None and not any(np.array_equal(own.inputs, known) for known in inputs):
                    inputs.append(own.inputs)
                before = next((n for n, known in enumerate(inputs) if np.array_equal(own.inputs, known)), 0)
                terms[taker].append((own, 0 if view else sum(known.shape[1] for known in inputs[:before])))
        return np.hstack(inputs or [np.full((self.layer.row.extent, 1), NOTHING)]), terms

    @property
    def inputs(self) -> Array:
        return self._terms[0]

    def _width(self, synapses: Synapses) -> int:
        return self.layer.unit.extent if synapses.source.attr.name in self.cell.outputs else self.inputs.shape[1]

    def _fan_in(self, synapses: Synapses) -> int:
        """Sums that share an axis have the most that any of them needs."""
        alike = [terms for other, terms in self._terms[1].items() if other.term is synapses.term]
        listed = max(sum(own.weights.shape[1] for own, _ in terms) for terms in alike)
        return self._width(synapses) if synapses.table is None else max(listed, 1)

    def sized(self, rows: int) -> Sized:
        cell, job = self.cell, self.cell.job
        sizes = [(job.extents[cell.unit], self.layer.unit.extent)]
        if cell.row is not None:
            sizes.append((job.extents[cell.row], rows))
        elif rows > 1:
            raise Refused("it takes one row at a time")
        for synapses in self._terms[1]:
            along = next(n for n, at in enumerate(index_of(synapses.source)) if at is synapses.position)
            sizes += [(job.extents[synapses.term], self._fan_in(synapses))]
            sizes += [(job.views[synapses.source.attr.name].shape[along], self._width(synapses))]
        return Sized.of(job, sizes)

    def constants(self, sized: Sized) -> dict[str, Array]:
        cell, layer, found = self.cell, self.layer, dict[str, Array]()

        def put(access: Expr, over: Sequence[Expr], values: Array) -> None:
            view, cells = access.attr.name, sized.cells(access, over)
            held = found.setdefault(view, np.zeros(sized.size(view), np.float32 if access.real else np.int64))
            held[cells] = values
            if not np.array_equal(held[cells], np.broadcast_to(values, cells.shape).astype(held.dtype)):
                raise Refused("it has one parameter for all units, and the layer's differ")

        for synapses, terms in self._terms[1].items():
            weights = np.zeros((layer.unit.extent, self._fan_in(synapses)), np.float32)
            places, used = np.zeros(weights.shape, np.int64), 0
            for own, first in terms:
                count = own.weights.shape[1]
                columns = slice(*((first, first + count) if synapses.table is None else (used, used + count)))
                weights[:, columns] += own.weights
                places[:, columns], used = (
                    first + (np.arange(count) if own.places is None else own.places),
                    used + count,
                )
            put(synapses.weight, [cell.unit, synapses.term], weights)
            if synapses.table is not None:
                if not synapses.table.attr.element.holds(0, int(places.max())):
                    raise Refused(f"its table cannot name {places.max() + 1:,} inputs")
                put(synapses.table, [cell.unit, synapses.term], places)
        for gate, bias in cell.biases.items():
            wanted: Gate = layer.split.gates[self.choice.given[gate]]
            if layer.row in wanted.bias.free or (bias is None and evaluate(wanted.bias, [layer.unit]).any()):
                raise Refused("it cannot add the layer's bias")
            if bias is not None:
                put(bias, [cell.unit], evaluate(wanted.bias, [layer.unit]))
        for parameter in cell.parameters:
            put(parameter, [cell.unit], evaluate(self.choice.given[parameter], [layer.unit]))
        return found

    def first_values(self) -> dict[str, Array]:
        """The numbers of what each of the command's states starts from."""
        layer, found = self.layer, dict(self.fed_back)
        for view, access in self.cell.states.items():
            given = self.choice.given[access]
            numbers = next((state.numbers for state in layer.states if state.leaf is given), None)
            numbers = layer.elements.constant(evaluate(given, [layer.unit])) if numbers is None else numbers
            if not np.array_equal(found.setdefault(view, numbers), numbers):
                raise Refused("it feeds one result back to its sums and its units, and the layer two")
        return {view: np.full(layer.unit.extent, NOTHING) for view in self.cell.fed_back} | found

    def claim(
        self, block: Block, inputs: Array, title: str
    ) -> tuple[Claim, Callable[[str, int | slice], tuple[str, Array]]]:
        """For as many rows as `inputs` has. With it comes a function that gives the cells of a view in some rows."""
        cell, sized, rows = self.cell, self.sized(len(inputs)), len(inputs)
        claim = Claim(sized, block, self.layer.sources, self.layer.macs * rows // self.layer.row.extent, title)
        claim.constants = self.constants(sized)

        def read_from(synapses: Synapses) -> Array:
            place = axis("place", self._width(synapses))
            return sized.cells(synapses.source, [cell.row, place], {synapses.position: place})

        def written(view: str, steps: int | slice) -> tuple[str, Array]:
            cells = sized.cells(cell.written[view], [cell.row, cell.unit])
            if rows > 1 and cell.row not in cell.written[view].free and steps not in (-1, rows - 1):
                raise Refused("it keeps only the last step's value of a result that the layer needs")
            return view, cells[steps].ravel()

        for dense in (synapses for synapses in self._terms[1] if synapses.table is None):
            weights = dense.weight.attr.name, sized.cells(dense.weight, [cell.unit, dense.term])
            claim.products.append((weights, (dense.source.attr.name, read_from(dense))))
        for view, synapses in cell.inputs.items():
            claim.inputs[view] = np.full(sized.size(view), NOTHING)
            claim.inputs[view][read_from(synapses)] = inputs
        for view, numbers in self.first_values().items():
            own = (
                sized.cells(cell.states[view], [cell.row, cell.unit])
                if view in cell.states
                else read_from(cell.fed_back[view])
            )
            claim.states[view] = numbers, own[0], written(view, -1)[1]
        return claim, written


def named(values: Sequence[SSAValue]) -> tuple[str, ...]:
    """Their nodes; those with weights first."""
    ordered = sorted(
        values,
        key=lambda value: not any(nn.operand_of(x).rank > 1 and nn.operand_of(x).data for x in nn.inputs_of(value)),
    )
    return tuple(dict.fromkeys(source for value in ordered for source in nn.sources_of(nn.maker_of(value))))

"""Regions without weights, such as norms, pools and attention: each is run beside a command, on random tensors."""

import itertools
import math
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from xdsl.ir import Block, SSAValue

from edgewright.claims.cells import named
from edgewright.claims.cones import block_of, is_pointwise, is_weighted
from edgewright.claims.elements import NOTHING, Elements, moves_only
from edgewright.claims.sizing import Claim, Sized
from edgewright.claims.templates import Whole
from edgewright.ir import nn
from edgewright.ir.elements import Array, f32
from edgewright.ir.evaluate import run
from edgewright.ir.graph import evaluate_operator
from edgewright.ir.layers import macs_of
from edgewright.ir.operators import MatMul, Pool, Reduce, Softmax
from edgewright.matching.refusal import Refused

_MOST_OPERATORS, _MOST_REGIONS, _MOST_INPUTS, _MOST_ELEMENTS, _MOST_TRIED = 16, 96, 3, 1 << 18, 512
_SPREADS = 1, 1e-3, 30  # the second tells what is added to a variance


def folds(value: SSAValue) -> bool:
    folding = isinstance(nn.operator_of(value), Pool | Reduce | Softmax | MatMul) and not is_weighted(value)
    return folding and nn.operand_of(value).element == f32


@dataclass(frozen=True)
class Region:
    values: tuple[SSAValue, ...]  # each after those that use it
    inputs: tuple[SSAValue, ...]

    @cached_property
    def constants(self) -> list[Array]:
        operands = (nn.operand_of(x) for value in self.values for x in nn.inputs_of(value))
        found = {
            x.data: x.values.ravel()[: 1 if x.data.uniform else None] for x in operands if x.data and x.element.real
        }
        betas = [own.beta for value in self.values if isinstance(own := nn.operator_of(value), Softmax)]
        numbers = [float(values[0]) for values in found.values() if values.size == 1 and values[0]]
        numbers += [1 / number for number in numbers] + [math.prod(numbers) * beta for beta in betas]
        scalars = [np.array([number], np.float32) for number in dict.fromkeys([1.0, 0.0, *numbers])]
        return [*(values for values in found.values() if values.size > 1), *scalars]

    @cached_property
    def trials(self) -> list[tuple[list[Array], Array]]:
        chance, found = np.random.default_rng(0), []
        for spread in _SPREADS:
            given = [
                ((chance.normal(size=nn.operand_of(x).shape) + 0.3) * spread).astype(np.float32) for x in self.inputs
            ]
            known = dict(zip(self.inputs, given))
            for value in reversed(self.values):
                operands, operator = [nn.operand_of(x) for x in nn.inputs_of(value)], nn.maker_of(value).operator
                live = [known[x] for x, operand in zip(nn.inputs_of(value), operands) if operand.data is None]
                known[value] = evaluate_operator(operator, nn.operand_of(value), operands, live)
            found.append((given, known[self.values[0]].ravel()))
        return found


def regions_to(root: SSAValue, stops: Container[SSAValue], users: Callable[[SSAValue], set[object]]) -> list[Region]:
    """Those that hold a reduction, and of which only the root is used elsewhere; the largest first."""

    @cache
    def inner(value: SSAValue) -> bool:
        near = value not in stops and getattr(value.owner, "parent", None) is block_of(root)
        passes_on = near and moves_only(value) and any(map(inner, nn.inputs_of(value)))
        return passes_on or (near and (folds(value) or is_pointwise(value)))

    def with_value(region: Region, value: SSAValue) -> Region:
        live = (x for x in nn.inputs_of(value) if nn.operand_of(x).data is None)
        return Region(
            (*region.values, value), tuple(x for x in dict.fromkeys([*region.inputs, *live]) if x is not value)
        )

    found = {frozenset([root]): with_value(Region((), ()), root)} if inner(root) and not moves_only(root) else {}
    pending = list(found.values())
    while pending and len(found) < _MOST_REGIONS:
        region = pending.pop()
        owners = {value.owner for value in region.values}
        for value in (x for x in region.inputs if inner(x) and users(x) <= owners and len(owners) < _MOST_OPERATORS):
            if (key := frozenset([*region.values, value])) not in found:
                pending.append(found.setdefault(key, with_value(region, value)))
    small = (
        r
        for r in found.values()
        if all(x.element == f32 and x.size <= _MOST_ELEMENTS for x in map(nn.operand_of, (root, *r.inputs)))
    )
    fitting = [region for region in small if len(region.inputs) <= _MOST_INPUTS and any(map(folds, region.values))]
    return sorted(
        fitting, key=lambda region: (-sum(not moves_only(value) for value in region.values), len(region.values))
    )


def _shaped(shape: Sequence[int], rank: int) -> list[int]:
    """Without its dimensions of size one, and with the outer ones merged."""
    return _merged([extent for extent in shape if extent > 1], rank)


def _turned(values: Array, turns: bool) -> Array:
    return values.swapaxes(-1, -2) if turns else values


def _layouts(whole: Whole, region: Region) -> Iterator[tuple[Sized, Sequence[str], Sequence[bool]]]:
    """A view for each of its inputs, which may be transposed, such that the command's sizes fit."""
    job, shapes = whole.job, [nn.operand_of(value).shape for value in region.inputs]
    turnings = [(False, True) if len(shape) > 1 and min(shape[-2:]) > 1 else (False,) for shape in shapes]
    for views, turns in itertools.product(
        itertools.permutations(whole.inputs, len(shapes)), itertools.product(*turnings)
    ):
        own = [_turned(np.empty(shape, bool), turn).shape for shape, turn in zip(shapes, turns)]
        pairs = list(zip((*views, whole.result), (*own, nn.operand_of(region.values[0]).shape)))
        for keeps_ones in False, True:
            sizes = [
                size
                for view, shape in pairs
                for rank in [len(job.views[view].shape)]
                for size in zip(job.views[view].shape, _merged(shape, rank) if keeps_ones else _shaped(shape, rank))
            ]
            try:
                yield Sized.of(job, sizes), views, turns
                break
            except Refused:
                continue


def _merged(shape: Sequence[int], rank: int) -> list[int]:
    own = [*[1] * rank, *shape]
    return [math.prod(own[: len(own) - rank + 1]), *own[len(own) - rank + 1 :]]


def _in_cells(sized: Sized, view: str, values: Array, blank: float) -> Array:
    held, cells = np.full(sized.size(view), blank, values.dtype), sized.all_cells(view)
    held[cells] = values.reshape(cells.shape) if values.size > 1 else values.item()
    return held


def _agrees(sized: Sized, whole: Whole, memory: Mapping[str, Array], wanted: Array) -> bool:
    run(sized.body(sized.tensors(actual=False)), held := dict(memory))
    errors = np.abs(held[whole.result][sized.all_cells(whole.result)].ravel() - wanted)
    return bool((errors <= 2e-4 * (np.abs(wanted) + np.abs(wanted).mean())).all())


def claim_for(whole: Whole, region: Region, block: Block, elements: Elements) -> Claim | None:
    for sized, views, turns in _layouts(whole, region):
        others = [view for view in whole.inputs if view not in views]
        sizes = [math.prod(sized.shape(view)) for view in others]
        options = [
            [own for own in region.constants if own.size == size or (own.size == 1 and (size == 1 or own[0] in (0, 1)))]
            for size in sizes
        ]
        for values in itertools.islice(itertools.product(*options), _MOST_TRIED):
            constants = {view: _in_cells(sized, view, own, 0) for view, own in zip(others, values)}
            memories = (
                constants
                | {view: _in_cells(sized, view, _turned(x, turn), 0) for view, x, turn in zip(views, given, turns)}
                for given, _ in region.trials
            )
            if all(_agrees(sized, whole, memory, wanted) for memory, (_, wanted) in zip(memories, region.trials)):
                macs = sum(macs_of(nn.maker_of(value)) for value in region.values)
                claim = Claim(
                    sized, block, named(region.values[::-1]), macs, f"{len(region.values)} operator(s)", constants
                )
                for view, value, turn in zip(views, region.inputs, turns):
                    numbers = elements.of(value).reshape(nn.operand_of(value).shape)
                    claim.inputs[view] = _in_cells(sized, view, _turned(numbers, turn), NOTHING)
                claim.results[region.values[0]] = [(whole.result, sized.all_cells(whole.result).ravel())]
                return claim
    return None

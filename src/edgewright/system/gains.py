"""Setting the knobs that cost nothing, such as a converter's gain, so that an approximate unit errs least."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from edgewright.analysis.ranges import points
from edgewright.ir.elements import Array
from edgewright.ir.evaluate import evaluate
from edgewright.ir.kernel import flat_index, unflattened
from edgewright.ir.loops import Launch
from edgewright.ir.scalar import ZERO, Expr, axis, const, reduce, reduce_axes, reduce_terms
from edgewright.ir.tensors import Tensor, index_of
from edgewright.ir.traverse import rewrite, substitute, walk
from edgewright.matching.contents import weight_cells
from edgewright.matching.roles import Role
from edgewright.system.offers import Offer

Sampled = Callable[[Expr, tuple[Expr, ...]], Array]  # a value of the layer over some axes, for each calibration sample
MOST_ERROR = 0.25  # of a layer's signal: two bits are left of it
_MOST_VALUES, _MOST_SUMS, _MOST_CELLS = 32, 4096, 1 << 21


def _sums(offer: Offer, sampled: Sampled, samples: int, terms: int, digits: int) -> tuple[Array, Array]:
    """The inputs and the weights of some of the layer's sums, cut to the `terms` that one command takes."""
    products, random = offer.products, np.random.default_rng(0)
    count = max(min(_MOST_SUMS, _MOST_CELLS // terms // digits) // samples, 1)
    which, term, whole = axis("which", count), axis("term", terms), points(products.axes)
    kept = sorted((products.access.free | products.weight.free) - set(products.axes), key=lambda index: index.attr)
    places = {index: Tensor.holding("place", random.integers(0, index.extent, count))[which] for index in kept}
    first = Tensor.holding("first", random.integers(0, max(whole // terms, 1), count) * terms)[which]
    places |= unflattened((first + term) % whole, products.axes)
    inputs = sampled(substitute(products.access + offer.lift, places), (which, term))
    weights = evaluate(substitute(products.weight, places), (which, term)) * (np.arange(terms) < whole)
    return inputs.reshape(-1, terms), np.tile(weights, (len(inputs), 1))


def _on_samples(role: Role, fields: Mapping[Expr, Expr], side: Expr, inputs: Array, weights: Array) -> Expr:
    """One side of an `approx`, with a row of these for each of its results."""
    assert role.source is not None and role.weights is not None
    job, source, stored = role.job, role.source.read, role.weights.read
    sized = {index: axis(index.name, substitute(extent, fields).lo) for index, extent in job.extents.items()}
    which = axis("which", len(inputs))
    term = flat_index([sized[index] for index in _summed(role)])
    cells = weight_cells(role, Tensor.holding("weights", weights)[which, term])
    moved = {index: which if index in role.result.read.free else own for index, own in sized.items()} | dict(fields)

    def replaced(expr: Expr) -> Expr | None:
        if expr is source:
            return Tensor.holding("inputs", inputs)[which, term]
        if expr.op == "read" and expr.attr == stored.attr:
            digits = {cells.planes[a]: at for a, at in zip(index_of(stored), index_of(expr)) if a in cells.planes}
            digits = {plane: index for index, plane in cells.planes.items()} | digits
            return substitute(cells.values, {plane: rewrite(at, replaced) for plane, at in digits.items()})
        if expr.op == "reduce":
            axes = [sized[index] for index in reduce_axes(expr)]
            return reduce(expr.attr.kind, axes, rewrite(reduce_terms(expr)[0], replaced))
        if expr in moved or (expr.op == "var" and expr not in job.free_knobs.values()):
            return rewrite(
                moved.get(expr, ZERO), lambda e: ZERO if e.op in ("address", "axis") and expr.op == "var" else None
            )
        return ZERO if expr.op == "read" and expr.attr.data is None else None

    return rewrite(side, replaced)


def _summed(role: Role) -> list[Expr]:
    return [index for index in role.axes if index not in role.result.read.free]


def calibrated(
    offer: Offer, launch: Launch, wanted: Mapping[str, Expr], sampled: Sampled, samples: int
) -> tuple[dict[str, int], float]:
    """A value for each of the `wanted` knobs, judged at the outermost `approx` that it reaches, one at a time.

    With them comes the error that is left, as a share of what varies in the sums.
    """
    role, job = offer.path.main, offer.path.main.job
    fields = {job.value_of(name): value for name, value in zip(job.fields, launch.fields) if name not in wanted}
    terms = math.prod(substitute(job.extents[index], fields).lo for index in _summed(role))
    digits = math.prod(substitute(size, fields).lo for index, size in job.extents.items() if index not in role.axes)
    inputs, weights = _sums(offer, sampled, samples, terms, max(digits, 1))
    found = {knob: const((knob.lo + knob.hi) // 2) for knob in wanted.values()}
    for knob in [*found] * min(len(found), 2):
        pair = next(pair for pair in reversed(job.approximations) if knob in walk(pair[1]))
        ideal, actual = (_on_samples(role, fields, side, inputs, weights) for side in pair)
        tried = np.unique(np.linspace(knob.lo, knob.hi, _MOST_VALUES).round().astype(int))
        rules = [substitute(rule.holds, fields | found | {knob: const(n)}) for n in tried for rule in job.requirements]
        tried = tried[np.reshape([rule.hi > 0 for rule in rules], (len(tried), -1)).all(axis=1)]
        setting = axis("setting", len(tried))
        error = substitute(actual - ideal, found | {knob: Tensor.holding("tried", tried)[setting]})
        errors = evaluate(error, [setting, *sorted(error.free - {setting}, key=lambda index: index.attr)])
        squares = np.square(errors.reshape(len(tried), -1), dtype=float).mean(axis=1)
        found[knob] = const(tried[squares.argmin()])
    meant = evaluate(ideal, sorted(ideal.free, key=lambda index: index.attr))
    whole, varying = (
        np.square((x * weights).sum(axis=1), dtype=float).mean() for x in (inputs, inputs - inputs.mean())
    )
    signal = np.square(meant, dtype=float).mean() * varying / (whole or 1)
    return {name: found[knob].lo for name, knob in wanted.items()}, math.sqrt(squares.min() / signal) if signal else 0

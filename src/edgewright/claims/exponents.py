"""Choosing the fields that scale a command's formats, so that its operands lose least."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from edgewright.claims.sizing import Claim
from edgewright.describe.tracing import Layout
from edgewright.ir.elements import Array, f32
from edgewright.ir.evaluate import evaluate, run
from edgewright.ir.kernel import Statement, repeated_kernels
from edgewright.ir.scalar import Expr, axis, const
from edgewright.ir.tensors import Tensor
from edgewright.ir.traverse import substitute
from edgewright.matching.roles import fields_in

Samples = Callable[[Array], Sequence[Array]]  # the values of some elements in each calibration sample
_MOST_VALUES, _MOST_SETTINGS, _MOST_TURNS = 1 << 14, 64, 1 << 13


def encoded(view: Layout, values: Array, fields: Mapping[Expr, Expr]) -> Array:
    if view.coding is None:
        return values.astype(view.element.dtype)
    cell = axis("cell", values.size)
    code = view.coding.encode(Tensor.holding("values", values.ravel(), f32)[cell], substitute(view.exponent, fields))
    return evaluate(code, [cell]).astype(view.element.dtype)


def _decoded(view: Layout, codes: Array) -> Array:
    if view.coding is None:
        return codes
    cell = axis("cell", codes.size)
    return evaluate(view.coding.decode(Tensor.holding("codes", codes, view.element)[cell], view.exponent), [cell])


def _filled(claim: Claim, samples: Samples) -> Iterator[dict[str, Array]]:
    """The ideal views as the command finds them, for each sample."""
    given = {**claim.inputs, **{view: numbers for view, (numbers, _, _) in claim.states.items()}}
    tensors = claim.sized.tensors(actual=False)
    for values in zip(*map(samples, given.values())):
        memory = {name: np.zeros(t.shape, t.element.dtype) for name, t in tensors.items()} | claim.constants
        for view, own in zip(given, values):
            memory[view][claim.states[view][1] if view in claim.states else slice(None)] = own
        yield memory


def error_left(claim: Claim, actual: Sequence[Statement], views: Mapping[str, Layout], samples: Samples) -> float:
    """Of its results in formats on the loudest sample, as a share of their signal."""
    ideal = max(_filled(claim, samples), key=lambda views: sum(np.abs(views[name]).sum() for name in claim.inputs))
    codes = {name: encoded(views[name], own, {}) for name, own in ideal.items() if name not in claim.constants}
    run(actual, codes)
    run(claim.sized.body(claim.sized.tensors(actual=False)), ideal)
    shares = [0.0]
    for view, cells in (part for parts in claim.results.values() for part in parts if views[part[0]].coding):
        meant = np.nan_to_num(ideal[view][cells]).astype(float)
        if signal := np.square(meant).sum():
            shares.append(math.sqrt(np.square(_decoded(views[view], codes[view][cells]) - meant).sum() / signal))
    return max(shares)


def seen_in(claim: Claim, samples: Samples) -> dict[str, Array]:
    """All that each view holds, when the command's ideal side is run on the samples."""
    found = {view: [values] for view, values in claim.constants.items()}
    body = claim.sized.body(claim.sized.tensors(actual=False))
    turns = sum(repeats for _, repeats in repeated_kernels(body))
    for memory in itertools.islice(_filled(claim, samples), max(_MOST_TURNS // turns, 2)):
        run(body, memory)
        for view in memory.keys() - claim.constants:
            found.setdefault(view, []).append(memory[view])
    return {view: np.concatenate(parts) for view, parts in found.items()}


def _losses(view: Layout, values: Array, knob: Expr, settings: Array, fields: Mapping[Expr, Expr]) -> Array:
    """For each setting, the squared error as a share of the squared values."""
    assert view.coding is not None
    values = values[np.isfinite(values) & (values != 0) & (np.abs(values) < 1e20)]
    if not values.size:
        return np.zeros(len(settings))
    values = np.sort(values)[np.linspace(0, values.size - 1, min(values.size, _MOST_VALUES)).astype(int)]
    setting, cell = axis("setting", len(settings)), axis("cell", values.size)
    exponent = substitute(view.exponent, {**fields, knob: Tensor.holding("settings", settings)[setting]})
    ideal = Tensor.holding("values", values, f32)[cell]
    rounded = evaluate(view.coding.decode(view.coding.encode(ideal, exponent), exponent), [setting, cell])
    return np.asarray(np.square(rounded - values.astype(float)).sum(axis=1) / np.square(values.astype(float)).sum())


def exponents(claim: Claim, seen: Mapping[str, Array], fixed: Mapping[Expr, Expr]) -> dict[Expr, Expr]:
    """All of its fields. Of settings that lose alike, the one with the most room above is taken."""
    fields, views = {**claim.sized.fields, **fixed}, claim.job.views
    knobs = {knob: None for view in views.values() for knob in fields_in(view.exponent) if knob not in fixed}
    users = {knob: [name for name, view in views.items() if knob in fields_in(view.exponent)] for knob in knobs}
    for knob, names in users.items():
        settings = np.unique(np.linspace(knob.lo, knob.hi, _MOST_SETTINGS).round().astype(int))
        losses = sum(
            (_losses(views[n], seen.get(n, np.zeros(1)), knob, settings, fields) for n in names),
            np.zeros(len(settings)),
        )
        near = settings[losses <= losses.min() * 1.05]
        rising = (
            substitute(views[names[0]].exponent, {**fields, knob: const(knob.hi)}).lo
            >= substitute(views[names[0]].exponent, {**fields, knob: const(knob.lo)}).lo
        )
        fields[knob] = const(near[-1] if rising else near[0]) if losses.any() else const((knob.lo + knob.hi + 1) // 2)
    return fields
